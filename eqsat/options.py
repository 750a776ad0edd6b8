"""The options that every interface shares."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar, get_args

from eqsat.codegen.costs import COSTS
from eqsat.ir.cost import CostTable, FunctionCosts, PriceFunction
from eqsat.ir.declared import NOTHING_DECLARED, Vocabulary
from eqsat.ir.freedoms import check_mode, includes
from eqsat.ir.kernel import Watcher
from eqsat.ir.machine import Machine, MachineName, machine_named
from eqsat.ir.source import InputError
from eqsat.ir.types import FloatMode
from eqsat.rules.catalog import ALL, EngineName, Selection, cancellation_rules, select_rules
from eqsat.saturate.effort import EFFORTS, Effort, EffortName, Extractor, Scheduler
from eqsat.saturate.export import EGraphs
from eqsat.saturate.plain.custom import Analysis
from eqsat.saturate.settings import Settings
from eqsat.saturate.trace import Trace

if TYPE_CHECKING:
    from eqsat.rules.files import RuleFile

Target = Literal["portable", "c", "cuda"]
Objective = Literal["cost", "accuracy"]
Level = Literal["grid", "threads"]
Name = TypeVar("Name", bound=str)
Costs = str | PathLike[str] | Mapping[str, Any] | PriceFunction | CostTable | None
TREE_SIZE = "size"  # in place of a file of costs
MOST_BUDGET = 10**9


class Keywords(TypedDict, total=False):
    """`Options`, as the keywords of a function."""

    target: Target
    cpu: MachineName | Machine
    float: FloatMode
    effort: EffortName | Effort
    costs: Costs
    sequential: Iterable[Level]
    rules: Iterable[str | PathLike[str]]
    without: Iterable[str]
    trust: Iterable[str]
    egraphs: EGraphs | None
    trace: Trace | None
    watch: Watcher | None
    engine: EngineName
    rounds: int | None
    nodes: int | None
    scheduler: Scheduler | None
    extractor: Extractor | None
    analyses: Iterable[Analysis[Any]]
    objective: Objective


@dataclass(frozen=True)
class Options:
    target: Target = "portable"  # whose costs count
    float: FloatMode = "contract"
    effort: EffortName | Effort = "default"
    costs: Costs = None  # a table, `size`, or a file, a mapping or a function that changes the target's table
    sequential: Iterable[Level] = ()  # the levels that become plain loops
    rules: Iterable[str | PathLike[str]] = ()  # rules to add, each a file or the text of one
    without: Iterable[str] = ()  # rules, rule sets and loop passes to leave out
    trust: Iterable[str] = ()  # added rules that may run though the prover cannot decide them
    egraphs: EGraphs | None = None  # collects the saturated e-graphs
    trace: Trace | None = None  # records what saturation does, for `eqsat.explain`
    watch: Watcher | None = None  # is called with each stage's name, and the kernel after it
    cpu: MachineName | Machine = "host"  # what C is made fast for
    engine: EngineName = "default"
    rounds: int | None = None  # these four replace the effort's own
    nodes: int | None = None
    scheduler: Scheduler | None = None
    extractor: Extractor | None = None
    analyses: Iterable[Analysis[Any]] = ()  # further ways to establish guards
    objective: Objective = "cost"

    @property
    def left_out(self) -> tuple[str, ...]:
        return tuple(map(str, _several(self.without)))

    @property
    def stages_left_out(self) -> Collection[str]:
        return _passes() if self.engine == "plain" and ALL in self.left_out else self.left_out

    @property
    def rule_sources(self) -> list[str | PathLike[str]]:
        return _several(self.rules)

    @property
    def rule_files(self) -> list["RuleFile"]:
        """With only those of other projects' rules that may run."""
        if not self.rule_sources:  # most runs start faster without the reader
            return []
        from eqsat.rules.files import load_files

        files = load_files(self.rule_sources)
        if not any(file.imports for file in files):
            return files
        from eqsat.rules.foreign.runnable import runnable

        return [runnable(file, frozenset(map(str, _several(self.trust)))) if file.imports else file for file in files]

    @property
    def declared(self) -> Vocabulary:
        """The operations and types of the added rules' files."""
        if not self.rule_sources:
            return NOTHING_DECLARED
        from eqsat.rules.files import vocabulary

        return vocabulary(self.rule_sources)

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(map(str, _several(self.sequential)))

    @property
    def machine(self) -> Machine:
        if isinstance(self.cpu, Machine):
            return self.cpu
        return machine_named(_check("cpu", self.cpu, get_args(MachineName)))

    def settings(self) -> Settings:
        """Reads and proves the added rules."""
        _check("target", self.target, COSTS)
        check_mode(self.float)
        if _check("objective", self.objective, get_args(Objective)) == "accuracy" and not includes(self.float, "fast"):
            raise InputError("the objective accuracy rewrites floats as real numbers, so it needs --float fast")
        for level in self.levels:
            _check("sequential", level, get_args(Level))
        _check("engine", self.engine, get_args(EngineName))
        analyses = (self.analyses,) if isinstance(self.analyses, Analysis) else tuple(self.analyses)
        if self.engine != "plain" and self.scheduler:
            raise InputError("a scheduler needs --engine plain: the default engine tries every rule on each new term")
        if self.engine != "plain" and analyses:
            raise InputError('an analysis needs engine="plain", whose nodes are operations and not whole sums')
        costs = self.cost_table
        effort, selection = self._effort(costs), self._selection()
        for analysis in analyses:
            analysis.check_is_used(selection.rules)
        accuracy = cancellation_rules(self.left_out) if self.objective == "accuracy" else None
        return Settings(selection, self.float, costs, effort, self.egraphs, self.trace, analyses, accuracy)

    @property
    def cost_table(self) -> CostTable:
        given, base = self.costs, COSTS[self.target]
        if not given:
            return base
        if isinstance(given, CostTable):
            return given
        if given == TREE_SIZE:
            return replace(base, tree_size=True)
        if callable(given):
            return FunctionCosts(**{each.name: getattr(base, each.name) for each in fields(base)}, function=given)
        from eqsat.lang.costs import load_costs

        return load_costs(given if isinstance(given, Mapping) else Path(given), base, self.declared.ops)

    def _effort(self, costs: CostTable) -> Effort:
        effort = self.effort if isinstance(self.effort, Effort) else EFFORTS[_check("effort", self.effort, EFFORTS)]
        changes: dict[str, Any] = {}
        for name, budget in ("rounds", self.rounds), ("nodes", self.nodes):
            if budget is not None:
                if not (isinstance(budget, int) and 0 <= budget <= MOST_BUDGET):
                    raise InputError(f"{name} must be a whole number from 0 to {MOST_BUDGET:,}, not {budget!r}")
                changes[name] = budget
        if self.scheduler is not None:
            changes["scheduler"] = _check("scheduler", self.scheduler, get_args(Scheduler))
        if self.extractor is not None:
            changes["extractor"] = _check("extractor", self.extractor, get_args(Extractor))
        if costs.tree_size and changes.setdefault("extractor", "tree") != "tree":
            raise InputError(f"tree size is least with the extractor tree: {self.extractor} counts what is shared once")
        return replace(effort, **changes)

    def _selection(self) -> Selection:
        files = self.rule_files
        extra = tuple(rule for file in files for rule in (*file.rules, *file.definitions))
        selection = select_rules(extra, self.left_out, _passes, self.engine, self.declared)
        if added := [rule for file in files for rule in file.rules if rule in selection.rules]:
            from eqsat.rules.prover.admit import admit, axioms_behind

            admit(added, trust := set(map(str, _several(self.trust))))
            axioms = {rule: its for rule in added if (its := axioms_behind(rule))}
            trusted = frozenset(rule for rule in added if rule.name in trust or rule in axioms)
            selection = replace(selection, trusted=trusted, axioms=axioms)
        return selection


def _check(name: str, given: Name, known: Collection[str]) -> Name:
    if given not in known:
        raise InputError(f"{name} must be one of {', '.join(known)}, not {given!r}")
    return given


def _passes() -> list[str]:
    from eqsat.targets import TARGETS  # an expression alone starts faster without the stages

    return list({name: None for target in TARGETS.values() for stage in target.stages for name in stage.left_out_by})


def _several(items: Iterable[str | PathLike[str]]) -> list[str | PathLike[str]]:
    return [items] if isinstance(items, str | PathLike) else list(items)
