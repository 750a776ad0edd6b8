"""Puts loads and reductions, which a tensor compiler gives as a graph with no order, into a nest of loops."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from eqsat.ir.kernel import Block, Buffer, Declare, Effect, For, If, Load, Store, name_of
from eqsat.ir.values import TRUE, ZERO, Value, apply, conjuncts, const, var, variables


@dataclass(frozen=True)
class Reduction:
    """Defines `result`: `start`, combined with `term` at each point of the axes."""

    result: Value
    axes: tuple[Value, ...]
    start: Value
    term: Value
    combine: Callable[[Value, Value], Value]


@dataclass
class _Level:
    """A loop's body, as far as it has been built."""

    known: set[Value] = field(default_factory=set)
    effects: list[Effect] = field(default_factory=list)


class Nest:
    """Definitions are made before their uses, and each is placed when a store first needs it."""

    def __init__(self, outputs: Iterable[Buffer]) -> None:
        self._outputs = set(outputs)
        self._extents: dict[Value, Value] = {}
        self._definitions: dict[Value, Load | Reduction] = {}
        self._axes: dict[Value, set[Value]] = {}  # that each variable changes with

    def axis(self, variable: Value, extent: Value) -> Value:
        self._extents[variable], self._axes[variable] = extent, {variable, *self._axes_of([extent])}
        return variable

    def load(self, load: Load) -> Value:
        self._definitions[load.result], self._axes[load.result] = load, self._axes_of(load.operands)
        return load.result

    def reduce(self, reduction: Reduction) -> Value:
        self._definitions[reduction.result] = reduction
        self._axes[reduction.result] = self._axes_of([reduction.term, *reduction.axes]) - set(reduction.axes)
        return reduction.result

    def select(self, condition: Value, chosen: Value, other: Value) -> Value:
        """Padding needs no select, since a guarded load gives zero where it does not happen."""
        load = self._definitions.get(chosen)
        is_padding = isinstance(load, Load) and set(conjuncts(condition)) <= set(conjuncts(load.guard))
        return chosen if is_padding and other is const(0, other.type) else apply("select", condition, chosen, other)

    def stores(self, axes: Sequence[Value], stores: Sequence[tuple[Store, Value]]) -> Block:
        """A loop for each axis, around stores that each happen under a condition. A name may be defined twice."""

        def body(levels: list[_Level]) -> None:
            self._define([value for store, guard in stores for value in (*store.operands, guard)], levels)
            levels[-1].effects += (store if guard is TRUE else If(guard, (store,)) for store, guard in stores)

        self._loops(axes, [top := _Level()], body)
        return tuple(top.effects)

    def _axes_of(self, values: Iterable[Value]) -> set[Value]:
        return {axis for variable in variables(*values) for axis in self._axes.get(variable, ())}

    def _loops(self, axes: Sequence[Value], levels: list[_Level], body: Callable[[list[_Level]], None]) -> None:
        if not axes:
            return body(levels)
        self._define([extent := self._extents[axes[0]]], levels)
        self._loops(axes[1:], [*levels, inner := _Level({axes[0]})], body)
        return levels[-1].effects.append(For("range", axes[0], ZERO, extent, 1, tuple(inner.effects)))

    def _define(self, values: Iterable[Value], levels: list[_Level]) -> None:
        """An input is loaded where it is used, which keeps nests perfect. The rest goes as far out as it can."""
        for variable in variables(*values):
            if variable not in self._definitions or any(variable in level.known for level in levels):
                continue
            definition, depth = self._definitions[variable], len(levels)
            if isinstance(definition, Reduction) or definition.buffer in self._outputs:
                while depth > 1 and levels[depth - 1].known.isdisjoint(self._axes[variable]):
                    depth -= 1
            if isinstance(definition, Reduction):
                self._accumulate(definition, levels[:depth])
            else:
                self._define(definition.operands, levels[:depth])
                levels[depth - 1].effects.append(definition)
            levels[depth - 1].known.add(variable)

    def _accumulate(self, reduction: Reduction, levels: list[_Level]) -> None:
        result = reduction.result
        total = Buffer(f"{result.data}.total", result.type, (), "variable")
        so_far = var(f"{name_of(result)}.{total.name}", result.type)

        def step(inner: list[_Level]) -> None:
            self._define([reduction.term], inner)
            inner[-1].effects += Load(so_far, total, ()), Store(total, (), reduction.combine(so_far, reduction.term))

        # What the loops do not change goes before the declaration, so that nothing parts them from it.
        self._loops(reduction.axes, levels, step)
        loops = levels[-1].effects.pop()
        levels[-1].effects += Declare(total), Store(total, (), reduction.start), loops, Load(result, total, ())
