"""Rules: `name [types]: left => right when guard`, or with `<=>` for both directions."""

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields
from functools import cache, cached_property
from typing import Any

from eqsat.ir.declared import NOTHING_DECLARED, Vocabulary, declared_in, inlined
from eqsat.ir.freedoms import FREEDOMS
from eqsat.ir.source import InputError, Place
from eqsat.ir.types import BOOL, FLOATS, SIGNED, TYPES, UNSIGNED, FloatMode, Type, integer_type, is_odd
from eqsat.ir.values import FALSE, TRUE, Value, all_of, make, postorder, rebuild, variables
from eqsat.lang.expression import suggestion
from eqsat.lang.source import Source
from eqsat.rules.domains import assumptions
from eqsat.rules.reader import PatternReader, Typing, clause, typed_names

GROUPS = {name: (type_,) for name, type_ in TYPES.items()} | {
    "signed": SIGNED,
    "unsigned": UNSIGNED,
    "int": SIGNED + UNSIGNED,
    "float": FLOATS,
}
TAGS = (*FREEDOMS, "fast", "late")
_ENTRY = re.compile(r"^\S.*(?:\n(?:[ \t].*)?$)*", re.MULTILINE)
_HEAD = re.compile(r"(?:(?P<axiom>axiom)\s+)?(?P<name>[^\s\[\]]+)\s*\[(?P<types>[^\]]*)\]\s*:")
_CLAUSE = re.compile(r"<?=>|\b(?:when|only|for)\b")


