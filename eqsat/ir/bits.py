"""The known bits of an integer, and how operations carry them.

A number has endless sign bits, as in Python, so these functions serve every width. The prover runs them on streams of
unknown bits.
"""

from collections.abc import Callable
from typing import NamedTuple

from eqsat.ir.ranges import Range


class Bits(NamedTuple):
    """The numbers that have every bit of `must`, and none outside `may`."""

    must: int
    may: int


UNKNOWN = Bits(0, -1)


def of_range(a: Range) -> Bits:
    """The high bits on which the ends agree, and the low ones that a step cannot reach."""
    differing = a.lo ^ a.hi
    varying = (-1 if differing < 0 else (1 << differing.bit_length()) - 1) & (a.stride | -a.stride)
    return Bits(a.lo & ~varying, a.lo | varying)


def narrowed(a: Range, known: Bits) -> tuple[tuple[int, int], tuple[int, int]]:
    """An interval and a congruence for a number that is in both."""
    varying = known.must ^ known.may
    congruence = varying & -varying, known.must
    if varying < 0:
        return (a.lo, a.hi), congruence
    return (max(a.lo, known.must), min(a.hi, known.may)), congruence


def meet(a: Bits, b: Bits) -> Bits:
    return Bits(a.must | b.must, a.may & b.may)


def join(a: Bits, b: Bits) -> Bits:
    return Bits(a.must & b.must, a.may | b.may)


def invert(a: Bits) -> Bits:
    return Bits(~a.may, ~a.must)


def bitwise_and(a: Bits, b: Bits) -> Bits:
    return Bits(a.must & b.must, a.may & b.may)


def bitwise_or(a: Bits, b: Bits) -> Bits:
    return Bits(a.must | b.must, a.may | b.may)


def bitwise_xor(a: Bits, b: Bits) -> Bits:
    return Bits(a.must & ~b.may | b.must & ~a.may, a.may & ~b.must | b.may & ~a.must)


def add(a: Bits, b: Bits) -> Bits:
    """A bit is known where both operands' are, and the carry is the same with the fewest bits set as with the most."""
    least = a.must + b.must
    varying = least ^ (a.may + b.may) | a.must ^ a.may | b.must ^ b.may
    return Bits(least & ~varying, least | varying)


def subtract(a: Bits, b: Bits) -> Bits:
    return invert(add(invert(a), b))


def times_power(a: Bits, power: int) -> Bits:
    """Of a product with a power of two."""
    return Bits(a.must * power, a.may * power)


def over_power(a: Bits, power: int) -> Bits:
    return Bits(a.must // power, a.may // power)


def modulo_power(a: Bits, power: int) -> Bits:
    return Bits(a.must % power, a.may % power)


def wrapped(a: Bits, least: int, period: int) -> Bits:
    """Of the number with the same low bits in a type. `least` is 0, or minus half the `period`."""
    return Bits((a.must - least) % period + least, (a.may - least) % period + least)


FORWARD: dict[str, Callable[..., Bits]] = {
    "not": invert,
    "and": bitwise_and,
    "or": bitwise_or,
    "xor": bitwise_xor,
    "add": add,
    "sub": subtract,
    "min": join,
    "max": join,
}
# Where the second operand is a power of two.
BY_POWER: dict[str, Callable[[Bits, int], Bits]] = {"mul": times_power, "floordiv": over_power, "mod": modulo_power}
# From the bits of the result and of one operand, to those of the other.
BACKWARD: dict[str, Callable[[Bits, Bits], Bits]] = {
    "and": lambda result, b: Bits(result.must, result.may | ~b.must),
    "or": lambda result, b: Bits(result.must & ~b.may, result.may),
    "xor": bitwise_xor,
}
