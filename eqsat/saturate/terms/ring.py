"""Terms: values with the ring laws applied, so that sums which are equal as polynomials are one object.

An integer term is a constant plus multiples of *atoms*, the terms that are not sums. A comparison of `index` values
is `ge0` or `eq0` of their difference. `and`, `or` and products of integers hold all their operands in one order.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import gcd
from typing import Any

from eqsat.ir.declared import inlined
from eqsat.ir.exact import operate
from eqsat.ir.ops import COMPARISONS, DECLARED, DIVISIONS, LIBRARY, commutes
from eqsat.ir.types import BOOL, INDEX, Type
from eqsat.ir.values import Value, const, postorder
from eqsat.ir.work import Work

# A value past these is an opaque leaf of the terms that use it. That bounds recursion, and keeps reading linear.
MAX_HEIGHT = 48
MAX_PARTS = 64
_MAX_EXPANSION = 24  # a product of sums that would have more parts stays a product
_MAX_DEGREE = 8  # so does one of a higher degree: an offset has one factor for each axis, and tensors have fewer
_USUAL_WORK = 40_000  # about the most that the questions of one pass over a benchmark kernel take

# The lightest term of a class stands for it. Weights favour the forms that the rules know most about, not the cheap.
# Only their order matters: a division outweighs the few variables (100 each) that taking it out leaves behind, and each
# operation outweighs what the rules turn it into: `%` into `//`, `tdiv` and shifts into those, a select into a `min`.
_WEIGHTS = {"floordiv": 400, "mod": 420, "tdiv": 460, "tmod": 480, "select": 600, "min": 15, "max": 17, "cast": 50}
_WEIGHTS |= {"ge0": 30, "eq0": 30, "and": 30, "or": 30, "not": 10, "shr": 500, "shl": 500, "offset": 100_000}
_BY_VARIABLE = 3000  # a run-time divisor outweighs several constant ones, as it outprices them

BITWISE = ("and", "or", "xor")
# Rules are sifted by these as they are by operations, since many are for nothing else.
BY_SIZE, DIVISIBLE = "a division by a run-time size", "a remainder that is assumed to be 0"

Parts = tuple[tuple["Term", int], ...]


class Term:
    """`parts` and `constant` give any integer term as a linear form; an atom's only part is itself."""

    __slots__ = ("args", "constant", "data", "height", "leaves", "number", "op", "parts", "table", "type", "weight")
    op: str  # an operation of the IR, or `const`, `var`, `sum`, `ge0` or `eq0`
    type: Type
    args: tuple[Term, ...]
    data: Any  # a constant's number, or a leaf's value
    parts: Parts
    constant: int
    number: int  # in order of creation, which is what makes every choice deterministic
    weight: int
    height: int
    leaves: int  # a bit for each leaf below
    table: Terms

    def __add__(self, other: Term | int) -> Term:
        return self.table.add(self, 1, other)

    def __sub__(self, other: Term | int) -> Term:
        return self.table.add(self, -1, other)

    def __neg__(self) -> Term:
        return self * -1

    def __mul__(self, other: Term | int) -> Term:
        if isinstance(other, int):
            return self.table.add(self.table.const(0, self.type), other, self)
        return self.table.multiply(self, other)

    @property
    def factors(self) -> tuple[Term, ...]:
        return self.args if self.op == "mul" else (self,)

    def __repr__(self) -> str:
        if self.op == "sum":
            return f"({' + '.join(f'{atom}*{k}' for atom, k in self.parts)} + {self.constant})"
        return f"{self.op}{self.args}" if self.args else str(self.data)


def lightness(term: Term) -> tuple[int, int]:
    return term.weight, term.number


def leads_positive(term: Term) -> bool:
    """Whether a sum's largest coefficient is positive. Of a sum and its negation, that one is written."""
    return max(term.parts, key=lambda part: (abs(part[1]), part[0].weight))[1] > 0


def _is_composite(term: Term) -> bool:
    if not term.parts:
        return False
    common = set(term.parts[0][0].factors).intersection(*(atom.factors for atom, _ in term.parts))
    single = len(term.parts) == 1 and term.parts[0][0].op != "mul"
    return gcd(term.constant, *(k for _, k in term.parts)) > 1 or (bool(common) and not single and not term.constant)


def _bitwise_weight(op: str, a: Term, b: Term) -> int:
    """A mask outweighs the remainder of a quotient, and an operation on sums outweighs one on each pair of digits."""
    weight = a.weight + b.weight + 10 + 150 * sum(len(arg.parts) for arg in (a, b) if arg.op == "sum")
    return weight * 3 // 2 + 1200 if op == "and" and not b.parts else weight


