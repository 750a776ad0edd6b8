"""The operations and types of a graph that eqsat does not know, and the names that they have in rules."""

import json
import keyword
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count

from eqsat.ir.declared import MAX_OPERANDS, uninterpreted
from eqsat.ir.ops import DECLARED
from eqsat.ir.source import InputError
from eqsat.ir.types import TYPES, Type, integer_type, opaque_type
from eqsat.ir.values import Value
from eqsat.lang.expression import suggestion

_BUNDLE = "more__operands"  # a value that stands for the first operands of an operation that has too many


def identifier(text: str) -> str:
    """`aten_relu` for `aten.relu`."""
    name = re.sub(r"\W+", "_", text, flags=re.ASCII).strip("_")
    name = name if name[:1].isalpha() else f"op_{name}"
    is_taken = keyword.iskeyword(name) or name in (*TYPES, "bitcast", "inf", "nan") or integer_type(name)
    return f"{name}_" if is_taken else name


class Foreign:
    """Two that differ in any way never share a name."""

    def __init__(self, types: Iterable[str] = ()) -> None:
        self._ops: dict[tuple[str, str], str] = {}
        self.spellings: dict[str, tuple[str, object]] = {}  # the kind and the attributes, by name
        self.types: dict[str, Type] = {}
        self._type_names: dict[Type, str] = {}
        for text in types:
            if text not in TYPES and text not in self.types:
                type_ = opaque_type(identifier(text))
                while type_ in self._type_names:
                    type_ = opaque_type(f"{type_.name}__{len(self.types)}")
                self.types[text], self._type_names[type_] = type_, text

    def type(self, text: str) -> Type:
        if type_ := TYPES.get(text) or self.types.get(text):
            return type_
        advice = suggestion(text, [*TYPES, *self.types]) or ': list a type of your own in the graph\'s "types"'
        raise InputError(f"{text!r} is not a type{advice}")

    def type_name(self, type_: Type) -> str:
        """A type that only rules have declared joins the graph's."""
        if type_.kind == "opaque" and type_ not in self._type_names:
            self.types[type_.name], self._type_names[type_] = type_, type_.name
        return self._type_names.get(type_, type_.name)

    def name(self, kind: str, attrs: object) -> str:
        """With attributes, it is one that no rule has."""
        key = kind, "" if attrs in (None, {}, []) else json.dumps(attrs, sort_keys=True)
        if key not in self._ops:
            name = identifier(kind)
            numbered = (f"{name}__{number}" for number in count(len(self._ops)))
            names = numbered if key[1] else chain([name], numbered)
            self._ops[key] = next(each for each in names if each != _BUNDLE and each not in self.spellings)
            self.spellings[self._ops[key]] = kind, attrs
        return self._ops[key]

    def spelling(self, name: str) -> tuple[str, object]:
        return self.spellings.get(name, (name, None))


def call(name: str, args: Sequence[Value], result: Type) -> Value:
    """Of a pure operation, with any number of operands."""
    while len(args) > MAX_OPERANDS:
        args = [call(_BUNDLE, args[:MAX_OPERANDS], opaque_type(_BUNDLE)), *args[MAX_OPERANDS:]]
    return uninterpreted(name, [arg.type for arg in args], result)(*args)


def is_bundle(value: Value) -> bool:
    return value.op in DECLARED and DECLARED[value.op].name == _BUNDLE


def operands(value: Value) -> tuple[Value, ...]:
    """The reverse of `call`, and for any other value its `args`."""
    args = value.args[: len(DECLARED[value.op].params)] if value.op in DECLARED else value.args
    while args and is_bundle(args[0]):
        args = *args[0].args, *args[1:]
    return args


@contextmanager
def forgetting() -> Iterator[None]:
    """For a process that reads graphs without end. Nothing that was read inside may be used afterwards."""
    known = len(DECLARED)
    try:
        yield
    finally:
        while len(DECLARED) > known:
            DECLARED.popitem()
