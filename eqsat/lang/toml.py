"""TOML files, read key by key so that an error can name its line."""

import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from eqsat.ir.source import InputError, Place
from eqsat.lang.expression import suggestion
from eqsat.lang.source import Source, read_text

_SYNTAX_ERROR = re.compile(r"(.*) \(at (?:line (\d+), column (\d+)|end of document)\)", re.DOTALL)


class Kind(NamedTuple):
    """What a key may hold, for msgspec and for a person."""

    type: Any
    words: str


@dataclass(frozen=True)
class Table:
    source: Source
    entries: dict[str, Any]
    path: tuple[str, ...] = ()

    def get(self, key: str, kind: Kind, default: Any = None) -> Any:
        if key not in self.entries:
            return default
        try:
            return msgspec.convert(self.entries[key], kind.type)
        except msgspec.ValidationError:
            raise self.error(key, f"{key} must be {kind.words}") from None

    def table(self, key: str) -> "Table":
        """An empty one, if the key is missing."""
        return Table(self.source, self.get(key, Kind(dict[str, Any], "a table"), {}), (*self.path, key))

    def allowing(self, keys: Collection[str]) -> "Table":
        for key in self.entries:
            if key not in keys:
                where = f"of [{'.'.join(self.path)}]" if self.path else "of this file"
                raise self.error(
                    key, f"{key} is not a key {where}{suggestion(key, keys) or ': use ' + ', '.join(keys)}"
                )
        return self

    def error(self, key: str, cause: str) -> InputError:
        return InputError(cause, _place(self.source, (*self.path, key)))

    @contextmanager
    def blaming(self, key: str) -> Iterator[None]:
        """Places at the key each error that has no line of its own."""
        try:
            yield
        except InputError as error:
            if error.place and error.place.line:
                raise
            raise self.error(key, str(error)) from None


def read_table(path: Path) -> Table:
    source = Source(read_text(path), str(path))
    try:
        return Table(source, tomllib.loads(source.text))
    except RecursionError:
        raise InputError("this is nested too deeply", Place(source.file)) from None
    except ValueError as error:
        if not (found := _SYNTAX_ERROR.fullmatch(str(error))):
            raise InputError(str(error), Place(source.file)) from None
        end = source.at_offset(len(source.text.rstrip()))
        place = source.at(int(found[2]), int(found[3])) if found[2] else end
        raise InputError(f"this is not TOML: {found[1][0].lower()}{found[1][1:]}", place) from None


def _place(source: Source, path: tuple[str, ...]) -> Place:
    """The parser keeps no positions, so it is given ever more lines, until what it reads holds the key."""
    start = 0
    for stop in range(1, len(source.lines) + 1):
        try:
            found: Any = tomllib.loads("\n".join(source.lines[:stop]))
        except tomllib.TOMLDecodeError:  # inside a value of several lines
            continue
        for key in path:
            found = found.get(key) if isinstance(found, dict) else None
        if found is not None:
            word = re.search(rf"(?<![\w-]){re.escape(path[-1])}(?![\w-])", source.lines[start])
            return source.at(start + 1, word.start() + 1 if word else 1)
        start = stop
    return Place(source.file)
