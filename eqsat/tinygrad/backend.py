"""Takes tinygrad's kernels to built libraries, by way of the cache."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from eqsat.ir.machine import features
from eqsat.ir.source import InputError
from eqsat.runtime.compiler import built_library
from eqsat.system.cache import cached, source_digest
from eqsat.tinygrad.internals import Job
from eqsat.tinygrad.library import on_threads
from eqsat.tinygrad.report import Report

_PACKAGES = ("eqsat", "eqsat.codegen", "eqsat.extract", "eqsat.rules")


@dataclass(frozen=True)
class _Outcome:
    source: str | None = None
    reason: str = ""  # why there is none
    is_new: bool = False


class Backend:
    def __init__(self, options: dict[str, Any], graphs: Path | None, report: Report) -> None:
        self.options, self.graphs, self.report = options, graphs, report
        self.key = [source_digest(_PACKAGES, ("tinygrad",)), repr(sorted(options.items())), *features()]

    def compile_all(self, jobs: list[Job]) -> Iterator[str | None]:
        for job, outcome in zip(jobs, self._outcomes(jobs)):
            if outcome.source is None:
                self.report.refused[outcome.reason] += 1
            else:
                self.report.taken += 1
                self.report.cached += not outcome.is_new
                if self.graphs:
                    _write_graph(job, self.graphs)
            yield outcome.source

    def _outcomes(self, jobs: list[Job]) -> list[_Outcome]:
        if not jobs:
            return []
        optimized = partial(_optimized, self.options, self.key)
        with ThreadPoolExecutor(1) as compiler:  # which runs while the next kernel is optimized
            return list(compiler.map(_built, map(optimized, jobs)))


def _optimized(options: dict[str, Any], key: list[str], job: Job) -> _Outcome:
    is_new = False

    def write(path: Path) -> None:
        from eqsat.pipeline import optimize  # a run that finds all in the cache starts faster without it

        nonlocal is_new
        is_new = True
        result = optimize(job.kernel(), target="c", sequential=() if job.threads > 1 else ("grid",), **options)
        path.write_text(on_threads(result.c(), job.threads), "utf-8")

    try:
        return _Outcome(cached("tinygrad", [*key, job.key], ".c", write).read_text("utf-8"), is_new=is_new)
    except InputError as error:
        return _Outcome(reason=str(error))


def _built(outcome: _Outcome) -> _Outcome:
    try:
        if outcome.source:
            built_library(outcome.source)
    except InputError as error:
        return replace(outcome, source=None, reason=str(error))
    return outcome


def _write_graph(job: Job, folder: Path) -> None:
    from eqsat.lang.graph import show_graph

    Path(folder, f"{job.name}_{job.key[:8]}.json").write_text(show_graph(job.kernel()), "utf-8")
