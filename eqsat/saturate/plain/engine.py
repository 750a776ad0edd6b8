"""One place from start to end: load, saturate, extract."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from eqsat.ir.ranges import Empty, Range
from eqsat.ir.source import InputError
from eqsat.ir.values import Value
from eqsat.rules.catalog import wrongly_trusted
from eqsat.rules.syntax import Rule
from eqsat.saturate.effort import Budget
from eqsat.saturate.engine.journal import RuleWork
from eqsat.saturate.export import EGraphs
from eqsat.saturate.plain.egraph import new_egraph
from eqsat.saturate.plain.extraction import Extractor
from eqsat.saturate.plain.nodes import Snapshot
from eqsat.saturate.plain.saturation import Log, Saturation
from eqsat.saturate.plain.task import Task
from eqsat.saturate.selection.extraction import Outcome


@dataclass(frozen=True, eq=False)
class PlainRun:
    """One e-graph, from the values that went in to those that came out."""

    task: Task
    classes: Snapshot
    ranges: Mapping[int, Range]  # of the classes, if there is a log
    log: Log
    extraction: Outcome
    spent: Budget | None
    fired: Sequence[Rule]

    @property
    def written(self) -> Sequence[Value]:
        return self.task.written

    @property
    def rounds(self) -> Sequence[tuple[str, Snapshot]]:
        """What led to each state, and that state."""
        return [("rules" if number else "start", each) for number, each in enumerate(self.log.rounds)]

    def extract(self, earlier: Snapshot) -> Outcome:
        return Extractor(self.task, earlier).best()

    def has(self, written: Value, other: Value) -> bool:
        """Whether the e-graph has the other value, in the class of the written one."""
        found = self.classes.classes_of([written, other])
        return found.get(other) == found[written]


def improve(task: Task, egraphs: EGraphs | None = None, work: RuleWork | None = None) -> PlainRun:
    """With `work`, the run keeps a log. Raises `Empty` if the place is never reached."""
    log = Log(work or RuleWork())
    with new_egraph(task.written) as egraph:
        saturation = Saturation(task, egraph, log if work else None)
        try:
            spent = saturation.run()
            extractor = Extractor(task, snapshot := saturation.snapshot())
            extraction = extractor.best()
        except Empty:
            for without, error in _suspects(saturation):
                with suppress(Empty):
                    improve(without)
                    raise error from None
            raise
    for rule, seconds in egraph.seconds.items():
        log.work.spend(rule.instance.rule, seconds)
    if egraphs is not None:
        egraphs.add(extractor.priced.graph(extractor.roots), extractor.priced.values)
    return PlainRun(task, snapshot, saturation.analyses.ranges.facts, log, extraction, spent, list(saturation.fired))


def _suspects(saturation: Saturation) -> Iterator[tuple[Task, InputError]]:
    """Proved rules find only true contradictions. One that needs something unproved is the fault of that."""
    task, selection = saturation.task, saturation.task.selection
    for rule in reversed(saturation.fired):
        if rule in selection.trusted:
            yield replace(task, selection=selection.without(rule)), wrongly_trusted(rule)
    for analysis in task.analyses:
        others = [each for each in task.analyses if each is not analysis]
        cause = f"the analysis of `{analysis.shows}` made two values equal that cannot be: it is wrong"
        yield replace(task, analyses=others), InputError(cause)
