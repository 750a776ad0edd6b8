"""The rules in force, indexed so that a term meets only those that could match it."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

from eqsat.ir.ops import BOUNDS, DIVISIONS, FUNCTIONS, OPS
from eqsat.ir.types import BOOL, INDEX, FloatMode, Type
from eqsat.ir.values import ZERO, Value, apply, conjuncts, postorder, variables
from eqsat.rules.catalog import Selection
from eqsat.rules.syntax import Instance, Rule
from eqsat.saturate.engine.patterns import Finder, compile_patterns, is_number, is_polynomial
from eqsat.saturate.engine.regroup import factors
from eqsat.saturate.terms.ring import BY_SIZE, DIVISIBLE, Term, Terms, below

_MOST_LISTS = 4096  # of candidates: the index corpus asks for a few hundred
_RARE = {OPS[op].symbol or op: op for op in ("and", "or", "xor", "shl", "shr", *FUNCTIONS)}  # by spelling

Head = tuple[str, Type]  # an operation, and the type of its result


@dataclass(frozen=True, eq=False)
class Rewrite:
    """A rule at one choice of types, to be tried on the terms that the first of its `patterns` may match."""

    instance: Instance
    patterns: tuple[Term, ...]

    @cached_property
    def undecided(self) -> list[Value]:
        """The conditions that take more than constants and bounds."""
        tests = conjuncts(self.instance.guard) + conjuncts(self.instance.control)
        return [test for test in tests if not is_number(test)]

    @cached_property
    def on_floats(self) -> list[Value]:
        return [test for test in self.undecided if any(value.type.is_float for value in postorder([test]))]

    @cached_property
    def is_partial(self) -> bool:
        """Whether it may match just some parts of a sum."""
        return is_polynomial(self.patterns[0])

    @cached_property
    def is_reduction(self) -> bool:
        """Whether it is there to shorten a sum. Any atom may equal an `x | 0`, so a match must be seen to do so."""
        return self.is_partial and not (self.instance.triggered or self.instance.rule.late)

    @cached_property
    def names(self) -> list[Value]:
        """Those that match a term, and not a number."""
        return [name for name in variables(*self.instance.patterns) if not is_number(name)]

    @cached_property
    def used(self) -> list[Value]:
        return variables(self.instance.result, *self.undecided)

    @cached_property
    def columns(self) -> list[Value]:
        """What a match holds: the `names`, every other name and bound, and the numbers that the sides need."""
        instance = self.instance
        sides = [instance.left, self.instance.result, *self.undecided]
        numbers = filter(is_number, postorder(sides, enter=lambda value: not is_number(value)))
        bounds = (value for value in postorder([instance.guard, self.instance.result]) if value.op in BOUNDS)
        return list(dict.fromkeys([*self.names, *variables(*instance.patterns), *bounds, *numbers]))

    @cached_property
    def find(self) -> Finder:
        tests = conjuncts(self.instance.guard) + conjuncts(self.instance.control)
        return compile_patterns(
            self.patterns, [*filter(is_number, tests), *filter(None, map(_possible, self.undecided))], self.columns
        )

    @cached_property
    def needs_inside(self) -> frozenset[str]:
        """The operations that must be in the classes of a term's own operands, with sums taken apart."""
        first = self.patterns[0]
        inner = [each for arg in ([first] if self.is_partial else first.args) for each in factors(arg)]
        return frozenset(each.op for each in inner if each.args and each.op != "not")

    @cached_property
    def needs(self) -> frozenset[Head]:
        """The operations that an e-graph must have for there to be a match. A negation may be a comparison's."""
        inner = [t for t in below(self.patterns) if t.args and not is_polynomial(t) and t.op != "not"]
        by_size = [(BY_SIZE, t.type) for t in inner if t.op in DIVISIONS and self._varies(t.args[1])]
        remainders = [each for each in self.instance.patterns if each.op == "mod" and each.type is INDEX]
        divisible = [(DIVISIBLE, INDEX) for each in remainders if apply("eq", each, ZERO) in self.undecided]
        return frozenset([*((t.op, t.type) for t in inner), *by_size, *divisible])

    def _varies(self, pattern: Term) -> bool:
        """Whether it can match no constant: it is a product of names, or a name that the control holds to that."""
        if pattern.op != "var":
            return pattern.op == "mul" and not any(each.args or is_number(each.data) for each in pattern.args)
        return apply("lt", apply("lo", pattern.data), apply("hi", pattern.data)) in conjuncts(self.instance.control)


def _possible(test: Value) -> Value | None:
    """What the bounds must allow if an inequality between names and numbers is ever to hold."""
    if test.op not in ("lt", "le") or not all(
        is_number(arg) or (arg.op == "var" and arg.type.is_integer) for arg in test.args
    ):
        return None
    return apply(test.op, *(arg if is_number(arg) else apply(end, arg) for end, arg in zip(("lo", "hi"), test.args)))


