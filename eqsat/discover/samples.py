"""Seeded values for a grammar's names, at which its guards hold."""

import numpy as np

from eqsat.discover.grammar import Grammar
from eqsat.ir.evaluate import Array, compute, dtype
from eqsat.ir.source import InputError
from eqsat.ir.types import BOOL, INDEX, Type
from eqsat.ir.values import Value, all_of, const
from eqsat.rules.prover.sampling import edge_values
from eqsat.rules.syntax import matches_constants

COUNT = 512
_DRAWN = 1 << 16
_EXAMPLES = 3

Points = dict[Value, Array]


def sample(grammar: Grammar, seed: int) -> Points:
    random = np.random.default_rng(seed)
    kinds = random.integers(0, 4, _DRAWN)  # the same for each name, so that tiny ones are often equal
    drawn = {name: _draw(random, name.type, kinds) for name in grammar.names}
    held = np.flatnonzero(np.broadcast_to(compute(all_of(grammar.guards), dict(drawn)), _DRAWN))
    if not len(held):
        raise InputError(f"--when holds at none of {_DRAWN:,} samples: give a condition that small numbers can meet")
    return {name: numbers[np.resize(held, COUNT)] for name, numbers in drawn.items()}


def _draw(random: np.random.Generator, type_: Type, kinds: Array) -> Array:
    """An `index` stays small, since it is exact and its samples must not wrap."""
    if type_ is BOOL:
        return random.random(_DRAWN) < 0.5
    tiny, small, middling, large = (random.integers(-most, most + 1, _DRAWN) for most in (2, 9, 100, 1000))
    edges = large if type_ is INDEX else random.choice(edge_values(type_), _DRAWN)
    choices = tiny, small, middling / 7 if type_.is_float else middling, edges
    return np.array([each.astype(dtype(type_)) for each in choices])[kinds, np.arange(_DRAWN)]


def ordinary_constants(points: Points) -> list[dict[Value, Value]]:
    """A few choices of numbers for the upper-case names, with as little that is special about them as can be."""
    names = [name for name in points if matches_constants(name)]
    choices = dict.fromkeys(tuple(points[name][at].item() for name in names) for at in range(COUNT))

    def oddities(numbers: tuple[float, ...]) -> int:
        special = sum(not 2 < abs(number) < 100 or abs(number) in (4, 8, 16, 32, 64) for number in numbers)
        return special + len(numbers) - len(set(numbers))

    chosen = sorted(choices, key=oddities)[:_EXAMPLES]
    return [{name: const(number, name.type) for name, number in zip(names, each)} for each in chosen]
