"""A decorated function gives what its text gives in Python, whatever arrays it is called on."""

# ruff: noqa: F821 (the language's types are no names of Python's)

from __future__ import annotations

import array
import ctypes
import math
import pickle
import subprocess
import sys
from math import floor, pi
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import eqsat
from eqsat import InputError
from eqsat.ir.interpret import interpret
from eqsat.ir.types import TYPES
from eqsat.lang.promotion import common
from eqsat.runtime import arrays
from eqsat.runtime.arguments import type_of

grid = range
SETTINGS = SimpleNamespace(gain=0.1)
strict = eqsat.kernel(float="strict")


@pytest.fixture(autouse=True, scope="module")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EQSAT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


def numbers(dtype=np.float64, count=48):
    return (
        (np.random.default_rng(0).standard_normal(count) * 20)
        .astype(np.int64 if dtype == np.uint8 else dtype)
        .astype(dtype)
    )


def agree(kernel, views, dtype=np.float64, rtol=0.0, count=48, **named):
    """`views` makes the arguments from some memory, all of which must end as it does in Python."""
    found, expected = numbers(dtype, count), numbers(dtype, count)
    results = kernel(*views(found), **named), kernel.function(*views(expected), **named)
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=0)
    np.testing.assert_allclose(*(0 if each is None else each for each in results), rtol=rtol, atol=0)


@strict
def mix(a, out):
    for i in grid(len(out)):
        for j in range(out.shape[1]):
            before = a[i, j]
            out[i, j] = before + 1
            out[i][j] += 2 * a[i, j] + a[i - 1, -1]


def square(memory, start=0):
    return memory[start : start + 16].reshape(4, 4)


@pytest.mark.parametrize(
    "views",
    [
        lambda m: (square(m), square(m, 16)),
        lambda m: (square(m).T, square(m, 16)),
        lambda m: (m.reshape(6, 8)[:3, ::-2], m.reshape(6, 8)[3:, 1:5]),
        lambda m: (np.broadcast_to(m[:4], (4, 4)), square(m, 16).T),
        lambda m: (square(m),) * 2,
        lambda m: (square(m), square(m).T),
        lambda m: (square(m, 3), square(m)),
        lambda m: (square(m), square(m, 3)),
        lambda m: (square(m[::2]), square(m[1::2])),
        lambda m: (square(m, 20), np.lib.stride_tricks.as_strided(m, (4, 4), (8, 8))),
        lambda m: (square(m)[:0], square(m)[:0]),
    ],
    ids=[
        "apart",
        "transposed",
        "strided",
        "broadcast",
        "same",
        "own_transpose",
        "behind",
        "ahead",
        "interleaved",
        "repeating",
        "empty",
    ],
)
def test_any_layout_gives_the_answer_of_python(views):
    agree(mix, views)


@strict
def shift(x: f32[n], y: f32[n], n: index, by: f32 = 1.0):
    for i in grid(n):
        y[i] = x[i] + by


def test_overlap_is_looked_for_on_every_call():
    for gap in (20, 1, 0, -1, 20, 1):
        found, expected = numbers(np.float32), numbers(np.float32)
        shift(found[4:24], found[4 + gap : 24 + gap])
        shift.function(expected[4:24], expected[4 + gap : 24 + gap], 20)
        assert found.tolist() == expected.tolist()


def test_defaults_and_sizes_may_each_be_left_out():
    x, y = np.zeros((2, 3), np.float32)
    for args, named, expected in [((), {}, 1), ((3,), {}, 1), ((5.0,), {}, 5), ((3, 4.0), {}, 4), ((), {"by": 2}, 2)]:
        shift(x, y, *args, **named)
        assert y.tolist() == [expected] * 3


