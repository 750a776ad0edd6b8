"""Library functions as branch-free arithmetic, since a call stops a C compiler from vectorizing its loop.

Every step whose rounding matters is a written `fma` or an integer operation, which no float rule takes apart.
The coefficients, lowest power first, come from bench/fit.py. docs/floats.md states the errors.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import repeat

from eqsat.approximate.rewrite import folded, rewrite, rounded
from eqsat.ir.kernel import Kernel
from eqsat.ir.types import F32, F64, I32, U32
from eqsat.ir.values import Value, apply, const, convert

_EXP = (1.0, 0.9999997, 0.4999915, 0.16667636, 0.04189793, 0.008290315)
_EXP2 = (1.0, 0.693147, 0.24022242, 0.055507336, 0.009671513, 0.0013264727)
_LOG = (-0.4999999, 0.3333395, -0.25001755, 0.19962072, -0.16570508, 0.14917974, -0.14307521, 0.08734843)
_TANH = (
    (1.0, 0.13383976, 0.0034989903, 2.0661166e-05, 1.341969e-08),
    (1.0, 0.46717298, 0.025890185, 0.00032910288, 7.804675e-07),
)
_ERF = (
    (1.1283792, 0.19293493, 0.053019408, 0.0038563947, 0.0002838227, 1.9898714e-06),
    (1.0, 0.5043169, 0.11509608, 0.0151538905, 0.0011787519, 3.7412883e-05),
)
_SIN = (-0.1666666, 0.0083330665, -0.00019809602, 2.6057805e-06)
_TURNS = 0x28BE60DB9391054A7F09D5F47D4D377036D8A5664F10E4107F  # 2^200 / (2 pi)
# The turns in a radian, as a sum. An `f32` times 29 bits is exact in an `f64`, and the last product is always tiny.
_PIECES = [
    (_TURNS >> low) % 2**bits * 2.0 ** (low - 200) for low, bits in [*zip(range(169, 52, -29), repeat(29)), (0, 53)]
]
_LN2 = math.log(2)
_FRACTION_BITS = 23
# Floats near this are whole numbers, so adding it rounds to some n and leaves the exponent of 2^(n-1) in the low bits.
_ROUNDER = 1.5 * 2**_FRACTION_BITS + 126


def expand_transcendentals(kernel: Kernel) -> Kernel:
    """For `f32` and narrower. A GPU has instructions for these functions."""

    def form(value: Value) -> Value:
        if value.op not in EXPANSIONS or value.type.bits > 32 or value.args[0].op == "const":
            return value
        return convert("cast", EXPANSIONS[value.op](convert("cast", value.args[0], F32)), value.type)

    return rewrite(kernel, form)


def _exp(x: Value) -> Value:
    x = _clamp(x, -126 * _LN2, 129 * _LN2)
    n, half_scale = _nearest_power(x, 1 / _LN2)
    high = rounded(_LN2).data
    return _scaled(_EXP, _fma(n, high - _LN2, _fma(n, -high, x)), half_scale)


def _exp2(x: Value) -> Value:
    x = _clamp(x, -126, 129)
    n, half_scale = _nearest_power(x, 1)
    return _scaled(_EXP2, _fma(n, -1, x), half_scale)


def _nearest_power(x: Value, factor: float) -> tuple[Value, Value]:
    """The whole number n nearest to `x * factor`, and 2^(n-1). That is 0 where n is -126, and `inf` where it is 129."""
    bits = convert("bitcast", _fma(x, factor, _ROUNDER), U32)
    n = convert("cast", apply("sub", bits, const(_bits(_ROUNDER), U32)), I32)
    return convert("cast", n, F32), convert("bitcast", apply("shl", bits, const(_FRACTION_BITS, U32)), F32)


def _scaled(coefficients: Sequence[float], rest: Value, half_scale: Value) -> Value:
    """The other factor of 2 goes into the polynomial, since 2^128 is no float though some results near it are."""
    return apply("mul", _polynomial([2 * each for each in coefficients], rest), half_scale)


def _logarithm(join: Callable[[Value, Value], Value], x: Value) -> Value:
    """With x as `m * 2^e` and m near 1, `join(e, log(m))`."""
    subnormal = apply("lt", x, rounded(2.0**-126))
    normal = _select(subnormal, apply("mul", x, rounded(2**_FRACTION_BITS)), x)
    least = const(_bits(math.sqrt(0.5)), I32)
    above = apply("sub", convert("bitcast", normal, I32), least)
    exponent = convert("cast", apply("shr", above, const(_FRACTION_BITS, I32)), F32)
    mantissa = apply("add", apply("and", above, const(2**_FRACTION_BITS - 1, I32)), least)
    f = _fma(convert("bitcast", mantissa, F32), 1, -1)
    e = _fma(_select(subnormal, -_FRACTION_BITS, 0), 1, exponent)
    result = join(e, _fma(apply("mul", f, f), _polynomial(_LOG, f), f))
    outside = _select(apply("eq", x, rounded(0)), -math.inf, math.nan)
    return _select(apply("lt", rounded(0), x), _select(apply("lt", x, rounded(math.inf)), result, x), outside)


def _sigmoid(ratio: tuple[Sequence[float], Sequence[float]], limit: float, x: Value) -> Value:
    """An odd function that is exactly 1 from `limit` on, so that `1 + tanh(x)` can vanish."""
    square = apply("mul", x, x)
    above, below = (_polynomial(coefficients, square) for coefficients in ratio)
    inside = apply("div", apply("mul", x, above), below)
    return _clamp(_select(apply("le", rounded(limit * limit), square), x, inside), -1, 1)


def _wave(phase: float, x: Value) -> Value:
    """The sine of x and `phase` turns. Whole turns are taken out exactly, however many there are."""

    def wide(number: float) -> Value:
        return const(number, F64)

    def fraction(turns: Value) -> Value:
        return apply("fma", apply("rint", turns), wide(-1), turns)

    *products, last = (apply("mul", convert("cast", x, F64), wide(piece)) for piece in _PIECES)
    parts = [*map(fraction, products), last]

    def added_to(first: Value) -> Value:
        return reduce(lambda total, part: apply("fma", part, wide(1), total), parts, first)

    halves = apply("rint", apply("mul", added_to(wide(phase)), wide(2)))
    rest = added_to(apply("fma", halves, wide(-0.5), wide(phase)))  # what cancels does so before anything is rounded
    odd = apply("abs", fraction(apply("mul", halves, wide(0.5))))  # 0 or 1/2
    angle = convert("cast", apply("mul", rest, apply("fma", odd, wide(-4 * math.tau), wide(math.tau))), F32)
    square = apply("mul", angle, angle)
    result = _clamp(_fma(apply("mul", angle, square), _polynomial(_SIN, square), angle), -1, 1)
    return result if phase else _select(apply("eq", x, rounded(0)), x, result)


EXPANSIONS: dict[str, Callable[[Value], Value]] = {
    "exp": _exp,
    "exp2": _exp2,
    "log": partial(_logarithm, lambda e, rest: _fma(e, _LN2, rest)),
    "log2": partial(_logarithm, lambda e, rest: _fma(rest, 1 / _LN2, e)),
    "sin": partial(_wave, 0),
    "cos": partial(_wave, 0.25),
    "tanh": partial(_sigmoid, _TANH, 9),
    "erf": partial(_sigmoid, _ERF, 4),
}


def _polynomial(coefficients: Sequence[float], x: Value) -> Value:
    return reduce(lambda total, each: _fma(total, x, each), map(rounded, reversed(coefficients)))


def _clamp(x: Value, low: float, high: float) -> Value:
    """With the constants first, the C passes a NaN on in any mode."""
    return apply("min", rounded(high), apply("max", rounded(low), x))


def _fma(*args: Value | float) -> Value:
    return apply("fma", *map(_operand, args))


def _select(condition: Value, *arms: Value | float) -> Value:
    return apply("select", condition, *map(_operand, arms))


def _operand(given: Value | float) -> Value:
    return given if isinstance(given, Value) else rounded(given)


def _bits(number: float) -> int:
    return int(folded("bitcast", U32, rounded(number)).data)
