"""Rule files: `name [types]: left => right when guard`, or with `<=>` for both directions."""

import ast
import operator
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from eqsat.ir.freedoms import FREEDOMS
from eqsat.ir.source import InputError, Place
from eqsat.ir.types import BOOL, FLOATS, SIGNED, TYPES, UNSIGNED, FloatMode, Type
from eqsat.ir.values import FALSE, TRUE, Value, all_of, apply, make, postorder, rebuild, var, variables
from eqsat.lang.expression import ExpressionReader, cast, operate, suggestion
from eqsat.lang.literals import Operand
from eqsat.lang.source import Source
from eqsat.rules.domains import assumptions

_GROUPS = {name: (type_,) for name, type_ in TYPES.items()} | {
    "signed": SIGNED,
    "unsigned": UNSIGNED,
    "int": SIGNED + UNSIGNED,
    "float": FLOATS,
}
_TAGS = (*FREEDOMS, "fast", "late")
_RULE = re.compile(r"^\S.*(?:\n(?:[ \t].*)?$)*", re.MULTILINE)
_HEAD = re.compile(r"([^\W\d]\w*)\s*\[([^\]]*)\]\s*:")
_CLAUSE = re.compile(r"<?=>|\b(?:when|only|for)\b")


@dataclass(frozen=True, eq=False)
class Rule:
    """A rule as it was written, for all of its types."""

    name: str
    group: str  # the rule set: its file's stem
    typings: tuple[tuple[Type, Type], ...]  # each choice of T and U
    mode: FloatMode  # the least float mode that allows it
    late: bool  # it offers a cheaper spelling, and runs after the others have finished
    source: Source
    span: tuple[int, int]
    clauses: dict[str, tuple[int, int]]
    both_ways: bool = False  # it is written with `<=>`

    @property
    def place(self) -> Place:
        return self.source.at_offset(self.span[0])

    @property
    def text(self) -> str:
        return " ".join(self.source.text[slice(*self.span)].split())

    @cached_property
    def trees(self) -> dict[str, tuple[Source, ast.expr]]:
        parsed = {}
        for keyword, (start, stop) in self.clauses.items():
            # The clause stays at its own line and column, inside parentheses that let it run over several lines.
            text, first = self.source.text, self.source.at_offset(start)
            if not text[start:stop].strip():
                raise InputError("an expression is missing here", first)
            padded = Source(f"({' ' * (first.column - 2)}{text[start:stop].rstrip()})", first.file, first.line)
            shown = Source(text[start - first.column + 1 :], first.file, first.line)
            parsed[keyword] = shown, padded.expression()
        return parsed

    @property
    def order(self) -> tuple[str, int]:
        return self.source.file, self.span[0]

    @cached_property
    def instances(self) -> tuple["Instance", ...]:
        """The rule at each choice of types that its guard does not rule out by the types alone."""
        return self.instances_within(TYPES.values())

    def instances_within(self, types: Collection[Type]) -> tuple["Instance", ...]:
        typings = [(first, second) for first, second in self.typings if first in types and second in types]
        every = [self.instance(*typing) for typing in typings]
        if self.both_ways:
            every += [self.instance(*typing, backward=True) for typing in typings]
        return tuple(instance for instance in every if instance.guard is not FALSE)

    @cache  # noqa: B019 (rules last as long as the process)
    def instance(self, first: Type, second: Type, backward: bool = False) -> "Instance":
        bools = {name for _, tree in self.trees.values() for name in _conditions(tree)}
        bools |= {tree.id for key, (_, tree) in self.trees.items() if key == "when" and isinstance(tree, ast.Name)}

        def read(keyword: str, type_: Type | None = None) -> list[Value]:
            if keyword not in self.trees:
                return []
            source, tree = self.trees[keyword]
            parts = tree.elts if isinstance(tree, ast.Tuple) and keyword == "for" else [tree]
            return [_RuleReader(source, first, second, bools).value(part, type_) for part in parts]

        (left,) = read("left")
        (right,) = read("=>", left.type)
        if backward:
            left, right = right, left
        reading = "from right to left, " if backward else ""
        guard, control = (rebuild(next(iter(read(key, BOOL)), TRUE), {}, _decide) for key in ("when", "only"))
        patterns = read("for") or [left]
        if not all(pattern.args for pattern in patterns):
            raise InputError(f"{reading}a pattern must be an operation, not a lone name or number", self.place)
        matched = variables(*patterns)
        for variable in variables(left, right, guard, control):
            if variable not in matched:
                raise InputError(f"{reading}{variable} is used, but the pattern does not match it", self.place)
        over_reals = self.mode != "strict" and any(value.type.is_float for value in postorder([left, right, guard]))
        assumed = () if guard is FALSE else tuple(assumptions(left, right, guard, over_reals))
        guard = all_of([guard, *assumed])
        typing = first, second
        return Instance(self, typing, left, right, guard, control, tuple(patterns), over_reals, assumed, backward)


