"""JSON Lines, taken as they arrive."""

import codecs
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TypeVar

from eqsat.cli.messages import say
from eqsat.ir.source import InputError, Place
from eqsat.lang.source import COMMENT

Line = tuple[int, str]  # with its number
Result = TypeVar("Result")

_CHUNK = 1 << 22  # bytes
_MOST_ECHOES = 20  # well within what a pipe holds, so that a client need not read our standard error


def name_of(path: Path) -> str:
    return "<stdin>" if str(path) == "-" else str(path)


def arrivals(path: Path) -> Iterator[list[Line]]:
    """Each time, all the whole lines that have come, less blank ones and comments. It waits only if there are none."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")("surrogateescape"), translate=True)
    number, begun = 1, list[str]()
    for data in _chunks(path):
        *lines, rest = (decoder.decode(data, final=not data) + ("" if data else "\n")).split("\n")
        if lines:
            lines[0], begun = "".join([*begun, lines[0]]), []
            if batch := [
                (at, line) for at, line in enumerate(lines, number) if line.strip() and not COMMENT.match(line)
            ]:
                yield batch
            number += len(lines)
        begun.append(rest)


def _chunks(path: Path) -> Iterator[bytes]:
    """The last is empty."""
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            assert isinstance(file, io.BufferedIOBase)
            yield from iter(lambda: file.read1(_CHUNK), b"")
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}", Place(str(path))) from None
    yield b""


def attempt(work: Callable[[str], Result], line: str) -> Result | InputError:
    """Whatever goes wrong with one line, the next is still answered."""
    try:
        line.encode()
    except UnicodeEncodeError:
        return InputError("this is not UTF-8 text: save it as UTF-8")
    try:
        return work(line)
    except InputError as error:
        return error.with_traceback(None)
    except Exception as error:
        return InputError(f"eqsat failed on this, with {error!r}")


def echo_error(error: str, count: int, path: Path) -> None:
    """For a person, beside the line that a program reads. `count` includes this one."""
    if count <= _MOST_ECHOES or path.is_file():
        say(("error: ", "red"), error)
    elif count == _MOST_ECHOES + 1:
        say(("error: ", "red"), "from here on, errors are only in the answers")
