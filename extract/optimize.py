"""The schedule of a DAG extraction: reduce, split into parts, and spend the budget on those that are not solved."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from eqsat.extract.budget import Budget, Exhausted
from eqsat.extract.graph import Graph, dag_cost, needed
from eqsat.extract.problem import Problem, Solution
from eqsat.extract.reduce import independent_parts, reduced
from eqsat.extract.search import RELATIVE_TOLERANCE, Search

Stage = Callable[[list[Search], Budget], None]


@dataclass(frozen=True)
class Outcome:
    """A node index for each class that the roots need, children first."""

    choices: dict[int, int]
    cost: float
    lower_bound: float
    interrupted: bool = False

    def unless_interrupted(self) -> dict[int, int]:
        """The choices, for a caller whose own work Ctrl-C should stop."""
        if self.interrupted:
            raise KeyboardInterrupt
        return self.choices


def optimize(graph: Graph, budget: Budget, stages: Iterable[Stage], start: Mapping[int, int] | None = None) -> Outcome:
    """Runs the `stages` on the unsolved parts. When the budget ends, or on Ctrl-C, gives the best found."""
    candidates = [] if start is None else [needed(graph, start)]
    problem = Problem.of(graph, candidates[0].values() if candidates else ())
    problem.check_roots(problem.trees[0])
    first = problem.solution(problem.trees[0])
    settled, searches = Solution(problem.most_reward, first.picks), []
    interrupted = False
    try:
        core = reduced(problem, budget)
        assert core, "the roots have finite terms"
        rest, parts = independent_parts(core)
        settled, searches = rest, [Search(part, budget) for part in parts]
        for stage in stages:
            if unsolved := [search for search in searches if not search.solved]:
                stage(unsolved, budget)
    except Exhausted:
        pass
    except KeyboardInterrupt:
        interrupted = True

    for picks in [*settled.picks, *(pick for search in searches for pick in search.best.picks)], first.picks:
        candidates.append({graph.nodes[pick].eclass: pick for pick in picks})
    costs = [dag_cost(graph, choices) for choices in candidates]
    cost = min(costs)
    terms = [settled.cost, *(search.best.cost if search.solved else search.bound for search in searches)]
    bound = math.fsum(terms)
    if cost - bound <= RELATIVE_TOLERANCE * max(map(abs, terms)):
        bound = cost
    return Outcome(needed(graph, candidates[costs.index(cost)]), cost, bound, interrupted)


def descend(searches: list[Search], _: Budget) -> None:
    for search in searches:
        search.descend()


def shared(method: Callable[[Search, float], None], steps: Callable[[Budget], float]) -> Stage:
    """A stage that gives each part a share of the steps by its size, or is skipped if there are none."""

    def stage(searches: list[Search], budget: Budget) -> None:
        each = steps(budget) / sum(search.core.size for search in searches)
        if each > 0:
            for search in searches:
                method(search, each * search.core.size)

    return stage
