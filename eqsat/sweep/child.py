"""The process in which jobs run: a job on each line of standard input, and its outcome on a line of standard output."""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import NoReturn

import msgspec

from eqsat.ir.cost import count_divisions
from eqsat.ir.source import InputError
from eqsat.lang.rows import Problem
from eqsat.options import Options
from eqsat.pipeline import optimize, solve
from eqsat.saturate.kernels import divisions
from eqsat.saturate.settings import Settings
from eqsat.saturate.trace import Trace
from eqsat.sweep.inputs import parse_input, price
from eqsat.sweep.jobs import Job, Limits, Outcome, Setup, code_digest

_IDLE_SECONDS = 60  # a cluster's worker outlives a sweep that was killed, and would keep this process for ever


def serve(folder: Path) -> NoReturn:
    """The first line out is the digest of this eqsat. `folder` is this process's own."""
    lines: SimpleQueue[bytes] = SimpleQueue()

    def leave() -> NoReturn:
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    def listen() -> None:
        """The input ends if the parent dies, even in the middle of a job."""
        for line in sys.stdin.buffer:
            lines.put(line)
        leave()

    Thread(target=listen, daemon=True).start()
    answers = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8")
    os.dup2(2, 1)  # so that nothing that a library prints is taken for an answer
    setup = None
    with suppress(Empty, BrokenPipeError):
        print(code_digest(), file=answers)
        while True:
            job, limits = msgspec.json.decode(lines.get(timeout=_IDLE_SECONDS), type=tuple[Job, Limits])
            if job.setup != setup:
                setup, options = job.setup, _options(job.setup, folder)
                settings = options.settings()
            print(msgspec.json.encode(_run(job, options, settings, limits)).decode(), file=answers)
    leave()


def _options(setup: Setup, folder: Path) -> Options:
    files = [folder / str(position) / f"{rules.name}.rules" for position, rules in enumerate(setup.rules)]
    for file, rules in zip(files, setup.rules):
        file.parent.mkdir(exist_ok=True)
        file.write_text(rules.text, "utf-8")
    return replace(Options(**vars(setup)), rules=files)


def _run(job: Job, options: Options, settings: Settings, limits: Limits) -> Outcome:
    start = time.thread_time()  # the process's clock moves in ticks while a timer runs on it
    signal.setitimer(signal.ITIMER_PROF, limits.seconds)  # its signal ends the process, even inside native code
    try:
        outcome = _measure(job, options, settings)
    except MemoryError:
        outcome = Outcome("crash", "the machine ran out of memory")
    except InputError as error:
        outcome = Outcome("error", str(error).replace(sys.argv[1] + os.sep, "").partition("\n")[0])
    except Exception as error:  # a fault in eqsat, on one input, is a finding like any other
        outcome = Outcome("error", f"{type(error).__name__}: {error}")
    signal.setitimer(signal.ITIMER_PROF, 0)
    return replace(outcome, seconds=time.thread_time() - start)


def _measure(job: Job, options: Options, settings: Settings) -> Outcome:
    subject, trace = parse_input(job.input), Trace() if job.traced else None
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


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
