"""Listings and diffs, as HTML. Users' text goes in only through `escape`."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from html import escape
from itertools import zip_longest

from rich.syntax import Syntax

from eqsat.view.source import SourceFile

_CONTEXT = 6  # lines around a change
_MOST_LINES = 400  # of a diff
_MOST_WORDS = 400  # in a line whose changed words are marked
_ALIKE = 0.7  # the share of their words that two lines then have in common
_LANGUAGES = {"c": "c", "h": "c", "cu": "cuda", "cuh": "cuda", "json": "json"}


def source_listing(source: SourceFile, linked: Iterable[int], remarks: Mapping[int, str]) -> str:
    """The `linked` lines are buttons."""
    language, linked = _LANGUAGES.get(source.name.rpartition(".")[2].lower(), "python"), set(linked)
    rows: list[str] = []
    for number, text in zip(source.lines, _coloured(list(source.lines.values()), language)):
        if rows and number - 1 not in source.lines:
            rows.append(_row("gap", "", "⋯"))
        text += f' <span class="remark">{escape(remarks[number])}</span>' if number in remarks else ""
        tag = "button" if number in linked else "div"
        rows.append(f'<{tag} class="row" data-line="{number}"><i>{number}</i><code>{text}</code></{tag}>')
    return "".join(rows)


def listing(code: str, language: str) -> str:
    lines = _coloured(code.rstrip("\n").split("\n"), language)
    return "".join(_row("", str(number), text) for number, text in enumerate(lines, 1))


def diff(old: str, new: str) -> str:
    """Side by side. A line that has only moved in or out counts as unchanged."""
    if old == new:
        return listing(new, "python")
    before, after = old.splitlines(), new.splitlines()
    matcher = SequenceMatcher(None, list(map(str.strip, before)), list(map(str.strip, after)), autojunk=False)
    rows = []
    for group in matcher.get_grouped_opcodes(_CONTEXT):
        rows += [_row("gap", "", "⋯")] if group[0][1] else []
        for kind, *ends in group:
            for gone, come in zip_longest(before[ends[0] : ends[1]], after[ends[2] : ends[3]], fillvalue=""):
                left, right = ("", "") if kind == "equal" else ("removed", "added")
                rows.append(f'<div class="pair">{_side(left, gone, come)}{_side(right, come, gone)}</div>')
    if len(rows) > _MOST_LINES:
        rows[_MOST_LINES:] = [_row("gap", "", f"⋯ {len(rows) - _MOST_LINES:,} more lines: opt --print-after has all")]
    return "".join(rows) or listing(new, "python")


def _side(kind: str, line: str, other: str) -> str:
    """Indented by half, since two nests must fit in one width."""
    text = line.lstrip()
    indent = " " * ((len(line) - len(text)) // 2)
    if not (kind and text):
        return _row("", "", indent + escape(text))
    return _row(kind, "-" if kind == "removed" else "+", indent + _marked(text, other.lstrip()))


def _marked(line: str, other: str) -> str:
    """With the words marked that the other line lacks, if the two are alike."""
    words, others = (re.findall(r"\w+|\s+|.", each) for each in (line, other))
    matcher = SequenceMatcher(None, words, others, autojunk=False)
    if max(len(words), len(others)) > _MOST_WORDS or matcher.ratio() < _ALIKE:
        return escape(line)
    parts = ((kind, escape("".join(words[start:end]))) for kind, start, end, _, _ in matcher.get_opcodes())
    return "".join(text if kind == "equal" or not text.strip() else f"<mark>{text}</mark>" for kind, text in parts)


def _row(kind: str, margin: str, html: str) -> str:
    return f'<div class="row {kind}"><i>{margin}</i><code>{html}</code></div>'


def _coloured(lines: Sequence[str], language: str) -> list[str]:
    """A token's classes are its kinds, as Pygments names them."""
    lexer, code = Syntax("", language).lexer, "\n".join(lines)
    coloured = [""]
    for kinds, text in lexer.get_tokens(code) if lexer else [((), code)]:
        first, *rest = (f'<span class="{" ".join(kinds)}">{escape(part)}</span>' for part in text.split("\n"))
        coloured[-1] += first
        coloured += rest
    return coloured[: len(lines)]
