"""The search for the cheapest form of each sum.

Every member of a class gives a sum that is zero, and any multiple of that can be added to any other sum. The e-graph
cannot hold all the results, so a best-first search finds the few that are worth adding.
"""

from collections.abc import Iterable, Sequence
from heapq import heappop, heappush, nsmallest

from eqsat.ir.values import Value
from eqsat.saturate.effort import Effort
from eqsat.saturate.engine.classes import Relations, cancellations
from eqsat.saturate.engine.journal import Cancelled, Journal
from eqsat.saturate.selection.builder import Builder
from eqsat.saturate.terms.ring import Term, leads_positive

_BUILT = 4  # of the forms that look cheapest: building one costs ten estimates
_SLACK = 1  # how much too dear an estimate can be

_Multiples = tuple[tuple[int | Term, Term], ...]  # of zero sums, which were subtracted to get a form


def cheapest_forms(
    builder: Builder,
    roots: Sequence[Term],
    relations: Relations,
    known: Sequence[Term],
    effort: Effort,
    journal: Journal | None,
) -> list[Value]:
    """The roots' values, after leaving the best forms found in `builder.chosen`. The `known` sums are free."""

    def rebuild() -> tuple[list[Value], list[Term]]:
        work.spent += len(builder.values) + 3 * len(known)
        sites = _sites(roots, builder.chosen)
        builder.restart([*known, *(_compared(builder.chosen.get(site, site)) for site in sites)])
        return [builder.build(root) for root in roots], sites

    work = builder.terms.work
    values, sites = rebuild()
    for _ in range(effort.passes if relations else 0):
        before, tried = builder.prices.total(values), set()
        while work.left and (site := next((site for site in sites if site not in tried), None)):
            tried.add(site)
            if (better := _search(builder, site, values, relations, effort.candidates)) is not None:
                cost, previous = builder.prices.total(values), builder.chosen.get(site, site)
                builder.chosen[site], multiples = better
                if journal:
                    journal.link(previous, builder.chosen[site], Cancelled(multiples))
                values, sites = rebuild()
                if builder.prices.total(values) > cost:
                    builder.chosen[site] = previous
                    values, sites = rebuild()
        if builder.prices.total(values) == before:
            break
    return values


def _compares(term: Term) -> bool:
    return term.op == "ge0" or term.op == "eq0"


def _compared(term: Term) -> Term:
    """The sum that a comparison would compute. Any other term stands for itself."""
    if not _compares(term):
        return term
    varying = term.args[0] - term.args[0].constant
    return varying if leads_positive(varying) else -varying


def _sites(roots: Iterable[Term], chosen: dict[Term, Term]) -> list[Term]:
    """The terms that are written as a unit, parents first: roots, operands, and atoms that several sums use."""
    sites = dict.fromkeys(roots)
    queue, seen = list(sites), set(sites)
    for term in queue:
        term = chosen.get(term, term)
        in_sum = term.op == "sum" or (_compares(term) and (term := term.args[0]))
        for arg in term.args if term.op == "sum" or not in_sum else (term,):
            if not in_sum or arg in seen:
                sites[arg] = None
            if arg not in seen:
                seen.add(arg)
                queue.append(arg)
    return [site for site in sites if site.args and (site.type.is_integer or _compares(site))]


def _search(
    builder: Builder, site: Term, roots: list[Value], relations: Relations, budget: int
) -> tuple[Term, _Multiples] | None:
    """A form of the site that makes the roots cheaper. It gives up once `budget` forms in a row are no better."""
    terms, prices = builder.terms, builder.prices
    start, value = builder.chosen.get(site, site), builder.build(site)
    if not start.type.is_integer and not _compares(start):
        return None
    paid = prices.without(roots, value)
    terms.work.spent += len(builder.values) // 4
    least, best = prices.of_mask(prices.masks[value] & ~paid), None
    compares = _compares(start)
    total = start.args[0] if compares else start
    # Sums are plain coefficients here: making a term of each would take most of the time.
    first: tuple[int, int, dict[Term, int], int, _Multiples] = (least, 0, dict(total.parts), total.constant, ())
    heap, seen, found = [first], {frozenset(total.parts)}, []
    record, limit = least, budget
    while heap and len(seen) <= limit and least and terms.work.left:
        _, _, coefficients, constant, multiples = heappop(heap)
        for multiple in cancellations(coefficients.items(), relations):
            times, zero = multiple
            if not isinstance(times, int):
                times, zero = 1, zero * times
            other = dict(coefficients)
            terms.work.spent += 3 + len(other)
            for atom, factor in zero.parts:
                other[atom] = left = other.get(atom, 0) - factor * times
                if not left:
                    del other[atom]
            if (key := frozenset(other.items())) not in seen:
                seen.add(key)
                its_constant = constant - zero.constant * times
                cost = builder.estimate(other, its_constant != 0 and not compares, paid)
                found.append(candidate := (cost, len(seen), other, its_constant, (*multiples, multiple)))
                heappush(heap, candidate)
                if cost < record:
                    record, limit = cost, len(seen) + budget
    for estimate, _, coefficients, constant, multiples in nsmallest(min(_BUILT, budget // 10 + 1), found):
        if estimate > least + _SLACK * prices.weights[value]:
            break
        form = terms.linear(total.type, coefficients, constant)
        form = terms.apply(start.op, start.type, [form]) if compares else form
        if (cost := prices.of_mask(prices.masks[builder.build_node(form)] & ~paid)) < least:
            least, best = cost, (form, multiples)
    return best
