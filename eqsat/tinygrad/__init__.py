"""A back end for tinygrad's CPU device."""

from os import PathLike
from pathlib import Path
from typing import Any

from eqsat.tinygrad.report import Report

__all__ = ["Report", "disable", "enable"]


def enable(*, graphs: str | PathLike[str] | None = None, **options: Any) -> Report:
    """From now on, eqsat compiles the CPU's kernels. Each is also written to the folder `graphs`, if that is given."""
    from eqsat.tinygrad import internals
    from eqsat.tinygrad.backend import Backend

    folder = None if graphs is None else Path(graphs).absolute()
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    internals.install(Backend(options, folder, report := Report()).compile_all)
    return report


def disable() -> None:
    """From now on, tinygrad compiles. What a `TinyJit` has captured stays as it is."""
    from eqsat.tinygrad import internals

    internals.install(None)
