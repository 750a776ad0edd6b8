"""C text to a loaded library, by way of the user's C compiler."""

import ctypes
import os
import platform
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from eqsat.ir.machine import features
from eqsat.ir.source import InputError
from eqsat.system.cache import cached

_FLAGS = ("-O3", "-fno-math-errno", "-shared", "-fPIC")
_TUNINGS = (("-march=native",), ("-mcpu=native",), ())  # the first that the compiler takes


def built_library(source: str, *, parallel: bool = True, flags: Sequence[str] = ()) -> Path:
    """Built by `CC`, or else `cc`, for this processor. With `parallel`, it uses OpenMP if the compiler has that."""
    command = compiler()
    threadings = [("-fopenmp",), ()] if parallel and "_OPENMP" in source else [()]
    attempts = [[*command, *_FLAGS, *flags, *tuning, *threading] for tuning in _TUNINGS for threading in threadings]
    return cached("kernels", [source, repr(attempts), *toolchain()], ".so", partial(_build, source, attempts))


def load_library(source: str, *, parallel: bool = True, flags: Sequence[str] = ()) -> ctypes.CDLL:
    library = ctypes.CDLL(str(built_library(source, parallel=parallel, flags=flags)))
    if hasattr(os, "register_at_fork") and hasattr(library, "omp_set_num_threads"):
        # A forked child has none of OpenMP's threads, and would wait for them for ever.
        os.register_at_fork(after_in_child=partial(library.omp_set_num_threads, 1))
    return library


def toolchain() -> list[str]:
    """For a cache's key: which compiler builds, and for which processor."""
    program = Path((command := compiler())[0]).stat()
    return [*command, f"{program.st_size} {program.st_mtime_ns}", _processor()]


def compiler() -> list[str]:
    """The command that runs the C compiler."""
    chosen = command_in("CC")
    for name in chosen[:1] or ("cc", "gcc", "clang"):
        if path := shutil.which(name):
            return [path, *chosen[1:]]
    cause = "running a kernel needs a C compiler"
    if chosen:
        cause = f"CC names {shlex.quote(chosen[0])}, which was not found"
    raise InputError(f"{cause}: install gcc or clang (`apt install gcc`, `xcode-select --install`), or set CC to one")


def command_in(variable: str) -> list[str]:
    """The words of the command in an environment variable, as a shell splits them."""
    text = os.environ.get(variable, "")
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"{variable} is set to {text!r}, which is not a command: {str(error).lower()}") from None


def _build(source: str, attempts: list[list[str]], output: Path) -> None:
    for attempt in attempts:
        command = [*attempt, "-x", "c", "-", "-o", str(output), "-lm"]
        try:
            done = subprocess.run(command, input=source, capture_output=True, encoding="utf-8", errors="replace")
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}: set CC to a C compiler") from None
        if done.returncode == 0 and output.exists():
            return
    raise InputError(f"{attempts[0][0]} could not compile the kernel:\n{done.stderr.strip()}")


def _processor() -> str:
    """What `-march=native` depends on: a home folder may be shared between machines."""
    return " ".join(features()) or f"{platform.node()} {platform.machine()}"
