"""Emitted C as users build it: at -O3 for this processor, inside other files, and with arguments that it refuses."""

import signal
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from emitted import WARNINGS, Library, compile_text, needs, source

from eqsat import optimize, parse_kernel, specialize
from eqsat.fuzz.cases import compare
from eqsat.fuzz.differential import run_cases
from eqsat.fuzz.harness import Call, run_calls, sanitized, vectorized
from eqsat.runtime.inputs import make_inputs, run_interpreter

both_compilers = pytest.mark.parametrize("compiler", ["gcc", "clang"])

SCATTER = """
def scatter(h: f32[m], ix: i32[m], w: f32[m], y: f32[n, m], n: index, m: index):
    for i in range(n):
        for j in range(m):
            h[ix[j]] += w[j]
            y[i, j] = y[i // 2, j] + w[j]
"""
BORDER = """
def border(out: f64[n, 48], a: f64[n, 48], x: f64[n], n: index, p: index):
    assume(0 <= n <= 4096 and -20 <= p <= 20)
    for g in range(n * 48):
        i, j = g // 48, g % 48
        out[i, j] = a[i, j] - f64(i % 7) + (x[i + j - p] if 0 <= i + j - p < n else f64(0))
"""
QUOTIENTS = """
def quotients(out: f32[64], x: f32[8], y: f32[8]):
    for i in range(64):
        out[i] = x[i] / y[i] if i < 8 else out[i]
"""
SCRATCH = """
def scratch(out: f32[n], n: index):
    for b in grid(n):
        p = local(f32[262144])
        q = local(f32[262144])
        r = local(f32[262144])
        for i in range(262144):
            p[i], q[i], r[i] = f32(i), f32(b), 1.0
        out[b] = p[b * 7 % 1000] + q[b % 9] + r[b % 5]
"""
GROUPED = """
def grouped(a: f64[2, 4, 11], w: f64[8, 2, 3, 3], out: f64[8, 2, 5]):
    for o in range(8):
        for y in range(2):
            for x in range(5):
                s = f64(0)
                for c in range(2):
                    for u in range(3):
                        for v in range(3):
                            row = y * 3 + u - 1
                            s += (a[c, row, x * 2 - v + 2] if 0 <= row < 4 else 0.0) * w[o, c, u, v] if x <= y else 0.0
                out[o, y, x] = s
"""
UNDERFLOW = """
def underflow(x: f32[2], out: f32[1]):
    out[0] = 1.0 / (x[0] * x[1] + 0.0)
"""
QUANTIZED = """
def quantized(x: f32[3], out: f32[3], wide: f64[3]):
    for i in range(3):
        out[i] = f32(i32(x[i] * 4.0)) / 4.0
        wide[i] = f64(index(f64(x[i]) * 0.3))
"""
NEGATED = """
def negated(x: f32[16], y: f64[16], out: f32[16], wide: f64[16]):
    for i in range(16):
        out[i] = -(fma(x[i], x[i], -1.0) if i > 0 else 2.0)
        wide[i] = -0.0 - fma(y[i], y[i], -1.0)
"""
HIGH_HALVES = """
def high_halves(x: u16[117], y: i16[117], signed: i16[117], unsigned: u16[117]):
    for i in range(117):
        signed[i] = mulhi(i16(x[i]), i16(7)) * 2
        unsigned[i] = mulhi(u16(y[i]), u16(7)) * 2
"""
OVERLAPS = """
def overlaps_{}(out: i32[3000], x: i32[3000], m: index, s: index):
    assume(0 <= m <= 1000 and 0 <= s <= 1000)
    for i in range(m):
        for j in range({}):
            {}
"""
OVERLAPPING = [
    ("m", "out[i + j] = x[j] + i32(i)"),
    ("40", "out[i + j * s] = x[j * 55]"),
    ("m", "out[i + j * s] = out[i + j * s] * 3 + x[j * 55 + i]"),
    ("m", "out[i + j * 3] = x[j * 55 + i]"),
    ("i, i + 40", "out[j] = x[j - i] + i32(i)"),
]


