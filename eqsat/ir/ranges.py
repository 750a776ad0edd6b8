"""The range analysis: an interval and a congruence for each integer, and how every operation carries them.

The functions here work on exact integers, and `wrapped` brings a result back into a fixed width.
"""

from collections.abc import Callable
from math import gcd
from typing import Any, NamedTuple

from eqsat.ir.types import Type


class Range(NamedTuple):
    """The numbers from `lo` to `hi` that differ from `lo` by a multiple of `stride`, which is 0 for just one."""

    lo: int
    hi: int
    stride: int = 1


class Empty(Exception):
    """No number is in the range: what is known of a value contradicts itself."""


Interval = tuple[int, int]
Congruence = tuple[int, int]  # a stride, and one number of the class
ANY: Congruence = (1, 0)


def point(number: int) -> Range:
    return Range(number, number, 0)


def whole(type_: Type) -> Range:
    return Range(type_.min, type_.max)


def reduced(interval: Interval, congruence: Congruence = ANY) -> Range:
    """The numbers that are in both."""
    (lo, hi), (stride, member) = interval, congruence
    if stride == 0:
        lo, hi = max(lo, member), min(hi, member)
    elif stride > 1:
        lo, hi = lo + (member - lo) % stride, hi - (hi - member) % stride
    if lo > hi:
        raise Empty
    return Range(lo, hi, 0 if lo == hi else stride)


def meet(a: Range, b: Range) -> Range:
    """A range for a value that is in both."""
    common = gcd(a.stride, b.stride)
    if common > 1 and (a.lo - b.lo) % common != 0:
        raise Empty
    finer = a if a.stride >= b.stride else b
    return reduced((max(a.lo, b.lo), min(a.hi, b.hi)), (finer.stride, finer.lo))


def join(a: Range, b: Range) -> Range:
    """A range for a value that is in either."""
    return Range(min(a.lo, b.lo), max(a.hi, b.hi), gcd(a.stride, b.stride, a.lo - b.lo))


def wrapped(a: Range, type_: Type) -> Range:
    period = 1 << type_.bits
    turns = (a.lo - type_.min) // period
    if turns == (a.hi - type_.min) // period:
        return Range(a.lo - turns * period, a.hi - turns * period, a.stride)
    return reduced((type_.min, type_.max), (gcd(a.stride, period), a.lo))


def scaled_sum(a: Range, factor: int, b: Range) -> Range:
    """Of `a * factor + b`."""
    if factor < 0:
        return Range(a.hi * factor + b.lo, a.lo * factor + b.hi, gcd(a.stride * factor, b.stride))
    return Range(a.lo * factor + b.lo, a.hi * factor + b.hi, gcd(a.stride * factor, b.stride))


def add(a: Range, b: Range) -> Range:
    return scaled_sum(a, 1, b)


def subtract(a: Range, b: Range) -> Range:
    return scaled_sum(b, -1, a)


def negate(a: Range) -> Range:
    return Range(-a.hi, -a.lo, a.stride)


def multiply(a: Range, b: Range) -> Range:
    corners = a.lo * b.lo, a.lo * b.hi, a.hi * b.lo, a.hi * b.hi
    stride = gcd(a.stride * b.stride, a.stride * b.lo, a.lo * b.stride)
    return reduced((min(corners), max(corners)), (stride, corners[0]))


def offset(row: Range, width: Range, column: Range) -> Range:
    return add(multiply(row, width), column)


def _by_sign(a: Range, positive: Callable[[Range], Range], negative: Callable[[Range], Range]) -> Range:
    """The result of a function of `a` that is 0 at 0, from its results on the magnitudes of each sign."""
    parts = [point(0)] if a.lo <= 0 <= a.hi else []
    if a.hi > 0:
        parts.append(positive(a if a.lo > 0 else Range(1, a.hi)))
    if a.lo < 0:
        parts.append(negative(negate(a) if a.hi < 0 else Range(1, -a.lo)))
    result = parts.pop()
    for part in parts:
        result = join(result, part)
    return result


