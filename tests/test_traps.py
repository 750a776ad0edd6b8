"""Inputs on which a tempting rewrite is wrong."""

import json
from pathlib import Path

import numpy as np
import pytest

from eqsat import Options, simplify
from eqsat.ir.evaluate import evaluate
from eqsat.ir.types import FLOAT_MODES
from eqsat.ir.values import postorder
from eqsat.lang.rows import parse_problem
from eqsat.runtime.verify import differs

CORPUS = Path(__file__).parents[1] / "bench" / "corpus" / "traps.jsonl"
TRAPS = [json.loads(line) for line in CORPUS.read_text("utf-8").splitlines()]
each_trap = pytest.mark.parametrize("trap", TRAPS, ids=[trap["id"] for trap in TRAPS])


def number(written):
    return float(written) if isinstance(written, str) else written


def at_witness(text, trap):
    value = parse_problem(text, trap["vars"]).value
    return evaluate(value, {name: number(each) for name, each in trap["witness"].items()})


def is_exactly(found, written):
    return not differs(np.asarray(number(written), found.dtype), found)


def fast_may_change(trap):
    """Whether the witness breaks a promise of `fast`: that all values are finite, and a zero's sign is free."""
    floats = [each for each in postorder([parse_problem(trap["expr"], trap["vars"]).value]) if each.type.is_float]
    values = [float(at_witness(f"{each.type}({each})", trap)) for each in floats]
    return not np.isfinite(values).all() or (bool(floats) and number(trap["value"]) == number(trap["wrong_value"]))


@each_trap
def test_the_witness_tells_the_input_from_the_tempting_result(trap):
    assert is_exactly(at_witness(trap["expr"], trap), trap["value"])
    assert not is_exactly(at_witness(trap["wrong"], trap), trap["value"])


@each_trap
def test_the_result_is_right_at_the_witness_in_each_mode_that_must_keep_it(trap):
    excused = [*trap.get("allowed_in", ()), *["fast"] * fast_may_change(trap)]
    for mode in (mode for mode in FLOAT_MODES if mode not in excused):
        result = simplify(trap["expr"], trap["vars"], assume=trap.get("assume"), options=Options(float=mode))
        assert is_exactly(at_witness(result, trap), trap["value"]), f"{mode} gives {result}"
