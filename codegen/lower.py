"""Turns a linearized kernel into machine code, asking at each place what is known there."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from itertools import takewhile
from typing import assert_never

from eqsat.codegen import floats, integers
from eqsat.codegen.dialect import Dialect
from eqsat.codegen.division import divide
from eqsat.codegen.integers import Integer
from eqsat.codegen.knowledge import Knowledge, fits
from eqsat.codegen.linearize import GatedLoad, Let, linearize
from eqsat.codegen.machine import (
    BARRIER,
    BREAK,
    Define,
    Line,
    binary,
    cast,
    choose,
    element,
    element_type,
    held,
    helper,
    stored,
)
from eqsat.codegen.natives import native_call, native_of
from eqsat.codegen.printf import printf
from eqsat.codegen.teamwork import atomic_call, warp_call
from eqsat.ir.dataflow import critical
from eqsat.ir.declared import Declared
from eqsat.ir.exits import early_exit
from eqsat.ir.freedoms import allows
from eqsat.ir.kernel import (
    RESULT,
    Assume,
    Atomic,
    Barrier,
    Block,
    Buffer,
    Declare,
    Effect,
    For,
    If,
    Kernel,
    Load,
    Lowered,
    Opaque,
    Print,
    Store,
    Warp,
    While,
    flattened,
    has_warps,
    name_of,
)
from eqsat.ir.ops import DECLARED, DIVISIONS
from eqsat.ir.oracle import Oracle
from eqsat.ir.rename import rename_apart
from eqsat.ir.types import BOOL, I32, I64, INDEX, U64, FloatMode, Type
from eqsat.ir.values import FALSE, TRUE, Value, apply, conjuncts, const, negation, postorder, substitute, var
from eqsat.ir.warps import REDUCTIONS, in_steps

_MAX_PAIRED = 16  # conjuncts among which to look for the two ends of a range


def prepare(kernel: Kernel, oracle: Oracle) -> Kernel:
    """The kernel linearized, with one offset for each access."""
    if has_warps(kernel.body):
        kernel = rename_apart(kernel)
        kernel = replace(kernel, body=in_steps(kernel.body, REDUCTIONS))
    return linearize(replace(kernel, body=flattened(kernel.body)), oracle)


def parameter(scalar: Value) -> Value:
    """The machine's variable for a scalar parameter."""
    return var(scalar.data, stored(scalar.type))


def parameters(kernel: Kernel) -> list[tuple[Buffer | Value, str]]:
    """Those of the exported function, each with its name."""
    return [
        (parameter(each), each.data) if isinstance(each, Value) else (each, buffer_name(each)) for each in kernel.params
    ]


def buffer_name(buffer: Buffer) -> str:
    return "result" if buffer.name == RESULT else buffer.name


def _opposite(condition: Value) -> Value:
    if condition.op in ("lt", "le") and condition.args[0].type.is_integer:
        return apply("le" if condition.op == "lt" else "lt", *reversed(condition.args))
    return negation(condition)


