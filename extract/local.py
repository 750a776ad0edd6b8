"""Local search: change a few choices at a time, and count references to see what that saves."""

import math
from collections.abc import Iterable
from random import Random

from eqsat.extract.budget import Budget
from eqsat.extract.problem import Choice, Problem

# These keep the work of one move bounded, however wide or deep the graph is.
_MOST_USERS_MOVED = 16
_MOST_CLASSES_FREED = 150
_LEVEL_SPACING = 1 << 16


class Selection:
    """A node for every class, and the cost of those in use. The choice is acyclic at every moment."""

    def __init__(self, problem: Problem, choice: Choice, budget: Budget) -> None:
        """`choice` lists children before their users."""
        self.problem, self.budget = problem, budget
        self.choice = dict(choice)
        self.cost = 0.0
        self._steps = problem.size
        self._references = dict.fromkeys(problem.members, 0)
        # A class lies above the children of its node, so a search for a cycle need not look below it.
        self._level = {eclass: index * _LEVEL_SPACING for index, eclass in enumerate(choice)}
        owner, members = problem.eclass, problem.members
        self._flexible = [eclass for eclass in choice if len(members[eclass]) > 1]
        self._shared = [
            eclass
            for eclass, users in problem.users.items()
            if users and owner[users[0]] != owner[users[-1]] and problem.cost[members[eclass].start] >= 0
        ]
        self._hold(problem.roots)
        self._noise = 1e-14 * abs(self.cost)  # rounding must not pass for a saving

    def sweep(self, temperature: float = 0, random: Random | None = None) -> None:
        """Tries each move once. With a temperature, a move may raise it (Metropolis)."""
        references, tolerance = self._references, -self._noise
        for classes, move in (self._flexible, self._swap), (self._shared, self._toggle):
            for eclass in classes:
                if references[eclass] or classes is self._shared:
                    move(eclass, temperature * random.expovariate(1) if random else tolerance)
                    if self._steps > 1000:
                        self._charge()
            self._steps += len(classes)
        self._charge()

    def _swap(self, eclass: int, tolerance: float) -> None:
        node = self._best_of(eclass, self.problem.members[eclass], tolerance)
        if node is not None:
            self._switch(node)

    def _toggle(self, eclass: int, tolerance: float) -> None:
        """Drops or adds a shared class, which pays only if several users change together."""
        before = self.cost
        replaced = self._evict(eclass) if self._references[eclass] else self._admit(eclass)
        self._steps += len(self.problem.users[eclass])
        if self.cost >= before + tolerance:
            for node in reversed(replaced):
                self._switch(node)
            self.cost = before

    def _evict(self, victim: int) -> list[int]:
        problem, references = self.problem, self._references
        replaced: list[int] = []
        if 2 <= references[victim] <= _MOST_USERS_MOVED and victim not in problem.root_set:
            for user in problem.users[victim]:
                eclass = problem.eclass[user]
                if references[eclass] and self.choice[eclass] == user:
                    others = [node for node in problem.members[eclass] if victim not in problem.children[node]]
                    node = self._best_of(eclass, others, math.inf) if others else None
                    if node is None:
                        break
                    replaced.append(self._switch(node))
        return replaced

    def _admit(self, newcomer: int) -> list[int]:
        owner, references = self.problem.eclass, self._references
        users = [node for node in self.problem.users[newcomer] if references[owner[node]]]
        replaced = []
        if users and owner[users[0]] != owner[users[-1]]:
            self._hold([newcomer])
            for node in users:
                if references[owner[node]] and self._best_of(owner[node], [node], self._noise) is not None:
                    replaced.append(self._switch(node))
            self._release([newcomer])
        return replaced

    def _best_of(self, eclass: int, nodes: Iterable[int], tolerance: float) -> int | None:
        """The other node for a class in use that adds least to the cost, if it adds less than `tolerance`."""
        references, choice, cost, children = self._references, self.choice, self.problem.cost, self.problem.children
        old = choice[eclass]
        limit, freed, released = tolerance + cost[old], 0, list(children[old])
        for child in released:
            references[child] -= 1
            if not references[child]:
                limit += cost[choice[child]]
                if (freed := freed + 1) < _MOST_CLASSES_FREED:
                    released += children[choice[child]]
        best, steps, may_fall = None, 4 + len(released), self.problem.has_rewards
        for node in nodes:
            if node == old:
                continue
            added, seen, pending = cost[node], set(), [node]
            for user in pending:
                if added >= limit and not may_fall:
                    break
                for child in children[user]:
                    if not references[child] and child not in seen:
                        seen.add(child)
                        added += cost[choice[child]]
                        pending.append(choice[child])
            steps += 2 * len(pending)
            if added < limit and not self._closes_cycle(node):
                best, limit = node, added - self._noise
        for child in released:
            references[child] += 1
        self._steps += steps
        return best

    def _closes_cycle(self, node: int) -> bool:
        if not self.problem.may_have_cycles:
            return False
        eclass, children, level = self.problem.eclass[node], self.problem.children, self._level
        floor, seen, pending = level[eclass], set(), [node]
        while pending and eclass not in seen:
            for child in children[pending.pop()]:
                if level[child] >= floor and child not in seen:
                    seen.add(child)
                    pending.append(self.choice[child])
        self._steps += 2 * len(seen)
        return eclass in seen

    def _switch(self, node: int) -> int:
        """Chooses `node` for its class, and returns the node that it replaces."""
        problem = self.problem
        eclass = problem.eclass[node]
        old, self.choice[eclass] = self.choice[eclass], node
        if self._references[eclass]:
            self.cost += problem.cost[node] - problem.cost[old]
            self._hold(problem.children[node])
            self._release(problem.children[old])
        if problem.may_have_cycles:
            level, lowered = self._level, [eclass]
            for user in lowered:
                for child in problem.children[self.choice[user]]:
                    if level[child] >= level[user]:
                        level[child] = level[user] - 1
                        lowered.append(child)
            self._steps += len(lowered)
        return old

    def _hold(self, classes: Iterable[int]) -> None:
        self._count(classes, +1, 1)

    def _release(self, classes: Iterable[int]) -> None:
        self._count(classes, -1, 0)

    def _count(self, classes: Iterable[int], change: int, turning_point: int) -> None:
        references, choice, cost, children = self._references, self.choice, self.problem.cost, self.problem.children
        pending, total = list(classes), 0.0
        for eclass in pending:
            references[eclass] = count = references[eclass] + change
            if count == turning_point:
                total += cost[choice[eclass]]
                pending += children[choice[eclass]]
        self.cost += change * total
        self._steps += 4 + len(pending)

    def _charge(self) -> None:
        steps, self._steps = self._steps, 0
        self.budget.spend(steps // 3)
