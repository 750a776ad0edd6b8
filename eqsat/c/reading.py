"""A statement of a C function as a kernel, with all that it takes to call the kernel in its place."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from eqsat.c.bounds import Spot, spots
from eqsat.c.buffers import Layout, lay_out, reshaped
from eqsat.c.entry import FAR, MOST_SIZE, Entry
from eqsat.c.exact import Require
from eqsat.c.flow import relabel
from eqsat.c.guesses import guesses
from eqsat.c.limits import check_code
from eqsat.c.liveness import live_after
from eqsat.c.overlap import Tester
from eqsat.c.statements import Reader
from eqsat.c.storage import Address, Register, RowUse, Storage, Table
from eqsat.c.syntax import VOID, Function, Node, Pointer, Unreadable
from eqsat.c.tables import Rows, used_rows
from eqsat.c.text import Span
from eqsat.c.unit import Unit
from eqsat.ir.kernel import (
    Assume,
    Block,
    Buffer,
    Effect,
    For,
    If,
    Kernel,
    Store,
    all_operands,
    map_values,
    read,
    without,
    written,
)
from eqsat.ir.ops import DIVISIONS
from eqsat.ir.polynomials import Polynomial
from eqsat.ir.prune import pruned
from eqsat.ir.rename import rename_apart
from eqsat.ir.source import InputError
from eqsat.ir.types import INDEX, Type
from eqsat.ir.values import FALSE, ONE, TRUE, ZERO, Value, apply, const, convert, postorder, rebuild, variables
from eqsat.lang.validate import validate


@dataclass(frozen=True)
class Output:
    """A variable that the kernel leaves in a buffer of one element."""

    buffer: Buffer
    register: Register
    base: str | None = None  # for a pointer: what its bytes count from


@dataclass(frozen=True)
class Exit:
    """A `goto` out of the statement, or a `return`."""

    taken: Buffer | None  # None if it always is
    label: str | None = None
    value: Buffer | None = None


@dataclass(frozen=True)
class Reading:
    kernel: Kernel
    test: Kernel | None  # sets its last parameter if the kernel does what the statement does
    arguments: Mapping[str, str]  # the C for each of their parameters but the results
    shifts: Mapping[str, Polynomial]  # elements from an argument to the start of the kernel's buffer
    outputs: tuple[Output, ...]
    exits: tuple[Exit, ...]
    followed: tuple[str, ...]  # the pointers that the arguments follow, which must first be found not to be null
    relies: tuple[Span, ...]
    unknown_sizes: tuple[Value, ...]  # extents that are not passed, so that no code may depend on them
    tables: tuple[Table, ...]  # whose rows must be evenly spaced
    row_ends: Kernel | None  # leaves the first and the last row of each in its last parameter, or else nothing


def read_statement(unit: Unit, function: Function, code: Node) -> Reading:
    """Raises `Unreadable`."""
    careful: set[object] = set()
    guessed = guesses(unit, function, code)
    try:
        check_code(code, unit.callee)
        while True:
            reader = Reader(unit, function, code, guessed, careful)
            reader.statement(code)
            finish = _Finish(reader)
            if not (failed := finish.meet_requirements()):
                return finish.reading()
            if failed <= careful:
                raise code.refuse("its integers may wrap")
            careful |= failed
    except RecursionError:
        raise code.refuse("it is nested too deeply") from None


class _Finish:
    def __init__(self, reader: Reader) -> None:
        self.reader, self.storage, self.flow = reader, reader.storage, reader.flow
        self.labels, self.entry = dict(reader.flow.builder.labels), Entry()
        self.outputs, self.exits = tuple(self._outputs()), tuple(self._exits())
        self.guessed = [apply("eq", *pair) for pair in self.storage.guessed.items()]
        self.body = self._with_twins(pruned(self.flow.builder.scope.block))

    def _result(self, name: str, value: Value) -> Buffer:
        buffer = Buffer(self.storage.name("", wanted=name), value.type, (ONE,))
        self.flow.builder.add(Store(buffer, (ZERO,), value))
        return buffer

    def _outputs(self) -> Iterable[Output]:
        flow, code = self.flow, self.reader.code
        live = live_after(self.storage.function, code)
        # A field is written back before any pointer on the way to it is.
        for key, register in sorted(self.storage.registers.items(), key=lambda item: -len(item[1].through)):
            keys = register.pointer_keys if isinstance(register.type, Pointer) else (key,)
            if all(flow.get(each) is flow.initial[each] for each in keys):
                continue
            if not register.is_shared and register.variable not in live:
                continue
            start, value = None, flow.get(key)
            if isinstance(register.type, Pointer):
                address = self.reader.memory.load(register, code)
                assert isinstance(address, Address)
                base = self.storage.bases.get(address.base)
                if base is None or base.kind not in ("pointer", "array") or base.register.text is None:
                    raise code.refuse(f"which array {register.text} points into afterwards is not known")
                start, value = base.register.text, self.reader.memory.bytes(address, code).value
                self.storage.sources[key] = (base.register,)
            yield Output(self._result(f"{register.text} out", value), register, start)

    def _exits(self) -> Iterable[Exit]:
        reader, here = self.reader, self.reader.activations[0]
        for label, target in (*reader.exits.items(), (None, here.end)):
            is_taken, value = self.flow.get(target.flag), None
            is_last = reader.code is self.storage.function.body
            if is_taken is FALSE or (is_last and here.result.type == VOID):
                continue
            if label is None and here.result.type != VOID:
                if not isinstance(here.result.type, Type):
                    raise reader.code.refuse("it returns a pointer or a record")
                function = self.storage.function
                self.storage.relies |= dict.fromkeys(
                    [function.span._replace(end=function.body.span.start), *function.relies[1:]]
                )
                self.storage.use(here.result)
                value = self._result("result", self.flow.get(here.result.key))
            yield Exit(
                None if is_taken is TRUE or is_last else self._result(f"to {label or 'caller'}", is_taken), label, value
            )

    def _with_twins(self, body: Block) -> Block:
        """An integer input that is needed as an `index` is passed as one."""
        used = set(variables(*all_operands(body), *self.guessed))
        done = {}
        for typed, twin in self.storage.twins.items():
            if twin in used:
                done[typed] = convert("cast", twin, typed.type)
                self.entry.bound(typed, twin)
        body = map_values(body, lambda value: rebuild(value, done))
        relabel(self.labels, done)
        return body

    def meet_requirements(self) -> set[object]:
        """Gives the sites of those that cannot be met."""
        failed = set()
        for effect, spot in spots(self.body, self.entry):
            self._expect_usual(effect, spot)
            if isinstance(effect, Require) and not isinstance(effect, RowUse):
                spot, need = spot.of(effect)
                if not spot.holds(need) and not ((least := spot.lower(need)) and self.entry.demand(least)):
                    failed.add(effect.site)
        return failed

    def _expect_usual(self, effect: Effect, spot: Spot) -> None:
        """Positive divisors and bounded loops make for much simpler code."""
        for value in postorder(effect.operands):
            if value.op in DIVISIONS and value.type is INDEX and not spot.moves(value.args[1]) and not spot.is_guarded:
                self.entry.demand(Polynomial.of(value.args[1]) - 1)
        for bound in effect.operands if isinstance(effect, For) else ():
            if not spot.moves(bound) and spot.oracle.bounds(bound)[1] > 4 * MOST_SIZE:
                self.entry.demand(-Polynomial.of(bound) + MOST_SIZE)

    def reading(self) -> Reading:
        storage, function = self.storage, self.storage.function
        rows, conditions = used_rows(spots(self.body, self.entry)), list(self.entry.tested)
        flat = pruned(without(self.body, lambda effect: isinstance(effect, Require)))
        layouts = lay_out(spots(flat, self.entry), storage)
        outside = [layout for layout in layouts if layout.base.kind != "local"]
        body = reshaped(flat, layouts)
        shifts = {layout.buffer.name: layout.shift for layout in outside if layout.shift.terms}
        extras = [*self.guessed, *self.entry.tested, *(shift.value for shift in shifts.values())]
        extras += [value for each in rows for value in (each.first, each.last, each.table.pitch)]
        names = [*_parameters(body, extras, storage), *(each.register.key for each in self.outputs)]
        registers, assigned = self._registers(names), self.flow.builder.scope.assigned
        changed = [register for key, register in storage.registers.items() if key in assigned]
        shared = {
            each: each in changed for each in (*registers, *changed) if each.is_shared and each.key in storage.registers
        }
        tester = Tester(storage, self.entry, flat)
        test = tester.test(outside, shared, [*self.guessed, *self._sizes(outside)])
        if rows and any(buffer.type.bits == 8 for buffer in written(body) if buffer.space == "param"):
            raise self.reader.code.refuse(f"the bytes that it writes may be those of {rows[0].table.pointers.text}")
        assumed = [*self.entry.known, *self.entry.tested]
        kernel = self._kernel(function.name, (*map(Assume, assumed), *body))
        row_ends = self._row_ends(rows, conditions, tester) if rows else None
        return Reading(
            kernel,
            self._kernel(f"{function.name}_test", test, tester.verdict) if test else None,
            {name: text for name, text in storage.arguments.items() if text},
            shifts,
            self.outputs,
            self.exits,
            self._followed([*registers, *changed]),
            (self.reader.code.span, *storage.relies),
            tuple(storage.unknown_sizes),
            tuple(each.table for each in rows),
            row_ends,
        )

    def _row_ends(self, rows: list[Rows], conditions: list[Value], tester: Tester) -> Kernel:
        ends = [end for each in rows for end in (each.first, each.last)]
        pitches = {table.pitch for table in self.storage.tables.values()}
        result = Buffer(self.storage.name("", wanted="row ends"), INDEX, (const(len(ends)),))
        stores = tuple(Store(result, (const(position),), end) for position, end in enumerate(ends))
        sound = tester.sound([each for each in conditions if pitches.isdisjoint(variables(each))], ends)
        return self._kernel("rows", (If(sound, stores),), result)

    def _sizes(self, layouts: list[Layout]) -> list[Value]:
        """The language takes it that buffers fit in memory."""
        sizes = [layout.buffer.size for layout in layouts if len(layout.buffer.shape) > 1]
        known = [size for size in sizes if set(variables(size)).isdisjoint(self.storage.unknown_sizes)]
        return [apply("le", ZERO, size) for size in known if self.entry.by_types.bounds(size)[1] > FAR]

    def _registers(self, names: Iterable[str]) -> list[Register]:
        """Those that are read to give these parameters."""
        sources = [register for name in names for register in self.storage.sources.get(name, ())]
        return list(dict.fromkeys(each for register in sources for each in (*register.through, register)))

    def _followed(self, registers: list[Register]) -> tuple[str, ...]:
        pointers = dict.fromkeys(pointer for register in registers for pointer in register.through)
        for pointer in pointers:
            is_passed = pointer.variable.storage != "local" and pointer.text == pointer.variable.name
            if not is_passed and pointer not in self.storage.followed:
                raise self.reader.code.refuse(
                    f"{pointer.text} is followed only under a condition, and may not be valid"
                )
        return tuple(str(pointer.text) for pointer in pointers)

    def _kernel(self, name: str, body: Block, *last: Buffer) -> Kernel:
        found = _parameters(body, (), self.storage)
        order = {each.name: position for position, each in enumerate(self.storage.function.parameters)}

        def position(name: str) -> int:
            sources = self.storage.sources[name]
            return order.get(sources[0].variable.name, len(order)) if sources else len(order) + 1

        params = [found[name] for name in sorted(found, key=position) if found[name] not in last]
        try:
            return validate(rename_apart(Kernel(name, (*params, *last), body, self.labels)))
        except InputError as error:
            raise Unreadable(error.cause, error.place or self.reader.code.span.place) from None


def _parameters(body: Block, extras: Iterable[Value], storage: Storage) -> dict[str, Buffer | Value]:
    buffers = {buffer.name: buffer for buffer in read(body) | written(body) if buffer.space == "param"}
    extents = [extent for buffer in buffers.values() for extent in buffer.shape]
    found = buffers | {value.data: value for value in variables(*all_operands(body), *extents, *extras)}
    return {name: found[name] for name in storage.arguments if name in found}
