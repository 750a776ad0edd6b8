import json
import subprocess
import sys
from dataclasses import replace

import pytest
import typer
from typer.testing import CliRunner

from eqsat.cli.prove import prove
from eqsat.cli.rules import rules as list_rules
from eqsat.fuzz.real_identities import real_identity_case
from eqsat.ir.evaluate import evaluate
from eqsat.ir.source import InputError
from eqsat.ir.values import TRUE, const, postorder, substitute
from eqsat.options import Options
from eqsat.rules.catalog import built_in_rules
from eqsat.rules.prover.admit import admit
from eqsat.rules.prover.batch import prove_all
from eqsat.rules.prover.claims import rule_claim
from eqsat.rules.prover.methods import methods
from eqsat.rules.prover.proofs import decide, prove_rule
from eqsat.rules.prover.solver import Solver
from eqsat.rules.syntax import parse_rules

GOOD = "good [index]: x // A // B => x // (A * B)  when B > 0\n"
BAD = "bad [index]: (a - (b - c)) + c => a - b\n"
OPEN = "open [f32, fast]: abs(erf(x)) <= 2.0 * abs(x) => True\n"


def parse(text):
    return parse_rules(text, "mine.rules", "mine")


def verdicts(text):
    return prove_rule(*parse(f"rule {text}"))


@pytest.mark.parametrize(
    "text",
    [
        "[index]: (x + C - 1) // C => -(-x // C)  when C > 0",
        "[index]: x % C * (y % C) % C => x * y % C",
        "[index]: x * K % (C * K) => x % C * K",
        "[index]: x // C < K => x > K * C  when C < 0",
        "[index]: x * C == K => x == K // C and K % C == 0  when C != 0",
        "[index]: (x - y) % C == 0 => x % C == y % C",
        "[index]: (x + 1) // C => x // C + (1 if x % C == C - 1 else 0)  when C > 0",
        "[index]: tdiv(x, C) => (x + (C - 1 if x < 0 else 0)) // C  when C > 0",
        "[index]: x % C => x - lo(x) // C * C  when C > 0 and lo(x) // C == hi(x) // C",
        "[i64]: x // A // B => x // (A * B)  when A > 0 and B > 0 and A <= T.max // B",
        "[u64]: x * C // C => x  when C > 0 and x <= T.max // C",
        "[index, i64]: x % C => x & C - 1  when C > 0 and C & C - 1 == 0",
        "[index, u64]: (x ^ y) + 2 * (x & y) => x + y",
        "[index]: x << K >> K => x",
        "[index]: (x ^ y) % 2 => (x + y) % 2",
        "[index]: x * 16 | y => x * 16 + y  when 0 <= y < 16",
        "[u32]: x // 10 => u32(u64(x) * 3435973837 >> 35)",
        "[i32]: 0 <= x and x < n => u32(x) < u32(n)  when n >= 0",
        "[i16]: f32(index(x)) => f32(x)",
        "[float]: x * 2.0 => x + x",
        "[float]: fma(x, y, -0.0) => x * y",
    ],
)
def test_a_true_rule_is_proved_without_hints(text):
    assert {verdict.finding for verdict in verdicts(text)} == {"proved"}


@pytest.mark.parametrize(
    "text",
    [
        "[f32, contract]: a * b + c => fma(a, b, c)",
        "[f32, fast]: x / y / z => x / (y * z)",
        "[f32, fast]: 1.0 / sqrt(x) => rsqrt(x)",
        "[f32, fast]: exp(a) * exp(b) => exp(a + b)",
        "[f32, fast]: log2(exp2(a)) => a",
    ],
)
def test_a_rule_for_a_looser_mode_is_proved_over_the_reals(text):
    assert [verdict.finding for verdict in verdicts(text)] == ["proved over the reals"]


