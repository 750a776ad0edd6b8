"""A CUDA file, parsed as C++. An error counts only against the kernels that depend on its place."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from clang.cindex import Cursor, CursorKind, Diagnostic

from eqsat.c.cuda.cursors import CudaConverter, marks
from eqsat.c.limits import check_code
from eqsat.c.syntax import Function, Unreadable
from eqsat.c.text import File, Span, Token
from eqsat.c.unit import Build, Unit, read_file
from eqsat.ir.source import InputError, Place
from eqsat.lang.expression import suggestion

STAND_IN = Path(__file__).with_name("stand_in.h")
_EMPTY_FOLDER = "/eqsat/stand-in"  # which only libclang sees
_REPLACED = """assert.h cassert math.h cmath math_constants.h cuda.h cuda_runtime.h cuda_runtime_api.h
cuda_fp16.h cuda_bf16.h device_launch_parameters.h driver_types.h vector_types.h vector_functions.h
cooperative_groups.h cooperative_groups/reduce.h"""
_CPP = ("-x", "c++", "-std=gnu++20", "-ferror-limit=0", "-fno-spell-checking")
_KEEP_GOING = 0x200  # after a header that is missing
_GROUPS = (CursorKind.NAMESPACE, CursorKind.LINKAGE_SPEC)
_FUNCTIONS = (CursorKind.FUNCTION_DECL, CursorKind.FUNCTION_TEMPLATE)


@dataclass(frozen=True)
class Launch:
    """`name<...><<<...>>>`, as offsets in the file."""

    name: Token
    opening: int  # where `<<<` starts
    closing: int
    is_in_macro: bool


def launches(file: File) -> Iterator[Launch]:
    for tokens in (file.tokens, *(line.words for line in file.tokens if line.directive == "define")):
        for position, token in enumerate(tokens):
            if not file.text.startswith("<<<", token.start) or not position:
                continue
            ends = (each.start for each in tokens[position:] if file.text.startswith(">>>", each.start))
            closing = next((end for end in ends if file.text[end + 3 : end + 4] != ">"), None)
            first, depth = position - 1, 0
            while first and (depth := depth + (tokens[first].text == ">") - (tokens[first].text == "<")):
                first -= 1
            name = tokens[first - (tokens[first].text == "<")]
            if closing and name.text != "operator":
                yield Launch(name, token.start, closing, tokens is not file.tokens)


def blanked(text: bytes) -> bytes:
    return bytes(byte if byte in b"\r\n\\" else 32 for byte in text)


def named_in(user: Cursor, name: str) -> list[Cursor]:
    """The definitions of the functions that it means by the name."""
    uses = (each.referenced for each in user.walk_preorder() if each.spelling == name)
    named = (each.get_definition() for each in uses if each is not None and each.kind == CursorKind.FUNCTION_DECL)
    return list(dict.fromkeys(each for each in named if each is not None))


def namespaces(cursor: Cursor) -> list[str]:
    """The named ones that it stands in."""
    if (parent := cursor.lexical_parent) is None:
        return []
    is_named = parent.kind == CursorKind.NAMESPACE and not parent.is_anonymous()
    return [*namespaces(parent), parent.spelling] if is_named else namespaces(parent)


def read_cuda(path: str | Path, build: Build) -> CudaUnit:
    """Raises `InputError`, with the compiler's message, if the file is plainly not CUDA."""
    unit = CudaUnit(read_file(path), build)
    if unit.errors:
        raise unit.errors[0]
    return unit


