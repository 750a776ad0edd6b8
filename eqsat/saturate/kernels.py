"""Simplifies every value of a kernel, each under what is known where it is used."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import groupby

from eqsat.ir.cost import USUAL_TRIPS, count_divisions
from eqsat.ir.kernel import (
    Access,
    Assume,
    Block,
    Buffer,
    Effect,
    For,
    If,
    Kernel,
    Load,
    While,
    all_operands,
    computed,
    flattened,
    written,
)
from eqsat.ir.lanes import LaneMap, axis_of, has_tiles, lane_facts, lanes_in
from eqsat.ir.prune import prune
from eqsat.ir.ranges import Empty
from eqsat.ir.source import InputError, Place
from eqsat.ir.values import FALSE, TRUE, ZERO, Value, all_of, apply, negation, postorder, rebuild
from eqsat.ir.work import Work
from eqsat.saturate.added import never_dearer
from eqsat.saturate.scope import Change, Scope
from eqsat.saturate.selection.extraction import lowered
from eqsat.saturate.selection.prices import Prices
from eqsat.saturate.settings import Settings

_MOST_WEIGHT = USUAL_TRIPS**6  # few nests are deeper, and a price must stay far below `FORBIDDEN`


def simplify_kernel(kernel: Kernel, settings: Settings, changes: list[Change]) -> Kernel:
    """An equal kernel, bit for bit, that costs no more. Adds what it replaces to `changes`."""
    result, made = never_dearer(settings, lambda each: _simplify(kernel, each), lambda pair: cost(pair[0], settings))
    changes += made
    return result


def _simplify(kernel: Kernel, settings: Settings) -> tuple[Kernel, list[Change]]:
    kernel = prune(kernel)
    scope = Scope.outermost(settings, settings.work.setdefault(settings.effort, Work(settings.effort.reserve)))
    scope.weights.update(weights(kernel))
    scope.equal = [] if kernel.lineage else None
    simplifier = _Simplifier(kernel, any(rule.name == "row_major" for rule in settings.rules.rules))
    try:
        body = simplifier.block(
            kernel.body, scope.given(all_of([kernel.facts, lane_facts(lanes_in(*all_operands(kernel.body)))]))
        )
    except Empty:
        raise simplifier.contradiction() from None
    result = prune(replace(kernel, body=body, labels=passed_labels(kernel, scope)))
    prices = Prices(settings.costs, scope.weights, ())
    before, after = _computed(kernel), _computed(result)
    prices.add_all(before + after)
    if settings.effort.final and prices.total(after) > prices.total(before):
        return kernel, []
    return result.following(scope.equal or ()), [(scope.seen[old], new, facts) for old, new, facts in scope.changes]


def divisions(kernel: Kernel) -> int:
    return count_divisions(_computed(kernel))


def cost(kernel: Kernel, settings: Settings) -> int:
    """The price of the kernel's values, each weighted by the loops that it must run in."""
    prices = Prices(settings.costs, weights(kernel), ())
    prices.add_all(values := _computed(kernel))
    return prices.total(values)


def passed_labels(kernel: Kernel, scope: Scope) -> dict[Value, str]:
    """A name passes to what its value became, unless that has one already."""
    passed = {new: kernel.labels[old] for old, new in scope.successors if old in kernel.labels and new.args}
    return passed | dict(kernel.labels)


def _computed(kernel: Kernel) -> list[Value]:
    """The values that the kernel needs, with each access's offset worked out."""
    return computed(flattened(kernel.body))


