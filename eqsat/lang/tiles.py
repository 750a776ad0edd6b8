"""The operations that make and rearrange tiles, for both readers. `eqsat.ir.lanes` says what a tile is in the IR.

While a kernel is read, a `broadcast` value around each tile says what shape it has. `Tiles.finish` removes them all.
"""

import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, zip_longest
from typing import NamedTuple

from eqsat.ir.kernel import (
    Block,
    Buffer,
    Declare,
    Effect,
    If,
    Kernel,
    Load,
    Store,
    While,
    all_operands,
    map_values,
    name_of,
    walk,
    without,
    written,
)
from eqsat.ir.lanes import LaneMap, Shape, axis_of, lanes_of, shape_of
from eqsat.ir.source import InputError
from eqsat.ir.types import INDEX
from eqsat.ir.values import (
    TRUE,
    ZERO,
    Value,
    apply,
    const,
    convert,
    make,
    postorder,
    rebuild,
    row_major,
    unravel,
    var,
    variables,
)

MAX_LANES, MAX_AXES = 1 << 16, 8
PICK = "pick a lane, as in t[0]"
Moves = Mapping[Value, Value]  # for lane variables, the positions to take instead


def shaped(value: Value, shape: Shape) -> Value:
    return make("broadcast", value.type, (value,), shape) if shape else value


def bare(value: Value) -> Value:
    """For `rebuild`, to remove the shapes."""
    return value.args[0] if value.op == "broadcast" else value


def common_shape(*shapes: Shape) -> Shape:
    columns = [set(column) - {1} for column in zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(column) > 1 for column in columns):
        raise InputError(f"the shapes {' and '.join(str(each) for each in dict.fromkeys(shapes) if each)} do not match")
    return _checked(tuple(max(column, default=1) for column in reversed(columns)))


def _checked(shape: Shape) -> Shape:
    if min(shape, default=1) < 1 or math.prod(shape) > MAX_LANES or len(shape) > MAX_AXES:
        raise InputError(f"a tile has 1 to {MAX_LANES:,} lanes in up to {MAX_AXES} axes, so it cannot be {shape}")
    return shape


class _View(NamedTuple):
    """Other lanes of a tile that was loaded before."""

    source: Value
    copied: Load  # reads them from a copy of the tile, in case its buffer has changed


