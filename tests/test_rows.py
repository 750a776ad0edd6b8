import json
import re
import sys
from functools import partial
from random import Random

import pytest

from eqsat.fuzz.generate_inputs import random_points
from eqsat.fuzz.generate_rows import random_expression
from eqsat.ir.evaluate import evaluate
from eqsat.ir.source import InputError
from eqsat.ir.text import show
from eqsat.ir.types import TYPES
from eqsat.ir.values import postorder
from eqsat.lang.graph_nodes import OPERATIONS
from eqsat.lang.rows import RowFile, locate, parse_problem, parse_row, row_id

VARS = {"i": None, "b": "u8", "w": "i32", "h": "f16", "x": "f32", "d": "f64", "p": "bool"}


@pytest.mark.parametrize(
    ("expr", "type_", "text"),
    [
        ("2 ** 4 - 7 // -2", "index", "20"),
        ("1 / 4", "f32", "0.25"),
        ("b + (300 - 100)", "u8", "b + 200"),
        ("w & (1 << 70) >> 68", "i32", "w & 4"),
        ("x * 2", "f32", "x * 2.0"),
        ("h + 0.1", "f16", "h + 0.099975586"),
        ("f64(0.1)", "f64", "f64(0.1)"),
        ("f64(f32(0.1))", "f64", "f64(f32(0.1))"),
        ("d * (1 / 3)", "f64", "d * 0.3333333333333333"),
        ("max(-inf, d)", "f64", "max(-inf, d)"),
        ("w + (1 if p else 2)", "i32", "w + (i32(1) if p else 2)"),
        ("1 if p else 2.5", "f32", "1.0 if p else 2.5"),
        ("u8(-1)", "u8", "u8(255)"),
        ("u64(2**64 - 1)", "u64", "u64(18446744073709551615)"),
        ("sqrt(2)", "f32", "sqrt(f32(2.0))"),
        ("0 <= i < 8", "bool", "i >= 0 and i < 8"),
        ("~p | p", "bool", "not p or p"),
    ],
)
def test_a_literal_takes_the_type_beside_it(expr, type_, text):
    value = parse_problem(expr, VARS).value
    assert (value.type.name, show(value)) == (type_, text)


@pytest.mark.parametrize(
    ("expr", "column", "cause"),
    [
        ("1 + (b + 256)", 6, "256 does not fit in u8"),
        ("b > -1", 1, "-1 does not fit in u8"),
        ("i + 2**63", 1, "does not fit in index"),
        ("h * 70000", 1, "does not fit in f16"),
        ("w + 0.5", 1, "0.5 is a float"),
        ("i + w", 1, "index and i32 do not mix"),
        ("i / 2", 1, "use // or cast"),
        ("x // 2", 1, "not defined on f32"),
        ("p + p", 1, "not defined on bool"),
        ("p and i", 7, "expected bool, found index"),
        ("i ** 2", 1, "literals only"),
        ("bitcast(x, u8)", 1, "one width"),
        ("min(i)", 1, "takes 2 operands"),
        ("sqr(x)", 1, "did you mean sqrt?"),
        ("i + j", 5, "j is not defined"),
        ("__import__('os')", 1, "not a function of the language"),
        ("i +* 2", 4, "invalid syntax"),
        ("1 << 10000000000", 1, "wider than 1024 bits"),
        ("10 ** 10 ** 10", 1, "wider than 1024 bits"),
        pytest.param("(" * 5000 + "i" + ")" * 5000, 201, "too many nested parentheses", id="parentheses"),
        pytest.param("i + " * 4000 + "(é + j)", 16006, "j is not defined", id="long sum"),
    ],
)
def test_a_wrong_expression_is_refused_at_its_column(expr, column, cause):
    with pytest.raises(InputError, match=re.escape(cause)) as caught:
        parse_problem(expr, VARS | {"é": None}, strict=True)
    assert caught.value.place.column == column


@pytest.mark.parametrize("expr", ["-" * 5000 + "i", "not " * 900 + "p", "i if p else " * 3000 + "i"], ids=len)
def test_deep_nesting_is_refused(expr, request):
    request.addfinalizer(partial(sys.setrecursionlimit, sys.getrecursionlimit()))
    sys.setrecursionlimit(1000)  # Python's own, which importing tinygrad raises
    with pytest.raises(InputError, match="nested too deeply"):
        parse_problem(expr, VARS)


