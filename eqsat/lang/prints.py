"""`print` in the kernel language, read and written."""

import ast
from collections.abc import Iterator

from eqsat.ir.kernel import Print
from eqsat.ir.printing import conversion, joined
from eqsat.ir.source import Place
from eqsat.ir.values import Value
from eqsat.lang.tile_reader import TileReader


def read_print(call: ast.Call, reader: TileReader, place: Place) -> Print:
    glue = {"sep": " ", "end": "\n"}
    for keyword in call.keywords:
        match keyword:
            case ast.keyword("sep" | "end" as name, ast.Constant(str(text))):
                glue[name] = text
            case _:
                raise reader.source.error(keyword, "print takes only `sep` and `end`, each a plain string")
    pieces = [piece for arg in call.args for piece in (glue["sep"], *_pieces(arg, reader))]
    return joined([*pieces[1:], glue["end"]], place)


def _pieces(node: ast.expr, reader: TileReader) -> Iterator[str | tuple[Value, str]]:
    match node:
        case ast.Constant(str(text)):
            yield text
        case ast.JoinedStr(parts):
            yield from (piece for part in parts for piece in _pieces(part, reader))
        case ast.FormattedValue(field, _, ast.JoinedStr([ast.Constant(str(spec))])):
            value = reader.scalar(field)
            with reader.at(field):
                conversion(spec, value.type)
            yield value, spec
        case ast.FormattedValue(field, _, None | ast.JoinedStr([])):
            yield from _pieces(field, reader)
        case ast.FormattedValue(field):
            raise reader.source.error(field, "a format must be plain text, such as 8.3f")
        case _:
            yield reader.scalar(node), ""


def print_arguments(effect: Print, fields: list[str]) -> str:
    """What stands in the brackets, given the text of each value."""
    *texts, last = effect.texts
    escaped = [_escaped(text) for text in (*texts, last.removesuffix("\n"))]
    holes = [f"{{{field}{':' * bool(spec)}{spec}}}" for field, spec in zip(fields, effect.formats)]
    ending = "" if last.endswith("\n") else ', end=""'
    inside = "".join(text + hole for text, hole in zip(escaped, [*holes, ""]))
    return f'f"{inside}"{ending}'


def _escaped(text: str) -> str:
    special = {'"': '\\"', "{": "{{", "}": "}}"}
    return "".join(special.get(character) or repr(character)[1:-1] for character in text)
