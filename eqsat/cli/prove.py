"""`eqsat prove`."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from itertools import zip_longest
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated

import typer

from eqsat.cli import flags
from eqsat.cli.messages import progress
from eqsat.cli.rules import AsJson, RuleFiles, chosen_file, describe_unsupported, obstacle

if TYPE_CHECKING:
    from eqsat.rules.files import Unsupported
    from eqsat.rules.prover.verdict import Verdict
    from eqsat.rules.syntax import Rule

    Findings = Sequence[tuple[Rule | None, list[Verdict]]]  # with no rule for a part of the range analysis

_MOST_NAMED = 300  # characters
_COLOURS = {"refuted": "red", "unknown": "yellow", "vacuous": "yellow"}


def prove(
    files: RuleFiles = None,
    as_json: AsJson = False,
    jobs: flags.Jobs = None,
    every: Annotated[bool, typer.Option("--all", help="List the proved rules too, and where each holds.")] = False,
) -> None:
    """Prove rule files, or else the built-in rules and analyses."""
    from eqsat.rules.prover.analyses import obligations
    from eqsat.rules.prover.batch import prove_all
    from eqsat.system.pool import cores

    chosen = chosen_file(files)
    rules, analyses = chosen.rules, [] if files else list(obligations())
    proofs = prove_all(rules, analyses, jobs or cores())
    verdicts = list(progress(proofs, "proving", len(rules) + len(analyses), quiet=False))
    findings = list(zip_longest(rules, verdicts))
    if as_json:
        _print_json(findings, chosen.unsupported)
    else:
        _print_text(findings, chosen.unsupported, every)
    if chosen.unsupported or any(verdict.status != "proved" for each in verdicts for verdict in each):
        raise typer.Exit(1)


def _print_json(findings: Findings, unsupported: Sequence[Unsupported]) -> None:
    from eqsat.rules.prover.verdict import Verdict

    rows = [
        asdict(verdict) | {"file": rule and rule.place.file, "line": rule and rule.place.line}
        for rule, verdicts in findings
        for verdict in verdicts
    ]
    for each in unsupported:
        rows.append(asdict(Verdict(each.name, "", "unknown")) | describe_unsupported(each))
    counts = Counter(row["status"] for row in rows)
    print(json.dumps({"counts": counts, "verdicts": rows, "covered": _covered(findings)}, indent=2))


def _covered(findings: Findings) -> list[str]:
    from eqsat.saturate.engine.matcher import is_covered

    return [rule.name for rule, _ in findings if rule and not obstacle(rule) and is_covered(rule)]


def _print_text(findings: Findings, unsupported: Sequence[Unsupported], every: bool) -> None:
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    sets: dict[str, Counter[str]] = defaultdict(Counter)
    faulty = {each.group for each in unsupported}
    for rule, verdicts in findings:
        group = rule.group if rule else "range analysis"
        sets[group].update(verdict.finding.partition(":")[0] for verdict in verdicts)
        faulty.update(group for verdict in verdicts if verdict.status != "proved")
        listed = [verdict for verdict in verdicts if every or verdict.status != "proved"]
        if rule and listed:
            console.print(f"{rule.place}: {rule.text}", style="bold")
        for verdict in listed:
            console.print(f"  {verdict}", style=_COLOURS.get(verdict.status))
    for each in unsupported:
        sets[each.group]["unsupported"] += 1
        console.print(f"{each.error.place}: {each.name} is unsupported: {each.error.cause}", style="yellow")
        if not each.is_foreign and each.error.place and each.error.place.text:
            console.print(each.error.place.excerpt())
    for group, counts in sets.items():
        summary = ", ".join(f"{count} {finding}" for finding, count in sorted(counts.items()))
        console.print(f"{group}: {summary}", style="red" if group in faulty else "green")
    if any(each.is_foreign and each.error.cause.startswith("no meaning") for each in unsupported):
        console.print('to give operators a meaning, list them in a rule file under `read "FILE" [types]`', style="dim")
    if covered := _covered(findings):
        names = shorten(", ".join(covered), _MOST_NAMED, placeholder=" ...", break_on_hyphens=False)
        console.print(f"the ring laws cover these, so only --engine plain runs them: {names}", style="dim")
    if not sets:
        console.print("there are no rules to prove")
