"""The simplifier at one place in a program."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace

from eqsat.ir.declared import inlined
from eqsat.ir.ranges import Empty
from eqsat.ir.types import FloatMode
from eqsat.ir.values import TRUE, Value, all_of, negation, postorder, rebuild
from eqsat.ir.work import Work
from eqsat.saturate.analysis.facts import Facts
from eqsat.saturate.engine.backoff import Backoff
from eqsat.saturate.engine.classes import Classes
from eqsat.saturate.engine.matcher import rulebook
from eqsat.saturate.engine.refine import Saturator
from eqsat.saturate.pieces import Improve, batches, cut_apart, in_pieces
from eqsat.saturate.plain.task import Task
from eqsat.saturate.selection.extraction import Extraction, Outcome, extract, lowered
from eqsat.saturate.settings import Settings
from eqsat.saturate.terms.ring import Terms
from eqsat.saturate.trace import Pass, Run

_BATCH = 300  # values: more than most blocks have, and few enough for the budgets of nodes and rounds
_FLOAT_BATCH = 1000  # the float rules add few nodes, and nothing fuses across the end of a batch
_READ = 30  # steps to take a value in, price it and choose its form
_PLACE = 4  # a place earns the work of this many values, even if all of its own have been seen at others

Tests = tuple[tuple[Value, bool], ...]  # comparisons, each with its outcome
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
    seen: dict[Value, Value] = field(default_factory=dict)  # in all scopes: each value that was given, `lowered`
    condition: Value = TRUE  # all that the facts came from
    outer: Classes | None = None
    latest: Classes | None = None
    equal: list[tuple[Value, Value]] | None = None  # if wanted: old values, each with a new one that may stand for it

    @staticmethod
    def outermost(settings: Settings, work: Work | None = None) -> Scope:
        return Scope(settings, Facts(Terms(settings.rules.regroup, work or Work(settings.effort.reserve))))

    def given(self, condition: Value) -> Scope:
        """The scope inside this one where `condition` holds too."""
        facts = self.facts
        if condition is not TRUE:
            facts = Facts(facts.terms, facts)
            facts.assume(facts.terms.operand(all_of(dict.fromkeys([condition, inlined(condition)]))))
        return replace(
            self,
            facts=facts,
            condition=all_of([self.condition, condition]),
            available=self.available.new_child(),
            outer=self.latest or self.outer,
            latest=None,
        )

    def simplify(self, roots: Sequence[Value]) -> list[Value]:
        """Values that are equal here, bit for bit. Together they cost no more, and have no more divisions.

        A value earns work only once, so the total is linear even where many blocks use one long chain.
        """
        terms, work, known = self.facts.terms, self.facts.terms.work, len(self.seen)
        unchanged = [rebuild(root, self.seen, lowered) for root in roots]
        work.allowed += self.settings.effort.steps * (len(self.seen) - known + _PLACE)
        if self.settings.rules.engine == "plain":  # one e-graph for all, whose only budgets are rounds and nodes
            return self._changed(roots, [], lambda values: list(self._improve(values, "strict")))
        if not work.left:
            self.settings.spent["work"] += 1
            return unchanged
        order = postorder(roots)
        work.spent += _READ * len(order)
        tall = [value for value in order if terms.operand(value).data is value and value.args]

        def improve(pieces: list[Value]) -> list[Value]:
            improved: list[Value] = []
            waiting = list(batches(pieces, _BATCH))
            for number, batch in enumerate(waiting):
                with work.at_most(_most_of(work) // (len(waiting) - number)):
                    improved += self._improve(batch, "strict")
            return improved

        return self._changed(roots, tall, improve)

    def _changed(self, roots: Sequence[Value], cuts: Sequence[Value], improve: Improve) -> list[Value]:
        results = self._in_pieces(roots, cuts, improve, exact=True)
        self.changes += [(old, new, self.condition) for old, new in zip(roots, results) if old is not new]
        return results

    def relax(
        self, roots: Sequence[Value], fixed: Container[object], rounded: Container[Value], tests: Mapping[Value, Tests]
    ) -> tuple[list[Value], set[Value]]:
        """The roots after the float rules that are not exact, and the values below them that are still computed.

        The `fixed` values stay as they are. The `rounded` ones may change, but no rule can merge them into their users.
        A value is rewritten under the `tests` that hold at all its uses, so it still has one form.
        """
        order = postorder(roots)
        terms = self.facts.terms
        batch = {value: position // _FLOAT_BATCH for position, value in enumerate(order)}
        apart = {value for value in order if not value.type.is_float or terms.operand(value).data is value}
        apart.update(value for value in order if value in fixed or value in rounded)
        for user in order:
            # A product goes with the batch of its sum.
            apart.update(
                arg for arg in user.args if not user.type.is_float or (batch[arg] != batch[user] and arg.op != "mul")
            )
            apart.update(arg for arg in user.args if tests.get(arg) != tests.get(user))
        cuts = [value for value in order if value.args and value in apart]
        _, piece_of = cut_apart(roots, cuts)
        wanted = dict.fromkeys([*cuts, *roots])

        def improve(pieces: list[Value]) -> list[Value]:
            groups: dict[tuple[int, Tests], list[Value]] = {}
            for value, piece in zip(wanted, pieces):
                if piece.type.is_float and value not in fixed:
                    groups.setdefault((batch[value], tests.get(value, ())), []).append(piece)
            improved: dict[Value, Value] = {}
            for (_, known), group in groups.items():
                try:
                    scope = self.given(
                        all_of(piece_of[test] if truth else negation(piece_of[test]) for test, truth in known)
                    )
                    improved.update(zip(group, scope._improve(group, self.settings.mode)))
                except Empty:  # two roundings of one constant met
                    continue
            return [improved.get(piece, piece) for piece in pieces]

        results = self._in_pieces(roots, cuts, improve, exact=False)
        needed = dict(self.successors)
        return results, {value for value, piece in piece_of.items() if piece in needed}

    def _in_pieces(self, roots: Sequence[Value], cuts: Sequence[Value], improve: Improve, exact: bool) -> list[Value]:
        record = Pass(roots, cuts, self.condition, self.settings.effort, exact)
        if self.settings.trace is not None:
            self.settings.trace.passes.append(record)
        record.results = results = in_pieces(roots, cuts, self.weights, improve, self.equal)
        return results

    def task(self, written: Sequence[Value], mode: FloatMode) -> Task:
        """For the plain engine."""
        settings = self.settings
        choices = settings.rules, mode, settings.effort, settings.costs, settings.analyses
        return Task(written, self.condition, self.facts, *choices, dict(self.weights), dict(self.available))

    def _improve(self, written: list[Value], mode: FloatMode) -> Sequence[Value]:
        improve = self._plainly if self.settings.rules.engine == "plain" else self._in_normal_form
        extraction = improve(written, mode)
        self.successors += extraction.successors
        if self.equal is not None:
            self.equal += [*zip(written, extraction.results), *extraction.successors]
        if mode == "strict":
            self.available.update(dict.fromkeys(postorder(extraction.results, self.available)))
        return extraction.results

    def _plainly(self, written: list[Value], mode: FloatMode) -> Outcome:
        from eqsat.saturate.plain.engine import improve  # the default engine starts faster without it

        settings, trace = self.settings, self.settings.trace
        run = improve(self.task(written, mode), settings.egraphs, None if trace is None else trace.work)
        settings.met.update(dict.fromkeys(run.fired, True))
        settings.spent.update([run.spent] if run.spent else [])
        if trace is not None:
            trace.passes[-1].runs.append(run)
        return run.extraction

    def _in_normal_form(self, written: list[Value], mode: FloatMode) -> Outcome:
        settings, terms, trace = self.settings, self.facts.terms, self.settings.trace
        journal = None if trace is None else trace.journal(self.outer)
        classes = Classes(Facts(terms, self.facts), self.outer, journal)
        roots = [terms.read(value) for value in written]
        backoff = Backoff(settings.rules.added, settings.effort)
        saturator = Saturator(rulebook(settings.rules, mode), settings.effort, settings.spent, settings.met, backoff)
        if mode != "strict":  # these rules see each value once
            terms.work.allowed += settings.effort.steps * len(postorder(written))
        with terms.work.at_most(_most_of(terms.work)):
            saturator.saturate(classes, roots)
        extraction = extract(
            written, settings.costs, settings.effort, self.weights, self.available, classes, settings.egraphs
        )
        if trace is not None and journal is not None:
            weights, available = dict(self.weights), dict(self.available)

            def again(earlier: Classes) -> Extraction:
                terms.work.grant(settings.effort.reserve)
                return extract(written, settings.costs, settings.effort, weights, available, earlier)

            trace.passes[-1].runs.append(Run(written, classes, journal, extraction, again))
        if self.equal is not None and list(extraction.results) != written:
            found = {classes.find(terms.read(new)): new for new in reversed(postorder(extraction.results))}
            leaders = ((old, classes.find(terms.read(old))) for old in postorder(written))
            self.equal += [
                (old, found[each]) for old, each in leaders if each in found and found[each].type is old.type
            ]
        if mode == "strict":
            self.latest = classes
        return extraction


def _most_of(work: Work) -> int:
    """What one search may take. If it never ends by itself, those after it still have enough for what is easy."""
    return work.left * 3 // 4
