"""Turns assignments, branches and loops into a skeleton of effects over values that never change."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

from eqsat.ir.kernel import (
    ALL_LANES,
    RESULT,
    WARP_SIZE,
    Atomic,
    AtomicOp,
    Block,
    Buffer,
    Declare,
    Effect,
    For,
    If,
    Kernel,
    Load,
    LoopKind,
    Store,
    Warp,
    WarpOp,
    While,
    name_of,
    spliced,
    stepped,
)
from eqsat.ir.lanes import lanes_of
from eqsat.ir.predicate import with_grids_outermost
from eqsat.ir.rename import rename_apart
from eqsat.ir.source import InputError, Place
from eqsat.ir.types import Type
from eqsat.ir.values import TRUE, ZERO, Value, all_of, apply, conjuncts, const, negation, var
from eqsat.ir.warps import result_type
from eqsat.lang.blocks import Exit, OpenBlock, OpenLoop, OpenRegion, Unset, shape_of_slot
from eqsat.lang.jumps import Jump, choices, closed, structured
from eqsat.lang.literals import Operand, alike
from eqsat.lang.reductions import reduced
from eqsat.lang.tiles import Tiles, shaped

__all__ = ["Builder", "OpenBlock"]


class Builder:
    def __init__(self) -> None:
        self.scope = OpenBlock()
        self.labels: dict[Value, str] = {}
        self._loaded_from: dict[Value, tuple[object, object]] = {}  # the version and the stretch of each load
        self.tiles = Tiles(self._reload)
        self._numbers = count(1)
        self._has_jumps = False

    def kernel(self, name: str, params: Sequence[Buffer | Value], result: Value | None = None) -> Kernel:
        """All that has been built, as a kernel that returns `result`."""
        if result is not None:
            self.tiles.scalar(result)
        kernel = self.tiles.finish(Kernel(name, tuple(params), self.scope.block, self.labels).returning(result))
        return rename_apart(replace(kernel, body=with_grids_outermost(kernel.body))) if self._has_jumps else kernel

    def alike(self, operands: list[Operand]) -> list[Value]:
        """What the paths of a branch give to one name, with one type if they can have it."""
        return alike(operands)

    def carried(self, name: str, value: Value, type_: Type) -> Value:
        """A variable's value at the end of an iteration, as the type that it had at the start."""
        return value

    def unique(self, name: str) -> str:
        return f"{name}.{next(self._numbers)}"

    @contextmanager
    def nested(self, *, loop: bool = False, parallel: bool = False) -> Iterator[OpenBlock]:
        """A loop's earlier iterations may have changed memory, and parallel instances must not share variables."""
        outer = self.scope
        homes = ChainMap() if parallel else outer.homes.new_child()
        contents = ChainMap() if loop else outer.contents.new_child()
        stretch = object() if loop else outer.stretch
        self.scope = OpenBlock([], outer.names.new_child(), homes, outer.versions.new_child(), contents, stretch)
        yield self.scope
        self.scope = outer

    def add(self, effect: Effect) -> None:
        self.scope.add(effect)

    def load(self, buffer: Buffer, subscripts: tuple[Value, ...], place: Place | None = None) -> Value:
        key = self.scope.key(buffer, subscripts)
        if key not in self.scope.contents:
            self.scope.contents[key] = self._add_load(Load(TRUE, buffer, subscripts, place=place))
        return self.scope.contents[key]

    def _add_load(self, load: Load) -> Value:
        load = replace(load, result=var(self.unique(name_of(load.buffer)), load.buffer.type))
        self.add(self.tiles.loaded(load))
        self._loaded_from[load.result] = self.scope.version(load.buffer), self.scope.stretch
        return load.result

    def _reload(self, load: Load) -> Value | None:
        is_current = self._loaded_from[load.result] == (self.scope.version(load.buffer), self.scope.stretch)
        return self._add_load(load) if is_current else None

    def atomic(
        self,
        op: AtomicOp,
        buffer: Buffer,
        subscripts: tuple[Value, ...],
        value: Value,
        expected: Value | None = None,
        place: Place | None = None,
    ) -> Value:
        """Gives what the element held."""
        effect = Atomic(var(self.unique("old"), buffer.type), buffer, subscripts, op, value, expected, place=place)
        self._add_scalar(effect)
        return effect.result

    def warp(
        self, op: WarpOp, *args: Value, mask: Value = ALL_LANES, width: int = WARP_SIZE, place: Place | None = None
    ) -> Value:
        """A `sync` gives zero."""
        type_ = result_type(op, args, width)
        result = var(self.unique(op), type_) if type_ else None
        self._add_scalar(Warp(result, op, args, width, mask, place=place))
        return result or ZERO

    def reduced(self, op: str, tile: Value, axis: int | None) -> Value:
        effects, result = reduced(op, tile, axis, self.tiles, self.unique)
        for effect in effects:
            self.add(effect)
            if isinstance(effect, Load):
                self._loaded_from[effect.result] = self.scope.version(effect.buffer), self.scope.stretch
        return result

    def _add_scalar(self, effect: Effect) -> None:
        for operand in effect.operands:
            self.tiles.scalar(operand)
        self.add(effect)

    def slot(self, name: str, *values: Value) -> Buffer:
        """A new place that can hold any of the values."""
        shape = tuple(map(const, self.tiles.shape(*values)))
        slot = Buffer(self.unique(name), values[0].type, shape, "local" if shape else "variable")
        self.add(Declare(slot))
        return slot

    def fetch(self, slot: Buffer) -> Value:
        return shaped(self.load(slot, lanes_of(shape_of_slot(slot))), shape_of_slot(slot))

    def home(self, name: str, *values: Value) -> Buffer:
        home = self.scope.homes.get(name)
        if home is None or (home.type, shape_of_slot(home)) != (values[0].type, self.tiles.shape(*values)):
            home = self.scope.homes[name] = self.slot(name, *values)
        return home

    def lodge(self, names: list[str]) -> dict[str, Buffer]:
        """Put each name's value in a home, so that it survives control flow."""
        homes = {name: self.home(name, self._held(name)) for name in names}
        self.save(homes)
        return homes

    def save(self, homes: dict[str, Buffer]) -> None:
        for name, home in homes.items():
            value, shape = self.carried(name, self._held(name), home.type), shape_of_slot(home)
            if self.tiles.shape(shaped(value, shape), value) != shape:
                wider = self.tiles.shape(value)
                raise InputError(f"{name} grows to {wider} in the loop: start it as broadcast(..., {wider})")
            self.scope.put(home, value)

    def restore(self, homes: dict[str, Buffer]) -> None:
        self.scope.names.update({name: self.fetch(home) for name, home in homes.items()})

    def _held(self, name: str) -> Value:
        value = self.scope.names[name]
        if isinstance(value, Unset):
            raise InputError(f"{name} {value.reason}")
        assert isinstance(value, Value)
        return value

    def under(self, condition: Value, read: Callable[[], Operand]) -> Operand:
        """What `read` gives, with its effects confined to where `condition` holds."""
        with self.nested() as arm:
            result = read()
        loads = [effect for effect in arm.effects if isinstance(effect, Load) and effect.buffer.shape]
        if len(loads) == len(arm.effects):
            for load in loads:
                implied = load.guard is not TRUE and set(conjuncts(condition)) <= set(conjuncts(load.guard))
                self.add(load if implied else self.tiles.loaded(replace(load, guard=all_of([condition, load.guard]))))
            return result
        self.tiles.scalar(condition, "under a mask, a helper may only compute and load, and nothing may reduce a tile")
        if isinstance(result, int | float):
            self.add(If(condition, arm.block))
            return result
        (result,) = self.alike([result])
        slot = self.slot("result", result)
        chosen, other = (Store(slot, lanes_of(shape_of_slot(slot)), value) for value in (result, const(0, slot.type)))
        self.add(If(condition, (*arm.effects, chosen), (other,)))
        return self.fetch(slot)

    def join(self, condition: Value, taken: OpenBlock, other: OpenBlock, place: Place) -> None:
        """End an `if`. Arms that only assign become selects."""
        if taken.has_left or other.has_left:
            test, left, rest = (condition, taken, other) if taken.has_left else (negation(condition), other, taken)
            self.scope.effects.append(If(test, left.block, place=place))  # nothing that it stores is seen from here
            self.scope.adopt(rest)
            return
        pure = not taken.effects and not other.effects
        merged = {}
        for name in sorted({*taken.assigned, *other.assigned}):
            first, second = taken.names.get(name), other.names.get(name)
            if first is not second and isinstance(first, Operand) and isinstance(second, Operand):
                first, second = self.alike([first, second])
            if first is second and first is not None:
                self.scope.names[name] = first
            elif not (isinstance(first, Value) and isinstance(second, Value) and first.type is second.type):
                self.scope.names[name] = Unset(f"is not set to one type in both arms of the `if` on line {place.line}")
            elif pure:
                self.scope.names[name] = apply("select", condition, first, second)
            else:
                home = merged[name] = self.home(name, first, second)
                taken.put(home, first)
                other.put(home, second)
        if taken.effects:
            self.add(If(condition, taken.block, other.block, place=place))
        elif other.effects:
            self.add(If(negation(condition), other.block, place=place))
        self.restore(merged)

    # Loops and jumps

    @contextmanager
    def counted(
        self,
        name: str,
        start: Value,
        stop: Value,
        step: Value,
        changed: list[str],
        kind: LoopKind = "range",
        place: Place | None = None,
    ) -> Iterator[OpenLoop]:
        """A loop over Python's `range`, whose body assigns the `changed` names. A step of 0 gives no iteration."""
        empty, variable = stepped(var(self.unique(name)), start, stop, step)
        with self._looping(changed if kind == "range" else [], parallel=kind != "range") as loop:
            loop.variable = variable
            yield loop
        self._close(loop, replace(empty, kind=kind, body=empty.body + loop.body.block, place=place))

    @contextmanager
    def repeated(self, changed: list[str], place: Place | None = None) -> Iterator[OpenLoop]:
        """A loop that runs until it is left, whose body assigns the `changed` names."""
        with self._looping(changed) as loop:
            yield loop
        self._close(loop, While(loop.head or (), loop.condition, loop.body.block, place=place))

    @contextmanager
    def _looping(self, changed: list[str], *, parallel: bool = False) -> Iterator[OpenLoop]:
        carried = self.lodge(changed)
        with self.nested(loop=True, parallel=parallel) as body:
            self.restore(carried)
            yield OpenLoop(body, carried)
            if not body.has_left:
                self.save(carried)

    def _close(self, loop: OpenLoop, effect: For | While) -> None:
        for each in closed(effect, loop, loop.body, self.unique):
            self.add(each)
        self.restore(loop.carried)

    def leave_unless(self, loop: OpenLoop, condition: Value, place: Place | None = None) -> None:
        """Before anything but loads, this is the condition of a `while`."""
        body = loop.body
        is_first = self.scope is body and loop.head is None and loop.variable is ZERO
        is_unchanged = is_first and all(self._held(name) is self.fetch(home) for name, home in loop.carried.items())
        if is_unchanged and all(isinstance(effect, Load) for effect in body.effects):
            loop.head, loop.condition = body.block, condition
            body.effects.clear()
            return
        with self.nested() as arm:
            self.leave(loop, place=place)
        self.scope.effects.append(If(negation(condition), arm.block, place=place))

    def leave(self, target: OpenLoop | OpenRegion, value: Operand | None = None, place: Place | None = None) -> None:
        """A `break` out of a loop, or a `return` out of a region."""
        if isinstance(target, OpenLoop):
            self.save(target.carried)
        else:
            self._mark_exit(target, value)
        self._jump(target, place)

    def skip(self, loop: OpenLoop, place: Place | None = None) -> None:
        """A `continue`."""
        self.save(loop.carried)
        self._jump(loop.body, place)

    def _jump(self, label: object, place: Place | None) -> None:
        self._has_jumps = True
        self.add(Jump(label, place=place))

    def _mark_exit(self, region: OpenRegion, value: Operand | None) -> None:
        region.exits.append(Exit(dict(self.scope.names) if region.keeps_names else {}, value))
        self.add(region.exits[-1])

    @contextmanager
    def region(self, *, keeps_names: bool = True) -> Iterator[OpenRegion]:
        """Code that `leave` can end. Unless it `keeps_names`, no variable that it assigns is used afterwards."""
        region = OpenRegion(keeps_names)
        with self.nested() as body:
            yield region
            is_left_early = bool(region.exits)
            if not body.has_left:
                self._mark_exit(region, None)
        if not is_left_early:
            body.effects = [effect for effect in body.effects if effect not in region.exits]
            self.scope.adopt(body)
            return
        columns = self._columns(region)
        merged = self._selected(region, body.block, columns)
        if merged is None:
            merged = self._stored(region, body.block, columns)
        region.result = merged.pop(RESULT, None)
        self.scope.names.update(merged)

    def _columns(self, region: OpenRegion) -> dict[str, list[Value]]:
        """What each exit has for the result, and for each name that the region changes."""
        columns = {}
        if given := [each.value for each in region.exits if each.value is not None]:
            zero = const(0, self.alike(given)[0].type)
            columns[RESULT] = self.alike([zero if each.value is None else each.value for each in region.exits])
            if others := {value.type for value in columns[RESULT]} - {zero.type}:
                raise InputError(f"one path returns {zero.type} and another {others.pop()}: write a cast")
        for name in dict.fromkeys(name for each in region.exits for name in each.names):
            bindings = [each.names.get(name) for each in region.exits]
            values = [binding for binding in bindings if isinstance(binding, Value)]
            if all(binding is self.scope.names.get(name) for binding in bindings):
                continue
            if len(values) == len(bindings) and len({value.type for value in values}) == 1:
                columns[name] = values
            else:
                self.scope.names[name] = Unset("is not set to one type on every path")
        return columns

    def _selected(self, region: OpenRegion, block: Block, columns: dict[str, list[Value]]) -> dict[str, Value] | None:
        """A region that only loads and branches becomes selects."""
        found = choices(block) and choices(structured(block, region, self.unique))
        if found is None or not all(marker in region.exits for _, marker in found[1]):
            return None
        for load in found[0]:
            self.add(self.tiles.loaded(load))
        *others, (_, last) = ((where, region.exits.index(marker)) for where, marker in found[1])  # type: ignore[arg-type]
        merged = {name: values[last] for name, values in columns.items()}
        for where, number in reversed(others):
            merged = {name: apply("select", where, columns[name][number], rest) for name, rest in merged.items()}
        return merged

    def _stored(self, region: OpenRegion, block: Block, columns: dict[str, list[Value]]) -> dict[str, Value]:
        slots = {name: self.slot("result" if name == RESULT else name, *values) for name, values in columns.items()}

        def stores(effect: Effect) -> Block | None:
            if not (isinstance(effect, Exit) and effect in region.exits):
                return None
            number = region.exits.index(effect)
            return tuple(
                Store(slot, lanes_of(shape_of_slot(slot)), columns[name][number]) for name, slot in slots.items()
            )

        for effect in structured(spliced(block, stores), region, self.unique):
            self.add(effect)
        return {name: self.fetch(slot) for name, slot in slots.items()}
