"""A kernel from stage to stage, in which each loop has one name, and each name one loop.

The passes number their variables afresh each time, and give the pieces of a loop one name. To learn which loop became
which, a pass is run again on a copy of its input in which the line of every loop has a tag.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, product
from string import ascii_lowercase
from typing import NamedTuple

from eqsat.ir.kernel import Access, Block, Effect, For, Kernel, Load, declared, map_values, name_of
from eqsat.ir.source import Place
from eqsat.ir.values import Value, conjuncts, postorder, rebuild, var
from eqsat.loops.nests import loops_in
from eqsat.saturate.selection.extraction import lowered
from eqsat.saturate.trace import Move, Pass


class Statement(NamedTuple):
    effect: Effect
    loops: tuple[str, ...]  # around it, outermost first
    known: frozenset[Value]  # from the loops and branches around it, and from its own guard
    near: Place | None  # its own place, or else the last one before it: an assignment to a variable has none


@dataclass(frozen=True, eq=False)
class Version:
    stage: str  # that made it
    kernel: Kernel
    names: Mapping[Value, str]  # of its loops' variables
    notes: Sequence[str] = ()
    passes: Sequence[Pass] = ()  # over the version before

    def named(self, wanted: Callable[[For], bool] = lambda _: True) -> Kernel:
        """The kernel with those names for its loops, and for nothing else."""
        counters = [loop.variable for loop in loops_in(self.kernel.body) if wanted(loop)]
        done = {each: var(self.names[each] + each.data.removeprefix(name_of(each)), each.type) for each in counters}
        body = map_values(self.kernel.body, lambda value: rebuild(value, done))
        body = _each_loop(body, lambda loop: replace(loop, variable=rebuild(loop.variable, done)))
        taken = set(self.names.values())
        labels = {rebuild(value, done): label for value, label in self.kernel.labels.items() if label not in taken}
        return replace(self.kernel, body=body, labels=labels, lineage=None)

    def statements(self, its_pass: Pass, roots: Iterable[Value]) -> list[Statement]:
        """Those that the pass simplified these roots for. Others may have the same value under other conditions."""
        holding, found = set(conjuncts(its_pass.condition)), {}
        for root in roots:
            users = self._users.get(rebuild(root, {}, lowered), [])
            if its_pass.exact and (within := [each for each in users if each.known <= holding]):
                most = max(len(each.known) for each in within)
                users = [each for each in within if len(each.known) == most]
            found.update({id(each.effect): each for each in users})
        return list(found.values())

    @cached_property
    def _users(self) -> Mapping[Value, list[Statement]]:
        users = defaultdict(list)
        for statement in self._statements(self.kernel.body, (), frozenset(), None):
            effect = statement.effect
            for value in {*effect.operands, *([effect.offset] if isinstance(effect, Access) else [])}:
                if isinstance(effect, Load) and value is not effect.guard:
                    users[value].append(statement._replace(known=statement.known.union(conjuncts(effect.guard))))
                else:
                    users[value].append(statement)
        return users

    def _statements(
        self, block: Block, loops: tuple[str, ...], known: frozenset[Value], near: Place | None
    ) -> Iterator[Statement]:
        for effect in block:
            near = effect.place if effect.place and effect.place.line else near
            yield Statement(effect, loops, known, near)
            inside = (*loops, self.names[effect.variable]) if isinstance(effect, For) else loops
            for arm, condition in effect.arms:
                yield from self._statements(arm, inside, known.union(conjuncts(condition)), near)


def versions(kernel: Kernel, moves: Sequence[Move]) -> list[Version]:
    """The kernel, and what each move made of it, less the moves that did nothing."""
    namer = _Namer(kernel)
    found = [Version("as read", kernel, namer.named(kernel, {}, written=True))]
    if moves and moves[0].before != kernel:
        found.append(Version("declarations", moves[0].before, namer.named(moves[0].before, found[0].names)))
    for move in moves:
        names, notes = found[-1].names, move.notes
        if not move.passes and (move.after != move.before or notes):
            names, notes = _followed(move, names)
        elif not move.passes:
            continue
        found.append(Version(move.stage, move.after, namer.named(move.after, names), notes, move.passes))
    return found


class _Namer:
    """Only a loop that the user wrote goes by a bare name. Letters follow the others', since values get numbers."""

    def __init__(self, kernel: Kernel) -> None:
        self.taken = set(map(name_of, kernel.params))

    def named(self, kernel: Kernel, kept: Mapping[Value, str], written: bool = False) -> dict[Value, str]:
        self.taken.update(map(name_of, declared(kernel.body)))
        counters = [loop.variable for loop in loops_in(kernel.body)]
        return {each: kept.get(each) or self._new(name_of(each), written) for each in counters}

    def _new(self, stem: str, bare: bool) -> str:
        suffixes = ("".join(letters) for size in count(1) for letters in product(ascii_lowercase, repeat=size))
        name = stem if bare else f"{stem}_{next(suffixes)}"
        while name in self.taken:
            name = f"{stem}_{next(suffixes)}"
        self.taken.add(name)
        return name


class _TaggedLine(int):
    """Passes hand a loop's line on to what they make of it, and cite it in notes. They see no difference in this."""

    tag: int

    def __format__(self, _: str) -> str:
        return f"{int(self)}#{self.tag}"


def _followed(move: Move, names: Mapping[Value, str]) -> tuple[dict[Value, str], Sequence[str]]:
    """The names of the loops that outlast a move, and its notes in those names."""
    tags = count(1)

    def tagged(loop: For) -> For:
        if loop.place is None:
            return loop
        line = _TaggedLine(loop.place.line)
        line.tag = next(tags)
        return replace(loop, place=replace(loop.place, line=line))

    body = _each_loop(move.before.body, tagged)
    after, notes = move.again(replace(move.before, body=body))
    forebears, heirs = defaultdict(list), defaultdict(list)
    for loop in loops_in(body):
        forebears[_family(loop)].append(loop)
    for twin, loop in zip(loops_in(after.body), loops_in(move.after.body), strict=True):
        heirs[_family(twin)].append(loop)
    kept = {}
    for family, olds in forebears.items():
        # Of several, the first whole copy is the loop itself. A piece never is.
        is_alone = len(olds) == len(heirs[family]) == 1
        for old in olds:
            same = (new for new in heirs[family] if new.variable not in kept and _range(new) == _range(old))
            if heir := heirs[family][0] if is_alone else next(same, None):
                kept[heir.variable] = names[old.variable]

    def cited(found: re.Match[str]) -> str:
        tag, stem = int(found["tag"]) if found["tag"] else None, found["stem"]
        meant = forebears[tag, stem] or [each for each in loops_in(body) if name_of(each.variable) == stem and not tag]
        return f"{': ' if tag else ''}loop {names[meant[0].variable] if len(meant) == 1 else stem}"

    return kept, [re.sub(r"(#(?P<tag>\d+): )?\bloop (?P<stem>\w+)", cited, note) for note in notes]


def _family(loop: For) -> tuple[int | None, str]:
    line = loop.place and loop.place.line
    return line.tag if isinstance(line, _TaggedLine) else None, name_of(loop.variable)


def _each_loop(block: Block, change: Callable[[For], For]) -> Block:
    effects = (effect.map_blocks(lambda inner: _each_loop(inner, change)) for effect in block)
    return tuple(change(effect) if isinstance(effect, For) else effect for effect in effects)


def _range(loop: For) -> tuple[object, ...]:
    """What stays the same when variables are numbered afresh."""
    values = postorder([loop.start, loop.stop])
    return loop.step, *((each.op, name_of(each) if each.op == "var" else each.data) for each in values)
