"""`eqsat opt`."""

from typing import Annotated, Literal

from typer import Option

from eqsat.cli import flags
from eqsat.cli.streams import Output, result_stream

_Form = Literal["c", "cuda", "json", "kernel", "linear"]
_Target = Annotated[
    Literal["portable", "c", "cuda"] | None,
    Option(help="Whose costs and loop shapes to aim for.  [default: what is emitted, or else portable]"),
]


def opt(
    file: flags.KernelFile,
    emit: Annotated[_Form, Option(help="What to write.")] = "c",
    output: Output = None,
    mode: flags.Float = "contract",
    effort: flags.Effort = "default",
    target: _Target = None,
    name: flags.KernelName = None,
    rules: flags.Rules = None,
    without: flags.Without = None,
    trust: flags.Trust = None,
    quiet: flags.Quiet = False,
) -> None:
    """Optimize a kernel, and write it as C, CUDA, a graph, a kernel or an instruction list."""
    from eqsat.lang.files import load_kernel
    from eqsat.pipeline import optimize

    result = optimize(
        load_kernel(file, name),
        target=target or (emit if emit == "c" or emit == "cuda" else "portable"),
        float=mode,
        effort=effort,
        rules=rules or (),
        without=without or (),
        trust=trust or (),
    )
    text = {"c": result.c, "cuda": result.cuda, "json": result.json, "kernel": result.text, "linear": result.linear}[
        emit
    ]()
    with result_stream(output, [file, *(rules or ())]) as stream:
        stream.write(text)
