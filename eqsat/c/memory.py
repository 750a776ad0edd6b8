"""Loads, stores and the arithmetic of pointers."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from dataclasses import replace

from eqsat.c import arithmetic
from eqsat.c.storage import NULL, Address, Base, Register, RowUse, Storage
from eqsat.c.syntax import VOID, Array, CType, Node, Opaque, Pointer, Record, innermost, size_of
from eqsat.c.text import Span
from eqsat.ir.kernel import Buffer, For, Store
from eqsat.ir.polynomials import Polynomial
from eqsat.ir.types import BOOL, I64, Type
from eqsat.ir.values import TRUE, ZERO, Value, apply, const, convert, var

Location = Register | Address
Operand = Value | Address  # a number or a pointer

_POINTER_BYTES = 8
_BETWEEN = "this address may fall between two elements"


class Memory:
    """Each method takes the node that a refusal is to name."""

    def __init__(self, storage: Storage, length: Callable[[Node], Value], careful: Container[object]) -> None:
        self.storage, self.flow, self.careful = storage, storage.flow, careful
        self._length = length  # of a variable-length array

    def base(self, address: Address, at: Node) -> Base:
        if address.base not in self.storage.bases:
            what = "is null or not set" if address.base is NULL else "points into one array or another as the code runs"
            raise at.refuse(f"this pointer {what}")
        return self.storage.bases[address.base]

    def size(self, type_: CType, at: Node) -> Polynomial:
        """In bytes."""
        match type_:
            case Type():
                return Polynomial.of(size_of(type_))
            case Array(element, length) if length is not None:
                count = Polynomial.of(length if isinstance(length, int) else self._length(length))
                return self.size(element, at) * count
            case Record():
                self.storage.relies |= dict.fromkeys(_layout(type_))
                return Polynomial.of(type_.size)
            case Pointer():
                return Polynomial.of(_POINTER_BYTES)
            case Opaque() if type_ != VOID:
                raise at.refuse(f"a kernel cannot hold a {type_.spelling}")
        raise at.refuse("the size of what this points to is not known")

    def moved(self, address: Address, count: Value, at: Node) -> Address:
        return self._past(address, Polynomial.of(count) * self.size(address.type, at), at)

    def _past(self, address: Address, bytes_: Polynomial, at: Node) -> Address:
        if not bytes_.terms:
            return address
        grains, beyond = (self.bytes(address, at) + bytes_).divided(Polynomial.of(self.base(address, at).grain))
        return Address(address.base, grains.value, address.type, beyond)

    def bytes(self, address: Address, at: Node) -> Polynomial:
        """From its base."""
        return Polynomial.of(address.offset) * self.base(address, at).grain + address.beyond

    def difference(self, a: Address, b: Address, at: Node) -> Value:
        """In elements."""
        first, second, size = self.base(a, at), self.base(b, at), self.size(a.type, at)
        bytes_ = self.bytes(a, at) - self.bytes(b, at)
        if first is not second:
            texts = [base.register.text for base in (first, second) if base.kind in ("pointer", "array")]
            if len(texts) < 2 or not isinstance(a.type, Type) or not first.grain == second.grain == size.constant:
                raise at.refuse("these pointers may point into different arrays")
            gap = f"((__INTPTR_TYPE__){texts[0]} - (__INTPTR_TYPE__){texts[1]}) / {first.grain}"
            count = self.storage.input(gap, I64, first.register, second.register, wanted=f"{texts[0]} less {texts[1]}")
            bytes_ += Polynomial.of(self.storage.twins[count]) * size
        return _divided(bytes_, size, at).value

    def is_null(self, address: Address, at: Node) -> Value:
        if any(table.rows.number is address.base for table in self.storage.tables.values()):
            raise at.refuse("it tests whether a row is there")
        return TRUE if address.base is NULL else self.storage.is_null(self.base(address, at))

    def retyped(self, address: Address, target: CType) -> Address:
        base = self.storage.bases.get(address.base)
        if base and innermost(target) not in (innermost(address.type), VOID):
            base.is_punned = True
        return replace(address, type=target)

    def followed(self, address: Address, at: Node) -> Location:
        """What a pointer points to."""
        base = self.base(address, at)
        if base.kind != "register":
            return address
        register = base.register
        if address.is_start and address.type == register.type:
            return register
        if address.is_start and isinstance(register.type, Type) and _have_one_size(address.type, register.type):
            return replace(register, type=address.type, held_as=register.held_as or register.type)
        raise at.refuse(f"{base.name} is used as an array, or as a type of another size")

    def address(self, location: Location) -> Address:
        if isinstance(location, Address):
            return location
        if isinstance(location.type, Array) and (array := self.storage.array(location)):
            return Address(array.number, ZERO, location.type)
        return Address(self.storage.base("register", location, location.type).number, ZERO, location.type)

    def member(self, whole: Location, name: str, at: Node, *, is_indexed: bool = True) -> Location:
        record = whole.type
        if not isinstance(record, Record):
            raise at.refuse(f"a kernel cannot hold a {record.spelling if isinstance(record, Opaque) else 'record'}")
        if not name or name not in record.fields:
            raise at.refuse("this field is in a record that has no name")
        if isinstance(whole, Register):
            if record.is_union and whole.text is None:
                if not _is_pun(record):
                    raise at.refuse("a kernel can hold a union only of numbers of one size")
                self.storage.relies |= dict.fromkeys(_layout(record))
                first = next(iter(record.fields.values())).type
                assert isinstance(first, Type)
                return replace(whole, key=f"{whole.key}.bits", type=record.fields[name].type, held_as=first)
            return self.storage.member(whole, name)
        base = self.base(whole, at)
        if not is_indexed and base.kind == "pointer" and whole.is_start and base.target is record:
            return self.storage.member(base.register, name, arrow=True)
        base.is_punned |= record.is_union
        self.storage.relies |= dict.fromkeys(_layout(record))
        return self._past(replace(whole, type=record.fields[name].type), Polynomial.of(record.fields[name].offset), at)

    def load(self, location: Location, at: Node) -> Operand:
        """An array gives a pointer to its first element."""
        match location, location.type:
            case Address(), Array(element):
                return replace(location, type=element)
            case Register(), Array(element) if array := self.storage.array(location):
                return Address(array.number, ZERO, element)
            case Register(), Type() as type_:
                self.storage.use(location)
                return _bits_as(self.flow.get(location.key), type_)
            case Register(), Pointer(target):
                self.storage.use(location)
                base, offset, beyond = map(self.flow.get, location.pointer_keys)
                return Address(base, offset, target, Polynomial.of(beyond))
            case Address(), Type():
                return self.flow.builder.load(*self._element(location, at), at.span.place)
            case Address(), Pointer(Type() as element):
                return self._row(location, element, at)
        raise at.refuse(_why_not(location.type))

    def _row(self, slot: Address, element: Type, at: Node) -> Address:
        base = self.base(slot, at)
        if base.kind not in ("pointer", "array") or innermost(base.target) != slot.type:
            raise at.refuse(_why_not(slot.type))
        table, row = self.storage.table(base, element), _divided(self.bytes(slot, at), self.size(slot.type, at), at)
        self.flow.builder.add(RowUse(apply("le", ZERO, row.value), table, place=at.span.place))
        return Address(table.rows.number, (row * Polynomial.of(table.pitch)).value, element)

    def store(self, location: Location, value: Operand, at: Node) -> None:
        """The value has the location's type."""
        match location, location.type, value:
            case Register(), Type(), Value():
                self.storage.use(location)
                self.flow.set(location.key, _bits_as(value, location.held_as or value.type))
                if value.args and location.text in (None, location.variable.name):
                    self.flow.builder.labels.setdefault(value, location.variable.name)
            case Register(), Pointer(), Address():
                self.storage.use(location)
                for key, part in zip(location.pointer_keys, (value.base, value.offset, value.beyond.value)):
                    self.flow.set(key, part)
            case Address(), Type(), Value():
                self.flow.builder.add(Store(*self._element(location, at), value, place=at.span.place))
            case _:
                raise at.refuse(_why_not(location.type))

    def copy(self, target: Location, source: Location, at: Node) -> None:
        """Of a record. A copy in a variable leaves out the fields that it would be refused to read."""
        for location, value in list(self._fields(target, source, at)):
            self.store(location, value, at)

    def _fields(self, target: Location, source: Location, at: Node) -> Iterator[tuple[Location, Operand]]:
        is_own = isinstance(target, Register) and target.text is None
        if not isinstance(record := target.type, Record):
            if isinstance(record, Type | Pointer):
                yield target, self.load(source, at)
            elif not is_own or (isinstance(record, Opaque) and "volatile" in record.spelling):
                raise at.refuse("this record holds an array, or a type that a kernel cannot hold")
        elif not record.is_union or _is_pun(record):
            self.storage.relies |= dict.fromkeys(() if is_own else _layout(record))
            for name in list(record.fields)[: 1 if record.is_union else None]:
                yield from self._fields(self.member(target, name, at), self.member(source, name, at), at)
        elif not is_own:
            raise at.refuse("a kernel cannot hold a union")

    def fill(self, target: Address, source: Address | None, bytes_: Value, at: Node) -> None:
        """`memcpy`, or with no source `memset` to zero."""
        if source and _have_one_size(target.type, source.type) and Polynomial.of(bytes_) == self.size(target.type, at):
            value = self.load(self.followed(source, at), at)
            assert isinstance(value, Value) and isinstance(target.type, Type)
            self.store(self.followed(target, at), _bits_as(value, target.type), at)
            return
        target = self._as_numbers(target, at)
        count, builder = _divided(Polynomial.of(bytes_), self.size(target.type, at), at), self.flow.builder
        if source and (source := self._as_numbers(source, at)).type is not target.type:
            raise at.refuse(f"it copies bytes from {source.type} to {target.type}")
        assert isinstance(target.type, Type)
        position = var(builder.unique("element"))
        with builder.nested(loop=True) as body:
            value = self.load(self.moved(source, position, at), at) if source else const(0, target.type)
            self.store(self.moved(target, position, at), value, at)
        builder.add(For("range", position, ZERO, count.value, 1, body.block, place=at.span.place))

    def _as_numbers(self, address: Address, at: Node) -> Address:
        if not isinstance(element := innermost(address.type), Type) or self.base(address, at).kind == "register":
            raise at.refuse("it fills or copies something other than an array of numbers")
        return replace(address, type=element)

    def _element(self, address: Address, at: Node) -> tuple[Buffer, tuple[Value]]:
        base, type_ = self.base(address, at), address.type
        assert isinstance(type_, Type)
        if base.kind == "register" or (base.kind == "local" and type_ not in base.buffers):
            raise at.refuse(f"{base.register.variable.name} is used as another type")
        size = Polynomial.of(size_of(type_))
        offset, rest = self.bytes(address, at).divided(size)
        for monomial, factor in rest.terms.items():  # a pitch in bytes is taken to be one of whole elements
            pitches = [atom for atom in monomial if atom in self.storage.twins.values()]
            if not pitches or at in self.careful:
                raise at.refuse(_BETWEEN)
            pitch = max(pitches, key=self.storage.is_passed)
            self.flow.require([apply("neg", apply("mod", pitch, size.value))], at)
            others = Polynomial([(monomial, factor)]).divided(Polynomial.of(pitch))[0]
            offset += others * Polynomial.of(apply("floordiv", pitch, size.value))
        return self.storage.buffer(base, type_), (offset.value,)

    def compared(self, symbol: str, a: Address, b: Address, at: Node) -> Value:
        if NULL in (a.base, b.base) and symbol in ("==", "!="):
            is_null = self.is_null(b if a.base is NULL else a, at)
            return is_null if symbol == "==" else arithmetic.opposite(is_null)
        gap = self.difference(a, b, at)
        return arithmetic.operate(arithmetic.COMPARISONS[symbol], *((ZERO, gap) if ">" in symbol else (gap, ZERO)))


