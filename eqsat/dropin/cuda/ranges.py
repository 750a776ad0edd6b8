"""What is known of a thread's integers, given what the host tests before the launch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from heapq import nsmallest
from itertools import count

import numpy as np

from eqsat.c.cuda.kernels import LIMITS
from eqsat.c.entry import MOST_SIZE
from eqsat.ir.evaluate import Array, evaluate
from eqsat.ir.polynomials import Polynomial
from eqsat.ir.types import I32, INDEX, Type
from eqsat.ir.values import ONE, ZERO, Value, all_of, apply, conjuncts, const, postorder, substitute, var, variables
from eqsat.saturate.analysis.oracle import RangeOracle

FAR = 1 << 62  # a 64-bit unknown is taken to stop here, so one that may be this far out is only ever compared
_EXTENTS = {"blockIdx": "gridDim", "threadIdx": "blockDim"}
_FACTS = 64  # for each value. An unrolled kernel has some for each statement, and all would take quadratic time
_SAMPLES, _SELDOM = 128, 0.125  # a test is worth making if more than this share of usual launches pass it

Ends = tuple[Value, Value]


def between(value: Value, low: int, high: int) -> Value:
    return all_of([apply("le", const(low), value), apply("le", value, const(high))])


def oracle_of(facts: Iterable[Value]) -> RangeOracle:
    """Told of them one by one, so that each earns it work."""
    return reduce(RangeOracle.given, facts, RangeOracle())


@dataclass(eq=False)
class Stretch:
    """Code with no branch. What would be undefined late in it is ruled out for all of it."""

    facts: tuple[Value, ...]


class Ranges:
    def __init__(self) -> None:
        self.uniform: dict[Value, str] = {}  # the variables that the host knows, each with its C
        self.positions: dict[Value, Value] = {}  # those that stand for a polynomial in `threadIdx` and its kin
        self.tests: dict[Value, None] = {}  # in order: none overflows if those before it passed
        self.always: dict[Value, None] = {}  # what then holds in every thread
        self._numbers = count()
        self._types: dict[Value, Type] = {}  # of signed arithmetic, which cannot overflow
        self._variables, self._parts = cache(variables), cache(lambda fact: set(postorder([fact])))
        self.enter(())

    def enter(self, facts: tuple[Value, ...]) -> None:
        self.stretch = Stretch(facts)
        self.oracle = oracle_of([*self.always, *facts])

    def about(self, values: Sequence[Value], stretch: Stretch) -> list[Value]:
        """The facts that bear most on the values. Searches have a budget, which others would use up."""
        own, parts = set(variables(*values)), set(postorder(values))
        near = own.union(*(used for used in map(self._variables, stretch.facts) if not own.isdisjoint(used)))
        facts = [fact for fact in (*self.always, *stretch.facts) if near.issuperset(self._variables(fact))]
        closest = set(nsmallest(_FACTS * len(values), facts, key=lambda fact: len(self._parts(fact) - parts)))
        return [fact for fact in facts if fact in closest]

    def assume(self, fact: Value) -> None:
        self.stretch.facts += tuple(conjuncts(fact))
        self.oracle = self.oracle.given(fact)

    def _learn(self, fact: Value) -> None:
        if fact not in self.always:
            self.always[fact] = None
            self.oracle = self.oracle.given(fact)

    def demand(self, test: Value) -> bool:
        """Has the host test it, unless it would seldom pass."""
        if not variables(test):
            return bool(evaluate(test, {}))
        if test in self.always:
            return True
        with np.errstate(all="ignore"):
            if np.mean(evaluate(test, {each.data: _usual(each) for each in variables(test)})) <= _SELDOM:
                return False
        self.tests |= dict.fromkeys(conjuncts(test))
        self._learn(test)
        return True

    def is_uniform(self, value: Value) -> bool:
        return all(each in self.uniform for each in variables(value))

    def is_natural(self, value: Value) -> bool:
        return self.oracle.holds(apply("le", ZERO, value))

    def is_far(self, value: Value) -> bool:
        return self.magnitude(value) >= FAR

    def magnitude(self, value: Value) -> int:
        return min(max(map(abs, self.oracle.bounds(value))), -self._types.get(value, INDEX).min)

    def signed(self, value: Value, type_: Type) -> Value:
        """Elsewhere the same arithmetic may be done in a wider type."""
        self._types[value] = max(type_, self._types.get(value, type_), key=lambda each: each.bits)
        return value

    def recall(self, value: Value) -> None:
        """Makes a fact of the type that it was computed in."""
        if self._types.get(value) is I32:
            self.assume(between(value, I32.min, I32.max))

    # Variables

    def unknown(self, type_: Type, name: str = "value", bounds: tuple[int, int] = (-FAR, FAR)) -> Value:
        value = var(f"{name}.{next(self._numbers)}")
        low, high = (min(max(end, type_.min, -FAR), type_.max, FAR) for end in bounds)
        self.assume(between(value, low, high))
        return value

    def bounds(self, value: Value) -> tuple[int, int]:
        (low, high), most = self.oracle.bounds(value), self.magnitude(value)
        return 0 if low < 0 and self.is_natural(value) else max(low, -most), min(high, most)

    def parameter(self, text: str, type_: Type) -> Value:
        self.uniform[value := var(text)] = text
        self.demand(between(value, max(type_.min, -MOST_SIZE - 1), min(type_.max, MOST_SIZE)))
        return value

    def geometry(self, text: str) -> Value:
        value, (kind, axis) = var(text), text.split(".")
        if kind in LIMITS:
            self.uniform[value] = text
            self.demand(between(value, 1, LIMITS[kind]["xyz".index(axis)]))
        else:
            self.positions[value] = value
            extent = self.geometry(f"{_EXTENTS[kind]}.{axis}")
            self._learn(all_of([apply("le", ZERO, value), apply("lt", value, extent)]))
        return value

    # Arithmetic

    def fitted(self, value: Value, type_: Type) -> Value | None:
        """The result of one operation, if it can be shown to be in the type's range."""
        low, high = max(type_.min, -FAR + 1), min(type_.max, FAR - 1)
        self._types.pop(value, None)
        if value.op == "const" or not value.args:
            if self.oracle.holds(between(value, low, high)):
                return value
        elif self.is_uniform(value):
            return value if self.demand(between(value, max(low, -MOST_SIZE), min(high, MOST_SIZE))) else None
        elif high >= MOST_SIZE and (position := self._position(value)):
            return position
        elif self.oracle.holds(between(value, low, high)):
            return value
        low, high = max(low, -MOST_SIZE), min(high, MOST_SIZE)
        ends = self._ends(value)
        if ends and self.demand(all_of([apply("le", const(low), ends[0]), apply("le", ends[1], const(high))])):
            self.assume(between(value, low, high))
            return value
        return None

    def _position(self, value: Value) -> Value | None:
        """A thread's number is best made one variable, of which all that matters is its range."""
        whole = substitute(value, self.positions)
        is_plain = all(each.op in ("add", "sub", "mul", "const") or _is_geometry(each) for each in postorder([whole]))
        if not is_plain or all(len(monomial) < 2 for monomial in Polynomial.of(whole).terms):
            return None
        if not (ends := self._ends(whole)) or not self.demand(apply("le", ZERO, ends[0])):
            return None
        known = (name for name, other in self.positions.items() if other is whole)
        position = next(known, None) or var(f"thread.{next(self._numbers)}")
        self.positions[position] = whole
        self._learn(between(position, 0, MOST_SIZE))
        return position

    def _ends(self, value: Value) -> Ends | None:
        """The least and the greatest that it can be here, as the host can work them out, within 32 bits."""
        if self.is_uniform(value):
            return value, value
        if not value.args:
            return self._ends_of_variable(value)
        if len(value.args) != 2 or not (a := self._ends(value.args[0])) or not (b := self._ends(value.args[1])):
            return None
        if value.op == "add":
            ends = apply("add", a[0], b[0]), apply("add", a[1], b[1])
        elif value.op == "sub":
            ends = apply("sub", a[0], b[1]), apply("sub", a[1], b[0])
        elif value.op not in ("mul", "tdiv", "tmod") or not all(self.demand(apply("le", ZERO, x[0])) for x in (a, b)):
            return None
        elif value.op == "mul":
            ends = apply("mul", a[0], b[0]), apply("mul", a[1], b[1])
        else:
            ends = ZERO, apply("tdiv", a[1], b[0]) if value.op == "tdiv" else apply("sub", b[1], ONE)
        low, high = (Polynomial.of(end).value if not Polynomial.of(end).atoms else end for end in ends)
        is_near = self.demand(all_of([apply("le", const(-MOST_SIZE), low), apply("le", high, const(MOST_SIZE))]))
        return (low, high) if is_near else None

    def _ends_of_variable(self, value: Value) -> Ends | None:
        if _is_geometry(value):
            kind, axis = value.data.split(".")
            return ZERO, apply("sub", var(f"{_EXTENTS[kind]}.{axis}"), ONE)
        if value in self.positions:
            return self._ends(self.positions[value])
        limits = (fact.args[1] for fact in self.stretch.facts if fact.op in ("lt", "le") and fact.args[0] is value)
        limit = next((each for each in limits if each.op != "const" and self.is_uniform(each)), None)
        return (ZERO, limit) if limit and self.is_natural(value) else None


def _usual(size: Value) -> Array:
    """From 2 to 1,024, or to 64 along an axis of the launch."""
    rng = np.random.default_rng(list(size.data.encode()))
    return (2 ** rng.uniform(1, 6 if _is_geometry(size) else 10, _SAMPLES)).astype(np.int64)


def _is_geometry(value: Value) -> bool:
    return value.op == "var" and value.data.endswith((".x", ".y", ".z")) and value.data[:-2] in (*LIMITS, *_EXTENTS)
