"""The statements of a kernel, and the helpers that it inlines."""

import ast
from collections import ChainMap
from typing import Literal

from eqsat.ir.kernel import Assume, Barrier, Buffer, Declare, Kernel, Store
from eqsat.ir.source import InputError, Place
from eqsat.ir.types import BOOL, INDEX, Type
from eqsat.ir.values import TRUE, ZERO, Value, negation
from eqsat.lang.blocks import Binding, OpenLoop, OpenRegion, Unset
from eqsat.lang.builder import Builder
from eqsat.lang.interface import Interface, buffer_parts
from eqsat.lang.literals import Operand
from eqsat.lang.module import Module, defaults, dotted, only_chooses, pairs, parameters, returns_a_value, type_in
from eqsat.lang.operands import ATOMICS, WARPS, OperandReader
from eqsat.lang.prints import read_print
from eqsat.lang.views import View

MAX_STATEMENTS = 100_000  # counted after helpers are inlined


class StatementReader(OperandReader):
    """Reads all but loops."""

    def __init__(self, module: Module, name: str, builder: Builder) -> None:
        self.definition, source = module.functions[name]  # that is being read
        super().__init__(source, module, builder)
        self.functions = {other: each for other, each in module.functions.items() if other != name}
        self.inlining: list[tuple[str, list[ast.expr]]] = []  # each call's helper and arguments
        self.statements = 0
        self.loop: OpenLoop | None = None  # the innermost
        self.function = OpenRegion(keeps_names=False)

    def kernel(self, interface: Interface) -> Kernel:
        definition, wanted = self.definition, type_in(self.definition.returns, self.source)
        self.bindings.update(interface.names)
        with self.at(definition):
            result = self.run()
            if result is not None and wanted not in (None, result.type):
                raise InputError(f"{definition.name} is to return {wanted}, not {result.type}")
            return self.builder.kernel(definition.name, list(interface.params.values()), result)

    def run(self) -> Value | None:
        """Read the statements of the current function, and give what they return."""
        outer = self.loop, self.function
        with self.builder.region(keeps_names=False) as function:
            self.loop, self.function = None, function
            self.block(self.definition.body)
        self.loop, self.function = outer
        if function.may_give_nothing and returns_a_value(self.definition):
            raise InputError(f"{self.definition.name} must return a value on every path")
        return function.result

    def returned(self, node: ast.expr) -> Operand:
        operand, type_ = self.outermost(node), type_in(self.definition.returns, self.source)
        return self.settle(operand, type_) if type_ else operand

    # Helpers

    def call(self, name: str, args: list[ast.expr]) -> Operand:
        return self.helper_value(name, args, []) if name in self.functions else super().call(name, args)

    def special(self, node: ast.expr) -> Operand:
        if isinstance(node, ast.Call) and (name := dotted(node.func)) in self.functions:
            return self.helper_value(name, node.args, node.keywords)
        return super().special(node)

    def helper_value(self, name: str, args: list[ast.expr], keywords: list[ast.keyword]) -> Operand:
        if not returns_a_value(self.functions[name][0]):
            raise InputError(f"{name} returns no value")
        return self.inline(name, args, keywords)

    def inline(self, name: str, args: list[ast.expr], keywords: list[ast.keyword]) -> Operand:
        definition, source = self.functions[name]
        if any(name == caller for caller, _ in self.inlining):
            raise InputError(f"{name} calls itself, but helpers are inlined")
        types = {arg.arg: type_in(arg.annotation, source) for arg in parameters(definition)}
        passed = self.passed(name, args, keywords)
        given = {param: self.argument(node, types[param]) for param, node in passed.items()}
        scope = self.builder.scope
        saved = scope.names, scope.homes, self.definition, self.source
        scope.names, scope.homes, self.definition, self.source = ChainMap(), ChainMap(), definition, source
        left_out = {param: node for param, node in defaults(definition).items() if param not in given}
        scope.names.update(given | {param: self.argument(node, types[param]) for param, node in left_out.items()})
        self.inlining.append((name, args))
        result = self.result(definition.body) if only_chooses(definition) else self.run() or ZERO
        self.inlining.pop()
        scope.names, scope.homes, self.definition, self.source = saved
        return self.settle(result, type_in(definition.returns, source)) if definition.returns else result

    def passed(self, name: str, args: list[ast.expr], keywords: list[ast.keyword]) -> dict[str, ast.expr]:
        """The parameter for which each argument of a helper stands."""
        definition, source = self.functions[name]
        if definition.args.vararg or definition.args.kwarg:
            raise source.error(definition, "parameters must be plain: no *args or **kwargs")
        params = [arg.arg for arg in parameters(definition)]
        passed = dict(zip(params, args))
        for keyword in keywords:
            if keyword.arg not in params or keyword.arg in passed:
                raise self.source.error(keyword, f"{name} has no parameter {keyword.arg} that is still free")
            passed[keyword.arg] = keyword.value
        if len(args) > len(params) or set(params) - passed.keys() - defaults(definition).keys():
            count = len(args) + len(keywords)
            raise InputError(f"{name} takes {len(params)} argument{'s' * (len(params) != 1)}, not {count}")
        return passed

    def argument(self, node: ast.expr, type_: Type | None) -> Binding:
        return self.value(node, type_) if type_ and not self.is_array(node) else self.binding(node)

    def result(self, body: list[ast.stmt]) -> Operand:
        """What a helper that only chooses returns. Its literals keep having no type, and its tests may be masks."""
        for position, node in enumerate(body):
            match node:
                case ast.Return(ast.expr() as value):
                    self.count_statement()
                    self.place = self.source.place(node)
                    return self.operand(value)
                case ast.If(test, taken, other) if returns_a_value(node):
                    rest = body[position + 1 :]
                    return self.either(self.value(test, BOOL), taken + rest, other + rest, _is_static(test))
            self.block([node])
        raise InputError(f"{self.definition.name} must return a value on every path")

    def either(self, condition: Value, taken: list[ast.stmt], other: list[ast.stmt], is_static: bool) -> Operand:
        if is_static:
            return self.result(taken if condition is TRUE else other)
        first = self.under(condition, lambda: self.result(taken))
        return self.select(condition, first, self.under(negation(condition), lambda: self.result(other)))

    # Statements

    def block(self, body: list[ast.stmt]) -> None:
        for node in body:
            if self.builder.scope.has_left:
                break
            with self.at(node):
                self.count_statement()
                self.place = self.source.place(node)
                self.statement(node, self.place)

    def count_statement(self) -> None:
        self.statements += 1
        if self.statements > MAX_STATEMENTS:
            raise InputError(f"with its helpers inlined, the kernel has over {MAX_STATEMENTS:,} statements")

    def statement(self, node: ast.stmt, place: Place) -> None:
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.Expr(ast.Call(ast.Name("assume"), [condition], [])):
                self.builder.add(Assume(self.value(condition, BOOL), place=place))
            case ast.Expr(ast.Call(function, args, keywords)) if (helper := dotted(function)) in self.functions:
                self.inline(helper, args, keywords)
            case ast.Expr(ast.Call(ast.Name(name), args, [])) if name in ATOMICS or name in WARPS:
                (self.atomic if name in ATOMICS else self.warp)(name, args)
            case ast.Expr(ast.Call(ast.Name("barrier"), [], [])):
                self.builder.add(Barrier(place=place))
            case ast.Expr(ast.Call(ast.Name("print")) as call):
                self.builder.add(read_print(call, self, place))
            case ast.Expr(ast.Call(ast.Name("store"), [ast.Subscript() as element, value, mask], [])):
                self.store(element, self.outermost(value), self.value(mask, BOOL))
            case ast.Expr(value):
                self.operand(value)
                raise InputError("this value is not used: assign it or store it")
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("local" | "shared" as space), [spec], [])):
                self.scratch(name, spec, "shared" if space == "shared" else "local", place)
            case ast.Assign([ast.Tuple(targets)], value) if shape := self.shape(value):
                if len(targets) != len(shape):
                    raise InputError(f"this shape has {len(shape)} extent{'s' * (len(shape) > 1)}, not {len(targets)}")
                for target, extent in zip(targets, shape):
                    self.assign(target, extent)
            case ast.Assign(targets, value):
                parts = [pair for target in targets for pair in pairs(target, value)]
                read = {source: self.binding if isinstance(to, ast.Name) else self.outermost for to, source in parts}
                bindings = {source: read[source](source) for source in read}
                for target, source in parts:
                    self.assign(target, bindings[source])
            case ast.AnnAssign(target, annotation, ast.expr() as value):
                self.assign(target, self.value(value, self.type(annotation)))
            case ast.AugAssign(target, op, value):
                self.assign(target, self.operate(self.operator(op), [self.operand(target), self.outermost(value)]))
            case ast.If(test, body, orelse) if _is_static(test):
                self.block(body if self.value(test) is TRUE else orelse)
            case ast.If(test, body, orelse):
                condition_value = self.scalar(test, BOOL, "select with `a if mask else b`, or use store(x[t], v, mask)")
                with self.builder.nested() as taken:
                    self.block(body)
                with self.builder.nested() as other:
                    self.block(orelse)
                self.builder.join(condition_value, taken, other, place)
            case ast.Return(given):
                self.builder.leave(self.function, self.returned(given) if given else None, place)
            case ast.Break() if self.loop:
                self.builder.leave(self.loop, place=place)
            case ast.Continue() if self.loop:
                self.builder.skip(self.loop, place)
            case ast.Break() | ast.Continue():
                raise InputError("this must stand inside a loop")
            case _:
                raise InputError(f"`{place.text[place.column - 1 :].split()[0]}` is not in the language here")

    def scratch(self, name: str, spec: ast.expr, space: Literal["local", "shared"], place: Place) -> None:
        if isinstance(self.bindings.get(name), Value):
            raise InputError(f"{name} is a variable already")
        type_, extents = buffer_parts(spec, self)
        shape = tuple(self.scalar(extent, INDEX) for extent in extents)
        self.bindings[name] = buffer = Buffer(self.builder.unique(name), type_, shape, space)
        self.builder.add(Declare(buffer, place=place))

    def store(self, target: ast.Subscript, operand: Operand, mask: Value = TRUE) -> None:
        buffer, subscripts = self.element(target)
        value = self.settle(operand, buffer.type)
        if value.type is not buffer.type:
            raise InputError(f"the buffer holds {buffer.type}, not {value.type}: write {buffer.type}(...)")
        self.builder.add(self.tiles.stored(Store(buffer, subscripts, value, place=self.source.place(target)), mask))

    def assign(self, target: ast.expr, given: Binding) -> None:
        match target, given:
            case ast.Name(name), Buffer() | View() | Unset():
                self.bindings[name] = given
            case ast.Name(name), Value() | int() | float() | tuple():
                if isinstance(old := self.bindings.get(name), Buffer | View):
                    raise InputError(f"{name} is a buffer: store to an element, as in {name}[i] = ...")
                self.bindings[name] = value = self.assigned(name, given, old.type if isinstance(old, Value) else None)
                self.tiles.shape(value)
                self.builder.labels.setdefault(value, name)
            case ast.Subscript(), Value() | int() | float() | tuple():
                self.store(target, given)
            case _:
                raise self.source.error(target, "only a variable or a buffer's element can be assigned")

    def assigned(self, name: str, operand: Operand, old: Type | None) -> Value:
        """The new value of a variable that may have a type already."""
        value = self.settle(operand, old)
        if old not in (None, value.type):
            raise InputError(f"{name} is {old}, not {value.type}: a variable keeps its first type")
        return value


def _is_static(test: ast.expr) -> bool:
    """Whether it is `x is None`, of whose arms only one makes sense."""
    return isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Is | ast.IsNot)
