"""A `__global__` function as a kernel, whose loops are the blocks and the threads of any launch."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from pathlib import Path

from clang.cindex import Cursor, CursorKind

from eqsat.c.bounds import spots
from eqsat.c.cuda.memory import Again, Plan
from eqsat.c.cuda.thread import Thread
from eqsat.c.cuda.unit import CudaUnit, named_in, namespaces, read_cuda
from eqsat.c.entry import MOST_SIZE, Entry
from eqsat.c.exact import Require
from eqsat.c.storage import Base
from eqsat.c.syntax import VOID, Function, Pointer, Record, Unreadable, Variable, size_of
from eqsat.c.text import File
from eqsat.c.unit import Build
from eqsat.ir.kernel import Assume, Block, Buffer, Declare, For, If, Kernel, While, has_barrier, read, without, written
from eqsat.ir.prune import prune, pruned
from eqsat.ir.rename import rename_apart
from eqsat.ir.source import InputError
from eqsat.ir.types import BOOL, U8, Type
from eqsat.ir.values import ONE, ZERO, Value, all_of, apply, const, var
from eqsat.lang.validate import validate
from eqsat.loops.barriers import converged
from eqsat.loops.warps import in_lockstep
from eqsat.saturate.analysis.oracle import RangeOracle

LAUNCH = ("grid_x", "grid_y", "grid_z", "block_x", "block_y", "block_z", "shared_bytes")
LIMITS = {"gridDim": (MOST_SIZE, 65535, 65535), "blockDim": (1024, 1024, 64)}
MOST_THREADS = 1024
_MOST_READINGS = 200  # each learns of one array's type, or of some arithmetic that may wrap


@dataclass(frozen=True)
class Parameter:
    """One of the function's own."""

    name: str
    type: Type | Pointer
    buffer: Buffer | None = None  # that it points into, if it is followed
    origin: Value = ZERO  # the element that it points to
    flag: str | None = None  # the kernel's parameter for whether it is not null
    is_const: bool = False  # what it points to


@dataclass(frozen=True)
class Reading:
    """The kernel's parameters are those, the sizes of their buffers, and then the `launch`."""

    kernel: Kernel
    function: Function
    parameters: tuple[Parameter, ...]
    launch: tuple[Value, ...]  # as `LAUNCH` lists them
    axes: frozenset[str]  # those of `threadIdx.x` and its kin that it looks at


class Divergent(Unreadable):
    """Some threads may miss a barrier, and go on."""


def instance(path: str | Path, build: Build, name: str | None) -> tuple[CudaUnit, Cursor]:
    """`NAME<float, 4>` picks an instance of a template."""
    unit = read_cuda(path, build)
    stem, bracket, arguments = (name or "").partition("<")
    stem = unit.chosen(stem.strip() or None)
    if bracket:
        return instantiated(unit, stem, bracket + arguments)
    if len(found := unit.instances(stem)) != 1:
        advice = f"name one, as in --kernel '{stem}{example(unit, stem)}'"
        cause = f"{stem} has {len(found) or 'no'} instances here: {advice}"
        raise InputError(cause, unit.span(unit.kernels[stem][0]).place)
    return unit, found[0]


def example(unit: CudaUnit, name: str) -> str:
    """Arguments that are likely to suit a template."""
    given = [
        "float" if each.kind == CursorKind.TEMPLATE_TYPE_PARAMETER else "true" if each.type.spelling == "bool" else "32"
        for each in unit.kernels[name][0].get_children()
        if each.kind in (CursorKind.TEMPLATE_TYPE_PARAMETER, CursorKind.TEMPLATE_NON_TYPE_PARAMETER)
    ]
    return f"<{', '.join(given)}>"


def instantiated(unit: CudaUnit, name: str, arguments: str) -> tuple[CudaUnit, Cursor]:
    first = unit.kernels[name][0]
    scope, place = "".join(f"{each}::" for each in namespaces(first)), unit.span(first).place
    line = f"\n\nauto *const eqsat_instance = &{scope}{name}{arguments};\n"
    unit = CudaUnit(File(unit.file.name, unit.file.data + line.encode()), unit.build)
    is_declared = unit.declarations[-1].spelling == "eqsat_instance"
    if not is_declared or len(found := named_in(unit.declarations[-1], name)) != 1:
        raise Unreadable(f"{name}{arguments} is not an instance of {name}", place)
    return unit, found[0]


