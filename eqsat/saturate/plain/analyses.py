"""The e-class analyses: a term, a constant and a range for each class, and whatever users keep."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

from eqsat.ir import bits
from eqsat.ir.ranges import Empty, Range, meet, point, whole
from eqsat.ir.types import INDEX
from eqsat.ir.values import Value, const
from eqsat.rules.catalog import Selection
from eqsat.saturate.analysis.transfer import UNBOUNDED, transfer, transfer_bits
from eqsat.saturate.plain.custom import Analysis
from eqsat.saturate.plain.nodes import Node, Snapshot, filled
from eqsat.saturate.terms.ring import Terms

Fact = TypeVar("Fact")
Placed = tuple[Node, int]  # a node, and its class

_MOST_CHANGES = 8  # that one class passes on in a round: around a cycle, bounds can narrow a unit at a time
_NO_RANGE = point(0)  # for a float


class Fixpoint(Generic[Fact]):
    """A fact for each class, which is what its nodes `make` of their operands' facts, merged. Or else the first."""

    def __init__(
        self, make: Callable[[Value, Sequence[Fact]], Fact], merge: Callable[[Fact, Fact], Fact] | None = None
    ) -> None:
        self.make, self.merge = make, merge
        self.facts: dict[int, Fact] = {}

    def update(self, nodes: Iterable[Placed], users: Mapping[int, list[Placed]]) -> Iterable[int]:
        """Take in these nodes, and then the users of each class whose fact changes. Returns those classes."""
        facts, make, merge = self.facts, self.make, self.merge
        queue, changes = deque(nodes), Counter[int]()
        while queue:
            (head, children), eclass = queue.popleft()
            if merge is None and eclass in facts:
                continue
            try:
                operands = [facts[child] for child in children]
            except KeyError:  # it comes again, as a user of that class
                continue
            fact = make(head, operands)
            if merge and eclass in facts and (fact := merge(facts[eclass], fact)) == facts[eclass]:
                continue
            facts[eclass] = fact
            changes[eclass] += 1
            if changes[eclass] <= _MOST_CHANGES:
                queue += users.get(eclass, ())
        return changes

    def over(self, snapshot: Snapshot) -> dict[int, Fact]:
        users: dict[int, list[Placed]] = defaultdict(list)
        _note_users(snapshot.nodes.items(), users)
        self.update([placed for placed in snapshot.nodes.items() if not placed[0][1]], users)
        return self.facts


def _note_users(nodes: Iterable[Placed], users: dict[int, list[Placed]]) -> None:
    for placed in nodes:
        for child in placed[0][1]:
            users[child].append(placed)


class Fold(NamedTuple):
    """A term that has one value, and the ranges that show it."""

    term: Value
    constant: Value
    ranges: Mapping[Value, Range]


@lru_cache(maxsize=1 << 14)  # the nodes of one class, and of one round, repeat the same few questions
def range_of(head: Value, *operands: Range) -> Range:
    if head.type.is_float:
        return _NO_RANGE
    if head.op == "const":
        return point(head.data)
    return transfer(head.op, head.type, head.args[-1].type, operands) if operands else whole(head.type)


@lru_cache(maxsize=1 << 12)
def folded(head: Value, *operands: Value | None) -> Value | None:
    """The constant that an operation on constants gives. An `index` beyond 64 bits has no node."""
    if not operands:
        return head if head.op == "const" else None
    constants = [each for each in operands if each is not None]
    if len(constants) < len(operands):
        return None
    term = Terms().read(filled(head, constants))
    return as_constant(term.data, head) if term.op == "const" else None


def as_constant(number: Any, like: Value) -> Value | None:
    return None if like.type is INDEX and not INDEX.min <= number <= INDEX.max else const(number, like.type)


def _same(a: Value | None, b: Value | None) -> Value | None:
    if a and b and a is not b:
        raise Empty
    return a or b


def _both(a: Range, b: Range) -> Range:
    return a if a == b else meet(a, b)


