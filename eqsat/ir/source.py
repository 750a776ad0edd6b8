"""Places in the user's files, and the error that names one."""

from dataclasses import dataclass

_SHOWN_WIDTH = 100


@dataclass(frozen=True)
class Place:
    """A line and column, both counted from 1, with the text of that line."""

    file: str
    line: int = 0
    column: int = 0
    text: str = ""

    def __str__(self) -> str:
        return ":".join([self.file, *(str(number) for number in (self.line, self.column) if number)])

    def excerpt(self) -> str:
        """The line, or the part of a long one around the column, with a caret below it."""
        start = max(0, self.column - _SHOWN_WIDTH * 2 // 3) if len(self.text) > _SHOWN_WIDTH else 0
        shown = self.text[start : start + _SHOWN_WIDTH].replace("\t", " ").rstrip()
        return f"    {shown}\n    {' ' * (self.column - 1 - start)}^"


class InputError(ValueError):
    """Something that the user gave us is wrong. The message says where and why."""

    def __init__(self, cause: str, place: Place | None = None) -> None:
        super().__init__(cause, place)
        self.cause = cause
        self.place = place

    def __str__(self) -> str:
        if self.place is None:
            return self.cause
        headline = f"{self.place}: {self.cause}"
        return f"{headline}\n{self.place.excerpt()}" if self.place.text else headline
