"""What terms may be made of."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from eqsat.ir.ops import CONVERSIONS, INTERNAL, LIBRARY, OPS
from eqsat.ir.source import InputError
from eqsat.ir.types import BOOL, Type
from eqsat.ir.values import Value, conjuncts, var, variables
from eqsat.lang.expression import ExpressionReader
from eqsat.lang.source import Source
from eqsat.rules.syntax import parse_rules

_LOGIC = ("and", "or", "not")
_SPELLINGS = {
    (name if name == "neg" else op.symbol or name): name
    for name, op in OPS.items()
    if name not in (*INTERNAL, *CONVERSIONS, *LIBRARY)
}


@dataclass(frozen=True)
class Operation:
    op: str
    operands: tuple[Type, ...]


@dataclass(frozen=True)
class Grammar:
    types: tuple[Type, ...]  # terms are made at the first, and a rule is then tried at each
    operations: tuple[Operation, ...]
    leaves: tuple[Value, ...]
    guards: tuple[Value, ...]  # what a rule may take for granted

    @property
    def names(self) -> list[Value]:
        return variables(*self.leaves)


def read_grammar(ops: str, leaves: str, types: Sequence[str], when: str | None) -> Grammar:
    """`ops` and `leaves` are words between spaces."""
    known = _types(types)
    operations = tuple(_operation(word, known[0]) for word in dict.fromkeys(ops.split()))
    values = tuple(dict.fromkeys(_leaf(word, known[0]) for word in leaves.split()))
    names = variables(*values)
    if not operations or not any(name.data.islower() for name in names):
        raise InputError('give at least one operation and one lower-case name, as in --ops "+ min" --leaves "x y"')
    source = Source((when or "True").strip(), "--when")
    guard = ExpressionReader(source, {name.data: name for name in names}).value(source.expression(), BOOL)
    return Grammar(known, operations, values, tuple(conjuncts(guard)))


def _types(names: Sequence[str]) -> tuple[Type, ...]:
    """Groups such as `int` mean what they do in a rule."""
    types: dict[Type, None] = {}
    for name in names:
        try:
            (rule,) = parse_rules(f"any [{name if name.isalnum() else '?'}]: x => x", "", "")
        except InputError as error:
            raise InputError(f"--type {name}: {error.cause}") from None
        types |= dict.fromkeys(first for first, _ in rule.typings)
    if not types:
        raise InputError("give at least one type")
    return tuple(types)


def _operation(word: str, type_: Type) -> Operation:
    if word in _LOGIC:
        return Operation(word, (BOOL,) * OPS[word].arity)
    usable = [spelling for spelling, op in _SPELLINGS.items() if type_.kind in OPS[op].accepts]
    if word not in usable:
        raise InputError(f"--ops: {word} is not one of the operations for {type_}: {' '.join([*usable, *_LOGIC])}")
    op = _SPELLINGS[word]
    return Operation(op, (BOOL, type_, type_) if op == "select" else (type_,) * OPS[op].arity)


def _leaf(word: str, type_: Type) -> Value:
    if re.fullmatch(r"[a-zA-SV-Z]", word):
        return var(word, type_)
    if not re.fullmatch(r"-?(\d[\w.+-]*|inf)|True|False", word):
        raise InputError(f"--leaves: {word} must be a number, or one letter other than T and U")
    source = Source(word, "--leaves")
    return ExpressionReader(source, {}).value(source.expression(), type_)
