"""Which candidates are news: the optimizer is run on each left side, to see if it does as well without the rule."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from eqsat.discover.grammar import Grammar
from eqsat.discover.proving import guards_on, name_for, prove
from eqsat.discover.terms import Candidate
from eqsat.ir.text import show
from eqsat.ir.values import Value, all_of, substitute, variables
from eqsat.sweep.jobs import Input, RuleSet, Setup
from eqsat.sweep.runner import Runner, silently


@dataclass
class Sieve:
    runner: Runner
    grammar: Grammar
    constants: Sequence[dict[Value, Value]]  # the optimizer needs numbers in place of upper-case names
    taken: set[str]  # names
    dropped: Counter[str] = field(default_factory=Counter)  # by cause

    def new_rules(self, setup: Setup, candidates: Sequence[Candidate]) -> Iterator[tuple[Candidate, RuleSet]]:
        """Proved rules, each of which does something that the setup and those before it do not."""
        missed = self._missed(self.runner, setup, candidates)
        self.dropped["derived"] += len(candidates) - len(missed)
        runner = replace(self.runner, progress=silently)
        for candidate, examples in self.runner.progress(missed.items(), "proving", len(missed)):
            if not self._missed(runner, setup, [candidate]):
                self.dropped["implied"] += 1
                continue
            status, text = prove(name := name_for(candidate, self.taken), candidate, self.grammar)
            if status != "proved":
                self.dropped["refuted" if status == "refuted" else "unknown"] += 1
                continue
            extended = setup.adding(rule := RuleSet(name, text))
            if self._missed(runner, extended, [candidate]).get(candidate, 0) >= examples:
                self.dropped["idle"] += 1
                continue
            setup = extended
            self.taken.add(name)
            yield candidate, rule

    def _missed(self, runner: Runner, setup: Setup, candidates: Sequence[Candidate]) -> dict[Candidate, int]:
        """For how many choices of constants the left side stays dearer than the right, where there are any."""
        rows = [(each, row) for each in candidates for row in dict.fromkeys(self._rows(each))]
        results = runner.run("trying the current rules", [(setup, row) for _, row in rows])
        costs = (result.outcome.cost for result in results)
        return Counter(each for (each, _), cost in zip(rows, costs) if cost is None or cost > each.right_cost)

    def _rows(self, candidate: Candidate) -> Iterator[Input]:
        for numbers in self.constants:
            left = substitute(candidate.left, numbers)
            guards = [substitute(guard, numbers) for guard in guards_on(candidate.left, self.grammar)]
            facts = all_of(guard for guard in guards if variables(guard))
            declared = {name.data: name.type.name for name in variables(left)}
            yield Input(show(left), json.dumps({"vars": declared, "assume": show(facts), "expr": show(left)}))
