"""The conditions on constants under which rules are sought, where the user gives none."""

from collections.abc import Collection, Sequence
from itertools import pairwise

from eqsat.ir.ops import COMPARISONS, DIVISIONS

_SHIFTS = ("shl", "shr")
_BITWISE = ("and", "or", "xor")
_ORDERS = ("min", "max", *COMPARISONS)
_POSITIVE = "{0} > 0"

# The weakest first. Each is tried if there is an operation from every one of its families. A condition is on each
# constant, or on each that has a next.
_TABLE: list[tuple[Sequence[Collection[str]], Sequence[str]]] = [
    ([(*DIVISIONS, "mul")], [_POSITIVE]),
    ([_SHIFTS], ["0 <= {0}", "{0} < {bits}"]),
    ([_ORDERS], ["{0} <= {1}"]),
    ([_BITWISE], ["{0} & {1} == 0"]),
    ([_BITWISE], ["{0} & {1} == {0}"]),
    ([DIVISIONS], [_POSITIVE, "{0} % {1} == 0"]),
    ([DIVISIONS, (*_BITWISE, *_SHIFTS)], [_POSITIVE, "{0} & {0} - 1 == 0"]),
]


def usual_conditions(ops: Collection[str], constants: Sequence[str], bits: int) -> list[str]:
    """For integers. `bits` is the least count that is too far to shift by."""
    found = []
    for families, templates in _TABLE:
        parts = [
            [each.format(*names, bits=bits) for names in (pairwise(constants) if "{1}" in each else zip(constants))]
            for each in templates
        ]
        if all(parts) and all(not set(family).isdisjoint(ops) for family in families):
            found.append(" and ".join(part for its in parts for part in its))
    return found