@pytest.mark.parametrize(
    "text",
    [
        "[index, int]: (a - (b - c)) + c => a - b",
        "[int]: x + 1 <= y => x < y",
        "[index]: min(block, GRID) < THREADS => True  when 0 <= block < GRID and THREADS > 0",
        "[index]: x // C * C => x  when x % C == 0",
        "[index]: tdiv(x, 2) => x >> 1",
        "[index]: x // 1000003 => 0  when 0 <= x and x * 7 <= 7000021",
        "[signed]: abs(x) >= 0 => True",
        "[u32]: x // 7 => u32(u64(x) * 613566757 >> 32)",
        "[i64]: x * 3 == 1234567890123 => False",
        "[float]: x + 0.0 => x",
        "[float]: min(x, y) => min(y, x)",
        "[float]: not x < y => y <= x",
        "[f32]: a * b + c => fma(a, b, c)",
        "[f32]: x == 1234.5 => False",
        "[f32, fast]: sqrt(x * x) => x",
        "[f32, fast]: exp(a + b) => exp(a) + exp(b)",
    ],
)
def test_a_wrong_rule_is_refuted_with_values_that_the_evaluator_confirms(text):
    (rule,) = parse(f"rule {text}")
    for instance, verdict in zip(rule.instances, prove_rule(rule), strict=True):
        assert verdict.status == "refuted"
        found, number = verdict.counterexample, float if instance.typing[0].is_float else int
        point = {name: number(value) for name, value in found.inputs.items()}
        assert evaluate(instance.guard, point)
        left, right = (evaluate(side, point) for side in (instance.left, instance.right))
        assert left.tobytes() != right.tobytes()
        assert left.dtype.kind not in "biu" or (str(left), str(right)) == (found.left, found.right)


@pytest.mark.parametrize(
    "text",
    [
        "tanh(a + b) => (tanh(a) + tanh(b)) / (1.0 + tanh(a) * tanh(b))",
        "b * log(a) => log(pow(a, b))  when a > 0.0",
        "pow(a, 0.5) => sqrt(a)",
        "log(exp(a)) => a",
        "tanh(a) < 1.0 => True",
        "floor(sqrt(a) * sqrt(a)) => floor(a)",
    ],
)
def test_a_true_identity_is_not_refuted_by_the_limits_of_floats(text):
    assert {verdict.status for verdict in verdicts(f"[float, fast]: {text}")} <= {"proved", "unknown"}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("tanh(a + b) => (tanh(a) + tanh(b)) / (1.0 - tanh(a) * tanh(b) / 2.0)", "left side is 0.96402758 "),
        ("pow(pow(a, 2.0), 0.5) => a", "at a = -1.0, the left side is 1.0 and the right side is -1.0"),
        ("exp(b * log(abs(a) + 1.0)) => pow(a, b)", "a = 0.0"),
        ("a * 1.0000000000000002 => a", "the left side is 1.0000000000000002 and the right side is 1.0"),
        ("exp(a) => 0.0  when a < -800.0", "e-3"),
        ("i32(a) => i32(floor(a))", "at a = -"),
    ],
)
def test_a_false_identity_is_refuted_in_high_precision(text, reason):
    (verdict,) = verdicts(f"[f64, fast]: {text}")
    assert verdict.status == "refuted"
    assert reason in verdict.finding


def test_random_identities_are_refuted_only_if_spoilt():
    for seed in range(60):
        real_identity_case(seed, Options()).check()


def test_a_counterexample_is_small():
    (verdict,) = prove_rule(*parse(BAD))
    assert str(verdict) == "bad [index] is refuted: at a = 0, b = 0, c = 1, the left side is 2 and the right side is 0"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("[index]: index(i64(x)) => x", "beyond 64 bits"),
        ("[index]: 0 * n => 0 << n", "an error"),
        ("[index]: x + 0 => lo(x)", "lo(x) = -1"),
        ("[index]: (0 << n if c else 0) => 0 << n", "c = False"),
        ("[f32, fast]: x + 0.0 => x * x / x", "not a real number"),
        ("[f32, fast]: 1.0 / x if x != 0.0 else 0.0 => 1.0 / x", "x = 0.0"),
    ],
)
def test_a_rule_may_not_assume_more_than_the_language_promises(text, reason):
    (verdict,) = verdicts(text)
    assert verdict.status == "refuted"
    assert reason in verdict.finding


def test_a_guard_that_can_never_hold_is_reported():
    assert [verdict.status for verdict in verdicts("[i8, u8]: abs(x) => -x  when x < 0")] == ["proved", "vacuous"]
    assert verdicts("[index]: x % C => 0  when C > 0 and x % C == C")[0].status == "vacuous"
    assert verdicts("[i8]: x + 0 => x  when T.bits > 8")[0].status == "vacuous"


def test_a_guard_that_samples_miss_is_not_vacuous():
    assert verdicts("[index]: x % 2 => 1  when x * 3 == 3000009")[0].status == "proved"


def test_passing_every_sample_is_no_proof():
    assert prove_rule(*parse(OPEN))[0].status == "unknown"


def mutants(claim):
    """The claim with its guard dropped, and with each integer constant of its two sides changed."""
    if claim.given is not TRUE:
        yield replace(claim, given=TRUE)
    for name, side in {"left": claim.left, "right": claim.right}.items():
        for value in postorder([side]):
            if value.op == "const" and value.type.is_integer:
                yield replace(claim, **{name: substitute(side, {value: const(value.data ^ 1, value.type)})})


