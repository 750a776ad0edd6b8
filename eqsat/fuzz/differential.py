"""Differential testing: seeded cases through the optimizer and a C compiler, against the evaluator."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from textwrap import indent
from traceback import format_exc

from eqsat.fuzz.added_rules import added_rules_case
from eqsat.fuzz.c_functions import c_function_case
from eqsat.fuzz.cases import Case, Fault, Trial, difference, expression_case, kernel_case, plain_case
from eqsat.fuzz.chains import chains_case
from eqsat.fuzz.extraction import extraction_case
from eqsat.fuzz.harness import check_compiler, every_build, run_calls, vectorized
from eqsat.fuzz.large_tiles import large_tiles_case
from eqsat.fuzz.layers import layers_case
from eqsat.fuzz.mutant import mutant_case
from eqsat.fuzz.native import native_case
from eqsat.fuzz.nests import nests_case
from eqsat.fuzz.partial_rules import partial_rules_case
from eqsat.fuzz.real_identities import real_identity_case
from eqsat.options import Options
from eqsat.system.pool import Ended, Worker, limit_time, report, share


@dataclass(frozen=True)
class Kind:
    case: Callable[[int, Options], Case]  # from a seed
    count: int = 20  # cases, unless the user says: a few seconds' worth
    patience: float = 60  # seconds of processor time for one case
    batch: int = 100  # cases in one process, at most: each batch loads the rules and runs the compiler
    builds: Callable[[], dict[str, list[str]]] = every_build


KINDS = {
    "expression": Kind(expression_case, count=1000, patience=10, batch=5000),
    "kernel": Kind(kernel_case, count=50),
    "plain": Kind(plain_case, count=50, batch=500),
    "added-rules": Kind(added_rules_case, count=30, batch=500),
    "native": Kind(native_case, builds=vectorized),
    "layers": Kind(layers_case, count=10, patience=300, builds=vectorized),
    "nests": Kind(nests_case, count=10, patience=300, builds=vectorized),
    "chains": Kind(chains_case, count=5),
    "large-tiles": Kind(large_tiles_case, count=5),
    "mutant": Kind(mutant_case, count=10),
    "partial-rules": Kind(partial_rules_case, count=30),
    "real-identity": Kind(real_identity_case, count=200),
    "c-function": Kind(c_function_case, count=5),
    "extraction": Kind(extraction_case, count=100),
}


@dataclass(frozen=True)
class Outcome:
    kind: str
    seed: int
    text: str  # the input
    fault: str | None = None
    compiled: bool = False

    def __str__(self) -> str:
        return f"{self.kind} with seed {self.seed}: {self.fault or 'passed'}\n{indent(self.text.rstrip(), '    ')}"


def run_cases(
    counts: Mapping[str, int], seed: int = 0, jobs: int = 1, options: Options | None = None
) -> Iterator[Outcome]:
    """That many cases of each of the `KINDS`, with the seeds from `seed` up. Each depends on its own seed alone.

    Of `options`, only the choice of rules and passes counts. Give those as tuples.
    """
    options = options or Options()
    options.settings()  # a bad rule is the user's error, and no fault of a case
    batches = []
    for kind, count in counts.items():
        seeds, size = range(seed, seed + count), max(1, min(KINDS[kind].batch, ceil(count / jobs)))
        batches += [(kind, seeds[start : start + size]) for start in range(0, count, size)]
    check_compiler()
    yield from share(lambda worker, batch: _isolated(worker, *batch, options), batches, max(1, min(jobs, len(batches))))


def _isolated(worker: Worker, name: str, seeds: Sequence[int], options: Options) -> list[Outcome]:
    """Runs cases in a process of their own, so that one that hangs or crashes in native code is just a failure."""
    kind, failures = KINDS[name], []
    while isinstance(result := worker.run(partial(_run_batch, name, kind, seeds, options)), Ended):
        if result.news is None:
            raise ChildProcessError(f"fuzzing stopped between cases: {result.cause}")
        fault = f"it took more than {kind.patience:g} s" if result.reason == "time" else result.cause
        failures.append(replace(result.news, fault=fault))
        seeds = [seed for seed in seeds if seed != result.news.seed]
    worker.stop()
    return sorted(failures + result, key=lambda outcome: outcome.seed)


def _run_batch(name: str, kind: Kind, seeds: Sequence[int], options: Options) -> list[Outcome]:
    """Reports each case as it starts, and again once its text is known."""
    outcomes: dict[int, Outcome] = {}
    trials: dict[int, Trial] = {}
    for seed in seeds:
        report(outcome := Outcome(name, seed, ""))
        limit_time(kind.patience)
        try:
            case = kind.case(seed, options)
            report(outcome := replace(outcome, text=case.text))
            if trial := case.check():
                trials[seed] = trial
        except Exception as error:
            outcome = replace(outcome, fault=str(error) if isinstance(error, Fault) else format_exc().rstrip())
        outcomes[seed] = outcome
    limit_time(0)
    report(None)
    for build, command in kind.builds().items() if trials else ():
        results = run_calls([each.call for each in trials.values()], command)
        for (seed, trial), found in zip(trials.items(), results):
            fault = found if isinstance(found, str) else difference(trial.expected, found, trial.points)
            fault = outcomes[seed].fault or (fault and f"{build}: {fault}")
            outcomes[seed] = replace(outcomes[seed], fault=fault, compiled=True)
    return list(outcomes.values())
