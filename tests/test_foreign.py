"""Rules in the forms of egglog, egg, Ruler and Herbie."""

import json
from pathlib import Path

import pytest

import eqsat
from eqsat.cli import main
from eqsat.rules.files import read_files
from eqsat.rules.prover.batch import prove_all
from eqsat.sweep.plan import setup_of

pytest_plugins = ["pytester"]

EGGLOG = """\
; (rewrite (Add a b) a)
(datatype Term (Num i64) (IntLit i64 :cost 2) (Arg i64) (Var String) (Add Term Term) (Mul Term Term) (Div Term Term))
(relation non-zero (Term))
(let $three (Num 3))
(rewrite (Add x (Add x x)) (Mul $three x) :ruleset tidy :name "thrice")
(birewrite (Mul x (IntLit -1)) (Neg x))
(rewrite (Div (Mul x (Num k)) d) x :when ((= d (Num k)) (non-zero d)))
(rewrite (Mul (Num j) x) (Mul (Num (/ j k)) x) :when ((= (Num k) x) (= k 1)))
(rule ((= whole (Mul _ (Num 0)))) ((union whole (Num 0))))
(rewrite (Arg 0) (Num 0))
(run 3)
"""
RUST = """\
macro_rules! both { ($n:ident, $l:literal, $r:literal) => { rewrite!(stringify!($n); $l <=> $r) }; }
fn rules<'a>() -> Vec<Rewrite> { let _ = ')'; vec![
    // rw!("gone"; "?a" => "0"),
    rw!("self or"; "(| ?In ?In)" => "?In"),
    egg::rewrite! { "undo"; r#"(/ (* ?a ?k)
                                  ?k)"# => "?a" if checks::is_not_zero("?k") if is_const(var("?k")) },
    both!(flip, "(~ ?a)", "(- -1 ?a)"),
    rw!("code"; "(+ ?a ?b)" => { Folder { a: "?a" } }),
    rw!("closure"; "(+ ?a ?b)" => "?a" if |g, _, s| true),
]}
"""
HERBIE = """\
#lang racket
(define-syntax-rule (define-rules group [name in out] ...) (begin))
(define-rules mine
  [third/of (* x 1/3) (/ x 3)]
  #;[gone x 0]
  #| [gone-too x 1] |#
  [+half-turn (cos (- (PI) x)) (neg (cos x)) #:flag])
(define-ruleset older (tags) #:type ([p bool] [x real]) [same (if (and p TRUE) x x) x])
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("EQSAT_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def read(name, text, types):
    Path(name).write_text(text, "utf-8", newline="")
    return read_files([f"{name}:{types}"])[0]


def listed(file):
    rules = {rule.name: rule.text.partition("]: ")[2] for rule in file.rules}
    return rules | {each.name: each.error.cause for each in file.unsupported}


def statuses(file):
    return [verdict.status for verdicts in prove_all(file.rules) for verdict in verdicts]


def run(capsys, *args):
    with pytest.raises(SystemExit) as ending:
        main(list(args))
    return ending.value.code, *capsys.readouterr()


def test_an_egglog_program_is_read():
    file = read("a.egg", EGGLOG, "index")
    assert listed(file) == {
        "thrice": "x + (x + x) => 3 * x",
        "line6": "x * -1 => -x",
        "line6-rev": "-x => x * -1",
        "line7": "tdiv(x * K, K) => x when K != 0",
        "line8": "J * 1 => tdiv(J, 1) * 1 when T(1) != T(0)",
        "line9": "any1 * 0 => 0",
        "line10": "no meaning is known for (Arg ?a)",
    }
    assert set(statuses(file)) == {"proved"}
    assert str(file.rules[0].place) == "a.egg:5:1"


def test_rust_is_read():
    assert listed(read("a.rs", RUST, "i32")) == {
        "self_or": "in_ | in_ => in_",
        "undo": "tdiv(a * K, K) => a when K != 0",
        "flip": "~a => -1 - a",
        "flip-rev": "-1 - a => ~a",
        "code": "its right side is Rust code, and not a pattern",
        "closure": "its condition is Rust code, and not a call",
    }


def test_racket_is_read():
    file = read("rules.rkt", HERBIE, "real")
    assert list(listed(file)) == ["third/of", "+half-turn", "same"]
    assert statuses(file) == ["proved"] * 3


def test_lines_and_json_are_read_however_they_are_saved():
    text = "\ufeff# mine\r\n(-- ?a ?a) ==> #b00\r\nswap: (^ ?a ?b) <=>\r\n  (^ ?b ?a) // both\r\n(+ ?a ==> ?a\r\n"
    assert listed(read("a.txt", text, "u4")) == {
        "line2": "a - a => 0",
        "swap": "a ^ b => b ^ a",
        "swap-rev": "b ^ a => a ^ b",
        "line5": "this bracket is never closed",
    }
    report = {"params": {}, "all_eqs": [{"lhs": "(~ (~ ?a))", "rhs": "?a", "bidirectional": True}, "(fabs 2) ==> 2"]}
    assert list(listed(read("a.json", json.dumps(report), "real")).values()) == [
        "--a => a",
        "a => --a",
        "abs(T(2)) => 2",
    ]


@pytest.mark.parametrize(
    ("text", "types", "status"),
    [
        ("(/ -7 2) => -3", "index", "proved"),
        ("(% -7 2) => -1", "i8", "proved"),
        ("(/ ?a 2) => (>> ?a 1)", "i32", "refuted"),
        ("(/ ?a 2) => (>> ?a 1)", "u32", "proved"),
        ("(/ 1 2) => 0", "real", "refuted"),
        ("(/ ?a ?a) => 1", "real", "proved"),
        ("(/ ?a ?a) => 1", "index", "refuted"),
        ("(+ ?a 0) => ?a", "f32,strict", "refuted"),
        ("(<< ?a 4) => 0", "u4", "proved"),
        ("(+ 15 1) => 0", "u4", "proved"),
        ("(+ ?a -1) => (+ ?a 255)", "u8", "proved"),
        ("(bvashr -1 ?a) => -1", "u8", "proved"),
        ("(bvlshr -1 7) => 1", "i8", "proved"),
        ("(bvudiv ?a 0) => -1", "u8", "proved"),
        ("(slt ?a 0) => (ugt ?a 127)", "u8", "proved"),
        ("(== ?p 1) => (! (! ?p))", "index", "proved"),
        ("(+ (< ?a ?b) (<= ?b ?a)) => 1", "index", "proved"),
        ("(select ?a (+ ?a 1) 1) => (+ ?a 1)", "index", "proved"),
        ("(And ?a 1) => ?a", "u8", "refuted"),
        ("(-> ?p (& ?p true)) => 1", "bool", "proved"),
        ("(+ ?a ?b ?c) => (+ ?c (+ ?A ?a))", "index", "refuted"),
    ],
)
def test_an_operator_has_the_meaning_that_is_stated(text, types, status):
    assert statuses(read("a.txt", text, types)) == [status]


def test_a_rule_file_maps_operators_and_declares_its_own():
    Path("in").mkdir()
    Path("in/a.txt").write_text("(/ ?a 2) => (>> ?a 1)\n(Bin (Plus) ?a ?a) => (Twice ?a) if (small ?a)\n")
    Path("in/map.rules").write_text(
        "op twice(x: i32) -> i32 = x * 2\n"
        'read "a.txt" [i32]\n'
        "    (/ ?x ?y) = x // y  # it floors\n"
        "    (Bin (Plus) ?x ?y) = x + y\n"
        "    (small ?x) = -9 < x < 9\n"
    )
    (file,) = read_files(["in/map.rules"])
    assert listed(file) == {"line1": "a // 2 => a >> 1", "line2": "a + a => twice(a) when -9 < a < 9"}
    assert statuses(file) == ["proved", "proved"]


@pytest.mark.parametrize(
    ("text", "given", "cause"),
    [
        ("(+ ?a 0) ==> ?a", "a.rules", "name the type that they are meant at, as in a.rules:u32"),
        ("(+ ?a 0) ==> ?a", "a.rules:u33x", "u33x is not a type"),
        ("(+ ?a 0) ==> ?a", "a.rules:u8,f32", "only integers, only floats"),
        ("(rewrite (Add a b)", "a.rules:u8", "a.rules:1:1: this bracket is never closed"),
        ("", "a.rules:u8", "no rule was found"),
        ('read "gone.egg" [u8]', "a.rules", "gone.egg: cannot read it"),
        ('read "a.egg" [u8]\n  (f ?x) = y', "a.rules", "a.rules:2:12: read is unsupported: the pattern has no ?y"),
        ("read a.egg", "a.rules", 'write `read "FILE" [types]`'),
    ],
)
def test_a_mistake_is_named(text, given, cause, capsys):
    Path("a.rules").write_text(text)
    code, out, err = run(capsys, "prove", given)
    assert code and cause in out + err


def test_a_huge_or_deep_rule_is_unsupported():
    doubling = "".join(f"(let t{n + 1} (Add t{n} t{n}))" for n in range(40))
    deep = "(Neg " * 3000 + "x" + ")" * 3000
    file = read("a.egg", f"(let t0 (Num 1)){doubling}\n(rewrite t40 t40)\n(rewrite {deep} x)", "index")
    assert (len(file.rules), len(file.unsupported)) == (0, 2)


MIXED = "(- (| ?a ?b) (& ?a ?b)) => (^ ?a ?b)\n(/ (* ?a ?b) ?b) => ?a\n(rev ?a) => ?a\n?a => (+ ?a 0)\n"


def test_prove_goes_on_past_what_it_cannot_read(capsys):
    Path("a.txt").write_text(MIXED)
    code, out, _ = run(capsys, "prove", "a.txt:u8", "--json")
    assert (code, json.loads(out)["counts"]) == (1, {"proved": 2, "refuted": 1, "unsupported": 1})
    assert (
        "b = 0, the left side is 0 and the right side is 1. It holds where b != 0"
        in run(capsys, "prove", "a.txt:index")[1]
    )
    assert "a.txt:3:1: line3 is unsupported: no meaning is known for (rev ?a)" in run(capsys, "rules", "a.txt:u8")[1]


def test_only_the_proved_rules_run(caplog):
    Path("a.txt").write_text(MIXED)
    options = eqsat.Options(rules=["a.txt:u8"], without=["built-in"])
    assert eqsat.simplify("(x | y) - (x & y)", x="u8", y="u8", options=options) == "x ^ y"
    assert eqsat.simplify("tdiv(x * y, y)", x="u8", y="u8", options=options) != "x"
    assert "1 unsupported, 1 not proved" in caplog.text
    assert [rules.text for rules in setup_of(options).rules] == ["line1 [u8]: (a | b) - (a & b) => a ^ b"]


def test_an_output_may_not_replace_the_rules(capsys):
    Path("a.txt").write_text(MIXED)
    assert run(capsys, "simplify", "x", "--rules", "a.txt:u8", "-o", "a.txt")[0] == 2
    assert Path("a.txt").read_text() == MIXED


def test_pytest_runs_the_rules_that_a_file_reads(pytester):
    pytester.makefile(".txt", theirs=MIXED)
    pytester.makefile(".rules", ours='read "theirs.txt" [u8]')
    pytester.runpytest_subprocess().assert_outcomes(passed=2, failed=1, skipped=1)
