"""What other projects' operators mean here, unless a user says otherwise. The operands are `a`, `b` and `c`."""

import ast
import re
from collections.abc import Collection
from dataclasses import dataclass
from string import ascii_lowercase

from eqsat.ir.declared import Vocabulary
from eqsat.ir.ops import FUNCTIONS, OPS
from eqsat.ir.types import BOOL, Type
from eqsat.rules.foreign.terms import Term

_ALWAYS = {
    "num const constant lit literal": "a",
    "true": "True",
    "false": "False",
    "zero": "0",
    "one": "1",
    "+ add plus": "a + b",
    "- -- sub subtract minus": "a - b",
    "* mul mult multiply times": "a * b",
    "- neg negate": "-a",
    "sqr square": "a * a",
    "fabs": "abs(a)",
    "minimum": "min(a, b)",
    "maximum": "max(a, b)",
    "< lt less lessthan": "a < b",
    "<= le leq lte": "a <= b",
    "> gt greater greaterthan": "a > b",
    ">= ge geq gte": "a >= b",
    "= == eq equal equals": "a == b",
    "!= ne neq": "a != b",
    "&& and &": "a and b",
    "|| or |": "a or b",
    "! not": "not a",
    "xor": "(not a) != (not b)",
    "-> => implies": "not a or b",
    "if ite select mux": "b if a else c",
    # Conditions.
    "isnotzero isnonzero notzero nonzero": "a != 0",
    "iszero": "a == 0",
    "ispositive ispos positive isconstpos": "a > 0",
    "isnegative isneg negative isconstneg": "a < 0",
    "isnonnegative nonnegative": "a >= 0",
    "isconst isconstant": "True",
}
CONSTANT_TESTS = ("isconst", "isconstant", "isconstpos", "isconstneg")  # whose operand matches only constants
_REALS = {
    "/ div divide": "a / b",
    "~": "-a",
    "^ ** power expt": "pow(a, b)",
    "ln": "log(a)",
    "recip inv": "1 / a",
    "cube": "a * a * a",
    "pi": "acos(-1)",
    "e": "exp(1)",
    "cot": "cos(a) / sin(a)",
    "sec": "1 / cos(a)",
    "csc": "1 / sin(a)",
    "sound/": "a / b if b != 0 else c",
    "soundlog": "log(a) if a > 0 else b",
    "soundsqrt": "sqrt(a) if a >= 0 else b",
    "soundpow": "pow(a, b) if (a >= 0 or floor(b) == b) and (a != 0 or b >= 0) else c",
}
_BITS = {
    "& bitand band bvand": "a & b",
    "| bitor bor bvor": "a | b",
    "^ xor bitxor bxor bvxor": "a ^ b",
    "~ bitnot bnot bvnot noti64": "~a",
}
_INTEGERS = {
    "/ div divide truncdiv": "tdiv(a, b)",
    "% mod rem truncmod": "tmod(a, b)",
    "// floordiv": "a // b",
    "floormod": "a % b",
    "<< shl lshift bvshl": "a << b",
    ">> shr rshift": "a >> b",
    "bvadd": "a + b",
    "bvsub": "a - b",
    "bvmul": "a * b",
    "bvneg": "-a",
}
_WRAPPING = {"and": "a & b", "or": "a | b", "not": "~a"}
# These say how they take their operands, whatever the type: `S` is the signed one of its width, and `N` the other.
_OF_ONE_WIDTH = {
    "lshr bvlshr": "T(N(a) >> N(b))",
    "ashr bvashr": "T(S(a) >> S(b))",
    "udiv": "T(N(a) // N(b))",
    "urem": "T(N(a) % N(b))",
    "sdiv": "T(tdiv(S(a), S(b)))",
    "srem": "T(tmod(S(a), S(b)))",
    "bvudiv": "T(N(a) // N(b)) if b != 0 else ~T(0)",
    "bvurem": "T(N(a) % N(b)) if b != 0 else a",
    "bvsdiv": "T(tdiv(S(a), S(b))) if b != 0 else T(1) if S(a) < 0 else ~T(0)",
    "bvsrem": "T(tmod(S(a), S(b))) if b != 0 else a",
    **{
        f"{sign}{name} bv{sign}{name}": f"{cast}(a) {symbol} {cast}(b)"
        for sign, cast in (("u", "N"), ("s", "S"))
        for name, symbol in (("lt", "<"), ("le", "<="), ("gt", ">"), ("ge", ">="))
    },
}
ASSOCIATIVE = ("+", "*", "and", "or", "&&", "||", "&", "|", "min", "max")  # these take any number of operands


@dataclass(frozen=True)
class Mapped:
    """A user's meaning for terms of one shape. The variable `?x` is `x` in it."""

    pattern: Term
    meaning: ast.expr


def plain(name: str) -> str:
    """`is_not_zero`, `is-not-zero` and `IsNotZero` are one name."""
    return re.sub(r"(?<=\w)[-_]", "", name).lower()


def usual_meanings(types: Collection[Type], declared: Vocabulary) -> dict[tuple[str, int], ast.expr]:
    """By plain name and number of operands. A declared operation stands for any of its name."""
    table = {name: f"{name}({', '.join('abc'[: OPS[name].arity])})" for name in FUNCTIONS} | _ALWAYS
    first = next(iter(types))
    if first.is_float:
        table |= _REALS
    else:
        table |= _BITS if first is BOOL else _BITS | _INTEGERS
    if all(type_.wraps for type_ in types):
        table |= _WRAPPING
        if len({type_.bits for type_ in types}) == 1:
            for names, text in _OF_ONE_WIDTH.items():
                table[names] = text.replace("S(", f"i{first.bits}(").replace("N(", f"u{first.bits}(")
    meanings: dict[tuple[str, int], ast.expr] = {}
    for names, text in table.items():
        arity = len(set(re.findall(r"\b[abc]\b", text))) or int(names.startswith(CONSTANT_TESTS))
        meanings |= {(plain(name), arity): ast.parse(text, mode="eval").body for name in names.split()}
    for each in declared:
        operands: list[ast.expr] = [ast.Name(name) for name in ascii_lowercase[: len(each.params)]]
        meanings[plain(each.name), len(operands)] = ast.Call(ast.Name(each.name), operands, [])
    return meanings
