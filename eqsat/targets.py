"""Each target: its costs, the stages that a kernel goes through for it, and what writes the result as text."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from eqsat import stages as s
from eqsat.approximate.horner import use_horner_forms
from eqsat.approximate.reciprocal import use_reciprocals
from eqsat.approximate.relax import relax_kernel
from eqsat.approximate.transcendentals import expand_transcendentals
from eqsat.codegen.c import render_c
from eqsat.codegen.costs import COSTS
from eqsat.codegen.cuda import render_cuda
from eqsat.codegen.listing import render_linear
from eqsat.ir.cost import CostTable
from eqsat.ir.kernel import Kernel
from eqsat.ir.machine import Machine
from eqsat.ir.oracle import Oracle
from eqsat.ir.types import FloatMode
from eqsat.loops.barriers import converged
from eqsat.loops.cpu.across import across
from eqsat.loops.cpu.block import block
from eqsat.loops.cpu.cut import cut, peel
from eqsat.loops.cpu.free import free
from eqsat.loops.cpu.layout import layout
from eqsat.loops.cpu.merge import merge
from eqsat.loops.cpu.order import reorder
from eqsat.loops.cpu.pack import pack
from eqsat.loops.cpu.promote import promote
from eqsat.loops.cpu.remember import remember
from eqsat.loops.cpu.split import split
from eqsat.loops.cpu.tighten import tighten
from eqsat.loops.cpu.tile import tile, transpose
from eqsat.loops.cpu.unswitch import unswitch
from eqsat.loops.cpu.versions import versions
from eqsat.loops.gpu.distribute import distribute
from eqsat.loops.gpu.formats import without_capital_f
from eqsat.loops.gpu.spread import fill
from eqsat.loops.gpu.team import launchable
from eqsat.loops.gpu.vectors import vectorize
from eqsat.loops.independence import mark
from eqsat.loops.ranges import renumber
from eqsat.loops.sequential import on_one_core, sequential
from eqsat.loops.whole import whole
from eqsat.saturate.analysis.oracle import RangeOracle
from eqsat.stages import Stage, approximation, each_loop, is_small, shaping, tidied
from eqsat.tiles.lower import lower_tiles


@dataclass(frozen=True)
class Target:
    costs: CostTable
    stages: tuple[Stage, ...]
    finish: tuple[Stage, ...]  # what `emit` needs of any kernel, though it was optimized for another target or none
    emit: Callable[[Kernel, Oracle, FloatMode, Machine | None], str]  # with no machine, it makes no second version


_START = Stage("check", s.checked), Stage("straighten", s.straight)
_TILES = Stage("tiles", lambda kernel, _: lower_tiles(kernel, RangeOracle()))
_CONVERGE = Stage("converge", lambda kernel, _: converged(kernel, RangeOracle()))
_SEQUENTIAL = Stage("sequential", lambda kernel, context: sequential(kernel, context.levels, RangeOracle()))
_PHASES = Stage("phases", lambda kernel, _: on_one_core(kernel, RangeOracle()))
_TEAM = Stage("team", lambda kernel, context: launchable(kernel, RangeOracle(), context.notes))
_SATURATE = Stage("saturate", s.saturated)
# Before reciprocals, so that the divisions that it removes are not counted as sharing a divisor.
_HORNER = approximation(
    "horner", lambda kernel, context: use_horner_forms(kernel, context.settings.costs), "reassociate", "finite"
)
_RECIPROCAL = approximation("reciprocal", lambda kernel, _: use_reciprocals(kernel), "reciprocal")
_RELAX = Stage("relax", lambda kernel, context: relax_kernel(kernel, context.settings))

PORTABLE = Target(
    COSTS["portable"],
    stages=(
        *_START,
        Stage("tiles", _TILES.step, s.splits_at_barriers),
        _CONVERGE,
        _SEQUENTIAL,
        _SATURATE,
        _HORNER,
        _RECIPROCAL,
        _RELAX,
    ),
    finish=(_TILES,),
    emit=lambda kernel, oracle, *_: render_linear(kernel, oracle),
)

C = Target(
    COSTS["c"],
    stages=(
        *_START,
        _TILES,
        _CONVERGE,
        _SEQUENTIAL,
        _PHASES,
        shaping("mark", each_loop(mark), named=False),
        shaping("merge", each_loop(merge)),
        shaping("tighten", each_loop(partial(tighten, reductions=False))),
        shaping("version", each_loop(versions), is_small),
        shaping("mark", each_loop(mark), is_small, named=False),
        shaping("renumber", each_loop(renumber), is_small),
        shaping("tidy", s.tidy, is_small, named=False),
        shaping("unwrap", s.unwrapped, is_small, named=False),
        shaping("cut", tidied(peel, repeat=True), is_small),
        shaping("layout", tidied(layout), is_small),
        shaping("split", tidied(split, repeat=True), is_small),
        shaping("whole", tidied(whole), is_small),
        shaping("speculate", s.speculated, is_small),
        shaping("remember", each_loop(remember), is_small),
        shaping("layout", tidied(layout), is_small),
        shaping("pack", each_loop(pack), is_small),
        shaping("layout", tidied(across), is_small),
        shaping("reorder", each_loop(reorder), is_small),
        shaping("cut", tidied(cut, repeat=True), is_small),
        shaping("tighten", each_loop(tighten), is_small),
        shaping("renumber", tidied(renumber), is_small),
        shaping("fuse", s.fused, is_small),
        shaping("block", each_loop(block), is_small),
        shaping("reassociate", s.reassociated, is_small),
        shaping("tile", each_loop(tile), is_small),
        shaping("transpose", each_loop(transpose), is_small),
        shaping("free", each_loop(free), is_small),
        shaping("promote", each_loop(promote), is_small),
        shaping("unswitch", each_loop(unswitch), is_small),
        shaping("advice", s.advised, is_small, named=False),
        shaping("cores", s.on_cores, named=False),
        _SATURATE,
        _HORNER,
        _RECIPROCAL,
        approximation("transcendentals", lambda kernel, _: expand_transcendentals(kernel), "functions"),
        Stage("relax", lambda kernel, context: relax_kernel(kernel, context.settings, context.machine)),
    ),
    finish=(_TILES, _CONVERGE, _PHASES),
    emit=render_c,
)

CUDA = Target(
    COSTS["cuda"],
    stages=(
        *_START,
        _TILES,
        _CONVERGE,
        _SEQUENTIAL,
        shaping("spread", s.spread_out, s.is_unplaced),
        shaping("distribute", each_loop(distribute), lambda _, context: "threads" not in context.levels),
        shaping("spread", each_loop(fill), lambda _, context: not context.levels),
        shaping("spread", s.noted_serial, s.is_unplaced),
        shaping("whole", each_loop(partial(whole, launched=True))),
        _TEAM,
        _SATURATE,
        _HORNER,
        approximation("reciprocal", lambda kernel, _: use_reciprocals(kernel, launched=True), "reciprocal"),
        _RELAX,
    ),
    finish=(
        _TILES,
        _CONVERGE,
        Stage("formats", lambda kernel, _: without_capital_f(kernel)),
        _TEAM,
        Stage("vectors", each_loop(vectorize)),
    ),
    emit=lambda kernel, oracle, mode, machine: render_cuda(kernel, oracle, mode, narrow=machine is not None),
)

TARGETS = {"portable": PORTABLE, "c": C, "cuda": CUDA}