@dataclass(frozen=True, eq=False)
class Rule:
    """A rule as it was written, for all of its types."""

    name: str
    group: str  # the rule set: its file's stem
    typings: tuple[Typing, ...]
    mode: FloatMode  # the least float mode that allows it
    late: bool  # it offers a cheaper spelling, and runs after the others have finished
    source: Source
    span: tuple[int, int]
    clauses: dict[str, tuple[int, int]]
    both_ways: bool = False  # it is written with `<=>`
    origin: Place | None = None  # where it stands in a file of another format
    is_axiom: bool = False
    premises: tuple["Rule", ...] = ()  # the axioms that its proof may use

    def __getstate__(self) -> dict[str, Any]:
        """Another process reads it anew."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def place(self) -> Place:
        return self.origin or self.source.at_offset(self.span[0])

    @property
    def text(self) -> str:
        return " ".join(self.source.text[slice(*self.span)].split())

    @cached_property
    def trees(self) -> dict[str, tuple[Source, ast.expr]]:
        return {keyword: clause(self.source, *span) for keyword, span in self.clauses.items()}

    @property
    def order(self) -> tuple[str, int]:
        return self.source.file, self.span[0]

    @cached_property
    def instances(self) -> tuple["Instance", ...]:
        """The rule at each choice of types that its guard does not rule out by the types alone."""
        return self._at(self.typings)

    def instances_within(self, types: Collection[Type]) -> tuple["Instance", ...]:
        """Those that an engine runs on values of these types. With declared operations, T says little of that."""
        typings = [each for each in self.typings if self.source.declared or all(type_ in types for type_ in each)]
        return tuple(instance for instance in self._at(typings) if not instance.obstacle)

    def _at(self, typings: Collection[Typing]) -> tuple["Instance", ...]:
        every = [self.instance(*typing) for typing in typings]
        if self.both_ways:
            every += [self.instance(*typing, backward=True) for typing in typings]
        return tuple(instance for instance in every if instance.guard is not FALSE)

    @cache  # noqa: B019 (rules last as long as the process)
    def instance(self, first: Type, second: Type, backward: bool = False, exact_pi: bool = False) -> "Instance":
        typing = first, second
        typed = typed_names([tree for _, tree in self.trees.values()], self.source.declared, first)
        typed |= {
            tree.id: BOOL for key, (_, tree) in self.trees.items() if key == "when" and isinstance(tree, ast.Name)
        }

        def read(keyword: str, type_: Type | None = None) -> list[Value]:
            if keyword not in self.trees:
                return []
            source, tree = self.trees[keyword]
            parts = tree.elts if isinstance(tree, ast.Tuple) and keyword == "for" else [tree]
            return [PatternReader(source, typing, typed, exact_pi).value(part, type_) for part in parts]

        (left,) = read("left")
        if left.op == "const" and left.type is not BOOL:  # a literal takes its type from the other side
            (right,) = read("=>")
            (left,) = read("left", first if right.op == "const" else right.type)
        (right,) = read("=>", left.type)
        if backward:
            left, right = right, left
        tests = (inlined(next(iter(read(key, BOOL)), TRUE)) for key in ("when", "only"))
        guard, control = (rebuild(test, {}, _decide) for test in tests)
        meanings = inlined(left), inlined(right), guard
        over_reals = self.mode != "strict" and any(value.type.is_float for value in postorder(meanings))
        assumed = () if guard is FALSE else tuple(assumptions(*meanings, over_reals))
        guard, patterns = all_of([guard, *assumed]), tuple(read("for") or [left])
        return Instance(self, typing, left, right, guard, control, patterns, over_reals, assumed, backward)


@dataclass(frozen=True, eq=False)
class Instance:
    """A rule at one choice of types: wherever `guard` holds, `left` equals `right`."""

    rule: Rule
    typing: Typing
    left: Value
    right: Value
    guard: Value  # as written, and then what is `assumed`
    control: Value  # a further condition, which only holds back growth
    patterns: tuple[Value, ...]  # what must be in the e-graph for the rule to fire
    over_reals: bool  # its floats are taken as real numbers
    assumed: tuple[Value, ...]  # what its proof takes for granted
    backward: bool = False  # `left` is what stands on the right of `<=>`

    @property
    def types(self) -> str:
        names = ", ".join(dict.fromkeys(type_.name for type_ in self.typing))
        return f"{names}, from right to left" if self.backward else names

    @property
    def label(self) -> str:
        return f"{self.rule.name} [{self.types}]"

    @property
    def as_proved(self) -> "Instance":
        """Over the reals, `pi` is the number itself, and not the float that a program has for it."""
        has_pi = self.rule.mode != "strict" and "pi" in self.rule.text
        return self.rule.instance(*self.typing, self.backward, exact_pi=True) if has_pi else self

    @cached_property
    def unmatched(self) -> list[Value]:
        """The names that are used, but that no pattern gives a value."""
        matched = variables(*self.patterns)
        return [name for name in variables(self.left, self.right, self.guard, self.control) if name not in matched]

    @cached_property
    def obstacle(self) -> str:
        """Why it can be proved but not run, if that is so."""
        if not all(pattern.args for pattern in self.patterns):
            return "a pattern must be an operation, not a lone name or number"
        if self.unmatched:
            return f"{self.unmatched[0]} is used, but the pattern does not match it"
        values = postorder([self.left, self.right, self.guard, self.control])
        return next((f"no program has {value.type}" for value in values if is_odd(value.type)), "")

    @cached_property
    def is_about_uninterpreted(self) -> bool:
        return any(not each.is_computable for each in declared_in([self.left, self.right, self.guard]))

    @cached_property
    def triggered(self) -> bool:
        """Whether it matches something other than its left side."""
        return self.patterns != (self.left,)

    @cached_property
    def result(self) -> Value:
        """`right`, as it enters an e-graph: an `fma` that an inexact rule brings in is `fused`."""
        if self.rule.mode == "strict":
            return self.right
        written = {value: value for value in postorder([self.left])}
        return rebuild(self.right, written, lambda v: make("fused", v.type, v.args) if v.op == "fma" else v)


def matches_constants(variable: Value) -> bool:
    return variable.op == "var" and variable.data.isupper()


def without_comments(text: str) -> str:
    return re.sub(r'("[^"\n]*")|#.*', lambda found: found[1] or "", text)


def entries(source: Source) -> Iterator[tuple[int, int]]:
    """Where each rule or declaration starts and stops. One goes on over indented lines."""
    if stray := re.match(r"\s*?[ \t](\S)", source.text):
        raise InputError("a rule starts at the beginning of a line", source.at_offset(stray.start(1)))
    return (found.span() for found in _ENTRY.finditer(source.text))


def parse_rules(text: str, file: str, group: str, declared: Vocabulary = NOTHING_DECLARED) -> list[Rule]:
    """Of a text that declares nothing. Their expressions are read only when they are needed."""
    source = Source(without_comments(text), file, declared=declared)
    return [parse_rule(source, *span, group) for span in entries(source)]


def parse_rule(source: Source, start: int, stop: int, group: str) -> Rule:
    def error(cause: str, offset: int = start) -> InputError:
        return InputError(cause, source.at_offset(offset))

    head = _HEAD.match(source.text, start, stop)
    marks = list(_CLAUSE.finditer(source.text, head.end(), stop)) if head else []
    keywords = ["left", *(mark.group().removeprefix("<") for mark in marks)]
    if head is None or keywords[:2] != ["left", "=>"] or len(set(keywords)) < len(keywords):
        raise error("write a rule as `name [types]: left => right`, then optionally `when guard`")
    both_ways = marks[0].group() == "<=>"
    if both_ways and "for" in keywords:
        raise error(
            "`for` does not go with `<=>`: write each direction as a rule", marks[keywords.index("for") - 1].start()
        )
    starts, stops = [head.end(), *(mark.end() for mark in marks)], [*(mark.start() for mark in marks), stop]
    try:
        typings, tags = parse_types(head["types"], source.declared, TAGS)
    except InputError as cause:
        raise error(cause.cause, head.start("types")) from None
    mode = "fast" if "fast" in tags else ",".join(each for each in FREEDOMS if each in tags) or "strict"
    clauses = dict(zip(keywords, zip(starts, stops)))
    late, is_axiom = "late" in tags, bool(head["axiom"])
    return Rule(head["name"], group, typings, mode, late, source, (start, stop), clauses, both_ways, is_axiom=is_axiom)


def parse_types(text: str, declared: Vocabulary, tags: Collection[str] = ()) -> tuple[tuple[Typing, ...], list[str]]:
    """What stands in brackets: each choice of T and U, and those of the `tags` that are there."""
    items = [item.replace(" ", "") for item in re.split(r"\s*,\s*", text.strip())]
    firsts: list[Type] = []
    seconds: list[Type] = []
    for item in (item for item in items if item not in tags):
        name = item.removeprefix("U=")
        single = declared.types.get(name) or integer_type(name)
        if not single and name not in GROUPS:
            raise InputError(f"{name or 'this'} is not a type{suggestion(name, [*GROUPS, *tags, *declared.types])}")
        (firsts if name == item else seconds).extend([single] if single else GROUPS[name])
    if not firsts:
        raise InputError("name the types that the rule is for")
    pairs = [(t, u) for t in firsts for u in seconds if t is not u] if seconds else [(t, t) for t in firsts]
    return tuple(dict.fromkeys(pairs)), [item for item in items if item in tags]


def _decide(value: Value) -> Value:
    """Drops the parts of a guard that the types have decided."""
    if value.type is BOOL and value.op in ("and", "or"):
        neutral, decisive = (TRUE, FALSE) if value.op == "and" else (FALSE, TRUE)
        first, second = value.args
        if decisive in value.args:
            return decisive
        return second if first is neutral else first if second is neutral else value
    return value
