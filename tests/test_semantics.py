"""Each of the prover's accounts of an operation, against the NumPy evaluator."""

import math
from itertools import product
from random import Random

import pytest
import z3

from eqsat.ir import exact, ranges
from eqsat.ir.evaluate import evaluate
from eqsat.ir.operation import Op
from eqsat.ir.ops import LIBRARY, OPS
from eqsat.ir.samples import edge_values
from eqsat.ir.types import BOOL, F16, F64, I8, INDEX, TYPES
from eqsat.ir.values import all_of, apply, const, convert, substitute, var, variables
from eqsat.rules.domains import real_domain
from eqsat.rules.prover import intervals
from eqsat.rules.prover.encoding import Encoding
from eqsat.rules.prover.integers import Integers
from eqsat.rules.prover.paths import explore
from eqsat.rules.prover.reals import RealEncoding, RoundedEncoding
from eqsat.rules.prover.solver import Solver

WITHOUT_MEANING = (*LIBRARY, "cast", "bitcast", "fused", "lo", "hi", "must", "may")
STEPS = 10**7


def operations(type_):
    """Each operation that takes this type, on variables."""
    x, y, z = (var(name, type_) for name in "xyz")
    for op, entry in OPS.items():
        if type_.kind in entry.accepts and op not in WITHOUT_MEANING:
            yield apply(op, *((var("c", BOOL), x, y) if op == "select" else (x, y, z)[: entry.arity]))
    for target in TYPES.values():
        if target is not type_:
            yield convert("cast", x, target)
            if target.bits == type_.bits:
                yield convert("bitcast", x, target)


def essential_values(type_):
    if type_.is_float:
        return [0.0, -0.0, 1.0, -math.inf, math.nan]
    return sorted({number for number in (type_.min, -1, 0, 3, type_.max) if type_.min <= number <= type_.max})


def cases(value, extra=None):
    """Operands with the evaluator's answer: all edge values, or the essential ones and `extra` others."""
    operands = variables(value)
    points = list(product(*(edge_values(operand.type).tolist() for operand in operands)))
    if len(operands) > 2 or (extra and len(operands) > 1):
        others = Random(0).sample(points, min(len(points), extra or 1000))
        points = [*product(*(essential_values(operand.type) for operand in operands))][:: 4 if value.args[2:] else 1]
        points += others
    if value.type is INDEX and value.op in ("shl", "shr"):
        points = [point for point in points if 0 <= point[1] <= 62]
    answers = evaluate(value, {operand.data: column for operand, column in zip(operands, zip(*points))})
    return list(zip(points, answers.tolist()))


def at(value, point):
    return substitute(value, {each: const(number, each.type) for each, number in zip(variables(value), point)})


def comparable(number, type_):
    """The evaluator has only the low 64 bits of an `index`."""
    return repr(float(number)) if type_.is_float else type_.wrap(int(number))


def modelled(encoding, values):
    solver = z3.Solver(ctx=encoding.context)
    for value in values:
        encoding(value)
    assert solver.check(encoding.axioms) == z3.sat
    model = solver.model()
    return [encoding.number(model, value) for value in values]


@pytest.mark.parametrize("type_", [type_ for type_ in TYPES.values() if not type_.is_float], ids=str)
def test_exact_arithmetic_is_the_evaluators(type_):
    for value in operations(type_):
        for point, answer in cases(value) if not value.type.is_float else ():
            result = exact.calculate(value, dict(zip(variables(value), point)))
            assert (value.type.wrap(result) if value.type is INDEX else result) == answer, (value, point)


@pytest.mark.parametrize("type_", TYPES.values(), ids=str)
def test_formulas_mean_what_the_evaluator_computes(type_):
    encoding = Encoding(z3.Context())
    for value in operations(type_):
        pairs = [pair for pair in cases(value, 12) if not (value.op == "bitcast" and math.isnan(pair[0][0]))]
        for (point, answer), number in zip(pairs, modelled(encoding, [at(value, point) for point, _ in pairs])):
            assert comparable(number, value.type) == comparable(answer, value.type), (value, point)


def test_real_formulas_agree_with_the_evaluator_where_nothing_is_rounded():
    encoding = RealEncoding(z3.Context())
    for value in operations(F64):
        if value.type in (F64, BOOL) and value.op != "select":
            numbers = (0.25, 4.0) if value.op == "sqrt" else (-4.0, -0.5, 0.25, 2.0)
            points = [at(value, point) for point in product(numbers, repeat=len(value.args))]
            assert modelled(encoding, points) == [evaluate(point, {}).item() for point in points], value


