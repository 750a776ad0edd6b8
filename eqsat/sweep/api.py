"""A sweep from start to end: the variants, then single rules, then the search for a minimal set."""

from os import PathLike
from pathlib import Path

from eqsat.ir.source import InputError, Place
from eqsat.sweep.ablation import Trial, leave_each_out, minimize
from eqsat.sweep.inputs import parse_input, price
from eqsat.sweep.machines import open_machines
from eqsat.sweep.plan import Plan, read_plan
from eqsat.sweep.report import Report, read_report
from eqsat.sweep.runner import Progress, Runner, silently
from eqsat.sweep.store import Configuration, Role, open_store


def sweep(
    plan: str | PathLike[str] | Plan,
    results: str | PathLike[str] | None = None,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silently,
) -> Report:
    """Run the sweep in a TOML file, on `jobs` local processes or on the Dask cluster at `scheduler`.

    Each outcome goes to the SQLite file `results` as it comes, and a job that is there already does not run again.
    """
    plan = plan if isinstance(plan, Plan) else read_plan(Path(plan))
    path, yardstick = None if results is None else Path(results), plan.baseline.costs
    with open_machines(jobs, scheduler) as machines, open_store(path) as store:
        runner = Runner(store, machines, yardstick, plan.limits, progress)
        configurations = _run(runner, plan)
        declared = plan.baseline.declared
        before = [(each.name, price(parse_input(each, declared), yardstick)) for each in plan.inputs]
        store.finish(before, configurations)
        return read_report(store, len(runner.ran))


def load_report(results: str | PathLike[str]) -> Report:
    """The report of the latest sweep that finished with this SQLite file. Nothing runs."""
    if not (Path(results).is_file() and Path(results).stat().st_size):
        raise InputError("this file is missing or empty", Place(str(results)))
    with open_store(Path(results)) as store:
        return read_report(store)


def _run(runner: Runner, plan: Plan) -> list[Configuration]:
    setups = [plan.baseline, *plan.variants.values(), *map(plan.baseline.leaving_out, plan.sets)]
    results = iter(runner.run("sweeping", [(setup, each) for setup in setups for each in plan.inputs]))
    baseline, *others = (Trial(setup, [next(results) for _ in plan.inputs]) for setup in setups)
    alone = leave_each_out(runner, plan.inputs, baseline, plan.rules)

    def configuration(name: str, role: Role, trial: Trial, *rules: str) -> Configuration:
        return Configuration(name, role, [result.key for result in trial.results], rules)

    sets = zip(plan.sets, others[len(plan.variants) :])
    configurations = [
        configuration("baseline", "baseline", baseline),
        *(configuration(name, "variant", trial) for name, trial in zip(plan.variants, others)),
        *(configuration(f"without {name}", "set", trial, name) for name, trial in sets),
        *(configuration(f"without {name}", "rule", trial, name) for name, trial in alone.items()),
    ]
    if plan.minimize:
        least = minimize(runner, plan.inputs, baseline, alone)
        kept = [rule for rule in plan.rules if rule not in least.setup.without]
        configurations.append(configuration("minimal", "minimal", least, *kept))
    return configurations
