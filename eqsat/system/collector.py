"""Saturation and extraction make millions of objects that live to the end. Looking for garbage there finds none."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def collect_seldom() -> None:
    """For a process that is eqsat's own. By default the collector takes a fifth of its time."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # which spares the last collection
