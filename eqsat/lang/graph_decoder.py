"""The text of a JSON graph to its nodes."""

import json
import re
from collections.abc import Iterator
from typing import TypeVar

import msgspec

from eqsat.ir.source import InputError, Place
from eqsat.lang import graph_nodes as nodes
from eqsat.lang.expression import suggestion
from eqsat.lang.graph_nodes import FORMAT, NODES, VERSION, AnyNode
from eqsat.lang.source import COMMENT, Source
from eqsat.lang.validate import check_name

T = TypeVar("T")


class _Header(msgspec.Struct):
    format: str | None = None
    version: int | None = None


class _Tag(msgspec.Struct):
    op: str


def decode_graph(text: str, file: str, first_line: int = 1) -> tuple[nodes.Graph, list[tuple[AnyNode, Place]], Source]:
    """The graph, each of its nodes with its place, and the text that those are in."""
    text = COMMENT.sub("", text)
    source = Source(text, file, first_line)
    header = _decode(text, _Header, source)
    if header.format != FORMAT:
        raise InputError(f'this is not a kernel graph: it lacks "format": "{FORMAT}"', key_place(source, "format"))
    if header.version is not None and header.version > VERSION:
        cause = f"this is version {header.version} of {FORMAT}, and this eqsat reads version {VERSION}: upgrade eqsat"
        raise InputError(cause, key_place(source, "version"))
    graph = _decode(text, nodes.Graph, source)
    if graph.name is not None:
        check_name(graph.name, key_place(source, "name"))
    return graph, list(_nodes(graph, source)), source


def key_place(source: Source, key: str) -> Place:
    return source.at_offset(max(0, source.text.find(f'"{key}"')))


def _decode(text: str, type_: type[T], source: Source, offset: int = 0) -> T:
    """`text` stands at `offset` in the source."""
    try:
        return msgspec.json.decode(text, type=type_)
    except msgspec.ValidationError as error:
        key = re.search(r"(?:at `\$\.|unknown field `)(\w+)", str(error))
        within = max(0, text.find(f'"{key[1]}"')) if key else 0
        raise InputError(str(error), source.at_offset(offset + within)) from None
    except msgspec.DecodeError as error:
        cause, _, byte = str(error).removesuffix(")").partition(" (byte ")
        if cause.endswith("trailing characters"):
            cause += ": for a graph on each line, use --lines"
        within = len(text.encode()[: int(byte)].decode(errors="ignore") if byte else text.rstrip())
        raise InputError(cause, source.at_offset(offset + within)) from None
    except RecursionError:
        raise InputError("this JSON is nested too deeply", source.at_offset(offset)) from None


def _nodes(graph: nodes.Graph, source: Source) -> Iterator[tuple[AnyNode, Place]]:
    end = max(0, source.text.find('"nodes"'))
    for raw in graph.nodes:
        text = bytes(raw).decode()
        start = source.text.index(text, end)
        op, end = _decode(text, _Tag, source, start).op, start + len(text)
        if op not in NODES:
            own = f'For one of your own, write "op": "opaque", "kind": {json.dumps(op)}'
            raise InputError(f"{op!r} is not an op{suggestion(op, NODES) or '.'} {own}", source.at_offset(start))
        yield _decode(text, NODES[op], source, start), source.at_offset(start)
