"""What to draw of an e-graph in each round, and where."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from math import isqrt
from textwrap import wrap

from rich.cells import cell_len

from eqsat.explain.profiles import rounds_of
from eqsat.explain.recording import Recording
from eqsat.explain.reports import Round
from eqsat.explain.wording import Wording, shortened
from eqsat.ir.values import Value, var
from eqsat.saturate.plain.engine import PlainRun
from eqsat.saturate.trace import Run
from eqsat.view.layout import Link, Shape, lay_out, reached
from eqsat.view.readers import Class, Form, State, states

MOST_CLASSES = 80  # in one picture
MOST_NODES = 8  # in one class, besides those that the result or another class depends on
MOST_EDGES = 160  # likewise. Graphviz slows down beyond, and so does a reader
_LONGEST = 300  # of a node that is written out
_COLUMNS = 24  # of a label, which goes on in further lines
# In pixels. `page.js` and `page.css` draw to these.
_GLYPH, _LINE, _CAPTION, _PADDING = 7.25, 15, 20, 10


@dataclass(frozen=True)
class Node:
    lines: Sequence[str]  # of its label, in which an operand that is a class is `#` and its number
    height: int
    extracted: bool
    new: bool  # in this round

    @property
    def label(self) -> str:
        return " ".join(self.lines)


@dataclass(frozen=True)
class Box:
    """A class."""

    number: int  # which it keeps from round to round. Classes that merge go by the lowest
    merged: Sequence[int]  # the numbers of the others that have come into it
    caption: str
    root: bool
    nodes: Sequence[Node]
    more: int  # members that are not drawn
    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class Edge:
    source: int
    node: int  # its position in that box
    target: int
    path: str


@dataclass(frozen=True)
class Picture:
    round: Round
    result: str  # what extraction gives at this point, a value to a line
    boxes: Sequence[Box]
    edges: Sequence[Edge]
    more: int  # classes that a root reaches, and that are not drawn
    unreached: int  # classes that none does, since what used them has been rewritten
    equalities: Sequence[
        Sequence[tuple[str, bool]]
    ]  # those of them with several nodes, written out, and if each is new
    width: int
    height: int


def pictures(
    recording: Recording, run: Run | PlainRun, words: Wording, results: Callable[[Sequence[Value]], Sequence[str]]
) -> list[Picture]:
    artist = _Artist(words)
    return [
        artist.picture(state, each, "\n".join(results(outcome.results)))
        for state, each, outcome in zip(states(recording, run), rounds_of(recording, run), recording.history(run))
    ]


class _Artist:
    """Draws the rounds of one e-graph, in order."""

    def __init__(self, words: Wording) -> None:
        self.words, self.count = words, 0
        self.numbers: dict[Class, list[int]] = {}  # all that each class has gone by, lowest first

    def number(self, eclass: Class) -> int:
        if eclass not in self.numbers:
            self.count += 1
            self.numbers[eclass] = [self.count]
        return self.numbers[eclass][0]

    def picture(self, state: State, its_round: Round, result: str) -> Picture:
        earlier, self.numbers = self.numbers, {}
        for eclass, numbers in earlier.items():
            heir = state.heir(eclass)
            self.numbers[heir] = sorted(self.numbers.get(heir, []) + numbers)
        forms = cache(state.forms)
        chosen = _chosen(state, forms)
        numbered = {self.number(eclass): eclass for eclass in chosen}
        nodes = {number: list(map(self.node, chosen[eclass])) for number, eclass in numbered.items()}
        links = [
            Link(number, row, self.number(operand), 8 if form.extracted else 1)
            for number, eclass in numbered.items()
            for row, form in enumerate(chosen[eclass], 1)
            for operand in dict.fromkeys(form.operands)
            if operand in chosen
        ]
        more = {number: len(forms(eclass)) - len(chosen[eclass]) for number, eclass in numbered.items()}
        captions = {
            number: f"#{number}{' root' * (eclass in state.roots)}{f', and {more[number]:,} more' * bool(more[number])}"
            for number, eclass in numbered.items()
        }
        shapes = {number: _shape(captions[number], nodes[number]) for number in numbered}
        layout = lay_out(shapes, links)
        boxes = [
            Box(
                number,
                self.numbers[eclass][1:],
                captions[number],
                eclass in state.roots,
                nodes[number],
                more[number],
                *layout.corners[number],
                shapes[number].width,
                sum(shapes[number].rows),
            )
            for number, eclass in numbered.items()
        ]
        edges = [Edge(link.source, link.row - 1, link.target, layout.paths[link]) for link in links]
        live = reached(state.roots, lambda eclass: {each for form in forms(eclass) for each in form.operands})
        others = [eclass for eclass in state.classes if eclass not in chosen]
        unreached = [eclass for eclass in others if eclass not in live]
        several = [forms(eclass) for eclass in unreached if len(forms(eclass)) > 1]
        several.sort(key=lambda each: not any(form.new for form in each))
        equalities = [[self.written_out(form, state) for form in each[:MOST_NODES]] for each in several[:MOST_CLASSES]]
        counts = len(others) - len(unreached), len(unreached)
        return Picture(its_round, result, boxes, edges, *counts, equalities, layout.width, layout.height)

    def written_out(self, form: Form, state: State) -> tuple[str, bool]:
        return shortened(self.words(form.value(lambda eclass, _: state.smallest(eclass))), _LONGEST), form.new

    def node(self, form: Form) -> Node:
        label = self.words(form.value(lambda eclass, type_: var(f"#{self.number(eclass)}", type_)))
        # A sum breaks before a sign, if it can. A long one gets longer lines, to keep its box in shape.
        columns = max(_COLUMNS, isqrt(len(label) * 6))
        parts = [part.replace(" ", "\0") if len(part) < columns else part for part in re.split(r" (?=[-+] )", label)]
        lines = wrap(" ".join(parts), columns, break_long_words=False, break_on_hyphens=False)
        lines = [line.replace("\0", " ") for line in lines]
        return Node(lines, len(lines) * _LINE + _PADDING, form.extracted, form.new)


def _shape(caption: str, nodes: Sequence[Node]) -> Shape:
    columns = max(map(cell_len, [caption, *(line for node in nodes for line in node.lines)]))
    return Shape(round(columns * _GLYPH) + 2 * _PADDING, [_CAPTION, *(node.height for node in nodes)])


def _chosen(state: State, forms: Callable[[Class], Sequence[Form]]) -> dict[Class, list[Form]]:
    """The classes to draw, each with its nodes. A path of drawn edges leads to each from a root.

    The result comes first, and then what the other nodes use, nearest first.
    """
    boxed = set(state.classes)
    roots = [root for root in dict.fromkeys(state.roots) if root in boxed] or state.roots[:1]
    chosen: dict[Class, set[int]] = {}

    def reach(wanted: Callable[[int, Form], bool]) -> None:
        for eclass in (queue := list(chosen)):
            for position, form in enumerate(forms(eclass)):
                missing = [each for each in dict.fromkeys(form.operands) if each not in chosen]
                if (missing := missing[: MOST_CLASSES - len(chosen)]) and wanted(position, form):
                    chosen[eclass].add(position)
                    chosen.update({each: set() for each in missing})
                    queue += missing

    for root in roots:
        if len(chosen) < MOST_CLASSES:
            chosen.setdefault(root, set())
            reach(lambda _, form: form.extracted)
    reach(lambda position, _: position < MOST_NODES)
    reach(lambda *_: True)

    def edges(form: Form) -> int:
        return len(chosen.keys() & form.operands)

    for eclass, positions in chosen.items():
        positions.update(position for position, form in enumerate(forms(eclass)) if form.extracted or not position)
    room = MOST_EDGES - sum(edges(forms(eclass)[at]) for eclass, positions in chosen.items() for at in positions)
    for position in range(MOST_NODES):
        for eclass, positions in chosen.items():
            for form in forms(eclass)[position : position + 1]:
                if position not in positions and edges(form) <= max(room, 0):
                    positions.add(position)
                    room -= edges(form)
    return {eclass: [forms(eclass)[at] for at in sorted(positions)] for eclass, positions in chosen.items()}
