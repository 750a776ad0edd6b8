"""What tinygrad's arithmetic means, in eqsat's operations."""

from eqsat.ir.evaluate import nearest
from eqsat.ir.source import InputError
from eqsat.ir.types import BOOL, F64, I32, I64, U8, Type
from eqsat.ir.values import TRUE, Value, apply, const, convert, negation

_NAMES = {"CDIV": "tdiv", "CMOD": "tmod", "FLOORMOD": "mod", "FDIV": "div", "MULACC": "fma"}
_NAMES |= {"CMPLT": "lt", "CMPNE": "ne", "CMPEQ": "eq"}
_NAMES |= {name.upper(): name for name in ("add", "sub", "mul", "floordiv", "neg", "max", "and", "or", "xor")}
_NAMES |= {name.upper(): name for name in ("shl", "shr", "sqrt", "trunc", "exp2", "log2", "sin")}
_ON_BOOLS = {"ADD": "or", "MAX": "or", "MUL": "and"}


def operate(name: str, *args: Value) -> Value:
    """The operation that tinygrad has this name for, on operands of one type."""
    a, b, type_ = args[0], args[-1], args[0].type
    match name:
        case "CMPNE" if b is TRUE:
            return negation(a)
        case "CMPLT" if type_ is BOOL:
            return apply("and", negation(a), b)
        case _ if type_ is BOOL and name in _ON_BOOLS:
            return apply(_ON_BOOLS[name], a, b)
        case "MAX" if type_.is_float:  # it passes over a NaN in its second operand
            return apply("select", apply("lt", a, b), b, a)
        case "MUL" if type_.is_float and b is const(-1, type_):
            return apply("neg", a)
        case "ADD" if b.op == "neg":
            return apply("sub", a, b.args[0])
        case "RECIPROCAL":
            return apply("div", const(1, type_), a)
        case "MUL" if _is_reciprocal(a) or _is_reciprocal(b):  # a quotient is written so, but rounded once
            return apply("div", a, b.args[1]) if _is_reciprocal(b) else apply("div", b, a.args[1])
    if name not in _NAMES:
        raise InputError(f"it has a {name}")
    return apply(_NAMES[name], *args)


def constant(number: float, type_: Type) -> Value:
    if type_ is BOOL:
        return const(bool(number), BOOL)
    if type_.is_float:
        return const(nearest(float(number), type_), type_)
    return const(type_.wrap(int(number)), type_) if isinstance(number, int) else cast(constant(number, F64), type_)


def cast(value: Value, type_: Type) -> Value:
    """A float that a narrow integer cannot hold wraps, as it does in the code of tinygrad's compilers."""
    if value.op == "const" and value.type.is_float and type_.is_float:
        return constant(value.data, type_)
    if value.type.is_float and type_.wraps and type_.bits < 64 and type_ is not I32:
        value = convert("cast", value, I32 if type_.bits < 32 else I64)
    return convert("cast", value, type_)


def bitcast(value: Value, type_: Type) -> Value:
    if BOOL in (value.type, type_):
        return convert("cast", convert("cast", value, U8), type_)
    return convert("bitcast", value, type_)


def _is_reciprocal(value: Value) -> bool:
    return value.op == "div" and value.args[0] is const(1, value.type)