@pytest.mark.parametrize("op", ["add", "sub", "mul", "div", "fma"])
def test_abstract_rounding_allows_the_evaluators_answer_and_knows_its_special_cases(op):
    solver, value = Solver(), apply(op, *(var(name, F16) for name in "xyz"[: OPS[op].arity]))
    for point, answer in cases(value, 25):
        encoding = RoundedEncoding(solver.context)
        encoding(expected := const(answer, F16))
        same = encoding.same(at(value, point), expected)
        assert solver.solve(z3.And(same, *encoding.axioms), STEPS)[0] == "sat", point
        if all(number in (0, math.inf, -math.inf) or math.isnan(number) for number in point):
            assert solver.solve(z3.And(z3.Not(same), *encoding.axioms), STEPS)[0] == "unsat", point


UNKNOWN_OPERATIONS = {
    **{op: OPS[op].exact for op in ("floordiv", "mod", "tdiv", "tmod", "and", "or", "xor")},
    "wrapped product": lambda x, y: I8.wrap(x * y * 9),
    "left shifts": lambda x, y: (1 << abs(x)) + (x << abs(y)),
    "right shifts": lambda x, y: x >> abs(y) >> 2,
    "lowest bit": lambda x, y: (x & y) + 100 * (y & -y),
    "without lowest bit": lambda x, y: (x & x - 1) + y,
    "constant masks": lambda x, y: (x & 10) + (y | -6),
    "low bits": lambda x, y: (x | y) % 4,
    "bit length": lambda x, y: (x ^ y) + (1 << x.bit_length()),
}


@pytest.mark.parametrize("name", UNKNOWN_OPERATIONS)
def test_what_is_assumed_of_unknown_integers_never_rules_out_the_truth(name):
    function, solver = UNKNOWN_OPERATIONS[name], Solver()
    for a, b in [(0, 0), (7, 0), (0, -1), (7, 3), (-7, 3), (12, -8), (-8, -3), (-1, -4), (4, 4)]:

        def avoids_the_truth(path, a=a, b=b):
            integers = Integers(path)
            x, y = integers.fresh(a - 1, a + 1), integers.fresh(b - 1, b + 1)
            result = function(x, y)
            return not (x == a and y == b and result == function(a, b))

        assert explore(solver, avoids_the_truth, STEPS) != "proved", (a, b)


STRUCTURAL = ("select", "cast", "bitcast", "lo", "hi", "must", "may")
SELECTED = ("abs", "min", "max", "tdiv", "tmod", "offset")  # by `codegen`, as are all that have a symbol


def gaps(name, op):
    """What an entry lacks."""
    on_integers, on_floats = "signed" in op.accepts or "index" in op.accepts, "float" in op.accepts
    is_selected = op.symbol or name in SELECTED
    needed = {
        "array": op.array or name in ("fma", "fused"),
        "exact": op.exact or not on_integers,
        "range": not on_integers or getattr(ranges, getattr(op.range, "__name__", ""), None),
        "interval": op.interval or not on_floats,
        "formulas": op.accepts - {"index"} <= op.formulas.keys() or op.cost == "library",
        "spellings": is_selected or op.spellings.keys() == {"c", "cuda"},
        "header": all(each.header or not each.function.endswith("$F") for each in op.spellings.values()),
    }
    return [field for field, is_there in needed.items() if not is_there]


@pytest.mark.parametrize("name", [name for name in OPS if name not in STRUCTURAL])
def test_an_entry_is_complete(name):
    assert gaps(name, OPS[name]) == []


def test_an_empty_entry_is_not():
    assert gaps("new", Op(1, OPS["add"].accepts)) == ["array", "exact", "range", "interval", "formulas", "spellings"]


@pytest.mark.parametrize("name", [name for name, op in OPS.items() if "float" in op.accepts and op.interval])
def test_intervals_hold_what_the_evaluator_computes_wherever_the_domain_holds(name):
    value = apply(name, *(var(each, F64) for each in "xyz"[: OPS[name].arity]))
    for point in product((-2.0, -0.75, 0.0, 0.5, 3.0), repeat=OPS[name].arity):
        answer = evaluate(at(value, point), {}).item()
        assert evaluate(all_of(real_domain(at(value, point))), {}) == math.isfinite(answer), point
        if math.isfinite(answer):
            found = intervals._operate(intervals._iv, name, value.type, list(point))
            assert float(found.mid if value.type is F64 else found) == pytest.approx(float(answer), abs=1e-14), point
