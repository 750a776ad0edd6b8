"""Values as text in the language, with the fewest parentheses and casts that read back the same."""

import math
import struct
from typing import NamedTuple

from eqsat.ir.ops import COMPARISONS, OPS
from eqsat.ir.types import BOOL, F32, F64, INDEX
from eqsat.ir.values import Value, postorder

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
    texts: dict[Value, Text] = {}
    for value in postorder([root]):
        texts[value] = spell(value, [texts[arg] for arg in value.args])
    return typed(root, texts[root]).text


def float_text(value: Value) -> str:
    """The shortest decimal that rounds to this float constant."""
    number: float = value.data
    if value.type is not F64 and math.isfinite(number):
        for digits in range(1, 10):
            shorter = float(f"{number:.{digits}g}")
            if abs(shorter) < 3.4028235677973366e38 and struct.unpack("f", struct.pack("f", shorter))[0] == number:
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
        return Text(value.data)
    if op == "const":
        return _constant(value)
    if op == "select":
        test, chosen, other = args
        loose = chosen.loose and other.loose
        if loose:
            chosen = typed(value, chosen)
        text = f"{chosen.within(SELECT + 1)} if {test.within(SELECT + 1)} else {other.text}"
        return Text(text, SELECT, loose and chosen.loose)
    if all(arg.loose for arg in args):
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
    left, right = args
    if op in COMPARISONS and value.args[0].op == "const" != value.args[1].op:
        left, symbol, right = right, MIRRORED[symbol], left
    return Text(f"{left.within(precedence + (op in COMPARISONS))} {symbol} {right.within(precedence + 1)}", precedence)


def _constant(value: Value) -> Text:
    if value.type is BOOL:
        return Text(str(bool(value.data)))
    text = float_text(value) if value.type.is_float else str(value.data)
    return Text(text, OPS["neg"].precedence if text[0] == "-" else ATOM, loose=True)
