"""The types of the language."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

Kind = Literal["bool", "index", "signed", "unsigned", "float"]
FloatMode = Literal["strict", "contract", "fast"]
FLOAT_MODES: tuple[FloatMode, ...] = ("strict", "contract", "fast")


@dataclass(frozen=True, eq=False, repr=False)
class Type:
    """There is one object for each type, so compare them with `is`."""

    name: str
    kind: Kind
    bits: int

    def __repr__(self) -> str:
        return self.name

    @cached_property
    def is_float(self) -> bool:
        return self.kind == "float"

    @cached_property
    def is_integer(self) -> bool:
        return self.kind == "index" or self.wraps

    @cached_property
    def wraps(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @cached_property
    def min(self) -> int:
        """The least value of an integer type or `bool`. An `index` below it is the kernel's error."""
        return -(1 << self.bits - 1) if self.kind in ("index", "signed") else 0

    @cached_property
    def max(self) -> int:
        return self.min + (1 << self.bits) - 1

    def wrap(self, number: int) -> int:
        """The value of this type that has the low bits of `number`."""
        return (number - self.min) % (1 << self.bits) + self.min


BOOL = Type("bool", "bool", 1)
INDEX = Type("index", "index", 64)
I8, I16, I32, I64 = SIGNED = tuple(Type(f"i{bits}", "signed", bits) for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = UNSIGNED = tuple(Type(f"u{bits}", "unsigned", bits) for bits in (8, 16, 32, 64))
F16, BF16, F32, F64 = FLOATS = (
    Type("f16", "float", 16),
    Type("bf16", "float", 16),
    Type("f32", "float", 32),
    Type("f64", "float", 64),
)

TYPES = {type_.name: type_ for type_ in (BOOL, INDEX, *SIGNED, *UNSIGNED, *FLOATS)}
