"""Decides whether any integers, of any size, meet some conditions on their sums and bitwise operations.

Such a circuit reads its inputs from the lowest bit up and remembers only its carries, so it has finitely many states.
An integer ends in sign bits that repeat for ever: an input is accepted in a state that its last bits lead back to.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

_USUAL_WORK = 200  # gates and bits of next states: a state that takes more counts for several
_MOST_INPUTS = 12  # each doubles the length of a truth table


class Gate(NamedTuple):
    op: Literal["input", "const", "and", "xor", "add", "sub"]
    a: int  # an input's position, a constant's number, or an earlier gate
    b: int = 0


Test = tuple[int, Literal["zero", "negative"]]  # of a gate's number
_State = tuple[int, ...]  # the position, until the constants run out; the carries; and which numbers have had a bit set


class TooLarge(Exception):
    """The search was given up."""


class Automaton:
    """The gates are worked out for all choices of the next input bits at once, as truth tables held in ints."""

    def __init__(self, gates: Sequence[Gate], outcomes: Mapping[Test, bool]) -> None:
        self._gates, self._outcomes = gates, outcomes
        self._inputs = sum(gate.op == "input" for gate in gates)
        if self._inputs > _MOST_INPUTS:
            raise TooLarge
        self._all = (1 << (1 << self._inputs)) - 1
        self._last = max((gate.a.bit_length() for gate in gates if gate.op == "const"), default=0)
        self._carries = sum(gate.op in ("add", "sub") for gate in gates)
        self._flags = sum(kind == "zero" and not truth for (_, kind), truth in outcomes.items())
        self.states = 0

    def solution(self, most_states: int) -> list[int] | None:
        """A number for each input, if any give the tests their outcomes."""
        start = (0,) * (1 + self._carries + self._flags)
        reached: dict[_State, tuple[int, ...]] = {start: ()}  # with the choices of bits that lead there
        queue = [start]
        for state in queue:
            allowed, signed, tables = self._step(state)
            following = _split(min(state[0] + 1, self._last), allowed, tables)
            self.states += 1 + (len(self._gates) + len(following) * len(tables)) // _USUAL_WORK
            if self.states > most_states:
                raise TooLarge
            for after, choices in following:
                if after == state and all(state[1 + self._carries :]) and choices & signed:
                    return self._numbers(reached[state], (choices & signed).bit_length() - 1)
                if after not in reached:
                    reached[after] = (*reached[state], choices.bit_length() - 1)
                    queue.append(after)
        return None

    def _step(self, state: _State) -> tuple[int, int, list[int]]:
        """The choices that keep the zeros zero, those that give the right signs, and each bit of the next state."""
        every, memory = self._all, iter(state[1:])
        values: list[int] = []
        tables = []
        for op, a, b in self._gates:
            if op == "input":
                values.append(_column(a, self._inputs))
            elif op == "const":
                values.append(every * (a >> state[0] & 1))
            elif op == "and":
                values.append(values[a] & values[b])
            elif op == "xor":
                values.append(values[a] ^ values[b])
            else:
                carry, first = next(memory), values[a] if op == "add" else values[a] ^ every
                values.append(values[a] ^ values[b] ^ every * carry)
                tables.append(first | values[b] if carry else first & values[b])
        allowed = signed = every
        for (gate, kind), truth in self._outcomes.items():
            if kind == "negative":
                signed &= values[gate] if truth else ~values[gate]
            elif truth:
                allowed &= ~values[gate]
            else:
                tables.append(every if next(memory) else values[gate])
        return allowed, signed, tables

    def _numbers(self, low: Sequence[int], signs: int) -> list[int]:
        return [
            sum((choice >> at & 1) << place for place, choice in enumerate(low)) - ((signs >> at & 1) << len(low))
            for at in range(self._inputs)
        ]


@cache
def _column(position: int, inputs: int) -> int:
    """The truth table of one input."""
    return sum((choice >> position & 1) << choice for choice in range(1 << inputs))


def _split(position: int, choices: int, tables: Sequence[int]) -> list[tuple[_State, int]]:
    """Each next state, with the choices that lead to it."""
    groups: list[tuple[_State, int]] = [((position,), choices)] if choices else []
    for table in tables:
        halves = (((*state, bit), its & (table if bit else ~table)) for state, its in groups for bit in (0, 1))
        groups = [half for half in halves if half[1]]
    return groups
