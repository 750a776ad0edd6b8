"""Rewrites that shrink a problem and keep at least one of its cheapest solutions.

A negative cost (a reward) makes it worth having a class, so a rewrite that assumes "less is better" is not applied
to a problem that has one.
"""

import copy
from collections import defaultdict
from typing import TypeAlias

from eqsat.extract.budget import Budget
from eqsat.extract.problem import Option, Problem, Solution
from eqsat.extract.survey import survey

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

    The cost of a private class moves into its users, since only one of them can be chosen.
    `derivation` lists the classes so that each has a node whose children come before it.
    """
    budget.spend(2 * problem.size)
    members = problem.members
    rank = {eclass: index for index, eclass in enumerate(derivation)}
    groups = [group if len(group) == 1 else sorted(group, key=rank.__getitem__) for group in problem.groups]
    known = survey(problem, groups, budget)
    roots, private, circular = set(known.required), known.private, known.circular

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
            options[eclass] = own
            if not before_users or (least and eclass not in private):
                continue
            if len(own) == 1 and (len(children) <= _WIDEST_INLINED or (eclass in roots and len(group) == 1)):
                settled.append(pick)
                stand_ins[eclass] = least, children
                if eclass in roots:
                    roots.remove(eclass)
                    roots.update(children)
            elif least:
                options[eclass] = _cheaper(own, least)
                stand_ins[eclass] = least, frozenset([eclass])
        # A root is there anyway, so an edge to it matters only where it could close a cycle.
        for eclass in present:
            stand_ins[eclass] = 0, frozenset()
    folded = Problem(options, sorted(roots), paid, settled)
    folded.may_have_cycles = problem.may_have_cycles  # folding adds none, and looking again takes a whole pass
    return folded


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
    filed: dict[int, list[frozenset[int]]] = defaultdict(list)  # each kept option, under its least common child
    for option in sorted(options, key=lambda option: (option[0], len(option[1]))):
        children = option[1]
        if children in kept:
            continue
        if has_rewards:
            kept[children] = option
        elif not children:
            return [*kept.values(), option]
        elif not any(other <= children for child in children for other in filed[child]):
            kept[children] = option
            min([filed[child] for child in children], key=len).append(children)
    return list(kept.values())
