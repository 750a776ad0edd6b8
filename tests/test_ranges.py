import inspect

import pytest

from eqsat.ir import bits, ranges
from eqsat.ir.ops import OPS
from eqsat.ir.ranges import BACKWARD, Empty, Range, join, meet, point, wrapped
from eqsat.ir.types import I8, U8
from eqsat.rules.prover import analyses
from eqsat.rules.prover.analyses import obligations, prove_analysis


@pytest.mark.parametrize("name", obligations())
def test_the_analysis_is_proved(name):
    assert prove_analysis(name).finding == "proved"


def mutated(old, new, module=ranges):
    source = inspect.getsource(module)
    assert source.count(old) == 1
    return source.replace(old, new)


MUTATIONS = {
    "subtraction pairs like ends": (
        "FORWARD.sub",
        "scaled_sum(b, -1, a)",
        "reduced(sorted([a.lo - b.lo, a.hi - b.hi]))",
    ),
    "division pairs like ends": (
        "_quotient",
        "a.lo // (b.hi if a.lo >= 0 else b.lo), a.hi // (b.lo if a.hi >= 0 else b.hi)",
        "a.lo // b.lo, a.hi // b.hi",
    ),
    "a remainder keeps its dividend's lower bound": ("_remainder", "reduced((0, min(a.hi,", "reduced((a.lo, min(a.hi,"),
    "a product forgets a term of its stride": ("multiply", "a.stride * b.lo, a.lo * b.stride", "a.stride * b.lo"),
    "a product forgets two corners": ("multiply", "a.lo * b.hi, a.hi * b.lo, ", ""),
    "a join ignores the offset": ("join", "gcd(a.stride, b.stride, a.lo - b.lo))\n", "gcd(a.stride, b.stride))\n"),
    "wrapping keeps the stride": ("wrapped", "gcd(a.stride, period)", "a.stride"),
    "dividing by zero is forgotten": ("FORWARD.floordiv", "[point(0)] if a.lo <= 0 <= a.hi else []", "[point(1)]"),
    "a negative shift count is forgotten": (
        "FORWARD.shl",
        "bits if count.lo < 0 else min(count.hi, bits)",
        "min(max(count.hi, 0), bits)",
    ),
    "xor forgets the sign": ("FORWARD.xor", "0 if a.lo >= 0 and b.lo >= 0 else -limit", "0"),
    "a dividend's bound is one short": ("BACKWARD.floordiv", "* b.hi) - 1", "* b.hi) - 2"),
    "a weak comparison is taken as strict": ("BACKWARD.le", "_comparison(0)", "_comparison(1)"),
    "a remainder is taken as smaller": ("INEQUALITIES.mod", "b - result - 1", "b - result - 2"),
    "a tie belongs to no case": ("CASES.min", "((a, b - a), ", "((a, b - a - 1), "),
}


@pytest.mark.parametrize(("name", "old", "new"), MUTATIONS.values(), ids=MUTATIONS)
def test_a_wrong_function_is_refuted_and_has_no_proof(name, old, new, monkeypatch):
    verdict = prove_analysis(name, mutated(old, new))
    assert verdict.status == "refuted"
    assert "the truth is" in verdict.finding
    monkeypatch.setattr(analyses, "_SAMPLES", 0)
    assert prove_analysis(name, mutated(old, new)).status != "proved"


BIT_MUTATIONS = {
    "a carry is forgotten": ("bits.FORWARD.add", "least ^ (a.may + b.may) | a.must", "a.must"),
    "a bit that may differ must": ("bits.FORWARD.xor", "Bits(a.must & ~b.may |", "Bits(a.must & ~b.must |"),
    "ends of both signs agree": ("bits.of_range", "-1 if differing < 0 else ", ""),
    "a step is taken as even": ("bits.of_range", "(a.stride | -a.stride)", "(a.stride | -a.stride) * 2"),
    "masks bound a number of either sign": ("bits.narrowed", "if varying < 0:", "if False:"),
    "a remainder loses its uncertain bits": ("bits.BY_POWER.mod", "a.may % power", "a.must % power"),
    "a mask hides nothing": ("bits.BACKWARD.and", "result.may | ~b.must", "result.may"),
    "only bit 70 is wrong": ("bits.FORWARD.or", "a.must | b.must, a.may | b.may", "a.must | 1 << 70, a.may | b.may"),
}


@pytest.mark.parametrize(("name", "old", "new"), BIT_MUTATIONS.values(), ids=BIT_MUTATIONS)
def test_a_wrong_function_of_known_bits_is_refuted(name, old, new):
    assert prove_analysis(name, mutated(old, new, bits)).status == "refuted"


def test_a_fault_that_only_large_numbers_show_is_refuted():
    wrong = mutated("Range(-a.hi, -a.lo, a.stride)", "Range(-a.hi, min(-a.lo, 1 << 63), a.stride)")
    assert prove_analysis("negate", wrong).status == "refuted"


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (OPS["add"].range(Range(0, 12, 4), point(1)), Range(1, 13, 4)),
        (OPS["mul"].range(Range(-2, 3), point(4)), Range(-8, 12, 4)),
        (OPS["floordiv"].range(Range(1, 25, 8), point(4)), Range(0, 6, 2)),
        (OPS["mod"].range(Range(1, 101, 4), point(8)), Range(1, 5, 4)),
        (OPS["mod"].range(Range(9, 11), point(8)), Range(1, 3)),
        (OPS["and"].range(Range(-100, 100), point(12)), Range(0, 12, 4)),
        (OPS["eq"].range(Range(0, 10, 2), Range(1, 11, 2)), point(0)),
        (OPS["shl"].range(Range(0, 3), point(2), 32), Range(0, 12, 4)),
        (BACKWARD["floordiv"](point(2), Range(0, 99), point(8))[0], Range(16, 23)),
        (BACKWARD["mod"](point(3), Range(0, 99), point(8))[0], Range(3, 99, 8)),
        (join(point(3), point(11)), Range(3, 11, 8)),
        (meet(Range(0, 20, 4), Range(3, 13)), Range(4, 12, 4)),
        (wrapped(Range(256, 260), U8), Range(0, 4)),
        (wrapped(Range(0, 400, 4), I8), Range(-128, 124, 4)),
    ],
)
def test_the_analysis_is_tight_as_well_as_sound(found, expected):
    assert found == expected


def test_ranges_with_nothing_in_common_do_not_meet():
    with pytest.raises(Empty):
        meet(Range(0, 10, 2), Range(1, 11, 2))
