"""Runs a function of a rewritten file beside the original, as the user's compiler builds both."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from random import Random

import numpy as np

from eqsat.c.guesses import constants
from eqsat.c.syntax import VOID, Function, Pointer, Record, Variable
from eqsat.c.unit import Unit
from eqsat.dropin.embed import plain_type
from eqsat.dropin.memory import Memory, Object, described
from eqsat.dropin.rewrite import Outcome, Replaced, spliced
from eqsat.ir import evaluate
from eqsat.ir.freedoms import allows
from eqsat.ir.source import InputError
from eqsat.ir.types import FloatMode, Type
from eqsat.lang.expression import suggestion
from eqsat.runtime.bench import Race
from eqsat.runtime.compiler import load_library
from eqsat.runtime.rounding import differs
from eqsat.runtime.verify import Crash, Mismatch, Report
from eqsat.system.pool import Ended, Worker, limit_time, report

_FLAGS = ("-w", "-fvisibility=hidden", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections,--no-undefined")
_LENGTHS = (1 << 14, 1 << 17, 1 << 20, 1 << 23, 1 << 25)  # of arrays: each is tried until the original stays inside
_SIZES = (1, 2, 3, 4, 5, 8, 13, 17, 32, 37)
_TRIALS = 24
_SLACK = 1000  # units of rounding, of an element's own size plus the typical one
_PATIENCE = 60  # seconds of processor time for one call
_ROUNDS = 9


@dataclass(frozen=True)
class _Subject:
    """A function, built twice."""

    libraries: tuple[str, str]
    parameters: tuple[Object, ...]
    globals: tuple[Object, ...]
    result: Object
    mode: FloatMode
    threads: int
    usual: Mapping[str, int]  # the sizes that the file itself passes

    @property
    def sizes(self) -> list[str]:
        return [name for each in (*self.parameters, *self.globals) for name in each.sizes]


@dataclass(frozen=True)
class _Trial:
    values: Mapping[str, float]
    seed: int
    overlaps: bool = False
    rounds: int = 0  # to time
    length: int = 0


@dataclass(frozen=True)
class _Result:
    has_run: bool  # whether a kernel did
    elements: int
    is_exact: bool
    mismatch: Mismatch | Crash | None
    seconds: tuple[float, ...] = ()


def verify(
    unit: Unit,
    name: str,
    found: Sequence[Outcome],
    mode: FloatMode,
    given: Mapping[str, float],
    seed: int,
    trials: int | None,
) -> Report:
    """Some trials have equal sizes, some zero or negative ones, and some overlapping arrays."""
    subject, results = _subject(unit, name, found, mode, given, 1), list[_Result]()
    with closing(Worker()) as worker:
        for number in range(trials or _TRIALS):
            rng = Random(seed + number)
            pool = [rng.choice(_SIZES)] if number % 3 == 0 else [*_SIZES, 0, -1] if number % 6 == 4 else _SIZES
            values = {size: rng.choice(pool) for size in subject.sizes} | dict(subject.usual) | dict(given)
            if result := _run(worker, subject, _Trial(values, seed + number, overlaps=number % 6 == 5)):
                results.append(result)
                if result.mismatch:
                    break
    return _report(results, trials or _TRIALS)


def bench(
    unit: Unit,
    name: str,
    found: Sequence[Outcome],
    mode: FloatMode,
    given: Mapping[str, float],
    threads: int,
    seed: int,
) -> Race:
    subject = _subject(unit, name, found, mode, given, threads)
    values = {**subject.usual, **given}
    if missing := [size for size in subject.sizes if size not in values]:
        raise InputError(f"a timing needs every size: pass {' '.join(f'--arg {size}=...' for size in missing)}")
    with closing(Worker()) as worker:
        result = _run(worker, subject, _Trial(values, seed, rounds=_ROUNDS))
    if result is None or not result.seconds:
        cause = result.mismatch if result else "as written, it crashes or does not end on made-up data of these sizes"
        raise InputError(f"{name} cannot be timed: {cause}")
    return Race(result.seconds[0], result.seconds[1], values, _report([result], 1))


def _report(results: list[_Result], tried: int) -> Report:
    unchecked = None
    if not results:
        unchecked = "the function as written crashes or does not end"
    elif not any(result.has_run and result.elements for result in results):
        unchecked = "the optimized code never ran, or changed nothing,"
    mismatch = next((result.mismatch for result in results if result.mismatch), None)
    elements, is_exact = sum(result.elements for result in results), all(result.is_exact for result in results)
    return Report(len(results) or tried, elements, is_exact, mismatch, None if mismatch else unchecked)


# Building


def _subject(
    unit: Unit, name: str, found: Sequence[Outcome], mode: FloatMode, given: Mapping[str, float], threads: int
) -> _Subject:
    function = unit.function(name)
    nodes = [node for each in _reached(unit, function, {}) for node in each.body.walk()]
    fields, declared = (
        {node.data for node in nodes if node.kind == "member"},
        {node.data for node in nodes if node.kind == "declare"},
    )
    used = dict.fromkeys(node.data for node in nodes if node.kind == "variable" and node.data not in declared)
    globals_ = [each for each in used if each.storage == "static" and not each.is_const]
    parameters, others = (
        tuple(described(each.name, each.type, fields) for each in some) for some in (function.parameters, globals_)
    )
    names = [part.name for each in (*parameters, *others) for part in each.parts] + [
        size for each in (*parameters, *others) for size in each.sizes
    ]
    for wanted in given:
        if wanted not in names:
            raise InputError(f"{name} has no scalar parameter {wanted}{suggestion(wanted, names)}")
    caller = _caller(function, globals_) + "".join(
        f"// {sha256(path.read_bytes()).hexdigest()}\n" for path in unit.paths
    )
    flags = [*_FLAGS, *unit.build.flags, "-iquote", str(Path(unit.file.name).absolute().parent)]
    if threads > 1:
        flags.append("-fopenmp")
    if not allows(mode, "contract"):
        flags.append("-ffp-contract=off")
    libraries = [
        load_library(f"{text.decode('utf-8-sig', errors='replace')}\n{caller}", parallel=False, flags=flags)._name
        for text in (unit.file.data, spliced(unit, counting(found), mode))
    ]
    result = described("result", function.result if isinstance(function.result, Type) else VOID, fields)
    usual = {variable.name: number for variable, number in constants(unit, function).items()}
    return _Subject((libraries[0], libraries[1]), parameters, others, result, mode, threads, usual)


def counting(found: Sequence[Outcome]) -> list[Replaced]:
    """Each run of a kernel then adds to `eqsat_runs`."""
    counter = "extern int eqsat_runs;\n#define {0}(...) (eqsat_runs++, {0}(__VA_ARGS__))\n"
    return [replace(each, code=each.code + counter.format(each.name)) for each in found if isinstance(each, Replaced)]


def _reached(unit: Unit, function: Function, found: dict[Function, None]) -> dict[Function, None]:
    found[function] = None
    for node in function.body.walk():
        if node.kind == "call" and node.data in unit.definitions and unit.function(node.data) not in found:
            _reached(unit, unit.function(node.data), found)
    return found


def _caller(function: Function, globals_: list[Variable]) -> str:
    """It takes the addresses of the result, the arguments, and copies of the global variables."""
    arguments = []
    for slot, parameter in enumerate(function.parameters, 1):
        match parameter.type:
            case Type():
                arguments.append(f"*({plain_type(parameter.type)} *)eqsat_slots[{slot}]")
            case Pointer() | Record():
                spelling = "void *" if isinstance(parameter.type, Pointer) else parameter.type.spelling
                arguments.append(f"*({spelling} *)eqsat_slots[{slot}]")
            case _:
                raise function.body.refuse(f"no value can be made up for {parameter.name}")
    slots = [
        (f"&{each.name}", f"eqsat_slots[{slot}]", f"sizeof {each.name}")
        for slot, each in enumerate(globals_, 1 + len(arguments))
    ]
    kept = f"*({plain_type(function.result)} *)eqsat_slots[0] = " if isinstance(function.result, Type) else ""
    lines = [
        *(f"__builtin_memcpy({own}, {copy}, {size});" for own, copy, size in slots),
        f"eqsat_runs = 0, {kept}{function.name}({', '.join(arguments)});",
        *(f"__builtin_memcpy({copy}, {own}, {size});" for own, copy, size in slots),
        "return eqsat_runs;",
    ]
    head = 'int eqsat_runs;\n__attribute__((visibility("default"))) int eqsat_call(void **eqsat_slots)'
    return f"{head} {{\n" + "".join(f"    {line}\n" for line in lines) + "}\n"


# Running


def _run(worker: Worker, subject: _Subject, trial: _Trial) -> _Result | None:
    """None if the original does not get through the trial."""
    for length in _LENGTHS:
        result = worker.run(partial(_in_worker, subject, replace(trial, length=length)))
        if not isinstance(result, Ended):
            return result
        if result.news:
            return _Result(True, 0, False, Crash(trial.values, trial.seed))
        if result.reason == "time" or min(trial.values.values(), default=1) < 1:
            break
    return None


def _in_worker(subject: _Subject, trial: _Trial) -> _Result:
    memory = Memory(trial.values, trial.length, trial.seed, overlaps=trial.overlaps)
    blocks = [memory.place(each) for each in (subject.result, *subject.parameters, *subject.globals)]
    slots = (ctypes.c_void_p * len(blocks))(*(block.ctypes.data for block in blocks))
    saved = [block.copy() for block in memory.blocks]
    libraries = [ctypes.CDLL(path) for path in subject.libraries]
    for library in libraries:
        if hasattr(library, "omp_set_num_threads"):
            library.omp_set_num_threads(subject.threads)

    def call(library: ctypes.CDLL) -> tuple[float, int]:
        for block, bytes_ in zip(memory.blocks, saved):
            block[...] = bytes_
        limit_time(_PATIENCE)
        start = time.perf_counter()
        runs = library.eqsat_call(slots)
        return time.perf_counter() - start, runs

    before = [view.copy() for _, view, _ in memory.numbers]
    report(False)
    call(libraries[0])
    wanted = [view.copy() for _, view, _ in memory.numbers]
    report(True)
    result = _compared(memory, before, wanted, subject.mode, trial, has_run=call(libraries[1])[1] > 0)
    rounds = [[call(library)[0] for library in libraries] for _ in range(trial.rounds)]
    limit_time(0)
    return replace(result, seconds=tuple(map(min, zip(*rounds))))


def _compared(
    memory: Memory,
    before: list[evaluate.Array],
    wanted: list[evaluate.Array],
    mode: FloatMode,
    trial: _Trial,
    *,
    has_run: bool,
) -> _Result:
    elements, is_exact = 0, True
    for (name, found, margin), old, expected in zip(memory.numbers, before, wanted):
        wrong, changed = differs(expected, found), differs(expected, old)
        is_exact &= not wrong.any()
        if mode != "strict" and expected.dtype.kind == "f" and wrong.any():
            with np.errstate(all="ignore"):
                sizes = np.abs(expected, dtype=np.float64)
                typical = np.median(np.append(sizes[changed & np.isfinite(sizes)], 1))
                wrong &= ~(np.abs(found - expected) <= _SLACK * np.finfo(expected.dtype).eps * (sizes + typical))
                wrong &= np.isfinite(sizes) | (not allows(mode, "finite"))
        if wrong.any():
            at = tuple(map(int, np.argwhere(wrong)[0]))
            element = (at[0] - margin, *at[1:]) if len(found) > 1 or len(at) == 1 else at[1:]
            values = expected[at].item(), found[at].item()
            return _Result(
                has_run, elements, False, Mismatch(name, element, *values, int(wrong.sum()), trial.values, trial.seed)
            )
        elements += int((changed & ~np.isnan(expected)).sum())
    return _Result(has_run, elements, is_exact, None)
