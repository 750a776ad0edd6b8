"""Runs compiled code against the interpreter, on seeded inputs."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from eqsat.ir.evaluate import Array, dtype
from eqsat.ir.interpret import KernelError
from eqsat.ir.kernel import Buffer, Kernel
from eqsat.ir.ops import LIBRARY
from eqsat.ir.types import FloatMode, Type
from eqsat.ir.values import Value
from eqsat.runtime.arguments import Number
from eqsat.runtime.dataflow import influences
from eqsat.runtime.inputs import Sample, fresh_outputs, make_sample, run_interpreter
from eqsat.runtime.native import CompiledKernel

_ROUNDINGS = {16: 4, 32: 128, 64: 128}  # how many may add up in a result, by the width of its coarsest float type
_NUDGES = 4  # runs with inputs that are a few units off in the last place, to find the ill-conditioned elements


@dataclass(frozen=True)
class Mismatch:
    buffer: str
    element: tuple[int, ...]
    expected: Number
    found: Number
    count: int  # of the buffer's elements that differ
    scalars: Mapping[str, Number]
    seed: int

    def __str__(self) -> str:
        where = ", ".join([f"seed {self.seed}", *(f"{name}={value}" for name, value in self.scalars.items())])
        return (
            f"{self.buffer}[{', '.join(map(str, self.element))}] is {self.found!r}, but should be {self.expected!r} "
            f"({where}; {self.count:,} wrong in all)"
        )


@dataclass(frozen=True)
class Report:
    trials: int
    elements: int  # compared, over all trials
    exact: bool  # whether all of them had the very same bits
    mismatch: Mismatch | None = None

    @property
    def ok(self) -> bool:
        return self.mismatch is None

    def __str__(self) -> str:
        how = "bit for bit" if self.exact else "to within rounding"
        trials = f"{self.trials} trial{'s' * (self.trials != 1)}"
        return str(self.mismatch or f"{self.elements:,} elements agree {how} in {trials}")


def verify(
    original: Kernel,
    c_source: str,
    mode: FloatMode,
    given: Mapping[str, Number] | None = None,
    seed: int = 0,
    trials: int = 5,
) -> Report:
    """Each trial has its own data, and its own values for the scalars that are not `given`. Stops at a mismatch."""
    compiled, elements, exact = CompiledKernel(original, c_source), 0, True
    for trial in range(trials):
        sample = make_sample(original, given, seed + trial)
        results = fresh_outputs(original, sample.inputs)
        compiled(**{**sample.inputs, **results})
        for buffer in (buffer for buffer in original.buffers if buffer.name in results):
            expected, found = sample.outputs[buffer.name], results[buffer.name]
            wrong = differs(expected, found)
            elements, exact = elements + wrong.size, exact and not wrong.any()
            if wrong.any() and (coarsest := _rounding_type(original, buffer, mode)):
                wrong &= ~_is_rounding(original, buffer, sample, found, coarsest, mode)
            if wrong.any():
                at = tuple(map(int, np.argwhere(wrong)[0]))
                scalars = {scalar.data: sample.inputs[scalar.data] for scalar in original.scalars}
                values = expected[at].item(), found[at].item()
                mismatch = Mismatch(buffer.name, at, *values, int(wrong.sum()), scalars, seed + trial)
                return Report(trial + 1, elements, exact, mismatch)
    return Report(trials, elements, exact)


def differs(expected: Array, found: Array) -> Array:
    """In their bits, except that all NaNs count as one value."""
    bits = f"u{expected.itemsize}"
    return np.asarray((expected.view(bits) != found.view(bits)) & ((expected == expected) | (found == found)))


def _rounding_type(kernel: Kernel, buffer: Buffer, mode: FloatMode) -> Type | None:
    """The coarsest type in which the mode lets anything behind the buffer round differently, if there is one."""
    values = [node for node in influences(kernel, [buffer]) if isinstance(node, Value) and node.type.is_float]
    free = {"strict": LIBRARY, "contract": (*LIBRARY, "mul", "div")}.get(mode)
    if not any(value.args and (free is None or value.op in free) for value in values):
        return None
    return max((value.type for value in values), key=_epsilon)


def _epsilon(type_: Type) -> float:
    return float(np.spacing(np.ones((), dtype(type_))))


def _is_rounding(
    kernel: Kernel, buffer: Buffer, sample: Sample, found: Array, coarsest: Type, mode: FloatMode
) -> Array:
    """Where a difference is small beside the buffer's typical element, or beside what nudging the inputs does."""
    expected = sample.outputs[buffer.name].astype(np.float64)
    finite, slack = np.isfinite(expected), np.zeros(expected.shape)
    excused = ~differs(sample.outputs[buffer.name], found) | (~finite if mode == "fast" else False)
    with np.errstate(all="ignore"):
        error = np.abs(found.astype(np.float64) - expected)
        if buffer.type.is_float and finite.any():
            slack += _ROUNDINGS[coarsest.bits] * _epsilon(coarsest) * (np.abs(expected) + _typical(expected[finite]))
        for seed in range(_NUDGES):
            if (excused | (error < slack)).all():
                break
            with suppress(KernelError):
                nudged = run_interpreter(kernel, _nudged(kernel, sample.inputs, seed))[buffer.name]
                slack += np.nan_to_num(4 * np.abs(nudged.astype(np.float64) - expected))
        return np.asarray(excused | (error < slack))


def _typical(numbers: Array) -> float:
    """The magnitude that cancelling terms may have had: high, but not swayed by a few outliers."""
    return max(float(np.quantile(np.abs(numbers), 0.9)), float(np.finfo(np.float64).tiny))


def _nudged(kernel: Kernel, inputs: Mapping[str, Any], seed: int) -> dict[str, Any]:
    rng, result = np.random.default_rng(seed), dict(inputs)
    for buffer in (buffer for buffer in kernel.buffers if buffer.type.is_float):
        array = inputs[buffer.name]
        factors = 1 + _epsilon(buffer.type) * rng.integers(-2, 2, array.shape, endpoint=True)
        result[buffer.name] = (array.astype(np.float64) * factors).astype(array.dtype)
    return result
