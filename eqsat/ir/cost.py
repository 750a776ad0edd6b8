"""What values cost. Each target has a table."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from eqsat.ir.ops import DECLARED, DIVISIONS, LIBRARY, OPS, name_of_op
from eqsat.ir.source import InputError
from eqsat.ir.types import Type
from eqsat.ir.values import Value, postorder

USUAL_TRIPS = 64  # the guess at a run-time size: several vectors long, so that such a loop is worth shaping
MOST_PRICE = 1000  # the search gives each unit of cost a bit of a mask, so prices must stay small

# From an operation, the name of its operands' type, and its last operand if that is an integer constant.
PriceFunction = Callable[[str, str, int | None], int | None]


@dataclass(frozen=True)
class CostTable:
    """Small whole numbers. An integer operation that is not listed costs `basic`, as does any by a power of two."""

    basic: int
    multiply: int
    divide_by_constant: int
    divide: int
    remainder: int  # on top of its quotient, which it shares with a division of the same operands
    floats: Mapping[str, int]  # by operation, with `library` for the math library and `basic` for the rest
    integers: Mapping[str, int] = field(default_factory=dict)  # single operations, whatever their operands
    declared: Mapping[str, int] = field(default_factory=dict)  # by name, in place of their declarations' own
    tree_size: bool = False  # in place of all those, each node costs 1 each time that it is used

    def price(self, op: str, type_: Type, constant: int | None) -> tuple[int, int]:
        """The cost of an operation itself, and of its quotient. `constant` is its last operand, if that is one."""
        if op in ("const", "var"):
            return 0, 0
        if op == "offset":  # a little more than the sum that it stands for
            return self.price("mul", type_, None)[0] + self.price("add", type_, None)[0] + self.basic, 0
        if op in DECLARED:
            return self._of_declared(op, type_, constant), 0
        if self.tree_size:  # every node but the root is an operand, so leaves need no price
            return OPS[op].arity, 0
        op = "fma" if op == "fused" else op
        if (own := self.own_price(op, type_, constant)) is not None:
            return (0, own) if OPS[op].cost == "divide" else (own, 0)
        if type_.is_float:
            return self.floats["library" if op in LIBRARY else "basic"], 0
        if constant is not None and constant > 0 and constant.bit_count() == 1:
            return self.basic, 0
        if OPS[op].cost == "divide":
            return 0, self.divide if constant is None else self.divide_by_constant
        if OPS[op].cost == "remainder":
            return self.remainder, self.price("tdiv" if op == "tmod" else "floordiv", type_, constant)[1]
        return self.multiply if OPS[op].cost == "multiply" else self.basic, 0

    def _of_declared(self, op: str, type_: Type, constant: int | None) -> int:
        declared = DECLARED[op]
        if self.tree_size:
            return len(declared.params)
        if (own := self.own_price(op, type_, constant)) is not None:
            return own
        if declared.body is None:
            return self.floats["library"]
        if declared.natives:  # it is taken for an instruction, and so is opened only where its body all but vanishes
            return self.basic
        if op not in self._bodies:
            self._bodies[op] = min(self.total([declared.body]), MOST_PRICE)
        return self._bodies[op]

    @cached_property
    def _bodies(self) -> dict[str, int]:
        return {}

    def own_price(self, op: str, type_: Type, constant: int | None) -> int | None:
        """What was set for this one operation."""
        if op in DECLARED:
            return self.declared.get(DECLARED[op].name, DECLARED[op].cost)
        return (self.floats if type_.is_float else self.integers).get(op)

    def work(self, value: Value) -> list[tuple[Hashable, int]]:
        """The pieces of work in a value's last operation. Pieces with one key are done once."""
        args = value.args[::-1] if value.op == "mul" and value.args[0].op == "const" else value.args
        last = args[-1] if args else value
        constant = last.data if last.op == "const" and not last.type.is_float else None
        own, quotient = self.price(value.op, last.type, constant)
        return [(value, own), (quotient_key(value.op, args), quotient)] if quotient else [(value, own)]

    def total(self, roots: Iterable[Value]) -> int:
        """The cost of computing the values, with all that they share counted once, unless it is their tree size."""
        if not self.tree_size:
            return sum(dict(piece for value in postorder(roots) for piece in self.work(value)).values())
        sizes: dict[Value, int] = {}
        for value in postorder(roots := list(roots)):
            operands = value.args[: len(DECLARED[value.op].params)] if value.op in DECLARED else value.args
            sizes[value] = 1 + sum([sizes[arg] for arg in operands])
        return sum(sizes[root] for root in roots)


@dataclass(frozen=True, kw_only=True)
class FunctionCosts(CostTable):
    """A table whose prices stand only where the function gives `None`."""

    function: PriceFunction

    def own_price(self, op: str, type_: Type, constant: int | None) -> int | None:
        price = self.function(name_of_op(op), type_.name, constant)
        if price is not None and not (isinstance(price, int) and 0 <= price <= MOST_PRICE):
            cause = f"a price must be a whole number from 0 to {MOST_PRICE}, or None"
            raise InputError(f"the cost function gave {price!r} for {name_of_op(op)} on {type_}: {cause}")
        return super().own_price(op, type_, constant) if price is None else price


def quotient_key(op: str, operands: tuple[Hashable, ...]) -> Hashable:
    return op.startswith("t"), operands


def is_costly_division(value: Value) -> bool:
    return value.op in DIVISIONS and (value.args[1].op != "const" or value.args[1].data.bit_count() > 1)


def count_divisions(roots: Iterable[Value]) -> int:
    """How many quotients the values need, other than by powers of two."""
    costly = filter(is_costly_division, postorder(roots))
    return len({quotient_key(each.op, each.args) for each in costly})
