"""`grid` loops whose instances work together: on a sum, or on one element."""

import ast
from collections.abc import Iterator
from dataclasses import replace
from typing import TypeGuard

from eqsat.ir.kernel import Block, Effect, For, Load, Store, has_barrier, read, walk
from eqsat.ir.values import Value, variables
from eqsat.lang.module import called, dotted, names_in

PARTS = 64  # of a sum. The number is fixed, so that the result does not depend on the machine
LEAST_PART = 4096  # iterations of a loop with no other in it, below which a core's share is not worth its start

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "add", ast.Mult: "mul", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
    ast.And: "and", ast.Or: "or",
}  # fmt: skip
_EXTREMES = {"min": "min", "max": "max", "np.minimum": "min", "np.maximum": "max"}


def sums(loop: ast.For) -> dict[str, str]:
    """The variables that the loop only adds to, or multiplies, and so on, each with that operation."""
    if any(isinstance(node, ast.Return | ast.Break) for node in ast.walk(loop)) or "threads" in called(loop):
        return {}
    ops: dict[str, set[str]] = {}
    own: list[ast.expr] = []
    for target, op, mentions in _updates(loop):
        ops.setdefault(target.id, set()).add(op)
        own += target, *mentions
    others = {node.id for node in names_in(loop, ast.expr_context) if node not in own}
    return {name: each.pop() for name, each in sorted(ops.items()) if len(each) == 1 and name not in others}


def _updates(loop: ast.For) -> Iterator[tuple[ast.Name, str, list[ast.expr]]]:
    """The target and the operation of each, and where it reads the target."""
    for node in ast.walk(loop):
        match node:
            case ast.AugAssign(ast.Name() as target, op) if type(op) in _OPERATORS:
                yield target, _OPERATORS[type(op)], []
            case ast.Assign([ast.Name() as target], value):
                for combining, operand in _operands(value):
                    if dotted(operand) == target.id:
                        yield target, combining, [operand]
                        break


def _operands(node: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    """What an expression adds up, or multiplies, and so on."""
    match node:
        case ast.BinOp(left, op, right) if combining := _OPERATORS.get(type(op)):
            for side in (left,) if isinstance(op, ast.Sub) else (left, right):
                yield combining, side
                yield from (pair for pair in _operands(side) if pair[0] == combining)
        case ast.BoolOp(op, values):
            yield from ((_OPERATORS[type(op)], value) for value in values)
        case ast.Call(function, args) if combining := _EXTREMES.get(dotted(function) or ""):
            yield from ((combining, arg) for arg in args)


def in_turn(block: Block) -> Block:
    """The block with `range` for each `grid` that has no threads."""
    return tuple(_as_range(effect.map_blocks(in_turn)) for effect in block)


def as_python_runs(block: Block) -> Block:
    """The block with `range` for each `grid` that stands where none may, or whose instances update one element."""
    return tuple(
        effect.map_blocks(as_python_runs) if _is_grid(effect) and not _collides(effect) else in_turn((effect,))[0]
        for effect in block
    )


def _is_grid(effect: Effect) -> TypeGuard[For]:
    return isinstance(effect, For) and effect.kind == "grid"


def has_threads(block: Block) -> bool:
    return has_barrier(block) or any(isinstance(each, For) and each.kind == "threads" for each in walk(block))


def _as_range(effect: Effect) -> Effect:
    return replace(effect, kind="range") if _is_grid(effect) and not has_threads(effect.body) else effect


def _collides(loop: For) -> bool:
    """Whether it reads a parameter, and stores to elements of it that are the same for each instance."""
    varying: set[Value] = set(loop.defines)
    inputs = {buffer for buffer in read((loop,)) if buffer.space == "param"}
    for effect in walk(loop.body):
        if isinstance(effect, Store) and effect.buffer in inputs and varying.isdisjoint(variables(*effect.subscripts)):
            return True
        is_pure = isinstance(effect, For) or (isinstance(effect, Load) and effect.buffer.space == "param")
        if not is_pure or not varying.isdisjoint(variables(*effect.operands)):
            varying.update(effect.defines)
    return False
