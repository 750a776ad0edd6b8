"""True statements about the products in some facts, which let linear reasoning see further."""

from collections.abc import Iterator
from itertools import combinations, islice, product

from eqsat.rules.prover.polynomial import ZERO, Polynomial, constant, unknown
from eqsat.rules.prover.solver import Clause, Fact

_MAX_CLAUSES = 2000


def product_lemmas(facts: list[Fact]) -> list[Clause]:
    """Where facts hold `c * u` and `c * v`, these say how the two compare once `u` and `v` do.

    Integers that differ do so by at least 1, so their multiples are a whole `c` apart: that is what makes a quotient
    unique, and what z3's own nonlinear reasoning is slow to find.
    """
    return list(islice(_lemmas(facts), _MAX_CLAUSES))


def _lemmas(facts: list[Fact]) -> Iterator[Clause]:
    factors = {each for fact in facts for monomial in fact.polynomial.terms if len(monomial) > 1 for each in monomial}
    for factor in map(unknown, sorted(factors)):
        cofactors = dict.fromkeys([ZERO, *(_direction(fact.polynomial.divide(factor)[0]) for fact in facts)])
        for difference in dict.fromkeys(_direction(u - v) for u, v in combinations(cofactors, 2)):
            for signed, side, step in product((factor, -factor), (difference, -difference), (-1, 0, 1)):
                gap = side + constant(step)
                yield Fact(signed, ">=").negated(), Fact(gap, ">=").negated(), Fact(signed * gap, ">=")


def _direction(polynomial: Polynomial) -> Polynomial:
    """Without its constant, and with a fixed sign."""
    terms = sorted(term for term in polynomial.terms.items() if term[0])
    return -Polynomial(terms) if terms and terms[0][1] < 0 else Polynomial(terms)
