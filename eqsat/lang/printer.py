"""Kernels as text in the kernel language."""

import keyword
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import assert_never

from eqsat.ir.declared import Vocabulary
from eqsat.ir.exits import with_return_last
from eqsat.ir.kernel import (
    ALL_LANES,
    RESULT,
    WARP_SIZE,
    Access,
    Assume,
    Atomic,
    Barrier,
    Block,
    Buffer,
    Declare,
    Effect,
    For,
    If,
    Kernel,
    Load,
    Lowered,
    Opaque,
    Print,
    Store,
    Warp,
    While,
    all_operands,
    declared,
    map_values,
    name_of,
    read,
    walk,
    written,
)
from eqsat.ir.lanes import LaneMap
from eqsat.ir.ops import OPS
from eqsat.ir.prune import prune
from eqsat.ir.rename import rename_apart
from eqsat.ir.text import Text, show, spell, typed
from eqsat.ir.types import BOOL
from eqsat.ir.values import ZERO, Value, apply, conjuncts, const, negation, postorder, rebuild, var
from eqsat.ir.warps import VOTES
from eqsat.lang.kernel import parse_kernel
from eqsat.lang.layout import Layout
from eqsat.lang.prints import print_arguments
from eqsat.lang.tiles import with_shapes

_INDENT = "    "
_MAX_READINGS = 8
_MAX_CONDITION_SIZE = 100  # of a `while`, in which nothing can be named


def show_kernel(kernel: Kernel) -> str:
    """Text that reads back to the same program, less its dead code, and then prints the same."""
    # The reader merges loads, forwards variables and turns branches into selects. Rather than foresee all that, the
    # text goes through it until nothing changes, which is usually at once.
    text = draft(kernel)
    if any(isinstance(effect, Opaque) for effect in walk(kernel.body)):  # which only a graph can declare
        return text
    buffers = [*kernel.buffers, *declared(kernel.body)]
    values = [*kernel.scalars, *all_operands(kernel.body), *(extent for each in buffers for extent in each.shape)]
    vocabulary = Vocabulary.of(values, [each.type for each in buffers])
    for _ in range(_MAX_READINGS):
        previous, text = text, draft(parse_kernel(text, declared=vocabulary))
        if text == previous:
            break
    return text


def draft(kernel: Kernel) -> str:
    """Text with the kernel's meaning. Unlike `show_kernel`, this takes a kernel that breaks the language's rules."""
    kernel = with_return_last(kernel)
    kernel = prune(rename_apart(replace(kernel, body=_plain_whiles(kernel.body))))
    kernel = _without_padding(replace(kernel, body=_filled_ifs(kernel.body)))
    lanes = LaneMap(kernel.body)
    kernel = replace(kernel, body=with_shapes(kernel.body, lanes))
    params = [
        f"{name_of(each)}: {_buffer_type(each) if isinstance(each, Buffer) else each.type}" for each in kernel.signature
    ]
    returns = f" -> {kernel.result.type}" if kernel.result else ""
    lines = [f"def {kernel.name}({', '.join(params)}){returns}:", *_Printer(kernel, lanes).block(kernel.body, _INDENT)]
    return "\n".join(lines) + "\n"


def _buffer_type(buffer: Buffer) -> str:
    text = f"{buffer.type}[{', '.join(map(show, buffer.shape))}]"
    return f"aligned({text}, {buffer.alignment})" if buffer.alignment > 1 else text


def _plain_whiles(block: Block) -> Block:
    """A `while` condition in text keeps its loads to itself, and a large one has to be worked out beforehand."""
    result: list[Effect] = []
    for effect in block:
        effect = effect.map_blocks(_plain_whiles)
        if not isinstance(effect, While):
            result.append(effect)
        elif _written_size(effect) <= _MAX_CONDITION_SIZE:
            result.append(replace(effect, body=effect.head + effect.body))
        else:
            flag = Buffer("running.flag", BOOL, (), "variable")
            test, running = (*effect.head, Store(flag, (), effect.condition)), var(flag.name, BOOL)
            result += [
                Declare(flag),
                *test,
                While((Load(running, flag, ()),), running, effect.head + effect.body + test),
            ]
    return tuple(result)


