"""C's loops, as counted `for` loops wherever they are such, however they are written.

The body is read with a guess at how each variable changes, and read again with a weaker guess until it bears that out.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from eqsat.c.arithmetic import from_index, opposite
from eqsat.c.counting import Count, Counter, at, count
from eqsat.c.exact import Exact, Require
from eqsat.c.expressions import Expressions
from eqsat.c.flow import Frame, defined, relabel
from eqsat.c.syntax import Node
from eqsat.ir.kernel import Block, Buffer, For, Load, While, map_values, walk, written
from eqsat.ir.polynomials import Polynomial, extreme
from eqsat.ir.types import INDEX
from eqsat.ir.values import TRUE, Value, postorder, rebuild, var, variables
from eqsat.lang.jumps import Jump, closed

Role = Literal["steady", "counter", "carried"]  # of a variable: the same at each test, stepping, or neither


@dataclass
class Plan:
    is_counted: bool
    roles: dict[str, Role] = field(default_factory=dict)


@dataclass
class _Pass:
    """One reading of a loop's test and body."""

    frame: Frame
    before: dict[str, Value]
    variables: dict[str, Value]  # that stand for the counters
    top: dict[str, Value] = field(default_factory=dict)  # each variable before the test,
    tested: dict[str, Value] = field(default_factory=dict)  # after it,
    bottom: dict[str, Value] = field(default_factory=dict)  # and at the end of an iteration
    condition: Value = TRUE
    fetches: Block = ()
    head: Block = ()
    body: Block = ()


