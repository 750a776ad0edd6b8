"""The loop passes: each does its job, none changes a result, and none acts where it would be illegal."""

import json
from dataclasses import replace

import numpy as np
import pytest
from emitted import BENCH, Library

from eqsat import InputError, load_kernel, optimize, parse_kernel
from eqsat.ir.kernel import For, If, Load, Store, walk
from eqsat.ir.ops import DIVISIONS
from eqsat.loops.nests import is_lane_loop, loops_in, values_in
from eqsat.runtime.inputs import make_inputs, run_interpreter
from eqsat.targets import TARGETS

KERNELS = [*BENCH, *sorted((BENCH[0].parents[1] / "more_kernels").glob("*.py"))]
BY_NAME = {path.stem: path for path in KERNELS}


def shaped(text, sizes=({},), **options):
    """The optimized kernel, once its results are found equal to the original's."""
    kernel = load_kernel(BY_NAME[text]) if text in BY_NAME else parse_kernel(text)
    result = optimize(kernel, **{"target": "c", "float": "strict", "cpu": "avx512", **options})
    for scalars in sizes:
        inputs = make_inputs(kernel, scalars)
        found = run_interpreter(result.kernel, inputs)
        for name, wanted in run_interpreter(kernel, inputs).items():
            if result.settings.mode == "strict":
                np.testing.assert_array_equal(found[name], wanted)
            else:
                np.testing.assert_allclose(found[name], wanted, 1e-4, 1e-4)
    return result


def innermost(result):
    return [loop for loop in loops_in(result.kernel.body) if not loops_in(loop.body)]


def divides(block):
    return any(value.op in DIVISIONS for value in values_in(block))


def is_masked(block):
    return any(isinstance(each, If) or (isinstance(each, Load) and each.guard.args) for each in walk(block))


def did(result, what):
    return any(what in note for note in result.notes)


@pytest.mark.parametrize("target", ["c", "cuda"])
def test_the_sample_kernels_give_the_same_bits_when_compiled(target):
    kernels = [load_kernel(path) for path in KERNELS]
    library = Library([optimize(each, target=target, float="strict").kernel for each in kernels], target)
    for path, kernel in zip(KERNELS, kernels):
        sizes = json.loads(path.with_name("args.json").read_text())[kernel.name]["scalars"]
        for most in (3, 21, 37) if sizes else (0,):
            scalars = {name: min(size, 2 if name in ("sh", "sw") else most) for name, size in sizes.items()}
            tolerance = 1e-5 if kernel.name in ("softmax", "bias_gelu") else 0
            library.check(kernel, make_inputs(kernel, scalars), tolerance=tolerance)


COPY = "def k(x: f32[n], out: f32[n], n: index):\n    assume(0 <= n <= 9999)\n"
SIZES = [{"n": n} for n in (0, 1, 15, 16, 17, 70)]


def test_blocks_and_threads_become_one_loop_with_no_guard():
    body = "    for b in grid((n + 31) // 32):\n        for t in threads(32):\n            if b * 32 + t < n:\n"
    result = shaped(COPY + body + "                out[b * 32 + t] = x[b * 32 + t]\n", SIZES, without=["tile"])
    (loop,) = loops_in(result.kernel.body)
    assert (loop.kind, str(loop.stop), is_masked(loop.body)) == ("grid", "n", False)


def test_a_grid_stride_loop_becomes_one_loop():
    body = "    for b in grid(2):\n        for t in threads(4):\n            for i in range(b * 4 + t, n, 8):\n"
    (loop,) = loops_in(shaped(COPY + body + "                out[i] = x[i]\n", SIZES, without=["tile"]).kernel.body)
    assert loop.step == 1


@pytest.mark.parametrize("name", ["bias_relu", "concat", "roll", "rope", "im2col", "matmul", "nchw_to_nhwc"])
def test_no_division_is_left_in_an_inner_loop(name):
    assert not any(divides(loop.body) for loop in innermost(shaped(name, ())))


def test_a_split_keeps_a_ragged_start_and_end():
    result = shaped(COPY + "    for i in range(3, n):\n        out[i] = x[(i + 2) // 7] + f32((i + 2) % 7)\n", SIZES)
    assert not any(divides(loop.body) for loop in innermost(result))


def test_no_split_at_a_run_time_divisor_that_is_always_tiny():
    text = "def k(out: i32[99], d: index):\n    assume(1 <= d <= 3)\n"
    text += "    for i in range(99):\n        out[i] = i32(i // d)\n"
    assert not did(shaped(text), "split")


