"""The way of a call from Python's arguments to a C function's. Checks run once for each kind of call."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from numbers import Integral
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.lib.array_utils import byte_bounds

from eqsat.codegen.machine import is_half
from eqsat.ir.evaluate import Array, dtype, nearest
from eqsat.ir.kernel import Buffer
from eqsat.ir.source import InputError
from eqsat.ir.values import Value
from eqsat.lang.scalars import Number, number
from eqsat.runtime.arrays import address_of, as_array, glance_for, is_scalar

_MOST_KINDS = 1024  # of call that are remembered


@dataclass(frozen=True)
class Parameters:
    """They go by position or by name. Sizes may be left out, and so may those with defaults."""

    function: str
    names: Sequence[str]
    sizes: Collection[str] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)

    def positional(self, args: Sequence[Any], named: Collection[str]) -> list[str]:
        """The names of the arguments that came without one."""
        for name in named:
            if name not in self.names:
                cause = "was given a stream, but no CUDA arrays" if name == "stream" else f"has no parameter {name}"
                raise InputError(f"{self.function} {cause}")
        rest = [name for name in self.names if name not in named]
        others = [name for name in rest if name not in self.sizes]
        needed = [name for name in others if name not in self.defaults]
        are_sizes = all(isinstance(given, Integral) for name, given in zip(rest, args) if name in self.sizes)
        for names in (rest, others) if are_sizes else (others, rest):
            if len(args) <= len(names) and set(needed) <= set(names[: len(args)]):
                return names[: len(args)]
        given = f"{len(args)} positional argument{'s' * (len(args) != 1)}"
        raise InputError(f"{self.function} needs ({', '.join(needed)}) besides its sizes, but got {given}")


class Compiled(Protocol):
    @property
    def call(self) -> Callable[..., Any]: ...


class Prepared(NamedTuple):
    """What to call for some arguments, and for all of the same types, shapes, strides and overlaps."""

    function: Compiled
    params: Sequence[Buffer | Value]  # of the function. A buffer is the argument of its name
    scalars: Mapping[str, Number]
    checked: Collection[str]  # the scalar arguments whose values must be the same too
    outputs: Collection[str]  # the arrays that are written
    starts: Mapping[str, int] = {}  # how many bytes after its argument's first element a buffer starts


class _Plan(NamedTuple):
    function: Callable[..., Any]
    values: list[Any]  # for each parameter, where every such call has the same
    buffers: list[tuple[int, int, int]]  # the parameter, the argument, and the start
    scalars: list[tuple[int, int, Callable[[Any], Any]]]


class _Kind(NamedTuple):
    """Calls whose arguments look alike at a glance."""

    checked: list[int]
    pairs: list[tuple[int, int, int, int]]  # two arguments, which may overlap if their distance is between the rest
    plans: dict[Hashable, _Plan]


class Dispatcher:
    """`prepare` is given the arguments by name, with each array as NumPy's, and raises `InputError` for bad ones."""

    def __init__(self, parameters: Parameters, prepare: Callable[[dict[str, Any]], Prepared]) -> None:
        self._parameters, self._prepare = parameters, prepare
        self._defaults = tuple(parameters.defaults.values())
        self._kinds: dict[Hashable, _Kind] = {}

    def call(self, args: tuple[Any, ...], named: dict[str, Any], more: tuple[Any, ...] = ()) -> Any:
        """`more` is passed on after the parameters."""
        given = (*args, *named.values(), *self._defaults)
        looks: list[Hashable] = [*named]
        addresses, owners = [], []
        for each in given:
            look: Any = type(each)
            if glance := glance_for(look):
                look, address, owner = glance(each)
                owners.append(owner)
            else:
                address = 0
            looks.append(look)
            addresses.append(address)
        kind = self._kinds.get(key := tuple(looks))
        plan = kind and kind.plans.get(_details(kind, given, addresses))
        function, values, buffers, scalars = plan or self._plan(key, given, addresses, len(args), list(named))
        values = values.copy()
        for slot, position, start in buffers:
            values[slot] = addresses[position] + start
        for slot, position, convert in scalars:
            values[slot] = convert(given[position])
        return function(*values, *more)

    def prepared(self, args: tuple[Any, ...], named: dict[str, Any]) -> Prepared:
        given = (*args, *named.values(), *self._defaults)
        return self._prepare(_arguments(self._positions(given, len(args), list(named)), given))

    def _positions(self, given: Sequence[Any], count: int, named: list[str]) -> dict[str, int]:
        names = [*self._parameters.positional(given[:count], named), *named, *self._parameters.defaults]
        return {name: names.index(name) for name in names}

    def _plan(self, key: Hashable, given: Sequence[Any], addresses: list[int], count: int, named: list[str]) -> _Plan:
        positions = self._positions(given, count, named)
        arguments = _arguments(positions, given)
        prepared = self._prepare(arguments)
        plan = _Plan(prepared.function.call, [0] * len(prepared.params), [], [])
        for slot, param in enumerate(prepared.params):
            if isinstance(param, Buffer):
                plan.buffers.append((slot, positions[param.name], prepared.starts.get(param.name, 0)))
            elif param.data in positions and param.data not in prepared.checked:
                plan.scalars.append(
                    (slot, positions[param.data], _converter(param, type(given[positions[param.data]])))
                )
            else:
                plan.values[slot] = _converter(param, np.generic)(prepared.scalars[param.data])

        arrays = {name: array for name, array in arguments.items() if isinstance(array, np.ndarray) and array.size}
        pairs = [
            (positions[first], positions[second], *_distances(arrays[first], arrays[second]))
            for first, second in combinations(arrays, 2)
            if first in prepared.outputs or second in prepared.outputs
        ]
        checked = [position for name, position in positions.items() if name in prepared.checked]
        if len(self._kinds) >= _MOST_KINDS:
            self._kinds.clear()
        kind = self._kinds.setdefault(key, _Kind(checked, pairs, {}))
        if len(kind.plans) >= _MOST_KINDS:
            kind.plans.clear()
        kind.plans[_details(kind, given, addresses)] = plan
        return plan


