"""Users' rule files: what each declares, the rules that can be read, and those that cannot."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from os import PathLike
from pathlib import Path
from textwrap import dedent

from eqsat.ir.declared import NOTHING_DECLARED, Vocabulary
from eqsat.ir.source import InputError
from eqsat.lang.source import Source, read_text
from eqsat.rules.declarations import KEYWORD, Declaration, parse_declaration
from eqsat.rules.syntax import Rule, entries, parse_rule, without_comments

Given = str | PathLike[str]  # a file, or the text of one

_MOST_ERRORS = 50  # in one message


@dataclass(frozen=True)
class Unsupported:
    """A rule or a declaration that cannot be read."""

    name: str
    group: str
    error: InputError


@dataclass(frozen=True, eq=False)
class RuleFile:
    """What one file holds. `declared` and `axioms` also have those of the files that were given before it."""

    rules: tuple[Rule, ...] = ()
    unsupported: tuple[Unsupported, ...] = ()
    declarations: tuple[Declaration, ...] = ()
    declared: Vocabulary = NOTHING_DECLARED
    axioms: tuple[Rule, ...] = ()

    @property
    def definitions(self) -> list[Rule]:
        return [each.definition for each in self.declarations if each.definition]


_NO_FILE = RuleFile()


def read_files(given: Iterable[Given]) -> list[RuleFile]:
    """Each may use what those before it declare. Only a file that cannot be read at all raises `InputError`."""
    files = [_NO_FILE]
    for each in given:
        if isinstance(each, str) and re.search(r"=>|]\s*:|\)\s*->|^\s*type\s+\w+\s*$", each, re.MULTILINE):
            files.append(_read(dedent(each), "<rules>", "text", files[-1]))
        else:
            files.append(_read(read_text(Path(each)), str(Path(each)), Path(each).stem, files[-1]))
    return files[1:]


def load_files(given: Iterable[Given]) -> list[RuleFile]:
    """As `read_files`, but all that cannot be read is listed in one `InputError`."""
    files = read_files(given)
    if errors := [each.error for file in files for each in file.unsupported]:
        raise errors[0] if len(errors) == 1 else _Errors(errors)
    return files


def vocabulary(given: Given | Iterable[Given]) -> Vocabulary:
    """What the files declare."""
    return (_NO_FILE, *load_files([given] if isinstance(given, str | PathLike) else given))[-1].declared


class _Errors(InputError):
    """It has the cause and the place of the first."""

    def __init__(self, errors: list[InputError]) -> None:
        super().__init__(errors[0].cause, errors[0].place)
        self.errors, self.args = errors, (errors,)

    def __str__(self) -> str:
        left_out = len(self.errors) - _MOST_ERRORS
        more = [f"and {left_out} more, which `eqsat rules` lists"] if left_out > 0 else []
        return "\n".join([*map(str, self.errors[:_MOST_ERRORS]), *more])


@cache
def _read(text: str, file: str, group: str, earlier: RuleFile) -> RuleFile:
    """A body may call what is declared above it, and a rule whatever is in the file."""
    source = Source(without_comments(text), file, declared=earlier.declared)
    spans = {span: KEYWORD.match(source.text, *span) for span in entries(source)}
    declarations: list[Declaration] = []
    rules: dict[str, Rule] = {}
    failures: dict[tuple[int, int], InputError] = {}
    for span in sorted(spans, key=lambda span: not spans[span]):
        try:
            if spans[span]:
                declarations.append(new := parse_declaration(source, *span, group))
                source = replace(source, declared=source.declared.extended(filter(None, [new.type]), new.ops))
            else:
                rule = parse_rule(source, *span, group)
                _check(rule, rules.get(rule.name))
                rules[rule.name] = rule
        except InputError as error:
            failures[span] = error
    axioms = *earlier.axioms, *(rule for rule in rules.values() if rule.is_axiom)
    return RuleFile(
        tuple(replace(rule, premises=axioms) if axioms and _may_follow(rule) else rule for rule in rules.values()),
        tuple(Unsupported(_name_in(source.text[slice(*span)]), group, failures[span]) for span in sorted(failures)),
        tuple(declarations),
        source.declared,
        axioms,
    )


def _check(rule: Rule, namesake: Rule | None) -> None:
    if namesake:
        raise InputError(f"{rule.name} is already the name of the rule on line {namesake.place.line}", rule.place)
    for instance in rule.instances:
        if instance.unmatched and all(pattern.args for pattern in instance.patterns):
            raise InputError(f"{'from right to left, ' * instance.backward}{instance.obstacle}", rule.place)
        if rule.is_axiom and not instance.is_about_uninterpreted:
            cause = "an axiom must name an operation that has no body: leave out `axiom`, and this will be proved"
            raise InputError(cause, rule.place)


def _may_follow(rule: Rule) -> bool:
    return not rule.is_axiom and any(instance.is_about_uninterpreted for instance in rule.instances)


def _name_in(entry: str) -> str:
    found = re.match(r"(?:(?:axiom|op|type)\s+(?=[^\s\[]))?([^\s\[(:]*)", entry)
    return found[1] if found and found[1] else entry.split()[0]
