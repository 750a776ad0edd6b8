"""What holds of a class or a node in every solution of a problem."""

from dataclasses import dataclass
from functools import reduce
from operator import or_

from eqsat.extract.budget import Budget
from eqsat.extract.problem import Problem

# Sets of classes are kept as bits of an integer, which takes quadratic space.
_MOST_CLASSES_FOR_BITS = 25_000
_MOST_PASSES = 30


@dataclass(frozen=True)
class Survey:
    required: set[int]  # classes that every solution has
    private: set[int]  # classes that at most one node of any solution uses
    circular: set[int]  # nodes that cannot be built without their own class


def survey(problem: Problem, groups: list[list[int]], budget: Budget) -> Survey:
    """`groups` are those of the problem. The passes are fewest if each lists its classes roughly children first."""
    owner = problem.eclass
    required = set(problem.roots)
    private = {eclass for eclass, users in problem.users.items() if users and owner[users[0]] == owner[users[-1]]}
    circular: set[int] = set()
    if len(problem.members) <= _MOST_CLASSES_FOR_BITS:
        bit = {eclass: 1 << index for index, eclass in enumerate(problem.members)}
        unavoidable, circular = _unavoidable(problem, groups, bit, budget)
        shareable = _shareable(problem, bit)
        required.update([eclass for eclass in bit if bit[eclass] & unavoidable])
        private.update([eclass for eclass in bit if not bit[eclass] & shareable])
    return Survey(required, private, circular)


def _unavoidable(
    problem: Problem, groups: list[list[int]], bit: dict[int, int], budget: Budget
) -> tuple[int, set[int]]:
    """The classes that every solution has, as bits, and the nodes that cannot avoid their own class."""
    members, children = problem.members, problem.children
    within = dict.fromkeys(bit, -1)  # the classes in every term of a class: a greatest fixed point, from "all"
    circular = set()
    for group in groups:
        # Passes go up and down in turn, so that a long chain settles in a few.
        for order in [group, group[::-1]] * (_MOST_PASSES // 2) if len(group) > 1 else [group]:
            changed = False
            for eclass in order:
                common = -1
                for node in members[eclass]:
                    below = 0
                    for child in children[node]:
                        below |= within[child]
                    common &= below
                common |= bit[eclass]
                if common != within[eclass]:
                    within[eclass], changed = common, len(group) > 1
            if not changed:
                break
            budget.spend(len(group))
        else:
            within.update({eclass: bit[eclass] for eclass in group})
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
