"""The types of the language."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal
from weakref import WeakValueDictionary

Kind = Literal["bool", "index", "signed", "unsigned", "float", "opaque"]
FloatMode = str  # as `eqsat.ir.freedoms` reads it
FLOAT_MODES: tuple[FloatMode, ...] = ("strict", "contract", "fast")  # the usual ones
MAX_BITS = 512  # of an integer type that only the prover has


@dataclass(frozen=True, eq=False, repr=False)
class Type:
    """There is one object for each type, so compare them with `is`."""

    name: str
    kind: Kind
    bits: int

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _one, (self.name, self.kind, self.bits)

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
_every = WeakValueDictionary(TYPES)


def _one(name: str, kind: Kind, bits: int) -> Type:
    return _every.setdefault(name, Type(name, kind, bits))


def integer_type(name: str) -> Type | None:
    """One like `u4` or `i128`. Unless it is one of `TYPES`, rules may be proved at it, but no program has it."""
    if not re.fullmatch("[iu][1-9][0-9]{0,2}", name) or int(name[1:]) > MAX_BITS:
        return None
    return _one(name, "signed" if name[0] == "i" else "unsigned", int(name[1:]))


def is_odd(type_: Type) -> bool:
    """Whether it is an integer type that no program has."""
    return type_.wraps and type_.name not in TYPES


def opaque_type(name: str) -> Type:
    """A declared type, which has no operations of its own. Emitted code holds one as a handle of 64 bits.

    The name must not be that of another kind of type.
    """
    assert name not in TYPES and not integer_type(name)
    return _one(name, "opaque", 64)
