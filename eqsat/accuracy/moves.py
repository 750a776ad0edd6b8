"""The forms that one rule makes of a value.

A rule is only applied from left to right, to a value that is defined, so nothing that its proof assumes is in doubt.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator

from eqsat.accuracy.collect import Collector
from eqsat.ir.ops import commutes
from eqsat.ir.values import Value, all_of, conjuncts, make, postorder, rebuild, substitute, variables
from eqsat.rules.syntax import Instance, matches_constants

_Bound = dict[Value, Value]


class Moves:
    """Nothing looks inside a value that is `fixed`. `holds` decides guards."""

    def __init__(self, rules: Iterable[Instance], fixed: Container[object], holds: Callable[[Value], bool]) -> None:
        self._rules: dict[str, list[Instance]] = defaultdict(list)
        for rule in rules:
            if rule.left.args and set(variables(rule.right, rule.guard)) <= set(variables(rule.left)):
                self._rules[rule.left.op].append(rule)
        self._fixed, self._holds = fixed, holds
        self._collected = Collector(fixed).collected
        self._found: dict[Value, list[Value]] = {}

    def is_open(self, value: Value) -> bool:
        return bool(value.args) and value.type.is_float and value not in self._fixed

    def of(self, value: Value) -> list[Value]:
        if value not in self._found:
            forms = [self._collected(value), *self._rewritten(value)]
            self._found[value] = [form for form in dict.fromkeys(forms) if form is not value]
        return self._found[value]

    def _rewritten(self, value: Value) -> Iterator[Value]:
        for rule in self._rules[value.op]:
            for bound in self._matches(rule.left, value, {}):
                guard = all_of(part for part in conjuncts(rule.guard) if part not in rule.assumed)
                if self._holds(substitute(guard, bound)):
                    yield rebuild(rule.right, dict(bound), self._tidied)

    def _matches(self, pattern: Value, value: Value, bound: _Bound) -> Iterator[_Bound]:
        if pattern.type is not value.type:
            return
        if pattern.op == "var":
            if bound.get(pattern, value) is value and (value.op == "const" or not matches_constants(pattern)):
                yield bound | {pattern: value}
        elif pattern.op == "const":
            yield from [bound] if pattern is value else []
        elif pattern.op == value.op and value not in self._fixed:
            for operands in [value.args, value.args[::-1]][: 1 + commutes(value.op, value.args[0].type.kind)]:
                partial = [bound]
                for part, operand in zip(pattern.args, operands):
                    partial = [more for each in partial for more in self._matches(part, operand, each)]
                yield from partial

    def _tidied(self, value: Value) -> Value:
        """Of what a rule has just built."""
        match value.op, value.args:
            case "mul", [one, other] if one.op == "const" and one.data == 1:
                return other
            case "mul" | "div", [other, one] if one.op == "const" and one.data == 1:
                return other
            case "neg", [inner] if inner.op == "neg" and inner not in self._fixed:
                return inner.args[0]
            case "sub", [first, second] if second.op == "neg" and second not in self._fixed:
                value = make("add", value.type, (first, second.args[0]))
        return min(value, self._collected(value), key=self._operations) if self.is_open(value) else value

    def _operations(self, value: Value) -> int:
        return sum(map(self.is_open, postorder([value], enter=self.is_open)))
