"""The rules of kernel structure that hold whether it came from text or from a graph."""

import math

from eqsat.ir.kernel import Block, Buffer, Declare, For, Kernel, blocks, name_of
from eqsat.ir.source import InputError

MAX_LOCAL_BYTES = 1 << 20
MAX_NESTING = 64


def validate(kernel: Kernel) -> Kernel:
    _check_block(kernel.body, ())
    return kernel


def _check_block(block: Block, around: tuple[str, ...]) -> None:
    for effect in block:
        kind = effect.kind if isinstance(effect, For) else "other"
        if cause := _misplaced(kind, around) or (isinstance(effect, Declare) and _oversized(effect.buffer)):
            raise InputError(cause, effect.place)
        for inner, _ in blocks(effect):
            _check_block(inner, (*around, kind))


def _misplaced(kind: str, around: tuple[str, ...]) -> str | None:
    if len(around) > MAX_NESTING:
        return f"loops and branches nest at most {MAX_NESTING} deep"
    if kind == "grid" and set(around) - {"grid"}:
        return "a `grid` loop must be outermost: only other `grid` loops may stand around it"
    if kind == "threads" and "grid" not in around:
        return "a `threads` loop must stand inside a `grid` loop"
    if kind in ("grid", "threads") and around.count(kind) == 3:
        return f"at most three `{kind}` loops may nest"
    return None


def _oversized(buffer: Buffer) -> str | None:
    if any(extent.op != "const" or extent.data < 0 for extent in buffer.shape):
        return f"the extents of {name_of(buffer)} must be literals or named constants, and not negative"
    if math.prod(extent.data for extent in buffer.shape) * buffer.type.bits > MAX_LOCAL_BYTES * 8:
        return f"{name_of(buffer)} is larger than {MAX_LOCAL_BYTES:,} bytes: make it a parameter"
    return None
