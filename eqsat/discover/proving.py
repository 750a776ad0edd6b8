"""From a candidate to the text of a proved rule."""

import re
from collections.abc import Container, Sequence
from itertools import count
from typing import Literal, NamedTuple

from eqsat.discover.grammar import Grammar
from eqsat.discover.terms import Candidate
from eqsat.ir.source import InputError
from eqsat.ir.text import show, spell
from eqsat.ir.types import SIGNED, UNSIGNED, Type
from eqsat.ir.values import Value, all_of, postorder, variables
from eqsat.rules.prover.admit import cached_verdicts
from eqsat.rules.prover.verdict import Status
from eqsat.rules.syntax import parse_rules

_NUMBERS = {0: "zero", 1: "one"}
_GROUPS = {"int": SIGNED + UNSIGNED, "signed": SIGNED, "unsigned": UNSIGNED}


class Proved(NamedTuple):
    name: str
    text: str
    guards: list[Value]
    gain: int


def name_for(candidate: Candidate, taken: Container[str]) -> str:
    """The operations of its left side, from the outside in, and then what is special about their operands."""
    operations = [value for value in reversed(postorder([candidate.left])) if value.args]
    leaves = [arg for value in operations for arg in value.args if not arg.args]
    words = [value.op.partition(".")[0] for value in operations]
    words += [word for number, word in _NUMBERS.items() if number in [leaf.data for leaf in leaves]]
    if len(operations) == 1 and len(set(leaves)) < len(leaves):
        words.append("self")
    elif candidate.both_ways and candidate.right.args == candidate.left.args[::-1]:
        words.append("commutes")
    stem = "_".join(words)
    names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name not in taken)


def guards_on(left: Value, grammar: Grammar) -> list[Value]:
    return [guard for guard in grammar.guards if set(variables(guard)) <= set(variables(left))]


def prove(name: str, candidate: Candidate, grammar: Grammar) -> Proved | Literal["refuted", "unknown"]:
    """The first type decides. The rule has just the guards that it needs, and every type at which it is proved."""
    first, *others = grammar.types

    def text(types: Sequence[Type], guards: Sequence[Value]) -> str:
        left, right = (_show(side, first) for side in (candidate.left, candidate.right))
        when = f"  when {_show(all_of(guards), first)}" if guards else ""
        return f"{name} [{_brackets(types)}]: {left} {'<=>' if candidate.both_ways else '=>'} {right}{when}"

    def status(type_: Type, guards: Sequence[Value]) -> Status:
        try:
            (rule,) = parse_rules(text([type_], guards), "discovered", "discovered", grammar.declared)
            statuses = [verdict.status for verdict in cached_verdicts(rule)]
        except InputError:  # an operation or a number that this type does not have
            return "refuted"
        return next((each for each in statuses if each != "proved"), "proved")

    guards = guards_on(candidate.left, grammar)
    if (found := status(first, guards)) != "proved":
        return "refuted" if found == "refuted" else "unknown"
    for guard in guards[::-1]:
        fewer = [each for each in guards if each is not guard]
        if status(first, fewer) == "proved":
            guards = fewer
    types = [first, *(each for each in others if status(each, guards) == "proved")]
    return Proved(name, text(types, guards), guards, candidate.left_cost - candidate.right_cost)


def _show(value: Value, type_: Type) -> str:
    """With no type's name or width in it, so that it reads at any."""
    text = re.sub(rf"\b{type_}\(", "T(", show(value)) if value.args else spell(value, []).text
    if type_.kind == "unsigned":
        text = re.sub(rf"T\({type_.max}\)|\b{type_.max}\b", "T(-1)", text)
    return "T(-1)" if text == "-1" and type_.wraps else text


def _brackets(types: Sequence[Type]) -> str:
    names = {type_: type_.name for type_ in types}
    for group, members in reversed(_GROUPS.items()):
        if set(members) <= set(types):
            names |= dict.fromkeys(members, group)
    return ", ".join(dict.fromkeys(names.values()))