def _have_one_size(*types: CType) -> bool:
    sizes = {each.bits if isinstance(each, Type) and each is not BOOL else None for each in types}
    return len(sizes) == 1 and None not in sizes


def _is_pun(union: Record) -> bool:
    return _have_one_size(*(field.type for field in union.fields.values()))


def _bits_as(value: Value, type_: Type) -> Value:
    return convert("bitcast" if value.type.is_float or type_.is_float else "cast", value, type_)


def _layout(record: Record) -> Iterator[Span]:
    """The text that decides where its fields are."""
    yield from record.spans
    for field in record.fields.values():
        yield from field.spans
        if isinstance(inner := innermost(field.type), Record):
            yield from _layout(inner)


def _divided(bytes_: Polynomial, size: Polynomial, at: Node) -> Polynomial:
    if size.constant == 1:
        return bytes_
    count, rest = bytes_.divided(size) if size.terms else (bytes_, Polynomial.of(1))
    if rest.terms:
        raise at.refuse(_BETWEEN)
    return count


def _why_not(type_: CType) -> str:
    match type_:
        case Pointer():
            return "this pointer is kept in memory, so what it overlaps is not known"
        case Opaque(spelling):
            return f"a kernel cannot hold a {spelling}"
    return "a kernel cannot hold this record or array as a whole"
