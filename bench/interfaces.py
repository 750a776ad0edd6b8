"""Each feature through each interface, on a small input and on one ten times as large: CPU time and peak memory."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from harness.report import Report, command_line, use_one_core

from eqsat import parse_kernel
from eqsat.lang.graph import show_graph


def rows(count: int) -> str:
    """Offsets of a flat position after a reshape and a transpose."""
    rng, lines = Random(0), []
    for number in range(count):
        a, b, c = (rng.choice([3, 4, 6, 8, 14, 32]) for _ in range(3))
        flat = f"(g * {c} + t)"
        expr = f"{flat} // {b * c} * {b * c} + {flat} % {c} * {b} + {flat} // {c} % {b} + {number}"
        lines.append(json.dumps({"id": number, "expr": expr, "vars": {"g": [0, a * b - 1], "t": [0, c - 1]}}))
    return "\n".join(lines)


def kernel(steps: int, first: int = 0) -> str:
    """A fused stencil whose taps wrap around, are clamped or are masked."""
    taps = ["x[r, (c + {k}) % 96]", "x[min(r + {k}, n - 1), c]", "(x[r - {k}, c] if r >= {k} else 0.0)"]
    lines = [
        f"v = max(v * 0.5 + {taps[k % 3].format(k=k + 1)} * w[{k % 16}], -1.0)" for k in range(first, first + steps)
    ]
    head = """def k(x: f32[n, 96], w: f32[16], y: f32[n * 96], n: index):
    assume(1 <= n <= 4096)
    for i in grid(n * 96):"""
    return "\n        ".join([head, "r, c = i // 96, i % 96", "v = 0.0", *lines, "y[i] = v"]) + "\n"


def graph(steps: int, first: int = 0) -> str:
    return json.dumps(json.loads(show_graph(parse_kernel(kernel(steps, first)))))


_C_BODIES = (
    "for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) y[j] += x[i * m + j] * w[i] + {k};",
    "for (int j = 0; j < m; j++) for (int i = 1; i < n; i++) y[i * m + j] = y[(i - 1) * m + j] * {k} + x[i * m + j];",
    "for (int p = 0; p < n * m; p++) y[p] = x[p % m * n + p / m] + w[p / m] * {k};",
    "for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) for (int r = 0; r < m; r++)\n"
    "        y[i * n + j] += x[i * m + r] * w[j * m + r] * {k};",
    "for (int i = 0; i < n; i++) y[i] = x[i] > {k} ? x[i] : w[0];",
)


def c_file(functions: int) -> str:
    head = "void f{k}(float *y, const float *x, const float *w, int n, int m) {{\n    "
    return "".join(f"{head}{_C_BODIES[k % 5]}\n}}}}\n".format(k=k + 2) for k in range(functions))


def cuda_file(kernels: int) -> str:
    text = """__global__ void k{k}(float *y, const float *x, int n, int h, int w) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n * h * w * {k}) y[i] = x[((i / (w * h * {k}) * {k} + i % {k}) * h + i / ({k} * w) % h) * w + i / {k} % w];
}}
void run{k}(float *y, const float *x, int n, int h, int w) {{
    k{k}<<<(n * h * w * {k} + 255) / 256, 256>>>(y, x, n, h, w);
}}
"""
    return "".join(text.format(k=k + 2) for k in range(kernels))


def rules(count: int) -> str:
    shapes = [
        "(x * {k} + y % {k}) // {k} => x",
        "min(x, y) + {k} < max(x, y) => abs(x - y) > {k}",
        "x % {j} % {k} => x % {k}",
    ]
    return "".join(f"r{k} [index]: {shapes[k % 3].format(k=k + 2, j=3 * k + 6)}\n" for k in range(count))


def foreign_rules(count: int) -> str:
    return "".join(f"(rewrite (+ (* x {k}) (* y {k + 1})) (+ (* (+ x y) {k}) y))\n" for k in range(2, count + 2))


def declarations(count: int) -> str:
    return "".join(
        f"op mix{k}(x: u32, y: u32) -> u32 = (x ^ x >> {k % 31 + 1}) * {2 * k + 3} + y  cost 1\n" for k in range(count)
    )


def egraph(classes: int) -> str:
    rng, nodes = Random(0), {}
    for each in range(classes):
        for member in range(3 if each else 1):
            children = [f"{rng.randrange(max(0, each - 40), each)}.0" for _ in range(2 if each else 0)]
            nodes[f"{each}.{member}"] = {
                "op": "f",
                "children": children,
                "eclass": str(each),
                "cost": rng.randint(1, 9),
            }
    return json.dumps({"nodes": nodes, "root_eclasses": [str(classes - 1)]})


def decorated(steps: int) -> str:
    call = "k(np.ones((8, 96), 'f'), np.ones(16, 'f'), np.ones(768, 'f'))"
    return f"from __future__ import annotations\nimport eqsat, numpy as np\n@eqsat.kernel\n{kernel(steps)}{call}\n"


def model(layers: int) -> str:
    return f"""from tinygrad import Tensor
