"""Calling compiled kernels, the cache, the decorator, seeded inputs and `verify`."""

# ruff: noqa: F821, UP037 (the decorated kernels are parsed, never run)

from __future__ import annotations

import multiprocessing
from functools import cache

import ml_dtypes
import numpy as np
import pytest
from emitted import source

import eqsat.pipeline
from eqsat.ir.source import InputError
from eqsat.lang.kernel import parse_kernel
from eqsat.runtime.decorator import kernel
from eqsat.runtime.inputs import make_inputs
from eqsat.runtime.native import CompiledKernel
from eqsat.runtime.verify import verify
from eqsat.system.cache import cached

AXPY = """
def axpy(x: f32[n, 2], y: f32[2 * n + 1], n: index, alpha: f32, shift: u8):
    assume(n <= 100)
    for i in grid(n):
        y[2 * i] += alpha * x[i, 1] + f32(shift)
"""


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EQSAT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "kernels"


@cache
def compiled(text):
    return CompiledKernel(parse_kernel(text), source(text))


def ones(*shape):
    return np.ones(shape, np.float32)


def test_arguments_go_by_position_or_by_name_and_sizes_may_be_left_out():
    axpy, x, y = compiled(AXPY), ones(3, 2), ones(7)
    axpy(x, y, 3, 2.0, 0)
    axpy(x, y, 10.0, 0)
    axpy(x, y, alpha=100, shift=0)
    axpy(shift=np.uint8(200), alpha=0.5, y=y, x=x, n=3)
    assert y.tolist() == [313.5, 1] * 3 + [1]


def test_a_size_is_solved_from_an_extent():
    text = "def k(out: index[3 * n * m + 1], by: u8[m], n: index, m: index):\n    out[0] = n"
    out = np.zeros(31, np.int64)
    compiled(text)(out, np.zeros(2, np.uint8))
    assert out[0] == 5
    with pytest.raises(InputError, match="do not determine n: pass n="):
        compiled(text)(out[:1], np.zeros(0, np.uint8))


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": [[1.0, 2.0]] * 3}, "x must be an array, not list"),
        ({"x": np.ones((3, 2))}, "x must have dtype float32, not float64"),
        ({"x": ones(3, 2).astype(">f4")}, "x must have dtype float32"),
        ({"x": ones(6)}, "x must have 2 dimension"),
        ({"x": ones(2, 3).T}, "x must be C-contiguous"),
        ({"y": ones(14)[::2]}, "y must be C-contiguous"),
        ({"y": ones(8)}, r"y has shape \(8,\), but \[2 \* n \+ 1\] is \(7,\)"),
        ({"y": read_only(ones(7))}, "y is read-only"),
        ({"n": 2}, r"x has shape \(3, 2\)"),
        ({"n": 3.0}, "n must be an integer, not float"),
        ({"n": [3]}, "n must be an integer, not list"),
        ({"alpha": "1"}, "alpha must be a number, not str"),
        ({"shift": 256}, "shift is 256, which does not fit u8"),
        ({"x": ones(101, 2), "y": ones(203), "n": 101}, "3:5: the assumption n <= 100 does not hold for n = 101"),
        ({"beta": 1}, "axpy has no parameter beta"),
    ],
)
def test_a_bad_argument_is_refused_even_after_a_good_call(change, message):
    args = {"x": ones(3, 2), "y": ones(7), "n": 3, "alpha": 1.0, "shift": 0}
    compiled(AXPY)(**args)
    with pytest.raises(InputError, match=message):
        compiled(AXPY)(**args | change)


def test_a_missing_argument_is_refused():
    with pytest.raises(InputError, match=r"needs \(x, y, alpha, shift\) besides its sizes, but got 3 positional"):
        compiled(AXPY)(ones(3, 2), ones(7), 1.0)


def test_a_written_buffer_may_touch_another_but_not_overlap_it():
    memory = ones(13)
    compiled(AXPY)(memory[:6].reshape(3, 2), memory[6:], 1.0, 0)
    for x, y in ((memory[:6], memory[5:12]), (memory[6:12], memory[:7])):
        with pytest.raises(InputError, match="x and y overlap"):
            compiled(AXPY)(x.reshape(3, 2), y, 1.0, 0)


