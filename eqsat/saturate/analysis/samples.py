"""Terms at a few points that meet the facts. They prove nothing: they show which proofs are not worth seeking."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from random import Random

from eqsat.ir.exact import operate
from eqsat.ir.ops import DECLARED, OPS
from eqsat.ir.ranges import Range
from eqsat.saturate.terms.ring import Term

_POINTS = 24  # about as dear as a few eliminations, and some are left once the conditions have had their pick
_NEAR = 1 << 12  # how far from zero an unbounded variable is drawn
_SMALL = 16  # the same at a second try, which draws a C `int` so too
_STRUCTURAL = ("times", "ge0", "eq0", "select", "cast")


class Samples:
    def __init__(self, bounds: Callable[[Term], Range]) -> None:
        self._bounds = bounds
        self._values: dict[Term, list[int]] = {}
        self._valid: list[int] = []
        self._near = _NEAR

    def keep(self, conditions: Sequence[Term]) -> None:
        """Use the points at which the conditions hold. Working that out may ask for samples, and finds none."""
        valid = self._meeting(conditions)
        if not valid:  # as under many loops with run-time bounds, where chance alone finds none
            self._values, self._near = {}, _SMALL
            for condition in conditions:
                self._steer(condition)
            valid = self._meeting(conditions)
        self._valid = valid

    def _meeting(self, conditions: Sequence[Term]) -> list[int]:
        truths = [self._at(condition) for condition in conditions]
        return [point for point in range(_POINTS) if all(truth[point] for truth in truths)]

    def _steer(self, condition: Term) -> None:
        """Where an inequality fails, its newest variable moves just far enough, if its bounds allow."""
        parts = condition.args[0].parts if condition.op == "ge0" else ()
        variables = [(atom, factor) for atom, factor in parts if not atom.args]
        if not variables or min(margins := self._at(condition.args[0])) >= 0:
            return
        variable, factor = max(variables, key=lambda part: part[0].number)
        lo, hi, stride = self._bounds(variable)
        step = (stride or 1) * (1 if factor > 0 else -1)
        moved = [old - min(0, margin // (step * factor)) * step for old, margin in zip(self._at(variable), margins)]
        self._values = {term: values for term, values in self._values.items() if not term.leaves & variable.leaves}
        self._values[variable] = [min(max(lo, value), hi) for value in moved]

    def least(self, term: Term, default: int = 0) -> int:
        """The least value seen, or the default if no point met the conditions."""
        values = self._at(term)
        return min([values[point] for point in self._valid], default=default)

    def _at(self, term: Term) -> list[int]:
        values = self._values.get(term)
        if values is None:
            term.table.work.spent += 4 + 3 * len(term.args)
            values = self._values[term] = self._compute(term)
        return values

    def _compute(self, term: Term) -> list[int]:
        if term.op == "sum" or term.op == "const":
            total = [term.constant] * _POINTS
            for atom, factor in term.parts:
                total = [so_far + value * factor for so_far, value in zip(total, self._at(atom))]
            return list(map(term.type.wrap, total)) if term.type.wraps else total
        if _is_understood(term):
            operands = [self._at(arg) for arg in term.args]
            if term.op == "ge0" or term.op == "eq0":
                return [number >= 0 if term.op == "ge0" else number == 0 for number in operands[0]]
            op = "mul" if term.op == "times" else term.op
            meaning = partial(operate, op, term.type)
            if len(operands) == OPS[op].arity:
                return list(map(meaning, zip(*operands)))
            return reduce(lambda left, right: list(map(meaning, zip(left, right))), operands)
        lo, hi, stride = self._bounds(term)
        if hi - lo > self._near << 20:
            lo, hi, stride = max(lo, min(hi, 0) - self._near), min(hi, max(lo, 0) + self._near), 1
        steps = (hi - lo) // (stride or 1) + 1
        return [lo + int(fraction * steps) * stride for fraction in _fractions(term.number % 64)]


def _is_understood(term: Term) -> bool:
    """Whether it can be worked out from its operands. Any other term is drawn as a variable is."""
    if not term.args or term.args[-1].type.is_float:
        return False
    return term.op in _STRUCTURAL or (term.op not in DECLARED and OPS[term.op].exact is not None)


@cache
def _fractions(seed: int) -> list[float]:
    """Where in its range a variable lies at each point: at one end or the other for a third of them."""
    random, almost_one = Random(seed), 1 - 2**-50
    ends = [random.choice((0, almost_one)) for _ in range(_POINTS // 3 - 2)]
    return [
        0,
        almost_one,
        *ends,
        *(random.random() ** random.choice((1, 1, 4)) for _ in range(_POINTS - len(ends) - 2)),
    ]