def test_threads_take_turns_over_arrays_that_overlap():
    @strict
    def tiled(x: f32[32], y: f32[32]):
        for b in grid(4):
            for t in threads(8):
                y[b * 8 + t] = x[b * 8 + t] + 1

    tiled((memory := np.zeros(33, np.float32))[:-1], memory[1:])
    assert memory.tolist() == list(range(33))


def scaled(v, by=SETTINGS.gain, *, offset=None):
    if offset is None:
        return v * by
    return v * by + offset


def norm(row):
    total = 0.0
    for v in row:
        total += v**2
    return np.sqrt(total) / len(row)


@strict
def statistics(a: np.ndarray, out, alpha: float = 0.3, bias=None):
    rows, columns = a.shape
    step = 0.1
    for i, row in enumerate(a):
        out[i] = scaled(norm(row), offset=alpha) + step * row[-1] + scaled(a.T[0, i]) * math.sqrt(2) + pi / columns
        if bias is not None:
            out[i] -= bias[i]
    a[1:3, ::2] = 7
    count = 0
    for left, right, k in zip(a[0, 1:], a[-1, ::-1], reversed(range(1, 20, len(a.shape)))):
        count += k * (float("-inf") < left < right)
    return count / a.size + rows


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_types_come_from_the_call(dtype):
    agree(statistics, lambda m: (m[:20].reshape(4, 5), m[20:24]), dtype)


def test_an_argument_may_be_none():
    agree(statistics, lambda m: (m[:20].reshape(4, 5), m[20:24], 2, m[24:28]))


@strict
def library(x, out):
    for i in range(len(x)):
        v = x[i]
        out[i, 0] = np.exp(-abs(v)) + math.atan2(v, 2) + np.maximum(v, 0.5) + abs(v) ** 0.7 + v**-3 + 2**i
        out[i, 1] = v % 3 + v // -7 + floor(v) % 5 + int(v) + round(v) + np.clip(v, -1, 1) + np.sign(v)
        out[i, 2] = max(v, i, 1) if i % 2 and not np.isnan(v) else np.float32(v) * math.e
        out[i, 2] += (i % 3 or v) + (i > 4 and 2) + np.int64(2.0**40 + 1) % 2


def test_the_functions_of_math_and_numpy():
    agree(library, lambda m: (m[:12], m[12:].reshape(12, 3)), rtol=1e-7)


def test_a_sum_that_starts_as_a_literal_has_the_type_of_its_terms():
    text = "def k(x: {0}[9], out: {0}[1]):\n  s = 0.1\n  for i in range(9):\n    s += x[i] ** 2\n  out[0] = s"
    for name, dtype in (("f64", np.float64), ("f16", np.float16)):
        x, out = numbers(dtype, 9), np.zeros(1, dtype)
        interpret(eqsat.parse_kernel(text.format(name)), {"x": x, "out": out})
        assert out[0] == sum((v * v for v in x), 0.1)


def test_types_meet_as_in_numpy():
    types = [np.dtype(name) for name in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]]
    for a in types:
        assert [common(type_of(a), type_of(b)) for b in types] == [type_of(np.result_type(a, b)) for b in types]
    assert common(TYPES["f16"], TYPES["bf16"]) is TYPES["f32"]


@strict
def totals(x, out):
    total, low, hits = 0.5, math.inf, 0
    for i in grid(len(x)):
        total += x[i]
        low = min(low, x[i])
        if x[i] > 0:
            hits = hits + 1
    for i in grid(len(x)):
        out[0] += x[i]
    out[1], out[2] = low, hits
    return total


@pytest.mark.parametrize(("count", "rtol"), [(3, 0), (4000, 0), (20_000, 1e-12)])
def test_a_sum_across_a_grid(count, rtol):
    agree(totals, lambda m: (m[3:], m[:3]), count=count, rtol=rtol)
    assert "omp parallel" in totals.compiled_for(numbers(), numbers()).c_source


