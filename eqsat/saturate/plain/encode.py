"""Rules as egglog text.

There is one sort, and a constructor for each operation and type. What a guard asks of `index` constants and bounds is
part of the query. The rest is `undecided`: the query looks for it in a table, which the analyses fill.
"""

import struct
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from eqsat.ir.ops import BOUNDS, CONVERSIONS
from eqsat.ir.types import I64, INDEX, Type
from eqsat.ir.values import ZERO, Value, conjuncts, const, postorder
from eqsat.rules.syntax import Instance, matches_constants
from eqsat.saturate.plain.nodes import head_of

FAR = 1 << 61  # a bound of this size stands for any beyond it
PRELUDE = """\
(sort E)
(constructor Id (i64) E :unextractable)
(function lo (E) i64 :merge (max old new))
(function hi (E) i64 :merge (min old new))
(function must (E) i64 :merge (| old new))
(function may (E) i64 :merge (& old new))
"""

_FLOOR_REMAINDER = "(% (+ (% {0} {1}) {1}) {1})"
# Overflow and division by zero fail the query, so these are exact wherever they give a result.
_ARITHMETIC = {"add": "(+ {0} {1})", "sub": "(- {0} {1})", "mul": "(* {0} {1})", "neg": "(- 0 {0})"}
_ARITHMETIC |= {"min": "(min {0} {1})", "max": "(max {0} {1})", "and": "(& {0} {1})", "or": "(| {0} {1})"}
_ARITHMETIC |= {"mod": _FLOOR_REMAINDER, "floordiv": f"(/ (- {{0}} {_FLOOR_REMAINDER}) {{1}})"}
_TESTS = {"lt": "<", "le": "<=", "eq": "=", "ne": "!="}


def constructor(value: Value) -> str:
    operand = value.args[-1].type if value.args else value.type
    return f"{value.op}_{operand}_{value.type}" if value.op in CONVERSIONS else f"{value.op}_{operand}"


def payload(constant: Value) -> int:
    """A constant as an i64. Floats go by their bits, or egglog would merge the two zeros."""
    number = constant.data
    if constant.type.is_float:
        return int(struct.unpack("q", struct.pack("d", number if number == number else float("nan")))[0])
    return I64.wrap(number)


def constant_of(bits: int, type_: Type) -> Value:
    return const(struct.unpack("d", struct.pack("q", bits))[0] if type_.is_float else type_.wrap(bits), type_)


def is_class(name: Value) -> bool:
    """Whether a name or a bound of a rule stands for a class, and not for a number."""
    return name.op == "var" and not matches_constants(name)


def sorts(columns: Iterable[Value]) -> str:
    return " ".join("E" if is_class(column) else "i64" for column in columns)


@dataclass(frozen=True, eq=False)
class Encoded:
    instance: Instance
    facts: tuple[str, ...]  # the patterns, and the conditions that egglog can check
    union: str
    undecided: tuple[Value, ...]  # the other conditions
    asked: tuple[Value, ...]  # the names and numbers that those are about
    texts: Mapping[Value, str]  # of each name and number that a match binds
    needs: frozenset[str]  # the constructors in its patterns
    heads: Mapping[str, Value]  # all that it uses, by constructor

    @property
    def uses_bounds(self) -> bool:
        return any(value.op in ("lo", "hi") for value in self.texts)

    @property
    def uses_bits(self) -> bool:
        return any(value.op in ("must", "may") for value in self.texts)

    def query(self, holds: str) -> str:
        """`holds` names the table of the classes, by their `Id`, and the numbers that meet the undecided conditions."""
        if not self.undecided:
            return " ".join(self.facts)
        columns = [f"id{self.texts[each]}" if is_class(each) else self.texts[each] for each in self.asked]
        named = [f"(= {self.texts[each]} (Id id{self.texts[each]}))" for each in self.asked if is_class(each)]
        return " ".join([*self.facts, f"({holds} {' '.join(columns)})", *named])


@cache
def encode(instance: Instance) -> Encoded:
    """A pattern matches as it is written, in no other order or grouping."""
    query = _Query()
    roots = [f"(= root{at or ''} {query.term(each, match=True)})" for at, each in enumerate(instance.patterns)]
    needs = frozenset(query.heads)
    undecided = [test for test in conjuncts(instance.guard) if not query.check(test, exact=True)]
    undecided += [test for test in conjuncts(instance.control) if not query.check(test, exact=False)]
    leaves = postorder(undecided, enter=lambda value: not _is_known(value))
    asked = [value for value in leaves if value.op == "var" or (value.args and _is_known(value))] or [ZERO]
    for value in asked:
        if not is_class(value):
            query.number(value, exact=True)
    left = query.term(instance.left, match=False) if instance.triggered else "root"
    union = f"(union {left} {query.term(instance.result, match=False)})"
    facts = (*roots, *query.facts)
    return Encoded(instance, facts, union, tuple(undecided), tuple(asked), query.texts, needs, query.heads)


@cache
def _is_known(value: Value) -> bool:
    """Whether a query can work the value out."""
    if value.op in BOUNDS:
        return True
    if value.type is not INDEX:
        return False
    is_arithmetic = value.op in _ARITHMETIC and all(map(_is_known, value.args))
    return value.op == "const" or matches_constants(value) or is_arithmetic


class _Query:
    """A user's name is an identifier. With `?` in front, it can be nothing of egglog's."""

    def __init__(self) -> None:
        self.facts: dict[str, None] = {}
        self.texts: dict[Value, str] = {}
        self.heads: dict[str, Value] = {}

    def term(self, value: Value, match: bool) -> str:
        """Arithmetic on constants is worked out in a term that is built, and is nodes in one that is to `match`."""
        if is_class(value):
            return self.texts.setdefault(value, f"?{value.data}")
        if not value.args or (_is_known(value) and not match):
            head, operands = const(0, value.type), self.number(value, exact=True)
        else:
            head, operands = head_of(value), " ".join(self.term(arg, match) for arg in value.args)
        self.heads[constructor(head)] = head
        return f"({constructor(head)} {operands})"

    def number(self, value: Value, exact: bool) -> str:
        """A control need not be `exact`, so it may use a bound that was cut off."""
        if value.op == "const":
            return self.texts.setdefault(value, str(payload(value)))
        if value.op == "var":
            return self.texts.setdefault(value, f"?{value.data}")
        if value.op not in BOUNDS:
            return self._bind(value, _ARITHMETIC[value.op].format(*(self.number(arg, exact) for arg in value.args)))
        if matches_constants(value.args[0]):
            return self.texts.setdefault(value, self.number(value.args[0], exact))
        bound = self._bind(value, f"({value.op} ?{value.args[0].data})")
        if exact and value.op in ("lo", "hi"):
            self.facts[f"(> {bound} {-FAR})" if value.op == "lo" else f"(< {bound} {FAR})"] = None
        return bound

    def check(self, test: Value, exact: bool) -> bool:
        """Make the condition part of the query, if it can be."""
        if test.op not in _TESTS or not all(arg.type is INDEX and _is_known(arg) for arg in test.args):
            return False
        self.facts[f"({_TESTS[test.op]} {' '.join(self.number(arg, exact) for arg in test.args)})"] = None
        return True

    def _bind(self, value: Value, expression: str) -> str:
        name = self.texts.setdefault(value, f"?{len(self.texts)}")
        self.facts[f"(= {name} {expression})"] = None
        return name
