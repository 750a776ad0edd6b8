"""One seeded case: its input, the checks that need no C compiler, and a call whose right outputs are known."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from random import Random
from traceback import extract_tb
from typing import Any

import numpy as np

from eqsat.expressions import solve
from eqsat.fuzz.generate_inputs import random_arguments, random_points
from eqsat.fuzz.generate_kernels import random_kernel
from eqsat.fuzz.generate_rows import random_expression
from eqsat.fuzz.generate_threads import random_block_kernel
from eqsat.fuzz.generate_tiles import random_tile_kernel
from eqsat.fuzz.harness import Call
from eqsat.ir.calls import adopted
from eqsat.ir.evaluate import Array, evaluate
from eqsat.ir.kernel import Assume, Buffer, For, Kernel, Load, Store
from eqsat.ir.ops import LIBRARY
from eqsat.ir.text import show
from eqsat.ir.types import FLOAT_MODES
from eqsat.ir.values import ZERO, Value, const, postorder, substitute, var, variables
from eqsat.lang.graph import parse_graph
from eqsat.lang.kernel import parse_kernel
from eqsat.lang.rows import Problem, parse_problem
from eqsat.options import Options
from eqsat.pipeline import optimize, unoptimized
from eqsat.runtime.inputs import run_interpreter
from eqsat.runtime.rounding import differs
from eqsat.saturate.kernels import cost
from eqsat.targets import TARGETS

_PLAIN_SHARE = 0.3
_settings = cache(Options.settings)


class Fault(Exception):
    """Something that the optimizer got wrong."""


@dataclass(frozen=True)
class Trial:
    """A call of optimized C, and what it must leave in its outputs."""

    call: Call
    expected: Mapping[str, Array]
    points: Mapping[str, Any]  # to describe a difference with: numbers, or arrays that run beside the outputs


@dataclass(frozen=True)
class Case:
    text: str
    check: Callable[[], Trial | None]  # raises `Fault`


def expression_case(seed: int, base: Options) -> Case:
    rng = Random(f"expression {seed}")
    row = random_expression(rng, library=rng.random() < 0.2)
    return Case(json.dumps(row), partial(_check_expression, row, f"expression_{seed}", base, rng))


def kernel_case(seed: int, base: Options) -> Case:
    rng = Random(f"kernel {seed}")
    text, scalars = {3: random_tile_kernel, 7: random_block_kernel}.get(seed % 8, random_kernel)(rng)
    return Case(text, partial(_check_kernel, text, scalars, f"kernel_{seed}", base, rng))


def difference(expected: Mapping[str, Array], found: Mapping[str, Array], points: Mapping[str, Any]) -> str | None:
    """Describes the first element whose bits differ."""
    for name, wanted in expected.items():
        if found[name].dtype != wanted.dtype:
            return f"{name} has type {found[name].dtype}, but should have {wanted.dtype}"
        with np.errstate(invalid="ignore"):
            wrong = np.argwhere(differs(wanted, found[name]))
        if len(wrong):
            at = tuple(map(int, wrong[0]))
            point = ", ".join(f"{key} = {each[at] if np.ndim(each) else each}" for key, each in points.items())
            return f"{name}{list(at)} is {found[name][at]}, but should be {wanted[at]}, at {point}"
    return None


def compare(expected: Mapping[str, Array], found: Mapping[str, Array], points: Mapping[str, Any]) -> None:
    if fault := difference(expected, found, points):
        raise Fault(fault)


@contextmanager
def during(stage: str) -> Iterator[None]:
    """Generated inputs are valid, so any exception is a fault."""
    try:
        yield
    except Fault as fault:
        raise Fault(f"{stage}: {fault}") from None
    except Exception as error:
        frame = extract_tb(error.__traceback__)[-1]
        raise Fault(f"{stage}: {type(error).__name__} in {frame.name} (line {frame.lineno}): {error}") from None


def _variants(base: Options, rng: Random) -> tuple[Options, Options]:
    """The options that C is built with, and one other choice."""
    target = rng.choice(["portable", *TARGETS])
    (effort,) = rng.choices(["quick", "default", "max"], [5, 4, 1])
    other: dict[str, Any] = {"target": target, "float": rng.choice(FLOAT_MODES), "effort": effort}
    if rng.random() < _PLAIN_SHARE:  # it spends its whole budget as a rule, so that is small
        other |= {"engine": "plain", "nodes": rng.choice([100, 400]), "scheduler": rng.choice(["simple", "backoff"])}
    return replace(base, target="c", float="strict"), replace(base, **other)


def _flags(options: Options) -> str:
    names = "target", "float", "effort", *(("engine", "nodes", "scheduler") if options.engine == "plain" else ())
    return " ".join(f"--{name} {given}" for name in names if (given := getattr(options, name)) is not None)


def _check_cost(before: int, after: int) -> None:
    if after > before:
        raise Fault(f"the cost rose from {before} to {after}")


def _check_expression(row: dict[str, Any], name: str, base: Options, rng: Random) -> Trial | None:
    problem = parse_problem(row["expr"], row["vars"], row.get("assume"))
    points = random_points(row, rng)
    count = len(next(iter(points.values())))

    def values(value: Value) -> dict[str, Array]:
        return {"result": np.broadcast_to(evaluate(value, points), count).copy()}

    def simplified(options: Options) -> Value:
        with during(_flags(options)):
            value = solve(problem, settings := _settings(options))
        with during(f"{_flags(options)} gives {show(value)}"):
            _check_cost(settings.costs.total([problem.value]), settings.costs.total([value]))
            read_back = parse_problem(show(value), row["vars"], strict=True, declared=settings.rules.declared).value
            is_exact = options.float == "strict" or not any(each.type.is_float for each in postorder([problem.value]))
            compare(expected if is_exact else values(value), values(read_back), points)
        return value

    expected = values(problem.value)
    main, other = _variants(base, rng)
    value, _ = simplified(main), simplified(other)
    if not count or any(each.op in LIBRARY for each in postorder([value])):  # whose last bits are the target's own
        return None
    kernel = _at_each_point(name, Problem(value, problem.facts), count)
    with during(f"the C for {show(value)}"):
        source = unoptimized(kernel).c()
    return Trial(Call(kernel, source, points | {"result": np.zeros_like(expected["result"])}), expected, points)


def _at_each_point(name: str, problem: Problem, count: int) -> Kernel:
    """A kernel with a buffer for each of the problem's variables, and one for its value."""
    i, shape = var("i.0"), (const(count),)
    loaded = {leaf: var(f"{leaf.data}.1", leaf.type) for leaf in variables(problem.value, problem.facts)}
    loads = [Load(new, Buffer(leaf.data, leaf.type, shape), (i,)) for leaf, new in loaded.items()]
    store = Store(Buffer("result", problem.value.type, shape), (i,), substitute(problem.value, loaded))
    loop = For("range", i, ZERO, *shape, 1, (*loads, Assume(substitute(problem.facts, loaded)), store))
    return Kernel(name, (*(load.buffer for load in loads), store.buffer), (loop,))