class LoopReader:
    def __init__(self, reader: Expressions, node: Node, plan: Plan, read_body: Callable[[], None]) -> None:
        self.reader, self.node, self.plan, self.read_body = reader, node, plan, read_body
        self.flow, self.builder, self.twins = reader.flow, reader.flow.builder, reader.storage.twins

    def read(self) -> None:
        after = None
        while after is None:
            with self.builder.nested() as attempt:
                after = self._attempt()
        for effect in attempt.effects:
            self.builder.add(effect)
        for key, value in after.items():
            self.flow.set(key, value)
        self.flow.keep_leaving()

    def _attempt(self) -> dict[str, Value] | None:
        """The variables after the loop, or None if the plan had to change."""
        plan, roles = self.plan, dict(self.plan.roles)
        read = self._pass()
        counters = {key: self._counter(read, key) for key in read.variables}
        for key in read.frame.assigned:
            is_steady = read.bottom[key] is read.before.get(key, self.flow.get(key))
            if roles.get(key, "steady") == "steady":
                plan.roles[key] = "steady" if is_steady else "counter" if self._may_count(key) else "carried"
            elif not counters.get(key):
                plan.roles[key] = "carried"
        if plan.roles != roles:
            return None
        if not plan.is_counted:
            if read.condition is TRUE and not any(isinstance(effect, Jump) for effect in walk(read.body)):
                raise self.node.refuse("this loop never ends")
            self._close(read, While(read.fetches + read.head, read.condition, read.body, place=self.node.span.place))
            return self._after(read, read.before)
        if (finals := self._counted(read, {key: each for key, each in counters.items() if each})) is None:
            plan.is_counted = False
            plan.roles = {key: "carried" if role == "counter" else role for key, role in roles.items()}
            return None
        return self._after(read, finals)

    def _close(self, read: _Pass, loop: For | While) -> None:
        for effect in closed(loop, read.frame, self, self.builder.unique):
            self.builder.add(effect)

    def _may_count(self, key: str) -> bool:
        type_ = self.flow.get(key).type
        is_wide = type_.is_integer and type_.bits >= 32 and not key.endswith("@")
        return self.plan.is_counted and is_wide and (self.node, key) not in self.reader.careful

    def _pass(self) -> _Pass:
        flow, builder, roles = self.flow, self.builder, self.plan.roles
        before = {key: flow.get(key) for key in roles}
        homes = {key: builder.slot(key, value) for key, value in before.items()}
        counters = {key: var(builder.unique(key)) for key, role in roles.items() if role == "counter"}
        carried = [key for key, role in roles.items() if role == "carried"]
        for key, value in before.items():
            builder.scope.put(homes[key], value)
        read = _Pass(Frame(homes), before, counters)
        with builder.nested(loop=True) as body:
            body.names.update({key: builder.fetch(homes[key]) for key in carried})
            body.names.update({key: from_index(each, before[key].type) for key, each in counters.items()})
            read.fetches, read.top = body.block, {key: flow.get(key) for key in roles}
            flow.frames.append(read.frame)
            if self.node.kind == "for":
                self._test(read)
            read.tested = {key: flow.get(key) for key in roles}
            if self.plan.is_counted or (read.tested == read.top and _only_loads(body.block)):
                read.head = body.block[len(read.fetches) :]
            else:
                self._leave_unless(read)
            self.read_body()
            if self.node.kind == "do" and not flow.is_dead:
                self._test(read)
                if not self.plan.is_counted:
                    self._leave_unless(read)
            read.bottom = {key: flow.get(key) for key in (*roles, *read.frame.assigned)}
            if flow.is_dead:
                read.bottom |= read.top
            else:
                for key in carried:
                    body.put(homes[key], flow.get(key))
            flow.frames.pop()
        read.body, flow.is_dead = body.block[len(read.fetches) + len(read.head) :], False
        return read

    def _test(self, read: _Pass) -> None:
        """To be counted, a comparison must be exact at the last test too, which `count` sees to."""
        usual, self.reader.makes_tests_exact = self.reader.makes_tests_exact, not self.plan.is_counted
        read.condition = self.reader.test(self.node.children[1])
        self.reader.makes_tests_exact = usual

    def _leave_unless(self, read: _Pass) -> None:
        self.flow.branch(opposite(read.condition), self.flow.leave, None, self.node.span.place)
        read.condition = TRUE

    def _counter(self, read: _Pass, key: str) -> Counter | None:
        variable, inner = read.variables[key], defined(read.fetches + read.head + read.body)
        step = Polynomial.of(Exact(self.twins, careful=True).congruent(read.bottom[key])) - Polynomial.of(variable)
        if not (inner | set(read.variables.values())).isdisjoint(variables(*step.atoms)):
            return None
        exact = Exact(self.twins)
        start = exact.value(read.before[key])
        self.flow.require([*exact.needs, *([] if exact.is_sure else [start])], (self.node, key))
        return Counter(variable, Polynomial.of(start), step)

    def _counted(self, read: _Pass, by_key: dict[str, Counter]) -> dict[str, Value] | None:
        """Adds the loop, and gives the variables that are not carried as they are when it runs out."""
        counters, inner = list(by_key.values()), defined(read.fetches + read.body)
        moving, changed = inner | set(read.variables.values()), written(read.body)
        uncarried = [key for key, role in self.plan.roles.items() if role != "carried"]
        head_is_invariant = _only_loads(read.head) and not any(
            not moving.isdisjoint(variables(*effect.operands))
            or (isinstance(effect, Load) and effect.buffer in changed)
            for effect in read.head
        )
        test_only_counts = inner.isdisjoint(variables(*(read.tested[key] for key in uncarried))) and all(
            read.tested[key] is read.top[key] for key in read.top if key not in uncarried
        )
        if not (
            head_is_invariant and test_only_counts and (found := count(read.condition, counters, inner, self.twins))
        ):
            return None
        for effect in read.head:
            self.builder.add(effect)
        passed = self._tests_passed(found, counters)
        trips = passed + (self.node.kind == "do")
        ends = [at(need, counters, end) for need in found.at_each_test for end in (Polynomial(), passed)]
        self.flow.require([*found.needs, *ends], (self.node, "count"))
        for key, counter in by_key.items():
            self._require_fit(read, key, counter.after(trips))
        done = {counter.variable: counter.after(trips).value for counter in counters}
        finals = {key: rebuild(read.tested[key], done) for key in uncarried}
        for key, value in finals.items():
            self.builder.scope.put(read.frame.homes[key], value)
        self._close(read, self._loop(read, found, counters, trips))
        return finals

    def _tests_passed(self, found: Count, counters: list[Counter]) -> Polynomial:
        """A loop from a constant to a size is taken to run. The code as written deals with empty arrays."""
        trips, site, sizes = found.trips, (self.node, "runs"), set(self.twins.values())
        is_size = sizes.issuperset(variables(trips.value)) and not any(
            value.op in ("tmod", "and") for value in postorder(trips.atoms)
        )
        has_fixed_end = any(counter.start.constant is not None or counter.step.constant == -1 for counter in counters)
        is_usual = self.node.kind == "for" and not self.flow.branches and site not in self.reader.careful
        if is_size and has_fixed_end and is_usual and trips.constant is None:
            self.flow.require([(trips - 1).value], site)
            return trips
        return extreme("max", trips, Polynomial())

    def _require_fit(self, read: _Pass, key: str, final: Polynomial) -> None:
        """A counter that may wrap must not."""
        exact, bottom = Exact(self.twins), read.bottom[key]
        exact.value(bottom)
        if bottom.type is not INDEX and (exact.needs or exact.is_data(bottom) or bottom.type.kind == "unsigned"):
            ends = Exact(self.twins)
            ends.fitted(final.value, bottom.type)
            self.flow.require(ends.needs, (self.node, key))

    def _loop(self, read: _Pass, found: Count, counters: list[Counter], trips: Polynomial) -> For:
        """Over the counter that is tested if that can be, and else over the number of the trip."""
        tested = [counter for counter in counters if counter.variable in variables(read.condition)]
        lead, stop = tested[0], found.stop(tested[0]) if self.node.kind == "for" else None
        step = lead.step.constant
        if stop is None or step is None or (abs(step) > 1 and len(counters) > 1):
            lead, step = Counter(lead.variable, Polynomial(), Polynomial.of(1)), 1
            stop = found.trips if self.node.kind == "for" else trips
        variable = var(self.builder.unique(lead.variable.data))
        trip = (Polynomial.of(variable) - lead.start) * (1 if step > 0 else -1)
        done = {each.variable: variable if each is lead else each.after(trip).value for each in counters}
        body = map_values(read.fetches + read.body, lambda value: rebuild(value, done))
        relabel(self.builder.labels, done)
        return For("range", variable, lead.start.value, stop.value, step, body, place=self.node.span.place)

    def _after(self, read: _Pass, finals: dict[str, Value]) -> dict[str, Value]:
        def value(key: str, home: Buffer) -> Value:
            is_known = self.plan.roles[key] != "carried" and read.frame.left_with[key] <= {finals[key]}
            return finals[key] if is_known else self.builder.fetch(home)

        return {key: value(key, home) for key, home in read.frame.homes.items()}


def _only_loads(block: Block) -> bool:
    return all(isinstance(effect, Load | Require) for effect in block)