class Analyses:
    """Methods raise `Empty` once the facts contradict one another. `given` has those that hold of the place.

    Without `selection.ranges`, a class has only the range that it was given, or that of its type.
    """

    def __init__(self, given: Mapping[Value, Range], selection: Selection, own: Sequence[Analysis[Any]] = ()) -> None:
        self.given, self._selection = given, selection
        self.snapshot = Snapshot({})
        self.terms = Fixpoint[Value](filled)
        self.constants = Fixpoint[Value | None](self._constant, _same)
        self.ranges = Fixpoint[Range](self._range, _both)
        self.own = {analysis: Fixpoint(analysis.make, analysis.merge) for analysis in own}
        self._bits: dict[int, bits.Bits] = {}
        self._users: dict[int, list[Placed]] = defaultdict(list)  # one that has gone stale is still true

    def update(self, snapshot: Snapshot) -> tuple[list[int], list[Fold]]:
        """The classes whose ranges changed, and those that are to become constants."""
        old, self.snapshot = self.snapshot.nodes, snapshot
        fresh = [placed for placed in snapshot.nodes.items() if old.get(placed[0]) != placed[1]]
        _note_users(fresh, self._users)
        for analysis in self.own.values():
            analysis.update(fresh, self._users)
        # Most new nodes join a class that has a term already, and have no constant for their first operand.
        terms, constants = self.terms.facts, self.constants.facts
        self.terms.update([placed for placed in fresh if placed[1] not in terms], self._users)
        foldable = [(node, at) for node, at in fresh if not node[1] or constants.get(node[1][0])]
        changed = list(self.constants.update(foldable, self._users))
        # What is given of a value enters as a leaf in its class.
        given = [((value, ()), at) for value, at in snapshot.classes_of(self.given).items() if value in self.given]
        narrowed = list(self.ranges.update([*given, *fresh], self._users))
        return narrowed, list(filter(None, map(self._fold, dict.fromkeys([*changed, *narrowed]))))

    def update_bits(self) -> dict[int, bits.Bits]:
        """The classes of integers whose known bits changed. Each call carries them at least one operation further."""
        known, ranges, changed = self._bits, self.ranges.facts, {}

        def of(eclass: int) -> bits.Bits:
            return bits.meet(known.get(eclass, bits.UNKNOWN), bits.of_range(ranges[eclass]))

        for (head, children), eclass in self.snapshot.nodes.items():
            if head.type.is_integer:
                new = of(eclass)
                if children and head.args[-1].type.is_integer:
                    new = bits.meet(new, transfer_bits(head.op, head.type, list(map(of, children))))
                if new != known.get(eclass):
                    known[eclass] = changed[eclass] = new
        return changed

    def _constant(self, head: Value, operands: Sequence[Value | None]) -> Value | None:
        if operands and (None in operands or not self._selection.constants):
            return None
        return folded(head, *operands)

    def _range(self, head: Value, operands: Sequence[Range]) -> Range:
        if not operands and head in self.given:
            return self.given[head]
        if operands and not (self._selection.ranges or head.type.is_float):
            return UNBOUNDED if head.type is INDEX else whole(head.type)
        return range_of(head, *operands)

    def _fold(self, eclass: int) -> Fold | None:
        constants, ranges, terms = self.constants.facts, self.ranges.facts, self.terms.facts
        constant, term = constants.get(eclass), terms[eclass]
        if constant is None and self._selection.ranges and not term.type.is_float and not ranges[eclass].stride:
            constant = as_constant(ranges[eclass].lo, term)
        if constant is None or ((constant, ()) in self.snapshot.nodes and self.snapshot.nodes[constant, ()] == eclass):
            return None
        members = [node for node in self.snapshot.members.get(eclass, ()) if node[1]]
        for head, children in members:
            if all(operands := [constants.get(child) for child in children]) and folded(head, *operands):
                return Fold(filled(head, filter(None, operands)), constant, {}) if self._selection.constants else None
        for head, children in members:
            if not range_of(head, *[ranges[child] for child in children]).stride:
                operands_ranges = {terms[child]: ranges[child] for child in children if not terms[child].type.is_float}
                return Fold(filled(head, [terms[child] for child in children]), constant, operands_ranges)
        return Fold(term, constant, {term: ranges[eclass]}) if eclass in self.snapshot.members else None
