"""Declarations in a rule file: `type Name`, and `op name [types](x: T, ...) -> T = body  cost 1  c "spelling"`."""

import ast
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from eqsat.ir.cost import MOST_PRICE
from eqsat.ir.declared import Declared, Native, check_size, declare
from eqsat.ir.ops import BOUNDS, FUNCTIONS
from eqsat.ir.source import InputError, Place
from eqsat.ir.types import TYPES, Type, integer_type, opaque_type
from eqsat.ir.values import TRUE, Value, substitute, var
from eqsat.lang.source import Source
from eqsat.lang.validate import check_name
from eqsat.rules.reader import GenericReader, Typing, clause
from eqsat.rules.syntax import GROUPS, TAGS, Instance, Rule, parse_types

KEYWORD = re.compile(r"(type|op)\s+([^\s\[(]+)")  # a rule may have either word for its name
_SIGNATURE = re.compile(
    r"\s*(?:\[(?P<types>[^\]]*)\])?\s*\((?P<params>[^()]*)\)\s*->\s*(?P<result>\w+)\s*(?P<equals>=(?!>))?"
)
_PARAMETER = re.compile(r"\s*([^\s:]+)\s*:\s*(\w+)\s*")
_OPTION = re.compile(r'(?<![\w.])(?:(cost)\s+(\d\S*)|(c|cuda|include)\s*"([^"\n]*)")\s*')
_FORM = 'write an operation as `op name(x: u32, k: u32) -> u32`, then optionally `= body`, `cost 1` and `c "spelling"`'
# What the readers of expressions and kernels take for their own before they look for a declaration.
_TAKEN = re.compile(
    f"{'|'.join(BOUNDS)}|T|U|offset|bitcast|arange|stack|broadcast|reshape|assume|barrier|local|shared|print|store"
    r"|range|grid|threads|aligned"
)


@dataclass(frozen=True, eq=False)
class Definition(Rule):
    """That an operation equals its body. It is late, so other rules meet the operation before it is opened."""

    declared: tuple[Declared, ...] = ()

    @cached_property
    def instances(self) -> tuple[Instance, ...]:
        """A body is put back together only if the operation has a price of its own, which may be less."""
        every = []
        for each, typing in zip(self.declared, self.typings):
            assert each.body
            # In a pattern, a name in capitals would match only constants.
            names = [
                var(f"{param.data}_x" if param.data.isupper() else param.data, param.type) for param in each.params
            ]
            sides = each(*names), substitute(each.body, each.bound(names))
            for backward in (False, True) if each.cost is not None else (False,):
                left, right = sides[::-1] if backward else sides
                every.append(Instance(self, typing, left, right, TRUE, TRUE, (left,), False, (), backward))
        return tuple(every)

    def instances_within(self, types: Collection[Type]) -> tuple[Instance, ...]:
        return tuple(instance for instance in self.instances if not instance.obstacle)


@dataclass(frozen=True, eq=False)
class Declaration:
    """One of a file, with what it declares."""

    name: str
    group: str
    source: Source
    span: tuple[int, int]
    type: Type | None = None
    ops: tuple[Declared, ...] = ()  # one for each choice of types

    @property
    def text(self) -> str:
        return " ".join(self.source.text[slice(*self.span)].split())

    @property
    def place(self) -> Place:
        return self.source.at_offset(self.span[0])

    @cached_property
    def definition(self) -> Definition | None:
        if not (self.ops and self.ops[0].body):
            return None
        firsts = [(*each.takes, each.result)[0] for each in self.ops]
        typings = tuple(zip(firsts, firsts))
        name = f"{self.name}.body"
        return Definition(name, self.group, typings, "strict", True, self.source, self.span, {}, declared=self.ops)


def parse_declaration(source: Source, start: int, stop: int, group: str) -> Declaration:
    """`source` has what was declared before it."""
    head = KEYWORD.match(source.text, start, stop)
    assert head
    keyword, place = head[1], source.at_offset(head.start(2))
    name = check_name(head[2], place)
    if name in TYPES or integer_type(name) or (keyword == "op" and name in source.declared.types):
        raise InputError(f"{name} is a type already", place)
    if _TAKEN.fullmatch(name) or (keyword == "type" and name in (*GROUPS, *TAGS, *FUNCTIONS)):
        raise InputError(f"{name} is a word of the language already", place)
    if keyword == "type":
        if source.text[head.end() : stop].strip() or name in source.declared.ops:
            raise InputError("write a type as `type Name`, with a name of its own and nothing after it", place)
        return Declaration(name, group, source, (start, stop), type=opaque_type(name))
    try:
        return Declaration(name, group, source, (start, stop), ops=_operation(name, source, head.end(), stop))
    except InputError as error:
        raise InputError(error.cause, error.place or place) from None


