"""A place in a kernel, with what a pass may ask about it, and the walk that visits every loop."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import NamedTuple

from eqsat.ir.cost import USUAL_TRIPS
from eqsat.ir.kernel import Assume, Block, Effect, For, If, Kernel, While, computed, map_values, name_of
from eqsat.ir.machine import MACHINES, Machine
from eqsat.ir.oracle import Oracle
from eqsat.ir.polynomials import Polynomial
from eqsat.ir.rename import rename_apart
from eqsat.ir.types import INDEX, Type
from eqsat.ir.values import ONE, ZERO, Value, apply, conjuncts, const, negation, postorder, rebuild, substitute, var
from eqsat.ir.work import WALKS, Work
from eqsat.loops.nests import loops_in, uses

_ANY = MACHINES["avx512"]  # for the passes that ask nothing of a CPU
_QUESTIONS = 400_000  # characters put to isl: twice what a wavefront or a blocked factorization takes
_QUESTIONS_A_LOOP = 20_000  # more, for each loop of the kernel
_ROOM = 1 << 61  # bounds within this can be added and subtracted without passing 64 bits


@dataclass(frozen=True)
class Likely(If):
    """A branch whose other arm seldom runs, and so is not worth the time and the code that shaping it would take."""


class Linear(NamedTuple):
    """`variable * slope + rest`."""

    slope: Value
    rest: Value


@dataclass(frozen=True)
class Site:
    oracle: Oracle
    blank: Oracle  # knows nothing, and so can work out guesses that the facts would rule out
    guesses: Mapping[Value, Value]  # a usual value for each size and loop variable
    labels: dict[Value, str]
    notes: list[str]
    machine: Machine
    facts: tuple[Value, ...]  # that the oracle was given, outermost first
    around: tuple[For, ...] = ()
    usual_size: int = USUAL_TRIPS  # the guess at one that is known only at run time
    shifts: frozenset[Value] = frozenset()  # the parameters that move a position between two borders, and so are small
    polynomials: dict[Value, Polynomial] = field(default_factory=dict)
    numbers: Iterator[int] = field(default_factory=count)
    work: Work = field(default_factory=lambda: Work(WALKS))  # of the whole pass
    questions: Work = field(default_factory=lambda: Work(_QUESTIONS))  # about dependences, likewise

    @staticmethod
    def of(kernel: Kernel, blank: Oracle, notes: list[str] | None = None, machine: Machine = _ANY) -> Site:
        notes = [] if notes is None else notes
        site = Site(blank, blank, {}, dict(kernel.labels), notes, machine, ())
        site.questions.grant(_QUESTIONS_A_LOOP * len(loops_in(kernel.body)))
        return replace(site, shifts=_shifts(kernel, site)).given(kernel.facts)

    @property
    def depth(self) -> int:
        return len(self.around)

    @property
    def counters(self) -> set[Value]:
        return {loop.variable for loop in self.around}

    def with_usual_size(self, size: int) -> Site:
        site = replace(self, usual_size=size, guesses={}, around=())
        for loop in self.around:
            site = site.guessing(loop)
        return replace(site, facts=self.facts)

    def given(self, condition: Value) -> Site:
        return replace(self, oracle=self.oracle.given(condition), facts=(*self.facts, *conjuncts(condition)))

    def inside(self, loop: For) -> Site:
        return replace(self.guessing(loop), oracle=self.oracle.given(loop.facts))

    def guessing(self, loop: For) -> Site:
        """Inside a loop, but quickly: the oracle is not told."""
        start, stop = self.usual(loop.start), self.usual(loop.stop)
        middle = {} if start is None or stop is None else {loop.variable: const((start + stop) // 2)}
        facts = *self.facts, *conjuncts(loop.facts)
        return replace(self, facts=facts, guesses={**self.guesses, **middle}, around=(*self.around, loop))

    def constant(self, value: Value) -> int | None:
        low, high = self.oracle.bounds(value)
        return low if low == high else None

    def usual(self, value: Value) -> int | None:
        """What the value might well be. It guides choices, and never decides what is legal."""
        guesses = dict(self.guesses)
        for each in postorder([value]):
            # A quotient of two sizes is a size too, and not the 1 that two equal guesses would give.
            is_share = each.op in ("floordiv", "tdiv") and each.args[1].op == "var" and not uses([each], self.counters)
            if (each.op == "var" or is_share) and each.type is INDEX and each not in guesses:
                low, high = self.oracle.bounds(each)
                guess = 0 if each in self.shifts and low < 0 else self.usual_size
                guesses[each] = const(max(low, min(guess, high)))
        low, high = self.blank.bounds(rebuild(value, guesses))
        return low if low == high else None

    def usual_trips(self, loop: For) -> int:
        trips = self.usual(loop.trips)
        return self.usual_size if trips is None else max(trips, 1)

    def has_room(self, *values: Value) -> bool:
        return all(low >= -_ROOM and high <= _ROOM for low, high in map(self.oracle.bounds, values))

    def polynomial(self, value: Value) -> Polynomial:
        return Polynomial.of(value, self.polynomials)

    def linear(self, value: Value, variable: Value) -> Linear | None:
        """Neither part has the variable in it. None is no proof that there are no such parts."""
        if not self.work.affords(value):
            return None
        rest = substitute(value, {variable: ZERO})
        slope = apply("sub", substitute(value, {variable: ONE}), rest)
        again = apply("add", apply("mul", variable, slope), rest)
        if self.blank.bounds(apply("sub", value, again)) != (0, 0):
            return None
        low, high = self.blank.bounds(slope)
        return Linear(const(low) if low == high else slope, rest)

    def fresh(self, name: str, type_: Type = INDEX) -> Value:
        return var(f"{name}.new{next(self.numbers)}", type_)

    def substituted(self, block: Block, replacements: Mapping[Value, Value]) -> Block:
        """Values keep their names."""
        done = dict(replacements)
        block = map_values(block, lambda value: rebuild(value, done))
        for old, new in done.items():
            if old in self.labels and new.args:
                self.labels.setdefault(new, self.labels[old])
        return block

    def note(self, loop: For, what: str) -> None:
        where = f"line {loop.place.line}: " if loop.place and loop.place.line else ""
        if (note := f"{where}loop {name_of(loop.variable)} {what}") not in self.notes:
            self.notes.append(note)


def _shifts(kernel: Kernel, site: Site) -> frozenset[Value]:
    """One test adds such a parameter to a loop's variable, and another takes both away."""
    counters, signs = {loop.variable for loop in loops_in(kernel.body)}, set[tuple[Value, int]]()
    tests = postorder(computed(kernel.body)) if kernel.scalars else []
    for test in tests:
        if test.op in ("lt", "le") and test.args[0].type is INDEX and site.work.affords(test):
            terms = (site.polynomial(test.args[1]) - site.polynomial(test.args[0])).terms
            if any(atom in counters for monomial in terms for atom in monomial):
                signs.update((each, terms[each,]) for each in kernel.scalars if (each,) in terms)
    return frozenset(each for each in kernel.scalars if {(each, 1), (each, -1)} <= signs)


