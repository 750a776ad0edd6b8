"""Random typed expressions, filled in from the shapes that rules look for."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from eqsat.ir.ops import FUNCTIONS, LIBRARY, OPS
from eqsat.ir.samples import edge_values
from eqsat.ir.types import BOOL, I8, INDEX, TYPES, Type

# In a shape, x y z have the type in question and p q are conditions. A and B are small and positive, P is a power
# of two, K is any constant, and S is a shift count. `?` is any comparison. A letter means the same at each use.
_ANY_NUMBER = """
    x + y; x - y; x * y; -x; x + K; K - x; x * K; x * A + y; (x + y) - y; (x - K) + K; x + (y + K) - z
    x - (y - z); x * A + x * B; (x + y) * A; min(x, K); max(x, K); min(max(x, A), B)
    min(x + A, x); max(x, y) - x; min(x, y) + max(x, y); x if p else y; x if x ? y else y; x if p else K
    (x if p else y) + (z if p else x); -x if x ? 0 else x; (x if q else y) if p else y
"""
_INTEGER = """
    x // A; x % A; x // y; x % y; x // K; x % K; x // P; x % P; x // A // B; x % A % B; x // A % B; x % (A * B) // A
    x // A * A + x % A; x - x // A * A; (x * A + y) // A; (x * A + y) % A; (x * A + y) // B; (x * A + y) % B
    (x + A) // B; (x + K) % B; (x % A + y) % A; (x // A + y) // B; (x * y + z) // y; (x * y + z) % y; x // y // z
    x // y * y + x % y; x // A % B * A + x % A; (x + A - 1) // A; tdiv(x, A); tmod(x, A)
    tdiv(x, K); tmod(x, K); tdiv(x * A + y, A); tdiv(x, A) * A + tmod(x, A); x & y; x | y; x ^ y; ~x; x & K; x | K
    x ^ K; x & (P - 1); (x ^ y) ^ y; (x & y) | x; x << S; x >> S; (x << S) >> S; (x >> S) << S; (x >> S) & A
    x * P | y % P; x << (y & 3); x >> (y & 7)
"""
_BITS = """
    x & 24; x & 112; x & 85; x | P - 1; x ^ A; x ^ P; x * P ^ y % P; (x * P | y % P) // P; (x ^ y) // P; (x | y) % P
    (x & y) // P; (x ^ y % 4) % P; x * P + y % P ^ z * P; x * P + y % P & z * P + A; x ^ x >> S & 56; x & -x; x & ~y
    (x & A) + (x & B); (x & A | y & B) & K; (x >> S << S) + (x & P - 1); x - (x & y); ~x | ~y; x & y | x & z; ~x + y
    (x & y) + (x | y); (x ^ y) + 2 * (x & y); (x | y) - (x ^ y); x + y - (x | y); x & ~z | y & z; x << S | y >> S
    (x << (y & 3) | z & 1) >> (y & 3)
"""
_SIZES = """
    (x + y - 1) // y; x // y * y; x * z % y; x // (x // y); x % y + y * (x // y % z); x % (y * z) // y; -min(-x, -y)
    min(min(x, y) + A, x); max(x - y, 0) + y; min(x + z, y + z); max(x * A, y * A); x + y - min(x, y)
"""
_WRAPPING = "x << y; x >> y; x << K; x >> K"
_FLOAT = """
    x / y; x / K; x * y + z; z - x * y; x * y - z; x - x
    x * A / A; -(x - y); -x * -y; sqrt(x * x); floor(floor(x))
"""
_COMPARISON = """
    x ? y; x ? K; x + 1 ? y; x + K ? y + A; x * A ? K; x - y ? 0; min(x, y) ? z; max(x, K) ? y; abs(x) ? K; x ? x
    0 <= x < A; 0 <= x < y; x ? A and x ? B; x ? K or x ? y; not x ? y; (x if p else y) ? K
"""
_INTEGER_COMPARISON = "x // A ? B; x % A ? B; x % A == 0; x * A + y % A ? B; x // y ? z; x % y ? y; x & P ? 0"
_BIT_COMPARISON = "(x ^ A) ? P; (x | A) ? K; x & y ? x; x ^ y ? 0; x & A ? B; z * y + A ? x; min(x, y) ? x"
_LOGIC = """
    p and q; p or q; not p; p ^ q; p & q; p | ~q; p == q; p != q; p and (p or q); not (p and q); q if p else not q
