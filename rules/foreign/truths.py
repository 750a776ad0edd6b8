"""Tells truths from numbers in a rule that has no types.

A name is a `bool` if it stands where a truth is wanted, and nowhere in arithmetic. Where the two meet, they convert as
in C: a number is true unless it is 0, and a truth counts as 0 or 1.
"""

import ast
from collections.abc import Collection, Iterable
from typing import Literal

from eqsat.ir.types import BOOL, Type

_Sort = Literal["truth", "number"] | None  # None where either will do
_BITWISE = (ast.BitAnd, ast.BitOr, ast.BitXor)


def typed(
    left: ast.expr, right: ast.expr, guards: list[ast.expr], types: Collection[Type], names: Iterable[str]
) -> list[ast.expr]:
    """The expressions with conversions, and with types on the literals that would not get them from a neighbour."""
    typer = _Typer(types, names)
    while True:
        before = dict(typer.sorts), set(typer.tested)
        sides = [*typer.alike([left, right], None), *(typer.test(guard) for guard in guards)]
        if before == (typer.sorts, typer.tested):
            break
    if _is_literal(sides[0]):
        sides[0] = _cast(sides[0])
    return sides


def _is_literal(node: ast.expr) -> bool:
    match node:
        case ast.UnaryOp(ast.USub(), ast.Constant()):
            return True
    return isinstance(node, ast.Constant) and not isinstance(node.value, bool)


def _cast(node: ast.expr) -> ast.expr:
    return ast.Call(ast.Name("T"), [node], [])


def _anchored(operands: list[ast.expr]) -> list[ast.expr]:
    """Literals alone would be worked out by Python's rules."""
    return list(map(_cast, operands)) if all(map(_is_literal, operands)) else operands


class _Typer:
    def __init__(self, types: Collection[Type], names: Iterable[str]) -> None:
        self.types = types
        self.all_truths = BOOL in types
        self.sorts: dict[str, _Sort] = dict.fromkeys(names)
        self.tested: set[str] = set()  # those that stand as a condition, by which our own reader knows a `bool`

    def sort(self, node: ast.expr) -> _Sort:
        match node:
            case _ if self.all_truths:
                return "truth"
            case ast.Name(name):
                return self.sorts.get(name, "number")
            case (
                ast.Constant(bool())
                | ast.Compare()
                | ast.BoolOp()
                | ast.UnaryOp(ast.Not())
                | ast.Call(ast.Name("bool"))
            ):
                return "truth"
            case ast.Constant(0 | 1):
                return None
            case ast.IfExp(_, first, second):
                return self.joint([first, second])
            case ast.BinOp(first, op, second) if isinstance(op, _BITWISE):
                return self.joint([first, second]) or "number"
            case ast.UnaryOp(ast.Invert(), operand):
                return self.sort(operand) or "number"
        return "number"

    def joint(self, nodes: list[ast.expr]) -> _Sort:
        sorts = [self.sort(node) for node in nodes]
        return "number" if "number" in sorts else "truth" if "truth" in sorts else None

    def alike(self, nodes: list[ast.expr], wanted: _Sort) -> list[ast.expr]:
        sort = self.joint(nodes) or wanted
        return [self.convert(node, sort) for node in nodes]

    def test(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.Name):
            self.tested.add(node.id)
        return self.convert(node, "truth")

    def convert(self, node: ast.expr, wanted: _Sort) -> ast.expr:
        if isinstance(node, ast.Name) and node.id in self.sorts and wanted and self.sorts[node.id] != "number":
            self.sorts[node.id] = wanted
        if isinstance(node, ast.Constant) and wanted == "truth":
            return ast.Constant(bool(node.value))
        sort = self.sort(node) or wanted
        inner = self.visit(node, sort)
        if isinstance(node, ast.Name) and node.id not in self.tested and not self.all_truths:
            sort = "number"
        if (wanted, sort) == ("truth", "number"):
            return ast.Compare(_anchored([inner])[0], [ast.NotEq()], [ast.Constant(0)])
        return _cast(inner) if (wanted, sort) == ("number", "truth") else inner

    def numbers(self, nodes: list[ast.expr]) -> list[ast.expr]:
        return _anchored([self.convert(node, "truth" if self.all_truths else "number") for node in nodes])

    def visit(self, node: ast.expr, sort: _Sort) -> ast.expr:
        match node:
            case ast.Constant(int(number)) if not all(t.is_float or t.min <= number <= t.max for t in self.types):
                return _cast(node)
            case ast.IfExp(test, first, second):
                return ast.IfExp(self.test(test), *_anchored(self.alike([first, second], sort)))
            case ast.BoolOp(op, operands):
                return ast.BoolOp(op, list(map(self.test, operands)))
            case ast.UnaryOp(ast.Not() as op, operand):
                return ast.UnaryOp(op, self.test(operand))
            case ast.UnaryOp(ast.Invert() as op, operand):
                return ast.UnaryOp(op, *_anchored(self.alike([operand], None)))
            case ast.UnaryOp(op, operand) if not (
                _is_literal(node) and all(t.min < 0 or t.is_float for t in self.types)
            ):
                return ast.UnaryOp(op, *self.numbers([operand]))
            case ast.BinOp(first, op, second):
                pair = [first, second]
                first, second = _anchored(self.alike(pair, None)) if isinstance(op, _BITWISE) else self.numbers(pair)
                return ast.BinOp(first, op, second)
            case ast.Compare(first, [ast.Eq() | ast.NotEq()] as ops, [second]):
                first, second = _anchored(self.alike([first, second], None))
                return ast.Compare(first, ops, [second])
            case ast.Compare(first, ops, others):
                first, *others = self.numbers([first, *others])
                return ast.Compare(first, ops, others)
            case ast.Call(ast.Name("T"), [operand]):
                return _cast(self.convert(operand, None))
            case ast.Call(function, operands):
                return ast.Call(function, self.numbers(operands), [])
        return node
