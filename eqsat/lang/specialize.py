"""A kernel for fixed values of some of its scalars."""

import math
from collections.abc import Mapping
from dataclasses import replace

from eqsat.ir.kernel import Assume, Kernel, map_values
from eqsat.ir.source import InputError
from eqsat.ir.types import TYPES
from eqsat.ir.values import Value, apply, const, convert, rebuild
from eqsat.lang.scalars import check_scalars


def specialize(kernel: Kernel, values: Mapping[str, int | float]) -> Kernel:
    """The signature stays, extents and all, so that callers need not change. The kernel assumes the values."""
    if not values:
        return kernel
    numbers = check_scalars(kernel, values)
    fixed = {scalar: _constant(scalar, numbers[scalar.data]) for scalar in kernel.scalars if scalar.data in numbers}
    assumptions = [Assume(_is_exactly(scalar, value)) for scalar, value in fixed.items()]
    done = dict(fixed)
    body = map_values(kernel.body, lambda value: rebuild(value, done))
    labels = {rebuild(value, done): label for value, label in kernel.labels.items() if value not in fixed}
    return replace(kernel, body=(*assumptions, *body), labels=labels).following(done.items())


def _constant(scalar: Value, number: int | float) -> Value:
    if math.isnan(number):
        raise InputError(f"{scalar.data} cannot be fixed to nan, which equals nothing")
    from eqsat.ir.evaluate import nearest  # NumPy is slow to import, and most runs fix nothing

    return const(nearest(number, scalar.type) if scalar.type.is_float else number, scalar.type)


def _is_exactly(scalar: Value, value: Value) -> Value:
    if scalar.type.is_float and value.data == 0:  # `==` cannot tell the zeros apart
        scalar, value = (convert("bitcast", each, TYPES[f"u{each.type.bits}"]) for each in (scalar, value))
    return apply("eq", scalar, value)
