"""Where the mode allows it, a float reduction keeps a vector of partial results, and combines them at the end."""

from collections.abc import Container
from dataclasses import replace
from math import inf

from eqsat.ir.dataflow import Node
from eqsat.ir.kernel import (
    Access,
    Block,
    Buffer,
    Declare,
    Effect,
    For,
    Load,
    Store,
    all_operands,
    declared,
    map_values,
    read,
    walk,
    written,
)
from eqsat.ir.values import ZERO, Value, apply, const
from eqsat.loops.cpu.order import LANES, TINY, weighted_accesses
from eqsat.loops.cpu.stripmine import in_tiles
from eqsat.loops.independence import carried
from eqsat.loops.nests import loops_in, uses
from eqsat.loops.site import Site
from eqsat.loops.strides import stride

# How partial results combine, and what each starts as.
_REDUCTIONS = {"add": ("add", 0.0), "sub": ("add", 0.0), "fma": ("add", 0.0), "mul": ("mul", 1.0)}
_REDUCTIONS |= {"max": ("max", -inf), "min": ("min", inf)}


def reassociate(loop: For, site: Site, *, fixed: Container[Node] = (), finite: bool = False) -> Block | None:
    """Iterations still run in order. Iteration k just adds to partial result k % LANES.

    The `fixed` variables keep their order. With `finite`, no value is a NaN.
    """
    if (
        loop.step != 1
        or loops_in(loop.body)
        or site.usual_trips(loop) < 2 * LANES
        or not site.has_room(loop.start, loop.stop)
    ):
        return None
    if finite:
        loop = replace(
            loop, body=map_values(loop.body, lambda value: _as_extreme(value) if value.type.is_float else value)
        )
    ops = reductions(loop)
    steps = [stride(access, loop, site) for access, _ in weighted_accesses(loop.body, site)]
    if not ops or any(total in fixed for total in ops) or any(step is None or abs(step) > TINY for step in steps):
        return None
    if carried(replace(loop, kind="range"), site, ops):
        return None
    site.note(loop, f"keeps {LANES} partial results")
    width, slot = const(LANES), site.fresh("lane")
    partials = {total: Buffer(f"{total.name}.parts", total.type, (width,), "local") for total in ops}

    before: list[Effect] = []
    after: list[Effect] = []
    for total, parts in partials.items():
        combine, identity = _REDUCTIONS[ops[total]]
        before += (
            Declare(parts),
            For("range", slot, ZERO, width, 1, (Store(parts, (slot,), const(identity, total.type)),)),
        )
        loads = [Load(site.fresh("part", total.type), parts, (const(each),)) for each in range(LANES)]
        values = [load.result for load in loads]
        while len(values) > 1:  # as a tree, for latency
            half = len(values) // 2
            values = [apply(combine, a, b) for a, b in zip(values[:half], values[half:])]
        so_far = Load(site.fresh("total", total.type), total, ())
        after += *loads, so_far, Store(total, (), apply(combine, so_far.result, values[0]))

    def chunk(body: Block, lane: Value) -> Block:
        body = tuple(
            replace(each, buffer=partials[each.buffer], subscripts=(lane,))
            if isinstance(each, Access) and each.buffer in partials
            else each
            for each in body
        )
        return (For("range", lane, ZERO, width, 1, body, place=loop.place),)

    chunks, rest = in_tiles(loop, LANES, site, chunk)
    return (*before, chunks, *after, rest)


def reductions(loop: For) -> dict[Buffer, str]:
    """The float variables that an innermost loop only accumulates in, each with its operation."""
    totals = (written(loop.body) & read(loop.body)) - declared(loop.body)
    stores = [effect for effect in loop.body if isinstance(effect, Store) and effect.buffer in totals]
    return {store.buffer: op for store in stores if (op := _reduction(store, loop.body))}


def _as_extreme(value: Value) -> Value:
    """The `max` or `min` that an `if` spelled out. They differ only for NaN and zeros, which may then be ignored."""
    if value.op != "select" or (test := value.args[0]).op not in ("lt", "le") or set(test.args) != set(value.args[1:]):
        return value
    return apply("min" if value.args[1] is test.args[0] else "max", *test.args)


def _reduction(store: Store, body: Block) -> str | None:
    """The operation by which each iteration updates a float variable, if that is all that the body does with it."""
    touching = [each for each in walk(body) if isinstance(each, Access) and each.buffer == store.buffer]
    load, value = touching[0], store.value
    if value.op == "select" and isinstance(load, Load) and value.args[2] is load.result:
        value = _as_extreme(value)  # it passes over a NaN, in any order
    op = value.op
    if store.buffer.shape or not store.buffer.type.is_float or op not in _REDUCTIONS:
        return None
    if len(touching) != 2 or not isinstance(load, Load) or load not in body:
        return None
    others = all_operands(tuple(each for each in body if each is not store))
    args = list(value.args)
    positions = {"sub": [0], "fma": [2]}.get(op, [0, 1])
    position = next((at for at in positions if args[at] is load.result), None)
    if position is None or uses([*args[:position], *args[position + 1 :], *others], {load.result}):
        return None
    return op
