"""Users' cost tables: a TOML file whose keys replace those of a target's table."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta

from eqsat.ir.cost import CostTable
from eqsat.ir.ops import INTERNAL, LIBRARY, OPS
from eqsat.lang.toml import Kind, read_table

# The search gives each unit of cost a bit of a mask, so prices must stay small.
_PRICE = Kind(Annotated[int, Meta(ge=1, le=1000)], "a whole number from 1 to 1000")
_FLOAT_KEYS = sorted(
    {"basic", "library", *(name for name, op in OPS.items() if "float" in op.accepts)} - {*INTERNAL, *LIBRARY}
)


def load_costs(path: Path, base: CostTable) -> CostTable:
    file = read_table(path).allowing([field.name for field in fields(CostTable)])
    floats = file.table("floats")
    for name in floats.entries:
        if name in LIBRARY:
            raise floats.error(name, f"{name} has no price of its own: set library, for the whole math library")
    prices = {name: floats.get(name, _PRICE) for name in floats.allowing(_FLOAT_KEYS).entries}
    changes: dict[str, Any] = {name: file.get(name, _PRICE) for name in file.entries if name != "floats"}
    return replace(base, **changes, floats={**base.floats, **prices})
