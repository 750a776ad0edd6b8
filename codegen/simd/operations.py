"""Each operation on vectors, as machine code whose scalar operands are still the kernel's values.

Every lane gets the bits that the scalar code gives. A vector of bools is a mask: signed integers, 0 or -1.
"""

from collections.abc import Sequence

from eqsat.codegen.machine import Vector, binary, call, cast, choose, helper, signed, unary, unsigned, vector
from eqsat.ir.ops import DIVISIONS, OPS
from eqsat.ir.types import I32, Type
from eqsat.ir.values import Value, apply, const


class Unsuited(Exception):
    """The loop is left to the C compiler."""


def type_of(value: Value) -> Vector:
    assert isinstance(value.type, Vector)
    return value.type


def like(value: Value, element: Type) -> Vector:
    return vector(element, type_of(value).lanes)


def splat(scalar: Value, type_: Vector) -> Value:
    return helper("splat", type_, scalar)


def from_lanes(scalars: Sequence[Value], element: Type) -> Value:
    return helper("lanes", vector(element, len(scalars)), *scalars)


def lanes_of(value: Value) -> tuple[Value, ...]:
    """The scalars that the vector was put together from, if it was."""
    type_ = type_of(value)
    if value.args and value is splat(value.args[0], type_):
        return value.args * type_.lanes
    return value.args if value is helper("lanes", type_, *value.args) else ()


def shuffled(first: Value, second: Value, places: Sequence[int]) -> Value:
    """The lanes of `second` are numbered after those of `first`."""
    return call("__builtin_shufflevector", first.type, first, second, *(const(place, I32) for place in places))


def picked(vectors: Sequence[Value], places: Sequence[tuple[int, int]]) -> Value:
    """Each place is the number of a vector, and a lane of that."""
    size, (first, *others) = len(places), sorted({number for number, _ in places})
    result, lanes = vectors[first], [lane for _, lane in places]
    for other in others or [first]:
        taken = [size + lane if number == other else old for (number, lane), old in zip(places, lanes)]
        result, lanes = shuffled(result, vectors[other], taken), list(range(size))
    return result


def as_mask(condition: Value, type_: Vector) -> Value:
    """A mask, or one bool, as a mask for vectors of this type."""
    element = signed(type_.element)
    if isinstance(condition.type, Vector):
        return _resized(condition, element)
    return splat(apply("select", condition, const(-1, element), const(0, element)), vector(element, type_.lanes))


def select(condition: Value, chosen: Value, other: Value) -> Value:
    if not isinstance(condition.type, Vector):
        return choose(condition, chosen, other)
    return helper("select", chosen.type, as_mask(condition, type_of(chosen)), chosen, other)


def operate(op: str, args: Sequence[Value]) -> Value:
    """On operands of one type. `op` may be one of the forms of `min` and `max` that `codegen.helpers` has."""
    a, type_ = args[0], type_of(args[0])
    match op:
        case "lt" | "le" | "eq" | "ne":
            return helper(op, like(a, signed(type_)), *args, of=(type_,))
        case "add" | "sub" | "mul" | "div" | "neg":
            work = type_ if type_.is_float else like(a, unsigned(type_))  # so that it wraps
            operands = [cast(arg, work) for arg in args]
            return cast(unary("-", *operands) if op == "neg" else binary(OPS[op].symbol, *operands), type_)
        case "and" | "or" | "xor":
            return binary(OPS[op].symbol, *args)
        case "not":
            return unary("~", a)
        case "abs" if type_.is_float:
            bits = like(a, signed(type_))
            return cast(binary("&", cast(a, bits), splat(const(bits.max, bits.element), bits)), type_)
        case "abs":
            return operate("max", [a, operate("neg", [a])]) if type_.min else a
        case "min" | "max" | "leftmin" | "leftmax" | "nanmin" | "nanmax" | "fma" | "sqrt" | "floor" | "ceil" | "trunc":
            return helper(op, type_, *args)
        case "rsqrt":
            return binary("/", splat(const(1, type_.element), type_), operate("sqrt", args))
    raise Unsuited


def by_constant(op: str, a: Value, number: int) -> Value:
    """A shift, a rotation or a division. Compilers make a multiplication of the latter."""
    type_ = type_of(a)
    is_power = number > 0 and number.bit_count() == 1 and number <= type_.max
    if op == "shl" and 0 <= number < type_.bits:
        return cast(binary("<<", cast(a, like(a, unsigned(type_))), number), type_)
    if op == "shr" and 0 <= number < type_.bits:
        return binary(">>", a, number)
    if op in ("rotl", "rotr"):
        bits, left = cast(a, like(a, unsigned(type_))), (number if op == "rotl" else -number) % type_.bits
        return cast(binary("|", binary("<<", bits, left), binary(">>", bits, -left % type_.bits)), type_)
    if op == "floordiv" and is_power:
        return binary(">>", a, number.bit_length() - 1)
    if op == "mod" and is_power:
        return binary("&", a, splat(const(number - 1, type_.element), type_))
    if op not in DIVISIONS or not 0 < number <= type_.max or type_.bits not in (16, 32):
        raise Unsuited
    divisor = splat(const(number, type_.element), type_)
    quotient, rest = binary("/", a, divisor), binary("%", a, divisor)
    if op in ("floordiv", "mod") and type_.min:
        negative = binary(">>", rest, type_.bits - 1)
        quotient, rest = binary("+", quotient, negative), binary("+", rest, binary("&", negative, divisor))
    return quotient if op in ("floordiv", "tdiv") else rest


def converted(value: Value, target: Type) -> Value:
    """A `cast` from one number type to another."""
    source = type_of(value).element
    if not source.is_float and not target.is_float:
        return _resized(value, target)
    if target.is_float:
        return _converted(value if source.bits >= 32 else _resized(value, I32), target)
    whole = like(value, signed(source))
    if target.max > whole.max:
        raise Unsuited
    result = helper("saturate", whole, value, of=(whole, value.type))
    if target is not whole.element:
        result = operate("max", [result, splat(const(target.min, whole.element), whole)])
        result = operate("min", [result, splat(const(target.max, whole.element), whole)])
    return _resized(result, target)


def _resized(value: Value, target: Type) -> Value:
    return cast(value, like(value, target)) if value.type.bits == target.bits else _converted(value, target)


def _converted(value: Value, target: Type) -> Value:
    wanted = like(value, target)
    return value if value.type is wanted else helper("convert", wanted, value, of=(wanted, value.type))
