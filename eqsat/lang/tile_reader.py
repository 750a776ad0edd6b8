"""Expressions that may be tiles: syntax trees to values."""

import ast
from collections.abc import Mapping

from eqsat.ir.source import InputError
from eqsat.ir.types import INDEX, Type
from eqsat.ir.values import Value
from eqsat.lang.expression import ExpressionReader, elements
from eqsat.lang.literals import Operand, alike
from eqsat.lang.source import Source
from eqsat.lang.tiles import PICK, Tiles

_USAGE = {
    "arange": "arange(16)",
    "stack": "stack(a, b, c)",
    "broadcast": "broadcast(t, (4, 16))",
    "reshape": "reshape(t, (16, 1))",
}


class TileReader(ExpressionReader):
    def __init__(self, source: Source, names: Mapping[str, Operand], tiles: Tiles) -> None:
        super().__init__(source, names)
        self.tiles = tiles

    def value(self, node: ast.expr, type_: Type | None = None) -> Value:
        value = super().value(node, type_)
        with self.at(node):
            self.tiles.shape(value)
        return value

    def scalar(self, node: ast.expr, type_: Type | None = None, advice: str = PICK) -> Value:
        with self.at(node):
            return self.tiles.scalar(self.value(node, type_), advice)

    def call(self, name: str, args: list[ast.expr]) -> Operand:
        match name, args:
            case "arange", [extent]:
                return self.tiles.arange(self.extent(extent))
            case "stack", [_, *_]:
                return self.tiles.stack(alike([self.operand(arg) for arg in args]))
            case "broadcast" | "reshape", [tile, shape]:
                operation = self.tiles.broadcast if name == "broadcast" else self.tiles.reshape
                return operation(self.value(tile), tuple(map(self.extent, elements(shape))))
        if name in _USAGE:
            raise InputError(f"write {_USAGE[name]}")
        return super().call(name, args)

    def extent(self, node: ast.expr) -> int:
        if (value := self.value(node, INDEX)).op != "const":
            raise self.source.error(node, "a tile's extent must be a literal or a named constant")
        return int(value.data)

    def special(self, node: ast.expr) -> Operand:
        if isinstance(node, ast.Subscript) and self.tiles.shape(tile := self.value(node.value)):
            return self.tiles.pick(tile, [self.value(each) for each in elements(node.slice)])
        return super().special(node)
