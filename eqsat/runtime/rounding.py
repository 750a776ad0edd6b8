"""How far each element of a result may move when operations round as the float mode allows.

This is Monte Carlo arithmetic. The kernel is interpreted again with noise on just those operations, of more than their
rounding could add, and each element is allowed a multiple of what it moved. Cancellation, branches and conversions need
no analysis, and an element that no such operation reaches gets no allowance.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, reduce

import numpy as np

from eqsat.ir.dataflow import values_of
from eqsat.ir.evaluate import Array
from eqsat.ir.freedoms import Freedom, allows
from eqsat.ir.interpret import FOUND, interpret
from eqsat.ir.kernel import Kernel, walk
from eqsat.ir.ops import LIBRARY
from eqsat.ir.samples import float_info
from eqsat.ir.types import F64, FloatMode
from eqsat.ir.values import Value
from eqsat.runtime.inputs import Sample, fresh_outputs

_SUMS = ("add", "sub")
_FREE: dict[Freedom, tuple[str, ...]] = {
    "contract": ("mul", "div"),  # a division by a power of two is a product, and may fuse
    "reassociate": ("mul", "div", "fma", *_SUMS),
    "reciprocal": ("div",),
    "functions": ("sqrt",),
}
_ULPS = 16  # twice the worst error of `fast`'s functions. A 16-bit float gets 1, since those are computed in `f32`
_MARGIN = 2
_JUMP = 0.01  # of an element's size: a move beyond this is no longer a matter of last places
_RUNS = 24  # a branch that rounding turned is turned by about every other run, so all miss it once in millions


def differs(expected: Array, found: Array) -> Array:
    """In their bits, except that all NaNs count as one value."""
    bits = f"u{expected.itemsize}"
    return np.asarray((expected.view(bits) != found.view(bits)) & ((expected == expected) | (found == found)))


def distance(expected: Array, found: Array) -> Array:
    """0 only where nothing `differs`, and infinite between a NaN and a number."""
    result, apart = np.zeros(expected.shape), differs(expected, found)
    gaps = np.abs(expected[apart].astype(np.float64) - found[apart].astype(np.float64))
    result[apart] = np.where(np.isnan(gaps), np.inf, np.maximum(gaps, np.finfo(np.float64).smallest_subnormal))
    return result


def may_round(value: Value, mode: FloatMode) -> bool:
    """Whether the mode lets this operation itself round otherwise than as written."""
    is_atomic = value.op == "add" and value.args[0].data == FOUND  # whose terms come in any order
    is_free = any(value.op in ops and allows(mode, freedom) for freedom, ops in _FREE.items())
    may_fuse = value.op in _SUMS and allows(mode, "contract") and any(map(_is_product, value.args))
    return value.type.is_float and (value.op in LIBRARY or is_free or may_fuse or is_atomic)


def _is_product(value: Value) -> bool:
    return _is_product(value.args[0]) if value.op == "neg" else value.op in _FREE["contract"]


def allowances(kernel: Kernel, sample: Sample, mode: FloatMode) -> Iterator[dict[str, Array]]:
    """For each output, the error allowed in each element. It grows with each run, so take only as many as needed."""
    allowed = {name: np.zeros(array.shape) for name, array in sample.outputs.items()}
    yield allowed
    has_atomics = any(effect.reads and effect.writes for effect in walk(kernel.body))
    if not has_atomics and not any(may_round(value, mode) for value in values_of(kernel)):
        return
    rng = np.random.default_rng(sample.seed)
    # Noise cancels along a sum, but the roundings of one with like terms may all go the same way.
    drifts = (1, -1) if allows(mode, "reassociate") else ()
    is_chaotic = False
    for drift in (*[0] * _RUNS, *drifts):
        moved, noise = fresh_outputs(kernel, sample.inputs), _Noise(mode, rng, drift)
        run = interpret(kernel, sample.inputs | moved, most_passes=4 * sample.run.passes, noise=noise)
        is_chaotic |= run.passes != sample.run.passes
        if noise.has_overflowed and noise.has_tested_nan:  # so NaN no longer marks all that the overflow reached
            yield {name: np.full(array.shape, np.inf) for name, array in allowed.items()}
            return
        for name, expected in sample.outputs.items():
            np.maximum(allowed[name], _MARGIN * distance(expected, moved[name]), out=allowed[name])
        yield allowed
    if is_chaotic:  # rounding decides how long a loop goes on, and no number of runs bounds what comes of that
        for name, expected in sample.outputs.items():
            allowed[name][allowed[name] > _JUMP * np.abs(expected.astype(np.float64))] = np.inf
        yield allowed


@dataclass
class _Noise:
    mode: FloatMode
    rng: np.random.Generator
    drift: int  # if not 0, every sum moves by one unit in this direction
    has_overflowed: bool = False
    has_tested_nan: bool = False

    def __call__(self, value: Value, result: Array, operands: list[Array]) -> Array:
        if self.has_overflowed and not value.type.is_float:
            self.has_tested_nan |= any((operand != operand).any() for operand in operands)
        if not may_round(value, self.mode):
            return result
        if self.drift and value.op in _SUMS:
            units: Array = np.asarray(self.drift, np.float32)
        elif value.type.bits == 16:  # at times none, or two operations in a row would always move by an even number
            units = self._draw(result) / _ULPS * (self.rng.random() < 0.75)
        else:
            units = self._draw(result)
        noisy = np.asarray(result + self._unit(value, result, operands) * units).astype(result.dtype)
        if not (finite := np.isfinite(result)).all():
            noisy = np.where(finite, noisy, result)
        if not allows(self.mode, "finite") and value.op in LIBRARY:
            return noisy
        # A fused product does not overflow, and `fast` takes values as finite, reciprocals among them.
        lost, info = ~finite, float_info(value.type)
        if allows(self.mode, "reciprocal") and value.op == "div":
            lost = lost | (np.abs(operands[1]) < info.tiny)
        if not lost.any():
            return noisy
        lost = reduce(np.logical_and, map(np.isfinite, operands), lost)
        self.has_overflowed |= value.op in ("mul", *_SUMS) and bool(lost.any())
        anything = self.rng.choice(np.array([np.nan, info.max, -info.max], result.dtype), result.shape)
        return np.where(lost, anything, noisy)

    def order(self, count: int) -> Array:
        return self.rng.permutation(count)

    def _unit(self, value: Value, result: Array, operands: list[Array]) -> Array:
        """Of the last place. For a sum it is that of the largest term, since in another order they may not cancel."""
        info, wide = float_info(value.type), np.float64 if value.type is F64 else np.float32
        terms = (result, *operands) if value.op in _SUMS else (result,)
        size = reduce(np.maximum, (np.abs(term, dtype=wide) for term in terms))
        least = wide(info.smallest_subnormal)
        if allows(self.mode, "functions") and value.op in LIBRARY:  # which may flush to zero
            least = max(least, np.finfo(wide).tiny)
        return np.asarray(np.maximum(size * wide(info.eps), least))

    def _draw(self, like: Array) -> Array:
        """A stretch of one long sequence, since drawing afresh would cost more than all the arithmetic."""
        sequence = _sequence(max(like.size.bit_length(), 16) + 1)
        start = int(self.rng.random() * (sequence.size - like.size))
        return sequence[start : start + like.size].reshape(like.shape)


@cache
def _sequence(bits: int) -> Array:
    """Units of noise: of either sign, and at least half the most."""
    rng = np.random.default_rng(bits)
    return np.asarray(rng.uniform(_ULPS / 2, _ULPS, 1 << bits) * rng.choice([-1, 1], 1 << bits), np.float32)
