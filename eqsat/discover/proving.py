"""From a candidate to the text of a proved rule."""

import re
from collections.abc import Container, Sequence
from itertools import count

from eqsat.discover.grammar import Grammar
from eqsat.discover.terms import Candidate
from eqsat.ir.source import InputError
from eqsat.ir.text import show, spell
from eqsat.ir.types import SIGNED, UNSIGNED, Type
from eqsat.ir.values import Value, all_of, postorder, variables
from eqsat.rules.prover.admit import cached_verdicts
from eqsat.rules.prover.verdict import Status
from eqsat.rules.syntax import parse_rules

_GROUPS = {"int": SIGNED + UNSIGNED, "signed": SIGNED, "unsigned": UNSIGNED}


def name_for(candidate: Candidate, taken: Container[str]) -> str:
    """The operations of its left side, from the outside in."""
    stem = "_".join(value.op for value in reversed(postorder([candidate.left])) if value.args)
    names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name not in taken)


def guards_on(left: Value, grammar: Grammar) -> list[Value]:
    return [guard for guard in grammar.guards if set(variables(guard)) <= set(variables(left))]


def prove(name: str, candidate: Candidate, grammar: Grammar) -> tuple[Status, str]:
    """The verdict at the first type, and the rule. If proved, it has just the guards it needs and every type it can."""
    first, *others = grammar.types

    def text(types: Sequence[Type], guards: Sequence[Value]) -> str:
        left, right = (_show(side, first) for side in (candidate.left, candidate.right))
        when = f"  when {_show(all_of(guards), first)}" if guards else ""
        return f"{name} [{_brackets(types)}]: {left} => {right}{when}"

    guards = guards_on(candidate.left, grammar)
    if (status := _status(text([first], guards))) != "proved":
        return status, text([first], guards)
    for guard in list(guards):
        fewer = [each for each in guards if each is not guard]
        if _status(text([first], fewer)) == "proved":
            guards = fewer
    return status, text([first, *(each for each in others if _status(text([each], guards)) == "proved")], guards)


def _status(text: str) -> Status:
    try:
        (verdict,) = cached_verdicts(parse_rules(text, "discovered", "discovered")[0])
    except InputError:  # an operation or a number that this type does not have
        return "refuted"
    return verdict.status


def _show(value: Value, type_: Type) -> str:
    """With no type's name in it, so that it reads at any."""
    return re.sub(rf"\b{type_}\(", "T(", show(value)) if value.args else spell(value, []).text


def _brackets(types: Sequence[Type]) -> str:
    names = {type_: type_.name for type_ in types}
    for group, members in reversed(_GROUPS.items()):
        if set(members) <= set(types):
            names |= dict.fromkeys(members, group)
    return ", ".join(dict.fromkeys(names.values()))
