"""Proves the range analysis by running the very functions of `ranges` on unknown integers.

Each obligation takes any numbers, any ranges around them, and asks that the function's answer hold the true result.
It runs as well on plain ints, which is how counterexamples are found and confirmed.
"""

import inspect
import random
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

from eqsat.ir import ranges
from eqsat.ir.exact import operate, unwrapped
from eqsat.ir.ops import COMPARISONS, DIVISIONS, OPS
from eqsat.ir.types import BOOL, Type
from eqsat.rules.prover.known_bits import bit_obligations, prove_bits
from eqsat.rules.prover.paths import Path, explore
from eqsat.rules.prover.solver import Solver
from eqsat.rules.prover.trials import LEMMAS, Draw, Symbolic, Trial, Unsound
from eqsat.rules.prover.verdict import Counterexample, Verdict

Obligation = Callable[[Trial], None]
_SAMPLES = 600
_STEPS = 50_000_000


def _reduced(trial: Trial) -> None:
    x, stride = trial.number(), trial.number(0)
    interval, member = (x - trial.number(0), x + trial.number(0)), x + trial.number() * stride
    trial.expect(trial.call(trial.module.reduced, interval, (stride, member)), x)


def _reduced_validity(trial: Trial) -> None:
    """Whether or not any number is in both, an answer is a valid range within the interval."""
    lo, hi = trial.number(), trial.number()
    with suppress(trial.module.Empty):
        answer = trial.call(trial.module.reduced, (lo, hi), (trial.number(0), trial.number()))
        if not (trial.is_valid(answer) and lo <= answer.lo and answer.hi <= hi):
            raise Unsound(answer, (lo, hi))


def _meet(trial: Trial) -> None:
    x = trial.seek(trial.number())
    trial.expect(trial.call(trial.module.meet, trial.around(x), trial.around(x)), x)


def _join(trial: Trial) -> None:
    x, y = trial.number(), trial.number()
    both = trial.call(trial.module.join, trial.around(x), trial.around(y))
    trial.expect(both, x)
    trial.expect(both, y)


def _wrapped(trial: Trial) -> None:
    """At every width and least value at once."""
    x, bits, least = trial.number(), trial.number(1), trial.number()
    type_: Any = SimpleNamespace(bits=bits, min=least, max=least + (1 << bits) - 1)
    a = trial.around(x)
    result = trial.seek(Type.wrap(type_, x))
    trial.expect(trial.call(trial.module.wrapped, a, type_), result)


def _lowest_bit(trial: Trial) -> None:
    """What the proof of `bits.of_range` takes from arithmetic."""
    stride, steps = trial.number(1), trial.number()
    if not trial.divides(stride & -stride, stride * steps):
        raise Unsound(stride & -stride, "a divisor")


def _scaled_sum(trial: Trial) -> None:
    x, factor, y = trial.number(), trial.number(), trial.number()
    trial.expect(trial.call(trial.module.scaled_sum, trial.around(x), factor, trial.around(y)), x * factor + y)


def _unscaled(trial: Trial) -> None:
    x, factor, y = trial.number(), trial.number(), trial.number()
    if factor != 0:
        interval = trial.call(trial.module.unscaled, trial.around(x * factor + y), factor, trial.around(y))
        trial.expect(ranges.Range(*interval), x)


def _lemma(name: str, trial: Trial) -> None:
    _forward(getattr(trial.module, name), LEMMAS[name].op, trial, LEMMAS[name].requires)


def _forward(function: Callable[..., Any], op: str, trial: Trial, requires: Callable[..., bool] | None = None) -> None:
    numbers = [trial.number() for _ in range(OPS[op].arity)]
    operands = [trial.around(number) for number in numbers]
    if requires is None or requires(*operands):
        width = [8 << trial.bit() + 2 * trial.bit()] if OPS[op].sized else []
        result = unwrapped(op, numbers, *width)
        trial.seek(numbers[0] if op in COMPARISONS else result)  # equality is decided by a meet of the operands
        trial.expect(trial.call(function, *operands, *width), result, truth=op in COMPARISONS)


def _shift(function: Callable[..., Any], op: str, trial: Trial) -> None:
    """At every width at once."""
    x, count, bits = trial.number(), trial.number(), trial.number(1)
    operands = trial.around(x), trial.around(count)
    result = trial.seek(unwrapped(op, [x, count], bits))
    trial.held.append(unwrapped("shl", [1, count], bits))
    trial.expect(trial.call(function, *operands, bits), result)


def _logic(op: str, trial: Trial) -> None:
    truths = [trial.bit() for _ in range(OPS[op].arity)]
    result = int(operate(op, BOOL, truths))
    trial.expect(trial.call(trial.module.LOGIC[op], *map(trial.around_truth, truths)), result, truth=True)


