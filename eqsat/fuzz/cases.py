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
from eqsat.ir.interpret import interpret
from eqsat.ir.kernel import Assume, Buffer, For, Kernel, Load, Store
from eqsat.ir.ops import LIBRARY
from eqsat.ir.text import show
from eqsat.ir.types import FloatMode
from eqsat.ir.values import ZERO, const, postorder, substitute, var, variables
from eqsat.lang.graph import parse_graph
from eqsat.lang.kernel import parse_kernel
from eqsat.lang.rows import Problem, parse_problem
from eqsat.options import Options
from eqsat.pipeline import optimize, unoptimized
from eqsat.runtime.inputs import Sample, fresh_outputs, run_interpreter
from eqsat.runtime.rounding import differs
from eqsat.runtime.verify import judge
from eqsat.saturate.kernels import cost
from eqsat.saturate.settings import Settings

_COMPILED = 16  # one expression in so many also runs as C, which takes ten times as long as all else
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
    options = _variant(base, rng)

    def check() -> Trial | None:
        result, points = check_expression(row, options, _settings(options), rng)
        return None if seed % _COMPILED else _as_c(f"expression_{seed}", result, points)

    return Case(json.dumps(row), check)


def kernel_case(seed: int, base: Options) -> Case:
    rng = Random(f"kernel {seed}")
    text, scalars = {3: random_tile_kernel, 7: random_block_kernel}.get(seed % 8, random_kernel)(rng)
    return Case(text, partial(_check_kernel, text, scalars, f"kernel_{seed}", _variant(base, rng), rng))


def plain_case(seed: int, base: Options) -> Case:
    """The plain engine spends its whole budget as a rule, so that is small."""
    rng = Random(f"plain {seed}")
    plain = replace(base, engine="plain", nodes=rng.choice([100, 400]), scheduler=rng.choice(["simple", "backoff"]))
    return (kernel_case if seed % 21 == 20 else expression_case)(seed, plain)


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


def check_meaning(
    original: Kernel, optimized: Kernel, args: Mapping[str, Any], mode: FloatMode, points: Mapping[str, Any]
) -> dict[str, Array]:
    """All buffers as the optimized kernel leaves them, so that a stray store shows. Its C must leave the same bits."""
    before = {buffer.name: args[buffer.name] for buffer in original.buffers}
    expected = fresh_outputs(original, args)
    sample = Sample(dict(args), expected, interpret(original, {**args, **expected}), 0)
    found = before | run_interpreter(optimized, args)
    if mode != "fast":  # which promises nothing for the infinities and NaNs that this data is full of
        with np.errstate(all="ignore"):
            verdicts = judge(original, sample, found, mode) if mode != "strict" else {}
        excused = {name: np.where(wrong, expected[name], found[name]) for name, (wrong, _) in verdicts.items()}
        compare(before | expected | excused, found, points)
    return found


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


def _variant(base: Options, rng: Random) -> Options:
    """Mostly what users run: C, in the default mode or `strict`, at the default effort."""
    (target,) = rng.choices(["c", "cuda", "portable"], [18, 1, 1])
    (mode,) = rng.choices(["strict", "contract", "fast"], [9, 9, 2])
    (effort,) = rng.choices(["quick", "default", "max"], [10, 39, 1])
    choice: dict[str, Any] = {"target": target, "float": mode, "effort": effort}
    return replace(base, **choice)


def _flags(options: Options) -> str:
    names = "target", "float", "effort", *(("engine", "nodes", "scheduler") if options.engine == "plain" else ())
    return " ".join(f"--{name} {given}" for name in names if (given := getattr(options, name)) is not None)


def _check_cost(before: int, after: int) -> None:
    if after > before:
        raise Fault(f"the cost rose from {before} to {after}")


def check_expression(
    row: Mapping[str, Any], options: Options, settings: Settings, rng: Random
) -> tuple[Problem, dict[str, Array]]:
    """The simplified problem, and the points at which it was found right."""
    problem, points = parse_problem(row["expr"], row["vars"], row.get("assume")), random_points(row, rng)
    with during(_flags(options)):
        result = replace(problem, value=solve(problem, settings))
    with during(f"{_flags(options)} gives {(text := show(result.value))}"):
        _check_cost(settings.costs.total([problem.value]), settings.costs.total([result.value]))
        read_back = parse_problem(text, row["vars"], strict=True, declared=settings.rules.declared)
        expected, found = _values(problem, points), _values(read_back, points)
        if options.float == "strict" or not any(each.type.is_float for each in postorder([problem.value])):
            compare(expected, found, points)
        elif difference(expected, found, points):
            compare(_values(result, points), found, points)
            kernels = (_at_each_point("expression", each, found["result"].size) for each in (problem, result))
            check_meaning(next(kernels), next(kernels), _arguments(result, points), options.float, points)
    return result, points


def _values(problem: Problem, points: Mapping[str, Array]) -> dict[str, Array]:
    return {"result": np.broadcast_to(evaluate(problem.value, points), len(next(iter(points.values())))).copy()}


def _arguments(problem: Problem, points: Mapping[str, Array]) -> dict[str, Array]:
    return {**points, "result": np.zeros_like(_values(problem, points)["result"])}


def _as_c(name: str, problem: Problem, points: Mapping[str, Array]) -> Trial | None:
    expected = _values(problem, points)
    count = expected["result"].size
    if not count or any(each.op in LIBRARY for each in postorder([problem.value])):  # whose last bits are libm's own
        return None
    kernel = _at_each_point(name, problem, count)
    with during(f"the C for {show(problem.value)}"):
        return Trial(Call(kernel, unoptimized(kernel).c(), _arguments(problem, points)), expected, points)


def _at_each_point(name: str, problem: Problem, count: int) -> Kernel:
    """A kernel with a buffer for each of the problem's variables, and one for its value."""
    i, shape = var("i.0"), (const(count),)
    loaded = {leaf: var(f"{leaf.data}.1", leaf.type) for leaf in variables(problem.value, problem.facts)}
    loads = [Load(new, Buffer(leaf.data, leaf.type, shape), (i,)) for leaf, new in loaded.items()]
    store = Store(Buffer("result", problem.value.type, shape), (i,), substitute(problem.value, loaded))
    loop = For("range", i, ZERO, *shape, 1, (*loads, Assume(substitute(problem.facts, loaded)), store))
    return Kernel(name, (*(load.buffer for load in loads), store.buffer), (loop,))


def _check_kernel(text: str, scalars: dict[str, Any], name: str, options: Options, rng: Random) -> Trial | None:
    kernel = replace(parse_kernel(text), name=name)
    args = random_arguments(kernel, scalars, rng)
    with during(_flags(options)):
        result = optimize(kernel, **vars(options))
        if options.target == "portable":  # other targets copy loops, and the cost counts every copy in full
            _check_cost(cost(kernel, result.settings), cost(result.kernel, result.settings))
        with during("the optimized kernel"):
            found = check_meaning(kernel, result.kernel, args, options.float, scalars)
        form, declared = rng.choice(["text", "JSON"]), result.settings.rules.declared
        with during(f"read back from {form}"):
            read = parse_kernel(result.text(), declared=declared) if form == "text" else parse_graph(result.json())
            compare(found, args | run_interpreter(adopted(read, declared), args), scalars)
        source = {"portable": result.linear, "c": result.c, "cuda": result.cuda}[options.target]()
    is_exact_c = options.target == "c" and options.float != "fast"
    return Trial(Call(kernel, source, args), found, scalars) if is_exact_c else None
