"""Finds the operands of reductions that are worth working out once: masked, spaced or dear, and used many times."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import inf, prod

from eqsat.ir.kernel import Block, For, Load, Store, name_of, written
from eqsat.ir.ops import LIBRARY
from eqsat.ir.types import BOOL, INDEX
from eqsat.ir.values import FALSE, TRUE, Value, const, postorder, substitute, variables
from eqsat.loops.cpu.boxes import Box, iterations, slope
from eqsat.loops.cpu.masks import Masks
from eqsat.loops.cpu.windows import Axis, affine_parts, with_windows
from eqsat.loops.nests import defined, is_counted, uses
from eqsat.loops.site import Site

_LEAST_REUSE = 2  # of an element on average. A window of 3 by 3 with a step of 2 has that, but for its border
_MOST_PHASES = 16


@dataclass(frozen=True)
class Operand:
    """`inside` is its value where its coordinates are in `spans`, after `loads`. Elsewhere it is `border`."""

    value: Value
    user: For
    axes: list[Axis]
    spans: list[range]
    loads: tuple[Load, ...]
    inside: Value
    border: Value

    @property
    def name(self) -> str:
        calls = [each.op for each in postorder([self.value]) if each.op in LIBRARY]
        return calls[-1] if calls else name_of(self.loads[-1].buffer)

    def uses(self, loop: For) -> bool:
        return any(axis.position is loop for axis in self.axes)


def operands(box: Box, site: Site) -> Iterator[Operand]:
    """The largest that are worth a table."""
    changed, inside = written(box.body), defined(box.block)

    def search(block: Block, around: list[For], loads: dict[Value, Load]) -> Iterator[Operand]:
        for effect in block:
            known = {*loads, *(each.variable for each in around)}
            if isinstance(effect, Load) and effect.buffer not in changed and effect.subscripts:
                if known.issuperset(inside.intersection(variables(*effect.operands))):
                    loads = loads | {effect.result: effect}
            elif isinstance(effect, For) and is_counted(effect):
                yield from search(effect.body, [*around, effect], loads)
            elif isinstance(effect, Store) and len(around) > len(box.loops):
                pending = [effect.value]
                for value in postorder(pending)[::-1]:
                    if value not in pending or value.type in (BOOL, INDEX) or not uses([value], loads):
                        continue
                    is_known = known.issuperset(inside.intersection(variables(value)))
                    if is_known and (operand := _operand(value, around, loads, box, site)):
                        yield operand
                    else:
                        pending += value.args

    return search(box.body, box.loops, {})


def _operand(value: Value, around: list[For], known: dict[Value, Load], box: Box, site: Site) -> Operand | None:
    needed, loads = set(postorder([value])), list[Load]()
    for load in reversed(known.values()):
        if load.result in needed:
            loads.insert(0, load)
            needed.update(postorder(load.operands))
    loops = [each for each in around if each.variable in needed]
    if not loops or loops[-1] is not around[-1]:  # a compiler moves it out of the innermost loop
        return None
    strides = {each.variable: [abs(slope(load.offset, each, site) or 0) for load in loads] for each in loops}
    loops.sort(key=lambda each: -(max(strides[each.variable]) or inf))  # as the source has them in memory
    plain = Operand(value, around[-1], [], [], tuple(loads), value, const(0, value.type))
    if (operand := _in_windows(plain, loops, site)) and (reuse := _reuse(operand, around)) >= _LEAST_REUSE:
        # In a long row, `cut` does away with a mask for less than a copy costs that is read only twice.
        is_short = iterations(box.loops[-1:]) <= 2 * site.machine.lanes(value.type)
        is_masked = any(load.guard is not TRUE for load in loads) and (is_short or reuse > _LEAST_REUSE)
        is_shared = not all(map(operand.uses, box.loops))
        if is_masked or _is_dear(operand.inside) or (is_shared and any(axis.step > 1 for axis in operand.axes)):
            return operand
    operand = replace(plain, axes=(axes := [Axis(each) for each in loops]), spans=[each.coordinates for each in axes])
    return operand if _is_dear(value) and _reuse(operand, around) >= 2 * _LEAST_REUSE else None


def _is_dear(value: Value) -> bool:
    """Whether it takes more than the one operation that can go beside a load."""
    work = [each.op for each in postorder([value]) if each.args and each.args[-1].type is not INDEX]
    return len(work) > 1 or any(op in (*LIBRARY, "div", "sqrt") for op in work)


def _reuse(operand: Operand, around: list[For]) -> int:
    return round(iterations(around) / prod(len(axis.coordinates) for axis in operand.axes))


def _in_windows(operand: Operand, loops: list[For], site: Site) -> Operand | None:
    """Its masks must make one border, which has one value, or else depend on the coordinates alone."""
    axes = with_windows(loops, [load.offset for load in operand.loads], site)
    windows = [axis for axis in axes if axis.window]
    if not windows or prod(axis.step for axis in axes) > _MOST_PHASES:
        return None
    masks = Masks(windows, [load.guard for load in operand.loads])
    loads = tuple(replace(load, guard=masks.inside(load.guard)) for load in operand.loads)
    zeros = {load.result: const(0, load.result.type) for load in operand.loads if masks.outside(load.guard) is FALSE}
    inside, border = masks.inside(operand.value), substitute(masks.outside(operand.value), zeros)
    sums = affine_parts([inside, *(load.guard for load in loads)], site)
    if not all(axis.explains(sums) for axis in windows) or (masks.has_border and variables(border)):
        return None
    spans = [masks.spans[windows.index(axis)] if axis.window else axis.coordinates for axis in axes]
    border = border if masks.has_border else operand.border
    return replace(operand, axes=axes, spans=spans, loads=loads, inside=inside, border=border)
