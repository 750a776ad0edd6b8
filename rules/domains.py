"""Where operations are defined, and so what the proof of a rule assumes.

A proof is about the points at which the left side is defined, but the e-graph merges the two sides at every point,
even in an arm that is not chosen. So what a proof assumes is part of the rule's guard.
"""

import math
from collections.abc import Callable, Iterable
from functools import cache

from eqsat.ir.ops import OPS
from eqsat.ir.types import BOOL, INDEX, Type
from eqsat.ir.values import (
    TRUE,
    ZERO,
    Value,
    all_of,
    apply,
    conjuncts,
    const,
    negation,
    postorder,
    substitute,
    var,
    variables,
)
from eqsat.lang.expression import ExpressionReader
from eqsat.lang.source import Source

Domain = Callable[[Value], list[Value]]  # the conditions on the operands of one operation


def _nonzero(x: Value) -> Value:
    return apply("ne", const(0, x.type), x)


def _nonnegative(x: Value) -> Value:
    return apply("le", const(0, x.type), x)


def _finite(x: Value) -> Value:
    return apply("lt", apply("abs", x), const(math.inf, x.type))


@cache
def _condition(text: str, type_: Type) -> Value:
    """One of an entry's domain, on the operands a, b and c."""
    source = Source(text, "a domain")
    return ExpressionReader(source, {name: var(name, type_) for name in "abc"}).value(source.expression())


def exact_domain(value: Value) -> list[Value]:
    """Bit for bit, only a shift of an `index` can be an error. An `index` has no bounds inside the e-graph."""
    if value.op in ("shl", "shr") and value.type is INDEX:
        return [apply("le", ZERO, value.args[1]), apply("lt", value.args[1], const(INDEX.bits - 1))]
    return []


def real_domain(value: Value) -> list[Value]:
    if not (value.args and OPS[value.op].domain):
        return exact_domain(value)
    operands = {var(name, value.type): arg for name, arg in zip("abc", value.args)}
    return [substitute(_condition(text, value.type), operands) for text in OPS[value.op].domain]


def defined(root: Value, domain: Domain, any_order: bool = False) -> Value:
    """The condition that all that `root` computes is in its domain. An arm that is not chosen is not computed.

    Nor is the second operand of an `and` or `or` that the first decides, nor with `any_order` the reverse.
    """
    known: dict[Value, Value] = {}
    for value in postorder([root]):
        parts = [known[arg] for arg in value.args]
        if value.op == "select" and parts[1:] != [TRUE, TRUE]:
            parts[1:] = [apply("select", value.args[0], *parts[1:])]
        elif value.op in ("and", "or") and value.type is BOOL:
            first, second = (arg if value.op == "or" else negation(arg) for arg in value.args)
            if any_order and parts[0] is not TRUE:
                parts[0] = apply("or", all_of([known[value.args[1]], second]), parts[0])
            if parts[1] is not TRUE:
                parts[1] = apply("or", all_of([known[value.args[0]], first]) if any_order else first, parts[1])
        known[value] = all_of(dict.fromkeys([*parts, *domain(value)]))
    return known[root]


def assumptions(left: Value, right: Value, guard: Value, over_reals: bool) -> list[Value]:
    """What must hold besides the guard for the two sides of a proved rule to be merged.

    Over the reals, sides that are undefined together may be merged: either is an error wherever it is chosen.
    """
    needed = conjuncts(defined(left, exact_domain))
    if over_reals:
        signs = Signs([guard, defined(right, real_domain)])
        needed += [part for part in conjuncts(defined(left, real_domain)) if not signs.imply(part)]
        names = [_finite(name) for name in variables(left, right, guard) if name.type.is_float]
        used = [conjuncts(defined(side, _finite_names)) for side in (left, right)]
        needed += [name for name in names if not all(name in side for side in used)]
    written = conjuncts(guard)
    return [part for part in dict.fromkeys(needed) if part not in written]


def _finite_names(value: Value) -> list[Value]:
    return [_finite(value)] if value.op == "var" and value.type.is_float else []


_POSITIVE = ("exp", "exp2", "rsqrt")


def _factors(x: Value) -> tuple[Value, ...]:
    """Operands such that, where the value is defined, it is zero just if one of them is."""
    return x.args if x.op == "mul" else x.args[:1] if x.op in ("div", "neg", "abs", "sqrt") else ()


class Signs:
    """Which real numbers are not zero, not negative or finite, given conditions and the names known to be finite."""

    def __init__(self, conditions: Iterable[Value], is_input: Callable[[Value], bool] = lambda _: False) -> None:
        self._is_input = is_input
        self._known: set[Value] = set()
        self._answers: dict[Value, bool] = {}
        for part in conjuncts(all_of(conditions)):
            self._learn(part)

    def imply(self, test: Value) -> bool:
        """Whether a condition of a domain follows. A sign is only claimed for where its value is defined."""
        if test not in self._answers:
            self._answers[test] = test in self._known or self._derive(test)
        return self._answers[test]

    def _learn(self, test: Value) -> None:
        self._known.add(test)
        if test.op not in ("lt", "le", "ne") or not test.args[0].type.is_float:
            return
        for sign, (bound, x) in ((1, test.args), (-1, test.args[::-1])):
            if bound.op != "const" or not bound.data * sign >= 0 or (test.op == "ne" and bound.data):
                continue
            if test.op != "ne" and sign > 0:
                self._known.add(_nonnegative(x))
            if test.op != "le" or bound.data:
                self._learn_nonzero(x)

    def _learn_nonzero(self, x: Value) -> None:
        self._known.add(_nonzero(x))
        for factor in _factors(x):
            if _nonzero(factor) not in self._known:
                self._learn_nonzero(factor)

    def _derive(self, test: Value) -> bool:
        match test.op, test.args:
            case "or", options:
                return any(map(self.imply, options))
            case "and" | "select", operands:
                return all(map(self.imply, operands[-2:]))
            case "ne", [_, x] if x.type.is_float and test is _nonzero(x):
                return self._is_nonzero(x)
            case "le", [_, x] if x.type.is_float and test is _nonnegative(x):
                return self._is_nonnegative(x)
            case "lt", [size, _] if size.op == "abs" and size.type.is_float and test is _finite(size.args[0]):
                return self._is_finite(size.args[0])
            case "eq", [whole, x] if x.op == "const" and whole.op == "floor" and whole.args[0] is x:
                return bool(x.data % 1 == 0)
        return test is TRUE

    def _is_finite(self, x: Value) -> bool:
        if not x.args:
            return math.isfinite(x.data) if x.op == "const" else self._is_input(x)
        operands = [_finite(arg) for arg in x.args if arg.type.is_float]
        return x.op != "bitcast" and all(map(self.imply, [*operands, *real_domain(x)]))

    def _is_nonzero(self, x: Value) -> bool:
        if x.op == "const":
            return bool(abs(x.data) > 0)
        if factors := _factors(x):
            return all(self.imply(_nonzero(factor)) for factor in factors)
        if x.op == "add":
            return self._is_nonnegative(x) and any(self.imply(_nonzero(arg)) for arg in x.args)
        return x.op in (*_POSITIVE, "cos")  # no float is a zero of the cosine

    def _is_nonnegative(self, x: Value) -> bool:
        if x.op == "const":
            return bool(x.data >= 0)
        if x.op in ("abs", "sqrt", *_POSITIVE) or (x.op == "mul" and x.args[0] is x.args[1]):
            return True
        combine = any if x.op == "max" else all
        return x.op in ("add", "mul", "div", "min", "max") and combine(self.imply(_nonnegative(a)) for a in x.args)