def read_kernel(unit: CudaUnit, cursor: Cursor, *, may_overlap: bool = False) -> Reading:
    """Where pointers `may_overlap`, all those to one type point into one buffer. Raises `Unreadable`."""
    function, plan, careful = unit.kernel(cursor), Plan(may_overlap), set[object]()
    for _ in range(_MOST_READINGS):
        try:
            attempt = _Attempt(unit, function, plan, careful)
            attempt.read()
        except Again:
            continue
        except RecursionError:
            break
        if not (failed := attempt.unproved()):
            return attempt.reading()
        careful |= failed
    raise function.body.refuse("it is too involved")


class _Attempt:
    def __init__(self, unit: CudaUnit, function: Function, plan: Plan, careful: set[object]) -> None:
        self.unit, self.function, self.may_overlap = unit, function, plan.may_overlap
        self.geometry: dict[str, Value] = {}
        self.thread = Thread(unit, function, self.geometry, plan, self._locate, careful)
        self.storage = self.thread.storage
        passed = [each for each in function.parameters if not isinstance(each.type, Record) or each.type.fields]
        self.names = {each: self.storage.name("", wanted=each.name or "unnamed") for each in passed}  # not mere tags
        self.launch = tuple(var(self.storage.name("", wanted=name)) for name in LAUNCH)
        self.buffers: dict[Variable | str, tuple[Buffer, Value]] = {}  # by a parameter, or a register's key
        self.pools: dict[Type, Buffer] = {}
        self.threads = reduce(lambda a, b: apply("mul", a, b), self.launch[3:6])
        limits = zip(self.launch, (*LIMITS["gridDim"], *LIMITS["blockDim"]))
        self.facts = [all_of([apply("le", ONE, size), apply("le", size, const(most))]) for size, most in limits]
        self.facts += apply("le", self.threads, const(MOST_THREADS)), apply("le", ZERO, self.launch[6])

    def read(self) -> None:
        thread, unique = self.thread, self.thread.flow.builder.unique
        number, (across, down, _) = var(unique("thread")), self.launch[3:6]
        row = apply("floordiv", number, across)
        within = apply("mod", number, across), apply("mod", row, down), apply("floordiv", row, down)
        for axis, grid, block, position in zip("xyz", self.launch, self.launch[3:], within):
            self.geometry |= {f"gridDim.{axis}": grid, f"blockDim.{axis}": block, f"threadIdx.{axis}": position}
            self.geometry[f"blockIdx.{axis}"] = var(unique(f"b{axis}"))
        for variable in self.names:
            self._bind(variable)
        thread.statement(self.function.body)
        thread.memory.settle()
        self.unit.check(self.storage.relies)
        for register in self.storage.registers.values():
            if register.variable not in self.function.parameters:
                raise self.function.body.refuse(f"it uses {register.text}, which is outside the kernel")
        own = [buffer for buffer, _ in self.buffers.values() if buffer.space != "param"]
        place = self.function.span.place
        body: Block = (*(Declare(each) for each in own if each.space == "local"), *thread.flow.builder.scope.block)
        body = (For("threads", number, ZERO, self.threads, 1, body, place=place),)
        body = (*(Declare(each, place=place) for each in own if each.space == "shared"), *body)
        for axis, size in zip("xyz", self.launch):
            body = (For("grid", self.geometry[f"blockIdx.{axis}"], ZERO, size, 1, body, place=place),)
        self.body = pruned(body)

    def _bind(self, variable: Variable) -> None:
        body, type_ = self.function.body, variable.type
        if isinstance(type_, Type):
            self.storage.own.add(variable)
            self.thread.memory.store(self.storage.variable(variable, body), var(self.names[variable], type_), body)
        elif isinstance(type_, Pointer):
            if variable in body.variables:
                self.storage.base("pointer", self.storage.variable(variable, body), U8)
        else:
            raise Unreadable(
                f"the parameter {self.names[variable]} is neither a number nor a pointer", variable.spans[0].place
            )

    def _locate(self, base: Base, element: Type) -> tuple[Buffer, Value]:
        variable = base.register.variable
        key = variable if base.kind == "pointer" else base.register.key
        if key not in self.buffers:
            self.buffers[key] = (
                self._given(variable, element) if base.kind == "pointer" else (self._own(base, element), ZERO)
            )
        return self.buffers[key]

    def _given(self, variable: Variable, element: Type) -> tuple[Buffer, Value]:
        def buffer(name: str) -> Buffer:
            return Buffer(name, element, (var(self.storage.name("", wanted=f"{name} size")),))

        if variable not in self.names:
            raise self.function.body.refuse(f"it uses {variable.name}, which is outside the kernel")
        if not self.may_overlap:
            return buffer(self.names[variable]), ZERO
        if element not in self.pools:
            self.pools[element] = buffer(self.storage.name("", wanted=f"all {element}"))
        return self.pools[element], var(self.names[variable])

    def _own(self, base: Base, element: Type) -> Buffer:
        register, shared = base.register, self.unit.converter.shared
        if shared.get(register.variable):
            extent = apply("floordiv", self.launch[6], const(size_of(element)))
        else:
            extent = const(self.thread.memory.size(register.type, self.function.body).leading[1] // size_of(element))
        name = self.thread.flow.builder.unique(self.storage.name("", wanted=register.variable.name).rstrip("_"))
        return Buffer(name, element, (extent,), "shared" if register.variable in shared else "local")

    def unproved(self) -> set[object]:
        """The sites of the arithmetic that was taken not to wrap, but may."""
        entry = Entry()
        entry.oracle = entry.oracle.given(all_of(self.facts))
        needs = ((effect, spot) for effect, spot in spots(self.body, entry) if isinstance(effect, Require))
        return {effect.site for effect, spot in needs if not spot.oracle.holds(effect.condition)}

    def reading(self) -> Reading:
        body = (*map(Assume, self.facts), *without(self.body, lambda effect: isinstance(effect, Require)))
        parameters = tuple(self._parameter(each, read(body) | written(body)) for each in self.names)
        if others := {text for text in self.storage.arguments.values() if text and not text.endswith(" != 0)")}:
            raise self.function.body.refuse(f"it needs the value of {min(others)}")
        params: list[Buffer | Value] = []
        for each in parameters:
            params += [var(each.name, each.type)] if isinstance(each.type, Type) else filter(None, [each.buffer])
        params += [each.origin for each in parameters if each.origin is not ZERO]
        params += [var(each.flag, BOOL) for each in parameters if each.flag]
        params += [each.buffer.shape[0] for each in parameters if each.buffer]
        kernel = Kernel(
            self.function.name, (*dict.fromkeys(params), *self.launch), body, self.thread.flow.builder.labels
        )
        try:
            kernel = self._converged(validate(rename_apart(prune(kernel))))
        except Unreadable:
            raise
        except InputError as error:
            raise Unreadable(error.cause, error.place or self.function.span.place) from None
        return Reading(kernel, self.function, parameters, self.launch, frozenset(self.thread.axes))

    def _parameter(self, variable: Variable, used: set[Buffer]) -> Parameter:
        name, type_ = self.names[variable], variable.type
        if isinstance(type_, Type):
            return Parameter(name, type_)
        assert isinstance(type_, Pointer)
        flag = next((key for key, text in self.storage.arguments.items() if text == f"({variable.name} != 0)"), None)
        pointer = Pointer(type_.target if isinstance(type_.target, Type) else VOID)
        buffer, origin = self.buffers.get(variable, (None, ZERO))
        if buffer not in used:
            buffer, origin = None, ZERO
        return Parameter(name, pointer, buffer, origin, flag, variable in self.unit.converter.to_const)

    def _converged(self, kernel: Kernel) -> Kernel:
        """A thread that has ended holds up no barrier."""
        try:
            converged(kernel, RangeOracle())
        except InputError as error:
            if not any(node.kind == "return" for node in self.function.body.walk()) and not _ends(kernel.body):
                raise Divergent(error.cause, error.place) from None
            return in_lockstep(kernel, RangeOracle())
        return kernel


def _ends(block: Block) -> bool:
    """Whether a thread that misses a barrier has nothing left to do."""
    branches = [each for each in block if isinstance(each, If | For | While) and has_barrier((each,))]
    if not branches:
        return True
    last = block[-1]
    if isinstance(last, For) and last.kind != "range":
        return _ends(last.body)
    return branches[-1] is last and not (isinstance(last, If) and (last.otherwise or not _ends(last.body)))
