"""Says why a hot loop still runs one iteration at a time, and what would change that."""

from eqsat.ir.freedoms import allows
from eqsat.ir.kernel import Block, For, Kernel, declared, name_of, read, written
from eqsat.ir.ops import LIBRARY
from eqsat.ir.oracle import Oracle
from eqsat.ir.types import FloatMode
from eqsat.loops.cpu.model import is_vectorized
from eqsat.loops.cpu.order import is_tiny
from eqsat.loops.cpu.reassociate import reductions
from eqsat.loops.independence import carried
from eqsat.loops.nests import accesses, is_lane_loop, loops_in, values_in
from eqsat.loops.site import Site, run_pass
from eqsat.loops.strides import stride


def advice(kernel: Kernel, oracle: Oracle, mode: FloatMode) -> list[str]:
    """A loop of which some copy has lanes was not left: the other copies are its borders and remainders."""
    served = {each.place for each in loops_in(kernel.body) if any(map(is_lane_loop, loops_in(each.body)))}
    reasons: dict[object, tuple[For, Site, str | None]] = {}

    def look(loop: For, site: Site) -> Block | None:
        if loops_in(loop.body) or is_lane_loop(loop) or is_tiny(loop, site) or loop.place in served or not loop.place:
            return None
        if loop.place not in reasons or reasons[loop.place][2]:
            reasons[loop.place] = loop, site, _reason(loop, site, mode)
        return None

    run_pass(kernel, look, oracle, lines := list[str]())
    for loop, site, reason in reasons.values():
        if reason:
            site.note(loop, f"runs one iteration at a time: {reason}")
    return lines


def _reason(loop: For, site: Site, mode: FloatMode) -> str | None:
    if is_vectorized(loop, site):
        calls = [value.op for value in values_in(loop.body) if value.op in LIBRARY]
        is_barred = calls and not allows(mode, "functions")
        return f"it calls {calls[0]}, which only --float fast may replace" if is_barred else None
    if not allows(mode, "reassociate") and (totals := reductions(loop)):
        return f"{name_of(next(iter(totals)))} must add up in order, unless --float fast is given"
    name = carried(loop, site)
    kept = (written(loop.body) & read(loop.body)) - declared(loop.body)
    if any(name_of(each) == name and not each.shape for each in kept):
        return f"each needs {name} from the one before"
    touching = [each for each in accesses(loop.body) if name_of(each.buffer) == name]
    if not touching:
        return f"{name} must stay in order"
    if any(stride(each, loop, site) is None for each in touching):
        return f"two may touch one element of {name}. If they cannot, `assume` what shows it, or write a `grid` loop"
    return f"one may touch an element of {name} that another writes"