# Gives what replaces a loop, or None to leave it and look at the loops inside.
Pass = Callable[[For, Site], Block | None]
BlockPass = Callable[[Block, Site], Block]


def run_pass(
    kernel: Kernel, change: Pass, blank: Oracle, notes: list[str] | None = None, machine: Machine = _ANY
) -> Kernel:
    return run_on_body(kernel, partial(rewrite, change=change), Site.of(kernel, blank, notes, machine))


def run_on_body(kernel: Kernel, change: BlockPass, site: Site) -> Kernel:
    """The kernel itself, if the pass changes nothing."""
    body = change(kernel.body, site)
    return kernel if body == kernel.body else rename_apart(replace(kernel, body=body, labels=site.labels))


def rewrite(block: Block, site: Site, change: Pass) -> Block:
    result: list[Effect] = []
    for effect, here in placed(block, site):
        if isinstance(effect, For):
            changed = change(effect, here)
            result += (within(effect, here, change),) if changed is None else changed
        else:
            result.append(in_branches(effect, here, partial(rewrite, change=change)))
    return tuple(result)


def placed(block: Block, site: Site) -> Iterator[tuple[Effect, Site]]:
    """Each effect, with what the block has assumed by then."""
    for effect in block:
        if isinstance(effect, Assume):
            site = site.given(effect.condition)
        yield effect, site


def in_branches(effect: Effect, site: Site, change: BlockPass) -> Effect:
    """An `If` or a `While`, with the change made to each of its blocks that is worth shaping."""
    match effect:
        case Likely(condition, body):
            return replace(effect, body=change(body, site.given(condition)))
        case If(condition, body, otherwise) if loops_in((effect,)):
            body = change(body, site.given(condition))
            return replace(effect, body=body, otherwise=change(otherwise, site.given(negation(condition))))
        case While():
            return replace(effect, body=change(effect.body, site))
    return effect


def within(loop: For, site: Site, change: Pass) -> For:
    """The loop with the pass applied to its body."""
    return replace(loop, body=rewrite(loop.body, site.inside(loop), change)) if loops_in(loop.body) else loop
