"""S-expressions, and a rule as another project wrote it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from eqsat.ir.source import InputError, Place
from eqsat.lang.source import Source

Term = str | tuple["Term", ...]  # a variable starts with `?`, and a string keeps its quotes

STRING = r'"(?:[^"\\]|\\.)*"'
_TOKEN = re.compile(
    rf""";[^\n]* | \#\|.*?\|\#   # comments
    | (?P<token> \#; | \#\\. | {STRING} | [][()] | [^][()\s;"]+ | " )""",
    re.VERBOSE | re.DOTALL,
)
NUMBER = re.compile(r"[-+]?(\d+/0*[1-9]\d*|(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?|[0#]x[\da-fA-F]+|[0#]b[01]+)")


@dataclass(frozen=True)
class Written:
    """One rule, or with a `fault` the place of one that cannot be read."""

    name: str  # which may be empty
    place: Place
    left: Term = ()
    right: Term = ()
    conditions: tuple[Term, ...] = ()
    both_ways: bool = False
    constants: frozenset[str] = frozenset()  # the variables that match only constants
    fault: str = ""


class Form(tuple[Term, ...]):
    """A list that knows where it starts."""

    offset: int


def parse(source: Source, start: int = 0, stop: int | None = None) -> list[Term]:
    """The terms between two offsets. `#;` comments one out, as in Racket."""
    stack: list[tuple[int, list[Term]]] = [(start, [])]
    for found in _TOKEN.finditer(source.text, start, len(source.text) if stop is None else stop):
        token = found["token"]
        if token in ("(", "["):
            stack.append((found.start(), []))
        elif token in (")", "]") and len(stack) > 1:
            offset, items = stack.pop()
            form = Form(_uncommented(items))
            form.offset = offset
            stack[-1][1].append(form)
        elif token in (")", "]", '"'):
            raise InputError(f"this {token} has no partner", source.at_offset(found.start()))
        elif token:
            stack[-1][1].append(token)
    if len(stack) > 1:
        raise InputError("this bracket is never closed", source.at_offset(stack[1][0]))
    return _uncommented(stack[0][1])


def _uncommented(items: list[Term]) -> list[Term]:
    kept: list[Term] = []
    for item in reversed(items):
        if item == "#;":
            del kept[-1:]
        else:
            kept.append(item)
    return kept[::-1]


def one_term(text: str) -> Term:
    terms = parse(Source(text))
    if len(terms) != 1:
        raise InputError(f"`{' '.join(text.split())}` is not one pattern")
    return terms[0]


def is_variable(term: Term) -> bool:
    return isinstance(term, str) and term.startswith("?")


def subterms(term: Term) -> Iterator[Term]:
    pending = [term]
    while pending:
        yield (term := pending.pop())
        if isinstance(term, tuple):
            pending += reversed(term)


def substitute(term: Term, values: Mapping[str, Term]) -> Term:
    return values.get(term, term) if isinstance(term, str) else tuple(substitute(each, values) for each in term)


def match(pattern: Term, term: Term, found: dict[str, Term]) -> bool:
    """Whether the term has the pattern's shape. What its variables stand for is added to `found`."""
    if isinstance(pattern, str):
        return found.setdefault(pattern, term) == term if is_variable(pattern) else pattern == term
    return isinstance(term, tuple) and len(term) == len(pattern) and all(map(match, pattern, term, [found] * len(term)))
