"""Runs a few iterations of an independent loop side by side, as lanes, through the loops and branches of its body.

Each lane does what it did, in the same order, on its own copy of each variable. Only the interleaving of lanes
changes, which independence allows. So a reduction keeps its order, and floats stay the same bit for bit.
"""

from collections.abc import Callable
from dataclasses import replace

from eqsat.ir.kernel import (
    Assume,
    Block,
    Buffer,
    Declare,
    Effect,
    For,
    If,
    Load,
    Store,
    map_blocks,
    operands,
    walk,
    written,
)
from eqsat.ir.values import ZERO, Value, apply, const, postorder
from eqsat.loops.nests import defined, loops_in, offset, uses


def jammed(body: Block, lane: Value, count: Value, most: int, enter: Callable[[For], bool]) -> Block:
    """The body for each `lane` below `count`, which is at most `most`.

    Lanes pass together through the loops that `enter` accepts.
    """
    own = {each.buffer for each in walk(body) if isinstance(each, Declare)}
    copies = {buffer: Buffer(buffer.name, buffer.type, (const(most), *buffer.shape), "local") for buffer in own}
    jam = _Jam(lane, count, most, enter)
    body = tuple(jam.with_copies(effect, copies) for effect in body)
    jam.stored = written(body)
    return jam.block(body)


class _Jam:
    def __init__(self, lane: Value, count: Value, most: int, enter: Callable[[For], bool]) -> None:
        self.lane, self.count, self.most, self.enter = lane, count, most, enter
        self.varying = {lane}  # the variables that differ from lane to lane
        self.stored: set[Buffer] = set()
        self.reloads: dict[Value, Load] = {}  # how a later run over the lanes gets what an earlier one loaded

    def with_copies(self, effect: Effect, copies: dict[Buffer, Buffer]) -> Effect:
        if isinstance(effect, Declare):
            return replace(effect, buffer=copies[effect.buffer])
        if isinstance(effect, Load | Store) and effect.buffer in copies:
            place = apply("add", apply("mul", self.lane, effect.buffer.size), offset(effect))
            return replace(effect, buffer=copies[effect.buffer], subscripts=(place,))
        return map_blocks(effect, lambda block: tuple(self.with_copies(each, copies) for each in block))

    def block(self, block: Block) -> Block:
        result: list[Effect] = []
        run: list[Effect] = []
        reloads = dict(self.reloads)
        for position, effect in enumerate(block):
            uniform = not uses(operands(effect), self.varying)
            if isinstance(effect, Declare) or (
                uniform and isinstance(effect, Load) and effect.buffer not in self.stored
            ):
                result.append(effect)  # ahead of the run, which cannot change it
            elif uniform and (self.enter(effect) if isinstance(effect, For) else _branches_around_work(effect)):
                result += self.over_lanes(run, block[position:])
                result.append(map_blocks(effect, self.block))
                run = []
            else:
                run.append(effect)
                self.varying |= defined((effect,))
        result += self.over_lanes(run, ())
        self.reloads = reloads
        return tuple(result)

    def over_lanes(self, run: list[Effect], later: Block) -> Block:
        """One loop over the lanes. What it loads and `later` uses is kept in an array."""
        if all(isinstance(effect, Assume) for effect in run):
            return ()
        needed, wanted = _variables(tuple(run)) - defined(tuple(run)), _variables(later)
        body: list[Effect] = [load for result, load in self.reloads.items() if result in needed]
        arrays = []
        for effect in run:
            body.append(effect)
            if isinstance(effect, Load) and effect.result in wanted:
                array = Buffer(f"{effect.result.data}.kept", effect.result.type, (const(self.most),), "local")
                arrays.append(Declare(array))
                body.append(Store(array, (self.lane,), effect.result))
                self.reloads[effect.result] = Load(effect.result, array, (self.lane,))
        return (*arrays, For("range", self.lane, ZERO, self.count, 1, tuple(body), place=run[0].place))


def _branches_around_work(effect: Effect) -> bool:
    return isinstance(effect, If) and bool(loops_in((effect,)) or written((effect,)))


def _variables(block: Block) -> set[Value]:
    return set(postorder(value for effect in walk(block) for value in operands(effect)))