def _written_size(loop: While) -> int:
    """How many operations that change between iterations the condition has, with nothing shared."""
    sizes: dict[Value, int] = {}

    def measure(roots: tuple[Value, ...]) -> int:
        for value in postorder(roots, sizes):
            below = sum(sizes[arg] for arg in value.args)
            sizes[value] = min(below + bool(below), _MAX_CONDITION_SIZE + 1)
        return sum(sizes[root] for root in roots)

    for load in loop.head:
        assert isinstance(load, Load)
        sizes[load.result] = measure(load.operands) + 1
    return measure((loop.condition,))


def _filled_ifs(block: Block) -> Block:
    effects = (effect.map_blocks(_filled_ifs) for effect in block)
    return tuple(
        If(negation(each.condition), each.otherwise) if isinstance(each, If) and not each.body else each
        for each in effects
    )


def _without_padding(kernel: Kernel) -> Kernel:
    """`x[i] if c else 0` is how a guarded load is written, so the select that it reads back with is the load itself."""
    guards = {each.result: set(conjuncts(each.guard)) for each in walk(kernel.body) if isinstance(each, Load)}
    done = {}
    for value in postorder(all_operands(kernel.body)):
        if value.op == "select" and value.args[1] in guards:
            test, load, other = value.args
            if other is const(0, value.type) and guards[load] == set(conjuncts(test)):
                done[value] = load
    body = map_values(kernel.body, lambda value: rebuild(value, done))
    return replace(kernel, body=body, labels={done.get(value, value): name for value, name in kernel.labels.items()})


def _is_set_first(variable: Buffer, block: Block, start: int = 0) -> bool:
    """Whether the first effect to touch the variable sets it on every path."""
    for position in range(start, len(block)):
        effect = block[position]
        if variable in read((effect,)) | written((effect,)):
            if isinstance(effect, If):
                return _is_set_first(variable, effect.body) and _is_set_first(variable, effect.otherwise)
            return isinstance(effect, Store)
    return False


