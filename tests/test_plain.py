"""The plain engine, as a researcher uses it."""

import json
import re
from pathlib import Path

import pytest

from eqsat import Analysis, InputError, Options, optimize, parse_kernel, simplify
from eqsat.cli import main
from eqsat.explain import explain, profile, ranges, record, why_not
from eqsat.fuzz.cases import Fault, plain_case
from eqsat.lang.rows import parse_problem
from eqsat.rules.prover.check import check_equal
from eqsat.saturate.export import EGraphs
from eqsat.saturate.plain.bindings import Egglog
from eqsat.saturate.plain.guards import Guards
from eqsat.view import view

AC = "commute [index]: a + b => b + a\nassociate [index]: a + b + c <=> a + (b + c)\n"
DISTRIBUTE = "distribute [index]: (a + b) * c <=> a * c + b * c\n"
ENDLESS = AC + DISTRIBUTE + "grow [index]: a + b => (a + 1) + (b - 1)\nswap [index]: a * b => b * a\n"
TRAPS = [json.loads(line) for line in (Path(__file__).parents[1] / "bench/corpus/traps.jsonl").read_text().splitlines()]


def plain(**more):
    return Options(**{"engine": "plain", "nodes": 300} | more)


def only(rules=(), **more):
    return plain(rules=rules, without="all", **more)


def size(expr, options, **variables):
    """The nodes and the classes of the saturated e-graph."""
    simplify(expr, variables, options=Options(**vars(options) | {"egraphs": (egraphs := EGraphs())}))
    nodes = json.loads(egraphs.json())["nodes"].values()
    return len(nodes), len({node["eclass"] for node in nodes})


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*args, status=0):
        with pytest.raises(SystemExit) as ended:
            main(list(args))
        printed = capsys.readouterr()
        assert ended.value.code == status, printed.err
        return printed.err if status else printed.out

    return run


@pytest.mark.parametrize("scheduler", ["simple", "backoff"])
def test_a_sum_of_seven_has_a_class_for_each_subset_and_a_node_for_each_split(scheduler):
    assert size("a+b+c+d+e+f+g", only(AC, nodes=3000, scheduler=scheduler)) == (3**7 - 2 * 2**7 + 1 + 7, 2**7 - 1)


@pytest.mark.parametrize(
    ("without", "expr", "answer"),
    [
        ("built-in", "x % 4 < 4", "True"),
        ("constants", "x % 4 < 4", "True"),
        ("ranges", "max(x, 3) < 3", "max(x, 3) < 3"),
        ("all", "x % 4 < 4", "x % 4 < 4"),
        ("ranges", "index(2) * index(3)", "6"),
        ("constants", "index(2) * index(3)", "index(2) * 3"),
        ("ring", "0 + x", "0 + x"),
        ((), "0 + x", "x"),
    ],
)
def test_each_part_can_be_left_out(without, expr, answer):
    assert simplify(expr, options=plain(without=without)) == answer


def test_a_pattern_matches_only_as_it_is_written():
    rule = "zero [index]: x + 0 => x\n"
    assert [simplify("0 + a", options=only(rules)) for rules in (rule, rule + AC)] == ["0 + a", "a"]


def test_a_users_set_named_ring_is_not_ours(tmp_path):
    (rules := tmp_path / "ring.rules").write_text("zero [index]: x + 0 => x")
    assert simplify("a + 0", options=only(rules)) == "a"


@pytest.mark.parametrize("engine", ["default", "plain"])
def test_a_rule_runs_both_ways(engine):
    rule = "halves [u8]: (x & y) | (x ^ y) <=> x | y"
    for costs, expr, answer in ({}, "a & b | a ^ b", "a | b"), ({"xor": 0, "and": 0}, "a | b", "a | b"):
        options = Options(engine=engine, rules=rule, without=["bitwise"], costs=costs, nodes=99)
        assert simplify(expr, a="u8", b="u8", options=options) == answer
    backward = Options(engine=engine, rules="halves [u8]: x | y <=> (x & y) | (x ^ y)", without=["bitwise"], nodes=99)
    assert simplify("a & b | a ^ b", a="u8", b="u8", options=backward) == "a | b"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("r [index]: x <=> x", "can be proved, but not run: a pattern must be an operation"),
        ("r [index]: x + y - y <=> x + 0", "from right to left, y is used"),
        ("r [index]: x + y <=> y + x  for x * y", "`for` does not go with `<=>`"),
        ("r [index]: x + (1 << y) * 0 <=> x + y * 0", "from right to left"),
    ],
)
def test_each_direction_is_checked_and_proved(rule, message):
    with pytest.raises(InputError, match=re.escape(message)):
        only(rule).settings()


