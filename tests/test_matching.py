"""Rules match modulo the ring laws, whoever wrote them, and an added rule can only help."""

import json
import re
import subprocess
import sys
from itertools import product
from pathlib import Path
from random import Random

import numpy as np
import pytest

from eqsat import Options, optimize, parse_kernel, simplify
from eqsat.explain import explain, record
from eqsat.expressions import solve
from eqsat.ir.evaluate import evaluate
from eqsat.ir.types import TYPES
from eqsat.ir.values import const, substitute, variables
from eqsat.lang.rows import parse_problem, parse_row
from eqsat.rules.catalog import built_in_rules
from eqsat.rules.syntax import matches_constants, parse_rules
from eqsat.saturate.analysis.facts import Facts
from eqsat.saturate.analysis.intervals import Intervals
from eqsat.saturate.engine.classes import Classes
from eqsat.saturate.engine.matcher import is_covered, rewrites
from eqsat.saturate.engine.saturation import instantiate
from eqsat.saturate.engine.search import Search
from eqsat.saturate.terms.ring import Terms, below

ROWS = (Path(__file__).parents[1] / "bench" / "corpus" / "index.jsonl").read_text().splitlines()
BITS = "bits [index, int]: (x & y) + (x | y) => x + y\nnegate [index, int]: ~x + 1 => -x\n"


@pytest.fixture
def adding(tmp_path):
    def options(text, **more):
        (tmp_path / "mine.rules").write_text(text)
        return Options(rules=[tmp_path / "mine.rules"], **more)

    return options


def is_same_polynomial(a, b, declared):
    terms = Terms()
    return terms.read(parse_problem(a, declared).value) is terms.read(parse_problem(b, declared).value)


@pytest.mark.parametrize("type_", ["index", "u32"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("(a & b) + c + (a | b)", "a + b + c"),
        ("c - (b | a) - (a & b)", "c - a - b"),
        ("(a | b) * 6 + c + 6 * (a & b)", "(a + b) * 6 + c"),
        ("((a | b) + (a & b)) * (c + 1)", "(a + b) * (c + 1)"),
        ("c ^ ((a + 1 & b) + 5 + (b | 1 + a))", "c ^ (a + b + 6)"),
        ("~a + 1 + b", "b - a"),
        ("(~a + 1) * b", "-a * b"),
        ("~(a * b) + 3", "2 - a * b"),
        ("(~a + 1 & b) + (-a | b)", "b - a"),
        ("(a & 7) + b + (a | 7)", "a + b + 7"),
    ],
)
def test_a_sum_matches_in_any_order_sign_and_scale(adding, type_, before, after):
    declared = dict.fromkeys("abc", type_)
    assert is_same_polynomial(simplify(before, declared, options=adding(BITS, without=["bitwise"])), after, declared)


@pytest.mark.parametrize(
    ("rule", "before", "after"),
    [
        ("[index]: min(x, y) * max(x, y) => x * y", "max(b, a) * c * min(a, b)", "a * b * c"),
        ("[index]: min(x, y) + max(x, y) => x + y", "c < max(a, b) + min(a, b)", "c < a + b"),
        ("[index]: min(x + y, x + z) => x + min(y, z)", "min(a + b + c, c + d + a)", "a + c + min(b, d)"),
        ("[index]: x // d * d + x % d => x  when d < 0", "a // e * e + b + a % e", "a + b"),
        ("[index]: max(x * K, y * K) => max(x, y) * K  when K > 0", "max(a * 6, b * 6 + 12)", "max(a, b + 2) * 6"),
        ("[index]: (x << K) + (y | x) + (x & y) => (x << K) + x + y", "(a << 3) + (a & b) + (b | a)", "a * 9 + b"),
        ("[bool]: p and (p or q) => p", "(s or r) and t and r", "r and t"),
        ("[u8]: x == 0 and y == 0 => x | y == 0", "u == 0 and r and v == 0", "r and u | v == 0"),
    ],
)
def test_other_kinds_of_pattern(adding, rule, before, after):
    declared = dict.fromkeys("abcd", (-99, 99)) | dict.fromkeys("rst", "bool") | {"u": "u8", "v": "u8", "e": (-9, -1)}
    assert is_same_polynomial(simplify(before, declared, options=adding(f"mine {rule}")), after, declared)


@pytest.mark.parametrize("type_", ["index", "u8"])
def test_a_rule_matches_what_others_made_even_if_that_was_heavier(adding, type_):
    rules = """
first [index, u8]: (x | y) ^ y => (x | y) & ~y
second [index, u8]: (x | y) & ~y => x & ~y | y & ~y
"""
    answer = simplify("((a | ~b) ^ ~b) + 1", a=type_, b=type_, options=adding(rules))
    assert answer in ("(a & b) + 1", "(b & a) + 1")


