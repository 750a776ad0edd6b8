"""Random rows of an expression file."""

import re
from random import Random
from typing import Any

from eqsat.fuzz.generate_inputs import random_points
from eqsat.fuzz.generate_terms import Terms
from eqsat.ir.types import BOOL, INDEX, TYPES, Type

_ASSUMPTIONS = ["{0} < {1}", "{0} <= {1}", "0 <= {0} < {1}", "{0} % 4 == 0", "{0} >= 1", "{0} + {1} < 64", "{0} != 0"]
_ASSUMPTIONS += ["{0} % {1} == 0", "{0} & 5 == 4", "{0} | {1} < 8", "{0} < min({1}, 9)", "max({0} + 3, {1}) <= 8"]


def random_expression(rng: Random, *, library: bool = True) -> dict[str, Any]:
    """A row with `vars`, `expr` and perhaps `assume`, valid at some points. `library` allows `exp` and its kin."""
    while True:
        row = _row(rng, library)
        points = random_points(row, rng, 64)
        if points and len(next(iter(points.values()))) >= 4:
            return row


def _row(rng: Random, library: bool) -> dict[str, Any]:
    everything = list(TYPES.values())
    main = INDEX if rng.random() < 0.4 else rng.choice(everything)
    types = [main, main, *(rng.choice(everything) if rng.random() < 0.25 else main for _ in range(rng.randint(0, 2)))]
    names = dict(zip("abcd", types))

    def leaf(type_: Type) -> str | None:
        return rng.choice([name for name in names if names[name] is type_] or [None])

    terms = Terms(rng, types, leaf, library)
    row = {"expr": terms.term(rng.choices([main, BOOL, rng.choice(everything)], [6, 3, 1])[0], rng.randint(1, 3))}
    if rng.random() < 0.3:
        simple = main.is_integer and rng.random() < 0.7
        row["assume"] = rng.choice(_ASSUMPTIONS).format(*rng.sample("ab", 2)) if simple else terms.term(BOOL, 1)
    used = re.findall(r"\w+", " ".join(row.values()))
    declared = {name: _bounds(rng) if type_ is INDEX else type_.name for name, type_ in names.items() if name in used}
    return {"vars": declared, **row}


def _bounds(rng: Random) -> list[int | None] | None:
    size = rng.choice([1, 2, 3, 4, 7, 8, 12, 16, 63, 64, 256, 1000, 1 << 20, 1 << 31])
    low = rng.choice([0, 0, 0, 0, 1, -1, 5, -size, -size // 2])
    options: list[list[int | None] | None] = [[low, low + size - 1], [low, None], [None, size], None]
    return rng.choices(options, [14, 3, 1, 2])[0]
