"""Every small term, grouped by its values on the samples. A group's other terms may equal its cheapest."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import product

import numpy as np

from eqsat.discover.grammar import Grammar, Operation
from eqsat.discover.samples import COUNT, Points
from eqsat.ir.cost import CostTable
from eqsat.ir.evaluate import Array, compute
from eqsat.ir.ops import commutes
from eqsat.ir.source import InputError
from eqsat.ir.types import Type
from eqsat.ir.values import Value, const, make, postorder, rebuild, substitute, variables
from eqsat.rules.syntax import matches_constants

_MOST_TERMS = 2_000_000
_LARGEST_LAW = 2  # a rule that saves nothing is worth having as a step to others, as associativity is, only if small


@dataclass(frozen=True, slots=True, eq=False)
class Term:
    value: Value
    folded: Value  # with a number for each part that is constant, which is how it is priced
    cost: int
    size: int  # in operations
    matchable: bool  # nothing in it works on constants alone, which no pattern could match


@dataclass(frozen=True)
class Candidate:
    left: Value
    right: Value
    left_cost: int
    right_cost: int
    size: int

    @property
    def both_ways(self) -> bool:
        return self.left_cost == self.right_cost


@dataclass
class Enumeration:
    grammar: Grammar
    costs: CostTable
    known: Points  # the values of the leaves and of the parts
    groups: dict[tuple[Type, bytes], list[Term]] = field(default_factory=dict)
    # What larger terms are made of, by type and size. One term of a group is enough: rules rewrite the others.
    parts: dict[tuple[Type, int], list[Term]] = field(default_factory=lambda: defaultdict(list))
    count: int = 0

    def run(self, most: int) -> None:
        """Groups the terms of up to `most` operations."""
        for leaf in self.grammar.leaves:
            term = Term(leaf, self._number(leaf.type) if matches_constants(leaf) else leaf, 0, 0, True)
            self._group(term, compute(leaf, self.known)).append(term)
            self.parts[leaf.type, 0].append(term)
        for size in range(1, most + 1):
            new: dict[int, tuple[Term, Array]] = {}  # the cheapest that each group has gained, if that is a first
            for term, numbers in self._terms(size):
                group = self._group(term, numbers)
                if size < most and all(term.cost < other.cost for other in group):
                    new[id(group)] = term, numbers
                group.append(term)
            for term, numbers in new.values():
                self.known[term.value] = numbers
                self.parts[term.value.type, size].append(term)

    def candidates(self) -> list[Candidate]:
        """Once each, whatever the names. Small and general ones come first, since they may make others needless."""
        found: dict[tuple[Value, ...], Candidate] = {}
        for left, right in self._pairs():
            renaming = self._renaming(left.value)
            sides = substitute(left.value, renaming), substitute(right.value, renaming)
            if left.size > 1:  # or else it may be the law that lets operands change places
                sides = sides[0], self._in_order(sides[1])
            found.setdefault(sides, Candidate(*sides, left.cost, right.cost, max(left.size, right.size)))
        return sorted(found.values(), key=_specialness)

    def _in_order(self, root: Value) -> Value:
        """With the operands that commute in the order of their first names, and numbers last."""
        names = self.grammar.names

        def first_name(value: Value) -> int:
            return min(map(names.index, variables(value)), default=len(names))

        def arranged(value: Value) -> Value:
            if len(value.args) == 2 and commutes(value.op, value.args[0].type.kind):
                return make(value.op, value.type, tuple(sorted(value.args, key=first_name)))
            return value

        return rebuild(root, {}, arranged)

    def _pairs(self) -> Iterator[tuple[Term, Term]]:
        """Each term with the cheapest that has no other names. Of two as cheap, either must do as a pattern."""
        for group in self.groups.values():
            cheapest = sorted(group, key=lambda term: (term.cost, term.size))
            for left in (term for term in cheapest[1:] if term.matchable and term.size):
                names = set(variables(left.value))
                right = next(term for term in cheapest if names.issuperset(variables(term.value)))
                is_reversible = right.matchable and right.size and len(variables(right.value)) == len(names)
                if right.cost < left.cost or (right is not left and is_reversible and left.size <= _LARGEST_LAW):
                    yield left, right
        # Terms were made in just one order of the operands that commute.
        leaves = [term for term in self.parts[self.grammar.types[0], 0] if term.folded.op == "var"][:2]
        for operation in self.grammar.operations:
            if _commutes(operation) and operation.operands == tuple(leaf.value.type for leaf in leaves):
                yield self._term(operation, tuple(leaves), 1), self._term(operation, tuple(leaves[::-1]), 1)

    def _terms(self, size: int) -> Iterator[tuple[Term, Array]]:
        operations = sorted(self.grammar.operations, key=lambda each: len(each.operands))  # `-x` before `0 - x`
        shapes = [(each, pools) for each in operations for pools in self._pools(each, size)]
        if (count := sum(math.prod(map(len, pools)) for _, pools in shapes)) > _MOST_TERMS:
            raise InputError(
                f"there are about {count:,} terms of size {size}: give fewer --ops or --leaves, or a smaller --size"
            )
        for operation, pools in shapes:
            seen = set()
            for operands in product(*pools):
                if _commutes(operation):
                    if operands[::-1] in seen:
                        continue
                    seen.add(operands)
                    operands = tuple(sorted(operands, key=lambda term: (term.folded.op == "const", -term.size)))
                if any(term.value.op != "const" for term in operands):
                    term = self._term(operation, operands, size)
                    yield term, compute(term.value, {arg: self.known[arg] for arg in term.value.args})

    def _pools(self, operation: Operation, size: int) -> Iterator[list[list[Term]]]:
        """For each way to share the size among the operands, the choices for each."""
        for sizes in product(range(size), repeat=len(operation.operands)):
            if sum(sizes) == size - 1:
                yield [self.parts[key] for key in zip(operation.operands, sizes)]

    def _term(self, operation: Operation, operands: tuple[Term, ...], size: int) -> Term:
        value, args = operation(*(term.value for term in operands)), tuple(term.folded for term in operands)
        if all(arg.op == "const" for arg in args):
            return Term(value, self._number(value.type), 0, size, matchable=False)
        folded = make(value.op, value.type, args)
        return Term(value, folded, self.costs.total([folded]), size, all(term.matchable for term in operands))

    def _number(self, type_: Type) -> Value:
        """One that differs from any before it, and is no power of two."""
        return const(2 * self.count + 1001, type_)

    def _group(self, term: Term, numbers: Array) -> list[Term]:
        self.count += 1
        type_, numbers = term.value.type, np.broadcast_to(numbers, COUNT)
        if type_.is_float:
            with np.errstate(invalid="ignore"):
                numbers = np.where(numbers != numbers, np.nan, numbers.astype(np.float64))  # all NaNs are one value
        data = numbers.tobytes()
        group = self.groups.setdefault((type_, blake2b(data, digest_size=16).digest()), [])
        if not group and data == data[: numbers.itemsize] * COUNT:
            number = const(numbers[0].item(), type_)
            group.append(Term(number, number, 0, 0, True))
        return group

    def _renaming(self, left: Value) -> dict[Value, Value]:
        """Gives the names in order of appearance, except those that a guard tells apart."""
        guarded, renaming = variables(*self.grammar.guards), dict[Value, Value]()
        for constant in (False, True):
            free = [name for name in self.grammar.names if matches_constants(name) == constant and name not in guarded]
            renaming.update(zip([name for name in variables(left) if name in free], free))
        return renaming


def _commutes(operation: Operation) -> bool:
    return commutes(operation.op, operation.operands[0].kind)


def _specialness(candidate: Candidate) -> tuple[int, ...]:
    """A rule comes before its instances: those are larger, or have a name twice, or a constant for a name."""
    values = postorder([candidate.left, candidate.right])
    freedom = sum(1 if matches_constants(name) else 2 for name in values if name.op == "var")
    kinds = {value.op for value in values if value.op != "var"}
    return candidate.size, -freedom, _depth(candidate.left), len(kinds), candidate.right_cost - candidate.left_cost


def _depth(value: Value) -> int:
    return 1 + max(map(_depth, value.args), default=0)
