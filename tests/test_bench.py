"""The benchmarks' checkers must catch a wrong answer."""

import importlib
import json
from pathlib import Path

import pytest
from emitted import needs

BENCH = Path(__file__).parents[1] / "bench"
ROW = {"id": "row", "vars": {"i": [0, 99999]}, "expr": "(i*4 + 2) // 4", "peers": {"tinygrad": "i"}}
SCALE = """
def scale(x: f32[n], out: f32[n], n: index):
    for i in range(n):
        out[i] = x[i] * 3.0
"""


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)
    return importlib.import_module


@pytest.mark.parametrize(
    ("answers", "fault"), [({"row": "min(i, 99998)"}, "row: wrong at {'i': 99999}"), ({}, "row: no answer")]
)
def test_a_wrong_or_missing_expression_is_a_fault(bench, answers, fault):
    assert bench("harness.score").score([ROW], answers) == ({}, [fault])


def test_a_right_expression_is_priced_beside_the_peers(bench):
    tallies, faults = bench("harness.score").score([ROW], {"row": "i // 3 * 3 + i % 3"})
    assert not faults
    assert {name: tallies["row"][name] for name in ("input", "best", "eqsat", "losses")} == {
        "input": 3,
        "best": 0,
        "eqsat": 9,
        "losses": 1,
    }


def test_the_index_benchmark_reads_the_commands_answers(bench):
    answers, _ = bench("index").answer([ROW], "quick")
    assert answers == {"row": "i"}


@pytest.mark.parametrize(
    ("right", "wrong", "slack"),
    [
        ("3.0", "3.0000002", 0),
        ("3.0", "3.01", 1e-4),
        ("range(n)", "range(n - n % 4)", 1e-4),  # right at the sample's size
    ],
)
def test_wrong_code_is_caught(bench, tmp_path, right, wrong, slack):
    native, translate, syntax = (bench(f"harness.{name}") for name in ("native", "translate", "syntax"))
    (tmp_path / "scale.py").write_text(SCALE)
    (tmp_path / "args.json").write_text(json.dumps({"scale": {"scalars": {"n": 64}, "ranges": {}}}))
    kernel, args = native.load(tmp_path / "scale.py")

    def check(text):
        build = native.compile_c(translate.to_c(syntax.parse(text)), needs("gcc"))
        bench("kernels").check(kernel, args, {"candidate": build}, slack)

    check(SCALE)
    with pytest.raises(AssertionError, match="out, candidate"):
        check(SCALE.replace(right, wrong))


def test_a_fault_is_printed_and_fails_the_run(bench, capsys):
    report = bench("harness.report").Report({"Title": [{"rows": 1200, "ratio": 1.5}]}, ["row: no answer"])
    assert report.finish(as_json=False) == 1
    assert "| 1,200 | 1.50 |\n\nrow: no answer\n1 failed" in capsys.readouterr().out