def weights(kernel: Kernel) -> dict[Value, int]:
    """How often each variable changes. A load does so with its operands, or in a loop that stores to its buffer."""
    known: dict[Value, int] = {}

    def weigh(block: Block, weight: int, changes: dict[Buffer, int]) -> None:
        for effect in block:
            trips = USUAL_TRIPS if isinstance(effect, For | While) else 1
            if isinstance(effect, For) and effect.start.op == effect.stop.op == "const":
                # No loop counts for more than the guess, so that work outside a long one still matters.
                trips = max(2, min(trips, (effect.stop.data - effect.start.data) // effect.step))
            inner = min(weight * trips, _MOST_WEIGHT)
            if isinstance(effect, For):
                known[effect.variable] = inner
            elif isinstance(effect, Load):
                for value in postorder(effect.operands, known):
                    known[value] = max((known[arg] for arg in value.args), default=1)
                known[effect.result] = max(changes.get(effect.buffer, 1), *map(known.__getitem__, effect.operands))
            else:
                known.update(dict.fromkeys(effect.results, weight))
            for nested in effect.blocks:
                weigh(nested, inner, changes | dict.fromkeys(written((effect,)), inner) if trips > 1 else changes)

    weigh(kernel.body, 1, {})
    return {value: weight for value, weight in known.items() if value.op == "var"}


class _Simplifier:
    """Methods raise `Empty` where the block that they are in is never reached."""

    def __init__(self, kernel: Kernel, flatten: bool) -> None:
        self.flatten = flatten
        self.lanes = LaneMap(kernel.body) if has_tiles(kernel.body) else None
        self.branches = 0  # around the current block
        self.assumption: Place | None = None
        self.defined = {scalar: 1 << bit for bit, scalar in enumerate(kernel.scalars)}  # a bit for each variable
        self.in_scope = sum(self.defined.values())
        self.needs: dict[Value, int] = {}
        self.lowered: dict[Value, Value] = {}

    def contradiction(self) -> InputError:
        cause = "this assumption contradicts what is known here" if self.assumption else "an extent is always negative"
        return InputError(cause, self.assumption)

    def block(self, block: Block, scope: Scope) -> Block:
        result: list[Effect] = []
        in_scope = self.in_scope
        try:
            for assumes, group in groupby(block, lambda effect: isinstance(effect, Assume)):
                effects = list(group)
                for effect in effects if assumes else ():
                    scope = self.assuming(effect, scope)
                result += effects if assumes else self.stretch(effects, scope)
        finally:
            self.in_scope = in_scope
        return tuple(result)

    def assuming(self, effect: Effect, scope: Scope) -> Scope:
        self.assumption = effect.place
        try:
            return scope.given(effect.operands[0])
        except Empty:
            if self.branches:
                raise
            raise self.contradiction() from None

    def stretch(self, effects: list[Effect], scope: Scope) -> Iterator[Effect]:
        """Effects with no assumption among them, whose own values are all simplified together."""
        effects = [self.flattened(effect) for effect in effects]
        wanted: dict[Value, dict[Value, None]] = {TRUE: {}}  # by the guard that they are needed under
        for effect in effects:
            if isinstance(effect, Load):
                wanted[TRUE][effect.guard] = None
                wanted.setdefault(effect.guard, {}).update(dict.fromkeys(effect.subscripts))
            elif not isinstance(effect, While):
                wanted[TRUE].update(dict.fromkeys(effect.operands))
        simpler = {TRUE: dict(zip(wanted[TRUE], scope.simplify(list(wanted[TRUE]))))}
        for guard, values in list(wanted.items())[1:]:
            try:
                simpler[guard] = dict(zip(values, scope.given(guard).simplify(list(values))))
            except Empty:
                simpler[guard], simpler[TRUE][guard] = dict.fromkeys(values, ZERO), FALSE
        for effect in effects:
            if isinstance(effect, Load):
                subscripts = tuple(self.usable(each, simpler[effect.guard]) for each in effect.subscripts)
                yield replace(effect, subscripts=subscripts, guard=self.usable(effect.guard, simpler[TRUE]))
                self.define(effect.result)
            elif isinstance(effect, While):
                yield from self.repeat(effect, scope)
            else:
                new = effect.map_operands(lambda value: self.usable(value, simpler[TRUE]))
                yield from self.inside(effect, new, scope)
                for result in effect.results:
                    self.define(result)

    def flattened(self, effect: Effect) -> Effect:
        if not (self.flatten and isinstance(effect, Access) and len(effect.subscripts) > 1):
            return effect
        rows = zip(effect.buffer.shape[1:], effect.subscripts[1:])
        return replace(
            effect, subscripts=(reduce(lambda at, row: apply("offset", at, *row), rows, effect.subscripts[0]),)
        )

    def inside(self, old: Effect, new: Effect, scope: Scope) -> Block:
        """The effect with its blocks simplified, under the facts as they were written."""
        if isinstance(old, If) and isinstance(new, If):
            self.branches += 1
            body = None if new.condition is FALSE else self.reached(old.body, scope, old.condition)
            other = None if new.condition is TRUE else self.reached(old.otherwise, scope, negation(old.condition))
            self.branches -= 1
            if body is None or other is None:
                return body or other or ()
            return (replace(new, body=body, otherwise=other),)
        if isinstance(old, For) and isinstance(new, For):
            in_scope = self.in_scope
            self.define(old.variable)
            body = self.reached(old.body, scope, old.facts)
            self.in_scope = in_scope
            return () if body is None else (replace(new, body=body),)
        return (new,)

    def repeat(self, loop: While, scope: Scope) -> Block:
        in_scope, scope = self.in_scope, scope.given(TRUE)
        head = tuple(self.stretch(list(loop.head), scope))
        condition = self.usable(loop.condition, {loop.condition: scope.simplify([loop.condition])[0]})
        body = None if condition is FALSE else self.reached(loop.body, scope, loop.condition)
        self.in_scope = in_scope
        return () if body is None else (replace(loop, head=head, condition=condition, body=body),)

    def reached(self, block: Block, scope: Scope, condition: Value) -> Block | None:
        try:
            return self.block(block, scope.given(condition)) if block else ()
        except Empty:
            return None

    def define(self, variable: Value) -> None:
        self.in_scope |= self.defined.setdefault(variable, 1 << len(self.defined))

    def usable(self, old: Value, simpler: dict[Value, Value]) -> Value:
        """Values are simplified together, so one might have come to use a load that comes after it, or other lanes."""
        new = simpler[old]
        if self.lanes and not set(self.lanes.of(new)) <= set(self.lanes.of(old)):
            return rebuild(old, self.lowered, lowered)
        for value in postorder([new], self.needs):
            is_scoped = value.op == "var" and not axis_of(value)
            own = self.defined.setdefault(value, 1 << len(self.defined)) if is_scoped else 0
            self.needs[value] = reduce(int.__or__, [self.needs[arg] for arg in value.args], own)
        return rebuild(old, self.lowered, lowered) if self.needs[new] & ~self.in_scope else new