@dataclass(frozen=True, eq=False)
class Instance:
    """A rule at one choice of types: wherever `guard` holds, `left` equals `right`."""

    rule: Rule
    typing: tuple[Type, Type]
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


def parse_rules(text: str, file: str, group: str) -> list[Rule]:
    source = Source(re.sub(r"#.*", "", text), file)
    if stray := re.match(r"\s*?[ \t](\S)", source.text):
        raise InputError("a rule starts at the beginning of a line", source.at_offset(stray.start(1)))
    return [_parse_rule(source, *found.span(), group) for found in _RULE.finditer(source.text)]


def _parse_rule(source: Source, start: int, stop: int, group: str) -> Rule:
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

    items = [item.replace(" ", "") for item in re.split(r"\s*,\s*", head[2].strip())]
    firsts: list[Type] = []
    seconds: list[Type] = []
    for item in items:
        name = item.removeprefix("U=")
        if name not in _GROUPS and item not in _TAGS:
            raise error(f"{name or 'this'} is not a type{suggestion(name, [*_GROUPS, *_TAGS])}", head.start(2))
        (firsts if name == item else seconds).extend(_GROUPS.get(name, ()))
    if not firsts:
        raise error("name the types that the rule is for", head.start(2))
    pairs = [(t, u) for t in firsts for u in seconds if t is not u] if seconds else [(t, t) for t in firsts]
    mode = "fast" if "fast" in items else ",".join(each for each in FREEDOMS if each in items) or "strict"
    clauses = dict(zip(keywords, zip(starts, stops)))
    typings = tuple(dict.fromkeys(pairs))
    return Rule(head[1], group, typings, mode, "late" in items, source, (start, stop), clauses, both_ways)


def _conditions(tree: ast.expr) -> Iterator[str]:
    """The names that stand where only a bool can."""
    for node in ast.walk(tree):
        match node:
            case ast.IfExp(ast.Name(name)) | ast.UnaryOp(ast.Not(), ast.Name(name)):
                yield name
            case ast.BoolOp(_, values):
                yield from (value.id for value in values if isinstance(value, ast.Name))


def _decide(value: Value) -> Value:
    """Drops the parts of a guard that the types have decided."""
    if value.type is BOOL and value.op in ("and", "or"):
        neutral, decisive = (TRUE, FALSE) if value.op == "and" else (FALSE, TRUE)
        first, second = value.args
        if decisive in value.args:
            return decisive
        return second if first is neutral else first if second is neutral else value
    return value


class _RuleReader(ExpressionReader):
    def __init__(self, source: Source, first: Type, second: Type, bools: set[str]) -> None:
        super().__init__(source, {})
        self.types = TYPES | {"T": first, "U": second}
        self.bools = bools

    def name(self, name: str) -> Operand:
        return (
            super().name(name) if name in ("inf", "nan") else var(name, BOOL if name in self.bools else self.types["T"])
        )

    def comparison(self, node: ast.Compare) -> Value:
        match [self.operand(side) for side in (node.left, *node.comparators)]:
            case [int(left), int(right)]:  # such as `T.max <= index.max`, whose sides may fit no one type
                return TRUE if getattr(operator, self.operator(node.ops[0]))(left, right) else FALSE
        return super().comparison(node)

    def type(self, node: ast.expr) -> Type:
        return self.types.get(ast.unparse(node)) or super().type(node)

    def call(self, name: str, args: list[ast.expr]) -> Operand:
        match name, args:
            case "T" | "U", [operand]:
                inner, type_ = self.operand(operand), self.types[name]
                return cast(type_.wrap(inner) if isinstance(inner, int) and type_.is_integer else inner, type_)
            case "lo" | "hi" | "must" | "may", [ast.Name() as matched]:
                return apply(name, self.value(matched))
            case "lo" | "hi" | "must" | "may", _:
                raise InputError(f"{name} takes one matched name")
            case "offset", _:
                return operate(name, [self.operand(arg) for arg in args])
        return super().call(name, args)

    def special(self, node: ast.expr) -> Operand:
        if isinstance(node, ast.Attribute) and node.attr in ("min", "max", "bits"):
            limit: int = getattr(self.type(node.value), node.attr)
            return limit
        return super().special(node)
