"""`eqsat view`."""

import sys
from pathlib import Path

from eqsat.cli import flags, sources
from eqsat.cli.messages import say
from eqsat.cli.streams import Output, result_stream
from eqsat.ir.source import InputError


def view(
    text: sources.Text,
    variables: flags.Variables = None,
    assume: flags.Assume = None,
    row: sources.RowId = None,
    as_json: flags.AsJson = False,
    output: Output = None,
    mode: flags.Float = "contract",
    effort: flags.Effort = "default",
    target: sources.Target = "portable",
    costs: flags.Costs = None,
    name: flags.KernelName = None,
    fixed: flags.Fixed = None,
    rules: flags.Rules = None,
    without: flags.Without = None,
    trust: flags.Trust = None,
) -> None:
    """Write one HTML page that shows a run: the code, the e-graph round by round, the steps and the rules."""
    from eqsat.view import view as page_of

    if output is None and not as_json and sys.stdout.isatty():
        raise InputError("the page is for a browser: name a file, as in -o run.html")
    source = sources.Source(text, variables, assume, row, name, fixed)
    options = flags.options(rules, without, trust, target=target, float=mode, effort=effort, costs=costs)
    page = page_of(source.record(options), None if target == "portable" else target)
    with result_stream(output, source.files + flags.files(rules, costs)) as stream:
        print(page.json() if as_json else page.html(), file=stream)
    if output is not None and output != Path("-"):
        say(f"wrote {output}")
