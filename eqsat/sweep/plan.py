"""A sweep's TOML file, read and checked before anything runs."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, get_args

from msgspec import Meta

from eqsat.ir.cost import CostTable, FunctionCosts
from eqsat.ir.declared import Vocabulary
from eqsat.ir.freedoms import MODE_FORMS, MODE_PATTERN
from eqsat.ir.source import InputError
from eqsat.lang.costs import costs_of
from eqsat.lang.expression import suggestion
from eqsat.lang.toml import Kind, Table, read_table
from eqsat.options import MOST_BUDGET, TREE_SIZE, Options, Target
from eqsat.rules.catalog import EngineName, Selection
from eqsat.rules.declarations import Declaration
from eqsat.rules.files import load_files
from eqsat.rules.syntax import Rule
from eqsat.saturate.effort import EFFORTS, EffortName, Extractor, Scheduler
from eqsat.sweep.inputs import read_inputs, split_name
from eqsat.sweep.jobs import Input, Limits, RuleSet, Setup


def _one_of(choices: Any) -> Kind:
    return Kind(choices, "one of " + ", ".join(f'"{choice}"' for choice in get_args(choices)))


_Text = Annotated[str, Meta(pattern=r"\A[^\x00]+\Z")]
_NAMES = Kind(list[_Text], "a list of names in quotes")
_FILES = Kind(list[_Text], "a list of files in quotes")
_SOME = Kind(bool | list[_Text], "true, false or a list of names in quotes")
_LIMIT = Kind(Annotated[float, Meta(gt=0, le=1e8)], "a number above 0, up to 1e8")
_COUNT = Kind(Annotated[int, Meta(ge=0, le=MOST_BUDGET)], f"a whole number from 0 to {MOST_BUDGET:,}")
_DEFAULT_ENGINES = ("nesting", "candidates", "passes")  # budgets that the plain engine has no use for
# A variant may give a list for any of these, and then stands for each combination.
_CHOICES = {
    "target": _one_of(Target),
    "float": Kind(Annotated[str, Meta(pattern=MODE_PATTERN)], f"{MODE_FORMS}, in quotes"),
    "effort": _one_of(EffortName),
    "extractor": _one_of(Extractor),
    "engine": _one_of(EngineName),
    "scheduler": _one_of(Scheduler),
    "costs": Kind(_Text, 'a file in quotes, "size" or a table of prices'),
    **dict.fromkeys(("rounds", "nodes", *_DEFAULT_ENGINES), _COUNT),
}
_ADDITIONS = {"rules": _FILES, "without": _NAMES, "trust": _NAMES}  # a variant's add to the baseline's


@dataclass(frozen=True)
class Plan:
    inputs: list[Input]
    baseline: Setup
    variants: dict[str, Setup]
    sets: list[str]  # to leave out, one at a time
    rules: list[str]  # likewise
    minimize: bool
    limits: Limits
    files: list[Path]  # all that were read


def read_plan(path: Path, engine: EngineName = "default") -> Plan:
    """Also proves the rules that it adds. Its files are found from its own folder, and `engine` is its default."""
    file = read_table(path).allowing(["inputs", "baseline", "variants", "leave_out", "limits"])
    reader = _Reader(path.parent, engine, [path])
    base = file.table("baseline").allowing([*_CHOICES, *_ADDITIONS])
    options = reader.options(base)
    inputs = list(reader.inputs(file, options.declared))
    if not inputs:
        raise file.error("inputs", 'there is nothing to run on: write inputs = ["rows.jsonl", "kernels/*.py"]')
    setups = {"baseline": setup_of(options)}
    for name in (variants := file.table("variants")).entries:
        for label, variant in _combinations(name, variants.table(name).allowing([*_CHOICES, *_ADDITIONS])):
            if label in (*setups, "minimal") or label.startswith("without "):
                raise variants.error(name, f"the name {label} is taken: choose another")
            setups[label] = setup_of(reader.options(base, variant))

    leave_out = file.table("leave_out").allowing(["sets", "rules", "minimize"])
    rules = _rules(leave_out, options.settings().rules)
    sets = [name for name in _sets(leave_out, options) if name not in rules]
    minimize = leave_out.get("minimize", Kind(bool, "true or false"), False)
    if minimize and not rules:
        raise leave_out.error("minimize", "say which rules it may drop, as with rules = true")
    given = file.table("limits").allowing(["seconds", "megabytes"])
    limits = Limits(**{key: given.get(key, _LIMIT) for key in given.entries})
    return Plan(inputs, setups.pop("baseline"), setups, sets, rules, minimize, limits, reader.files)


def setup_of(options: Options) -> Setup:
    settings = options.settings()
    if settings.analyses or isinstance(settings.costs, FunctionCosts):
        raise InputError("jobs run in other processes, so they take no analysis, and costs only as a table")
    if settings.accuracy is not None:
        raise InputError("a sweep compares costs, so it takes no other objective")
    # Only the rules' own text, so that editing a comment runs nothing again.
    entries: list[list[Declaration | Rule]] = [[*file.declarations, *file.rules] for file in options.rule_files]
    rules = tuple(
        RuleSet(its[0].group if its else Path(source).stem, "\n".join(entry.text for entry in its))
        for source, its in zip(options.rule_sources, entries)
    )
    trust = tuple(sorted(rule.name for rule in settings.rules.trusted))
    setup = Setup(options.target, options.float, settings.effort, settings.costs, rules, (), trust, options.engine)
    return setup.leaving_out(*options.left_out)


@dataclass(frozen=True)
class _Reader:
    folder: Path
    engine: EngineName
    files: list[Path] = field(default_factory=list)

    def _file(self, name: str) -> Path:
        self.files.append(self.folder / name)
        return self.files[-1]

    def inputs(self, file: Table, declared: Vocabulary) -> Iterator[Input]:
        seen = set()
        for entry in file.get("inputs", _FILES, []):
            pattern, kernel = split_name(entry)
            exact = (self.folder / pattern).exists()
            names = [str(pattern)] if exact else sorted(glob.glob(str(pattern), root_dir=self.folder, recursive=True))
            if not names:
                raise file.error("inputs", f"no file matches {self.folder / pattern}")
            for path in map(self._file, names):
                if (path.resolve(), kernel) not in seen:
                    seen.add((path.resolve(), kernel))
                    with file.blaming("inputs"):
                        yield from read_inputs(path, kernel, declared)

    def options(self, *tables: Table) -> Options:
        """Later tables override earlier ones."""
        homes = {key: table for table in tables for key in table.entries if key in _CHOICES}
        chosen = {key: table.get(key, _CHOICES[key]) for key, table in homes.items() if key != "costs"}
        effort = EFFORTS[chosen.pop("effort", "default")]
        budgets = {key: chosen.pop(key) for key in _DEFAULT_ENGINES if key in chosen}
        options = Options(**{"engine": self.engine, **chosen}, effort=replace(effort, **budgets))
        if options.engine == "plain" and (key := next(iter(budgets), None)):
            raise homes[key].error(key, f"{key} is a budget of the default engine: the plain one has rounds and nodes")
        if "scheduler" in chosen:
            with homes["scheduler"].blaming("scheduler"):
                options.settings()
        rules: dict[Path, None] = {}
        for table in tables:
            for path in map(self._file, table.get("rules", _FILES, [])):
                with table.blaming("rules"):
                    rules[path] = None
                    load_files(rules)
        options = replace(options, rules=tuple(rules))
        if "costs" in homes:
            with homes["costs"].blaming("costs"):
                options = replace(options, costs=self._costs(homes["costs"], options))
        without = [name for table in tables for name in table.get("without", _NAMES, [])]
        trust = [name for table in tables for name in table.get("trust", _NAMES, [])]
        options = replace(options, without=without, trust=trust)
        with tables[-1].blaming("without"):
            options.settings()
        return options

    def _costs(self, home: Table, options: Options) -> CostTable:
        if isinstance(home.entries["costs"], dict):
            return costs_of(home.table("costs"), options.cost_table, options.declared.ops)
        name = home.get("costs", _CHOICES["costs"])
        return replace(options, costs=name if name == TREE_SIZE else self._file(name)).cost_table


def _combinations(name: str, variant: Table) -> Iterator[tuple[str, Table]]:
    lists = {key: each for key, each in variant.entries.items() if key in _CHOICES and isinstance(each, list)}
    if empty := next((key for key, each in lists.items() if not each), None):
        raise variant.error(empty, f"give {empty} at least one value")
    for values in product(*lists.values()):
        label = " ".join([name, *(f"{key}={value}" for key, value in zip(lists, values))])
        yield label, replace(variant, entries=variant.entries | dict(zip(lists, values)))


def _sets(leave_out: Table, baseline: Options) -> list[str]:
    asked = leave_out.get("sets", _SOME, False)
    if asked is True:
        return list(dict.fromkeys(rule.group for rule in baseline.settings().rules.rules))
    with leave_out.blaming("sets"):
        replace(baseline, without=[*baseline.without, *(asked or ())]).settings()
    return list(dict.fromkeys(asked or ()))


def _rules(leave_out: Table, selection: Selection) -> list[str]:
    known = {name for rule in selection.rules for name in (rule.name, rule.group)}
    asked = leave_out.get("rules", _SOME, False)
    asked = known if asked is True else asked or ()
    if name := next((name for name in asked if name not in known), None):
        raise leave_out.error("rules", f"the baseline has no rule or rule set named {name}{suggestion(name, known)}")
    return list(dict.fromkeys(rule.name for rule in selection.rules if rule.name in asked or rule.group in asked))
