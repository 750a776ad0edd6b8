"""Unknown integers as streams of bits. They behave as Python's do, build a circuit, and fork the run when compared.

A circuit cannot shift by an unknown count. So one power of two is singled out, and a quotient by it is *raised*: its
stream is that of its product with the power.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

from eqsat.rules.prover.automaton import Automaton, Gate, Test, TooLarge
from eqsat.rules.prover.paths import Outcome

_MOST_FACTOR = 1 << 10  # a product with a constant has about as many states
_MOST_STATES = 60_000  # for one claim: about two seconds
_STATES_PER_RUN = 20  # what running Python along a path is charged

_Operation = Literal["and", "xor", "add", "sub"]


class Irregular(Exception):
    """No automaton does this."""


class Stream:
    def __init__(self, run: Run, gate: int, raised: bool = False) -> None:
        self.run, self.gate, self.raised = run, gate, raised

    def _like(self, other: Stream | int) -> Stream:
        if isinstance(other, int):
            return self.run.constant(other, self.raised)
        if other.raised != self.raised:
            raise Irregular
        return other

    def _with(self, op: _Operation, other: Stream | int) -> Stream:
        if isinstance(other, int) and other == 0 and op != "and":
            return self
        return Stream(self.run, self.run.gate(Gate(op, self.gate, self._like(other).gate)), self.raised)

    def __and__(self, other: Stream | int) -> Stream:
        return self._with("and", other)

    def __xor__(self, other: Stream | int) -> Stream:
        return self._with("xor", other)

    def __or__(self, other: Stream | int) -> Stream:
        return self ^ other ^ self & other

    def __invert__(self) -> Stream:
        return self ^ -1

    def __add__(self, other: Stream | int) -> Stream:
        return self._with("add", other)

    def __sub__(self, other: Stream | int) -> Stream:
        return self._with("sub", other)

    def __rsub__(self, other: int) -> Stream:
        return self._like(other) - self

    def __neg__(self) -> Stream:
        return 0 - self

    def __abs__(self) -> Stream:
        return -self if self < 0 else self

    def __mul__(self, other: Stream | int) -> Stream:
        if isinstance(other, Stream):
            high, power = (self, other) if self.raised else (other, self)
            if not high.raised or self.run.power is None or power.raised or power.gate != self.run.power.gate:
                raise Irregular
            return Stream(self.run, high.gate)
        if abs(other) > _MOST_FACTOR:
            raise Irregular
        if other <= 1:
            return self & -other if other >= 0 else -(self * -other)
        half = self * (other // 2)
        return half + half + (self if other % 2 else 0)

    def __floordiv__(self, other: Stream | int) -> Stream:
        if isinstance(other, int):
            multiple, quotient = self - self % other, self.run.fresh(self.raised)
            self.run.assume(quotient * other - multiple, "zero", True)
            return quotient
        if self.raised:
            raise Irregular
        self.run.single_out(other)
        return Stream(self.run, (self & -other).gate, raised=True)

    def __mod__(self, other: Stream | int) -> Stream:
        if not is_power(other):
            raise Irregular
        return self & other - 1

    def __rmod__(self, other: int) -> Stream:
        return self._like(other) % self

    def __rfloordiv__(self, other: int) -> Stream:
        return self._like(other) // self

    def __lshift__(self, count: Stream | int) -> Stream:
        return self * (1 << count)

    def __rshift__(self, count: Stream | int) -> Stream:
        return self // (1 << count)

    def __rlshift__(self, other: int) -> Stream:
        raise Irregular

    def __lt__(self, other: Stream | int) -> bool:
        return self.run.decide(self - other, "negative")

    def __gt__(self, other: Stream | int) -> bool:
        return self._like(other) < self

    def __le__(self, other: Stream | int) -> bool:
        return not self > other

    def __ge__(self, other: Stream | int) -> bool:
        return not self < other

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream | int) and self.run.decide(self ^ other, "zero")

    def __bool__(self) -> bool:
        return self != 0

    def bit_length(self) -> Length:
        """Any that is long enough. No proof needs it to be the least."""
        limit = self.run.fresh()
        self.run.assume(limit & limit - 1, "zero", True)
        self.run.assume(abs(self) - limit, "negative", True)
        return Length(limit)

    __radd__, __rmul__, __rand__, __ror__, __rxor__, __rrshift__ = (
        __add__, __mul__, __and__, __or__, __xor__, __rlshift__,
    )  # fmt: skip


class Length(NamedTuple):
    """A number of bits, which is good only as a count to shift by."""

    power: Stream

    def __rlshift__(self, number: int) -> Stream:
        return self.power * number


def is_power(number: Stream | int) -> bool:
    """Of two."""
    return number > 0 and number & number - 1 == 0


class Run:
    """One path. It replays the answers in `script`, and then adds the runs that it does not take to `forks`."""

    def __init__(self, script: list[bool]) -> None:
        self.forks: list[list[bool]] = []
        self.power: Stream | None = None
        self.gates: dict[Gate, int] = {}
        self.outcomes: dict[Test, bool] = {}
        self._script, self._position, self._inputs = script, 0, 0

    def gate(self, gate: Gate) -> int:
        return self.gates.setdefault(gate, len(self.gates))

    def fresh(self, raised: bool = False) -> Stream:
        """Any integer. If it is raised, it is the input's quotient by the power."""
        self._inputs += 1
        number = Stream(self, self.gate(Gate("input", self._inputs - 1)))
        return number // self.power if raised and self.power is not None else number

    def constant(self, number: int, raised: bool) -> Stream:
        if raised and self.power is not None:
            return Stream(self, (self.power * number).gate, raised)
        return Stream(self, self.gate(Gate("const", int(number))))

    def single_out(self, power: Stream) -> None:
        if power.raised or (self.power is not None and power.gate != self.power.gate) or not is_power(power):
            raise Irregular
        self.power = power

    def assume(self, number: Stream, kind: Literal["zero", "negative"], truth: bool) -> None:
        self.outcomes[number.gate, kind] = truth

    def decide(self, number: Stream, kind: Literal["zero", "negative"]) -> bool:
        if (number.gate, kind) not in self.outcomes:
            if self._position == len(self._script):
                self.forks.append([*self._script, False])
                self._script.append(True)
            self.assume(number, kind, self._script[self._position])
            self._position += 1
        return self.outcomes[number.gate, kind]


def explore(holds: Callable[[Run], bool]) -> Outcome:
    """Proves that `holds` returns True on every run that any numbers can take, or gives inputs on which it does not."""
    scripts: list[list[bool]] = [[]]
    left = _MOST_STATES
    while scripts and left > 0:
        run, is_regular = Run(scripts.pop()), True
        try:
            held = holds(run)
        except Irregular:
            held = is_regular = False
        if not held:
            try:
                automaton = Automaton(list(run.gates), run.outcomes)
                numbers = automaton.solution(left)
            except TooLarge:
                return "unknown"
            if numbers is not None:
                return numbers if is_regular else "unknown"
            left -= automaton.states
        scripts += run.forks
        left -= _STATES_PER_RUN
    return "unknown" if scripts else "proved"
