"""The operation table. Each operation's meaning is in `evaluate`."""

from dataclasses import dataclass

from eqsat.ir.types import Kind

_FLOAT: frozenset[Kind] = frozenset({"float"})
_INTEGER: frozenset[Kind] = frozenset({"index", "signed", "unsigned"})
_NUMBER = _INTEGER | _FLOAT
_BITS: frozenset[Kind] = _INTEGER | {"bool"}
_ANY = _BITS | _FLOAT


@dataclass(frozen=True)
class Op:
    arity: int
    accepts: frozenset[Kind]
    symbol: str = ""  # empty where the operation is spelled as a call
    precedence: int = 0  # of the symbol, as in Python: higher binds tighter
    commutes: bool = False


COMPARISONS = ("lt", "le", "eq", "ne")
CONVERSIONS = ("cast", "bitcast")
DIVISIONS = ("floordiv", "mod", "tdiv", "tmod")
# The target's math library decides the last bits of these, so only `fast` may fold or rewrite them.
LIBRARY = ("exp", "exp2", "log", "log2", "sin", "cos", "tanh", "erf", "rsqrt", "pow")
# `offset(i, n, j)` is element j of row i, in rows of n. `fused` is an `fma` that a rule made: unlike a written one,
# it shares a class with the unfused sum, so it must never be folded. In a rule, `lo(x)` and `hi(x)` are the bounds
# that the analysis has for x. None of these outlives saturation.
INTERNAL = ("offset", "fused", "lo", "hi")

OPS = {
    "lt": Op(2, _NUMBER, "<", 5),
    "le": Op(2, _NUMBER, "<=", 5),
    "eq": Op(2, _ANY, "==", 5, commutes=True),
    "ne": Op(2, _ANY, "!=", 5, commutes=True),
    "or": Op(2, _BITS, "|", 6, commutes=True),
    "xor": Op(2, _BITS, "^", 7, commutes=True),
    "and": Op(2, _BITS, "&", 8, commutes=True),
    "shl": Op(2, _INTEGER, "<<", 9),
    "shr": Op(2, _INTEGER, ">>", 9),
    "add": Op(2, _NUMBER, "+", 10, commutes=True),
    "sub": Op(2, _NUMBER, "-", 10),
    "mul": Op(2, _NUMBER, "*", 11, commutes=True),
    "div": Op(2, _FLOAT, "/", 11),
    "floordiv": Op(2, _INTEGER, "//", 11),
    "mod": Op(2, _INTEGER, "%", 11),
    "neg": Op(1, _NUMBER, "-", 12),
    "not": Op(1, _BITS, "~", 12),
    "tdiv": Op(2, _INTEGER),
    "tmod": Op(2, _INTEGER),
    "abs": Op(1, _NUMBER),
    "min": Op(2, _NUMBER, commutes=True),
    "max": Op(2, _NUMBER, commutes=True),
    "select": Op(3, _ANY),
    "cast": Op(1, _ANY),
    "bitcast": Op(1, _NUMBER),
    "fma": Op(3, _FLOAT),
    "fused": Op(3, _FLOAT),
    "lo": Op(1, _INTEGER),
    "hi": Op(1, _INTEGER),
    "offset": Op(3, frozenset({"index"})),
    **dict.fromkeys(("sqrt", "floor", "ceil", "trunc"), Op(1, _FLOAT)),
    **{name: Op(2 if name == "pow" else 1, _FLOAT) for name in LIBRARY},
}


def commutes(op: str, kind: Kind) -> bool:
    """Float `min` and `max` do not commute: of two zeros they give the second."""
    return OPS[op].commutes and not (kind == "float" and op in ("min", "max"))
