"""Times `eqsat sweep` by the clock, locally and on Dask. Exits 1 if a target is missed or results differ.

python bench/sweep.py                 both measures; run it on a quiet machine with two free cores
python bench/sweep.py --only scaling  one worker against two, on eight passes over the index corpus
python bench/sweep.py --only sets     examples/sweeps/sets.toml on two workers
"""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.report import Report, command_line, eqsat

SETS = Path(__file__).parents[1] / "examples/sweeps/sets.toml"
SCALING = f"""
inputs = [{json.dumps(str(Path(__file__).with_name("corpus") / "index.jsonl"))}]
variants.budget.rounds = [10, 15, 20, 25, 30, 35, 45]
"""
LEAST_SPEEDUP, MOST_SECONDS = 1.7, 180


@contextmanager
def workers(where: str, count: int) -> Iterator[list[object]]:
    """The options that run a sweep on them. Starting a cluster is not timed."""
    if where == "local":
        yield ["--jobs", count]
        return
    from distributed import LocalCluster

    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=count, **settings) as cluster:
        yield ["--scheduler", cluster.scheduler_address]


def timed(plan: Path, where: str, count: int) -> tuple[float, list[object]]:
    """Seconds for the whole command, with its plots, and each run's result."""
    with workers(where, count) as options, TemporaryDirectory() as folder:
        start = time.perf_counter()
        printed, _ = eqsat("sweep", plan, "--json", "-o", folder, *options)
        seconds = time.perf_counter() - start
    return seconds, [run | {"seconds": None} for run in json.loads(printed)["runs"]]


def scaling(report: Report, places: list[str]) -> None:
    table, results = report.tables.setdefault("One worker against two", []), []
    with TemporaryDirectory() as folder:
        (plan := Path(folder, "scaling.toml")).write_text(SCALING, "utf-8")
        for where in places:
            (one, first), (two, second) = (timed(plan, where, count) for count in (1, 2))
            results += first, second
            table.append({"where": where, "jobs": len(first), "one, s": one, "two, s": two, "speed-up": one / two})
            if one / two < LEAST_SPEEDUP:
                report.faults.append(f"{where}: two workers are not {LEAST_SPEEDUP} times as fast as one")
    compare(report, results)


def sets(report: Report, places: list[str]) -> None:
    table, results = report.tables.setdefault("Leaving out each rule set, on two workers", []), []
    for where in places:
        seconds, runs = timed(SETS, where, 2)
        results.append(runs)
        table.append({"where": where, "jobs": len(runs), "s": seconds})
        if seconds > MOST_SECONDS:
            report.faults.append(f"{where}: leaving out each set takes over {MOST_SECONDS} s")
    compare(report, results)


def compare(report: Report, results: list[list[object]]) -> None:
    if any(each != results[0] for each in results):
        report.faults.append("the results depend on the workers")


def main() -> int:
    measures = {"scaling": scaling, "sets": sets}
    parser = command_line(__doc__)
    parser.add_argument("--only", choices=measures)
    parser.add_argument("--where", choices=("local", "dask"), nargs="+", default=["local", "dask"])
    given, report = parser.parse_args(), Report()
    if "dask" in given.where and not find_spec("distributed"):
        parser.error("Dask is missing: pip install '.[dask]', or pass --where local")
    if hasattr(os, "sched_setaffinity"):  # the scheduler and the command share the workers' two cores
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-2:])
    for name in [given.only] if given.only else measures:
        measures[name](report, given.where)
    return report.finish(given.json)


if __name__ == "__main__":
    sys.exit(main())
