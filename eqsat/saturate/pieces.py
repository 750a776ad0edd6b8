"""Large inputs are simplified in pieces, so that work grows linearly and every part gets a budget of its own."""

from collections.abc import Callable, Iterator, MutableMapping, Sequence

from eqsat.ir.values import Value, make, postorder, rebuild, var

Improve = Callable[[list[Value]], list[Value]]


def in_pieces(
    roots: Sequence[Value],
    cuts: Sequence[Value],
    weights: MutableMapping[Value, int],
    improve: Improve,
    equal: list[tuple[Value, Value]] | None = None,
) -> list[Value]:
    """Improve the roots and the `cuts` below them, each of which is a variable to its users. Operands come first.

    What `improve` adds to `equal` is about pieces, and is then restated for whole values.
    """
    if not cuts:
        return improve(list(roots))
    known = len(equal or ())
    names, pieces = cut_apart(roots, cuts)
    changes: dict[Value, int] = {}
    for value in pieces:
        changes[value] = max((changes[arg] for arg in value.args), default=weights.get(value, 1))
        if value in names:
            weights[names[value]] = changes[value]
    wanted = list(dict.fromkeys([*cuts, *roots]))
    improved = dict(zip(wanted, improve([pieces[value] for value in wanted])))
    done = {name: value for value, name in names.items()}  # stands in, should a piece come to use a later one
    for value in cuts:
        done[names[value]] = rebuild(improved[value], done)
    if equal is not None:
        before = {name: value for value, name in names.items()}
        equal[known:] = [(rebuild(old, before), rebuild(new, done)) for old, new in equal[known:]]
        equal += [(value, done[names[value]]) for value in cuts]
    return [done[names[root]] if root in names else rebuild(improved[root], done) for root in roots]


def cut_apart(roots: Sequence[Value], cuts: Sequence[Value]) -> tuple[dict[Value, Value], dict[Value, Value]]:
    """A variable for each cut, and every value as a piece that uses those, operands first."""
    names = {value: var(f"piece.{number}", value.type) for number, value in enumerate(cuts)}
    pieces: dict[Value, Value] = {}
    for value in postorder(roots):
        args = tuple(names.get(arg) or pieces[arg] for arg in value.args)
        pieces[value] = make(value.op, value.type, args) if args else value
    return names, pieces


def batches(roots: Sequence[Value], size: int) -> Iterator[list[Value]]:
    """The roots in order, as many at a time as have about `size` values below them."""
    batch: list[Value] = []
    seen: set[Value] = set()
    for root in roots:
        if len(seen) >= size:
            yield batch
            batch, seen = [], set()
        batch.append(root)
        seen.update(postorder([root], seen))
    if batch:
        yield batch
