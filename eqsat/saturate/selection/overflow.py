"""An `index` has no bounds inside the e-graph, so what comes out must be shown to fit 64 bits wherever it is used."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from eqsat.ir.declared import declared_in, inlined
from eqsat.ir.ranges import Empty
from eqsat.ir.types import BOOL, INDEX
from eqsat.ir.values import Value, postorder
from eqsat.saturate.analysis.facts import Facts
from eqsat.saturate.engine.classes import Classes
from eqsat.saturate.selection.builder import needs_whole_operands
from eqsat.saturate.terms.ring import Parts, Term, by_number

Path = frozenset[Term]  # the conditions under which a value is computed
_MOST_PATHS = 8  # to one value. Their number can double with each select


class Fitting:
    """A sum fits by its range, or because the input computes it. In an arm, that holds only where the arm is chosen."""

    def __init__(self, written: Sequence[Value], classes: Classes) -> None:
        self._written, self._classes = _with_bodies(written), classes

    @cached_property
    def _had(self) -> dict[Parts, list[tuple[int, Path]]]:
        """The constants that the input adds to each sum, and where."""
        had: dict[Parts, list[tuple[int, Path]]] = {}
        for value, paths in self._paths(self._written, lambda paths: paths[:_MOST_PATHS], lambda _: False).items():
            if value.type is INDEX:
                leader = self._leader(value)
                had.setdefault(leader.parts, []).extend((leader.constant, path) for path in paths)
        return had

    def somewhere(self, term: Term) -> bool:
        return self._fits(term, self._classes.facts, lambda _: True)

    def throughout(self, results: Sequence[Value]) -> bool:
        """Whether each operand that may not wrap fits on every path to it, if it owes its fit to an arm."""
        terms, facts = self._classes.terms, self._classes.facts
        if (opened := _with_bodies(results)) is not results:  # no price has forbidden what is inside a body
            users = filter(needs_whole_operands, postorder(results := opened))
            if not all(self.somewhere(terms.read(arg)) for user in users for arg in user.args if arg.type is INDEX):
                return False
        doubtful: dict[Value, list[Term]] = {}  # such operands, for each value that has any, however far below
        for value in postorder(results):
            whole = [terms.read(arg) for arg in value.args if arg.type is INDEX and needs_whole_operands(value)]
            own = [
                term for term in whole if not self._fits(term, facts, lambda path: not path) and self.somewhere(term)
            ]
            if own or any(arg in doubtful for arg in value.args):
                doubtful[value] = own
        if not doubtful:
            return True
        paths = self._paths(results, _merged, lambda operand: operand not in doubtful)
        return all(self._fit_on(path, own) for value, own in doubtful.items() if own for path in paths[value])

    def _fit_on(self, path: Path, operands: list[Term]) -> bool:
        facts = Facts(self._classes.terms, self._classes.facts)
        try:
            facts.assume(facts.terms.connect("and", path))
            implied = lambda other: all(test in path or facts.holds(test) for test in sorted(other, key=by_number))  # noqa: E731
            return all(self._fits(term, facts, implied) for term in operands)
        except Empty:
            return True

    def _fits(self, term: Term, facts: Facts, counts: Callable[[Path], bool]) -> bool:
        lo, hi, _ = facts.range(term)
        if lo >= INDEX.min and hi <= INDEX.max:
            return True
        size = facts.terms.existing("abs", INDEX, (term,))
        if size is not None and self._fits(size, facts, counts):
            return True
        leader = self._classes.find(term)
        had = self._had.get(leader.parts, []) if term.parts else []
        gaps = [constant - leader.constant for constant, path in had if counts(path)]
        return bool(gaps) and (lo >= INDEX.min or min(gaps) <= 0) and (hi <= INDEX.max or max(gaps) >= 0)

    def _leader(self, value: Value) -> Term:
        return self._classes.find(self._classes.terms.read(value))

    def _paths(
        self, roots: Sequence[Value], limit: Callable[[list[Path]], list[Path]], is_sure: Callable[[Value], bool]
    ) -> dict[Value, list[Path]]:
        found: dict[Value, list[Path]] = {root: [Path()] for root in roots}
        for value in reversed(postorder(roots)):
            paths = found[value] = [Path()] if Path() in found[value] else limit(list(dict.fromkeys(found[value])))
            for arg, tests in zip(value.args, self._tests(value, is_sure)):
                found.setdefault(arg, []).extend(path.union(tests) for path in paths)
        return found

    def _tests(self, value: Value, is_sure: Callable[[Value], bool]) -> Iterator[Iterable[Term]]:
        """What must hold for each operand to matter. The second of an `and` or `or` counts only if it `is_sure`."""
        negation = self._classes.terms.negation
        if value.op == "select":
            test = self._leader(value.args[0])
            yield from ([], [test], [negation(test)])
        elif value.type is BOOL and value.op in ("and", "or"):
            first, second = (
                self._leader(arg) if value.op == "and" else negation(self._leader(arg)) for arg in value.args
            )
            yield from ([second] if is_sure(value.args[1]) else [], [first])
        else:
            yield from ([] for _ in value.args)


def _with_bodies(values: Sequence[Value]) -> Sequence[Value]:
    """A call of a declared operation computes its body too."""
    return [*values, *map(inlined, values)] if declared_in(values) else values


def _merged(paths: list[Path]) -> list[Path]:
    return paths if len(paths) <= _MOST_PATHS else [Path.intersection(*paths)]
