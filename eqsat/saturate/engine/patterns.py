"""Compiles a pattern to one Python comprehension, which finds its matches modulo the ring laws.

A pattern is put in the normal form that terms have. Each of its operations then becomes a loop over the members of a
class, and each of its sums an equation that is solved for the names, by way of `regroup`. For `(a * K + b) % C`:

    for v0, v1 in [root.args] if v1.op == "const" for v2 in [v1.data] if v2 > 1
    for v3, v4 in multiples(v0, abs(v2)) if mod(v4, v2) == 0 for v5 in [v0 - v3 * v4]

Users' names never reach the text: every name in it is generated.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, filterfalse
from typing import Any, NamedTuple

from eqsat.ir.exact import operate
from eqsat.ir.ops import BOUNDS, DECLARED, OPS, commutes
from eqsat.ir.types import BOOL, INDEX
from eqsat.ir.values import Value, variables
from eqsat.rules.syntax import matches_constants
from eqsat.saturate.engine import regroup
from eqsat.saturate.terms.ring import BITWISE, Term

_MOST_NUMBER = 1 << 64  # no program can hold a larger one, and rules that scale a term would go on for ever
_ANY_POWER = hex(1 << 64)  # as the operand beside a sum, it suggests the powers of two in its coefficients
_FREE_SUM = 4  # the `freedom` of a polynomial in names alone
_INFIX = {"add": "+", "sub": "-", "mul": "*", "lt": "<", "le": "<=", "eq": "==", "ne": "!="}

# A match: the part of the subject that it is about, whether it was forced, and a term or a number for each value asked.
# For a sum, that part is the pattern times the first item. For an `and` or `or`, it is all but those operands.
Match = tuple[Any, ...]
Finder = Callable[..., Iterator[Match]]
Monomial = tuple[int, tuple[Term, ...]]


class Goal(NamedTuple):
    pattern: Term
    subject: str
    beside: str = "0"  # the operand next to it, whose content suggests the factors to try
    compared: bool = False  # it is one side of `0 <= sum` or `0 == sum`


def is_number(value: Value) -> bool:
    """Whether a match can work the value out from constants and bounds alone."""
    if value.type.is_float or value.op in DECLARED:
        return False
    if value.op == "var":
        return matches_constants(value)
    return value.op in BOUNDS or all(map(is_number, value.args))


def is_polynomial(term: Term) -> bool:
    return term.op == "sum" or (term.op == "mul" and term.type.is_integer and term.table.ring)


def compile_patterns(patterns: Sequence[Term], tests: Sequence[Value], wanted: Sequence[Value]) -> Finder:
    """A function of a term that the first pattern is to match, and of a `Search`, in which the others are sought.

    The `tests` must be numbers, and each is made as early as it can be.
    """
    compiler = _Compiler(list(tests))
    context = compiler.root(patterns[0], "root")
    for pattern in patterns[1:]:
        compiler.solve_all(but_free_sums=True)
        ops = ("sum", "mul") if is_polynomial(pattern) else (pattern.op,)
        compiler.root(pattern, compiler.each(f"search.visited({ops}, {compiler.outside(pattern.type)})"))
    compiler.solve_all()
    for value in wanted:
        if is_number(value) and value.type is INDEX and value.op not in ("const", "must", "may"):
            compiler.require(f"abs({compiler.value(value)}) < {_MOST_NUMBER}")
    row = ", ".join([context, " or ".join(compiler.forced) or "False", *map(compiler.value, wanted)])
    text = f"lambda root, search: (({row}) for _ in [0] {' '.join(compiler.clauses)})"
    finder: Finder = eval(text, vars(regroup) | compiler.namespace)
    return finder


@dataclass
class _Compiler:
    tests: list[Value]
    clauses: list[str] = field(default_factory=list)
    forced: list[str] = field(default_factory=list)  # where a name makes up for a constant or a sign that is not there
    namespace: dict[str, Any] = field(default_factory=dict)
    bound: dict[Term, str] = field(default_factory=dict)  # an integer constant as a number, and all else as a term
    values: dict[Value, str] = field(default_factory=dict)
    analyses: dict[tuple[str, str], str] = field(default_factory=dict)
    goals: list[Goal] = field(default_factory=list)
    names: Iterator[str] = field(default_factory=lambda: (f"v{number}" for number in count()))

    # Text

    def each(self, iterable: str) -> str:
        self.clauses.append(f"for {(name := next(self.names))} in {iterable}")
        return name

    def each_of(self, size: int, iterable: str) -> list[str]:
        names = [next(self.names) for _ in range(size)]
        self.clauses.append(f"for {', '.join(names)}, in {iterable}")
        return names

    def let(self, expression: str) -> str:
        return expression if expression.isidentifier() else self.each(f"[{expression}]")

    def require(self, condition: str) -> None:
        self.clauses.append(f"if {condition}")

    def outside(self, thing: object) -> str:
        self.namespace[name := next(self.names)] = thing
        return name

    def bind(self, pattern: Term, expression: str) -> None:
        if _is_constant(pattern) and pattern.type.wraps:
            expression = f"{self.outside(pattern.type.wrap)}({expression})"
        self.bound[pattern] = self.let(expression)
        if pattern.op == "var":
            self.values[pattern.data] = self.bound[pattern]
            for test in [test for test in self.tests if all(name in self.values for name in variables(test))]:
                self.tests.remove(test)
                self.require(self.value(test))

    def value(self, value: Value) -> str:
        """A matched name, or a number that is worked out from those."""
        if value not in self.values:
            op, args = value.op, list(map(self.value, value.args))
            if op == "const":
                return f"({value.data:#x})"
            if op in BOUNDS:
                analysis = "range" if op in ("lo", "hi") else "bits"
                text = args[0] if matches_constants(value.args[0]) else f"{self.known(analysis, args[0])}.{op}"
            elif value.args[0].type is not INDEX or op in ("cast", "bitcast") or OPS[op].sized:
                text = f"{self.outside(operate)}({op!r}, {self.outside(value.type)}, [{', '.join(args)}])"
            elif op in _INFIX:
                text = f" {_INFIX[op]} ".join(args)
            else:
                text = f"{self.outside(OPS[op].exact)}({', '.join(args)})"
            self.values[value] = self.let(text)
        return self.values[value]

    def known(self, analysis: str, name: str) -> str:
        if (analysis, name) not in self.analyses:
            self.analyses[analysis, name] = self.let(f"search.{analysis}(search.find({name}))")
        return self.analyses[analysis, name]

    # Operations

    def root(self, pattern: Term, subject: str) -> str:
        """Unlike an operand, the whole of a pattern may match just some parts of a sum, an `and` or an `or`."""
        if is_polynomial(pattern):
            return self.scaled(pattern, subject)
        if _is_connective(pattern):
            return self.connective(pattern, subject)
        self.operands(pattern, subject)
        return "None"

    def solve_all(self, but_free_sums: bool = False) -> None:
        """The goals that leave least choice come first. A sum of free names can wait for a pattern that binds them."""
        while self.goals:
            goal = min(self.goals, key=self.freedom)
            if but_free_sums and self.freedom(goal)[0] == _FREE_SUM:
                return
            self.goals.remove(goal)
            self.solve(goal)

    def freedom(self, goal: Goal) -> tuple[int, int]:
        pattern = goal.pattern
        if not (is_polynomial(pattern) or goal.compared):
            return (2 if pattern.op in ("ge0", "eq0", "not") or _is_connective(pattern) else bool(pattern.args)), 0
        free = [factor for factor in regroup.factors(pattern) if factor not in self.bound]
        return 3 if any(factor.args for factor in free) else _FREE_SUM, len(free)

    def solve(self, goal: Goal) -> None:
        pattern, subject = goal.pattern, goal.subject
        if is_polynomial(pattern) or goal.compared:
            self.polynomial(goal)
        elif pattern.op == "const":
            data = f"{subject}.data.hex()" if pattern.type.is_float else f"{subject}.data"
            wanted = self.outside(pattern.data.hex() if pattern.type.is_float else pattern.data)
            self.require(f"{subject}.op == 'const' and {data} == {wanted}")
        elif pattern.op == "var" and matches_constants(pattern.data):
            self.require(f"{subject}.op == 'const'")
            self.equate(pattern, subject if pattern.type.is_float else f"{subject}.data")
        elif pattern.op == "var" or pattern in self.bound:
            self.equate(pattern, subject)
        elif pattern.op == "not" and pattern.type is BOOL and pattern.args[0] in self.bound:
            self.require(f"search.same({subject}, root.table.negation({self.term(pattern.args[0])}))")
        else:
            self.bound[pattern] = subject
            member = self.each(f"search.members({subject}, {pattern.op!r})")
            if _is_connective(pattern):
                self.connective(pattern, member, whole=True)
            else:
                self.operands(pattern, member)

    def equate(self, pattern: Term, subject: str) -> None:
        if pattern not in self.bound:
            self.bind(pattern, subject)
        elif _is_constant(pattern):
            self.require(f"{self.bound[pattern]} == {subject}")
        else:
            self.require(f"search.same({self.bound[pattern]}, {subject})")

    def operands(self, pattern: Term, member: str) -> None:
        args = pattern.args
        if pattern.op in ("ge0", "eq0"):
            total = f"{member}.args[0]"
            side = self.let(total) if pattern.op == "ge0" else self.each(f"({total}, -{total})")
            self.goals.append(Goal(args[0], side, compared=True))
            return
        if args[-1].type is not pattern.type or pattern.type is BOOL:
            self.require(f"{member}.args[-1].type is {self.outside(args[-1].type)}")
        either = len(args) == 2 and (pattern.op == "times" or commutes(pattern.op, args[0].type.kind))
        names = self.each_of(len(args), f"({member}.args, {member}.args[::-1])" if either else f"[{member}.args]")
        for at, (arg, name) in enumerate(zip(args, names)):
            beside = f"content({names[1 - at]})" if len(args) == 2 else "0"
            self.goals.append(Goal(arg, name, _ANY_POWER if pattern.op in BITWISE else beside))

    def connective(self, pattern: Term, member: str, whole: bool = False) -> str:
        """The operands that are left over. If it must match the `whole`, its last free name takes them."""
        rest, waiting = f"{member}.args", sorted(pattern.args, key=lambda arg: (not arg.args, arg.leaves.bit_count()))
        for arg in waiting:
            if arg in self.bound:
                rest = self.each(f"others({rest}, {pattern.op!r}, {self.term(arg)})")
            elif whole and arg is waiting[-1] and arg.op == "var":
                self.require(rest)
                self.goals.append(Goal(arg, self.let(f"root.table.connect({pattern.op!r}, {rest})")))
                return "()"
            else:
                operand, rest = self.each_of(2, f"search.spend(picks({rest}))")
                self.goals.append(Goal(arg, operand))
                self.solve_all()
        if whole:
            self.require(f"not {rest}")
        return rest

    # Sums and products

    def term(self, pattern: Term) -> str:
        """What a bound pattern has matched, as a term."""
        name = self.bound[pattern]
        return f"root.table.const({name}, {self.outside(pattern.type)})" if _is_constant(pattern) else name

    def product(self, k: int, factors: Sequence[Term]) -> str:
        """Of bound factors. It is a number if they all are."""
        ordered = [self.bound[factor] for factor in sorted(factors, key=_is_constant)]
        return f"({' * '.join(ordered if k == 1 and ordered else [*ordered, hex(k)])})"

    def free(self, factors: Sequence[Term]) -> list[Term]:
        return [factor for factor in factors if factor not in self.bound]

    def locate(self, pattern: Term, subject: str) -> str:
        """Find each operation of a polynomial among the atoms of the subject, or of an equal sum, which is returned."""
        operations = [factor for factor in regroup.factors(pattern) if factor.args]
        if operations and subject != "root":
            subject = self.each(f"search.sums({subject})")
        later, self.goals = self.goals, []
        for operation in operations:
            # It may have matched elsewhere already, and here another term of that class may stand for it.
            atom = self.each(f"search.spend(factors({subject}))")
            self.solve(Goal(operation, atom))
            self.bound[operation] = atom
            self.solve_all()
        self.goals = later
        return subject

    def scaled(self, pattern: Term, subject: str) -> str:
        """The subject holds some multiple of the pattern, which is returned, and anything else."""
        subject, scale = self.locate(pattern, subject), "1"
        for atom, k in pattern.parts:
            if not self.free(atom.factors) and any(factor.args for factor in atom.factors):
                scale, subject = self.each_of(2, f"scales({subject}, {self.product(k, atom.factors)})")
                break
        self.unknowns(Goal(pattern, subject), whole=False)
        return scale

    def polynomial(self, goal: Goal) -> None:
        pattern, subject = goal.pattern, self.locate(goal.pattern, goal.subject)
        if self.free(regroup.factors(pattern)):
            if rest := self.unknowns(goal._replace(subject=subject)):
                self.require(f"not ({rest}.parts or {rest}.constant)")
        else:
            parts = [self.product(k, atom.factors) for atom, k in pattern.parts]
            total = f"root.table.const({pattern.constant:#x}, {subject}.type) + {' + '.join(parts)}"
            self.require(f"search.same({subject}, {total})")

    def unknowns(self, goal: Goal, whole: bool = True) -> str | None:
        """Take each monomial out of the subject in turn, which binds its free names, and return what may be left."""
        rest, constant = goal.subject, hex(goal.pattern.constant)
        monomials = [(k, atom.factors) for atom, k in goal.pattern.parts]
        for k, factors in list(monomials):
            if all(map(_is_constant, factors)) and not self.free(factors):
                constant += f" + {self.product(k, factors)}"
                monomials.remove((k, factors))
        if constant != "0x0":
            takes_any = any(all(map(_is_constant, factors)) for _, factors in monomials)
            is_partial = not whole and any(factor.args for _, factors in monomials for factor in factors)
            has_names = len(monomials) < len(goal.pattern.parts)
            rest = self.let(f"{rest} - ({constant})")
            # A constant that a name has matched must be there. For a written one, another name may make up.
            if has_names and not (takes_any or is_partial):
                self.require(f"not {rest}.constant")
            elif not (takes_any or is_partial or goal.compared):
                self.forced.append(f"{rest}.constant != 0")
        while monomials:
            monomials.remove(monomial := min(monomials, key=self.choices))
            k, factors = monomial
            if not self.free(factors) and not all(map(_is_constant, factors)):
                rest = self.each(f"less({rest}, {self.product(k, factors)}, {whole})")
                continue
            if self.is_lone(monomial):
                self.lone(monomial, rest, monomials, goal.compared, whole)
                if not monomials:
                    return None
            elif self.free(factors):
                self.factor(monomial, rest, goal, last=whole and not monomials)
            numbers, terms = list(filter(_is_constant, factors)), list(filterfalse(_is_constant, factors))
            rest = self.let(f"root.table.add({rest}, -{self.product(k, numbers)}, {self.product(1, terms)})")
        return rest

    def is_lone(self, monomial: Monomial) -> bool:
        k, factors = monomial
        return abs(k) == 1 and len(factors) == 1 and factors[0] not in self.bound and not _is_constant(factors[0])

    def choices(self, monomial: Monomial) -> tuple[bool, int, int]:
        free = self.free(monomial[1])
        return self.is_lone(monomial), sum(not _is_constant(factor) for factor in free), len(free)

    def factor(self, monomial: Monomial, rest: str, goal: Goal, last: bool) -> None:
        """Bind the free names of a product."""
        k, factors = monomial
        while free := sorted(self.free(factors), key=_is_constant):
            known = [factor for factor in factors if factor in self.bound]
            if not known and abs(k) == 1:
                inside = rest if k == 1 else self.let(f"-{rest}")
            else:
                inside = self.each(f"quotient({rest}, {self.product(k, known)})")
            if _is_constant(free[0]):
                if known or not goal.compared:  # a bound of 0 is as good as any other
                    self.require(f"{inside}.constant")
                self.bind(free[0], f"{inside}.constant")
            elif len(free) == 1:
                self.bind(free[0], inside)
            elif len(free) == 2 and _is_constant(free[1]):
                term, number = self.each_of(2, f"{'exact_' if last else ''}multiples({inside}, {goal.beside})")
                self.bind(free[1], number)
                self.bind(free[0], term)
            else:
                self.bind(free[0], self.each(f"search.spend(divisors({inside}))"))

    def lone(self, monomial: Monomial, rest: str, later: list[Monomial], compared: bool, whole: bool) -> None:
        """A name that stands alone takes what is left. Several share that out, first by sign and then in every way."""
        sign, (name,) = monomial
        signs = {k for k, _ in later}
        share = rest if sign > 0 else self.let(f"-{rest}")
        if -sign in signs or (sign < 0 and not whole):
            share = self.let(f"positive({share})")
        if not compared and (sign < 0 or -sign in signs):
            self.forced.append(f"not positive({share}).parts")
        self.bind(name, self.each(f"search.spend(list(subsets({share})))") if sign in signs else share)


def _is_constant(pattern: Term) -> bool:
    """Whether it is a name that matches a number."""
    return pattern.op == "var" and matches_constants(pattern.data) and not pattern.type.is_float


def _is_connective(pattern: Term) -> bool:
    return pattern.type is BOOL and pattern.op in ("and", "or")
