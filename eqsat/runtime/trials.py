"""The inputs that `verify` tries: each style of data, then whatever sizes reach more of the kernel."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from eqsat.ir.dataflow import influences, values_of
from eqsat.ir.evaluate import Array, dtype, evaluate, nearest
from eqsat.ir.freedoms import allows
from eqsat.ir.interpret import KernelError, TooLong
from eqsat.ir.kernel import For, Kernel, While, walk
from eqsat.ir.lanes import axis_of
from eqsat.ir.types import BOOL, INDEX, FloatMode
from eqsat.ir.values import Value
from eqsat.lang.scalars import Number, check_scalars
from eqsat.runtime.coverage import Coverage
from eqsat.runtime.data import STYLES, Style, any_integers, constants, landmarks
from eqsat.runtime.inputs import Sample, is_excusable, make_sample, sample_at, settle, steering
from eqsat.runtime.rounding import may_round
from eqsat.saturate.analysis.oracle import RangeOracle

Scalars = dict[str, Number]

_CANDIDATES = 400
_BITS = 20  # of the largest size that no constant asks for. A product of three still fits an `index`
# Budgets for one run, in `Coverage`'s unit of work, which takes a nanosecond or two.
_LIGHT = 1e7  # for the styles, which are many
_LARGE = 1e9  # for making each size as large as can be, shared among the sizes
_UTMOST = 2e9  # for a loop or a branch that nothing cheaper reaches
_ENOUGH = 4096  # elements, for a style to show its rarer values
_MOST_PASSES = 20_000  # through the bodies of loops in one run, or in all the styles: a few seconds
_ALL_PASSES = 100_000  # after which a kernel that is slow at every size gets no more trials by default
_FEWEST = 4  # trials even so: those of the first styles, which find the most
_MODEST = 4  # the largest data that has about the last place that 1 has
_MOST_PICKS = 16  # in one round of covering


@dataclass(frozen=True)
class _Choice:
    rich: list[Scalars]  # cheap, and each reaches much of the kernel
    further: list[Scalars]  # what it takes to reach the rest
    affordable: list[Scalars]


def samples(
    kernel: Kernel, mode: FloatMode, given: Mapping[str, Number], seed: int, count: int | None
) -> Iterator[Sample]:
    """Each depends on its own seed alone. Seeds from 0 follow a plan, whose length is the default count."""
    fixed, oracle = check_scalars(kernel, given), RangeOracle().given(kernel.required)
    if not (rows := _candidates(kernel, fixed, oracle)):
        inputs = make_sample(kernel, fixed).inputs
        rows = [{scalar.data: inputs[scalar.data] for scalar in kernel.scalars}]
    choice = _choose(kernel, rows) if len(rows) > 1 else _Choice(rows, [], rows)
    styles = _styles(kernel, mode)
    plan = [(choice.rich[turn % len(choice.rich)], style) for turn, style in enumerate(styles)]
    plan += [(scalars, styles[0]) for scalars in choice.further]  # in which no element drowns another
    passes = 0.0
    for each in range(seed, seed + (count or len(plan))):
        scalars, style = plan[each % len(plan)]
        if each >= len(plan) and each % len(plan) < len(styles):
            scalars = choice.affordable[np.random.default_rng(each).integers(len(choice.affordable))]
        is_optional = _FEWEST <= each % len(plan) < len(styles)
        if count or each < seed + _FEWEST or passes <= (_MOST_PASSES if is_optional else _ALL_PASSES):
            yield (sample := _sample(kernel, scalars, fixed, oracle, each, style))
            passes += sample.run.passes


def _styles(kernel: Kernel, mode: FloatMode) -> list[Style]:
    tests = influences(kernel, [loop.condition for loop in walk(kernel.body) if isinstance(loop, While)])
    if any(isinstance(node, Value) and may_round(node, mode) for node in tests):
        # On large data a test of convergence may be met by one rounding alone, and the compiled loop never end.
        return [style for style in STYLES if not style.scales and not style.landmarks and style.high <= _MODEST]
    # `fast` takes values as finite, and the bits of a NaN are the target's own.
    finite = allows(mode, "finite") or any(value.op == "bitcast" for value in values_of(kernel))
    return [replace(style, nonfinite=False) if finite else style for style in STYLES]


def _sample(kernel: Kernel, scalars: Scalars, fixed: Scalars, oracle: RangeOracle, seed: int, style: Style) -> Sample:
    """At other scalars, if these take far longer than they seemed to, or no data suits them."""
    eighths = {each: scalars[each.data] // 8 if each.type.is_integer else scalars[each.data] for each in kernel.scalars}
    smaller = settle(eighths, fixed, oracle)
    can_shrink = smaller != scalars and evaluate(kernel.required, smaller)
    try:
        return sample_at(kernel, scalars, seed, style, _MOST_PASSES if can_shrink else math.inf)
    except TooLong:
        return _sample(kernel, smaller, fixed, oracle, seed, style)
    except KernelError as error:
        if len(fixed) == len(scalars) or not is_excusable(kernel, scalars, error):
            raise
    return make_sample(kernel, fixed, seed, style)


def _candidates(kernel: Kernel, fixed: Scalars, oracle: RangeOracle) -> list[Scalars]:
    """Values for the scalars that meet the assumptions: small, beside the kernel's constants, or of any magnitude."""
    rng, steers, rows = np.random.default_rng(0), steering(kernel), []
    own = {int(each) for each in constants(kernel, False)}
    own |= {axis.extent for axis in map(axis_of, values_of(kernel)) if axis}
    own |= {abs(loop.step) for loop in walk(kernel.body) if isinstance(loop, For)} | {16, 64}  # for vectors too
    marks = sorted({size for each in own for size in (each - 1, each, each + 1, 2 * each + 1, 3 * each, 3 * each + 5)})
    marks = [size for size in marks if size < 1 << 31]
    data = {scalar: landmarks(kernel, scalar.type) for scalar in kernel.scalars}

    def wanted(scalar: Value, leads: bool, bits: float) -> Number:
        type_ = scalar.type
        if type_.is_float:
            plain = nearest(rng.uniform(-1, 1) * rng.choice([1, 1, 4, 100]), type_)
            return float(rng.choice(data[scalar])) if leads else plain
        if type_ is BOOL or (type_ is not INDEX and scalar not in steers):
            return int(rng.choice(data[scalar]) if rng.random() < 0.5 else any_integers(type_, (), rng))
        if leads:
            size = marks[rng.integers(len(marks))] if rng.random() < 0.6 else int(2 ** rng.uniform(0, _BITS))
        else:
            size = int(2 ** (bits + rng.uniform(-1, 1)))
        # Few authors say that a count or an offset is not negative.
        is_signed = scalar not in steers or -(1 << _BITS) < oracle.bounds(scalar)[0] < 0
        return -size if is_signed and rng.random() < 0.3 else size

    for _ in range(_CANDIDATES if len(fixed) < len(kernel.scalars) else 1):
        order = [kernel.scalars[place] for place in rng.permutation(len(kernel.scalars))]
        leaders = int(rng.choice([0, 1, 1, 1, 2, len(order)]))
        bits = rng.uniform(0, 1) ** 2 * _BITS / max(len(order), 1)
        wishes = {scalar: wanted(scalar, place < leaders, bits) for place, scalar in enumerate(order)}
        row = settle(wishes, fixed, oracle)
        rows.append(tuple(row[scalar.data] for scalar in kernel.scalars))
    names = [scalar.data for scalar in kernel.scalars]
    distinct = [dict(zip(names, row)) for row in dict.fromkeys(rows)]
    allowed = evaluate(kernel.required, {name: [row[name] for row in distinct] for name in names})
    return [row for row, ok in zip(distinct, np.broadcast_to(allowed, len(distinct))) if ok]


