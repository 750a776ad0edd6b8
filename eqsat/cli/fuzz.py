"""`eqsat fuzz`."""

from typing import Annotated

from typer import Exit, Option

from eqsat.cli import flags
from eqsat.cli.messages import counted, progress, say

_MOST = 1 << 31


def fuzz(
    expressions: Annotated[int, Option(min=0, max=_MOST, metavar="N", help="How many random expressions.")] = 1000,
    kernels: Annotated[int, Option(min=0, max=_MOST, metavar="N", help="How many random kernels.")] = 50,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = None,
    rules: flags.Rules = None,
    without: flags.Without = None,
    trust: flags.Trust = None,
    quiet: flags.Quiet = False,
) -> None:
    """Test the optimizer on random inputs, against the evaluator and under C's sanitizers."""
    from eqsat.fuzz.differential import run_cases
    from eqsat.workers import cores

    outcomes = run_cases(expressions, kernels, seed, jobs or cores(), flags.options(rules, without, trust))
    failed = compiled = 0
    for outcome in progress(outcomes, "fuzzing", expressions + kernels, quiet):
        compiled += outcome.compiled
        if outcome.fault:
            failed += 1
            print(outcome, flush=True)
    if not quiet:
        cases = f"{counted(expressions, 'expression')} and {counted(kernels, 'kernel')}, {compiled:,} of them also as C"
        say(f"{cases}: ", (f"{failed:,} failed", "red" if failed else "green"))
    raise Exit(1 if failed else 0)
