"""What kernels mean. Iterations that cannot affect one another run side by side, as the lanes of NumPy arrays."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, assert_never

import numpy as np

from eqsat.ir.evaluate import Array, compute, dtype
from eqsat.ir.exits import early_exit
from eqsat.ir.kernel import (
    WARP_SIZE,
    Access,
    Assume,
    Atomic,
    Barrier,
    Block,
    Buffer,
    Declare,
    Effect,
    For,
    If,
    Kernel,
    Load,
    Lowered,
    Opaque,
    Print,
    Store,
    Warp,
    While,
    all_operands,
    declared,
    has_barrier,
    has_output,
    name_of,
    read,
    walk,
    written,
)
from eqsat.ir.lanes import LaneMap, Lanes, extents, has_tiles
from eqsat.ir.printing import printed
from eqsat.ir.races import Watch
from eqsat.ir.rename import rename_apart
from eqsat.ir.source import InputError, Place
from eqsat.ir.teamwork import Meeting, Warps, update_in_turn
from eqsat.ir.values import Value, var, variables
from eqsat.ir.warps import REDUCTIONS, source, steps

_MOST_LANES = 1 << 16
_USUAL_THREADS = 256
_LANES_A_PASS = 4096  # that take NumPy about as long as calling it does
_MOST_SCRATCH = 1 << 24  # elements, over all lanes
_BLOCK, _THREAD, _LANE = var("own.block"), var("own.thread"), var("own.lane")  # where each lane is, inside `threads`
FOUND = "atomic.found"  # the name under which `Noise` sees the element that an atomic updates


class Noise(Protocol):
    def __call__(self, value: Value, result: Array, operands: list[Array]) -> Array:
        """From a value, what it came to, and what its operands came to, to the result to go on with."""

    def order(self, count: int) -> Array:
        """In which so many lanes are to make an atomic update."""


class KernelError(InputError):
    """The kernel did something that the language forbids, such as using a subscript outside its extent."""

    def __init__(self, cause: str, place: Place | None = None, culprits: tuple[Value, ...] = ()) -> None:
        super().__init__(cause, place)
        self.culprits = culprits  # the subscripts or the condition at fault, as `rename_apart` names them


class TooLong(Exception):
    """The loops took more passes than they were given."""


@dataclass(frozen=True)
class Run:
    stored: Mapping[str, Array]  # for each buffer that the kernel writes, which of its elements it did
    passes: float  # through the bodies of loops. Iterations that run side by side count by the time that they take


def interpret(
    kernel: Kernel,
    args: Mapping[str, Any],
    output: Callable[[str], object] = lambda _: None,
    most_passes: float = math.inf,
    noise: Noise | None = None,
) -> Run:
    """Run the kernel on a C-contiguous array for each buffer and a number for each scalar, in place.

    `output` gets the text of each print. Every barrier must be one that all threads reach. What `noise` leads to is
    not the kernel's fault, so then nothing is an error: subscripts are clamped, and a `while` that is too long ends.
    """
    lanes = _Lanes(1)
    lanes.noise = noise
    for scalar in kernel.scalars:
        lanes[scalar] = np.asarray(args[scalar.data], dtype(scalar.type))
    memory = {buffer: args[buffer.name].reshape(-1) for buffer in kernel.buffers}
    body = rename_apart(kernel).body  # lanes remember values by name
    machine = _Interpreter(memory, LaneMap(body) if has_tiles(body) else None, output, most_passes, noise is None)
    machine.warp_ops = {effect.op for effect in walk(body) if isinstance(effect, Warp)}
    stored = {buffer: np.zeros(args[buffer.name].shape, bool) for buffer in written(body) & memory.keys()}
    machine.filled |= {buffer: mask.reshape(-1) for buffer, mask in stored.items()}
    machine.block(body, lanes)
    return Run({buffer.name: mask for buffer, mask in stored.items()}, machine.passes)


def is_sequential(loop: For) -> bool:
    """Whether its iterations are sure to run one at a time, which is what makes interpreting slow."""
    carries = (written(loop.body) - declared(loop.body)) & read(loop.body)
    return has_output(loop.body) or (loop.kind == "range" and (bool(carries) or has_barrier(loop.body)))


class _Lanes(MutableMapping[Value, Array]):
    """The values that some instances have computed. Lane k continues lane `origin[k]` of the parent."""

    def __init__(self, count: int, parent: _Lanes | None = None, origin: Array | None = None) -> None:
        self.count, self.parent, self.origin = count, parent, origin
        self.own: dict[Value, Array] = {}
        self.noise: Noise | None = None if parent is None else parent.noise

    def __getitem__(self, value: Value) -> Array:
        if value not in self.own and self.parent is not None:
            array = self.parent[value]
            self.own[value] = array[self.origin] if array.ndim and self.origin is not None else array
        return self.own[value]

    def __contains__(self, value: object) -> bool:
        return value in self.own or (self.parent is not None and value in self.parent)

    def __setitem__(self, value: Value, array: Array) -> None:
        if self.noise and value.args:
            array = self.noise(value, array, [self[arg] for arg in value.args])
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
    def __init__(
        self,
        memory: dict[Buffer, Array],
        tiles: LaneMap | None,
        output: Callable[[str], object],
        most_passes: float,
        checks: bool,
    ) -> None:
        self.memory, self.tiles, self.output, self.checks = memory, tiles, output, checks
        self.passes, self.most_passes = 0.0, most_passes
        self.gathered: dict[Value, Array] = {}  # each loaded tile, for all the lanes that loaded it
        self.watches: dict[Value, Watch] = {}  # by the variable of a parallel loop
        self.running: list[For] = []  # the parallel loops around the current effect
        self.filled: dict[Buffer, Array] = {}  # which elements have been written
        self.logs: list[dict[Buffer, list[Array]]] = []  # the addresses stored to, for each loop run on trial
        self.warp_ops: set[str] = set()  # that the kernel has
        self.warps = Warps()

    def block(self, block: Block, lanes: _Lanes) -> None:
        for effect in block if lanes.count else ():
            if self.tiles and (axes := self.tiles.of_effect(effect)):
                self.tile_effect(effect, lanes, axes, self.tiles)
            else:
                self.effect(effect, lanes)

    def tile_effect(self, effect: Effect, lanes: _Lanes, axes: Lanes, tiles: LaneMap) -> None:
        """Each lane becomes one for every position in the tile."""
        origin, *positions = np.indices((lanes.count, *extents(axes))).reshape(len(axes) + 1, -1)
        inner = _Lanes(len(origin), lanes, origin)
        inner.update(zip(axes, positions))
        for leaf in filter(self.gathered.__contains__, variables(*all_operands((effect,)))):
            inner[leaf] = self.gathered[leaf][inner[_base(leaf.data)], *(inner[axis] for axis in tiles.of(leaf))]
        if isinstance(effect, If):
            self.effect(effect.body[0], inner.where(inner.each(effect.condition)))
        else:
            self.effect(effect, inner)
        if isinstance(effect, Load):
            self.gathered[effect.result] = inner[effect.result].reshape(lanes.count, *extents(axes))
            lanes[_base(effect.result.data)] = np.arange(lanes.count)

    def effect(self, effect: Effect, lanes: _Lanes) -> None:
        match effect:
            case Declare(buffer):
                size = int(compute(buffer.size, lanes))
                self.memory[buffer] = np.zeros(size * lanes.count, dtype(buffer.type))
                self.filled[buffer] = np.zeros(size * lanes.count, bool)
                lanes[_base(buffer.name)] = np.arange(lanes.count) * size
            case Load(result, buffer, _, guard):
                wanted = lanes.each(guard)
                addresses = self.addresses(effect, lanes.where(wanted))
                if self.checks and buffer.space != "param" and not self.filled[buffer][addresses].all():
                    raise KernelError(f"{name_of(buffer)} is read before it is written", effect.place)
                lanes[result] = np.zeros(lanes.count, dtype(buffer.type))
                lanes[result][wanted] = self.memory[buffer][addresses]
            case Store(buffer, _, value):
                addresses = self.addresses(effect, lanes)
                self.memory[buffer][addresses] = lanes.each(value)
                self.filled[buffer][addresses] = True
                for log in self.logs:
                    log.get(buffer, []).append(addresses)
            case Atomic():
                self.atomic(effect, lanes)
            case Warp():
                self.warp(effect, lanes)
            case Assume(condition):
                if self.checks and not lanes.each(condition).all():
                    raise KernelError("this assumption does not hold", effect.place, (condition,))
            case Print(values=values):
                columns = [lanes.each(value).tolist() for value in values]
                for lane in range(lanes.count):
                    self.output(printed(effect, [column[lane] for column in columns]))
            case Barrier():  # the threads run in step, so they have met already
                if self.warps.missed:
                    self.meet(effect, lanes)
                for loop in (loop for loop in self.running if loop.kind == "threads"):
                    self.watches[loop.variable].advance(lanes[_base(loop.variable.data)])
            case If(condition, body, otherwise):
                taken = lanes.each(condition)
                self.block(body, lanes.where(taken))
                self.block(otherwise, lanes.where(~taken))
            case While():
                self.repeat(effect, lanes)
            case For():
                self.loop(effect, lanes)
            case Opaque():
                raise effect.refusal
            case Lowered():
                raise TypeError(effect)
            case _:
                assert_never(effect)

    def atomic(self, atomic: Atomic, lanes: _Lanes) -> None:
        buffer, addresses = atomic.buffer, self.addresses(atomic, lanes)
        if self.checks and buffer.space != "param" and not self.filled[buffer][addresses].all():
            raise KernelError(f"{name_of(buffer)} is read before it is written", atomic.place)
        found, columns = var(FOUND, buffer.type), {value: lanes.each(value) for value in atomic.arguments}
        stored = replace(atomic, result=found).stored

        def update(chosen: Array, old: Array) -> Array:
            some = _Lanes(len(chosen), lanes, chosen)
            some.own = {found: old} | {value: column[chosen] for value, column in columns.items()}
            return some.each(stored)

        order = lanes.noise.order(lanes.count) if lanes.noise else np.arange(lanes.count)
        lanes[atomic.result] = update_in_turn(
            atomic.op, self.memory[buffer], addresses, columns[atomic.value], order, update
        )
        self.filled[buffer][addresses] = True

    def meet(self, effect: Effect, lanes: _Lanes, masks: Array | None = None) -> Meeting:
        meeting = Meeting(_warps(lanes), lanes[_THREAD] % WARP_SIZE)
        if self.checks and (missed := self.warps.meet(effect, meeting, masks)):
            cause = "this waits for threads that pass it by and wait elsewhere: give it a mask of those that come"
            raise KernelError(cause, missed.place)
        return meeting

    def warp(self, warp: Warp, lanes: _Lanes) -> None:
        meeting = self.meet(warp, lanes, masks := lanes.each(warp.mask))
        lanes[_LANE] = meeting.lanes
        group = (1 << warp.width) - 1 << meeting.lanes - meeting.lanes % warp.width
        if self.checks and warp.op in REDUCTIONS and (group & ~(meeting.present & masks)).any():
            raise KernelError(
                f"a warp's {warp.op} needs all {warp.width} of its threads, but some are missing", warp.place
            )
        parts, result = steps(warp)
        for part in parts:
            if part.result and part.op == "ballot":
                lanes[part.result] = meeting.ballot(lanes.each(part.args[0])) & masks
            elif part.result:
                lanes[part.result] = meeting.read(lanes.each(part.args[0]), lanes.each(source(part, _LANE)))
        if warp.result and result:
            lanes[warp.result] = lanes.each(result)

    def addresses(self, access: Access, lanes: _Lanes) -> Array:
        buffer, offset = access.buffer, np.zeros(lanes.count, np.int64)
        for subscript, extent in zip(access.subscripts, buffer.extents(access.subscripts)):
            positions, size = lanes.each(subscript), compute(extent, lanes)
            outside = (positions < 0) | (positions >= size)
            if outside.any():
                if self.checks or not size:
                    cause = f"subscript {positions[outside][0]} of {name_of(buffer)} is outside its extent {size}"
                    raise KernelError(cause, access.place, (subscript,))
                positions = np.clip(positions, 0, size - 1)
            offset = offset * size + positions
        addresses = offset if buffer.space == "param" else offset + lanes[_base(buffer.name)]
        for loop in (loop for loop in self.running if buffer in self.watches[loop.variable].buffers):
            who = [lanes[_base(loop.variable.data)], lanes[loop.variable]]
            if loop.kind == "threads" and "sync" in self.warp_ops:
                who += _warps(lanes), self.warps.epochs(_warps(lanes))
            if rival := self.watches[loop.variable].touch(access, len(self.memory[buffer]), addresses, *who):
                raise KernelError(_race(loop, access, rival), access.place, access.subscripts + rival.subscripts)
        return addresses

    def count_pass(self, lanes: int) -> bool:
        """Whether there was one left."""
        self.passes += 1 + lanes / _LANES_A_PASS
        if self.checks and self.passes > self.most_passes:
            raise TooLong
        return self.passes <= self.most_passes

    def repeat(self, loop: While, lanes: _Lanes) -> None:
        running = np.arange(lanes.count)
        while len(running) and self.count_pass(len(running)):
            current = _Lanes(len(running), lanes, running)
            self.block(loop.head, current)
            staying = current.each(loop.condition)
            self.block(loop.body, current.where(staying))
            running = running[staying]

    def loop(self, loop: For, lanes: _Lanes) -> None:
        trips = np.where(lanes.each(loop.runs), lanes.each(loop.trips), 0)
        scratch = declared(loop.body)
        elements = sum(int(compute(buffer.size, lanes)) for buffer in scratch)
        width = max(1, min(_MOST_LANES, _MOST_SCRATCH // (elements + 1)) // lanes.count // self.breadth(loop.body))
        if loop.kind == "threads" and has_barrier(loop.body):
            width = max(1, int(trips.max()))
        elif is_sequential(loop):
            width = 1
        outputs = written(loop.body) - scratch
        if loop.kind != "range":
            self.watches.setdefault(loop.variable, Watch(outputs if self.checks else set())).start(lanes.count)
            self.running.append(loop)
            self.iterate(loop, lanes, trips, width)
            self.running.pop()
            if _THREAD not in lanes:
                self.warps = Warps()
            return
        if width > 1:
            # Nothing reads what the loop writes, so order matters only if an element is written twice. Then
            # running it again in order puts that right.
            self.logs.append({buffer: [np.zeros(0, np.int64)] for buffer in outputs})
            self.iterate(loop, lanes, trips, width)
            stored = [np.sort(np.concatenate(addresses)) for addresses in self.logs.pop().values()]
            if all(np.diff(addresses).all() for addresses in stored):
                return
        self.iterate(loop, lanes, trips, 1)

    def breadth(self, block: Block) -> int:
        """About how many lanes each one may become in the block, all at once."""
        tile = math.prod(extents(self.tiles.of(*all_operands(block)))) if self.tiles else 1
        return tile * (_USUAL_THREADS if has_barrier(block) else 1)

    def iterate(self, loop: For, lanes: _Lanes, trips: Array, width: int) -> None:
        """Run `width` iterations of every lane at a time."""
        start, most = lanes.each(loop.start), int(trips.max())
        branch = early_exit(loop) if width == 1 else None
        if branch and self.tiles and self.tiles.of(branch.condition):
            branch = None
        for first in range(0, most, width):
            counts = np.arange(first, min(first + width, most))
            origin, step = np.nonzero(counts < trips[:, None])
            self.count_pass(len(origin))
            inner = _Lanes(len(origin), lanes, origin)
            inner[loop.variable] = start[origin] + counts[step] * loop.step
            inner[_base(loop.variable.data)] = origin
            if loop.kind == "threads" and self.warp_ops:
                is_inner = _THREAD in lanes
                inner[_THREAD] = (lanes[_THREAD] * trips if is_inner else start)[origin] + counts[step]
                inner[_BLOCK] = lanes[_BLOCK][origin] if is_inner else origin
            self.block(loop.body, inner)
            if branch:
                trips = trips.copy()
                trips[origin[~inner.each(branch.condition)]] = 0
                if trips.max() <= first + 1:
                    break


def _base(name: str) -> Value:
    """Stands for where each lane finds its own copy of a scratch buffer, its tile, or its run of a loop."""
    return var(f"{name}.base")


def _warps(lanes: _Lanes) -> Array:
    """A number for each lane's warp, which no warp of another block has."""
    return np.asarray(lanes[_BLOCK] << 32 | lanes[_THREAD] // WARP_SIZE)


def _race(loop: For, access: Access, rival: Access) -> str:
    who = "thread" if loop.kind == "threads" else "block"
    this, other = (
        "reads" if not each.writes else "atomically updates" if each.reads else "writes" for each in (access, rival)
    )
    where = f" on line {rival.place.line}" if rival.place and rival is not access else ""
    advice = ", with no barrier between" if loop.kind == "threads" and rival is not access else ""
    return f"a race: one {who} {this} an element of {name_of(access.buffer)} that another {other}{where}{advice}"