"""
_FLOAT_EDGES = "0.0; -0.0; 1.0; -1.0; 2.0; 0.5; 3.0; 0.1; -2.5; 255.0; 65504.0; inf; -inf; nan"


def _shapes(*tables: str) -> list[str]:
    return [shape.strip() for table in tables for shape in re.split(r"[;\n]", table) if shape.strip()]


@dataclass
class Terms:
    """`leaf` gives the text of something with a type, if there is any such thing."""

    rng: Random
    types: list[Type]
    leaf: Callable[[Type], str | None]
    library: bool = False  # whose last bits differ between targets
    tame: bool = False  # no `index` overflows, given leaves of 10 bits, and the bits of a NaN are never looked at

    def term(self, type_: Type, depth: int) -> str:
        rng = self.rng
        depth = min(depth, 2) if self.tame and type_ is INDEX else depth
        if (depth <= 0 or rng.random() < 0.1) and (rng.random() < 0.95 and (leaf := self.leaf(type_))):
            return leaf
        if depth < 0:
            return rng.choice(["True", "False"]) if type_ is BOOL else f"{type_}({self.constant(type_)})"
        if rng.random() < (0.1 if depth or type_ is BOOL else 0.7):
            return self.conversion(type_, depth)
        if type_ is BOOL and depth and rng.random() < 0.3:
            return self.fill(rng.choice(_shapes(_LOGIC)), BOOL, depth)
        if type_ is BOOL:
            compared = rng.choice([each for each in self.types if each is not BOOL] or [INDEX])
            shapes = _shapes(_COMPARISON, *((_INTEGER_COMPARISON, _BIT_COMPARISON) if compared.is_integer else ()))
            return self.fill(rng.choice(shapes), compared, depth)
        if rng.random() < 0.2:
            names = [name for name in FUNCTIONS if type_.kind in OPS[name].accepts]
            name = rng.choice([name for name in names if self.library or name not in LIBRARY])
            return self.fill(f"{name}({', '.join('xyz'[: OPS[name].arity])})", type_, depth)
        if type_.is_integer and rng.random() < 0.25:
            return self.fill(rng.choice(_shapes(_BITS, "" if self.tame else _SIZES)), type_, depth)
        shapes = _shapes(_ANY_NUMBER, _FLOAT if type_.is_float else _INTEGER, _WRAPPING if type_.wraps else "")
        return self.fill(rng.choice(shapes), type_, depth)

    def conversion(self, type_: Type, depth: int) -> str:
        source = self.rng.choice(self.types if self.rng.random() < 0.7 else list(TYPES.values()))
        operand = self.term(source, depth - 1)
        if self.tame and type_ is INDEX:
            return f"index({I8}({operand}))"
        if source.bits == type_.bits > 1 and not (self.tame and source.is_float) and self.rng.random() < 0.4:
            return f"bitcast({operand}, {type_})"
        return f"{type_}({operand})"

    def constant(self, type_: Type) -> str:
        if type_.is_float:
            return self.rng.choice(_shapes(_FLOAT_EDGES))
        if self.rng.random() < (0.6 if type_.wraps else 1 if self.tame else 0.9):
            return str(self.rng.randint(max(type_.min, -4), 9))
        return str(self.rng.choice(edge_values(type_).tolist()))

    def fill(self, shape: str, type_: Type, depth: int) -> str:
        rng = self.rng

        def draw(hole: str) -> str:
            if hole in "xyzpq":
                descent = rng.choice([1, 1, 2]) if depth > 1 else 1
                return self.term(type_ if hole in "xyz" else BOOL, depth - descent)
            if hole == "K":
                return self.constant(type_)
            if hole == "S":
                return str(rng.randrange(5 if type_ is INDEX else type_.bits))
            return str(rng.choice([2, 4, 8, 16, 64] if hole == "P" else [1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9]))

        holes = {hole: draw(hole) for hole in dict.fromkeys(re.findall(r"\b[xyzpqABKPS]\b", shape))}
        shape = re.sub(r"\?", lambda _: rng.choice(["<", "<=", ">", ">=", "==", "!="]), shape)
        return re.sub(r"\b[xyzpqABKPS]\b", lambda hole: enclosed(holes[hole[0]]), shape)


def enclosed(text: str) -> str:
    return text if re.fullmatch(r"[\w.]+(\([^()]*\)|\[[^\[\]]*\])?", text) else f"({text})"
