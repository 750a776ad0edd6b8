"""Replaces values throughout a kernel."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from eqsat.ir.dataflow import critical
from eqsat.ir.kernel import Assume, Block, Kernel, computed
from eqsat.ir.types import F32, F64, Type
from eqsat.ir.values import Value, const, postorder, rebuild
from eqsat.saturate.analysis.oracle import RangeOracle

# A 16-bit float has too little range or precision to spare for a reciprocal or a merged coefficient.
WIDE = (F32, F64)


def with_results(kernel: Kernel, new: Mapping[Value, Value]) -> Kernel:
    """The kernel with each value that it computes replaced."""

    def change(block: Block) -> Block:
        return tuple(
            effect if isinstance(effect, Assume) else effect.map_operands(new.__getitem__).map_blocks(change)
            for effect in block
        )

    return replace(kernel, body=change(kernel.body))


def rewrite(kernel: Kernel, form: Callable[[Value], Value]) -> Kernel:
    """Put `form(value)` wherever a value is computed. It is given original values, and may build on their operands."""
    done = {value: value for value in critical(kernel, RangeOracle()) if isinstance(value, Value)}
    for value in postorder(computed(kernel.body), done):
        done[value] = rebuild(form(value), done)
    labels = {done.get(value, value): label for value, label in kernel.labels.items()}
    return replace(with_results(kernel, done), labels=labels).following(done.items())


def folded(op: str, type_: Type, *constants: Value) -> Value:
    from eqsat.ir.evaluate import fold  # NumPy is slow to import, and only `fast` comes here

    return const(fold(op, type_, constants[0].type, [each.data for each in constants]), type_)


def rounded(number: float, type_: Type = F32) -> Value:
    return folded("cast", type_, const(number, F64))
