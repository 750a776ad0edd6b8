"""A back end for tinygrad's CPU device."""

import os
import sys
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from eqsat.ir.machine import host
from eqsat.ir.source import InputError
from eqsat.runtime.compiler import toolchain
from eqsat.system.cache import source_digest
from eqsat.tinygrad.deferred import when_imported
from eqsat.tinygrad.report import Report

__all__ = ["FLOAT", "Report", "disable", "enable"]

FLOAT = "contract,reassociate,functions,zeros"  # what tinygrad itself lets change
_VERSION = "0.14"
_PACKAGES = ("eqsat", "eqsat.codegen", "eqsat.extract", "eqsat.rules")
_OPTIONS: tuple[str, ...] = ("float", "effort", "cpu", "costs", "rules", "without", "trust")
_OPTIONS += ("engine", "rounds", "nodes", "scheduler", "extractor")


def enable(*, graphs: str | os.PathLike[str] | None = None, **options: Any) -> Report:
    """From now on, eqsat compiles the CPU's kernels. Each is also written to the folder `graphs`, if that is given.

    The options are those of `eqsat opt` that say how to optimize. Raises `InputError` for a bad one, for another
    version of tinygrad, and if there is no C compiler.
    """
    _check_version()
    key = [source_digest(_PACKAGES, ("tinygrad", "islpy")), repr(host()), *toolchain(), *_described(options)]
    folder, report = None if graphs is None else _made(Path(graphs)), Report()

    def install() -> None:
        from eqsat.tinygrad import backend, internals

        internals.install(partial(backend.Backend({"float": FLOAT} | options, key, folder).compile_all, report))

    when_imported("tinygrad", install)
    return report


def disable() -> None:
    """From now on, tinygrad compiles. What a `TinyJit` has captured stays as it is."""

    def uninstall() -> None:
        if internals := sys.modules.get("eqsat.tinygrad.internals"):
            internals.install(None)

    when_imported("tinygrad", uninstall)


def _check_version() -> None:
    try:
        found = f"tinygrad {version('tinygrad')}"
    except PackageNotFoundError:
        found = "no tinygrad"
    if not f"{found}.".startswith(f"tinygrad {_VERSION}."):
        remedy = "run `pip install 'eqsat[tinygrad]'`"
        raise InputError(f"eqsat works with the internals of tinygrad {_VERSION}, but {found} is installed: {remedy}")


def _described(options: dict[str, Any]) -> list[str]:
    """For the cache's key: the options, with what their files hold."""
    if not options:
        return []
    from eqsat.options import Options

    for name, value in options.items():
        if name not in _OPTIONS:
            raise InputError(f"the back end has no option {name}: it takes graphs, {', '.join(_OPTIONS)}")
        if callable(value):
            raise InputError(f"{name} cannot be a function here, since the cache could not tell when that changes")
    chosen = Options(target="c", **options)
    settings = chosen.settings()
    described = [repr(sorted(options.items())), repr(chosen.machine), repr(settings.costs)]
    return [*described, *(rule.text for rule in settings.rules.rules)]


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    return folder.absolute()
