"""Kernels from files, in either format."""

from pathlib import Path

from eqsat.ir.declared import NOTHING_DECLARED, Vocabulary
from eqsat.ir.kernel import Kernel
from eqsat.ir.source import InputError, Place
from eqsat.lang.graph import parse_graph
from eqsat.lang.kernel import parse_kernel
from eqsat.lang.source import COMMENT, read_text


def load_kernel(path: str | Path, name: str | None = None, declared: Vocabulary = NOTHING_DECLARED) -> Kernel:
    """The kernel in a `.py` file or a `.json` graph, or on standard input for `-`. `name` picks one of several."""
    text, file = read_text(Path(path)), "<stdin>" if str(path) == "-" else str(path)
    if not (file.lower().endswith(".json") or COMMENT.sub("", text).lstrip().startswith("{")):
        return parse_kernel(text, file, name, declared)
    kernel = parse_graph(text, file)
    if name not in (None, kernel.name):
        raise InputError(f"there is no kernel {name} here, only {kernel.name}", Place(file))
    return kernel
