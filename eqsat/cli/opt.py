"""`eqsat opt`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Exit, Option

from eqsat.cli import flags
from eqsat.cli.streams import Output, exporting, result_stream
from eqsat.ir.source import InputError

if TYPE_CHECKING:
    from eqsat.options import Options
    from eqsat.pipeline import Optimized

_Form = Literal["c", "cuda", "json", "kernel", "linear"]
_Target = Annotated[
    Literal["portable", "c", "cuda"] | None,
    Option(help="Chooses the cost table and loop passes.  [default: what is emitted, or else portable]"),
]
_Sequential = Annotated[
    list[str] | None, Option(metavar="grid|threads", help="Run this level as ordinary loops, in one block or thread.")
]
_Lines = Annotated[
    bool, Option("--lines", help="Answer a graph on each line, as it arrives. A .jsonl file implies this.")
]
_PrintAfter = Annotated[
    list[str] | None, Option(metavar="STAGE|all", help="Show the kernel after this stage, on standard error.")
]


def opt(
    file: flags.KernelFile,
    tuning: flags.Tuning,
    compiling: flags.Compiling,
    emit: Annotated[_Form | None, Option(help="What to write.  [default: c; cuda for CUDA; json for --lines]")] = None,
    output: Output = None,
    lines: _Lines = False,
    target: _Target = None,
    sequential: _Sequential = None,
    name: flags.KernelName = None,
    fixed: flags.Fixed = None,
    print_after: _PrintAfter = None,
    check: flags.Check = False,
    export: flags.Export = None,
    stats: flags.Stats = False,
    stats_file: flags.StatsFile = None,
    quiet: flags.Quiet = False,
) -> None:
    """Optimize a C file, a CUDA file or a kernel."""
    from eqsat.cli.summary import check_changes, describe_kernel, describe_profile, stage_printer
    from eqsat.files import is_c, is_cuda
    from eqsat.lang.specialize import specialize
    from eqsat.pipeline import optimize
    from eqsat.saturate.trace import Trace

    flags.check_apart(output, export, stats_file)
    lines = lines or file.suffix == ".jsonl"
    emit = emit or ("json" if lines else "cuda" if is_cuda(file) else "c")
    target = target or (emit if emit == "c" or emit == "cuda" else "portable")
    inputs = [file, *tuning.files]
    trace = Trace() if stats or stats_file else None
    watch = stage_printer(print_after, target, emit) if print_after else None
    if lines:
        from eqsat.cli.graphs import Server

        if trace is not None or check or export or name:
            raise InputError("--stats, --check, --egraph and --kernel are for one kernel, and do not go with --lines")
        options = tuning.options(target=target, sequential=sequential or (), watch=watch)
        server = Server(file, options, options.settings(), emit, flags.numbers(fixed))
        with result_stream(output, inputs) as stream:
            errors = server.run(stream, quiet)
        raise Exit(2 if errors else 0)
    if is_cuda(file) and emit in ("c", "cuda"):
        from eqsat.cli import cuda

        if trace is not None or target != emit or fixed:
            raise InputError("--stats, --target and --set are for one kernel: add --emit kernel")
        with exporting(export, inputs) as egraphs:
            options = tuning.options(target=target, sequential=sequential or (), egraphs=egraphs, watch=watch)
            write = cuda.to_c if emit == "c" else cuda.rewrite
            write(file, compiling, options, name, output, inputs, check=check, quiet=quiet)
        return
    if is_c(file) and emit == "c":
        if trace is not None or target != "c":
            raise InputError("--stats and --target are for one kernel: add --emit kernel")
        with exporting(export, inputs) as egraphs:
            options = tuning.options(target=target, sequential=sequential or (), egraphs=egraphs, watch=watch)
            _rewrite(file, compiling, fixed, options, name, output, inputs, check=check, quiet=quiet)
        return
    with exporting(export, inputs) as egraphs:
        options = tuning.options(target=target, sequential=sequential or (), egraphs=egraphs, trace=trace, watch=watch)
        result = optimize(specialize(compiling.load(file, name, tuning.rules), flags.numbers(fixed)), **vars(options))
    text = result.text() if emit == "kernel" else getattr(result, emit)()
    if check and not check_changes(result.changes, quiet, result.settings.rules.premises):
        raise Exit(1)
    with result_stream(output, inputs) as stream:
        stream.write(text)
    if trace is not None:
        from eqsat.explain import Recording, profile

        describe_profile(profile(Recording(result.original, result, result.settings, trace)), stats, stats_file, inputs)
    if not quiet:
        describe_kernel(result)


def _rewrite(
    file: Path,
    compiling: flags.Compiling,
    fixed: list[str] | None,
    options: "Options",
    name: str | None,
    output: Path | None,
    inputs: list[Path],
    *,
    check: bool,
    quiet: bool,
) -> None:
    from eqsat.cli import dropin
    from eqsat.cli.summary import check_changes
    from eqsat.dropin.rewrite import spliced

    unit, results = dropin.read(file, compiling, fixed), list["Optimized"]()
    found = dropin.rewritten(unit, options, name, quiet=quiet, observe=results.append if check else None)
    if not all([check_changes(result.changes, quiet) for result in results]):  # noqa: C419
        raise Exit(1)
    with result_stream(output, [*inputs, *unit.paths]) as stream:
        stream.buffer.write(spliced(unit, found, options.float))
    if not quiet:
        dropin.describe(unit, found)
