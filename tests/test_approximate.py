import importlib
import os
import platform
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from emitted import compile_text, needs

from eqsat import InputError, Options, optimize, parse_kernel
from eqsat.approximate.transcendentals import EXPANSIONS
from eqsat.ir.evaluate import evaluate
from eqsat.ir.freedoms import FREEDOMS
from eqsat.ir.kernel import Store, all_operands, walk
from eqsat.ir.text import show
from eqsat.ir.types import F32
from eqsat.ir.values import postorder, var
from eqsat.runtime.native import CompiledKernel
from eqsat.runtime.verify import verify
from eqsat.saturate.kernels import cost
from eqsat.stages import Context, run_stages
from eqsat.targets import TARGETS

BENCH = Path(__file__).parents[1] / "bench"
STEPS = ("horner", "reciprocal", "transcendentals")


def approximate(kernel, target, without=()):
    stages = [stage for stage in TARGETS[target].stages if stage.name in STEPS]
    return run_stages(stages, kernel, Context(Options(target, "fast").settings(), without))


def kernel_of(body, type_="f32"):
    params = f"x: T[64, 64], s: T[64], out: T[64, 64], {', '.join(f'{name}: T' for name in 'abcv')}"
    return parse_kernel(f"def k({params.replace('T', type_)}):\n" + textwrap.indent(textwrap.dedent(body), "    "))


def nest(statement, type_="f32", kinds=("range", "range")):
    return kernel_of(f"for r in {kinds[0]}(64):\n    for i in {kinds[1]}(64):\n        {statement}", type_)


def stored(kernel):
    return [show(each.value) for each in walk(kernel.body) if isinstance(each, Store)]


def operations(kernel):
    return {value.op for value in postorder(all_operands(kernel.body))}


def has_reciprocal(kernel, target="c"):
    return any("1.0 /" in text for text in stored(approximate(kernel, target)))


def fast_c(kernel):
    return optimize(kernel, target="c", float="fast").c()


@pytest.mark.parametrize(
    ("statement", "wanted"),
    [
        ("out[r, i] = x[r, i] / a", True),
        ("out[r, i] = x[r, i] / (s[r] + a)", True),
        ("d = s[i]; out[r, i] = x[r, i] / d + x[i, r] / d", True),
        ("out[r, i] = x[r, i] / s[i]", False),
        ("out[r, i] = a / b", False),
        ("s[r] = x[r, i] / s[r]", False),
        ("if x[r, i] > 0: out[r, i] = x[r, i] / s[r]", False),
    ],
)
def test_a_reciprocal_is_used_where_it_is_computed_less_often(statement, wanted):
    assert has_reciprocal(nest(statement)) == wanted


def test_a_thread_is_no_loop_to_hoist_from():
    kernel = nest("out[r, i] = x[r, i] / s[r]", kinds=("grid", "threads"))
    assert has_reciprocal(kernel, "c")
    assert not has_reciprocal(kernel, "cuda")


def test_what_a_subscript_depends_on_stays_exact():
    kernel = nest("out[r, i] = s[index(exp(f32(i) / a))]")
    assert approximate(kernel, "c") == kernel


def test_a_half_keeps_its_division():
    assert not has_reciprocal(nest("out[r, i] = x[r, i] / a", "f16"))


@pytest.mark.parametrize(
    ("written", "form"),
    [
        ("a*v*v + b*v + c", "(a*v + b)*v + c"),
        ("1.0 + v + v*v/2.0 + v*v*v/8.0", "((0.125*v + 0.5)*v + 1.0)*v + 1.0"),
        ("v - v*v*v/8.0 + v*v*v*v*v/64.0", "((0.015625*(v*v) + -0.125)*(v*v) + 1.0)*v"),
        ("a*(v-1.0)*(v-1.0) + b*(v-1.0) + c", "(a*(v-1.0) + b)*(v-1.0) + c"),
        ("(a*v + b*(v*v) + c) / (b*v + c*(v*v) + a)", "((b*v + a)*v + c) / ((c*v + b)*v + a)"),
    ],
)
def test_terms_become_a_horner_form(written, form):
    assert stored(approximate(kernel_of(f"s[0] = {written}"), "c")) == stored(kernel_of(f"s[0] = {form}"))


@pytest.mark.parametrize(
    "written",
    [
        "(v - 1.0)*(v - 1.0) + v",
        "((a*v + b)*v + c)*v + 1.0",
        "a*a + b*b + v*v",
        "(1e-30*v)*(1e-30*v) + 2.0*v",
    ],
)
def test_a_form_that_is_as_good_stays(written):
    kernel = kernel_of(f"s[0] = {written}")
    assert approximate(kernel, "c") == kernel


def test_horner_forms_go_by_the_costs_that_are_given():
    kernel, usual = kernel_of("s[0] = a*v*v + b*v + c"), TARGETS["c"].costs

    def after_horner(costs):
        seen = {}
        optimize(kernel, float="fast", costs=costs, watch=seen.__setitem__)
        return seen["horner"] != seen["saturate"]

    assert after_horner(usual)
    assert not after_horner(replace(usual, floats={**usual.floats, "mul": 0}))


def test_each_step_can_be_left_out():
    kernel = nest("w = x[r, i]; out[r, i] = exp(a*w*w + b*w + c) / v")
    results = {name: approximate(kernel, "c", [name]) for name in STEPS}
    assert len({each.body for each in (approximate(kernel, "c"), *results.values())}) == len(STEPS) + 1
    assert approximate(kernel, "c", STEPS) == kernel


