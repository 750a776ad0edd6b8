"""A piece of the user's text, its syntax tree, and the places in it."""

import ast
import sys
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from eqsat.ir.source import InputError, Place


def read_text(path: Path) -> str:
    """The text of a file, or of standard input for `-`."""
    try:
        with open(sys.stdin.fileno() if str(path) == "-" else path, encoding="utf-8-sig") as file:
            return file.read()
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

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    def at(self, line: int, column: int) -> Place:
        return Place(self.file, line + self.first_line - 1, column, self.lines[min(line, len(self.lines)) - 1])

    def at_offset(self, offset: int) -> Place:
        return self.at(self.text.count("\n", 0, offset) + 1, offset - self.text.rfind("\n", 0, offset))

    def place(self, node: ast.AST) -> Place:
        line, byte = getattr(node, "lineno", 1), getattr(node, "col_offset", 0)
        return self.at(line, len(self.lines[line - 1].encode()[:byte].decode()) + 1)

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
                return ast.parse(self.text, mode=mode)
        except SyntaxError as error:
            raise InputError(error.msg, self.at(error.lineno or 1, error.offset or 1)) from None
        except ValueError as error:
            raise InputError(str(error), self.at(1, 0)) from None
        except (RecursionError, MemoryError):
            raise InputError("an expression is nested too deeply: split it up", Place(self.file)) from None
