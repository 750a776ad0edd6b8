"""How often a loop runs, given how its counters step and the test that ends it."""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import dataclass

from eqsat.c.exact import Exact
from eqsat.ir.polynomials import Polynomial, extreme, quotient
from eqsat.ir.values import Value, conjuncts, substitute, variables

_ZERO = Polynomial()


@dataclass(frozen=True)
class Counter:
    """An integer or a pointer's offset that each iteration adds the same to."""

    variable: Value  # stands for it at the top of an iteration
    start: Polynomial
    step: Polynomial

    def after(self, trips: Polynomial) -> Polynomial:
        return self.start + self.step * trips


@dataclass(frozen=True)
class Count:
    """The loop goes on while each `room - speed * trip` is not negative."""

    limits: tuple[tuple[Polynomial, Polynomial], ...]  # each a room and a speed
    needs: tuple[Value, ...]  # which must not be negative before the loop
    at_each_test: tuple[Value, ...]  # the same, but linear in the counters

    @property
    def each(self) -> list[Polynomial]:
        """The trips that each limit allows, which are 0 or fewer if there are none."""
        return [quotient("floordiv", room + speed, speed) for room, speed in self.limits]

    @property
    def trips(self) -> Polynomial:
        return extreme("min", *self.each)

    def stop(self, counter: Counter) -> Polynomial | None:
        """Where a loop over this counter ends, if its step is constant and that takes no division."""
        if not (step := counter.step.constant):
            return None
        sign = 1 if step > 0 else -1
        if abs(step) == 1:
            stops = [counter.after(trips) for trips in self.each]
        elif all(speed.constant == abs(step) for _, speed in self.limits):
            stops = [counter.start + (room + 1) * sign for room, _ in self.limits]
        else:
            return None
        return extreme("min" if step > 0 else "max", *stops)


def at(value: Value, counters: list[Counter], trips: Polynomial) -> Value:
    return substitute(value, {counter.variable: counter.after(trips).value for counter in counters})


def count(condition: Value, counters: list[Counter], inner: Set[Value], twins: Mapping[Value, Value]) -> Count | None:
    """None unless the test compares counters with what the loop leaves alone. The loop defines the `inner` values."""
    if not inner.isdisjoint(variables(condition)):
        return None
    exact, limits, needs = Exact(twins), [], []
    for test in conjuncts(condition):
        op, sides = test.op, test.args
        if op == "not" and sides[0].op in ("lt", "le", "eq"):
            op, sides = {"lt": "le", "le": "lt", "eq": "ne"}[sides[0].op], sides[0].args[::-1]
        if op not in ("lt", "le", "ne") or not sides[0].type.is_integer:
            return None
        low, high = map(exact.value, sides)
        gap = Polynomial.of(high) - Polynomial.of(low)
        if (speed := _speed(gap, counters)) is None:
            return None
        room = Polynomial.of(at(gap.value, counters, _ZERO))
        if op == "ne":
            if speed.constant not in (1, -1):
                return None
            room, speed = room * speed, speed * speed
            needs.append(room.value)
        needs.append((speed - 1).value)
        limits.append((room - (op != "le"), speed))
        if speed.constant is not None and speed.constant < 1:
            return None
    if not limits or not exact.is_sure or any(_speed(Polynomial.of(need), counters) is None for need in exact.needs):
        return None
    return Count(tuple(limits), tuple(needs), tuple(exact.needs))


def _speed(gap: Polynomial, counters: list[Counter]) -> Polynomial | None:
    """How much it shrinks in an iteration, if it is linear in the counters."""
    steps, speed = {counter.variable: counter.step for counter in counters}, _ZERO
    for monomial, factor in gap.terms.items():
        if moving := [atom for atom in monomial if not steps.keys().isdisjoint(variables(atom))]:
            if len(moving) > 1 or moving[0] not in steps:
                return None
            speed -= Polynomial([(tuple(atom for atom in monomial if atom not in steps), factor)]) * steps[moving[0]]
    return speed
