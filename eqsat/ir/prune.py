"""Dead-code elimination."""

from collections import defaultdict
from dataclasses import replace

from eqsat.ir.kernel import (
    Assume,
    Barrier,
    Block,
    Buffer,
    Declare,
    Effect,
    Kernel,
    Load,
    Print,
    Store,
    blocks,
    map_blocks,
    operands,
)
from eqsat.ir.values import Value, postorder


def prune(kernel: Kernel) -> Kernel:
    """Drop every effect that no print or store to a parameter depends on. An assumption stays if its block does."""
    parents: dict[int, list[Effect]] = defaultdict(list)  # effects are keyed by identity: equal ones may repeat
    sources: dict[Buffer | Value, list[Effect]] = defaultdict(list)
    assumptions: dict[int, list[Effect]] = defaultdict(list)
    pending: list[Effect] = [effect for effect in kernel.body if isinstance(effect, Assume)]

    def index(block: Block, parent: Effect | None) -> None:
        for effect in block:
            if parent is not None:
                parents[id(effect)].append(parent)
            match effect:
                case Store(Buffer(space="param")) | Print() | Barrier():
                    pending.append(effect)
                case Store(buffer) | Declare(buffer):
                    sources[buffer].append(effect)
                case Load(result):
                    sources[result].append(effect)
                case Assume():
                    assumptions[id(parent)].append(effect)
            for inner, _ in blocks(effect):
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
        if isinstance(effect, Load):
            pending += sources.pop(effect.buffer, ())
        for value in postorder(operands(effect), needed):
            needed.add(value)
            pending += sources.pop(value, ())

    def keep(block: Block) -> Block:
        return tuple(map_blocks(effect, keep) for effect in block if id(effect) in live)

    return replace(kernel, body=keep(kernel.body))
