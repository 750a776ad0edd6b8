"""Nests as people write them: what is reordered, what must not be, and what the summary says of the rest."""

from dataclasses import replace

import numpy as np
import pytest
from test_loops import did, shaped

from eqsat import Options, optimize, parse_kernel
from eqsat.fuzz.cases import Fault
from eqsat.fuzz.layers import layers_case
from eqsat.fuzz.nests import nests_case
from eqsat.ir.kernel import Declare, Load, Store, walk
from eqsat.ir.machine import MACHINES
from eqsat.loops.independence import mark
from eqsat.loops.nests import loops_in, values_in
from eqsat.loops.site import run_pass
from eqsat.runtime.inputs import run_interpreter
from eqsat.saturate.analysis.oracle import RangeOracle


def kernel(params, *lines, sizes="n"):
    scalars = ", ".join(f"{name}: index" for name in sizes)
    limits = " and ".join(f"0 <= {name} <= 5000" for name in sizes)
    return "\n    ".join([f"def k({params}, {scalars}):", f"assume({limits})", *lines])


def nest(heads, *body):
    """Each loop is written as its variable and its range."""
    lines = [f"{'    ' * depth}for {head[0]} in range({head[2:]}):" for depth, head in enumerate(heads)]
    return lines + ["    " * len(heads) + line for line in body]


@pytest.mark.parametrize(
    ("update", "kinds"),
    [
        ("a[i * n + j] = 1.0", "grid grid"),
        ("a[(i << 13) + j] = 1.0", "grid grid"),
        ("a[i * (n + 1) + j + 1] = a[i * (n + 1) + j]", "grid range"),
        ("a[i * n + j] = a[i * n + n - 1 - j]", "grid range"),
        ("a[(i + 1) * n + j] = a[i * n + j]", "range grid"),
        ("a[i * n + j + 1] = a[i * n + j]", "range range"),
        ("a[i * m + j] = 1.0", "range grid"),
        ("a[i * (n - 1) + j] = 1.0", "range grid"),
        ("a[(i - 4) * -n + j] = 1.0", "grid grid"),
        ("a[i * n + j // 2] = 1.0", "grid range"),
        ("a[i * n + index(a[j])] = 1.0", "range range"),
    ],
)
def test_subscripts_are_recovered_from_an_offset_only_where_rows_cannot_overlap(update, kinds):
    text = kernel("a: f32[99999999]", *nest(["i 4", "j n"], update), sizes="mn")
    marked = run_pass(parse_kernel(text), mark, RangeOracle())
    assert " ".join(loop.kind for loop in loops_in(marked.body)) == kinds


def test_a_question_that_takes_too_much_work_is_answered_safely(monkeypatch):
    monkeypatch.setattr("eqsat.loops.presburger._MOST_OPERATIONS", 1)
    text = kernel("a: f32[n * 977]", *nest(["i n"], "a[i * 977] = 1.0"))
    assert [loop.kind for loop in loops_in(run_pass(parse_kernel(text), mark, RangeOracle()).body)] == ["range"]


SQUARES = "a: f64[n, n], b: f64[n, n], c: f64[n, n], x: f64[n], y: f64[n]"
PANELS, LANES = "over a packed copy", "runs in tiles"
REORDERED = {
    "rows first": (nest(["i n", "p n", "j n"], "c[i, j] += a[i, p] * b[p, j]"), PANELS),
    "sum first": (nest(["p n", "i n", "j i + 1"], "c[i, j] += a[p, i] * b[p, j]"), PANELS),
    "in place": (nest(["i n", "j n", "p i + 1, n"], "c[i, j] += a[p, i] * c[p, j]"), PANELS),
    "row sums": (nest(["i n", "j n"], "y[i] += a[i, j] * x[j]"), LANES),
    "substitution": (nest(["i n", "j i"], "x[i] -= a[i, j] * x[j]"), LANES),
    "wavefront": (nest(["i 1, n", "j 1, n - 1"], "c[i, j] = (c[i - 1, j + 1] + c[i, j - 1]) / 3.0"), LANES),
    "in a register": (nest(["j n - 1"], "x[n - 1] += x[j]"), "in a register"),
    "crossing": (nest(["p n", "i n", "j n"], "c[i, j] = min(c[i, j], c[i, p] + c[p, j])"), "accesses cross"),
}


