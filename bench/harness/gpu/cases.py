"""Which kernels the GPU check has, and how each becomes a case."""

import json
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from eqsat.fuzz.generate_inputs import random_arguments
from eqsat.fuzz.generate_kernels import random_kernel
from eqsat.fuzz.generate_threads import random_block_kernel
from eqsat.fuzz.generate_tiles import random_tile_kernel
from eqsat.fuzz.large_tiles import random_large_tile_kernel
from eqsat.fuzz.nests import random_nest
from eqsat.ir.kernel import Kernel
from eqsat.ir.ops import COMPARISONS, CONVERSIONS, INTERNAL, LIBRARY, OPS
from eqsat.ir.types import BOOL, FLOATS, INDEX, TYPES, FloatMode, Type
from eqsat.lang.kernel import parse_kernel
from eqsat.pipeline import optimize, unoptimized
from eqsat.runtime.inputs import make_inputs
from harness import syntax, translate
from harness.gpu.trials import Case, Form, Trial, interpreted, is_exact, patterns
from harness.report import eqsat

ROOT = Path(__file__).parents[3]
_SMALL_TRIALS = 3  # at tiny and odd sizes, for a kernel that has run-time ones
_OPERANDS = 1024  # for each operation on each type
_LARGE_TILES = ((128, 128), (130, 101))  # over a block's shared memory

Entry = Mapping[str, Any]  # of `sizes.toml`


@dataclass(frozen=True)
class Recipe:
    name: str  # an identifier
    group: str
    make: Callable[[str], Case]  # from the name


def recipes(fuzzed: int, seed: int) -> Iterator[Recipe]:
    table = tomllib.loads(Path(__file__).with_name("sizes.toml").read_text("utf-8"))
    for group in ("kernels", "more_kernels", "nests"):
        samples = json.loads((ROOT / "bench" / group / "args.json").read_text("utf-8"))
        for path in sorted((ROOT / "bench" / group).glob("*.py")):
            scalars, ranges = samples[path.stem]["scalars"], samples[path.stem]["ranges"]
            entry = {"checked": scalars, "timed": {}, "ranges": ranges} | table[group].get(path.stem, {})
            yield Recipe(f"{group}_{path.stem}", group, partial(_benchmark, path, entry))
    for group, folder in (
        ("tiles", "bench/tile_kernels"),
        ("examples", "examples/kernels"),
        ("edges", "bench/gpu_kernels"),
    ):
        for path in sorted((ROOT / folder).glob("*.py")):
            entry = table[group].get(path.stem, {})
            for function in entry.get("functions", [path.stem]):
                name = "_".join(dict.fromkeys([group, path.stem, function]))
                yield Recipe(name, group, partial(_example, path, function, entry))
    for name, entry in table["files"].items():
        yield Recipe(f"files_{name}", "files", partial(_file, entry))
    for type_ in TYPES.values():
        if type_ is not INDEX:  # one from memory could overflow
            yield Recipe(f"operations_{type_}", "operations", partial(_operations, type_.name))
    for type_ in FLOATS:
        yield Recipe(f"library_{type_}", "library", partial(_library, type_.name))
    for each in range(seed, seed + fuzzed):
        yield Recipe(f"fuzzed_{each}", "fuzzed", partial(_fuzzed, each))


def _optimized(kernel: Kernel, name: str, mode: FloatMode) -> Form:
    source = optimize(replace(kernel, name=f"{name}_{mode}"), target="cuda", float=mode).cuda()
    return Form(mode, source, f"{name}_{mode}_launch", mode == "strict" and is_exact(kernel))


def _sized(kernel: Kernel, name: str, entry: Entry, baseline: Form, kind: str) -> Case:
    checked, ranges = entry.get("checked", {}), entry.get("ranges", {})
    seeds = range(_SMALL_TRIALS if any(scalar.type is INDEX for scalar in kernel.scalars) else 0)
    trials = [interpreted(kernel, make_inputs(kernel, seed=seed)) for seed in seeds]
    trials.append(interpreted(kernel, patterns(kernel, checked, ranges)))
    forms = [_optimized(kernel, name, "strict"), _optimized(kernel, name, "contract")]
    if "timed" not in entry:
        return Case(kernel, forms, trials)
    trials.append(Trial(patterns(kernel, checked | entry["timed"], ranges), is_timed=True))
    return Case(kernel, [baseline, *forms], trials, kind)


def _benchmark(path: Path, entry: Entry, name: str) -> Case:
    text = path.read_text("utf-8")
    literal = replace(syntax.parse(text), name=f"{name}_literal")
    source = translate.with_launcher(literal, translate.Options(int32=True, nonneg=True, finite=True))
    kind = "literal" if "blockIdx" in source else "literal, in one thread"
    return _sized(parse_kernel(text, path.name), name, entry, Form("baseline", source, f"{literal.name}_launch"), kind)


