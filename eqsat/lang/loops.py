"""The loops of a kernel."""

import ast
from collections.abc import Callable

from eqsat.ir.kernel import Buffer, Declare, LoopKind, Store
from eqsat.ir.source import InputError, Place
from eqsat.ir.types import BOOL, INDEX
from eqsat.ir.values import ONE, ZERO, Value, apply, const
from eqsat.lang.blocks import Binding, OpenBlock, OpenLoop, Unset
from eqsat.lang.grids import LEAST_PART, PARTS, in_turn, sums
from eqsat.lang.module import dotted, names_in
from eqsat.lang.statements import StatementReader
from eqsat.lang.views import View

_LOOPS: dict[str | None, LoopKind] = {"range": "range", "grid": "grid", "threads": "threads"}
_LOOPS |= {"prange": "grid", "numba.prange": "grid"}
_USAGE = "write `for i in range(...)`, `grid(n)`, `threads(n)` or `for v in x`, with no `else`"

Items = Callable[[Value], None]  # binds the targets of a loop, given the number of its iteration


class KernelReader(StatementReader):
    def statement(self, node: ast.stmt, place: Place) -> None:
        match node:
            case ast.For(orelse=[]):
                self.for_loop(node, place)
            case ast.For():
                raise InputError(_USAGE)
            case ast.While(orelse=[]):
                self.while_loop(node, place)
            case ast.Assign([ast.Subscript() as target], value) if array := self.array(target):
                self.fill(array, self.scalar_for(array, value), place)
            case _:
                super().statement(node, place)

    def scalar_for(self, array: View, node: ast.expr) -> Value:
        if self.is_array(node):
            raise self.source.error(node, "a whole array can only be set to one number: copy this with a loop")
        return self.scalar(node, array.buffer.type)

    def fill(self, array: View, value: Value, place: Place) -> None:
        with self.builder.counted("at", ZERO, array.shape[0], ONE, [], "range", place) as loop:
            if array.shape[1:]:
                self.fill(array.part([loop.variable]), value, place)
            else:
                self.builder.add(Store(array.buffer, array.locate([loop.variable]), value, place=place))

    def for_loop(self, node: ast.For, place: Place) -> None:
        match node.target, node.iter:
            case ast.Name(name), ast.Call(function, args, []) if kind := self.loop_kind(function):
                bounds = self.bounds(kind, args)
                self.claim(node.target)
                if kind == "grid" and (summed := self.summed(node)):
                    self.summing_loop(node, name, bounds[1], summed, place)
                else:
                    self.counted(node, name, bounds, kind, self.changed(node), place)
            case target, source:
                count, items = self.items(target, source)
                self.claim(target)
                self.counted(node, "at", (ZERO, count, ONE), "range", self.changed(node), place, items)

    def loop_kind(self, function: ast.expr) -> LoopKind | None:
        name = dotted(function) or ""
        return _LOOPS.get(name) or _LOOPS.get(self.module.full_name(name))

    def bounds(self, kind: LoopKind, args: list[ast.expr]) -> tuple[Value, Value, Value]:
        if not 1 <= len(args) <= (3 if kind == "range" else 1):
            raise InputError("range takes one to three arguments" if kind == "range" else f"{kind} takes one argument")
        start, stop = [ZERO, *(self.scalar(arg, INDEX) for arg in args[:2])][-2:]
        step = self.scalar(args[2], INDEX) if len(args) == 3 else ONE
        if step is ZERO:
            raise self.source.error(args[2], "the step cannot be 0")
        return start, stop, step

    def claim(self, target: ast.expr) -> None:
        for name in names_in(target, ast.Store):
            if not isinstance(self.bindings.get(name.id), Unset | None):
                raise self.source.error(name, f"{name.id} is in use: give the loop variable a name of its own")

    def items(self, target: ast.expr, source: ast.expr) -> tuple[Value, Items]:
        """How many there are in an array or a range, or in an `enumerate`, `zip` or `reversed` of such."""
        match target, source:
            case ast.Tuple([number, item]), ast.Call(ast.Name("enumerate"), [inner], []):
                count, bind_item = self.items(item, inner)
                binders: list[Items] = [lambda at: self.assign(number, at), bind_item]
            case ast.Tuple([_, *_] as targets), ast.Call(ast.Name("zip"), sources, []) if len(targets) == len(sources):
                (count, *counts), binders = map(list, zip(*map(self.items, targets, sources)))
                for other in counts:
                    count = apply("min", count, other)
            case ast.Name(), ast.Call(ast.Name("range"), args, []):
                start, stop, step = self.bounds("range", args)
                count = apply("max", _divided_up(apply("sub", stop, start), step), ZERO)
                binders = [lambda at: self.assign(target, apply("add", start, apply("mul", at, step)))]
            case _, ast.Call(ast.Name("reversed"), [inner], []):
                count, forward = self.items(target, inner)
                binders = [lambda at: forward(apply("sub", apply("sub", count, ONE), at))]
            case ast.Name(), _ if array := self.array(source):
                count, binders = array.shape[0], [lambda at: self.assign(target, self.item(array, at))]
            case _:
                raise InputError(_USAGE)

        def bind(at: Value) -> None:
            for binder in binders:
                binder(at)

        return count, bind

    def item(self, array: View, at: Value) -> Binding:
        return array.part([at]) if array.shape[1:] else self.builder.load(array.buffer, array.locate([at]), self.place)

    def counted(
        self,
        node: ast.For,
        name: str,
        bounds: tuple[Value, Value, Value],
        kind: LoopKind,
        changed: list[str],
        place: Place,
        items: Items | None = None,
    ) -> None:
        with self.builder.counted(name, *bounds, changed, kind, place) as loop:
            if items:
                items(loop.variable)
            else:
                self.bindings[name] = loop.variable
                self.builder.labels.update({loop.variable: name} if loop.variable.args else {})
            self.body_of(loop, node.body)
        self.leave(loop.body, place)
        if kind != "range":
            self.forget(changed, place)

    def forget(self, names: list[str], place: Place) -> None:
        reason = f"has a value for each instance of the loop on line {place.line}, and none after it"
        self.bindings.update(dict.fromkeys(names, Unset(reason)))

    # Sums across `grid`

    def summed(self, loop: ast.For) -> dict[str, str]:
        """The `sums` that begin before the loop and are used after it."""
        end = loop.end_lineno or loop.lineno
        later = {name.id for name in names_in(self.definition, ast.expr_context) if self.loop or name.lineno > end}
        begun = self.changed(loop)
        found = sums(loop).items()
        return {name: op for name, op in found if name in begun and name in later and op not in self.functions}

    def summing_loop(self, node: ast.For, name: str, stop: Value, summed: dict[str, str], place: Place) -> None:
        """Each run of instances makes a sum of its own, and those are then added in turn."""
        others = [each for each in self.changed(node) if each not in summed]
        starts = {each: self.settle(self.name(each)) for each in summed}
        if self.loop or self.tiles.shape(*starts.values()):
            self.run_of(node, name, ZERO, stop, list(summed), place)
            self.forget(others, place)
            return
        is_nest = any(isinstance(each, ast.For | ast.While) and each is not node for each in ast.walk(node))
        length = apply("max", _divided_up(stop, const(PARTS)), const(1 if is_nest else LEAST_PART))
        count = apply("min", apply("max", _divided_up(stop, length), ONE), const(PARTS))
        shape = (const(PARTS),)
        parts = {each: Buffer(self.builder.unique(each), start.type, shape, "local") for each, start in starts.items()}
        for buffer in parts.values():
            self.builder.add(Declare(buffer, place=place))
        with self.builder.counted("part", ZERO, count, ONE, [], "grid", place) as loop:
            is_first = apply("eq", loop.variable, ZERO)
            for each, start in starts.items():
                self.bindings[each] = apply("select", is_first, start, _neutral(summed[each], start))
            first = apply("mul", loop.variable, length)
            self.run_of(node, name, first, apply("min", apply("add", first, length), stop), list(summed), place)
            for each, buffer in parts.items():
                self.builder.add(Store(buffer, (loop.variable,), self.settle(self.name(each)), place=place))
        self.leave(loop.body, place)
        self.bindings.update({each: self.builder.load(buffer, (ZERO,)) for each, buffer in parts.items()})
        with self.builder.counted("part", ONE, count, ONE, list(summed), "range", place) as loop:
            for each, buffer in parts.items():
                part = self.builder.load(buffer, (loop.variable,))
                self.bindings[each] = apply(summed[each], self.settle(self.name(each)), part)
        self.forget(others, place)

    def run_of(self, node: ast.For, name: str, start: Value, stop: Value, summed: list[str], place: Place) -> None:
        """Some instances of a `grid`, in turn. They share only the sums."""
        effects, homes = self.builder.scope.effects, self.builder.scope.homes
        self.builder.scope.homes, before = type(homes)(), len(effects)
        self.counted(node, name, (start, stop, ONE), "range", summed, place)
        self.builder.scope.homes, effects[before:] = homes, in_turn(tuple(effects[before:]))

    # All loops

    def while_loop(self, node: ast.While, place: Place) -> None:
        with self.builder.repeated(self.changed(node), place) as loop:
            self.builder.leave_unless(loop, self.scalar(node.test, BOOL), place)
            self.body_of(loop, node.body)
        self.leave(loop.body, place)

    def body_of(self, loop: OpenLoop, body: list[ast.stmt]) -> None:
        outer, self.loop = self.loop, loop
        self.block(body)
        self.loop = outer

    def changed(self, loop: ast.For | ast.While) -> list[str]:
        """The variables set before the loop that it assigns."""
        assigned = {name.id for name in names_in(loop, ast.Store)}
        names = sorted(name for name in assigned if not isinstance(self.bindings.get(name), Unset | None))
        for name in names:
            if isinstance(self.bindings[name], Buffer | View):
                raise InputError(f"{name} is a buffer, and cannot be assigned in the loop")
            self.bindings[name] = self.settle(self.name(name))
        return names

    def leave(self, inner: OpenBlock, place: Place) -> None:
        unset = Unset(f"exists only inside the loop on line {place.line}: set it before the loop")
        for name in inner.assigned:
            self.bindings.setdefault(name, unset)


def _divided_up(total: Value, by: Value) -> Value:
    return apply("neg", apply("floordiv", apply("neg", total), by))


def _neutral(op: str, start: Value) -> Value:
    """What a sum may start from, once `start` is counted elsewhere."""
    if op in ("add", "xor", "mul"):
        return const(1 if op == "mul" else -0.0, start.type)
    return start
