"""Lone expressions, and the JSON Lines files that hold them."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import msgspec

from eqsat.ir.declared import NOTHING_DECLARED, Vocabulary
from eqsat.ir.lanes import Shape, lane_facts, lanes_in, shape_of
from eqsat.ir.source import InputError, Place
from eqsat.ir.text import show
from eqsat.ir.types import BOOL, INDEX, Type
from eqsat.ir.values import TRUE, Value, all_of, apply, rebuild, var
from eqsat.lang.expression import type_named
from eqsat.lang.literals import Operand, settle
from eqsat.lang.source import COMMENT, Source, read_text
from eqsat.lang.tile_reader import TileReader
from eqsat.lang.tiles import Tiles, bare, shaped

# A type's name, or an `index` with inclusive bounds, of which either or both may be missing.
Declaration = str | Sequence[int | None] | None


@dataclass(frozen=True)
class Problem:
    """An expression, and all that is known of its variables."""

    value: Value
    facts: Value = TRUE
    shape: Shape = ()

    def show(self, answer: Value) -> str:
        """An equal value as text, with the problem's shape even if it has lost lanes."""
        return show(answer if shape_of(lanes_in(answer)) == self.shape else shaped(answer, self.shape))


class Row(msgspec.Struct):
    expr: str
    vars: dict[str, Any] = {}  # checked later, where an error can name the variable
    assume: str | None = None
    id: Any = None


@dataclass(frozen=True)
class RowFile:
    """Gives each line that is neither blank nor a comment, with its number, and keeps none."""

    name: str
    text: str

    @staticmethod
    def read(path: Path) -> "RowFile":
        return RowFile("<stdin>" if str(path) == "-" else str(path), read_text(path))

    def __iter__(self) -> Iterator[tuple[int, str]]:
        for number, match in enumerate(re.finditer("^.*", self.text, re.MULTILINE), 1):
            if match[0].strip() and not COMMENT.match(match[0]):
                yield number, match[0]

    def __len__(self) -> int:
        return sum(1 for _ in iter(self))


class _OpenReader(TileReader):
    def name(self, name: str) -> Operand:
        return super().name(name) if name in self.names or name in ("inf", "nan", "pi") else var(name)


def parse_problem(
    expr: str,
    declarations: Mapping[str, Declaration],
    assume: str | None = None,
    *,
    strict: bool = False,
    declared: Vocabulary = NOTHING_DECLARED,
) -> Problem:
    """An undeclared variable is an error if `strict`, and otherwise an `index` without bounds."""
    names: dict[str, Operand] = {}
    facts: list[Value] = []
    tiles = Tiles()
    for name, declaration in declarations.items():
        variable = var(name, _type(name, declaration, declared))
        names[unicodedata.normalize("NFKC", name)] = variable  # as Python's parser does
        if declaration is not None and not isinstance(declaration, str):
            facts += _bounds(variable, declaration)

    def read(text: str, title: str, type_: Type | None) -> Value:
        source = Source(text.strip(), title, declared=declared)
        tree = source.expression()
        if strict:
            return TileReader(source, names, tiles).value(tree, type_)
        if "pi" in text and "pi" not in names:  # like any other name it is an `index`, if it can be one
            with suppress(InputError):
                return _OpenReader(source, names | {"pi": var("pi")}, tiles).value(tree, type_)
        return _OpenReader(source, names, tiles).value(tree, type_)

    if assume:
        facts.append(read(assume, "assume", BOOL))
    value = read(expr, "expr", None)
    if not tiles.used:
        return Problem(value, all_of(facts))
    known, plain = (rebuild(each, {}, bare) for each in (all_of(facts), value))
    return Problem(plain, all_of([known, lane_facts(lanes_in(plain, known))]), tiles.shape(value))


def _type(name: str, declaration: Declaration, declared: Vocabulary) -> Type:
    try:
        return type_named(declaration, declared) if isinstance(declaration, str) else INDEX
    except InputError as error:
        raise InputError(f"{name}: {error.cause}") from None


def _bounds(variable: Value, bounds: Sequence[int | None]) -> Iterator[Value]:
    if not isinstance(bounds, Sized) or isinstance(bounds, Mapping) or len(bounds) != 2:
        raise InputError(f"{variable}: give a type's name, or two inclusive bounds")
    for bound in bounds:
        if bound is not None and not _is_index(bound):
            raise InputError(f"{variable}: the bound {bound!r} is not an integer of 64 bits")
    low, high = bounds
    if low is not None and high is not None and low > high:
        raise InputError(f"{variable}: the lower bound {low} is above the upper bound {high}")
    if low is not None:
        yield apply("le", settle(low, INDEX), variable)
    if high is not None:
        yield apply("le", variable, settle(high, INDEX))


def _is_index(bound: object) -> bool:
    return isinstance(bound, Integral) and not isinstance(bound, bool) and INDEX.min <= int(bound) <= INDEX.max


def row_id(line: str) -> Any:
    """The row's id, if that much of it can be read."""
    try:
        return msgspec.json.decode(line, type=dict[str, Any]).get("id")
    except (msgspec.DecodeError, RecursionError):
        return None


def parse_row(line: str, declared: Vocabulary = NOTHING_DECLARED) -> Problem:
    try:
        row = msgspec.json.decode(line, type=Row)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(str(error)) from None
    return parse_problem(row.expr, row.vars, row.assume, strict=True, declared=declared)


def locate(error: InputError, file: str, number: int, line: str) -> InputError:
    """An error in a row, placed in its file."""
    column = 1
    if (place := error.place) and place.text and (key := re.search(rf'"{re.escape(place.file)}"\s*:', line)):
        column = start + place.column if (start := line.find(place.text, key.end())) >= 0 else key.end() + 1
    return InputError(error.cause, Place(file, number, column, line))
