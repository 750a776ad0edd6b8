"""Added rules change which forms a search comes across, for better or worse. Only the better is kept."""

from collections import Counter
from collections.abc import Callable, Collection
from copy import deepcopy
from dataclasses import replace
from typing import TypeVar

from eqsat.rules.syntax import Rule
from eqsat.saturate.settings import Settings
from eqsat.saturate.trace import Trace

Result = TypeVar("Result")

_MOST_SUSPECTS = 8  # axioms that are left out in turn, to see whether a result needs them


def never_dearer(settings: Settings, run: Callable[[Settings], Result], price: Callable[[Result], int]) -> Result:
    """What `run` gives without the added rules, unless one of them fired and the result with them costs no more.

    The axioms that it rests on are added to `settings.axioms`.
    """
    if not settings.rules.added:
        return run(settings)
    untouched = replace(settings, egraphs=None, trace=None, work=deepcopy(settings.work))
    result, fired = _better(settings, run, price)
    rests_on = settings.rules.axioms
    needed = list(dict.fromkeys(axiom for rule in fired for axiom in rests_on.get(rule, ())))
    for axiom in needed[::-1] if len(needed) <= _MOST_SUSPECTS else ():
        others = [each for each in needed if each is not axiom]
        left_out = [rule for rule, axioms in rests_on.items() if not set(others).issuperset(axioms)]
        if _better(_without(untouched, left_out), run, price)[0] == result:
            needed = others
    settings.axioms.update(dict.fromkeys(axiom.name for axiom in needed))
    return result


def _better(
    settings: Settings, run: Callable[[Settings], Result], price: Callable[[Result], int]
) -> tuple[Result, list[Rule]]:
    """With the added rules that fired on the way to it."""
    added, trace = settings.rules.added, settings.trace
    without = replace(_without(settings, added), egraphs=None, trace=trace and Trace(links=trace.links))
    first, with_all = len(trace.passes) if trace else 0, replace(settings, met={})
    result = run(with_all)
    met = [rule for rule in with_all.met if rule in added]
    fired = [rule for rule in met if with_all.met[rule]]
    if not met or settings.rules.engine == "plain" or (fired and not price(result)):
        return result, fired
    other = run(without)
    if fired and price(result) <= price(other):
        return result, fired
    settings.work.update(without.work)
    if trace and without.trace:
        trace.passes[first:] = without.trace.passes
    return other, []


def _without(settings: Settings, left_out: Collection[Rule]) -> Settings:
    """For a run that leaves no mark on the one that counts."""
    rules = replace(settings.rules, rules=tuple(rule for rule in settings.rules.rules if rule not in left_out))
    return replace(settings, rules=rules, work=deepcopy(settings.work), spent=Counter(), met={})
