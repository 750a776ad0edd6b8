"""How hard saturation tries."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

EffortName = Literal["quick", "default", "max"]
Extractor = Literal["tree", "fast", "exact"]
Scheduler = Literal["simple", "backoff"]
Budget = Literal["rounds", "nodes", "work"]


@dataclass(frozen=True)
class Effort:
    """Budgets for one batch of expressions, and of work for a whole input.

    They count work and never time, so that results are repeatable.
    """

    rounds: int
    nodes: int  # that the rules may add
    nesting: int  # of the conditions under which parts are saturated again
    candidates: int  # that are no cheaper, in a row, before the search for the cheapest form of a sum gives up
    passes: int  # of that search, over all sums
    thorough: bool = True  # whether forms of an `index` other than its lightest are simplified, and can be chosen
    late: bool = True  # whether to offer other forms, once the rules have finished
    extractor: Extractor = "fast"  # how the final choice is made
    scheduler: Scheduler = "backoff"  # which rules run in a round of the plain engine
    final: bool = True  # whether a kernel stays as it was if its new form costs more

    @property
    def steps(self) -> int:
        """Of work, for each value of the input. It grows with the other budgets, so that raising one has an effect.

        The benchmark kernels take 100 to 200 as a rule, and 400 at most.
        """
        return max(self.nodes, 3000) // 12 * max(1, self.passes)

    @property
    def reserve(self) -> int:
        """The steps that any input gets besides: five times what the hardest benchmark expression takes."""
        return 1000 * self.steps


EFFORTS: dict[EffortName, Effort] = {
    "quick": Effort(rounds=16, nodes=1500, nesting=0, candidates=8, passes=1, thorough=False),
    "default": Effort(rounds=40, nodes=3000, nesting=2, candidates=40, passes=2),
    "max": Effort(rounds=60, nodes=6000, nesting=3, candidates=2000, passes=6, extractor="exact"),
}
# Between loop passes, which read plain sums, divisions and comparisons best.
TIDY = Effort(rounds=24, nodes=3000, nesting=0, candidates=0, passes=0, late=False, final=False)


def describe_spent(spent: Mapping[Budget, int]) -> str | None:
    if not spent:
        return None
    times = f" {sum(spent.values()):,} times" if sum(spent.values()) > 1 else ""
    return f"saturation stopped at its budget of {' or '.join(sorted(spent))}{times}: this is the best found by then"
