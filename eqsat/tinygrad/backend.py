"""Takes tinygrad's kernels to built libraries, by way of the cache."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from eqsat.ir.source import InputError
from eqsat.runtime.compiler import built_library, toolchain
from eqsat.system.cache import cached, in_cache
from eqsat.system.collector import collector_paused
from eqsat.tinygrad import internals
from eqsat.tinygrad.internals import Job
from eqsat.tinygrad.library import on_threads
from eqsat.tinygrad.report import Report

_KIND, _SUFFIX = "tinygrad", ".c"
_FEW = 8  # kernels, which are optimized in about the time that workers take to start


@dataclass(frozen=True)
class _Refusal:
    reason: str


@dataclass(frozen=True)
class Backend:
    options: Mapping[str, Any]
    key: Sequence[str]  # all but the kernel that decides its code
    graphs: Path | None

    def compile_all(self, report: Report, jobs: list[Job]) -> list[str | None]:
        """The C for each kernel that eqsat takes. Its library is then in the cache."""
        new = [job for job in jobs if not in_cache(_KIND, [*self.key, job.key], _SUFFIX)]
        outcomes = dict(zip(new, self._compile_new(new)))
        sources: list[str | None] = []
        for job in jobs:
            outcome = outcomes.get(job) or self._compile(job)
            if isinstance(outcome, _Refusal):
                report.refused[outcome.reason] += 1
                sources.append(None)
                continue
            report.taken += 1
            report.cached += job not in outcomes
            sources.append(outcome)
            if self.graphs:
                _write_graph(job, self.graphs)
        return sources

    def _compile_new(self, jobs: list[Job]) -> list[str | _Refusal]:
        """On no more cores than tinygrad would use: this one, and one for each of its workers."""
        if len(jobs) < 2 or not internals.workers():
            return list(map(self._compile, jobs))
        if len(jobs) > _FEW and internals.workers() > 1:
            return internals.in_workers(self._compile, jobs)
        with ThreadPoolExecutor(internals.workers()) as compilers:  # which run while the next kernel is optimized
            return list(compilers.map(_built, map(self._optimized, jobs)))

    def _compile(self, job: Job) -> str | _Refusal:
        return _built(self._optimized(job))

    def _optimized(self, job: Job) -> str | _Refusal:
        def write(path: Path) -> None:
            path.write_text(_c_for(job, self.options), "utf-8")

        try:
            return cached(_KIND, [*self.key, job.key], _SUFFIX, write).read_text("utf-8")
        except InputError as error:
            return _Refusal(str(error))
        except Exception as error:  # a fault of eqsat's need not stop a model that tinygrad can run
            return _Refusal(f"eqsat failed on {job.name} with {error!r}")


def _c_for(job: Job, options: Mapping[str, Any]) -> str:
    from eqsat.codegen.c import render_c  # a run that finds all in the cache starts faster without these
    from eqsat.codegen.simd.helpers import available
    from eqsat.pipeline import optimize
    from eqsat.saturate.analysis.oracle import RangeOracle

    result = optimize(job.kernel(), target="c", sequential=() if job.threads > 1 else ("grid",), **options)
    mode, machine = result.settings.mode, None if "loops" in result.context.left_out else result.context.machine
    is_portable = machine is not None and not _holds(available(machine.vector_bytes), *toolchain())
    with collector_paused():
        return on_threads(render_c(result.kernel, RangeOracle(), mode, machine, is_portable=is_portable), job.threads)


@cache
def _holds(test: str, *_key: str) -> bool:
    """Whether a test of the preprocessor's holds in the C compiler."""
    return isinstance(_built(f"#if !({test})\n#error\n#endif\n"), str)


def _built(source: str | _Refusal) -> str | _Refusal:
    try:
        if isinstance(source, str):
            built_library(source)
    except InputError as error:
        return _Refusal(str(error))
    return source


def _write_graph(job: Job, folder: Path) -> None:
    from eqsat.lang.graph import show_graph

    Path(folder, f"{job.name}_{job.key[:8]}.json").write_text(show_graph(job.kernel()), "utf-8")
