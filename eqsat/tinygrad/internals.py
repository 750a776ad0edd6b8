"""All that depends on tinygrad's internals: reading its kernels, and handing programs back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from math import inf, prod
from typing import Any, TypeVar

from tinygrad.codegen import pm_add_loads, pm_cast_float_alu
from tinygrad.codegen.decomp.dtype import pm_float_decomp
from tinygrad.codegen.decomp.op import threefry2x32
from tinygrad.codegen.gpudims import pm_device_to_var
from tinygrad.codegen.simplify import pm_flatten_range, pm_load_collapse, pm_reduce_unparented, pm_split_ranges
from tinygrad.device import Device, TinyELF
from tinygrad.dtype import AddrSpace, DType, dtypes, least_upper_dtype
from tinygrad.engine import realize, worker
from tinygrad.helpers import DEBUG, DEFAULT_FLOAT, NUM_CPU_THREADS, PARALLEL, Context, all_int, getenv
from tinygrad.renderer import Estimates
from tinygrad.runtime.ops_cpu import CPUProgram
from tinygrad.schedule.multi import multi_pm
from tinygrad.schedule.rangeify import pm_mops
from tinygrad.uop.ops import (
    AxisType,
    GroupOp,
    KernelInfo,
    Ops,
    PatternMatcher,
    ProgramInfo,
    UOp,
    UPat,
    graph_rewrite,
    identity_element,
    ssimplify,
)
from tinygrad.uop.symbolic import sym
from tinygrad.uop.weak import pm_commit_weak

from eqsat.ir.kernel import Assume, Block, Buffer, Kernel, Load, Store
from eqsat.ir.prune import prune
from eqsat.ir.rename import rename_apart
from eqsat.ir.source import InputError
from eqsat.ir.types import BOOL, F16, F32, FLOATS, INDEX, SIGNED, UNSIGNED, Type
from eqsat.ir.values import Value, all_of, apply, const, convert, var
from eqsat.tinygrad import operations
from eqsat.tinygrad.library import entry_point
from eqsat.tinygrad.nest import Nest, Reduction

Result = TypeVar("Result")

_TYPES = {dtypes.bool: BOOL, dtypes.weakint: INDEX}
_TYPES |= zip((*dtypes.sints, *dtypes.uints), (*SIGNED, *UNSIGNED))
_TYPES |= zip((dtypes.half, dtypes.bfloat16, dtypes.float, dtypes.double), FLOATS)
_MOST_NAMED = 12  # axes in a name, which is also that of a file
_THREEFRY = PatternMatcher([(UPat(Ops.THREEFRY, src=(UPat.var("x"), UPat.var("key"))), threefry2x32)])
_lower_and_compile, _load_object = realize.lower_and_compile, CPUProgram.__init__


@dataclass(frozen=True)
class Job:
    """A kernel as tinygrad's scheduler left it, with the settings that bear on its code. It can be pickled."""

    ast: UOp
    default_float: str
    threads: int
    overlapping: tuple[int, ...] = ()  # the slots of the buffers that share memory with another in this call

    @property
    def key(self) -> str:
        return f"{self.ast.key.hex()} {self.ast.tag} {self.default_float} {self.threads} {self.overlapping}"

    @property
    def name(self) -> str:
        """As tinygrad names kernels: `r` if it reduces, else `E`, and the extents of its loops."""
        axes = [uop for uop in self.ast.toposort() if uop.op is Ops.RANGE and uop.dtype is not dtypes.void]
        axes.sort(key=lambda axis: (axis.arg[-1] is AxisType.REDUCE, axis.arg[:-1]))
        kind = "r" if axes and axes[-1].arg[-1] is AxisType.REDUCE else "E"
        return "_".join([kind, *(str(axis.vmax + 1) for axis in axes[:_MOST_NAMED])])

    def kernel(self) -> Kernel:
        """Raises `InputError`, with the reason, if eqsat cannot take it."""
        if self.ast.tag is not None or self.ast.arg.opts_to_apply is not None:
            raise InputError("its author has chosen its loops")
        if any(buffer.arg.slot in self.overlapping for buffer in _outputs(self.ast)):
            raise InputError("an output shares memory with another of its buffers")
        with Context(DEFAULT_FLOAT=self.default_float):
            return _Reader(*_parameters(self.ast)).kernel(self.name, _simplified(self.ast))