def test_mutants_of_the_built_in_rules_are_refuted_and_no_method_proves_one():
    solver, statuses = Solver(), []
    for rule in built_in_rules():
        for mutant in mutants(rule_claim(rule.instances[0])) if rule.instances[0].typing[0].is_integer else ():
            statuses.append(decide(solver, mutant)[0])
            if statuses[-1] == "refuted":
                assert "proved" not in [method(solver, mutant) for method in methods(mutant)[:2]], rule.name
    # The rest are still true: a guard may only keep a rule from firing where it would be of no use.
    assert set(statuses) <= {"refuted", "proved"}
    assert statuses.count("refuted") > 0.8 * len(statuses) > 50


def test_verdicts_do_not_depend_on_the_number_of_processes():
    rules = parse("".join(f"rule{k} [index]: x * {k} // 4 => x * {k // 4}\n" for k in range(16)))
    alone = list(prove_all(rules, ["meet"]))
    assert list(prove_all(rules, ["meet"], jobs=2)) == alone
    assert [each.status for (each,) in alone[:16]] == ["proved", "refuted", "refuted", "refuted"] * 4


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EQSAT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "proofs"


def test_a_refuted_rule_is_refused_even_if_trusted(cache):
    for _ in ("fresh", "cached"):
        with pytest.raises(InputError, match=r"mine.rules:2:1: bad \[index\] is refuted: at a = 0, b = 0, c = 1"):
            admit(parse(GOOD + BAD), trust=["bad"])


def test_an_unknown_rule_is_refused_unless_trusted(cache):
    admit(parse(OPEN), trust=["open"])
    with pytest.raises(InputError, match="--trust open"):
        admit(parse(OPEN), trust=["other"])


def test_a_cached_verdict_does_not_load_the_solver(cache):
    admit(parse(GOOD))
    program = f"""
import sys
from eqsat.rules.prover.admit import admit
from eqsat.rules.syntax import parse_rules
admit(parse_rules({GOOD!r}, "elsewhere.rules", "elsewhere"))
sys.exit("z3" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
    assert cache.stat().st_mode & 0o077 == 0


def test_an_edited_rule_is_proved_again(cache):
    admit(parse(GOOD))
    with pytest.raises(InputError, match="refuted"):
        admit(parse(GOOD.replace("B > 0", "A > 0")))


@pytest.mark.parametrize("damage", [b"", b"[]", b'[{"name": "bad", "ty', b"\xff\xfe", b'[{"name": "\xff"}]'])
def test_a_damaged_cache_is_repaired(cache, damage):
    admit(parse(GOOD))
    (entry,) = cache.glob("*.json")
    whole = entry.read_bytes()
    entry.write_bytes(damage)
    admit(parse(GOOD))
    assert entry.read_bytes() == whole


def test_rules_are_proved_where_there_can_be_no_cache(cache):
    cache.parent.write_text("a file")
    with pytest.raises(InputError, match="bad"):
        admit(parse(GOOD + BAD))


def run(command, *args):
    app = typer.Typer()
    app.command()(command)
    return CliRunner().invoke(app, [str(arg) for arg in args])


def test_the_prove_command_fails_unless_all_is_proved(tmp_path):
    file = tmp_path / "mine.rules"
    file.write_text(GOOD)
    result = run(prove, file)
    assert (result.exit_code, result.stdout) == (0, "mine: 1 proved\n")

    file.write_text(GOOD + BAD + OPEN)
    result = run(prove, file)
    assert result.exit_code == 1
    assert f"{file}:2:1: {BAD}  bad [index] is refuted: at a = 0" in result.stdout
    assert result.stdout.endswith("mine: 1 proved, 1 refuted, 1 unknown\n")

    report = json.loads(run(prove, file, "--json").stdout)
    assert report["counts"] == {"proved": 1, "refuted": 1, "unknown": 1}
    assert report["verdicts"][1]["line"] == 2
    assert report["verdicts"][1]["counterexample"]["inputs"] == {"a": "0", "b": "0", "c": "1"}


def test_the_rules_command_lists_every_rule(tmp_path):
    assert [rule["name"] for rule in json.loads(run(list_rules, "--json").stdout)] == [r.name for r in built_in_rules()]
    (file := tmp_path / "mine.rules").write_text(GOOD)
    assert run(list_rules, file).stdout == "# mine\ngood [index]: x // A // B => x // (A * B) when B > 0\n"
    (entry,) = json.loads(run(list_rules, file, "--json").stdout)
    assert (entry["left"], entry["right"], entry["when"]) == ("x // A // B", "x // (A * B)", "B > 0")
