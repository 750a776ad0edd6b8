"""What the names of Python, `math` and NumPy mean in a kernel."""

import ast
import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce

from eqsat.ir.source import InputError
from eqsat.ir.types import BOOL, F64, INDEX, TYPES, Type
from eqsat.ir.values import FALSE, TRUE, Value, apply, const
from eqsat.lang.expression import ExpressionReader, cast, suggestion
from eqsat.lang.literals import Operand

_MOST_FACTORS = 64  # of a power that is multiplied out

CONSTANTS = {
    f"{library}.{name}": getattr(math, name) for library in ("math", "numpy") for name in ("e", "inf", "nan", "pi")
} | {"math.tau": math.tau}

_SHARED = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh hypot fmod copysign"
_INVERSES = "sin cos tan tan2 sinh cosh tanh"
# Those that are an operation of the table.
_OPERATIONS = {
    **{f"{library}.{name}": name for library in ("math", "numpy") for name in _SHARED.split()},
    **{f"math.a{name}": f"a{name}" for name in _INVERSES.split()},
    **{f"numpy.{prefix}{name}": f"a{name}" for prefix in ("a", "arc") for name in _INVERSES.split()},
    **{f"math.{name}": name for name in ("erf", "erfc", "fma", "pow", "remainder")},
    **{f"numpy.{name}": name for name in ("abs", "ceil", "floor", "fmax", "fmin", "rint", "trunc")},
    "math.fabs": "abs",
    "numpy.fabs": "abs",
    "numpy.absolute": "abs",
    "numpy.round": "rint",
    "numpy.minimum": "min",
    "numpy.maximum": "max",
    "numpy.power": "**",
    "numpy.pow": "**",
    "numpy.mod": "mod",
}
_KINDS = {"signed": "int", "unsigned": "uint", "float": "float"}
_CASTS = {f"numpy.{_KINDS[each.kind]}{each.bits}": each for each in TYPES.values() if each.kind in _KINDS}
_CASTS |= {"numpy.float16": TYPES["f16"], "numpy.bool": BOOL, "numpy.bool_": BOOL, "numpy.intp": INDEX}


def _whole(rounding: str) -> Callable[[ExpressionReader, Operand], Operand]:
    """As Python's, these give an integer."""

    def rounded(reader: ExpressionReader, x: Operand) -> Operand:
        if isinstance(x, int | float) and math.isfinite(x):
            return round(x) if rounding == "rint" else int(getattr(math, rounding)(x))
        value = reader.settle(x)
        return cast(apply(rounding, value) if value.type.is_float and rounding != "trunc" else value, INDEX)

    return rounded


def _cast(type_: Type, _: ExpressionReader, x: Operand) -> Operand:
    """A float literal keeps its 64 bits on the way to an integer."""
    return cast(const(x, F64) if isinstance(x, float) and not type_.is_float else x, type_)


def _is_finite(reader: ExpressionReader, x: Operand, finite: bool) -> Operand:
    if not (value := reader.settle(x)).type.is_float:
        return TRUE if finite else FALSE
    return apply("lt" if finite else "eq", apply("abs", value), const(math.inf, value.type))


def _sign(reader: ExpressionReader, x: Operand) -> Operand:
    value = reader.settle(x)
    zero, one = const(0, value.type), const(1, value.type)
    rest = apply("select", apply("lt", value, zero), apply("neg", one), apply("abs", value))
    return apply("select", apply("lt", zero, value), one, rest)


# The others, each with its number of operands.
_FORMULAS: dict[str, tuple[int, Callable[..., Operand]]] = {
    **{f"math.{name}": (1, _whole(name)) for name in ("ceil", "floor", "trunc")},
    "int": (1, _whole("trunc")),
    "float": (1, lambda reader, x: float(x) if isinstance(x, int | float) else cast(x, F64)),
    "numpy.clip": (3, lambda reader, x, low, high: reader.operate("min", [reader.operate("max", [x, low]), high])),
    "numpy.sign": (1, _sign),
    "numpy.square": (1, lambda reader, x: reader.operate("mul", [x, x])),
    "numpy.where": (3, lambda reader, test, a, b: reader.select(reader.settle(test, BOOL), a, b)),
}
for _library in ("math", "numpy"):
    _FORMULAS[f"{_library}.isnan"] = 1, lambda reader, x: reader.operate("ne", [x, x])
    _FORMULAS[f"{_library}.isinf"] = 1, lambda reader, x: _is_finite(reader, x, False)
    _FORMULAS[f"{_library}.isfinite"] = 1, lambda reader, x: _is_finite(reader, x, True)
to_nearest_integer = _whole("rint")

FUNCTIONS = {*_OPERATIONS, *_CASTS, *_FORMULAS}


def call(name: str, args: list[ast.expr], reader: ExpressionReader) -> Operand:
    """A function by its full name, such as `numpy.exp`."""
    if name not in FUNCTIONS:
        advice = suggestion(name, FUNCTIONS)
        if name.removeprefix("numpy.").removesuffix("_like") in ("empty", "zeros", "ones", "full"):
            advice = ": pass the array in, or write local(f32[16]) for scratch memory"
        raise InputError(f"{name} is not a function of the language{advice}")
    match name, args:
        case "float", [ast.Constant(str(text))] if re.fullmatch("[-+]?(inf|infinity|nan)", text.lower()):
            return float(text)
    operands = [reader.operand(arg) for arg in args]
    if name in _OPERATIONS:
        if all(isinstance(operand, int | float) for operand in operands):
            with suppress(AttributeError, ValueError, OverflowError, TypeError):
                return float(getattr(math, _OPERATIONS[name])(*operands))
        return reader.operate(_OPERATIONS[name], operands)
    count, formula = _FORMULAS.get(name) or (1, partial(_cast, _CASTS[name]))
    if len(operands) != count:
        raise InputError(f"{name} takes {count} argument{'s' * (count > 1)} here, not {len(operands)}")
    return formula(reader, *operands)


def power(base: Value, exponent: Operand, reader: ExpressionReader) -> Operand:
    """`base ** exponent`. A small whole power is multiplied out, by squaring."""
    is_whole = isinstance(exponent, int) or (isinstance(exponent, float) and exponent.is_integer())
    if is_whole and isinstance(exponent, int | float) and abs(exponent) <= _MOST_FACTORS:
        if isinstance(exponent, float) or exponent < 0:
            base = _as_float(base, reader)
        product = _multiplied(base, abs(int(exponent)))
        return apply("div", const(1, base.type), product) if exponent < 0 else product
    if exponent == 0.5:
        return reader.operate("sqrt", [base])
    if base.type.is_float or isinstance(exponent, float) or reader.settle(exponent).type.is_float:
        return reader.operate("pow", [base, exponent])
    if base.op == "const" and base.data > 1 and base.data.bit_count() == 1:
        return reader.operate("shl", [1, reader.operate("mul", [exponent, base.data.bit_length() - 1])])
    raise InputError(f"an integer's power must be a literal up to {_MOST_FACTORS}: cast it to a float, or write a loop")


def _as_float(value: Value, reader: ExpressionReader) -> Value:
    return value if value.type.is_float else reader.settle(reader.operate("mul", [value, 1.0]))


def _multiplied(base: Value, count: int) -> Value:
    def step(product: Value, bit: str) -> Value:
        square = apply("mul", product, product)
        return apply("mul", square, base) if bit == "1" else square

    return reduce(step, f"{count:b}"[1:], base) if count else const(1, base.type)
