"""The optimizer against the evaluator on random inputs, and evidence that such a test can fail."""

import itertools
import re
import signal
from dataclasses import replace
from functools import partial
from random import Random

import numpy as np
import pytest

from eqsat import InputError, Options, parse_kernel
from eqsat.cli import main
from eqsat.dropin import rewrite
from eqsat.fuzz import c_functions, differential
from eqsat.fuzz.added_rules import added_rules_case
from eqsat.fuzz.cases import Case, Fault
from eqsat.fuzz.differential import KINDS, Kind, run_cases
from eqsat.fuzz.generate_c import DECLARATIONS, PARAMETERS
from eqsat.fuzz.generate_kernels import random_kernel
from eqsat.fuzz.generate_rows import random_expression
from eqsat.fuzz.harness import Call, check_compiler, run_calls, sanitized
from eqsat.rules.prover import proofs
from eqsat.rules.prover.verdict import Verdict


@pytest.fixture
def sanitizers():
    try:
        check_compiler()
    except InputError as error:
        pytest.skip(str(error))


def test_a_seed_gives_one_input():
    for generate in (random_expression, random_kernel):
        assert generate(Random(1)) == generate(Random(1)) != generate(Random(2))


def test_random_expressions_and_kernels_keep_their_meaning(sanitizers):
    outcomes = list(run_cases({"expression": 50, "kernel": 4}, jobs=2))
    assert not "\n".join(str(each) for each in outcomes if each.fault)
    assert len(outcomes) == 54 and sum(each.compiled for each in outcomes) > 4


def test_a_wrong_rule_is_caught(sanitizers, tmp_path, monkeypatch):
    # The prover would refute the rule. Its cache carries this other verdict to the fuzzing process.
    monkeypatch.setenv("EQSAT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(proofs, "prove_rule", lambda rule: [Verdict(rule.name, "all", "unknown")])
    rules = tmp_path / "wrong.rules"
    rules.write_text("first_wins [index, int, float]: min(x, y) => x\n")
    options = Options(rules=(rules,), trust=("first_wins",))
    (outcome,) = run_cases({"expression": 1}, seed=40, options=options)
    assert "expression with seed 40" in str(outcome) and "min(a + 7, a)" in str(outcome)
    assert "--float contract" in outcome.fault and "is 4.0, but should be -3.0, at a = -3.0" in outcome.fault


def test_random_rules_change_no_value_unless_the_prover_passes_a_false_one(tmp_path, monkeypatch):
    for seed in range(4):
        added_rules_case(seed, Options()).check()
    monkeypatch.setenv("EQSAT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(proofs, "prove_rule", lambda rule: [Verdict(rule.name, "all", "proved")])
    with pytest.raises(Fault, match="but should be"):
        for seed in range(4, 80):
            added_rules_case(seed, Options()).check()


def test_a_c_function_that_reads_one_element_too_many_is_caught(sanitizers, monkeypatch):
    function = f"double @f({PARAMETERS}) {{ for (int i = 0; i < n; i++) a[i] = b[i]; return 0; }}\n"
    wrong = DECLARATIONS + function.replace("@", "new_").replace("return", "(void)((volatile float *)b)[n]; return")
    crash = r"defined \d+\n\nover"
    assert "same" in (said := c_functions.run(function, Options(), ["cc", "-O2"])) and not re.search(crash, said)
    monkeypatch.setattr(rewrite, "spliced", lambda *_: wrong.encode())
    assert re.search(crash, c_functions.run(function, Options(), ["cc", "-O2"]))


def unruly_case(seed, base):
    checks = {1: partial(signal.raise_signal, signal.SIGKILL), 3: partial(sum, itertools.repeat(0)), 4: lambda: 1 // 0}
    return Case(f"input {seed}", checks.get(seed, lambda: None))


def test_a_crash_a_hang_and_an_exception_each_fail_their_own_case(sanitizers, monkeypatch):
    monkeypatch.setitem(KINDS, "unruly", Kind(unruly_case, patience=0.2))
    outcomes = list(run_cases({"unruly": 6}))
    assert [each.text for each in outcomes] == [f"input {seed}" for seed in range(6)]
    assert {each.seed: each.fault.splitlines()[-1].partition(":")[0] for each in outcomes if each.fault} == {
        1: "its process ended with status -9",
        3: "it took more than 0.2 s",
        4: "ZeroDivisionError",
    }


def test_each_fault_in_c_is_laid_at_its_own_case(sanitizers):
    kernel = parse_kernel("def f(x: i32[4], k: i32):\n    x[0] = k")
    bodies = ["x[0] = k;", "x[k] = 0;", "x[0] = INT32_MAX - 1 + k;", "x[0] = nonsense;", "x[1] = -k;"]
    calls = [
        Call(
            replace(kernel, name=f"f{number}"),
            f"#include <stdint.h>\nvoid f{number}(int32_t *x, int32_t k) {{ {body} }}",
            {"x": np.zeros(4, np.int32), "k": 4},
        )
        for number, body in enumerate(bodies)
    ]
    first, outside, overflow, broken, last = run_calls(calls, *sanitized().values())
    assert first["x"].tolist() == [4, 0, 0, 0] and last["x"].tolist() == [0, -4, 0, 0]
    assert "heap-buffer-overflow" in outside
    assert "signed integer overflow" in overflow
    assert "does not compile" in broken


@pytest.mark.parametrize(
    "flags, counts",
    [
        ("", {name: kind.count for name, kind in KINDS.items()} | {"new": 7}),
        ("--cases new=3 --cases kernel", {"new": 3, "kernel": 50}),
        ("--expressions 0 --kernels 1", {"expression": 0, "kernel": 1}),
        ("--kernels 1", {"expression": 1000, "kernel": 1}),
        ("--kernels 1 --cases new=2", {"kernel": 1, "new": 2}),
    ],
)
def test_the_flags_choose_the_kinds_and_their_counts(flags, counts, monkeypatch):
    asked = []
    monkeypatch.setitem(KINDS, "new", Kind(None, count=7))
    monkeypatch.setattr(differential, "run_cases", lambda counts, *_: asked.append(counts) or [])
    with pytest.raises(SystemExit):
        main(["fuzz", *flags.split()])
    assert asked == [counts]


@pytest.mark.parametrize("cases", ["kernal=3", "kernel=", "kernel=-1", "kernel=many", "kernel=99999999999", "12"])
def test_a_bad_kind_or_count_is_refused(cases, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["fuzz", "--cases", cases])
    assert f"--cases {cases}: " in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        ("kernel", 50200182),  # a parallel loop of one trip keeps its element in a register
        ("c-function", 50000012),  # a branch's condition holds a comparison, which is then asked about
        ("c-function", 60000019),  # the code overwrites the data that says where it reaches
        ("c-function", 84300032),  # the original runs off its arrays, until it overwrites its own bound
        ("nests", 83900223),  # a reversed subscript in a triangle
        ("expression", 1316088),  # `b + t - t`, where `t` is fused
        ("expression", 1507173),  # the same in 16 bits
        ("expression", 84704239),  # and where `b + t` is a tie
    ],
)
def test_a_rare_case_passes(kind, seed):
    KINDS[kind].case(seed, Options()).check()
