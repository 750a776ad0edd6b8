"""Extraction by DAG cost, without a solver or a clock."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Mapping

from eqsat.extract.graph import ExtractionError, Graph, dag_cost, needed


def extract_fast(graph: Graph, start: Mapping[int, int] | None = None) -> dict[int, int]:
    """A node index for each class that the roots need, never dearer than `start`, which wins ties."""
    best = needed(graph, _cheapest_trees(graph, {}) if start is None else start)
    shared = Counter(child for node in best.values() for child in graph.nodes[node].children)
    wanted = Counter(child for node in graph.nodes for child in node.children)
    for shares in ({}, shared, wanted):
        other = needed(graph, _cheapest_trees(graph, shares))
        if dag_cost(graph, other) < dag_cost(graph, best):
            best = other
    return best


def _cheapest_trees(graph: Graph, shares: Mapping[int, int]) -> dict[int, int]:
    users = defaultdict(list)
    for index, node in enumerate(graph.nodes):
        for child in node.children:
            users[child].append(index)
    waiting = [len(node.children) for node in graph.nodes]
    total = [node.cost for node in graph.nodes]
    ready = sorted((node.cost, index) for index, node in enumerate(graph.nodes) if not node.children)
    choices: dict[int, int] = {}
    while ready:
        cost, index = heapq.heappop(ready)
        if choices.setdefault(eclass := graph.nodes[index].eclass, index) == index:
            for user in users[eclass]:
                total[user] += cost / shares.get(eclass, 1)
                waiting[user] -= 1
                if not waiting[user]:
                    heapq.heappush(ready, (total[user], user))
    if missing := [root for root in graph.roots if root not in choices]:
        raise ExtractionError(f"root class {missing[0]} has no finite term")
    return choices
