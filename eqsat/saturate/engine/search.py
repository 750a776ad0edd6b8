"""The e-graph as compiled patterns see it."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from eqsat.ir.types import Type
from eqsat.saturate.engine.classes import Classes
from eqsat.saturate.engine.patterns import is_polynomial
from eqsat.saturate.engine.regroup import factors
from eqsat.saturate.terms.ring import Term

_MOST_STEPS = 5000  # for one rule on one term: every pair of parts of the longest sum, or of 70 members

Item = TypeVar("Item")


class Search:
    """Each choice that a pattern makes is a step. Once it has taken too many, it finds nothing more."""

    def __init__(self, classes: Classes) -> None:
        self.classes, self.find, self.range = classes, classes.find, classes.facts.range
        self.bits = classes.facts.bits
        self.steps = 0
        self.met: dict[tuple[str, Type], list[Term]] = {}  # in this round

    def spend(self, items: Sequence[Item]) -> Sequence[Item]:
        self.steps += len(items)
        return items if self.steps < _MOST_STEPS else ()

    def same(self, a: Term, b: Term) -> bool:
        return a is b or self.find(a) is self.find(b)

    def members(self, term: Term, op: str) -> Sequence[Term]:
        """But for those that hold the class itself, in which a pattern would go round and round."""
        members = self.classes.members.get(leader := self.find(term), (term,))
        if len(members) == 1:
            return members if members[0].op == op else ()
        found = [member for member in members if member.op == op and not _holds(member, leader)]
        return self.spend(found) if found else ()

    def sums(self, term: Term) -> Sequence[Term]:
        """The term, and the equal ones in which an atom shows that it has lost."""
        leader = self.find(term)
        if term.op != "sum" and leader not in self.classes.former:
            return (term,)
        members = self.classes.members.get(leader, ()) if term.op == "sum" else ()
        atoms = [member for member in members if member.op != "sum"]
        return self.spend([term, *atoms, *self.classes.former.get(leader, ())])

    def inside(self, term: Term) -> set[str]:
        """The operations that a pattern can find at the term's operands."""
        sums = [term] if is_polynomial(term) else [each for arg in term.args for each in self.sums(arg)]
        members = self.classes.members
        return {
            member.op for each in sums for atom in factors(each) for member in members.get(self.find(atom), (atom,))
        }

    def visited(self, ops: Iterable[str], type_: Type) -> Sequence[Term]:
        return self.spend([term for op in ops for term in self.met.get((op, type_), ())])


def _holds(member: Term, leader: Term) -> bool:
    for arg in member.args:  # noqa: SIM110 (a generator takes twice as long, and this is hot)
        if arg.op == "sum" and leader in arg.args:
            return True
    return False
