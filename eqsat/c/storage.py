"""What C's names and pointers lead to, and which of those things come from outside the code being read."""

from __future__ import annotations

import keyword
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from eqsat.c import arithmetic
from eqsat.c.exact import Exact, Require
from eqsat.c.flow import Flow
from eqsat.c.guesses import plain_value
from eqsat.c.syntax import Array, CType, Function, Node, Pointer, Record, Variable, innermost, size_of
from eqsat.c.text import Span
from eqsat.ir.kernel import Buffer
from eqsat.ir.polynomials import Polynomial
from eqsat.ir.types import BOOL, I64, INDEX, Type
from eqsat.ir.values import ZERO, Value, apply, const, postorder, var

NULL = ZERO  # the number of no base
_LITERALS = ("inf", "nan")  # of the kernel language


@dataclass(frozen=True)
class Register:
    """A variable, or a field that is always the same one, such as `layer->width`. It is held as a value."""

    key: str
    type: CType
    variable: Variable  # where the way to it starts
    text: str | None = None  # how C spells it, unless the code itself declares it
    is_shared: bool = False  # whether a pointer from outside may lead to it
    through: tuple[Register, ...] = ()  # the pointers that are followed on the way to it
    in_union: bool = False
    held_as: Type | None = None  # the type of its value, where `type` is another view of those bits

    @property
    def pointer_keys(self) -> tuple[str, str, str]:
        """A pointer is held as the three values of its `Address`."""
        return f"{self.key}.@", self.key, f"{self.key}.+"


@dataclass(eq=False)
class Base:
    """What offsets count from: an array, or where a pointer from outside points on entry."""

    number: Value
    kind: Literal["pointer", "array", "local", "register"]
    register: Register
    target: CType
    name: str  # for the user
    buffers: dict[Type, Buffer] = field(default_factory=dict)  # one for each type that is accessed
    is_punned: bool = False  # whether two types may share its bytes

    @property
    def length(self) -> int | None:
        """In numbers, of an array of them whose declaration says. One at the end of a record may run on past it."""
        count, type_ = 1, self.register.type
        while isinstance(type_, Array) and isinstance(type_.length, int):
            count, type_ = count * type_.length, type_.element
        is_whole = self.kind == "array" and not self.register.through and list(self.buffers) == [type_]
        return count if is_whole else None

    @property
    def grain(self) -> int:
        """The unit of its offsets, in bytes."""
        element = innermost(self.target)
        return size_of(element) if isinstance(element, Type) else element.size if isinstance(element, Record) else 1


@dataclass(frozen=True)
class Address:
    """A pointer's value, or the memory that it points to."""

    base: Value
    offset: Value
    type: CType  # of what is there
    beyond: Polynomial = field(default_factory=Polynomial)  # bytes past the offset, as for a narrow field

    @property
    def is_start(self) -> bool:
        return self.offset is ZERO and not self.beyond.terms


@dataclass(eq=False)
class Table:
    """An array of pointers to rows. Row `i` is taken to start `i * pitch` elements past the base."""

    pointers: Register
    rows: Base
    element: Type
    pitch: Value


@dataclass(frozen=True)
class RowUse(Require):
    """Marks where row `x` of the `Table` that is its site is looked up. It requires nothing."""