def _arguments(positions: Mapping[str, int], given: Sequence[Any]) -> dict[str, Any]:
    return {name: _plain(given[position], name) for name, position in positions.items()}


def _plain(given: Any, name: str) -> Any:
    """An array with no axes is a scalar."""
    array = as_array(given, name)
    return array[()] if isinstance(array, np.ndarray) and not array.ndim else array


def _details(kind: _Kind, given: Sequence[Any], addresses: list[int]) -> Hashable:
    """What a glance does not show."""
    details: list[Hashable] = []
    for position in kind.checked:
        each = given[position]
        details.append(each if type(each) is int else repr(_plain(each, "")))  # -0.0 is not 0.0
    for first, second, least, most in kind.pairs:
        if least < (distance := addresses[second] - addresses[first]) < most:
            details.append((first, second, distance))
    return tuple(details)


def _distances(first: Array, second: Array) -> tuple[int, int]:
    (low, high), (other_low, other_high) = byte_bounds(first), byte_bounds(second)
    distance = address_of(second) - address_of(first)
    return low - other_high + distance, high - other_low + distance


def _converter(scalar: Value, kind: type) -> Callable[[Any], Any]:
    """From an argument of some Python type to what ctypes takes."""
    type_, least, most = scalar.type, scalar.type.min, scalar.type.max

    def convert(given: Any) -> Any:
        plain = number(scalar, given if is_scalar(kind) else _plain(given, scalar.data))
        return int(np.asarray(nearest(plain, type_), dtype(type_)).view(np.uint16)) if is_half(type_) else plain

    if type_.is_float:
        return convert if is_half(type_) or not is_scalar(kind) else float
    return (lambda given: given if least <= given <= most else convert(given)) if kind in (int, bool) else convert
