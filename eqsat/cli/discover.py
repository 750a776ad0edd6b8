"""`eqsat discover`."""

import json
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from eqsat.cli import flags
from eqsat.cli.messages import counted, progress, say
from eqsat.cli.rules import AsJson
from eqsat.cli.streams import Output, result_stream

if TYPE_CHECKING:
    from eqsat.discover.api import Discovery

_CAUSES = {
    "implied": "that follow from more general ones",
    "derived": "that the current rules derive",
    "refuted": "refuted",
    "unknown": "neither proved nor refuted",
    "idle": "proved, which the optimizer cannot apply",
    "untried": "not tried: raise --most",
}
_SHOWN = 10
_Schedulers = Annotated[
    list[str] | None,
    Option(
        "--scheduler",
        metavar="simple|backoff|ADDRESS",
        help="The plain engine's scheduler, or that of a Dask cluster to run the jobs on. Repeat it for both.",
    ),
]


def discover(
    ops: Annotated[str, Option(metavar="WORDS", help='The operations, such as "+ - min max <= and select".')],
    leaves: Annotated[
        str, Option(metavar="WORDS", help="Numbers, and letters: lower-case for any value, upper-case for a constant.")
    ] = "x y z 0 1",
    types: Annotated[
        list[str] | None, Option("--type", metavar="TYPE", help="A type or a group. Repeatable.  [default: index]")
    ] = None,
    size: Annotated[int, Option(min=1, max=8, metavar="N", help="The most operations in a term.")] = 2,
    when: Annotated[str | None, Option(metavar="CONDITION", help="What a rule's guard may ask of the letters.")] = None,
    corpus: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Rank by savings on these rows, or this kernel. Repeatable.")
    ] = None,
    most: Annotated[int, Option(min=1, max=10_000, metavar="N", help="Stop after this many rules.")] = 100,
    keep_implied: Annotated[
        bool, Option("--keep-implied", help="Keep a rule that follows from others, if the optimizer needs it.")
    ] = False,
    output: Output = None,
    costs: flags.Costs = None,
    rules: flags.Rules = None,
    without: flags.Without = None,
    trust: flags.Trust = None,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
    engine: flags.Engine = "default",
    rounds: flags.Rounds = None,
    nodes: flags.Nodes = None,
    extractor: flags.Extractor = None,
    schedulers: _Schedulers = None,
    as_json: AsJson = False,
    quiet: flags.Quiet = False,
) -> None:
    """Find and prove rules that the optimizer lacks."""
    from eqsat.discover import api
    from eqsat.sweep.inputs import split_name

    inputs = [*(split_name(each)[0] for each in corpus or ()), *(rules or ()), *([Path(costs)] if costs else [])]
    named = {"rules" if each in flags.SCHEDULERS else "jobs": each for each in schedulers or ()}
    search = {"engine": engine, "rounds": rounds, "nodes": nodes, "extractor": extractor}
    with result_stream(output, inputs) as stream:
        found = api.discover(
            ops,
            leaves=leaves,
            types=types or "index",
            size=size,
            when=when,
            corpus=corpus or (),
            options=flags.options(rules, without, trust, costs=costs, scheduler=named.get("rules"), **search),
            most=most,
            keep_implied=keep_implied,
            seed=seed,
            jobs=jobs,
            scheduler=named.get("jobs"),
            progress=partial(progress, quiet=quiet),
        )
        stream.write(json.dumps(asdict(found)) + "\n" if as_json else found.text())
    if not quiet:
        _describe(found, bool(corpus))


def _describe(found: "Discovery", ranked: bool) -> None:
    say(f"{counted(found.terms, 'term')} in {counted(found.groups, 'group')}: {counted(found.candidates, 'candidate')}")
    for cause, words in _CAUSES.items():
        if cause in found.dropped:
            say(f"{found.dropped[cause]:7,} {words}")
    paying = [rule for rule in found.rules if rule.saving > 0]
    saving = f", {len(paying):,} with a saving on the corpus" if ranked else ""
    say((f"{len(found.rules):7,} new and proved", "green"), saving)
    for rule in paying[:_SHOWN]:
        say((f"saves {rule.saving:,}: ", "green"), rule.text)
