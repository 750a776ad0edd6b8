"""What a caller can choose about saturation."""

from dataclasses import dataclass
from typing import Literal

from eqsat.ir.cost import CostTable
from eqsat.ir.types import FloatMode
from eqsat.rules.catalog import Selection
from eqsat.saturate.export import EGraphs

EffortName = Literal["quick", "default", "max"]
Extractor = Literal["tree", "fast", "exact"]


@dataclass(frozen=True)
class Effort:
    """Budgets for one batch of expressions. They count work and never time, so that results are repeatable."""

    rounds: int
    nodes: int  # that the rules may add
    nesting: int  # of the conditions under which parts are saturated again
    candidates: int  # for each sum, in the search for its cheapest form
    passes: int  # of that search, over all sums
    thorough: bool = True  # whether forms of an `index` other than its lightest are simplified, and can be chosen
    late: bool = True  # whether to offer other spellings, once the rules have finished
    extractor: Extractor = "fast"  # how the final choice is made


EFFORTS: dict[EffortName, Effort] = {
    "quick": Effort(rounds=16, nodes=1500, nesting=0, candidates=0, passes=0, thorough=False, late=False),
    "default": Effort(rounds=40, nodes=3000, nesting=2, candidates=40, passes=2),
    "max": Effort(rounds=60, nodes=6000, nesting=3, candidates=2000, passes=6, extractor="exact"),
}
# Between loop passes, which read plain sums, divisions and comparisons best.
PLAIN = Effort(rounds=24, nodes=3000, nesting=0, candidates=0, passes=0, late=False)


@dataclass(frozen=True)
class Settings:
    rules: Selection
    mode: FloatMode
    costs: CostTable
    effort: Effort
    egraphs: EGraphs | None = None
