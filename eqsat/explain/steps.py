"""A rewrite of terms as a step for a person: its name, its two sides, and the facts that allowed it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from eqsat.explain.proofs import Rewrite
from eqsat.ir.cost import CostTable
from eqsat.ir.ops import BOUNDS
from eqsat.ir.ranges import Empty, Range, scaled_sum, whole
from eqsat.ir.types import INDEX
from eqsat.ir.values import Value, apply, conjuncts, const, negation, postorder, substitute, variables
from eqsat.rules.bounds import promise
from eqsat.rules.syntax import Rule
from eqsat.saturate.analysis.facts import Facts
from eqsat.saturate.engine.journal import Absorbed, Fired, Impossible, Ranged, Solved
from eqsat.saturate.selection.builder import Builder
from eqsat.saturate.selection.prices import Prices
from eqsat.saturate.terms.ring import Term, Terms, leads_positive

FAR = 1 << 61  # a bound beyond this says only that an `index` has 64 bits


@dataclass(frozen=True)
class Draft:
    name: str
    left: Value
    right: Value
    facts: Sequence[Value] = ()
    under: Sequence[Value] = ()
    rule: Rule | None = None
    backward: bool = False

    def mapped(self, change: Callable[[Value], Value]) -> "Draft":
        facts, under = list(map(change, self.facts)), list(map(change, self.under))
        return replace(self, left=change(self.left), right=change(self.right), facts=facts, under=under)


class _PlainBuilder(Builder):
    """Writes a sum part by part, largest coefficient first, so that a step changes only the part that it is about."""

    def build_node(self, term: Term) -> Value:
        if term.op != "sum":
            return super().build_node(term)
        parts = sorted(term.parts, key=lambda part: -abs(part[1]))
        signed = [(self._scale(self.build(atom), abs(k), term.type), 1 if k > 0 else -1) for atom, k in parts]
        if term.constant:
            signed.append((self._constant(abs(term.constant), term.type), 1 if term.constant > 0 else -1))
        total, sign = self._add_up(signed, term.type)
        return total if sign > 0 else self._make("neg", term.type, total)


class Drafter:
    """For one e-graph. A term is shown as the user wrote it, unless regrouping alone makes it cheaper."""

    def __init__(self, terms: Terms, written: Sequence[Value], costs: CostTable) -> None:
        prices = Prices(costs, {}, ())
        prices.add_all(written)
        self._builder = builder = _PlainBuilder(terms, prices, lambda _: True)
        for value in postorder(written):
            term = terms.read(value)
            if term.args and prices.total([value]) <= prices.total([builder.build(term)]):
                builder.values[term] = value

    def build(self, term: Term) -> Value:
        return self._builder.build(term)

    def draft(self, rewrite: Rewrite) -> Draft:
        name, facts = self._grounds(rewrite)
        conditions = [each.condition for each in rewrite.journal.outward() if each.condition is not None]
        under = [part for condition in reversed(conditions) for part in conjuncts(self.build(condition))]
        rule = rule_of(rewrite)
        left, right = self.build(rewrite.before), self.build(rewrite.after)
        return Draft(name, left, right, list(dict.fromkeys(facts)), under, rule, rewrite.backward)

    def _grounds(self, rewrite: Rewrite) -> tuple[str, list[Value]]:
        subject, result = (rewrite.after, rewrite.before) if rewrite.backward else (rewrite.before, rewrite.after)
        match rewrite.reason:
            case Fired(rule) as fired:
                return rule.instance.rule.name, list(self._guard(fired))
            case Ranged(ranges) if result.op != "const":
                return "widen", self._within(ranges)
            case Ranged(ranges) if _decide(ranges, subject):
                return "range", self._within(ranges, compared=subject.op in ("ge0", "eq0"))
            case Ranged():
                return "known", []
            case Solved(left, right):
                return "solve", [apply("eq", self.build(left), self.build(right))]
            case Impossible(condition):
                return "contradiction", [negation(self.build(condition))]
            case Absorbed():
                return "regroup", []
        return "e-graph", []

    def _guard(self, fired: Fired) -> Iterator[Value]:
        """The guard with the matched values put in, and then the bounds that it drew on."""
        guard = fired.rule.instance.guard
        bound = {
            name: self.build(each) if isinstance(each, Term) else const(each, name.type)
            for name, each in fired.bound.items()
            if name.op in ("var", *BOUNDS)
        }
        for part in conjuncts(guard):
            if all(value.op not in ("var", *BOUNDS) for value in postorder([part], bound)):
                yield substitute(part, bound)
        for name, mask in bound.items():
            if name.op in ("must", "may"):
                yield promise(name.op, mask, bound[name.args[0]])
        tested = variables(*fired.rule.undecided)
        for name in variables(guard, fired.rule.instance.result):
            lo, hi = (fired.bound.get(apply(end, name)) if name.type.is_integer else None for end in ("lo", "hi"))
            if name in tested and isinstance(term := fired.bound[name], Term) and term in fired.ranges:
                yield from as_conditions(bound[name], fired.ranges[term])
            elif isinstance(lo, int) or isinstance(hi, int):
                least = lo if isinstance(lo, int) and lo > -FAR else name.type.min
                yield from as_conditions(
                    bound[name], Range(least, hi if isinstance(hi, int) and hi < FAR else name.type.max)
                )

    def _within(self, ranges: Mapping[Term, Range], compared: bool = False) -> list[Value]:
        """A comparison holds a difference, but a person knows the side of it that varies."""
        facts: list[Value] = []
        for term, bounds in ranges.items():
            if compared:
                sign = 1 if leads_positive(term) else -1
                shift = -term.constant * sign
                term, bounds = term * sign + shift, scaled_sum(bounds, sign, Range(shift, shift, 0))
            facts += as_conditions(self.build(term), bounds)
        return facts


def rule_of(rewrite: Rewrite) -> Rule | None:
    return rewrite.reason.rule.instance.rule if isinstance(rewrite.reason, Fired) else None


def statement(rule: Rule) -> str:
    """The rule as it is written, less its name."""
    return rule.text.partition(":")[2].strip()


def _decide(ranges: Mapping[Term, Range], term: Term) -> bool:
    """Whether these ranges are enough to leave the term one value."""
    facts = Facts(term.table)
    facts.known.update(ranges)
    with suppress(Empty):
        return facts.range(term).stride == 0
    return False


def as_conditions(value: Value, bounds: Range) -> list[Value]:
    """The range as conditions, less those that only restate the width of the type."""
    (lo, hi, stride), type_ = bounds, value.type
    if value.op == "const" or bounds == whole(type_):
        return []
    if not type_.is_integer:
        return [value if lo else negation(value)]
    if lo == hi and type_.min <= lo <= type_.max:
        return [apply("eq", value, const(lo, type_))]
    least, most = (-FAR, FAR) if type_ is INDEX else (type_.min, type_.max)
    facts = [apply("le", const(lo, type_), value)] if least < lo <= most else []
    facts += [apply("le", value, const(hi, type_))] if least <= hi < most else []
    if 1 < stride <= most:
        facts.append(apply("eq", apply("mod", value, const(stride, type_)), const(lo % stride, type_)))
    return facts
