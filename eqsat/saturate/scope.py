"""The simplifier at one place in a program."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from eqsat.ir.types import FloatMode
from eqsat.ir.values import TRUE, Value, all_of, postorder
from eqsat.rules.ranges import Empty
from eqsat.saturate.classes import Classes
from eqsat.saturate.engine import rulebook
from eqsat.saturate.extraction import extract
from eqsat.saturate.facts import Facts
from eqsat.saturate.pieces import Improve, batches, in_pieces
from eqsat.saturate.refine import Saturator
from eqsat.saturate.settings import Settings
from eqsat.saturate.terms import Terms
from eqsat.saturate.trace import Pass, Run

_BATCH = 300  # values
_FLOAT_BATCH = 1000

Change = tuple[Value, Value, Value]  # a value, what replaced it, and what holds where it did


@dataclass
class Scope:
    """Methods raise `Empty` on finding that the place is never reached."""

    settings: Settings
    facts: Facts
    weights: dict[Value, int] = field(default_factory=dict)  # how often each variable changes
    available: ChainMap[Value, None] = field(default_factory=ChainMap)  # what has been computed on the way here
    successors: list[tuple[Value, Value]] = field(default_factory=list)  # what each value became, in all scopes
    changes: list[Change] = field(default_factory=list)  # in all scopes
    condition: Value = TRUE  # all that the facts came from
    outer: Classes | None = None
    latest: Classes | None = None

    @staticmethod
    def outermost(settings: Settings) -> Scope:
        return Scope(settings, Facts(Terms(settings.rules.regroup)))

    def given(self, condition: Value) -> Scope:
        """The scope inside this one where `condition` holds too."""
        facts = self.facts
        if condition is not TRUE:
            facts = Facts(facts.terms, facts)
            facts.assume(facts.terms.operand(condition))
        return replace(
            self,
            facts=facts,
            condition=all_of([self.condition, condition]),
            available=self.available.new_child(),
            outer=self.latest or self.outer,
            latest=None,
        )

    def simplify(self, roots: Sequence[Value]) -> list[Value]:
        """Values that are equal here, bit for bit. Together they cost no more, and have no more divisions."""
        terms = self.facts.terms
        tall = [value for value in postorder(roots) if terms.operand(value).data is value and value.args]

        def improve(pieces: list[Value]) -> list[Value]:
            return [value for batch in batches(pieces, _BATCH) for value in self._improve(batch, "strict")]

        results = self._in_pieces(roots, tall, improve, exact=True)
        self.changes += [(old, new, self.condition) for old, new in zip(roots, results) if old is not new]
        return results

    def relax(self, roots: Sequence[Value]) -> list[Value]:
        """Apply the float rules that are not exact. Give all of a program's values at once, in its outermost scope.

        Each float then has one form wherever it is used, so that a test and what it guards cannot disagree.
        """
        order = postorder(roots)
        if self.settings.mode == "strict" or not any(value.args and value.type.is_float for value in order):
            return list(roots)
        terms = self.facts.terms
        batch = {value: position // _FLOAT_BATCH for position, value in enumerate(order)}
        apart = {value for value in order if not value.type.is_float or terms.operand(value).data is value}
        for user in order:
            apart.update(arg for arg in user.args if not user.type.is_float or batch[arg] != batch[user])
        cuts = [value for value in order if value.args and value in apart]
        homes = [batch[value] for value in dict.fromkeys([*cuts, *roots])]

        def improve(pieces: list[Value]) -> list[Value]:
            groups: dict[int, list[Value]] = {}
            for home, piece in zip(homes, pieces):
                if piece.type.is_float:
                    groups.setdefault(home, []).append(piece)
            improved: dict[Value, Value] = {}
            for group in groups.values():
                try:
                    improved.update(zip(group, self._improve(group, self.settings.mode)))
                except Empty:  # two roundings of one constant met
                    continue
            return [improved.get(piece, piece) for piece in pieces]

        return self._in_pieces(roots, cuts, improve, exact=False)

    def _in_pieces(self, roots: Sequence[Value], cuts: Sequence[Value], improve: Improve, exact: bool) -> list[Value]:
        record = Pass(roots, cuts, self.condition, self.settings.effort, exact)
        if self.settings.trace is not None:
            self.settings.trace.passes.append(record)
        record.results = results = in_pieces(roots, cuts, self.weights, improve)
        return results

    def _improve(self, written: list[Value], mode: FloatMode) -> Sequence[Value]:
        settings, terms, trace = self.settings, self.facts.terms, self.settings.trace
        journal = None if trace is None else trace.journal(self.outer)
        classes = Classes(Facts(terms, self.facts), self.outer, journal)
        roots = [terms.read(value) for value in written]
        Saturator(rulebook(settings.rules, mode), settings.effort, settings.spent).saturate(classes, roots, written)
        extraction = extract(written, settings, self.weights, self.available, classes)
        self.successors += extraction.successors
        if trace is not None and journal is not None:
            again = partial(extract, written, replace(settings, egraphs=None), dict(self.weights), dict(self.available))
            trace.passes[-1].runs.append(Run(written, classes, journal, extraction, again))
        if mode == "strict":
            self.latest = classes
            self.available.update(dict.fromkeys(postorder(extraction.results, self.available)))
        return extraction.results
