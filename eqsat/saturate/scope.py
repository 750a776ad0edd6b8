"""The simplifier at one place in a program."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from eqsat.ir.cost import count_divisions
from eqsat.ir.types import BOOL, INDEX, FloatMode
from eqsat.ir.values import TRUE, Value, all_of, apply, make, postorder, rebuild
from eqsat.rules.ranges import Empty
from eqsat.saturate.choose import Choices
from eqsat.saturate.classes import Classes
from eqsat.saturate.engine import rulebook
from eqsat.saturate.facts import Facts
from eqsat.saturate.pieces import batches, in_pieces
from eqsat.saturate.polish import polish
from eqsat.saturate.prices import Prices
from eqsat.saturate.refine import Saturator
from eqsat.saturate.settings import Settings
from eqsat.saturate.spell import Speller
from eqsat.saturate.terms import Term, Terms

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

        results = in_pieces(roots, tall, self.weights, improve)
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

        return in_pieces(roots, cuts, self.weights, improve)

    def _improve(self, written: list[Value], mode: FloatMode) -> list[Value]:
        settings, terms = self.settings, self.facts.terms
        classes = Classes(Facts(terms, self.facts), self.outer)
        roots = [terms.read(value) for value in written]
        Saturator(rulebook(settings.rules, mode), settings.effort).saturate(classes, roots, written)
        if mode == "strict":
            self.latest = classes

        had = {classes.find(terms.read(value)) for value in postorder(written) if value.type is INDEX}

        def fits(term: Term) -> bool:
            lo, hi, _ = classes.facts.range(term)
            return (INDEX.min <= lo and hi <= INDEX.max) or (bool(term.parts) and classes.find(term) in had)

        prices = Prices(settings.costs, self.weights, self.available if self.available else ())
        prices.add_all(written)
        speller = Speller(terms, prices, fits)
        known = [terms.read(value) for value in list(self.available)[-_BATCH:] if value.type is INDEX]
        leaders = [classes.find(root) for root in roots]
        found = polish(speller, leaders, classes.relations(), known, settings.effort)
        chosen = dict(zip(written, found))
        if settings.effort.thorough or any(value.type not in (INDEX, BOOL) for value in postorder(found)):
            chosen = Choices(classes, speller, written, found).best(settings.effort.extractor)

        if settings.egraphs is not None:
            whole = Choices(classes, speller, written, found, whole=True)
            settings.egraphs.add(whole.graph, whole.values)

        done: dict[Value, Value] = {}
        options = [
            [rebuild(value, done, lowered) for value in option]
            for option in (written, map(chosen.__getitem__, written))
        ]
        self.successors += [(old, done[new]) for old, new in chosen.items() if new in done]
        prices.add_all(value for option in options for value in option)
        before, after = options
        if count_divisions(after) > count_divisions(before) or prices.total(after) > prices.total(before):
            after = before
        if mode == "strict":
            self.available.update(dict.fromkeys(postorder(after, self.available)))
        return after


def lowered(value: Value) -> Value:
    """Operations that exist only during saturation, as those of the language."""
    if value.op == "offset":
        row, width, column = value.args
        return apply("add", apply("mul", row, width), column)
    return make("fma", value.type, value.args) if value.op == "fused" else value
