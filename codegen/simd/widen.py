"""Does each statement of a loop's body for several lanes at once."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from eqsat.codegen.machine import Vector, cast, is_half, vector
from eqsat.codegen.simd import operations
from eqsat.codegen.simd.interleave import Spaced
from eqsat.codegen.simd.names import fresh, named, replaced
from eqsat.codegen.simd.offsets import folded, split, stride
from eqsat.codegen.simd.operations import Unsuited, as_mask, splat, type_of
from eqsat.codegen.simd.strides import MOST_SHUFFLED, Strided
from eqsat.ir.kernel import Access, Assume, Block, Buffer, Declare, Effect, For, If, Load, Store, name_of, walk
from eqsat.ir.ops import DIVISIONS
from eqsat.ir.types import BOOL, I8, I32, I64, INDEX, Type
from eqsat.ir.values import ONE, TRUE, ZERO, Value, apply, const, postorder, rebuild
from eqsat.loops.site import Site

_MOST_PAIRS = 32 * 32  # of accesses to one array that are compared: enough for a row in each register


class Body:
    """That of a lane loop with no loop inside, in which no name is defined twice. Raises `Unsuited`."""

    def __init__(self, loop: For, site: Site, *, finite: bool) -> None:
        """With `finite`, `min` and `max` need not look out for a NaN."""
        self.loop, self.site, self.finite = loop, site.given(loop.facts), finite
        self.varying = {loop.variable}  # the values that differ from lane to lane
        self.private: set[Buffer] = set()  # the variables that each lane has its own of
        self.strides: dict[Value, Value] = {}  # of the offsets
        self.spacing = 1  # the greatest stride of a store
        self._seen: set[Value] = set()
        for effect in walk(loop.body):
            self._survey(effect)
        stored = [effect.value for effect in walk(loop.body) if isinstance(effect, Store)]
        if not stored:
            raise Unsuited
        data = postorder(stored, enter=self.varying.__contains__)
        indices = [self.site.oracle.bounds(value) for value in data if value.type is INDEX]
        self.index = I32 if all(I32.min <= low and high <= I32.max for low, high in indices) else I64
        self.types = {self.element(value.type) for value in data if value.type is not BOOL}

    def element(self, type_: Type) -> Type:
        if is_half(type_):
            raise Unsuited
        return self.index if type_ is INDEX else type_

    def _survey(self, effect: Effect) -> None:
        for value in postorder(effect.operands, self._seen):
            self._seen.add(value)
            if not self.varying.isdisjoint(value.args):
                self.varying.add(value)
        match effect:
            case Declare(buffer) if not buffer.shape and buffer.type not in (BOOL, INDEX):
                self.private.add(buffer)
            case Load(result, buffer, subscripts, guard) if guard not in self.varying:
                if buffer in self.private or not self.varying.isdisjoint(subscripts):
                    self.varying.add(result)
                    self._survey_place(effect)
            case Store():
                self._survey_place(effect)
                if effect.buffer not in self.private:
                    self.spacing = max(self.spacing, _spacing(self.strides[effect.offset]))
            case If(condition) if condition not in self.varying:
                pass
            case Assume():
                pass
            case _:
                raise Unsuited

    def _survey_place(self, access: Access) -> None:
        step = stride(access.offset, self.loop.variable, self.varying)
        if step is None or access.buffer.type in (BOOL, INDEX):
            raise Unsuited
        self.strides[access.offset] = step

    def check_independence(self, lanes: int) -> None:
        """No lane may touch what another lane of the same vector writes."""
        offsets: dict[Buffer, set[Value]] = defaultdict(set)
        stores: dict[Buffer, set[Value]] = defaultdict(set)
        for effect in walk(self.loop.body):
            if isinstance(effect, Access) and effect.buffer not in self.private:
                offsets[effect.buffer].add(effect.offset)
                if isinstance(effect, Store):
                    stores[effect.buffer].add(effect.offset)
        for buffer, stored in stores.items():
            if len(stored) * len(offsets[buffer]) > _MOST_PAIRS:
                raise Unsuited
            if not all(self._are_apart(first, second, lanes) for first, second in product(stored, offsets[buffer])):
                raise Unsuited

    def _are_apart(self, stored: Value, other: Value, lanes: int) -> bool:
        oracle, step = self.site.oracle, self.strides[stored]
        if self.strides.get(other) is not step:  # it must then lie to one side of all that the loop stores
            first, last = (rebuild(stored, {self.loop.variable: const(at)}) for at in (0, self.loop.stop.data - 1))
            return oracle.holds(apply("lt", other, first)) or oracle.holds(apply("lt", last, other))
        (a, m), (b, n) = split(folded(stored)), split(folded(other))
        if a is b:
            return m == n or (m - n) % step.data != 0 or abs(m - n) >= lanes * step.data
        gap, width = apply("sub", stored, other), const(lanes * step.data)
        tests = apply("eq", gap, ZERO), apply("le", width, gap), apply("le", width, apply("neg", gap))
        return any(map(oracle.holds, tests))

    def widened(self, first: Value, lanes: int) -> Block:
        """The body for that many lanes, from `first` on."""
        return _Widening(self, first, lanes).block(self.loop.body)


def _spacing(step: Value) -> int:
    if step.op != "const" or not 1 <= step.data <= MOST_SHUFFLED:
        raise Unsuited
    return int(step.data)


class _Widening:
    def __init__(self, body: Body, first: Value, lanes: int) -> None:
        self.body, self.site, self.first, self.lanes = body, body.site, first, lanes
        self.scalars = {body.loop.variable: first}  # as the first lane has them
        self.vectors: dict[Value, Value] = {}
        self.variables: dict[Buffer, Buffer] = {}

    def type(self, scalar: Type) -> Vector:
        return vector(self.body.element(scalar), self.lanes)

    def block(self, block: Block) -> Block:
        return tuple(new for effect in block for new in self.effect(effect))

    def effect(self, effect: Effect) -> Iterator[Effect]:
        match effect:
            case Declare(buffer):
                name = self.site.fresh(name_of(buffer)).data
                self.variables[buffer] = Buffer(name, self.type(buffer.type), (), "variable")
                yield Declare(self.variables[buffer])
            case Load(result) if result in self.body.varying:
                yield from self.load(effect)
            case Load(result):
                self.scalars[result] = fresh(result, result.type, self.site)
                yield replace(effect.map_operands(self.scalar), result=self.scalars[result])
            case Store(buffer, _, value) if buffer.shape and (step := self.body.strides[effect.offset].data) > 1:
                yield Spaced(buffer, self.subscripts(effect), self.vector(value), step)
            case Store(buffer, _, value):
                yield Store(self.variables.get(buffer, buffer), self.subscripts(effect), self.vector(value))
            case If():
                yield effect.map_operands(self.scalar).map_blocks(self.block)
            case Assume(condition) if condition not in self.body.varying:
                yield effect.map_operands(self.scalar)

    def load(self, load: Load) -> Iterator[Effect]:
        type_, buffer = self.type(load.result.type), self.variables.get(load.buffer, load.buffer)
        result = self.vectors[load.result] = fresh(load.result, type_, self.site)
        whole = Load(result, buffer, self.subscripts(load))
        if load.subscripts and (step := self.body.strides[load.offset]) is not ONE:
            whole = Strided(result, buffer, whole.subscripts, stride=self.scalar(step))
        if load.guard is TRUE:
            yield whole
            return
        inner = fresh(load.result, type_, self.site)
        kept = Buffer(f"{name_of(buffer)}_value.{inner.data}", type_, (), "variable")
        yield from (Declare(kept), Store(kept, (), splat(const(0, type_.element), type_)))
        yield If(self.scalar(load.guard), (replace(whole, result=inner), Store(kept, (), inner)))
        yield Load(result, kept, ())

    def subscripts(self, access: Access) -> tuple[Value, ...]:
        return tuple(folded(self.scalar(each)) for each in access.subscripts)

    def scalar(self, value: Value) -> Value:
        return replaced(value, self.scalars, self.site)

    def vector(self, root: Value) -> Value:
        varying = self.body.varying
        if root not in varying:
            return splat(self.scalar(root), self.type(root.type))
        for value in postorder([root], self.vectors, varying.__contains__):
            if value in varying:
                self.vectors[value] = named(self.operation(value), value, self.site)
        return self.vectors[root]

    def condition(self, value: Value) -> Value:
        """A mask, or one bool for all lanes."""
        return self.vectors[value] if value in self.body.varying else self.scalar(value)

    def masks(self, conditions: tuple[Value, ...]) -> list[Value]:
        own = [self.vectors[each] for each in conditions if each in self.body.varying]
        return [as_mask(self.condition(each), type_of(own[0]) if own else self.type(I8)) for each in conditions]

    def operation(self, value: Value) -> Value:
        op, args = value.op, value.args
        if value is self.body.loop.variable:
            steps = operations.from_lanes([const(lane, self.body.index) for lane in range(self.lanes)], self.body.index)
            return operations.operate("add", [splat(self.first, type_of(steps)), steps])
        source = args[-1].type
        if op == "select":
            arms = self.masks(args[1:]) if source is BOOL else map(self.vector, args[1:])
            return operations.select(self.condition(args[0]), *arms)
        if op == "cast":
            return self.conversion(args[0], value.type)
        if source is BOOL:
            return operations.operate(op, self.masks(args))
        if op == "bitcast" and INDEX not in (source, value.type):
            return cast(self.vector(args[0]), self.type(value.type))
        if op in ("shl", "shr", "rotl", "rotr", *DIVISIONS) and args[1].op == "const":
            return operations.by_constant(op, self.vector(args[0]), args[1].data)
        if op in ("min", "max") and source.is_float and not self.body.finite:
            numbers = [arg.op == "const" and arg.data == arg.data for arg in args]
            op = op if numbers[0] else f"left{op}" if numbers[1] else f"nan{op}"
        return operations.operate(op, [self.vector(arg) for arg in args])

    def conversion(self, value: Value, target: Type) -> Value:
        if target is BOOL:
            return operations.operate("ne", [self.vector(value), self.vector(const(0, value.type))])
        if value.type is BOOL:
            return operations.select(self.vectors[value], self.vector(const(1, target)), self.vector(const(0, target)))
        return operations.converted(self.vector(value), self.body.element(target))
