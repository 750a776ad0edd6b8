"""The expressions of a rule file, at one choice of its types T and U."""

import ast
import operator
from collections.abc import Iterable, Iterator, Mapping

from eqsat.ir.declared import Vocabulary
from eqsat.ir.ops import BOUNDS, FUNCTIONS
from eqsat.ir.source import InputError
from eqsat.ir.types import BOOL, TYPES, Type, integer_type, is_odd
from eqsat.ir.values import FALSE, TRUE, Value, apply, const, var
from eqsat.lang.expression import ExpressionReader, cast, operate
from eqsat.lang.literals import Operand, settle
from eqsat.lang.source import Source

Typing = tuple[Type, Type]  # a choice of T and U


def clause(source: Source, start: int, stop: int) -> tuple[Source, ast.expr]:
    """The expression between two offsets, and the text that its tree's places are in."""
    # It stays at its own line and column, inside parentheses that let it run over several lines.
    text, first = source.text, source.at_offset(start)
    if not text[start:stop].strip():
        raise InputError("an expression is missing here", first)
    padded = Source(f"({' ' * (first.column - 2)}{text[start:stop].rstrip()})", first.file, first.line)
    end = text.find("\n", stop)
    lines = text[start - first.column + 1 : end if end >= 0 else None]
    shown = Source(lines, first.file, first.line, source.declared)
    try:
        return shown, padded.expression()
    except InputError as error:
        place = error.place or first
        raise InputError(error.cause, shown.at(max(place.line - first.line, 0) + 1, place.column)) from None


class GenericReader(ExpressionReader):
    """It knows T and U, and integers of any width."""

    def __init__(self, source: Source, names: Mapping[str, Operand], typing: Typing | None) -> None:
        super().__init__(source, names)
        self.types = dict(zip("TU", typing or ()))

    def type_named(self, name: str) -> Type:
        return self.types.get(name) or integer_type(name) or super().type_named(name)

    def operate(self, op: str, operands: list[Operand]) -> Operand:
        """A function of literals alone, such as `sin(pi)`, has the type T."""
        usual = self.types.get("T")
        is_loose = not any(isinstance(each, Value) for each in operands)
        if usual and usual.is_float and is_loose and op in FUNCTIONS:
            operands = [settle(each, usual) for each in operands]
        return super().operate(op, operands)

    def comparison(self, node: ast.Compare) -> Value:
        match [self.operand(side) for side in (node.left, *node.comparators)]:
            case [int(left), int(right)]:  # such as `T.max <= index.max`, whose sides may fit no one type
                return TRUE if getattr(operator, self.operator(node.ops[0]))(left, right) else FALSE
        return super().comparison(node)

    def call(self, name: str, args: list[ast.expr]) -> Operand:
        type_ = self.types.get(name) or (None if name in TYPES else integer_type(name))
        if not (type_ and len(args) == 1):
            return _checked(super().call(name, args))
        inner = self.operand(args[0])
        if isinstance(inner, int) and type_.is_integer:
            return const(type_.wrap(inner), type_)
        return _checked(cast(inner, type_))

    def special(self, node: ast.expr) -> Operand:
        if isinstance(node, ast.Attribute) and node.attr in ("min", "max", "bits"):
            limit: int = getattr(self.type(node.value), node.attr)
            return limit
        return super().special(node)


def _checked(result: Operand) -> Operand:
    """Some operations make no sense at every width."""
    if isinstance(result, Value) and result.args:
        types = result.type, result.args[0].type
        if result.op == "bswap" and result.type.bits % 8:
            raise InputError(f"`bswap` is not defined on {result.type}, which has no whole number of bytes")
        if result.op == "cast" and any(map(is_odd, types)) and any(type_.is_float for type_ in types):
            raise InputError(f"there is no cast from {types[1]} to {types[0]}: go by way of i64 or u64")
    return result


class PatternReader(GenericReader):
    """Any name is a variable: of the type that `typed` has for it, or else of T."""

    def __init__(self, source: Source, typing: Typing, typed: Mapping[str, Type], exact_pi: bool) -> None:
        super().__init__(source, {}, typing)
        self._typed, self._exact_pi = typed, exact_pi

    def name(self, name: str) -> Operand:
        type_ = self._typed.get(name, self.types["T"])
        if name == "pi" and type_.is_float:
            return apply("acos", settle(-1, type_)) if self._exact_pi else super().name(name)
        return super().name(name) if name in ("inf", "nan") else var(name, type_)

    def call(self, name: str, args: list[ast.expr]) -> Operand:
        match args:
            case [ast.Name() as matched] if name in BOUNDS:
                return apply(name, self.value(matched))
        if name in BOUNDS:
            raise InputError(f"{name} takes one matched name")
        return operate(name, [self.operand(arg) for arg in args]) if name == "offset" else super().call(name, args)


def typed_names(trees: Iterable[ast.expr], declared: Vocabulary, usual: Type) -> dict[str, Type]:
    """The names that stand where only one type can: as a condition, or as an operand of a declared operation."""
    typed: dict[str, Type] = {}
    for node in (node for tree in trees for node in ast.walk(tree)):
        match node:
            case ast.IfExp(ast.Name(name)) | ast.UnaryOp(ast.Not(), ast.Name(name)):
                typed[name] = BOOL
            case ast.BoolOp(_, values):
                typed.update((value.id, BOOL) for value in values if isinstance(value, ast.Name))
            case ast.Call(ast.Name(name), args) if name in declared.ops:
                for arg, type_ in zip(args, _operand_types(name, len(args), declared, usual)):
                    for each in _of_one_type(arg, declared):
                        typed.setdefault(each, type_)
    return typed


def _operand_types(name: str, count: int, declared: Vocabulary, usual: Type) -> tuple[Type, ...]:
    """Of the operation of that name which has most to do with the rule's type."""
    overloads = [each for each in declared.ops[name] if len(each.params) == count]
    related = [each for each in overloads if usual in (*each.takes, each.result)]
    if related:
        return max(related, key=lambda each: [type_ is usual for type_ in each.takes]).takes
    return overloads[0].takes if len(overloads) == 1 and name not in FUNCTIONS else ()


def _of_one_type(node: ast.expr, declared: Vocabulary) -> Iterator[str]:
    """The names that have the type of the whole expression."""
    pending = [node]
    for each in pending:
        match each:
            case ast.Name(name):
                yield name
            case ast.BinOp(first, _, second) | ast.IfExp(_, first, second):
                pending += [first, second]
            case ast.UnaryOp(_, operand):
                pending.append(operand)
            case ast.Call(ast.Name(name), args) if name in FUNCTIONS and name not in declared.ops:
                pending += args
