"""Sweeps: what they find, what they write, and what they refuse."""

import csv
import json
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from sweeping import ROOT, eqsat, folder, write_plan, write_rows  # noqa: F401

from eqsat import InputError, Options, load_kernel, optimize, parse_kernel, simplify
from eqsat.saturate.kernels import cost
from eqsat.sweep.api import load_report, sweep
from eqsat.sweep.jobs import Limits
from eqsat.sweep.plan import read_plan

ROWS = {"digit": "(i * 4 + j) // 4", "nested": "x // 3 // 5", "extremes": "max(x, y) * 2 - abs(x - y)"}
SUM_RULE = "extremes [index]: max(x, y) * 2 - abs(x - y) => x + y\n"
SAMPLE = ROOT / "tests/formats/sweep-v1.sqlite"
KERNEL = "def fold(x: f32[8], a: f32):\n    for i in range(8):\n        x[(i * 6 + 2) // 6] = x[i] * a + a\n"


def by_name(report):
    return {each.configuration: (each.change, each.wins, each.losses) for each in report.summaries}


def test_configurations_are_compared_with_the_baseline():
    Path("mine.rules").write_text(SUM_RULE)
    text = '[variants.mine]\nrules = ["mine.rules"]\n[variants.short]\nrounds = [0, 9]\n[leave_out]\nsets = ["divmod"]'
    report = sweep(write_plan(text, **ROWS), jobs=2)
    assert by_name(report) == {
        "baseline": (0, 0, 0),
        "mine": (-4, 1, 0),
        "short rounds=0": (6, 0, 2),
        "short rounds=9": (0, 0, 0),
        "without divmod": (6, 0, 2),
    }
    results = [run.result for run in report.runs if run.configuration == "mine"]
    assert results == ["i", "x // 15", "x + y"]
    assert report.summaries[0].cost == 8 and all(run.seconds > 0 for run in report.runs)


def test_kernels_are_priced_by_the_baselines_table():
    Path("fold.py").write_text(KERNEL)
    Path("fold.json").write_text(optimize(load_kernel("fold.py"), float="strict").json())
    Path("dear.toml").write_text("floats.fma = 99")
    Path("plan.toml").write_text('inputs = ["fold.*", "fold.py"]\nvariants.dear.costs = "dear.toml"')
    runs = {(run.configuration, run.input): run for run in sweep("plan.toml", jobs=1).runs}
    assert len(runs) == 4
    for name, costs in (("baseline", None), ("dear", "dear.toml")):
        direct, run = optimize(load_kernel("fold.py"), costs=costs), runs[name, "fold.py"]
        assert (run.result, run.cost) == (direct.text(), cost(direct.kernel, Options().settings()))
    assert runs["dear", "fold.json"].cost > runs["baseline", "fold.json"].cost


def test_rules_that_never_help_are_not_all_needless_together():
    Path("mine.rules").write_text(
        SUM_RULE
        + SUM_RULE.replace("extremes", "twin")
        + "product [index]: abs(x) * abs(x) => x * x\n"
        + "unused [index]: abs(x) // x => x // abs(x)\n"
    )
    text = '[baseline]\nrules = ["mine.rules"]\n[leave_out]\nrules = ["mine", "div_of_div"]\nminimize = true'
    report = sweep(write_plan(text, product="abs(x) * abs(x)", **ROWS), jobs=1)
    assert report.never_help == ["extremes", "twin", "unused"]
    assert report.minimal == ["div_of_div", "twin", "product"]
    assert by_name(report)["minimal"] == (0, 0, 0)
    assert by_name(report)["without product"] == (1, 0, 1)
    for run in (run for run in report.runs if run.configuration.startswith("without") and run.input in ROWS):
        options = Options(rules=["mine.rules"], without=[run.configuration.removeprefix("without ")])
        assert run.result == simplify(ROWS[run.input], i=(0, 63), j=(0, 3), options=options)


def test_a_rule_is_left_out_only_where_it_can_matter():
    Path("copy.py").write_text("def copy(x: f32[4, 3]):\n    for i in range(12):\n        x[i // 3, i % 3] = 0.0\n")
    write_rows("rows.jsonl", **ROWS)
    Path("plan.toml").write_text(
        'inputs = ["rows.jsonl", "copy.py"]\nleave_out.rules = ["div_of_div", "linearize", "fma"]'
    )
    report = sweep("plan.toml", jobs=1)
    assert report.jobs_run == 4 + 4 + 2  # the baseline, its trace, and one input each for two of the rules
    assert [each.configuration for each in report.summaries if each.losses] == [
        "without div_of_div",
        "without row_major",
    ]


