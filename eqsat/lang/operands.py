"""Expressions inside a kernel: those that read its variables and its memory, and the functions of libraries."""

import ast
from collections.abc import Callable, MutableMapping
from functools import reduce
from typing import get_args

from eqsat.ir.kernel import ALL_LANES, WARP_SIZE, AtomicOp, Buffer, WarpOp
from eqsat.ir.ops import FUNCTIONS
from eqsat.ir.source import InputError, Place
from eqsat.ir.types import INDEX, U32
from eqsat.ir.values import FALSE, TRUE, Value, apply, const, convert
from eqsat.ir.warps import SHUFFLES, VOTES
from eqsat.lang import library
from eqsat.lang.blocks import ABSENT, Binding, Unset
from eqsat.lang.builder import Builder
from eqsat.lang.expression import elements, suggestion
from eqsat.lang.literals import Operand, calculate
from eqsat.lang.module import Module, dotted
from eqsat.lang.source import Source
from eqsat.lang.tile_reader import TileReader
from eqsat.lang.views import Slice, View

_REDUCTIONS = {"sum": "add", "amin": "min", "amax": "max"}
ATOMICS: dict[str, AtomicOp] = {f"atomic_{op}": op for op in get_args(AtomicOp)}
WARPS: dict[str, WarpOp] = {f"warp_{op}": op for op in get_args(WarpOp)}
_STATEMENTS = {
    "assume": "assume(condition)",
    "barrier": "barrier()",
    "local": "name = local(f32[4, 4])",
    "print": 'print(f"row {r}")',
    "shared": "name = shared(f32[256])",
    "store": "store(x[t], value, mask)",
    "warp_sync": "warp_sync()",
}


