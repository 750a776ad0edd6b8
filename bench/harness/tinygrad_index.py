"""Times tinygrad's simplifier on the recipes that its stored answers are the best of."""

import ast
import gc
import operator
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tinygrad.uop import symbolic
from tinygrad.uop.divandmod import fold_divmod_general
from tinygrad.uop.ops import Ops, UOp, graph_rewrite

from harness.score import Dag, Row, literal

_METHODS = {
    "min": UOp.minimum,
    "max": UOp.maximum,
    "not": UOp.logical_not,
    "select": UOp.where,
    "eq": UOp.eq,
    "ne": UOp.ne,
}
_WARM_UP = ("((a*6 + b)//3%4*3 + (a*6 + b)%3 - 1)%5 + max(a, 2)", "a*6 + b >= 1 and (a + b)//2 < 3")


@dataclass(frozen=True)
class Problem:
    bounds: dict[str, list[int]]
    expr: Dag
    extents: dict[str, Dag]  # of the variables that are loops of a symbolic size
    facts: Dag | None  # the rest of what is assumed


def seconds(rows: list[Row]) -> float:
    """CPU time for building the terms and simplifying them, with caches cleared for each row. Parsing is free."""
    for expr in _WARM_UP:
        _row_seconds({"vars": {"a": [0, 9], "b": [0, 5]}, "expr": expr, "assume": "a + b < 9"})
    gc.collect()
    gc.freeze()
    return sum(map(_row_seconds, rows))


def _row_seconds(row: Row) -> float:
    problem = _read(row)
    fold_divmod_general.cache_clear()
    gc.collect()
    start = time.thread_time()
    list(_recipes(problem))
    return time.thread_time() - start


def _read(row: Row) -> Problem:
    """`i < n`, with `i` from 0, is how a loop of symbolic extent is written: tinygrad is given it as one."""
    extents: dict[str, Dag] = {}
    others = []
    for fact in _conjuncts(ast.parse(row["assume"], mode="eval").body) if "assume" in row else ():
        match fact:
            case ast.Compare(ast.Name(name), [ast.Lt()], [extent]) if row["vars"][name][0] == 0:
                sizes = {node.id for node in ast.walk(extent) if isinstance(node, ast.Name)} & row["vars"].keys()
                if sizes and name not in extents and sizes.isdisjoint([name, *extents]):
                    extents[name] = Dag(ast.unparse(extent))
                    continue
        others.append(f"({ast.unparse(fact)})")
    return Problem(row["vars"], Dag(row["expr"]), extents, Dag(" and ".join(others)) if others else None)


def _conjuncts(tree: ast.expr) -> list[ast.expr]:
    match tree:
        case ast.BoolOp(ast.And(), values):
            return [part for value in values for part in _conjuncts(value)]
        case ast.Compare(left, ops, rest):
            return [ast.Compare(a, [op], [b]) for a, op, b in zip([left, *rest], ops, rest)]
    return [tree]


def _build(dag: Dag, variables: dict[str, Any]) -> Any:
    terms: list[Any] = []
    for op, *args in dag.nodes:
        if op in ("const", "var"):
            terms.append(variables[args[0]] if op == "var" else UOp.const(literal(args[0])))
        else:
            terms.append((_METHODS.get(op) or getattr(operator, op))(*(terms[arg] for arg in args)))
    return terms[dag.root]


def _recipes(problem: Problem) -> Iterator[Any]:
    variables: dict[str, Any] = {}
    for axis, name in sorted(enumerate(problem.bounds), key=lambda pair: pair[1] in problem.extents):
        low, high = problem.bounds[name]
        if name in problem.extents:
            variables[name] = UOp.range(_build(problem.extents[name], variables).simplify(), axis)
        else:
            variables[name] = UOp.variable(name, low, high, param=True) if low else UOp.range(high + 1, axis)
    expr, light = _build(problem.expr, variables), symbolic.symbolic + symbolic.pm_simplify_valid
    valid = _build(problem.facts, variables) if problem.facts else None

    def run(term: Any, rules: Any) -> Any:
        term = graph_rewrite(term, rules)
        if valid is not None:
            term = graph_rewrite(symbolic.uop_given_valid(graph_rewrite(valid, rules), term), rules)
        if term.op is Ops.WHERE and term.dtype.name != "bool":  # as it does for a gated load
            gate, inside, outside = term.src
            term = gate.where(graph_rewrite(symbolic.uop_given_valid(gate, inside), rules), outside)
        return term

    yield (first := run(expr, light))
    yield (second := run(first, symbolic.sym))
    yield run(second, symbolic.sym)
    yield run(expr, symbolic.sym)
    if valid is not None:
        yield graph_rewrite(expr, light)
