"""Rewrites that shrink a problem and keep at least one of its cheapest solutions.

A negative cost (a reward) makes it worth having a class, so a rewrite that assumes "less is better" is not applied
to a problem that has one.
"""

import copy
from functools import reduce
from operator import or_
from typing import TypeAlias

from eqsat.extract.budget import Budget
from eqsat.extract.problem import Option, Problem, Solution

# Sets of classes are kept as bits of an integer, which takes quadratic space.
_MOST_CLASSES_FOR_BITS = 25_000
# Copying more children than this into a user would make a long chain quadratic.
_WIDEST_INLINED = 12
_WORTH_ANOTHER_ROUND = 0.9

# What a user takes on in place of a child: a cost, and other children.
_StandIn: TypeAlias = tuple[float, frozenset[int]]


def reduced(problem: Problem, budget: Budget) -> Problem | None:
    """A smaller problem with the same least cost, in which every class has a finite term. None if a root has none."""
    while problem.roots:
        before = problem.size
        budget.spend(before)
        trees, _ = problem.trees
        if any(root not in trees for root in problem.roots):
            return None
        problem = _folded(_without_hopeless_nodes(problem), list(trees), budget)
        if problem.size >= before * _WORTH_ANOTHER_ROUND or budget.spent > budget.steps / 2:
            break
    return problem


def independent_parts(problem: Problem) -> tuple[Solution, list[Problem]]:
    """What is settled, and problems with no class in common, smallest first. Their costs add up to the whole."""
    owner, seen, parts = problem.eclass, set[int](), []
    for root in problem.roots:
        if root in seen:
            continue
        seen.add(root)
        part = [root]
        for eclass in part:
            fresh = problem.below[eclass].union([owner[user] for user in problem.users[eclass]]) - seen
            seen |= fresh
            part += fresh
        if len(part) == len(problem.members):
            parts.append(whole := copy.copy(problem))  # keeps its indexes
            whole.paid, whole.settled = 0, ()
            break
        options = {eclass: [problem.options[node] for node in problem.members[eclass]] for eclass in part}
        parts.append(Problem(options, [eclass for eclass in part if eclass in problem.root_set]))
    return Solution(problem.paid, problem.settled), sorted(parts, key=lambda part: part.size)


def _without_hopeless_nodes(problem: Problem) -> Problem:
    """Drops nodes that have no finite term, or that alone cost as much as a whole term of their class."""
    trees, tree_cost = problem.trees
    finite = set(trees)
    kept = [
        node
        for node, (eclass, cost, children) in enumerate(zip(problem.eclass, problem.cost, problem.children))
        if children <= finite and (cost < tree_cost[eclass] or trees[eclass] == node or problem.has_rewards)
    ]
    return problem if len(kept) == len(problem.cost) else problem.restricted(kept)


def _folded(problem: Problem, derivation: list[int], budget: Budget) -> Problem:
    """Pays for the classes that every solution has, inlines those with one option, and drops dominated options.

    `derivation` lists the classes so that each has a node whose children come before it.
    """
    budget.spend(2 * problem.size)
    members, owner = problem.members, problem.eclass
    rank = {eclass: index for index, eclass in enumerate(derivation)}
    groups = [group if len(group) == 1 else sorted(group, key=rank.__getitem__) for group in problem.groups]
    roots = set(problem.roots)
    # At most one chosen node uses a private class, so its cost can be charged to its users.
    private = {eclass for eclass, users in problem.users.items() if users and owner[users[0]] == owner[users[-1]]}
    circular: set[int] = set()
    if len(members) <= _MOST_CLASSES_FOR_BITS:
        bit = {eclass: 1 << index for index, eclass in enumerate(members)}
        unavoidable, circular = _unavoidable(problem, groups, bit, budget)
        shareable = _shareable(problem, bit)
        roots.update([eclass for eclass in bit if bit[eclass] & unavoidable])
        private.update([eclass for eclass in bit if not bit[eclass] & shareable])

    paid, settled = problem.paid, list(problem.settled)
    options: dict[int, list[Option]] = {}
    stand_ins: dict[int, _StandIn] = {}
    for group in groups:
        budget.spend(len(group))
        # In a cycle, only a class with one node can be rewritten before all of its users.
        in_order = group if len(group) == 1 else sorted(group, key=lambda eclass: len(members[eclass]) > 1)
        present = [eclass for eclass in group if eclass in roots]
        for eclass in in_order:
            own = [_substituted(problem.options[node], stand_ins) for node in members[eclass] if node not in circular]
            if len(own) > 1:
                own = _undominated([option for option in own if eclass not in option[1]], problem.has_rewards)
            least, children, pick = own[0]
            before_users = len(group) == 1 or len(members[eclass]) == 1
            if eclass in roots:
                paid += least
                own, least = _cheaper(own, least), 0
            if len(own) == 1 and before_users and (not least or eclass in private):
                if eclass in roots and (len(group) == 1 or len(children) <= _WIDEST_INLINED):
                    roots.remove(eclass)
                    roots.update(children)
                elif len(children) > _WIDEST_INLINED:
                    options[eclass] = own
                    continue
                settled.append(pick)
                stand_ins[eclass] = least, children
            elif least and before_users and eclass in private:
                options[eclass] = _cheaper(own, least)
                stand_ins[eclass] = least, frozenset([eclass])
            else:
                options[eclass] = own
        # A root is there anyway, so an edge to it matters only where it could close a cycle.
        for eclass in present:
            stand_ins[eclass] = 0, frozenset()
    return Problem(options, sorted(roots), paid, settled)


