"""A C file with each loop that eqsat can improve put behind a call of its kernel."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from eqsat.c.regions import Refusal, Region, neighbours, regions, together, whole, within
from eqsat.c.syntax import Node, Unreadable
from eqsat.c.text import File
from eqsat.c.unit import Build, Unit
from eqsat.codegen.names import identifier
from eqsat.dropin import calls, embed
from eqsat.dropin.gain import gains
from eqsat.dropin.parallel import optimize_in_parallel, parallel_loops
from eqsat.ir.freedoms import allows
from eqsat.ir.kernel import computed
from eqsat.ir.source import InputError, Place
from eqsat.ir.types import FLOATS, FloatMode
from eqsat.ir.values import variables
from eqsat.options import Options
from eqsat.pipeline import Optimized, optimize
from eqsat.system.collector import collector_paused
from eqsat.system.pool import Ended, in_order

Observer = Callable[[Optimized], object]


@dataclass(frozen=True)
class Replaced:
    function: str
    place: Place
    notes: Sequence[str]
    name: str  # of its kernel
    start: int
    end: int
    opening: str  # to stand before the statement
    code: str  # of the functions that it calls
    without_openmp: bool


@dataclass(frozen=True)
class Left:
    function: str
    place: Place
    reason: InputError


Outcome = Replaced | Left


def outcomes(
    unit: Unit, options: Options, name: str | None = None, jobs: int = 1, observe: Observer | None = None
) -> Iterator[list[Outcome]]:
    """Those of each function in turn. One that is picked by `name` is replaced even where no gain is expected."""
    if name is not None:
        return iter([_function(unit, options, observe, name, is_named=True)])
    if jobs == 1 or len(unit.spans) < 2:
        return (_function(unit, options, observe, each) for each in unit.spans)

    def failed(name: str, ended: Ended) -> list[Outcome]:
        return [Left(name, unit.spans[name].place, InputError(f"eqsat failed on it: {ended.cause}"))]

    task = partial(_in_worker, unit.file.name, unit.file.data, unit.build, options)
    return in_order(task, list(unit.spans), jobs, failed, forked=True)


def _in_worker(path: str, data: bytes, build: Build, options: Options, name: str) -> list[Outcome]:
    return _function(_parsed(path, data, build), options, None, name)


@lru_cache(maxsize=1)
def _parsed(path: str, data: bytes, build: Build) -> Unit:
    return Unit(File(path, data), build)


@collector_paused()
def _function(
    unit: Unit, options: Options, observe: Observer | None, name: str, *, is_named: bool = False
) -> list[Outcome]:
    if not is_named and not unit.may_loop(name):
        return []
    found: dict[Node, Outcome] = {}
    try:
        function = unit.function(name)
        parts = list(regions(unit, function))
        if is_named and not parts:
            parts = [whole(unit, function)]
    except Unreadable as error:
        return [Left(name, unit.spans[name].place, error)]
    outermost = [each for each in parts if isinstance(each, Region)]
    while parts:
        part = parts.pop(0)
        try:
            if isinstance(part, Refusal):
                raise part.reason
            found[part.node] = replaced = _replaced(unit, part, options, observe, is_forced=is_named)
            if replaced.without_openmp and part.node.is_loop:  # each thread can still run kernels
                parts[:0] = within(unit, part)
        except InputError as error:
            found[part.node] = Left(name, part.node.span.place, error)
    gaining = {node for node, outcome in found.items() if isinstance(outcome, Replaced) and outcome.notes}
    for run in neighbours(function, [each for each in outermost if each.node not in gaining]):
        with suppress(InputError):
            found[run[0].node] = _replaced(unit, together(unit, run), options, observe, is_forced=False)
            for each in run[1:]:
                del found[each.node]
    return list(found.values())


def _replaced(unit: Unit, region: Region, options: Options, observe: Observer | None, *, is_forced: bool) -> Replaced:
    reading, place = region.reading, region.node.span.place
    dependence = unit.macros.dependence(region.node.span, reading.relies)
    if region.parallel_loops:
        result = optimize_in_parallel(reading.kernel, replace(options, target="c"))
    else:  # threads that its author did not ask for may cost more than they give
        result = optimize(reading.kernel, **vars(replace(options, target="c", sequential=["grid"])))
    if observe:
        observe(result)
    notes = gains(result, reading.test)
    if not notes and not is_forced:
        reasons = "".join(f"; {line}" for line in result.context.advice[:1])
        raise Unreadable(f"it can be read, but no gain is expected{reasons}", place)
    if not set(variables(*computed(result.kernel.body))).isdisjoint(reading.unknown_sizes):
        raise Unreadable("the optimized code needs the size of an array, which is not known", place)
    name = f"eqsat_{identifier(region.function.name)}_{place.line}_{place.column}"
    code = embed.function(replace(result.kernel, name=name), result.settings.mode, options.machine)
    without_openmp = region.needs_openmp or parallel_loops(result.kernel, code) < region.parallel_loops
    if without_openmp:
        notes.append("not with OpenMP, since the optimized code would not do what its pragma asks")
    for suffix, helper in (("test", reading.test), ("rows", reading.row_ends)):
        if helper:
            code = embed.function(replace(helper, name=f"{name}_{suffix}"), "strict", options.machine) + f"\n{code}"
    if reading.tables:
        code = f"{embed.EVEN}\n{code}"
    indent = re.split(r"[^ \t]", place.text)[0]
    lines = calls.opening(reading, name, dependence, without_openmp=without_openmp, indent=indent)
    return Replaced(
        region.function.name,
        place,
        notes,
        name,
        region.span.start,
        region.span.end,
        "\n".join(lines),
        code,
        without_openmp,
    )


def checked(unit: Unit, found: Sequence[Outcome], mode: FloatMode) -> list[Outcome]:
    """With any replacement taken back that does not compile where it stands, as when a name is not in scope there."""

    def errors(some: Sequence[Outcome]) -> list[InputError]:
        return Unit(File(unit.file.name, spliced(unit, some, mode)), unit.build).errors

    if not any(isinstance(each, Replaced) for each in found) or not errors(found):
        return list(found)
    return [
        Left(each.function, each.place, InputError(f"a call in its place would not compile: {wrong[0].cause}"))
        if isinstance(each, Replaced) and (wrong := errors([each]))
        else each
        for each in found
    ]


def spliced(unit: Unit, found: Sequence[Outcome], mode: FloatMode) -> bytes:
    """Text is only inserted, and `#line` keeps the places that the compiler reports and `assert` prints."""
    replaced = [each for each in found if isinstance(each, Replaced)]
    file = unit.file
    if not replaced and (allows(mode, "contract") or not _may_fuse(unit)):
        return file.data
    name = json.dumps(file.name.encode(errors="replace").decode(), ensure_ascii=False)
    top = file.tokens[0].start
    insertions = [_lines(file, top, embed.prelude([each.code for each in replaced], mode), f" {name}")]
    for each in replaced:
        insertions += _lines(file, each.start, each.opening), (each.end, calls.CLOSING)
    parts, done = list[bytes](), 0
    for offset, text in sorted(insertions, key=lambda insertion: insertion[0]):
        parts += file.data[done:offset], text.encode()
        done = offset
    return b"".join([*parts, file.data[done:]])


def _may_fuse(unit: Unit) -> bool:
    with suppress(Unreadable):
        nodes = (node for name in unit.definitions for node in unit.function(name).body.walk())
        return any(node.data in ("*", "*=", "/", "/=") and node.children[1:] and node.type in FLOATS for node in nodes)
    return True


def _lines(file: File, offset: int, text: str, name: str = "") -> tuple[int, str]:
    """Whole lines to stand before an offset, at the start of its line if nothing else is there."""
    start = len(file.data[:offset].rstrip(b" \t"))
    is_first = start == 0 or (file.text[start - 1] == "\n" and not file.data[:start].rstrip().endswith(b"\\"))
    lines = f"{text}\n#line {file.place(offset).line}{name}\n"
    return (start, lines) if is_first else (offset, f"\n{lines}")
