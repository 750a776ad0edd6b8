"""Replaces values throughout a kernel."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from eqsat.ir.evaluate import nearest
from eqsat.ir.kernel import Assume, Block, For, Kernel, Load, Store, map_blocks, map_operands, operands, walk
from eqsat.ir.types import F32, F64, Type
from eqsat.ir.values import Value, const, postorder, rebuild

# A 16-bit float has too little range or precision to spare for a reciprocal or a merged coefficient.
WIDE = (F32, F64)


def results(kernel: Kernel) -> list[Value]:
    """The values that the kernel's effects compute. An assumption computes nothing."""
    return [value for effect in walk(kernel.body) if not isinstance(effect, Assume) for value in operands(effect)]


def rewrite(kernel: Kernel, form: Callable[[Value], Value]) -> Kernel:
    """Put `form(value)` wherever a value is computed. It is given original values, and may build on their operands."""
    done = {value: value for value in postorder(_addressing(kernel))}
    for value in postorder(results(kernel), done):
        done[value] = rebuild(form(value), done)

    def change(block: Block) -> Block:
        return tuple(
            effect if isinstance(effect, Assume) else map_blocks(map_operands(effect, done.__getitem__), change)
            for effect in block
        )

    labels = {done.get(value, value): label for value, label in kernel.labels.items()}
    return replace(kernel, body=change(kernel.body), labels=labels)


def _addressing(kernel: Kernel) -> Iterator[Value]:
    """Subscripts and loop bounds. They stay exact, since one rounding could put an access outside its buffer."""
    for effect in walk(kernel.body):
        if isinstance(effect, Load | Store):
            yield from effect.subscripts
        elif isinstance(effect, For):
            yield from operands(effect)


def rounded(number: float, type_: Type = F32) -> Value:
    return const(nearest(float(number), type_), type_)
