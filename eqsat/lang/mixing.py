"""Readers that let types mix, as the same text does in Python.

A variable has the type of its latest value. One that a loop changes has the widest type that it gets there, which is
found by reading the kernel again whenever a guess proves too narrow.
"""

from __future__ import annotations

import ast
from functools import partial, reduce

from eqsat.ir.kernel import Kernel
from eqsat.ir.ops import OPS
from eqsat.ir.source import Place
from eqsat.ir.types import BOOL, INDEX, Type
from eqsat.ir.values import ZERO, Value, apply, const, convert, negation
from eqsat.lang import library
from eqsat.lang.blocks import Unset
from eqsat.lang.builder import Builder
from eqsat.lang.expression import operate
from eqsat.lang.interface import Interface
from eqsat.lang.literals import Operand, calculate, default_type, settle
from eqsat.lang.loops import KernelReader
from eqsat.lang.module import Module, names_in
from eqsat.lang.overloads import call_of, mismatch
from eqsat.lang.promotion import PYTHON_FLOAT, common, without_python_floats

_Guesses = dict[tuple[tuple[int, ...], str], Type]  # by the calls that lead to a loop, the loop, and the variable
_ON_BOOLS = ("and", "or", "xor", "not", "eq", "ne")


class _TooNarrow(Exception):
    def __init__(self, name: str, type_: Type) -> None:
        self.name, self.type = name, type_


class _GuessAgain(Exception):
    pass


class _MixingBuilder(Builder):
    def __init__(self, reader: FloatMixer) -> None:
        super().__init__()
        self.reader = reader

    def alike(self, operands: list[Operand]) -> list[Value]:
        return self.reader.alike(operands)

    def carried(self, name: str, value: Value, type_: Type) -> Value:
        if (wider := self.reader.common(type_, value.type)) is not type_:
            raise _TooNarrow(name, wider)
        return self.reader.settle(value, type_)


class FloatMixer(KernelReader):
    """A float that comes from literals alone is exact until it meets a float with a type, and then has that type."""

    def __init__(self, module: Module, name: str, guesses: _Guesses) -> None:
        super().__init__(module, name, _MixingBuilder(self))
        self.guesses = guesses

    @classmethod
    def read(cls, module: Module, name: str, interface: Interface) -> Kernel:
        guesses: _Guesses = {}
        while True:
            try:
                return without_python_floats(cls(module, name, guesses).kernel(interface))
            except _GuessAgain:
                continue

    def common(self, a: Type, b: Type) -> Type:
        """The type in which two meet. Where they cannot it is `a`, and whatever needs them alike reports that."""
        return b if a is PYTHON_FLOAT and b.is_float else a

    def converted(self, value: Value, type_: Type) -> Value:
        return convert("cast", value, type_) if value.type is PYTHON_FLOAT and type_.is_float else value

    def settle(self, operand: Operand, type_: Type | None = None) -> Value:
        if isinstance(operand, Value):
            return self.converted(operand, type_) if type_ else operand
        return settle(operand, type_ or _type_of(operand))

    def type_for(self, operands: list[Operand]) -> Type:
        types = [operand.type for operand in operands if isinstance(operand, Value)]
        return reduce(self.common, types) if types else _type_of(*operands)

    def alike(self, operands: list[Operand]) -> list[Value]:
        type_ = self.type_for(operands)
        return [self.settle(operand, type_) for operand in operands]

    def operate(self, op: str, operands: list[Operand]) -> Operand:
        if op == "**" or not operands or calculate(op, operands) is not None:
            return super().operate(op, operands)
        type_ = self.operand_type(op, operands)
        return operate(op, [self.settle(operand, type_) for operand in operands])

    def operand_type(self, op: str, operands: list[Operand]) -> Type:
        is_literal = not any(isinstance(operand, Value) for operand in operands)
        return PYTHON_FLOAT if is_literal and _needs_floats(op) else self.type_for(operands)

    def select(self, test: Value, chosen: Operand, other: Operand) -> Operand:
        if isinstance(chosen, Value) or isinstance(other, Value):
            chosen, other = self.alike([chosen, other])
        return super().select(test, chosen, other)

    def call(self, name: str, args: list[ast.expr]) -> Operand:
        """A declared operation that takes one choice of types takes Python's floats too."""
        match self.source.declared.ops.get(name):
            case [only] if len(args) == len(only.takes) and name not in (*self.functions, *OPS):
                operands = [self.operand(arg) for arg in args]
                for at, (operand, type_) in enumerate(zip(operands, only.takes)):
                    if isinstance(operand, Value):
                        operands[at] = FloatMixer.converted(self, operand, type_)
                if called := call_of([only], operands):
                    return called
                raise mismatch([only], operands)
        return super().call(name, args)

    def assigned(self, name: str, operand: Operand, old: Type | None) -> Value:
        return super().assigned(name, operand, old and self.common(old, self.settle(operand, old).type))

    # Loops

    def key(self, loop: ast.stmt, name: str) -> tuple[tuple[int, ...], str]:
        return (*(id(args) for _, args in self.inlining), id(loop)), name

    def statement(self, node: ast.stmt, place: Place) -> None:
        if not isinstance(node, ast.For | ast.While):
            return super().statement(node, place)
        try:
            return super().statement(node, place)
        except _TooNarrow as narrow:
            self.guesses[self.key(node, narrow.name)] = narrow.type
            raise _GuessAgain from None

    def changed(self, loop: ast.For | ast.While) -> list[str]:
        names = super().changed(loop)
        for name in names:
            value = self.settle(self.name(name))
            guess = self.guesses.get(self.key(loop, name), value.type)
            self.bindings[name] = self.settle(value, self.common(value.type, guess))
        return names


