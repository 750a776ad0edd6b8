"""A linearized kernel as a flat list of instructions."""

from collections.abc import Iterator
from typing import assert_never

from eqsat.codegen.linearize import GatedLoad, Let, linearize
from eqsat.ir.kernel import (
    Access,
    Assume,
    Atomic,
    Barrier,
    Block,
    Buffer,
    Declare,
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
)
from eqsat.ir.oracle import Oracle
from eqsat.ir.text import Text, show, spell
from eqsat.ir.values import Value
from eqsat.lang.prints import print_arguments


def render_linear(kernel: Kernel, oracle: Oracle) -> str:
    """One instruction a line. `oracle` knows nothing yet."""
    kernel = linearize(kernel, oracle)
    params = [f"PARAM {_declaration(param)}" for param in kernel.params]
    return "\n".join([f"KERNEL {kernel.name}", *params, *_Listing(kernel).block(kernel.body, ""), ""])


def _declaration(thing: Buffer | Value) -> str:
    if isinstance(thing, Value):
        return f"{thing.data}: {thing.type}"
    return f"{thing.name}: {thing.type}" + (f"[{', '.join(map(show, thing.shape))}]" if thing.shape else "")


class _Listing:
    def __init__(self, kernel: Kernel) -> None:
        self.labels = kernel.labels
        self.registers: dict[Value, Text] = {}

    def operand(self, value: Value) -> Text:
        return self.registers[value] if value.args else spell(value, [])

    def element(self, access: Access) -> str:
        flat = ".flat" if len(access.subscripts) < len(access.buffer.shape) else ""
        subscripts = ", ".join(self.operand(subscript).text for subscript in access.subscripts)
        return access.buffer.name + (f"{flat}[{subscripts}]" if subscripts else "")

    def block(self, block: Block, indent: str) -> Iterator[str]:
        inner = indent + "  "
        for effect in block:
            match effect:
                case Let(value):
                    text = spell(value, [self.operand(arg) for arg in value.args]).text
                    self.registers[value] = Text(f"%{len(self.registers)}")
                    label = f"  # {self.labels[value]}" if value in self.labels else ""
                    yield f"{indent}{self.operand(value).text} = {text}{label}"
                case GatedLoad(result, guard=guard, setup=setup):
                    yield from self.block(setup, indent)
                    yield f"{indent}{result.data} = LOAD {self.element(effect)} WHERE {self.operand(guard).text}"
                case Load(result):
                    yield f"{indent}{result.data} = LOAD {self.element(effect)}"
                case Store(value=value):
                    yield f"{indent}STORE {self.element(effect)}, {self.operand(value).text}"
                case Declare(buffer):
                    yield f"{indent}DECLARE {_declaration(buffer)}{' SHARED' * (buffer.space == 'shared')}"
                case Atomic(result, op=op):
                    operands = [self.element(effect), *(self.operand(each).text for each in effect.arguments)]
                    yield f"{indent}{result.data} = ATOMIC {op} {', '.join(operands)}"
                case Warp(result, op, _, width):
                    target, operands = (
                        f"{result.data} = " if result else "",
                        [self.operand(each).text for each in effect.operands],
                    )
                    yield f"{indent}{target}WARP {op} {', '.join(operands)} WIDTH {width}"
                case Opaque(result, name, args):
                    operands = [arg.name if isinstance(arg, Buffer) else self.operand(arg).text for arg in args]
                    yield f"{indent}{f'{result.data} = ' if result else ''}OPAQUE {name}({', '.join(operands)})"
                case Barrier():
                    yield f"{indent}BARRIER"
                case Print(values=values):
                    yield f"{indent}PRINT {print_arguments(effect, [self.operand(value).text for value in values])}"
                case Assume(condition):
                    yield f"{indent}ASSUME {show(condition)}"
                case If(condition, body, otherwise):
                    yield f"{indent}IF {self.operand(condition).text}"
                    yield from self.block(body, inner)
                    if otherwise:
                        yield f"{indent}ELSE"
                        yield from self.block(otherwise, inner)
                    yield f"{indent}ENDIF"
                case For(kind, variable, start, stop, step, body):
                    limits = f"{self.operand(start).text}, {self.operand(stop).text}" + f", {step}" * (step != 1)
                    yield f"{indent}{kind.upper()} {variable.data} IN {limits}"
                    yield from self.block(body, inner)
                    yield f"{indent}END {variable.data}"
                case While(head, condition, body):
                    yield f"{indent}LOOP"
                    yield from self.block(head, inner)
                    yield f"{inner}WHILE {self.operand(condition).text}"
                    yield from self.block(body, inner)
                    yield f"{indent}ENDLOOP"
                case Lowered():
                    raise TypeError(effect)
                case _:
                    assert_never(effect)
