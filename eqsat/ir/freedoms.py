"""What a float mode lets change. A mode is `strict`, `fast`, or freedoms with commas between them."""

import re
from functools import cache
from typing import Literal, get_args

from eqsat.ir.source import InputError

Freedom = Literal["contract", "reassociate", "reciprocal", "functions", "finite", "zeros"]
FREEDOMS: tuple[Freedom, ...] = get_args(Freedom)
MODE_PATTERN = r"\A(strict|fast|({0})(, ?({0}))*)\Z".format("|".join(FREEDOMS))
MODE_FORMS = f"one of strict, contract, fast, or some of {','.join(FREEDOMS)}"


def allows(mode: str, *needed: Freedom) -> bool:
    return _freedoms(mode).issuperset(needed)


def includes(mode: str, other: str) -> bool:
    """Whether a mode allows all that the other does."""
    return _freedoms(mode) >= _freedoms(other)


def check_mode(mode: object) -> None:
    if not (isinstance(mode, str) and re.match(MODE_PATTERN, mode)):
        raise InputError(f"float must be {MODE_FORMS}, not {mode!r}")


@cache
def _freedoms(mode: str) -> frozenset[Freedom]:
    check_mode(mode)
    return frozenset(each for each in FREEDOMS if mode == "fast" or each in re.split(", ?", mode))