def _check_kernel(text: str, scalars: dict[str, Any], name: str, base: Options, rng: Random) -> Trial:
    kernel = replace(parse_kernel(text), name=name)
    args = random_arguments(kernel, scalars, rng)

    def buffers(each: Kernel) -> dict[str, Array]:
        """All of them, so that a stray store shows."""
        return {buffer.name: args[buffer.name] for buffer in kernel.buffers} | run_interpreter(each, args)

    def optimized(options: Options) -> str:
        with during(_flags(options)):
            result = optimize(kernel, **vars(options))
            if options.target == "portable":  # other targets copy loops, and the cost counts every copy in full
                _check_cost(cost(kernel, result.settings), cost(result.kernel, result.settings))
            with during("the optimized kernel"):
                compare(expected if options.float == "strict" else {}, found := buffers(result.kernel), scalars)
            from_text = partial(parse_kernel, declared=(declared := result.settings.rules.declared))
            for form, write, read in (("text", result.text, from_text), ("JSON", result.json, parse_graph)):
                with during(f"read back from {form}"):
                    compare(found, buffers(adopted(read(write()), declared)), scalars)
            return {"portable": result.linear, "c": result.c, "cuda": result.cuda}[options.target]()

    expected = buffers(kernel)
    source, _ = map(optimized, _variants(base, rng))
    return Trial(Call(kernel, source, args), expected, scalars)
