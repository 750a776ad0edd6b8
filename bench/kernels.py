"""Checks the code that `eqsat opt` emits, and races it on one core. Exits 1 if a result is wrong.

python bench/kernels.py cpu      speed-up over the literal translation; needs gcc and clang
python bench/kernels.py fast     `--float fast` against the literal translation under -ffast-math
python bench/kernels.py peers    against tinygrad's CPU backend and numba, whichever are installed
python bench/kernels.py sass     sm_90 instructions of the loop-free kernels; needs nvcc and cuobjdump
python bench/kernels.py opt      the time that `eqsat opt` takes
"""

import ast
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from ctypes import CDLL
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from statistics import geometric_mean, median

from harness import native
from harness.peers import PEERS, TENSOR_FORMS
from harness.report import Cells, Report, command_line, eqsat, use_one_core
from harness.syntax import Kernel, KernelError, parse
from harness.translate import Options, to_c, to_cuda

Sides = Mapping[str, Sequence[Callable[[], float]]]  # for each name, calls that report their seconds

COMPILERS = ("gcc", "clang")
TRIALS = 13  # sets of inputs, for a kernel with run-time sizes
RATIOS = ("speed-up", "times fewer")


def emit(path: Path, target: str, mode: str = "contract") -> str:
    return eqsat("opt", path, "--emit", target, "--float", mode)[0]


def check(kernel: Kernel, args: native.Args, builds: Mapping[str, CDLL], slack: float) -> None:
    oracle = native.oracle(kernel)
    for inputs in islice(native.awkward_inputs(kernel, args), TRIALS):
        wanted = native.run(oracle, kernel, inputs)
        for name, build in builds.items():
            native.compare(native.run(build, kernel, inputs), wanted, slack, name)


def checked_builds(path: Path, kernel: Kernel, args: native.Args, mode: str) -> dict[str, CDLL]:
    source = emit(path, "c", mode)
    builds = {f"{mode}, {cc}": native.compile_c(source, cc) for cc in COMPILERS}
    check(kernel, args, builds, 0 if mode == "strict" else native.ROUNDING)
    return builds


def literal_builds(kernel: Kernel, *flags: str) -> dict[str, CDLL]:
    return {
        f"literal, {cc}, {bits} bits": native.compile_c(source, cc, (*native.BASELINE_FLAGS, *flags))
        for bits in (64, 32)
        for source in [to_c(kernel, Options(int32=bits == 32, nonneg=True, finite=True))]
        for cc in COMPILERS
    }


def calls(kernel: Kernel, args: native.Args, builds: Mapping[str, CDLL]) -> list[Callable[[], float]]:
    return [native.timed(native.bind(build, kernel, args)) for build in builds.values()]


def race(rivals: Sides, ours: Sides) -> Cells:
    """Each side's fastest entry counts, and a speed-up is over the fastest rival."""
    sides = {**rivals, **ours}
    times = native.best_times({f"{side} {k}": call for side in sides for k, call in enumerate(sides[side])})
    best = {side: 1e6 * min(times[f"{side} {k}"] for k in range(len(sides[side]))) for side in sides}
    to_beat = min(best[side] for side in rivals)
    speed_ups = {f"speed-up, {side}" if len(ours) > 1 else "speed-up": to_beat / best[side] for side in ours}
    return {f"{side} µs": time for side, time in best.items()} | speed_ups


def cpu(path: Path) -> Cells:
    kernel, args = native.load(path)
    checked_builds(path, kernel, args, "strict")
    ours = calls(kernel, args, checked_builds(path, kernel, args, "contract"))
    return race({"literal": calls(kernel, args, literal_builds(kernel))}, {"eqsat": ours})


def fast(path: Path) -> Cells | None:
    kernel, args = native.load(path)
    if not any(param.type in ("f32", "f64") for param in kernel.params):
        return None
    ours = calls(kernel, args, checked_builds(path, kernel, args, "fast"))
    literal = literal_builds(kernel, "-ffast-math")
    check(kernel, args, literal, native.ROUNDING)
    return race({"-ffast-math": calls(kernel, args, literal)}, {"eqsat": ours})