def install(compile_all: Callable[[list[Job]], Iterable[str | None]] | None) -> None:
    """`compile_all` gives the C for each of the CPU's kernels, or None to leave it to tinygrad."""
    realize.lower_and_compile = partial(_with_programs, compile_all, {}) if compile_all else _lower_and_compile


def workers() -> int:
    """How many processes tinygrad may start to compile."""
    return int(PARALLEL.value)


def in_workers(function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    pool = worker.get_worker_pool()
    try:
        return list((pool.imap if pool else map)(function, jobs))
    except KeyboardInterrupt:
        worker.terminate_worker_pool()
        raise


# Handing programs back


class _Source(bytes):
    """Stands where a program's machine code would. Unpickling one imports this module, and so installs its loader."""


def _load(program: CPUProgram, device: Any, binary: TinyELF) -> None:
    if not isinstance(binary.lib, _Source):
        _load_object(program, device, binary)
        return
    program.dev, program.name, program.signature = device, binary.name, binary.signature
    program.runtimevars, program.lvp = {}, False
    program.fxn, program.addr = entry_point(binary.lib.decode(), binary.name)


CPUProgram.__init__ = _load


def _with_programs(
    compile_all: Callable[[list[Job]], Iterable[str | None]], programs: dict[str, UOp | None], linear: UOp
) -> UOp:
    threads = int(NUM_CPU_THREADS.value) if getenv("THREADS", 1) else 1
    jobs = {
        call: Job(call.src[0], DEFAULT_FLOAT.value, threads, _overlapping(call))
        for call in linear.toposort(enter_calls=False)
        if call.op is Ops.CALL and call.src[0].op is Ops.SINK and _device(call).partition(":")[0] == "CPU"
    }
    new = {job.key: job for job in jobs.values() if job.key not in programs}
    for (key, job), source in zip(new.items(), compile_all(list(new.values()))):
        programs[key] = _program(job, source) if source else None
    ours = {
        call: call.replace(src=(program, *call.src[1:]))
        for call, job in jobs.items()
        if (program := programs[job.key]) is not None
    }
    return _lower_and_compile(linear.substitute(ours))


def _device(call: UOp) -> str:
    return str(call.device if isinstance(call.device, str) else call.device[0])


def _overlapping(call: UOp) -> tuple[int, ...]:
    """tinygrad passes two views of one buffer as two parameters."""
    spans = enumerate(map(_span, realize.get_call_arg_uops(call)))
    slots = set[int]()
    for (slot, (base, start, stop)), (other_slot, (other, other_start, other_stop)) in combinations(spans, 2):
        if base is other and start < other_stop and other_start < stop:
            slots |= {slot, other_slot}
    return tuple(sorted(slots))


def _span(view: UOp) -> tuple[UOp, int, float]:
    """A buffer, and bytes of it beyond which the view does not reach."""
    if view.op is not Ops.BITCAST and view.op not in GroupOp.Movement:
        return view, 0, inf
    if view.op is Ops.SHRINK and view.src[0].op in GroupOp.Defines and len(view.marg) == 1 and all_int(view.marg[0]):
        (start, count), size = view.marg[0], view.dtype.itemsize
        return view.src[0], start * size, (start + count) * size
    return _span(view.src[0])


def _outputs(ast: UOp) -> set[UOp]:
    return {uop.src[0].buf_uop for uop in ast.toposort() if uop.op is Ops.STORE}


def _program(job: Job, source: str) -> UOp:
    if DEBUG >= 4:
        print(source)
    (buffers, scalars), uops = _parameters(job.ast), job.ast.toposort()
    outputs = _outputs(job.ast)
    operands = {operand for uop in uops for operand in uop.src[uop.op is Ops.STORE :]}
    inputs = {uop.buf_uop for uop in operands if uop.op is Ops.INDEX}

    def slots(chosen: Iterable[UOp]) -> tuple[int, ...]:
        return tuple(sorted(buffer.arg.slot for buffer in chosen))

    def runs(uop: UOp) -> Any:
        return prod(axis.src[0] for axis in (uop.src[0] if uop.op is Ops.REDUCE else uop).ranges)

    estimates = Estimates(
        ssimplify(
            sum(runs(uop) for uop in uops if uop.op in {*GroupOp.ALU, Ops.REDUCE} and uop.dtype in dtypes.floats)
        ),
        ssimplify(sum(runs(uop) * uop.dtype.itemsize for uop in uops if uop.op is Ops.INDEX)),
        sum(buffer.max_numel() * buffer.dtype.itemsize for buffer in (*outputs, *inputs)),
    )
    target = Device["CPU"].renderer.target
    info = ProgramInfo(job.name, (1, 1, 1), (1, 1, 1), scalars, slots(buffers), slots(outputs), slots(inputs), target)
    sink = UOp.sink(*buffers, *scalars, arg=KernelInfo(job.name, estimates=estimates))
    code = UOp(Ops.LINEAR, src=buffers), UOp(Ops.SOURCE, arg=source), UOp(Ops.BINARY, arg=_Source(source.encode()))
    return UOp(Ops.PROGRAM, src=(sink, *code), arg=info)


# Reading kernels


def _parameters(ast: UOp) -> tuple[tuple[UOp, ...], tuple[UOp, ...]]:
    """The buffers and the scalars, in the order of a call."""
    uops = ast.toposort()
    params = [uop for uop in uops if uop.op is Ops.PARAM]
    params += {pm_device_to_var.rewrite(uop) for uop in uops if uop.op is Ops.RANGE} - {None}
    buffers = sorted((each for each in params if each.addrspace is not AddrSpace.ALU), key=lambda each: each.arg.slot)
    return tuple(buffers), tuple(each for each in params if each.addrspace is AddrSpace.ALU)


def _simplified(ast: UOp) -> UOp:
    """Those first steps of tinygrad's code generator that bear on what a kernel means, or on the work it does."""
    sink = graph_rewrite(graph_rewrite(ast, multi_pm), pm_mops, bottom_up=True)
    sink = graph_rewrite(sink, pm_load_collapse)
    sink = graph_rewrite(sink, pm_split_ranges + pm_flatten_range, ctx={})
    sink = graph_rewrite(sink, sym + pm_flatten_range + pm_reduce_unparented)
    sink = graph_rewrite(sink, pm_device_to_var + pm_cast_float_alu + _THREEFRY)
    for dtype in sorted({uop.dtype for uop in sink.toposort()}.intersection(dtypes.fp8s)):  # bytes, computed as f16
        sink = graph_rewrite(sink, pm_commit_weak + pm_add_loads)
        sink = graph_rewrite(sink, pm_float_decomp, ctx=(dtype, dtypes.half), bottom_up=True)
    return sink


def _type(dtype: DType) -> Type:
    if (dtype := dtypes.default_float if dtype is dtypes.weakfloat else dtype) not in _TYPES:
        raise InputError(f"it uses {dtype}")
    return _TYPES[dtype]


def _stored(dtype: DType) -> Type:
    return _type(dtypes.uint8 if dtype in dtypes.fp8s else dtype)


def _promise(variable: UOp, number: Value) -> Value:
    """What `bind` has made sure of."""
    least, most = const(max(variable.vmin, INDEX.min)), const(min(variable.vmax, INDEX.max))
    return all_of([apply("le", least, number), apply("le", number, most)])


class _Reader:
    def __init__(self, buffers: Sequence[UOp], scalars: Sequence[UOp]) -> None:
        if len({each.arg.slot for each in buffers}) < len(buffers) or any(each.arg.volatile for each in buffers):
            raise InputError("a buffer is volatile, or has two shapes or types")
        if not all(dtypes.is_int(each.dtype) for each in scalars):
            raise InputError("a variable is not an integer")
        self.buffers = {
            each.arg.slot: Buffer(f"data{each.arg.slot}", _stored(each.dtype), (const(each.max_numel()),))
            for each in buffers
        }
        self.unrounded: dict[UOp, Value] = {}  # tinygrad's C does a chain of f16 arithmetic in f32
        self.scalars = {each: var(f"var{number}") for number, each in enumerate(scalars)}
        self.values: dict[UOp, Value] = {
            each: convert("cast", n, _type(each.dtype)) for each, n in self.scalars.items()
        }

    def kernel(self, name: str, sink: UOp) -> Kernel:
        uops = sink.toposort()
        self.nest = Nest(self.buffer(uop.src[0]) for uop in uops if uop.op is Ops.STORE)
        for uop in uops:
            if uop.op not in (Ops.CONST, Ops.PARAM) and (uop.dtype is not dtypes.void or uop.op is Ops.RANGE):
                self.values[uop] = self.value(uop)
        promises = [Assume(_promise(each, number)) for each, number in self.scalars.items()]
        body = (*promises, *(effect for root in sink.src for effect in self.effects(root)))
        return prune(rename_apart(Kernel(name, (*self.buffers.values(), *self.scalars.values()), body)))

    def effects(self, uop: UOp) -> Block:
        axes: list[Value] = []
        while uop.op is Ops.END:
            axes += [self.values[axis] for axis in uop.src[1:] if axis.op is Ops.RANGE]
            uop = uop.src[0]
        stores = []
        for store in uop.src if uop.op is Ops.GROUP else (uop,):
            if store.op is Ops.STORE and len(store.src) == 2:
                buffer, offset, guard = self.address(store.src[0])
                stores.append((Store(buffer, (offset,), self.operand(store.src[1], buffer.type)), guard))
            elif store.op is not Ops.NOOP:
                raise InputError(f"it has a {store.op.name} where a plain store is expected")
        return self.nest.stores(axes, stores)

    def buffer(self, access: UOp) -> Buffer:
        if access.op is not Ops.INDEX or len(access.src) != 2 or access.src[0].op is not Ops.PARAM:
            raise InputError("it has an access that is not to one element of a parameter")
        return self.buffers[access.src[0].arg.slot]

    def address(self, access: UOp) -> tuple[Buffer, Value, Value]:
        """The buffer, the offset, and where the access happens."""
        buffer, subscript = self.buffer(access), access.src[1]
        return buffer, self.operand(subscript.get_idx(), INDEX), self.operand(subscript.get_valid(), BOOL)

    def operand(self, uop: UOp, type_: Type) -> Value:
        """A constant, and a choice between constants, may have no type but that of its user."""
        if uop.op is Ops.CONST:
            return operations.constant(0 if uop.is_invalid else uop.val, type_)
        if uop.dtype is dtypes.weakfloat and type_.is_float and type_.bits > self.values[uop].type.bits:
            return self.value(uop, type_)
        if uop not in self.values:
            raise InputError(f"it uses a {uop.op.name} as a number")
        return operations.cast(self.values[uop], type_)

    def value(self, uop: UOp, type_: Type | None = None) -> Value:
        if uop.op is Ops.RANGE and uop.arg[-1] in (AxisType.WEAK, AxisType.LOOP, AxisType.REDUCE):
            if uop.dtype is not dtypes.weakint or len(uop.src) > 1:
                raise InputError("it has a loop that is not over an axis")
            name = ("k" if uop.arg[-1] is AxisType.REDUCE else "i") + "_".join(map(str, uop.arg[:-1]))
            return self.nest.axis(self.fresh(name, INDEX), self.operand(uop.src[0], INDEX))
        type_ = type_ or _type(uop.dtype)
        match uop.op:
            case Ops.INDEX:
                buffer, offset, guard = self.address(uop)
                return self.nest.load(Load(self.fresh(buffer.name, type_), buffer, (offset,), guard))
            case Ops.LOAD if len(uop.src) == 1:
                return self.operand(uop.src[0], type_)
            case Ops.REDUCE if uop.src[1:] and not uop.arg[1]:
                axes, term = tuple(self.values[axis] for axis in uop.src[1:]), self.operand(uop.src[0], type_)
                start = operations.constant(identity_element(uop.arg[0], uop.dtype), type_)
                combine = partial(operations.operate, uop.arg[0].name)
                return self.nest.reduce(Reduction(self.fresh("acc", type_), axes, start, term, combine))
            case Ops.CAST if uop.src[0] in self.unrounded and type_.is_float:
                return operations.cast(self.unrounded[uop.src[0]], type_)
            case Ops.CAST:
                return self.operand(uop.src[0], type_)
            case Ops.BITCAST if uop.dtype.itemsize == uop.src[0].dtype.itemsize:
                return operations.bitcast(self.operand(uop.src[0], _type(uop.src[0].dtype)), type_)
            case Ops.WHERE:
                arms = [self.operand(arm, type_) for arm in uop.src[1:]]
                return self.nest.select(self.operand(uop.src[0], BOOL), *arms)
            case Ops.ADD | Ops.MUL | Ops.RECIPROCAL if type_ is F16:
                wide = [self.unrounded.get(each) or operations.cast(self.operand(each, F16), F32) for each in uop.src]
                self.unrounded[uop] = operations.operate(uop.op.name, *wide)
                return operations.cast(self.unrounded[uop], F16)
            case op if op in GroupOp.ALU:
                if op in GroupOp.Comparison:
                    type_ = _type(least_upper_dtype(*(each.dtype for each in uop.src)))
                return operations.operate(op.name, *(self.operand(each, type_) for each in uop.src))
        raise InputError(f"it has a {uop.op.name}")

    def fresh(self, name: str, type_: Type) -> Value:
        return var(f"{name}.{len(self.values)}", type_)