class Tiles:
    """`reload` is given a load with its operands moved. It loads that here, unless memory may have changed since."""

    def __init__(self, reload: Callable[[Load], Value | None] = lambda _: None) -> None:
        self.used = False
        self._loads: dict[Value, Load] = {}
        self._reload = reload
        self._shapes: dict[Value, Shape] = {}
        self._views: dict[Value, _View] = {}
        self._copied: set[Value] = set()
        self._numbers = count()

    def shape(self, *roots: Value) -> Shape:
        """That of the values together. Raises `InputError` if any operands in them do not broadcast."""
        if not self.used:
            return ()
        shapes = self._shapes
        for value in postorder(roots, shapes, enter=lambda value: value.op != "broadcast"):
            if value.op == "broadcast":
                shapes[value] = value.data
            elif load := self._loads.get(value):
                shapes[value] = self.shape(*load.operands)
            else:
                shapes[value] = (
                    axis.shape if (axis := axis_of(value)) else common_shape(*(shapes[a] for a in value.args))
                )
        return common_shape(*map(shapes.__getitem__, roots))

    def scalar(self, value: Value, advice: str = PICK) -> Value:
        if shape := self.shape(value):
            raise InputError(f"a tile of shape {shape} cannot stand here: {advice}")
        return value

    def loaded(self, load: Load) -> Load:
        """Note each load, and again if its guard changes."""
        self._loads[load.result] = load
        return load

    def stored(self, store: Store, mask: Value = TRUE) -> Effect:
        lanes = self.shape(*store.subscripts, *[mask] * bool(store.subscripts))
        if math.prod(self.shape(shaped(ZERO, lanes), store.value)) > math.prod(lanes):
            where = f"subscripts of shape {lanes}" if lanes else "one element"
            raise InputError(f"a tile of shape {self.shape(store.value)} cannot be stored to {where}")
        if not store.subscripts:
            self.scalar(mask)
        return store if mask is TRUE else If(mask, (store,), place=store.place)

    def sources(self, leaf: Value) -> list[Value] | None:
        """The variables that must be in scope where one of those made here is used. None for any other."""
        if view := self._views.get(leaf):
            return [view.source, *variables(*view.copied.subscripts)]
        return [] if axis_of(leaf) else None

    # Operations

    def arange(self, extent: int) -> Value:
        self.used = True
        return shaped(lanes_of(_checked((extent,)))[0], (extent,))

    def broadcast(self, tile: Value, shape: Shape) -> Value:
        self.used = True
        if common_shape(own := self.shape(tile), _checked(shape)) != shape:
            raise InputError(f"a tile of shape {own} does not broadcast to {shape}")
        return shaped(tile, shape)

    def reshape(self, tile: Value, shape: Shape) -> Value:
        self.used = True
        own = self.shape(tile)
        if shape.count(-1) == 1 and 0 not in shape:
            shape = tuple(math.prod(own) // -math.prod(shape) if extent == -1 else extent for extent in shape)
        if math.prod(_checked(shape)) != math.prod(own):
            raise InputError(f"a tile of shape {own} has {math.prod(own)} lanes, so it cannot be reshaped to {shape}")
        return shaped(self._moved(tile, dict(_unflattened(own, shape))), shape)

    def stack(self, parts: Sequence[Value]) -> Value:
        self.used = True
        shape = _checked((len(parts), *self.shape(*parts)))
        position = lanes_of(shape)[0]

        def among(start: int, stop: int) -> Value:
            if (middle := (start + stop) // 2) == start:
                return parts[start]
            return apply("select", apply("lt", position, const(middle)), among(start, middle), among(middle, stop))

        return shaped(among(0, len(parts)), shape)

    def pick(self, tile: Value, positions: Sequence[Value]) -> Value:
        """`tile[positions]`. One that is known only at run time is clamped, so that the value is total."""
        own = self.shape(tile)
        if len(positions) > len(own):
            raise InputError(f"a tile of shape {own} takes at most {len(own)} subscripts" if own else "this is no tile")
        rest, picked = own[len(positions) :], self.shape(*positions)
        if rest and picked:
            raise InputError(f"where a subscript is a tile, give all {len(own)}")
        moves: dict[Value, Value] = {}
        for lane, extent, position in zip(lanes_of(own), own, positions):
            if not position.type.is_integer:
                raise InputError(f"a subscript must be an integer, not {position.type}")
            if position.op == "const" and not 0 <= position.data < extent:
                raise InputError(f"lane {position.data} is outside the tile's extent {extent}")
            position = convert("cast", position, INDEX)
            clamped = apply("min", apply("max", position, ZERO), const(extent - 1))
            moves |= {lane: position if position.op == "const" else rebuild(clamped, {}, bare)} if extent > 1 else {}
        return make("broadcast", tile.type, (self._moved(tile, moves),), rest or picked)  # even of a scalar

    def _moved(self, tile: Value, moves: Moves) -> Value:
        done = dict(moves)

        def visit(value: Value) -> Value:
            if (load := self._loads.get(value)) is None:
                return bare(value)
            again = load.map_operands(move)
            if again == load.map_operands(lambda operand: rebuild(operand, {}, bare)):
                return value
            if value not in self._views and (result := self._reload(again)):
                return result
            view = self._views.get(value) or _View(value, self._copy(value))
            result = var(f"{name_of(value)}.view{next(self._numbers)}", value.type)
            self._views[result] = _View(view.source, replace(view.copied.map_operands(move), result=result))
            return self.loaded(replace(again, result=result)).result

        def move(value: Value) -> Value:
            return rebuild(value, done, visit)

        return move(tile)

    def _copy(self, tile: Value) -> Load:
        shape = self.shape(*self._loads[tile].operands)
        return Load(tile, Buffer(f"{tile.data}.copy", tile.type, tuple(map(const, shape)), "local"), lanes_of(shape))

    # The end of reading

    def finish(self, kernel: Kernel) -> Kernel:
        if not self.used:
            return kernel
        done: dict[Value, Value] = {}
        body = self._with_copies(self._with_views(kernel.body, set(), written(kernel.body)))
        body = _without_idle_gathers(map_values(body, lambda value: rebuild(value, done, bare)))
        labels = {rebuild(value, done, bare): label for value, label in reversed(list(kernel.labels.items()))}
        return replace(kernel, body=body, labels={value: name for value, name in labels.items() if not axis_of(value)})

    def _with_views(self, block: Block, outer: set[Value], changing: set[Buffer]) -> Block:
        """Each view is loaded before the first effect that uses it. `outer` are the values that are at hand."""
        seen, result = set(outer), list[Effect]()

        def load_views(roots: tuple[Value, ...], recent: Container[Value] = ()) -> None:
            for value in postorder(roots, seen):
                if value in self._views and value not in seen:
                    (source, copied), again = self._views[value], self._loads[value]
                    load = copied if again.buffer in changing and source not in recent else again
                    self._copied.update([source] * (load is copied))
                    load_views(load.operands, recent)
                    result.append(load)
                seen.add(value)

        for effect in block:
            if isinstance(effect, While):  # its condition is no tile, so the tiles in its head can wait for the body
                loads = {each.result: each for each in effect.head if isinstance(each, Load)}
                lanes = LaneMap(effect.head)
                gathers = tuple(load for load in loads.values() if self.shape(load.result) and lanes.of(load.result))
                before, start = set(seen), len(result)
                for load in (load for load in loads.values() if load not in gathers):
                    load_views(load.operands, loads)
                    result.append(load)
                load_views((effect.condition,), loads)
                body = self._with_views(gathers + effect.body, seen, changing)
                result[start:], seen = [replace(effect, head=tuple(result[start:]), body=body)], before
            else:
                is_masked = isinstance(effect, If) and self.shape(effect.condition)
                load_views(tuple(all_operands((effect,))) if is_masked else effect.operands)
                result.append(effect.map_blocks(partial(self._with_views, outer=seen, changing=changing)))
        return tuple(result)

    def _with_copies(self, block: Block) -> Block:
        result: list[Effect] = []
        for effect in block:
            result.append(effect.map_blocks(self._with_copies))
            if isinstance(effect, Load) and effect.result in self._copied:
                copy = self._copy(effect.result)
                result += Declare(copy.buffer), Store(copy.buffer, copy.subscripts, copy.result, place=effect.place)
        return tuple(result)


def _unflattened(old: Shape, new: Shape) -> Iterator[tuple[Value, Value]]:
    """Each lane of the old shape, in those of the new. Axes that hold the same elements are matched up first."""
    olds, news = ([(lane, n) for lane, n in zip(lanes_of(shape), shape) if n > 1] for shape in (old, new))
    while olds:
        these, those = [olds.pop(0)], [news.pop(0)]
        while (size := math.prod(n for _, n in these)) != (other := math.prod(n for _, n in those)):
            (these if size < other else those).append((olds if size < other else news).pop(0))
        position = row_major((lane for lane, _ in those), (const(n) for _, n in those))
        yield from zip((lane for lane, _ in these), unravel(position, [const(n) for _, n in these]))


def _without_idle_gathers(block: Block) -> Block:
    """A tile that was only loaded to be rearranged has been loaded again, and the mask of the second may not fit it."""
    lanes, used, idle = LaneMap(block), set[Value](), set[int]()
    for effect in reversed(list(walk(block))):
        if isinstance(effect, Load) and effect.result not in used and lanes.of(effect.result):
            idle.add(id(effect))
        else:
            used.update(postorder(effect.operands, used))
    return without(block, lambda effect: id(effect) in idle)


def with_shapes(block: Block, lanes: LaneMap, mask: Value = TRUE) -> Block:
    """For the writers: a scatter whose subscripts have lost a lane that its value has gets it back by a broadcast."""
    result: list[Effect] = []
    for effect in block:
        if isinstance(effect, Store) and (needed := lanes.of(mask, *effect.operands)) != lanes.of(
            mask, *effect.subscripts
        ):
            first, *rest = effect.subscripts
            effect = replace(effect, subscripts=(shaped(first, shape_of(needed)), *rest))
        inner = effect.condition if isinstance(effect, If) else TRUE
        result.append(effect.map_blocks(partial(with_shapes, lanes=lanes, mask=inner)))
    return tuple(result)
