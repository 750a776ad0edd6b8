"""The type in which values of different types meet, by NumPy's rules."""

from dataclasses import replace

from eqsat.ir.kernel import Access, Block, Declare, Effect, Kernel, Load, Warp
from eqsat.ir.types import BOOL, F32, F64, I64, INDEX, SIGNED, U64, Type
from eqsat.ir.values import Value, convert, make, rebuild

# An f64 that gives way to any other float, as Python's does in NumPy. Only the readers in `mixing` see it.
PYTHON_FLOAT = Type("f64", "float", 64)


def common(a: Type, b: Type) -> Type:
    """An `index` is Python's `int`. Beside a narrow integer it is not cut down, but both are widened."""
    a, b = sorted((a, b), key=_rank)
    if a is b or a is BOOL:
        return b
    if a is INDEX:
        return b if b.is_float or b is U64 else I64
    if a is PYTHON_FLOAT:
        return b
    if b is PYTHON_FLOAT:
        return F64
    if a.is_float:
        return F32 if a.bits == b.bits else b
    if b.is_float:
        return b if a.bits < b.bits else F32 if a.bits == 16 else F64
    if a.kind == b.kind or (a.bits < b.bits and b.kind == "signed"):
        return b
    bits = 2 * (a if a.kind == "unsigned" else b).bits
    return next((each for each in SIGNED if each.bits == bits), F64)


def _rank(type_: Type) -> tuple[int, int]:
    """Lower ones give way."""
    level = 0 if type_ is BOOL else 1 if type_ is INDEX else 2 if type_.wraps else 3 if type_ is PYTHON_FLOAT else 4
    return level, type_.bits


def without_python_floats(kernel: Kernel) -> Kernel:
    """The kernel with a plain f64 for each `PYTHON_FLOAT`."""
    done: dict[Value, Value] = {}

    def plain(type_: Type) -> Type:
        return F64 if type_ is PYTHON_FLOAT else type_

    def visit(old: Value) -> Value:
        if old.op == "cast":
            return convert("cast", old.args[0], plain(old.type))
        return make(old.op, plain(old.type), old.args, old.data)

    def value(old: Value) -> Value:
        return rebuild(old, done, visit)

    def effect(old: Effect) -> Effect:
        new = old.map_operands(value).map_blocks(block)
        if isinstance(new, Declare | Access):
            new = replace(new, buffer=replace(new.buffer, type=plain(new.buffer.type)))
        if isinstance(new, Load | Warp) and new.result:
            new = replace(new, result=value(new.result))
        return new

    def block(old: Block) -> Block:
        return tuple(map(effect, old))

    params = tuple(each if isinstance(each, Value) else replace(each, type=plain(each.type)) for each in kernel.params)
    return Kernel(kernel.name, params, block(kernel.body), {value(old): name for old, name in kernel.labels.items()})
