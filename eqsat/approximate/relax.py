"""Applies the float rules that are not exact, to the values that the float mode leaves open."""

from dataclasses import replace

from eqsat.approximate.latency import Carried, carried_products
from eqsat.approximate.products import Products
from eqsat.approximate.rewrite import with_results
from eqsat.ir.dataflow import Node, critical, influences
from eqsat.ir.freedoms import allows
from eqsat.ir.kernel import Assume, Buffer, Kernel, Store, computed
from eqsat.ir.machine import Machine
from eqsat.ir.ops import DECLARED
from eqsat.ir.prune import prune
from eqsat.ir.types import BOOL
from eqsat.ir.values import Value, postorder
from eqsat.saturate.added import never_dearer
from eqsat.saturate.analysis.oracle import RangeOracle
from eqsat.saturate.kernels import cost, passed_labels, weights
from eqsat.saturate.presumed import presuming_scope, tests_around
from eqsat.saturate.settings import Settings


def relax_kernel(kernel: Kernel, settings: Settings, machine: Machine | None = None) -> Kernel:
    """All values are rewritten at once, so that each has one form wherever it is used.

    On a `machine`, a product is not fused where a loop would wait for that.
    """
    return never_dearer(settings, lambda each: _relax(kernel, each, machine), lambda result: cost(result, settings))


def _relax(kernel: Kernel, settings: Settings, machine: Machine | None) -> Kernel:
    roots = list(dict.fromkeys(computed(kernel.body)))
    if settings.mode == "strict" or not any(value.args and value.type.is_float for value in postorder(roots)):
        return kernel
    fixed, products = critical(kernel, RangeOracle()), None
    carried = carried_products(kernel, machine, RangeOracle()) if machine else Carried()
    if allows(settings.mode, "contract") and not allows(settings.mode, "reassociate"):
        # The forms of approximate functions have bit casts, which no last bit upsets.
        fixed |= _behind_integers(kernel, ("cast",) if allows(settings.mode, "functions") else ("cast", "bitcast"))
        products = Products(kernel, fixed, weights(kernel), carried)
    while True:
        scope = presuming_scope(kernel, settings)
        scope.weights.update(weights(kernel))
        scope.equal = [] if kernel.lineage else None
        rounded = products.rounded if products else carried.waiting - carried.busy
        relaxed, kept = scope.relax(roots, fixed, rounded, tests_around(kernel, settings))
        if products is None or not _left_in_part(products, kept):
            break
        if settings.trace is not None:
            settings.trace.passes.pop()
    result = replace(with_results(kernel, dict(zip(roots, relaxed))), labels=passed_labels(kernel, scope))
    return prune(result).following(scope.equal or ())


def relax_value(value: Value, facts: Value, settings: Settings) -> Value:
    kernel = Kernel("", (), (Assume(facts), Store(Buffer("result", value.type, ()), (), value)))
    return computed(relax_kernel(kernel, settings).body)[0]


def _behind_integers(kernel: Kernel, conversions: tuple[str, ...]) -> set[Node]:
    """What reaches a conversion to an integer, where the last bit can make a difference of one."""

    def converts(value: Value) -> bool:
        source = value.args[0].type
        is_conversion = value.op in conversions and value.type.is_integer and (source.is_float or source is BOOL)
        if value.op in DECLARED and (meaning := DECLARED[value.op].meaning):
            return any(converts(inner) for inner in postorder([meaning]) if inner.args)
        return is_conversion or value.op in ("floor", "ceil", "trunc", "rint", "round")

    return influences(kernel, [value for value in postorder(computed(kernel.body)) if value.args and converts(value)])


def _left_in_part(products: Products, kept: set[Value]) -> bool:
    """Whether costs kept a product whose like was fused. If so, those are now marked as rounded too."""
    fusible = products.fusible()
    products.round_alike(kept.intersection(fusible))
    return any(product in products.rounded and product not in kept for product in fusible)
