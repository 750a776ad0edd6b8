"""Users' costs: a TOML file or a mapping, whose keys replace those of a target's table."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from eqsat.ir.cost import MOST_PRICE, CostTable
from eqsat.ir.ops import INTERNAL, OPS
from eqsat.lang.source import Source
from eqsat.lang.toml import Kind, Table, read_table

_GROUP = Kind(Annotated[int, Meta(ge=1, le=MOST_PRICE)], f"a whole number from 1 to {MOST_PRICE}")
_SINGLE = Kind(Annotated[int, Meta(ge=0, le=MOST_PRICE)], f"a whole number from 0 to {MOST_PRICE}")
_GROUPS = ("basic", "multiply", "divide_by_constant", "divide", "remainder")
_ON_FLOATS = [name for name, op in OPS.items() if "float" in op.accepts and name not in INTERNAL]
_ON_INTEGERS = [name for name, op in OPS.items() if "signed" in op.accepts and name not in INTERNAL]


def load_costs(given: Path | Mapping[str, Any], base: CostTable, declared: Collection[str] = ()) -> CostTable:
    if isinstance(given, Path):
        return costs_of(read_table(given), base, declared)
    return costs_of(Table(Source("", "costs"), {str(key): price for key, price in given.items()}), base, declared)


def costs_of(table: Table, base: CostTable, declared: Collection[str] = ()) -> CostTable:
    for name in table.entries:
        if name in _ON_FLOATS and name not in (*_ON_INTEGERS, *_GROUPS, *declared):
            raise table.error(name, f"{name} is an operation on floats: put it in the table named floats")
    table.allowing([*_GROUPS, "floats", *_ON_INTEGERS, *declared])
    floats = table.table("floats").allowing(["basic", "library", *_ON_FLOATS])
    groups: dict[str, Any] = {name: table.get(name, _GROUP) for name in table.entries if name in _GROUPS}
    integers = {name: table.get(name, _SINGLE) for name in table.entries if name in _ON_INTEGERS}
    prices = {name: floats.get(name, _SINGLE if name in OPS else _GROUP) for name in floats.entries}
    own = {name: table.get(name, _SINGLE) for name in table.entries if name in declared and name not in _GROUPS}
    return replace(
        base,
        **groups,
        declared={**base.declared, **own},
        integers={**base.integers, **integers},
        floats={**base.floats, **prices},
    )
