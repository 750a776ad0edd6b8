"""What `simplify` and `opt` say about their results."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from eqsat.cli.batch import Tally
from eqsat.cli.messages import Part, change, counted, say, show_reports
from eqsat.cli.streams import result_stream
from eqsat.ir.kernel import For, Kernel, Watcher, walk
from eqsat.ir.source import InputError, Place
from eqsat.loops.survivors import survivors
from eqsat.pipeline import Optimized
from eqsat.rules.syntax import Rule
from eqsat.saturate.effort import Budget, describe_spent
from eqsat.saturate.kernels import cost, divisions
from eqsat.saturate.scope import Change
from eqsat.saturate.settings import mean_error

if TYPE_CHECKING:
    from eqsat.explain import Profile

_VERDICTS = {"proved": "green", "tested": "yellow", "unchecked": "yellow", "different": "red"}


def describe_tally(tally: Tally) -> None:
    rows = f"{counted(tally.rows, 'row')}, " if tally.rows != 1 else ""
    errors = f", {tally.errors:,} with errors" if tally.errors else ""
    say(rows, *change("cost", tally.before, tally.after), *_verdicts(tally.checks), (errors, "red"))
    if tally.accuracies:
        say(str(mean_error(tally.accuracies)))
    _warn_of_budgets(tally.spent, "")


def describe_profile(profile: "Profile", shown: bool, path: Path | None, inputs: Iterable[Path]) -> None:
    if path is not None:
        with result_stream(path, inputs) as stream:
            print(profile.json(), file=stream)
    if shown:
        show_reports([profile], sys.stderr)


def _warn_of_budgets(spent: Counter[Budget], indent: str) -> None:
    if warning := describe_spent(spent):
        say(indent, (warning, "yellow"))


def describe_kernel(result: Optimized) -> None:
    versions = result.original, result.kernel
    parts = change("divisions", *map(divisions, versions))
    # Every loop counts for a usual number of trips, so the costs of different nests say nothing about each other.
    if len({sum(isinstance(effect, For) for effect in walk(each.body)) for each in versions}) == 1:
        parts = [*change("cost", *(cost(each, result.settings) for each in versions)), ", ", *parts]
    say((result.kernel.name, "bold"), ": ", *parts)
    _warn_of_budgets(result.settings.spent, "  ")
    for note in [*map(str, result.errors), *result.notes]:
        say(f"  {note}")
    for line in result.context.advice if result.settings.accuracy is None else ():  # it is about speed
        say((f"  {line}", "yellow"))
    lines: dict[Place | None, dict[str, None]] = defaultdict(dict)
    for each in survivors(result.kernel):
        lines[each.place and Place(each.place.file, each.place.line, text=each.place.text)][each.what] = None
    for place, found in lines.items():
        say(f"  {place}: " if place else "  ", (f"left in an inner loop: {', '.join(found)}", "yellow"))
        if place and place.text:
            say((f"      {place.text.strip():.100}", "dim"))


def stage_printer(wanted: list[str], target: str, form: str) -> Watcher:
    from eqsat.lang.printer import draft
    from eqsat.targets import TARGETS

    emitted = TARGETS.get("portable" if form == "linear" else form)
    names = {stage.name: None for stage in (*TARGETS[target].stages, *(emitted.finish if emitted else ()))}
    for name in wanted:
        if name != "all" and name not in names:
            raise InputError(f"--print-after {name}: the stages here are {', '.join(names)}")

    def show(name: str, kernel: Kernel) -> None:
        if name in wanted or "all" in wanted:
            print(f"# after {name}\n{draft(kernel)}", file=sys.stderr)

    return show


def check_changes(changes: Iterable[Change], quiet: bool, axioms: Sequence[Rule] = ()) -> bool:
    """Asks the solver about each value that the simplifier replaced. Returns whether none differs."""
    from eqsat.rules.prover.check import check_equal

    counts: Counter[str] = Counter()
    for before, after, facts in dict.fromkeys(changes):
        verdict = check_equal(before, after, facts, axioms=axioms)
        counts[verdict.status] += 1
        if verdict.status == "different" or (verdict.status != "proved" and not quiet):
            point = f": {verdict.counterexample}" if verdict.counterexample else ""
            say((verdict.status, _VERDICTS[verdict.status]), f": {before} → {after}{point}")
    if not quiet:
        say(f"checked {counted(counts.total(), 'changed value')}", *_verdicts(counts))
    return not counts["different"]


def _verdicts(counts: Counter[str]) -> list[Part]:
    return [(f", {counts[verdict]:,} {verdict}", style) for verdict, style in _VERDICTS.items() if counts[verdict]]
