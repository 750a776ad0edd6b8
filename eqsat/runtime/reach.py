"""Refuses a call whose arrays are too short for the kernel's loops, where no annotation relates their shapes."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from eqsat.ir.evaluate import Array, compute, dtype
from eqsat.ir.kernel import Access, Block, For, If, Kernel, Load, name_of
from eqsat.ir.source import InputError
from eqsat.ir.types import BOOL, INDEX
from eqsat.ir.values import TRUE, Value, all_of, apply, const, substitute, var, variables
from eqsat.lang.scalars import Number

_MOST_LOOPS = 6  # whose first and last iterations are tried, in every combination
_AT_END = [var(f"at.end.{depth}", BOOL) for depth in range(_MOST_LOOPS)]


class _Visit(NamedTuple):
    access: Access
    happens: Value
    subscript: Value
    extent: Value


class Reach:
    """The accesses on the first and last iterations of loops, as far as the sizes alone decide them."""

    def __init__(self, kernel: Kernel, sizes: list[Value]) -> None:
        self._sizes = sizes
        self._visits = list({visit[1:]: visit for visit in self._walk(kernel.body, TRUE, {})}.values())

    def _walk(self, block: Block, happens: Value, loops: dict[Value, Value]) -> Iterator[_Visit]:
        def are_known(*values: Value) -> bool:
            return {*self._sizes, *loops}.issuperset(variables(*values))

        for effect in block:
            if isinstance(effect, For) and len(loops) < _MOST_LOOPS and are_known(*effect.operands):
                last = apply(
                    "add", effect.start, apply("mul", apply("sub", effect.trips, const(1)), const(effect.step))
                )
                end = substitute(apply("select", _AT_END[len(loops)], last, effect.start), loops)
                runs = all_of([happens, substitute(effect.runs, loops)])
                yield from self._walk(effect.body, runs, loops | {effect.variable: end})
            elif isinstance(effect, If) and are_known(effect.condition):
                for arm, condition in effect.arms:
                    yield from self._walk(arm, all_of([happens, substitute(condition, loops)]), loops)
            elif isinstance(effect, Access) and are_known(guard := effect.guard if isinstance(effect, Load) else TRUE):
                where = all_of([happens, substitute(guard, loops)])
                for subscript, extent in zip(effect.subscripts, effect.buffer.extents(effect.subscripts)):
                    if are_known(subscript, extent):
                        yield _Visit(effect, where, substitute(subscript, loops), extent)

    def check(self, scalars: Mapping[str, Number]) -> None:
        known: dict[Value, Array] = {size: np.asarray(scalars[size.data], dtype(INDEX)) for size in self._sizes}
        known |= {flag: np.arange(2).astype(bool).reshape(2, *[1] * depth) for depth, flag in enumerate(_AT_END)}
        for access, *values in self._visits:
            happens, subscript, extent = (compute(value, known) for value in values)
            if (outside := happens & ((subscript < 0) | (subscript >= extent))).any():
                worst = np.broadcast_to(subscript, outside.shape)[outside].max()
                raise InputError(
                    f"subscript {worst} of {name_of(access.buffer)} is outside its extent {extent}", access.place
                )
