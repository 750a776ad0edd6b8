"""The largest errors of the functions that `fast` C has in place of the math library's, as compiled.

python bench/accuracy.py --every 1    all 2^32 values of an f32, against the library in f64; takes minutes
"""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from harness.report import Report, command_line
from numpy.typing import NDArray

from eqsat import optimize, parse_kernel
from eqsat.runtime.native import CompiledKernel

# The bound in units in the last place, and the size below which a result may be 0. As in docs/floats.md.
BOUNDS = {"exp": (3, 1.7e-38), "exp2": (3, 1.7e-38), "log": (2, 0), "log2": (3, 0), "tanh": (7, 0), "erf": (8, 0)}
BOUNDS |= {"sin": (3, 0), "cos": (3, 0)}
CHUNK = 1 << 20


def compiled(function: str) -> CompiledKernel:
    kernel = parse_kernel(f"""
def sweep(x: f32[n], found: f32[n], wanted: f64[n], n: index):
    for i in range(n):
        found[i] = {function}(x[i])
    for i in range(n):
        wanted[i] = {function}(f64(x[i]))
""")
    return CompiledKernel(kernel, optimize(kernel, target="c", float="fast").c())


def floats(every: int) -> Iterator[NDArray[Any]]:
    for start in range(0, 1 << 32, CHUNK * every):
        yield np.arange(start, min(start + CHUNK * every, 1 << 32), every).astype(np.uint32).view(np.float32)


def errors(found: NDArray[Any], wanted: NDArray[Any], flushed: float) -> NDArray[Any]:
    """In units in the last place of the true result. A wrong infinity or NaN is infinitely wrong."""
    with np.errstate(all="ignore"):
        unit = np.ldexp(1.0, np.maximum(np.frexp(wanted)[1] - 24, -149))
        error = np.nan_to_num(np.abs(found - wanted) / np.where(wanted == 0, 2.0**-149, unit), nan=np.inf)
        special = np.where(np.isnan(found), np.isnan(wanted), np.isinf(found) & (found == wanted.astype(np.float32)))
        return np.where(special | ((found == 0) & (np.abs(wanted) < flushed)), 0, error)


def worst(function: str, every: int) -> tuple[float, float]:
    """The largest error, and the argument that has it."""
    run, peaks = compiled(function), []
    for x in floats(every):
        found, wanted = np.empty_like(x), np.empty(x.shape)
        run(x, found, wanted)
        error = errors(found, wanted, BOUNDS[function][1])
        peaks.append((float(error.max()), float(x[error.argmax()])))
    return max(peaks)


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("--every", type=int, default=61, metavar="N", help="take every Nth bit pattern")
    given, report = parser.parse_args(), Report()
    table = report.tables["Error in units in the last place"] = []
    for function, (bound, _) in BOUNDS.items():
        error, at = worst(function, given.every)
        table.append({"function": function, "largest error": error, "at": f"{at:.9g}", "bound": bound})
        if error > bound:
            report.faults.append(f"{function}: beyond its bound at {at:.9g}")
    return report.finish(given.json)


if __name__ == "__main__":
    sys.exit(main())
