"""The C of kernels on tiles, beside that of the same kernels in scalar loops. Both are optimized, and built by CC."""

import sys
from pathlib import Path

from harness.report import Report, command_line, use_one_core

from eqsat import load_kernel, optimize
from eqsat.runtime.bench import best_times
from eqsat.runtime.inputs import make_inputs
from eqsat.runtime.native import CompiledKernel
from eqsat.runtime.verify import verify

# A file, the kernel in it that `tiles` is compared with, and a size.
CASES = [
    ("add", "scalars", 30_001),
    ("bias", "scalars", 250),
    ("column_max", "scalars", 300),
    ("matmul", "blocks", 128),
    ("matmul", "scalars", 128),
    ("stencil", "scalars", 30_001),
]


def main() -> int:
    args, report = command_line(__doc__).parse_args(), Report()
    use_one_core()
    for name, other, size in CASES:
        path = Path(__file__).with_name("tile_kernels") / f"{name}.py"
        kernels = [load_kernel(path, form) for form in ("tiles", other)]
        sources = [optimize(kernel, target="c").c() for kernel in kernels]
        for kernel, source in zip(kernels, sources):
            if not (check := verify(kernel, source, "contract", {"n": size}, trials=1)).ok:
                report.faults.append(f"{name}, {kernel.name}: {check}")
        versions = [CompiledKernel(kernel, source, parallel=False) for kernel, source in zip(kernels, sources)]
        tiles, scalars = best_times(kernels[1], versions, make_inputs(kernels[1], {"n": size}))
        row = {
            "kernel": f"{name}, against {other}",
            "n": size,
            "tiles µs": tiles * 1e6,
            "scalars µs": scalars * 1e6,
            "ratio": tiles / scalars,
        }
        report.tables.setdefault("Tiles", []).append(row)
    return report.finish(args.json)


if __name__ == "__main__":
    sys.exit(main())
