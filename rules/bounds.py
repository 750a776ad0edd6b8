"""What `lo(x)`, `hi(x)`, `must(x)` and `may(x)` in a rule promise of `x`."""

from eqsat.ir.values import Value, apply


def promise(op: str, bound: Value, x: Value) -> Value:
    """The condition that `bound` is a right answer for `op(x)`."""
    below, above = (bound, x) if op in ("lo", "must") else (x, bound)
    if op in ("lo", "hi"):
        return apply("le", below, above)
    return apply("eq", apply("and", below, above), below)