def test_a_sum_across_nested_grids_and_a_grid_inside_a_loop():
    @strict
    def steps(a):
        total = 0
        for i in grid(a.shape[0]):
            for j in grid(a.shape[1]):
                total += a[i, j]
        for _ in range(2):
            for i in grid(a.shape[0]):
                total -= a[i, 1]
        return total

    agree(steps, lambda m: [m.reshape(-1, 3)], np.int64, count=600)


@eqsat.kernel
def double(x, out):
    for i in range(len(x)):
        out[i] = 2 * x[i]


class Exported:
    """Speaks nothing but DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **wishes):
        return self.array.__dlpack__(**wishes)


class OldBfloat(Exported):
    def __dlpack__(self):
        capsule = self.array.view(np.uint16).__dlpack__()
        arrays._Tensor.from_address(arrays._contents(capsule, b"dltensor")).code = 4
        return capsule


def test_arrays_of_other_libraries():
    out = array.array("d", [0, 0, 0])
    double(bytes([1, 2, 3]), out)
    assert out.tolist() == [2, 4, 6]
    double((ctypes.c_double * 3)(4, 5, 6), Exported(memory := np.zeros(6)[::-2]))
    assert memory.tolist() == [8, 10, 12]
    double(*[OldBfloat(halves := np.array([1.5, 3], ml_dtypes.bfloat16))] * 2)
    assert halves.tolist() == [3, 6]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((np.ones(3), np.ones(2)), r"test_calls.py:\d+:9: subscript 2 of out is outside its extent 2"),
        ((np.ones(3), bytes(3)), "out is read-only"),
        ((np.ones(3), Exported(np.broadcast_to(1.0, 3))), "out is read-only"),
        (([1.0], np.ones(1)), "x must be an array or a number, not list"),
        ((np.ones(3, complex), np.ones(3)), "x has dtype complex128"),
        ((np.ones(3, ">f8"), np.ones(3)), "x has dtype >f8"),
        ((np.zeros(3, "u1,f8")["f1"], np.ones(3)), "x must be aligned"),
        (((both := np.ones(3)).view(np.int64), both), "x and out overlap, with different dtypes"),
        ((np.ones((3, 3)), np.ones(3)), "x takes 2 subscripts, not 1"),
        ((1.0, np.ones(3)), "len takes one array"),
    ],
)
def test_a_call_that_cannot_be_right_is_refused(args, message):
    with pytest.raises(InputError, match=message):
        double(*args)


def test_specializing_compiles_for_each_set_of_shapes():
    @eqsat.kernel(specialize=True)
    def reverse(x):
        copy = local(f64[len(x)])
        for i in range(len(x)):
            copy[i] = x[len(x) - 1 - i]
        for i in range(len(x)):
            x[i] = copy[i]

    for x in (np.arange(3.0), np.arange(10.0)[::2]):
        expected = x[::-1].tolist()
        reverse(x)
        assert x.tolist() == expected
        assert reverse.compiled_for(x).kernel.scalars == []


def test_a_kernel_is_pickled_by_name_or_else_by_value(tmp_path):
    assert pickle.loads(pickle.dumps(double)) is double
    factor = np.float32(3)

    @eqsat.kernel
    def local_one(v, w=4.0):
        return scaled(v, factor, offset=w)

    assert local_one(1.0) == 7
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(2.0))"
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(local_one), capture_output=True, cwd=tmp_path
    )
    assert (done.stdout, done.stderr) == (b"10.0\n", b"")


def test_a_kernel_may_call_what_its_rules_declare(tmp_path):
    def lerp(a, b, t):
        raise NotImplementedError

    def blend(x, t):
        return lerp(x[0], x[1], t)

    for body, expected in (("a + (b - a) * t", 2.5), ("a + b * t", 3)):
        (path := tmp_path / "blend.rules").write_text(f"op lerp(a: f32, b: f32, t: f32) -> f32 = {body}")
        assert eqsat.kernel(rules=path)(blend)(np.float32([2, 4]), 0.25) == expected
