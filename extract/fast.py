"""Extraction by DAG cost without a solver, in a number of steps that grows with the size of the graph."""

import math
from collections.abc import Mapping

from eqsat.extract.budget import Budget
from eqsat.extract.graph import Graph
from eqsat.extract.optimize import Outcome, descend, optimize, shared
from eqsat.extract.search import Search

# Reductions and the first local search come first. The later stages share what those leave of these steps.
_STEPS, _STEPS_PER_NODE = 400_000, 50
# The hard limit is the larger of these. It keeps the time linear however large or contrived the graph is.
_MOST_STEPS, _MOST_STEPS_PER_NODE_OR_EDGE = 600_000, 5


def extract_fast(graph: Graph, start: Mapping[int, int] | None = None) -> dict[int, int]:
    """A node index for each class that the roots need. Repeatable, and never dearer than `start`, which wins ties.

    Made to be called often: a small graph gets few steps.
    """
    return run_fast(graph, start=start, steps=min(_STEPS_PER_NODE * len(graph.nodes), _STEPS)).unless_interrupted()


def run_fast(
    graph: Graph, deadline: float = math.inf, start: Mapping[int, int] | None = None, steps: int = _STEPS
) -> Outcome:
    stages = [
        descend,
        shared(Search.tighten, lambda budget: steps - budget.spent),
        shared(Search.branch, lambda budget: (steps - budget.spent) / 3),
        shared(Search.anneal, lambda budget: steps - budget.spent),
    ]
    size = len(graph.nodes) + sum([len(node.children) for node in graph.nodes])
    budget = Budget(max(_MOST_STEPS, _MOST_STEPS_PER_NODE_OR_EDGE * size), deadline)
    return optimize(graph, budget, stages, start)
