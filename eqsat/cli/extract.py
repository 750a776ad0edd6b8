"""`eqsat extract`: the cheapest terms of any serialized e-graph."""

import json
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from eqsat.cli.messages import say
from eqsat.cli.streams import Output, result_stream
from eqsat.ir.source import InputError, Place

_Method = Annotated[
    Literal["tree", "fast", "exact"],
    Option(help="tree: ignore sharing. fast: no solver. exact: go on until proved optimal."),
]


def extract(
    egraph: Annotated[
        Path, Argument(metavar="EGRAPH", help="egraph-serialize JSON, plain or gzipped; - for standard input.")
    ],
    method: _Method = "exact",
    time_limit: Annotated[
        float, Option(min=0, metavar="SECONDS", help="Give the best found after this long, as Ctrl-C does.")
    ] = 10,
    root: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A class, node or egglog `let` to extract, not the file's roots. Repeatable."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the cost, bound and choices as JSON.")] = False,
    output: Output = None,
) -> None:
    """Extract the terms of least DAG cost from an e-graph."""
    from eqsat.extract import ExtractionError, api

    piped = str(egraph) == "-"
    with result_stream(output, [egraph]) as stream:
        try:
            source = sys.stdin.buffer if piped else egraph
            result = api.extract(source, roots=root or (), method=method, time_limit=time_limit)
        except ExtractionError as error:
            raise InputError(str(error), Place("<stdin>" if piped else str(egraph))) from None
        print(json.dumps(result.as_dict()) if as_json else result, file=stream)
    if result.warning:
        say(("warning: ", "yellow"), result.warning)
    if result.interrupted:
        print("interrupted: that is the best found so far", file=sys.stderr)
