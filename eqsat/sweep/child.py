"""Runs a job in a worker process, so that it can be ended when it passes a limit."""

import os
import time
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from tempfile import gettempdir

import msgspec

from eqsat.expressions import solve
from eqsat.ir.cost import count_divisions
from eqsat.ir.source import InputError
from eqsat.lang.rows import Problem
from eqsat.options import Options
from eqsat.pipeline import optimize
from eqsat.saturate.kernels import divisions
from eqsat.saturate.settings import Settings
from eqsat.saturate.trace import Trace
from eqsat.sweep.inputs import parse_input, price
from eqsat.sweep.jobs import Job, Limits, Outcome, Setup, code_digest
from eqsat.system.pool import Ended, Worker, limit_time

_MOST_SETUPS = 32  # a process keeps an e-graph and a file for each choice of rules, so it is replaced after this many
_code = cache(code_digest)


def run_job(worker: Worker, job: Job, limits: Limits) -> Outcome:
    match worker.run(partial(_run, job, limits.seconds), limits.megabytes):
        case Ended("time"):
            return Outcome("time", f"it needs over {limits.seconds:g} s", limits.seconds, exceeded=limits.seconds)
        case Ended(reason, cause):
            return Outcome(reason, cause, exceeded=limits.megabytes if reason == "memory" else None)
        case outcome, setups:
            if outcome.status != "ok" or setups >= _MOST_SETUPS:
                worker.stop()
            return outcome


def _run(job: Job, seconds: float) -> tuple[Outcome, int]:
    """Its outcome, and how many setups this process has loaded."""
    if job.code != _code():
        raise InputError(
            "a worker's eqsat differs from the one that started this sweep: "
            "install the same eqsat, egglog and highspy everywhere, and do not edit them meanwhile"
        )
    options, settings = _load(msgspec.json.encode(job.setup))
    start = time.thread_time()  # the process's clock moves in ticks while a timer runs on it
    limit_time(seconds)
    try:
        outcome = _measure(job, options, settings)
    except MemoryError:
        raise
    except InputError as error:
        outcome = Outcome("error", str(error).replace(gettempdir() + os.sep, "").partition("\n")[0])
    except Exception as error:  # a fault in eqsat, on one input, is a finding like any other
        outcome = Outcome("error", f"{type(error).__name__}: {error}")
    return replace(outcome, seconds=time.thread_time() - start), _load.cache_info().misses


@lru_cache(maxsize=1)  # by its JSON, since a setup has no hash
def _load(encoded: bytes) -> tuple[Options, Settings]:
    """The rules go in the temporary folder, which is this process's own."""
    setup = msgspec.json.decode(encoded, type=Setup)
    files = [Path(gettempdir(), str(position), f"{rules.name}.rules") for position, rules in enumerate(setup.rules)]
    for file, rules in zip(files, setup.rules):
        file.parent.mkdir(exist_ok=True)
        file.write_text(rules.text, "utf-8")
    options = replace(Options(**vars(setup)), rules=files)
    return options, options.settings()


def _measure(job: Job, options: Options, settings: Settings) -> Outcome:
    subject, trace = parse_input(job.input, settings.rules.declared), Trace() if job.traced else None
    if isinstance(subject, Problem):
        value = solve(subject, replace(settings, trace=trace))
        text, cost, count = subject.show(value), price(Problem(value), job.yardstick), count_divisions([value])
        matched = set()
    else:
        result = optimize(subject, **vars(replace(options, trace=trace)))
        text, cost, count = result.text(), price(result.kernel, job.yardstick), divisions(result.kernel)
        matched = {"row_major"}  # whether it matches or not, subscripts are flattened only if it is there
    outcome = Outcome("ok", text, cost=cost, divisions=count)
    if trace is None:
        return outcome
    return replace(outcome, matched=tuple(sorted(matched | {rule.name for rule in trace.work.matches})))
