"""Where the boxes and edges of a picture go. Graphviz decides that from their sizes, and is given none of the text."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from pygraphviz import AGraph

_MARGIN = 20
_LOOP = 22  # a curve goes three quarters of this far, which is within the margin and the gap between columns
# `nslimit` and `mclimit` bound the searches for short edges and few crossings, which are slow on dense graphs.
_SETTINGS = """
    rankdir=LR; nodesep=0.1; ranksep=0.42; nslimit=2; nslimit1=2; mclimit=0.5;
    node [shape=plain]; edge [arrowhead=none];
"""

Vertex = TypeVar("Vertex")


class Shape(NamedTuple):
    """Of a box, which is a stack of rows. Edges come in at the first."""

    width: int
    rows: Sequence[int]  # their heights


class Link(NamedTuple):
    source: int
    row: int
    target: int
    weight: int  # how much it matters that the edge is short


@dataclass(frozen=True)
class Layout:
    width: int
    height: int
    corners: Mapping[int, tuple[int, int]]  # the top left of each box
    paths: Mapping[Link, str]  # as SVG writes them


def lay_out(shapes: Mapping[int, Shape], links: Sequence[Link]) -> Layout:
    boxes = [f"{number} [label=<{_table(shape)}>];" for number, shape in shapes.items()]
    back, routed = _closing_cycles(links), [link for link in links if link.source != link.target]
    edges = [f"{_ends(link, link in back)} [id={at}, weight={link.weight}];" for at, link in enumerate(routed)]
    graph = AGraph(string=" ".join(["digraph {", _SETTINGS, *boxes, *edges, "}"]))
    drawn = json.loads(graph.draw(format="json0", prog="dot"))
    graph.close()

    def numbers(text: str) -> list[float]:
        return [float(each) for each in text.split(",")]

    curves = {routed[int(edge["id"])]: list(map(numbers, edge["pos"].split())) for edge in drawn.get("edges", ())}
    frame = numbers(drawn["bb"])
    xs, ys = zip(frame[:2], frame[2:], *(point for curve in curves.values() for point in curve))

    def placed(x: float, y: float) -> tuple[int, int]:
        return round(x - left), round(top - y)

    def path(curve: Sequence[Sequence[float]]) -> str:
        first, *rest = ("{},{}".format(*placed(*point)) for point in curve)
        return f"M{first}C{' '.join(rest)}"

    left, top, corners = min(xs) - _MARGIN, max(ys) + _MARGIN, {}
    for box in drawn["objects"]:
        (x, y), shape = numbers(box["pos"]), shapes[int(box["name"])]
        corners[int(box["name"])] = placed(x - shape.width / 2, y + sum(shape.rows) / 2)
    paths = {link: path(curve[::-1] if link in back else curve) for link, curve in curves.items()}
    paths |= {link: _loop(corners[link.source], shapes[link.source], link.row) for link in links if link not in paths}
    return Layout(*placed(max(xs) + _MARGIN, min(ys) - _MARGIN), corners, paths)


def _closing_cycles(links: Sequence[Link]) -> set[Link]:
    """The edges in a cycle that lead to an earlier box.

    Graphviz would choose such edges itself, but makes more columns, and leads each round both of its boxes.
    """
    targets = defaultdict(set)
    for link in links:
        targets[link.source].add(link.target)
    order = {box: at for at, box in enumerate(targets)}
    below = {box: reached([box], targets.__getitem__) for box in order}
    in_cycles = (link for link in links if link.source in below.get(link.target, ()))
    return {link for link in in_cycles if order[link.target] < order[link.source]}


def reached(starts: Iterable[Vertex], targets: Callable[[Vertex], Set[Vertex]]) -> set[Vertex]:
    seen = set(queue := list(starts))
    for each in queue:
        queue += (found := targets(each) - seen)
        seen |= found
    return seen


def _ends(link: Link, is_back: bool) -> str:
    node, box = f"{link.source}:{link.row}", f"{link.target}:0"
    return f"{box}:e -> {node}:w" if is_back else f"{node}:e -> {box}:w"


def _loop(corner: tuple[int, int], shape: Shape, row: int) -> str:
    """From a row to its own box, close beside it. Graphviz's loops cut through the boxes nearby."""
    x, start = corner[0] + shape.width, corner[1] + sum(shape.rows[:row]) + shape.rows[row] // 2
    end = corner[1] + shape.rows[0] // 2
    return f"M{x},{start}C{x + _LOOP},{start} {x + _LOOP},{end} {x},{end}"


def _table(shape: Shape) -> str:
    rows = (
        f'<tr><td port="{row}" width="{shape.width}" height="{height}" fixedsize="true"></td></tr>'
        for row, height in enumerate(shape.rows)
    )
    return f'<table border="0" cellborder="0" cellspacing="0" cellpadding="0">{"".join(rows)}</table>'
