"""The way from a kernel to code: the stages that `targets` lists, and then an emitter."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Unpack

from eqsat.codegen.calls import DIALECTS, opened_for_emitter, opened_for_loops
from eqsat.ir.calls import adopted, check_effects_are_known
from eqsat.ir.kernel import Kernel
from eqsat.ir.types import FloatMode
from eqsat.options import Keywords, Options
from eqsat.rules.catalog import resting_on
from eqsat.saturate.analysis.oracle import RangeOracle
from eqsat.saturate.scope import Change
from eqsat.saturate.settings import SampledError, Settings
from eqsat.stages import Context, run_stages
from eqsat.system.collector import collector_paused
from eqsat.targets import TARGETS, Target


@dataclass(frozen=True)
class Optimized:
    """A kernel before and after. Each method gives the optimized one as text."""

    original: Kernel
    kernel: Kernel
    context: Context

    @property
    def settings(self) -> Settings:
        return self.context.settings

    @property
    def notes(self) -> Sequence[str]:
        """What the loop passes did."""
        return self.context.notes

    @property
    def errors(self) -> Sequence[SampledError]:
        """If the objective is accuracy, the error of each float that is stored, before and after."""
        return self.settings.errors

    @property
    def changes(self) -> Sequence[Change]:
        """Each exact replacement of a value, with what holds where it was made."""
        return self.context.changes

    @property
    def axioms(self) -> tuple[str, ...]:
        """Those that the result rests on."""
        return tuple(self.settings.axioms)

    def c(self) -> str:
        return self._caveat("//") + self._emit(TARGETS["c"], opened_for_emitter(self.kernel, DIALECTS["c"]))

    def cuda(self) -> str:
        return self._caveat("//") + self._emit(TARGETS["cuda"], opened_for_emitter(self.kernel, DIALECTS["cuda"]))

    def linear(self) -> str:
        return self._emit(TARGETS["portable"], self.kernel)

    def _caveat(self, comment: str) -> str:
        return f"{comment} Note that {resting_on(self.axioms)}.\n" if self.axioms else ""

    @collector_paused()
    def _emit(self, target: Target, kernel: Kernel) -> str:
        aside = replace(self.context, settings=replace(self.settings, trace=None), notes=[])
        finished = run_stages(target.finish, kernel, aside)
        machine = None if "loops" in self.context.left_out else self.context.machine
        return target.emit(finished, RangeOracle(), self.settings.mode, machine)

    def json(self) -> str:
        from eqsat.lang.graph import show_graph

        return show_graph(self.kernel, self.axioms)

    def text(self) -> str:
        from eqsat.lang.printer import show_kernel

        return self._caveat("#") + show_kernel(self.kernel)

    def _repr_html_(self) -> str:
        from eqsat.lang.listings import before_and_after, for_notebook, notes, side_by_side

        return for_notebook(side_by_side(before_and_after(self.original, self.kernel)) + notes(self.notes))


@collector_paused()
def optimize(kernel: Kernel, **keywords: Unpack[Keywords]) -> Optimized:
    """Optimize a kernel. Raises `InputError` if it is provably wrong."""
    options = Options(**keywords)
    return optimize_with(kernel, options, options.settings())


def optimize_with(kernel: Kernel, options: Options, settings: Settings) -> Optimized:
    """For many kernels, since the settings of some options take long to make. No run leaves a mark on them."""
    settings = replace(settings, spent=Counter(), met={}, work={}, axioms={}, errors=[])
    context = Context(settings, options.stages_left_out, options.levels, options.watch, options.machine)
    kernel = opened = adopted(kernel, context.settings.rules.declared)
    if options.target in DIALECTS:
        check_effects_are_known(kernel)  # the loop passes would not see what an opaque one touches
        opened = opened_for_loops(kernel, context.settings.rules, DIALECTS[options.target])
    if context.settings.accuracy is not None:
        from eqsat.accuracy.improve import accurate_kernel

        opened = accurate_kernel(opened, context.settings)
        context = replace(context, settings=replace(context.settings, mode="strict"))  # what was measured is what runs
    result = Optimized(kernel, run_stages(TARGETS[options.target].stages, opened, context), context)
    if result.axioms:
        context.notes.append(resting_on(result.axioms))
    return result


def unoptimized(kernel: Kernel, mode: FloatMode = "strict") -> Optimized:
    """The kernel as it is, to be emitted literally."""
    return Optimized(kernel, kernel, Context(Options(float=mode).settings(), ["loops"]))
