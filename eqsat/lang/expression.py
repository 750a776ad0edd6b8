"""Expressions: syntax trees to typed values."""

import ast
import difflib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from eqsat.ir.declared import Vocabulary
from eqsat.ir.ops import FUNCTIONS, OPS
from eqsat.ir.source import InputError
from eqsat.ir.types import BOOL, F32, TYPES, U64, Type
from eqsat.ir.values import FALSE, TRUE, Value, apply, const, convert, negation
from eqsat.lang.literals import Operand, alike, calculate, select, settle
from eqsat.lang.overloads import call_of, mismatch
from eqsat.lang.source import Source

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "shl", ast.RShift: "shr", ast.Pow: "**",
    ast.USub: "neg", ast.Invert: "not",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip
_REVERSED = {"gt": "lt", "ge": "le"}


def operate(op: str, operands: list[Operand]) -> Operand:
    """Any operation but a select or a conversion, on operands of which some may be literals."""
    if op in _REVERSED:
        op, operands = _REVERSED[op], operands[::-1]
    if (number := calculate(op, operands)) is not None:
        return number
    if op == "**":
        raise InputError("`**` works on literals only: write pow(x, y), or multiply")
    return apply(op, *alike(operands, F32 if OPS[op].accepts == {"float"} else None))


def cast(operand: Operand, type_: Type) -> Value:
    if isinstance(operand, int) and type_.is_integer:
        number = settle(operand, U64 if type_ is U64 and operand >= 0 else None).data
        return settle(type_.wrap(number), type_)
    return convert("cast", settle(operand, type_ if type_.is_float else None), type_)


def elements(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.Tuple | ast.List) else [node]


def suggestion(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), 1)
    return f": did you mean {close[0]}?" if close else ""


def type_named(name: str, declared: Vocabulary) -> Type:
    if type_ := TYPES.get(name) or declared.types.get(name):
        return type_
    advice = {"int": ": write index or i32", "float": ": write f32 or f64"}.get(name)
    raise InputError(f"{name} is not a type{advice or suggestion(name, [*TYPES, *declared.types])}")


