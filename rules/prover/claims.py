"""What has to be shown, as values of the IR."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from eqsat.ir.declared import inlined
from eqsat.ir.ops import BOUNDS
from eqsat.ir.values import TRUE, Value, all_of, conjuncts, postorder, rebuild, var
from eqsat.rules.bounds import promise
from eqsat.rules.domains import defined, exact_domain, real_domain
from eqsat.rules.syntax import Instance

Point = dict[Value, float]  # a number for each variable


@dataclass(frozen=True)
class Claim:
    """Wherever `given` holds, `needs` does too, and `left` is the same value as `right`."""

    left: Value
    right: Value
    given: Value = TRUE
    needs: Value = TRUE
    over_reals: bool = False

    @cached_property
    def values(self) -> list[Value]:
        return postorder([self.left, self.right, self.given, self.needs])

    @cached_property
    def variables(self) -> list[Value]:
        return [value for value in self.values if value.op == "var"]

    @cached_property
    def has_floats(self) -> bool:
        return any(value.type.is_float for value in self.values)

    @cached_property
    def hypotheses(self) -> list[Value]:
        return conjuncts(self.given)

    def bounds(self, variable: Value) -> tuple[int | None, int | None]:
        """The least and the most that an integer variable's width or a hypothesis allows outright."""
        type_ = variable.type
        lows, highs = ([type_.min], [type_.max]) if type_.wraps else ([], [])
        for part in self.hypotheses:
            if part.op in ("lt", "le") and variable in part.args and type_.is_integer:
                first, second = part.args
                lows += [first.data + (part.op == "lt")] if first.op == "const" else []
                highs += [second.data - (part.op == "lt")] if second.op == "const" else []
        return max(lows, default=None), min(highs, default=None)

    def mapped(self, change: Callable[[Value], Value]) -> Claim:
        """The claim with `change` applied to every value, operands first."""
        done: dict[Value, Value] = {}
        left, right, given, needs = (rebuild(v, done, change) for v in (self.left, self.right, self.given, self.needs))
        return replace(self, left=left, right=right, given=given, needs=needs)


def equality(left: Value, right: Value, given: Value, over_reals: bool = False) -> Claim:
    """That `right` may stand for `left`: it may do away with an error, but not bring one in."""
    left, right, given = map(inlined, (left, right, given))
    before, after = (defined(side, real_domain if over_reals else exact_domain) for side in (left, right))
    return Claim(left, right, all_of([given, before]), after, over_reals)


def rule_claim(instance: Instance) -> Claim:
    """`lo(x)` and its kin become variables of which nothing is known but what they promise of `x`."""
    instance = instance.as_proved
    bounds: list[Value] = []

    def name_bound(value: Value) -> Value:
        if value.op not in BOUNDS:
            return value
        bound, (operand,) = var(str(value), value.type), value.args
        bounds.append(promise(value.op, bound, operand))
        return bound

    plain = Claim(instance.left, instance.right, instance.guard).mapped(name_bound)
    return equality(plain.left, plain.right, all_of([*bounds, plain.given]), instance.over_reals)
