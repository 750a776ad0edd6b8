"""What a caller can choose about saturation."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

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


@dataclass(frozen=True)
class Settings:
    rules: Selection
    mode: FloatMode
    costs: CostTable
    effort: Effort
    egraphs: EGraphs | None = None
    trace: Trace | None = None
    analyses: tuple[Analysis[Any], ...] = ()
    spent: Counter[Budget] = field(default_factory=Counter, compare=False)  # how often each has ended a saturation
    met: dict[Rule, bool] = field(default_factory=dict, compare=False)  # the rules that left a trace, and if they fired
    axioms: dict[str, None] = field(default_factory=dict, compare=False)  # that the results so far rest on
    work: dict[Effort, Work] = field(default_factory=dict, compare=False)  # the runs over one kernel share a reserve

    def for_tidying(self) -> "Settings":
        """Between loop passes, which simplify a kernel many times."""
        if self.rules.engine == "plain":
            return replace(self, effort=replace(self.effort, nodes=self.effort.nodes // _TIDY_SHARE), egraphs=None)
        return replace(self, effort=TIDY, egraphs=None)
