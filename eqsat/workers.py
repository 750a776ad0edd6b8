"""One function over many items, on any number of cores."""

import os
import signal
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_order(function: Callable[[Item], Result], items: Iterable[Item], jobs: int, chunk: int = 1) -> Iterator[Result]:
    """As `map`. With several jobs, all three must pickle, and the processes end when the iterator does."""
    if jobs <= 1:
        yield from map(function, items)
        return
    from multiprocessing import Pool

    with Pool(jobs, leave_interrupts_to_parent) as pool:
        yield from pool.imap(function, items, chunk)


def leave_interrupts_to_parent() -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # unlike SIG_IGN, a handler does not pass on to a compiler