def test_a_step_in_part_of_a_sum_is_explained_by_its_rule(adding):
    options = adding(BITS, without=["bitwise"])
    (chain,) = explain(record("c - (a & b) * 3 - 3 * (a | b)", dict.fromkeys("abc", "u32"), options=options)).chains
    assert [step.name for step in chain.steps if step.name != "regroup"] == ["bits"]


PATTERNS = [
    *("(a * K + b) // C", "(q * d + r) % d", "x // (d * e)", "(x % A * K + y) % B", "min(x + y, x + z)", "abs(-x)"),
    *("min(x - y, x - z)", "max(x * K, y * K)", "max(x + K, y + K)", "(x + 1) // 2", "x & x - 1", "abs(x * x + y)"),
    *("abs(x * 2 + y * 3)", "x // C <= y", "x % C < K", "x + y == z", "a if x <= y else b", "x * y + z", "x // C * C"),
    *("(x & y) - (x | y) * 2", "min(x, y) * z + z", "x * K", "x < K and y < K", "(x < y or c) and (c or d)"),
]
FILLINGS = ["u", "v", "u + 3", "v * 4 - u", "u * v", "w * 6 + 6", "u // 3 + w", "min(u, w)", "-w", "u * w + v * w"]


@pytest.mark.parametrize("type_", ["index", "i8"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_every_match_is_an_instance_of_its_pattern(pattern, type_):
    """What the rule is given must rebuild the term, or for a part of a sum, hold atoms that the sum has."""
    (rule,) = parse_rules(f"r [{type_}]: {pattern} => ({pattern}) ^ ({pattern})", "", "")
    (instance,), rng, found = rule.instances, Random(pattern), 0
    (rewrite,) = rewrites(instance, True)
    for _ in range(25):
        terms, filled = Terms(), {}
        for name in variables(instance.left):
            text = rng.choice(FILLINGS) + (" < 2" if name.type.name == "bool" else "")
            value = parse_problem(text, dict.fromkeys("uvw", type_)).value
            filled[name] = const(rng.choice([2, 4, 6, 12]), TYPES[type_]) if matches_constants(name) else value
        root, first = terms.read(substitute(instance.left, filled)), rewrite.patterns[0]
        ops = ("sum", "mul") if rewrite.is_partial else (first.op,)
        for term in [each for each in below([root]) if each.op in ops and each.type is first.type]:
            for context, _, *columns in rewrite.find(term, Search(Classes(Facts(terms)))):
                left = instantiate(instance.left, dict(zip(rewrite.columns, columns)), terms)
                found += term is root
                if rewrite.is_partial:
                    assert set(dict((left * context).parts)) <= set(dict(term.parts)), (term, left)
                else:
                    assert (terms.connect(term.op, [left, *context]) if context else left) is term
    assert found >= 5


def test_the_rules_that_the_ring_laws_cover_are_known():
    texts = ["x + (y + z) => x + y + z", "x * (y + z) => x * y + x * z", "x + 1 <= y => x < y", "x + x => x << 1"]
    rules = [parse_rules(f"r [index]: {text}", "", "")[0] for text in texts]
    assert list(map(is_covered, rules)) == [True, True, True, False]
    assert not is_covered(rules[0], ring=False)
    assert {"cancel_nested", "mul_one"} < {rule.name for rule in built_in_rules() if is_covered(rule)}


def test_a_rule_that_never_fires_changes_no_answer(adding):
    rules = BITS + "never [index]: (x + y) // C => x // C + y // C  when x % C == 0 and C == 999983\n"
    plain, added = Options().settings(), adding(rules).settings()
    for problem in map(parse_row, ROWS[5::40]):
        assert solve(problem, added) is solve(problem, plain)


def test_added_rules_never_make_an_answer_dearer(adding):
    rules = "shift [index]: x // C => (x + C) // C - 1  when C > 0\nsplit [index]: x % C => (x - C) % C  when C > 0\n"
    plain, added = Options().settings(), adding(rules).settings()
    for line in ROWS[5::90]:
        costs = [plain.costs.total([solve(parse_row(line), settings)]) for settings in (added, plain)]
        assert costs[0] <= costs[1], json.loads(line)["id"]


def test_a_useful_rule_fires_among_many_wasteful_ones_within_little_work(adding, monkeypatch):
    monkeypatch.setattr("eqsat.rules.prover.admit.admit", lambda rules, trust: None)
    shifts = "".join(f"s{k} [index]: x // C => (x + C * {k}) // C - {k}  when C > 0\n" for k in range(1, 300))
    settings = adding(shifts + BITS).settings()
    problem = parse_problem("(a // 3 & b // 5) + c // 7 + (a // 3 | b // 5)", dict.fromkeys("abc", (0, 999)))
    assert is_same_polynomial(problem.show(solve(problem, settings)), "a // 3 + b // 5 + c // 7", {})
    assert not settings.spent


POSITIVE = "positive [f32]: abs(x) => x  when x > 0.0\n"
ROOT = "root [f32, fast]: sqrt(x) * sqrt(x) => x\n"


@pytest.mark.parametrize(
    ("rule", "mode", "before", "assume", "fires"),
    [
        (POSITIVE, "strict", "abs(a) if a > 1.0 else b", None, True),
        (POSITIVE, "strict", "abs(a)", "a >= b and b > 0.0", True),
        (POSITIVE, "strict", "abs(a) if a >= 0.0 else b", None, False),  # -0.0
        (POSITIVE, "strict", "b if a <= 0.0 else abs(a)", None, False),  # NaN
        (POSITIVE, "strict", "b if a > 0.0 else abs(a)", None, False),
        (ROOT, "fast", "sqrt(a) * sqrt(a) if a > 1.0 else b", None, True),
        (ROOT, "fast", "b if a * b < 0.0 else sqrt(a * b) * sqrt(a * b)", None, True),
        (ROOT, "fast", "sqrt(a) * sqrt(a) if b > 0.0 else b", None, False),
        (ROOT, "fast", "(sqrt(a) * sqrt(a) if a > 0.0 else b) / (sqrt(a) * sqrt(a) if b > 0.0 else b)", None, False),
    ],
)
def test_a_guard_on_floats_uses_the_conditions_around_it(adding, rule, mode, before, assume, fires):
    answer = simplify(before, a="f32", b="f32", assume=assume, options=adding(rule, float=mode))
    call = "abs(" if rule is POSITIVE else "sqrt("
    assert answer.count(call) == (0 if fires else before.count(call))


@pytest.mark.parametrize(("rule", "body"), [(POSITIVE, "abs(v)"), (ROOT, "sqrt(v) * sqrt(v)")])
def test_a_guard_on_floats_uses_the_test_of_a_branch(adding, rule, body):
    text = "def k(x: f32[8], y: f32[8]):\n  for i in range(8):\n    v = x[i]\n    if v {} 0.5:\n      y[i] = " + body
    above, under = (optimize(parse_kernel(text.format(op)), **vars(adding(rule, float="fast"))) for op in "><")
    assert body[:3] not in above.text() and body[:3] in under.text()


def test_what_the_intervals_prove_holds_at_every_special_value():
    specials = [-np.inf, -2, -1, -0.0, 0.0, 1e-45, 1, 2, np.inf, np.nan]
    points = dict(zip("ab", np.array(list(product(specials, repeat=2)), np.float32).T))
    operands = ["a", "a", "b", "b", "-a", "abs(b)", "a * a", "sqrt(a)", "max(a, b)", "min(b, 1.0)"]
    rng, proved = Random(0), 0

    def comparison():
        right = rng.choice([*operands[:5], "0.0", "-0.0", "1.0", "-1.0", "inf", "nan"])
        text = f"{rng.choice(operands)} {rng.choice(['<', '<=', '>', '>=', '==', '!='])} {right}"
        return parse_problem(rng.choice(["", "not "]) + text, dict.fromkeys("ab", "f32")).value

    for _ in range(300):
        terms, known = Terms(), [comparison(), comparison()]
        intervals = Intervals(list(map(terms.read, known)), "strict")
        valid = evaluate(known[0], points) & evaluate(known[1], points)
        for test in (comparison() for _ in range(8)):
            if intervals.hold(terms.read(test), lambda _: False):
                proved += valid.any()
                assert evaluate(test, points)[valid].all(), (known, test)
    assert proved > 100


def test_the_commands_name_the_rules_that_the_ring_laws_cover(tmp_path):
    path = tmp_path / "mine.rules"
    path.write_text(BITS + "spread [index]: x * (y + z) => x * y + x * z\n")

    def run(*words):
        done = subprocess.run([sys.executable, "-m", "eqsat.cli", *map(str, words)], capture_output=True, text=True)
        return " ".join((done.stdout + done.stderr).split())

    assert [rule["covered"] for rule in json.loads(run("rules", path, "--json"))] == [False, False, True]
    assert run("prove", path, "--jobs", 1).endswith("runs them: spread")
    assert re.search(
        r"ring laws cover: add_zero, .* spread\b", run("simplify", "a * (b + 1)", "--rules", path, "--stats")
    )
