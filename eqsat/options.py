"""The options that every interface shares."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Literal, TypedDict

from eqsat.codegen.targets import COSTS
from eqsat.ir.source import InputError
from eqsat.ir.types import FLOAT_MODES, FloatMode
from eqsat.rules.catalog import load_rules, select_rules
from eqsat.saturate.export import EGraphs
from eqsat.saturate.settings import EFFORTS, EffortName, Settings

Target = Literal["portable", "c", "cuda"]


class Keywords(TypedDict, total=False):
    """`Options`, as the keywords of a function."""

    target: Target
    float: FloatMode
    effort: EffortName
    rules: Iterable[str | PathLike[str]]
    without: Iterable[str]
    trust: Iterable[str]
    egraphs: EGraphs | None


@dataclass(frozen=True)
class Options:
    target: Target = "portable"  # whose costs count
    float: FloatMode = "contract"
    effort: EffortName = "default"
    rules: Iterable[str | PathLike[str]] = ()  # files of rules to add
    without: Iterable[str] = ()  # rules, rule sets and loop passes to leave out
    trust: Iterable[str] = ()  # added rules that may run though the prover cannot decide them
    egraphs: EGraphs | None = None  # collects the saturated e-graphs

    @property
    def left_out(self) -> tuple[str, ...]:
        return tuple(map(str, _several(self.without)))

    def settings(self) -> Settings:
        """Reads and proves the added rules."""
        for name, known in (("target", COSTS), ("float", FLOAT_MODES), ("effort", EFFORTS)):
            if getattr(self, name) not in known:
                raise InputError(f"{name} must be one of {', '.join(known)}, not {getattr(self, name)!r}")
        extra = tuple(rule for path in _several(self.rules) for rule in load_rules(Path(path)))
        selection = select_rules(extra, self.left_out, _passes)
        if added := [rule for rule in extra if rule in selection.rules]:
            from eqsat.rules.prover.admit import admit

            admit(added, trust := set(map(str, _several(self.trust))))
            selection = replace(selection, trusted=frozenset(rule for rule in added if rule.name in trust))
        return Settings(selection, self.float, COSTS[self.target], EFFORTS[self.effort], self.egraphs)


def _passes() -> list[str]:
    from eqsat.approximate import STEPS
    from eqsat.loops.schedule import PASSES

    return ["loops", *PASSES, *STEPS]


def _several(items: Iterable[str | PathLike[str]]) -> list[str | PathLike[str]]:
    return [items] if isinstance(items, str | PathLike) else list(items)
