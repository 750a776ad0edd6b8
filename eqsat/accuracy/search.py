"""A beam search for the most accurate form of one value.

Error is a property of a whole form, and not a sum over its parts as a cost is, so each form is measured as a whole.
"""

from collections.abc import Container, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from eqsat.accuracy.moves import Moves
from eqsat.accuracy.samples import Samples
from eqsat.ir.cost import CostTable
from eqsat.ir.values import FALSE, TRUE, Value, all_of, postorder, rebuild, substitute
from eqsat.rules.domains import defined, real_domain
from eqsat.rules.syntax import Instance

_GOOD = 0.5  # bits: a form that rounds a few times has about this error
_GAIN, _SHARE = 0.2, 0.05  # in bits, and of the error: a smaller gain may be the luck of the samples
_WIDTH, _DEPTH = 16, 3  # how many forms are followed, and over how many rules, for one gain
_MOST_FORMS = 6000


class _Form(NamedTuple):
    value: Value
    bits: float
    fresh: Sequence[Value]  # the parts that the last rule made or changed, where the next one is tried


class Search:
    def __init__(self, root: Value, facts: Value, samples: Samples, fixed: Container[object], costs: CostTable) -> None:
        self._root, self._samples, self._fixed, self._costs = root, samples, fixed, costs
        self._given = all_of([facts, defined(root, real_domain)])
        self._was_finite = np.isfinite(samples.of(root))
        self._truth = cache(self._decide)
        self._left = _MOST_FORMS

    def best(self, rule_sets: Sequence[Sequence[Instance]]) -> Value:
        """Each set of rules starts from what the one before it found, so more rules never do worse."""
        best = self._root
        for rules in rule_sets:
            moves = Moves(rules, self._fixed, lambda test: self._truth(test) is TRUE)
            self._left = _MOST_FORMS
            while self._bits(best) > _GOOD and (better := self._improved(best, moves)):
                best = rebuild(better, {each: each for each in postorder([best])}, self._without_select)
        return best

    def _improved(self, start: Value, moves: Moves) -> Value | None:
        """The cheapest of the forms that are as good as the best one near, if that gains anything."""
        beam = [_Form(start, self._bits(start), postorder([start], enter=moves.is_open))]
        found = {start: beam[0].bits}
        for _ in range(_DEPTH):
            forms = [form for each in beam for form in self._next(each, moves, found)]
            beam = sorted(forms, key=lambda form: (round(form.bits), self._costs.total([form.value])))[:_WIDTH]
            if min(found.values()) <= _GOOD:
                break
        enough = min(min(found.values()) + _GAIN, found[start] - max(_GAIN, _SHARE * found[start]))
        good = [value for value, bits in found.items() if bits <= enough]
        return min(good, key=lambda value: (self._costs.total([value]), found[value]), default=None)

    def _next(self, form: _Form, moves: Moves, found: dict[Value, float]) -> Iterator[_Form]:
        old = set(postorder([form.value]))
        kept = {part: part for part in old if not moves.is_open(part)}
        for part in filter(moves.is_open, form.fresh):
            for new in moves.of(part) if self._left > 0 else []:
                value = substitute(form.value, kept | {part: new})
                if value not in found:
                    self._left -= 1
                    found[value] = self._bits(value)
                    yield _Form(value, found[value], postorder([value], old))

    def _bits(self, form: Value) -> float:
        """No gain elsewhere makes up for an overflow or a NaN where there was none."""
        if not np.isfinite(self._samples.of(form)[self._was_finite]).all():
            return 2.0 * form.type.bits
        return float(self._samples.bits(form).mean())

    def _without_select(self, value: Value) -> Value:
        if value.op == "select" and (truth := self._truth(value.args[0])):
            return value.args[1 if truth is TRUE else 2]
        return value

    def _decide(self, test: Value) -> Value | None:
        """The outcome that a test is proved to have. The solver is only asked if the samples agree on one."""
        if test.op == "const":
            return test
        outcomes = self._samples.of(test)
        if outcomes.any() != outcomes.all():
            return None
        from eqsat.rules.prover.claims import Claim  # the solver is slow to import
        from eqsat.rules.prover.identities.proof import by_identities
        from eqsat.rules.prover.solver import Solver

        truth = TRUE if outcomes.all() else FALSE
        return truth if by_identities(Solver(), Claim(test, truth, self._given, over_reals=True)) == "proved" else None
