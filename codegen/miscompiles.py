"""Finds the code that gcc or clang would get wrong as plain C. `macros` says what is written instead."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from math import lcm
from typing import NamedTuple

from eqsat.codegen.linearize import Let
from eqsat.codegen.machine import Vector, has_lanes
from eqsat.ir.dataflow import Node, float_copies, influences, is_in_range, reachable
from eqsat.ir.kernel import (
    Assume,
    Block,
    Buffer,
    For,
    If,
    Kernel,
    Load,
    Store,
    While,
    all_operands,
    map_values,
    read,
    written,
)
from eqsat.ir.oracle import Oracle
from eqsat.ir.types import F32, F64, U32, U64
from eqsat.ir.values import ONE, TRUE, ZERO, Value, apply, const, convert, postorder, rebuild, substitute
from eqsat.ir.work import Work
from eqsat.loops.nests import accesses, defined, is_lane_loop, loops_in, uses, values_in

_MOST_UNROLLED = 16  # gcc unrolls a loop of this many trips whole, and may then vectorize the one around it
_FEWEST_LANES = 8  # from this many on, a hint keeps a loop over lanes from being unrolled
_MOST_VALUES = 150  # a longer subscript is taken to overlap, without a search


def summed_products(kernel: Kernel) -> set[Value]:
    """The float products that can reach a sum unchanged. A compiler also makes a product of `x + x` and of `x / 2`."""
    copies = float_copies(kernel)

    def sources(node: Node) -> list[Node]:
        passes_on = isinstance(node, Value) and (node.op in ("neg", "select", "min", "max") or has_lanes(node.type))
        return list(node.args) if isinstance(node, Value) and passes_on and node.args else copies[node]

    def is_product(value: Value) -> bool:
        doubles = value.op == "add" and value.args[0] is value.args[1]
        return value.op == "mul" or doubles or (value.op == "div" and value.args[1].op == "const")

    sums = [value for value in postorder(all_operands(kernel.body)) if value.op in ("add", "sub")]
    terms = reachable((arg for value in sums if value.type.is_float for arg in value.args), sources)
    return {term for term in terms if isinstance(term, Value) and is_product(term)}


def with_signs_flipped(kernel: Kernel) -> Kernel:
    """Flips the sign bit in place of negating an `fma`: gcc 12 would fuse that, and lose the sign of a zero."""
    copies = float_copies(kernel)

    def sources(node: Node) -> list[Node]:
        if isinstance(node, Buffer):  # a result that stays in memory is not fused with its negation
            return copies[node] if node.space != "param" else []
        return list(node.args) if node.op in ("select", "min", "max") else copies[node]

    def flipped(value: Value) -> Value:
        if value.type not in (F32, F64) or not (operand := _negated(value)):
            return value
        if not any(isinstance(each, Value) and each.op == "fma" for each in reachable([operand], sources)):
            return value
        bits = U32 if value.type is F32 else U64
        sign = const(1 << bits.bits - 1, bits)
        return convert("bitcast", apply("xor", convert("bitcast", operand, bits), sign), value.type)

    done: dict[Value, Value] = {}
    body = map_values(kernel.body, lambda value: rebuild(value, done, flipped))
    return replace(kernel, body=body, labels={done.get(value, value): name for value, name in kernel.labels.items()})


def _negated(value: Value) -> Value | None:
    """The operand, if a compiler takes the value for its negation."""
    minus_one, minus_zero = const(-1.0, value.type), const(-0.0, value.type)
    match value.op, value.args:
        case "neg", (operand,):
            return operand
        case (("mul" | "div"), (operand, factor)) if factor is minus_one:
            return operand
        case (("mul" | "sub"), (first, operand)) if first is (minus_one if value.op == "mul" else minus_zero):
            return operand
    return None


def round_trips(kernel: Kernel) -> set[Value]:
    """The conversions of integers to floats, if a compiler might find that one undoes a conversion the other way."""
    casts = [
        value for value in postorder(all_operands(kernel.body)) if value.op == "cast" and not has_lanes(value.type)
    ]
    there = {each for each in casts if each.type.is_integer and each.args[0].type.is_float}
    back = {each for each in casts if each.type.is_float and each.args[0].type.is_integer}
    return back if there and there & influences(kernel, back, through_control=False) else set()


def shared_vectors(kernel: Kernel) -> set[Value]:
    """The vectors that are loaded from an array for several operations. A compiler may load them again for each."""
    loads = [each for each in accesses(kernel.body) if isinstance(each, Load) and each.subscripts]
    loaded = {load.result for load in loads if isinstance(load.result.type, Vector) and load.result.type.bytes >= 16}
    counts = Counter(arg for value in values_in(kernel.body) for arg in value.args) if loaded else Counter()
    return {value for value in loaded if counts[value] > 1}


def masked_loads(kernel: Kernel, oracle: Oracle) -> set[Value]:
    """The loads that only a condition in a loop keeps in range, so that a vectorizer would need a mask for them."""

    def found(block: Block, facts: tuple[Value, ...], in_loop: bool, masked: bool) -> Iterator[Value]:
        for effect in block:
            match effect:
                case Assume(condition) if not masked:
                    facts += (condition,)
                case Load(result, guard=guard) if in_loop and (masked or guard is not TRUE):
                    if not is_in_range(effect, oracle, facts):
                        yield result
                case For(body=body):
                    yield from found(body, (*facts, effect.facts), True, masked and _is_unrolled(effect))
                case If() | While():
                    for inner in effect.blocks:
                        yield from found(inner, facts, in_loop or isinstance(effect, While), masked or in_loop)

    return set(found(kernel.body, (kernel.facts,), False, False))


def grouped_loads(kernel: Kernel, oracle: Oracle) -> set[Value]:
    """The loads that a loop makes with gaps, and that only a condition needs. A compiler may move them under it."""
    found: set[Value] = set()
    for loop in loops_in(kernel.body):
        if all(map(_is_unrolled, loops_in(loop.body))):
            loads = [each for each in accesses(loop.body) if isinstance(each, Load) and each.subscripts]
            loads = [each for each in loads if not isinstance(each.result.type, Vector)]
            needed = _always_needed(loop.body) if loads else set()
            masked = [each for each in loads if each.guard is not TRUE or each.result not in needed]
            found.update(each.result for each in masked if abs(_step(each.offset, loop, oracle) or 0) > 1)
    return found


def _always_needed(block: Block) -> set[Value]:
    needed, pending = set[Value](), list[Value]()
    for effect in block:
        pending += () if isinstance(effect, Let | Assume) else effect.operands
        needed |= _always_needed(effect.body) if isinstance(effect, For) else set()
    while pending:
        if (value := pending.pop()) not in needed:
            needed.add(value)
            pending += value.args[:1] if value.op == "select" else value.args
    return needed


def _is_unrolled(loop: For) -> bool:
    if not loop.start.op == loop.stop.op == "const":
        return False
    trips = len(range(loop.start.data, loop.stop.data, loop.step)[: _MOST_UNROLLED + 1])
    return trips < _FEWEST_LANES if is_lane_loop(loop) else trips <= _MOST_UNROLLED


def may_collide(loop: For, oracle: Oracle) -> bool:
    """Whether an innermost loop updates an array in steps that are not constant, so that two trips may meet."""
    if loop.kind == "grid" or any(each.stop.op != "const" for each in loops_in(loop.body)):
        return False
    updated = written(loop.body) & read(loop.body)
    loaded = defined(loop.body) - {each.variable for each in loops_in(loop.body)}
    for access in accesses(loop.body):
        for offset in access.subscripts if access.buffer in updated else ():
            if _step(offset, loop, oracle) is None or uses([offset], loaded):
                return True
    return False


class _Run(NamedTuple):
    """The elements that a loop or a vector goes through."""

    step: Value
    length: Value


def overwrites(loop: For, oracle: Oracle) -> bool:
    """Whether a store may hit one element in two trips, from different lanes or different trips of an inner loop."""
    if loop.kind == "grid":
        return False
    for store, inner in _stores(loop.body, ()):
        lanes = [_Run(ONE, const(store.value.type.lanes))] if isinstance(store.value.type, Vector) else []
        if not (inner or lanes):
            continue
        if not Work(_MOST_VALUES).affords(offset := store.offset, *(each.start for each in inner)):
            return True
        for each in reversed(inner):  # a compiler counts each loop's trips from zero
            if each.start.op != "const":
                offset = substitute(offset, {each.variable: apply("add", each.start, each.variable)})
        origin = {each.variable: ZERO for each in (loop, *inner)}
        if outer := _run(offset, loop, origin, oracle):
            within = filter(None, (_run(offset, each, origin, oracle) for each in inner))
            if any(_may_meet(outer, run, oracle) for run in chain(lanes, within)):
                return True
    return False


def _stores(block: Block, loops: tuple[For, ...]) -> Iterator[tuple[Store, tuple[For, ...]]]:
    """The stores to arrays, each with the loops around it."""
    for effect in block:
        if isinstance(effect, Store) and effect.subscripts:
            yield effect, loops
        for inner in effect.blocks:
            yield from _stores(inner, (*loops, effect) if isinstance(effect, For) else loops)


def _run(offset: Value, loop: For, origin: dict[Value, Value], oracle: Oracle) -> _Run | None:
    """A compiler reorders only the trips that move, and by a step that no loop's variable changes."""
    if not uses([offset], {loop.variable}):
        return None
    step = substitute(move := _move(offset, loop), origin)
    is_fixed = _constant(apply("sub", move, step), oracle) == 0
    return _Run(step, loop.trips) if is_fixed and _constant(step, oracle) != 0 else None


def _may_meet(first: _Run, second: _Run, oracle: Oracle) -> bool:
    """Whether some steps of one run may go just as far as some of the other."""
    for run, other in (first, second), (second, first):
        if step := _constant(run.step, oracle):
            known = _constant(other.step, oracle)
            period = const(lcm(step, known)) if known else other.step
            if oracle.holds(apply("le", apply("mul", run.length, const(abs(step))), period)):
                return False
    return True


def _step(offset: Value, loop: For, oracle: Oracle) -> int | None:
    """By how much the offset moves with each trip, if that is a constant."""
    return _constant(_move(offset, loop), oracle)


def _move(offset: Value, loop: For) -> Value:
    following = substitute(offset, {loop.variable: apply("add", loop.variable, const(loop.step))})
    return apply("sub", following, offset)


def _constant(value: Value, oracle: Oracle) -> int | None:
    least, most = oracle.bounds(value)
    return least if least == most else None