@pytest.mark.parametrize("name", REORDERED)
def test_a_nest_is_reordered_and_gives_the_same_bits(name):
    lines, what = REORDERED[name]
    assert did(shaped(kernel(SQUARES, *lines), [{"n": n} for n in (0, 1, 11)], cpu="sse2"), what)


def test_a_recurrence_down_the_columns_is_interchanged():
    lines = nest(["j n", "i 1, n"], "c[i, j] = c[i - 1, j] + a[i, j]")
    assert did(shaped(kernel(SQUARES, *lines), [{"n": 0}, {"n": 11}], cpu="avx512"), "j is moved innermost")


def test_a_product_that_reads_what_it_has_just_written_is_not_packed():
    lines = nest(["i n", "j n", "p i"], "c[i, j] += a[i, p] * c[p, j]")
    assert not did(shaped(kernel(SQUARES, *lines), [{"n": 11}], cpu="sse2"), PANELS)


def test_lanes_enter_only_the_part_of_a_distributed_loop_that_allows_them():
    lines = nest(["i n", "j n"], "y[j // 3] += a[i, j]", "c[i, j] = c[i, max(j - 1, 0)] * 0.5 + b[i, j]")
    shaped(kernel(SQUARES, *lines), [{"n": 19}], cpu="avx512")


def test_lanes_hold_the_elements_of_their_own_arrays_side_by_side():
    steps = nest(["p n"], "w = b[j, p]", *nest(["r 8"], "t[r] += a[r, p] * w"))
    body = ["t = local(f64[8])", *nest(["r 8"], "t[r] = x[j]"), *steps, *nest(["r 8"], "c[r, j] = t[r]")]
    result = shaped(kernel(SQUARES, "assume(n >= 8)", *nest(["j n"], *body)), [{"n": 8}, {"n": 37}], cpu="avx512")
    assert did(result, LANES) and "f64x8" in result.c()


def test_an_inner_loop_goes_on_seeing_the_sum_as_the_outer_one_read_it():
    steps = nest(["p n"], "t = s", *nest(["q 2"], "s += a[i, p] * b[p, j] * t"))
    shaped(kernel(SQUARES, *nest(["i n", "j n"], "s = c[i, j]", *steps, "c[i, j] = s")), [{"n": 7}], cpu="sse2")


@pytest.mark.parametrize(
    ("heads", "update"),
    [
        (["i n", "j n", "p n"], "c[i, j] += a[i, p] * a[j, p]"),
        (["i 1, n", "j 1, n"], "c[i, j] = min(c[i - 1, j], c[i, j - 1]) + a[i, j]"),
    ],
)
def test_integers_are_left_where_lanes_would_be_slower(heads, update):
    text = kernel("a: i32[n, n], c: i32[n, n]", *nest(heads, update))
    assert not optimize(parse_kernel(text), target="c", cpu="avx512").notes


def test_a_window_gets_versions_for_its_usual_steps():
    window = nest(["j w"], "y[i] += x[i * s + j - 1] if 0 <= i * s + j - 1 < n else 0.0")
    sizes = [{"n": 40, "s": s, "w": w} for s, w in ((2, 2), (2, 3), (1, 3), (3, 2), (0, 0))]
    result = shaped(kernel("x: f32[n], y: f32[n]", *nest(["i n"], *window), sizes="nsw"), sizes)
    assert "w == 3" in result.text()


def test_rows_that_may_overlap_get_a_version_for_each_case():
    lines = nest(["i n", "p n", "j n"], "c[i * w + j] += a[i, p] * a[p, j]")
    text = kernel("a: f64[n, n], c: f64[n * (n + w)]", *lines, sizes="nw")
    assert did(shaped(text, [{"n": 9, "w": w} for w in (0, 8, 9, 12)], cpu="sse2"), PANELS)