def _example(path: Path, function: str, entry: Entry, name: str) -> Case:
    kernel = parse_kernel(path.read_text("utf-8"), path.name, function)
    source = unoptimized(replace(kernel, name=f"{name}_plain"), "contract").cuda()
    kind = "unoptimized" if "threadIdx" in source else "unoptimized, a thread to a block"
    return _sized(kernel, name, entry, Form("baseline", source, f"{name}_plain_launch"), kind)


def _file(entry: Entry, name: str) -> Case:
    """A kernel that only stores to its outputs stands for the host function's signature."""
    path, stores = ROOT / entry["file"], "; ".join(f"{each}.flat[0] = 0" for each in entry["writes"])
    signature = parse_kernel(f"def {entry['call']}: {stores}")
    rewritten = eqsat("opt", path)[0].replace(f"{ROOT}/", "")
    if "eqsat_launch(" not in rewritten:
        raise RuntimeError(f"eqsat replaced no launch in {entry['file']}")
    forms = [
        Form(label, f"namespace {space} {{\n{source}\n}}", f"{space}::{signature.name}", is_exact=True)
        for label, source in (("baseline", path.read_text("utf-8")), ("optimized", rewritten))
        for space in [f"{name}_{label}"]
    ]
    trials = [Trial(patterns(signature, scalars, {})) for scalars in entry["checked"]]
    return Case(
        signature, forms, [*trials, Trial(patterns(signature, entry["timed"], {}), is_timed=True)], "as written"
    )


def _generated(text: str, name: str, draw: Callable[[Kernel], Mapping[str, Any]]) -> Case:
    kernel = parse_kernel(text)
    return Case(kernel, [_optimized(kernel, name, "strict")], [interpreted(kernel, draw(kernel))], text=text)


def _fuzzed(seed: int, name: str) -> Case:
    rng = Random(f"gpu {seed}")
    if seed % 50 == 49:
        text, scalars = random_large_tile_kernel(rng, rng.choice(_LARGE_TILES)), {"n": rng.randint(1, 3)}
        return _generated(text, name, lambda kernel: patterns(kernel, scalars, {}))
    if seed % 16 == 14:  # it has no `grid`, so eqsat chooses its threads
        text, scalars = random_nest(rng)
        return _generated(text, name, lambda kernel: patterns(kernel, scalars, {}))
    text, scalars = (random_kernel, random_tile_kernel, random_kernel, random_block_kernel)[seed % 4](rng)
    return _generated(text, name, lambda kernel: random_arguments(kernel, scalars, rng))


def _applied(type_: Type, is_library: bool) -> Iterator[tuple[str, Type]]:
    """Each operation on operands of the type, with the type of its result."""
    for name, op in OPS.items():
        if (
            type_.kind in op.accepts
            and (name in LIBRARY) == is_library
            and name not in (*INTERNAL, *CONVERSIONS, "select")
        ):
            args = ["a[i]", "b[i]", "c[i]"][: op.arity]
            infix = f"{op.symbol}a[i]" if op.arity == 1 else f" {op.symbol} ".join(args)
            yield infix if op.symbol else f"{name}({', '.join(args)})", BOOL if name in COMPARISONS else type_


def _elementwise(type_: Type, terms: list[tuple[str, Type]]) -> str:
    outputs = [f"out{place}: {result}[{_OPERANDS}]" for place, (_, result) in enumerate(terms)]
    head = f"def each({', '.join([*(f'{each}: {type_}[{_OPERANDS}]' for each in 'abc'), *outputs])}):"
    stores = [f"        out{place}[i] = {text}" for place, (text, _) in enumerate(terms)]
    return "\n".join([head, f"    for i in grid({_OPERANDS}):", *stores])


def _operations(type_name: str, name: str) -> Case:
    """With the constant operands for which CUDA has instructions of its own."""
    type_ = TYPES[type_name]
    terms = [*_applied(type_, False), *((f"{other}(a[i])", other) for other in TYPES.values())]
    if type_.is_float:
        terms += [(f"{op}(a[i], {bound})", type_) for op in ("min", "max") for bound in (0.0, -0.0, 3.0)]
    elif type_ is not BOOL:
        terms += [(f"a[i] {op} {divisor}", type_) for op in ("//", "%") for divisor in (3, 7, 100)]
    return _generated(_elementwise(type_, terms), name, lambda kernel: random_arguments(kernel, {}, Random(name)))


def _library(type_name: str, name: str) -> Case:
    text = _elementwise(TYPES[type_name], list(_applied(TYPES[type_name], True)))
    return _generated(text, name, lambda kernel: patterns(kernel, {}, dict.fromkeys("abc", (-2, 4))))
