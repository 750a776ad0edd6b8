from random import Random

import pytest

from eqsat.fuzz.generate_kernels import random_kernel
from eqsat.ir.source import InputError
from eqsat.ir.subscripts import check_subscripts
from eqsat.lang.kernel import parse_kernel
from eqsat.saturate.analysis.oracle import RangeOracle


def check(*lines):
    """Each line opens a block for the next, if it ends with a colon."""
    text, depth = "def k(x: f32[n], y: f32[64], z: f32[4, 8], ids: i32[64], n: index, m: index):\n", 1
    for line in lines:
        text, depth = f"{text}{'    ' * depth}{line}\n", depth + line.endswith(":")
    check_subscripts(parse_kernel(text, "k.py"), RangeOracle())


@pytest.mark.parametrize(
    "lines",
    [
        ["y[64] = 0"],
        ["y[0 - 1] = 0"],
        ["x[n] = 0"],
        ["z[0, 8] = 0"],
        ["z.flat[32] = 0"],
        ["if m > 100:", "y[m] = 0"],
        ["if ids[0] > 0:", "y[64] = 0"],
        ["assume(m >= 64)", "x[0] = y[m]"],
        ["for i in range(n):", "x[i + 1] = 0"],
        ["for i in range(n):", "x[i - 1] = 0"],
        ["for i in range(n + 1):", "x[i] = 0"],
        ["for i in range(65):", "y[i] = 0"],
        ["for i in range(64, 0, -1):", "y[i] = 0"],
        ["for i in range(0, 66, 2):", "y[i] = 0"],
        ["for i in range(64):", "x[0] = y[i + 1] if i > 0 else 0.0"],
        ["for i in range(64):", "for j in range(i + 1):", "y[j + 1] = 0"],
        ["for b in grid(3):", "for t in threads(32):", "y[b * 32 + t] = 0"],
    ],
)
def test_a_subscript_that_is_certainly_outside_is_refused(lines):
    with pytest.raises(InputError, match="is outside its extent") as caught:
        check(*lines)
    assert caught.value.place.line == len(lines) + 1


def test_the_error_names_the_access_and_an_iteration():
    with pytest.raises(InputError, match=r"k\.py:3:16: subscript 64 of y is outside its extent 64, where i = 63"):
        check("for i in range(64):", "x[0] = y[i + 1]")


@pytest.mark.parametrize(
    "lines",
    [
        ["y[m] = x[0]"],
        ["y[ids[0]] = 0"],
        ["for i in range(n):", "y[i] = 0"],
        ["for i in range(0, 65, 3):", "y[i] = 0"],
        ["for i in range(63, -2, -3):", "y[i] = 0"],
        ["for i in range(n):", "x[i] = x[i + 1] if i + 1 < n else 0.0"],
        ["for i in range(65):", "if i != 64:", "y[i] = 0"],
        ["for i in range(65):", "if i < m:", "y[i] = 0"],
        ["for i in range(64):", "if ids[i] > 0:", "y[i + 1] = 0"],
        ["for i in range(64):", "for j in range(63 - i):", "y[i + 1] = 0"],
        ["for i in range(64):", "for j in range(index(ids[i])):", "y[i + 1] = 0"],
        ["for i in range(0):", "y[64] = 0"],
        ["for i in range(n, n):", "y[64] = 0"],
        ["if False:", "y[64] = 0"],
        ["if n < 0:", "y[64] = 0"],
        ["if n < 1:", "x[m % n] = 0"],
        ["if m * m == 2:", "y[64] = 0"],
        ["if m > 3:", "if m < 2:", "y[64] = 0"],
        ["ids[0] = 0", "if ids[0] > 0:", "y[64] = 0"],
        ["i = 0", "while i > 5:", "i += 1", "y[64] = 0"],
    ],
)
def test_a_subscript_that_may_be_fine_is_accepted(lines):
    assert check(*lines) is None


def test_no_random_kernel_raises_a_false_alarm():
    for seed in range(60):
        assert check_subscripts(parse_kernel(random_kernel(Random(seed))[0]), RangeOracle()) is None
