"""Sets of classes for which a fractional solution breaks the landmark inequality.

If a class of a set is in use, then some class of the set has a node with no child in it: an exit. So the exits must
together weigh as much as any one class does. A fractional solution evades that by splitting its weight over paths
that meet again, or by sending it round a cycle.
"""

from collections import defaultdict
from collections.abc import Mapping
from random import Random

from eqsat.extract.problem import Problem

_LARGEST_SET = 40
_MOST_CUTS = 200
_LEAST_SHORTFALL = 1e-3

# The nodes with some weight in each class, as that weight and their children.
_Support = Mapping[int, list[tuple[float, frozenset[int]]]]


def exits(problem: Problem, classes: frozenset[int]) -> list[int]:
    nodes = (node for eclass in sorted(classes) for node in problem.members[eclass])
    return [node for node in nodes if classes.isdisjoint(problem.children[node])]


def violated_sets(problem: Problem, weights: Mapping[int, float], random: Random) -> dict[frozenset[int], int]:
    """Sets whose exits fall furthest short, each with the class that outweighs them. `weights` are those of nodes."""
    support = defaultdict(list)
    for node, weight in weights.items():
        support[problem.eclass[node]].append((weight, problem.children[node]))
    grown = sorted([(*_grow(top, support, random), top) for top in support], key=lambda found: -found[0])
    return {classes: top for shortfall, classes, top in reversed(grown[:_MOST_CUTS]) if shortfall > _LEAST_SHORTFALL}


def _grow(top: int, support: _Support, random: Random) -> tuple[float, frozenset[int]]:
    """Grows a set downwards from `top`, each time by the child that leaves its exits lightest."""
    inside, leaving = {top}, support[top]
    demand = sum(weight for weight, _ in leaving)
    best: tuple[float, frozenset[int]] = 0, frozenset()

    def own_exits(eclass: int) -> list[tuple[float, frozenset[int]]]:
        return [node for node in support.get(eclass, ()) if inside.isdisjoint(node[1])]

    while len(inside) < _LARGEST_SET:
        closed: dict[int, float] = defaultdict(float)
        for weight, children in leaving:
            for child in children:
                closed[child] += weight
        if not closed:
            break
        child = min(closed, key=lambda c: sum([w for w, _ in own_exits(c)]) - closed[c] + 1e-3 * random.random())
        inside.add(child)
        leaving = [node for node in leaving if child not in node[1]] + own_exits(child)
        shortfall = demand - sum([weight for weight, _ in leaving])
        if shortfall > best[0] + 1e-6:
            best = shortfall, frozenset(inside)
        elif shortfall < -demand:
            break
    return best
