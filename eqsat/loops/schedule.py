"""The order of the passes for each target. A pass proposes a shape, and the simplifier removes what that made idle."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial

from eqsat.ir.kernel import Kernel, written
from eqsat.ir.oracle import Oracle
from eqsat.ir.types import FloatMode
from eqsat.loops.block import block, pack
from eqsat.loops.cut import cut
from eqsat.loops.independence import mark
from eqsat.loops.merge import merge
from eqsat.loops.nests import is_independent, loops_in, size
from eqsat.loops.order import reorder
from eqsat.loops.ranges import renumber, settle_kinds
from eqsat.loops.reassociate import reassociate
from eqsat.loops.remember import remember
from eqsat.loops.site import Pass, run_pass
from eqsat.loops.speculate import speculate
from eqsat.loops.split import split
from eqsat.loops.spread import obstacle, spread
from eqsat.loops.tighten import tighten
from eqsat.loops.tile import tile
from eqsat.loops.unswitch import unswitch

PASSES: dict[str, Pass] = {
    "merge": merge,
    "tighten": tighten,
    "renumber": renumber,
    "split": split,
    "reorder": reorder,
    "cut": cut,
    "speculate": speculate,
    "block": block,
    "pack": pack,
    "remember": remember,
    "reassociate": reassociate,
    "tile": tile,
    "unswitch": unswitch,
    "spread": spread,
}
_MOST_SPLITS = 8
_MOST_CUTS = 3
_MOST_SIZE = 6000  # no pass that copies code runs on a kernel larger than this


@dataclass
class Shaper:
    """`tidy` is a quick simplifier, whose results the next pass reads."""

    tidy: Callable[[Kernel], Kernel]
    oracle: Callable[[], Oracle]
    without: Collection[str]
    notes: list[str] = field(default_factory=list)

    def for_cpu(self, kernel: Kernel, mode: FloatMode) -> Kernel:
        kernel = self._run(self._run(self._marked(kernel), "merge"), "tighten", reductions=False)
        kernel = self.tidy(self._run(self._marked(kernel), "renumber"))
        kernel = self._repeated(kernel, "split", _MOST_SPLITS)
        kernel = self._run(kernel, "speculate", inputs=frozenset(kernel.buffers) - written(kernel.body))
        kernel = self._repeated(self._run(self._run(kernel, "remember"), "reorder"), "cut", _MOST_CUTS)
        kernel = self._repeated(self._run(kernel, "tighten"), "renumber", 1)
        for name in ("block", "pack", *["reassociate"] * (mode == "fast"), "tile", "unswitch"):
            kernel = self._run(kernel, name) if size(kernel.body) <= _MOST_SIZE else kernel
        return settle_kinds(kernel, parallel=True)

    def for_gpu(self, kernel: Kernel) -> Kernel:
        if any(map(is_independent, loops_in(kernel.body))) or "spread" in self.without:
            return kernel
        marked = self._marked(kernel)
        if reason := obstacle(marked):
            self.notes.append(f"the kernel runs in one thread: {reason}")
            return kernel
        return self._run(marked, "spread")

    def _marked(self, kernel: Kernel) -> Kernel:
        return run_pass(kernel, mark, self.oracle(), self.notes)

    def _run(self, kernel: Kernel, name: str, **options: object) -> Kernel:
        if name in self.without:
            return kernel
        return run_pass(kernel, partial(PASSES[name], **options), self.oracle(), self.notes)

    def _repeated(self, kernel: Kernel, name: str, times: int) -> Kernel:
        """What the simplifier makes of one run of a pass may give the next something to do."""
        for _ in range(times):
            if size(kernel.body) > _MOST_SIZE or (changed := self._run(kernel, name)) is kernel:
                break
            kernel = self.tidy(changed)
        return kernel
