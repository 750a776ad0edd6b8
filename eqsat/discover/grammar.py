"""What terms may be made of."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from eqsat.discover.guards import usual_conditions
from eqsat.ir.declared import NOTHING_DECLARED, Vocabulary
from eqsat.ir.ops import CONVERSIONS, DECLARED, INTERNAL, LIBRARY, OPS
from eqsat.ir.source import InputError
from eqsat.ir.types import BOOL, INDEX, Type, is_odd
from eqsat.ir.values import Value, apply, conjuncts, var, variables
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

    def __call__(self, *args: Value) -> Value:
        return DECLARED[self.op](*args) if self.op in DECLARED else apply(self.op, *args)


@dataclass(frozen=True)
class Grammar:
    types: tuple[Type, ...]  # terms are made at the first, and a rule is then tried at each
    operations: tuple[Operation, ...]
    leaves: tuple[Value, ...]
    guards: tuple[Value, ...]  # what a rule may take for granted
    declared: Vocabulary

    @property
    def names(self) -> list[Value]:
        return variables(*self.leaves)


def read_grammars(
    ops: str, leaves: str, types: Sequence[str], when: str | None, declared: Vocabulary = NOTHING_DECLARED
) -> list[Grammar]:
    """One for each condition to search under, the weakest first. `ops` and `leaves` are words between spaces."""
    known = _types(types)
    operations = tuple(each for word in dict.fromkeys(ops.split()) for each in _operations(word, known[0], declared))
    values = tuple(dict.fromkeys(_leaf(word, known[0]) for word in leaves.split()))
    names = variables(*values)
    if not operations or not any(name.data.islower() for name in names):
        raise InputError('give at least one operation and one lower-case name, as in --ops "+ min" --leaves "x y"')
    conditions = [when or "True"]
    if not when and known[0].is_integer:
        constants = [name.data for name in names if name.data.isupper()]
        conditions += usual_conditions([each.op for each in operations], constants, known[0].bits - (known[0] is INDEX))

    def guards(condition: str) -> tuple[Value, ...]:
        source = Source(condition.strip(), "--when", declared=declared)
        reader = ExpressionReader(source, {name.data: name for name in names})
        return tuple(conjuncts(reader.value(source.expression(), BOOL)))

    return [Grammar(known, operations, values, guards(condition), declared) for condition in conditions]


def _types(names: Sequence[str]) -> tuple[Type, ...]:
    """Groups such as `int` mean what they do in a rule."""
    types: dict[Type, None] = {}
    for name in names:
        try:
            (rule,) = parse_rules(f"any [{name if name.isalnum() else '?'}]: x => x", "", "")
        except InputError as error:
            raise InputError(f"--type {name}: {error.cause}") from None
        types |= dict.fromkeys(first for first, _ in rule.typings)
    if odd := next(filter(is_odd, types), None):
        raise InputError(f"--type {odd}: rules can be proved at this width, but the optimizer does not run at it")
    if not types:
        raise InputError("give at least one type")
    return tuple(types)


def _operations(word: str, type_: Type, declared: Vocabulary) -> list[Operation]:
    if word in declared.ops:
        overloads = [each for each in declared.ops[word] if each.takes and set(each.takes) <= {type_, BOOL}]
        if not overloads:
            takes = " or ".join(map(str, declared.ops[word][:3]))
            raise InputError(f"--ops: {takes} does not take just {type_}: give its --type")
        if not all(each.is_computable for each in overloads):
            raise InputError(f"--ops: {word} cannot be worked out: it needs a body, as does all that it calls")
        return [Operation(each.op, each.takes) for each in overloads]
    if word in _LOGIC:
        return [Operation(word, (BOOL,) * OPS[word].arity)]
    usable = [spelling for spelling, op in _SPELLINGS.items() if type_.kind in OPS[op].accepts]
    if word not in usable:
        known = " ".join([*usable, *_LOGIC, *declared.ops])
        raise InputError(f"--ops: {word} is not one of the operations for {type_}: {known}")
    op = _SPELLINGS[word]
    return [Operation(op, (BOOL, type_, type_) if op == "select" else (type_,) * OPS[op].arity)]


def _leaf(word: str, type_: Type) -> Value:
    if re.fullmatch(r"[a-zA-SV-Z]", word):
        return var(word, type_)
    if not re.fullmatch(r"-?(\d[\w.+-]*|inf)|True|False", word):
        raise InputError(f"--leaves: {word} must be a number, or one letter other than T and U")
    source = Source(word, "--leaves")
    return ExpressionReader(source, {}).value(source.expression(), type_)
