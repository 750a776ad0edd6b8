"""Asks isl whether conditions on `index` values can all hold.

What is not affine is weakened until it is, so "no" is a proof and "yes" is not.
"""

from collections.abc import Callable, Container, Iterable
from functools import lru_cache

from eqsat.ir.polynomials import Monomial, Polynomial
from eqsat.ir.types import BOOL, INDEX
from eqsat.ir.values import FALSE, Value, apply, const, variables

_MOST_OPERATIONS = 200_000  # of isl's, for one question: some tens of milliseconds. A usual one takes a thousand
_MOST_DEPTH = 6  # of conditions in conditions, and of atoms in atoms
_HUGE = 1 << 30  # a bound beyond this only says that a number fits its type, and would need long arithmetic
_OPPOSITES = {"lt": "le", "le": "lt"}


class System:
    """A conjunction. The `moving` variables are those that subscripts multiply by strides."""

    def __init__(self, read: Callable[[Value], Polynomial], moving: Container[Value]) -> None:
        self.read, self.moving = read, moving
        self.parts: dict[str, None] = {}
        self.names: dict[Monomial, str] = {}  # a product is one more unknown
        self.margins: list[Polynomial] = []  # that are not negative

    @property
    def size(self) -> int:
        """Of its text, which the time to write it and to solve it goes by."""
        return sum(map(len, self.parts))

    def assume(self, conditions: Iterable[Value]) -> None:
        for condition in conditions:
            self.parts[self._condition(condition, True, 0)] = None

    def equate(self, a: Value, b: Value) -> None:
        self.parts[self._zero(self.read(a) - self.read(b))] = None

    def may_hold(self) -> bool:
        explained: set[Monomial] = set()
        for _ in range(_MOST_DEPTH):
            for monomial in [each for each in self.names if each not in explained]:
                explained.add(monomial)
                facts = self._of_product(monomial) if monomial[1:] else self._of_atom(monomial[0])
                self.parts |= dict.fromkeys(facts)
        return _may_hold(f"{{[{', '.join(self.names.values())}]: {' and '.join(self.parts)}}}")

    def _sum(self, polynomial: Polynomial) -> str:
        terms = [
            f"{factor}{self.names.setdefault(monomial, f'x{len(self.names)}') if monomial else ''}"
            for monomial, factor in polynomial.terms.items()
        ]
        return " + ".join(terms) or "0"

    def _condition(self, condition: Value, truth: bool, depth: int) -> str:
        op, args = condition.op, condition.args
        if op == "const":
            return "true" if (condition is not FALSE) == truth else "false"
        if depth > _MOST_DEPTH or not args:
            return "true"
        if op == "not":
            return self._condition(args[0], not truth, depth)
        if op in ("and", "or") and condition.type is BOOL:
            is_all = (op == "and") == truth
            parts = [self._condition(arg, truth, depth + (depth > 0 or not is_all)) for arg in args]
            return f"({(' and ' if is_all else ' or ').join(parts)})"
        if args[0].type is not INDEX or op not in ("lt", "le", "eq", "ne"):
            return "true"
        gap = self.read(args[1]) - self.read(args[0])
        if abs(gap.terms.get((), 0)) > _HUGE:
            return "true"
        if op in ("eq", "ne"):
            return f"{self._sum(gap)} {'=' if (op == 'eq') == truth else '!='} 0"
        margin = (gap if truth else gap * -1) - int((op if truth else _OPPOSITES[op]) == "lt")
        if depth == 0:
            self.margins.append(margin)
        return f"{self._sum(margin)} >= 0"

    def _zero(self, difference: Polynomial) -> str:
        """If `stride * q + r` is zero, then q and r both are, or else r is at least a stride from zero."""
        stride = self._stride(difference)
        if stride is None:
            return f"{self._sum(difference)} = 0"
        quotient, rest = difference.divided(stride)
        cases = [f"{self._zero(quotient)} and {self._zero(rest)}", f"{self._sum(stride)} < 0"]
        for sign in (1, -1):
            q, r = quotient * sign, rest * sign
            if q.degree > 1:
                cases.append(f"{self._sum(r + stride)} <= 0")
            else:  # a subscript such as `n - 1 - j` has lent one stride to q
                cases.append(f"{self._sum(q)} = 1 and {self._sum(r + stride)} = 0")
                cases.append(f"{self._sum(q)} >= 2 and {self._sum(r + stride * 2)} <= 0")
        return f"(({') or ('.join(cases)}))"

    def _stride(self, difference: Polynomial) -> Polynomial | None:
        """The run-time stride that the most terms are multiples of."""
        atoms = dict.fromkeys(atom for monomial in difference.terms if monomial[1:] for atom in monomial)
        slopes = [difference.slope(atom) for atom in atoms if self._moves(atom)]
        strides = [each * (1 if each.leading[1] > 0 else -1) for each in slopes if each.degree]
        fixed = [each for each in strides if not any(self._moves(atom) for term in each.terms for atom in term)]
        return max(fixed, key=lambda each: (len(difference.divided(each)[0].terms), -len(each.terms)), default=None)

    def _moves(self, atom: Value) -> bool:
        return any(each in self.moving for each in variables(atom))

    def _of_product(self, monomial: Monomial) -> list[str]:
        """The bounds of its moving factor, times the others."""
        moving = [atom for atom in monomial if self._moves(atom)]
        if len(moving) != 1:
            return []
        others = Polynomial([(monomial, 1)]).slope(moving[0])
        bounds = [each for each in self.margins if each.degree == 1 and (moving[0],) in each.terms]
        own = [each for each in bounds if sum(self._moves(term[0]) for term in each.terms if term) == 1]
        scaled = " and ".join(f"{self._sum(each * others)} >= 0" for each in own)
        return [f"({self._sum(others)} < 0 or ({scaled}))"] if own else []

    def _of_atom(self, value: Value) -> list[str]:
        if value.op == "abs":
            return [self._condition(apply("le", each, value), True, 1) for each in (*value.args, const(0))]
        if value.op not in ("min", "max", "floordiv", "tdiv", "mod", "tmod", "shr"):
            return []
        own, (a, b) = Polynomial([((value,), 1)]), map(self.read, value.args)
        if value.op in ("min", "max"):
            x, y = (self._sum((own - each) * (1 if value.op == "max" else -1)) for each in (a, b))
            return [f"{x} >= 0 and {y} >= 0 and ({x} = 0 or {y} = 0)"]
        if value.op == "shr":
            if b.degree or not 0 <= b.terms.get((), 0) < 63:
                return []
            b = Polynomial.of(1 << b.terms.get((), 0))
        is_quotient = value.op in ("floordiv", "tdiv", "shr")
        rest = a - own * b if is_quotient else own
        facts = f"0 <= {self._sum(rest)} < {self._sum(b)}"
        if not is_quotient and not b.degree:
            facts += f" and {self._sum(a - own - self.read(apply('floordiv', *value.args)) * b)} = 0"
        negative = f" or {self._sum(a)} < 0" if value.op in ("tdiv", "tmod") else ""
        return [f"({self._sum(b)} <= 0{negative} or ({facts}))"]


@lru_cache(1 << 12)
def _may_hold(text: str) -> bool:
    import islpy  # only kernels with loops to reorder wait for it

    context = islpy.Context()
    context.set_max_operations(_MOST_OPERATIONS)
    try:
        return not islpy.Set.read_from_str(context, text).is_empty()
    except islpy.Error:  # the operations ran out
        return True
