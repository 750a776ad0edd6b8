"""Kernels that invite a miscompilation or a harmful `fma`, on data full of ties; and kernels of vectors."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

import numpy as np

from eqsat.codegen.c import render_c
from eqsat.fuzz.cases import Case, Trial, compare, during
from eqsat.fuzz.generate_inputs import random_arguments
from eqsat.fuzz.generate_lanes import random_lane_kernel
from eqsat.fuzz.harness import Call
from eqsat.ir.evaluate import Array, dtype
from eqsat.ir.kernel import Block, Effect, For, Kernel, map_values, name_of
from eqsat.ir.machine import MACHINES
from eqsat.ir.values import substitute, var
from eqsat.lang.kernel import parse_kernel
from eqsat.loops.nests import loops_in
from eqsat.options import Options
from eqsat.pipeline import optimize
from eqsat.runtime.arguments import shape
from eqsat.runtime.inputs import run_interpreter
from eqsat.saturate.analysis.oracle import RangeOracle

_HEAD = """\
def k(x: T[n], y: T[n], ids: i32[n], out: T[n], rows: T[m, W], bins: T[8], counts: i32[64], s: T, n: index, m: index,
      d: index):
    assume(9 <= n <= 4096 and 1 <= m <= 64 and -20 <= d <= 20)"""
_PRODUCTS = ("x[i] * s", "s * x[i]", "x[i] * y[i]", "x[i] * x[i]", "x[i] * 10.0", "(x[i] + 1.0) * s")


def native_case(seed: int, base: Options) -> Case:
    rng = Random(f"native {seed}")
    if seed % 2:
        text, scalars = random_lane_kernel(rng)
        return Case(text, partial(_check_lanes, text, scalars, f"native_{seed}", rng))
    lines = [_HEAD, *(f"    {line}" for line in rng.choice(_BODIES)(rng))]
    words = {"T": rng.choice(["f32", "f64"]), "W": str(rng.choice([2, 8, 16, 48, 50]))}
    text = re.sub(r"\b[TW]\b", lambda found: words[found[0]], "\n".join(lines))
    return Case(text, partial(_check, text, f"native_{seed}", base, rng))


def _extreme_then_use(rng: Random) -> list[str]:
    product = rng.choice(_PRODUCTS)
    gap = rng.choice([f"{product} - low", f"-low + {product}", f"-(low - {product})"])
    use = rng.choice([f"counts[min(index(floor({gap})), 63)] += 1", f"out[i] = sqrt({gap})"])
    return ["low = T(inf)", "for i in range(n):", f"    low = min(low, {product})", "for i in range(n):", f"    {use}"]


def _difference(rng: Random) -> list[str]:
    steps = [
        ["out[i] = sqrt(x[i] * x[i] - y[i] * y[i])"],
        ["out[i] = x[i] * s + y[i] * -s"],
        ["out[i] = y[i] * y[i]", "out[i] -= x[i] * x[i]"],
        ["out[i] = x[i] * x[i] + 0.0 - y[i] * y[i]"],
        ["counts[i % 64] += i32(x[i] * 10.0 + -7.0) + i32(ceil(x[i] * 10.0 - 8.0))"],
    ]
    return ["for i in range(n):", *(f"    {line}" for line in rng.choice(steps))]


def _pairs(rng: Random) -> list[str]:
    """As in complex arithmetic, where neighbouring lanes add and subtract."""
    first, second = rng.sample(["-", "+"], 2)
    return [
        "for i in range(n // 2):",
        f"    out[2 * i] = x[2 * i] * y[2 * i] {first} x[2 * i + 1] * y[2 * i + 1]",
        f"    out[2 * i + 1] = x[2 * i] * y[2 * i + 1] {second} x[2 * i + 1] * y[2 * i]",
    ]


def _border(rng: Random) -> list[str]:
    """A guarded load that runs off the end of its array, at a place that is known or not."""
    if rng.random() < 0.5:
        at, loops = "i + j - d", ["for g in range(m * W):", "    i, j = g // W, g % W"]
        at += rng.choice(["", " + n - 20"])
        inside = f"0 <= {at} < n"
    else:
        room = rng.choice([1, 4, 8])
        at, inside, loops = f"j + n - {room}", f"j < {room}", ["for j in range(W):", "    i = 0"]
    value = rng.choice([f"x[{at}]", f"x[{at}] / y[{at}]", f"x[{at}] / y[{at}]", f"x[{at}] * y[{at}]"])
    updates = [
        [f"rows[i, j] = rows[i, j] - T(i % 7) + ({value} if {inside} else 0.0)"],
        ["old = rows[i, j]", f"rows[i, j] = {value} if {inside} else old"],
        [f"if {inside}:", f"    rows[i, j] = {value}"],
    ]
    return [*loops, *(f"    {line}" for line in rng.choice(updates))]


def _scatter(rng: Random) -> list[str]:
    at = rng.choice(["ids[j]", "ids[j] & 3", "j * j % 8", "j * d % 8", "min(j, 5)"])
    return [
        "for i in range(m):",
        "    for j in range(min(n, W)):",
        f"        bins[{at}] += x[j]",
        f"        rows[i, j] = rows[{rng.choice(['i // 2', 'm - 1 - i', 'max(i - d, 0) % m'])}, j] + x[j]",
    ]


def _overlaps(rng: Random) -> list[str]:
    """Trips store to ranges that overlap, so a compiler must keep both loops in their order."""
    first, second = rng.sample(["i", "j"], 2)
    inner, at = rng.choice(
        [("n // 4", f"{first} + {second} * {rng.choice(['1', '3', '(d % 4)'])}"), ("i, i + n // 4", "j")]
    )
    value = rng.choice(["x[j] + T(i)", "x[j * 2] * T(i)", f"out[{at}] * 0.5 + x[j * 2]"])
    return ["for i in range(n // 4):", f"    for j in range({inner}):", f"        out[{at}] = {value}"]


def _scratch(rng: Random) -> list[str]:
    size = rng.choice([1000, 9000, 100_000])
    return [
        "for i in grid(m):",
        f"    kept = local(T[{size}])",
        "    for j in range(W):",
        f"        kept[{size - 1} - j * (d % 3)] = rows[i, j]",
        f"    rows[i, 0] = kept[{size - 1} - d % 3]",
    ]


_BODIES: list[Callable[[Random], list[str]]] = [
    _extreme_then_use,
    _difference,
    _pairs,
    _border,
    _border,
    _scatter,
    _overlaps,
    _scratch,
]


def _arguments(kernel: Kernel, rng: Random) -> dict[str, Any]:
    generator = np.random.default_rng(rng.getrandbits(64))
    args: dict[str, Any] = {"n": rng.randint(9, 130), "m": rng.randint(1, 9), "d": rng.randint(-20, 20), "s": 10.0}
    for buffer in kernel.buffers:
        pool = np.arange(7, 10) / 10 if buffer.type.is_float else np.arange(8)
        args[buffer.name] = generator.choice(pool, shape(buffer, args)).astype(dtype(buffer.type))
    return args


def _check(text: str, name: str, base: Options, rng: Random) -> Trial:
    """The compiled code must do just what the optimized kernel does: a compiler may fuse nothing more."""
    kernel = replace(parse_kernel(text), name=name)
    args = _arguments(kernel, rng)
    expected = run_interpreter(kernel, args)
    left_out = rng.choice([[], ["loops"]])  # which leaves the masks to the compiler
    with during(" --without ".join(["--target c", *left_out])):
        result = optimize(kernel, **vars(replace(base, target="c", without=(*base.left_out, *left_out))))
        found = {name: args[name] for name in expected} | run_interpreter(result.kernel, args)
        compare(_landmarks(expected), _landmarks(found), {})
    return Trial(Call(kernel, result.c(), args), found, {})


def _check_lanes(text: str, scalars: dict[str, int], name: str, rng: Random) -> Trial:
    """Vectors of each width must give the interpreter's bits."""
    kernel = replace(parse_kernel(text), name=name)
    args = random_arguments(kernel, scalars, rng)
    expected = {buffer.name: args[buffer.name] for buffer in kernel.buffers} | run_interpreter(kernel, args)
    if rng.random() < 0.7:
        kernel = replace(kernel, body=_with_lanes_for_rows(kernel))
    cpu = rng.choice(list(MACHINES))
    with during(f"--cpu {cpu}"):
        source = render_c(kernel, RangeOracle(), "strict", MACHINES[cpu])
    return Trial(Call(kernel, source, args), expected, scalars)


def _with_lanes_for_rows(kernel: Kernel) -> Block:
    """The language cannot give two nested loops one name."""
    rows = [loop.variable for loop in loops_in(kernel.body) if name_of(loop.variable) == "row"]
    lanes = {row: var(f"lane.{row.data}") for row in rows}

    def renamed(effect: Effect) -> Effect:
        effect = effect.map_blocks(lambda block: tuple(map(renamed, block)))
        return (
            replace(effect, variable=lanes.get(effect.variable, effect.variable)) if isinstance(effect, For) else effect
        )

    return tuple(map(renamed, map_values(kernel.body, lambda value: substitute(value, lanes))))


def _landmarks(outputs: Mapping[str, Array]) -> dict[str, Array]:
    """What fusing must not change: integers, and which floats are zero, infinite or NaN."""
    return {
        name: np.where(np.isfinite(each) & (each != 0), 1, each) if each.dtype.kind == "f" else each
        for name, each in outputs.items()
    }
