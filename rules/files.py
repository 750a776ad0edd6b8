"""Users' rule files: what each declares, the rules that can be read, and those that cannot."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from os import PathLike
from pathlib import Path
from textwrap import dedent
from typing import TYPE_CHECKING

from eqsat.ir.declared import NOTHING_DECLARED, Vocabulary
from eqsat.ir.freedoms import includes
from eqsat.ir.source import InputError, Place
from eqsat.lang.source import Source, read_text
from eqsat.rules.declarations import KEYWORD, Declaration, check_apart, parse_declaration
from eqsat.rules.foreign import READ, check_is_ours, split_types
from eqsat.rules.syntax import Rule, entries, parse_rule, without_comments

if TYPE_CHECKING:
    from eqsat.rules.foreign.imports import Import

Given = str | PathLike[str]  # a file, or the text of one

_MOST_ERRORS = 50  # in one message
_MOST_DECLARATIONS = 5000


@dataclass(frozen=True)
class Unsupported:
    """A rule or a declaration that cannot be read."""

    name: str
    group: str
    error: InputError
    is_foreign: bool = False  # the rest of its file may run without it


@dataclass(frozen=True, eq=False)
class RuleFile:
    """What one file holds. `declared` and `axioms` also have those of the files that were given before it."""

    rules: tuple[Rule, ...] = ()
    unsupported: tuple[Unsupported, ...] = ()
    declarations: tuple[Declaration, ...] = ()
    declared: Vocabulary = NOTHING_DECLARED
    axioms: tuple[Rule, ...] = ()
    imports: tuple["Import", ...] = ()  # the files of other projects that it reads

    @property
    def definitions(self) -> list[Rule]:
        return [each.definition for each in self.declarations if each.definition]


_NO_FILE = RuleFile()


def read_files(given: Iterable[Given]) -> list[RuleFile]:
    """Each may use what those before it declare. Only a file that cannot be read at all raises `InputError`."""
    files = [_NO_FILE]
    for each in given:
        if isinstance(each, str) and re.search(r"=>|]\s*:|\)\s*->|^\s*type\s+\w+\s*$|read\s+\"", each, re.MULTILINE):
            file = _read(dedent(each), "<rules>", "text", files[-1])
        else:
            path, types = split_types(each)
            if types:
                file = _importing(path, types, files[-1])
            else:
                check_is_ours(path, text := _text_of(path))
                file = _read(text, str(path), path.stem, files[-1])
        files.append(_with_imports(file, tuple(_text_of(wanted.path) for wanted in file.imports)))
    return files[1:]


def load_files(given: Iterable[Given]) -> list[RuleFile]:
    """As `read_files`, but all that cannot be read is listed in one `InputError`, and the files must agree."""
    files = read_files(given)
    if errors := [each.error for file in files for each in file.unsupported if not each.is_foreign]:
        raise errors[0] if len(errors) == 1 else _Errors(errors)
    check_apart(each for file in files for each in file.declarations)
    return files


def vocabulary(given: Given | Iterable[Given]) -> Vocabulary:
    """What the files declare."""
    return (_NO_FILE, *load_files([given] if isinstance(given, str | PathLike) else given))[-1].declared


def _text_of(path: Path) -> str:
    """A command asks more than once, and a pipe gives its text only the first time."""
    return read_text(path) if path.is_file() else _piped(path)


_piped = cache(read_text)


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
    source = start = Source(without_comments(text), file, declared=earlier.declared)
    spans = {span: KEYWORD.match(source.text, *span) for span in entries(source)}
    if len(declaring := [span for span in spans if spans[span]]) > _MOST_DECLARATIONS:
        cause = f"a file may have {_MOST_DECLARATIONS:,} declarations, and this is one more"
        raise InputError(cause, source.at_offset(declaring[_MOST_DECLARATIONS][0]))
    declarations: list[Declaration] = []
    imports: list[Import] = []
    rules: dict[str, Rule] = {}
    failures: dict[tuple[int, int], InputError] = {}
    for span in sorted(spans, key=lambda span: not spans[span]):
        try:
            if spans[span]:
                new = parse_declaration(source, *span, group)
                check_apart([*(each for each in declarations if each.name == new.name), new])
                declarations.append(replace(new, source=start))  # else each would keep a vocabulary of its own
                source = source.declaring(source.declared.extended(filter(None, [new.type]), new.ops))
            elif READ.match(source.text, *span):
                from eqsat.rules.foreign.imports import parse_import  # few files have one

                imports.append(parse_import(source, *span))
            else:
                rule = parse_rule(source, *span, group)
                _check(rule, rules.get(rule.name))
                rules[rule.name] = rule
        except InputError as error:
            failures[span] = error
    axioms = *earlier.axioms, *(rule for rule in rules.values() if rule.is_axiom)
    return RuleFile(
        tuple(_with_premises(rule, axioms) for rule in rules.values()),
        tuple(Unsupported(_name_in(source.text[slice(*span)]), group, failures[span]) for span in sorted(failures)),
        tuple(declarations),
        source.declared,
        axioms,
        tuple(imports),
    )


@cache
def _importing(path: Path, types: str, earlier: RuleFile) -> RuleFile:
    from eqsat.rules.foreign.imports import importing

    try:
        wanted = importing(path, types, earlier.declared)
    except InputError as error:
        raise InputError(error.cause, Place(f"{path}:{types}")) from None
    return RuleFile(declared=earlier.declared, axioms=earlier.axioms, imports=(wanted,))


@cache
def _with_imports(file: RuleFile, texts: tuple[str, ...]) -> RuleFile:
    if not texts:
        return file
    from eqsat.rules.foreign.imports import translated

    rules, unsupported = list(file.rules), list(file.unsupported)
    for wanted, text in zip(file.imports, texts):
        for name, rule in translated(wanted, text, file.declared):
            if isinstance(rule, InputError):
                unsupported.append(Unsupported(name, wanted.path.stem, rule, is_foreign=True))
            else:
                rules.append(_with_premises(rule, file.axioms))
    return replace(file, rules=tuple(rules), unsupported=tuple(unsupported))


def _check(rule: Rule, namesake: Rule | None) -> None:
    if namesake:
        raise InputError(f"{rule.name} is already the name of the rule on line {namesake.place.line}", rule.place)
    for instance in rule.instances:
        if instance.unmatched and all(pattern.args for pattern in instance.patterns):
            raise InputError(f"{'from right to left, ' * instance.backward}{instance.obstacle}", rule.place)
        if rule.is_axiom and not instance.is_about_uninterpreted:
            cause = "an axiom must name an operation that has no body: leave out `axiom`, and this will be proved"
            raise InputError(cause, rule.place)


def _with_premises(rule: Rule, axioms: Iterable[Rule]) -> Rule:
    """Its proof may use the axioms that hold in every float mode in which it runs."""
    premises = tuple(axiom for axiom in axioms if includes(rule.mode, axiom.mode))
    may_follow = premises and not rule.is_axiom and any(each.is_about_uninterpreted for each in rule.instances)
    return replace(rule, premises=premises) if may_follow else rule


def _name_in(entry: str) -> str:
    found = re.match(r"(?:(?:axiom|op|type)\s+(?=[^\s\[]))?([^\s\[(:]*)", entry)
    return found[1] if found and found[1] else entry.split()[0]
