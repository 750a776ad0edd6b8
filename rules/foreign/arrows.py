"""Rules as text, `name: left => right if condition`, as egg's users and Ruler write them, and Ruler's JSON."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace

from eqsat.ir.source import InputError, Place
from eqsat.lang.source import Source
from eqsat.rules.foreign.terms import Term, Written, one_term, parse

_BOTH_WAYS = {"=>": False, "==>": False, "->": False, "-->": False, "<=>": True, "<==>": True, "<->": True}
_COMMENT = re.compile(r"(?:^|(?<=\s))(?:#(?![bx][\da-fA-F]+\b)|//(?!\s*[(?\d])|;).*|^\s*//.*", re.MULTILINE)
_LISTS = ("eqs", "all_eqs", "rules", "new_eqs")  # where Ruler's reports keep their rules


def read_lines(source: Source) -> Iterator[Written]:
    """A rule goes on over the lines that are indented further than its first."""
    text = _COMMENT.sub(lambda comment: " " * len(comment[0]), source.text)
    for found in re.finditer(r"^([ \t]*)(\S.*(?:\n\1[ \t]+\S.*)*)", text, re.MULTILINE):
        yield read_arrow(found[2], source.at_offset(found.start(2)))


def read_arrow(text: str, place: Place) -> Written:
    try:
        terms = parse(Source(text))
        arrow = next((at for at, term in enumerate(terms) if at and term in _BOTH_WAYS), None)
        if arrow is None or len(terms) < arrow + 2:
            raise InputError("a rule is written `left => right`, `left ==> right` or `left <=> right`")
        rest = terms[arrow + 2 :]
        if len(rest) % 2 or any(word not in ("if", "when") for word in rest[::2]):
            raise InputError("only `if` and a condition may follow the right side")
        if not all(isinstance(word, str) for word in terms[: arrow - 1]):
            raise InputError("only a name may come before the left side")
        name = " ".join(map(str, terms[: arrow - 1])).strip('": ')
        left, right = _unquoted(terms[arrow - 1]), _unquoted(terms[arrow + 1])
        return Written(name, place, left, right, tuple(map(_unquoted, rest[1::2])), _BOTH_WAYS[str(terms[arrow])])
    except InputError as error:
        return Written("", place, fault=error.cause)


def _unquoted(term: Term) -> Term:
    return one_term(term[1:-1]) if isinstance(term, str) and term.startswith('"') else term


def read_json(source: Source) -> Iterator[Written]:
    try:
        entries = json.loads(source.text)
    except json.JSONDecodeError as error:
        raise InputError(error.msg, source.at(error.lineno, error.colno)) from None
    offset = 0
    while isinstance(entries, dict):
        key = next((key for key in _LISTS if entries.get(key)), None)
        entries, offset = entries.get(key), max(offset, source.text.find(f'"{key}"', offset))
    for entry in entries if isinstance(entries, list) else []:
        name, first, text = "", str(entry), str(entry)
        if isinstance(entry, dict) and {"lhs", "rhs"} <= entry.keys():
            name, first = str(entry.get("name", "")), entry["lhs"]
            text = f"{first} {'<=>' if entry.get('bidirectional') else '=>'} {entry['rhs']}"
            text += "".join(f" if {entry[key]}" for key in ("cond", "condition") if entry.get(key))
        offset = max(offset, source.text.find(json.dumps(first), offset + 1))
        written = read_arrow(text, source.at_offset(offset))
        yield replace(written, name=name) if name and "=>" not in name else written
