"""The divisions and masks that a kernel still computes on each trip of an innermost loop."""

from collections.abc import Iterator
from dataclasses import dataclass

from eqsat.ir.cost import is_costly_division
from eqsat.ir.kernel import Assume, Effect, For, If, Kernel, Load, While, name_of, walk
from eqsat.ir.source import Place
from eqsat.ir.text import show
from eqsat.ir.values import Value, postorder, substitute, var, variables


@dataclass(frozen=True)
class Survivor:
    what: str  # such as "division by 7"
    place: Place | None  # of the first effect that needs it


def survivors(kernel: Kernel) -> list[Survivor]:
    """In program order, and each once, though its loop may have been copied."""
    loops = [effect for effect in walk(kernel.body) if isinstance(effect, For | While)]
    innermost = [loop for loop in loops if not any(isinstance(each, For | While) for each in walk(loop.body))]
    return list(dict.fromkeys(survivor for loop in innermost for survivor in _inside(loop)))


def _inside(loop: For | While) -> Iterator[Survivor]:
    effects = [loop, *walk(loop.head + loop.body)] if isinstance(loop, While) else list(walk(loop.body))
    loaded = {result for effect in effects for result in effect.results}
    counters = {loop.variable} if isinstance(loop, For) else set()
    seen: set[Value] = set()
    by_data, by_position = set(loaded), set(counters)  # the values that depend on them
    for effect in (each for each in effects if not isinstance(each, Assume)):
        seen.update(values := postorder(effect.operands, seen))
        for value in values:
            for dependent in by_data, by_position:
                if not dependent.isdisjoint(value.args):
                    dependent.add(value)
            if is_costly_division(value) and (value in by_data or value in by_position):
                yield Survivor(f"division by {_as_written(value.args[1])}", effect.place)
        # A test of the data is the kernel's own work. A test of the position is a mask.
        if any(each in by_position and each not in by_data for each in _conditions(effect, values)):
            yield Survivor("mask", effect.place)


def _conditions(effect: Effect, values: list[Value]) -> list[Value]:
    own = [effect.guard] if isinstance(effect, Load) else [effect.condition] if isinstance(effect, If) else []
    return own + [value.args[0] for value in values if value.op == "select"]


def _as_written(value: Value) -> str:
    return show(substitute(value, {leaf: var(name_of(leaf), leaf.type) for leaf in variables(value)}))
