"""A kernel's parameters for arrays as they really lie in memory: transposed, strided, or on top of one another.

Each array becomes a view of a buffer, and arrays that overlap view the same one. So the kernel still means what its
text does, nothing is copied, and no two buffers overlap.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np
from numpy.lib.array_utils import byte_bounds

from eqsat.ir.evaluate import Array
from eqsat.ir.kernel import Buffer
from eqsat.ir.source import InputError
from eqsat.ir.values import ZERO, Value, apply, const
from eqsat.lang.interface import Interface
from eqsat.lang.scalars import Number
from eqsat.lang.views import View, axes
from eqsat.runtime.arrays import address_of

_MOST_WORK = 10_000  # for NumPy to tell whether two strided arrays have an element in common


class Layout:
    def __init__(self, plain: Interface, arrays: Mapping[str, Array], outputs: Collection[str], *, fixed: bool) -> None:
        """If the shapes are `fixed`, so are the strides."""
        self.interface = Interface(dict(plain.params), dict(plain.names), plain.untyped, list(plain.unnamed))
        self.scalars: dict[str, Number] = {}  # for the parameters that it adds
        self.starts: dict[str, int] = {}  # how many bytes after its array's first element a buffer starts
        self._arrays, self._is_fixed = arrays, fixed
        self._buffers = {name: param for name, param in plain.params.items() if isinstance(param, Buffer)}
        groups = _overlapping(arrays, outputs)
        # Whether the promise of a `grid`, that its instances are independent, may no longer hold.
        self.is_aliased = len(groups) < len(arrays) or any(_may_repeat(arrays[name]) for name in outputs)
        for group in groups:
            if not self._as_one_array(group):
                self._as_flat_memory(group)
            for name in group[1:]:
                del self.interface.params[name]

    def _as_one_array(self, group: list[str]) -> bool:
        """Where all are the whole of one contiguous array, perhaps with its axes in another order."""
        orders = {name: _order(self._arrays[name]) for name in group}
        dense = [self._arrays[name].transpose(order) for name, order in orders.items()]
        are_alike = len({(address_of(each), each.shape) for each in dense}) == 1
        if not (are_alike and all(each.flags.c_contiguous for each in dense)):
            return False
        first = self._buffers[group[0]]
        shape = tuple(first.shape[at] for at in orders[first.name])
        buffer = self.interface.params[first.name] = replace(first, shape=shape)
        for name, order in orders.items():
            own = axes(len(order))
            view = View(buffer, self._buffers[name].shape, tuple(own[at] for at in order))
            self.interface.names[name] = buffer if view == View.of(buffer) else view
        return True

    def _as_flat_memory(self, group: list[str]) -> None:
        """The buffer ends with the last element, so that no load that is moved out of a branch can leave the memory."""
        first, size = self._buffers[group[0]], self._arrays[group[0]].itemsize
        lows, highs = zip(*(byte_bounds(self._arrays[name]) for name in group))
        buffer = Buffer(first.name, first.type, (self._scalar(f"{first.name}_span", (max(highs) - min(lows)) // size),))
        self.interface.params[first.name] = buffer
        self.starts[first.name] = min(lows) - address_of(self._arrays[first.name])
        for name in group:
            array = self._arrays[name]
            if any(distance % size for distance in (address_of(array) - min(lows), *array.strides)):
                raise InputError(f"{name} is not aligned with the array that it overlaps: pass a copy")
            offset = self._small_or_scalar(f"{name}_start", (address_of(array) - min(lows)) // size)
            for axis, stride, extent in zip(axes(array.ndim), array.strides, array.shape):
                if extent > 1:
                    step = apply("mul", axis, self._small_or_scalar(f"{name}_stride", stride // size))
                    offset = step if offset is ZERO else apply("add", offset, step)
            self.interface.names[name] = View(buffer, self._buffers[name].shape, (offset,))

    def _small_or_scalar(self, stem: str, number: int) -> Value:
        """Vectors need to know of unit strides. One function serves for all others."""
        return const(number) if abs(number) <= 1 else self._scalar(stem, number)

    def _scalar(self, stem: str, number: int) -> Value:
        if self._is_fixed:
            return const(number)
        scalar = self.interface.add_unnamed(stem)
        self.scalars[scalar.data] = number
        return scalar


def _order(array: Array) -> list[int]:
    """The axes from the slowest to the fastest."""
    return sorted(range(array.ndim), key=lambda axis: 0 if array.flags.c_contiguous else -abs(array.strides[axis]))


def _overlapping(arrays: Mapping[str, Array], outputs: Collection[str]) -> list[list[str]]:
    """The arrays in groups, so that one that is written shares memory only within its own."""
    groups = {name: [name] for name in arrays}
    for first, second in combinations(arrays, 2):
        is_open = (first in outputs or second in outputs) and groups[first] is not groups[second]
        if is_open and _share(arrays[first], arrays[second]):
            if arrays[first].dtype != arrays[second].dtype:
                raise InputError(f"{first} and {second} overlap, with different dtypes: pass a copy of the input")
            merged = [name for name in arrays if name in groups[first] + groups[second]]
            groups |= dict.fromkeys(merged, merged)
    return [group for name, group in groups.items() if name == group[0]]


def _share(first: Array, second: Array) -> bool:
    try:
        return bool(np.shares_memory(first, second, max_work=_MOST_WORK))
    except np.exceptions.TooHardError:
        return True


def _may_repeat(array: Array) -> bool:
    """Whether two of its elements may have one address."""
    covered = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape)):
        if extent > 1 and stride < covered:
            return array.size > 0
        covered += stride * (extent - 1)
    return False
