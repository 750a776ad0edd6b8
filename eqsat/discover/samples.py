"""Seeded values for a grammar's names, at which its guards hold."""

from collections import Counter

import numpy as np

from eqsat.discover.grammar import Grammar
from eqsat.ir.evaluate import Array, compute
from eqsat.ir.samples import draw
from eqsat.ir.source import InputError
from eqsat.ir.types import INDEX
from eqsat.ir.values import Value, all_of, const, rebuild, variables
from eqsat.rules.syntax import matches_constants

COUNT = 512
_DRAWN = 1 << 16
_EXAMPLES = 3

Points = dict[Value, Array]


def sample(grammar: Grammar, seed: int) -> Points:
    random = np.random.default_rng(seed)
    # An `index` stays small, since it is exact and its samples must not wrap.
    bounds = {INDEX: (-1000, 1000)}
    drawn = {name: draw(random, name.type, _DRAWN, *bounds.get(name.type, ())) for name in grammar.names}
    held = np.flatnonzero(np.broadcast_to(compute(all_of(grammar.guards), dict(drawn)), _DRAWN))
    if not len(held):
        raise InputError(f"--when holds at none of {_DRAWN:,} samples: give a condition that small numbers can meet")
    # Small constants meet a guard most often, so each choice of them gets a turn before any gets another.
    constants = [drawn[name] for name in variables(*grammar.guards) if matches_constants(name)]
    turns = Counter[tuple[float, ...]]()

    def turn(at: int) -> int:
        turns[key := tuple(numbers[at] for numbers in constants)] += 1
        return turns[key]

    chosen = np.resize(sorted(random.permutation(held)[: 16 * COUNT].tolist(), key=turn), COUNT)
    return {name: numbers[chosen] for name, numbers in drawn.items()}


def folded(root: Value) -> Value:
    """With a number for each operation on numbers."""

    def fold(value: Value) -> Value:
        is_constant = value.args and all(arg.op == "const" for arg in value.args)
        return const(compute(value, {}).item(), value.type) if is_constant else value

    return rebuild(root, {}, fold)


def ordinary_constants(points: Points) -> list[dict[Value, Value]]:
    """A few choices of numbers for the upper-case names, with as little that is special about them as can be."""
    names = [name for name in points if matches_constants(name)]
    choices = dict.fromkeys(tuple(points[name][at].item() for name in names) for at in range(COUNT))

    def oddities(numbers: tuple[float, ...]) -> int:
        special = sum(not 2 < abs(number) < 100 or abs(number) in (4, 8, 16, 32, 64) for number in numbers)
        return special + len(numbers) - len(set(numbers))

    chosen = sorted(choices, key=oddities)[:_EXAMPLES]
    return [{name: const(number, name.type) for name, number in zip(names, each)} for each in chosen]
