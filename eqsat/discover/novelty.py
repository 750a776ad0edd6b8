"""Which candidates are news: those that follow from no more general one, and that the optimizer does not reach."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from eqsat.discover.derivation import Equation, Theory
from eqsat.discover.grammar import Grammar
from eqsat.discover.proving import Proved, guards_on, name_for, prove
from eqsat.discover.samples import folded
from eqsat.discover.terms import Candidate
from eqsat.ir.values import Value, all_of, substitute, variables
from eqsat.options import Options
from eqsat.saturate.scope import Scope
from eqsat.saturate.settings import Settings
from eqsat.sweep.runner import Progress

# Most candidates follow in a step or two, which is found for many at once. The rest get a longer search of their own.
_BATCH = 40
_TOGETHER = {"rounds": 2, "nodes": 3000}
_ALONE = {"rounds": 3, "nodes": 3000}


@dataclass
class Sieve:
    options: Options  # with the rules that are current, and then those found
    taken: set[str]  # names
    progress: Progress
    keeps_implied: bool = False  # only the optimizer says what is known
    dropped: Counter[str] = field(default_factory=Counter)  # by cause
    _true: list[tuple[Candidate, Sequence[Value]]] = field(default_factory=list)  # with their guards, new or not

    def new_rules(
        self, grammar: Grammar, constants: Sequence[dict[Value, Value]], candidates: Sequence[Candidate]
    ) -> Iterator[Proved]:
        """The optimizer needs `constants` in place of upper-case names."""
        theory = _arithmetic(grammar)
        for each in self._true:
            _teach(theory, *each)
        if self.keeps_implied:
            remaining = self.progress(candidates, "sifting candidates", len(candidates))
        else:
            remaining = self._underived(theory, candidates)
        for candidate in remaining:
            guards = guards_on(candidate.left, grammar)
            if not (missed := _misses(self.options.settings(), candidate, guards, constants)):
                self.dropped["derived"] += 1
            else:
                rule = prove(name_for(candidate, self.taken), candidate, grammar)
                if not isinstance(rule, Proved):
                    self.dropped[rule] += 1
                    continue
                guards, extended = rule.guards, replace(self.options, rules=[*self.options.rule_sources, rule.text])
                if _misses(extended.settings(), candidate, guards_on(candidate.left, grammar), constants) >= missed:
                    self.dropped["idle"] += 1
                else:
                    self.options = extended
                    self.taken.add(rule.name)
                    yield rule
            self._true.append((candidate, guards))
            _teach(theory, candidate, guards)

    def _underived(self, theory: Theory, candidates: Sequence[Candidate]) -> Iterator[Candidate]:
        """In order. The theory may grow between one and the next."""
        starts = range(0, len(candidates), _BATCH)
        for start in self.progress(starts, "sifting candidates", len(starts)):
            batch = list(candidates[start : start + _BATCH])
            while batch:
                derived = theory.derives([Equation(each.left, each.right) for each in batch], **_TOGETHER)
                self.dropped["implied"] += sum(derived)
                batch = [each for each, is_derived in zip(batch, derived) if not is_derived]
                while batch:
                    candidate = batch.pop(0)
                    if theory.derives([Equation(candidate.left, candidate.right)], **_ALONE) == [False]:
                        yield candidate
                        break
                    self.dropped["implied"] += 1


def _arithmetic(grammar: Grammar) -> Theory:
    """A theory that knows what each operation makes of the grammar's numbers."""
    theory = Theory(grammar.guards)
    numbers = [leaf for leaf in grammar.leaves if leaf.op == "const"]
    for operation in grammar.operations:
        choices = [[number for number in numbers if number.type is type_] for type_ in operation.operands]
        for operands in product(*choices):
            theory.equate(term := operation(*operands), folded(term))
    return theory


def _teach(theory: Theory, candidate: Candidate, guards: Sequence[Value]) -> None:
    """As an equation, which holds from right to left too."""
    theory.add(candidate.left, candidate.right, guards)
    if candidate.right.args and len(variables(candidate.right)) == len(variables(candidate.left)):
        theory.add(candidate.right, candidate.left, guards)


def _misses(
    settings: Settings, candidate: Candidate, guards: Sequence[Value], constants: Sequence[dict[Value, Value]]
) -> int:
    """For how many choices of constants the left side stays dearer than the right, or apart from one as dear."""
    missed = 0
    for left, right, facts in dict.fromkeys(
        tuple(folded(substitute(each, numbers)) for each in (candidate.left, candidate.right, all_of(guards)))
        for numbers in constants
    ):
        scope, cost = Scope.outermost(settings).given(facts), settings.costs.total
        if cost([left]) > cost([right]):
            missed += cost(scope.simplify([left])) > cost([right])
        else:
            missed += len(set(scope.simplify([left, right]))) > 1
    return missed
