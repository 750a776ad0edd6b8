"""Makes a kernel's inputs, builds its C, and runs and checks that."""

import ast
import ctypes
import json
import math
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.syntax import DTYPES, FLOATS, Kernel, KernelError, error, evaluate, parse
from harness.translate import to_c

Args = dict[str, NDArray[Any] | int | float]
Outputs = dict[str, NDArray[Any]]

BASELINE_FLAGS = ("-O3", "-march=native")
ORACLE_FLAGS = ("-O1", "-ffp-contract=off")
ROUNDING = 1e-4  # how far a float may move, absolutely and relatively, outside `strict`


def load(path: Path, seed: int = 0) -> tuple[Kernel, Args]:
    """A kernel file, and inputs made from its entry in the `args.json` beside it."""
    kernel = parse(path.read_text())
    entry = json.loads(path.with_name("args.json").read_text())[kernel.name]
    return kernel, make_inputs(kernel, entry["scalars"], entry["ranges"], seed)


def make_inputs(
    kernel: Kernel, scalars: Mapping[str, int | float], ranges: Mapping[str, Sequence[int]], seed: int = 0
) -> Args:
    """Seeded arguments: floats in [-1, 1), integers within inclusive `ranges` (by default, their whole type).

    Outputs are filled too, so that a missing or a stray store shows. Buffers are 64-byte aligned, at fixed and
    different page offsets, so that timings do not depend on the allocator.
    """
    for node in kernel.body:
        match node:
            case ast.Expr(value=ast.Call(func=ast.Name(id="assume"), args=[fact])) if not evaluate(fact, scalars):
                raise error(node, "the scalars break an assumption")
    rng = np.random.default_rng(seed)
    args: Args = {}
    for position, p in enumerate(kernel.params):
        if p.shape is None:
            args[p.name] = scalars[p.name]
            continue
        shape, dtype = [evaluate(e, scalars) for e in p.shape], np.dtype(DTYPES[p.type])
        size = math.prod(shape) * dtype.itemsize
        raw = np.empty(size + 4096, np.uint8)
        start = (position * 1088 - raw.ctypes.data) % 4096
        args[p.name] = array = raw[start : start + size].view(dtype).reshape(shape)
        if p.type in FLOATS:
            array[...] = rng.uniform(-1, 1, shape)
        else:
            whole = (0, 1) if p.type == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            low, high = ranges.get(p.name, whole)
            array[...] = rng.integers(low, high, shape, dtype, endpoint=True)
    return args


def awkward_inputs(kernel: Kernel, args: Args) -> Iterator[Args]:
    """The sample inputs, then others at tiny and odd run-time sizes, where split loops go wrong."""
    yield args
    sizes = [p.name for p in kernel.params if p.type == "index" and p.shape is None]
    scalars = {p.name: args[p.name] for p in kernel.params if p.shape is None}
    ids = [p.name for p in kernel.params if p.shape and p.type == "i32"]
    rng = np.random.default_rng(0)
    for seed in range(1000 if sizes else 0):
        drawn = {name: int(rng.choice([0, 1, 1, 2, 3, 5, 8, 17])) for name in sizes}
        in_range = dict.fromkeys(ids, (0, min(drawn.values()) - 1))  # an i32 buffer may hold subscripts
        try:
            yield make_inputs(kernel, scalars | drawn, in_range, seed)
        except KernelError:
            continue  # these sizes break an assumption


def compile_c(source: str, cc: str = "gcc", flags: Sequence[str] = BASELINE_FLAGS) -> ctypes.CDLL:
    """Linking is a step of its own: with `-ffast-math` it would turn subnormal numbers off for the whole process."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.c").write_text(source, "utf-8")
        run_tool(folder, cc, *flags, "-fPIC", "-c", "k.c")
        run_tool(folder, cc, "-shared", "k.o", "-o", "k.so", "-lm")
        return ctypes.CDLL(str(Path(folder, "k.so")))


def run_tool(folder: str, *command: str) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout


def bind(library: ctypes.CDLL, kernel: Kernel, args: Args) -> Callable[[], None]:
    """A function that runs the compiled kernel on `args`, in place."""
    function = library[kernel.name]
    function.restype = None
    values: list[Any] = []
    for p in kernel.params:
        value, dtype = args[p.name], np.dtype(DTYPES[p.type])
        if p.shape is None:
            values.append(np.ctypeslib.as_ctypes_type(dtype)(value))
            continue
        shape = tuple(evaluate(e, args) for e in p.shape)
        if not isinstance(value, np.ndarray) or (value.dtype, value.shape, value.flags.carray) != (dtype, shape, True):
            raise TypeError(f"{p.name} must be a C-contiguous {dtype} array of shape {shape}")
        values.append(value.ctypes.data_as(ctypes.c_void_p))  # keeps the array alive
    return lambda: function(*values)


def run(library: ctypes.CDLL, kernel: Kernel, args: Args) -> Outputs:
    """The buffers that the kernel writes, after one call. `args` is left as it was."""
    outputs = {name: np.array(args[name]) for name in sorted(kernel.written)}
    bind(library, kernel, {**args, **outputs})()
    return outputs


def oracle(kernel: Kernel) -> ctypes.CDLL:
    """The build that gives the `strict` result."""
    return compile_c(to_c(kernel), "gcc", ORACLE_FLAGS)


def compare(found: Outputs, wanted: Outputs, slack: float, who: str) -> None:
    """Raises `AssertionError` unless floats agree to within `slack`, and all else exactly."""
    for name, want in wanted.items():
        if slack and want.dtype.kind == "f":
            np.testing.assert_allclose(found[name], want, slack, slack, err_msg=f"{name}, {who}")
        else:
            np.testing.assert_array_equal(found[name], want, f"{name}, {who}")


def best_times(calls: Mapping[str, Callable[[], float]], rounds: int = 7, repeats: int = 3) -> dict[str, float]:
    """The least of the seconds that each call reports. Calls take turns, so that they share the noise."""
    best = dict.fromkeys(calls, math.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            best[name] = min(best[name], *(call() for _ in range(repeats)))
    return best


def timed(call: Callable[[], object]) -> Callable[[], float]:
    """The call, made to report its thread's CPU seconds."""

    def measure() -> float:
        start = time.thread_time_ns()
        call()
        return (time.thread_time_ns() - start) / 1e9

    return measure
