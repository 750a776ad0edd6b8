"""A parsed file, with all that it includes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from clang.cindex import (
    Cursor,
    CursorKind,
    Diagnostic,
    Index,
    SourceLocation,
    TranslationUnit,
    TranslationUnitLoadError,
)

from eqsat.c.cursors import Converter
from eqsat.c.libclang import written_offset
from eqsat.c.limits import MOST_BRACKETS, check_expressions
from eqsat.c.macros import Macros
from eqsat.c.syntax import Function, Unreadable
from eqsat.c.text import File, Span
from eqsat.ir.source import InputError, Place

_HEADERS = str(Path(__file__).with_name("headers"))
# With no warnings, clang also lets pass what gcc only warns of, such as a call of an undeclared function.
_ARGUMENTS = (
    "-Wno-everything",
    f"-fbracket-depth={MOST_BRACKETS}",
    "-idirafter",
    _HEADERS,
)


@dataclass(frozen=True)
class Build:
    """What the compiler is told of a file, and the values of integer variables that are to be optimized for."""

    includes: tuple[str | os.PathLike[str], ...] = ()
    defines: tuple[str, ...] = ()  # each `NAME` or `NAME=VALUE`
    fixed: tuple[tuple[str, int], ...] = ()

    @property
    def flags(self) -> list[str]:
        folders = [word for folder in self.includes for word in ("-I", os.fspath(folder))]
        return [*folders, *(word for define in self.defines for word in ("-D", define))]


def read_file(path: str | Path) -> File:
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", Place(str(path))) from None
    if b"\0" in data[:4]:
        raise InputError("this is not text that a C compiler reads: save it as UTF-8", Place(str(path)))
    return File(str(path), data)


def read_unit(path: str | Path, build: Build | None = None) -> Unit:
    """Raises `InputError`, with the compiler's message, if the file is not C."""
    unit = Unit(read_file(path), build or Build())
    if unit.errors:
        raise unit.errors[0]
    return unit


class Unit:
    language: Sequence[str] = ("-x", "c")
    converter_type = Converter
    parsing: int = TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD

    def __init__(self, file: File, build: Build) -> None:
        check_expressions(file)
        self.file, self.build = file, build
        # libclang takes names in UTF-8 only, and one that starts with a dash for an option.
        self._name = os.path.join(".", os.fsencode(file.name).decode(errors="replace"))
        self._files = {self._name: file}
        arguments = [*self.language, *_ARGUMENTS, *map(os.fsencode, build.flags)]
        try:
            self.parsed = Index.create().parse(self._name, arguments, self._sources(), self.parsing)
        except TranslationUnitLoadError:
            raise InputError("libclang could not parse it", Place(file.name)) from None
        self.converter = self.converter_type(self.span)
        self._functions: dict[str, Function] = {}

    def _sources(self) -> list[tuple[str, bytes]]:
        """The files that libclang is given, and does not read."""
        return [(self._name, self.file.data)]

    @cached_property
    def errors(self) -> list[InputError]:
        serious = [each for each in self.parsed.diagnostics if each.severity >= Diagnostic.Error]
        return [InputError(_advised(each.spelling), self._place(each)) for each in serious]

    def _place(self, diagnostic: Diagnostic) -> Place:
        where = diagnostic.location
        return self._file(where.file.name).place(where.offset) if where.file else Place(self.file.name)

    def _file(self, name: str) -> File:
        if name not in self._files:
            self._files[name] = File(os.path.normpath(name), Path(name).read_bytes())
        return self._files[name]

    def span(self, cursor: Cursor) -> Span:
        start, end = cursor.extent.start, cursor.extent.end
        if start.file is None:
            return Span(self.file, 0, 0)
        name, stop = start.file.name, end.offset
        if written_offset(end) != stop:
            stop = self._macro_ends.get((name, stop), stop)
        return Span(self._file(name), start.offset, stop)

    @cached_property
    def _top(self) -> list[Cursor]:
        return list(self.parsed.cursor.get_children())

    @cached_property
    def _macro_ends(self) -> dict[tuple[str, int], int]:
        """Code that ends in a macro's argument is said to end where the macro's name starts."""
        uses = (each.extent for each in self._top if each.kind == CursorKind.MACRO_INSTANTIATION)
        return {(use.start.file.name, use.start.offset): use.end.offset for use in uses if use.start.file}

    @cached_property
    def macros(self) -> Macros:
        included = [each.include for each in self.parsed.get_includes()]
        own = [each for each in included if not SourceLocation.from_offset(self.parsed, each, 0).is_in_system_header]
        return Macros(self._top, self.file, self._name, [self._file(each.name) for each in own], self.span)

    @cached_property
    def headers(self) -> set[str]:
        """The names in all `#include` lines."""
        return {each.spelling for each in self._top if each.kind == CursorKind.INCLUSION_DIRECTIVE}

    @property
    def paths(self) -> list[Path]:
        """Of all that it includes."""
        return [Path(each.include.name) for each in self.parsed.get_includes()]

    @cached_property
    def definitions(self) -> dict[str, Cursor]:
        """Those of functions, outside the system's headers."""
        functions = (each for each in self._top if each.kind == CursorKind.FUNCTION_DECL and each.is_definition())
        return {each.spelling: each for each in functions if not each.location.is_in_system_header}

    @cached_property
    def spans(self) -> dict[str, Span]:
        """Of the functions that the file itself defines, in order."""
        spans = {name: self.span(cursor) for name, cursor in self.definitions.items()}
        return {name: span for name, span in spans.items() if span.file is self.file}

    def may_loop(self, name: str) -> bool:
        """From the function's text alone, which is much quicker to look at than its tree."""
        span = self.spans[name]
        words = {token.text for token in span.tokens if token.is_name}
        words |= {token.text for macro in self.macros.behind(words, span.start) for token in macro.body}
        return not words.isdisjoint(("for", "while"))

    def function_at(self, offset: int) -> str | None:
        return next((name for name, span in self.spans.items() if span.start <= offset < span.end), None)

    def function(self, name: str) -> Function:
        if name not in self._functions:
            try:
                self._functions[name] = self.converter.function(self.definitions[name])
            except RecursionError:
                raise Unreadable(f"{name} is nested too deeply", self.span(self.definitions[name]).place) from None
        return self._functions[name]

    def callee(self, name: str) -> Function | None:
        return self.function(name) if name in self.definitions else None


def _advised(message: str) -> str:
    return f"{message}: name its folder with -I" if message.endswith("file not found") else message
