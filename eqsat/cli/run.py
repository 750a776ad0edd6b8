"""`eqsat verify` and `eqsat bench`, which compile a kernel and run it."""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from eqsat.cli import flags
from eqsat.cli.messages import counted

if TYPE_CHECKING:
    from eqsat.ir.kernel import Kernel


def verify(
    file: flags.KernelFile,
    tuning: flags.Tuning,
    compiling: flags.Compiling,
    name: flags.KernelName = None,
    fixed: flags.Fixed = None,
    given: flags.Given = None,
    trials: Annotated[
        int | None, Option(min=1, metavar="N", help="How many inputs to try. By default, as many as the kernel needs.")
    ] = None,
    seed: flags.Seed = 0,
) -> None:
    """Test the optimized code against the original, and find races."""
    from eqsat.files import is_c, is_cuda
    from eqsat.ir.interpret import KernelError
    from eqsat.runtime.verify import verify

    numbers = flags.numbers([*(fixed or ()), *(given or ())])
    if is_cuda(file):
        from eqsat.cli import cuda

        raise Exit(0 if cuda.verify(file, compiling, tuning.options(), name, numbers, seed, trials) else 1)
    if is_c(file):
        from eqsat.cli.dropin import prepared
        from eqsat.dropin import compare

        unit, name, found = prepared(file, compiling, fixed, tuning.options(), name)
        report = compare.verify(unit, name, found, tuning.mode, numbers, seed, trials)
    else:
        kernel, c_source = _optimized(compiling.load(file, name, tuning.rules), fixed, tuning)
        try:
            name, report = kernel.name, verify(kernel, c_source, tuning.mode, numbers, seed, trials)
        except KernelError as error:
            print(error)
            raise Exit(1) from None
    print(f"{name}: {report}")
    raise Exit(0 if report.ok else 1)


def bench(
    file: flags.KernelFile,
    tuning: flags.Tuning,
    compiling: flags.Compiling,
    name: flags.KernelName = None,
    fixed: flags.Fixed = None,
    given: flags.Given = None,
    threads: Annotated[int, Option(min=1, max=1024, metavar="N", help="OpenMP threads, for both versions.")] = 1,
    seed: flags.Seed = 0,
    as_json: Annotated[bool, Option("--json", help="Print JSON, for scripts.")] = False,
) -> None:
    """Time the optimized code against the original."""
    from eqsat.files import is_c, is_cuda
    from eqsat.ir.source import InputError, Place
    from eqsat.runtime.bench import bench

    numbers = flags.numbers([*(fixed or ()), *(given or ())])
    if is_cuda(file):
        raise InputError("CUDA cannot be timed without a GPU: `eqsat verify` runs it on a CPU", Place(str(file)))
    if is_c(file):
        from eqsat.cli.dropin import prepared
        from eqsat.dropin import compare

        unit, name, found = prepared(file, compiling, fixed, tuning.options(), name)
        race = compare.bench(unit, name, found, tuning.mode, numbers, threads, seed)
    else:
        kernel, c_source = _optimized(compiling.load(file, name, tuning.rules), fixed, tuning)
        name, race = kernel.name, bench(kernel, c_source, tuning.mode, numbers, threads, seed)
    if as_json:
        setting = {"kernel": name, "float": tuning.mode, "threads": threads, "scalars": race.scalars}
        times = {"literal_seconds": race.literal, "optimized_seconds": race.optimized, "speedup": race.speedup}
        print(json.dumps(setting | times | {"agree": race.report.ok, "check": str(race.report)}))
    else:
        scalars = "".join(f", {scalar}={value}" for scalar, value in race.scalars.items())
        print(f"{name}: {counted(threads, 'thread')}, {tuning.mode} floats{scalars}")
        baseline = "original" if is_c(file) else "literal"
        print(f"  {baseline:9} {race.literal * 1e6:12,.1f} us\n  optimized {race.optimized * 1e6:12,.1f} us")
        print(f"  speed-up  {race.speedup:12.2f} x\n  {race.report}")
    raise Exit(0 if race.report.ok else 1)


def _optimized(kernel: "Kernel", fixed: list[str] | None, tuning: flags.Tuning) -> tuple["Kernel", str]:
    """The kernel as written, which knows nothing of `--set` or of spellings, and the optimized C. Neither prints."""
    from eqsat.ir.calls import check_computable, with_values
    from eqsat.ir.declared import inliner
    from eqsat.ir.kernel import without
    from eqsat.lang.specialize import specialize
    from eqsat.pipeline import optimize

    check_computable(kernel)
    kernel = replace(kernel, body=without(kernel.body, lambda effect: effect.is_output))
    optimized = optimize(specialize(kernel, flags.numbers(fixed)), **vars(tuning.options(target="c")))
    return with_values(kernel, inliner(lambda _: True)), optimized.c()
