"""A lower bound by landmark cuts (LM-cut: Helmert and Domshlak, ICAPS 2009), and the nodes that it rules out.

Take any set of classes that holds a root. The lowest of them in a solution is computed by a node with no child in
the set, so those nodes form a landmark: every solution has one of them. Each landmark adds its least cost to the
bound and takes that much from all of its nodes, until some solution is free.
"""

import heapq
import math
from dataclasses import dataclass
from random import Random

from eqsat.extract.budget import Budget
from eqsat.extract.problem import Problem

_LEAF = -1
_STEPS_BETWEEN_CHECKS = 10_000


@dataclass(frozen=True)
class Bound:
    """Every solution costs at least `value` plus the `slack` of its nodes, and has a node of each landmark."""

    value: float
    slack: list[float]
    landmarks: list[list[int]]


class _Depths:
    """For each class, the least cost of the dearest path down a term of it, kept up to date as costs fall."""

    def __init__(self, problem: Problem, slack: list[float], budget: Budget, random: Random | None) -> None:
        self.problem, self.slack, self.budget = problem, slack, budget
        self.children = [list(children) for children in problem.children]
        if random:
            for children in self.children:
                random.shuffle(children)
        self.depth = dict.fromkeys(problem.members, math.inf)
        self.depth[_LEAF] = 0
        self.deepest_child = [children[0] if children else _LEAF for children in self.children]
        self.lower([node for node, children in enumerate(self.children) if not children])

    def lower(self, cheaper: list[int]) -> None:
        depth, deepest, slack, children = self.depth, self.deepest_child, self.slack, self.children
        owner, users, push = self.problem.eclass, self.problem.users, heapq.heappush
        queue = []
        for value, eclass in sorted([(slack[node] + depth[deepest[node]], owner[node]) for node in cheaper]):
            if value < depth[eclass]:
                depth[eclass] = value
                queue.append((value, eclass))
        steps = len(cheaper)
        while queue:
            value, eclass = heapq.heappop(queue)
            if value > depth[eclass]:
                continue
            steps += 2 + len(users[eclass])
            for user in users[eclass]:
                if deepest[user] == eclass:
                    below = value
                    steps += len(children[user]) // 4
                    for child in children[user]:
                        if depth[child] > below:
                            below, deepest[user] = depth[child], child
                    below += slack[user]
                    if below < depth[owner[user]]:
                        depth[owner[user]] = below
                        push(queue, (below, owner[user]))
            if steps > _STEPS_BETWEEN_CHECKS:
                self.budget.spend(steps // 2)
                steps = 0
        self.budget.spend(steps // 2)


def landmark_bound(
    problem: Problem, budget: Budget, enough: float = math.inf, steps: float = math.inf, random: Random | None = None
) -> Bound:
    """Stops early, with a weaker bound, on reaching `enough` or after `steps`. `random` varies the landmarks."""
    slack = [max(cost, 0) for cost in problem.cost]
    value = problem.paid + problem.most_reward
    stop = budget.spent + steps
    depths = _Depths(problem, slack, budget, random)
    depth, deepest = depths.depth, depths.deepest_child
    members, children = problem.members, problem.children
    landmarks = []
    roots = [(-depth[root], root) for root in problem.roots]
    heapq.heapify(roots)
    while roots and value < enough and budget.spent < stop:
        known, root = roots[0]
        if not depth[root]:
            heapq.heappop(roots)
            continue
        if -known > depth[root]:
            heapq.heapreplace(roots, (-depth[root], root))
            continue
        zone, frontier, costly = {root}, [root], []
        for eclass in frontier:
            for node in members[eclass]:
                if slack[node]:
                    costly.append(node)
                elif zone.isdisjoint(children[node]):
                    zone.add(deepest[node])
                    frontier.append(deepest[node])
        landmark = [node for node in costly if zone.isdisjoint(children[node])]
        least = min([slack[node] for node in landmark])
        for node in landmark:
            slack[node] -= least
        value += least
        landmarks.append(landmark)
        budget.spend(len(zone) + len(costly) // 2)
        depths.lower(landmark)
    return Bound(value, slack, landmarks)


def promising_nodes(problem: Problem, bound: Bound, ceiling: float, budget: Budget) -> list[int]:
    """The nodes that a solution costing less than `ceiling` may have.

    One with a given node also has a path from a root down to it, and a term below it.
    """
    slack, room = bound.slack, ceiling - bound.value
    below = _Depths(problem, slack, budget, None)
    queue: list[tuple[float, int]] = [(0, root) for root in sorted(problem.roots)]
    seen, promising = set(), []
    while queue:
        above, eclass = heapq.heappop(queue)
        if eclass in seen:
            continue
        seen.add(eclass)
        for node in problem.members[eclass]:
            through = above + slack[node]
            if through + below.depth[below.deepest_child[node]] < room:
                promising.append(node)
                for child in problem.children[node] - seen:
                    heapq.heappush(queue, (through, child))
    budget.spend(problem.size)
    return promising
