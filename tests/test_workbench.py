"""`explain`, `view` and `--stats` on the command line."""

import json
import subprocess
from pathlib import Path

import pytest
from test_cli import COMMAND, EXAMPLES, many_rows
from test_cli import eqsat as eqsat
from test_cli import folder as folder

ROWS = EXAMPLES / "expressions.jsonl"
EXPLOSIVE = "associate [i32]: (a ^ b) ^ c => a ^ (b ^ c)\n"
XORS = " ^ ".join("abcdefghjk")


def names(out):
    return [step["name"] for chain in json.loads(out)["chains"] for step in chain["steps"]]


def test_explain_an_expression(eqsat):
    done = eqsat("explain", "(i * 4 + j) // 4", "--var", "i=0:15", "--var", "j=0:", "--assume", "j < 4")
    assert done.status == 0 and done.out.splitlines() == [
        "given 0 <= i <= 15, 0 <= j < 4",
        "  (i * 4 + j) // 4",
        "    1. div_multiple",
        "       since 4 > 1, 4 % 4 == 0",
        "= i + j // 4",
        "    2. range: j // 4 → 0",
        "       since 0 <= j <= 3",
        "= i",
        "2 steps, cost 3 → 0",
    ]


def test_explain_a_row_and_a_kernel(eqsat):
    assert names(eqsat("explain", ROWS, "--id", "assumed", "--json").out) == ["small_mod_by_size"]
    assert names(eqsat("explain", many_rows(3), "--id", 2, "--json").out) == ["div_multiple"]
    Path("[bold]x.py").write_text(Path("gather.py").read_text())
    assert eqsat("explain", "[bold]x.py", "--set", "n=64").out.startswith("[bold]x.py:4\n")


def test_reports_share_one_json_object(eqsat):
    found = json.loads(eqsat("explain", ROWS, "--id", "lane", "--why-not", "b", "--ranges", "--stats", "--json").out)
    assert found["verdict"] == "unequal" and found["rounds"][-1]["cost"] == 0
    assert {"value": "t", "type": "index", "lo": 0, "hi": 31, "stride": 1} in found["places"][0]["values"]


@pytest.mark.parametrize("command", ["explain", "view"])
@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ([ROWS], "there are 6 rows: pick one, as in --id round-trip"),
        ([ROWS, "--id", "lan"], "no row has the id lan: did you mean lane?"),
        ([ROWS, "--id", "lane", "--var", "t=0:1"], "--var does not go with a row"),
        (["bad.jsonl", "--id", "a"], "bad.jsonl:2: the id a is also that of line 1"),
        (["bad.jsonl", "--id", "b"], "bad.jsonl:3:22: "),
        (["i + 1", "--set", "i=1"], "--set does not go with one expression"),
        (["gather.py", "--id", "x"], "--id does not go with a kernel"),
        (["gather.py", "-o", "gather.py"], "this is also an input"),
        (["missing.py"], "missing.py: "),
        (["i", "--assume", "i < i"], "contradict"),
    ],
)
def test_bad_input(eqsat, command, args, cause):
    Path("bad.jsonl").write_text('{"id": "a"}\n{"id": "a"}\n{"id": "b", "expr": "y"}\n')
    done = eqsat(command, *args)
    assert (done.status, done.out) == (2, "") and cause in done.err


def test_view_writes_a_page_or_its_data(eqsat):
    assert eqsat("view", "gather.py", "--target", "c", "-o", "run.html").status == 0
    assert "int64_t" in Path("run.html").read_text("utf-8")
    assert json.loads(eqsat("view", ROWS, "--id", "lane", "--json").out)["egraphs"][0]["pictures"][-1]["result"] == "t"


@pytest.mark.parametrize("args", [["simplify", ROWS], ["simplify", "i * 4 // 4"], ["opt", "gather.py"]])
def test_stats_leave_the_result_alone(eqsat, args):
    plain, profiled = eqsat(*args), eqsat(*args, "--stats", "--stats-json", "stats.json")
    assert profiled.out == plain.out and "div_multiple" in profiled.err and "saturated" in profiled.err
    assert any(rule["used"] for rule in json.loads(Path("stats.json").read_text())["rules"])


@pytest.mark.parametrize("args", [["simplify", ROWS], ["opt", "gather.py"]])
@pytest.mark.parametrize("flag", ["--stats-json", "--egraph"])
def test_one_output_does_not_replace_another(eqsat, args, flag):
    done = eqsat(*args, "-o", "out", flag, "./out")
    assert done.status == 2 and "two outputs" in done.err and not Path("out").exists()


def test_stats_do_not_depend_on_the_processes():
    def counts(jobs):
        subprocess.run([*COMMAND, "simplify", many_rows(16), "-j", str(jobs), "--stats-json", "stats.json"], check=True)
        found = json.loads(Path("stats.json").read_text())
        return found["rounds"], [(rule["name"], rule["matches"], rule["used"]) for rule in found["rules"]]

    assert counts(1) == counts(2) and ("div_multiple", 16, 16) in counts(1)[1]


def test_the_summary_says_when_a_budget_ended_saturation(eqsat):
    Path("wild.rules").write_text(EXPLOSIVE)
    typed = [arg for name in XORS.split(" ^ ") for arg in ("--var", f"{name}=i32")]
    done = eqsat("simplify", f"({XORS}) + a * 0", *typed, "--rules", "wild.rules", "--effort", "quick")
    assert done.status == 0 and done.out.count("^") == 9 and "*" not in done.out
    assert "saturation stopped at its budget of nodes" in done.err
    assert "budget" not in eqsat("simplify", XORS, *typed).err

    params = ", ".join(f"{name}: i32" for name in XORS.split(" ^ "))
    Path("xors.py").write_text(f"def xors(out: i32[1], {params}):\n    out[0] = {XORS}\n")
    assert (
        "budget of nodes"
        in eqsat("opt", "xors.py", "--emit", "kernel", "--rules", "wild.rules", "--effort", "quick").err
    )
