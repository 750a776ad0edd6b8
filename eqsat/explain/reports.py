"""The answers, as plain data. Expressions in them are text in the language."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Literal

from eqsat.saturate.effort import Budget, describe_spent

if TYPE_CHECKING:
    from rich.console import RenderableType


@dataclass(frozen=True)
class Report:
    """It prints as text, in colour through `rich`, and as HTML in a notebook."""

    def json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def __str__(self) -> str:
        from eqsat.explain.terminal import plain

        return plain(self)

    def __rich__(self) -> RenderableType:
        from eqsat.explain.terminal import render

        return render(self)

    def _repr_html_(self) -> str:
        from eqsat.explain.fragments import fragment
        from eqsat.lang.listings import for_notebook

        return for_notebook(fragment(self))


@dataclass(frozen=True)
class Step:
    """`before` becomes `after` when `left` is replaced by `right`, and sums are regrouped."""

    name: str  # of a rule, or of a kind of step that needs none
    before: str
    after: str
    left: str
    right: str
    facts: Sequence[str] = ()  # that met the rule's guard, or from which the range followed
    under: Sequence[str] = ()  # what holds where `left` stands, such as the test of a select
    rule: str | None = None  # as it is written
    backward: bool = False  # whether the rule is read from right to left
    exact: bool = True  # or else it holds over the reals, and the float mode allows it


@dataclass(frozen=True)
class Chain:
    """Why one value equals another wherever `given` and `extents` hold."""

    before: str
    after: str
    cost_before: int | None  # none in a kernel, where it depends on the loops and on what else is computed
    cost_after: int | None
    variables: Mapping[str, str]  # the type of each
    given: Sequence[str]
    extents: Sequence[str]  # what the existence of a kernel's buffers implies
    steps: Sequence[Step]
    place: str | None = None  # of a statement that uses the value, or the name of a piece of a large one


@dataclass(frozen=True)
class Explanation(Report):
    chains: Sequence[Chain]  # one for an expression, and one for each value of a kernel that changed
    notes: Sequence[str]  # what else happened, for which there is no chain


@dataclass(frozen=True)
class Inferred:
    """The value lies from `lo` to `hi`, and differs from `lo` by a multiple of `stride`, which is 0 for a constant."""

    value: str
    type: str
    lo: int
    hi: int
    stride: int

    @property
    def interval(self) -> str:
        if self.type == "bool":
            return str(bool(self.lo)) if self.lo == self.hi else "either"
        return str(self.lo) if self.lo == self.hi else f"{_bound(self.lo)} to {_bound(self.hi)}"

    @property
    def congruence(self) -> str:
        return f"{self.lo % self.stride} mod {self.stride}" if self.stride > 1 else ""


def _bound(number: int) -> str:
    """Bounds that come from the width of a type read best as powers of two."""
    size = abs(number)
    if size < 1 << 31 or min(size.bit_count(), (size + 1).bit_count()) > 1:
        return str(number)
    power = f"{'-' * (number < 0)}2**{(size + 1).bit_length() - 1}"
    return power if size.bit_count() == 1 else f"{power} {'+' if number < 0 else '-'} 1"


@dataclass(frozen=True)
class RangesAt:
    given: Sequence[str]
    values: Sequence[Inferred]


@dataclass(frozen=True)
class Ranges(Report):
    places: Sequence[RangesAt]


@dataclass(frozen=True)
class WhyNot(Report):
    target: str
    answer: str
    verdict: Literal["chosen", "unequal", "dearer", "no cheaper", "passed over", "never reached"]
    reason: str
    target_cost: int
    answer_cost: int
    counterexample: Mapping[str, str] | None = None  # a value for each variable


@dataclass(frozen=True)
class RuleUse:
    name: str
    set: str
    matches: int  # that egglog found
    fired: int  # those that were new, and met their guards
    used: int  # steps in the explanation of the result
    seconds: float  # in egglog, and in taking in its matches
    text: str = ""  # as it is written


@dataclass(frozen=True)
class Round:
    stage: str  # `start`, `rules`, `conditions`, `late` or `floats`; empty where several e-graphs differ in that
    nodes: int
    classes: int
    cost: int  # of the result, had saturation stopped here


@dataclass(frozen=True)
class Profile(Report):
    """Over several e-graphs, each figure is a sum, in which one that has finished counts as it ended."""

    rules: Sequence[RuleUse]
    rounds: Sequence[Round]
    cost_before: int
    egraphs: int
    spent: Mapping[Budget, int]  # how many saturations each budget cut short
    covered: Sequence[str] = ()  # the rules that did not run, since the ring laws do all that they would

    @property
    def stop(self) -> str:
        return describe_spent(self.spent) or "saturated: no rule found anything new"
