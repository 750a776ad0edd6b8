"""egglog, with all that differs between versions 13.2 and 14."""

import sys
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

_NAME = "egglog.bindings"


@cache
def _extension() -> Any:
    """The native module alone: the package around it takes ten times as long to import."""
    if _NAME not in sys.modules:
        package = find_spec("egglog")
        spec = package and PathFinder.find_spec(_NAME, package.submodule_search_locations)
        if spec is None or spec.loader is None:
            raise ModuleNotFoundError(_NAME)
        sys.modules[_NAME] = module = module_from_spec(spec)
        spec.loader.exec_module(module)
    return sys.modules[_NAME]


class Egglog:
    """One e-graph, driven by program text."""

    def __init__(self) -> None:
        constructor = _extension().EGraph
        # Version 14 would plan each query as a tree of joins, which costs more than it saves on patterns this small.
        self._graph = constructor(no_decomp=True) if hasattr(constructor, "no_decomp") else constructor()
        if hasattr(self._graph, "set_num_threads"):
            self._graph.set_num_threads(1)
        self._parsed: dict[str, list[Any]] = {}

    def define(self, program: str) -> None:
        self._graph.run_program(*self._graph.parse_program(program))

    def run(self, program: str) -> list[Any]:
        """The outputs of a program that will be run again."""
        if program not in self._parsed:
            self._parsed[program] = self._graph.parse_program(program)
        outputs: list[Any] = self._graph.run_program(*self._parsed[program])
        return outputs


def rule_seconds(outputs: list[Any]) -> Iterator[tuple[str, float]]:
    """Each rule's name, and the time that the schedules of a program spent on it."""
    for output in outputs:
        if isinstance(output, _extension().RunScheduleOutput):
            for name, time in output.report.search_and_apply_time_per_rule.items():
                yield name, time.total_seconds()