class OperandReader(TileReader):
    def __init__(self, source: Source, module: Module, builder: Builder) -> None:
        super().__init__(
            source, {name: each for name, each in module.constants.items() if each is not None}, builder.tiles
        )
        self.module, self.builder = module, builder
        self.place = Place(source.file)  # of the latest statement

    @property
    def bindings(self) -> MutableMapping[str, Binding]:
        return self.builder.scope.names

    def binding(self, node: ast.expr) -> Binding:
        """What an expression stands for, where that may also be an array or None."""
        return ABSENT if self.is_none(node) else self.array(node) or self.outermost(node)

    def is_none(self, node: ast.expr) -> bool:
        if name := dotted(node):
            return self.bindings.get(name, self.module.constants.get(name, TRUE)) in (ABSENT, None)
        return isinstance(node, ast.Constant) and node.value is None

    def name(self, name: str) -> Operand:
        match self.bindings.get(name):
            case None if name not in self.names and self.module.full_name(name) in library.CONSTANTS:
                return float(library.CONSTANTS[str(self.module.full_name(name))])
            case None if name in self.names or name in ("inf", "nan", "pi"):
                return super().name(name)
            case None:
                raise InputError(f"{name} is not defined{suggestion(name, [*self.bindings, *self.names])}")
            case Buffer() | View():
                raise InputError(f"{name} is a buffer: give it subscripts, as in {name}[i]")
            case Unset(reason):
                raise InputError(f"{name} {reason}")
            case operand:
                return operand

    def operate(self, op: str, operands: list[Operand]) -> Operand:
        if op == "**" and calculate(op, operands) is None:
            base, exponent = operands
            type_ = exponent.type if isinstance(exponent, Value) and exponent.type.is_float else None
            return library.power(base if isinstance(base, Value) else self.settle(base, type_), exponent, self)
        return super().operate(op, operands)

    def comparison(self, node: ast.Compare) -> Value:
        match node:
            case ast.Compare(left, [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
                return TRUE if (self.binding(left) is ABSENT) == isinstance(op, ast.Is) else FALSE
        return super().comparison(node)

    def special(self, node: ast.expr) -> Operand:
        match node:
            case ast.Subscript(ast.Attribute(_, "shape") as whole, axis) if shape := self.shape(whole):
                if not isinstance(number := self.operand(axis), int) or not -len(shape) <= number < len(shape):
                    raise InputError(f"the subscript of this shape must be a literal below {len(shape)}")
                return shape[number]
            case ast.Subscript(owner) if not self.is_tile(owner):
                return self.builder.load(*self.element(node), self.source.place(node))
            case ast.Attribute(owner, attribute) if array := self.array(owner):
                if attribute not in ("size", "ndim"):
                    raise InputError(f"an array has no value called {attribute} here: write shape[0], size or ndim")
                return array.size if attribute == "size" else len(array.shape)
            case ast.Attribute() if name := dotted(node):
                return self.name(name)
            case ast.Call(ast.Attribute(owner, method)) if self.is_array(owner):
                raise InputError(f"an array has no method {method} here: write a loop over its elements")
            case ast.Call(function, args, []) if name := dotted(function):
                return self.call(name, args)
            case ast.Call(function) if name := dotted(function):
                self.call(name, node.args)  # which first reports a function that it does not know
                raise InputError(f"{name} takes its arguments by position here")
            case ast.Tuple():
                raise InputError("a tuple is no value here: pass several results out through an array")
        return super().special(node)

    def under(self, condition: Value, read: Callable[[], Operand]) -> Operand:
        return self.builder.under(condition, read)

    # Arrays

    def rank(self, node: ast.expr) -> int:
        """Of an array, and else 0. Nothing is evaluated."""
        match node:
            case ast.Name(name) if isinstance(binding := self.bindings.get(name), Buffer | View):
                return len(binding.shape)
            case ast.Attribute(owner, "T"):
                return self.rank(owner)
            case ast.Subscript(owner, picks):
                return max(0, self.rank(owner) - sum(not isinstance(pick, ast.Slice) for pick in elements(picks)))
        return 0

    def is_array(self, node: ast.expr) -> bool:
        return self.rank(node) > 0

    def is_tile(self, node: ast.expr) -> bool:
        """Whether subscripts on it can only pick a lane."""
        if isinstance(node, ast.Name):
            return isinstance(tile := self.bindings.get(node.id), Value) and bool(self.tiles.shape(tile))
        return not (isinstance(node, ast.Attribute) or self.is_array(node))

    def array(self, node: ast.expr) -> View | None:
        match node:
            case ast.Name(name) if isinstance(binding := self.bindings.get(name), Buffer | View):
                return View.of(binding)
            case ast.Attribute(owner, "T") if whole := self.array(owner):
                return whole.transposed
            case ast.Subscript(owner, given) if self.is_array(node) and (whole := self.array(owner)):
                self.check_count(node, len(whole.shape), exactly=False)
                return whole.part([self.pick(*pair) for pair in zip(elements(given), whole.shape)])
        return None

    def shape(self, node: ast.expr) -> tuple[Value, ...] | None:
        array = self.array(node.value) if isinstance(node, ast.Attribute) and node.attr == "shape" else None
        return array.shape if array else None

    def element(self, node: ast.Subscript) -> tuple[Buffer, tuple[Value, ...]]:
        owner = node.value
        if flat := isinstance(owner, ast.Attribute) and owner.attr == "flat":
            owner = owner.value
        if (array := self.array(owner)) is None:
            raise self.source.error(node, f"{ast.unparse(owner)} {self.why_no_array(ast.unparse(owner))}")
        extents = (array.size,) if flat else array.shape
        self.check_count(node, len(extents), exactly=True)
        subscripts = [self.subscript(*pair) for pair in zip(elements(node.slice), extents)]
        self.tiles.shape(*subscripts)
        return array.buffer, array.locate_flat(*subscripts) if flat else array.locate(subscripts)

    def why_no_array(self, name: str) -> str:
        match self.bindings.get(name):
            case Unset(reason):
                return reason
            case Value() as tile if self.tiles.shape(tile):
                return "is not a buffer: a tile's lanes cannot be set, so select with a mask"
        arrays = [other for other, binding in self.bindings.items() if isinstance(binding, Buffer | View)]
        return f"is not a buffer{suggestion(name, arrays)}"

    def check_count(self, node: ast.Subscript, wanted: int, *, exactly: bool) -> None:
        given = len(elements(node.slice))
        if given > wanted or (exactly and given < wanted):
            cause = f"{ast.unparse(node.value)} takes {wanted} subscript{'s' * (wanted > 1)}, not {given}"
            cause += ": only single elements can be computed with, so write a loop" if given < wanted else ""
            raise self.source.error(node, cause)

    def pick(self, node: ast.expr, extent: Value) -> Value | Slice:
        if not isinstance(node, ast.Slice):
            with self.at(node):
                return self.tiles.scalar(self.subscript(node, extent))
        if not isinstance(step := self.operand(node.step) if node.step else 1, int) or step == 0:
            raise self.source.error(node, "the step of a slice must be a literal or a named constant, and not 0")
        start, stop = (self.scalar(bound, INDEX) if bound else None for bound in (node.lower, node.upper))
        return Slice.of(extent, start, stop, step)

    def subscript(self, node: ast.expr, extent: Value) -> Value:
        """A negative literal counts from the end."""
        if isinstance(node, ast.Slice):
            raise self.source.error(node, "a slice is an array, and one element is needed here: write a loop")
        if not (value := self.value(node)).type.is_integer:
            raise self.source.error(node, f"a subscript must be an integer, not {value.type}")
        value = convert("cast", value, INDEX)
        is_from_end = isinstance(node, ast.UnaryOp) and value.op == "const" and value.data < 0
        return apply("sub", extent, const(-value.data)) if is_from_end else value

    # Calls

    def call(self, name: str, args: list[ast.expr]) -> Operand:
        if name in self.source.declared.ops:
            return super().call(name, args)
        if name in _STATEMENTS:
            raise InputError(f"{name} makes a statement of its own: write {_STATEMENTS[name]}")
        if name in _REDUCTIONS:
            return self.reduction(name, args)
        if name in ATOMICS:
            return self.atomic(name, args)
        if name in WARPS:
            return self.warp(name, args)
        match name, args:
            case "len", [node] if array := self.array(node):
                return array.shape[0]
            case "len", [node] if shape := self.shape(node):
                return len(shape)
            case "len", _:
                raise InputError("len takes one array")
            case "min" | "max", [_, _, _, *_]:
                return reduce(lambda left, right: self.operate(name, [left, right]), map(self.operand, args))
        if full_name := self.library_name(name):
            return library.call(full_name, args, self)
        return super().call(name, args)

    def library_name(self, name: str) -> str | None:
        """The language's own functions keep their meaning, whatever is imported."""
        if name in ("int", "float"):
            return name
        full_name = None if name in FUNCTIONS else self.module.full_name(name)
        return full_name if "." in name or full_name in library.FUNCTIONS else None

    def reduction(self, name: str, args: list[ast.expr]) -> Value:
        if len(args) not in (1, 2):
            raise InputError(f"write {name}(t), or {name}(t, axis)")
        tile, axis = self.value(args[0]), self.value(args[1], INDEX) if args[1:] else None
        if axis is not None and axis.op != "const":
            raise self.source.error(args[1], "an axis must be a literal or a named constant")
        return self.builder.reduced(_REDUCTIONS[name], tile, axis.data if axis else None)

    def atomic(self, name: str, args: list[ast.expr]) -> Value:
        op = ATOMICS[name]
        if len(args) != (3 if op == "cas" else 2) or not isinstance(element := args[0], ast.Subscript):
            raise InputError(f"write {name}(x[i], {'expected, value' if op == 'cas' else 'value'})")
        buffer, subscripts = self.element(element)
        expected = self.value(args[1], buffer.type) if op == "cas" else None
        value = self.value(args[-1], buffer.type)
        return self.builder.atomic(op, buffer, subscripts, value, expected, self.source.place(element))

    def warp(self, name: str, args: list[ast.expr]) -> Value:
        op = WARPS[name]
        needed = (
            ["value", "lane"] if op in SHUFFLES else ["condition"] if op in VOTES else [] if op == "sync" else ["value"]
        )
        optional = ["mask"] if op in (*VOTES, "sync") else ["width", "mask"]
        if not len(needed) <= len(args) <= len(needed + optional):
            raise InputError(f"write {name}({', '.join(needed)}), with {' and '.join(optional)} after that if need be")
        given = dict(zip(needed + optional, args))
        operands = [self.value(given[word]) for word in needed]
        if op in SHUFFLES and operands[1].type.is_integer:
            operands[1] = convert("cast", operands[1], INDEX)
        width = self.value(given["width"], INDEX).data if "width" in given else WARP_SIZE
        if not isinstance(width, int):
            raise self.source.error(given["width"], "the width must be a literal or a named constant")
        mask = self.value(given["mask"], U32) if "mask" in given else ALL_LANES
        return self.builder.warp(op, *operands, mask=mask, width=width, place=self.place)
