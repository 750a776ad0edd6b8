"""Kernels from files, in any format."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from eqsat.ir.calls import adopted
from eqsat.ir.kernel import Kernel
from eqsat.ir.source import InputError, Place
from eqsat.lang import files, kernel
from eqsat.rules.files import Given, vocabulary


def is_c(path: str | Path) -> bool:
    return Path(path).suffix == ".c"


def is_cuda(path: str | Path) -> bool:
    return Path(path).suffix in (".cu", ".cuh")


def load_kernel(
    path: str | Path,
    name: str | None = None,
    *,
    includes: Sequence[str | PathLike[str]] = (),
    defines: Sequence[str] = (),
    rules: Given | Iterable[Given] = (),
) -> Kernel:
    """The kernel in a `.py` file, a `.json` graph or a C or CUDA file, or on standard input for `-`.

    `name` picks one of several. `includes` and `defines` are what a C compiler's `-I` and `-D` would be given.
    The kernel may use what the files of `rules` declare.
    """
    if is_c(path):
        from eqsat.c.choice import one_kernel
        from eqsat.c.unit import Build, read_unit

        return one_kernel(read_unit(path, Build(tuple(includes), tuple(defines))), name)
    if is_cuda(path):
        from eqsat.c.cuda.kernels import instance, read_kernel
        from eqsat.c.unit import Build

        return read_kernel(*instance(path, Build(tuple(includes), tuple(defines)), name)).kernel
    if includes or defines:
        raise InputError("-I and -D are for C and CUDA files", Place("<stdin>" if str(path) == "-" else str(path)))
    declared = vocabulary(rules)
    return adopted(files.load_kernel(path, name, declared), declared)


def parse_kernel(
    text: str, file: str = "<kernel>", name: str | None = None, *, rules: Given | Iterable[Given] = ()
) -> Kernel:
    """The kernel in a module's text. `name` picks one of several. It may use what the files of `rules` declare."""
    return kernel.parse_kernel(text, file, name, vocabulary(rules))
