"""The test that runs before a kernel: that its inputs are as it counts on, and that nothing written overlaps."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import combinations, permutations

from eqsat.c.arithmetic import either
from eqsat.c.bounds import Bounds, Spot
from eqsat.c.buffers import Layout
from eqsat.c.entry import FAR, Entry
from eqsat.c.storage import Register, Storage
from eqsat.c.syntax import Unreadable, size_of
from eqsat.ir.kernel import Access, Block, Buffer, Declare, Effect, If, Load, Store, While, all_operands, read
from eqsat.ir.polynomials import Polynomial, nonnegative
from eqsat.ir.prune import pruned
from eqsat.ir.types import BOOL, F64, INDEX, Type
from eqsat.ir.values import TRUE, ZERO, Value, all_of, apply, const, convert, postorder, var, variables


@dataclass(frozen=True, eq=False)
class _Object:
    """Memory that the code touches: a buffer, or a variable or field that a pointer might lead to."""

    register: Register
    type: Type
    is_written: bool
    layout: Layout | None = None

    @property
    def name(self) -> str | None:
        return self.layout.base.name if self.layout else self.register.text

    @property
    def is_named(self) -> bool:
        return self.layout is None or self.layout.base.kind == "array"


class Tester:
    def __init__(self, storage: Storage, entry: Entry, body: Block) -> None:
        """`body` has flat offsets."""
        self.storage, self.entry, self.body = storage, entry, body
        self.verdict = Buffer(storage.name("", wanted="is safe"), BOOL, (const(1),))
        self._ends: dict[_Object, Bounds] = {}
        self._first: list[Effect] = []  # what stands before the walk that finds data-dependent ends,
        self._during: dict[int, list[Effect]] = defaultdict(list)  # before each effect of it,
        self._last: list[Effect] = []  # and after it
        self._walked: Access | None = None

    def test(self, layouts: list[Layout], shared: dict[Register, bool], conditions: list[Value]) -> Block:
        """Sets `verdict` if all is well. `shared` says of each register whether it is written."""
        objects = [_Object(each.base.register, each.flat.type, each.is_written, each) for each in layouts]
        objects += [
            _Object(each, each.type if isinstance(each.type, Type) else INDEX, is_written)
            for each, is_written in shared.items()
        ]
        apart = {pair: self._apart(*pair) for pair in combinations(objects, 2) if self._may_overlap(*pair)}
        conditions = [*self.entry.tested, *conditions]
        if not apart and not conditions:
            return ()
        sound = self.sound(conditions, [end.value for each in self._ends.values() for end in each])
        late = {pair: apart.pop(pair) for pair in list(apart) if not all(map(self._fixed_ends, pair))}
        early = all_of([sound, *apart.values()])
        if self._walked is None:
            return (Store(self.verdict, (ZERO,), early),)
        verdict = Store(self.verdict, (ZERO,), all_of(late.values()))
        walk = pruned((*self._first, *self._copy(self.body), *self._last, verdict))
        changing = [each for each in objects if each.is_written and each.layout and each.layout.flat in read(walk)]
        # Until the walk has ended, these pairs may overlap, and then it would go where the code does not.
        guides = self._guides(walk, objects)
        changing += [b for pair in late for a, b in permutations(pair) if a in guides and b.is_written]
        if changing:
            cause = f"where this reaches may depend on what the code writes to {changing[0].name}"
            raise Unreadable(f"{cause}, so overlap cannot be tested: `restrict` would rule it out", self._walked.place)
        return (If(early, walk),)

    def _guides(self, walk: Block, objects: list[_Object]) -> list[_Object]:
        """Those whose contents decide what the walk loads, or when one of its `while` loops ends."""

        def marked(block: Block) -> Block:
            effects: list[Effect] = []
            for effect in block:
                if isinstance(effect, Load) and effect.buffer.space == "param":
                    effects.append(Store(self.verdict, effect.subscripts, effect.guard))
                effect = effect.map_blocks(marked)
                if isinstance(effect, While):
                    effect = replace(effect, head=(*effect.head, Store(self.verdict, (ZERO,), TRUE)))
                effects.append(effect)
            return tuple(effects)

        deciding = pruned(marked(walk[:-1]))
        names = [*(each.data for each in variables(*all_operands(deciding))), *(each.name for each in read(walk))]
        sources = [register for name in names for register in self.storage.sources.get(name, ())]
        registers = {each for register in sources for each in (*register.through, register)}
        loaded = read(deciding)
        return [each for each in objects if (each.layout.flat in loaded if each.layout else each.register in registers)]

    def _may_overlap(self, a: _Object, b: _Object) -> bool:
        if not (a.is_written or b.is_written):
            return False
        if a.layout and b.layout and a.layout.base is b.layout.base:
            if a.layout.base.is_punned:
                cause = f"{a.layout.base.name} is used as both {a.type} and {b.type}"
                raise Unreadable(cause, a.layout.accesses[0][0].place)
            return False  # they are different fields
        if a.is_named and b.is_named and a.register.through == b.register.through:
            return a.register.in_union and b.register.in_union
        # What C promises is tested too where that is cheap, since not all programs keep the promise.
        return all(map(self._fixed_ends, (a, b))) or not (self._is_promised(a, b) or self._is_promised(b, a))

    def _is_promised(self, a: _Object, b: _Object) -> bool:
        """Whether `restrict`, or the types, say that the two do not overlap."""
        is_raw = any(
            each.type.bits == 8 or each.register.in_union or (each.layout and each.layout.base.is_punned)
            for each in (a, b)
        )
        if not is_raw and (a.type.is_float, a.type.bits) != (b.type.is_float, b.type.bits):
            return True
        pointer, other = a.register.variable, b.register.variable
        if a.is_named or not pointer.is_restrict or a.register.through or b.register.through:
            return False
        as_passed = all(
            each.storage == "parameter" and each not in self.storage.function.changed for each in (pointer, other)
        )
        is_row = any(table.rows.register in (a.register, b.register) for table in self.storage.tables.values())
        return (as_passed or b.is_named) and not is_row

    def _fixed_ends(self, each: _Object) -> Bounds | None:
        """The first element and the last."""
        if each.layout is None:
            return Polynomial(), Polynomial()
        length = each.layout.base.length
        return each.layout.reach or ((Polynomial(), Polynomial.of(length - 1)) if length else None)

    def _apart(self, a: _Object, b: _Object) -> Value:
        (a_first, a_end), (b_first, b_end) = self._bytes(a), self._bytes(b)
        return either(nonnegative(b_first - a_end), nonnegative(a_first - b_end))

    def _bytes(self, each: _Object) -> Bounds:
        if each not in self._ends:
            first, last = self._fixed_ends(each) or self._walk(each)
            text = f"(__INTPTR_TYPE__){'&' if each.layout is None else ''}{each.register.text}"
            start = Polynomial.of(
                self.storage.input(text, INDEX, each.register, wanted=f"{each.register.text} address")
            )
            self._ends[each] = start + first * size_of(each.type), start + (last + 1) * size_of(each.type)
        return self._ends[each]

    def _walk(self, each: _Object) -> Bounds:
        """Where offsets depend on data, the test goes through as many of the loops as it must to find their ends."""
        assert each.layout
        unique, ends = self.storage.flow.builder.unique, []
        for op, start in (("min", FAR), ("max", -FAR)):
            home, found = Buffer(unique(op), INDEX, (), "variable"), var(unique(op))
            self._first += Declare(home), Store(home, (), const(start))
            self._last.append(Load(found, home, ()))
            ends.append(Polynomial.of(found))
            for access, spot in each.layout.accesses:
                before, end = _outermost(access, spot, is_top=op == "max")
                so_far = var(unique(op))
                value = apply(op, so_far, end)
                if before is access and isinstance(access, Load) and access.guard is not TRUE:
                    value = apply("select", access.guard, value, so_far)
                self._during[id(before)] += Load(so_far, home, ()), Store(home, (), value)
                self._walked = self._walked or access
        return ends[0], ends[1]

    def _copy(self, block: Block) -> Block:
        """Less its results."""
        effects: list[Effect] = []
        for effect in block:
            effects += self._during.get(id(effect), ())
            if not any(buffer.space == "param" for buffer in effect.writes):
                effects.append(effect.map_blocks(self._copy))
        return tuple(effects)

    def sound(self, conditions: list[Value], numbers: list[Value]) -> Value:
        """That the conditions hold, and that no product in them or in the numbers overflows."""
        return all_of([*conditions, *self._within_reach([*conditions, *numbers])])

    def _within_reach(self, roots: list[Value]) -> list[Value]:
        inputs = set(self.storage.twins.values())
        products = [value for value in postorder(roots) if value.op == "mul" and value.type is INDEX]
        return [
            apply(
                "lt", apply("abs", apply("mul", *(convert("cast", arg, F64) for arg in product.args))), const(FAR, F64)
            )
            for product in products
            if not inputs.isdisjoint(postorder([product])) and max(map(abs, self.entry.by_types.bounds(product))) >= FAR
        ]


def _outermost(access: Access, spot: Spot, *, is_top: bool) -> tuple[Effect, Value]:
    """The outermost effect before which one end of the offset can be worked out, and that end."""
    offset = Polynomial.of(access.subscripts[0])
    for depth, effect in enumerate(spot.path, 1):
        if end := (spot.upper if is_top else spot.lower)(offset, depth):
            return effect, end.value
    return access, offset.value