class ExpressionReader:
    """Reads pure expressions. The readers of kernels and rules extend `name`, `call`, `special` and `under`."""

    def __init__(self, source: Source, names: Mapping[str, Operand]) -> None:
        self.source = source
        self.names = names

    # How operands of different types meet. A reader with looser rules replaces these three.

    def settle(self, operand: Operand, type_: Type | None = None) -> Value:
        return settle(operand, type_)

    def operate(self, op: str, operands: list[Operand]) -> Operand:
        return operate(op, operands)

    def select(self, test: Value, chosen: Operand, other: Operand) -> Operand:
        return select(test, chosen, other)

    # Syntax

    def value(self, node: ast.expr, type_: Type | None = None) -> Value:
        """The expression's value, which must have `type_` if that is given."""
        with self.at(node):
            value = self.settle(self.outermost(node), type_)
        if type_ is not None and value.type is not type_:
            advice = "compare it, as in `x != 0`" if type_ is BOOL else f"write {type_}(...)"
            raise self.source.error(node, f"expected {type_}, found {value.type}: {advice}")
        return value

    def outermost(self, node: ast.expr) -> Operand:
        """As `operand`, for a whole expression."""
        try:
            return self.operand(node)
        except RecursionError:
            raise self.source.error(node, "this expression is nested too deeply: split it up") from None

    @contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        """An error that has no place yet gets the node's."""
        try:
            yield
        except InputError as error:
            raise self.located(error, node) from None

    def located(self, error: InputError, node: ast.AST) -> InputError:
        return error if error.place else self.source.error(node, error.cause)

    def operand(self, node: ast.expr) -> Operand:
        try:
            match node:
                case ast.BinOp():
                    # A long sum is a tree that leans left, too deep for recursion.
                    spine = [node]
                    while isinstance(spine[-1].left, ast.BinOp):
                        spine.append(spine[-1].left)
                    result = self.operand(spine[-1].left)
                    for node in reversed(spine):
                        result = self.operate(self.operator(node.op), [result, self.operand(node.right)])
                    return result
                case ast.Name(name):
                    return self.name(name)
                case ast.Constant(bool(flag)):
                    return TRUE if flag else FALSE
                case ast.Constant(int(number) | float(number)):
                    return number
                case ast.UnaryOp(ast.Not(), operand):
                    return apply("not", self.value(operand, BOOL))
                case ast.UnaryOp(ast.UAdd(), operand):
                    return self.operand(operand)
                case ast.UnaryOp(op, operand):
                    return self.operate(self.operator(op), [self.operand(operand)])
                case ast.Compare():
                    return self.comparison(node)
                case ast.BoolOp():
                    return self.logic(node)
                case ast.IfExp(test, body, orelse):
                    condition = self.value(test, BOOL)
                    chosen = self.under(condition, lambda: self.operand(body))
                    other = self.under(negation(condition), lambda: self.operand(orelse))
                    return self.select(condition, chosen, other)
                case ast.Call(ast.Name(name), args, []):
                    return self.call(name, args)
            return self.special(node)
        except InputError as error:
            raise self.located(error, node) from None

    def operator(self, op: ast.AST) -> str:
        if type(op) not in _OPERATORS:
            raise InputError("this operator is not in the language")
        return _OPERATORS[type(op)]

    def comparison(self, node: ast.Compare) -> Value:
        result, left = TRUE, self.operand(node.left)
        for op, side in zip(node.ops, node.comparators):
            read = partial(self.operand, side)
            right = read() if result is TRUE else self.under(result, read)
            link = settle(self.operate(self.operator(op), [left, right]))
            result, left = link if result is TRUE else apply("and", result, link), right
        return result

    def logic(self, node: ast.BoolOp) -> Value:
        op = "and" if isinstance(node.op, ast.And) else "or"
        result = self.value(node.values[0], BOOL)
        for side in node.values[1:]:
            undecided = result if op == "and" else negation(result)
            right = self.under(undecided, partial(self.value, side, BOOL))
            result = apply(op, result, settle(right))
        return result

    def type(self, node: ast.expr) -> Type:
        with self.at(node):
            return self.type_named(ast.unparse(node))

    def type_named(self, name: str) -> Type:
        return type_named(name, self.source.declared)

    def name(self, name: str) -> Operand:
        if name in self.names:
            return self.names[name]
        if name in ("inf", "nan"):
            return float(name)
        if name == "pi":
            return math.pi
        raise InputError(f"{name} is not defined{suggestion(name, self.names)}")

    def call(self, name: str, args: list[ast.expr]) -> Operand:
        match args:
            case [operand] if name in TYPES:
                return cast(self.operand(operand), TYPES[name])
            case [] if name in self.source.declared.types:  # what a variable holds before it is first set
                return const(0, self.source.declared.types[name])
            case [operand, type_] if name == "bitcast":
                return convert(name, self.value(operand), self.type(type_))
        if name in TYPES or name == "bitcast":
            raise InputError(f"write {name}({'x, type' if name == 'bitcast' else 'x'})")
        overloads = self.source.declared.ops.get(name, ())
        if not overloads and name not in FUNCTIONS:
            known = [*FUNCTIONS, *TYPES, *self.source.declared.ops]
            raise InputError(f"{name} is not a function of the language{suggestion(name, known)}")
        operands = [self.operand(arg) for arg in args]
        if declared := call_of(overloads, operands):
            return declared
        if name not in FUNCTIONS or (overloads and len(operands) != OPS[name].arity):
            raise mismatch(overloads, operands)
        return self.operate(name, operands)

    def special(self, node: ast.expr) -> Operand:
        """Any other form of expression."""
        raise InputError("this kind of expression is not in the language")

    def under(self, condition: Value, read: Callable[[], Operand]) -> Operand:
        """An operand that is evaluated only where `condition` holds."""
        return read()
