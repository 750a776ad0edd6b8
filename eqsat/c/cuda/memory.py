"""A thread's memory, in which any type may be read as any other, as vector loads and shared bytes need.

Each array, and each record of numbers, is one buffer. Wider accesses than its elements are made of several.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce

from eqsat.c.cuda.unit import STAND_IN
from eqsat.c.memory import Location, Memory, Operand
from eqsat.c.storage import Address, Base, Register, Storage
from eqsat.c.syntax import Array, CType, Node, Opaque, Pointer, Record, size_of
from eqsat.ir.kernel import Buffer, Store
from eqsat.ir.polynomials import Polynomial
from eqsat.ir.source import Place
from eqsat.ir.types import BOOL, TYPES, U8, Type
from eqsat.ir.values import ZERO, Value, apply, const, convert


class Again(Exception):
    """The plan has changed, and the kernel must be read again."""


@dataclass
class Plan:
    """What earlier readings found, by the keys of registers."""

    may_overlap: bool  # whether pointers from outside do
    elements: dict[str, Type] = field(default_factory=dict)
    spilled: set[str] = field(default_factory=set)  # numbers that are read as another type


def numbers(type_: CType, offset: int = 0) -> Iterator[tuple[CType, int]]:
    """The scalars in it, each with its offset in bytes. Those of a union are its bytes, or its words."""
    match type_:
        case Record(is_union=True):
            word = _unsigned(math.gcd(type_.size, 4))
            yield from ((word, offset + each) for each in range(0, type_.size, size_of(word)))
        case Record():
            for each in type_.fields.values():
                yield from numbers(each.type, offset + each.offset)
        case Array(element, int() as length):
            for position in range(length):
                yield from numbers(element, offset + position * _size(element))
        case _:
            yield type_, offset


def _size(type_: CType) -> int:
    match type_:
        case Array(element, int() as length):
            return length * _size(element)
        case Record():
            return type_.size
    return size_of(type_) if isinstance(type_, Type) else 8


def first_number(type_: CType) -> Type | None:
    """None unless all that it holds is numbers."""
    match type_:
        case Array(element):
            return first_number(element)
        case Record():
            found = [first_number(each.type) for each in type_.fields.values()]
            return found[0] if found and all(found) else None
    return type_ if isinstance(type_, Type) else None


def _unsigned(size: int) -> Type:
    return TYPES[f"u{8 * size}"]


def _as(value: Value, type_: Type) -> Value:
    """The same bits."""
    if value.type is type_:
        return value
    return convert(
        "bitcast" if BOOL not in (value.type, type_) and (type_.is_float or value.type.is_float) else "cast",
        value,
        type_,
    )


# From a base, and the type of its elements, to its buffer and the subscript of its first element.
Locate = Callable[[Base, Type], tuple[Buffer, Value]]


class ThreadMemory(Memory):
    def __init__(self, storage: Storage, length: Callable[[Node], Value], plan: Plan, locate: Locate) -> None:
        super().__init__(storage, length, ())
        self.plan, self._locate = plan, locate
        self.calls: list[Node] = []  # of the functions being inlined
        self._own: dict[str, Base] = {}
        self._integers: dict[int, Base] = {}  # the first pointer to those of each width
        self._used: dict[Base, dict[Type, bool]] = defaultdict(dict)  # the types, and whether by an atomic

    def place(self, at: Node) -> Place:
        """In the user's code, though it is in an intrinsic."""
        return next(node for node in (at, *reversed(self.calls)) if node.span.file.name != str(STAND_IN)).span.place

    def region(self, register: Register) -> Base:
        """Its offsets count bytes."""
        if register.key not in self._own:
            self._own[register.key] = self.storage.base("local", register, U8)
        return self._own[register.key]

    def _placed(self, location: Location) -> Location:
        if not isinstance(location, Register) or location.text is not None:
            return location
        is_whole = isinstance(location.type, Array | Record) and first_number(location.type)
        return (
            Address(self.region(location).number, ZERO, location.type)
            if is_whole or location.key in self.plan.spilled
            else location
        )

    def settle(self) -> None:
        """Chooses the elements of each buffer. Raises `Again` unless they are as they were taken to be."""
        chosen = {base.register.key: self._best(base, used) for base, used in self._used.items()}
        is_same = all(self._element_type(base) is chosen[base.register.key] for base in self._used)
        self.plan.elements |= chosen
        if not is_same:
            raise Again

    def _declared(self, base: Base) -> Type | None:
        type_ = base.register.type
        return first_number(type_.target if isinstance(type_, Pointer) else type_)

    def _best(self, base: Base, used: dict[Type, bool]) -> Type:
        size, declared = min(map(size_of, used)), self._declared(base)
        atomic = [type_ for type_, is_atomic in used.items() if is_atomic and size_of(type_) == size]
        if atomic:
            return atomic[0]
        # A parameter keeps its own type if it can, so that it is given data of that type.
        if base.kind == "pointer" and declared and 1 < size_of(declared) <= size:
            return declared
        return next(iter(used)) if len(used) == 1 else _unsigned(size)

    def _leader(self, base: Base) -> Base:
        """Signed and unsigned integers may overlap, so their pointers share the choice of a type."""
        declared = self._declared(base)
        if self.plan.may_overlap and base.kind == "pointer" and declared and declared.is_integer and declared.bits > 8:
            return self._integers.setdefault(declared.bits, base)
        return base

    def _element_type(self, base: Base) -> Type:
        return self.plan.elements.get(base.register.key) or self._declared(base) or U8

    def elements(self, address: Address, at: Node, *, is_atomic: bool = False) -> tuple[Buffer, list[Value]]:
        """Those that a number lies in, lowest first. The hardware needs it to be aligned."""
        base, type_ = self.base(address, at), address.type
        assert isinstance(type_, Type)
        if base.kind not in ("pointer", "local") or base.target is not U8:
            raise at.refuse(f"it uses {base.register.variable.name}, which is outside the kernel")
        own, base = base, self._leader(base)
        self._used[base][type_] = is_atomic or self._used[base].get(type_, False)
        element = self._element_type(base)
        if size_of(element) > size_of(type_) or (
            is_atomic and size_of(element) == size_of(type_) and element is not type_
        ):
            if self._best(base, self._used[base]) is element:
                raise at.refuse(f"{base.register.variable.name} has atomics of two types")
            self.plan.elements[base.register.key] = self._best(base, self._used[base])
            raise Again
        buffer, origin = self._locate(own, element)
        whole, rest = self.bytes(address, at).divided(Polynomial.of(size_of(element)))
        if rest.terms:
            whole += Polynomial.of(apply("floordiv", rest.value, const(size_of(element))))
        first = whole + Polynomial.of(origin)
        return buffer, [(first + part).value for part in range(size_of(type_) // size_of(element))]

    def load(self, location: Location, at: Node) -> Operand:
        location = self._placed(location)
        if not isinstance(location, Address) or not isinstance(type_ := location.type, Type):
            return super().load(location, at)
        buffer, offsets = self.elements(location, at)
        parts = [self.flow.builder.load(buffer, (offset,), self.place(at)) for offset in offsets]
        if len(parts) > 1:
            part, whole = _unsigned(size_of(buffer.type)), _unsigned(size_of(type_))
            wide = [convert("cast", _as(each, part), whole) for each in parts]
            parts = [
                reduce(lambda high, low: apply("or", apply("shl", high, const(part.bits, whole)), low), wide[::-1])
            ]
        return _as(parts[0], type_)

    def store(self, location: Location, value: Operand, at: Node) -> None:
        location = self._placed(location)
        if not isinstance(location, Address) or not isinstance(location.type, Type) or not isinstance(value, Value):
            super().store(location, value, at)
            return
        buffer, offsets = self.elements(location, at)
        part, whole = _unsigned(size_of(buffer.type)), _unsigned(size_of(value.type))
        for position, offset in enumerate(offsets):
            piece = value
            if len(offsets) > 1:
                piece = convert("cast", apply("shr", _as(value, whole), const(position * part.bits, whole)), part)
            self.flow.builder.add(Store(buffer, (offset,), _as(piece, buffer.type), place=self.place(at)))

    def address(self, location: Location) -> Address:
        return super().address(self._placed(location))

    def followed(self, address: Address, at: Node) -> Location:
        base = self.base(address, at)
        is_own_number = base.kind == "register" and isinstance(base.register.type, Type) and base.register.text is None
        if is_own_number and (not address.is_start or address.type != base.register.type):
            self.plan.spilled.add(base.register.key)
            raise Again
        return super().followed(address, at)

    def member(self, whole: Location, name: str, at: Node, *, is_indexed: bool = True) -> Location:
        return super().member(self._placed(whole), name, at, is_indexed=is_indexed)

    def _part(self, whole: Address, type_: CType, offset: int, at: Node) -> Location:
        return self.followed(self._past(replace(whole, type=type_), Polynomial.of(offset), at), at)

    def copy(self, target: Location, source: Location, at: Node) -> None:
        if isinstance(target.type, Record) and not first_number(target.type) and not target.type.is_union:
            for name in target.type.fields:
                self.copy(self.member(target, name, at), self.member(source, name, at), at)
        elif isinstance(target.type, Type | Pointer | Opaque):
            self.store(target, self.load(source, at), at)
        elif first_number(target.type):
            self._copy(self.address(target), self.address(source), list(numbers(target.type)), at)
        else:
            raise at.refuse("a kernel cannot hold this record")

    def clear(self, target: Location, at: Node) -> None:
        self._copy(self.address(target), None, list(numbers(target.type)), at)

    def fill(self, target: Address, source: Address | None, bytes_: Value, at: Node) -> None:
        size, unit = Polynomial.of(bytes_).constant, first_number(target.type)
        if size is None or unit is None or size % size_of(unit) or not 0 <= size <= 4096:  # each takes a store
            raise at.refuse("it fills or copies many bytes, or a number of them that is not a constant")
        self._copy(target, source, [(unit, offset) for offset in range(0, size, size_of(unit))], at)

    def _copy(self, target: Address, source: Address | None, parts: list[tuple[CType, int]], at: Node) -> None:
        values = [
            self.load(self._part(source, type_, offset, at), at) if source else const(0, first_number(type_) or U8)
            for type_, offset in parts
        ]
        for (type_, offset), value in zip(parts, values):
            self.store(self._part(target, type_, offset, at), value, at)
