"""The rounds: egglog matches, applies and rebuilds, and then the analyses read its classes."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from eqsat.ir.ranges import Range
from eqsat.ir.types import BOOL, INDEX, FloatMode, Type
from eqsat.ir.values import Value, postorder
from eqsat.rules.catalog import Selection
from eqsat.rules.syntax import Rule
from eqsat.saturate.effort import Budget
from eqsat.saturate.engine.journal import RuleWork
from eqsat.saturate.plain.analyses import Analyses, Fold
from eqsat.saturate.plain.egraph import EGraph, Equal, Fact, Granted, Match, Search, bounded, masked
from eqsat.saturate.plain.encode import Encoded, encode
from eqsat.saturate.plain.guards import Guards
from eqsat.saturate.plain.nodes import Snapshot
from eqsat.saturate.plain.scheduler import Scheduler
from eqsat.saturate.plain.task import Task


class Applied(NamedTuple):
    rule: Encoded
    bound: Mapping[Value, Value]  # a term for each name, and a constant for each number
    ranges: Mapping[Value, Range]  # of the terms that its undecided conditions are about


class Ran(NamedTuple):
    """A round, in which all rules ran but these."""

    held_back: frozenset[Encoded]


@dataclass(frozen=True)
class Log:
    """Why classes were merged. egglog gives no proofs to Python, so a run that is to be explained keeps this."""

    work: RuleWork
    merges: list[Applied | Fold] = field(default_factory=list)
    rounds: list[Snapshot] = field(default_factory=list)


@lru_cache(maxsize=32)  # a fuzzer or a sweep may go through thousands
def rules_for(selection: Selection, mode: FloatMode, types: frozenset[Type]) -> list[Encoded]:
    return [encode(each) for rule in selection.allowed_in(mode) for each in rule.instances_within(types)]


class Saturation:
    """Raises `Empty` if the facts contradict one another."""

    def __init__(self, task: Task, egraph: EGraph, log: Log | None = None) -> None:
        self.task, self.egraph, self.log = task, egraph, log
        types = frozenset([INDEX, BOOL, *(value.type for value in postorder(task.written))])
        self.rules = rules_for(task.selection, task.mode, types)
        self.analyses = Analyses(task.given, task.selection, task.analyses)
        self.history: list[Fact | Ran] = []  # all that egglog was told, and the rounds between
        self.fired: dict[Rule, None] = {}
        self._scheduler = Scheduler(task.effort)
        self._late = False  # whether the rules that are marked so run
        self._asking: dict[Search, None] = {}
        self._granted: dict[Encoded, set[Hashable]] = {}
        self._refused: set[Hashable] = set()
        self._sizes = egraph.sizes()
        analysed = task.selection.constants or task.selection.ranges or any(rule.undecided for rule in self.rules)
        self._reads = analysed or log is not None  # or else egglog needs no help until the end
        self._uses_bounds = task.selection.ranges and any(rule.uses_bounds for rule in self.rules)
        self._asking_of_bits = [rule for rule in self.rules if rule.uses_bits]

    def run(self) -> Budget | None:
        """Until no rule finds anything new, or else the budget that is returned is spent."""
        effort, scheduler = self.task.effort, self._scheduler
        start, now = sum(self._sizes.values()), 0
        self._analyse()
        while now < effort.rounds:
            added = sum(self._sizes.values()) - start
            if added >= effort.nodes or scheduler.overflowed:
                return "nodes"
            self._late |= 2 * added > effort.nodes or 2 * now >= effort.rounds  # the others may never finish
            if self._round(now):
                now += 1
                self._analyse()
            elif not (scheduler.overflowed or scheduler.wake(now) or self._grant(again=True)):
                if self._late:
                    return None
                self._late = True
        return "rounds"

    def snapshot(self) -> Snapshot:
        return self.analyses.snapshot if self._reads else self.egraph.read()

    def _round(self, now: int) -> bool:
        waiting = [] if self._late else [rule for rule in self.rules if rule.instance.rule.late]
        possible = [rule for rule in self.rules if rule.needs <= self._sizes.keys() and rule not in waiting]
        asking = self._chosen([Search(rule, "ask") for rule in possible if rule.undecided], now)
        self.egraph.run(asking)
        self._asking |= dict.fromkeys(asking)
        self._grant(again=False)
        searches = [Search(rule, "fire") for rule in possible if not rule.undecided or rule in self._granted]
        firing = self._chosen(searches, now)
        self.fired |= {search.rule.instance.rule: None for search in firing}
        if self.log is not None:
            self._note(firing, self.log)
        changed = self.egraph.run(firing)
        if changed:
            banned = [search.rule for search in self._scheduler.waiting(searches)]
            self.history.append(Ran(frozenset([*waiting, *banned])))
        return changed

    def _chosen(self, searches: Sequence[Search], now: int) -> list[Search]:
        counts = self.egraph.count(self._scheduler.awake(searches, now))
        chosen = self._scheduler.choose(counts, now)
        if self.log is not None:
            for search, matches in counts.items():
                if matches:
                    self.log.work.matches[search.rule.instance.rule] += matches
            for search, matches in chosen.items():
                if search.role == "fire":
                    self.log.work.fired[search.rule.instance.rule] += matches
        return list(chosen)

    def _analyse(self) -> None:
        """A class that becomes a constant may merge with another, and then there is more to find."""
        analyses = self.analyses
        while self._reads:
            narrowed, folds = analyses.update(self.egraph.read())
            terms, ranges = analyses.terms.facts, analyses.ranges.facts
            facts: list[Fact] = [Equal(fold.term, fold.constant) for fold in folds]
            if self._uses_bounds:
                facts += [bounded(terms[each], ranges[each]) for each in narrowed if terms[each].type.is_integer]
            if self._uses_bits():
                facts += [masked(terms[each], known) for each, known in analyses.update_bits().items()]
            self._tell(facts)
            if self.log is not None:
                self.log.merges.extend(folds)
            if not folds:
                break
        self._sizes = self.egraph.sizes()
        if self.log is not None:
            self.log.rounds.append(analyses.snapshot)

    def _uses_bits(self) -> bool:
        present = self.egraph.sizes().keys()
        return self.task.selection.ranges and any(rule.needs <= present for rule in self._asking_of_bits)

    def _grant(self, again: bool) -> bool:
        """Decide what the rules have asked. What was refused waits for a new range, or until all is tried `again`."""
        if not self._asking:
            return False
        if again:
            self._refused.clear()
        guards, ranges = Guards(self.analyses, self.task), self.analyses.ranges.facts
        facts: list[Fact] = []
        for rule, match in self.egraph.listed(list(self._asking)):
            if (key := tuple(match.values())) in self._granted.get(rule, ()):
                continue
            state = rule, key, *[ranges[each] for each in key if isinstance(each, int)]
            if state not in self._refused and guards.hold(rule, match):
                self._granted.setdefault(rule, set()).add(key)
                facts.append(Granted(rule, list(self._terms(match).values())))
            self._refused.add(state)
        self._tell(facts)
        return bool(facts)

    def _tell(self, facts: Sequence[Fact]) -> None:
        self.history += facts
        self.egraph.tell(facts)

    def _terms(self, match: Match) -> dict[Value, Value]:
        terms = self.analyses.terms.facts
        return {name: terms[its] if isinstance(its, int) else its for name, its in match.items()}

    def _note(self, firing: Sequence[Search], log: Log) -> None:
        loggers, ranges = [search._replace(role="log") for search in firing], self.analyses.ranges.facts
        self.egraph.run(loggers)
        for rule, match in self.egraph.listed(loggers):
            bound = self._terms(match)
            asked = {bound[name]: ranges[its] for name in rule.asked if isinstance(its := match.get(name), int)}
            log.merges.append(Applied(rule, bound, asked))
        self.egraph.run([search._replace(role="forget") for search in firing])
