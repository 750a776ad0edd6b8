"""A kernel's parameters: from its annotations, and from the arguments of a call where it has none."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from eqsat.ir.kernel import Buffer
from eqsat.ir.source import InputError
from eqsat.ir.types import F64, INDEX, Type
from eqsat.ir.values import Value, convert, var
from eqsat.lang.blocks import ABSENT, Binding
from eqsat.lang.expression import ExpressionReader, elements
from eqsat.lang.module import Module, names_in, parameters
from eqsat.lang.promotion import PYTHON_FLOAT
from eqsat.lang.source import Source
from eqsat.lang.validate import check_alignment, check_name


class Found(NamedTuple):
    """What a call passes for a parameter: an array of some rank, a scalar, or with no type None."""

    type: Type | None
    rank: int = 0


@dataclass
class Interface:
    params: dict[str, Buffer | Value] = field(default_factory=dict)
    names: dict[str, Binding] = field(default_factory=dict)  # what the kernel's text sees of them
    untyped: list[str] = field(default_factory=list)  # those that have the types of a call
    unnamed: list[Value] = field(default_factory=list)  # scalars that the text does not mention

    def add_unnamed(self, stem: str) -> Value:
        name = next(name for number in count() if (name := f"{stem}{number}") not in self.params | self.names)
        self.params[name] = scalar = var(name)
        self.unnamed.append(scalar)
        return scalar


def read_interface(module: Module, name: str, found: Mapping[str, Found] | None = None) -> Interface:
    """Only with what a call has `found` may an annotation, an extent or the parameter for a size be left out."""
    definition, source = module.functions[name]
    if definition.args.vararg or definition.args.kwarg:
        raise source.error(definition, "parameters must be plain: no *args or **kwargs")
    annotations: dict[str, ast.expr | None] = {}
    for arg in parameters(definition):
        if arg.arg in annotations or (arg.annotation is None and found is None):
            raise source.error(arg, f"{arg.arg} needs a name of its own and a type, such as index or f32[n]")
        annotations[check_name(arg.arg, source.place(arg))] = arg.annotation and _unquoted(arg.annotation, source)
    reader = _InterfaceReader(source, module, list(annotations), is_called=found is not None)
    for param, node in sorted(annotations.items(), key=lambda item: isinstance(item[1], ast.Subscript | ast.Call)):
        if found is not None and node is None:
            reader.untyped(param, found.get(param, Found(INDEX)))
        elif node is not None:
            reader.annotated(param, node)
    interface = reader.interface
    interface.params = {
        param: interface.params[param] for param in annotations if param in interface.params
    } | interface.params
    return interface


def _unquoted(annotation: ast.expr, source: Source) -> ast.expr:
    if not (isinstance(annotation, ast.Constant) and isinstance(annotation.value, str)):
        return annotation
    tree = Source(annotation.value, source.file, source.place(annotation).line).expression()
    for node in ast.walk(tree):
        ast.copy_location(node, annotation)
    return tree


class _InterfaceReader(ExpressionReader):
    def __init__(self, source: Source, module: Module, names: list[str], *, is_called: bool) -> None:
        self.scalars = {name: constant for name, constant in module.constants.items() if constant is not None}
        super().__init__(source, self.scalars)
        self.interface, self.is_called = Interface(names=dict.fromkeys(names, ABSENT)), is_called

    def add(self, name: str, param: Buffer | Value) -> None:
        self.interface.params[name] = self.interface.names[name] = param
        if isinstance(param, Value):
            self.scalars[name] = param

    def untyped(self, name: str, found: Found) -> None:
        self.interface.untyped.append(name)
        if found.type is PYTHON_FLOAT:
            self.add(name, scalar := var(name, F64))
            self.interface.names[name] = convert("cast", scalar, PYTHON_FLOAT)
        elif found.type:
            shape = tuple(self.interface.add_unnamed(f"{name}_size") for _ in range(found.rank))
            self.add(name, Buffer(name, found.type, shape) if shape else var(name, found.type))

    def annotated(self, name: str, node: ast.expr) -> None:
        match node:
            case ast.Call(ast.Name("aligned"), args):
                with self.at(node):
                    if len(args) != 2 or (alignment := self.value(args[1], INDEX)).op != "const":
                        raise InputError("write aligned(f32[n], 16), with a literal number of bytes")
                    self.add(name, self.buffer(name, args[0], check_alignment(alignment.data)))
            case ast.Subscript():
                self.add(name, self.buffer(name, node))
            case _:
                self.add(name, var(name, self.type(node)))

    def buffer(self, name: str, node: ast.expr, alignment: int = 1) -> Buffer:
        type_, extents = buffer_parts(node, self)
        return Buffer(name, type_, tuple(self.extent(name, each) for each in extents), alignment=alignment)

    def extent(self, buffer: str, node: ast.expr) -> Value:
        if self.is_called:
            if ast.unparse(node) == ":":
                return self.interface.add_unnamed(f"{buffer}_size")
            functions = [each.func for each in ast.walk(node) if isinstance(each, ast.Call)]
            for word in names_in(node, ast.Load):
                if word not in functions and word.id not in self.scalars and word.id not in self.interface.names:
                    self.add(word.id, var(word.id))
        return self.value(node, INDEX)


def buffer_parts(node: ast.expr, reader: ExpressionReader) -> tuple[Type, list[ast.expr]]:
    """The type and the extents in `f32[4, n]`."""
    if not isinstance(node, ast.Subscript) or not elements(node.slice):
        raise reader.source.error(node, "expected a type with extents, such as f32[4, 4]")
    return reader.type(node.value), elements(node.slice)
