"""The evaluator against exact arithmetic on Python's integers and fractions."""

import json
import math
import operator
from fractions import Fraction
from itertools import product
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from eqsat.ir.evaluate import dtype, evaluate
from eqsat.ir.ops import LIBRARY, OPS
from eqsat.ir.samples import edge_values
from eqsat.ir.types import FLOATS, INDEX, SIGNED, UNSIGNED
from eqsat.lang.rows import parse_problem, parse_row

TRAPS = (Path(__file__).parent.parent / "bench/corpus/traps.jsonl").read_text().splitlines()


def table(expr, type_, rows):
    """The expression's value on each row of operands a, b, c."""
    columns = dict(zip("abc", map(list, zip(*rows))))
    values = evaluate(parse_problem(expr, dict.fromkeys(columns, type_.name)).value, columns)
    return values.tolist()


def texts(numbers):
    """Tells the zeros apart, and makes NaN equal to itself."""
    return [repr(float(number)) for number in numbers]


def rounded(exact, type_):
    info, size = ml_dtypes.finfo(dtype(type_)), abs(Fraction(exact))
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    unit = Fraction(2) ** (max(exponent - (size < Fraction(2) ** exponent), info.minexp) - info.nmant)
    size = round(size / unit) * unit
    return (math.inf if size > float(info.max) else float(size)) * (-1 if exact < 0 else 1)


def float_edges(type_):
    info = ml_dtypes.finfo(dtype(type_))
    extremes = [float(each) for each in (info.max, info.tiny, info.smallest_subnormal, info.eps)]
    sizes = [*extremes, 1.0, 1 + extremes[-1], 1.5, 255.0, rounded(0.1, type_)]
    return sizes + [-size for size in sizes]


def tdiv(a, b):
    return int(Fraction(a, b)) if b else 0


@pytest.mark.parametrize("type_", SIGNED + UNSIGNED, ids=str)
def test_integer_operations_wrap_and_are_total(type_):
    def count(b):
        return b if 0 <= b < type_.bits else type_.bits

    meanings = {
        "a + b": operator.add,
        "a - b": operator.sub,
        "a * b": operator.mul,
        "a // b": lambda a, b: a // b if b else 0,
        "a % b": lambda a, b: a % b if b else 0,
        "tdiv(a, b)": tdiv,
        "tmod(a, b)": lambda a, b: a - tdiv(a, b) * b if b else 0,
        "a << b": lambda a, b: a << count(b),
        "a >> b": lambda a, b: a >> count(b),
        "a & b": operator.and_,
        "a | b": operator.or_,
        "a ^ ~b": lambda a, b: a ^ ~b,
        "abs(a) + -b": lambda a, b: abs(a) - b,
        "min(a, b)": min,
        "max(a, b)": max,
        "a < b": operator.lt,
        "a >= b": operator.ge,
        "a != b": operator.ne,
    }
    rows = list(product({*edge_values(type_).tolist(), type_.bits - 1, type_.bits}, repeat=2))
    for expr, meaning in meanings.items():
        assert table(expr, type_, rows) == [type_.wrap(meaning(*row)) for row in rows], expr


@pytest.mark.parametrize("type_", FLOATS, ids=str)
def test_float_operations_round_once(type_):
    meanings = {"a + b": operator.add, "a - b": operator.sub, "a * b": operator.mul, "a / b": operator.truediv}
    for expr, meaning in {**meanings, "fma(a, b, c)": lambda a, b, c: a * b + c}.items():
        rows = list(product(float_edges(type_), repeat=2)) if expr in meanings else None
        rows = rows or list(product(float_edges(type_), repeat=3))[::7]
        exact = [rounded(meaning(*map(Fraction, row)), type_) for row in rows]
        assert texts(table(expr, type_, rows)) == texts(exact), expr


