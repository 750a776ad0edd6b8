"""A kernel's C code, as a function that tinygrad can call."""

import ctypes
import os
from collections.abc import Callable
from functools import partial

from eqsat.runtime.compiler import built_library

_PARALLEL = "#pragma omp parallel for"
_THREADS = "eqsat_threads"


def on_threads(source: str, threads: int) -> str:
    """OpenMP's own setting belongs to the whole process, so the code holds its count of threads in a variable."""
    if _PARALLEL not in source:
        return source
    return f"int {_THREADS} = {threads};\n" + source.replace(_PARALLEL, f"{_PARALLEL} num_threads({_THREADS})")


def entry_point(source: str, name: str) -> tuple[Callable[..., None], int]:
    """The function, and its address."""
    library = ctypes.CDLL(str(built_library(source)))
    if _PARALLEL in source:  # a forked child has none of OpenMP's threads, and would wait for them for ever
        os.register_at_fork(after_in_child=partial(setattr, ctypes.c_int.in_dll(library, _THREADS), "value", 1))
    function = library[name]
    function.restype = None
    return function, ctypes.cast(function, ctypes.c_void_p).value or 0
