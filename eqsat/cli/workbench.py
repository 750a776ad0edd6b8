"""The commands that look inside one run."""

from collections.abc import Callable

from eqsat.cli.explain import explain
from eqsat.cli.view import view

COMMANDS: list[Callable[..., None]] = [explain, view]
