"""The commands that look inside one run."""

from collections.abc import Callable

from eqsat.cli.explain import explain

COMMANDS: list[Callable[..., None]] = [explain]
