"""The C of kernels on tiles, beside that of the same kernels in scalar loops. Both are optimized, and built by CC."""

import sys
from pathlib import Path

from harness.report import Report, command_line, use_one_core

from eqsat import load_kernel, optimize
from eqsat.runtime.bench import bench

SIZES = {"add": 30_001, "bias": 250, "column_max": 300, "matmul": 128, "stencil": 30_001}


def main() -> int:
    args, report = command_line(__doc__).parse_args(), Report()
    use_one_core()
    for name, size in SIZES.items():
        times = {}
        for form in ("tiles", "scalars"):
            kernel = load_kernel(Path(__file__).with_name("tile_kernels") / f"{name}.py", form)
            race = bench(kernel, optimize(kernel, target="c").c(), "contract", {"n": size})
            times[f"{form} µs"] = race.optimized * 1e6
            report.faults.extend([f"{name}, {form}: {race.report}"] * (not race.report.ok))
        ratio = times["tiles µs"] / times["scalars µs"]
        report.tables.setdefault("Tiles", []).append({"kernel": name, "n": size, **times, "ratio": ratio})
    return report.finish(args.json)


if __name__ == "__main__":
    sys.exit(main())
