"""Finds the products that are faster left unfused.

A loop that carries a sum from trip to trip waits for each addition. An `fma` takes up to twice as long as an addition,
while a multiplication of its own runs ahead. That matters unless the trip has other work to fill the wait.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from math import ceil, prod

from eqsat.ir.kernel import Block, For, Kernel, Load, Store, declared, walk
from eqsat.ir.machine import Machine
from eqsat.ir.ops import LIBRARY
from eqsat.ir.oracle import Oracle
from eqsat.ir.values import Value, apply, const, postorder, substitute, variables
from eqsat.loops.nests import is_lane_loop, loops_in
from eqsat.loops.site import Site, rewrite

_SHORT = 32  # trips. A core looks far enough ahead to start the next sum while one this short is still running
_SLOW = dict.fromkeys(("div", "sqrt"), 8) | dict.fromkeys(LIBRARY, 32)  # how many additions take as long to start


@dataclass
class Carried:
    """The products that are added to a carried value, and do not depend on it."""

    waiting: set[Value] = field(default_factory=set)  # in a long loop that waits for that value
    busy: set[Value] = field(default_factory=set)  # in a loop that has enough else to do, such as a register tile


def carried_products(kernel: Kernel, machine: Machine, oracle: Oracle) -> Carried:
    """`oracle` knows nothing yet."""
    found = Carried()

    def survey(loop: For, site: Site) -> None:
        if not all(is_lane_loop(inner) or _is_short(inner) for inner in loops_in(loop.body)):
            return
        stores = list(_stores(loop.body, ()))
        loads = {each.result: each for each in walk(loop.body) if isinstance(each, Load)}
        own = declared(loop.body)
        paths = [set() if store.buffer in own else _path(store, loads, loop, oracle) for store, _ in stores]
        sums = [value for path in paths for value in path if value.op in ("add", "sub")]
        if products := {arg for value in sums for arg in value.args if arg.op == "mul"}.difference(*paths):
            if _work(stores, machine) >= machine.chains * max(map(len, paths)):
                found.busy |= products
            elif site.oracle.bounds(loop.trips)[1] > _SHORT:
                found.waiting |= products

    rewrite(kernel.body, Site.of(kernel, oracle), survey)
    return found


def _trips(loop: For) -> int | None:
    if not loop.start.op == loop.stop.op == "const":
        return None
    return max(0, -int((loop.start.data - loop.stop.data) // loop.step))


def _is_short(loop: For) -> bool:
    return (trips := _trips(loop)) is not None and trips <= _SHORT


def _stores(block: Block, around: tuple[For, ...]) -> Iterator[tuple[Store, tuple[For, ...]]]:
    """Those of floats, each with the loops around it."""
    for effect in block:
        if isinstance(effect, Store) and effect.value.type.is_float:
            yield effect, around
        for inner in effect.blocks:
            yield from _stores(inner, (*around, effect) if isinstance(effect, For) else around)


def _path(store: Store, loads: Mapping[Value, Load], loop: For, oracle: Oracle) -> set[Value]:
    """The operations between the load of what the last trip stored, and this store. `loads` are the loop's."""
    if any(leaf in loads for leaf in variables(store.offset)):
        return set()
    following = {loop.variable: apply("add", loop.variable, const(loop.step))}
    values = postorder([store.value])
    sources = [loads[value] for value in values if value in loads and loads[value].buffer == store.buffer]
    gaps = {load.result: apply("sub", substitute(load.offset, following), store.offset) for load in sources}
    path = {result for result, gap in gaps.items() if oracle.bounds(gap) == (0, 0)}
    for value in values:
        if not path.isdisjoint(value.args):
            path.add(value)
    return path.difference(gaps)


def _work(stores: list[tuple[Store, tuple[For, ...]]], machine: Machine) -> int:
    """The float instructions of one trip, with nothing fused. Loops that only make a sum longer count once."""
    counts: dict[Value, int] = {}
    for store, around in stores:
        places = variables(store.offset)
        *rows, columns = sorted(_trips(loop) or 1 for loop in around if loop.variable in places) or [1]
        copies = prod(rows) * ceil(columns / machine.lanes(store.value.type))
        for value in postorder([store.value]):
            if value.args and value.type.is_float:
                counts[value] = max(counts.get(value, 0), copies * _SLOW.get(value.op, 1))
    return sum(counts.values())
