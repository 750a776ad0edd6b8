"""Discovery from start to end: enumerate, drop what is known, prove, and rank."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from os import PathLike

from eqsat.discover.grammar import read_grammars
from eqsat.discover.novelty import Sieve
from eqsat.discover.proving import Proved
from eqsat.discover.ranking import savings
from eqsat.discover.samples import ordinary_constants, sample
from eqsat.discover.terms import Candidate, Enumeration
from eqsat.options import Options
from eqsat.rules.catalog import built_in_rules
from eqsat.sweep.inputs import read_inputs, split_name
from eqsat.sweep.jobs import Limits, RuleSet
from eqsat.sweep.machines import open_machines
from eqsat.sweep.plan import setup_of
from eqsat.sweep.runner import Progress, Runner, silently
from eqsat.sweep.store import open_store


@dataclass(frozen=True)
class Found:
    name: str
    text: str  # its line in a rule file
    gain: int  # its left side's cost, less its right side's
    saving: int = 0  # on the corpus
    wins: int = 0
    losses: int = 0


@dataclass(frozen=True)
class Discovery:
    rules: list[Found]  # those that save most first, and then the most general
    terms: int
    groups: int
    candidates: int
    dropped: dict[str, int]  # how many candidates, by cause

    def text(self) -> str:
        """A rule file."""
        return "".join(f"{_comment(rule)}{rule.text}\n" for rule in self.rules)


def discover(
    ops: str,
    *,
    leaves: str = "x y z 0 1",
    types: str | Sequence[str] = "index",
    size: int = 2,
    when: str | None = None,
    corpus: Iterable[str | PathLike[str]] = (),
    options: Options | None = None,
    most: int = 100,
    keep_implied: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = silently,
) -> Discovery:
    """Up to `most` proved rules that the optimizer lacks under `options`, between terms of up to `size` operations.

    `ops` and `leaves` are words between spaces, such as `"+ - min <="` and `"x y K 0"`. A rule that follows from
    more general ones is left out, unless `keep_implied` and the optimizer cannot do without it.
    """
    options = options or Options()
    grammars = read_grammars(ops, leaves, [types] if isinstance(types, str) else types, when, options.declared)
    setup, inputs = setup_of(options), [given for path in corpus for given in read_inputs(*split_name(path))]
    current = (*built_in_rules(), *options.settings().rules.rules)
    taken = {*setup.without, *(name for rule in current for name in (rule.name, rule.group))}
    # The rules that are found are exact, so one is not known merely because an inexact one does better.
    sieve = Sieve(replace(options, float="strict"), taken, progress, keep_implied)

    new: list[Proved] = []
    terms = groups = 0
    seen: set[Candidate] = set()
    for grammar in grammars:
        points = sample(grammar, seed)
        enumeration = Enumeration(grammar, setup.costs, dict(points))
        enumeration.run(size)
        terms, groups = terms + enumeration.count, groups + len(enumeration.groups)
        candidates = [
            each for each in enumeration.candidates() if each not in seen and not (keep_implied and each.both_ways)
        ]
        seen.update(candidates)
        new += islice(sieve.new_rules(grammar, ordinary_constants(points), candidates), most - len(new))

    with open_machines(jobs, scheduler) as machines, open_store(None) as store:
        runner = Runner(store, machines, setup.costs, Limits(), progress)
        saved = savings(runner, setup, [RuleSet(rule.name, rule.text) for rule in new], inputs if new else [])
    rules = [Found(rule.name, rule.text, rule.gain, sum(its), *_wins_and_losses(its)) for rule, its in zip(new, saved)]
    rules.sort(key=lambda rule: -rule.saving)
    dropped = sieve.dropped + Counter(untried=len(seen) - len(new) - sieve.dropped.total())
    return Discovery(rules, terms, groups, len(seen), dict(dropped))


def _wins_and_losses(saved: Sequence[int]) -> tuple[int, int]:
    return sum(each > 0 for each in saved), sum(each < 0 for each in saved)


def _comment(rule: Found) -> str:
    changes = f"{rule.wins:,} cheaper, {rule.losses:,} dearer"
    return f"# Saves {rule.saving:,} on the corpus: {changes}.\n" if rule.wins or rule.losses else ""
