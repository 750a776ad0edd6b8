"""A run of the optimizer with a trace of it, which gives the same result as a run without."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

from eqsat.explain.equalities import Equalities
from eqsat.explain.proofs import Rewrite, flatten
from eqsat.explain.replay import Replay
from eqsat.explain.steps import rule_of
from eqsat.explain.versions import Version, versions
from eqsat.explain.wording import Wording
from eqsat.expressions import solve
from eqsat.ir.kernel import Kernel, all_operands
from eqsat.ir.ranges import Empty
from eqsat.ir.source import InputError
from eqsat.ir.values import Value, postorder, rebuild
from eqsat.lang.rows import Declaration, Problem, parse_problem
from eqsat.options import Options
from eqsat.pipeline import Optimized, optimize
from eqsat.rules.syntax import Rule
from eqsat.saturate.pieces import cut_apart
from eqsat.saturate.plain.engine import PlainRun
from eqsat.saturate.selection.extraction import Outcome, lowered
from eqsat.saturate.settings import Settings
from eqsat.saturate.terms.ring import Term
from eqsat.saturate.trace import Pass, Run, Trace

AnyRun = Run | PlainRun

_UNRECORDED = "the search for accuracy keeps no record of its steps: use simplify or opt with it"


class Pieces:
    """A pass as its e-graphs saw it: in pieces, each of which is a variable to the later ones."""

    def __init__(self, its_pass: Pass) -> None:
        self.names, self.of = cut_apart(its_pass.roots, its_pass.cuts)
        self.runs = {piece: run for run in its_pass.runs for piece in run.written}
        self.originals = {name: value for value, name in self.names.items()}

    def under(self, root: Value) -> Iterator[tuple[Value, Value, AnyRun]]:
        """Each value that makes up the root, operands first, with its piece and the run that took that."""
        for value in postorder([root]):
            if (value in self.names or value is root) and self.of[value] in self.runs:
                yield value, self.of[value], self.runs[self.of[value]]


@dataclass(frozen=True, eq=False)
class Recording:
    source: Problem | Kernel
    result: Value | Optimized
    settings: Settings
    trace: Trace
    _rewrites: dict[tuple[Run, Value], list[tuple[Rewrite, Term]]] = field(default_factory=dict, repr=False)
    _histories: dict[AnyRun, list[Outcome]] = field(default_factory=dict, repr=False)
    _names: dict[Pass, dict[Value, str]] = field(default_factory=dict, repr=False)
    _replays: dict[PlainRun, Replay] = field(default_factory=dict, repr=False)

    @cached_property
    def pieces(self) -> dict[Pass, Pieces]:
        return {each: Pieces(each) for each in self.trace.passes if each.results}

    @cached_property
    def versions(self) -> Sequence[Version]:
        """A kernel as it was read, and after each move that did something. An expression has none."""
        return versions(self.source, self.trace.moves) if isinstance(self.source, Kernel) else []

    @cached_property
    def _read_by(self) -> dict[Pass, Version]:
        return {each: before for before, after in pairwise(self.versions) for each in after.passes}

    def read_by(self, its_pass: Pass) -> Version | None:
        """The version of the kernel whose values the pass simplified."""
        return self._read_by.get(its_pass)

    def wording(self, its_pass: Pass, values: Iterable[Value]) -> Wording:
        """In which a variable has the same name for all the values of the pass."""
        if its_pass not in self._names:
            version = self.read_by(its_pass)
            self._names[its_pass] = {**Wording(its_pass.roots, version.names).names, **version.names} if version else {}
        return Wording(values, self._names[its_pass])

    @cached_property
    def applied(self) -> dict[Pass, list[Value]]:
        """The roots of each pass that changed, and whose new forms went into the result.

        A kernel may do without one: its block is never reached, or the kernel as a whole would cost more.
        """
        if not isinstance(self.result, Optimized):
            return {each: list(each.roots) for each in self.pieces}
        kept, found = set(self.result.changes), dict[Pass, list[Value]]()
        for move in self.trace.moves:
            present = set(postorder(all_operands(move.after.body))) if move.passes else set()
            for each in move.passes:
                for root, new in zip(each.roots, each.results):
                    old = rebuild(root, {}, lowered)
                    # A test that is decided goes with its branch, so a constant leaves no mark.
                    is_used = new in present or new.op == "const"
                    if old is not new and is_used and ((old, new, each.condition) in kept or not each.exact):
                        found.setdefault(each, []).append(root)
        return found

    @cached_property
    def changes(self) -> Sequence[Sequence[tuple[Pass, Value]]]:
        """For each value that is to be explained, the passes that it went through, and what it was in each."""
        every = [(each, root) for each, roots in self.applied.items() for root in roots]
        if not isinstance(self.result, Optimized):
            return [every]
        return list({(root, each.condition, each.exact): [(each, root)] for each, root in every}.values())

    @cached_property
    def _equalities(self) -> Equalities:
        return Equalities(self.trace)

    def rewrites(self, run: Run, written: Value) -> list[tuple[Rewrite, Term]]:
        """From a piece to what it became: each rewrite, with the whole term after it."""
        if (run, written) not in self._rewrites:
            self._rewrites[run, written] = flatten(self._equalities.proof(run, written))
        return self._rewrites[run, written]

    def replay(self, run: PlainRun) -> Replay:
        if run not in self._replays:
            self._replays[run] = Replay(run)
        return self._replays[run]

    def rules_used(self, run: AnyRun, written: Value) -> list[Rule | None]:
        if isinstance(run, PlainRun):
            return [step.rule for step, _ in self.replay(run).states(written)]
        return [rule_of(rewrite) for rewrite, _ in self.rewrites(run, written)]

    def history(self, run: AnyRun) -> list[Outcome]:
        """For each round, what would have come out had it been the last."""
        if run not in self._histories:
            history: list[Outcome] = [run.extraction] * len(run.rounds)
            rounds: Sequence[tuple[str, Any]] = run.rounds
            for number, (_, classes) in enumerate(rounds[:-1]):
                with suppress(Empty):  # a range that the run never asked for shows that the place is never reached
                    history[number] = run.extract(classes)
            self._histories[run] = history
        return self._histories[run]


def record(
    source: str | Problem | Kernel,
    variables: Mapping[str, Declaration] | None = None,
    /,
    *,
    assume: str | None = None,
    options: Options | None = None,
    **more: Declaration,
) -> Recording:
    """Optimize a kernel, or simplify an expression whose variables are declared as for `eqsat.simplify`."""
    options = options or Options()
    if isinstance(source, str):
        source = parse_problem(source, {**(variables or {}), **more}, assume, declared=options.declared)
    elif variables or assume or more:
        raise InputError("variables and `assume` go with the text of an expression: a kernel or a row has its own")
    if isinstance(source, Problem):
        return record_problem(source, options.settings())
    if options.objective == "accuracy":
        raise InputError(_UNRECORDED)
    result = optimize(source, **vars(replace(options, trace=(trace := Trace()))))
    return Recording(result.original, result, result.settings, trace)


def record_problem(problem: Problem, settings: Settings) -> Recording:
    if settings.accuracy is not None:
        raise InputError(_UNRECORDED)
    settings = replace(settings, trace=(trace := Trace()), spent=Counter(), axioms={})
    return Recording(problem, solve(problem, settings), settings, trace)
