"""What is known of the integers at one place in a program: a range for every term, and its known bits on demand."""

from __future__ import annotations

from collections.abc import Iterable
from math import gcd

from eqsat.ir import bits, ranges
from eqsat.ir.bits import Bits
from eqsat.ir.ranges import Empty, Range, meet, point, scaled_sum, whole
from eqsat.ir.types import BOOL, INDEX
from eqsat.saturate.analysis.inequalities import is_nonnegative
from eqsat.saturate.analysis.samples import Samples
from eqsat.saturate.analysis.transfer import in_type, is_power, transfer, transfer_bits
from eqsat.saturate.terms.ring import Term, Terms, by_number

_ZERO, _ONE, _EITHER = point(0), point(1), Range(0, 1)
_FEW = 4  # conjuncts are learnt even with no work left, so that a loop always has its bounds
_MAX_STEPS = 24  # how far one fact is pushed down into operands: bounds can narrow one another a unit at a time


class Facts:
    """Raises `Empty` from any method, once it finds that what it was told cannot all be true."""

    def __init__(self, terms: Terms, outer: Facts | None = None) -> None:
        self.terms = terms
        self.known: dict[Term, Range] = dict(outer.known) if outer else {}  # of atoms and primitive sums
        self._masks: dict[Term, Bits] = dict(outer._masks) if outer else {}  # what was learnt of single bits
        self.sums: dict[Term, tuple[Term, ...]] = dict(outer.sums) if outer else {}  # the known ones, by each atom
        self._relating: set[Term] = set(outer._relating) if outer else set()  # the sums that are in `sums`
        self._summed: set[tuple[Term, ...]] = set(outer._summed) if outer else set()  # the atoms of each known sum
        self.related: int = outer.related if outer else 0  # their leaves
        self.conditions: tuple[Term, ...] = outer.conditions if outer else ()
        self._samples: Samples | None = outer._samples if outer else None
        self.wasted = 0  # on proofs that failed
        self.version = 0  # goes up with everything learnt
        self._ranges: dict[Term, Range] = {}
        self._bits: dict[Term, Bits] = {}
        self._signs: dict[Term, bool] = {}
        self._settled = 0

    def refresh(self) -> None:
        """Let what was learnt of operands reach the terms that use them. Until then ranges are right, but loose."""
        if self._settled != self.version:
            self._settled = self.version
            self._ranges.clear()
            self._bits.clear()

    def range(self, term: Term) -> Range:
        """Of an integer, or of a bool as 0 or 1."""
        found = self._ranges.get(term)
        if found is None:
            self.terms.work.spent += 2 + len(term.args)
            found = self._of_sum(term) if term.op == "sum" else self._of_atom(term)
            if term in self.known:
                found = meet(found, self.known[term])
            self._ranges[term] = found
        return found

    def bits(self, term: Term) -> Bits:
        """Of an integer."""
        found = self._bits.get(term)
        if found is None:
            found = self._bits[term] = bits.meet(bits.of_range(self.range(term)), self._bits_by_form(term))
        return found

    def _bits_by_form(self, term: Term) -> Bits:
        self.terms.work.spent += 2 + len(term.args)
        found = bits.UNKNOWN
        if term.op == "sum":
            found = Bits(term.constant, term.constant)
            for atom, factor in term.parts:
                if is_power(abs(factor)):
                    part = bits.times_power(self.bits(atom), abs(factor))
                else:
                    part = bits.of_range(scaled_sum(self.range(atom), abs(factor), _ZERO))
                found = bits.add(found, part) if factor > 0 else bits.subtract(found, part)
            found = in_type(found, term.type) if term.type.wraps else found
        elif term.args and term.args[-1].type.is_integer:
            found = transfer_bits(term.op, term.type, [self.bits(arg) for arg in term.args if arg.type.is_integer])
        return bits.meet(found, self._masks.get(term, bits.UNKNOWN))

    def noted(self, terms: Iterable[Term]) -> dict[Term, Range]:
        """The ranges that have been worked out already. Unlike `range`, this cannot change a later answer."""
        return {term: self._ranges[term] for term in terms if term in self._ranges}

    def nonnegative(self, term: Term) -> bool:
        """Whether an `index` is proved to be at least 0, by its range or from how its atoms are related."""
        lo, hi, _ = self.range(term)
        if lo >= 0 or hi < 0:
            return lo >= 0
        if term not in self._signs:
            self._signs[term] = False  # a fact may hold this very comparison, and the proof then comes back to it
            self._signs[term] = is_nonnegative(term, self)
        return self._signs[term]

    def may_be_nonnegative(self, term: Term) -> bool:
        """False if a point is found at which an `index` is negative."""
        return self._sampled().least(term) >= 0

    def _sampled(self) -> Samples:
        if self._samples is None:
            self._samples = Samples(self.range)
            self._samples.keep([each for each in self.conditions if not _is_bound(each)])
        return self._samples

    def _of_sum(self, term: Term) -> Range:
        cached, lo, hi, stride = self._ranges, term.constant, term.constant, 0
        for atom, factor in term.parts:  # `scaled_sum`, without a range for each part
            least, most, step = cached.get(atom) or self.range(atom)
            if factor < 0:
                least, most = most, least
            lo, hi = lo + least * factor, hi + most * factor
            if stride != 1:
                stride = gcd(step * factor, stride)
        total = Range(lo, hi, stride)
        if term.type.wraps:
            return ranges.wrapped(total, term.type)
        if term.args in self._summed:
            primitive, factor = self.terms.primitive(term)
            if primitive in self.known:
                total = meet(total, scaled_sum(self.known[primitive], factor, point(term.constant)))
        if term.leaves & self.related and len(term.parts) > 2:
            coefficients = dict(term.parts)
            for atom, factor in term.parts:
                for known in self.sums.get(atom, ()) if self.terms.work.left else ():
                    self.terms.work.spent += 1
                    first, k = known.parts[0]
                    times = factor // k
                    if first is atom and all(coefficients.get(a) == j * times for a, j in known.parts):
                        rest = self.range(self.terms.add(term, -times, known))
                        total = meet(total, scaled_sum(self.known[known], times, rest))
        return total

    def _of_atom(self, term: Term) -> Range:
        op, type_, args = term.op, term.type, term.args
        if type_.is_float:  # an operand of a declared operation
            return whole(type_)
        if op == "const":
            return point(term.data)
        if op == "ge0":
            return _ONE if self.nonnegative(args[0]) else _ZERO if self.nonnegative(-args[0] - 1) else _EITHER
        if op == "eq0":
            truth = ranges.equal(self.range(args[0]), _ZERO)
            return _ZERO if truth.hi and (self.nonnegative(args[0] - 1) or self.nonnegative(-args[0] - 1)) else truth
        if op == "select":
            return ranges.join(self.range(args[1]), self.range(args[2]))
        if not args or args[0].type.is_float:
            return whole(type_)
        found = transfer(op, type_, args[-1].type, [self.range(arg) for arg in args])
        if op in bits.BACKWARD and type_ is not BOOL:
            return meet(found, ranges.reduced(*bits.narrowed(found, self._bits_by_form(term))))
        return found

    def assume(self, condition: Term) -> None:
        """Take it that the condition holds. Its conjuncts narrow one another, so they are gone over twice.

        With no work left, less is learnt.
        """
        conjuncts = condition.args if condition.op == "and" else (condition,)
        work = self.terms.work
        for number, conjunct in enumerate(conjuncts):
            if number >= _FEW and not work.left:
                break
            self.learn(conjunct, _ONE)
            self.refresh()
            self._signs.clear()
            self.conditions, self._samples = (*self.conditions, conjunct), None
        for term in self.sums_of(condition.leaves):
            if not work.left:
                break
            for operand, narrowed in self._consequences(term, self.range(term)):
                self.learn(operand, narrowed)
        self.refresh()
        self._signs.clear()
        self._samples = None

    def share(self, leader: Term, members: list[Term], former: tuple[Term, Term]) -> None:
        """Two classes have become one, so what was known of either leader holds of the new one.

        Of the other members only remainders and scaled atoms are told, since they can tell their operands in turn.
        """
        a, b = self.range(former[0]), self.range(former[1])
        bounds = a if a == b else meet(a, b)
        relate = bool(self.related) and any(
            term.args in self._summed and self.terms.primitive(term)[0] in self._relating for term in former
        )
        self.learn(leader, bounds, relate=relate)
        for member in members if self.conditions else ():
            if member is not leader and (member.op == "mod" or (member.op == "sum" and len(member.parts) == 1)):
                self.learn(member, bounds, relate=relate)

    def holds(self, condition: Term) -> bool:
        """Whether a condition is proved. An `or` also is if it is a contradiction for all its operands to be false."""
        if condition.op == "ge0":
            return self.nonnegative(condition.args[0])
        if condition.op == "eq0":  # inequalities could only refute it
            return self.range(condition.args[0])[:2] == (0, 0)
        if condition.op != "or" or condition in self.known:
            return self.range(condition).lo == 1
        if any(map(self.holds, condition.args)):
            return True
        is_worth_trying = condition.leaves & self.related and any(arg.op != "eq0" for arg in condition.args)
        if not is_worth_trying or not self.terms.work.left or self._sampled().least(condition, 1) == 0:
            return False
        try:
            Facts(self.terms, self).assume(self.terms.connect("and", map(self.terms.negation, condition.args)))
        except Empty:
            return True
        return False

    def sums_of(self, leaves: int) -> list[Term]:
        """The known sums that depend on any of these leaves."""
        return sorted((term for term in self._relating if term.leaves & leaves), key=by_number)

    def learn(self, term: Term, bounds: Range, steps: int = _MAX_STEPS, relate: bool = True) -> None:
        """Take it that the term lies in `bounds`, and draw the consequences for its operands.

        With `relate`, a sum is looked for inside other sums, and used to prove inequalities. That takes time.
        """
        old = self.range(term)
        if old == bounds or (new := meet(old, bounds)) == old:
            return
        self.version += 1
        self._ranges[term] = new
        if term.op == "sum" and term.type is INDEX:
            primitive, factor = self.terms.primitive(term)
            if primitive is not term:
                self.learn(primitive, ranges.reduced(ranges.unscaled(new, factor, point(term.constant))), steps, relate)
                return
            self._summed.add(term.args)
            if relate and term not in self._relating:
                self._relating.add(term)
                self.related |= term.leaves
                for atom in dict.fromkeys(each for arg in term.args for each in (arg, *arg.factors)):
                    self.sums[atom] = (*self.sums.get(atom, ()), term)
                self._signs = {each: True for each, proved in self._signs.items() if proved}
        self.known[term] = new
        if steps:
            for operand, narrowed in self._consequences(term, new):
                self.learn(operand, narrowed, steps - 1, relate)
            if term in self._relating:
                self._unfold(term, old, new, steps // 2)

    def _unfold(self, term: Term, old: Range, new: Range, steps: int) -> None:
        """A new bound on a sum with a `min` or the like in it holds with each operand in its place, on one side."""
        for atom, factor in term.parts:
            if atom.op in ranges.CASES and self.terms.work.left:
                for gap in ranges.INEQUALITIES[atom.op](atom, *atom.args):
                    times = -factor * dict(gap.parts).get(atom, 0)
                    other = self.terms.add(term, times, gap)
                    if times > 0 and new.lo > old.lo:
                        self.learn(other, ranges.reduced((new.lo, self.range(other).hi)), steps)
                    elif times < 0 and new.hi < old.hi:
                        self.learn(other, ranges.reduced((self.range(other).lo, new.hi)), steps)

    def _consequences(self, term: Term, bounds: Range) -> list[tuple[Term, Range]]:
        op, args = term.op, term.args
        if not args or args[-1].type.is_float:
            return []
        if op == "sum":
            rests = [
                (atom, k, self.range(self.terms.add(term, -k, atom))) for atom, k in term.parts if term.type is INDEX
            ]
            return [(atom, ranges.reduced(ranges.unscaled(bounds, k, rest))) for atom, k, rest in rests]
        if op == "ge0":
            return [(args[0], ranges.BACKWARD["le"](bounds, _ZERO, self.range(args[0]))[1])]
        if op == "eq0":
            return [(args[0], ranges.BACKWARD["eq"](bounds, _ZERO, self.range(args[0]))[1])]
        if op in ("lt", "le") and args[0].type.wraps and args[0].type.max <= INDEX.max and all(a.parts for a in args):
            wide = self.terms.apply(op, BOOL, [self.terms.apply("cast", INDEX, [arg]) for arg in args])
            return [(wide, bounds), *zip(args, ranges.BACKWARD[op](bounds, *map(self.range, args)))]
        if op == "not" and term.type is BOOL:
            return [(args[0], ranges.LOGIC["not"](bounds))]
        if op in ("and", "or") and term.type is BOOL:
            undecided = [arg for arg in args if self.range(arg) != point(op == "and")]
            return [(arg, bounds) for arg in undecided] if bounds.lo == (op == "and") or len(undecided) == 1 else []
        if op == "cast" and term.type is not BOOL:
            source = self.range(args[0])
            return [(args[0], bounds)] if ranges.wrapped(source, term.type) == source else []
        if op in bits.BACKWARD and term.type is not BOOL:
            result = bits.of_range(bounds)
            return [self._masked(x, bits.BACKWARD[op](result, self.bits(y))) for x, y in (args, args[::-1])]
        if op in ranges.BACKWARD:  # none of these wraps, but for `MIN // -1`, whose divisor is not positive
            return list(zip(args, ranges.BACKWARD[op](bounds, *map(self.range, args))))
        return []

    def _masked(self, term: Term, known: Bits) -> tuple[Term, Range]:
        """Learn these bits of the term, and return it with the range that follows."""
        known = self._masks[term] = self._bits[term] = bits.meet(known, self.bits(term))
        return term, ranges.reduced(*bits.narrowed(self.range(term), known))


def _is_bound(condition: Term) -> bool:
    """Whether the range of a variable says all that it does."""
    return condition.op == "ge0" and len(parts := condition.args[0].parts) == 1 and not parts[0][0].args