def test_a_guard_sees_what_was_declared_even_with_no_ranges():
    options = only("small [index]: x % d => x  when 0 <= x and x < d", rounds=1)
    assert simplify("i % 8", i=(0, 7), options=options) == "i"
    assert simplify("i % n", i=(0, None), assume="n > i", options=options) == "i"
    assert simplify("i % 8", i=(0, 8), options=options) == "i % 8"
    assert simplify("(i + 1) % 8", i=(0, 3), options=options) == "(i + 1) % 8"


def test_a_guard_is_tried_again_once_a_range_narrows():
    rules = "cancel [index]: x - x => 0\nsmall [index]: x % d => x  when 0 <= x and x < d"
    assert simplify("(i + (j - j)) % 8", i=(0, 7), options=plain(rules=rules, without="built-in")) == "i + 0"


@pytest.mark.parametrize("scheduler", ["simple", "backoff"])
def test_a_blow_up_stops_near_its_budget(scheduler):
    options = only(ENDLESS, nodes=500, rounds=1000, scheduler=scheduler)
    assert 200 < size("(a + b + c) * (d + e + f)", options)[0] < 5000
    assert profile(record("a + b", options=options)).spent == {"nodes": 1}


def test_a_round_with_too_many_matches_is_not_run():
    total = " + ".join(f"x{at} * x{at}" for at in range(150))
    options = only("pairs [index]: a + b => b + a  for a * a, b * b", nodes=100, scheduler="simple")
    assert size(total, options)[0] < 1000  # the 22,500 matches would each add a node


def test_rounds_are_counted_and_backoff_holds_a_rule_back():
    def nodes(**more):
        return [each.nodes for each in profile(record("a+b+c+d+e", options=only(AC, **more))).rounds]

    assert [len(nodes(rounds=count)) for count in (0, 1, 2)] == [1, 2, 3]
    simple, backoff = nodes(scheduler="simple", nodes=400), nodes(scheduler="backoff", nodes=400)
    assert simple[-1] == backoff[-1] and len(simple) < len(backoff)


@pytest.mark.parametrize("row", TRAPS[::3], ids=lambda row: row["id"])
def test_a_trap_is_not_fallen_into(row):
    answer = simplify(row["expr"], row["vars"], assume=row.get("assume"), options=plain(float="strict", nodes=150))
    before, after = (parse_problem(text, row["vars"], row.get("assume")) for text in (row["expr"], answer))
    assert check_equal(before.value, after.value, before.facts).status != "different"


def test_an_operand_that_may_overflow_is_not_brought_in():
    options = plain(rules="up [index]: y <= x // C => y * C <= x  when C > 0", without="built-in")
    assert simplify("y <= x // 5", y=(0, 99), options=options) == "y * 5 <= x"
    assert simplify("y <= x // 5", options=options) == "y <= x // 5"


def test_an_operand_that_fits_only_in_an_arm_stays_there():
    rule = "hoist [index]: x // 3 if c else x // 3 * 1 => x // 3\nout [index]: x // 3 if c else 0 => x // 3 * index(c)"
    options = only(rule, costs={"select": 50})
    assert simplify("a // 3 if c else 0", c="bool", options=options) == "a // 3 * index(c)"
    assert simplify("a * b // 3 if c else 0", c="bool", options=options) == "a * b // 3 if c else 0"


def test_floats_follow_their_mode():
    floats = dict.fromkeys("abc", "f32")
    answers = [
        simplify("c + a * b + 0.0", floats, options=plain(float=mode)) for mode in ("strict", "contract", "fast")
    ]
    assert [("fma" in each, "0.0" in each) for each in answers] == [(False, True), (True, True), (True, False)]


def test_a_guard_on_floats_uses_the_conditions_around():
    options = only("positive [f32]: abs(x) => x  when x > 0.0", float="strict")
    assert simplify("abs(a)", a="f32", assume="a >= 2.0", options=options) == "a"
    assert simplify("abs(a)", a="f32", assume="a >= 0.0", options=options) == "abs(a)"  # it may be -0.0


