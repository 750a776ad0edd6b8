"""The commands that look inside one run."""

from collections.abc import Callable

COMMANDS: list[Callable[..., None]] = []
