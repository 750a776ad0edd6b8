"""Checks a kernel's arguments, and infers the sizes that were left out."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from eqsat.ir.evaluate import dtype, evaluate
from eqsat.ir.kernel import MAX_ELEMENTS, Buffer, Kernel
from eqsat.ir.source import InputError
from eqsat.ir.types import INDEX, TYPES, Type
from eqsat.ir.values import Value, variables
from eqsat.lang.scalars import Number, number


def sizes(kernel: Kernel) -> list[str]:
    """The parameters that may be left out."""
    used = set(variables(*(extent for buffer in kernel.buffers for extent in buffer.shape)))
    return [scalar.data for scalar in kernel.scalars if scalar in used and scalar.type is INDEX]


def shape(buffer: Buffer, scalars: Mapping[str, Number]) -> tuple[int, ...]:
    return tuple(int(evaluate(extent, scalars)) for extent in buffer.shape)


def check_assumptions(kernel: Kernel, scalars: Mapping[str, Number]) -> None:
    """Those at the top level that depend on parameters alone."""
    for assumption in kernel.requirements:
        if not evaluate(assumption.condition, scalars):
            values = ", ".join(f"{leaf.data} = {scalars[leaf.data]}" for leaf in variables(assumption.condition))
            raise InputError(f"the assumption {assumption.condition} does not hold for {values}", assumption.place)


def checked_scalars(kernel: Kernel) -> set[str]:
    """Those in extents and assumptions. No other's value can make a call wrong."""
    extents = (extent for buffer in kernel.buffers for extent in buffer.shape)
    return {scalar.data for scalar in variables(*extents, *(each.condition for each in kernel.requirements))}


def check_writable(outputs: Iterable[str], args: Mapping[str, Any]) -> None:
    for name in sorted(outputs):
        if not args[name].flags.writeable:
            raise InputError(f"{name} is read-only or needs gradients, but the kernel writes to it")


def type_of(numpy_type: np.dtype[Any]) -> Type | None:
    return next((each for each in TYPES.values() if each is not INDEX and dtype(each) == numpy_type), None)


def infer_scalars(kernel: Kernel, args: Mapping[str, Any]) -> dict[str, Number]:
    """All the scalars, given an argument for every parameter that is not a size. Checks types and shapes."""
    for buffer in kernel.buffers:
        _check_array(buffer, args[buffer.name])
    scalars = {scalar.data: number(scalar, args[scalar.data]) for scalar in kernel.scalars if scalar.data in args}
    _infer(kernel, args, scalars)
    for buffer in kernel.buffers:
        if (wanted := shape(buffer, scalars)) != args[buffer.name].shape:
            declared = ", ".join(map(repr, buffer.shape))
            raise InputError(f"{buffer.name} has shape {args[buffer.name].shape}, but [{declared}] is {wanted}")
    return scalars


def _check_array(buffer: Buffer, array: Any) -> None:
    name = buffer.name
    if not isinstance(array, np.ndarray):
        raise InputError(f"{name} must be an array, not {type(array).__name__}")
    if array.dtype != dtype(buffer.type):
        raise InputError(f"{name} must have dtype {dtype(buffer.type)}, not {array.dtype}")
    if array.ndim != len(buffer.shape):
        raise InputError(f"{name} must have {len(buffer.shape)} dimension(s), not {array.ndim}")
    if not array.flags.aligned:
        raise InputError(f"{name} must be aligned to the size of its elements: pass a copy")


def _infer(kernel: Kernel, args: Mapping[str, Any], scalars: dict[str, Number]) -> None:
    equations = [pair for buffer in kernel.buffers for pair in zip(buffer.shape, args[buffer.name].shape)]
    equations.sort(key=lambda pair: pair[0].op != "var")
    while missing := [scalar.data for scalar in kernel.scalars if scalar.data not in scalars]:
        for extent, length in equations:
            unknown = [leaf.data for leaf in variables(extent) if leaf.data not in scalars]
            if len(unknown) == 1 and (solution := _solve(extent, length, unknown[0], scalars)) is not None:
                scalars[unknown[0]] = solution
                break
        else:
            raise InputError(f"the shapes do not determine {', '.join(missing)}: pass {missing[0]}=...")


def _solve(extent: Value, length: int, name: str, scalars: Mapping[str, Number]) -> int | None:
    """The one size that gives an extent this length, if the extent grows with it."""

    def at(size: int) -> int:
        return int(evaluate(extent, {**scalars, name: size}))

    if extent.op == "var":
        return length
    limit = 1
    while limit < MAX_ELEMENTS and at(limit) <= length:
        limit *= 2
    size = bisect_left(range(limit), length, key=at)
    return size if at(size) == length != at(size + 1) else None
