"""What a kernel can refer to, and questions about the syntax of its functions."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from eqsat.ir.types import TYPES, Type
from eqsat.lang.literals import Operand
from eqsat.lang.source import Source


@dataclass
class Module:
    """Named constants, functions with the text that they came from, and the full names of what is imported."""

    constants: dict[str, Operand | None] = field(default_factory=dict)
    functions: dict[str, tuple[ast.FunctionDef, Source]] = field(default_factory=dict)
    imports: dict[str, str] = field(default_factory=lambda: {"np": "numpy", "numpy": "numpy", "math": "math"})

    def full_name(self, name: str) -> str | None:
        """`numpy.exp` for `np.exp`."""
        root, dot, rest = name.partition(".")
        return self.imports.get(name) or (self.imports[root] + dot + rest if root in self.imports else None)


def dotted(node: ast.AST) -> str | None:
    """The text of a name, or of a chain of attributes."""
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(owner, attribute) if start := dotted(owner):
            return f"{start}.{attribute}"
    return None


def names_in(node: ast.AST, context: type[ast.expr_context]) -> Iterator[ast.Name]:
    return (each for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, context))


def called(node: ast.AST) -> Iterator[str]:
    return (each.func.id for each in ast.walk(node) if isinstance(each, ast.Call) and isinstance(each.func, ast.Name))


@lru_cache(1024)  # asked at each call of a helper
def returns_a_value(node: ast.AST) -> bool:
    return any(isinstance(inner, ast.Return) and inner.value for inner in ast.walk(node))


@lru_cache(1024)
def only_chooses(definition: ast.FunctionDef) -> bool:
    """Whether it returns a value, and each `return` is outside all loops."""
    loops = (node for node in ast.walk(definition) if isinstance(node, ast.For | ast.While))
    returns = [node for node in ast.walk(definition) if isinstance(node, ast.Return)]
    return bool(returns) and all(node.value for node in returns) and not any(map(returns_a_value, loops))


def type_in(annotation: ast.expr | None, source: Source) -> Type | None:
    name = ast.unparse(annotation).strip("'") if annotation else ""
    return TYPES.get(name) or source.declared.types.get(name)


def parameters(definition: ast.FunctionDef) -> list[ast.arg]:
    return definition.args.posonlyargs + definition.args.args + definition.args.kwonlyargs


def defaults(definition: ast.FunctionDef) -> dict[str, ast.expr]:
    args = definition.args
    pairs = [
        *zip(reversed(args.posonlyargs + args.args), reversed(args.defaults)),
        *zip(args.kwonlyargs, args.kw_defaults),
    ]
    return {arg.arg: default for arg, default in pairs if default is not None}


def pairs(target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    """The parts of an assignment such as `a, b = b, a`."""
    if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
        return list(zip(target.elts, value.elts))
    return [(target, value)]