@cache
def rewrites(instance: Instance, ring: bool) -> list[Rewrite]:
    """One for each of the patterns to start from. There are none if the normal form leaves the rule nothing to do."""
    terms = Terms(ring)
    patterns = list(map(terms.read, instance.patterns))
    kept = {term.data for term in below(patterns) if term.op == "var"}
    if not all(pattern.args for pattern in patterns) or not kept.issuperset(variables(*instance.patterns)):
        return []
    if terms.read(instance.left) is terms.read(instance.right):
        return []
    return [Rewrite(instance, (*patterns[at:], *patterns[:at])) for at in range(len(patterns))]


@cache
def is_covered(rule: Rule, ring: bool = True) -> bool:
    """Whether the normal form does all that the rule would, so that the default engine never runs it."""
    instances = (each for typing in rule.typings for each in rule.instances_within(typing))
    return not any(rewrites(each, ring) for each in instances) and any(not each.obstacle for each in rule.instances)


@cache
def _spelt(rule: Rule) -> frozenset[str]:
    """The rare operations in the text of a rule's patterns."""
    text = rule.source.text[slice(*rule.clauses.get("for", rule.clauses["left"]))]
    return frozenset(_RARE[word] for word in re.findall(r"<<|>>|[&|^]|\w+(?=\()", text) if word in _RARE)


class Rulebook:
    """Rules are read as the types that they are for turn up, and compiled when a term first meets them."""

    def __init__(self, selection: Selection, mode: FloatMode) -> None:
        self.selection, self.mode = selection, mode
        self._rules = selection.allowed_in(mode)
        self._built_in = [(rule, _spelt(rule)) for rule in self._rules if rule not in selection.added]
        self._ours, self._added = cache(self._index_ours), cache(self._index_added)
        self.candidates = lru_cache(maxsize=_MOST_LISTS)(self._candidates)

    @cached_property
    def asking_of_floats(self) -> list[Rule]:
        """The added rules that the conditions on floats around a value could let fire."""
        instances = (each for rule in self._rules if rule in self.selection.added for each in rule.instances)
        every = (each for instance in instances for each in rewrites(instance, self.selection.regroup))
        return list({each.instance.rule: None for each in every if each.on_floats})

    def without(self, rule: Rule) -> Rulebook:
        return rulebook(self.selection.without(rule), self.mode)

    def _index_ours(self, types: frozenset[Type], ops: frozenset[str]) -> dict[Head, list[Rewrite]]:
        """Most built-in rules are about operations that most inputs lack, and reading them would slow the start."""
        rules = (rule for rule, spelt in self._built_in if spelt <= ops)
        return self._by_root(instance for rule in rules for instance in rule.instances_within(types))

    def _index_added(self, types: frozenset[Type]) -> dict[Head, list[Rewrite]]:
        """One that only reorders an earlier one would repeat its work."""
        terms, distinct = Terms(self.selection.regroup), dict[Hashable, Instance]()
        for rule in filter(self.selection.added.__contains__, self._rules):
            for instance in rule.instances_within(types):
                parts = instance.result, instance.guard, instance.control, instance.left, *instance.patterns
                distinct.setdefault((rule.late, instance.over_reals, *map(terms.read, parts)), instance)
        return self._by_root(distinct.values())

    def _by_root(self, instances: Iterable[Instance]) -> dict[Head, list[Rewrite]]:
        by_root: dict[Head, list[Rewrite]] = {}
        for instance in instances:
            for each in rewrites(instance, self.selection.regroup):
                first = each.patterns[0]
                for op in ("sum", "mul") if is_polynomial(first) else (first.op,):
                    by_root.setdefault((op, first.type), []).append(each)
        return by_root

    def _candidates(self, op: str, type_: Type, heads: frozenset[Head]) -> tuple[list[Rewrite], list[Rewrite]]:
        """The early and the late rules for a term, in an e-graph that has these operations."""
        declared = self.selection.declared.types  # graphs bring other types without end, and no rule is about those
        types = frozenset(each for _, each in heads if each.kind != "opaque" or each.name in declared)
        types |= {INDEX, BOOL}
        ops = frozenset(each for each, _ in heads).intersection(_RARE.values())
        indexes = self._ours(types, ops), self._added(types)
        rules = [each for by_root in indexes for each in by_root.get((op, type_), ()) if each.needs <= heads]
        return [each for each in rules if not each.instance.rule.late], [
            each for each in rules if each.instance.rule.late
        ]


rulebook = lru_cache(maxsize=32)(Rulebook)  # a fuzzer or a sweep may go through thousands