def test_only_jobs_whose_content_changed_run_again(monkeypatch):
    Path("mine.rules").write_text(SUM_RULE)
    Path("costs.toml").write_text("divide = 9")
    write_plan('variants.a.rules = ["mine.rules"]\nvariants.b.costs = "costs.toml"', **ROWS)
    first = sweep("plan.toml", "r.sqlite", jobs=1)
    assert first.jobs_run == 9

    Path("mine.rules").write_text(f"# A comment\n{SUM_RULE}")
    Path("plan.toml").write_bytes(b"\xef\xbb\xbf" + Path("plan.toml").read_bytes().replace(b"\n", b"\r\n"))
    again = sweep("plan.toml", "r.sqlite", jobs=1)
    assert (again.jobs_run, again.runs) == (0, first.runs)

    Path("mine.rules").write_text(SUM_RULE.replace("x + y", "y + x"))
    Path("costs.toml").write_text("divide = 8")
    write_rows("rows.jsonl", renamed=ROWS["digit"], new="x % 6 % 3")
    assert sweep("plan.toml", "r.sqlite", jobs=1).jobs_run == 1 + 2 + 2

    monkeypatch.setattr("eqsat.sweep.jobs.source_digest", lambda *_: "another")
    with pytest.raises(InputError, match="a worker's eqsat differs"):
        sweep("plan.toml", "r.sqlite", jobs=1)


def test_names_stay_text_in_every_output(eqsat):
    name = r"=SUM(1) [bold]$\frac{$ '); DROP TABLE runs; -- 漢"
    write_plan(f"[variants.{json.dumps(name)}]\nrounds = 0", **{"@id": "-(x // 3 // 5)"})
    done = eqsat("sweep", "plan.toml", "-j", 1)
    assert done.status == 0 and "[bold]" in done.out and "ran 2 jobs" in done.err
    with open("plan-results/runs.csv", encoding="utf-8", newline="") as file:
        _, row = csv.DictReader(file)
    assert (row["configuration"], row["input"], row["result"]) == (f"'{name}", "'@id", "'-(x // 3 // 5)")
    assert all(Path(f"plan-results/{plot}.png").read_bytes().startswith(b"\x89PNG") for plot in ("cost", "inputs"))
    assert load_report("plan-results/results.sqlite").summaries[1].configuration == name


def test_a_missing_extra_is_named(eqsat, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setitem(sys.modules, "distributed", None)
    shutil.copy(SAMPLE, "old.sqlite")
    done = eqsat("sweep", "old.sqlite")
    assert "pip install 'eqsat[plots]'" in done.err and Path("summary.csv").exists()
    done = eqsat("sweep", write_plan(**ROWS), "--scheduler", "unused")
    assert done.status == 2 and "pip install 'eqsat[dask]'" in done.err


@pytest.mark.parametrize("address", ["", "127.0.0.1", "tpc://127.0.0.1:1", "127.0.0.1:99999"])
def test_a_malformed_scheduler_address_is_refused(address):
    with pytest.raises(InputError, match="is not a scheduler's address"):
        sweep(write_plan(**ROWS), scheduler=address)


def test_an_input_that_fails_is_reported_and_the_rest_go_on(eqsat, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    write_plan(**ROWS)
    with open("rows.jsonl", "a") as file:
        file.write('{"vars": {"i": [0, 3]}, "assume": "i > 7", "expr": "i * 3"}')
    done = eqsat("sweep", "plan.toml", "--json", "-j", 1)
    runs = json.loads(done.out)["runs"]
    assert [run["status"] for run in runs] == ["ok", "ok", "ok", "error"]
    assert runs[-1]["cost"] == runs[-1]["written_cost"] == 2
    assert done.status == 1 and "rows.jsonl:4, baseline: the bounds and `assume` contradict" in done.err


def test_an_output_never_replaces_an_input(eqsat):
    write_rows("runs.csv", **ROWS)
    before = Path("runs.csv").read_text()
    Path("plan.toml").write_text('inputs = ["runs.csv"]')
    assert eqsat("sweep", "plan.toml", "-o", ".", "-j", 1).status == 2
    assert Path("runs.csv").read_text() == before


def test_version_1_results_are_read():
    report = load_report(shutil.copy(SAMPLE, "old.sqlite"))
    assert by_name(report) == {
        "baseline": (0, 0, 0),
        "idle": (6, 0, 2),
        "without div_one": (0, 0, 0),
        "without div_of_div": (3, 0, 1),
        "minimal": (0, 0, 0),
    }
    assert (report.never_help, report.minimal, report.runs[1].result) == (["div_one"], ["div_of_div"], "x // 15")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("PRAGMA user_version = 2", "version 2 of the results format, and this eqsat reads up to version 1"),
        ("PRAGMA application_id = 0", "does not hold a sweep's results"),
        (None, "file is not a database"),
    ],
)
def test_other_results_files_are_refused_and_left_alone(change, message):
    path = Path(shutil.copy(SAMPLE, "r.sqlite"))
    if change:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute(change)
    else:
        path.write_text("notes\n" * 100)
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        sweep(write_plan(**ROWS), path)
    assert path.read_bytes() == before


