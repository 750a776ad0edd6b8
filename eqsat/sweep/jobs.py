"""One run of the optimizer, as data. A job holds contents and never paths, so it can run on any machine."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import msgspec

from eqsat.ir.cost import CostTable
from eqsat.ir.declared import Vocabulary
from eqsat.ir.types import FloatMode
from eqsat.options import Target
from eqsat.rules.catalog import EngineName
from eqsat.rules.files import vocabulary
from eqsat.saturate.effort import Effort
from eqsat.system.cache import source_digest

Status = Literal["ok", "time", "memory", "error", "crash"]


@dataclass(frozen=True)
class RuleSet:
    name: str
    text: str


@dataclass(frozen=True)
class Setup:
    """`Options`, with each file read."""

    target: Target
    float: FloatMode
    effort: Effort
    costs: CostTable
    rules: tuple[RuleSet, ...] = ()
    without: tuple[str, ...] = ()
    trust: tuple[str, ...] = ()
    engine: EngineName = "default"

    @property
    def declared(self) -> Vocabulary:
        return vocabulary(rules.text for rules in self.rules if rules.text)

    def leaving_out(self, *names: str) -> "Setup":
        return replace(self, without=tuple(sorted({*self.without, *names})))

    def adding(self, *rules: RuleSet) -> "Setup":
        return replace(self, rules=(*self.rules, *rules))


@dataclass(frozen=True)
class Input:
    name: str
    text: str  # a row, or a kernel's file
    kernel: str | None = None  # its name, unless this is a row


@dataclass(frozen=True)
class Job:
    input: Input
    setup: Setup
    yardstick: CostTable  # prices the result, so that setups with different tables can be compared
    code: str
    traced: bool = False  # whether to note the rules that match, which makes its time too long

    @cached_property
    def key(self) -> str:
        """A digest of all that decides the outcome."""
        parts = self.input.text, self.input.kernel, self.setup, self.yardstick, self.code, self.traced
        return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()[:32]


@dataclass(frozen=True)
class Limits:
    """For each job."""

    seconds: float = 60  # of CPU time
    megabytes: float = 2000  # resident, for the whole process


@dataclass(frozen=True)
class Outcome:
    status: Status
    text: str  # the result, or what went wrong
    seconds: float = 0
    cost: int | None = None
    divisions: int | None = None
    exceeded: float | None = None  # the limit that stopped it
    matched: tuple[str, ...] | None = None  # the rules that matched anything, if it was traced and finished

    def may_use(self, rules: Collection[str]) -> bool:
        """False only if it would be the same without the rules, since none of them matched."""
        return self.matched is None or any(name in rules for name in self.matched)

    def stands(self, limits: Limits) -> bool:
        """Whether there is nothing to gain from running the job again."""
        if self.exceeded is None:
            return self.status != "crash"
        return (limits.seconds if self.status == "time" else limits.megabytes) <= self.exceeded


def code_digest() -> str:
    """Of eqsat's source and rules, and of the versions of the libraries that search."""
    # In a checkout, the last three lie beside the first and not inside it.
    return source_digest(("eqsat", "eqsat.codegen", "eqsat.extract", "eqsat.rules"), ("egglog", "highspy"))
