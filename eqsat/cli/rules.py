"""`eqsat rules`."""

from __future__ import annotations

import json
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from eqsat.rules.files import RuleFile, Unsupported
    from eqsat.rules.syntax import Rule

RuleFiles = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="FILE[:TYPE]", help="Rule files. One of egglog, egg, Ruler or Herbie takes a type: a.egg:u32."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
_CLAUSES = {"left": "left", "=>": "right", "when": "when", "only": "only", "for": "for"}


def chosen_file(files: list[Path] | None) -> RuleFile:
    """All that the files hold, or else the built-in rules."""
    from eqsat.rules.catalog import built_in_rules
    from eqsat.rules.files import RuleFile, read_files

    read = read_files(files) if files else [RuleFile(built_in_rules())]
    return RuleFile(
        tuple(rule for file in read for rule in file.rules),
        tuple(each for file in read for each in file.unsupported),
        tuple(each for file in read for each in file.declarations),
    )


def rules(files: RuleFiles = None, as_json: AsJson = False) -> None:
    """List the rules of files, or else the built-in rules. Other projects' rules are shown in eqsat's syntax."""
    chosen = chosen_file(files)
    if as_json:
        rows = [*map(_describe, chosen.rules), *map(describe_unsupported, chosen.unsupported)]
        print(json.dumps(rows, indent=2))
    else:
        _print_text(chosen)
    if any(not each.is_foreign for each in chosen.unsupported):
        raise typer.Exit(1)


def _print_text(chosen: RuleFile) -> None:
    from rich.console import Console
    from rich.text import Text

    from eqsat.saturate.engine.matcher import is_covered

    console = Console(soft_wrap=True)
    for declaration in chosen.declarations:
        console.print(Text(declaration.text))
    for group, members in groupby(chosen.rules, lambda rule: rule.group):
        console.print(Text(f"# {group}", "bold"))
        for rule in members:
            keyword = "axiom " if rule.is_axiom else ""
            types, _, body = rule.text.removeprefix(keyword + rule.name).partition(":")
            note = f"  # it never runs: {why}" if (why := obstacle(rule)) else ""
            note = note or ("  # the ring laws cover it" if is_covered(rule) else "")
            console.print(Text.assemble(keyword, (rule.name, "cyan"), (f"{types}:", "dim"), body, (note, "dim")))
    for each in chosen.unsupported:
        console.print(Text(f"# {each.error.place}: {each.name} is unsupported: {each.error.cause}", "yellow"))


def obstacle(rule: Rule) -> str:
    """Why no engine can run it, if that is so."""
    obstacles = [instance.obstacle for instance in rule.instances]
    return obstacles[0] if obstacles and all(obstacles) else ""


def describe_unsupported(each: Unsupported) -> dict[str, object]:
    place = each.error.place
    where = {"file": place and place.file, "line": place and place.line}
    return {"name": each.name, "set": each.group, **where, "status": "unsupported", "reason": each.error.cause}


def _describe(rule: Rule) -> dict[str, object]:
    from eqsat.saturate.engine.matcher import is_covered

    written = {keyword: " ".join(rule.source.text[slice(*span)].split()) for keyword, span in rule.clauses.items()}
    forward = [instance for instance in rule.instances if not instance.backward]
    return {
        "name": rule.name,
        "set": rule.group,
        "file": rule.place.file,
        "line": rule.place.line,
        "types": [[type_.name for type_ in dict.fromkeys(instance.typing)] for instance in forward],
        "float": rule.mode,
        "late": rule.late,
        "covered": not obstacle(rule) and is_covered(rule),
        "both_ways": rule.both_ways,
        "axiom": rule.is_axiom,
        "obstacle": obstacle(rule) or None,
        **{key: written.get(keyword) for keyword, key in _CLAUSES.items()},
    }
