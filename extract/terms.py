"""Extracted terms as text, in a length that is linear in the number of chosen nodes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from eqsat.extract.serialized import ENode

_LONGEST_INLINE = 72
_HOLE = "·"  # egglog's Python bindings spell an operator as a template, such as "· + ·"


def term_lines(nodes: Mapping[str, ENode], choices: Mapping[str, str], roots: Sequence[str]) -> Iterator[str]:
    """A line `%n = ...` for each shared or long subterm, then one for each root. `choices` has children first."""
    below = {eclass: [nodes[child].eclass for child in nodes[name].children] for eclass, name in choices.items()}
    distinct_roots = dict.fromkeys(roots)
    uses = Counter([*distinct_roots, *(child for children in below.values() for child in children)])
    text: dict[str, str] = {}
    named = 0
    for eclass, children in below.items():
        text[eclass] = _applied(_printable(nodes[choices[eclass]].op), [text[child] for child in children])
        long, shared = len(text[eclass]) > _LONGEST_INLINE, uses[eclass] > 1
        if (shared and children) or (long and (shared or eclass not in distinct_roots)):
            named += 1
            yield f"%{named} = {text[eclass]}"
            text[eclass] = f"%{named}"
    for root in distinct_roots:
        yield f"root {_printable(root)} = {text[root]}"


def _applied(op: str, arguments: list[str]) -> str:
    if not arguments:
        return op
    pieces = op.split(_HOLE)
    if len(pieces) != len(arguments) + 1:
        return f"{op}({', '.join(arguments)})"
    filled = "".join(piece + argument for piece, argument in zip(pieces, [*arguments, ""]))
    return f"({filled})" if " " in op else filled


def _printable(text: str) -> str:
    return text if text and text.isprintable() else repr(text)
