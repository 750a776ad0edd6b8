"""Saturation, and then again under conditions: a select's arms under its test, each conjunct under the others.

What is found under a condition stays in classes of its own. Only the rebuilt select or conjunction comes out.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from eqsat.ir.ranges import Empty
from eqsat.ir.types import BOOL
from eqsat.rules.catalog import wrongly_trusted
from eqsat.rules.syntax import Rule
from eqsat.saturate.analysis.facts import Facts
from eqsat.saturate.analysis.intervals import mentions_floats
from eqsat.saturate.effort import Budget, Effort
from eqsat.saturate.engine.backoff import Backoff
from eqsat.saturate.engine.classes import Classes
from eqsat.saturate.engine.journal import Impossible, InTurn, Journal, Part
from eqsat.saturate.engine.matcher import Rulebook
from eqsat.saturate.engine.saturation import Saturation
from eqsat.saturate.terms.ring import Term, below, lightness

_MOST_CONJUNCTS = 32  # each is simplified under all the others, which is quadratic


@dataclass(frozen=True)
class Saturator:
    book: Rulebook
    effort: Effort
    spent: Counter[Budget]
    met: dict[Rule, bool]
    backoff: Backoff

    def saturate(self, classes: Classes, roots: Sequence[Term], depth: int = 0) -> None:
        """Raises `Empty` if the facts contradict one another."""
        leaves = 0
        for root in roots:
            leaves |= root.leaves
        # What is known of a term passes to the simpler ones that it is found equal to.
        assumed = [term for term in classes.facts.known if term.args and term.type is not BOOL and term.leaves & leaves]
        trusted = self.book.selection.trusted
        untouched = Facts(classes.terms, classes.facts) if trusted else classes.facts
        saturation = Saturation(classes, [*assumed, *roots], self.book, self.effort, self.met, self.backoff)
        try:
            budgets = {saturation.run("start")}
            if depth < self.effort.nesting and self._refine(classes, roots, depth + 1):
                budgets.add(saturation.run("conditions"))
            if self.effort.late and not depth:
                budgets.add(saturation.run("late", late=True))
            self.spent.update(budget for budget in budgets if budget)
        except Empty:
            # Proved rules find only true contradictions. One that needs a trusted rule is that rule's fault.
            for rule in (rule for rule in reversed(saturation.fired) if rule in trusted):
                with suppress(Empty):
                    again = Classes(Facts(classes.terms, untouched), classes.outer)
                    replace(self, book=self.book.without(rule)).saturate(again, roots, depth)
                    raise wrongly_trusted(rule) from None
            raise

    def _refine(self, classes: Classes, roots: Sequence[Term], depth: int) -> bool:
        terms, before = classes.terms, classes.merges
        for term in reversed(list(below(map(classes.find, roots)))):
            if not terms.work.left:
                break
            if term.op == "select":
                test, chosen, other = map(classes.find, term.args)
                first, its_journal = self._under(classes, test, chosen, depth)
                second, other_journal = self._under(classes, terms.negation(test), other, depth)
                if first is None or second is None:
                    truth = terms.false if first is None else terms.true
                    if classes.journal:
                        classes.journal.link(test, truth, Impossible(test if first is None else terms.negation(test)))
                    classes.merge(test, truth)
                else:
                    simpler = terms.apply("select", term.type, [test, first, second])
                    if classes.journal:
                        classes.journal.operands(term, simpler, [test, first, second], None, its_journal, other_journal)
                    classes.merge(term, simpler)
            elif term.op in ("and", "or") and term.type is BOOL and len(term.args) <= _MOST_CONJUNCTS:
                classes.merge(term, self._each_under_the_others(classes, term, depth))
        return classes.merges != before

    def _each_under_the_others(self, classes: Classes, term: Term, depth: int) -> Term:
        """An operand of `and` matters only where the others hold, and one of `or` only where they do not."""
        terms, journal = classes.terms, classes.journal
        leaders = list(map(classes.find, term.args))
        operands = sorted(leaders, key=lightness, reverse=True)
        parts = [Part(operand, operand) for operand in operands]
        for position, operand in enumerate(operands):
            others = [other for at, other in enumerate(operands) if at != position and other.leaves & operand.leaves]
            if others and terms.work.left:
                condition = terms.connect("and", others if term.op == "and" else map(terms.negation, others))
                simpler, inner = self._under(classes, condition, operand, depth)
                if simpler is None:
                    decided = terms.false if term.op == "and" else terms.true
                    if journal:
                        journal.link(term, decided, Impossible(condition))
                    return decided
                operands[position] = simpler
                parts[position] = Part(operand, simpler, inner)
        simplest = terms.connect(term.op, operands)
        if journal:
            journal.link(term, simplest, InTurn(leaders, parts))
        return simplest

    def _under(self, classes: Classes, condition: Term, term: Term, depth: int) -> tuple[Term | None, Journal | None]:
        """A term that is equal where the condition holds, or None if it never does, and the journal of why."""
        facts = Facts(classes.terms, classes.facts)
        try:
            facts.assume(condition)
            if not (_affected(term, condition, classes.facts, facts) or self._may_ask(term, condition)):
                return term, None
            inner = Classes(facts, classes, classes.journal and classes.journal.under(condition))
            if inner.add(term).args:
                self.saturate(inner, [term], depth=depth)
        except Empty:
            return None, None
        return min(term, inner.find(term), key=lightness), inner.journal

    def _may_ask(self, term: Term, condition: Term) -> bool:
        """Whether a guard on floats might use the condition."""
        asks = bool(term.leaves & condition.leaves) and mentions_floats(condition) and bool(self.book.asking_of_floats)
        for rule in self.book.asking_of_floats if asks else ():
            self.met.setdefault(rule, False)
        return asks


def _affected(root: Term, condition: Term, before: Facts, after: Facts) -> bool:
    """Whether the condition may tell a rule anything new about the term."""
    for term in below([root]):
        if not term.leaves & condition.leaves or term.op == "sum" or term.op == "mul":
            continue
        if not term.type.is_float and after.range(term).stride == 0:
            return True
        operands = [arg for arg in term.args if not arg.type.is_float]
        if term.op != "ge0" and any(after.range(arg) != before.range(arg) for arg in operands):
            return True
        plain = term.op in ("ge0", "eq0") and all(abs(k) == 1 and not atom.args for atom, k in operands[0].parts)
        if operands and not plain and all(arg.leaves & after.related for arg in operands):
            return True
    return False