def test_a_blocks_facts_stay_in_it():
    text = "def k(out: index[2], i: index):\n    if 0 <= i < 8:\n        out[0] = i % 8\n    out[1] = i % 8\n"
    result = optimize(parse_kernel(text), **vars(plain())).text()
    assert "out[0] = i\n" in result and "out[1] = i % 8" in result


@pytest.mark.parametrize("engine", ["default", "plain"])
def test_costs_may_be_a_mapping_a_function_or_tree_size(engine):
    def answer(expr, costs):
        rules = "differ [u8]: x ^ y => (x | y) - (x & y)"
        return simplify(expr, a="u8", b="u8", options=Options(engine=engine, rules=rules, costs=costs, nodes=50))

    assert "^" in answer("a ^ b", None)
    assert "^" not in answer("a ^ b", {"xor": 9})
    assert "^" not in answer("a ^ b", lambda op, type_, constant: 9 if (op, type_) == ("xor", "u8") else None)
    assert "^" in answer("a ^ b", lambda op, type_, constant: 9 if (op, type_) == ("xor", "u16") else None)
    table = Options(engine=engine, costs="size").settings().costs
    assert table.total([parse_problem("(a + b) * (a + b)", {}).value]) == 7


def test_tree_size_pays_for_each_use():
    rule = "twice [index]: a + a => a * 2"
    assert [simplify("x * y + x * y", options=only(rule, costs=costs)) for costs in (None, "size")] == [
        "x * y + x * y",
        "x * y * 2",
    ]