def test_the_library_stays_for_cuda_and_for_f64():
    assert "exp" in operations(approximate(nest("out[r, i] = exp(x[r, i])"), "cuda"))
    assert "exp" in operations(approximate(nest("out[r, i] = exp(x[r, i])", "f64"), "c"))


@pytest.mark.parametrize("function", EXPANSIONS)
def test_errors_are_within_the_stated_bounds(function, monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    accuracy = importlib.import_module("accuracy")
    error, at = accuracy.worst(function, every=4099)
    assert 0.5 < error <= accuracy.BOUNDS[function][0], at


@pytest.mark.parametrize(
    ("function", "exact"),
    [
        ("exp", {-np.inf: 0, -1e30: 0, -200: 0, 0: 1, 88.8: np.inf, np.inf: np.inf}),
        ("exp2", {-np.inf: 0, -125: 2.0**-125, 3: 8, 127: 2.0**127, 128: np.inf}),
        ("log", {-1: np.nan, 0: -np.inf, 1: 0, np.inf: np.inf}),
        ("log2", {2.0**-149: -149, 0.5: -1, 1024: 10}),
        ("tanh", {-np.inf: -1, -9: -1, 0: 0, 1e-40: 1e-40, 1e30: 1}),
        ("erf", {-np.inf: -1, 0: 0, 4: 1}),
    ],
)
def test_special_values_are_exact(function, exact):
    found = evaluate(EXPANSIONS[function](var("x", F32)), {"x": list(exact)})
    np.testing.assert_array_equal(found, np.array(list(exact.values()), np.float32))


def test_softmax_gives_masked_scores_no_weight():
    kernel = parse_kernel((BENCH / "kernels" / "softmax.py").read_text())
    x, out = np.full((591, 197), -np.inf, np.float32), np.empty((591, 197), np.float32)
    x[:, :4], x[:, 4] = 3, -1e9
    CompiledKernel(kernel, fast_c(kernel))(x, out)
    assert not out[:, 4:].any()
    np.testing.assert_allclose(out[:, :4], 0.25, 1e-6)


@pytest.mark.parametrize("type_", ["f32", "f16"])
def test_the_steps_together_verify(type_):
    body = "for i in range(64):\n    w = x[0, i]\n    s[i] = tanh(w + w*w/2.0 + w*w*w/6.0) / (exp(a) + 1.0)"
    kernel = kernel_of(body, type_)
    report = verify(kernel, fast_c(kernel), "fast", trials=2)
    assert report.ok, report


@pytest.mark.parametrize(
    ("compiler", "flag"), [("gcc", "-fopt-info-vec-optimized"), ("clang", "-Rpass=loop-vectorize")]
)
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are for x86-64")
def test_loops_around_the_functions_vectorize(compiler, flag):
    kernel = kernel_of(f"for i in range(64):\n    s[i] = {' + '.join(f'{name}(x[0, i])' for name in EXPANSIONS)}")
    command = [needs(compiler), "-O3", "-mavx2", "-mfma", flag, "-x", "c", "-", "-c", "-o", os.devnull]
    assert "vectorized" in compile_text(command, fast_c(kernel))


def test_the_reciprocal_of_a_load_that_a_loop_does_not_change_is_priced_once():
    text = "def k(x: f32[n], by: f32[1], n: index):\n    for i in range(n):\n        x[i] /= by[0]"
    result = optimize(parse_kernel(text), float="fast")
    assert "1.0 /" in result.text()
    assert cost(result.kernel, result.settings) < cost(result.original, result.settings)


NEEDS = {
    "a * b + c": "contract",
    "a + 1.0 + 2.0": "reassociate",
    "a / 3.0": "reciprocal",
    "exp2(a)": "functions",
    "a - a": "finite",
    "a + 0.0": "zeros",
    "a * 0.0": "finite,zeros",
    "a + b - b": "reassociate,finite",
}


@pytest.mark.parametrize("expression", NEEDS)
def test_a_change_is_made_with_the_freedoms_that_it_needs_and_not_without_any(expression):
    kernel, needed = kernel_of(f"s[0] = {expression}"), NEEDS[expression]

    def is_changed(mode):
        return stored(optimize(kernel, target="c", float=mode).kernel) != stored(kernel)

    assert is_changed(needed)
    for missing in needed.split(","):
        assert not is_changed(",".join(each for each in FREEDOMS if each != missing))


@pytest.mark.parametrize("mode", [*FREEDOMS, "contract,reassociate,functions,zeros"])
def test_each_freedom_verifies_alone(mode):
    body = "t = 0.0\nfor i in range(64):\n    t += exp(x[0, i]) / a + x[1, i] * b + 0.0 + (c - c)\ns[0] = t"
    report = verify(kernel := kernel_of(body), optimize(kernel, target="c", float=mode).c(), mode, trials=4)
    assert report.ok, report


@pytest.mark.parametrize(
    ("step", "wanted"), [("v if t < v else t", 62), ("t if t > v else v", 1), ("max(t, v)", np.nan)]
)
def test_a_reassociated_maximum_treats_a_nan_as_written(step, wanted):
    kernel = parse_kernel(f"def k(x: f32[66]):\n t = x[0]\n for i in range(66):\n  v = x[i]\n  t = {step}\n return t")
    run = CompiledKernel(kernel, optimize(kernel, target="c", float="reassociate").c())
    np.testing.assert_equal(run(np.array([*range(63), np.nan, 0, 1], np.float32)), wanted)


@pytest.mark.parametrize("mode", ["", "quick", "fast,finite", "contract,", "zeros\n", ["zeros"]])
def test_a_bad_mode_is_refused_with_the_choices(mode):
    with pytest.raises(InputError, match="some of contract,reassociate"):
        optimize(kernel_of("s[0] = a"), float=mode)
