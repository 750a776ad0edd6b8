"""Which neighbouring loops become one, and that the results keep their bits."""

from pathlib import Path

import pytest
from test_dropin import eqsat, output_of  # noqa: F401
from test_loops import shaped
from test_nests import kernel, nest

SCALE, SUM = nest(["i n"], "y[i] = x[i] * 3.0"), nest(["i n"], "s += x[i]")
SQUARES, ROWS = nest(["j n"], "t += x[j] * x[j]"), nest(["i n", "j n"], "c[i, j] *= x[j]")
FUSED = {
    "three steps": ([*SCALE, *nest(["j n"], "y[j] += x[j]"), *nest(["i n"], "y[i] = max(y[i], 0.0)")], 2),
    "two sums": ([*SUM, *SQUARES], 1),
    "sums with statements between": ([*SUM, "c[0, 0] = s", "t = y[1]", *SQUARES], 1),
    "two nests": ([*ROWS, *nest(["p n", "q n"], "c[p, q] += y[p]")], 1),
    "a later element": ([*SCALE, *nest(["i n"], "x[i] = y[i] + y[i + 1]")], 0),
    "an earlier element, which would keep them in order": ([*SCALE, *nest(["i n"], "y[i + 1] *= x[i]")], 0),
    "another range": ([*SCALE, *nest(["i n - 1"], "y[i] += x[i]")], 0),
    "a finished sum": ([*SUM, *nest(["i n"], "t += x[i] - s")], 0),
    "a sum that goes on": ([*SUM, *nest(["i n"], "s += x[i] * x[i]")], 0),
    "a sum that starts from the other": ([*SUM, "t = s", *SQUARES], 0),
    "a store between": ([*SUM, "x[0] = 2.0", *SQUARES], 0),
    "columns after rows": ([*ROWS, *nest(["i n", "j n"], "d[i, j] = c[i, j] + c[j, i]")], 0),
    "no gain beside a call": ([*SCALE, *nest(["i n"], "y[i] = exp(y[i])")], 0),
}


@pytest.mark.parametrize("name", FUSED)
def test_loops_are_fused_where_that_is_right_and_pays(name):
    lines, count = FUSED[name]
    params = "x: f32[n + 2], y: f32[n + 2], c: f32[n + 1, n + 1], d: f32[n, n], r: f32[2]"
    text = kernel(params, "s = 0.0", "t = 0.0", *lines, "r[0] = s", "r[1] = t")
    result = shaped(text, [{"n": n} for n in (0, 1, 19)])
    assert sum("is fused" in note for note in result.notes) == count


PROGRAM = """\
#include <stdio.h>
int steps(float *y, const float *g, int n) {
    int i, j = -1;
    for (i = 0; i < n; i++) y[i] *= 3;
    BETWEEN
    for (j = 0; j < n; j++) y[j] += g[j] + BIAS;
    return i * 100 + j;
}
int main(void) {
    float a[40];
    for (int shift = 0; shift < 40; shift += 19) {
        for (int k = 0; k < 40; k++) a[k] = k;
        printf("%d", steps(a, a + shift / 2 + 1, 19 - shift));
        printf(" %d", steps(a, a + 20, 19));
        for (int k = 0; k < 40; k++) printf(" %a", a[k]);
    }
}
"""


@pytest.mark.parametrize(
    ("between", "is_fused"),
    [("/* a comment */", True), ("#undef BIAS\n#define BIAS 2", False), ("if (n > 99)", False), ("y[1] = 0;", False)],
)
def test_a_c_function_s_loops_are_fused_if_nothing_stands_between(eqsat, between, is_fused):
    source = "#define BIAS 1\n" + PROGRAM.replace("BETWEEN", between)
    status, _, summary = eqsat(source, "opt", "-o", "fast.c", "--float", "strict")
    assert (status, "is fused" in summary, "eqsat_steps" in Path("fast.c").read_text()) == (0, is_fused, is_fused)
    assert output_of("fast.c") == output_of("file.c")