def test_an_analysis_establishes_a_guard():
    def is_square(node, operands):
        return (node.op == "var" and node.data == "s") or (node.op == "add" and all(operands))

    rule = "whole [index]: abs(y) => y  when y >= 0"
    options = only(rule, analyses=[Analysis("x >= 0", is_square)])
    assert simplify("abs(s + s) + abs(s + t)", options=options) == "s + s + abs(s + t)"
    with pytest.raises(InputError, match="no guard asks for `x > 7`"):
        only(rule, analyses=[Analysis("x > 7", is_square)]).settings()
    wrong = plain(analyses=Analysis("x >= 0", lambda node, operands: True))
    with pytest.raises(InputError, match="the analysis of `x >= 0` made two values equal"):
        simplify("abs(s)", s=(-9, -1), options=wrong)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"engine": "egg"}, "engine must be one of default, plain"),
        ({"scheduler": "simple"}, "a scheduler needs --engine plain"),
        ({"without": "all"}, "leaving out all needs --engine plain"),
        ({"without": "ranges"}, "leaving out ranges needs --engine plain"),
        ({"analyses": [Analysis("x > 0", max)]}, "an analysis needs engine"),
        ({"nodes": -1}, "nodes must be a whole number"),
        ({"rounds": 2.5}, "rounds must be a whole number"),
        ({"costs": "size", "extractor": "exact"}, "tree size is least with the extractor tree"),
        ({"costs": {"mull": 3}}, "did you mean mul?"),
        ({"costs": lambda *_: 0.5}, "the cost function gave 0.5 for add"),
    ],
)
def test_a_control_with_no_meaning_is_refused(options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        simplify("a + b", options=Options(**options))


@pytest.mark.parametrize("expr", ["(i * 8 + j) // 8 * 2 - i", "min(j, 9) + (i - i) * 3", "j % n if i < 99 else 0"])
def test_each_step_of_an_explanation_holds_and_recording_changes_nothing(expr):
    variables = {"i": (0, 15), "j": (0, 7), "n": (8, 99)}
    run = record(expr, variables, options=plain())
    (chain,) = explain(run).chains
    assert chain.after == simplify(expr, variables, options=plain()) != chain.before
    for step in chain.steps:
        left, right = (parse_problem(text, variables) for text in (step.left, step.right))
        assert step.name != "e-graph" and check_equal(left.value, right.value, left.facts).status == "proved"


def test_questions_and_pictures_are_about_egglogs_classes():
    run = record("a + b + c", a=(0, 1), b=(0, 1), c=(0, 1), options=plain(rules=AC, without="built-in"))
    assert [why_not(run, target).verdict for target in ("c + (b + a)", "a + b + c + 0")] == [
        "no cheaper",
        "never reached",
    ]
    assert ("a + b + c", 0, 3) in [(each.value, each.lo, each.hi) for each in ranges(run).places[0].values]
    last = view(run).egraphs[0].pictures[-1]
    assert sorted(len(box.nodes) for box in last.boxes) == [2, 2, 2, 6]
    assert sum(node.extracted for box in last.boxes for node in box.nodes) == 2


@pytest.mark.parametrize(
    "args",
    [
        ["a+b+c+d+e", "--without", "all", "--rules", "ac.rules", "--scheduler", "simple"],
        ["a+b+c+d+e+f", "--without", "all", "--rules", "ac.rules", "--rounds", "5", "--nodes", "900"],
        ["min(i * 8 + größe, n)", "--var", "i=0:9", "--var", "größe=0:7", "--assume", "n > 90", "--nodes", "200"],
        ["u8(x) * 3 + u8(x) if y * 1.0 < 2.0 else 1", "--var", "y=f32", "--float", "strict", "--nodes", "200"],
    ],
)
def test_the_egglog_program_reaches_the_same_egraph(command, args):
    Path("ac.rules").write_text(AC)
    command("simplify", *args, "--engine", "plain", "--stats-json", "stats.json")
    *_, extracted, sizes = Egglog().run(command("simplify", *args, "--emit", "egg") + "(print-size)")
    nodes = sum(count for name, count in sizes.sizes if re.fullmatch(r"[a-z0-9]+(_[a-z0-9]+)+", name))
    assert nodes == json.loads(Path("stats.json").read_text())["rounds"][-1]["nodes"]
    assert "Id" not in str(extracted)


def test_each_row_of_a_file_has_its_own_program(command):
    Path("rows.jsonl").write_text(
        '{"id": "a\\n(panic)", "vars": {"x": null}, "expr": "x + 0"}\n{"vars": {"y": null}, "expr": "y * 1"}\n'
    )
    outputs = Egglog().run(command("simplify", "rows.jsonl", "--emit", "egg", "--nodes", "20"))
    assert [str(each).strip() for each in outputs if "Extract" in type(each).__name__] == [
        '(var_index "x")',
        '(var_index "y")',
    ]


def test_a_plan_compares_engines_and_their_controls(command):
    Path("rows.jsonl").write_text('{"vars": {"x": null}, "expr": "0 + x % 4 < 4"}\n')
    Path("plan.toml").write_text(
        'inputs = ["rows.jsonl"]\n[baseline]\nnodes = 50\n[variants.usual]\nengine = "default"\ncosts = { lt = 3 }\n'
        '[variants.bare]\nwithout = ["all"]\nscheduler = ["simple", "backoff"]\ncosts = "size"\n'
    )
    report = json.loads(command("sweep", "plan.toml", "--engine", "plain", "--json", "-j", "1"))
    assert [run["result"] for run in report["runs"]] == ["True", "True", "0 + x % 4 < 4", "0 + x % 4 < 4"]
    Path("plan.toml").write_text('inputs = ["rows.jsonl"]\n[baseline]\nengine = "plain"\npasses = 2\n')
    assert "plan.toml:4:1: passes is a budget of the default engine" in command("sweep", "plan.toml", status=2)


def test_discovery_starts_from_nothing(command):
    args = "--ops", "+", "--leaves", "x 0", "--size", "1", "-j", "1", "--engine", "plain", "--scheduler", "simple"
    assert "=> x" in command("discover", *args, "--without", "all")
    assert command("discover", *args, "--nodes", "50") == ""


def test_a_trusted_rule_that_merges_two_constants_is_blamed(monkeypatch):
    monkeypatch.setattr("eqsat.rules.prover.admit.admit", lambda rules, trust: None)
    options = only("one [index]: x % 6 => 1\nodd [index]: x % 6 => 7", trust="odd")
    with pytest.raises(InputError, match="<rules>:2:1: the trusted rule odd"):
        simplify("x % 6", options=options)


def test_the_fuzzer_draws_this_engine_and_finds_a_guard_that_is_not_checked(monkeypatch):
    monkeypatch.setattr(Guards, "hold", lambda *_: True)
    with pytest.raises(Fault, match="--engine plain"):
        for seed in range(60):
            plain_case(seed, Options()).check()
