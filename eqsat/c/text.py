"""Source files as text: places, tokens and preprocessor lines. Offsets count bytes, as libclang's do."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from eqsat.ir.source import Place

_TOKEN = re.compile(
    r"""(?P<blank>/\*.*?\*/|//(?:\\[ \t\r]*\n|[^\n])*|\\[ \t\r]*\n|[ \t\r\f\v]+|\A\xef\xbb\xbf)
    |"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\.?\d(?:[eEpP][-+]|[\w.])*|[\w$\x80-\xff]+|\#\#|\.\.\.|.""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
OPENING, CONTINUING = ("if", "ifdef", "ifndef"), ("elif", "elifdef", "elifndef", "else")


class Token(NamedTuple):
    """A whole preprocessor line is one token, `#`, with the rest as its `words`."""

    start: int
    end: int
    text: str
    words: tuple[Token, ...] = ()

    @property
    def directive(self) -> str:
        return self.words[0].text if self.words else ""

    @property
    def is_name(self) -> bool:
        return self.text.isidentifier()


def tokenize(text: str) -> list[Token]:
    tokens: list[Token] = []
    line: list[Token] = []
    for found in _TOKEN.finditer(text + "\n"):
        if found.lastgroup == "blank":
            continue
        if found[0] != "\n":
            line.append(Token(found.start(), found.end(), found[0]))
            continue
        if line and line[0].text == "#":
            line = [Token(line[0].start, found.start(), "#", tuple(line[1:]))]
        tokens += line
        line = []
    return tokens


@dataclass(eq=False)
class File:
    name: str
    data: bytes = field(repr=False)

    @cached_property
    def text(self) -> str:
        """With a character for each byte, and a newline at the end of each line."""
        return re.sub("\r(?!\n)", "\n", self.data.decode("latin-1"))

    @cached_property
    def tokens(self) -> list[Token]:
        return tokenize(self.text)

    @cached_property
    def conditionals(self) -> list[list[Token]]:
        """The lines of each `#if`, down to its `#endif`."""
        groups: list[list[Token]] = []
        open_: list[list[Token]] = []
        for token in self.tokens:
            if token.directive in OPENING:
                open_.append([token])
            elif open_ and token.directive in CONTINUING:
                open_[-1].append(token)
            elif open_ and token.directive == "endif":
                groups.append([*open_.pop(), token])
        return groups

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.text))]

    def position(self, offset: int) -> int:
        """That in `tokens` of the first that starts at the offset or after it."""
        return bisect_left(self.tokens, offset, key=lambda token: token.start)

    def place(self, offset: int) -> Place:
        line = bisect_right(self._line_starts, offset)
        start, end = [*self._line_starts[line - 1 : line + 1], len(self.data)][:2]
        column = len(self.data[start:offset].decode(errors="replace")) + 1
        return Place(self.name, line, column, self.data[start:end].decode(errors="replace").rstrip())


class Span(NamedTuple):
    """What comes from a macro has the span of the macro's use."""

    file: File
    start: int
    end: int

    @property
    def place(self) -> Place:
        return self.file.place(self.start)

    @property
    def tokens(self) -> list[Token]:
        return self.file.tokens[self.file.position(self.start) : self.file.position(self.end)]
