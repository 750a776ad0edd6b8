"""The classes of the e-graph as the ring laws see them: sets of equal terms, each led by its lightest."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from copy import copy
from itertools import combinations

from eqsat.ir.ops import DIVISIONS
from eqsat.ir.ranges import Empty
from eqsat.ir.types import BOOL, INDEX, Type
from eqsat.saturate.analysis.facts import Facts
from eqsat.saturate.engine.journal import Cancelled, Journal, Part, Ranged, Solved
from eqsat.saturate.terms.ring import BY_SIZE, Term, below, by_number, lightness

_MOST_PASSES = 64  # of `settle`, which needs a few
# For each atom, the sums that are known to be zero and hold it, each with its coefficient there.
Relations = dict[Term, list[tuple[int, Term]]]


class Classes:
    """A term is *current* while its operands all lead their classes. Only current terms are members.

    The leader that `outer` has for a term is equal to it here too, but nothing found here reaches it.
    """

    def __init__(self, facts: Facts, outer: Classes | None = None, journal: Journal | None = None) -> None:
        self.facts, self.terms, self.outer, self.journal = facts, facts.terms, outer, journal
        self.members: dict[Term, list[Term]] = {}  # by leader
        self.former: dict[Term, list[Term]] = {}  # by leader: flat terms into which an operand has since dissolved
        self.heads: frozenset[tuple[str, Type]] = frozenset()  # each operation that was added, with its type
        self.merges = 0
        self._settled: tuple[int, int, list[Term]] | None = None
        self._parents: dict[Term, Term] = {}
        self._reached: dict[Term, None] = {}
        self._current: dict[Term, None] = {}

    def __len__(self) -> int:
        return len(self._current)

    def snapshot(self) -> Classes:
        """A copy that keeps no journal. It shares the facts, which only grow."""
        other = copy(self)
        other.journal, other.members, other.former = None, dict(self.members), {}
        other._parents, other._current = dict(self._parents), dict(self._current)
        return other

    def find(self, term: Term) -> Term:
        """The leader of the term's class. A term that was never added leads itself."""
        parents = self._parents
        leader = parents.get(term, term)
        if leader is not term:
            while (parent := parents[leader]) is not leader:
                leader = parent
            parents[term] = leader
        return leader

    def add(self, term: Term) -> Term:
        """Add a term and its operands, and return its leader."""
        if term in self._parents:
            return self.find(term)
        outer = self.outer
        while outer is not None and term not in outer._parents:
            outer = outer.outer
        inherited = term if outer is None else outer.find(term)
        self._parents[term] = term
        self.members[term] = [term]
        if (term.op, term.type) not in self.heads:
            self.heads |= {(term.op, term.type)}
        if term.op in DIVISIONS and term.args[1].op != "const" and (BY_SIZE, term.type) not in self.heads:
            self.heads |= {(BY_SIZE, term.type)}
        if not self._superseded(term):
            self._current[term] = None
            self._fold(term)
        if inherited is not term and (leader := self.add(inherited)) is not self.find(term):
            self._union(self.find(term), leader)
        return self.find(term)

    def merge(self, a: Term, b: Term) -> None:
        """Raises `Empty` if they cannot be equal."""
        a, b = self.add(a), self.add(b)
        a = self.find(a)
        if a is b:
            return
        self._union(a, b)
        if a.type is INDEX and (a.op == "sum" or b.op == "sum") and (difference := a - b).parts:
            # Where the heaviest atom can be solved for, it goes from every sum that holds it.
            if len(difference.parts) == 1 and not difference.constant:
                difference = difference.parts[0][0]
            atom, factor = max(difference.parts, key=lambda part: lightness(part[0]))
            if abs(factor) == 1 and atom is not a and atom is not b:
                solution = self.add(solved := self.terms.add(atom, -factor, difference))
                if self.journal:
                    self.journal.link(atom, solved, Solved(a, b))
                self._union(self.find(atom), solution)

    def settle(self, roots: Iterable[Term]) -> None:
        """Restore congruence, and cancel what can be."""
        roots, work = [self.add(root) for root in roots], self.terms.work
        if self._settled == (self.merges, self.facts.version, roots):
            return
        for _ in range(_MOST_PASSES):
            self._close(roots)
            before = self.merges
            self.facts.refresh()
            live = list(below(map(self.find, roots)))
            relations = self.relations(of_sums=True)
            for term in reversed(live):
                self._fold(term)
                if len(term.args) > 1 and work.left and (lighter := self._recombined(term, relations)) is not term:
                    self.merge(term, lighter)
            if self.merges == before:
                break
        self._settled = self.merges, self.facts.version, roots

    def repair(self, term: Term) -> bool:
        """Restore congruence for one term, and say whether it is still current."""
        if term not in self._current:
            return False
        parents = self._parents
        for arg in term.args:
            if parents[arg] is not arg:
                return not self._superseded(term)
        return True

    def relations(self, of_sums: bool = False) -> Relations:
        """How the integer members differ from their leaders. With `of_sums`, every atom in them is a leader."""
        relations: Relations = {}
        seen = set()
        for leader in self._reached:
            members = self.members.get(leader, ())
            if len(members) > 1 and leader.type.is_integer:
                for member in members:
                    if (
                        member is not leader
                        and (member.op == "sum" or not of_sums)
                        and (zero := member - leader) not in seen
                    ):
                        seen.add(zero)
                        if self.journal:
                            self.journal.zeros.setdefault(zero, (member, leader))
                        for atom, factor in zero.parts:
                            relations.setdefault(atom, []).append((factor, zero))
        return relations

    def _close(self, roots: list[Term]) -> None:
        """Restore congruence in the classes that the roots reach through any member. The rest are left to go stale."""
        parents, current = self._parents, self._current

        def visit(leader: Term) -> None:
            reached[leader] = None
            for member in self.members[leader]:
                for arg in member.args:
                    if (its_leader := arg if parents[arg] is arg else self.find(arg)) not in reached:
                        queue.append(its_leader)
                        reached[its_leader] = None

        for _ in range(_MOST_PASSES):
            before = self.merges
            reached = self._reached = dict.fromkeys(map(self.find, roots))
            queue, terms = list(reached), []
            for leader in queue:
                visit(leader)
                terms += self.members[leader]
            self.terms.work.spent += 2 * len(terms)
            for term in sorted(terms, key=by_number):  # operands first
                for arg in term.args:
                    if parents[arg] is not arg:
                        if term in current:
                            self._superseded(term)
                        break
            if self.merges == before:
                return

    def _superseded(self, term: Term) -> bool:
        """Merge the term with itself over its operands' leaders, if that is another term."""
        parents = self._parents
        leaders = [arg if parents.get(arg) is arg else self.add(arg) for arg in term.args]
        rebuilt = self.terms.with_args(term, leaders)
        if rebuilt is term:
            return False
        if self.journal:
            self.journal.operands(term, rebuilt, leaders)
        self._current.pop(term, None)
        leader = self.add(rebuilt)
        self._union(self.find(term), leader)
        if _is_flat(term) and any(new.op == term.op for new in leaders):
            self.former.setdefault(self.find(term), []).append(term)
        return True

    def _fold(self, term: Term) -> None:
        if term.op == "const" or term.type.is_float:
            return
        lo, hi, _ = self.facts.range(term)
        if lo == hi:
            self._merge_by_range(term, self.terms.const(lo, term.type), term.args)
        elif term.op == "cast" and term.type is INDEX and term.args[0].op == "sum":
            # A sum that does not wrap is the same sum of its widened atoms.
            narrow = term.args[0]
            wide = {self.terms.apply("cast", INDEX, [atom]): factor for atom, factor in narrow.parts}
            exact = self.terms.linear(INDEX, wide, narrow.constant)
            lo, hi, _ = self.facts.range(exact)
            if max(narrow.type.min, INDEX.min) <= lo and hi <= min(narrow.type.max, INDEX.max):
                self._merge_by_range(term, exact, [exact])

    def _merge_by_range(self, term: Term, other: Term, evidence: Iterable[Term]) -> None:
        if self.journal:
            self.journal.link(term, other, Ranged(self.facts.noted(evidence)))
        self.merge(term, other)

    def _union(self, a: Term, b: Term) -> None:
        """Of two leaders, either of which may just have stopped being current."""
        pooled = self.members.pop(a) + (self.members.pop(b) if b is not a else [])
        members = [member for member in pooled if member in self._current] or [b]
        leader = min(members, key=lightness)
        self.members[leader] = members
        if a in self.former or b in self.former:
            self.former[leader] = self.former.pop(a, []) + self.former.pop(b, [])
        self._parents[a] = self._parents[b] = self._parents[leader] = leader
        self.merges += 1
        self.terms.work.spent += 4 + len(members) // 4
        if a.op == b.op == "const" and a is not b:
            raise Empty
        if not leader.type.is_float:
            self.facts.share(leader, members, (a, b))

    def _recombined(self, term: Term, relations: Relations) -> Term:
        """An equal term that is lighter, because some of its parts together equal something else."""
        if term.type is BOOL and term.op in ("and", "or") and len(term.args) > 2:
            self.terms.work.spent += len(term.args) ** 2 // 16
            for pair in combinations(term.args, 2):
                both = self.terms.existing(term.op, BOOL, pair)
                if both is not None and (leader := self.find(both)) is not both:
                    parts = [Part(both, leader), *(Part(arg, arg) for arg in term.args if arg not in pair)]
                    lighter = self.terms.connect(term.op, [part.new for part in parts])
                    if self.journal:
                        self.journal.connective(term.op, term, lighter, parts)
                    return lighter
        if not term.type.is_integer or len(term.parts) < 2:
            return term
        coefficients = dict(term.parts)
        best, most = term, 0
        for times, zero in cancellations(term.parts, relations):
            self.terms.work.spent += 1
            if isinstance(times, int):
                gone = [atom.weight for atom, factor in zero.parts if coefficients.get(atom) == factor * times]
                if len(gone) < 2:  # trading one atom for another would blur the digits that the rules look for
                    continue
                gain = sum(gone) - sum([atom.weight for atom, _ in zero.parts if atom not in coefficients])
            else:
                gain = term.weight - (term - zero * times).weight
            if gain > most and (lighter := term - zero * times).weight < term.weight:
                best, most = lighter, gain
                if self.journal:
                    self.journal.link(term, lighter, Cancelled([(times, zero)]))
        return best


def _is_flat(term: Term) -> bool:
    return term.op == "sum" or (term.type is BOOL and term.op in ("and", "or"))


def cancellations(parts: Iterable[tuple[Term, int]], relations: Relations) -> Iterator[tuple[int | Term, Term]]:
    """Multiples of zero sums, each of which takes an atom out of these parts when subtracted."""
    for atom, factor in parts:
        for its_factor, zero in relations.get(atom, ()):
            if factor % its_factor == 0:
                yield factor // its_factor, zero
        if atom.op == "mul":
            for position, pivot in enumerate(atom.args):
                for its_factor, zero in relations.get(pivot, ()) if pivot.args else ():
                    if factor % its_factor == 0:
                        others = atom.table.product(atom.type, atom.args[:position] + atom.args[position + 1 :])
                        yield others * (factor // its_factor), zero
