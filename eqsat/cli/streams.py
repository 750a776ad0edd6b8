"""Where a command's result goes."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from eqsat.ir.source import InputError, Place

if TYPE_CHECKING:
    from eqsat.saturate.export import EGraphs

Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write the result to this file.")]


@contextmanager
def exporting(path: Path | None, inputs: Iterable[Path]) -> Iterator["EGraphs | None"]:
    """Where saturated e-graphs are to be collected, if they are wanted in a file."""
    if path is None:
        yield None
        return
    from eqsat.saturate.export import EGraphs

    yield (egraphs := EGraphs())
    with result_stream(path, inputs) as stream:
        stream.write(egraphs.json())


@contextmanager
def result_stream(path: Path | None, inputs: Iterable[Path] = ()) -> Iterator[TextIO]:
    """Standard output, or a file that replaces `path` only once the whole result is in it."""
    if path is None or str(path) == "-":
        yield sys.stdout
        sys.stdout.flush()  # so that the summary comes after it
        return
    if path.is_file() and any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError("this is also an input: give -o another name", Place(str(path)))
    special = path.exists() and not path.is_file()  # such as /dev/null, which must not be replaced
    final = path if special else path.resolve()
    draft = final if special else final.with_name(f".{final.name}.{os.getpid()}.part")
    try:
        with draft.open("w", encoding="utf-8", newline="\n") as file:
            yield file
        if not special:
            draft.replace(final)
    except OSError as error:
        raise InputError(f"cannot write it: {error.strerror}", Place(str(path))) from None
    finally:
        if not special:
            draft.unlink(missing_ok=True)
