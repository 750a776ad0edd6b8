"""Seeded arguments on which a kernel runs without error."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from eqsat.codegen.launch import required
from eqsat.ir.evaluate import Array, dtype, nearest
from eqsat.ir.interpret import KernelError, interpret
from eqsat.ir.kernel import Assume, For, Kernel, Load, Store, While, operands, walk, written
from eqsat.ir.source import InputError
from eqsat.ir.types import BOOL, INDEX, Type
from eqsat.ir.values import Value, apply, const
from eqsat.lang.expression import suggestion
from eqsat.runtime.arguments import Number, check_assumptions, number, shape
from eqsat.runtime.dataflow import Node, influences
from eqsat.saturate.oracle import RangeOracle

_OFFSETS = (0, 1, 1, 2, 3, 5, 8, 13, 17, 32, 67)  # above the least allowed: split loops go wrong at tiny, odd sizes
_ROOMY = 1 << 18  # elements in all, beyond which smaller sizes are tried first
_MAX_ELEMENTS = 1 << 28
_DRAWS = 200
_RUNS = 40


@dataclass(frozen=True)
class Sample:
    inputs: dict[str, Any]  # an array for each buffer and a number for each scalar
    outputs: dict[str, Array]  # the buffers that the kernel writes, as the interpreter leaves them


def make_inputs(kernel: Kernel, given: Mapping[str, Number] | None = None, seed: int = 0) -> dict[str, Any]:
    """An argument for every parameter, by name. Scalars that are not `given` meet the assumptions."""
    return make_sample(kernel, given, seed).inputs


def make_sample(kernel: Kernel, given: Mapping[str, Number] | None = None, seed: int = 0) -> Sample:
    """Outputs are filled too, so that a missing or a stray store shows.

    Raises `KernelError` if the kernel has an error that other data would not avoid.
    """
    rng, fixed, steering = np.random.default_rng(seed), check_scalars(kernel, given or {}), _steering(kernel)
    is_open, is_steered = len(fixed) < len(kernel.scalars), not steering.isdisjoint(kernel.buffers)
    problem, runs = None, 0
    for draw in range(_DRAWS if is_open else 1):
        scalars = _draw_scalars(kernel, fixed, steering, rng, _OFFSETS[: max(3, len(_OFFSETS) - draw // 4)])
        try:
            check_assumptions(kernel, scalars)
            shapes = _shapes(kernel, scalars, _ROOMY if is_open and draw < _DRAWS // 4 else _MAX_ELEMENTS)
        except InputError as error:
            problem = problem if runs else error
            continue
        for limit, distinct in product(_limits(shapes), (False, True)) if is_steered else [(1, False)]:
            inputs: dict[str, Any] = dict(scalars)
            for buffer in kernel.buffers:
                fill = _distinct if distinct and buffer in steering and buffer.type.is_integer else _fill
                inputs[buffer.name] = fill(buffer.type, shapes[buffer.name], limit if buffer in steering else None, rng)
            try:
                return Sample(inputs, run_interpreter(kernel, inputs))
            except KernelError as error:
                where = ", ".join([f"seed {seed}", *(f"{name}={value}" for name, value in scalars.items())])
                problem, runs = KernelError(f"{error.cause} ({where})", error.place), runs + 1
        # Few authors say that their buffers are not empty.
        if runs >= _RUNS or (not is_steered and all(map(math.prod, shapes.values()))):
            break
    assert problem
    if runs:
        raise problem
    advice = "; no other inputs that were tried do better, so give the scalars' values" if is_open else ""
    raise InputError(problem.cause + advice, problem.place)


def run_interpreter(kernel: Kernel, inputs: Mapping[str, Any]) -> dict[str, Array]:
    """The buffers that the kernel writes. `inputs` is left as it was."""
    outputs = fresh_outputs(kernel, inputs)
    interpret(kernel, {**inputs, **outputs})
    return outputs


def fresh_outputs(kernel: Kernel, inputs: Mapping[str, Any]) -> dict[str, Array]:
    changed = written(kernel.body)
    return {buffer.name: inputs[buffer.name].copy() for buffer in kernel.buffers if buffer in changed}


def check_scalars(kernel: Kernel, given: Mapping[str, Number]) -> dict[str, Number]:
    scalars = {scalar.data: scalar for scalar in kernel.scalars}
    for name in given:
        if name not in scalars:
            raise InputError(f"{kernel.name} has no scalar parameter {name}{suggestion(name, scalars)}")
    return {name: number(scalars[name], value) for name, value in given.items()}


def _steering(kernel: Kernel) -> set[Node]:
    """All that decides subscripts, trip counts and assumptions, and so cannot take just any value."""
    roots = [extent for buffer in kernel.buffers for extent in buffer.shape]
    for effect in walk(kernel.body):
        if isinstance(effect, Load | Store):
            roots += effect.subscripts
        elif isinstance(effect, For | While | Assume):
            roots += operands(effect)
    return influences(kernel, roots)


def _draw_scalars(
    kernel: Kernel, fixed: dict[str, Number], steering: set[Node], rng: np.random.Generator, offsets: tuple[int, ...]
) -> dict[str, Number]:
    """One at a time, each from what the assumptions leave once those before it are chosen."""
    scalars = dict(fixed)
    oracle = RangeOracle().given(required(kernel))
    for scalar in sorted(kernel.scalars, key=lambda scalar: scalar.data not in fixed):
        type_ = scalar.type
        if type_.is_float:
            scalars.setdefault(scalar.data, nearest(rng.uniform(-1, 1) * rng.choice([1, 1, 4, 100]), type_))
        elif type_ is BOOL or (type_ is not INDEX and scalar not in steering):
            scalars.setdefault(scalar.data, int(_fill(type_, (), None, rng)))
        else:
            scalars.setdefault(scalar.data, _draw_integer(scalar, oracle, int(rng.choice(offsets))))
            oracle = oracle.given(apply("eq", scalar, const(scalars[scalar.data], type_)))
    return scalars


def _draw_integer(scalar: Value, oracle: RangeOracle, offset: int) -> int:
    lo, hi = oracle.bounds(scalar)
    least = max(lo, min(0, hi - offset))
    wanted = least + offset % (max(hi - least, 0) + 1)
    return oracle.given(apply("le", const(wanted, scalar.type), scalar)).bounds(scalar)[0]  # steps to a multiple


def _shapes(kernel: Kernel, scalars: Mapping[str, Number], most: int) -> dict[str, tuple[int, ...]]:
    shapes = {buffer.name: shape(buffer, scalars) for buffer in kernel.buffers}
    for name, extents in shapes.items():
        if min(extents, default=0) < 0:
            raise InputError(f"{name} would have the shape {extents}")
    if (total := sum(map(math.prod, shapes.values()))) > most:
        raise InputError(f"the buffers would hold {total:,} elements, which is too many to interpret")
    return shapes


def _limits(shapes: Mapping[str, tuple[int, ...]]) -> list[int]:
    """Ever smaller bounds for the data that steers the kernel."""
    extents = {extent for each in shapes.values() for extent in each if extent}
    return sorted({*extents, *(extent // 2 for extent in extents), 2, 1} - {0}, reverse=True)


def _distinct(type_: Type, extents: tuple[int, ...], limit: int | None, rng: np.random.Generator) -> Array:
    """Integers below the limit, with no two the same if there is room, as a scatter without a race needs."""
    count, limit = math.prod(extents), min(limit or type_.max, type_.max)
    return np.asarray(rng.choice(limit, count, replace=count > limit).astype(dtype(type_)).reshape(extents))


def _fill(type_: Type, extents: tuple[int, ...], limit: int | None, rng: np.random.Generator) -> Array:
    """Any integers, or floats from -1 to 1. With a `limit`, integers from 0 to below it, or floats no larger."""
    if type_.is_float:
        return np.asarray(rng.uniform(0 if limit == 1 else -1, 1, extents)).astype(dtype(type_))
    lo, hi = (type_.min, type_.max) if limit is None else (0, min(limit - 1, type_.max))
    return np.asarray(rng.integers(lo, hi, extents, dtype(type_), endpoint=True))
