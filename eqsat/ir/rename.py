"""Gives every definition a name of its own. A pass that copies a block leaves two definitions of each name in it."""

from collections import defaultdict
from dataclasses import replace
from itertools import count
from typing import assert_never

from eqsat.ir.kernel import (
    Assume,
    Atomic,
    Barrier,
    Block,
    Buffer,
    Declare,
    Effect,
    For,
    If,
    Kernel,
    Load,
    Lowered,
    Opaque,
    Print,
    Store,
    Warp,
    While,
    declared,
    name_of,
)
from eqsat.ir.values import Value, postorder, rebuild, var


def rename_apart(kernel: Kernel) -> Kernel:
    """The same program, in which no two loops, loads or declarations define the same name."""
    renamer = _Renamer(kernel)
    body, lineage = renamer.block(kernel.body), kernel.lineage
    if lineage:
        shapes = [extent for buffer in (*kernel.buffers, *declared(body)) for extent in buffer.shape]
        lineage = lineage.renamed({each: each for each in postorder([*kernel.scalars, *shapes])} | renamer.first)
    return replace(kernel, body=body, labels=renamer.labels, lineage=lineage)


class _Renamer:
    def __init__(self, kernel: Kernel) -> None:
        self.old_labels = kernel.labels
        self.labels: dict[Value, str] = {}
        self.numbers = count(1)
        self.buffers: dict[Buffer, Buffer] = {}
        self.values: dict[Value, Value] = {}
        self.first: dict[Value, Value] = {}  # what each became where it first stood
        self.users: dict[Value, list[Value]] = defaultdict(list)  # what to forget when a name is defined again

    def block(self, block: Block) -> Block:
        hidden = self.hidden_by(block)
        renamed = tuple(map(self.effect, block))
        self.reveal(hidden)
        return renamed

    def effect(self, effect: Effect) -> Effect:
        if isinstance(effect, While):  # the head's loads are visible in the condition and the body
            hidden = self.hidden_by(effect.head)
            head = tuple(map(self.effect, effect.head))
            effect = replace(effect, head=head, condition=self.value(effect.condition), body=self.block(effect.body))
            self.reveal(hidden)
            return effect
        effect = effect.map_operands(self.value)
        match effect:
            case Declare(buffer):
                self.buffers[buffer] = replace(buffer, name=self.fresh(buffer))
                return replace(effect, buffer=self.buffers[buffer])
            case Load(result, buffer) | Atomic(result, buffer):
                return replace(effect, result=self.define(result), buffer=self.buffers.get(buffer, buffer))
            case Store(buffer):
                return replace(effect, buffer=self.buffers.get(buffer, buffer))
            case Warp(result):
                return replace(effect, result=result and self.define(result))
            case Opaque(result):
                return replace(effect.with_buffers(self.buffers), result=result and self.define(result))
            case Assume() | Barrier() | Print() | If() | Lowered():
                return effect.map_blocks(self.block)
            case For():
                hidden = self.hidden_by((), effect.variable)
                effect = replace(effect, variable=self.define(effect.variable), body=self.block(effect.body))
                self.reveal(hidden)
                return effect
            case _:
                assert_never(effect)

    def fresh(self, thing: Buffer | Value) -> str:
        return f"{name_of(thing)}.{next(self.numbers)}"

    def define(self, old: Value) -> Value:
        new = var(self.fresh(old), old.type)
        self.bind(old, new)
        self.first.setdefault(old, new)
        if old in self.old_labels:
            self.labels[new] = self.old_labels[old]
        return new

    def bind(self, old: Value, new: Value) -> None:
        stale = [old]
        while stale:
            self.values.pop(value := stale.pop(), None)
            stale += self.users.pop(value, ())
        self.values[old] = new

    def hidden_by(self, block: Block, *more: Value) -> tuple[dict[Value, Value], dict[Buffer, Buffer]]:
        """The meanings that the names defined in a block have outside it."""
        values = [*more, *(each for effect in block for each in effect.results)]
        buffers = [effect.buffer for effect in block if isinstance(effect, Declare)]
        return (
            {old: self.values[old] for old in values if old in self.values},
            {old: self.buffers[old] for old in buffers if old in self.buffers},
        )

    def reveal(self, hidden: tuple[dict[Value, Value], dict[Buffer, Buffer]]) -> None:
        for old, new in hidden[0].items():
            self.bind(old, new)
        self.buffers |= hidden[1]

    def value(self, root: Value) -> Value:
        unseen = postorder([root], self.values)
        rebuild(root, self.values)
        for value in unseen:
            self.first.setdefault(value, self.values[value])
            for arg in value.args:
                self.users[arg].append(value)
            if value in self.old_labels:
                self.labels.setdefault(self.values[value], self.old_labels[value])
        return self.values[root]
