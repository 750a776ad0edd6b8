"""Values as text in the language, with the fewest parentheses and casts that read back the same."""

import math
import struct
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from eqsat.ir.lanes import Axis, axis_of
from eqsat.ir.ops import COMPARISONS, CONVERSIONS, DECLARED, OPS
from eqsat.ir.source import InputError
from eqsat.ir.types import BOOL, F32, F64, INDEX, Type
from eqsat.ir.values import Value, postorder

MAX_SIZE, MAX_DEPTH = 200_000, 10_000  # of one expression's text, in operations and operands
SELECT, ATOM = 1, 13
_LOGIC = {"or": 2, "and": 3, "not": 4}
MIRRORED = {"<": ">", "<=": ">=", "==": "==", "!=": "!="}


class Text(NamedTuple):
    text: str
    precedence: int = ATOM
    loose: bool = False  # made of literals, so that it takes the type of what stands beside it

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def show(root: Value) -> str:
    """One expression, in which a shared value is written out at each use."""
    order = postorder([root])
    _check_size(order)
    uses = Counter(arg for value in order for arg in value.args)
    texts: dict[Value, Text] = {}
    for value in order:
        texts[value] = spell(value, [texts[arg] for arg in value.args])
        for arg in value.args:
            uses[arg] -= 1
            if not uses[arg]:  # or a long sum would keep every one of its prefixes
                del texts[arg]
    return typed(root, texts[root]).text


def _check_size(order: list[Value]) -> None:
    sizes: dict[Value, int] = {}
    depths: dict[Value, int] = {}
    for value in order:
        sizes[value] = 1 + sum(sizes[arg] for arg in value.args)
        depths[value] = 1 + max((depths[arg] for arg in value.args), default=0)
        if sizes[value] > MAX_SIZE or depths[value] > MAX_DEPTH:
            cause = f"over {MAX_SIZE:,} terms long" if sizes[value] > MAX_SIZE else f"over {MAX_DEPTH:,} levels deep"
            raise InputError(f"written out, this expression is {cause}: put it in a kernel, which names its parts")


def float_text(value: Value) -> str:
    """The shortest decimal that rounds to this float constant."""
    number: float = value.data
    if value.type is not F64 and math.isfinite(number):
        for digits in range(1, 10):
            shorter = float(f"{number:.{digits}g}")
            # C rounds the decimal just once, so it must not be one that only a tie between floats brings here.
            near = math.nextafter(shorter, -math.inf), math.nextafter(shorter, math.inf)
            if abs(shorter) < 3.4028235e38 + 1e30 and struct.unpack("2f", struct.pack("2f", *near)) == (number, number):
                return repr(shorter)
    return repr(number)


def typed(value: Value, text: Text) -> Text:
    """Text that has the value's type wherever it stands, unless that is a literal's default."""
    return text if value.type is INDEX or value.type is F32 else _pinned(value, text)


def _pinned(value: Value, text: Text) -> Text:
    return Text(f"{value.type}({text.text})") if text.loose else text


def spell(value: Value, args: list[Text]) -> Text:
    """One operation, given the text of its operands."""
    op = value.op
    if op == "var":
        return _lane(axis) if (axis := axis_of(value)) else Text(value.data)
    if op == "broadcast":
        return Text(f"broadcast({typed(value, args[0]).text}, {value.data})")
    if op == "const":
        return _constant(value)
    if op in DECLARED:
        return _call(value, args)
    if op == "select":
        test, chosen, other = args
        loose = chosen.loose and other.loose
        if loose:
            chosen = typed(value, chosen)
        text = f"{chosen.within(SELECT + 1)} if {test.within(SELECT + 1)} else {other.text}"
        return Text(text, SELECT, loose and chosen.loose)
    chooses_index = any(arg.op == "select" and arg.type is INDEX for arg in value.args) and op not in CONVERSIONS
    if all(arg.loose for arg in args) and not chooses_index:
        args = [_pinned(value.args[0], args[0]), *args[1:]]
    if op == "cast":
        return Text(f"{value.type}({args[0].text})")
    if op == "bitcast":
        return Text(f"bitcast({args[0].text}, {value.type})")
    symbol, precedence = OPS[op].symbol, OPS[op].precedence
    if not symbol:
        return Text(f"{op}({', '.join(arg.text for arg in args)})")
    if value.type is BOOL and op in _LOGIC:
        symbol, precedence = f"{op} " if op == "not" else op, _LOGIC[op]
    if len(args) == 1:
        return Text(symbol + args[0].within(precedence), precedence)
    left, right = args[::-1] if op == "add" and axis_of(value.args[0]) and not axis_of(value.args[1]) else args
    if op in COMPARISONS and value.args[0].op == "const" != value.args[1].op:
        left, symbol, right = right, MIRRORED[symbol], left
    return Text(f"{left.within(precedence + (op in COMPARISONS))} {symbol} {right.within(precedence + 1)}", precedence)


def _call(value: Value, args: list[Text]) -> Text:
    """Of a declared operation. A literal's type may tell two of one name apart, so it must read back the same."""
    declared = DECLARED[value.op]
    beside = [arg.type for arg, text in zip(value.args, args) if not text.loose]
    texts = [
        text if arg.type is literal_type(arg.type.is_float, beside) else _pinned(arg, text)
        for arg, text, _ in zip(value.args, args, declared.params)
    ]
    return Text(f"{declared.name}({', '.join(text.text for text in texts)})")


def literal_type(is_float: bool, beside: Iterable[Type]) -> Type:
    """What a literal among the operands of a declared operation is taken for, where that has a choice."""
    alike = (type_ for type_ in beside if (type_.is_float if is_float else type_.is_integer))
    return next(alike, F32 if is_float else INDEX)


def _lane(axis: Axis) -> Text:
    return Text(f"reshape(arange({axis.extent}), {axis.shape})" if axis.place else f"arange({axis.extent})")


def _constant(value: Value) -> Text:
    if value.type is BOOL:
        return Text(str(bool(value.data)))
    if value.type.kind == "opaque":
        return Text(f"{value.type}()")
    text = float_text(value) if value.type.is_float else str(value.data)
    return Text(text, OPS["neg"].precedence if text[0] == "-" else ATOM, loose=True)
