"""A snapshot of a live egglog `EGraph`. egglog has no public way to serialize one, so its internals are used here."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from eqsat.extract.graph import ExtractionError
from eqsat.extract.serialized import EGraph, parse

_COST_TABLE = "cost_table_"


def snapshot(source: Any, roots: Sequence[object]) -> tuple[EGraph, list[str]]:
    """The e-graph with the costs that egglog's own extractor would use, and a name for each root."""
    import egglog

    expressions = [root for root in roots if not isinstance(root, str)]
    if isinstance(source, egglog.bindings.EGraph) and not expressions:
        return _as_egglog_prices_it(parse(source.serialize([]).to_json()), set(), {}), list(map(str, roots))
    if not isinstance(source, egglog.EGraph):
        raise ExtractionError(f"expected a path, a dict or an egglog EGraph, not {type(source).__name__}")
    state, lowered = source._state, []
    for expression in expressions:
        if not isinstance(expression, egglog.runtime.RuntimeExpr):
            raise ExtractionError(f"the root {expression!r} is neither a name nor an egglog expression")
        source._add_decls(expression)
        lowered.append(state.typed_expr_to_egg(expression.__egg_typed_expr__))
    for expression in lowered:
        source._egraph.eval_expr(expression)  # adds it if it is new, which `serialize` would do too late
    egraph = parse(source._egraph.serialize(lowered).to_json())
    found = iter(egraph.root_eclasses)
    names = [root if isinstance(root, str) else next(found) for root in roots]
    return _as_egglog_prices_it(egraph, _unextractable(source, egraph), state.op_mapping()), names


def _unextractable(source: Any, egraph: EGraph) -> set[str]:
    tables = {node.op for name, node in egraph.nodes.items() if not _is_primitive(name)}
    return {
        table
        for reference, (table, _) in source._state.callable_ref_to_egg_fn.items()
        if table in tables and getattr(source.__egg_decls__.get_callable_decl(reference), "unextractable", False)
    }


def _as_egglog_prices_it(egraph: EGraph, unextractable: set[str], spelling: dict[str, str]) -> EGraph:
    """Applies `set_cost` and `unextractable`, which the serializer leaves out, and bars the rows of functions."""
    nodes = egraph.nodes
    literals = {node.eclass: node.op for name, node in nodes.items() if _is_primitive(name)}
    calls = {name: (node.op, *(nodes[child].eclass for child in node.children)) for name, node in nodes.items()}
    set_costs = {
        (table.removeprefix(_COST_TABLE), *arguments): float(literals[nodes[name].eclass])
        for name, (table, *arguments) in calls.items()
        if table.startswith(_COST_TABLE)
    }
    priced = {}
    for name, node in nodes.items():
        barred = node.op in unextractable or (node.eclass in literals and not _is_primitive(name))
        cost = None if barred else set_costs.get(calls[name], node.cost)
        priced[name] = replace(node, op=spelling.get(node.op, node.op), cost=cost)
    return replace(egraph, nodes=priced)


def _is_primitive(name: str) -> bool:
    return name.startswith("primitive-")