@pytest.mark.parametrize("subscript", ["min(max(i - 2, 0), n - 1)", "abs(i - 1) % n", "(i + 1) % n"])
def test_the_interior_has_no_clamp(subscript):
    result = shaped(COPY + f"    for i in range(n):\n        out[i] = x[{subscript}]\n", SIZES, without=["tile"])
    plain = [
        loop for loop in innermost(result) if all(v.op in ("add", "sub", "var", "const") for v in values_in(loop.body))
    ]
    assert any(loop.variable in values_in(loop.body) for loop in plain)


@pytest.mark.parametrize("name", ["depthwise_conv", "conv2d_strided", "conv_transpose", "max_pool", "stencil3d"])
def test_the_lanes_have_no_mask(name):
    loops = loops_in(shaped(name, ()).kernel.body)
    lanes = [loop for loop in loops if is_lane_loop(loop) and loop.stop.data >= 16]
    assert lanes
    assert not any(is_masked(loop.body) for loop in lanes)


def test_a_parity_test_becomes_a_step():
    body = "    for i in range(n):\n        s = f32(0)\n        for j in range(n):\n            if (i - j) % 3 == 0:\n"
    result = shaped(COPY + body + "                s += x[j]\n        out[i] = s\n", SIZES)
    assert not any(is_masked(loop.body) for loop in innermost(result))


PRODUCT = """
def k(a: f32[m, 9], b: f32[9, n], c: f32[m, n], m: index, n: index):
    for j in range(n):
        for i in range(m):
            for p in range(9):
                c[i, j] += a[i, p] * b[p, j]
"""


def test_a_product_that_adds_into_memory_is_reordered_and_tiled_with_nothing_done_twice():
    result = shaped(PRODUCT, [{"m": m, "n": n} for m in (0, 3, 9) for n in (5, 16, 35)])
    assert did(result, "j is moved innermost")
    assert did(result, "j runs in tiles of 16")


@pytest.mark.parametrize(
    "body",
    [
        "out[i] = out[max(i - 1, 0)] + x[i]",
        "out[i // 2] = x[i]",
        "out[i] = out[(i * 7) % n] + 1.0",
        "out[index(abs(x[i])) % n] += 1.0",
        "s += x[i]\n        out[i] = s",
        "for j in range(2):\n            out[min(i + j, n - 1)] = x[i]",
    ],
)
@pytest.mark.parametrize("target", ["c", "cuda"])
def test_a_loop_whose_iterations_meet_stays_in_order(body, target):
    result = shaped(COPY + f"    s = f32(0)\n    for i in range(n):\n        {body}\n", SIZES, target=target)
    assert all(loop.kind == "range" for loop in loops_in(result.kernel.body))
    assert not did(result, "loop i runs in tiles")
    assert did(result, "one thread") == (target == "cuda")


@pytest.mark.parametrize(
    ("name", "what"), [("batched_matmul", "packed copy"), ("transpose", "strips of 16"), ("layer_norm", "tiles of 8")]
)
def test_jumps_through_memory_are_dealt_with(name, what):
    assert did(shaped(name, ()), what)


def test_nothing_is_packed_for_a_loop_that_does_not_run():
    head = "def k(w: f32[m * 2, 30], x: f32[m, 30], out: f32[m, 16], m: index):\n    assume(m == 0 or 8 <= m < 99)\n"
    body = "    for i in range(m):\n        for j in range(16):\n            for p in range(30):\n"
    assert did(shaped(head + body + "                out[i, j] += w[j, p] * x[i, p]\n", [{"m": 0}, {"m": 9}]), "packed")


@pytest.mark.parametrize(("subscript", "guarded"), [("n - 1 - i", False), ("i + 1", True)])
def test_a_guard_on_data_goes_only_if_the_load_is_safe(subscript, guarded):
    body = f"    for i in range(n):\n        out[i] = x[{subscript}] if x[i] > 5.0 else 1.0\n"
    assert is_masked(shaped(COPY + body, SIZES, without=["tile"]).kernel.body) == guarded


def test_a_wavefront_is_not_interchanged():
    text = "def k(x: f32[20, 20]):\n    for j in range(1, 20):\n        for i in range(19):\n"
    assert not did(shaped(text + "            x[i, j] = x[i + 1, j - 1] + 1.0\n"), "innermost")


def test_independent_loops_are_spread_over_a_gpu():
    result = shaped(PRODUCT, [{"m": 0, "n": 4}, {"m": 19, "n": 23}], target="cuda")
    assert [loop.kind for loop in loops_in(result.kernel.body)] == ["grid", "threads", "range"]


