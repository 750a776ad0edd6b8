"""Translates a kernel literally to C or CUDA, as an oracle and a baseline.

With default `Options` the output has the language's exact meaning. The options drop the fix-ups that a programmer
who knows the data would not type. Not translated: tiles, `shared`, `barrier`, `print`, `while`, `.flat`, named
constants, helper functions, `rsqrt`, `f16` and `bf16`.
"""

import ast
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from harness.syntax import DTYPES, FLOATS, INTS, Kernel, Param, declare, error, evaluate, literal, subscripts_of

MATH = {"fma", "sqrt", "exp", "exp2", "log", "log2", "sin", "cos", "tanh", "erf", "floor", "ceil", "trunc", "pow"}
OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.LShift: "<<", ast.RShift: ">>",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
}  # fmt: skip
RESERVED = re.compile(  # names that C, CUDA or the generated code has a use for
    r"auto|case|char|const|default|delete|do|double|enum|extern|float|goto|inline|int|long|new|operator|private|public"
    r"|register|restrict|short|signed|sizeof|static|struct|switch|template|this|true|false|union|unsigned|void|volatile"
    rf"|blockIdx|threadIdx|INFINITY|NAN|({'|'.join(MATH)}|fabs|fmin|fmax)f?|.*_(t|stop|wide|index|[iuf]\d+|)"
)


@dataclass(frozen=True)
class Options:
    """How to spell the kernel. Each option that is on is a promise by the caller."""

    int32: bool = False  # every `index` value fits in int32_t
    nonneg: bool = False  # every // and % has a dividend >= 0 and a divisor > 0: plain / and %
    finite: bool = False  # min and max see no NaN, and float-to-integer casts are in range


def _c_name(name: str) -> str:
    return f"{name}_" if RESERVED.fullmatch(name) else name


