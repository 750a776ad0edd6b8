"""What values mean, on NumPy arrays. Everything else in the project is checked against this."""

import math
from collections.abc import Mapping, MutableMapping, Sequence
from fractions import Fraction
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from eqsat.ir import exact
from eqsat.ir.ops import DECLARED, LIBRARY, OPS
from eqsat.ir.source import InputError
from eqsat.ir.types import BF16, BOOL, F32, F64, INDEX, Type, is_odd
from eqsat.ir.values import Value, postorder

Array = NDArray[Any]
_IRREGULAR: dict[Type, np.dtype[Any]] = {BOOL: np.dtype(bool), BF16: np.dtype(ml_dtypes.bfloat16)}


@cache
def dtype(type_: Type) -> np.dtype[Any]:
    """An integer of a width that NumPy lacks is Python's own, and a declared type is a handle."""
    if type_ in _IRREGULAR:
        return _IRREGULAR[type_]
    if is_odd(type_):
        return np.dtype(object)
    return np.dtype(np.uint64 if type_.kind == "opaque" else f"{type_.name[0]}{type_.bits // 8}")


def evaluate(root: Value, points: Mapping[str, Any]) -> Array:
    """The value, given a number or an array for each variable. Arrays broadcast."""
    leaves = [value for value in postorder([root]) if value.op == "var"]
    return compute(root, {leaf: np.asarray(points[leaf.data], dtype(leaf.type)) for leaf in leaves})


def compute(root: Value, known: MutableMapping[Value, Array]) -> Array:
    """The value, given its variables in `known`, to which every intermediate result is added."""
    with np.errstate(all="ignore"):
        for value in postorder([root], known):
            if value.op == "const":
                known[value] = np.asarray(value.data, dtype(value.type))
            else:
                known[value] = _operate(value.op, value.type, value.args[-1].type, [known[arg] for arg in value.args])
    return known[root]


def fold(op: str, type_: Type, operand_type: Type, numbers: Sequence[float]) -> Any:
    """One operation on Python numbers, which all have `operand_type`."""
    with np.errstate(all="ignore"):
        result = _operate(op, type_, operand_type, [np.asarray(number, dtype(operand_type)) for number in numbers])
    return float(result) if type_.is_float else int(result)


def _operate(op: str, type_: Type, operand_type: Type, args: list[Array]) -> Array:
    if op in DECLARED:
        result = _declared(op, args)
    elif op != "select" and (is_odd(type_) or is_odd(operand_type)):
        result = np.frompyfunc(lambda *numbers: int(exact.operate(op, type_, numbers)), len(args), 1)(*args)
    elif op == "cast":
        result = _cast(args[0], operand_type, type_)
    elif op == "bitcast":
        result = args[0].view(dtype(type_))
    elif op in ("fma", "fused"):
        result = _fma(args, type_)
    elif op == "select":
        result = np.where(*args)
    else:
        meaning = OPS[op].array
        assert meaning
        result = meaning(np, *(arg.astype(np.float32) if op in LIBRARY and type_.bits == 16 else arg for arg in args))
    return np.asarray(result).astype(dtype(type_), copy=False)


def _declared(op: str, args: list[Array]) -> Array:
    declared = DECLARED[op]
    if declared.body is None:
        raise InputError(f"{declared.name} has no body, so there is no telling what it computes: give it one")
    return np.broadcast_arrays(compute(declared.body, declared.bound(args)), *args)[0].copy()


def _cast(x: Array, source: Type, target: Type) -> Array:
    if target is BOOL:
        return np.asarray(x != 0)
    if source.is_float and not target.is_float:
        wide = x.astype(np.float64)
        inside = np.where((wide > target.min) & (wide < target.max + 1.0), wide, 0).astype(dtype(target))
        low, high = (np.asarray(limit, dtype(target)) for limit in (target.min, target.max))
        return np.where(wide >= target.max + 1.0, high, np.where(wide <= target.min, low, inside))
    if target.is_float and target.bits == 16:
        if source.bits == 64 and source is not F64:
            low_half = x & np.asarray(0xFFFFFFFF, x.dtype)
            x = _sum_rounded_to_odd((x - low_half).astype(np.float64), low_half.astype(np.float64))
        return _narrow(x.astype(np.float64), target)
    return (x.astype(np.float32) if source is BF16 else x).astype(dtype(target))


def _to_odd(rounded: Array, error: Array) -> Array:
    """Of the two neighbours of an inexact result, the odd one. Rounding that to fewer bits is rounding just once."""
    even = rounded.view(f"u{rounded.itemsize}") % 2 == 0
    toward = np.where(error > 0, np.inf, -np.inf).astype(rounded.dtype)
    return np.where(even & np.isfinite(rounded) & (error != 0), np.nextafter(rounded, toward), rounded)


def _sum_rounded_to_odd(a: Array, b: Array) -> Array:
    total = np.asarray(a + b)
    b_part = total - a
    return _to_odd(total, (a - (total - b_part)) + (b - b_part))


def _narrow(wide: Array, target: Type) -> Array:
    single = np.asarray(wide).astype(np.float32)
    return single if target is F32 else _to_odd(single, wide - single).astype(dtype(target))


def _fma(args: list[Array], type_: Type) -> Array:
    a, b, c = (arg.astype(np.float64) for arg in args)
    if type_ is F64:
        return np.asarray(np.vectorize(_fma_exactly, otypes=[np.float64])(a, b, c))
    return _narrow(_sum_rounded_to_odd(a * b, c), type_)  # the product is exact in f64


def _fma_exactly(a: float, b: float, c: float) -> float:
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    total = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        return float(total)
    except OverflowError:
        return math.inf if total > 0 else -math.inf


def nearest(number: float, type_: Type) -> float:
    """The value of a float type that is nearest to a Python number."""
    source = INDEX if isinstance(number, int) and INDEX.min <= number <= INDEX.max else F64
    return float(fold("cast", type_, source, [number]))
