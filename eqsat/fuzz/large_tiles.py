"""Random kernels on tiles too large for a CUDA block's shared memory. No thread may be left to hold one."""

import math
from dataclasses import replace
from functools import partial
from random import Random

from eqsat.fuzz.cases import Case, Fault, compare, during
from eqsat.fuzz.generate_inputs import random_arguments
from eqsat.lang.kernel import parse_kernel
from eqsat.loops.gpu.team import local_bytes
from eqsat.options import Options
from eqsat.pipeline import optimize
from eqsat.runtime.inputs import run_interpreter

_SHAPES = ((128, 128), (64, 256), (130, 101), (150, 90), (16, 32, 32), (20000,))  # each over 48 KiB
_MOST_SHARE = 16  # a thread has a thousandth of each tile, and these kernels have far fewer than 64 tiles
_HEADS = (["for b in grid(2):"], ["for b in range(2):"], ["for g in grid(1):", "for b in threads(2):"], ["if n > 0:"])


def large_tiles_case(seed: int, base: Options) -> Case:
    rng = Random(f"large tiles {seed}")
    shape = rng.choice(_SHAPES)
    text = random_large_tile_kernel(rng, shape)
    return Case(text, partial(_check, text, 4 * math.prod(shape), base, rng))


def random_large_tile_kernel(rng: Random, shape: tuple[int, ...]) -> str:
    """It has one scalar, `n`, from 1 to 3."""
    size, type_, head = math.prod(shape), rng.choice(["f32", "i32", "f64"]), rng.choice(_HEADS)
    row, corner = "0" if head[0].startswith("if") else "b", ", ".join(["n"] * len(shape))

    def tile() -> str:
        name = rng.choice("tu")
        turned = f"reshape({name}, (2, {size // 2}))"
        return rng.choice(
            [
                name,
                f"x[{row}, (at + n) % {size}]",
                f"(x[{row}, at + n] if at + n < {size} else 0)",
                f"{name}[n]",
                f"reshape({name}, ({size},))[index(u8(x[{row}, at]))]",
                f"{name}[{corner}]",
                f"reshape(stack({turned}[1], {turned}[0]), {shape})",
            ]
        )

    def update() -> str:
        return f"{rng.choice('tu')} {rng.choice('+-')}= {tile()}"

    def statement() -> list[str]:
        return rng.choice(
            [
                ["for k in range(n):", f"    {update()}"],
                ["for k in range(n):", f"    {update()}", f"    {update()}"],
                [f"if t[{corner}] < u[{corner}]:", f"    {update()}"],
                ["w = 0", f"while w < n and t[{corner}] != 7:", f"    {update()}", "    w += 1"],
                [f"out[{row}, at + 1] = out[{row}, at] + {tile()}"],
                [f"store(out[{row}, at], {tile()}, at < {size} - n)"],
            ]
        )

    body = [f"at = reshape(arange({size}), {shape})", f"t, u = x[{row}, at], out[{row}, at]"]
    body += ["for k in range(n):", f"    t += {tile()}"]
    body += [line for _ in range(rng.randint(0, 2)) for line in statement()]
    body.append(f"out[{row}, at] += t + u")
    lines = ["assume(1 <= n <= 3)", *("    " * depth + line for depth, line in enumerate(head))]
    lines += ["    " * len(head) + line for line in body]
    signature = f"def fuzzed(x: {type_}[2, {size}], out: {type_}[2, {size + 1}], n: index):"
    return "\n    ".join([signature, *lines]) + "\n"


def _check(text: str, tile_bytes: int, base: Options, rng: Random) -> None:
    kernel, scalars = parse_kernel(text), {"n": rng.randint(1, 3)}
    args = random_arguments(kernel, scalars, rng)
    expected = run_interpreter(kernel, args)
    with during("--target cuda --float strict"):
        result = optimize(kernel, **vars(replace(base, target="cuda", float="strict")))
        is_spread = not (base.levels or base.left_out)
        if is_spread and (held := local_bytes(result.kernel.body)) > tile_bytes // _MOST_SHARE:
            raise Fault(f"one thread holds {held:,} bytes, where a tile has {tile_bytes:,} or more")
        result.cuda()
        compare(expected, run_interpreter(parse_kernel(result.text(), declared=base.declared), args), scalars)
