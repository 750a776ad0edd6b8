"""Explanations are checked as a user would check them: from their text, by the evaluator and the solver."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from eqsat import InputError, Options, load_kernel, optimize, parse_kernel, simplify
from eqsat.explain import combined, explain, profile, ranges, record, why_not
from eqsat.expressions import solve
from eqsat.ir.text import show
from eqsat.ir.types import BOOL
from eqsat.ir.values import TRUE, all_of
from eqsat.lang.rows import parse_problem, parse_row
from eqsat.rules.prover.check import check_equal
from eqsat.rules.prover.claims import equality
from eqsat.rules.prover.sampling import sample
from eqsat.saturate.effort import EFFORTS

ROOT = Path(__file__).parents[1]
CORPUS = (ROOT / "bench/corpus/index.jsonl").read_text().splitlines()
TRAPS = (ROOT / "bench/corpus/traps.jsonl").read_text().splitlines()
SMALL = {"i": (0, 15), "j": (0, 3)}


def claims(chain):
    """All that a chain asserts, as two values and a condition under which they are equal."""

    def read(text, type_=None):
        value = parse_problem(text, chain.variables, strict=True).value
        return value if type_ in (None, value.type) else read(f"{type_}({text})")

    given = all_of(read(each) for each in (*chain.given, *chain.extents))
    states = [chain.before, *(step.after for step in chain.steps)]
    assert states[-1] == chain.after
    for before, step in zip(states, chain.steps):
        assert step.before == before != step.after
        here = all_of([given, *map(read, step.under)])
        if step.exact:
            yield read(step.before), read(step.after), given
            yield (left := read(step.left)), read(step.right, left.type), here
            yield from ((read(fact, BOOL), TRUE, here) for fact in step.facts)


def assert_sampled(chain):
    for left, right, given in claims(chain):
        assert sample(equality(left, right, given), 256).counterexample is None, (left, right, given)


def names(chain):
    return [step.name for step in chain.steps]


@pytest.mark.parametrize(
    ("expr", "declared", "expected"),
    [
        ("(i * 4 + j) // 4", SMALL, ["div_multiple", "range"]),
        ("i * 4 + j < 64", SMALL, ["range"]),
        ("i // 384 * 384 + i // 48 % 8 * 48 + i % 48", {}, ["remainder", "div_of_div", "remainder"]),
        ("i % n", {"i": (0, None), "assume": "i < n"}, ["small_mod_by_size"]),
        ("a + b < n + b", {"assume": "a < m and m < n"}, ["regroup", "known"]),
        ("i % 8 if i < 8 else 0", SMALL, ["small_mod"]),
        ("i < 8 and i < 12 and j > 0", SMALL, ["range"]),
        ("(a - b) + b", {}, ["regroup"]),
        ("(x ^ y) ^ y", {"x": "u8", "y": "u8"}, ["xor_twice"]),
        ("a / 4.0 * 1.0", {"a": "f32"}, ["mul_one_float", "div_by_power_of_two"]),
        ("i + 1", {}, []),
    ],
)
def test_the_solver_proves_each_step_and_each_fact(expr, declared, expected):
    (chain,) = explain(record(expr, **declared)).chains
    assert names(chain) == expected and chain.after == simplify(expr, **declared)
    assert all(check_equal(*claim).status == "proved" for claim in claims(chain))


def test_a_step_gives_the_facts_that_met_its_guard():
    (step,) = explain(record("(i + 16) % 64", **SMALL)).chains[0].steps
    assert step.rule.startswith("x % C => x - lo(x) // C * C when")
    assert step.facts == ["64 > 0", "16 // 64 == 31 // 64", "16 <= i + 16 <= 31"]


def test_a_step_in_an_arm_holds_only_under_the_test():
    (chain,) = explain(record("i % 8 if i < 8 else 0", **SMALL)).chains
    (step,) = chain.steps
    assert (step.left, step.right, step.under) == ("i % 8", "i", ["i < 8"])
    with pytest.raises(AssertionError):
        assert_sampled(replace(chain, steps=[replace(step, under=[])]))


def test_a_step_that_may_round_differently_is_marked():
    recording = record("a * 1.0 * b + c", a="f32", b="f32", c="f32")
    steps = explain(recording).chains[0].steps
    assert [(step.name, step.exact) for step in steps] == [("mul_one_float", True), ("fuse_sum", False)]
    assert "≈ fma(a, b, c)" in str(explain(recording))


@pytest.mark.parametrize("line", CORPUS[7::30] + TRAPS[::5], ids=lambda line: json.loads(line)["id"])
def test_corpus_rows_are_explained_by_valid_steps(line):
    problem = parse_row(line)
    (chain,) = explain(record(problem)).chains
    assert (chain.before, chain.after) == (show(problem.value), show(solve(problem, Options().settings())))
    assert "e-graph" not in names(chain)
    assert_sampled(chain)


def test_a_value_too_tall_for_one_term_has_one_chain():
    expr = "i"
    for _ in range(30):
        expr = f"max({expr} * 2 // 2 - 1, j)"
    (chain,) = explain(record(expr)).chains
    assert "//" not in chain.after and set(names(chain)) == {"div_multiple"} and set(chain.variables) == {"i", "j"}
    assert_sampled(chain)


def test_a_large_value_is_explained_in_pieces(monkeypatch):
    monkeypatch.setattr("eqsat.explain.chains._LARGEST", 100)
    explanation = explain(record(" + ".join(f"(i * 4 + {k}) // 4" for k in range(70))))
    first, last = explanation.chains
    assert (first.place, last.place) == ("piece_0", "the whole") and "piece_0" in last.before and explanation.notes
    assert "//" not in first.after + last.after
    assert_sampled(last)


@pytest.mark.parametrize("target", ["portable", "c"])
def test_each_changed_value_of_a_kernel_has_a_chain(target):
    kernel = load_kernel(ROOT / "examples/kernels/pixel_shuffle.py")
    recording = record(kernel, options=Options(target=target))
    explanation = explain(recording)
    assert recording.result.c() == optimize(kernel, target=target).c()
    unlettered = dict.fromkeys(re.sub(r"(loop \w+)_[a-z]\b", r"\1", note) for note in explanation.notes)
    assert list(unlettered) == list(recording.result.notes) and bool(explanation.notes) == (target == "c")
    assert any(chain.place and chain.place.endswith("pixel_shuffle.py:10") for chain in explanation.chains)
    for chain in explanation.chains:
        assert_sampled(chain)


def test_two_loads_of_one_buffer_get_two_names():
    kernel = parse_kernel("def f(x: i32[2], out: i32[1]):\n    out[0] = x[0] + x[1] - x[0]\n")
    (chain,) = explain(record(kernel)).chains
    assert len(chain.variables) == 2
    assert all(check_equal(*claim).status == "proved" for claim in claims(chain))


def test_ranges_hold_at_every_point():
    (place,) = ranges(record("(i * 4 + 2) * 3 + j // 4 < 100", **SMALL)).places
    found = {each.value: each for each in place.values}
    assert (found["(i * 4 + 2) * 3"].interval, found["(i * 4 + 2) * 3"].congruence) == ("6 to 186", "6 mod 12")
    for each in place.values:
        numbers = {eval(each.value, {"i": i, "j": j}) for i in range(16) for j in range(4)}
        assert numbers <= set(range(each.lo, each.hi + 1, each.stride or 1))


@pytest.mark.parametrize(
    ("target", "verdict"),
    [
        ("i * 6 + 1", "chosen"),
        ("1 + i * 6", "no cheaper"),
        ("(i + j // 4) * 6 + 1", "dearer"),
        ("(i * 4 + j) // 4 * 6 + 1", "dearer"),
        ("i % 16 * 6 + 1", "never reached"),
    ],
)
def test_why_not_an_equal_target(target, verdict):
    assert why_not(record("(i * 4 + j) // 4 * 6 + 1", **SMALL), target).verdict == verdict


def test_why_not_names_a_target_that_needs_a_missing_rule():
    found = why_not(record("(i * 4 + j) // 4", options=Options(without=["divmod"]), **SMALL), "i")
    assert found.verdict == "never reached" and "proves it equal" in found.reason and found.target_cost == 0


def test_why_not_gives_a_point_at_which_the_target_differs():
    found = why_not(record("(i * 4 + j) // 2", **SMALL), "i * 2")
    i, j = (int(found.counterexample[name]) for name in "ij")
    assert found.verdict == "unequal" and (i * 4 + j) // 2 != i * 2 and 0 <= j <= 3


@pytest.mark.parametrize(("target", "cause"), [("i + k", "target:1:5: .*k"), ("i < 1", "bool"), ("i +", "target:1")])
def test_a_bad_target_is_placed(target, cause):
    with pytest.raises(InputError, match=cause):
        why_not(record("i + 0"), target)


def test_a_profile_counts_the_steps_of_the_explanation():
    recording = record("i // 384 * 384 + i // 48 % 8 * 48 + i % 48")
    found = profile(recording)
    assert {rule.name: rule.used for rule in found.rules if rule.used} == {"remainder": 2, "div_of_div": 1}
    assert all(rule.matches >= rule.fired >= bool(rule.used) for rule in found.rules)
    assert all(rule.seconds > 0 for rule in found.rules if rule.fired)
    assert (found.cost_before, found.rounds[-1].cost) == (16, 0) and found.stop.startswith("saturated")
    assert all(each.nodes >= each.classes for each in found.rounds)


def test_the_cost_of_a_round_is_that_of_stopping_there():
    problem = parse_row(CORPUS[0])
    brief = replace(EFFORTS["default"], rounds=1, late=False)
    stopped = profile(record(problem, options=Options(effort=brief)))
    assert stopped.spent == {"rounds": 1} and "budget of rounds" in stopped.stop
    assert stopped.rounds[-1] == profile(record(problem)).rounds[1]


def test_profiles_add_up():
    short, long = profile(record("(i * 4 + j) // 4", **SMALL)), profile(record(parse_row(CORPUS[0])))
    both = combined([short, long])
    assert len(both.rounds) == len(long.rounds) > len(short.rounds)
    assert both.rounds[-1].nodes == short.rounds[-1].nodes + long.rounds[-1].nodes
    assert sum(rule.used for rule in both.rules) == sum(rule.used for rule in (*short.rules, *long.rules))