class Lowering:
    """Appends machine code to `effects`. A value that has no `Let` is computed where it is first needed."""

    def __init__(self, kernel: Kernel, oracle: Oracle, mode: FloatMode, dialect: Dialect) -> None:
        self.kernel, self.mode, self.dialect = kernel, mode, dialect
        self.exact = critical(kernel, oracle) if allows(mode, "finite") or allows(mode, "zeros") else set()
        self.known = Knowledge(oracle, tuple(type_ for type_ in dialect.index_types if type_.min))
        self.effects: list[Effect] = []
        self.codes: dict[Value, Value] = {}
        self.defined: dict[Value, None] = {}  # the machine values in scope, innermost last
        self.uniform = set(kernel.scalars)  # the values that depend on parameters alone
        self.conjunct_counts: dict[Value, int] = {}
        for scalar in kernel.scalars:
            self.bind(scalar, floats.unpack(parameter(scalar), scalar.type), scalar.data)

    def kernel_body(self) -> None:
        body = self.kernel.body
        leading = tuple(takewhile(lambda effect: isinstance(effect, Assume), body))
        self.block((Assume(self.kernel.facts), *leading))
        for scalar in self.kernel.scalars:
            if scalar.type is INDEX:
                self.bind(scalar, cast(parameter(scalar), self.machine_type(scalar)), scalar.data)
        self.block(body[len(leading) :])

    # Statements

    @contextmanager
    def nested(self, condition: Value) -> Iterator[list[Effect]]:
        outer, oracle, count = self.effects, self.known.oracle, len(self.defined)
        self.effects = []
        self.known.assume(condition)
        yield self.effects
        self.effects, self.known.oracle = outer, oracle
        while len(self.defined) > count:
            self.defined.popitem()

    def leave_unless(self, condition: Value, leave: Line) -> None:
        """From here on the condition holds."""
        if (test := self.code(_opposite(condition))) is not FALSE:
            self.effects.append(replace(leave, text=f"if ({{}}) {leave.text}", values=(test, *leave.values)))
        self.known.assume(condition)

    def under(self, condition: Value, block: Block) -> Block:
        with self.nested(condition if block else TRUE) as effects:
            self.block(block)
        return tuple(effects)

    def block(self, block: Block) -> None:
        for effect in block:
            match effect:
                case Let(value):
                    self.code(value)
                case Assume(condition):
                    self.known.assume(condition)
                case Load():
                    self.load(effect)
                case Store(buffer, subscripts, value):
                    code = self.code(value) if buffer.space == "variable" else floats.pack(self.code(value), value.type)
                    code = self.define(cast(code, element_type(buffer)))
                    self.effects.append(Store(buffer, self.offset(buffer, subscripts), code))
                case If(condition, body, otherwise):
                    if (test := self.code(condition)).op == "const":
                        self.block(body if test.data else otherwise)
                    else:
                        self.effects.append(
                            If(test, self.under(condition, body), self.under(negation(condition), otherwise))
                        )
                case For():
                    self.loop(effect)
                case Atomic(result, buffer, subscripts):
                    (offset,) = self.offset(buffer, subscripts)
                    arguments = [self.define(cast(self.code(each), buffer.type)) for each in effect.arguments]
                    self.call(atomic_call(effect, offset, arguments), result)
                case Warp():
                    self.call(
                        warp_call(effect, self.code(effect.mask), list(map(self.code, effect.args))), effect.result
                    )
                case Barrier():
                    self.effects.append(BARRIER)
                case Print(values=values):
                    text, codes = printf(effect, [self.code(value) for value in values])
                    if values or effect.texts[0]:
                        self.effects.append(Line(text, tuple(map(self.define, codes)), names=("printf",)))
                case While(head, condition, body):
                    with self.nested(TRUE) as effects:
                        self.block(head)
                        test, inner = self.code(condition), self.under(condition, body)
                    self.effects.append(While(tuple(effects), test, inner))
                case Declare():
                    self.declare(effect)
                case Opaque():
                    raise effect.refusal
                case Lowered():
                    self.effects.append(effect)
                case _:
                    assert_never(effect)

    def declare(self, declaration: Declare) -> None:
        self.effects.append(declaration)

    def call(self, line: Line, result: Value | None) -> None:
        for value in line.values:
            if isinstance(value, Value):
                self.define(value)
        self.effects.append(line)
        if result and line.result:
            self.bind(result, cast(line.result, held(result.type)), "")

    def offset(self, buffer: Buffer, subscripts: tuple[Value, ...]) -> tuple[Value, ...]:
        """An access is within its buffer, so the offset needs no more bits than the size does."""
        codes = [self.code(subscript) for subscript in subscripts]
        if codes and codes[0].type is I64 and len(self.dialect.index_types) > 1:
            codes = [cast(codes[0], self.dialect.holder((0, self.known.oracle.bounds(buffer.size)[1] - 1)))]
        return tuple(map(self.define, codes))

    def element(self, load: Load) -> Value:
        return element(load.buffer, self.offset(load.buffer, load.subscripts), load.result)

    def load(self, load: Load) -> None:
        buffer, result = load.buffer, load.result
        label = "" if buffer.space == "variable" else self.kernel.labels.get(result, "")
        guard, setup = self.code(load.guard), load.setup if isinstance(load, GatedLoad) else ()
        code = zero = const(0, element_type(buffer))
        if guard is TRUE:
            self.block(setup)
            code = self.element(load)
            self.defined[code] = None
            self.effects.append(Define(code, label if code.type is held(result.type) else ""))
        elif guard.op != "const":
            with self.nested(load.guard if setup else TRUE) as effects:
                self.block(setup)
                code = choose(guard, self.element(load), zero)
                effects.append(Define(code.args[1]))
            self.defined[code] = None
            self.effects.append(Define(code, label or f"{name_of(buffer)}_value", tuple(effects)))
        self.bind(result, code if buffer.space == "variable" else floats.unpack(code, result.type), label)

    def loop(self, loop: For) -> None:
        start, stop = self.integer(loop.start), self.integer(loop.stop)
        # The variable also takes the first value that fails the test.
        beyond = stop.bounds[1] + loop.step - 1 if loop.step > 0 else stop.bounds[0] + loop.step + 1
        type_ = self.dialect.holder(start.bounds, stop.bounds, (beyond, beyond), (-abs(loop.step), abs(loop.step)))
        first, last = self.define(start.to(type_)), self.define(stop.to(type_))
        variable, step = var(loop.variable.data, type_), loop.step
        position = variable
        if not fits((beyond, beyond), I64):
            # Count the iterations instead, since one step past the last would overflow.
            variable, size = var(f"trip.{variable.data}", U64), const(abs(step), U64)
            position = cast(binary("+" if step > 0 else "-", cast(first, U64), binary("*", variable, size)), I64)
            trips = helper("trips", U64, *((first, last) if step > 0 else (last, first)), size)
            first, last, step = const(0, U64), self.define(trips), 1
        with self.nested(loop.facts) as body:
            self.bind(loop.variable, position, name_of(loop.variable))
            branch = early_exit(loop)
            self.block(
                tuple(replace(branch, otherwise=(BREAK,)) if branch and each is branch else each for each in loop.body)
            )
        self.effects.append(For(loop.kind, variable, first, last, step, tuple(body)))

    # Values

    def define(self, code: Value, label: str = "") -> Value:
        for each in postorder([code], self.defined):
            self.defined[each] = None
            if each.args:
                self.effects.append(Define(each, label if each is code else ""))
        return code

    def bind(self, value: Value, code: Value, label: str) -> None:
        self.codes[value] = self.define(code, label)

    def code(self, root: Value) -> Value:
        for value in postorder([root], self.codes):
            if all(arg in self.uniform for arg in value.args):
                self.uniform.add(value)
            if value.op == "const":
                self.codes[value] = const(value.data, held(value.type))
            else:
                self.bind(value, self.select(value), self.kernel.labels.get(value, ""))
        return self.codes[root]

    def integer(self, value: Value, floor: int | None = None) -> Integer:
        """With more effort spent on showing that it is at least `floor`."""
        code, (lo, hi) = self.code(value), self.known.bounds(value)
        if floor is not None and self.known.at_least(value, floor):
            lo = max(lo, floor)
        return Integer(const(lo, code.type) if lo == hi and fits((lo, hi), code.type) else code, (lo, hi))

    def machine_type(self, value: Value) -> Type:
        return self.dialect.holder(self.known.bounds(value)) if value.type is INDEX else held(value.type)

    def select(self, value: Value) -> Value:
        """Machine code for one operation, whose operands have theirs."""
        exact = self.known.compute(value)
        if value.op in DECLARED:
            return self.declared(DECLARED[value.op], value.args)
        op, args, source, result = value.op, value.args, value.args[-1].type, self.machine_type(value)
        codes = [self.codes[arg] for arg in args]
        if not result.is_float and len(set(bounds := self.known.bounds(value))) == 1:
            return const(bounds[0], result)
        if op == "select":
            return integers.select(codes[0], codes[1], codes[2], result)
        if op == "bitcast":
            return cast(self.bitcast(codes[0], source, value.type), result)
        if op == "cast":
            return cast(self.convert(args[0], value.type), result)
        mode = "strict" if value in self.exact else self.mode
        if source.is_float and op in ("min", "max"):
            finite = [self.known.interval(arg) is not None for arg in args]
            return floats.extreme(op, codes[0], codes[1], finite, mode, self.dialect)
        if source.is_float:
            return floats.operate(op, source, codes, mode, self.dialect)
        if source is BOOL:
            return (op == "and" and self.range_tests(value)) or integers.logic(op, codes)
        if op in DIVISIONS:
            prepared = args[1] in self.uniform and value not in self.uniform
            a, b = self.integer(args[0], floor=0), self.integer(args[1], floor=1)
            return cast(divide(op, source, a, b, prepared, self.dialect), result)
        operands = [self.integer(arg) for arg in args]
        return integers.operate(op, source, operands, result, exact and source is INDEX, self.dialect)

    def declared(self, declared: Declared, args: tuple[Value, ...]) -> Value:
        if declared.body and not native_of(declared, self.dialect):
            return self.code(substitute(declared.body, declared.bound(args)))
        code = native_call(declared, *(cast(self.codes[arg], held(type_)) for arg, type_ in zip(args, declared.takes)))
        return floats.rounded(code, declared.result) if declared.result.is_float else code

    def bitcast(self, code: Value, source: Type, target: Type) -> Value:
        bits, wanted = cast(floats.pack(code, source), stored(source)), stored(target)
        if bits.type.is_float or wanted.is_float:
            return helper("bitcast", wanted, bits, of=(wanted, bits.type))
        return floats.unpack(cast(bits, wanted), target)

    def convert(self, value: Value, target: Type) -> Value:
        code = self.codes[value]
        if target is BOOL:
            return integers.compare("ne", code, const(0, code.type))
        if not value.type.is_float:
            return floats.from_integer(self.integer(value), target) if target.is_float else code
        if target.is_float:
            return floats.rounded(code, target)
        return floats.to_integer(code, self.known.interval(value), stored(target), self.dialect)

    def range_tests(self, condition: Value) -> Value | None:
        """A conjunction with each `C <= x and x < n` in it as one comparison, if there is any."""
        self.conjunct_counts[condition] = sum(self.conjunct_counts.get(arg, 1) for arg in condition.args)
        if not self.dialect.saves_instructions or self.conjunct_counts[condition] > _MAX_PAIRED:
            return None
        parts = {part: self.codes[part] for part in conjuncts(condition)}
        open_ = [
            part for part, code in parts.items() if part.op in ("lt", "le") and part.args[0].type is INDEX and code.args
        ]
        starts = {part.args[1]: part for part in open_ if part.args[0].op == "const"}
        paired = False
        for part in open_:
            x, stop = part.args
            if (start := starts.get(x)) and start in parts and part in parts:
                least = start.args[0].data + (start.op == "lt")
                if fits((-least, least), I32) and self.known.at_least(stop, least):
                    del parts[start]
                    paired = True
                    parts[part] = integers.range_test(
                        least, self.integer(x), self.integer(stop), part.op == "le", self.dialect
                    )
        return reduce(lambda a, b: integers.logic("and", [a, b]), parts.values()) if paired else None