def _operation(name: str, source: Source, start: int, stop: int) -> tuple[Declared, ...]:
    signature = _SIGNATURE.match(source.text, start, stop)
    if not signature:
        raise InputError(_FORM)
    end, options = _options(source, signature.end(), stop)
    if not signature["equals"] and source.text[signature.end() : end].strip():
        raise InputError(_FORM, source.at_offset(signature.end()))
    written = clause(source, signature.end(), end) if signature["equals"] else None
    if written and name not in (*source.declared.ops, *FUNCTIONS) and (call := _call_of(name, written[1])):
        raise written[0].error(call, f"{name} calls itself, but a body may call only what is declared above it")
    cost = int(options["cost"]) if "cost" in options else None
    natives = [Native(key, options[key], options.get("include", "")) for key in ("c", "cuda") if key in options]

    def at(typing: Typing | None) -> Declared:
        params, result = _types(signature, source, typing)
        if written:
            body = GenericReader(written[0], {each.data: each for each in params}, typing).value(written[1], result)
            check_size(name, body)
            return declare(name, params, result, body, cost, natives)
        takes = tuple(each.type for each in params)
        is_first = next((each.takes for each in source.declared.ops.get(name, ())), takes) == takes
        if "c" in options or (is_first and not typing and name not in FUNCTIONS):
            return declare(name, params, result, None, cost, natives)
        function = Native("c", "_".join([name, *map(str, takes)]))  # C has no overloads
        return declare(name, params, result, None, cost, [*natives, function])

    typings = [None] if signature["types"] is None else parse_types(signature["types"], source.declared)[0]
    return tuple(dict.fromkeys(map(at, typings)))


def _types(signature: re.Match[str], source: Source, typing: Typing | None) -> tuple[list[Value], Type]:
    """The parameters, and the type of the result."""

    def type_(name: str, offset: int) -> Type:
        try:
            if name in ("T", "U") and not typing:
                raise InputError(f"say which types {name} stands for, as in `op name [int](x: T) -> T`")
            return GenericReader(source, {}, typing).type_named(name)
        except InputError as error:
            raise InputError(error.cause, source.at_offset(offset)) from None

    params: dict[str, Value] = {}
    for part in re.compile("[^,]*[^,\\s][^,]*").finditer(source.text, *signature.span("params")):
        param = _PARAMETER.fullmatch(source.text, *part.span())
        if not param or param[1] in params:
            raise InputError(
                "each parameter needs a name of its own and a type, as in `x: u32`", source.at_offset(part.start())
            )
        params[param[1]] = var(check_name(param[1], source.at_offset(param.start(1))), type_(param[2], param.start(2)))
    return list(params.values()), type_(signature["result"], signature.start("result"))


def _options(source: Source, start: int, stop: int) -> tuple[int, dict[str, str]]:
    """Where those at the end of a declaration begin, and what they say."""
    options: dict[str, str] = {}
    for found in reversed(list(_OPTION.finditer(source.text, start, stop))):
        if found.end() != stop:
            break
        key, text, stop = found[1] or found[3], found[2] or found[4], found.start()
        if cause := f"`{key}` is given twice" if key in options else _fault(key, text):
            raise InputError(cause, source.at_offset(stop))
        options[key] = text
    return stop, options


def _fault(key: str, text: str) -> str:
    if key == "cost":
        is_price = re.fullmatch("[0-9]{1,9}", text) and int(text) <= MOST_PRICE
        return "" if is_price else f"a cost is a whole number from 0 to {MOST_PRICE}"
    if key == "include":
        return "" if re.fullmatch(r"[\w./+-]+", text) else 'name a header, as in `include "math.h"`'
    return "" if text.strip() else "a spelling is an expression in the parameters, or the name of a function"


def _call_of(name: str, tree: ast.expr) -> ast.expr | None:
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return next((call for call in calls if isinstance(call.func, ast.Name) and call.func.id == name), None)


def check_apart(declarations: Iterable[Declaration]) -> None:
    """A name has one meaning at each choice of types, though that may be declared again."""
    first: dict[tuple[str, tuple[Type, ...]], Declared] = {}
    for declaration in declarations:
        for each in declaration.ops:
            if first.setdefault((each.name, each.takes), each) is not each:
                cause = f"{each.name} is declared twice for ({', '.join(map(str, each.takes))}), and not alike"
                raise InputError(cause, declaration.place)
