"""C's statements, and the calls that are inlined."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from eqsat.c import arithmetic
from eqsat.c.expressions import Expressions
from eqsat.c.flow import Target
from eqsat.c.loops import LoopReader, Plan
from eqsat.c.memory import Location, Operand
from eqsat.c.storage import Register
from eqsat.c.syntax import JUMPS, VOID, Array, Function, Node, Pointer, Record, Variable, innermost, size_of
from eqsat.c.unit import Unit
from eqsat.ir.kernel import Buffer, Declare
from eqsat.ir.types import Type
from eqsat.ir.values import FALSE, Value, const
from eqsat.lang.validate import MAX_LOCAL_BYTES

_MOST_INLINED_LOOPS = 8  # enough for helpers that take a row; more are whole kernels


@dataclass
class Activation:
    """Where the jumps of a function being read go."""

    result: Register
    end: Target
    breaks: list[Target | None] = field(default_factory=list)  # None for a loop
    continues: list[Target] = field(default_factory=list)
    labels: dict[Node, Target] = field(default_factory=dict)  # those that lie ahead in a block around this place


class Reader(Expressions):
    """Reads one statement of a function. What it made is then in `flow` and `storage`."""

    def __init__(
        self, unit: Unit, function: Function, code: Node, guesses: Mapping[Variable, Node], careful: Container[object]
    ) -> None:
        super().__init__(unit, function, code, guesses, careful)
        self.code = code
        self.activations = [Activation(self.temporary(code, "result", function.result), self.flow.open("return.0"))]
        self.exits: dict[str, Target] = {}  # for the labels outside the code
        self._plans: dict[Node, Plan] = {}
        self._flags: dict[Node, str] = {}
        self._inlined: set[object] = set()

    def _flag(self, node: Node) -> str:
        return self._flags.setdefault(node, f"jump.{len(self._flags)}")

    def statement(self, node: Node) -> None:
        self.storage.relies |= dict.fromkeys(node.relies)
        flow, here = self.flow, self.activations[-1]
        match node.kind, node.children:
            case "block", _:
                self._block(node)
            case "declare", _:
                self.declare(node.data, node)
            case "if", (_, *arms) if any(arm.stops for arm in arms):
                for arm in self.surviving(node):
                    self.statement(arm)
            case "if", (condition, then, *rest):
                otherwise = partial(self.statement, rest[0]) if rest else None
                flow.branch(self.test(condition), partial(self.statement, then), otherwise, node.span.place)
            case (("for" | "do"), _):
                self.loop(node)
            case "switch", (value, body):
                self._switch(node, value, body)
            case "break", _ if here.breaks and (end := here.breaks[-1]):
                flow.jump(end)
            case "break", _ if here.breaks:
                flow.leave()
            case "continue", _ if here.continues:
                flow.jump(here.continues[-1])
            case "return", values:
                if values and here.result.type != VOID:
                    self.assign(here.result, values[0])
                elif values:
                    self.value(values[0])
                flow.jump(here.end)
            case "goto", _:
                flow.jump(self._label(node))
            case (("break" | "continue"), _):
                raise node.refuse(f"this `{node.kind}` belongs to a statement around it")
            case _:
                self.value(node)

    def _block(self, block: Node, opened: Container[Node] = ()) -> None:
        """`opened` are the cases that a `switch` may jump to."""
        labels = self.activations[-1].labels
        labels |= {node: self.flow.open(self._flag(node)) for node in block.children if node.kind == "label"}
        declared = [node.data for node in block.children if node.kind == "declare"]
        if any(isinstance(each.type, Array) for each in declared) and any(map(labels.get, block.children)):
            raise block.refuse("this block declares an array, and has a label")
        for is_label, nodes in groupby(block.children, lambda node: node.kind == "label" or node in opened):
            if is_label:
                for node in nodes:
                    self.flow.arrive(labels.pop(node))
            else:
                self.flow.in_turn([partial(self.statement, node) for node in nodes], block.span.place)
        self._forget(declared, block)

    def statements(self, block: Node) -> Operand:
        if not block.children or any(node.kind in JUMPS for node in block.walk()):
            raise block.refuse("it jumps inside an expression")
        *others, last = block.children
        for node in others:
            self.statement(node)
        if last.type == VOID:
            self.statement(last)
        value = FALSE if last.type == VOID else self.value(last)
        self._forget([node.data for node in others if node.kind == "declare"], block)
        return value

    def _forget(self, variables: list[Variable], at: Node) -> None:
        for variable in variables:
            if variable in self.storage.own:
                self.flow.forget(self.storage.variable(variable, at).key)

    def declare(self, variable: Variable, at: Node) -> None:
        if variable.storage == "static" and variable.initial is None:
            raise at.refuse(f"{variable.name} is declared here, but outlives the block")
        self.storage.own.add(variable)
        register = self.storage.variable(variable, at)
        if isinstance(variable.type, Array):
            self._declare_array(register, variable.type, at)
        elif isinstance(variable.type, Pointer) and isinstance(variable.type.target, Array):
            self.memory.size(variable.type.target, at)  # which refuses a length that has an effect
        if variable.initial:
            self.assign(register, variable.initial)

    def _declare_array(self, register: Register, type_: Array, at: Node) -> None:
        name, element, size = register.variable.name, innermost(type_), self.memory.size(type_, at).constant
        if not isinstance(element, Type):
            raise at.refuse(f"{name} is an array of other things than numbers")
        if size is None or not 0 < size <= MAX_LOCAL_BYTES:
            raise at.refuse(f"the size of {name} is {'not a constant' if size is None else 'too large'}")
        buffer = Buffer(self.flow.builder.unique(name), element, (const(size // size_of(element)),), "local")
        self.storage.base("local", register, type_.element).buffers[element] = buffer
        self.flow.builder.add(Declare(buffer, place=at.span.place))

    def loop(self, node: Node) -> None:
        start, condition, step, body = node.children
        if node.kind == "do" and condition.kind == "number" and not condition.data:
            with self.flow.until(self._flag(node)) as end:
                self._inside(body, end, end)
            return
        for statement in start.children if start.kind == "block" else (start,):
            self.statement(statement)

        def iteration() -> None:
            if not self.flow.is_dead:
                with self.flow.until(self._flag(node)) as next_:
                    self._inside(body, None, next_)
                self.flow.in_turn([partial(self.statement, step)], None)

        if len(self.activations) > 1:
            self._inlined.add((node, *(each.end.flag for each in self.activations)))
            if len(self._inlined) > _MOST_INLINED_LOOPS:
                raise self.code.refuse("what it calls has many loops, which are better taken where they stand")
        plan = self._plans.setdefault(node, Plan((node, "count") not in self.careful))
        LoopReader(self, node, plan, iteration).read()
        self._forget([each.data for each in start.children if each.kind == "declare"], node)

    def _inside(self, body: Node, end: Target | None, next_: Target) -> None:
        here = self.activations[-1]
        here.breaks.append(end)
        here.continues.append(next_)
        self.statement(body)
        here.breaks.pop()
        here.continues.pop()

    def _switch(self, node: Node, value: Node, body: Node) -> None:
        flow, here, chosen = self.flow, self.activations[-1], arithmetic.promoted(self.number(value))
        cases = [each for each in body.children if each.kind == "case" and body.kind == "block"]
        if not cases or cases != body.cases:
            raise node.refuse("the cases of this `switch` are not in its own block")
        tests = {
            case: arithmetic.operate("eq", chosen, const(chosen.type.wrap(case.data), chosen.type))
            for case in cases
            if case.data is not None
        }
        otherwise = arithmetic.opposite(arithmetic.either(*tests.values()))
        with flow.until(self._flag(node)) as end:
            for case in cases:
                self.storage.relies |= dict.fromkeys(case.relies)
                here.labels[case] = flow.open(self._flag(case))
                flow.set(self._flag(case), tests.get(case, otherwise))
            if len(tests) == len(cases):
                flow.set(end.flag, otherwise)
            here.breaks.append(end)
            self._block(body, cases)
            here.breaks.pop()

    def _label(self, goto: Node) -> Target:
        for label, target in self.activations[-1].labels.items():
            if label.kind == "label" and label.data == goto.data:
                return target
        if len(self.activations) > 1 or any(
            node.kind == "label" and node.data == goto.data for node in self.code.walk()
        ):
            raise goto.refuse("this `goto` goes back, or into a block")
        if goto.data not in self.exits:
            self.exits[goto.data] = self.flow.open(f"goto.{len(self.exits)}", 0)
        return self.exits[goto.data]

    def inline(self, call: Node, function: Function) -> Register:
        self.storage.relies |= dict.fromkeys(function.relies)
        arguments = [
            self.location(each) if isinstance(each.type, Record) else self.value(each) for each in call.children
        ]
        self.storage.own.update(function.parameters)
        for parameter, node, argument in zip(function.parameters, call.children, arguments):
            self.storage.relies |= dict.fromkeys(parameter.spans)
            self.bind(self.storage.variable(parameter, call), argument, node)
        result = self.temporary(call, function.name, function.result)
        if not isinstance(result.type, Record) and result.type != VOID:
            self.memory.load(result, call)  # which refuses a type that cannot be held
        self.functions.append(function)
        with self.flow.until(self._flag(call)) as end:
            self.activations.append(Activation(result, end))
            self.statement(function.body)
            self.activations.pop()
        self.functions.pop()
        self._forget(list(function.parameters), call)
        return result

    def bind(self, parameter: Register, argument: Operand | Location, at: Node) -> None:
        if isinstance(at.type, Record):
            assert not isinstance(argument, Value)
            self.memory.copy(parameter, argument, at)
        else:
            assert not isinstance(argument, Register)
            self.memory.store(parameter, self.converted(argument, parameter.type, at), at)
