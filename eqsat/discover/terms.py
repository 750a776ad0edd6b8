"""Every small term, grouped by its values on the samples. A group's dearer terms may equal its cheapest."""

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
from eqsat.ir.values import Value, apply, const, make, substitute, variables
from eqsat.rules.syntax import matches_constants

_MOST_TERMS = 2_000_000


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
        found: dict[Value, Candidate] = {}
        for group in self.groups.values():
            cheapest = sorted(group, key=lambda term: (term.cost, term.size))
            for left in (term for term in group if term.matchable and term.cost > cheapest[0].cost):
                names = set(variables(left.value))
                right = next(term for term in cheapest if names.issuperset(variables(term.value)))
                if right.cost < left.cost:
                    sides = (substitute(term.value, self._renaming(left.value)) for term in (left, right))
                    candidate = Candidate(next(sides), next(sides), left.cost, right.cost, left.size)
                    found.setdefault(candidate.left, candidate)
        return sorted(found.values(), key=lambda each: (each.size, -_generality(each.left)))

    def _terms(self, size: int) -> Iterator[tuple[Term, Array]]:
        shapes = [(each, pools) for each in self.grammar.operations for pools in self._pools(each, size)]
        if (count := sum(math.prod(map(len, pools)) for _, pools in shapes)) > _MOST_TERMS:
            raise InputError(
                f"there are about {count:,} terms of size {size}: give fewer --ops or --leaves, or a smaller --size"
            )
        for operation, pools in shapes:
            seen = set()
            for operands in product(*pools):
                if commutes(operation.op, operation.operands[0].kind):
                    if operands[::-1] in seen:
                        continue
                    seen.add(operands)
                    operands = tuple(sorted(operands, key=lambda term: (term.folded.op == "const", -term.size)))
                if any(term.value.op != "const" for term in operands):
                    term = self._term(operation.op, operands, size)
                    yield term, compute(term.value, {arg: self.known[arg] for arg in term.value.args})

    def _pools(self, operation: Operation, size: int) -> Iterator[list[list[Term]]]:
        """For each way to share the size among the operands, the choices for each."""
        for sizes in product(range(size), repeat=len(operation.operands)):
            if sum(sizes) == size - 1:
                yield [self.parts[key] for key in zip(operation.operands, sizes)]

    def _term(self, op: str, operands: tuple[Term, ...], size: int) -> Term:
        value, args = apply(op, *(term.value for term in operands)), tuple(term.folded for term in operands)
        if all(arg.op == "const" for arg in args):
            return Term(value, self._number(value.type), 0, size, matchable=False)
        folded = make(op, value.type, args)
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


def _generality(pattern: Value) -> int:
    return sum(1 if matches_constants(name) else 2 for name in variables(pattern))