def peers(path: Path) -> Cells | None:
    """`fast` races beside the default mode, since tinygrad reorders and approximates."""
    if path.stem not in TENSOR_FORMS:
        return None
    kernel, args = native.load(path)
    wanted, rivals = native.run(native.oracle(kernel), kernel, args), {}
    for name in filter(find_spec, PEERS):
        found, call = PEERS[name](kernel, args)
        native.compare(found, wanted, native.ROUNDING, name)
        rivals[name] = [call]
    modes = {"eqsat": "contract", "eqsat fast": "fast"}
    return race(rivals, {side: calls(kernel, args, checked_builds(path, kernel, args, modes[side])) for side in modes})


def instructions(source: str) -> int:
    """Instructions up to the first out-of-line slow path, without padding."""
    if "noinline" in source:
        raise RuntimeError("work in a function that is not inlined would not be counted")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.cu").write_text(source, "utf-8")
        native.run_tool(folder, "nvcc", "-arch=sm_90", "-O3", "-w", "-cubin", "k.cu")
        dump = native.run_tool(folder, "cuobjdump", "-sass", "k.cubin")
    code = [(int(at, 16), op.strip()) for at, op in re.findall(r"/\*([0-9a-f]{4,})\*/\s+(.*?);", dump)]
    end = min((int(op.split()[-1], 16) for _, op in code if "CALL" in op), default=sys.maxsize)
    return sum(at < end and not op.startswith("NOP") and op != f"BRA {at:#x}" for at, op in code)


def sass(path: Path) -> Cells | None:
    """A static count is a thread's work only where the thread has no loop, so other kernels are left out."""
    kernel = parse(path.read_text("utf-8"))
    if any(isinstance(n, ast.Name) and n.id == "range" for statement in kernel.body for n in ast.walk(statement)):
        return None
    literal = instructions(to_cuda(kernel, Options(int32=True, nonneg=True, finite=True)))
    ours = instructions(emit(path, "cuda"))
    return {"literal": literal, "eqsat": ours, "times fewer": literal / ours}


def opt(path: Path) -> Cells:
    return {f"{target}, CPU s": eqsat("opt", path, "--emit", target)[1] for target in ("c", "cuda")}


def summary(rows: list[Cells]) -> list[Cells]:
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    ratios = {name: column for name, column in columns.items() if name.startswith(RATIOS)}
    seconds = {name: column for name, column in columns.items() if name.endswith("CPU s")}
    statistics: dict[str, Callable[[list[float]], float]] = (
        {"geometric mean": geometric_mean, "worst": min} if ratios else {"median": median, "worst": max}
    )
    return [
        {"kernel": label, **{name: statistic(column) for name, column in (ratios or seconds).items()}}
        for label, statistic in statistics.items()
    ]


# Each measure, and the programs that it needs.
MEASURES: dict[str, tuple[Callable[[Path], Cells | None], Sequence[str]]] = {
    "cpu": (cpu, COMPILERS),
    "fast": (fast, COMPILERS),
    "peers": (peers, COMPILERS),
    "sass": (sass, ("nvcc", "cuobjdump")),
    "opt": (opt, ()),
}


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("measure", choices=MEASURES)
    parser.add_argument("names", nargs="*", help="only these kernels")
    parser.add_argument("--folder", type=Path, default=Path(__file__).with_name("kernels"), help="with an args.json")
    given = parser.parse_intermixed_args()
    measure, programs = MEASURES[given.measure]
    paths = [given.folder / f"{name}.py" for name in given.names] or sorted(given.folder.glob("*.py"))
    for path in (given.folder / "args.json", *paths):
        if not path.is_file():
            parser.error(f"there is no file {path}")
    if lacking := [program for program in programs if not shutil.which(program)]:
        parser.error(f"this needs {' and '.join(lacking)}")
    if measure is peers and not any(map(find_spec, PEERS)):
        parser.error("no peer is installed: run `pip install '.[bench]'`")
    use_one_core()

    report = Report()
    rows = report.tables[f"Kernels: {given.measure}"] = []
    for path in paths:
        print(path.stem, file=sys.stderr)
        try:
            if cells := measure(path):
                rows.append({"kernel": path.stem, **cells})
        except (AssertionError, KernelError, RuntimeError) as error:
            report.faults.append(f"{path.stem}: {error}")
    rows.extend(summary(rows) if rows else [])
    return report.finish(given.json)


if __name__ == "__main__":
    sys.exit(main())
