"""Numbers to test a claim on, for the prover, the fuzzer and the search for rules."""

import math
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from eqsat.ir.evaluate import Array, dtype
from eqsat.ir.types import Type, is_odd

_REACHES = (3, 32, 1000, 1 << 20)  # of integers: often equal, counts of bits, sizes and offsets


def float_info(type_: Type) -> "np.finfo[Any]":
    return ml_dtypes.finfo(dtype(type_))  # type: ignore[no-untyped-call]  # NumPy's own does not know `bf16`


@cache
def edge_values(type_: Type) -> Array:
    """The values at which operations change their behaviour, and their neighbours."""
    if type_.is_float:
        info = float_info(type_)
        limits = map(float, (info.smallest_subnormal, info.tiny, info.eps, 1 + float(info.eps), info.max))
        numbers = [0.0, 0.1, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 128.0, 255.0, 256.0, *limits, math.inf]
        numbers += [2.0**bits for bits in (15, 31, 32, 63, 64) if bits < info.maxexp]
        return np.array([*numbers, *(-number for number in numbers), math.nan], dtype(type_))
    centres = {0, 2, type_.bits, *(1 << bits for bits in (3, 7, 8, 15, 16, 31, 32, 63, 64, type_.bits - 1, type_.bits))}
    near = {sign * centre + gap for centre in centres for sign in (1, -1) for gap in (-1, 0, 1)}
    return np.array(sorted(number for number in near if type_.min <= number <= type_.max), dtype(type_))


def draw(rng: np.random.Generator, type_: Type, count: int, low: int | None = None, high: int | None = None) -> Array:
    """Equal runs of ever larger numbers, then of edge values, and last a mixture in which half have any bits at all.

    Integers keep to those of the bounds that the type can meet.
    """
    if type_.is_float:
        whole, eighths = rng.integers(-3, 4, count), rng.integers(-64, 65, count) / 8
        scaled = rng.standard_normal(count) * 10.0 ** rng.integers(-2, 4, count)
        bits = rng.integers(0, 256, count * type_.bits // 8, np.uint8).view(dtype(type_))
        *sized, anything, edges = whole, eighths, rng.standard_normal(count), scaled, bits, edge_values(type_)
    else:
        low = type_.min if low is None else max(low, type_.min)
        high = type_.max if high is None else min(high, type_.max)
        if low > high:
            low, high = type_.min, type_.max
        centre = min(max(0, low), high)
        spans = [*((max(low, centre - reach), min(high, centre + reach)) for reach in _REACHES), (low, high)]
        *sized, anything = (_between(rng, *span, count, type_) for span in spans)
        near = [*range(low, low + 3), *range(high - 2, high + 1), *edge_values(type_).tolist()]
        edges = np.array([number for number in near if low <= number <= high], dtype(type_))
    kinds = np.array([*sized, rng.choice(edges, count), anything], dtype(type_))
    runs, last = np.arange(count) * len(kinds) // count, len(kinds) - 1
    mixture = rng.integers(0, 2 * last, count).clip(0, last)
    return np.asarray(kinds[np.where(runs < last, runs, mixture), np.arange(count)])


def _between(rng: np.random.Generator, low: int, high: int, count: int, type_: Type) -> Array:
    if not is_odd(type_):
        return np.asarray(rng.integers(low, high, count, dtype(type_), endpoint=True))
    size = type_.bits // 8 + 2
    return np.array([low + int.from_bytes(rng.bytes(size)) % (high - low + 1) for _ in range(count)], object)
