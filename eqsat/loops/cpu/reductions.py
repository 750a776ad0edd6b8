"""Takes a reduction out of a box, into a nest of its own that leaves its results in a scratch array."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from eqsat.ir.kernel import (
    Access,
    Block,
    Buffer,
    Declare,
    Effect,
    For,
    If,
    Load,
    Store,
    all_operands,
    map_accesses,
    name_of,
    read,
    walk,
    written,
)
from eqsat.ir.values import Value, all_of, conjuncts, postorder
from eqsat.loops.cpu.boxes import Box, scratch
from eqsat.loops.nests import defined, is_counted, is_independent, loops_in, uses
from eqsat.loops.site import Site


@dataclass(frozen=True)
class Reduction:
    """`block` ends in the loop, and has all that the loop needs. It changes nothing but variables of its own."""

    box: Box
    loop: For
    block: Block
    totals: list[Buffer]

    def arrays(self, elements: int, site: Site) -> list[Buffer]:
        return [scratch(f"{name_of(each)}_all", each.type, elements, site) for each in self.totals]

    def into(self, arrays: list[Buffer], offset: Value, site: Site) -> Block:
        loads = [Load(site.fresh(name_of(each), each.type), each, ()) for each in self.totals]
        return (*self.block, *loads, *(Store(array, (offset,), load.result) for array, load in zip(arrays, loads)))

    def rest(self, arrays: list[Buffer], offset: Value) -> Block:
        """The box's body without the loop. What follows that uses the arrays in place of the variables."""
        position = next(at for at, each in enumerate(self.box.body) if each is self.loop)
        homes = dict(zip(self.totals, arrays))

        def moved(access: Access) -> Access:
            return (
                replace(access, buffer=homes[access.buffer], subscripts=(offset,)) if access.buffer in homes else access
            )

        return self.box.body[:position] + map_accesses(self.box.body[position + 1 :], moved)


def reductions_in(box: Box) -> Iterator[Reduction]:
    changed = written(box.body)
    for position, loop in enumerate(box.body):
        if isinstance(loop, For) and not is_independent(loop) and all(map(is_counted, loops_in((loop,)))):
            block = _needed(box.body[:position], loop)
            own = [each.buffer for each in walk(block) if isinstance(each, Declare)]
            is_plain = all(isinstance(each, Declare | Load | Store | For) for each in walk(block))
            is_alone = changed & (read(block) | written(block)) <= set(own) and not loops_in(block[:-1])
            totals = [each.buffer for each in block if isinstance(each, Declare) and each.buffer in written(loop.body)]
            is_set = set(totals) <= written(block[:-1])
            if is_plain and is_alone and is_set and totals and not any(each.shape for each in own):
                yield Reduction(box, loop, block, totals)


def _needed(before: Block, loop: For) -> Block:
    block: list[Effect] = [loop]
    for effect in reversed(before):
        kept = tuple(block)
        buffers = {effect.buffer} if isinstance(effect, Declare) else written((effect,))
        if buffers & (read(kept) | written(kept)) or set(effect.results) & set(postorder(all_operands(kept))):
            block.insert(0, effect)
    return tuple(block)


def only_where_used(block: Block, varying: set[Value]) -> Block:
    """A reduction whose result is masked runs only where the mask holds, if all lanes agree on that."""
    result = []
    for position, effect in enumerate(block):
        effect = effect.map_blocks(lambda inner: only_where_used(inner, varying))
        before, after = block[:position], block[position + 1 :]
        totals = written((effect,))
        own = {each.buffer for each in before if isinstance(each, Declare) and not each.buffer.shape}
        if isinstance(effect, For) and totals <= own & {each.buffer for each in before if isinstance(each, Store)}:
            loads = [each for each in after if isinstance(each, Load) and each.buffer in totals]
            if totals.isdisjoint(read(tuple(each for each in after if each not in loads))):
                tests = _needed_under(all_operands(after), {each.result for each in loads})
                known = [test for test in tests if not uses([test], varying | defined(block))]
                effect = If(all_of(known), (effect,)) if known else effect
        result.append(effect)
    return tuple(result)


def _needed_under(roots: list[Value], results: set[Value]) -> list[Value]:
    """The conditions that hold wherever one of the results is used."""
    under: dict[Value, list[Value]] = {}

    def use(value: Value, tests: list[Value]) -> None:
        under[value] = [test for test in under.get(value, tests) if test in tests]

    for root in roots:
        use(root, [])
    for value in reversed(postorder(roots)):
        for position, arg in enumerate(value.args):
            is_arm = value.op == "select" and position == 1
            use(arg, under[value] + conjuncts(value.args[0]) if is_arm else under[value])
    first, *others = [tests for value, tests in under.items() if value in results] or [[]]
    return [test for test in first if all(test in tests for tests in others)]