class NumPyMixer(FloatMixer):
    """All numbers mix as NumPy's scalars and Python's do, and a negative subscript counts from the end."""

    def common(self, a: Type, b: Type) -> Type:
        return common(a, b)

    def converted(self, value: Value, type_: Type) -> Value:
        return convert("cast", value, type_)

    def settle(self, operand: Operand, type_: Type | None = None) -> Value:
        if type_ and not isinstance(operand, Value) and (type_ is BOOL or _type_of(operand).is_float > type_.is_float):
            operand = super().settle(operand)
        return super().settle(operand, type_)

    def value(self, node: ast.expr, type_: Type | None = None) -> Value:
        """Nothing is rounded to make a bound or a size."""
        if type_ is not INDEX:
            return super().value(node, type_)
        if (value := super().value(node)).type.is_float:
            raise self.source.error(node, f"expected an integer, found {value.type}: write int(...)")
        return self.converted(value, INDEX)

    def type_for(self, operands: list[Operand]) -> Type:
        """An integer literal that fits leaves the type as it is."""
        type_ = super().type_for(operands)
        for operand in operands:
            fits = isinstance(operand, int) and type_ is not BOOL and (type_.is_float or type_.wrap(operand) == operand)
            if not isinstance(operand, Value) and not fits:
                type_ = common(type_, _type_of(operand))
        return type_

    def operand_type(self, op: str, operands: list[Operand]) -> Type:
        type_ = self.type_for(operands)
        if _needs_floats(op):
            return common(type_, PYTHON_FLOAT)
        return INDEX if type_ is BOOL and op not in _ON_BOOLS else type_

    def operate(self, op: str, operands: list[Operand]) -> Operand:
        if op in ("floordiv", "mod") and calculate(op, operands) is None and self.type_for(operands).is_float:
            quotient, remainder = _floor_division(*self.alike(operands))
            return quotient if op == "floordiv" else remainder
        return super().operate(op, operands)

    def assigned(self, name: str, operand: Operand, old: Type | None) -> Value:
        return self.settle(operand)

    def call(self, name: str, args: list[ast.expr]) -> Operand:
        match name, args:
            case "float", _ if name not in self.functions:
                return self.settle(super().call(name, args), PYTHON_FLOAT)
            case "round", [node] if name not in self.functions:
                return library.to_nearest_integer(self, self.operand(node))
        return super().call(name, args)

    def logic(self, node: ast.BoolOp) -> Value:
        """`a or b` is one of the two, whatever their types."""
        is_and, result = isinstance(node.op, ast.And), self.value(node.values[0])
        for side in node.values[1:]:
            truth = self.settle(result, BOOL)
            undecided = truth if is_and else negation(truth)
            result, right = self.alike([result, self.under(undecided, partial(self.value, side))])
            if right.type is BOOL:
                result = apply("and" if is_and else "or", result, right)
            else:
                result = apply("select", undecided, right, result)
        return result

    def library_name(self, name: str) -> str | None:
        full_name = self.module.full_name(name)
        return full_name if full_name in library.FUNCTIONS else super().library_name(name)

    def subscript(self, node: ast.expr, extent: Value) -> Value:
        value = super().subscript(node, extent)
        if value.op == "const" and value.data >= 0:
            return value
        return apply("select", apply("lt", value, ZERO), apply("add", value, extent), value)

    def claim(self, target: ast.expr) -> None:
        for name in names_in(target, ast.Store):
            self.bindings[name.id] = Unset(f"exists only inside the loop on line {name.lineno}")


def _type_of(*literals: Operand) -> Type:
    is_float = any(not isinstance(each, Value) and default_type(each).is_float for each in literals)
    return PYTHON_FLOAT if is_float else INDEX


def _needs_floats(op: str) -> bool:
    return op in OPS and OPS[op].accepts == {"float"}


def _floor_division(a: Value, b: Value) -> tuple[Value, Value]:
    """Python's `//` and `%` on floats. The remainder has the sign of `b`, and the quotient is what goes with it."""
    zero, rest = const(0, a.type), apply("fmod", a, b)
    is_off = apply("and", apply("ne", rest, zero), apply("ne", apply("lt", rest, zero), apply("lt", b, zero)))
    toward_zero = apply("rint", apply("div", apply("sub", a, rest), b))
    quotient = apply("select", is_off, apply("sub", toward_zero, const(1, a.type)), toward_zero)
    remainder = apply("select", is_off, apply("add", rest, b), apply("copysign", rest, b))
    return apply("select", apply("eq", b, zero), apply("div", a, b), quotient), remainder