class Translator:
    """One pass over a kernel. Expressions come back as (C text, type)."""

    def __init__(self, kernel: Kernel, options: Options, cuda: bool) -> None:
        self.kernel, self.options, self.cuda = kernel, options, cuda
        self.ctype = {"bool": "bool", "index": "int32_t" if options.int32 else "int64_t"} | INTS | FLOATS
        self.buffers = {p.name: p for p in kernel.params if p.shape is not None}
        self.types = {p.name: p.type for p in kernel.params if p.shape is None}
        self.locals: list[str] = []
        self.helpers: dict[str, str] = {}

    def source(self) -> str:
        params, narrowed = [], []
        for p in self.kernel.params:
            c = "int64_t" if p.type == "index" else self.ctype[p.type]
            name = _c_name(p.name)
            if p.shape is not None:
                const = "" if p.name in self.kernel.written else "const "
                params.append(f"{const}{c} *{'__restrict__' if self.cuda else 'restrict'} {name}")
            elif p.type == "index" and self.options.int32:
                params.append(f"{c} {name}_wide")
                narrowed.append(f"int32_t {name} = (int32_t){name}_wide;")
            else:
                params.append(f"{c} {name}")
        body = list(self.block(self.kernel.body))
        head = ('extern "C" __global__ ' if self.cuda else "") + f"void {self.kernel.name}({', '.join(params)}) {{"
        includes = [f"#include <{h}.h>" for h in ("math", "stdbool", "stdint", "string")]
        inside = ["    " + line for line in narrowed + self.locals] + body
        return "\n".join([*includes, *self.helpers.values(), "", head, *inside, "}", ""])

    # Statements

    def block(self, body: Sequence[ast.stmt]) -> Iterator[str]:
        return ("    " + line for node in body for line in self.statement(node))

    def statement(self, node: ast.stmt) -> Iterator[str]:
        match node:
            case ast.Pass() | ast.Expr(value=ast.Constant() | ast.Call(func=ast.Name(id="assume"))):
                pass
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(func=ast.Name(id="local"), args=[spec])):
                p = self.buffers[name] = declare(name, spec)
                yield f"{self.ctype[p.type]} {_c_name(name)}[{math.prod(evaluate(e, {}) for e in p.shape or ())}];"
            case ast.Assign(targets=[target], value=value):
                yield self.assign(target, value)
            case ast.AugAssign(target=target, op=op, value=value):
                yield self.assign(target, ast.copy_location(ast.BinOp(target, op, value), node))
            case ast.If(test=test, body=body, orelse=orelse):
                yield f"if ({self.typed(test, 'bool')}) {{"
                yield from self.block(body)
                if orelse:
                    yield "} else {"
                    yield from self.block(orelse)
                yield "}"
            case ast.For(target=ast.Name(id=var), iter=ast.Call(func=ast.Name(id=kind)) as call, orelse=[]):
                if var in self.types:
                    raise error(node, "the loop variable's name is in use")
                head = self.loop(node, _c_name(var), kind, call.args)
                self.types[var] = "index"
                yield head
                yield from self.block(node.body)
                yield "}"
                del self.types[var]
            case _:
                raise error(node, "unsupported statement")

    def assign(self, target: ast.expr, value: ast.expr) -> str:
        if isinstance(target, ast.Name) and target.id not in self.types:
            text, t = self.expr(value)
            self.types[target.id] = t
            self.locals.append(f"{self.ctype[t]} {_c_name(target.id)};")
            return f"{_c_name(target.id)} = {text};"
        place, t = self.expr(target)
        return f"{place} = {self.typed(value, t)};"

    def loop(self, node: ast.For, var: str, kind: str, args: list[ast.expr]) -> str:
        if not 1 <= len(args) <= {"range": 3, "grid": 1, "threads": 1}.get(kind, 0):
            raise error(node, "unsupported loop")
        c = self.ctype["index"]
        if self.cuda and kind != "range":  # the innermost loop of a kind is x
            axis = "zyx"[3 - len(_extents([node], kind))]
            return f"{{ {c} {var} = {'blockIdx' if kind == 'grid' else 'threadIdx'}.{axis};"
        bounds = [self.typed(a, "index") for a in args]
        start, stop = ("0", bounds[0]) if len(args) == 1 else bounds[:2]
        step = literal(args[2]) if len(args) == 3 else 1
        if not step:
            raise error(node, "the step must be a literal other than 0")
        test = f"{var} {'<' if step > 0 else '>'} {var}_stop"
        return f"for ({c} {var} = {start}, {var}_stop = {stop}; {test}; {var} += {step}) {{"

    # Expressions

    def typed(self, node: ast.expr, want: str) -> str:
        text, t = self.expr(node, want)
        if t != want:
            raise error(node, f"expected {want}, found {t}")
        return text

    def alike(self, nodes: Sequence[ast.expr], hint: str | None = None) -> tuple[list[str], str]:
        """Operands of one type: that of the first that is not a literal, else `hint`, else the default."""
        first = next((n for n in nodes if literal(n) is None), None)
        if first is None:
            t = hint or ("f32" if any(isinstance(literal(n), float) for n in nodes) else "index")
            return [self.typed(n, t) for n in nodes], t
        text, t = self.expr(first, hint)
        return [text if n is first else self.typed(n, t) for n in nodes], t

    def helper(self, name: str, result: str, t: str, args: Sequence[str], body: str) -> str:
        name = f"{name}_{t}"
        params = ", ".join(f"{self.ctype[t]} {p}" for p in "ab"[: len(args)])
        device = "__device__ " if self.cuda else ""
        self.helpers[name] = f"static inline {device}{self.ctype[result]} {name}({params}) {{ {body} }}"
        return f"{name}({', '.join(args)})"

    def constant(self, node: ast.expr, value: float, t: str) -> str:
        if t in FLOATS:
            if math.isfinite(value):
                text = repr(float(value)) + ("f" if t == "f32" else "")
            else:
                text = f"({self.ctype[t]})" + {"inf": "INFINITY", "-inf": "-INFINITY", "nan": "NAN"}[str(value)]
            return f"({text})" if text[0] in "-(" else text
        if t == "bool" or isinstance(value, float) or not np.iinfo(DTYPES[t]).min <= value <= np.iinfo(DTYPES[t]).max:
            raise error(node, f"not a value of {t}")
        if t == "index" and self.options.int32:
            return f"({value})" if value < 0 else str(value)
        return f"({self.ctype[t]}){value}" if abs(value) < 2**63 else f"({self.ctype[t]}){value % 2**64}u"

    def expr(self, node: ast.expr, hint: str | None = None) -> tuple[str, str]:
        if (value := literal(node)) is not None:
            t = hint or ("f32" if isinstance(value, float) else "index")
            return self.constant(node, value, t), t
        match node:
            case ast.Constant(value=bool() as flag):
                return str(flag).lower(), "bool"
            case ast.Name(id=name) if name in self.types:
                return _c_name(name), self.types[name]
            case ast.Subscript(value=ast.Name(id=name)) if name in self.buffers:
                return f"{_c_name(name)}[{self.offset(node, self.buffers[name])}]", self.buffers[name].type
            case ast.BinOp(left=left, op=op, right=right) if type(op) in OPERATORS:
                (a, b), t = self.alike([left, right])
                return self.binary(node, OPERATORS[type(op)], a, b, t, right), t
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return f"(!{self.typed(operand, 'bool')})", "bool"
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                a, t = self.expr(operand)
                return self.negate(a, t), t
            case ast.UnaryOp(op=ast.Invert(), operand=operand):
                a, t = self.expr(operand)
                return (f"(!{a})" if t == "bool" else f"({self.ctype[t]})~{a}"), t
            case ast.BoolOp(op=op, values=values):
                joiner = " && " if isinstance(op, ast.And) else " || "
                return f"({joiner.join(self.typed(v, 'bool') for v in values)})", "bool"
            case ast.Compare(left=left, ops=ops, comparators=rest) if all(type(op) in OPERATORS for op in ops):
                sides, _ = self.alike([left, *rest])
                links = (f"{sides[k]} {OPERATORS[type(op)]} {sides[k + 1]}" for k, op in enumerate(ops))
                return f"({' && '.join(links)})", "bool"
            case ast.IfExp(test=test, body=body, orelse=orelse):
                (a, b), t = self.alike([body, orelse], hint)
                return f"({self.typed(test, 'bool')} ? {a} : {b})", t
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
                return self.call(node, name, args)
        raise error(node, "unknown name or unsupported expression")

    def offset(self, node: ast.Subscript, buffer: Param) -> str:
        subscripts, shape = subscripts_of(node), buffer.shape or ()
        if len(subscripts) != len(shape):
            raise error(node, f"expected {len(shape)} subscripts")
        flat = ""
        for subscript, extent in zip(subscripts, shape, strict=True):
            text, t = self.expr(subscript)
            if t != "index" and t not in INTS:
                raise error(subscript, "a subscript must be an integer")
            text = self.cast(text, t, "index")
            flat = f"({flat} * {self.typed(extent, 'index')} + {text})" if flat else text
        return flat

    def wrapping(self, op: str, a: str, b: str, t: str) -> str:
        """Fixed-width arithmetic goes through an unsigned type, since signed overflow is undefined in C."""
        if t in ("u32", "u64"):
            return f"({a} {op} {b})"
        wide = "uint64_t" if t == "i64" else "uint32_t"
        return f"({self.ctype[t]})(({wide}){a} {op} ({wide}){b})"

    def negate(self, a: str, t: str) -> str:
        return self.wrapping("-", "0", a, t) if t in INTS else f"(-{a})"

    def binary(self, node: ast.expr, op: str, a: str, b: str, t: str, right: ast.expr) -> str:
        allowed = "+ - * /" if t in FLOATS else "& | ^" if t == "bool" else "+ - * // % tdiv tmod & | ^ << >>"
        if op not in allowed.split():
            raise error(node, f"{op} is not defined on {t}")
        if op in ("//", "%", "tdiv", "tmod"):
            return self.divide(op, a, b, t)
        if t not in INTS:
            return f"({a} * (({self.ctype[t]})1 << {b}))" if op == "<<" else f"({a} {op} {b})"
        if op not in ("<<", ">>"):
            return self.wrapping(op, a, b, t)

        def shift(a: str, b: str) -> str:
            return self.wrapping(op, a, b, t) if op == "<<" else f"({self.ctype[t]})({a} >> {b})"

        count, width = literal(right), int(t[1:])
        if count is not None and 0 <= count < width:
            return shift(a, b)
        spill = "(a < 0 ? -1 : 0)" if op == ">>" and t[0] == "i" else "0"
        body = f"return (uint64_t)b < {width} ? {shift('a', 'b')} : {spill};"
        return self.helper("shl" if op == "<<" else "shr", t, t, [a, b], body)

    def divide(self, op: str, a: str, b: str, t: str) -> str:
        c = "/" if op in ("//", "tdiv") else "%"
        if self.options.nonneg and op in ("//", "%"):
            return f"({a} {c} {b})"
        body, result = "if (b == 0) return 0; ", f"a {c} b"
        if t[0] == "i":
            body += f"if (b == -1) return {self.negate('a', t) if c == '/' else 0}; "
            inexact = "(a % b != 0 && (a < 0) != (b < 0))"
            result += {"//": f" - {inexact}", "%": f" + ({inexact} ? b : 0)"}.get(op, "")
        return self.helper({"//": "floordiv", "%": "floormod"}.get(op, op), t, t, [a, b], f"{body}return {result};")

    def cast(self, a: str, source: str, t: str) -> str:
        if source == t:
            return a
        if source not in FLOATS or t in FLOATS or t == "bool" or self.options.finite:
            return f"({self.ctype[t]}){a}"
        c = self.ctype[t]
        limits, top = np.iinfo(c[:-2]), f"{c[:-2].upper()}_MAX"
        low = f"{c[:-2].upper()}_MIN" if limits.min else "0"
        body = f"return a != a ? 0 : a <= {limits.min}.0 ? {low} : a >= {limits.max + 1}.0 ? {top} : ({c})a;"
        return self.helper(f"{t}_from", t, source, [a], body)

    def call(self, node: ast.expr, name: str, args: list[ast.expr]) -> tuple[str, str]:
        if name in DTYPES and len(args) == 1:
            direct = name in FLOATS or (name == "u64" and isinstance(v := literal(args[0]), int) and v >= 0)
            a, t = self.expr(args[0], name if direct and literal(args[0]) is not None else None)
            return self.cast(a, t, name), name
        if name == "bitcast" and len(args) == 2:
            (a, t), to = self.expr(args[0]), ast.unparse(args[1])
            if {t, to} - INTS.keys() - FLOATS.keys() or t[1:] != to[1:]:
                raise error(node, "bitcast needs two types of one width")
            body = f"{self.ctype[to]} r; memcpy(&r, &a, sizeof r); return r;"
            return self.helper(f"{to}_bits", to, t, [a], body), to
        arity = {"fma": 3, "abs": 1} | dict.fromkeys(("pow", "min", "max", "tdiv", "tmod"), 2)
        if len(args) != arity.get(name, 1 if name in MATH else -1):
            raise error(node, "unknown function, or wrong number of arguments")
        texts, t = self.alike(args, "f32" if name in MATH else None)
        if name in ("tdiv", "tmod"):
            return self.binary(node, name, texts[0], texts[1], t, args[1]), t
        if name in ("min", "max"):
            if t in FLOATS and self.options.finite and self.cuda:
                return f"f{name}{'f' if t == 'f32' else ''}({', '.join(texts)})", t
            nan = " || a != a" if t in FLOATS and not self.options.finite else ""
            return self.helper(name, t, t, texts, f"return a {'<' if name == 'min' else '>'} b{nan} ? a : b;"), t
        if t in FLOATS:
            return f"{'fabs' if name == 'abs' else name}{'f' if t == 'f32' else ''}({', '.join(texts)})", t
        if name == "abs":
            return self.helper(name, t, t, texts, f"return a < 0 ? {self.negate('a', t)} : a;"), t
        raise error(node, f"{name} is not defined on {t}")


