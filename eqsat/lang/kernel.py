"""The kernel language: a module's syntax tree to a `Kernel`."""

import ast
from dataclasses import replace

from eqsat.ir.declared import NOTHING_DECLARED, Vocabulary
from eqsat.ir.kernel import Kernel
from eqsat.ir.source import InputError, Place
from eqsat.ir.types import TYPES
from eqsat.lang.builder import Builder
from eqsat.lang.expression import suggestion
from eqsat.lang.grids import as_python_runs
from eqsat.lang.interface import Interface, read_interface
from eqsat.lang.loops import KernelReader
from eqsat.lang.mixing import FloatMixer, NumPyMixer
from eqsat.lang.module import Module, called, dotted, pairs, returns_a_value
from eqsat.lang.operands import OperandReader
from eqsat.lang.source import Source
from eqsat.lang.statements import MAX_STATEMENTS
from eqsat.lang.validate import validate


def parse_kernel(
    text: str, file: str = "<kernel>", name: str | None = None, declared: Vocabulary = NOTHING_DECLARED
) -> Kernel:
    """The kernel in a module's text. `name` picks one, where there are several."""
    module = _read_module(Source(text, file, declared=declared))
    if name is not None and name not in module.functions:
        raise InputError(f"there is no function {name}{suggestion(name, module.functions)}", Place(file))
    name = name or _only_kernel(module, file)
    decorators = (
        each.func if isinstance(each, ast.Call) else each for each in module.functions[name][0].decorator_list
    )
    is_decorated = any(dotted(each) in ("kernel", "eqsat.kernel") for each in decorators)
    return build_kernel(module, name, read_interface(module, name), is_decorated=is_decorated)


def build_kernel(module: Module, name: str, interface: Interface, *, is_decorated: bool) -> Kernel:
    """Types are mixed only in a kernel that has no meaning otherwise, so no other is any slower or less exact."""
    definition, source = module.functions[name]
    mixer = NumPyMixer if is_decorated else FloatMixer
    try:
        if interface.untyped:
            kernel = mixer.read(module, name, interface)
        else:
            reader = KernelReader(module, name, Builder())
            try:
                kernel = reader.kernel(interface)
            except InputError:
                if reader.statements > MAX_STATEMENTS:
                    raise
                kernel = mixer.read(module, name, interface)
        return validate(replace(kernel, body=as_python_runs(kernel.body)) if is_decorated else kernel)
    except RecursionError:
        raise source.error(definition, "this kernel is nested too deeply: split it up") from None


def _read_module(source: Source) -> Module:
    module = Module()
    for node in source.module():
        match node:
            case ast.Expr(ast.Constant()):
                pass
            case ast.Import(names):
                module.imports |= {each.asname or each.name: each.name for each in names}
            case ast.ImportFrom(library, names):
                module.imports |= {each.asname or each.name: f"{library}.{each.name}" for each in names}
            case ast.FunctionDef():
                module.functions[node.name] = node, source
            case ast.Assign([target], value):
                reader = OperandReader(source, module, Builder())
                module.constants |= {ast.unparse(t): reader.outermost(v) for t, v in pairs(target, value)}
            case ast.AnnAssign(ast.Name(constant), annotation, ast.expr() as value):
                reader, typed = OperandReader(source, module, Builder()), ast.unparse(annotation) in TYPES
                module.constants[constant] = (
                    reader.value(value, reader.type(annotation)) if typed else reader.outermost(value)
                )
            case _:
                raise source.error(node, "only constants, functions and imports may stand at the top of a kernel file")
    return module


def _only_kernel(module: Module, file: str) -> str:
    definitions = [definition for definition, _ in module.functions.values()]
    helpers = {name for each in definitions for name in called(each) if name != each.name}
    uncalled = [each for each in definitions if each.name not in helpers]
    kernels = [each.name for each in uncalled if not returns_a_value(each)] or [each.name for each in uncalled]
    if len(kernels) > 1:
        raise InputError(f"there are several kernels ({', '.join(kernels)}): pick one with --kernel", Place(file))
    if not kernels:
        raise InputError("there is no kernel here: a kernel is a `def` that no other calls", Place(file))
    return kernels[0]