def _cheaper(options: list[Option], amount: float) -> list[Option]:
    return [(cost - amount, children, pick) for cost, children, pick in options]


def _substituted(option: Option, stand_ins: dict[int, _StandIn]) -> Option:
    cost, children, pick = option
    if stand_ins.keys().isdisjoint(children):
        return option
    needs: list[int] = []
    for child in children:
        if child in stand_ins:
            extra, instead = stand_ins[child]
            cost += extra
            needs += instead
        else:
            needs.append(child)
    return cost, frozenset(needs), pick


def _undominated(options: list[Option], has_rewards: bool) -> list[Option]:
    """The options for which no other is as cheap and needs only some of the same children, cheapest first."""
    kept: dict[frozenset[int], Option] = {}
    by_least_child: dict[int, list[frozenset[int]]] = {}
    for option in sorted(options, key=lambda option: (option[0], len(option[1]))):
        children = option[1]
        if children in kept:
            continue
        if has_rewards:
            kept[children] = option
        elif not children:
            return [*kept.values(), option]
        elif not any(other <= children for child in children for other in by_least_child.get(child, ())):
            kept[children] = option
            by_least_child.setdefault(min(children), []).append(children)
    return list(kept.values())


def _unavoidable(
    problem: Problem, groups: list[list[int]], bit: dict[int, int], budget: Budget
) -> tuple[int, set[int]]:
    """The classes that every solution has, as bits, and the nodes that cannot avoid their own class."""
    members, children = problem.members, problem.children
    within = dict.fromkeys(bit, -1)  # the classes in every term of a class: a greatest fixed point, from "all"
    circular = set()
    for group in groups:
        changed = True
        while changed:
            changed = False
            for eclass in group:
                common = -1
                for node in members[eclass]:
                    below = 0
                    for child in children[node]:
                        below |= within[child]
                    common &= below
                common |= bit[eclass]
                if common != within[eclass]:
                    within[eclass], changed = common, len(group) > 1
            if changed:
                budget.spend(len(group))
        if len(group) > 1:
            for eclass in group:
                own = bit[eclass]
                circular.update([n for n in members[eclass] for child in children[n] if within[child] & own])
    return reduce(or_, [within[root] for root in problem.roots]), circular


def _shareable(problem: Problem, bit: dict[int, int]) -> int:
    """The classes, as bits, that two children of one node can both reach, or two roots."""
    reach = dict(bit)
    shareable = 0
    for group in problem.groups:
        below = 0
        for eclass in group:
            below |= bit[eclass]
            for child in problem.below[eclass]:
                below |= reach[child]
        for eclass in group:
            reach[eclass] = below
        if len(group) > 1:
            shareable |= below
    for siblings in {problem.root_set, *problem.children}:
        earlier = 0
        for eclass in siblings:
            shareable |= earlier & reach[eclass]
            earlier |= reach[eclass]
    return shareable
