"""Each operation on real numbers, in terms of the few that `Functions` has."""

from collections.abc import Callable
from fractions import Fraction

from eqsat.rules.prover.identities.branch import Real
from eqsat.rules.prover.identities.functions import Functions

_HALF = Fraction(1, 2)


def _sqrt(f: Functions, a: Real) -> Real:
    return f.root(a, 2)


def _tan(f: Functions, a: Real) -> Real:
    cos, sin = f.turn(a)
    return sin / cos


def _trunc(f: Functions, a: Real) -> Real:
    return f.floor(abs(a)) * a.sign()


def _rint(f: Functions, a: Real) -> Real:
    up = f.floor(a + _HALF)
    is_tie = not (up - a - _HALF).sign()
    return up - 1 if is_tie and f.turn(up * f.pi).cos < 0 else up


MEANINGS: dict[str, Callable[..., Real | bool]] = {
    "lt": lambda _, a, b: a < b,
    "le": lambda _, a, b: not a > b,
    "eq": lambda _, a, b: (a - b).sign() == 0,
    "ne": lambda _, a, b: (a - b).sign() != 0,
    "add": lambda _, a, b: a + b,
    "sub": lambda _, a, b: a - b,
    "mul": lambda _, a, b: a * b,
    "div": lambda _, a, b: a / b,
    "neg": lambda _, a: -a,
    "abs": lambda _, a: abs(a),
    **dict.fromkeys(("fma", "fused"), lambda _, a, b, c: a * b + c),
    **dict.fromkeys(("min", "fmin"), lambda _, a, b: min(a, b)),
    **dict.fromkeys(("max", "fmax"), lambda _, a, b: max(a, b)),
    "copysign": lambda _, a, b: -abs(a) if b < 0 else abs(a),
    "floor": Functions.floor,
    "ceil": lambda f, a: -f.floor(-a),
    "trunc": _trunc,
    "rint": _rint,
    "round": lambda f, a: f.floor(abs(a) + _HALF) * a.sign(),
    "fmod": lambda f, a, b: a - b * _trunc(f, a / b),
    "remainder": lambda f, a, b: a - b * _rint(f, a / b),
    "sqrt": _sqrt,
    "rsqrt": lambda f, a: f.one / _sqrt(f, a),
    "cbrt": lambda f, a: f.root(a, 3),
    "hypot": lambda f, a, b: _sqrt(f, a * a + b * b),
    "pow": Functions.pow,
    "exp": Functions.exp,
    "exp2": lambda f, a: f.pow(f.one * 2, a),
    "expm1": lambda f, a: f.exp(a) - 1,
    "log": Functions.log,
    "log2": lambda f, a: f.log(a) / f.log(f.one * 2),
    "log10": lambda f, a: f.log(a) / f.log(f.one * 10),
    "log1p": lambda f, a: f.log(a + 1),
    "sin": lambda f, a: f.turn(a).sin,
    "cos": lambda f, a: f.turn(a).cos,
    "tan": _tan,
    "asin": lambda f, a: f.angle(a, _sqrt(f, f.one - a * a), f.one),
    "acos": lambda f, a: f.angle(_sqrt(f, f.one - a * a), a, f.one),
    "atan": lambda f, a: f.angle(a, f.one),
    "atan2": Functions.angle,
    "sinh": lambda f, a: (f.exp(a) - f.exp(-a)) / 2,
    "cosh": lambda f, a: (f.exp(a) + f.exp(-a)) / 2,
    "tanh": lambda f, a: (f.exp(a) ** 2 - 1) / (f.exp(a) ** 2 + 1),
    "asinh": lambda f, a: f.log(a + _sqrt(f, a * a + 1)),
    "acosh": lambda f, a: f.log(a + _sqrt(f, a * a - 1)),
    "atanh": lambda f, a: f.log((a + 1) / (f.one - a)) / 2,
    "erf": Functions.erf,
    "erfc": lambda f, a: f.one - f.erf(a),
}
