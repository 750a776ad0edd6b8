"""A piece of the user's text, its syntax tree, and the places in it."""

import ast
import re
import sys
import warnings
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from eqsat.ir.declared import NOTHING_DECLARED, Vocabulary
from eqsat.ir.source import InputError, Place
from eqsat.lang.long_sums import parse_in_groups

COMMENT = re.compile(r"^[ \t]*(#|//).*", re.MULTILINE)  # in JSON, where no string spans lines


def read_text(path: Path) -> str:
    """The text of a file, or of standard input for `-`."""
    try:
        data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
        return re.sub("\r\n?", "\n", data.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", Place(str(path))) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError("this is not UTF-8 text: save it as UTF-8", Place(str(path), line)) from None


@dataclass(frozen=True)
class Source:
    text: str
    file: str = "<input>"
    first_line: int = 1  # where the text starts in the file
    declared: Vocabulary = NOTHING_DECLARED  # what it may name besides the language's own

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return list(accumulate((len(line) + 1 for line in self.lines[:-1]), initial=0))

    def declaring(self, declared: Vocabulary) -> "Source":
        """The same text, which is not split into lines again."""
        other = replace(self, declared=declared)
        vars(other).update(lines=self.lines, _line_starts=self._line_starts)
        return other

    def at(self, line: int, column: int) -> Place:
        return Place(self.file, line + self.first_line - 1, column, self.lines[min(line, len(self.lines)) - 1])

    def at_offset(self, offset: int) -> Place:
        line = bisect_right(self._line_starts, offset)
        return self.at(line, offset - self._line_starts[line - 1] + 1)

    def place(self, node: ast.AST) -> Place:
        line, byte = getattr(node, "lineno", 1), getattr(node, "col_offset", 0)
        text = self.lines[min(line, len(self.lines)) - 1]
        return self.at(line, (byte if text.isascii() else len(text.encode()[:byte].decode(errors="ignore"))) + 1)

    def error(self, node: ast.AST, cause: str) -> InputError:
        return InputError(cause, self.place(node))

    def module(self) -> list[ast.stmt]:
        tree = self._parse("exec")
        assert isinstance(tree, ast.Module)
        return tree.body

    def expression(self) -> ast.expr:
        tree = self._parse("eval")
        assert isinstance(tree, ast.Expression)
        return tree.body

    def _parse(self, mode: str) -> ast.AST:
        try:
            with warnings.catch_warnings(action="ignore"):
                try:
                    return ast.parse(self.text, mode=mode)
                except RecursionError:
                    return parse_in_groups(self.text, mode)
        except SyntaxError as error:
            raise InputError(error.msg, self.at(error.lineno or 1, error.offset or 1)) from None
        except ValueError as error:
            raise InputError(str(error), self.at(1, 0)) from None
        except (RecursionError, MemoryError):
            raise InputError("an expression is nested too deeply: split it up", Place(self.file)) from None
