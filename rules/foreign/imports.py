"""`read "FILE" [types]` in a rule file, with the meanings of operators on indented lines below it."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from eqsat.ir.declared import Vocabulary
from eqsat.ir.freedoms import FREEDOMS
from eqsat.ir.source import InputError, Place
from eqsat.ir.types import Type
from eqsat.lang.expression import suggestion
from eqsat.lang.source import Source
from eqsat.rules.foreign.arrows import read_json, read_lines
from eqsat.rules.foreign.egglog import read_egglog
from eqsat.rules.foreign.herbie import read_herbie
from eqsat.rules.foreign.operators import Mapped
from eqsat.rules.foreign.rust import read_rust
from eqsat.rules.foreign.terms import Written, is_variable, one_term, subterms
from eqsat.rules.foreign.translate import Translator
from eqsat.rules.reader import clause
from eqsat.rules.syntax import Rule, parse_rules, parse_types

_HEAD = re.compile(r'read\s+"(?P<file>[^"\n]+)"\s*\[(?P<types>[^\]\n]*)\][ \t]*$', re.MULTILINE)
_MEANING = re.compile(r"\s*(\(.*?\)|[^\s()]+)\s+=\s")
_MODES = ("strict", "fast", *FREEDOMS)
_REAL = ("real", "rational")  # other names for `f64`, whose rules are about the reals unless they are `strict`
# The first whose suffix fits, or else whose mark is in the text. Otherwise, a rule is a line with an arrow.
_FORMATS: list[tuple[str, str, Callable[[Source], Iterator[Written]]]] = [
    (".rs", r'\w!\s*\(\s*"[^"]*"\s*;', read_rust),
    (".rkt", r"^\(define-rule", read_herbie),
    (".egg", r"^\s*\((bi)?rewrite\s", read_egglog),
    (".json", r'\A\s*(\{|\[\s*["{])', read_json),
]


@dataclass(frozen=True, eq=False)
class Import:
    path: Path
    types: tuple[Type, ...]
    brackets: str  # what stands in those of each rule
    mapped: tuple[Mapped, ...] = ()


def importing(path: Path, given: str, declared: Vocabulary) -> Import:
    """`given` names types, and perhaps a float mode."""
    items = ["f64" if item in _REAL else item for item in re.split(r"\s*,\s*", given.strip())]
    typings, modes = parse_types(", ".join(items), declared, _MODES)
    types = tuple(dict.fromkeys(first for first, _ in typings))
    if len({"integer" if type_.is_integer else type_.kind for type_ in types}) > 1:
        raise InputError("an operator means one thing in a file: give only integers, only floats, or one other type")
    if types[0].is_float and not modes:
        items.append("fast")
    return Import(path, types, ", ".join(item for item in items if item != "strict"))


def parse_import(source: Source, start: int, stop: int) -> Import:
    """The file is found from the folder of the one that names it."""
    head = _HEAD.match(source.text, start, stop)
    if head is None:
        raise InputError('write `read "FILE" [types]` on a line of its own', source.at_offset(start))
    try:
        whole = importing(Path(source.file).parent / head["file"], head["types"], source.declared)
    except InputError as error:
        raise InputError(error.cause, source.at_offset(head.start("types"))) from None
    lines = re.compile(r"\S.*").finditer(source.text, head.end(), stop)
    return replace(whole, mapped=tuple(_mapped(source, *line.span()) for line in lines))


def _mapped(source: Source, start: int, stop: int) -> Mapped:
    found, place = _MEANING.match(source.text, start, stop), source.at_offset(start)
    if found is None:
        raise InputError("write an operator's meaning as in `(/ ?a ?b) = a // b`", place)
    try:
        pattern = one_term(found[1])
    except InputError as error:
        raise InputError(error.cause, place) from None
    shown, meaning = clause(source, found.end(), stop)
    known = [str(term)[1:] for term in subterms(pattern) if is_variable(term)]
    if is_variable(pattern):
        raise InputError("name an operator: a variable alone would match every term", place)
    not_operands = [
        node.func if isinstance(node, ast.Call) else node.value
        for node in ast.walk(meaning)
        if isinstance(node, ast.Call | ast.Attribute)
    ]
    for node in ast.walk(meaning):
        if isinstance(node, ast.Name) and node not in not_operands and node.id not in (*known, "pi", "inf", "nan"):
            raise shown.error(node, f"the pattern has no ?{node.id}{suggestion(node.id, known)}")
    return Mapped(pattern, meaning)


def translated(wanted: Import, text: str, declared: Vocabulary) -> Iterator[tuple[str, Rule | InputError]]:
    """Each rule of the file by name, or why it cannot be read."""
    source, group = Source(text, str(wanted.path)), wanted.path.stem
    readers = [reader for suffix, _, reader in _FORMATS if suffix == wanted.path.suffix]
    readers += [reader for _, mark, reader in _FORMATS if re.search(mark, text, re.MULTILINE)]
    try:
        found = list(next(iter(readers), read_lines)(source))
    except RecursionError:
        raise InputError("this is nested too deeply", Place(source.file)) from None
    if not found:
        raise InputError("no rule was found here, in the form of egglog, egg, Ruler or Herbie", Place(source.file))
    translator = Translator(wanted.types, wanted.mapped, declared)
    names: set[str] = set()
    for written in (direction for each in found for direction in _directions(each)):
        stem = name = re.sub(r'[\s\[\]#"]+', "_", written.name)
        copies = 1
        while name in names:
            name = f"{stem}-{(copies := copies + 1)}"
        names.add(name)
        try:
            (rule,) = parse_rules(f"{name} [{wanted.brackets}]: {translator.body(written)}", "", group, declared)
            rule = replace(rule, source=replace(rule.source, file=source.file), origin=written.place)
            _ = rule.instances  # which reads its expressions
            yield name, rule
        except InputError as error:
            yield name, InputError(error.cause, written.place)


def _directions(rule: Written) -> Iterator[Written]:
    """One direction may be sound without the other, so each is a rule, named as egg names them."""
    name = rule.name or f"line{rule.place.line}"
    yield replace(rule, name=name)
    if rule.both_ways:
        yield replace(rule, name=f"{name}-rev", left=rule.right, right=rule.left)
