import re
from pathlib import Path
from random import Random

import numpy as np
import pytest
from emitted import Library, compile_text, needs

from eqsat import InputError, load_kernel, optimize, parse_graph, parse_kernel
from eqsat.fuzz.generate_inputs import random_arguments
from eqsat.fuzz.generate_threads import random_block_kernel
from eqsat.ir.interpret import KernelError
from eqsat.runtime.inputs import make_inputs, make_sample, run_interpreter

EXAMPLES = Path(__file__).parents[1] / "examples" / "kernels"
CASES = {
    "shared_transpose": ({"H": 37, "W": 70}, lambda x, **_: x.T),
    "block_sum": ({"n": 700}, lambda x, **_: np.add.reduceat(x, [0, 256, 512])),
    "prefix_scan": ({"rows": 3}, lambda x, **_: np.cumsum(x, 1, np.int32)),
    "tiled_matmul": ({"M": 19, "N": 33, "K": 21}, lambda a, b, **_: a @ b),
}
WAYS = [("c", ()), ("cuda", ()), ("cuda", "threads"), ("cuda", "grid"), ("cuda", ("grid", "threads"))]


@pytest.mark.parametrize(("target", "levels"), WAYS)
def test_the_examples_agree_with_numpy_whatever_the_launch(target, levels):
    kernels = [load_kernel(EXAMPLES / f"{name}.py") for name in CASES]
    library = Library([optimize(kernel, target=target, sequential=levels).kernel for kernel in kernels], target)
    assert ("__syncthreads" in library.text) == (target == "cuda" and "threads" not in levels)
    for kernel, (sizes, expected) in zip(kernels, CASES.values()):
        args = make_inputs(kernel, sizes)
        library.check(kernel, args, {"out": expected(**args)}, 1e-4)
        library.check(kernel, args, tolerance=1e-4)


def test_the_examples_compile_with_nvcc():
    kernels = [load_kernel(EXAMPLES / f"{name}.py") for name in (*CASES, "tile_matmul")]
    cuda = "\n".join(optimize(kernel, target="cuda").cuda() for kernel in kernels)
    ptx = compile_text([needs("nvcc"), "-x", "cu", "-ptx", "-Werror", "all-warnings", "-o", "/dev/stdout", "-"], cuda)
    assert "bar.sync" in ptx
    assert ".shared" in ptx


@pytest.mark.parametrize(("target", "levels"), WAYS[:4])
def test_random_blocks(target, levels):
    cases = []
    for seed in range(8):
        text, scalars = random_block_kernel(rng := Random(f"{seed} {target} {levels}"))
        kernel = parse_kernel(text.replace("fuzzed", f"fuzzed_{seed}"))
        cases.append((kernel, random_arguments(kernel, scalars, rng)))
    results = [optimize(kernel, target=target, float="strict", sequential=levels) for kernel, _ in cases]
    library = Library([result.kernel for result in results], target)
    for kernel, args in cases:
        library.check(kernel, args)


def in_block(*lines):
    head = "def k(x: i32[n, 64], out: i32[n, 64], n: index):\n  assume(1 <= n <= 9)\n  for b in grid(n):\n"
    return parse_kernel(head + "    s = shared(i32[64])\n    " + "\n    ".join(lines))


def in_threads(*lines):
    return in_block("for t in threads(64):", *(f"  {line}" for line in lines))


def test_barriers_and_shared_memory_read_back():
    result = optimize(load_kernel(EXAMPLES / "block_sum.py"))
    args = make_inputs(result.original, {"n": 300})
    assert "BARRIER" in result.linear()
    for kernel in (parse_kernel(result.text()), parse_graph(result.json())):
        Library([kernel], "cuda").check(kernel, args, run_interpreter(result.original, args))


def test_loops_in_a_row_share_the_threads_of_one_block():
    kernel = in_block(
        "for t in threads(64):",
        "  s[t] = x[b, t]",
        "s[0] += 1",
        "for u in threads(4):",
        "  for v in threads(8):",
        "    out[b, u * 8 + v] = s[63 - u * 8 - v] + s[0]",
    )
    library = Library([optimize(kernel, target="cuda").kernel], "cuda")
    assert "__launch_bounds__(64)" in library.text
    library.check(kernel, make_inputs(kernel, {"n": 3}))


def test_no_load_crosses_a_barrier():
    kernel = in_threads(
        "own = shared(i32[64])",
        "own[t] = x[b, t]",
        "total = i32(0)",
        "for k in range(3):",
        "  barrier()",
        "  total += own[63 - t]",
        "last = own[(t + 1) % 64]",
        "barrier()",
        "own[t] = last",
        "out[b, t] = total + own[t]",
    )
    for each in (kernel, parse_kernel(optimize(kernel).text())):
        Library([each], "cuda").check(each, make_inputs(kernel, {"n": 2}))


def test_more_threads_than_a_block_has_still_meet():
    text = (EXAMPLES / "prefix_scan.py").read_text().replace("128", "2048").replace("range(7)", "range(11)")
    args = make_inputs(kernel := parse_kernel(text), {"rows": 1})
    library = Library([optimize(kernel, target="cuda").kernel], "cuda")
    library.check(kernel, args, {"out": np.cumsum(args["x"], 1, np.int32)})