@pytest.mark.parametrize("cpu", MACHINES)
def test_a_product_of_any_size_is_packed_and_a_batch_of_one_uses_all_cores(cpu):
    head = "def k(a: f32[m, n, p], b: f32[m, p, n], c: f32[m, n, n], m: index, n: index, p: index):"
    lines = nest(["h m", "i n", "j n", "r p"], "c[h, i, j] += a[h, i, r] * b[h, r, j]")
    result = optimize(parse_kernel("\n    ".join([head, *lines])), target="c", cpu=cpu)
    assert did(result, PANELS)
    assert "omp parallel for collapse(3)" in result.c()


def test_neighbouring_threads_store_side_by_side():
    text = kernel("c: f32[n, n]", "assume(n > 0)", *nest(["j n", "i n"], "c[i, j] = 2.0"))
    result = optimize(parse_kernel(text), target="cuda")
    (store,) = (each for each in walk(result.kernel.body) if isinstance(each, Store))
    assert "%" not in str(store.offset) and "//" not in str(store.offset)


def test_a_divisor_that_is_zero_only_for_an_empty_loop_causes_a_split():
    lines = ["for i in grid(m * n):", "    c[i % n, i // n] = a[i // n, i % n]"]
    sizes = [{"m": 3, "n": 0}, {"m": 0, "n": 3}, {"m": 17, "n": 18}]
    assert did(shaped(kernel("a: f32[m, n], c: f32[n, m]", *lines, sizes="mn"), sizes), "split at its divisors")


@pytest.mark.parametrize(
    ("length", "body"),
    [("n", ["if x[i] > s:", "    s = x[i]"]), ("n", ["y[i] = x[i] * 2.0", "s += y[i]"]), ("n // m", ["s += x[i]"])],
)
def test_fast_keeps_partial_results(length, body):
    text = kernel("x: f32[n], y: f32[n], z: f32[1]", "s = 0.0", *nest([f"i {length}"], *body), "z[0] = s", sizes="mn")
    assert did(shaped(text, [{"m": 2, "n": 75}], float="fast"), "partial results")


@pytest.mark.parametrize(
    ("update", "reason"),
    [
        ("s += x[i]", "s must add up in order, unless --float fast"),
        ("s = s * s + x[i]", "each needs s from the one before"),
        ("y[index(x[i])] += 1.0", "two may touch one element of y"),
        ("y[i] = x[i]", None),
    ],
)
def test_the_reason_for_leaving_a_loop_is_given(update, reason):
    text = kernel("x: f32[n], y: f32[n], z: f32[1]", "s = 0.0", *nest(["i n"], update), "z[0] = s")
    advice = optimize(parse_kernel(text), target="c").context.advice
    assert [reason in line for line in advice] == ([True] if reason else [])


@pytest.mark.parametrize("seed", range(6))
def test_random_nests_give_the_same_bits(seed):
    assert nests_case(seed, Options()).check().expected["c"].any()


def test_the_fuzzer_finds_a_conflict_that_is_ignored(monkeypatch):
    monkeypatch.setattr("eqsat.loops.presburger._may_hold", lambda _: False)
    with pytest.raises(Fault):
        for seed in range(30):
            nests_case(seed, Options()).check()


@pytest.mark.parametrize("seed", range(4, 12))
def test_random_layers_give_the_same_bits(seed):
    assert layers_case(seed, Options()).check().expected["r"].any()


def layer(sizes, *body):
    """Over output channels, rows and columns, and then input channels and a window of 3 by 3."""
    o, y, x, c = sizes
    lines = nest([f"o {o}", f"y {y}", f"x {x}"], "s = 0.0", *nest([f"c {c}", "u 3", "v 3"], body[0]), *body[1:])
    return "\n    ".join([f"def k(a: f32[{c}, 16, 16], w: f32[{o}, {c}, 3, 3], r: f32[{o}, {y}, {x}]):", *lines])


PADDED = "(a[c, {0} * y + u - 1, {0} * x + v - 1] if {0} * y + u >= 1 and {0} * x + v >= 1 else 0.0) * w[o, c, u, v]"


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("cache", [4 << 10, 1 << 20])
def test_a_padded_convolution_of_short_rows_is_one_product_without_masks(step, cache):
    text = layer((12, 7, 7, 4), f"s += {PADDED.format(step)}", "r[o, y, x] = s")
    result = shaped(text, cpu=replace(MACHINES["avx512"], l2_bytes=cache))
    assert all(did(result, what) for what in ("from a table", "through the rows", "register tiles"))
    assert not any(each.guard.args for each in walk(result.kernel.body) if isinstance(each, Load))


