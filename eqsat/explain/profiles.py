"""What each rule and each round of a run cost, and what they brought."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from eqsat.explain.recording import AnyRun, Recording
from eqsat.explain.reports import Profile, Round, RuleUse
from eqsat.explain.steps import statement
from eqsat.saturate.effort import Budget
from eqsat.saturate.engine.classes import Classes
from eqsat.saturate.engine.matcher import is_covered
from eqsat.saturate.plain.nodes import Snapshot


def profile(recording: Recording) -> Profile:
    work = recording.trace.work
    rewrites = dict.fromkeys(
        (run, piece)
        for change in recording.changes
        for its_pass, root in change
        for _, piece, run in recording.pieces[its_pass].under(root)
    )
    used = Counter(rule for each in rewrites for rule in recording.rules_used(*each))
    rules = [
        RuleUse(rule.name, rule.group, work.matches[rule], work.fired[rule], used[rule], seconds, statement(rule))
        for rule, seconds in work.seconds.items()
    ]
    exact, floats = (
        [run for each in recording.pieces if each.exact is wanted for run in each.runs] for wanted in (True, False)
    )
    rounds = _summed([rounds_of(recording, run) for run in exact])
    if rounds:  # the float rules go on from what the exact ones left
        others = rounds[-1].cost - sum(run.extraction.before for run in floats)
        later = _summed([rounds_of(recording, run) for run in floats])
        rounds += [replace(each, stage="floats", cost=others + each.cost) for each in later[1:]]
    before = sum(run.extraction.before for run in exact)
    selection = recording.settings.rules
    in_force = selection.allowed_in(recording.settings.mode) if selection.engine == "default" else []
    covered = [rule.name for rule in in_force if is_covered(rule, selection.regroup)]
    return Profile(_ranked(rules), rounds, before, len(exact + floats), dict(recording.settings.spent), covered)


def rounds_of(recording: Recording, run: AnyRun) -> list[Round]:
    rounds: Sequence[tuple[str, Classes | Snapshot]] = run.rounds
    return [
        Round(stage, len(classes), len(classes.members), extraction.after)
        for (stage, classes), extraction in zip(rounds, recording.history(run))
    ]


def combined(profiles: Iterable[Profile]) -> Profile:
    """The profile of several runs, such as the rows of a file."""
    profiles = list(profiles)
    rules: dict[tuple[str, str], RuleUse] = {}
    spent = Counter[Budget]()
    for each in profiles:
        spent.update(each.spent)
        for new in each.rules:
            old = rules.get((new.name, new.set), RuleUse(new.name, new.set, 0, 0, 0, 0))
            counts = old.matches + new.matches, old.fired + new.fired, old.used + new.used
            rules[new.name, new.set] = RuleUse(new.name, new.set, *counts, old.seconds + new.seconds, new.text)
    before, egraphs = sum(each.cost_before for each in profiles), sum(each.egraphs for each in profiles)
    covered = list({name: None for each in profiles for name in each.covered})
    rounds = _summed([each.rounds for each in profiles])
    return Profile(_ranked(rules.values()), rounds, before, egraphs, dict(spent), covered)


def _ranked(rules: Iterable[RuleUse]) -> list[RuleUse]:
    return sorted(rules, key=lambda rule: (-rule.matches, rule.name, rule.set))


def _summed(histories: Sequence[Sequence[Round]]) -> list[Round]:
    rounds = []
    for number in range(max(map(len, histories), default=0)):
        stages = {history[number].stage for history in histories if number < len(history)}
        latest = [history[min(number, len(history) - 1)] for history in histories if history]
        nodes, classes, cost = map(sum, zip(*((each.nodes, each.classes, each.cost) for each in latest)))
        rounds.append(Round(stages.pop() if len(stages) == 1 else "", nodes, classes, cost))
    return rounds