@pytest.mark.parametrize(
    "header", ["if t < 64:", "if x[b, 0] > 0:", "for i in range(t, 128, 64):", "for i in range(b):", "if b + t >= 0:"]
)
def test_a_barrier_that_all_threads_reach_is_accepted(header):
    kernel = in_threads(header, "  s[t] = x[b, t]", "  barrier()", "  out[b, t] += s[63 - t]", "  barrier()")
    for target in ("c", "cuda"):
        Library([optimize(kernel, target=target).kernel], target).check(kernel, make_inputs(kernel, {"n": 3}))


@pytest.mark.parametrize(
    "lines",
    [
        ("if t < 32:", "  barrier()"),
        ("if x[b, t] > 0:", "  barrier()"),
        ("for i in range(t):", "  barrier()"),
        ("i = 0", "while i < 9:", "  i += t + 1", "  barrier()"),
        ("i = 0", "if t < 3:", "  i = 1; out[b, t] = 0", "if i == 0:", "  barrier()"),
    ],
)
@pytest.mark.parametrize("target", ["portable", "c", "cuda"])
def test_a_barrier_that_some_threads_miss_is_refused(lines, target):
    with pytest.raises(InputError, match=f":{5 + len(lines)}:9: not all threads may reach this barrier: .* on line"):
        optimize(in_threads(*lines), target=target)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("barrier()", "2:3: a barrier must stand inside a `grid` loop"),
        ("for b in grid(n):\n    s = shared(f32[20000]); s[n] = 1.0; x[b] = s[b]", "49,152 bytes of shared memory"),
        ("s = shared(f32[4]); s[0] = 1.0\n  for b in grid(n): x[b] = s[0]", "s belongs to one block"),
        ("for b in grid(1):\n    for t in threads(n): v = x[t]; barrier(); x[n - 1 - t] = v", "bound their number"),
    ],
)
def test_what_no_block_can_do_is_refused(body, cause):
    with pytest.raises(InputError, match=cause):
        optimize(parse_kernel(f"def k(x: f32[n], n: index):\n  {body}"), target="cuda")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (("s[t] = x[b, t]", "out[b, t] = s[63 - t]"), ":7:.* one thread reads .* of s that another writes on line 6"),
        (("s[t] = 1", "barrier()", "v = s[0]", "s[t] = v + 1"), ":9:.* writes .* another reads on line 8, with no"),
        (("out[b, t // 2] = x[b, t]",), ":6:.* a race: one thread writes an element of out that another writes"),
        (("out[0, t] = x[b, t]",), ":6:.* a race: one block writes"),
        (("out[b, t] = 1", "barrier()", "x[b, t] = out[0, t]"), ":8:.* one block reads .* writes on line 6"),
        (("if t > 0: s[t] = 1", "barrier()", "out[b, t] = s[t]"), ":8:.* s is read before it is written"),
        (("out[b, (t + b * b) // 1] = 1",), r":6:.* subscript 64 of out is outside its extent 64 \(seed 0, n=3\)"),
        (("assume(b + t < 64)", "out[b, t] = 1"), ":6:.* this assumption does not hold"),
    ],
)
def test_the_interpreter_names_the_line_of_each_error(lines, cause):
    with pytest.raises(KernelError, match=cause):
        make_sample(in_threads(*lines), {"n": 3})


def test_a_scatter_gets_subscripts_that_do_not_race():
    kernel = parse_kernel("def k(at: i32[50], out: index[50]):\n  for i in grid(50): out[at[i]] = i")
    sample = make_sample(kernel)
    assert sample.outputs["out"][sample.inputs["at"]].tolist() == list(range(50))


def test_a_sequential_grid_has_no_parallel_loop_in_c():
    kernel = load_kernel(EXAMPLES / "block_sum.py")
    assert re.search("omp parallel", optimize(kernel, target="c").c())
    assert not re.search("omp parallel", optimize(kernel, target="c", sequential="grid").c())


FEW_BYTES = """
def k(x: u8[8], out: u8[4], m: index):
    assume(0 <= m <= 4)
    s = local(u8[4])
    for t in range(m):
        s[t] = x[t] + x[t + m]
    for t in range(m):
        out[t] = s[(t + 3) % m]
"""
MASKED = """
def k(y: f32[4], out: f32[64]):
    for i in grid(64):
        t = local(f32[4])
        for j in range(4):
            t[j] = y[(i // 4 + i // 16) % 4]
        out[i] = t[i + i // 4 % 4 - 1] if 0 <= i + i // 4 % 4 - 1 < 4 else t[i // 4 % 4]
"""


@pytest.mark.parametrize(
    "text", [random_block_kernel(Random(22))[0], FEW_BYTES, MASKED], ids=["random", "few bytes", "masked"]
)
def test_gcc_has_no_doubts_about_an_array_that_a_loop_may_not_fill(text):
    code = optimize(parse_kernel(text), target="c").c()
    assert not compile_text([needs("gcc"), "-O3", "-Wall", "-Wextra", "-c", "-xc", "-", "-o", "/dev/null"], code)
