"""Checks and prices simplified expressions.

An answer is compared with its input on corners, random points and the row's witness.
"""

import ast
import json
import math
import operator
from collections import Counter
from functools import reduce
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

Row = dict[str, Any]
Points = dict[str, np.ndarray]

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
INTS = {f"{s}{w}": np.dtype(f"{s}{w // 8}").type for s in "iu" for w in (8, 16, 32, 64)}
TYPES = {**FLOATS, **INTS, "index": np.int64, "bool": np.bool_}
SPELLING = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor", ast.LShift: "lshift",
    ast.RShift: "rshift", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq",
    ast.NotEq: "ne", ast.And: "and_", ast.Or: "or_", ast.USub: "neg", ast.Invert: "invert", ast.Not: "not",
}  # fmt: skip
FUNCTIONS = {
    "min": lambda a, b: np.where((a < b) | (a != a), a, b), "max": lambda a, b: np.where((a > b) | (a != a), a, b),
    "not": np.logical_not, "select": np.where, "pow": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x), "erf": lambda x: np.vectorize(math.erf)(x).astype(x.dtype),
    "tmod": np.fmod, "tdiv": lambda a, b: (a - np.fmod(a, b)) // b,
}  # fmt: skip


class Dag:
    """A hash-consed expression. Each node is (op, *children), ("const", text) or ("var", name)."""

    def __init__(self, text: str) -> None:
        self.ids: dict[tuple[Any, ...], int] = {}
        self.root = self._read(ast.parse(text, mode="eval").body)
        self.nodes = list(self.ids)

    def add(self, *node: Any) -> int:
        return self.ids.setdefault(node, len(self.ids))

    def _read(self, tree: ast.expr) -> int:
        match tree:
            case ast.Constant() | ast.UnaryOp(ast.USub(), ast.Constant()) | ast.Name("inf" | "nan"):
                return self.add("const", ast.unparse(tree))
            case ast.Name(name):
                return self.add("var", name)
            case ast.UnaryOp(op, x):
                return self.add(SPELLING[type(op)], self._read(x))
            case ast.BinOp(a, op, b):
                return self.add(SPELLING[type(op)], self._read(a), self._read(b))
            case ast.BoolOp(op, values):
                return reduce(lambda a, b: self.add(SPELLING[type(op)], a, b), map(self._read, values))
            case ast.Compare(left, ops, rest):
                xs = [self._read(x) for x in (left, *rest)]
                tests = [self.add(SPELLING[type(op)], a, b) for op, a, b in zip(ops, xs, xs[1:])]
                return reduce(lambda a, b: self.add("and_", a, b), tests)
            case ast.IfExp(test, a, b):
                return self.add("select", self._read(test), self._read(a), self._read(b))
            case ast.Call(ast.Name("bitcast"), [x, ast.Name(to)]):
                return self.add(f"bitcast:{to}", self._read(x))
            case ast.Call(ast.Name(name), args):
                return self.add(name, *map(self._read, args))
        raise ValueError(f"not in the language: {ast.unparse(tree)}")


def literal(text: str) -> bool | int | float:
    return float(text) if text in ("inf", "nan") else ast.literal_eval(text)


def price(text: str) -> tuple[int, int]:
    """The cost of an integer expression with every common subexpression shared, and its costly divisions.

    Anything by a power of two costs 1, another multiply 2, a division by a constant 3 (a multiply and a shift),
    by a variable 25, and all else 1. A remainder is priced as x - x // c * c and shares that quotient. Spelling
    a division as a multiply and a shift is the emitter's work, and has no place in an answer.
    """
    dag = Dag(text)
    constants = {i: literal(n[1]) for i, n in enumerate(dag.nodes) if n[0] == "const"}
    twos = {i for i, c in constants.items() if type(c) is int and c > 0 and c.bit_count() == 1}
    work: dict[tuple[Any, ...], int] = {}
    for op, *args in dag.nodes:
        if op in ("const", "var"):
            continue
        if op in ("floordiv", "mod", "tdiv", "tmod") and args[1] not in twos:
            work["quotient", op.startswith("t"), *args] = 3 if args[1] in constants else 25
            if op.endswith("mod"):
                work[op, *args] = 3
        else:
            work[op, *args] = 2 if op == "mul" and not twos & set(args) else 1
    return sum(work.values()), sum(key[0] == "quotient" for key in work)


def cast(x: Any, to: str) -> np.ndarray:
    x = np.asarray(x)
    if x.dtype.type in FLOATS.values() and to not in FLOATS and to != "bool":
        limits = np.iinfo(TYPES[to])
        clipped = [0 if v != v else int(min(max(v, limits.min), limits.max)) for v in map(float, x.flat)]
        return np.array(clipped, TYPES[to]).reshape(x.shape)
    return x.astype(TYPES[to])