def test_a_result_that_is_padded_is_cut_from_its_border():
    text = layer((12, 7, 7, 4), f"s += {PADDED.format(1)} if 1 <= x < 6 else 0.0", "r[o, y, x] = s")
    assert did(shaped(text, cpu="avx512"), "register tiles")


def test_two_products_in_one_body_are_both_packed():
    sums = [line for s, b in ("sb", "tc") for line in (f"{s} = 0.0", *nest(["p 20"], f"{s} += a[i, p] * {b}[j, p]"))]
    head = "def k(a: f32[24, 20], b: f32[16, 20], c: f32[16, 20], r: f32[24, 16]):"
    result = shaped("\n    ".join([head, *nest(["i 24", "j 16"], *sums, "r[i, j] = s * t")]), cpu="sse2")
    assert sum(isinstance(each, Declare) and "panel" in each.buffer.name for each in walk(result.kernel.body)) == 2


def test_a_dear_operand_of_a_product_is_worked_out_once():
    lines = nest(["i 12", "j 16"], "s = 0.0", *nest(["p 9"], "s += sqrt(abs(a[i, p])) * b[p, j]"), "r[i, j] = s")
    result = shaped("\n    ".join(["def k(a: f32[12, 9], b: f32[9, 16], r: f32[12, 16]):", *lines]))
    assert "sqrt" not in str(values_in(result.kernel.body[2:])) and did(result, "from a table")


def test_a_reduction_with_any_masks_runs_across_its_batch():
    term = "s += a[n, x * v % 5] * w[v] if (x + v * v) % 3 == 0 else 0.0"
    lines = nest(["n 40", "x 12"], "s = 0.0", *nest(["v 3"], term), "r[n, x] = s")
    result = shaped("\n    ".join(["def k(a: f32[40, 5], w: f32[3], r: f32[40, 12]):", *lines]), cpu="avx2")
    assert did(result, "n runs in lanes")


def test_scratch_with_gaps_is_not_read_between_its_rows():
    fill = nest(["y 9", "x 9"], "t[y, x] = a[y, x]")
    sums = nest(["y 7", "x 7"], "s = 0.0", *nest(["u 3", "v 3"], "s += t[y + u, x + v]"), "r[y, x] = s")
    shaped("\n    ".join(["def k(a: f32[9, 9], r: f32[7, 7]):", "t = local(f32[9, 10])", *fill, *sums]), cpu="avx512")


def test_a_load_that_data_keeps_in_range_is_not_transposed():
    """Rows overlap, and only the last one's mask keeps it inside the array."""
    term = "s += a[n * 5 + x * v % 9] if m[n] > 0.0 and (x + v * v) % 3 == 0 else 0.0"
    lines = nest(["n 16", "x 24"], "s = 0.0", *nest(["v 9"], term), "r[n, x] = s")
    text = "\n    ".join(["def k(a: f32[80], m: f32[16], r: f32[16, 24]):", *lines])
    args = {"a": np.arange(80, dtype="f4"), "m": np.arange(15, -1, -1, dtype="f4"), "r": np.zeros((16, 24), "f4")}
    result = optimize(parse_kernel(text), target="c", float="strict", cpu="avx2")
    np.testing.assert_equal(run_interpreter(result.kernel, args), run_interpreter(result.original, args))


def test_no_subscript_is_taken_from_between_the_rows():
    lines = nest(["y 7", "x 7"], "s = 0.0", *nest(["c 40"], "s += t[index(at[c, y, x])]"), "r[y, x] = s")
    text = "\n    ".join(["def k(t: f32[4], at: i32[40, 7, 8], r: f32[7, 7]):", *lines])
    args = {"t": np.arange(4, dtype="f4"), "at": np.ones((40, 7, 8), "i4"), "r": np.zeros((7, 7), "f4")}
    args["at"][..., 7] = 1 << 30
    result = optimize(parse_kernel(text), target="c", float="strict", cpu="avx512")
    assert (run_interpreter(result.kernel, args)["r"] == 40).all()
