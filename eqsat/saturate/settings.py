"""What a caller can choose about saturation."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from eqsat.ir.cost import CostTable
from eqsat.ir.types import FloatMode
from eqsat.ir.work import Work
from eqsat.rules.catalog import Selection
from eqsat.rules.syntax import Rule
from eqsat.saturate.effort import TIDY, Budget, Effort
from eqsat.saturate.export import EGraphs
from eqsat.saturate.plain.custom import Analysis
from eqsat.saturate.trace import Trace

_TIDY_SHARE = 5  # the plain engine spends its whole budget as a rule, and a kernel is tidied about this often


class SampledError(NamedTuple):
    """The mean number of wrong bits in one float, or None if it could not be sampled."""

    name: str  # where a kernel stores it
    before: float | None
    after: float | None

    def __str__(self) -> str:
        subject = f"error in {self.name}" if self.name else "error"
        return f"{subject} not measured" if self.before is None else f"{subject} {self.before} → {self.after} bits"


def mean_error(errors: Iterable[SampledError]) -> SampledError:
    pairs = [(each.before, each.after) for each in errors if each.before is not None and each.after is not None]
    before, after = [round(sum(column) / len(pairs), 2) for column in zip(*pairs)] or [None, None]
    return SampledError("", before, after)


@dataclass(frozen=True)
class Settings:
    rules: Selection
    mode: FloatMode
    costs: CostTable
    effort: Effort
    egraphs: EGraphs | None = None
    trace: Trace | None = None
    analyses: tuple[Analysis[Any], ...] = ()
    accuracy: tuple[Rule, ...] | None = None  # if that is the objective, the rules that only it runs
    errors: list[SampledError] = field(default_factory=list, compare=False)  # what it has measured
    spent: Counter[Budget] = field(default_factory=Counter, compare=False)  # how often each has ended a saturation
    met: dict[Rule, bool] = field(default_factory=dict, compare=False)  # the rules that left a trace, and if they fired
    axioms: dict[str, None] = field(default_factory=dict, compare=False)  # that the results so far rest on
    work: dict[Effort, Work] = field(default_factory=dict, compare=False)  # the runs over one kernel share a reserve

    def for_tidying(self) -> "Settings":
        """Between loop passes, which simplify a kernel many times."""
        if self.rules.engine == "plain":
            return replace(self, effort=replace(self.effort, nodes=self.effort.nodes // _TIDY_SHARE), egraphs=None)
        return replace(self, effort=TIDY, egraphs=None)