class Storage:
    def __init__(self, flow: Flow, function: Function, code: Node, guesses: Mapping[Variable, Node]) -> None:
        self.flow, self.function, self._guesses = flow, function, guesses
        self.own: set[Variable] = set()  # declared by the code, or by what it calls
        self.registers: dict[str, Register] = {}  # those from outside that are used
        self.bases: dict[Value, Base] = {}
        self.arguments: dict[str, str] = {}  # the C for each parameter of the kernel
        self.sources: dict[str, tuple[Register, ...]] = {}
        self.unknown_sizes: list[Value] = []
        self.tables: dict[Base, Table] = {}
        self.twins: dict[Value, Value] = {}
        self.guessed: dict[Value, Value] = {}  # what the code counts on inputs being
        self.followed: set[Register] = set()  # pointers that the code follows whatever its branches do
        self.relies: dict[Span, None] = {}
        self._inputs: dict[str, Value] = {}
        self._by_key: dict[tuple[str, str], Base] = {}
        self._mentioned = code.variables
        self._outside = function.declared - {node.data for node in code.walk() if node.kind == "declare"}

    def name(self, text: str, *sources: Register, wanted: str = "") -> str:
        """That of a new parameter, which is to be given a C expression of those registers."""
        name = "_".join(re.findall(r"[A-Za-z0-9]+", wanted or text)) or "v"
        name = f"v{name}" if name[0].isdigit() else name
        while name in self.arguments or keyword.iskeyword(name) or name in _LITERALS:
            name += "_"
        self.arguments[name], self.sources[name] = text, sources
        return name

    def input(self, text: str, type_: Type, *sources: Register, wanted: str = "") -> Value:
        """The value that a C expression has on entry."""
        if text not in self._inputs:
            value = self._inputs[text] = var(self.name(text, *sources, wanted=wanted), type_)
            if type_.wraps:
                self.twins[value] = var(value.data)
        return self._inputs[text]

    def variable(self, variable: Variable, use: Node) -> Register:
        key = f"{variable.name or 'unnamed'}.{variable.number}"
        if variable in self.own:
            return Register(key, variable.type, variable)
        if self._is_hidden(variable):
            raise use.refuse(f"{variable.name} is needed where another variable has that name")
        is_shared = (variable.storage == "static" or variable in self.function.addressed) and not variable.is_const
        return Register(key, variable.type, variable, variable.name, is_shared)

    def _is_hidden(self, variable: Variable) -> bool:
        has_namesake = any(other.name == variable.name and other is not variable for other in self._outside)
        return has_namesake and variable not in self._mentioned

    def member(self, whole: Register, name: str, *, arrow: bool = False) -> Register:
        """With `arrow`, `whole` is a pointer from outside, as it is on entry."""
        record = whole.type.target if isinstance(whole.type, Pointer) else whole.type
        assert isinstance(record, Record)
        self.relies |= dict.fromkeys(record.fields[name].spans)
        part = replace(whole, key=f"{whole.key}.{name}", type=record.fields[name].type)
        if whole.text is None:
            return part
        if arrow:
            if not self.flow.branches:
                self.followed.add(whole)
            part = replace(part, is_shared=True, through=(*whole.through, whole))
            self.use(whole)
        if record.is_union:
            part = replace(part, is_shared=True, in_union=True)
        return replace(part, text=f"{whole.text}{'->' if arrow else '.'}{name}")

    def use(self, register: Register) -> None:
        """Gives a number or a pointer the value that it has before it is set."""
        if register.key in self.flow.initial:
            return
        if register.text:
            self.registers[register.key] = replace(register, type=register.held_as or register.type, held_as=None)
        if isinstance(register.type, Pointer):
            base = self.base("pointer", register, register.type.target).number if register.text else NULL
            self.flow.initial |= dict(zip(register.pointer_keys, (base, ZERO, ZERO)))
        else:
            assert isinstance(register.type, Type)
            self.flow.initial[register.key] = self._on_entry(register, register.held_as or register.type)

    def _on_entry(self, register: Register, type_: Type) -> Value:
        if register.text is None:
            return const(0, type_)
        value, guess = self.input(register.text, type_, register), self._guesses.get(register.variable)
        if guess is None or not type_.wraps or any(map(self._is_hidden, guess.variables)):
            return value
        exact = Exact(self.twins, careful=True)
        number = exact.congruent(plain_value(guess, self._before))
        if not exact.is_sure or not all(
            atom.op in ("var", "const", "add", "sub", "mul", "neg") for atom in postorder([number])
        ):
            return value
        self.guessed[self.twins[value]] = number
        return arithmetic.from_index(number, type_)

    def _before(self, use: Node) -> Value:
        self.use(register := self.variable(use.data, use))
        return self.flow.initial[register.key]

    def base(self, kind: Literal["pointer", "array", "local", "register"], register: Register, target: CType) -> Base:
        """A `local` one is new each time."""
        if kind == "local" or (kind, register.key) not in self._by_key:
            base = Base(const(len(self.bases) + 1), kind, register, target, register.text or register.variable.name)
            self._by_key[kind, register.key] = base
            self.bases[base.number] = base
        return self._by_key[kind, register.key]

    def array(self, register: Register) -> Base | None:
        """None for an array in a record that the code declares."""
        assert isinstance(register.type, Array)
        if register.text is None:
            return self._by_key.get(("local", register.key))
        return self.base("array", register, register.type.element)

    def table(self, base: Base, element: Type) -> Table:
        """The code that calls the kernel declares where the rows start, and their pitch."""
        pointers = base.register
        if base.kind == "pointer" and not self.flow.branches:
            self.followed.add(pointers)
        if base not in self.tables:
            local = f"eqsat_rows{len(self.tables)}"
            through = (*pointers.through, pointers) if base.kind == "pointer" else pointers.through
            start = Register(f"{pointers.key}.*", Pointer(element), pointers.variable, local, through=through)
            rows = self.base("pointer", start, element)
            rows.name = str(pointers.text)
            pitch = self.input(f"{local}_pitch", I64, start, wanted=f"{pointers.text} pitch")
            self.tables[base] = Table(pointers, rows, element, self.twins[pitch])
        return self.tables[base]

    def buffer(self, base: Base, type_: Type) -> Buffer:
        """Its extent is not yet known."""
        if type_ not in base.buffers:
            assert base.register.text
            name = self.name(base.register.text, base.register, wanted=base.name)
            base.buffers[type_] = Buffer(name, type_, (var(f"{name}.size", INDEX),))
        return base.buffers[type_]

    def is_passed(self, value: Value) -> bool:
        """Whether an input comes from the function's caller."""
        return all(each.variable.storage != "local" for each in self.sources[value.data])

    def is_null(self, base: Base) -> Value:
        if base.kind != "pointer":
            return const(0, BOOL)
        text = base.register.text
        return apply("not", self.input(f"({text} != 0)", BOOL, base.register, wanted=f"has {text}"))