def _backward(op: str, trial: Trial) -> None:
    x, y = trial.number(), trial.number()
    operands, result = (trial.around(x), trial.around(y)), unwrapped(op, [x, y])
    trial.sought += [x] if op in DIVISIONS else [x, y]  # a divisor is never narrowed
    known = trial.around_truth(int(result)) if op in COMPARISONS else trial.around(result)
    for narrowed, number in zip(trial.call(trial.module.BACKWARD[op], known, *operands), (x, y), strict=True):
        trial.expect(narrowed, number)


def _inequalities(op: str, trial: Trial) -> None:
    numbers = [trial.number() for _ in range(OPS[op].arity)]
    if op not in DIVISIONS or numbers[1] > 0:
        polynomials = trial.call(trial.module.INEQUALITIES[op], unwrapped(op, numbers), *numbers)
        if any(polynomial < 0 for polynomial in polynomials):
            raise Unsound(polynomials, "that none is negative")


def _cases(op: str, trial: Trial) -> None:
    numbers = [trial.number() for _ in range(OPS[op].arity)]
    cases, result = trial.call(trial.module.CASES[op], *numbers), unwrapped(op, numbers)
    if not any(value == result and why >= 0 for value, why in cases):
        raise Unsound(cases, result)


def _table_entry(op: str, trial: Trial) -> None:
    function = OPS[op].range
    assert function
    (_shift if op in ("shl", "shr") else _forward)(getattr(trial.module, function.__name__), op, trial)


def obligations() -> list[str]:
    """The names of all that there is to prove, of the ranges and of the known bits."""
    return [*_range_obligations(), *bit_obligations()]


def _range_obligations() -> dict[str, Obligation]:
    """In order: a proof may use the lemmas that come before it, in place of running them."""
    tables = {
        "LOGIC": _logic,
        "BACKWARD": _backward,
        "INEQUALITIES": _inequalities,
        "CASES": _cases,
    }
    return {
        "reduced.validity": _reduced_validity,
        "reduced": _reduced,
        "meet": _meet,
        "join": _join,
        "wrapped": _wrapped,
        "lowest_bit": _lowest_bit,
        "scaled_sum": _scaled_sum,
        "unscaled": _unscaled,
        **{name: partial(_lemma, name) for name in LEMMAS},
        **{f"FORWARD.{name}": partial(_table_entry, name) for name, op in OPS.items() if op.range},
        **{f"{table}.{op}": partial(check, op) for table, check in tables.items() for op in getattr(ranges, table)},
    }


def prove_analysis(name: str, source: str | None = None) -> Verdict:
    """The verdict on one of the `obligations`. `source` stands in for the text of `ranges`, or of `bits`."""
    if name in bit_obligations():
        return prove_bits(name, source)
    code = compile(source or inspect.getsource(ranges), ranges.__file__, "exec")
    every = _range_obligations()
    obligation, plain = every[name], _load(code)
    # Truth values are few enough to do without lemmas, which would not say that an answer is one.
    lemmas = [] if name.startswith("LOGIC") else list(every)[: list(every).index(name)]
    generator = random.Random(0)
    for count in range(_SAMPLES):
        if counterexample := _counterexample(obligation, Trial(plain, _small_numbers(generator, 2 + count // 50))):
            return Verdict(name, "ranges", "refuted", counterexample=counterexample)

    def holds(path: Path) -> bool:
        patched = _load(code)
        try:
            obligation(Symbolic(patched, path, lemmas))
        except (Unsound, patched.Empty, ZeroDivisionError, ValueError):
            return False
        return True

    solver = Solver()
    outcome = explore(solver, holds, _STEPS)
    if isinstance(outcome, str):
        return Verdict(name, "ranges", outcome, effort=solver.effort)
    replay = iter(outcome)
    counterexample = _counterexample(obligation, Trial(plain, lambda least, most: next(replay)))
    return Verdict(name, "ranges", "refuted" if counterexample else "unknown", False, counterexample, solver.effort)


def _small_numbers(generator: random.Random, reach: int) -> Draw:
    return lambda least, most: generator.randint(-reach if least is None else least, reach if most is None else most)


def _load(code: CodeType) -> Any:
    """A copy of the module, whose globals a proof may replace."""
    module = ModuleType(ranges.__name__)
    exec(code, vars(module))
    return module


def _counterexample(obligation: Obligation, trial: Trial) -> Counterexample | None:
    try:
        obligation(trial)
    except Unsound as unsound:
        answer, truth = unsound.args
    except (trial.module.Empty, ZeroDivisionError, ValueError) as error:
        answer, truth = type(error).__name__, "a number"
    else:
        return None
    return Counterexample({"arguments": str(trial.arguments)}, str(answer), str(truth), ("the answer", "the truth"))
