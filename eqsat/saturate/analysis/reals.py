"""Establishes what a proof over the reals assumed of the floats that its rule has matched."""

from collections.abc import Iterable, Mapping

from eqsat.ir.freedoms import allows
from eqsat.ir.types import FloatMode
from eqsat.ir.values import Value, apply, const, make, substitute, var
from eqsat.rules.domains import Signs
from eqsat.saturate.terms.ring import Term


class Reals:
    """Only `finite` takes inputs as finite. It does not take a piece so, which may be an arm that is not chosen."""

    def __init__(self, conditions: Iterable[Term], mode: FloatMode) -> None:
        self._values: dict[Term, Value] = {}
        on_floats = [self._value(each) for each in conditions if each.args and each.args[0].type.is_float]
        self._signs = Signs(on_floats, lambda name: allows(mode, "finite") and not name.data.startswith("piece."))

    def hold(self, test: Value, bound: Mapping[Value, Term]) -> bool:
        names = {name: self._value(term) for name, term in bound.items() if name.op == "var"}
        return self._signs.imply(substitute(test, names))

    def _value(self, term: Term) -> Value:
        """Down to the operands that are no floats, which are left opaque."""
        if term not in self._values:
            if term.op == "const":
                value = const(term.data, term.type)
            elif term.op in ("fma", "fused"):
                a, b, c = map(self._value, term.args)
                value = apply("add", apply("mul", a, b), c)
            elif term.args and (term.type.is_float or term.args[0].type.is_float):
                value = make(term.op, term.type, tuple(map(self._value, term.args)))
            elif term.op == "var" and not term.data.args:
                value = term.data
            else:
                value = var(f"piece.term{term.number}", term.type)
            self._values[term] = value
        return self._values[term]
