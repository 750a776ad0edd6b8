"""Proves the known-bits analysis by running the very functions of `bits` on streams of unknown bits.

Each obligation takes any numbers, any masks around them, and asks that the function's answer hold the true result.
"""

import inspect
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from eqsat.ir import bits
from eqsat.ir.bits import Bits
from eqsat.ir.exact import Number, unwrapped
from eqsat.ir.ops import OPS
from eqsat.ir.ranges import Range
from eqsat.rules.prover.streams import explore, is_power
from eqsat.rules.prover.verdict import Counterexample, Verdict

Fresh = Callable[[], Number]
Obligation = Callable[[Any, Fresh], bool]  # of `bits` or a copy, and a source of numbers


def _around(x: Number, fresh: Fresh) -> Bits:
    return Bits(x & fresh(), x | fresh())


def _has(known: Bits, x: Number) -> bool:
    return bool(known.must & ~x | x & ~known.may == 0)


def _divides(power: Number, number: Number) -> bool:
    return bool(number % power == 0 if power else number == 0)


def _of_range(module: Any, fresh: Fresh) -> bool:
    """A multiple of the stride is one of its lowest bit, as the obligation `lowest_bit` shows."""
    x, a = fresh(), Range(fresh(), fresh(), fresh())
    is_inside = a.lo <= x <= a.hi and _divides(a.stride & -a.stride, x - a.lo)
    return not is_inside or _has(module.of_range(a), x)


def _narrowed(module: Any, fresh: Fresh) -> bool:
    x, a = fresh(), Range(fresh(), fresh())
    if not a.lo <= x <= a.hi:
        return True
    (lo, hi), (stride, member) = module.narrowed(a, _around(x, fresh))
    return lo <= x <= hi and stride >= 0 and _divides(stride, x - member)


def _meet(module: Any, fresh: Fresh) -> bool:
    x = fresh()
    return _has(module.meet(_around(x, fresh), _around(x, fresh)), x)


def _join(module: Any, fresh: Fresh) -> bool:
    x, y = fresh(), fresh()
    both = module.join(_around(x, fresh), _around(y, fresh))
    return _has(both, x) and _has(both, y)


def _wrapped(module: Any, fresh: Fresh) -> bool:
    """At every width at once, signed and not."""
    x, half = fresh(), fresh()
    known, period = _around(x, fresh), half * 2
    return not is_power(half) or all(
        _has(module.wrapped(known, least, period), (x - least) % period + least) for least in (0, -half)
    )


def _forward(op: str, module: Any, fresh: Fresh) -> bool:
    numbers = [fresh() for _ in range(OPS[op].arity)]
    return _has(module.FORWARD[op](*(_around(x, fresh) for x in numbers)), unwrapped(op, numbers))


def _by_power(op: str, module: Any, fresh: Fresh) -> bool:
    power = fresh()
    if not is_power(power):
        return True
    # Every number is some quotient, and a quotient can be multiplied by the power.
    number: Fresh = (lambda: fresh() // power) if op == "mul" else fresh
    x = number()
    return _has(module.BY_POWER[op](_around(x, number), power), unwrapped(op, [x, power]))


def _backward(op: str, module: Any, fresh: Fresh) -> bool:
    x, y = fresh(), fresh()
    return _has(module.BACKWARD[op](_around(unwrapped(op, [x, y]), fresh), _around(y, fresh)), x)


def bit_obligations() -> dict[str, Obligation]:
    single = {"of_range": _of_range, "narrowed": _narrowed, "meet": _meet, "join": _join, "wrapped": _wrapped}
    tables = {"FORWARD": _forward, "BY_POWER": _by_power, "BACKWARD": _backward}
    return {
        **{f"bits.{name}": check for name, check in single.items()},
        **{f"bits.{name}.{op}": partial(check, op) for name, check in tables.items() for op in getattr(bits, name)},
    }


def prove_bits(name: str, source: str | None = None) -> Verdict:
    """The verdict on one of the `bit_obligations`. `source` stands in for the text of `bits`."""
    module = ModuleType(bits.__name__)
    exec(compile(source or inspect.getsource(bits), bits.__file__, "exec"), vars(module))
    obligation = partial(bit_obligations()[name], module)
    outcome = explore(lambda run: obligation(run.fresh))
    if isinstance(outcome, str):
        return Verdict(name, "bits", outcome)
    if obligation(iter(outcome).__next__):
        return Verdict(name, "bits", "unknown")
    sides = "the answer", "the truth"
    return Verdict(name, "bits", "refuted", False, Counterexample({"numbers": str(outcome)}, "wrong", "outside", sides))
