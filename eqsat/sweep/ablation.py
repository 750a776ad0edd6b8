"""Leaving rules out: one at a time, and as many as can go together."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from eqsat.sweep.jobs import Input, Setup
from eqsat.sweep.runner import Result, Runner


@dataclass(frozen=True)
class Trial:
    """A setup, with its result on each input."""

    setup: Setup
    results: Sequence[Result]

    def touched_by(self, rules: Collection[str]) -> list[int]:
        """The inputs on which leaving out the rules could matter. That is all of them, unless this was traced."""
        return [at for at, result in enumerate(self.results) if result.outcome.may_use(rules)]

    def amended(self, rules: Collection[str], results: Mapping[int, Result]) -> "Trial":
        amended = [results.get(at, result) for at, result in enumerate(self.results)]
        return Trial(self.setup.leaving_out(*rules), amended)


def _trace(runner: Runner, inputs: Sequence[Input], setup: Setup) -> Trial:
    return Trial(setup, runner.run("tracing", [(setup, each) for each in inputs], traced=True))


def leave_each_out(runner: Runner, inputs: Sequence[Input], baseline: Trial, rules: Sequence[str]) -> dict[str, Trial]:
    traced = _trace(runner, inputs if rules else [], baseline.setup)
    touched = {rule: traced.touched_by([rule]) for rule in rules}
    wanted = [(baseline.setup.leaving_out(rule), inputs[at]) for rule in rules for at in touched[rule]]
    results = iter(runner.run("leaving out rules", wanted))
    return {rule: baseline.amended([rule], dict(zip(touched[rule], results))) for rule in rules}


def minimize(runner: Runner, inputs: Sequence[Input], baseline: Trial, alone: Mapping[str, Trial]) -> Trial:
    """Drops rules until each one that is left is needed: without it, some input fares worse than in the baseline.

    `alone` has a trial for each rule that may go, in which just that one is left out.
    """

    def worse(results: Mapping[int, Result]) -> list[int]:
        return [at for at, result in results.items() if _is_worse(result, baseline.results[at])]

    witnesses = {rule: worse(dict(enumerate(trial.results))) for rule, trial in alone.items()}

    def drop(current: Trial, rules: Sequence[str]) -> Trial:
        """As many of the rules as can go: all at once, or else by halves."""
        if not rules:
            return current
        setup, touched = current.setup.leaving_out(*rules), current.touched_by(rules)
        doing = f"minimizing: {sum(rule not in current.setup.without for rule in alone)} rules left"
        # An input that has missed one of these rules before is likely to again, which saves running the others.
        suspects = sorted({at for rule in rules for at in witnesses[rule][:1]}.intersection(touched))
        for positions in (suspects, touched):
            results = dict(zip(positions, runner.run(doing, [(setup, inputs[at]) for at in positions], traced=True)))
            if hurt := worse(results):
                break
        else:
            return current.amended(rules, results)
        if len(rules) > 1:
            return drop(drop(current, rules[: len(rules) // 2]), rules[len(rules) // 2 :])
        witnesses[rules[0]] = hurt
        return current

    needless = [rule for rule in alone if not witnesses[rule]]
    current, previous = drop(_trace(runner, inputs, baseline.setup), needless), None
    while current is not previous:  # a rule may have been needed only to undo one that has gone since
        previous = current
        for rule in alone:
            if rule not in current.setup.without:
                current = drop(current, [rule])
    return Trial(current.setup, runner.run("running the minimal set", [(current.setup, each) for each in inputs]))


def _is_worse(result: Result, reference: Result) -> bool:
    cost, most = result.outcome.cost, reference.outcome.cost
    return most is not None and (cost is None or cost > most)
