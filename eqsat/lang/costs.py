"""Users' cost tables: a TOML file whose keys replace those of a target's table."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import msgspec

from eqsat.ir.cost import CostTable
from eqsat.ir.ops import INTERNAL, LIBRARY, OPS
from eqsat.ir.source import InputError, Place
from eqsat.lang.expression import suggestion
from eqsat.lang.source import read_text

Price = Annotated[int, msgspec.Meta(ge=1, le=1000)]
_FLOAT_KEYS = sorted(
    {"basic", "library", *(name for name, op in OPS.items() if "float" in op.accepts)} - {*INTERNAL, *LIBRARY}
)


class _File(msgspec.Struct, forbid_unknown_fields=True):
    basic: Price | None = None
    multiply: Price | None = None
    divide_by_constant: Price | None = None
    divide: Price | None = None
    remainder: Price | None = None
    floats: dict[str, Price] = {}


def load_costs(path: Path, base: CostTable) -> CostTable:
    try:
        given = msgspec.toml.decode(read_text(path), type=_File)
    except msgspec.DecodeError as error:
        raise InputError(str(error), Place(str(path))) from None
    for name in given.floats:
        if name not in _FLOAT_KEYS:
            advice = suggestion(name, _FLOAT_KEYS) or f": use {', '.join(_FLOAT_KEYS)}"
            raise InputError(f"floats.{name} is not a cost{advice}", Place(str(path)))
    changes = {name: price for name, price in msgspec.structs.asdict(given).items() if price is not None}
    return replace(base, **changes | {"floats": {**base.floats, **given.floats}})