def hazards():
    cases = [
        (SCATTER, {"n": 5, "m": 100}, {"ix": np.arange(100, dtype=np.int32) // 9}, {}),
        (BORDER, {"n": 512, "p": 2}, {}, {}),
        (QUOTIENTS, {}, {}, {"without": ["loops"]}),
        (GROUPED, {}, {}, {"cpu": "sse2"}),
        (SCRATCH, {"n": 3}, {}, {}),
        (HIGH_HALVES, {}, {}, {"without": ["loops"]}),
        (QUANTIZED, {}, {"x": np.array([-0.1, 2.6, -0.2], np.float32)}, {}),
        (NEGATED, {}, {"x": np.ones(16, np.float32), "y": np.ones(16)}, {"without": ["loops"]}),
        (UNDERFLOW, {}, {"x": np.array([1e-30, -1e-30], np.float32)}, {}),
    ]
    for number, parts in enumerate(OVERLAPPING):
        cases.append((OVERLAPS.format(number, *parts), {"m": 40, "s": 17}, {}, {"without": ["loops"]}))
    for text, scalars, arrays, options in cases:
        kernel = parse_kernel(text)
        code = optimize(kernel, target="c", float="strict", **options).c()
        yield Call(kernel, code, make_inputs(kernel, scalars) | arrays)


@both_compilers
def test_code_that_compilers_have_got_wrong(compiler):
    calls = list(hazards())
    for call, found in zip(calls, run_calls(calls, vectorized()[f"C from {needs(compiler)}"]), strict=True):
        assert not isinstance(found, str), f"{call.kernel.name}: {found}"
        compare(run_interpreter(call.kernel, call.args), found, {})


def test_random_hazards():
    outcomes = list(run_cases({"native": 42}))
    assert [str(each) for each in outcomes if each.fault or not each.compiled] == []


@pytest.mark.parametrize(
    "choice", ["-{0} if {0} != 0 else {0}", "{0} if 0 == {0} else -{0}", "-{0} if bool({0}) else {0}"]
)
@pytest.mark.parametrize(
    ("type_", "edge"), [("i32", np.int32(-(2**31))), ("i64", np.int64(-(2**63))), ("f32", np.float32(-0.0))]
)
def test_a_choice_at_zero_keeps_the_least_integer_and_minus_zero(choice, type_, edge):
    kernel = parse_kernel(f"def k(x: {type_}[2]):\n    x[0] = {choice.format('(x[0] + x[1])')}")
    x = np.array([edge, edge * 0])
    call = Call(kernel, optimize(kernel, target="c", without=["built-in"]).c(), {"x": x})
    (found,) = run_calls([call], sanitized()["compiled C"])
    assert not isinstance(found, str), found
    assert found["x"].tobytes() == x.tobytes()


def run_main(compiler, text, tmp_path, *flags):
    compile_text([needs(compiler), "-O2", *flags, *WARNINGS, "-xc", "-", "-o", tmp_path / "main", "-lm"], text)
    return subprocess.run([tmp_path / "main"], capture_output=True, text=True)


@both_compilers
def test_nothing_leaks_into_a_file_that_includes_ours(compiler, tmp_path):
    kernel = parse_kernel("def k(x: f32[32]):\n    for i in range(32):\n        x[i] = sqrt(x[i] * x[i] - x[0] * x[1])")
    ours = "".join(optimize(replace(kernel, name=name), target="c").c() for name in ("first", "second"))
    theirs = """
        #include <errno.h>
        #include <math.h>
        int EQSAT_VECTOR, EQSAT_ROUNDED;
        float theirs(float a, float b, float c) { return a * b + c / 3; }
        int main(void) { volatile float x = -1; errno = 0; x = sqrtf(x); return errno != EDOM; }
    """
    assert run_main(compiler, ours + theirs, tmp_path).returncode == 0

    def instructions(text):
        code = compile_text([compiler, "-O2", "-march=native", "-S", "-xc", "-", "-o", "-"], text)
        lines = code.partition("\ntheirs:")[2].partition(".size")[0].splitlines()
        return [line.split()[0] for line in lines if line.startswith("\t") and line.strip() and line[1] != "."]

    assert instructions(ours + theirs) == instructions(theirs) != []


@both_compilers
def test_code_for_one_value_stops_at_another(compiler, tmp_path):
    kernel = parse_kernel("def fill(x: i32[n], n: index):\n    for i in range(n):\n        x[i] = 7")
    code = optimize(specialize(kernel, {"n": 64}), target="c").c()
    main = "int main(void) { static int32_t x[64]; volatile int n = N; fill(x, n); return x[63]; }"
    assert run_main(compiler, code + main, tmp_path, "-DN=64").returncode == 7
    stopped = run_main(compiler, code + main, tmp_path, "-DN=2")
    assert (stopped.returncode, stopped.stderr) == (-signal.SIGABRT, "fill needs n == 64\n")


def test_the_names_of_our_macros_and_of_what_they_call_are_free():
    kernel = parse_kernel("""
def k(EQSAT_VECTOR: f32[16], EQSAT_ROUNDED: f32, free: index, abort: f32, fprintf: f32):
    assume(free % 100 != 99)
    aligned_alloc = local(f32[100000])
    for i in range(16):
        aligned_alloc[i] = EQSAT_VECTOR[i] * EQSAT_ROUNDED + abort + fprintf
    EQSAT_VECTOR[0] = aligned_alloc[free % 16]
""")
    assert "#define EQSAT_ROUNDED" in source(kernel)
    Library([kernel]).check(kernel, make_inputs(kernel, {"free": 3}))


def test_a_constant_whose_shortest_decimal_is_nearly_a_tie():
    kernel = parse_kernel("def k(out: f32[2]):\n    out[0], out[1] = 7.038530691851209e-26, 7.038531308148791e-26")
    Library([kernel]).check(kernel, {"out": np.zeros(2, np.float32)})


def test_an_assumption_that_follows_from_the_others_is_not_checked():
    text = "def k(x: f32[1], m: index):\n    assume(m >= 1)\n    assume(m <= 0 or m > 0)\n    x[0] = 1.0\n"
    assert 'eqsat_stop("k needs m >= 1")' in optimize(parse_kernel(text), target="c").c()
