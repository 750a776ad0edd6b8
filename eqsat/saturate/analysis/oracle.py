"""Answers from the range analysis alone, for passes that need no rewriting."""

from __future__ import annotations

from dataclasses import dataclass, field

from eqsat.ir.ranges import Empty
from eqsat.ir.values import Value
from eqsat.saturate.analysis.facts import Facts
from eqsat.saturate.terms.ring import Terms

_QUESTION = 300  # steps of work that each one earns, enough for a few eliminations


@dataclass(frozen=True)
class _Learnt:
    facts: Facts
    reachable: bool = True
    inner: dict[Value, _Learnt] = field(default_factory=dict)  # a pass comes back to the same place many times

    def given(self, condition: Value) -> _Learnt:
        if condition not in self.inner:
            self.facts.terms.work.grant(_QUESTION)
            facts = Facts(self.facts.terms, self.facts)
            try:
                facts.assume(facts.terms.operand(condition))
                self.inner[condition] = _Learnt(facts, self.reachable)
            except Empty:
                self.inner[condition] = _Learnt(self.facts, reachable=False)
        return self.inner[condition]


class RangeOracle:
    """An `Oracle`. Where the facts contradict one another, the place is never reached, and any answer is right."""

    def __init__(self, learnt: _Learnt | None = None, waiting: tuple[Value, ...] = ()) -> None:
        self._learnt, self._waiting = learnt or _Learnt(Facts(Terms())), waiting

    def given(self, condition: Value) -> RangeOracle:
        """It is learnt at the first question, since a pass asks nothing in most of the places that it walks through."""
        return RangeOracle(self._learnt, (*self._waiting, condition))

    @property
    def reachable(self) -> bool:
        return self._known().reachable

    def bounds(self, value: Value) -> tuple[int, int]:
        facts = self._known().facts
        facts.terms.work.grant(_QUESTION)
        try:
            return facts.range(facts.terms.read(value))[:2]
        except Empty:
            return 0, 0

    def holds(self, condition: Value) -> bool:
        return self.bounds(condition)[0] == 1

    def _known(self) -> _Learnt:
        for condition in self._waiting:
            self._learnt = self._learnt.given(condition)
        self._waiting = ()
        return self._learnt
