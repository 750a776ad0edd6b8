"""A stage takes a kernel to a kernel. These are the ways to make one, and the steps that need more than a pass."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from eqsat.ir.dataflow import critical
from eqsat.ir.freedoms import Freedom, allows
from eqsat.ir.kernel import Kernel, Load, Watcher, has_barrier, walk, written
from eqsat.ir.machine import Machine, host
from eqsat.ir.ops import DIVISIONS
from eqsat.ir.prune import prune
from eqsat.ir.subscripts import check_subscripts
from eqsat.ir.values import TRUE, postorder
from eqsat.ir.work import Work
from eqsat.loops.cpu.advice import advice
from eqsat.loops.cpu.cores import on_all_cores
from eqsat.loops.cpu.fuse import fuse
from eqsat.loops.cpu.reassociate import reassociate
from eqsat.loops.cpu.speculate import speculate
from eqsat.loops.gpu.spread import obstacle, spread
from eqsat.loops.independence import mark
from eqsat.loops.nests import is_independent, loops_in, size
from eqsat.loops.ranges import settle_kinds
from eqsat.loops.site import Pass, Site, run_on_body, run_pass
from eqsat.saturate.analysis.oracle import RangeOracle
from eqsat.saturate.kernels import divisions, simplify_kernel
from eqsat.saturate.scope import Change, Scope
from eqsat.saturate.settings import Settings
from eqsat.saturate.trace import Move
from eqsat.tiles.straighten import straightened

_RUNS = 3  # of a repeated pass that keeps the size of a kernel, however long that is
_RESERVE = 600  # pays for six more on a usual kernel, whose flat index may stand for that many loops
_MOST_BODY = 1500  # beside a body this large, what the shape of its loop costs is small
_MOST_SIZE = 6000  # no pass that copies code runs on a kernel larger than this


@dataclass(frozen=True)
class Context:
    """What the stages of one run share."""

    settings: Settings
    left_out: Collection[str] = ()
    levels: Collection[str] = ()  # that are to be sequential
    watch: Watcher | None = None
    machine: Machine = field(default_factory=host)
    blank: RangeOracle = field(default_factory=RangeOracle)  # it assumes nothing, so its answers serve every pass
    notes: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)  # why loops were left as they are
    changes: list[Change] = field(default_factory=list)


Step = Callable[[Kernel, Context], Kernel]
Test = Callable[[Kernel, Context], bool]


@dataclass(frozen=True)
class Stage:
    name: str
    step: Step
    when: Test = lambda *_: True
    left_out_by: tuple[str, ...] = ()  # the names that `without` may give it


def run_stages(stages: Iterable[Stage], kernel: Kernel, context: Context) -> Kernel:
    for stage in stages:
        if not any(name in context.left_out for name in stage.left_out_by) and stage.when(kernel, context):
            kernel = _traced(stage.step, kernel, context, stage.name)
        if context.watch:
            context.watch(stage.name, kernel)
    return kernel


def _traced(step: Step, kernel: Kernel, context: Context, stage: str = "") -> Kernel:
    """Takes the step. A trace gets one move for it, or else those of the steps that it takes through here."""
    if (trace := context.settings.trace) is None:
        return step(kernel, context)

    def again(other: Kernel) -> tuple[Kernel, list[str]]:
        settings = replace(context.settings, trace=None, egraphs=None, spent=Counter(), met={}, work={}, axioms={})
        aside = replace(context, settings=settings, notes=[], advice=[], changes=[])
        return step(other, aside), aside.notes

    moves, passes, notes = len(trace.moves), len(trace.passes), len(context.notes)
    result = step(kernel, context)
    whole = Move(stage, kernel, result, trace.passes[passes:], context.notes[notes:], again)
    trace.moves[moves:] = [replace(part, stage=part.stage or stage) for part in trace.moves[moves:]] or [whole]
    return result


# Kinds of stage


def shaping(name: str, step: Step, when: Test = lambda *_: True, *, named: bool = True) -> Stage:
    """One that only makes loops faster. Unless it is `named`, it is left out only with all the others."""
    return Stage(name, step, when, ("loops", name) if named else ("loops",))


def approximation(name: str, step: Step, *needed: Freedom) -> Stage:
    return Stage(name, step, lambda _, context: allows(context.settings.mode, *needed), (name,))


def each_loop(change: Pass) -> Step:
    return lambda kernel, context: run_pass(kernel, change, context.blank, context.notes, context.machine)


def tidied(change: Pass, *, repeat: bool = False) -> Step:
    """What the simplifier makes of one run of a pass may give the next something to do.

    A run costs the size of what it makes, so a pass that multiplies code is not run on its own copies for long.
    """

    def step(kernel: Kernel, context: Context) -> Kernel:
        work = Work(_RESERVE + _RUNS * size(kernel.body))
        while size(kernel.body) <= min(work.left, _MOST_SIZE):
            if (changed := _traced(each_loop(change), kernel, context)) is kernel:
                break
            work.spent += size(changed.body)
            kernel = _traced(tidy, changed, context, "tidy")
            if not repeat:
                break
        return kernel

    return step


# When stages run


def is_small(kernel: Kernel, _: Context) -> bool:
    """A pass reads all the values of each loop, so those that several innermost loops use count for each."""
    room, has_small_loop = _MOST_SIZE, False
    for loop in loops_in(kernel.body):
        if room >= 0 and not loops_in(loop.body):
            room -= (its_size := size(loop.body))
            has_small_loop |= its_size <= _MOST_BODY
    return has_small_loop and room >= 0 and size(kernel.body) <= _MOST_SIZE


def is_unplaced(kernel: Kernel, context: Context) -> bool:
    return not context.levels and not any(map(is_independent, loops_in(kernel.body)))


def splits_at_barriers(kernel: Kernel, context: Context) -> bool:
    return bool(context.levels) and has_barrier(kernel.body)


# Steps


def checked(kernel: Kernel, _: Context) -> Kernel:
    check_subscripts(kernel, RangeOracle())
    return prune(kernel)


def straight(kernel: Kernel, context: Context) -> Kernel:
    settings = replace(context.settings.for_tidying(), trace=None)
    return straightened(kernel, lambda value: Scope.outermost(settings).simplify([value])[0])


def tidy(kernel: Kernel, context: Context) -> Kernel:
    """A quick simplification, whose results the next pass reads. Those before it leave it half a reserve of work."""
    settings = context.settings.for_tidying()
    if work := settings.work.get(settings.effort):
        work.grant(max(0, settings.effort.reserve // 2 - work.left))
    return simplify_kernel(kernel, settings, context.changes)


def saturated(kernel: Kernel, context: Context) -> Kernel:
    """What loop passes leave has idle tests and loops, which must go even if its values then cost a little more."""
    settings = context.settings
    if context.notes:
        settings = replace(settings, effort=replace(settings.effort, final=False))
    return simplify_kernel(kernel, settings, context.changes)


def unwrapped(kernel: Kernel, context: Context) -> Kernel:
    """Tensor compilers let a padded subscript wrap around. Only the late rules see that its mask rules that out."""
    masked = [each for each in walk(kernel.body) if isinstance(each, Load) and each.guard is not TRUE]
    divisors = [each.args[1] for each in postorder(load.offset for load in masked) if each.op in DIVISIONS]
    if not any(each.op == "const" for each in divisors):
        return kernel
    settings = context.settings.for_tidying()
    late = simplify_kernel(
        kernel, replace(settings, effort=replace(settings.effort, late=True)), changes := list[Change]()
    )
    if divisions(late):
        return kernel
    context.changes.extend(changes)
    return late


def speculated(kernel: Kernel, context: Context) -> Kernel:
    return each_loop(partial(speculate, inputs=frozenset(kernel.buffers) - written(kernel.body)))(kernel, context)


def fused(kernel: Kernel, context: Context) -> Kernel:
    return run_on_body(kernel, fuse, Site.of(kernel, context.blank, context.notes, context.machine))


def reassociated(kernel: Kernel, context: Context) -> Kernel:
    if not allows(mode := context.settings.mode, "reassociate"):
        return kernel
    fixed = critical(kernel, RangeOracle())
    return each_loop(partial(reassociate, fixed=fixed, finite=allows(mode, "finite")))(kernel, context)


def on_cores(kernel: Kernel, context: Context) -> Kernel:
    return settle_kinds(kernel, parallel=False) if "grid" in context.levels else on_all_cores(kernel, RangeOracle())


def advised(kernel: Kernel, context: Context) -> Kernel:
    context.advice.extend(advice(kernel, RangeOracle(), context.settings.mode))
    return kernel


def spread_out(kernel: Kernel, context: Context) -> Kernel:
    marked = each_loop(mark)(kernel, context)
    return kernel if obstacle(marked) else each_loop(spread)(marked, context)


def noted_serial(kernel: Kernel, context: Context) -> Kernel:
    if reason := obstacle(each_loop(mark)(kernel, context)):
        context.notes.append(f"the kernel runs in one thread: {reason}")
    return kernel