def _quotient(a: Range, b: Range) -> Range:
    """Of `a // b`, for positive `b`."""
    lo, hi = a.lo // (b.hi if a.lo >= 0 else b.lo), a.hi // (b.lo if a.hi >= 0 else b.hi)
    exact_steps = b.lo == b.hi and a.stride % b.lo == 0
    return Range(lo, hi, 0 if lo == hi else a.stride // b.lo if exact_steps else 1)


def _remainder(a: Range, b: Range) -> Range:
    """Of `a % b`, for positive `b`."""
    if b.lo == b.hi and a.lo // b.lo == a.hi // b.lo:
        return Range(a.lo % b.lo, a.hi % b.lo, a.stride)
    return reduced((0, min(a.hi, b.hi - 1) if a.lo >= 0 else b.hi - 1), (gcd(a.stride, b.stride, b.lo), a.lo))


def floor_divide(a: Range, b: Range) -> Range:
    return _quotient(a, b) if b.lo > 0 else _by_sign(b, lambda b: _quotient(a, b), lambda b: _quotient(negate(a), b))


def floor_remainder(a: Range, b: Range) -> Range:
    if b.lo > 0:
        return _remainder(a, b)
    return _by_sign(b, lambda b: _remainder(a, b), lambda b: negate(_remainder(negate(a), b)))


def absolute(a: Range) -> Range:
    return _by_sign(a, lambda a: a, lambda a: a)


def _odd(function: Callable[[Range], Range], a: Range) -> Range:
    return _by_sign(a, function, lambda a: negate(function(a)))


def truncating_divide(a: Range, b: Range) -> Range:
    return _odd(lambda a: _odd(lambda b: _quotient(a, b), b), a)


def truncating_remainder(a: Range, b: Range) -> Range:
    return _odd(lambda a: floor_remainder(a, absolute(b)), a)


def minimum(a: Range, b: Range) -> Range:
    return reduced((min(a.lo, b.lo), min(a.hi, b.hi)), (gcd(a.stride, b.stride, a.lo - b.lo), a.lo))


def maximum(a: Range, b: Range) -> Range:
    return negate(minimum(negate(a), negate(b)))


def invert(a: Range) -> Range:
    return Range(-1 - a.hi, -1 - a.lo, a.stride)


def bitwise_xor(a: Range, b: Range) -> Range:
    """Of any bitwise operation that gives 0 for two zeros: it needs no more bits than its operands."""
    limit = 1 << max(a.hi, b.hi, -1 - a.lo, -1 - b.lo).bit_length()
    return Range(0 if a.lo >= 0 and b.lo >= 0 else -limit, limit - 1)


def bitwise_and(a: Range, b: Range) -> Range:
    zeros = b.lo & -b.lo if b.lo == b.hi else 1  # the low bits that a constant mask clears
    if a.lo < 0 and b.lo < 0:
        return reduced(bitwise_xor(a, b)[:2], (zeros, 0))
    return reduced((0, a.hi if b.lo < 0 else b.hi if a.lo < 0 else min(a.hi, b.hi)), (zeros, 0))


def bitwise_or(a: Range, b: Range) -> Range:
    both = bitwise_xor(a, b)
    return reduced((max(a.lo, b.lo), both.hi)) if both.lo == 0 else both


def bit_count(a: Range, bits: int) -> Range:
    return Range(0, bits)


def any_bits(a: Range, bits: int) -> Range:
    return Range(0, (1 << bits) - 1)


def rotate(a: Range, count: Range, bits: int) -> Range:
    return any_bits(a, bits)


def high_half(a: Range, b: Range, bits: int) -> Range:
    return _quotient(multiply(a, b), point(1 << bits))


def logarithm(a: Range) -> Range:
    lo, hi = (end.bit_length() - 1 if end > 0 else 0 for end in (a.lo, a.hi))
    return reduced((lo, hi))


def _powers(count: Range, bits: int) -> Range:
    """Of the factor that a shift means. A count that shifts every bit out acts as `bits`."""
    least, most = min(max(count.lo, 0), bits), bits if count.lo < 0 else min(count.hi, bits)
    return Range(1 << least, 1 << most, 0 if least == most else 1 << least)


def shift_left(a: Range, count: Range, bits: int) -> Range:
    return multiply(a, _powers(count, bits))


def shift_right(a: Range, count: Range, bits: int) -> Range:
    return _quotient(a, _powers(count, bits))


def less(a: Range, b: Range) -> Range:
    return point(1) if a.hi < b.lo else point(0) if a.lo >= b.hi else Range(0, 1)


def equal(a: Range, b: Range) -> Range:
    try:
        meet(a, b)
    except Empty:
        return point(0)
    return point(1) if a.lo == a.hi and b.lo == b.hi else Range(0, 1)


def _flip(truth: Range) -> Range:
    return Range(1 - truth.hi, 1 - truth.lo, truth.stride)


def at_most(a: Range, b: Range) -> Range:
    return _flip(less(b, a))


def unequal(a: Range, b: Range) -> Range:
    return _flip(equal(a, b))


# On bools, as 0 and 1.
LOGIC: dict[str, Callable[..., Range]] = {"and": minimum, "or": maximum, "not": _flip, "eq": equal, "ne": unequal}


def unscaled(total: Range, factor: int, b: Range) -> Interval:
    """Bounds on `a`, given the range of `a * factor + b`."""
    lo, hi = (total.lo - b.hi, total.hi - b.lo) if factor > 0 else (b.lo - total.hi, b.hi - total.lo)
    return -(-lo // abs(factor)), hi // abs(factor)


def _dividend(result: Range, a: Range, b: Range) -> tuple[Range, Range]:
    if b.lo <= 0:
        return a, b
    lo, hi = min(result.lo * b.lo, result.lo * b.hi), max((result.hi + 1) * b.lo, (result.hi + 1) * b.hi) - 1
    return reduced((lo, hi)), b


def _residue(result: Range, a: Range, b: Range) -> tuple[Range, Range]:
    if b.lo <= 0 or b.lo != b.hi:
        return a, b
    # Move each end of the dividend inward to the next number with an allowed remainder.
    first, last = a.lo % b.lo, a.hi % b.lo
    lo = a.lo + (result.lo - first if first < result.lo else b.lo - first + result.lo if first > result.hi else 0)
    hi = a.hi - (last - result.hi if last > result.hi else last + b.lo - result.hi if last < result.lo else 0)
    return reduced((lo, hi), (gcd(result.stride, b.lo), result.lo)), b


def _ordered(low: Range, gap: int, high: Range) -> tuple[Range, Range]:
    return reduced((low.lo, high.hi - gap)), reduced((low.lo + gap, high.hi))


def _apart(a: Range, b: Range) -> Range:
    """Of `a`, given that it is not `b`."""
    if b.lo != b.hi:
        return a
    return reduced((a.lo + 1 if a.lo == b.lo else a.lo, a.hi - 1 if a.hi == b.lo else a.hi))


def _comparison(gap: int) -> Callable[[Range, Range, Range], tuple[Range, Range]]:
    return lambda truth, a, b: (
        _ordered(a, gap, b) if truth.lo else (a, b) if truth.hi else _ordered(b, 1 - gap, a)[::-1]
    )


def _equality(truth: Range, a: Range, b: Range) -> tuple[Range, Range]:
    return (b, a) if truth.lo else (a, b) if truth.hi else (_apart(a, b), _apart(b, a))


# From the ranges of the result and the operands to new ones for the operands, where nothing has wrapped.
BACKWARD: dict[str, Callable[[Range, Range, Range], tuple[Range, Range]]] = {
    "floordiv": _dividend,
    "mod": _residue,
    "min": lambda result, a, b: (reduced((result.lo, a.hi)), reduced((result.lo, b.hi))),
    "max": lambda result, a, b: (reduced((a.lo, result.hi)), reduced((b.lo, result.hi))),
    "lt": _comparison(1),
    "le": _comparison(0),
    "eq": _equality,
    "ne": lambda truth, a, b: _equality(_flip(truth), a, b),
}

# Polynomials in an `index` result and its operands that are never negative. The divisions need a positive divisor.
INEQUALITIES: dict[str, Callable[..., tuple[Any, ...]]] = {
    "floordiv": lambda result, a, b: (a - result * b, result * b + b - a - 1),
    "mod": lambda result, a, b: (b - result - 1,),
    "min": lambda result, a, b: (a - result, b - result),
    "max": lambda result, a, b: (result - a, result - b),
    "abs": lambda result, a: (result - a, result + a),
}
# The values that an `index` result can have, each with a polynomial that is not negative where it has that value.
CASES: dict[str, Callable[..., tuple[tuple[Any, Any], ...]]] = {
    "min": lambda a, b: ((a, b - a), (b, a - b - 1)),
    "max": lambda a, b: ((a, a - b), (b, b - a - 1)),
    "abs": lambda a: ((a, a), (a * -1, a * -1)),
}