x = Tensor.ones(24, 40).contiguous()
for k in range({layers}):
    x = (x @ Tensor.ones(x.shape[1], 44 + 4 * k).contiguous()).layernorm().gelu()
x.realize()
"""


@dataclass(frozen=True)
class Job:
    unit: str
    small: int
    make: Callable[[int], str]
    file: str  # what `make` is saved as
    command: str  # Python's arguments


def _cli(unit: str, small: int, make: Callable[[int], str], file: str, command: str) -> Job:
    return Job(unit, small, make, file, f"-m eqsat.cli {command}")


def _python(unit: str, small: int, make: Callable[[int], str]) -> Job:
    return Job(unit, small, make, "job.py", "job.py")


def _simplifying(count: int) -> str:
    parsed = [json.loads(line) for line in rows(count).splitlines()]
    return f"import eqsat\nfor row in {parsed}:\n    eqsat.simplify(row['expr'], row['vars'])"


def _optimizing(steps: int) -> str:
    return f"import eqsat\neqsat.optimize(eqsat.parse_kernel({kernel(steps)!r}), target='c').c()"


def _requests(count: int) -> str:
    return "\n".join(graph(3, first) for first in range(count))


JOBS = {
    "simplify": _cli("rows", 100, rows, "in.jsonl", "simplify in.jsonl -j 1"),
    "simplify --check": _cli("rows", 20, rows, "in.jsonl", "simplify in.jsonl -j 1 --check"),
    "simplify --engine plain": _cli("rows", 5, rows, "in.jsonl", "simplify in.jsonl -j 1 --engine plain"),
    "eqsat.simplify": _python("calls", 100, _simplifying),
    "opt, kernel to C": _cli("statements", 20, kernel, "k.py", "opt k.py"),
    "opt, kernel to CUDA": _cli("statements", 20, kernel, "k.py", "opt k.py --emit cuda"),
    "opt --float fast": _cli("statements", 20, kernel, "k.py", "opt k.py --float fast"),
    "opt, graph to graph": _cli("statements", 20, graph, "k.json", "opt k.json --emit json"),
    "opt --lines": _cli("graphs", 20, _requests, "k.jsonl", "opt k.jsonl --emit json"),
    "opt, C file": _cli("functions", 5, c_file, "in.c", "opt in.c"),
    "opt, CUDA file": _cli("kernels", 5, cuda_file, "in.cu", "opt in.cu"),
    "eqsat.optimize": _python("statements", 20, _optimizing),
    "@eqsat.kernel": _python("statements", 20, decorated),
    "tinygrad": Job("layers", 2, model, "model.py", "-m eqsat.tinygrad model.py"),
    "verify": _cli("statements", 10, kernel, "k.py", "verify k.py"),
    "explain": _cli("statements", 20, kernel, "k.py", "explain k.py"),
    "view": _cli("statements", 20, kernel, "k.py", "view k.py -o page.html"),
    "prove": _cli("rules", 20, rules, "in.rules", "prove in.rules -j 1"),
    "prove, egglog's rules": _cli("rules", 20, foreign_rules, "in.egg", "prove in.egg:u32 -j 1"),
    "simplify --rules": _cli("rules", 20, rules, "in.rules", "simplify (a*5+b%5)//5 --rules in.rules"),
    "simplify, declared": _cli(
        "operations", 20, declarations, "in.rules", "simplify mix0(a,0) --var a=u32 --rules in.rules"
    ),
    "extract": _cli("classes", 2000, egraph, "in.json", "extract in.json --method fast"),
}


def measure(job: Job, size: int) -> tuple[float, int]:
    """CPU seconds, with start-up, compilers and cold caches; and the largest process's peak in MB."""
    with TemporaryDirectory() as folder, open(Path(folder, "log"), "w+") as log:
        Path(folder, job.file).write_text(job.make(size))
        caches = {"EQSAT_CACHE": f"{folder}/cache", "CACHEDB": f"{folder}/tinygrad.db", "DEV": "CPU"}
        command = [sys.executable, *job.command.split()]
        child = subprocess.Popen(command, cwd=folder, env=os.environ | caches, stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            log.seek(0)
            raise RuntimeError(log.read()[-500:])
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("words", nargs="*", help="run only the jobs whose names have one of these")
    args = parser.parse_args()
    use_one_core()
    report = Report({"Interfaces": (table := [])})
    for name, job in JOBS.items():
        if not args.words or any(word in name for word in args.words):
            try:
                (small, _), (large, peak) = measure(job, job.small), measure(job, job.small * 10)
            except RuntimeError as error:
                report.faults.append(f"{name}: {error}")
                continue
            table.append(
                {"job": name, "small": f"{job.small:,} {job.unit}", "s": small, "tenfold, s": large, "MB": peak}
            )
    return report.finish(args.json)


if __name__ == "__main__":
    sys.exit(main())
