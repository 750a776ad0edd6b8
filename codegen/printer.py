"""Machine code as the text of one C or CUDA function."""

import math
from collections.abc import Iterator, Sequence

from eqsat.codegen.dialect import Dialect
from eqsat.codegen.expressions import Expressions
from eqsat.codegen.inline import inline
from eqsat.codegen.machine import BREAK, HELPER_PREFIX, Carve, Define, Line, Vector, c_type, element_type, unary
from eqsat.codegen.names import Names
from eqsat.ir.kernel import Block, Buffer, Declare, Effect, For, If, Store, While, name_of, walk
from eqsat.ir.values import Value

_WIDTH = 120
_INDENT = "    "


class Function:
    def __init__(
        self,
        params: Sequence[tuple[Buffer | Value, str]],
        outputs: set[Buffer],
        body: Block,
        dialect: Dialect,
        *,
        drop_unused: bool = False,
        last: str = "",
        reserved: Sequence[str] = (),
        pragmas: str = "",
        result: Buffer | None = None,
    ) -> None:
        """`params` are buffers and machine values, each with the name wanted, and `last` declares one more.

        Buffers not in `outputs` are `const`. The `pragmas` come first in the body. The function returns the variable
        `result`, once its memory is freed.
        """
        body, free = inline(body, dialect)
        if drop_unused:
            params = [(param, name) for param, name in params if isinstance(param, Buffer) or param in free]
        self.params = [param for param, _ in params]
        self._alignment = dialect.alignment
        self._waits = any(isinstance(each, Line) and each.text.startswith("__sync") for each in walk(body))
        self._pool = Names(reserved)
        self._names: dict[Buffer | Value, str] = {param: self._pool.fresh(name) for param, name in params}
        self._expressions = Expressions(self._names)
        self._declarations = [self._declaration(param, outputs, dialect) for param in self.params] + [last] * bool(last)
        if result:
            self._expressions.read.add(result)
        lines = self._block(body, result)
        unused = [self._names[param] for param in self.params if param not in self._expressions.used]
        self._lines = pragmas.splitlines() + [f"{_INDENT}(void){name};" for name in unused] + lines
        self.names = list(self._expressions.foreign)  # of the functions and macros that it uses

    def signature(self, head: str) -> str:
        """`head` is all that stands before the parameters."""
        lines = [f"{head}({', '.join(self._declarations) or 'void'})"]
        if len(lines[0]) > _WIDTH - 2:
            lines = [f"{head}("]
            for declaration in self._declarations:
                if len(lines) == 1 or len(lines[-1]) + len(declaration) > _WIDTH - 4:
                    lines.append(_INDENT[1:])
                lines[-1] += f" {declaration},"
            lines[-1] = lines[-1].removesuffix(",") + ")"
        return "\n".join(lines)

    def definition(self, head: str) -> str:
        return "\n".join([f"{self.signature(head)} {{", *self._lines, "}"])

    def _declaration(self, param: Buffer | Value, outputs: set[Buffer], dialect: Dialect) -> str:
        if isinstance(param, Value):
            return f"{c_type(param.type)} {self._names[param]}"
        # A compiler may keep what a `restrict` pointer gave in a register across a barrier.
        restrict = "" if param in outputs and self._waits else f"{dialect.restrict} "
        return f"{'const ' * (param not in outputs)}{c_type(element_type(param))} *{restrict}{self._names[param]}"

    def _text(self, thing: Value | Buffer) -> str:
        return self._expressions.name(thing) if isinstance(thing, Buffer) else self._expressions.write(thing).text

    def _introduce(self, thing: Buffer | Value, wanted: str) -> str:
        self._names[thing] = self._pool.fresh(wanted)
        return self._names[thing]

    def _block(self, block: Block, result: Buffer | None = None) -> list[str]:
        count = len(self._names)
        lines: list[str] = []
        with self._pool.scope():
            for previous, effect, following in zip((None, *block), block, (*block[1:], None)):
                if not _initial_value(previous, effect):
                    lines += self._statement(effect, following)
            # All the loads of a variable may have turned out dead.
            buffers = [effect.buffer for effect in block if isinstance(effect, Declare)]
            lines += [f"(void){self._names[buffer]};" for buffer in buffers if buffer not in self._expressions.read]
            heap = [self._names[buffer] for buffer in buffers if buffer.space == "heap"]
            lines += [f"{self._expressions.call('eqsat_free', [name]).text};" for name in heap]
            if result:
                lines.append(f"return {self._names[result]};")
        while len(self._names) > count:
            self._names.popitem()
        return [line if line.startswith("#") else _INDENT + line for line in lines]

    def _statement(self, effect: Effect, following: Effect | None = None) -> Iterator[str]:
        match effect:
            case Define():
                yield from self._define(effect)
            case Carve(buffer, offset):
                type_, start = c_type(element_type(buffer)), self._text(offset)
                yield f"{type_} *const {self._introduce(buffer, name_of(buffer))} = ({type_} *)&eqsat_shared[{start}];"
                self._expressions.foreign["eqsat_shared"] = None
            case Declare(buffer) if buffer.space == "heap":
                memory = self._expressions.call("eqsat_allocate", [str(buffer.bytes)]).text
                yield f"{c_type(element_type(buffer))} *const {self._introduce(buffer, name_of(buffer))} = {memory};"
            case Declare(buffer) if buffer.shape:
                size = max(1, math.prod(extent.data for extent in buffer.shape))
                space = "__shared__ __align__(16) " if buffer.space == "shared" else self._alignment
                yield f"{space}{c_type(element_type(buffer))} {self._introduce(buffer, name_of(buffer))}[{size}];"
            case Declare(buffer):
                first = self._text(initial) if (initial := _initial_value(effect, following)) else _zero(buffer)
                yield f"{c_type(element_type(buffer))} {self._introduce(buffer, name_of(buffer))} = {first};"
            case Store(buffer, offset, value) if offset and isinstance(value.type, Vector):
                arguments = [f"&{self._expressions.element(buffer, offset)}", self._text(value)]
                yield f"{self._expressions.call(f'{HELPER_PREFIX}store_{value.type}', arguments).text};"
            case Store(buffer, offset, value):
                yield from self._assignment(self._expressions.element(buffer, offset), value)
            case If(condition, body, otherwise) if otherwise == (BREAK,):
                yield f"if ({self._text(unary('!', condition))}) break;"
                yield from (line.removeprefix(_INDENT) for line in self._block(body))
            case If(condition, body, otherwise):
                yield f"if ({self._text(condition)}) {{"
                yield from self._block(body)
                if otherwise:
                    yield "} else {"
                    yield from self._block(otherwise)
                yield "}"
            case For():
                yield from self._loop(effect)
            case While((), condition, body):
                yield from (f"while ({self._text(condition)}) {{", *self._block(body), "}")
            case While(head, condition, body):
                yield from ("for (;;) {", *self._block((*head, Line("if (!({})) break;", (condition,)), *body)), "}")
            case Line(text, values, _, names, result):
                self._expressions.foreign.update(dict.fromkeys(names))
                self._expressions.read.update(value for value in values if isinstance(value, Buffer))
                text = text.format(*map(self._text, values))
                if result is not None:
                    text = f"const {c_type(result.type)} {self._introduce(result, name_of(result))} = {text}"
                yield text

    def _define(self, define: Define) -> Iterator[str]:
        value, type_ = define.value, c_type(define.value.type)
        if not define.setup:
            text = self._expressions.spell(value).text
            wanted = define.label or (f"{name_of(value.data[0])}_value" if value.op == "load" else "")
            yield f"const {type_} {self._introduce(value, wanted)} = {text};"
            return
        guard, load, zero = value.args
        name = self._introduce(value, define.label)
        yield f"{type_} {name} = {self._text(zero)};"
        yield from self._statement(If(guard, (*define.setup, Line(f"{name} = {{}};", (load,)))))

    def _assignment(self, target: str, value: Value) -> Iterator[str]:
        updates = value.op in ("+", "-", "*") and len(value.args) == 2 and value not in self._names
        was_read = set(self._expressions.read)
        if updates and self._text(value.args[0]) == target:
            self._expressions.read = was_read  # to clang, an update is no use
            yield f"{target} {value.op}= {self._text(value.args[1])};"
        elif self._text(value) == target:
            yield f"(void){target};"  # compilers warn of an assignment that does nothing
        else:
            yield f"{target} = {self._text(value)};"

    def _loop(self, loop: For) -> Iterator[str]:
        start, stop = self._text(loop.start), self._text(loop.stop)
        with self._pool.scope():
            name = self._introduce(loop.variable, name_of(loop.variable))
            relation, sign = ("<", "+") if loop.step > 0 else (">", "-")
            advance = f"{name}{sign * 2}" if abs(loop.step) == 1 else f"{name} {sign}= {abs(loop.step)}"
            body = self._block(loop.body)
            del self._names[loop.variable]
        yield from (
            f"for ({c_type(loop.variable.type)} {name} = {start}; {name} {relation} {stop}; {advance}) {{",
            *body,
            "}",
        )


def _zero(variable: Buffer) -> str:
    return "{0}" if isinstance(variable.type, Vector) else "0"


def _initial_value(first: Effect | None, second: Effect | None) -> Value | None:
    """Where a variable is declared and then set, the two make one statement."""
    if isinstance(first, Declare) and isinstance(second, Store) and not first.buffer.shape and not second.subscripts:
        return second.value if first.buffer == second.buffer else None
    return None