@pytest.mark.parametrize("type_", FLOATS, ids=str)
def test_zeros_infinities_and_nans(type_):
    nan, inf = math.nan, math.inf
    rows = [(0.0, -0.0), (-0.0, 0.0), (nan, 1.0), (1.0, nan), (inf, -inf), (-0.5, 0.0)]
    for expr, expected in {
        "min(a, b)": [-0.0, 0.0, nan, nan, -inf, -0.5],
        "max(a, b)": [-0.0, 0.0, nan, nan, inf, 0.0],
        "a / b": [nan, nan, nan, nan, nan, -inf],
        "fma(a, b, b)": [-0.0, 0.0, nan, nan, -inf, 0.0],
        "sqrt(a)": [0.0, -0.0, nan, 1.0, inf, nan],
        "floor(a)": [0.0, -0.0, nan, 1.0, inf, -1.0],
        "ceil(a)": [0.0, -0.0, nan, 1.0, inf, -0.0],
        "trunc(a)": [0.0, -0.0, nan, 1.0, inf, -0.0],
        "a <= b": [1, 1, 0, 0, 0, 1],
        "a != b": [0, 0, 1, 1, 1, 1],
        "bool(a)": [0, 0, 1, 1, 1, 1],
    }.items():
        assert texts(table(expr, type_, rows)) == texts(expected), expr


@pytest.mark.parametrize("type_", FLOATS, ids=str)
def test_library_functions_are_close(type_):
    for name in LIBRARY:
        meaning = (lambda a: a**-0.5) if name == "rsqrt" else getattr(math, name)
        point = 1.75 if name == "acosh" else 0.75
        [found] = table(f"{name}({', '.join('a' * OPS[name].arity)})", type_, [(point,)])
        assert found == pytest.approx(
            meaning(*[point] * OPS[name].arity), rel=4 * float(ml_dtypes.finfo(dtype(type_)).eps)
        ), name


@pytest.mark.parametrize("integer", [INDEX, *SIGNED, *UNSIGNED], ids=str)
def test_casts_wrap_saturate_and_round_once(integer):
    # Just above halfway between two bf16 values, by a bit that rounding to f32 or f64 first would lose.
    numbers = [
        *edge_values(integer).tolist(),
        integer.wrap((1 << 62) + (1 << 54) + 1),
        integer.wrap((1 << 30) + (1 << 22) + 1),
    ]
    for target in (INDEX, *SIGNED, *UNSIGNED, *FLOATS):
        expected = [rounded(number, target) if target.is_float else target.wrap(number) for number in numbers]
        assert table(f"{target}(a)", integer, zip(numbers)) == expected, target
    for source in FLOATS:
        floats = [*float_edges(source), *(rounded(number, source) for number in numbers), math.inf, -math.inf]
        expected = [int(min(max(number, integer.min), integer.max)) for number in floats]
        assert table(f"{integer}(a)", source, zip([*floats, math.nan])) == [*expected, 0], source


def test_narrowing_a_float_rounds_once():
    for source, target in product(FLOATS, repeat=2):
        halves = [1 + 2.0**-bits + 2.0**-50 for bits in (8, 11, 24)]
        numbers = [*float_edges(source), *(rounded(number, source) for number in halves)]
        assert texts(table(f"{target}(a)", source, zip(numbers))) == texts(rounded(each, target) for each in numbers)


def test_bitcast_keeps_the_bits():
    for type_, bits in zip(FLOATS, [0xBC00, 0xBF80, 0xBF800000, 0xBFF0 << 48]):
        assert table(f"bitcast(a, u{type_.bits})", type_, [(-1.0,)]) == [bits]


def test_every_trap_has_its_recorded_value():
    for line in TRAPS:
        row = json.loads(line)
        point = {name: float(number) if isinstance(number, str) else number for name, number in row["witness"].items()}
        found = evaluate(parse_row(line).value, point)
        expected = float(row["value"]) if isinstance(row["value"], str) else row["value"]
        assert repr(found.item()) == repr(np.asarray(expected, found.dtype).item()), row["id"]
