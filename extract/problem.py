"""The form in which the methods see an e-graph: indexed both ways, and free to be rewritten."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

from eqsat.extract.graph import Graph, NoFiniteTerm

# A way to compute a class: its cost, its children, and the node of the user's graph that it stands for.
Option: TypeAlias = tuple[float, frozenset[int], int]
# A node of a `Problem` for each class.
Choice: TypeAlias = dict[int, int]


class Solution(NamedTuple):
    """A cost, and the nodes of the user's graph that give it. They may include some that no root reaches."""

    cost: float
    picks: Sequence[int]


class Problem:
    """The options that the roots reach, as numbered nodes, on top of `paid` for what is already `settled`."""

    def __init__(
        self,
        options: Mapping[int, Sequence[Option]],
        roots: Iterable[int],
        paid: float = 0,
        settled: Sequence[int] = (),
    ) -> None:
        self.roots = list(dict.fromkeys(roots))
        self.root_set = frozenset(self.roots)
        self.paid = paid
        self.settled = settled
        self.options: list[Option] = []
        self.eclass: list[int] = []
        self.members: dict[int, range] = {}
        self.users: dict[int, list[int]] = {root: [] for root in self.roots}
        users, reached = self.users, list(self.roots)
        for eclass in reached:
            own = options.get(eclass, ())
            self.members[eclass] = nodes = range(len(self.options), len(self.options) + len(own))
            self.options += own
            self.eclass += [eclass] * len(own)
            for node, (_, children, _) in zip(nodes, own):
                for child in children:
                    if child in users:
                        users[child].append(node)
                    else:
                        users[child] = [node]
                        reached.append(child)
        self.cost = [option[0] for option in self.options]
        self.children = [option[1] for option in self.options]
        self.arity = list(map(len, self.children))
        self.size = len(self.cost) + sum(self.arity)
        self.has_rewards = min(self.cost, default=0) < 0

    @classmethod
    def of(cls, graph: Graph, preferred: Iterable[int] = ()) -> "Problem":
        """Options are in the order in which they win ties: `preferred` nodes, then the graph's own."""
        options: dict[int, list[Option]] = defaultdict(list)
        for index, (eclass, cost, children) in enumerate(graph.nodes):
            if cost < math.inf and eclass not in children:
                options[eclass].append((cost, frozenset(children), index))
        for index in preferred:
            options[graph.nodes[index].eclass].sort(key=lambda option: option[2] != index)
        return cls(options, graph.roots)

    def restricted(self, nodes: Iterable[int], more_roots: Iterable[int] = ()) -> "Problem":
        """The same problem with only these nodes to choose from."""
        options = defaultdict(list)
        for node in nodes:
            options[self.eclass[node]].append(self.options[node])
        return Problem(options, [*self.roots, *more_roots], self.paid, self.settled)

    def used(self, choice: Choice) -> Choice:
        """The part of `choice` that the roots reach."""
        used = {root: choice[root] for root in self.roots}
        nodes = list(used.values())
        for node in nodes:
            for child in self.children[node]:
                if child not in used:
                    used[child] = choice[child]
                    nodes.append(choice[child])
        return used

    def solution(self, choice: Choice) -> Solution:
        nodes = self.used(choice).values()
        picks = [*self.settled, *[self.options[node][2] for node in nodes]]
        return Solution(self.paid + sum([self.cost[node] for node in nodes]), picks)

    def check_roots(self, trees: Choice) -> None:
        for root in self.roots:
            if root not in trees:
                raise NoFiniteTerm(root)

    @cached_property
    def most_reward(self) -> float:
        """What negative costs can add up to at most."""
        if not self.has_rewards:
            return 0
        return sum(min([0, *self.cost[nodes.start : nodes.stop]]) for nodes in self.members.values())

    @cached_property
    def trees(self) -> tuple[Choice, dict[int, float]]:
        return cheapest_trees(self, self.cost)

    @cached_property
    def below(self) -> dict[int, frozenset[int]]:
        """The children of all the nodes of each class."""
        children, none = self.children, frozenset[int]()
        return {
            eclass: children[nodes.start] if len(nodes) == 1 else none.union(*children[nodes.start : nodes.stop])
            for eclass, nodes in self.members.items()
        }

    @cached_property
    def groups(self) -> list[list[int]]:
        """The strongly connected sets of classes, children first."""
        return list(strongly_connected(self.below))

    @cached_property
    def may_have_cycles(self) -> bool:
        """No node is its own child, so a cycle takes two classes."""
        return len(self.groups) < len(self.members)


def cheapest_trees(
    problem: Problem, cost: Sequence[float], repeats: Mapping[int, Mapping[int, int]] | None = None
) -> tuple[Choice, dict[int, float]]:
    """Knuth's algorithm: the cheapest tree of each class that has one, children first, and what it costs.

    A node pays once for each distinct child, or as often as `repeats` says for it. Ties go to the earlier node.
    With negative costs the trees are valid, but may not be the cheapest.
    """
    eclass_of, users, push, pop = problem.eclass, problem.users, heapq.heappush, heapq.heappop
    waiting, total = list(problem.arity), list(cost)
    ready = sorted([(total[node], node) for node, count in enumerate(waiting) if not count])
    choice: Choice = {}
    value: dict[int, float] = {}
    while ready:
        least, node = pop(ready)
        eclass = eclass_of[node]
        if eclass in choice:
            continue
        choice[eclass], value[eclass] = node, least
        for user in users[eclass]:
            total[user] += least * repeats[user][eclass] if repeats and user in repeats else least
            waiting[user] -= 1
            if not waiting[user] and eclass_of[user] not in choice:
                push(ready, (total[user], user))
    return choice, value


def strongly_connected(below: Mapping[int, Collection[int]]) -> Iterator[list[int]]:
    """Tarjan's algorithm without recursion: each strongly connected set, after those below it."""
    finished = len(below)
    low: dict[int, int] = {}
    unfinished: list[int] = []
    for start in below:
        if start in low:
            continue
        low[start] = 0
        unfinished.append(start)
        path = [(start, 0, iter(below[start]))]
        while path:
            vertex, position, rest = path[-1]
            for child in rest:
                if child not in low:
                    low[child] = len(unfinished)
                    path.append((child, len(unfinished), iter(below[child])))
                    unfinished.append(child)
                    break
                if low[child] < low[vertex]:
                    low[vertex] = low[child]
            else:
                path.pop()
                if low[vertex] == position:
                    group = unfinished[position:]
                    del unfinished[position:]
                    for member in group:
                        low[member] = finished
                    yield group
                elif low[vertex] < low[path[-1][0]]:
                    low[path[-1][0]] = low[vertex]