def test_half_precision_arrays_and_scalars():
    x, y = np.ones(1, ml_dtypes.bfloat16), np.ones(1, np.float16)
    compiled("def k(x: bf16[1], y: f16[1], a: bf16, b: f16):\n    x[0] += a\n    y[0] += b")(x, y, 0.5, np.float16(2))
    assert (x[0], y[0]) == (1.5, 3)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_run_a_parallel_kernel():
    args = ones(64, 2), ones(129), 1.0, 0
    compiled(AXPY)(*args)
    child = multiprocessing.get_context("fork").Process(target=compiled(AXPY), args=args, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_cache_entry_is_made_once_and_again_if_it_is_damaged(private_cache):
    made = []

    def fetch(key):
        return cached("kernels", [key], ".txt", lambda path: made.append(path.write_text("contents")))

    assert fetch("a") == fetch("a") != fetch("b")
    assert len(made) == 2
    fetch("a").write_text("cont")
    assert fetch("a").read_text() == "contents"
    assert private_cache.stat().st_mode & 0o077 == 0


def test_a_cache_that_others_can_write_to_is_not_used(private_cache):
    private_cache.mkdir(parents=True)
    private_cache.chmod(0o777)
    assert cached("kernels", ["a"], ".txt", lambda path: path.write_text("")).parent != private_cache


def test_a_missing_compiler_is_explained(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(InputError, match="no-such-compiler, which was not found: install gcc or clang"):
        CompiledKernel(parse_kernel(AXPY), source(AXPY))


OFFSET = 0.5


def halve(v):
    return v * OFFSET


def scaler(width, factor):
    @kernel(float="strict")
    def scale(x: f32[n, width], out: "f32[n]", n: index):
        for i in grid(n):
            out[i] = halve(x[i, 0]) * factor

    return scale


def test_the_decorator_takes_constants_and_helpers_from_around_the_function():
    out = ones(2)
    scaler(3, 8.0)(ones(2, 3), out)
    assert out.tolist() == [4, 4]
    scaler(3, 6.0)(ones(2, 3), out)
    assert out.tolist() == [3, 3]


def test_a_cached_kernel_is_not_optimized_again(monkeypatch):
    text = scaler(3, 8.0).c_source
    monkeypatch.delattr(eqsat.pipeline, "optimize")
    assert scaler(3, 8.0).c_source == text


def test_an_error_in_a_decorated_kernel_names_its_place():
    @kernel
    def wrong(x: f32[4]):
        x[0] = missing

    with pytest.raises(InputError, match="missing is not defined") as caught:
        wrong(ones(4))
    place = caught.value.place
    assert (place.file, place.line, place.column) == (__file__, wrong.function.__code__.co_firstlineno + 2, 16)


GATHER = """
def gather(x: f32[n, k], ids: i32[m], out: f32[m], n: index, m: index, k: index):
    assume(n >= 1000 and n % 48 == 0 and 1 <= m < n and k == m + 1)
    for i in range(m):
        out[i] = x[0, ids[i]]
"""


def test_inputs_meet_the_assumptions_and_keep_subscripts_in_range():
    gather = parse_kernel(GATHER)
    drawn = [make_inputs(gather, seed=seed) for seed in range(6)]
    for args in drawn:
        assert args["n"] >= 1000 and args["n"] % 48 == 0 and args["k"] == args["m"] + 1
        assert 0 <= args["ids"].min() <= args["ids"].max() < args["k"]
    assert len({args["m"] for args in drawn}) > 1
    assert np.array_equal(make_inputs(gather, seed=2)["x"], drawn[2]["x"])


@pytest.mark.parametrize(
    ("given", "message"), [({"n": 5}, "n >= 1000 does not hold"), ({"nn": 5}, "no scalar parameter nn: did you mean n")]
)
def test_inputs_that_cannot_be_made(given, message):
    with pytest.raises(InputError, match=message):
        make_inputs(parse_kernel(GATHER), given)


def test_verify_names_the_element_that_differs():
    axpy = parse_kernel(AXPY)
    assert str(verify(axpy, source(AXPY), "strict", {"n": 4}, trials=2)) == "18 elements agree bit for bit in 2 trials"
    report = verify(axpy, source(AXPY.replace("x[i, 1]", "x[i, 1 - i // 3]")), "contract", {"n": 4, "shift": 0})
    assert not report.ok
    assert (report.mismatch.buffer, report.mismatch.element) == ("y", (6,))
    assert str(report).startswith(f"y[6] is {report.mismatch.found!r}, but should be {report.mismatch.expected!r}")


def test_verify_allows_fusing_only_outside_strict():
    text = "def k(x: f32[500], y: f32[500], out: f32[500]):\n    for i in range(500):\n        out[i] = {}"
    original, fused = parse_kernel(text.format("x[i] * y[i] + out[i]")), source(text.format("fma(x[i], y[i], out[i])"))
    assert not verify(original, fused, "strict").ok
    assert "to within rounding" in str(verify(original, fused, "contract"))