def _choose(kernel: Kernel, rows: list[Scalars]) -> _Choice:
    columns = {scalar: np.array([row[scalar.data] for row in rows], dtype(scalar.type)) for scalar in kernel.scalars}
    sizes = [column.astype(float) for scalar, column in columns.items() if scalar.type.is_integer]
    coverage = Coverage(kernel, columns, len(rows))
    work = np.where(coverage.valid | ~coverage.valid.any(), coverage.work, np.inf)
    budgets = (_LIGHT, _LARGE / (2 * len(sizes) or 1), _UTMOST)
    light, large, utmost = (work <= max(budget, 2 * work.min()) for budget in budgets)
    goals = np.array(coverage.goals, bool).reshape(-1, len(rows))
    merits = (goals.sum(axis=0), np.minimum(coverage.elements, _ENOUGH), coverage.long_loops, light.astype(int))
    ranked = np.lexsort((work, *(-merit for merit in merits)))  # by the last of them first
    rich = [int(row) for row in ranked[: len(STYLES)] if light[row]]

    # Split loops go wrong at tiny sizes, and just on and off a whole number of vectors.
    edges = [size == each for size in sizes for each in (size.min(), 1, 2, 3)]
    edges += [(size > 64) & (size % 64 == each) for size in sizes for each in (0, 1, 63)]
    edges += [column == each for scalar, column in columns.items() if scalar.type is BOOL for each in (False, True)]
    extremes = [*sizes, np.min(sizes, axis=0), coverage.elements] if sizes else []
    largest = [size >= 0.9 * size[large].max() for size in extremes]
    chosen = list(rich)
    for wanted, allowed in (([*goals, *edges], light), ([*goals, *largest], large), (list(goals), utmost)):
        chosen += _cover(np.array(wanted, bool).reshape(-1, len(rows)) & allowed, chosen, work)
    return _Choice(*([rows[row] for row in each] for each in (rich, chosen[len(rich) :], np.flatnonzero(large))))


def _cover(goals: Array, chosen: list[int], work: Array) -> list[int]:
    """Rows that reach the goals that those `chosen` do not: greedily, and the cheaper of two that reach as many."""
    picks: list[int] = []
    while len(picks) < _MOST_PICKS and (goals := goals[~goals[:, chosen + picks].any(axis=1)]).any():
        picks.append(int(np.lexsort((work, -goals.sum(axis=0)))[0]))
    return picks