def test_a_variant_builds_on_the_baseline():
    text = """
        [baseline]
        nodes = 50
        without = ["fma"]
        [variants.grid]
        effort = ["quick", "max"]
        extractor = ["tree", "exact"]
        without = ["compare"]
        [leave_out]
        sets = true
        [limits]
        seconds = 5
    """
    plan = read_plan(Path(write_plan(text, **ROWS)))
    last = plan.variants["grid effort=max extractor=tree"]
    assert (len(plan.variants), last.without) == (4, ("compare", "fma"))
    assert (last.effort.nodes, last.effort.rounds, last.effort.extractor) == (50, 60, "tree")
    assert (plan.sets, plan.limits) == (["algebra", "bitwise", "compare", "divmod", "linearize"], Limits(seconds=5))


@pytest.mark.parametrize("path", sorted((ROOT / "examples/sweeps").glob("*.toml")), ids=lambda path: path.stem)
def test_the_examples_have_something_to_compare(path):
    plan = read_plan(path)
    assert plan.variants or plan.sets or plan.rules


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[variant.a]", "plan.toml:2:2: variant is not a key of this file: did you mean variants?"),
        ("[variants.a]\nround = 3", "plan.toml:3:1: round is not a key of [variants.a]: did you mean rounds?"),
        ('[variants.a]\neffort = ["max", "most"]', 'plan.toml:3:1: effort must be one of "quick", "default", "max"'),
        ("[variants.a]\nnodes = []", "plan.toml:3:1: give nodes at least one value"),
        ("[baseline]\nnodes = [1, 2]", "plan.toml:3:1: nodes must be a whole number"),
        ("[variants.baseline]", "plan.toml:2:11: the name baseline is taken"),
        ('[variants.a]\nwithout = ["divmud"]', "plan.toml:3:1: there is no rule, rule set or pass named divmud"),
        ('[variants.a]\nrules = ["no.rules"]', "plan.toml:3:1: no.rules: cannot read it"),
        ('[variants.a]\nrules = ["wrong.rules"]', "wrong.rules:1:1: wrong [index] is refuted"),
        ('[variants.a]\ncosts = "wrong.rules"', "wrong.rules:1:7: this is not TOML"),
        ('[leave_out]\nsets = ["divmud"]', "plan.toml:3:1: there is no rule, rule set or pass named divmud"),
        ('[leave_out]\nrules = ["div_on"]', "plan.toml:3:1: the baseline has no rule or rule set named div_on"),
        ("[leave_out]\nminimize = true", "plan.toml:3:1: say which rules it may drop"),
        ("[limits]\nseconds = nan", "plan.toml:3:1: seconds must be a number above 0"),
    ],
)
def test_a_bad_plan_is_refused_at_its_line(eqsat, text, message):
    Path("wrong.rules").write_text("wrong [index]: x // 2 * 2 => x")
    done = eqsat("sweep", write_plan(text, **ROWS))
    assert done.status == 2 and message in done.err
    assert not Path("plan-results").exists()


def test_a_graph_may_start_with_a_comment():
    kernel = parse_kernel("def f(x: i32[4]):\n    x[0] = 1")
    Path("f.json").write_text(f"// written by hand\n{optimize(kernel).json()}")
    Path("plan.toml").write_text('inputs = ["f.json"]')
    assert [run.status for run in sweep("plan.toml", jobs=1).runs] == ["ok"]


def test_one_of_a_files_kernels_is_named():
    Path("two.py").write_text(KERNEL + KERNEL.replace("fold", "other"))
    Path("plan.toml").write_text('inputs = ["two.py"]')
    with pytest.raises(InputError, match=r"pick one as two\.py::NAME"):
        read_plan(Path("plan.toml"))
    Path("plan.toml").write_text('inputs = ["two.py::other"]')
    assert [each.kernel for each in read_plan(Path("plan.toml")).inputs] == ["other"]


def test_bad_inputs_are_refused_before_anything_runs(eqsat):
    assert "plan.toml:1:1: no file matches rows.jsonl" in eqsat("sweep", write_plan()).err
    assert "rows.jsonl:2:" in eqsat("sweep", write_plan(good="x", bad="x +")).err
    Path("plan.toml").write_text("")
    assert "plan.toml: there is nothing to run on" in eqsat("sweep", "plan.toml").err
