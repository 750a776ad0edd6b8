"""From saturated classes to the cheapest values that can be found in them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from eqsat.ir.cost import CostTable, count_divisions
from eqsat.ir.declared import inlined
from eqsat.ir.types import BOOL, INDEX
from eqsat.ir.values import Value, apply, make, postorder, rebuild
from eqsat.saturate.effort import Effort
from eqsat.saturate.engine.classes import Classes
from eqsat.saturate.export import EGraphs
from eqsat.saturate.selection.builder import Builder
from eqsat.saturate.selection.choose import Choices
from eqsat.saturate.selection.overflow import Fitting
from eqsat.saturate.selection.prices import Prices
from eqsat.saturate.selection.search import cheapest_forms

_MOST_KNOWN = 300  # of the values computed earlier, the latest are offered for sums to build on


@dataclass(frozen=True)
class Outcome:
    results: Sequence[Value]  # what was written, unless they are better
    successors: Sequence[tuple[Value, Value]]  # what each written value that is still needed became
    before: int  # the cost
    after: int
    chosen: Mapping[Value, Value]  # for each root, before it is `lowered`


@dataclass(frozen=True)
class Extraction(Outcome):
    origins: Mapping[Value, Value]  # for the values in those, the one with equal operands that was written or built
    builder: Builder


def extract(
    written: Sequence[Value],
    costs: CostTable,
    effort: Effort,
    weights: Mapping[Value, int],
    available: Collection[Value],
    classes: Classes,
    egraphs: EGraphs | None = None,
) -> Extraction:
    terms = classes.terms
    fitting = Fitting(written, classes)
    prices = Prices(costs, weights, available if available else ())
    prices.add_all(written)
    builder = Builder(terms, prices, fitting.somewhere)
    known = [terms.read(value) for value in list(available)[-_MOST_KNOWN:] if value.type is INDEX]
    leaders = [classes.find(terms.read(value)) for value in written]
    found = cheapest_forms(builder, leaders, classes.relations(), known, effort, classes.journal)
    chosen, origins = dict(zip(written, found)), dict[Value, Value]()
    types = {value.type for value in postorder(found)}
    # The search has weighed all the forms of one `index` that it improved, and local search seldom adds anything.
    is_settled = len(found) == 1 and types == {INDEX} and prices.total(found) < prices.total(written)
    if (effort.thorough and not (is_settled and effort.extractor == "fast")) or types - {INDEX, BOOL}:
        chosen, origins = Choices(classes, builder, written, found).best(effort.extractor)

    if egraphs is not None:
        whole = Choices(classes, builder, written, found, whole=True)
        egraphs.add(whole.graph, whole.values)

    done: dict[Value, Value] = {}
    old = [rebuild(value, done, lowered) for value in written]
    new = [rebuild(chosen[value], done, lowered) for value in written]
    successors = [(value, done[its]) for value, its in chosen.items() if its in done]
    prices.add_all(old + new)
    before, after = prices.total(old), prices.total(new)
    if after > before or count_divisions(new) > count_divisions(map(inlined, old)) or not fitting.throughout(new):
        new, after, chosen = old, before, dict(zip(written, written))
    return Extraction(new, successors, before, after, chosen, origins, builder)


def lowered(value: Value) -> Value:
    """Operations that exist only during saturation, as those of the language."""
    if value.op == "offset":
        row, width, column = value.args
        return apply("add", apply("mul", row, width), column)
    return make("fma", value.type, value.args) if value.op == "fused" else value
