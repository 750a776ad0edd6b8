"""The objective `accuracy`."""

import json
from pathlib import Path

import mpmath
import numpy as np
import pytest

import eqsat
from eqsat.cli import main
from eqsat.ir.evaluate import evaluate
from eqsat.lang.rows import parse_problem

ACCURATE = {"float": "fast", "objective": "accuracy"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("EQSAT_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def improved(expr, assume=None, type_="f64", **options):
    return eqsat.simplify(expr, x=type_, assume=assume, options=eqsat.Options(**ACCURATE, **options))


@pytest.mark.parametrize(
    ("expr", "assume", "hard"),
    [
        ("sqrt(x + 1) - sqrt(x)", "x >= 1", 1e17),
        ("1 / (x + 1) - 1 / x", "1 <= x <= 1e100", 3e16),
        ("(exp(x) - 1) / x", "0 < x < 1", 1e-13),
        ("log(x + 2) - log(x)", "1 <= x <= 1e100", 1e15),
        ("(1 - cos(x)) / (x * x)", "1e-9 < x < 1", 1e-8),
        ("sqrt(x * x - 4) - x", "3 < x < 1e100", 1e9),
        ("(x + 3) * (x + 3) - x * x", "1 < x < 1e100", 1e18),
        ("log(1 + exp(x))", "abs(x) < 1000", 900.0),
    ],
)
def test_a_cancellation_goes(expr, assume, hard):
    result = improved(expr, assume)
    assert result.error.before > 5 and result.error.after < 1
    with mpmath.workprec(400):
        truth = eval(expr, vars(mpmath) | {"x": mpmath.mpf(hard)})
    found = evaluate(parse_problem(result, {"x": "f64"}).value, {"x": hard})
    assert found == pytest.approx(float(truth), rel=1e-15, abs=0)


@pytest.mark.parametrize("type_", ["f16", "bf16", "f32"])
def test_narrow_floats_gain_too(type_):
    assert improved("sqrt(x + 1) - sqrt(x)", "x >= 1", type_) == "1.0 / (sqrt(x + 1.0) + sqrt(x))"


def test_the_range_decides():
    assert improved("exp(x) - 1", "5 < x < 50") == "exp(x) - 1.0"
    assert improved("exp(x) - 1", "abs(x) < 0.1") == "expm1(x)"


def test_a_test_stays_unless_it_is_proved():
    result = improved("sqrt(x * x + 1) - x", "abs(x) < 1e100")
    found = evaluate(parse_problem(result, {"x": "f64"}).value, {"x": np.array([-1e20, 1e20])})
    assert found == pytest.approx([2e20, 5e-21], rel=1e-15, abs=0)


def test_another_projects_rules_lead_to_the_form():
    Path("a.txt").write_text("(- (sqrt ?p) (sqrt ?q)) => (sound-/ (- ?p ?q) (+ (sqrt ?p) (sqrt ?q)) 0)")
    assert improved("sqrt(x + 1) - sqrt(x)", "x > 1e6", without="cancellation") == "sqrt(x + 1.0) - sqrt(x)"
    result = improved("sqrt(x + 1) - sqrt(x)", "x > 1e6", without="cancellation", rules="a.txt:f64")
    assert result == "1.0 / (sqrt(x + 1.0) + sqrt(x))"


def test_what_cannot_be_sampled_is_left_and_said_to_be():
    result = improved("sqrt(x + 1) - sqrt(x)", "x < -2")
    assert (result, str(result.error)) == ("sqrt(x + 1.0) - sqrt(x)", "error not measured")


def test_it_needs_fast():
    with pytest.raises(eqsat.InputError, match="needs --float fast"):
        eqsat.Options(objective="accuracy").settings()


def test_a_kernel_gains_where_it_stores_but_not_in_its_subscripts():
    kernel = eqsat.parse_kernel(
        "def k(x: f32[64], table: f32[4], out: f32[64]):\n"
        "    for i in range(64):\n"
        "        v = x[i]\n"
        "        if abs(v) < 0.5:\n"
        "            out[i] = log(1.0 + v) * table[index(exp(v) - 1.0)]\n"
    )
    result = eqsat.optimize(kernel, target="c", **ACCURATE)
    assert "log1p(" in result.text() and "expm1(" not in result.text()
    ((name, before, after),) = result.errors
    assert name == "out on line 5" and after < 1 < before


def test_a_row_reports_its_error(capsys):
    Path("rows.jsonl").write_text('{"id": 1, "expr": "exp(x) - 1", "vars": {"x": "f32"}, "assume": "abs(x) < 1"}')
    with pytest.raises(SystemExit):
        main(["simplify", "rows.jsonl", "--float", "fast", "--objective", "accuracy"])
    out, err = capsys.readouterr()
    bits = json.loads(out)["wrong_bits"]
    assert bits["before"] > 5 > bits["after"] and f"error {bits['before']} → {bits['after']} bits" in err
