"""A case of the GPU check: the forms of one kernel, and calls with what they must leave."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from eqsat.ir.dataflow import values_of
from eqsat.ir.evaluate import Array, dtype
from eqsat.ir.interpret import interpret
from eqsat.ir.kernel import Atomic, Kernel, walk
from eqsat.runtime.arguments import check_assumptions, shape
from eqsat.runtime.data import any_integers
from eqsat.runtime.inputs import fresh_outputs
from eqsat.runtime.rounding import may_round

_PERIOD = 4099  # elements, after which a large input repeats. As a prime it hides no wrong stride


@dataclass(frozen=True)
class Form:
    label: str  # a float mode, or "baseline"
    source: str
    function: str  # on the host. It takes the kernel's parameters, and may take a stream
    is_exact: bool = False


@dataclass(frozen=True)
class Trial:
    args: Mapping[str, Any]  # an array that is too short for its buffer is repeated
    expected: Mapping[str, Array] | None = None  # if not, what the baseline leaves on the device
    printed: str = ""
    is_timed: bool = False


@dataclass(frozen=True)
class Case:
    kernel: Kernel  # as written
    forms: Sequence[Form]  # the last is timed
    trials: Sequence[Trial]
    baseline: str = ""  # what kind of code that is
    text: str = field(default="", repr=False)  # of a kernel that no file has


def is_exact(kernel: Kernel) -> bool:
    """Whether `strict` promises the bits of its results: it calls no math library, and adds no floats atomically."""
    atomics = (effect for effect in walk(kernel.body) if isinstance(effect, Atomic))
    is_unordered = any(atomic.op == "add" and atomic.buffer.type.is_float for atomic in atomics)
    return not is_unordered and not any(may_round(value, "strict") for value in values_of(kernel))


def patterns(kernel: Kernel, scalars: Mapping[str, Any], ranges: Mapping[str, Sequence[float]]) -> dict[str, Any]:
    """The scalars, and what each buffer repeats. Without a range, floats are from -1 to 1, and integers are any."""
    check_assumptions(kernel, scalars)
    rng, args = np.random.default_rng(0), dict(scalars)
    for buffer in kernel.buffers:
        count, type_ = min(_PERIOD, math.prod(shape(buffer, scalars))), buffer.type
        if type_.is_float:
            args[buffer.name] = rng.uniform(*ranges.get(buffer.name, (-1, 1)), count).astype(dtype(type_))
        elif buffer.name in ranges:
            args[buffer.name] = rng.integers(*ranges[buffer.name], count, dtype(type_), endpoint=True)
        else:
            args[buffer.name] = any_integers(type_, (count,), rng)
    return args


def interpreted(kernel: Kernel, args: Mapping[str, Any]) -> Trial:
    whole = {**args, **{buffer.name: np.resize(args[buffer.name], shape(buffer, args)) for buffer in kernel.buffers}}
    outputs, pieces = fresh_outputs(kernel, whole), list[str]()
    interpret(kernel, whole | outputs, pieces.append)
    return Trial(args, outputs, "".join(pieces))
