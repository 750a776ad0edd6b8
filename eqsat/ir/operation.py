"""What an entry of the operation table says.

NumPy, z3 and mpmath are slow to import, so a function that needs one is handed it as its first argument.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from eqsat.ir.ranges import Range
from eqsat.ir.types import Kind

Function = Callable[..., Any]
Sort = Kind | Literal["real"]  # what the solver takes the operands to be: a `float` is one of IEEE 754


@dataclass(frozen=True)
class Spelling:
    """The name of a `function` to call, or the `body` of one to define, whose parameters are a, b and c.

    `$T` is the operands' C type, `$BITS` its width, `$NAME` its name here, and `$F` an `f` for `float`.
    """

    function: str = ""
    body: str = ""
    header: str = ""


@dataclass(frozen=True)
class Op:
    """The result has the operands' type, unless the operation `compares`."""

    arity: int
    accepts: frozenset[Kind]
    symbol: str = ""  # in the language, which spells an operation without one as a call
    precedence: int = 0  # of the symbol, as in Python: higher binds tighter
    commutes: bool = False
    compares: bool = False
    cost: Literal["basic", "multiply", "divide", "remainder", "library"] = "basic"  # a row of a `CostTable`

    array: Function | None = None  # its meaning on NumPy arrays, against which everything else is checked
    exact: Function | None = None  # on integers of any size, before wrapping. The prover runs it on unknowns too
    range: Callable[..., Range] | None = None  # a function of `ranges`, which the prover proves against `exact`
    sized: bool = False  # whether `exact` and `range` take the type's width after the operands

    formulas: Mapping[Sort, Function] = field(default_factory=dict)  # on z3's terms. Without one, nothing is known
    interval: Function | None = None  # on mpmath's intervals of real numbers
    domain: tuple[str, ...] = ()  # what a, b and c must meet for a float result to be a real number

    # For each dialect. With none, `codegen` selects instructions from what is known of the operands.
    spellings: Mapping[str, Spelling] = field(default_factory=dict)


def numpy_function(name: str) -> Function:
    return lambda np, *arrays: getattr(np, name)(*arrays)


def ieee(name: str, mode: str = "RNE") -> Function:
    """One of z3's functions that round."""
    return lambda z3, *args: getattr(z3, name)(getattr(z3, mode)(args[0].ctx), *args, args[0].ctx)
