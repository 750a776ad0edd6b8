"""Runs the solver in a process of its own, the only way to stop it at once: HiGHS can overrun its time limit."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import IO, Any

from eqsat.extract.budget import Budget
from eqsat.extract.problem import Choice, Problem, Solution
from eqsat.extract.search import Search

# A solver that has just closed the gap needs a moment to say that it is done, and is then worth keeping.
_GRACE_SECONDS = 0.02


@dataclass(frozen=True)
class Request:
    """The state of a search, and how many branches the solver may try."""

    core: Problem
    guess: Choice
    best: Solution
    branches: int | None


@dataclass(frozen=True)
class Progress:
    best: Solution
    bound: float


class Solver:
    """The process starts with the first request, and ends with `close` or with this process."""

    def __init__(self) -> None:
        self.busy = False
        self._process: subprocess.Popen[bytes] | None = None
        self._replies: SimpleQueue[Progress | None] = SimpleQueue()

    def submit(self, search: Search, branches: int | None) -> None:
        """Starts on `search`, giving up any earlier one."""
        self.receive(_GRACE_SECONDS)
        if self.busy or (self._process and self._process.poll() is not None):
            self.close()
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"import {__name__} as solver; solver.serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "OMP_NUM_THREADS": "1"},
                start_new_session=True,  # Ctrl-C is for the parent to handle
            )
            self._replies = SimpleQueue()
            threading.Thread(target=_relay, args=(self._process.stdout, self._replies), daemon=True).start()
        assert self._process.stdin
        self.busy = True
        with contextlib.suppress(BrokenPipeError):  # a process that has died counts as one that has finished
            _send(Request(search.core, search.guess, search.best, branches), self._process.stdin)

    def receive(self, seconds: float | None) -> list[Progress]:
        """The replies until the solver is done, or has been silent for that long."""
        replies = []
        with contextlib.suppress(Empty):
            while self.busy:
                if reply := self._replies.get(timeout=seconds):
                    replies.append(reply)
                else:
                    self.busy = False
        return replies

    def close(self) -> None:
        process, self._process, self.busy = self._process, None, False
        if process and process.stdin:
            process.kill()
            process.wait()
            with contextlib.suppress(BrokenPipeError):
                process.stdin.close()


def serve() -> None:
    """The solver's process: answers requests until its input ends, even in the middle of one."""
    requests: SimpleQueue[Request | None] = SimpleQueue()
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # anything that HiGHS prints must not be taken for a reply

    def listen() -> None:
        _relay(sys.stdin.buffer, requests)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    with contextlib.suppress(BrokenPipeError):
        while request := requests.get():
            _answer(request, replies)
    os._exit(0)


def _answer(request: Request, replies: IO[bytes]) -> None:
    from eqsat.extract.ilp import solve

    search = Search(request.core, Budget(), request.best)
    search.guess = request.guess
    solve(search, request.branches, lambda: _send(Progress(search.best, search.bound), replies))
    _send(None, replies)


def _send(message: Request | Progress | None, stream: IO[bytes]) -> None:
    pickle.dump(message, stream)
    stream.flush()


def _relay(stream: IO[bytes], messages: SimpleQueue[Any]) -> None:
    """Passes on each message in `stream`, and None at its end."""
    with stream, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            messages.put(pickle.load(stream))
    messages.put(None)
