"""Dead-code elimination."""

from collections import defaultdict
from dataclasses import replace

from eqsat.ir.kernel import Assume, Block, Buffer, Declare, Effect, Kernel
from eqsat.ir.values import Value, postorder


def prune(kernel: Kernel) -> Kernel:
    """Drop every effect that no output, barrier or write to a parameter needs. An assumption stays with its block."""
    parents: dict[int, list[Effect]] = defaultdict(list)  # effects are keyed by identity: equal ones may repeat
    sources: dict[Buffer | Value, list[Effect]] = defaultdict(list)
    assumptions: dict[int, list[Effect]] = defaultdict(list)
    pending: list[Effect] = [effect for effect in kernel.body if isinstance(effect, Assume)]

    def index(block: Block, parent: Effect | None) -> None:
        for effect in block:
            if parent is not None:
                parents[id(effect)].append(parent)
            if effect.is_output or effect.is_barrier or any(buffer.space == "param" for buffer in effect.writes):
                pending.append(effect)
            if isinstance(effect, Assume):
                assumptions[id(parent)].append(effect)
            for buffer in (effect.buffer,) if isinstance(effect, Declare) else effect.writes:
                sources[buffer].append(effect)
            for variable in effect.defines:
                sources[variable].append(effect)
            for inner in effect.blocks:
                index(inner, effect)

    index(kernel.body, None)
    live: set[int] = set()
    needed: set[Value] = set()
    while pending:
        effect = pending.pop()
        if id(effect) in live:
            continue
        live.add(id(effect))
        pending += parents[id(effect)] + assumptions[id(effect)]
        for buffer in effect.reads:
            pending += sources.pop(buffer, ())
        for value in postorder(effect.operands, needed):
            needed.add(value)
            pending += sources.pop(value, ())

    def keep(block: Block) -> Block:
        return tuple(effect.map_blocks(keep) for effect in block if id(effect) in live)

    return replace(kernel, body=keep(kernel.body))


def pruned(block: Block) -> Block:
    return prune(Kernel("", (), block)).body
