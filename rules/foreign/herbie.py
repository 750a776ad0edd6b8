"""Herbie's `rules.rkt`, in which a symbol is a variable unless it is written in capitals."""

from collections.abc import Iterator

from eqsat.lang.source import Source
from eqsat.rules.foreign.terms import NUMBER, Form, Term, Written, parse


def read_herbie(source: Source) -> Iterator[Written]:
    for form in parse(source):
        match form:
            case Form(("define-rule", str(name), _, left, right, *_)):
                yield Written(name, source.at_offset(form.offset), _pattern(left), _pattern(right))
            case ("define-rules", _, *entries) | ("define-ruleset" | "define-ruleset*", _, _, *entries):
                for before, entry in zip(["", *entries], entries):
                    if isinstance(entry, Form) and before != "#:type":
                        yield _rule(entry, source)


def _rule(entry: Form, source: Source) -> Written:
    place = source.at_offset(entry.offset)
    match entry:
        case (str(name), left, right, *_):
            return Written(name, place, _pattern(left), _pattern(right))
    return Written("", place, fault="a rule is written [name left right]")


def _pattern(term: Term) -> Term:
    if isinstance(term, tuple):
        return (*term[:1], *map(_pattern, term[1:]))
    return term if NUMBER.fullmatch(term) or term.isupper() else f"?{term}"