def _drops_bits(source: Type, target: Type) -> bool:
    return target.wraps and (source is INDEX or source.bits > target.bits)


def cofactors(atom: Term, factors: Sequence[Term]) -> list[Term] | None:
    """What is left of a product without these factors, if it has them all."""
    others = list(atom.factors)
    for factor in factors:
        if factor not in others:
            return None
        others.remove(factor)
    return others


def signed(number: int, type_: Type) -> int:
    """A coefficient is kept small and signed, whatever its type."""
    half = 1 << type_.bits - 1
    return (number + half) % (2 * half) - half if type_.wraps else number


def by_number(term: Term) -> int:
    return term.number


def _part_number(part: tuple[Term, int]) -> int:
    return part[0].number


def below(roots: Iterable[Term]) -> Iterator[Term]:
    """Each term under the roots once, parents first."""
    queue = list(dict.fromkeys(roots))
    seen = set(queue)
    for term in queue:
        yield term
        for arg in term.args:
            if arg not in seen:
                seen.add(arg)
                queue.append(arg)


class Terms:
    """A table of terms. With `ring` off, integer arithmetic is as opaque as any other.

    All that reasons about these terms draws on `work`.
    """

    def __init__(self, ring: bool = True, work: Work | None = None) -> None:
        self.ring, self.work = ring, work or Work(_USUAL_WORK)
        self.all: list[Term] = []
        self._interned: dict[tuple[Any, ...], Term] = {}
        self._sums: dict[tuple[Term, int, Term | int], Term] = {}
        self._read: dict[Value, Term] = {}
        self.multiples: dict[tuple[Term, int], list[tuple[Term, int]]] = {}  # several rules ask for the same ones
        self._leaves = 0
        self.false, self.true = self.const(0, BOOL), self.const(1, BOOL)

    def _new(self, key: tuple[Any, ...], op: str, type_: Type, args: tuple[Term, ...], weight: int) -> Term:
        term = self._interned[key] = Term()
        height = leaves = 0
        for arg in args:
            weight += arg.weight
            leaves |= arg.leaves
            if arg.height > height:
                height = arg.height
        term.op, term.type, term.args, term.data, term.table = op, type_, args, None, self
        term.parts, term.constant, term.number = ((term, 1),), 0, len(self.all)
        term.weight, term.height, term.leaves = weight, height + 1, leaves
        self.all.append(term)
        self.work.spent += 3 + len(args)
        return term

    def const(self, number: Any, type_: Type = INDEX) -> Term:
        if type_.wraps:
            number = type_.wrap(number)
        key = (type_, number.hex() if type_.is_float else number)
        term = self._interned.get(key)
        if term is None:
            term = self._new(key, "const", type_, (), 0)
            term.data, term.parts, term.constant = number, (), 0 if type_.is_float else number
        return term

    def leaf(self, value: Value) -> Term:
        term = self._interned.get((value,))
        if term is None:
            term = self._new((value,), "var", value.type, (), 100)
            term.data, term.leaves = value, 1 << self._leaves
            self._leaves += 1
        return term

    def atom(self, op: str, type_: Type, args: tuple[Term, ...]) -> Term:
        term = self._interned.get(key := (op, type_, args))
        if term is None:
            term = self._new(key, op, type_, args, _WEIGHTS.get(op, 100))
            if type_.is_integer and op in BITWISE:
                term.weight = _bitwise_weight(op, *args)
            elif type_.is_integer and op == "not":
                term.weight = args[0].weight + 1  # lighter than `-1 - x`, unless that cancels
            elif op in DIVISIONS or op == "shr":
                # The eighth moves parts out of a dividend, and the bits make a smaller divisor lighter.
                term.weight += term.weight // 8 + (args[1].constant.bit_length() if not args[1].parts else _BY_VARIABLE)
                term.weight += args[0].constant != 0  # and a constant is lighter outside
                if type_ is INDEX and _is_composite(args[1]):
                    term.weight *= 4  # so that dividing by each factor in turn is lighter
            elif op in ("and", "or", "min", "max"):  # their operands often share most of their weight
                weights = [arg.weight for arg in args]
                term.weight -= (sum(weights) - max(weights)) * 7 // 8 - 40 * (len(args) - 1) * (type_ is BOOL)
                if op in ("min", "max"):  # a shared factor or sign is lighter outside
                    term.weight += sum([2 + 4 * sum([k < 0 for _, k in a.parts]) for a in args if a.op == "sum"])
            elif op == "cast" and args[0].op in ("sum", "min", "max"):
                term.weight += 100 * len(args[0].parts)  # so that the same of the casts is lighter
        return term

    def existing(self, op: str, type_: Type, args: tuple[Term, ...]) -> Term | None:
        return self._interned.get((op, type_, args))

    # Sums

    def linear(self, type_: Type, coefficients: Mapping[Term, int], constant: int = 0) -> Term:
        if type_.wraps:
            coefficients, constant = (
                {atom: signed(k, type_) for atom, k in coefficients.items()},
                signed(constant, type_),
            )
        parts = [part for part in coefficients.items() if part[1]]
        parts.sort(key=_part_number)
        return self.of_parts(type_, tuple(parts), constant)

    def of_parts(self, type_: Type, parts: Parts, constant: int = 0) -> Term:
        """A sum whose parts are in order, and none zero."""
        if not parts:
            return self.const(constant, type_)
        if not constant and len(parts) == 1 and parts[0][1] == 1:
            return parts[0][0]
        term = self._interned.get(key := (parts, constant))
        if term is None:
            scaled = sum([k.bit_length() for _, k in parts]) - len(parts)
            term = self._new(key, "sum", type_, tuple([atom for atom, _ in parts]), 1 + scaled + 2 * (constant != 0))
            term.parts, term.constant = parts, constant
        return term

    def add(self, base: Term, factor: int, other: Term | int) -> Term:
        """`base + other * factor`."""
        term = self._sums.get(key := (base, factor, other))
        if term is None:
            if isinstance(other, int) and base.type is INDEX:
                term = self._sums[key] = self.of_parts(INDEX, base.parts, base.constant + other * factor)
                return term
            coefficients, constant = dict(base.parts), other
            if isinstance(other, Term):
                constant = other.constant
                for atom, k in other.parts:
                    coefficients[atom] = coefficients.get(atom, 0) + k * factor
            assert isinstance(constant, int)
            term = self._sums[key] = self.linear(base.type, coefficients, base.constant + constant * factor)
        return term

    def product(self, type_: Type, factors: Iterable[Term]) -> Term:
        ordered = tuple(sorted(factors, key=by_number))
        return self.atom("mul", type_, ordered) if len(ordered) > 1 else ordered[0] if ordered else self.const(1, type_)

    def multiply(self, a: Term, b: Term) -> Term:
        if not a.parts or not b.parts:
            return a * b.constant if a.parts else b * a.constant
        degree = sum(max(len(atom.factors) for atom, _ in side.parts) for side in (a, b))
        if len(a.parts) * len(b.parts) > _MAX_EXPANSION or degree > _MAX_DEGREE:
            return self.atom("times", a.type, (a, b))
        total = dict((a * b.constant + b * a.constant).parts)
        for x, j in a.parts:
            for y, k in b.parts:
                monomial = self.product(a.type, x.factors + y.factors)
                total[monomial] = total.get(monomial, 0) + j * k
        return self.linear(a.type, total, a.constant * b.constant)

    def divide(self, term: Term, by: Sequence[Term], k: int = 1) -> tuple[Term, Term]:
        """The quotient and remainder by a monomial: `k` times the product of `by`. No coefficient is split."""
        if not by and term.type is INDEX:
            whole, left = divmod(term.constant, k)
            multiples = tuple([(atom, j // k) for atom, j in term.parts if not j % k])
            others = tuple([part for part in term.parts if part[1] % k])
            return self.of_parts(INDEX, multiples, whole), self.of_parts(INDEX, others, left)
        quotient, rest = {}, []
        for atom, j in term.parts:
            if j % k == 0 and (factors := cofactors(atom, by)) is not None:
                quotient[self.product(term.type, factors)] = j // k
            else:
                rest.append((atom, j))
        whole, left = (quotient.pop(self.const(1, term.type), 0), term.constant) if by else divmod(term.constant, k)
        return self.linear(term.type, quotient, whole), self.of_parts(term.type, tuple(rest), left)

    def primitive(self, term: Term) -> tuple[Term, int]:
        """The sum with no constant, common factor or leading minus, and how many times the term holds it."""
        parts = term.parts
        if len(parts) == 1:
            return parts[0]
        factor = gcd(*[k for _, k in parts]) * (1 if parts[0][1] > 0 else -1)
        return self.of_parts(INDEX, parts if factor == 1 else tuple([(a, k // factor) for a, k in parts])), factor

    # Conditions

    def ge0(self, term: Term) -> Term:
        if not term.parts:
            return self.true if term.constant >= 0 else self.false
        factor = gcd(*[k for _, k in term.parts])
        if factor > 1:
            term = self.of_parts(INDEX, tuple([(atom, k // factor) for atom, k in term.parts]), term.constant // factor)
        return self.atom("ge0", BOOL, (term,))

    def eq0(self, term: Term) -> Term:
        if not term.parts:
            return self.true if term.constant == 0 else self.false
        primitive, factor = self.primitive(term)
        return self.false if term.constant % factor else self.atom("eq0", BOOL, (primitive + term.constant // factor,))

    def negation(self, term: Term) -> Term:
        if term.op == "ge0":
            return self.ge0(-term.args[0] - 1)
        if term.op == "const":
            return self.const(1 - term.data, BOOL)
        return term.args[0] if term.op == "not" else self.atom("not", BOOL, (term,))

    def connect(self, op: str, conditions: Iterable[Term]) -> Term:
        """The `and` or the `or` of any number of conditions."""
        neutral, decisive = (self.true, self.false) if op == "and" else (self.false, self.true)
        flat = {part for each in conditions for part in (each.args if each.op == op else (each,))} - {neutral}
        if decisive in flat:
            return decisive
        if len(flat) < 2:
            return flat.pop() if flat else neutral
        return self.atom(op, BOOL, tuple(sorted(flat, key=by_number)))

    # Any operation

    def apply(self, op: str, type_: Type, args: Sequence[Term]) -> Term:
        first, last = args[0], args[-1]
        if self.ring and type_.is_integer:
            if op == "add" or op == "sub":
                return self.add(first, 1 if op == "add" else -1, last)
            if op == "neg":
                return -first
            if op == "mul" or op == "times":
                for factor in args[1:]:
                    first = self.multiply(first, factor)
                return first
            if op == "cast" and first.op == "sum" and _drops_bits(first.type, type_):
                # Dropping high bits commutes with adding and multiplying.
                casts = {self.atom(op, type_, (atom,)): k for atom, k in first.parts}
                return self.linear(type_, casts, first.constant)
        if type_ is BOOL:
            if op == "ge0" or op == "eq0":
                return self.ge0(first) if op == "ge0" else self.eq0(first)
            if self.ring and first.type is INDEX and op in COMPARISONS:
                if op in ("lt", "le"):
                    return self.ge0(last - first - (op == "lt"))
                return self.eq0(last - first) if op == "eq" else self.negation(self.eq0(last - first))
            if op == "and" or op == "or":
                return self.connect(op, args)
            if op == "not":
                return self.negation(first)
        if op == "select" and first.op == "const":
            return args[1] if first.data else args[2]
        if all(arg.op == "const" for arg in args) and (folded := self._fold(op, type_, args)) is not None:
            return folded
        if len(args) == 2 and last.op != "const" and commutes(op, first.type.kind):
            args = (last, first) if first.op == "const" or last.number < first.number else args
        return self.atom(op, type_, tuple(args))

    def _fold(self, op: str, type_: Type, args: Sequence[Term]) -> Term | None:
        if op == "fused" or op in LIBRARY:
            return None
        if op in DECLARED:
            opened = inlined(DECLARED[op](*[const(arg.data, arg.type) for arg in args]))
            return term if opened.op != op and (term := self.read(opened)).op == "const" else None
        if not type_.is_float and not args[0].type.is_float:
            return self.const(int(operate(op, type_, [arg.data for arg in args])), type_)
        if args[0].type is INDEX and not all(INDEX.min <= arg.data <= INDEX.max for arg in args):
            return None
        if op == "bitcast" and args[0].data != args[0].data:  # a NaN's bits are the target's to choose
            return None
        from eqsat.ir.evaluate import fold  # NumPy is slow to import, and index arithmetic seldom needs it

        number = fold(op, type_, args[0].type, [arg.data for arg in args])
        return None if op == "bitcast" and number != number else self.const(number, type_)

    def with_args(self, term: Term, args: Sequence[Term]) -> Term:
        """The term over other operands, or a sum over other atoms."""
        if tuple(args) == term.args:
            return term
        if term.op != "sum":
            return self.apply(term.op, term.type, args)
        coefficients: dict[Term, int] = {}
        constant = term.constant
        for new, (_, factor) in zip(args, term.parts):
            constant += new.constant * factor
            for atom, k in new.parts:
                coefficients[atom] = coefficients.get(atom, 0) + k * factor
        return self.linear(term.type, coefficients, constant)

    # Values

    def read(self, root: Value) -> Term:
        known = self._read
        if root not in known:
            for value in postorder([root], known):
                if value.args:
                    known[value] = self.apply(value.op, value.type, [self.operand(arg) for arg in value.args])
                else:
                    known[value] = self.const(value.data, value.type) if value.op == "const" else self.leaf(value)
        return known[root]

    def operand(self, value: Value) -> Term:
        """What stands for the value in the terms that use it."""
        term = self.read(value)
        return self.leaf(value) if term.height > MAX_HEIGHT or len(term.args) > MAX_PARTS else term
