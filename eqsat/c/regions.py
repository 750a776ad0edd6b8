"""The loops of a function that other code can be put around."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from eqsat.c import pragmas
from eqsat.c.extents import extent, preamble
from eqsat.c.reading import Reading, read_statement
from eqsat.c.syntax import JUMPS, VOID, Function, Node, Run, Unreadable
from eqsat.c.text import Span
from eqsat.c.unit import Unit
from eqsat.ir.dataflow import values_of
from eqsat.ir.kernel import For, read, written

_MOST_JOINED = 8  # loops in one region


@dataclass(frozen=True)
class Region:
    function: Function
    node: Node
    span: Span  # with its pragmas and its semicolon
    reading: Reading
    pragmas: tuple[str, ...]  # its own, and those inside it

    @property
    def parallel_loops(self) -> int:
        """How many the author has OpenMP share out."""
        return max((pragmas.collapsed(each) for each in self.pragmas if pragmas.is_plain(each)), default=0)

    @property
    def needs_openmp(self) -> bool:
        """Whether its pragmas ask OpenMP for more than a `grid` loop gives, or change what its variables mean."""
        reading, asked = self.reading, [each for each in self.pragmas if each.startswith("omp")]
        stored = {reading.arguments.get(buffer.name) for buffer in written(reading.kernel.body)}
        has_results = reading.outputs or reading.exits or pragmas.private(asked) & stored
        may_have_copies = any("threadprivate" in file.text for file in {span.file for span in reading.relies})
        return any(has_results or may_have_copies or not pragmas.is_plain(each) for each in asked)


@dataclass(frozen=True)
class Refusal:
    node: Node
    reason: Unreadable


def regions(unit: Unit, function: Function) -> Iterator[Region | Refusal]:
    """Each outermost loop; or else why it cannot be read, and then the loops inside it."""
    return _inside(unit, function, function.body, 0)


def within(unit: Unit, region: Region) -> Iterator[Region | Refusal]:
    """The loops inside a region's own."""
    return _below(unit, region.function, region.node, region.pragmas, 0)


def whole(unit: Unit, function: Function) -> Region:
    """Its body, for a reader of the kernel. Raises `Unreadable`."""
    if function.body.span.tokens[0].text != "{":
        raise function.body.refuse("a macro writes this function")
    return _region(unit, function, function.body, function.body.span, ())


def neighbours(function: Function, loops: Sequence[Region]) -> list[list[Region]]:
    """The runs of these loops that are worth reading together, since they might be fused."""
    siblings = {pair for node in function.body.walk() if node.kind == "block" for pair in pairwise(node.children)}
    runs = [[each] for each in loops[:1]]
    for first, second in pairwise(loops):
        if (first.node, second.node) in siblings and len(runs[-1]) < _MOST_JOINED and _are_alike(first, second):
            runs[-1].append(second)
        else:
            runs.append([second])
    return [run for run in runs if run[1:]]


def together(unit: Unit, run: Sequence[Region]) -> Region:
    """Raises `Unreadable`."""
    span = run[0].span._replace(end=run[-1].span.end)
    return _region(unit, run[0].function, Run("block", tuple(each.node for each in run), None, VOID, span), span, ())


def _are_alike(first: Region, second: Region) -> bool:
    """Whether they have one range and an array in common, with no directive between them and no jump out of them."""
    if Span(first.span.file, first.span.end, second.span.start).tokens:
        return False
    if any(each.pragmas or any(node.kind in JUMPS for node in each.node.walk()) for each in (first, second)):
        return False
    bodies = first.reading.kernel.body, second.reading.kernel.body
    ranges = [{each.operands for each in body if isinstance(each, For)} for body in bodies]
    arrays = [{each.name for each in read(body) | written(body) if each.space == "param"} for body in bodies]
    return bool(ranges[0] & ranges[1] and arrays[0] & arrays[1])


def _inside(unit: Unit, function: Function, parent: Node, joined: int) -> Iterator[Region | Refusal]:
    """The next `joined` loops belong to a pragma further out."""
    for position, node in enumerate(parent.children):
        if parent.kind not in ("block", "if", "for", "do", "switch") or not any(each.is_loop for each in node.walk()):
            continue
        try:
            start, own = preamble(unit, parent, position)
        except Unreadable as error:
            yield Refusal(node, error)
            continue
        if node.is_loop and not joined and not _runs_once(node):
            try:
                yield _region(unit, function, node, extent(parent, position, start), own)
                continue
            except Unreadable as error:
                yield Refusal(node, error)
        yield from _below(unit, function, node, own, joined)


def _below(unit: Unit, function: Function, node: Node, own: Sequence[str], joined: int) -> Iterator[Region | Refusal]:
    if not (obstacles := [each for each in own if not pragmas.allows_calls(each)]):
        joined = max(joined, 1, *map(pragmas.collapsed, own)) - 1 if node.is_loop else joined
        yield from _inside(unit, function, node, joined)
    elif not node.is_loop:
        yield Refusal(node, node.refuse(f"it is under {pragmas.shown(obstacles[0])}"))


def _runs_once(loop: Node) -> bool:
    return loop.kind == "do" and loop.children[1].kind == "number" and not loop.children[1].data


def _region(unit: Unit, function: Function, node: Node, span: Span, own: Sequence[str]) -> Region:
    for pragma in own:
        if not pragmas.is_about_a_loop(pragma):
            raise node.refuse(f"it is under {pragmas.shown(pragma)}")
    if function.is_inline and not function.is_static:
        raise node.refuse("an `inline` function that is not `static` may not call a static one")
    _check_labels(function, node)
    is_body = node is function.body
    inner = _inner_pragmas([node.span], may_be_parallel=is_body)
    reading = read_statement(unit, function, node)
    inner += _inner_pragmas(reading.relies, may_be_parallel=is_body)
    if "fenv.h" in unit.headers and any(value.type.is_float for value in values_of(reading.kernel)):
        raise node.refuse("the file includes <fenv.h>, so it may change the rounding or look at exceptions")
    return Region(function, node, span, reading, tuple(dict.fromkeys([*own, *inner])))


def _check_labels(function: Function, code: Node) -> None:
    if code.cases:
        raise code.cases[0].refuse("a `switch` may jump into this loop")
    inside = set(code.walk())
    labels = {node.data for node in inside if node.kind == "label"}
    for node in function.body.walk() if labels else ():
        is_jump = node.kind == "goto" and node.data in labels and node not in inside
        if is_jump or (node.kind == "unknown" and node.data == "a computed goto"):
            raise node.refuse("this `goto` may go into a loop")


def _inner_pragmas(spans: Sequence[Span], *, may_be_parallel: bool) -> list[str]:
    found = []
    for span in spans:
        for token in span.tokens:
            pragma = pragmas.of(token)
            if pragma and (pragmas.is_about_a_loop if may_be_parallel else pragmas.is_about_one_thread)(pragma):
                found.append(pragma)
            elif pragma or token.text == "_Pragma":
                what = pragmas.shown(pragma) if pragma else "_Pragma"
                raise Unreadable(f"it holds {what}", span.file.place(token.start))
    return found
