"""Runs compiled code against the interpreter, on seeded inputs."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from eqsat.ir.evaluate import Array
from eqsat.ir.freedoms import allows
from eqsat.ir.kernel import Kernel
from eqsat.ir.types import FloatMode
from eqsat.lang.scalars import Number
from eqsat.runtime.inputs import Sample, describe
from eqsat.runtime.native import CompiledKernel
from eqsat.runtime.rounding import allowances, distance
from eqsat.runtime.rounding import differs as differs
from eqsat.runtime.trials import samples

_FLUKES = 0.05  # the share of a buffer that may agree by chance where rounding decides everything
_FENCE = np.arange(8192).astype(np.uint8) | 0x41  # bytes on each side of a buffer, to catch a block's worth of stores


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
        return (
            f"{self.buffer}[{', '.join(map(str, self.element))}] is {self.found!r}, but should be {self.expected!r} "
            f"({describe(self.seed, self.scalars)}; {self.count:,} wrong in all)"
        )


@dataclass(frozen=True)
class Overrun:
    buffer: str
    scalars: Mapping[str, Number]
    seed: int

    def __str__(self) -> str:
        return f"the code writes outside {self.buffer} ({describe(self.seed, self.scalars)})"


@dataclass(frozen=True)
class Crash:
    scalars: Mapping[str, Number]
    seed: int

    def __str__(self) -> str:
        return f"the optimized code crashes or does not end ({describe(self.seed, self.scalars)})"


@dataclass(frozen=True)
class Report:
    trials: int
    elements: int  # compared, over all trials
    exact: bool  # whether all of them had the very same bits
    mismatch: Mismatch | Overrun | Crash | None = None
    unchecked: str | None = None  # why agreement would mean nothing

    @property
    def ok(self) -> bool:
        return self.mismatch is None and self.unchecked is None

    def __str__(self) -> str:
        how = "bit for bit" if self.exact else "to within rounding"
        trials = f"{self.trials} trial{'s' * (self.trials != 1)}"
        if self.unchecked:
            return f"not verified: {self.unchecked} in {trials}"
        return str(self.mismatch or f"{self.elements:,} elements agree {how} in {trials}")


def verify(
    original: Kernel,
    c_source: str,
    mode: FloatMode,
    given: Mapping[str, Number] | None = None,
    seed: int = 0,
    trials: int | None = None,
) -> Report:
    """Each trial has its own data, and its own values for the scalars that are not `given`."""
    return compare(CompiledKernel(original, c_source), mode, samples(original, mode, given or {}, seed, trials))


def compare(compiled: CompiledKernel, mode: FloatMode, inputs: Iterable[Sample]) -> Report:
    """Stops at a mismatch."""
    kernel, trials, elements, exact = compiled.kernel, 0, 0, True
    stored: Counter[str] = Counter()
    finite: Counter[str] = Counter()  # those of the stored elements that should be
    telling: Counter[str] = Counter()  # those of them at which wrong code would have shown
    for sample in inputs:
        trials += 1
        scalars = {scalar.data: sample.inputs[scalar.data] for scalar in kernel.scalars}
        fenced = {buffer.name: _fenced(sample.inputs[buffer.name]) for buffer in kernel.buffers}
        found = {name: array for name, (array, _) in fenced.items()}
        compiled(**scalars, **found)
        for name, (_, fences) in fenced.items():
            if any((fence != _FENCE).any() for fence in fences):
                return Report(trials, elements, False, Overrun(name, scalars, sample.seed))
        with np.errstate(all="ignore"):
            exact = exact and not any(differs(array, found[name]).any() for name, array in sample.outputs.items())
            verdicts = judge(kernel, sample, found, mode)
        for name, (wrong, compared) in verdicts.items():
            if wrong.any():
                at = tuple(map(int, np.argwhere(wrong)[0]))
                values = sample.outputs[name][at].item(), found[name][at].item()
                mismatch = Mismatch(name, at, *values, int(wrong.sum()), scalars, sample.seed)
                return Report(trials, elements, False, mismatch)
            elements += int(compared.sum())
            stored[name] += int(sample.run.stored[name].sum())
            finite[name] += int((np.isfinite(sample.outputs[name]) & sample.run.stored[name]).sum())
            telling[name] += int((compared & sample.run.stored[name]).sum())
    if not stored.total():
        return Report(trials, elements, exact, unchecked="the kernel stores nothing")
    if blind := [name for name in +stored if telling[name] <= _FLUKES * finite[name]]:
        reason = f"nearly all that is stored in {' and '.join(blind)} is NaN, infinite or lost in rounding"
        return Report(trials, elements, exact, unchecked=reason)
    return Report(trials, elements, exact)


def judge(
    kernel: Kernel, sample: Sample, found: Mapping[str, Array], mode: FloatMode
) -> dict[str, tuple[Array, Array]]:
    """For each output, which elements are wrong, and which agree in a way that says something."""
    errors = {name: distance(expected, found[name]) for name, expected in sample.outputs.items()}
    sizes = {name: np.abs(expected.astype(np.float64)) for name, expected in sample.outputs.items()}
    for name, expected in sample.outputs.items():
        if allows(mode, "finite"):
            errors[name][~np.isfinite(sizes[name])] = 0
        if allows(mode, "zeros") or allows(mode, "reassociate"):  # a zero's sign passes to a quotient
            errors[name][(expected == found[name]) | (np.isinf(sizes[name]) & np.isinf(found[name]))] = 0
    for allowed in allowances(kernel, sample, mode):
        if all((errors[name] <= allowed[name]).all() for name in errors):
            break
    return {
        name: (error > allowed[name], np.isfinite(sizes[name]) & ((error == 0) | (allowed[name] < sizes[name])))
        for name, error in errors.items()
    }


def _fenced(array: Array) -> tuple[Array, list[Array]]:
    """A copy, and the bytes before and after it."""
    memory = np.concatenate([_FENCE, array.reshape(-1).view(np.uint8), _FENCE])
    before, inside, after = np.split(memory, [_FENCE.size, -_FENCE.size])
    return inside.view(array.dtype).reshape(array.shape), [before, after]
