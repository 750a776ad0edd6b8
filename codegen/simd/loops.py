"""Chooses the lane loops that become vectors, and unrolls the short loops around and inside them."""

from contextlib import suppress
from dataclasses import dataclass, replace

from eqsat.codegen.machine import Vector
from eqsat.codegen.simd.interleave import Spaced, without_spaced
from eqsat.codegen.simd.names import fresh
from eqsat.codegen.simd.offsets import folded
from eqsat.codegen.simd.operations import Unsuited
from eqsat.codegen.simd.registers import in_registers
from eqsat.codegen.simd.strides import Strided, without_strided
from eqsat.codegen.simd.widen import Body
from eqsat.ir.dataflow import critical
from eqsat.ir.freedoms import allows
from eqsat.ir.kernel import (
    Access,
    Assume,
    Block,
    Declare,
    Effect,
    For,
    If,
    Kernel,
    Load,
    Store,
    declared,
    flattened,
    map_accesses,
    name_of,
    walk,
    with_buffers,
)
from eqsat.ir.machine import Machine
from eqsat.ir.oracle import Oracle
from eqsat.ir.rename import rename_apart
from eqsat.ir.types import FloatMode
from eqsat.ir.values import ZERO, Value, apply, const
from eqsat.loops.nests import accesses, is_lane_loop, loops_in, size
from eqsat.loops.site import Site, rewrite, within

_LEAST_BYTES = 16  # no processor does arithmetic on a narrower vector
_MOST_TRIPS = 16  # of a loop that is unrolled: the rows of any register tile, or of a square to transpose
_MOST_LANES = 1024  # a longer loop is no part of a tile, and compilers vectorize it well
_FEWEST_TRIPS, _MOST_OWN_TRIPS = 8, 64  # of any other loop that becomes vectors: compilers do well past these
_MOST_VECTORS = 8  # in a row of a register tile. A longer lane loop stays a loop, over vectors
_MOST_SIZE = 2000  # of the code that unrolling may make of one loop: a tile that fills 32 registers has about 500


def vectorized(kernel: Kernel, oracle: Oracle, mode: FloatMode, machine: Machine) -> Kernel | None:
    """The kernel with vectors among its values, if any loop suits them. `oracle` knows nothing yet."""
    if not any(map(_is_candidate, loops_in(kernel.body))):
        return None
    finite = allows(mode, "finite") and not any(node.type.is_float for node in critical(kernel, oracle))
    kernel = rename_apart(replace(kernel, body=flattened(kernel.body)))
    site = Site.of(kernel, oracle)
    body = rewrite(kernel.body, site, _Nests(machine, finite).change)
    if not _has_vectors(body):
        return None
    body = in_registers(without_spaced(without_strided(body, site), site), site)
    return replace(kernel, body=body, labels=site.labels)


@dataclass(frozen=True)
class _Nests:
    machine: Machine
    finite: bool

    def change(self, loop: For, site: Site) -> Block | None:
        if not _is_candidate(loop):
            return None
        if not any(_is_candidate(each) and each.stop.data > loop.stop.data for each in loops_in(loop.body)):
            with suppress(Unsuited):
                return self.in_vectors(loop, site, spaced=False)
        changed = within(loop, site, self.change)
        has_vectors = _has_vectors(changed.body)
        with suppress(Unsuited):
            if not has_vectors:
                return self.in_vectors(loop, site, spaced=True)
        # Unrolling gives the offsets of scratch arrays as constants, and shows which loads are neighbours.
        touches_scratch = any(each.buffer.space == "local" for each in accesses(changed.body))
        has_strides = any(isinstance(each, Strided | Spaced) for each in walk(changed.body))
        is_short = loop.stop.data <= (_MOST_TRIPS if has_vectors else _MOST_TRIPS // 2)
        with suppress(Unsuited):
            if is_short and (touches_scratch or has_strides):
                return _unrolled(changed, site)
        return (changed,)

    def in_vectors(self, loop: For, site: Site, *, spaced: bool) -> Block:
        """As many of the widest vectors as fit, then narrower ones, and then single lanes.

        Unless `spaced`, all stores must be of whole vectors.
        """
        if not is_lane_loop(loop) and loop.stop.data < _FEWEST_TRIPS:
            raise Unsuited
        loop = replace(loop, body=_straight(loop.body, site))
        body, count = Body(loop, site, finite=self.finite), loop.stop.data
        lanes = min(1 << max(count, 1).bit_length() - 1, *map(self.machine.lanes, body.types))
        # Integers that are to be widened may take up less.
        bits = min((each.bits for each in body.types if each.is_float), default=max(each.bits for each in body.types))
        fewest = _LEAST_BYTES * 8 // bits
        if lanes < fewest or (body.spacing > 1 and not spaced):
            raise Unsuited
        body.check_independence(lanes)
        result: list[Effect] = []
        done, whole = 0, count // lanes
        if whole > _MOST_VECTORS or (whole > 1 and whole * size(loop.body) > _MOST_SIZE):
            number = site.fresh("vector")
            vectors = body.widened(apply("mul", number, const(lanes)), lanes)
            result.append(For("range", number, ZERO, const(whole), 1, vectors))
            done = whole * lanes
        while lanes >= fewest:
            while done + lanes <= count:
                result += body.widened(const(done), lanes)
                done += lanes
            lanes //= 2
        rest = replace(loop, start=const(done))
        with suppress(Unsuited):
            return (*result, *_unrolled(rest, site))
        return (*result, rest)


def _is_candidate(loop: For) -> bool:
    """A lane loop, or a short one that the user wrote, which a compiler would unroll before it had vectorized it."""
    is_counted = loop.kind == "range" and loop.start is ZERO and loop.stop.op == "const" and loop.step == 1
    return is_counted and loop.stop.data <= (_MOST_LANES if is_lane_loop(loop) else _MOST_OWN_TRIPS)


def _has_vectors(block: Block) -> bool:
    return any(isinstance(each, Store) and isinstance(each.value.type, Vector) for each in walk(block))


def _straight(block: Block, site: Site) -> Block:
    """The block with all its loops unrolled."""
    result: list[Effect] = []
    for effect in block:
        inner = effect.map_blocks(lambda each: _straight(each, site))
        result += _unrolled(inner, site) if isinstance(inner, For) else [inner]
    return tuple(result)


def _unrolled(loop: For, site: Site) -> Block:
    """Of a loop with none inside. Each copy defines names of its own."""
    if not loop.start.op == loop.stop.op == "const":
        raise Unsuited
    trips = range(loop.start.data, loop.stop.data, loop.step)[: _MOST_TRIPS + 1]
    if len(trips) > _MOST_TRIPS or len(trips) * size(loop.body) > _MOST_SIZE:
        raise Unsuited
    return tuple(effect for trip in trips for effect in _copy(loop.body, {loop.variable: const(trip)}, site))


def _copy(block: Block, known: dict[Value, Value], site: Site) -> Block:
    loads = [each for each in walk(block) if isinstance(each, Load)]
    if not all(isinstance(each, Assume | Declare | If | Load | Store) for each in walk(block)):
        raise Unsuited
    names = {each.result: fresh(each.result, each.result.type, site) for each in loads}
    arrays = {each: replace(each, name=site.fresh(name_of(each)).data) for each in declared(block)}

    def renamed(access: Access) -> Access:
        access = replace(access, subscripts=tuple(map(folded, access.subscripts)))
        return replace(access, result=names[access.result]) if isinstance(access, Load) else access

    return with_buffers(map_accesses(site.substituted(block, known | names), renamed), arrays)