class _Printer:
    def __init__(self, kernel: Kernel, lanes: LaneMap) -> None:
        self.layout, self.labels, self.lanes = Layout(kernel), kernel.labels, lanes
        self.loads = {effect.result: effect for effect in walk(kernel.body) if isinstance(effect, Load)}
        self.names: dict[Buffer | Value, str] = {param: name_of(param) for param in kernel.params}
        self.taken = dict.fromkeys([*keyword.kwlist, "inf", "nan", *self.names.values()])  # innermost last
        self.suffixes: Counter[str] = Counter()

    def name(self, thing: Buffer | Value, wish: str | None) -> str:
        name, stem = wish, f"{wish}_" if wish else "t"
        while name is None or name in self.taken:
            self.suffixes[stem] += 1
            name = f"{stem}{self.suffixes[stem]}"
        self.names[thing], self.taken[name] = name, None
        return name

    def block(self, block: Block, indent: str) -> list[str]:
        lines = []
        for position, effect in enumerate(block):
            lines += [indent + self.definition(value, self.labels.get(value)) for value in self.layout.before(effect)]
            if isinstance(effect, If) and self.lanes.of(effect.condition):
                lines += self.masked(effect, indent)
            elif isinstance(effect, If | For | While):
                visible = len(self.taken)
                lines += self.compound(effect, indent)
                while len(self.taken) > visible:  # not between arms: a name set in both would outlive the `if`
                    self.taken.popitem()
            elif line := self.simple(effect, block, position):
                lines.append(indent + line)
        return lines or [indent + "pass"]

    def masked(self, effect: If, indent: str) -> Iterator[str]:
        (store,) = effect.body
        assert isinstance(store, Store)
        yield from (indent + self.definition(value, self.labels.get(value)) for value in self.layout.before(store))
        value, mask = (self.text(each).text for each in (store.value, effect.condition))
        yield f"{indent}store({self.element(store.buffer, store.subscripts)}, {value}, {mask})"

    def definition(self, value: Value, wish: str | None) -> str:
        text = typed(value, self.expansion(value)).text
        return f"{self.name(value, wish)} = {text}"

    def simple(
        self, effect: Declare | Access | Assume | Barrier | Warp | Print | Opaque | Lowered, block: Block, position: int
    ) -> str | None:
        match effect:
            case Declare(buffer):
                name = self.name(buffer, name_of(buffer))
                if buffer.shape:
                    return f"{name} = {buffer.space}({_buffer_type(buffer)})"
                if not _is_set_first(buffer, block, position):
                    return f"{name} = {show(const(0, buffer.type))}"
            case Load(result):
                if result in self.layout.named:
                    return self.definition(result, self.labels.get(result, name_of(result)))
            case Store(buffer, _, value) if buffer.name == RESULT:
                return f"return {self.text(value).text}"
            case Store(buffer, subscripts, value):
                return self.assignment(self.element(buffer, subscripts), value, is_variable=not buffer.shape)
            case Atomic(result, buffer, subscripts, op):
                arguments = [self.element(buffer, subscripts), *(self.text(each).text for each in effect.arguments)]
                return self.call(f"atomic_{op}", arguments, result)
            case Warp(result, op, args, width, mask):
                arguments = [typed(arg, self.text(arg)).text for arg in args]
                if op not in (*VOTES, "sync") and (width < WARP_SIZE or mask is not ALL_LANES):
                    arguments.append(str(width))
                if mask is not ALL_LANES:
                    arguments.append(self.text(mask).text)
                return self.call(f"warp_{op}", arguments, result)
            case Opaque(result, name, args):
                arguments = [self.names[arg] if isinstance(arg, Buffer) else self.text(arg).text for arg in args]
                return self.call(name, arguments, result)
            case Assume(condition):
                return f"assume({self.text(condition).text})"
            case Barrier():
                return "barrier()"
            case Print(values=values):
                return f"print({print_arguments(effect, [typed(value, self.text(value)).text for value in values])})"
            case Lowered():
                raise TypeError(effect)
            case _:
                assert_never(effect)
        return None

    def call(self, function: str, arguments: list[str], result: Value | None) -> str:
        text = f"{function}({', '.join(arguments)})"
        if result is None or not self.layout.is_used(result):
            return text
        return f"{self.name(result, self.labels.get(result, name_of(result)))} = {text}"

    def assignment(self, target: str, value: Value, *, is_variable: bool) -> str:
        if len(value.args) == 2 and OPS[value.op].symbol and value.type is not BOOL and value not in self.names:
            left, right = map(self.text, value.args)
            if left.text == target:
                return f"{target} {OPS[value.op].symbol}= {right.text}"
        text = self.text(value)
        return f"{target} = {(typed(value, text) if is_variable else text).text}"

    def compound(self, effect: If | For | While, indent: str) -> Iterator[str]:
        match effect:
            case For(kind, variable, start, stop, step):
                bounds = [self.text(start).text] * (start is not ZERO or step != 1) + [self.text(stop).text]
                args = ", ".join(bounds + [str(step)] * (step != 1))
                yield f"{indent}for {self.name(variable, name_of(variable))} in {kind}({args}):"
            case If() | While():
                yield f"{indent}{'if' if isinstance(effect, If) else 'while'} {self.text(effect.condition).text}:"
        yield from self.block(effect.body, indent + _INDENT)
        match effect:
            case If(otherwise=[If() as only]) if not self.layout.before(only) and not self.lanes.of(only.condition):
                first, *rest = self.compound(only, indent)
                yield from (f"{indent}el{first.lstrip()}", *rest)
            case If(otherwise=[_, *_]):
                yield f"{indent}else:"
                yield from self.block(effect.otherwise, indent + _INDENT)

    def text(self, value: Value) -> Text:
        return Text(self.names[value]) if value in self.names else self.expansion(value)

    def expansion(self, value: Value) -> Text:
        if value not in self.loads:
            return self.chain(value) or spell(value, [self.text(arg) for arg in value.args])
        load = self.loads[value]
        element = Text(self.element(load.buffer, load.subscripts))
        if value in self.layout.bare:
            return element
        zero = const(0, value.type)
        return spell(apply("select", load.guard, value, zero), [self.text(load.guard), element, self.text(zero)])

    def chain(self, value: Value) -> Text | None:
        """A conjunction as `a <= x < b`, if it has that form."""
        if value.op != "and" or any(link.op not in ("lt", "le") or link in self.names for link in value.args):
            return None
        (low, middle), (again, high) = (link.args for link in value.args)
        if middle is not again or middle not in self.names:
            return None
        first, second = (OPS[link.op] for link in value.args)
        left, right = (self.text(bound).within(first.precedence + 1) for bound in (low, high))
        return Text(f"{left} {first.symbol} {self.names[middle]} {second.symbol} {right}", first.precedence)

    def element(self, buffer: Buffer, subscripts: tuple[Value, ...]) -> str:
        if not subscripts:
            return self.names[buffer]
        flat = ".flat" * (len(subscripts) < len(buffer.shape))
        return f"{self.names[buffer]}{flat}[{', '.join(self.text(each).text for each in subscripts)}]"
