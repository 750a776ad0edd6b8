"""The prover on real functions."""

from random import Random

import pytest

from eqsat.ir.ops import OPS
from eqsat.ir.types import F64
from eqsat.ir.values import TRUE, apply, const, postorder, substitute, var
from eqsat.rules.prover.batch import prove_all
from eqsat.rules.prover.claims import equality, rule_claim
from eqsat.rules.prover.identities.meanings import MEANINGS
from eqsat.rules.prover.identities.proof import by_identities
from eqsat.rules.prover.intervals import true_value
from eqsat.rules.prover.sampling import sample
from eqsat.rules.prover.solver import Solver
from eqsat.rules.syntax import parse_rules

TRUTHS = [
    "log(4.0 / (x * x)) => 2.0 * (log(T(2)) - log(abs(x)))",
    "log2(x) * log10(T(2)) => log10(x)",
    "exp2(x) * exp(x * log(T(5))) => pow(10.0, x)",
    "pow(x, n) * pow(x, 3.0) => pow(x, n + 3.0)",
    "pow(-1.0, n) * pow(-1.0, n) => 1.0",
    "cbrt(8.0 * x * x * x) => x + x",
    "hypot(3.0 * x, 4.0 * x) => 5.0 * abs(x)",
    "sin(4.0 * x) => 4.0 * sin(x) * cos(x) * cos(x + x)",
    "sin(x) + cos(x) => sqrt(T(2)) * sin(x + pi / 4.0)",
    "cos(pi / 12.0) * sin(pi / 12.0) => 0.25",
    "4.0 * cos(T(pi) / 5.0) => 1.0 + sqrt(T(5))",
    "atan(x) + atan(1.0 / x) => copysign(pi / 2.0, x)",
    "4.0 * atan(T(1) / 5.0) - atan(T(1) / 239.0) + x => pi / 4.0 + x",
    "cos(2.0 * asin(x)) => 1.0 - 2.0 * x * x",
    "asin(sin(x)) => x  when abs(x) <= 1.5",
    "tanh(x) => 2.0 / (1.0 + exp(-2.0 * x)) - 1.0",
    "asinh(sinh(x)) => x",
    "atanh(-x) => -atanh(x)",
    "acosh(cosh(x)) => abs(x)",
    "expm1(log1p(x)) => x",
    "erfc(x) + erfc(-x) => 2.0",
    "exp(x) < exp(y) => x < y",
    "max(log(x), log(y)) => log(max(x, y))",
    "sin(x + 2.0 * pi * floor(y)) => sin(x)",
    "fmod(-x, 2.0) => -fmod(x, 2.0)",
    "exp(x + T(index(y))) => exp(x) * exp(T(index(y)))",
]


def rule(text):
    return parse_rules(f"r [f64, fast]: {text}", "mine.rules", "mine")[0]


def verdict(text):
    ((only,),) = prove_all([rule(text)])
    return only


@pytest.mark.parametrize("text", TRUTHS)
def test_an_identity_is_proved(text):
    assert verdict(text).finding == "proved over the reals"


@pytest.mark.parametrize(
    ("text", "status", "where"),
    [
        ("sinh(-x) => -sinh(x)", "proved", ""),
        ("exp(log(x)) => x", "proved", "x > 0.0"),
        ("sqrt(x * x + 1.0) => hypot(x, 1.0)", "proved", ""),
        ("log(x * x) => 2.0 * log(x)", "refuted", "x > 0.0"),
        ("sqrt(x * x) => x", "refuted", "x > 0.0"),
        ("sin(x) => x", "refuted", ""),
    ],
)
def test_a_verdict_says_where_the_rule_holds(text, status, where):
    found = verdict(text)
    assert (found.status, found.where) == (status, where)


def test_a_rule_that_fails_only_at_a_pole_is_refuted_there():
    assert "at x = pi / 2, the left side is 1.0" in verdict("sin(x) => tan(x) * cos(x)").finding


def test_a_true_value_keeps_its_bits_near_a_branch_point():
    x = var("x", F64)
    assert true_value(apply("acosh", apply("add", const(1, F64), x)), {x: 2.0**-121}) == 2.0**-60
    assert verdict("acosh(1.0 + 8.0 * x * x) => 2.0 * asinh(abs(x + x))").status == "proved"


@pytest.mark.parametrize("op", [op for op in MEANINGS if not OPS[op].compares])
def test_the_meaning_of_an_operation_agrees_with_its_value(op):
    """What is proved of an operation at a point must be so, and must pin its value down a little."""
    for numbers in [(0.5, 2.0, 3.0), (-0.5, 3.0, 1.0), (2.5, -1.0, 0.0), (-3.5, -1.0, 2.0), (0.0, -1.0, 1.0)]:
        value = apply(op, *(const(number, F64) for number in numbers[: OPS[op].arity]))
        truth = true_value(value, {})
        for gap in [] if truth is None else [-0.125, 0.125]:
            bound = const(truth + gap, F64)
            false = apply("lt", value, bound) if gap < 0 else apply("lt", bound, value)
            assert by_identities(Solver(), equality(false, TRUE, TRUE, True)) != "proved"


def test_no_spoilt_identity_is_proved():
    rng, spoilt = Random(0), 0
    unary = [op for op in MEANINGS if OPS[op].arity == 1]
    for text in TRUTHS * 4:
        claim = rule_claim(*rule(text).instances)
        part = rng.choice([value for value in postorder([claim.right]) if value.type is F64])
        changed = substitute(claim.right, {part: apply(rng.choice(["neg", "abs", rng.choice(unary)]), part)})
        mutant = equality(claim.left, changed, claim.given, True)
        if sample(mutant, 256).counterexample:
            spoilt += 1
            assert by_identities(Solver(), mutant) != "proved", f"{claim.left} => {changed}"
    assert spoilt > 50
