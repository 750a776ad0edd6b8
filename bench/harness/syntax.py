"""Reads a kernel for the literal translator."""

import ast
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

INTS = {f"{s}{n}": f"{u}int{n}_t" for s, u in (("i", ""), ("u", "u")) for n in (8, 16, 32, 64)}
FLOATS = {"f32": "float", "f64": "double"}
DTYPES = {"bool": "bool", "index": "int64", "f32": "float32", "f64": "float64"} | {t: c[:-2] for t, c in INTS.items()}


class KernelError(ValueError):
    """The kernel is ill-typed, or uses a form that the translator does not translate."""


def error(node: ast.AST, why: str) -> KernelError:
    return KernelError(f"line {getattr(node, 'lineno', '?')}: {why}: {ast.unparse(node).splitlines()[0]}")


@dataclass(frozen=True)
class Param:
    name: str
    type: str
    shape: tuple[ast.expr, ...] | None  # None for a scalar


@dataclass(frozen=True)
class Kernel:
    name: str
    params: tuple[Param, ...]
    body: tuple[ast.stmt, ...]
    written: frozenset[str]  # the buffers that it stores to


def subscripts_of(node: ast.Subscript) -> tuple[ast.expr, ...]:
    return tuple(node.slice.elts) if isinstance(node.slice, ast.Tuple) else (node.slice,)


def declare(name: str, annotation: ast.expr) -> Param:
    match annotation:
        case ast.Name(id=t) if t in DTYPES:
            return Param(name, t, None)
        case ast.Subscript(value=ast.Name(id=t)) if t in DTYPES:
            return Param(name, t, subscripts_of(annotation))
    raise error(annotation, "unsupported type")


def parse(source: str) -> Kernel:
    """Parse the one function in `source`."""
    functions = [n for n in ast.parse(source).body if isinstance(n, ast.FunctionDef)]
    if len(functions) != 1:
        raise KernelError(f"expected one function, found {len(functions)}")
    fn = functions[0]
    params = []
    for arg in fn.args.args:
        if arg.annotation is None:
            raise error(arg, "parameter needs a type")
        params.append(declare(arg.arg, arg.annotation))
    stored = {
        ast.unparse(n.value) for n in ast.walk(fn) if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Store)
    }
    return Kernel(fn.name, tuple(params), tuple(fn.body), frozenset(stored & {p.name for p in params}))


def literal(node: ast.expr) -> int | float | None:
    """The number, if the expression is made of literals alone."""
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return value
        case ast.Name(id="inf" | "nan" as name):
            return float(name)
        case ast.UnaryOp(op=ast.USub(), operand=operand) if (inner := literal(operand)) is not None:
            return -inner
        case ast.BinOp(left=left, right=right) if literal(left) is not None and literal(right):
            return evaluate(node, {"nan": math.nan})  # type: ignore[no-any-return]
    return None


def evaluate(node: ast.expr, scalars: Mapping[str, Any]) -> Any:
    """The value of an extent or an assumption."""
    scope = {"__builtins__": {"min": min, "max": max, "abs": abs}, "inf": math.inf}
    if any(isinstance(n, ast.Attribute | ast.Lambda) for n in ast.walk(node)):
        raise error(node, "unsupported expression")
    return eval(compile(ast.Expression(node), "<kernel>", "eval"), scope, dict(scalars))
