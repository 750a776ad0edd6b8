"""The expressions and kernels that a sweep runs on."""

from os import PathLike, fspath
from pathlib import Path

import msgspec

from eqsat.files import is_c
from eqsat.ir.calls import adopted
from eqsat.ir.cost import CostTable
from eqsat.ir.declared import NOTHING_DECLARED, Vocabulary
from eqsat.ir.kernel import Kernel
from eqsat.ir.source import InputError, Place
from eqsat.lang.files import load_kernel
from eqsat.lang.graph import parse_graph
from eqsat.lang.kernel import parse_kernel
from eqsat.lang.rows import Problem, Row, RowFile, locate, parse_row
from eqsat.lang.source import COMMENT, read_text
from eqsat.options import Options
from eqsat.saturate.kernels import cost
from eqsat.sweep.jobs import Input


def split_name(entry: str | PathLike[str]) -> tuple[Path, str | None]:
    """The file and the kernel in `file.py::name`."""
    file, _, kernel = fspath(entry).partition("::")
    return Path(file), kernel or None


def read_inputs(path: Path, kernel: str | None = None, declared: Vocabulary = NOTHING_DECLARED) -> list[Input]:
    """The rows of an expression file, or the kernel of a `.py` or `.json` file. Raises `InputError` for a bad one."""
    text = read_text(path)
    if is_c(path):
        raise InputError("a sweep takes no C: write its kernel with `eqsat opt --emit json`", Place(str(path)))
    if kernel or path.suffix.lower() in (".py", ".json"):
        try:
            name = load_kernel(path, kernel, declared).name
        except InputError as error:
            raise InputError(error.cause.replace("with --kernel", f"as {path.name}::NAME"), error.place) from None
        return [Input(f"{path.name}::{kernel}" if kernel else path.name, text, name)]
    return [_row(path, number, line, declared) for number, line in RowFile(str(path), text)]


def _row(path: Path, number: int, line: str, declared: Vocabulary) -> Input:
    try:
        parse_row(line, declared)
    except InputError as error:
        raise locate(error, str(path), number, line) from None
    row = msgspec.json.decode(line, type=Row)
    name = f"{path.name}:{number}" if row.id is None else str(row.id)
    return Input(name, msgspec.json.encode(msgspec.structs.replace(row, id=None)).decode())


def parse_input(given: Input, declared: Vocabulary = NOTHING_DECLARED) -> Problem | Kernel:
    if given.kernel is None:
        return parse_row(given.text, declared)
    if COMMENT.sub("", given.text).lstrip().startswith("{"):
        return adopted(parse_graph(given.text, given.name), declared)
    return parse_kernel(given.text, given.name, given.kernel, declared)


def price(subject: Problem | Kernel, costs: CostTable) -> int:
    if isinstance(subject, Problem):
        return costs.total([subject.value])
    return cost(subject, Options(costs=costs).settings())
