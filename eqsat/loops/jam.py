"""Runs a few iterations of an independent loop side by side, as lanes, through the loops and branches of its body.

Each lane does what it did, in the same order, on its own copy of each variable. Only the interleaving of lanes
changes, which independence allows. So a reduction keeps its order, and floats stay the same bit for bit.
"""

from collections.abc import Callable, Collection
from dataclasses import replace

from eqsat.ir.exits import early_exit
from eqsat.ir.kernel import (
    Access,
    Assume,
    Block,
    Buffer,
    Declare,
    Effect,
    For,
    If,
    Load,
    Store,
    declared,
    walk,
    written,
)
from eqsat.ir.values import ZERO, Value, const, postorder, row_major
from eqsat.loops.nests import defined, is_lane_loop, loops_in, uses


def jammed(
    body: Block, lane: Value, count: Value, most: int, enter: Callable[[For], bool], *, branches: bool = True
) -> Block:
    """The body for each `lane` below `count`, which is at most `most`.

    Lanes pass together through the loops that `enter` accepts, and the branches around those. With `branches`, they
    pass through the others too.
    """
    jam = _Jam(For("range", lane, ZERO, count, 1, ()), most, enter, branches)
    jam.are_adjacent = all(jam.enters(each) and not is_lane_loop(each) for each in loops_in(body))
    body = jam.with_copies(body, declared(body))
    jam.stored = written(body)
    return jam.block(body)


class Jam:
    """Turns runs of a body into loops like `lanes`, which has at most `most` iterations."""

    def __init__(self, lanes: For, most: int) -> None:
        self.lanes, self.most = lanes, most
        self.are_adjacent = False  # whether the lanes' copies of one element lie side by side, as suits a vector
        self.copies: set[Buffer] = set()
        self.reloads: dict[Value, Load] = {}  # how a later run over the lanes gets what an earlier one loaded

    def with_copies(self, block: Block, buffers: Collection[Buffer]) -> Block:
        """Each lane gets its own part of each of the buffers."""
        return tuple(self._with_copies(effect, buffers) for effect in block)

    def _with_copies(self, effect: Effect, buffers: Collection[Buffer]) -> Effect:
        if not (isinstance(effect, Declare | Access) and effect.buffer in buffers):
            return effect.map_blocks(lambda block: self.with_copies(block, buffers))
        copy = replace(effect.buffer, shape=(const(self.most), *effect.buffer.shape), space="local")
        self.copies.add(copy)
        if isinstance(effect, Declare):
            return replace(effect, buffer=copy)
        lane, element = self.lanes.variable, effect.offset
        if self.are_adjacent:
            place = row_major([element, lane], [ZERO, const(self.most)])
        else:
            place = row_major([lane, element], [ZERO, effect.buffer.size])
        return replace(effect, buffer=copy, subscripts=(place,))

    def reloading(self, block: Block) -> Block:
        needed = _variables(block) - defined(block)
        return tuple(load for result, load in self.reloads.items() if result in needed)

    def over_lanes(self, run: list[Effect], later: Block) -> Block:
        """One loop over the lanes. What it loads and `later` uses is kept in an array."""
        if all(isinstance(effect, Assume) for effect in run):
            return ()
        body, arrays, wanted, lane = list(self.reloading(tuple(run))), [], _variables(later), self.lanes.variable
        for effect in run:
            body.append(effect)
            for result in wanted.intersection(effect.results):
                array = Buffer(f"{result.data}.{lane.data}", result.type, (const(self.most),), "local")
                arrays.append(Declare(array))
                body.append(Store(array, (lane,), result))
                self.reloads[result] = Load(result, array, (lane,))
        return (*arrays, replace(self.lanes, body=tuple(body), place=self.lanes.place or run[0].place))


class _Jam(Jam):
    def __init__(self, lanes: For, most: int, enter: Callable[[For], bool], branches: bool) -> None:
        super().__init__(lanes, most)
        self.enter, self.branches = enter, branches
        self.varying = {lanes.variable}  # the variables that differ from lane to lane
        self.stored: set[Buffer] = set()

    def enters(self, loop: For) -> bool:
        """Lanes that went through a loop together could not leave it early."""
        return self.enter(loop) and not early_exit(loop)

    def block(self, block: Block) -> Block:
        result: list[Effect] = []
        run: list[Effect] = []
        reloads = dict(self.reloads)
        for position, effect in enumerate(block):
            uniform = not uses(effect.operands, self.varying)
            if isinstance(effect, Declare) or (
                uniform and isinstance(effect, Load) and effect.buffer not in self.stored
            ):
                result.append(effect)  # ahead of the run, which cannot change it
            elif uniform and self._enters(effect):
                result += self.over_lanes(run, block[position:])
                result.append(effect.map_blocks(self.block))
                run = []
            else:
                run.append(effect)
                self.varying |= defined((effect,))
        result += self.over_lanes(run, ())
        self.reloads = reloads
        return tuple(result)

    def _enters(self, effect: Effect) -> bool:
        if not isinstance(effect, If):
            return isinstance(effect, For) and self.enters(effect)
        loops = loops_in((effect,))
        return bool(loops or written((effect,))) if self.branches else any(map(self.enters, loops))


def _variables(block: Block) -> set[Value]:
    return set(postorder(value for effect in walk(block) for value in effect.operands))
