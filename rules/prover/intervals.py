"""What floats mean over the reals, at one point. Intervals of high precision enclose each number, so neither rounding,
saturation nor underflow can make a true claim seem false.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from mpmath import MPContext, MPIntervalContext

from eqsat.ir import exact
from eqsat.ir.ops import COMPARISONS, LIBRARY, OPS
from eqsat.ir.types import BOOL, Type
from eqsat.ir.values import Value
from eqsat.rules.prover.claims import Claim, Point

Interval = Any  # of mpmath, which has no type annotations

_PRECISION = 256  # the product of four doubles is exact
_PRECISIONS = (128, 512, 2560, 8192)  # two doubles can be 2,100 bits apart
_MOST_DIGITS = 4096  # `exp` and `sin` take time by the bits before the point


class _Undecided(Exception):
    """The intervals are too wide to tell."""


@cache
def _context(precision: int) -> Any:
    """mpmath's intervals, with what the operation table needs besides."""
    iv, mp = MPIntervalContext(), MPContext()
    iv.prec, mp.prec = precision, 2 * precision + 64  # `acosh` near 1 loses as many bits as its operand has
    mp.trap_complex = True

    def rising(function: Callable[..., Any], *args: Interval) -> Interval:
        """Of a function of exact numbers that never falls as an operand rises."""
        return iv.mpf([function(*(mp.mpf(getattr(x, end)) for x in args)) for end in "ab"])

    iv.rising, iv.mp, iv.largest = rising, mp, iv.mpf(2) ** _MOST_DIGITS
    # mpmath's library functions, those on intervals included, can be wrong in their last bits.
    iv.slack = 1 + iv.mpf([-1, 1]) / 2 ** (precision - 48)
    return iv


_iv = _context(_PRECISION)
_mp = _iv.mp


def true_value(root: Value, point: Point) -> float | None:
    """The double nearest to a float's value over the reals, give or take one, if it has a value that can be found."""
    for iv in map(_context, _PRECISIONS):
        try:
            found = iv.mpf(exact.calculate(root, dict(point), partial(_operate, iv)))
        except (_Undecided, ValueError, ArithmeticError):
            continue
        low, high = float(iv.mp.mpf(found.a)), float(iv.mp.mpf(found.b))
        if high <= math.nextafter(low, math.inf):
            return float(iv.mp.mpf(found.mid)) if math.isfinite(low) else low
    return None


def text_over_reals(root: Value) -> str:
    """Of a value that has no variables."""
    try:
        return _text(exact.calculate(root, {}, partial(_operate, _iv)), root.type, 9)
    except (_Undecided, ValueError):
        return str(root)


def sides_over_reals(claim: Claim, point: Point) -> tuple[str, str] | None:
    """The two sides as text, if the claim is certain to fail at the point."""
    known: dict[Value, exact.Number] = dict(point)

    def number(root: Value) -> Interval:
        return exact.calculate(root, known, partial(_operate, _iv))

    try:
        if not all(map(_mp.isfinite, point.values())) or not number(claim.given):
            return None
        if not number(claim.needs):
            return _text(number(claim.left), claim.left.type, 9), "not a real number"
        left, right = number(claim.left), number(claim.right)
        if _operate(_iv, "eq", BOOL, [left, right]) if claim.left.type.is_float else left == right:
            return None
    except (_Undecided, ValueError):  # the latter is from a guard that is itself undefined
        return None
    type_ = claim.left.type
    texts = ((_text(left, type_, digits), _text(right, type_, digits)) for digits in (9, 17, 40, 80))
    return next((pair for pair in texts if pair[0] != pair[1]), None)


def _operate(iv: Any, op: str, type_: Type, args: list[exact.Number]) -> exact.Number:
    if not type_.is_float and all(isinstance(arg, int) for arg in args):
        return exact.operate(op, type_, args)
    if op == "bitcast" or any(isinstance(arg, float) and _mp.isnan(arg) for arg in args):
        raise _Undecided
    reals = [iv.mpf(arg) for arg in args]
    if op in COMPARISONS:
        return _compare(op, *reals)
    if op == "cast":
        return _cast(reals[0], type_)
    if op in LIBRARY and any(abs(x).b > iv.largest for x in reals):
        raise _Undecided
    meaning = OPS[op].interval
    assert meaning
    result = meaning(iv, *reals)
    if not isinstance(result, iv.mpf) or not abs(result).b < iv.inf:
        raise _Undecided
    return result * iv.slack if op in LIBRARY else result


def _compare(op: str, x: Interval, y: Interval) -> bool:
    if x.b < y.a or y.b < x.a or x.a == x.b == y.a == y.b:
        return bool(exact.unwrapped(op, [x.a, y.a]))
    raise _Undecided


def _cast(x: Interval, target: Type) -> exact.Number:
    if target.is_float:
        return x
    if target is BOOL:
        return _compare("ne", x, _iv.mpf(0))
    least, most = (int(min(max(_mp.mpf(end), target.min), target.max)) for end in (x.a, x.b))
    if least != most:
        raise _Undecided
    return least


def _text(number: exact.Number, type_: Type, digits: int) -> str:
    if type_.is_float:
        enclosure = _iv.mpf(number)
        return str(_mp.nstr(_mp.mpf(0 if 0 in enclosure else enclosure.mid), digits, min_fixed=-5))
    return str(bool(number) if type_ is BOOL else int(number))