def _extents(body: Sequence[ast.stmt], kind: str) -> list[ast.expr]:
    """The extents of the `grid` or the `threads` loops in `body`, outermost first."""
    calls = (n.iter for stmt in body for n in ast.walk(stmt) if isinstance(n, ast.For))
    return [c.args[0] for c in calls if isinstance(c, ast.Call) and ast.unparse(c.func) == kind]


def to_c(kernel: Kernel, options: Options | None = None) -> str:
    """A C function with the kernel's name and parameters. Every loop is sequential."""
    return Translator(kernel, options or Options(), cuda=False).source()


def to_cuda(kernel: Kernel, options: Options | None = None) -> str:
    """A `__global__` function. With no `grid` it runs in one thread.

    The kernel must have at most one nest of `threads` loops, and no store outside it.
    """
    return Translator(kernel, options or Options(), cuda=True).source()


def with_launcher(kernel: Kernel, options: Options | None = None) -> str:
    """`to_cuda` and a host function `NAME_launch` with the kernel's parameters. Only those two names are exposed."""
    host = Translator(kernel, Options(nonneg=True), cuda=False)
    grid, block = (
        ", ".join(host.typed(extent, "index") for extent in reversed(_extents(kernel.body, kind)))
        for kind in ("grid", "threads")
    )
    names = [_c_name(p.name) for p in kernel.params]
    params = [f"{host.ctype[p.type]} {'' if p.shape is None else '*'}{name}" for p, name in zip(kernel.params, names)]
    launch = f"{kernel.name}_code::{kernel.name}<<<dim3({grid}), dim3({block})>>>({', '.join(names)});"
    device = f"namespace {kernel.name}_code {{\n{to_cuda(kernel, options)}}}"
    return f"{device}\n\nvoid {kernel.name}_launch({', '.join(params)}) {{\n    {launch}\n}}\n"