def test_a_sum_of_5000_terms_keeps_its_order():
    total = " - ".join(f"i * {k} + min(-i, {k} if p else i - 1)" for k in range(2500))
    assert show(parse_problem(f"abs({total}) < i", VARS).value) == f"abs({total}) < i"


def test_a_row_gives_its_bounds_and_assumption_as_facts():
    row = {"id": 7, "vars": {"i": [0, 63], "n": [1, None], "k": None}, "assume": "i < n", "expr": " i + k", "note": 0}
    problem = parse_row(json.dumps(row))
    assert (show(problem.value), show(problem.facts)) == ("i + k", "i >= 0 and i <= 63 and n >= 1 and i < n")
    assert row_id(json.dumps(row)) == 7


def test_a_name_that_python_normalizes_is_still_its_variable():
    micro = "\N{MICRO SIGN}"
    assert show(parse_problem(f"{micro} + 1", {micro: "i8"}, strict=True).value) == f"{micro} + 1"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"expr": "i"', "truncated"),
        ('{"vars": {}}', "missing required field `expr`"),
        ('{"expr": "i", "vars": {"i": "int32"}}', "int32 is not a type"),
        ('{"expr": "i", "vars": {"i": [5, 2]}}', "lower bound 5 is above"),
        ('{"expr": "i", "vars": {"i": [5]}}', "^i: give a type's name, or two inclusive bounds"),
        ('{"expr": "i", "vars": {"j": null, "i": 5}}', "^i: give a type's name"),
        ('{"expr": "i", "vars": {"i": {"low": 0, "high": 5}}}', "^i: give a type's name"),
        ('{"expr": "i", "vars": {"i": [0, "n"]}}', "^i: the bound 'n' is not an integer"),
        ('{"expr": "i", "vars": {"i": [0.5, 3]}}', "^i: the bound 0.5 is not an integer"),
        ('{"expr": "i", "vars": {"i": [false, true]}}', "^i: the bound False is not an integer"),
        ('{"expr": "i", "vars": {"i": [0, 9223372036854775808]}}', "^i: the bound 9223372036854775808 is not"),
        ('{"expr": "i", "vars": {"i": null}, "assume": "i"}', "expected bool"),
    ],
)
def test_a_wrong_row_is_refused(line, cause):
    with pytest.raises(InputError, match=cause):
        parse_row(line)


def test_an_error_is_placed_in_the_row():
    line = '{"vars": {"i": null}, "expr": "i + j"}'
    with pytest.raises(InputError) as caught:
        parse_row(line)
    assert str(locate(caught.value, "rows.jsonl", 3, line).place) == f"rows.jsonl:3:{line.index('j') + 1}"


def test_random_rows_cover_the_language_and_have_points_that_meet_their_facts():
    seen = set()
    for seed in range(3000):
        row = random_expression(rng := Random(seed))
        problem = parse_row(json.dumps(row))
        seen |= {part for value in postorder([problem.value]) for part in (value.op, value.type.name)}
        assert seed > 50 or evaluate(problem.facts, random_points(row, rng)).all()
    assert seen >= {*OPERATIONS, *TYPES}


def test_random_points_leave_out_those_at_which_an_index_overflows():
    points = random_points({"vars": {"a": None, "b": [-5, 70]}, "expr": "a << b"}, Random(0))
    pairs = list(zip(points["a"].tolist(), points["b"].tolist()))
    assert pairs and all(0 <= b <= 62 and -(2**63) <= a << b < 2**63 for a, b in pairs)


def test_blank_lines_and_comments_are_not_rows():
    assert list(RowFile("f", '# made by hand\n\n{"expr": "a // 2"}\n  // done\n')) == [(3, '{"expr": "a // 2"}')]


def test_an_error_is_placed_in_the_value_and_not_in_its_key():
    with pytest.raises(InputError) as error:
        parse_row(line := '{"expr": "x"}')
    assert locate(error.value, "f", 1, line).place.column == 11
