"""Another project's rule as the text of one of ours, which says exactly what is proved and what runs."""

import ast
import keyword
import re
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from fractions import Fraction
from functools import reduce
from string import ascii_lowercase

from eqsat.ir.declared import Vocabulary
from eqsat.ir.source import InputError
from eqsat.ir.types import Type
from eqsat.rules.foreign.operators import ASSOCIATIVE, CONSTANT_TESTS, Mapped, plain, usual_meanings
from eqsat.rules.foreign.terms import NUMBER, Term, Written, is_variable, match
from eqsat.rules.foreign.truths import typed

_RESERVED = {*keyword.kwlist, "when", "only", "inf", "nan", "pi", "T", "U"}
_MAX_SIZE = 20_000


class Translator:
    def __init__(self, types: Collection[Type], mapped: Sequence[Mapped], declared: Vocabulary) -> None:
        self.types, self.mapped = types, mapped
        self.usual = usual_meanings(types, declared)
        self.names: dict[str, str] = {}
        self.constants: set[Term] = set()

    def body(self, rule: Written) -> str:
        """What follows the colon."""
        if rule.fault:
            raise InputError(rule.fault)
        tests = [term for term in rule.conditions if isinstance(term, tuple) and len(term) == 2]
        self.names = {}
        self.constants = {*rule.constants, *(name for test, name in tests if plain(str(test)) in CONSTANT_TESTS)}
        try:
            left, right, *conditions = map(self.expression, (rule.left, rule.right, *rule.conditions))
            conditions = [each for each in conditions if ast.unparse(each) != "True"]
            guard: list[ast.expr] = conditions if len(conditions) < 2 else [ast.BoolOp(ast.And(), conditions)]
            texts = [ast.unparse(each) for each in typed(left, right, guard, self.types, self.names.values())]
        except RecursionError:
            raise InputError("it is nested too deeply") from None
        return f"{texts[0]} => {'  when '.join(texts[1:])}"

    def expression(self, term: Term) -> ast.expr:
        for each in self.mapped:
            found: dict[str, Term] = {}
            if match(each.pattern, term, found) or match(each.pattern, (term,), found):
                used = {node.id for node in ast.walk(each.meaning) if isinstance(node, ast.Name)}
                given = {name[1:]: self.expression(value) for name, value in found.items() if name[1:] in used}
                return _filled(each.meaning, given)
        match term:
            case str() if is_variable(term):
                return ast.Name(self.name(term))
            case str() if NUMBER.fullmatch(term):
                return self.number(term)
            case str(name):
                return self.operation(name.strip('"'), [])
            case (str(leaf),):
                return self.expression(leaf)
            case (str(head), str(name), *operands) if name.startswith('"') and operands:  # as in (Unary "sin" x)
                return self.operation(name.strip('"'), operands, f"{head} {name}")
            case (str(head), *operands):
                return self.operation(head, operands)
        raise InputError("a list must start with an operator")

    def operation(self, head: str, operands: list[Term], shown: str = "") -> ast.expr:
        if len(operands) > 2 and plain(head) in ASSOCIATIVE:
            return self.expression(reduce(lambda first, second: (head, first, second), operands))
        meaning = self.usual.get((plain(head), len(operands)))
        if meaning is None:
            shape = " ".join([shown or head, *(f"?{name}" for name in ascii_lowercase[: len(operands)])])
            raise InputError(f"no meaning is known for {f'({shape})' if operands else shape}")
        return _filled(meaning, dict(zip(ascii_lowercase, map(self.expression, operands))))

    def name(self, variable: str) -> str:
        """Ours are identifiers, and in capitals just if they match constants."""
        if variable not in self.names:
            name = re.sub(r"\W+", "_", variable[1:], flags=re.ASCII).strip("_")
            name = name if name[:1].isalpha() else f"v{name}"
            name = name.upper() if variable in self.constants else name.lower()
            while name in _RESERVED or name in self.names.values():
                name += "_"
            self.names[variable] = name
        return self.names[variable]

    def number(self, text: str) -> ast.expr:
        if len(text) > 400:
            raise InputError("a number has too many digits")
        number = Fraction(int(text.replace("#", "0"), 0) if re.search("[0#][xb]", text) else text)
        if number.denominator == 1:
            return ast.Constant(int(number))
        if not all(type_.is_float for type_ in self.types):
            raise InputError(f"{text} is not an integer")
        if "/" in text and not (number.denominator in (2, 4, 8, 16) and abs(number.numerator) < 256):
            return ast.BinOp(ast.Constant(number.numerator), ast.Div(), ast.Constant(number.denominator))
        return ast.Constant(float(number))


def _filled(meaning: ast.expr, operands: Mapping[str, ast.expr]) -> ast.expr:
    class Filler(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.Call:
            return ast.Call(node.func, [self.visit(arg) for arg in node.args], [])

        def visit_Name(self, node: ast.Name) -> ast.expr:
            return operands.get(node.id, node)

    filled: ast.expr = Filler().visit(deepcopy(meaning))
    if sum(1 for _ in ast.walk(filled)) > _MAX_SIZE:
        raise InputError("it is too large")
    return filled
