"""A record of all that saturation did in one run of the optimizer, from which `explain` and `view` work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from eqsat.ir.kernel import Kernel
from eqsat.ir.values import Value
from eqsat.saturate.effort import Effort
from eqsat.saturate.engine.classes import Classes
from eqsat.saturate.engine.journal import Journal, Link, RuleWork
from eqsat.saturate.selection.extraction import Extraction

if TYPE_CHECKING:
    from eqsat.saturate.plain.engine import PlainRun


@dataclass(frozen=True, eq=False)
class Run:
    """One e-graph, from the values that went in to those that came out."""

    written: Sequence[Value]
    classes: Classes
    journal: Journal
    extraction: Extraction
    extract: Callable[[Classes], Extraction]  # what would have come out of an earlier state of the classes

    @property
    def rounds(self) -> Sequence[tuple[str, Classes]]:
        return self.journal.rounds


@dataclass(eq=False)
class Pass:
    """The values of one place. They are simplified in pieces, which end at the `cuts`, and a run takes many pieces."""

    roots: Sequence[Value]
    cuts: Sequence[Value]
    condition: Value
    effort: Effort
    exact: bool  # or else the float rules beyond `strict` ran
    runs: "list[Run | PlainRun]" = field(default_factory=list)
    results: Sequence[Value] = ()  # none if the place proved unreachable


@dataclass(frozen=True, eq=False)
class Move:
    """What one stage did to a kernel, or one part of a stage that takes turns with the simplifier."""

    stage: str
    before: Kernel
    after: Kernel
    passes: Sequence[Pass]
    notes: Sequence[str]
    again: Callable[[Kernel], tuple[Kernel, Sequence[str]]]  # what it would make and note of another kernel


@dataclass(eq=False)
class Trace:
    passes: list[Pass] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    work: RuleWork = field(default_factory=RuleWork)
    links: list[Link] = field(default_factory=list)

    def journal(self, outer: Classes | None) -> Journal:
        return Journal(self.work, self.links, None if outer is None else outer.journal)
