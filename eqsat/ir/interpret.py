"""What kernels mean. Iterations that cannot affect one another run side by side, as the lanes of NumPy arrays."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from eqsat.ir.evaluate import Array, compute, dtype
from eqsat.ir.kernel import (
    Assume,
    Block,
    Buffer,
    Declare,
    Effect,
    For,
    If,
    Kernel,
    Load,
    Store,
    While,
    declared,
    name_of,
    read,
    written,
)
from eqsat.ir.rename import rename_apart
from eqsat.ir.source import InputError
from eqsat.ir.values import Value, var

_MOST_LANES = 1 << 16
_MOST_SCRATCH = 1 << 24  # elements, over all lanes


class KernelError(InputError):
    """The kernel did something that the language forbids, such as using a subscript outside its extent."""


def interpret(kernel: Kernel, args: Mapping[str, Any]) -> None:
    """Run the kernel on a C-contiguous array for each buffer and a number for each scalar, in place."""
    lanes = _Lanes(1)
    for scalar in kernel.scalars:
        lanes[scalar] = np.asarray(args[scalar.data], dtype(scalar.type))
    memory = {buffer: args[buffer.name].reshape(-1) for buffer in kernel.buffers}
    _Interpreter(memory).block(rename_apart(kernel).body, lanes)  # lanes remember values by name


class _Lanes(MutableMapping[Value, Array]):
    """The values that some instances have computed. Lane k continues lane `origin[k]` of the parent."""

    def __init__(self, count: int, parent: _Lanes | None = None, origin: Array | None = None) -> None:
        self.count, self.parent, self.origin = count, parent, origin
        self.own: dict[Value, Array] = {}

    def __getitem__(self, value: Value) -> Array:
        if value not in self.own and self.parent is not None:
            array = self.parent[value]
            self.own[value] = array[self.origin] if array.ndim and self.origin is not None else array
        return self.own[value]

    def __contains__(self, value: object) -> bool:
        return value in self.own or (self.parent is not None and value in self.parent)

    def __setitem__(self, value: Value, array: Array) -> None:
        self.own[value] = array

    def __delitem__(self, value: Value) -> None:
        del self.own[value]

    def __iter__(self) -> Iterator[Value]:
        return iter(self.own)

    def __len__(self) -> int:
        return len(self.own)

    def each(self, value: Value) -> Array:
        return np.broadcast_to(compute(value, self), (self.count,))

    def where(self, mask: Array) -> _Lanes:
        if mask.all():
            return _Lanes(self.count, self)
        origin = np.flatnonzero(mask)
        return _Lanes(len(origin), self, origin)


class _Interpreter:
    def __init__(self, memory: dict[Buffer, Array]) -> None:
        self.memory = memory
        self.filled: dict[Buffer, Array] = {}  # which elements of scratch memory have been written
        self.logs: list[dict[Buffer, list[Array]]] = []  # the addresses stored to, for each loop run on trial

    def block(self, block: Block, lanes: _Lanes) -> None:
        for effect in block if lanes.count else ():
            self.effect(effect, lanes)

    def effect(self, effect: Effect, lanes: _Lanes) -> None:
        match effect:
            case Declare(buffer):
                size = int(compute(buffer.size, lanes))
                self.memory[buffer] = np.zeros(size * lanes.count, dtype(buffer.type))
                self.filled[buffer] = np.zeros(size * lanes.count, bool)
                lanes[_base(buffer)] = np.arange(lanes.count) * size
            case Load(result, buffer, _, guard):
                wanted = lanes.each(guard)
                addresses = self.addresses(effect, lanes.where(wanted))
                if buffer in self.filled and not self.filled[buffer][addresses].all():
                    raise KernelError(f"{name_of(buffer)} is read before it is written", effect.place)
                lanes[result] = np.zeros(lanes.count, dtype(buffer.type))
                lanes[result][wanted] = self.memory[buffer][addresses]
            case Store(buffer, _, value):
                addresses = self.addresses(effect, lanes)
                self.memory[buffer][addresses] = lanes.each(value)
                if buffer in self.filled:
                    self.filled[buffer][addresses] = True
                for log in self.logs:
                    log.get(buffer, []).append(addresses)
            case Assume(condition):
                if not lanes.each(condition).all():
                    raise KernelError("this assumption does not hold", effect.place)
            case If(condition, body, otherwise):
                taken = lanes.each(condition)
                self.block(body, lanes.where(taken))
                self.block(otherwise, lanes.where(~taken))
            case While():
                self.repeat(effect, lanes)
            case For():
                self.loop(effect, lanes)

    def addresses(self, access: Load | Store, lanes: _Lanes) -> Array:
        buffer, offset = access.buffer, np.zeros(lanes.count, np.int64)
        for subscript, extent in zip(access.subscripts, buffer.extents(access.subscripts)):
            positions, size = lanes.each(subscript), compute(extent, lanes)
            outside = (positions < 0) | (positions >= size)
            if outside.any():
                cause = f"subscript {positions[outside][0]} of {name_of(buffer)} is outside its extent {size}"
                raise KernelError(cause, access.place)
            offset = offset * size + positions
        return offset if buffer.space == "param" else offset + lanes[_base(buffer)]

    def repeat(self, loop: While, lanes: _Lanes) -> None:
        running = np.arange(lanes.count)
        while len(running):
            current = _Lanes(len(running), lanes, running)
            self.block(loop.head, current)
            staying = current.each(loop.condition)
            self.block(loop.body, current.where(staying))
            running = running[staying]

    def loop(self, loop: For, lanes: _Lanes) -> None:
        trips = np.where(lanes.each(loop.runs), lanes.each(loop.trips), 0)
        scratch = declared(loop.body)
        elements = sum(int(compute(buffer.size, lanes)) for buffer in scratch)
        width = max(1, min(_MOST_LANES, _MOST_SCRATCH // (elements + 1)) // lanes.count)
        if loop.kind != "range":
            self.iterate(loop, lanes, trips, width)
            return
        outputs = written(loop.body) - scratch
        if width > 1 and not outputs & read(loop.body):
            # Nothing reads what the loop writes, so order matters only if an element is written twice. Then
            # running it again in order puts that right.
            self.logs.append({buffer: [np.zeros(0, np.int64)] for buffer in outputs})
            self.iterate(loop, lanes, trips, width)
            stored = [np.sort(np.concatenate(addresses)) for addresses in self.logs.pop().values()]
            if all(np.diff(addresses).all() for addresses in stored):
                return
        self.iterate(loop, lanes, trips, 1)

    def iterate(self, loop: For, lanes: _Lanes, trips: Array, width: int) -> None:
        """Run `width` iterations of every lane at a time."""
        start, most = lanes.each(loop.start), int(trips.max())
        for first in range(0, most, width):
            counts = np.arange(first, min(first + width, most))
            origin, step = np.nonzero(counts < trips[:, None])
            inner = _Lanes(len(origin), lanes, origin)
            inner[loop.variable] = start[origin] + counts[step] * loop.step
            self.block(loop.body, inner)


def _base(buffer: Buffer) -> Value:
    """Stands for where each lane's own copy of a scratch buffer starts."""
    return var(f"{buffer.name}.base")