class CudaUnit(Unit):
    language = (*_CPP, "-isystem", _EMPTY_FOLDER, "-include", str(STAND_IN))
    converter_type = CudaConverter
    converter: CudaConverter
    parsing = Unit.parsing | _KEEP_GOING

    def _sources(self) -> list[tuple[str, bytes]]:
        return [(self._name, self._as_calls()), *((f"{_EMPTY_FOLDER}/{name}", b"\n") for name in _REPLACED.split())]

    def _as_calls(self) -> bytes:
        """A launch that is made a call instantiates its kernel just as well."""
        data = bytearray(self.file.data)
        for each in self.launches:
            data[each.opening : each.closing + 3] = blanked(bytes(data[each.opening : each.closing + 3]))
        return bytes(data)

    def _file(self, name: str) -> File:
        return File(name, b"\n") if name.startswith(_EMPTY_FOLDER) else super()._file(name)

    @cached_property
    def launches(self) -> list[Launch]:
        return list(launches(self.file))

    @cached_property
    def definitions(self) -> dict[str, Cursor]:
        return self.converter.callees

    @property
    def paths(self) -> list[Path]:
        return [path for path in super().paths if path.exists()]

    # Errors

    @cached_property
    def _faults(self) -> list[tuple[File, int, Diagnostic]]:
        found = []
        for each in self.parsed.diagnostics:
            if each.severity >= Diagnostic.Error:
                places = [each, *(note for note in each.children if note.spelling.startswith("previous"))]
                found += [
                    (self._file(at.location.file.name), at.location.offset, each) for at in places if at.location.file
                ]
        return found

    @cached_property
    def missing(self) -> list[str]:
        """The headers that were not found."""
        texts = (each.spelling for _, _, each in self._faults)
        return list(dict.fromkeys(text.split("'")[1] for text in texts if "' file not found" in text))

    @cached_property
    def errors(self) -> list[InputError]:
        """Those of syntax that no name from a missing header, or from CUDA's own, can have led to."""
        own = [(offset, each) for file, offset, each in self._faults if file is self.file]
        kernels = [self.span(cursor) for cursors in self.kernels.values() for cursor in cursors]
        found = []
        for offset, each in own:
            start = max((span.start for span in self.statements if span.start <= offset), default=0)
            is_first = not any(start <= other < offset for other, _ in own)
            is_sure = not self.missing or any(span.start <= offset <= span.end for span in kernels)
            if each.category_name == "Parse Issue" and is_first and is_sure:
                found.append(InputError(each.spelling, self.file.place(offset)))
        return found

    def check(self, spans: Iterable[Span], names: Iterable[str] = ()) -> None:
        """Raises `Unreadable` if the compiler could not follow some of this text, or a use of these names."""
        for name in names:
            for file, offset, each in self._faults:
                if f"'{name}'" in each.spelling:
                    raise self.doubt(each.spelling, file.place(offset))
        for span in spans:
            for file, offset, each in self._faults:
                if file is span.file and span.start <= offset < span.end:
                    raise self.doubt(each.spelling, file.place(offset))

    def doubt(self, cause: str, place: Place | None) -> Unreadable:
        return Unreadable(cause + (f" (not found: {', '.join(self.missing)})" if self.missing else ""), place)

    # Kernels

    @cached_property
    def declarations(self) -> list[Cursor]:
        """Those of the file itself, at the top or in a namespace."""

        def inside(cursors: Iterable[Cursor]) -> Iterator[Cursor]:
            for cursor in cursors:
                if cursor.kind.is_declaration() and cursor.location.file and cursor.location.file.name == self._name:
                    yield from inside(cursor.get_children()) if cursor.kind in _GROUPS else [cursor]

        return list(inside(self._top))

    @cached_property
    def statements(self) -> list[Span]:
        return list(map(self.span, self.declarations))

    @cached_property
    def kernels(self) -> dict[str, list[Cursor]]:
        """The definitions of each name."""
        found: dict[str, list[Cursor]] = {}
        for cursor in self.declarations:
            if cursor.kind in _FUNCTIONS and cursor.is_definition() and "global" in marks(cursor):
                found.setdefault(cursor.spelling, []).append(cursor)
        return found

    def is_overloaded(self, kernel: Cursor) -> bool:
        """A specialization counts too, and so does a function of that name in another namespace."""
        pending = [each for each in self._top if each.kind.is_declaration() and not each.location.is_in_system_header]
        for each in pending:
            if each.kind in _GROUPS:
                pending += each.get_children()
        functions = (each for each in pending if each.kind in _FUNCTIONS and each.spelling == kernel.spelling)
        return any(each.canonical != kernel.canonical for each in functions)

    def chosen(self, name: str | None) -> str:
        if name is None and len(self.kernels) == 1:
            return next(iter(self.kernels))
        if name is None:
            cause = f"pick a kernel with --kernel: {', '.join(self.kernels)}" if self.kernels else "there is no kernel"
            raise InputError(cause, Place(self.file.name))
        if name not in self.kernels:
            raise InputError(f"there is no kernel {name} here{suggestion(name, self.kernels)}", Place(self.file.name))
        return name

    def instances(self, name: str) -> list[Cursor]:
        """The kernel itself, or those of a template that the file uses."""
        plain = [each for each in self.kernels[name] if each.kind == CursorKind.FUNCTION_DECL]
        return list(dict.fromkeys(plain if plain == self.kernels[name] else [*plain, *self._used(name, ())]))

    def _used(self, name: str, callees: tuple[str, ...]) -> Iterator[Cursor]:
        """A template may be used by the instances of another."""
        for user, span in zip(self.declarations, self.statements):
            if user.spelling not in (name, *callees) and any(token.text == name for token in span.tokens):
                is_open = user.kind == CursorKind.FUNCTION_TEMPLATE
                for each in dict.fromkeys(self._used(user.spelling, (name, *callees))) if is_open else [user]:
                    yield from named_in(each, name)

    def kernel(self, cursor: Cursor) -> Function:
        self.check([self.span(cursor)])
        function = self.function(self.converter.name(cursor))
        check_code(function.body, self.callee)
        return function

    # Text

    @cached_property
    def _own_files(self) -> list[File]:
        """The file and the user's headers."""
        own = (each for each in self._top if each.location.file and not each.location.is_in_system_header)
        return [self.file, *map(self._file, dict.fromkeys(each.location.file.name for each in own))]

    @cached_property
    def words(self) -> set[str]:
        return {word.text for file in self._own_files for token in file.tokens for word in token.words or [token]}

    @cached_property
    def by_architecture(self) -> set[str]:
        """The macros that may differ between the host and the device."""
        names = {"__CUDA_ARCH__"}
        for file in self._own_files:
            for group in file.conditionals:
                if any(word.text in names for line in group for word in line.words):
                    inside = Span(file, group[0].start, group[-1].end).tokens
                    names |= {line.words[1].text for line in inside if line.directive in ("define", "undef")}
        return names

    def is_outside_macros(self, span: Span) -> bool:
        """Whether neither end of it is in the arguments of a macro."""
        uses = ((start, end) for (name, start), end in self._macro_ends.items() if name == self._name)
        return not any(start < edge < end for start, end in uses for edge in (span.start, span.end))