def test_loops_in_a_row_are_each_spread_if_they_can_be():
    loops = "    for i in range(n):\n        out[i] = x[i]\n    for i in range(1, n):\n        out[i] += out[i - 1]\n"
    result = shaped(COPY + loops + "    for i in range(n):\n        out[i] *= 2\n", SIZES, target="cuda")
    assert [loop.kind for loop in result.kernel.body if hasattr(loop, "kind")] == ["grid", "range", "grid"]
    assert result.cuda().count("<<<") == 3


ROWS = "def k(x: f32[9, 70], out: f32[9, 70]):\n    for r in range(9):\n        s = f32(0)\n"
TWICE = "        for c in range(70):\n            s += exp(x[r, c])\n{}"
TWICE += "        for c in range(70):\n            out[r, c] = exp(x[r, c]) / s\n"


@pytest.mark.parametrize(("between", "calls"), [("", 1), ("        x[r, 3] = s / 99.0\n", 2)])
def test_a_library_result_is_kept_unless_its_operand_may_change(between, calls):
    result = shaped(ROWS + TWICE.format(between))
    assert sum(value.op == "exp" for value in values_in(result.kernel.body)) == calls


@pytest.mark.parametrize("update", ["s + x[i]", "max(s, x[i])", "s - x[i] * x[i]"])
def test_only_fast_reorders_a_reduction(update):
    text = COPY + f"    s = f32(1)\n    for i in range(n):\n        s = {update}\n    if n > 0:\n        out[0] = s\n"
    assert did(shaped(text, SIZES, float="fast"), "partial results")
    assert not did(shaped(text, SIZES, float="contract"), "partial results")


def test_a_running_total_that_is_stored_is_not_reordered():
    text = COPY + "    s = f32(1)\n    for i in range(n):\n        s += x[i]\n        out[i] = s\n"
    assert not did(shaped(text, SIZES, float="fast"), "partial results")


PASSES = {name for target in TARGETS.values() for stage in target.stages for name in stage.left_out_by[1:]}


@pytest.mark.parametrize("name", ["loops", *sorted(PASSES)])
def test_any_pass_can_be_left_out(name, monkeypatch):
    asked = set()

    def watched(stage):
        return replace(stage, step=lambda *args: asked.add(stage.name) or stage.step(*args))

    for target in ("c", "cuda"):
        stages = tuple(map(watched, TARGETS[target].stages))
        monkeypatch.setitem(TARGETS, target, replace(TARGETS[target], stages=stages))
    text = COPY + "    for i in range(n):\n        out[i] = x[(i + 1) % n]\n"
    for target in ("c", "cuda"):
        shaped(text, [{"n": 21}], target=target, float="fast", without=[name])
    assert asked & PASSES == (set() if name == "loops" else PASSES - {name})


@pytest.mark.parametrize("name", ["split", "cut", "tile"])
def test_the_later_passes_are_right_without_an_earlier_one(name):
    assert shaped("depthwise_conv", [{"N": 1, "C": 2, "H": 3, "W": 21}], without=[name]).notes


def test_subscripts_become_one_offset_in_which_divisions_cancel():
    text = "def k(x: f32[9, 64], out: f32[576]):\n    for i in range(576):\n        out[i] = x[i // 64, i % 64]\n"
    assert "x.flat[i]" in shaped(text, target="portable").text()
    assert "x[i // 64, i % 64]" in shaped(text, target="portable", without=["linearize"]).text()


def test_a_branch_that_is_never_taken_is_removed():
    text = (
        COPY
        + "    for i in range(n):\n        if i >= n:\n            out[i + 1] = 1.0\n"
        + "        else:\n            out[i] = x[i]\n"
    )
    assert [type(each) for each in walk(shaped(text, SIZES, target="portable").kernel.body)][1:] == [For, Load, Store]


def test_a_variable_with_one_value_does_not_stand_in_for_that_constant():
    body = "    for b in grid(1):\n        for i in range(n):\n            out[i] = x[i + b]\n"
    assert "in range(n)" in shaped(COPY + body, target="portable").text()


@pytest.mark.parametrize("target", ["portable", "c", "cuda"])
def test_a_contradictory_assumption_is_named(target):
    text = COPY + "    assume(n < 0)\n    for i in range(n):\n        out[i] = x[i]\n"
    with pytest.raises(InputError, match=r":3:5: this assumption contradicts"):
        optimize(parse_kernel(text), target=target)
