"""Whether an optimized kernel is worth having in place of the C that it was read from."""

import re

from eqsat.ir.dataflow import values_of
from eqsat.ir.kernel import Block, For, Kernel, While, name_of
from eqsat.ir.ops import LIBRARY
from eqsat.loops.nests import loops_in
from eqsat.pipeline import Optimized
from eqsat.saturate.kernels import divisions


def gains(result: Optimized, test: Kernel | None) -> list[str]:
    """What eqsat did that a compiler would not. Tidier arithmetic alone is no gain, since compilers tidy too."""
    before, after = result.original, result.kernel
    if more_accurate := [str(each) for each in result.errors if each.after != each.before]:
        return more_accurate
    if test and loop_depth(test.body) >= max(1, loop_depth(before.body)):
        return []  # the test is as long as the work
    found = [note for note in result.notes if not _is_routine(note, before)]
    if divisions(after) < divisions(before):
        found.append(f"divisions {divisions(before)} → {divisions(after)}")
    if _count(after, *LIBRARY) < _count(before, *LIBRARY):
        found.append(f"calls of the math library {_count(before, *LIBRARY)} → {_count(after, *LIBRARY)}")
    if _count(after, "sqrt") and loop_depth(before.body) == 1:
        found.append("square roots set no errno, so they vectorize")
    return found


def _is_routine(note: str, before: Kernel) -> bool:
    """Compilers too vectorize an innermost loop, and move tests out of it."""
    found = re.match(r"line (\d+): loop (\S+) (runs in tiles|has a test moved)", note)
    outer = [loop for loop in loops_in(before.body) if loop_depth(loop.body)]
    named = {(str(loop.place.line), name_of(loop.variable)) for loop in outer if loop.place}
    return found is not None and found.group(1, 2) not in named


def _count(kernel: Kernel, *ops: str) -> int:
    return sum(value.op in ops for value in values_of(kernel))


def loop_depth(block: Block) -> int:
    return max(
        (isinstance(each, For | While) + loop_depth(inner) for each in block for inner in each.blocks), default=0
    )
