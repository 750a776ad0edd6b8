"""Runs jobs in child processes, so that one which passes a limit can be ended. Callers are threads, here or in Dask."""

import os
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Lock

import msgspec
import psutil

from eqsat.ir.source import InputError
from eqsat.sweep.jobs import Job, Limits, Outcome, Setup

_POLL_SECONDS = 0.05
_MOST_SETUPS = 32  # a process keeps an e-graph and a file for each choice of rules, so it is replaced after this many


def run_batch(sweep: str, batch: bytes) -> list[Outcome]:
    """The outcomes of some jobs. They come encoded with their limits, or Dask would search them for futures."""
    jobs, limits = msgspec.json.decode(batch, type=tuple[list[Job], Limits])
    return [_pools.setdefault(sweep, _Pool()).run(job, limits) for job in jobs]


def end_sweep(sweep: str) -> None:
    """Ends the sweep's processes on this machine, busy or not, and lets it start no more."""
    _pools.setdefault(sweep, _Pool()).close()


class _Child:
    def __init__(self) -> None:
        self.folder = tempfile.mkdtemp(prefix="eqsat-")
        # In a session of its own, it does not get the terminal's Ctrl-C, and cannot report that as a crash.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "eqsat.sweep.child", self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"TMPDIR": self.folder, "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,
        )
        assert self.process.stdin and self.process.stdout
        self.questions, self.answers = self.process.stdin, self.process.stdout
        self.code: str | None = None
        self.setup: Setup | None = None
        self.setups = 0

    def run(self, job: Job, limits: Limits) -> Outcome:
        self.code = self.code or self.answers.readline().decode().strip()
        if not self.code:
            raise OSError("a process for the jobs could not start")
        if self.code != job.code:
            raise InputError(
                "a worker's eqsat differs from the one that started this sweep: "
                "install the same eqsat, egglog and highspy everywhere, and do not edit them meanwhile"
            )
        self.setup, self.setups = job.setup, self.setups + (job.setup != self.setup)
        with suppress(BrokenPipeError):
            self.questions.write(msgspec.json.encode((job, limits)) + b"\n")
            self.questions.flush()
        if not self._answers_within(limits.megabytes):
            return Outcome("memory", f"it needs over {limits.megabytes:g} MB", exceeded=limits.megabytes)
        if (line := self.answers.readline()).endswith(b"\n"):
            return msgspec.json.decode(line, type=Outcome)
        if self.process.wait() == -signal.SIGPROF:
            return Outcome("time", f"it needs over {limits.seconds:g} s", limits.seconds, exceeded=limits.seconds)
        return Outcome("crash", f"its process ended with status {self.process.returncode}")

    def _answers_within(self, megabytes: float) -> bool:
        with selectors.DefaultSelector() as selector, suppress(psutil.NoSuchProcess):
            selector.register(self.answers, selectors.EVENT_READ)
            answered = False
            while not answered:
                answered = bool(selector.select(_POLL_SECONDS))
                if psutil.Process(self.process.pid).memory_info().rss > megabytes * 1e6:
                    return False
        return True

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def close(self) -> None:
        """Only for the thread that is using the pipes, if any is."""
        self.kill()
        self.answers.close()
        with suppress(BrokenPipeError):
            self.questions.close()


@dataclass
class _Pool:
    """As many children as there are jobs at once."""

    idle: list[_Child] = field(default_factory=list)
    busy: set[_Child] = field(default_factory=set)
    closed: bool = False
    lock: Lock = field(default_factory=Lock)

    def run(self, job: Job, limits: Limits, fresh: bool = False) -> Outcome:
        with self.lock:
            if self.closed:
                raise CancelledError
            child = self.idle.pop() if self.idle and not fresh else _Child()
            self.busy.add(child)
        used, outcome = child.setups > 0, None
        try:
            outcome = child.run(job, limits)
        finally:
            self._release(child, sound=outcome is not None and outcome.status == "ok")
        # Earlier jobs may have taken the memory, and an idle child may have left. Neither is this job's fault.
        return self.run(job, limits, fresh=True) if used and outcome.status in ("memory", "crash") else outcome

    def _release(self, child: _Child, sound: bool) -> None:
        with self.lock:
            self.busy.remove(child)
            if sound and child.setups < _MOST_SETUPS and not self.closed:
                self.idle.append(child)
            else:
                child.close()

    def close(self) -> None:
        with self.lock:
            self.closed = True
            for child in self.busy:
                child.kill()
            while self.idle:
                self.idle.pop().close()


_pools: dict[str, _Pool] = {}  # by sweep
