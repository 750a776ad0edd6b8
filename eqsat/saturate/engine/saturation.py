"""The rounds of saturation for one place in a program."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import islice
from time import perf_counter

from eqsat.ir.types import BOOL, INDEX
from eqsat.ir.values import Value
from eqsat.rules.syntax import Rule
from eqsat.saturate.analysis.intervals import Intervals
from eqsat.saturate.analysis.reals import Reals
from eqsat.saturate.effort import Budget, Effort
from eqsat.saturate.engine.backoff import Backoff
from eqsat.saturate.engine.classes import Classes
from eqsat.saturate.engine.journal import Fired, Inside, Part
from eqsat.saturate.engine.matcher import Rewrite, Rulebook
from eqsat.saturate.engine.patterns import Match
from eqsat.saturate.engine.search import Search
from eqsat.saturate.terms.ring import DIVISIBLE, Term, Terms

_MOST_DETOURS = 4  # steps in a row that leave a term no lighter, and are followed all the same
_FURTHEST = 2  # levels of operands at which that is done, since each multiplies the work
_MOST_MATCHES = 256  # of one rule on one term: every pair of 16 operands
_FEW_MATCHES = 4  # for an added rule, once those have wasted much
_MANY_RULES = 32  # for one operation, which is more than the built-in ones: it then pays to sift them first
_FREE_STEPS = 64  # a search this short draws no work, so that idle rules leave the budget to the others
_MATCH = 20  # steps of work, beside those for the terms that it makes

Bound = dict[Value, Term | int]


class Saturation:
    """A round goes over the terms from the operands up, so a rule meets a term once those are as simple as they get.

    `met` is told of each rule that left any trace, and whether it fired.
    """

    def __init__(
        self,
        classes: Classes,
        roots: Sequence[Term],
        book: Rulebook,
        effort: Effort,
        met: dict[Rule, bool],
        backoff: Backoff,
    ) -> None:
        self.classes, self.facts, self.terms = classes, classes.facts, classes.terms
        self.roots, self.book, self.effort, self.met = roots, book, effort, met
        self.fired: dict[Rule, None] = {}
        self._search, self._backoff = Search(classes), backoff
        self._late = False
        self._most = 0  # nodes
        self._visited: dict[Term, int] = {}  # in this round, and how far away
        self._queue: list[tuple[Term, int]] = []
        self._tried: dict[tuple[Term, bool], int] = {}  # by the early or the late rules, with `_size` then
        self._added_fired = 0
        self._applied: set[Hashable] = set()
        self._waiting: list[tuple[Rewrite, Term, Match]] = []  # matches whose guards the facts do not establish yet
        self._waited_for = self.facts.version
        self._reals = Reals(self.facts.conditions, book.mode)
        self._intervals = Intervals(self.facts.conditions, book.mode)

    def run(self, stage: str, late: bool = False) -> Budget | None:
        """Until no rule finds anything new, or else the budget that is returned is spent."""
        classes, work = self.classes, self.terms.work
        for root in self.roots:
            classes.add(root)
        self._note(stage)
        self._late, self._most = late, len(classes) + self.effort.nodes
        for _ in range(self.effort.rounds):
            before = classes.merges
            self._visited, self._search.met = {}, {}
            self._queue = [(root, 0) for root in self.roots]
            self._visit_divisibility()
            for term, away in self._queue:
                self._visit(term, away)
            if classes.merges == before:
                self._retry()
            classes.settle(self.roots)
            self._note("late" if late else "rules")
            if not work.left:
                return "work"
            if len(classes) > self._most:
                return "nodes"
            if classes.merges == before:
                return None
        return "rounds"

    def _note(self, stage: str) -> None:
        classes, journal = self.classes, self.classes.journal
        if journal and not journal.condition and (not journal.rounds or journal.rounds[-1][1].merges < classes.merges):
            journal.rounds.append((stage, classes.snapshot()))

    def _retry(self) -> None:
        if self._waited_for != self.facts.version:
            waiting, self._waiting, self._waited_for = self._waiting, [], self.facts.version
            self._apply_all([each for each in waiting if self.classes.find(each[1]) in self._visited])

    def _visit(self, term: Term, away: int) -> None:
        """Try the rules on a class's leader, after its operands, and then on each lighter one that takes its place.

        `away` counts the terms on the way here that lead no class, and have a normal form.
        """
        classes, visited = self.classes, self._visited
        while visited.get(term := classes.find(term), _FURTHEST + 1) > away:
            visited[term] = away
            if term.op == "const":
                return
            for arg in term.args:
                self._visit(arg, away)
            before = self._added_fired
            if term.args and classes.repair(term) and classes.find(term) is term:
                self._try(term)
            if classes.find(term) is not term:
                continue
            for former in classes.former.get(term, ()):
                self._try(former)
            if not _is_in_normal_form(term):
                self._visit_members(term, away)
            elif self._added_fired != before and away < _FURTHEST and not self._backoff.is_short:
                for _ in range(_MOST_DETOURS):
                    self._visit_forms(classes.find(term), away, only_sums=False)
            elif self.effort.thorough and not away:
                self._visit_forms(term, away, only_sums=True)

    def _visit_divisibility(self) -> None:
        """An assumed `x % d == 0` puts the remainder in the class of 0, where it must still meet the rules.

        So must those by a size that follow from it. By constants, too many follow.
        """
        classes = self.classes
        for root in self.roots:
            if root.op == "mod" and (zero := classes.find(root)) is self.terms.const(0, root.type):
                classes.heads |= {(DIVISIBLE, INDEX)}
                for member in classes.members[zero]:
                    is_wanted = member is root or (member.op == "mod" and member.args[1].op != "const")
                    if is_wanted and member not in self._visited and classes.repair(member):
                        self._visited[member] = _FURTHEST + 1
                        self._queue += [(arg, 0) for arg in member.args]
                        self._try(member)

    def _visit_members(self, leader: Term, away: int) -> None:
        """Their operands wait until the roots have been visited, since there may be no end to them."""
        for member in self.classes.members.get(leader, ()):
            if member.args and member not in self._visited and self.classes.repair(member):
                self._visited[member] = _FURTHEST + 1
                self._queue += [(arg, away) for arg in member.args]
                self._try(member)

    def _visit_forms(self, leader: Term, away: int, only_sums: bool) -> None:
        """The ring laws give a term in normal form equal ones without end, so few of them are followed.

        A sum is, since its atoms can cancel only once they are simplified too. The built-in rules need no more than
        that, but what an added rule has made is followed for a few steps.
        """
        for member in self.classes.members.get(leader, ()):
            if (member.op == "sum" or not only_sums) and member.args and member not in self._visited:
                self._visited[member] = _FURTHEST + 1
                for arg in member.args:
                    self._visit(arg, away + 1)
                if self.classes.repair(member):
                    self._try(member)

    def _try(self, term: Term) -> None:
        """A rule sees a term again if the classes of its operands have grown, unless it has a normal form."""
        early, late = self.book.candidates(term.op, term.type, self.classes.heads)
        if not (early or late) or len(self.classes) > self._most:
            return
        self._search.met.setdefault((term.op, term.type), []).append(term)
        size, tried = 0 if _is_in_normal_form(term) else self._size(term), self._tried
        if (term, False) not in tried or (tried[term, False] != size and not self._late):
            tried[term, False] = size
            self._apply_all(self._matches(early, term))
        if self._late and late and tried.get((term, True)) != size:
            tried[term, True] = size
            self._apply_all(self._matches(late, term))

    def _size(self, term: Term) -> int:
        members = self.classes.members
        return sum(len(members.get(arg, ())) + (self._size(arg) if arg.op == "sum" else 0) for arg in term.args)

    def _matches(self, rules: Sequence[Rewrite], term: Term) -> list[tuple[Rewrite, Term, Match]]:
        search, work, journal, banned = self._search, self.terms.work, self.classes.journal, self._backoff.banned
        if len(rules) > _MANY_RULES:
            search.steps = 0
            inside = search.inside(term)
            rules = [rule for rule in rules if rule.needs_inside <= inside]
        found = []
        for rule in rules:
            before = work.spent
            if before >= work.allowed or (banned and rule.instance.rule in banned):
                continue
            search.steps, start = 0, perf_counter() if journal else 0
            matches = rule.find(term, search)
            first = next(matches, None)
            if first or work.spent != before or search.steps > _FREE_STEPS:  # most rules fail at once
                most = _FEW_MATCHES if self._backoff.holds_back(rule.instance.rule) else _MOST_MATCHES
                its = [(rule, term, match) for match in (first, *islice(matches, most - 1))] if first else []
                work.spent += search.steps
                self.met.setdefault(rule.instance.rule, False)
                self._backoff.charge(rule.instance.rule, work.spent - before)
                found += its
                if journal:
                    journal.work.matches[rule.instance.rule] += len(its)
            if journal:
                journal.work.spend(rule.instance.rule, perf_counter() - start)
        return found

    def _apply_all(self, matches: list[tuple[Rewrite, Term, Match]]) -> None:
        work, journal = self.terms.work, self.classes.journal
        for rule, term, match in matches:
            if work.spent >= work.allowed or len(self.classes) > self._most:
                return
            start = perf_counter() if journal else 0
            before, weight = work.spent, self.classes.find(term).weight
            self._apply(rule, term, match)
            if self.book.selection.added:
                self._backoff.charge(rule.instance.rule, work.spent - before, self.classes.find(term).weight < weight)
            if journal:
                journal.work.spend(rule.instance.rule, perf_counter() - start)

    def _apply(self, rule: Rewrite, term: Term, match: Match) -> None:
        terms, classes = self.terms, self.classes
        context, forced, *columns = match
        leader = None if rule.instance.triggered else classes.find(term)
        if (key := (rule.instance, leader, match)) in self._applied:
            return
        terms.work.spent += _MATCH
        bound: Bound = dict(zip(rule.columns, columns))
        for name, each in zip(rule.names, columns):
            bound[name] = each = classes.find(each)
            # A class that holds a term over itself, such as `x if c else x`, would match at every depth.
            if each is leader and name in rule.used:
                return
        for test in rule.undecided:
            if not self._holds(rule, test, bound):
                self._waiting.append((rule, term, match))
                return
        self._applied.add(key)
        right = instantiate(rule.instance.result, bound, terms)
        left = instantiate(rule.instance.left, bound, terms) if rule.instance.triggered or rule.is_partial else term
        is_held_back = self._backoff.holds_back(rule.instance.rule) and _is_in_normal_form(term)
        if rule.is_reduction and rule.instance.rule not in self.book.selection.added:
            if (term + (right - left) * (context or 1)).weight < classes.find(term).weight:
                self._merge(rule, bound, term, left, right, context)
        elif right.weight < left.weight or not (forced or is_held_back):
            self._merge(rule, bound, term, left, right, context)

    def _holds(self, rule: Rewrite, test: Value, bound: Bound) -> bool:
        condition = instantiate(test, bound, self.terms)
        if self.facts.holds(condition):
            return True
        if test not in rule.on_floats:
            return False
        if self._intervals.hold(condition, self.facts.holds):
            return True
        names = {name: instantiate(name, bound, self.terms) for name in rule.columns}
        return test in rule.instance.assumed and self._reals.hold(test, names)

    def _merge(
        self,
        rule: Rewrite,
        bound: Bound,
        term: Term,
        left: Term,
        right: Term,
        context: Term | int | tuple[Term, ...] | None,
    ) -> None:
        """Merge the two sides, and if the left is just a part of the term, put the right in its place there."""
        terms, classes, journal = self.terms, self.classes, self.classes.journal
        if rule.instance.triggered or not context:
            context = None
        elif isinstance(context, tuple):
            left = terms.connect(term.op, [arg for arg in term.args if arg not in context])

        def around(parts: Sequence[Term]) -> Term:
            if isinstance(context, tuple):
                return terms.connect(term.op, [*parts, *context])
            return term + (parts[0] - left) * (context or 1)

        self.fired[rule.instance.rule], self.met[rule.instance.rule] = None, True
        if journal:
            journal.work.fired[rule.instance.rule] += 1
            named = [each for each in bound.values() if isinstance(each, Term)]
            journal.link(left, right, Fired(rule, bound, self.facts.noted(named)))
        self._added_fired += rule.instance.rule in self.book.selection.added
        classes.merge(left, right)
        if context is not None and left is not term:
            whole = around([right])
            if journal:
                journal.link(term, whole, Inside(around, [Part(left, right)]))
            classes.merge(term, whole)


def _is_in_normal_form(term: Term) -> bool:
    has_laws = term.type is INDEX or (term.type is BOOL and term.op in ("ge0", "eq0", "and", "or"))
    return has_laws and term.table.ring


def instantiate(side: Value, bound: Bound, terms: Terms) -> Term:
    """The term for a part of a rule. Adds those that it makes on the way to `bound`."""
    term = bound.get(side)
    if isinstance(term, Term):
        return term
    if term is not None:
        return terms.const(int(term), side.type)
    if side.op == "const":
        return terms.const(side.data, side.type)
    if side.op in ("add", "sub") and terms.ring and side.type.is_integer:
        (base, scaled), sign = side.args, 1 if side.op == "add" else -1
        if sign > 0 and base.op == "mul" and base not in bound:
            base, scaled = scaled, base
        if scaled.op == "mul" and isinstance(factor := bound.get(scaled.args[1]), int):  # one new sum, and not two
            scaled, sign = scaled.args[0], sign * factor
        term = terms.add(instantiate(base, bound, terms), sign, instantiate(scaled, bound, terms))
    else:
        term = terms.apply(side.op, side.type, [instantiate(arg, bound, terms) for arg in side.args])
    bound[side] = term
    return term
