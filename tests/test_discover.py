"""Finding rules."""

import json
from pathlib import Path

import pytest
from sweeping import eqsat, folder, write_rows  # noqa: F401

from eqsat import Options, simplify
from eqsat.discover import proving, terms
from eqsat.discover.api import discover
from eqsat.discover.derivation import Equation, Theory
from eqsat.discover.grammar import read_grammars
from eqsat.discover.terms import Candidate
from eqsat.lang.rows import parse_problem
from eqsat.rules.catalog import load_rules
from eqsat.rules.prover.proofs import prove_rule


def bodies(found):
    return {rule.text.partition(": ")[2] for rule in found.rules}


@pytest.mark.parametrize(
    ("without", "grammar", "lost"),
    [
        ("min_twice", {"ops": "min", "leaves": "x y", "types": "u8"}, "min(min(x, y), x) => min(x, y)"),
        ("neg_neg", {"ops": "neg", "leaves": "x", "types": "f32"}, "--x => x"),
        (
            "div_of_div",
            {"ops": "// *", "leaves": "x A B", "when": "A > 1 and B > 1"},
            "x // A // B => x // (A * B)  when B > 1",  # the built-in rule asks for more than it needs
        ),
    ],
)
def test_a_built_in_rule_is_found_again_only_if_it_is_left_out(without, grammar, lost):
    assert lost in bodies(discover(**grammar, options=Options(without=[without]), jobs=1))
    assert lost not in bodies(discover(**grammar, jobs=1))


def test_the_file_is_proved_ranked_and_complete(eqsat):
    write_rows("rows.jsonl", a="(x & y) & x", b="(x | i) | x", c="(y | x) | y", d="x + 1")
    command = "discover", "--ops", "& |", "--leaves", "x y", "--without", "and_absorbs", "--without", "bitwise", "-j", 1
    done = eqsat(*command, "--corpus", "rows.jsonl", "-o", "found.rules")
    assert done.status == 0 and "3 new and proved, 2 with a saving" in done.err
    assert Path("found.rules").read_text().splitlines() == [
        "# Saves 2 on the corpus: 2 cheaper, 0 dearer.",
        "or_or [index]: x | y | x => x | y",
        "# Saves 1 on the corpus: 1 cheaper, 0 dearer.",
        "and_and [index]: x & y & x => x & y",
        "and_or [index]: (x | y) & x => x",
    ]
    assert {verdict.status for rule in load_rules(Path("found.rules")) for verdict in prove_rule(rule)} == {"proved"}
    assert simplify("a & (b | a)", options=Options(rules=["found.rules"], without=["and_absorbs", "bitwise"])) == "a"
    assert json.loads(eqsat(*command, "--rules", "found.rules", "--json").out)["rules"] == []


def test_a_law_comes_in_place_of_its_regroupings_unless_those_are_asked_for():
    grammar = {"ops": "&", "leaves": "x y z", "types": "u8", "options": Options(without=["bitwise"]), "jobs": 1}
    assert bodies(discover(**grammar, size=3)) == {"x & y & z <=> x & (y & z)"}
    assert bodies(discover(**grammar, keep_implied=True)) == {"x & y & x => x & y"}


def test_general_rules_come_first_and_reach_de_morgan():
    found = discover("& | ~", leaves="x y z", types="u8", size=3, options=Options(without=["bitwise"]), jobs=1)
    texts = [rule.text.partition(": ")[2] for rule in found.rules]
    assert texts[:2] == ["x & y & z <=> x & (y & z)", "x | y | z <=> x | (y | z)"]
    assert {"~x & ~y => ~(x | y)", "~x | ~y => ~(x & y)"} & set(texts) and len(texts) < 15
    assert found.dropped["implied"] > 5 * len(texts)


def test_guards_on_constants_are_found():
    found = discover("// % *", leaves="x A B", options=Options(without=["divmod"]), jobs=1)
    assert {"x // A // B => x // (A * B)  when B > 0", "x % A % B => x % B  when A > 0 and A % B == 0"} <= bodies(found)


def test_rules_are_found_for_a_declared_operation(eqsat):
    Path("ops.rules").write_text("op mean(x: u8, y: u8) -> u8 = (x & y) + ((x ^ y) >> 1)  cost 1\nop f(x: u8) -> u8\n")
    command = "discover", "--leaves", "x y", "--rules", "ops.rules", "-j", 1
    assert "min(mean(x, y), x) <=> mean(x, min(x, y))" in eqsat(*command, "--ops", "mean min", "--type", "u8").out
    assert "does not take just index" in eqsat(*command, "--ops", "mean").err
    assert "f cannot be worked out" in eqsat(*command, "--ops", "f", "--type", "u8").err


def test_a_theory_derives_only_what_follows():
    def equation(*sides):
        return Equation(*(parse_problem(side, {}).value for side in sides))

    theory, positive = Theory([parse_problem("b > 0", {}).value]), parse_problem("d > 0", {}).value
    theory.add(*equation("x + y", "y + x"))
    theory.add(*equation("x * d // d", "x"), [positive])
    goals = [("a + b * c", "b * c + a"), ("a * b", "b * a"), ("a * b // b", "a"), ("a * c // c", "a")]
    assert theory.derives([equation(*goal) for goal in goals], 3, 1000) == [True, False, True, False]


def test_a_search_that_stops_early_says_so():
    found = discover("& |", leaves="x y", options=Options(without=["built-in"]), most=1, jobs=1)
    assert len(found.rules) == 1 and found.dropped["untried"] > 0


def test_terms_that_agree_on_every_sample_are_still_refuted():
    found = discover("==", leaves="x 123456", size=1, jobs=1)
    assert (found.rules, found.dropped["refuted"]) == ([], 1)


def test_a_rule_has_the_types_at_which_it_holds():
    (grammar,) = read_grammars("min", "x", ["i8", "int", "f32"], None)

    def rule(left, right):
        sides = (parse_problem(side, {"x": "i8"}).value for side in (left, right))
        return proving.prove("r", Candidate(*sides, 1, 0, 1), grammar).text

    assert rule("x - x", "i8(0)") == "r [int]: x - x => 0"
    assert rule("x * -1", "-x") == "r [signed, f32]: x * -1 => -x"
    assert rule("min(x, 127)", "x") == "r [i8]: min(x, 127) => x"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--ops", "+ /"], "/ is not one of the operations for index: < <="),
        (["--ops", " "], "give at least one operation"),
        (["--ops", "+", "--leaves", "x when"], "when must be a number, or one letter"),
        (["--ops", "+", "--leaves", "x 300", "--type", "u8"], "300"),
        (["--ops", "+", "--type", "i33"], "--type i33: rules can be proved at this width"),
        (["--ops", "+", "--type", "word"], "--type word: word is not a type"),
        (["--ops", "+", "--when", "k > 0"], "--when:1:1"),
        (["--ops", "+", "--when", "x > 0 and x < 0"], "--when holds at none"),
        (["--ops", "+", "--corpus", "none.jsonl"], "none.jsonl: cannot read it"),
        (["--ops", "+ - * min", "--size", "4"], "terms of size 2: give fewer"),
    ],
)
def test_bad_requests_are_refused(eqsat, monkeypatch, args, message):
    monkeypatch.setattr(terms, "_MOST_TERMS", 500)
    Path("kept.rules").write_text("# mine")
    done = eqsat("discover", *args, "-o", "kept.rules")
    assert done.status == 2 and message in done.err
    assert Path("kept.rules").read_text() == "# mine"