def apply(op: str, args: list[Any]) -> Any:
    if op in TYPES:
        return cast(args[0], op)
    if op.startswith("bitcast:"):
        return np.asarray(args[0]).view(TYPES[op.partition(":")[2]])
    # A literal takes the type of the operand beside it.
    first = int(op == "select")
    if typed := [a.dtype for a in args[first:] if hasattr(a, "dtype")]:
        args[first:] = [a if hasattr(a, "dtype") else np.array(a).astype(typed[0]) for a in args[first:]]
    elif op == "select" and any(isinstance(a, float) for a in args[1:]):
        args[1:] = map(np.float32, args[1:])
    if op == "fma":
        a, b, c = (np.asarray(x, np.float64).astype(np.longdouble) for x in args)
        return (a * b + c).astype(np.float64).astype(typed[0])
    return (FUNCTIONS.get(op) or getattr(operator, op, None) or getattr(np, op))(*args)


def evaluate(text: str, points: Points) -> np.ndarray:
    dag, values = Dag(text), []
    with np.errstate(all="ignore"):
        for op, *args in dag.nodes:
            leaf = {"const": literal, "var": points.get}.get(op)
            values.append(leaf(args[0]) if leaf else apply(op, [values[a] for a in args]))
    return np.broadcast_to(values[dag.root], next(iter(points.values()), np.zeros(1)).shape)


def draw(kind: Any, rng: np.random.Generator, count: int) -> np.ndarray:
    """Values of one variable: uniform ones, small ones and those at its edges."""
    if kind == "bool":
        return rng.random(count) < 0.5
    if isinstance(kind, str) and kind in FLOATS:
        special = rng.choice([0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan], count)
        ordinary = rng.standard_normal(count) * 10.0 ** rng.integers(-4, 5, count)
        with np.errstate(over="ignore"):
            return np.where(rng.random(count) < 0.2, special, ordinary).astype(FLOATS[kind])
    if isinstance(kind, str) and kind in INTS:
        dtype, lo, hi = INTS[kind], np.iinfo(INTS[kind]).min, np.iinfo(INTS[kind]).max
    else:
        lo, hi = kind if isinstance(kind, list) else (None, None)
        lo = min(hi or 0, 0) - 4096 if lo is None else lo
        dtype, hi = np.int64, max(lo, 0) + 4096 if hi is None else hi
    uniform = rng.integers(lo, hi, count, dtype, endpoint=True)
    near = [v for base in (lo, 0, hi) for v in range(base - 3, base + 4) if lo <= v <= hi]
    small = np.clip(uniform >> rng.integers(0, int(hi - lo).bit_length() + 1, count).astype(dtype), lo, hi)
    return np.choose(
        rng.choice(3, count, p=[0.5, 0.25, 0.25]), [uniform, small, rng.choice(np.array(near, dtype), count)]
    )


def sample(row: Row, count: int = 12_000) -> Points:
    rng = np.random.default_rng(0)
    points = {name: draw(kind, rng, count) for name, kind in row["vars"].items()}
    for slot, key in enumerate(("witness", "true_at", "false_at")):
        for name, value in row.get(key, {}).items():
            points[name][slot] = float(value) if isinstance(value, str) else value
    if "assume" in row:
        holds = evaluate(row["assume"], points)
        points = {name: values[holds] for name, values in points.items()}
    return points


def counterexample(row: Row, answer: str) -> dict[str, Any] | None:
    points = sample(row)
    want, got = evaluate(row["expr"], points), evaluate(answer, points)
    if want.dtype.type in FLOATS.values():
        want, got = want.astype(np.float64), got.astype(want.dtype).astype(np.float64)
        same = (want == got) & (np.signbit(want) == np.signbit(got)) | np.isnan(want) & np.isnan(got)
    else:
        same = want == got
    return None if same.all() else {name: values[same.argmin()].item() for name, values in points.items()}


def tally(row: Row, answer: str) -> Counter[str]:
    """What a row adds to each column: a decided comparison where the truth is known, else a cost."""
    if "truth" in row:
        if row["truth"] == "neither":
            return Counter(rows=1)
        decided = {name: int(verdict is row["truth"]) for name, verdict in row["peers"].items()}
        return Counter(rows=1, decidable=1, eqsat=int(answer.strip() == str(row["truth"])), **decided)
    before = price(row["expr"])[0]
    peers = {name: price(text)[0] for name, text in row.get("peers", {}).items()}
    best, (cost, divisions) = min([before, *peers.values()]), price(answer)
    shown = {name: peers.get(name, before) for name in ("tinygrad", "tvm", "isl", "inductor") if peers}
    return Counter(rows=1, input=before, **shown, best=best, eqsat=cost, losses=int(cost > best), divisions=divisions)


def score(rows: list[Row], answers: dict[str, str]) -> tuple[dict[str, Counter[str]], list[str]]:
    """The tally of each row that is answered rightly, by id, and a line for each of the others."""
    tallies, faults = {}, []
    for row in rows:
        answer = answers.get(row["id"])
        if answer is None:
            faults.append(f"{row['id']}: no answer")
        elif (point := counterexample(row, answer)) is not None:
            faults.append(f"{row['id']}: wrong at {point}")
        else:
            tallies[row["id"]] = tally(row, answer)
    return tallies, faults


def read_rows(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]
