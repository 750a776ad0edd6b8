"""The functions that one decorated kernel becomes: one for each target, set of types, and way to lie in memory."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from numbers import Integral
from os.path import isfile
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from eqsat.ir.evaluate import evaluate
from eqsat.ir.kernel import Access, Buffer, Kernel, walk, written
from eqsat.ir.machine import host
from eqsat.ir.source import InputError
from eqsat.ir.types import BOOL, INDEX
from eqsat.ir.values import Value, const, postorder, substitute, var
from eqsat.lang.graph_writer import show_graph
from eqsat.lang.grids import has_threads, in_turn
from eqsat.lang.interface import Found, Interface, read_interface
from eqsat.lang.kernel import build_kernel
from eqsat.lang.promotion import PYTHON_FLOAT
from eqsat.lang.scalars import Number
from eqsat.lang.source import read_text
from eqsat.runtime.arguments import check_assumptions, check_writable, checked_scalars, infer_scalars, sizes, type_of
from eqsat.runtime.dispatch import Compiled, Parameters, Prepared
from eqsat.runtime.gpu import GpuKernel
from eqsat.runtime.layouts import Layout
from eqsat.runtime.native import NativeFunction
from eqsat.runtime.reach import Reach
from eqsat.runtime.surroundings import Choices, Program
from eqsat.system.cache import cached
from eqsat.system.lock import COMPILING

Target = Literal["c", "cuda"]
_RUNNERS: dict[Target, Callable[[Kernel, str], Compiled]] = {"c": NativeFunction, "cuda": GpuKernel}


class _Reading(NamedTuple):
    kernel: Kernel
    outputs: set[str]
    reach: Reach | None


class Variants:
    def __init__(self, program: Program, choices: Choices) -> None:
        self._name, self._module, self._choices = program.name, program.module(choices.declared), choices
        self._interfaces: dict[Hashable, Interface] = {}
        self._readings: dict[Hashable, _Reading] = {}
        self._functions: dict[Hashable, Compiled] = {}
        self._declared = declared = read_interface(self._module, self._name, {})
        names = [name for name, param in declared.params.items() if param not in declared.unnamed]
        self.parameters = Parameters(self._name, names, sizes(self._header(declared)), program.defaults)

    def as_declared(self) -> Kernel:
        if untyped := self._declared.untyped:
            raise InputError(f"the type of {untyped[0]} comes from a call: use {self._name}.compiled_for(...)")
        return self._reading(self._declared).kernel

    def prepare(self, target: Target, arguments: dict[str, Any]) -> Prepared:
        with COMPILING:
            found = {name: _found(name, arguments[name]) for name in self._declared.untyped}
            if (types := tuple(found.values())) not in self._interfaces:
                self._interfaces[types] = read_interface(self._module, self._name, found)
            interface = self._interfaces[types]
            header = self._header(interface)
            scalars = infer_scalars(header, arguments)
            if self._choices.specialize:
                interface = _with_sizes(interface, {name: scalars[name] for name in sizes(header)})
            plain, outputs, reach = self._reading(interface)
            check_writable(outputs, arguments)
            check_assumptions(plain, scalars)
            if reach:
                reach.check(scalars)
            arrays = {buffer.name: arguments[buffer.name] for buffer in header.buffers}
            layout = Layout(interface, arrays, outputs, fixed=self._choices.specialize)
            kernel = self._reading(layout.interface).kernel
            function = self.function(target, kernel, is_aliased=layout.is_aliased)
        checked = checked_scalars(header) | checked_scalars(plain)
        return Prepared(function, kernel.signature, scalars | layout.scalars, checked, outputs, layout.starts)

    def _header(self, interface: Interface) -> Kernel:
        return Kernel(self._name, tuple(interface.params.values()), ())

    def _reading(self, interface: Interface) -> _Reading:
        key = (*interface.params.values(), *interface.names.values())
        if key not in self._readings:
            kernel = build_kernel(self._module, self._name, interface, is_decorated=True)
            outputs = {buffer.name for buffer in written(kernel.body) if buffer in kernel.signature}
            known = [scalar for scalar in kernel.scalars if scalar.data in sizes(kernel)]
            self._readings[key] = _Reading(kernel, outputs, Reach(kernel, known) if interface.unnamed else None)
        return self._readings[key]

    def function(self, target: Target, kernel: Kernel, *, is_aliased: bool = False) -> Compiled:
        """`kernel` is one of the readings, which last as long as this does."""
        if (key := (target, id(kernel), is_aliased)) not in self._functions:
            self._functions[key] = _RUNNERS[target](kernel, self.source(target, kernel, is_aliased=is_aliased))
        return self._functions[key]

    def source(self, target: Target, kernel: Kernel, *, is_aliased: bool = False) -> str:
        def write(path: Path) -> None:
            path.write_text(_optimized(kernel, target, self._choices, is_aliased), "utf-8")

        rules = [read_text(Path(each)) if isfile(each) else str(each) for each in self._choices.rules]
        key = [_version(), self._choices.mode, repr(host()), repr(is_aliased), show_graph(kernel), *rules]
        return cached("kernels", key, f".{target}", write).read_text("utf-8")


def _found(name: str, given: Any) -> Found:
    if isinstance(given, np.ndarray | np.generic):
        if (type_ := type_of(given.dtype)) is None:
            raise InputError(f"{name} has dtype {given.dtype}, which is no type of the language")
        return Found(type_, given.ndim)
    for kind, type_ in ((type(None), None), (bool, BOOL), (Integral, INDEX), (float, PYTHON_FLOAT)):
        if isinstance(given, kind):
            return Found(type_)
    raise InputError(f"{name} must be an array or a number, not {type(given).__name__}")


def _with_sizes(interface: Interface, numbers: Mapping[str, Number]) -> Interface:
    """The sizes become constants, and are parameters no more."""
    fixed = {var(name): const(number) for name, number in numbers.items()}

    def known(thing: Any) -> Any:
        if isinstance(thing, Buffer):
            return replace(thing, shape=tuple(const(int(evaluate(extent, numbers))) for extent in thing.shape))
        return substitute(thing, fixed) if isinstance(thing, Value) else thing

    params = {name: known(param) for name, param in interface.params.items() if name not in numbers}
    return replace(interface, params=params, names={name: known(each) for name, each in interface.names.items()})


def _optimized(kernel: Kernel, target: Target, choices: Choices, is_aliased: bool) -> str:
    """Over arrays that overlap, loops run in order unless the optimizer proves them independent again."""
    from eqsat.options import Options  # these are slow to import, and not needed on a cache hit
    from eqsat.pipeline import optimize
    from eqsat.stages import Context, tidy

    if is_aliased:
        kernel = replace(kernel, body=in_turn(kernel.body))
    takes_turns = is_aliased and has_threads(kernel.body)
    subscripts = (each for effect in walk(kernel.body) if isinstance(effect, Access) for each in effect.subscripts)
    if any(value.op == "select" for value in postorder(subscripts)):  # most that may count from the end never do
        kernel = tidy(kernel, Context(Options(float=choices.mode).settings()))
    optimized = optimize(
        kernel,
        target=target,
        float=choices.mode,
        rules=choices.rules,
        sequential=("grid", "threads") if takes_turns else (),
    )
    return optimized.c() if target == "c" else optimized.cuda()


@cache
def _version() -> str:
    """Changes with any of eqsat's own files, so that an editable install is safe too."""
    specs = [find_spec(f"eqsat{part}") for part in ("", ".codegen", ".extract", ".rules")]
    folders = [Path(folder) for spec in specs if spec for folder in spec.submodule_search_locations or ()]
    files = {path for folder in folders for pattern in ("*.py", "*.rules") for path in folder.rglob(pattern)}
    return repr([(path.name, (status := path.stat()).st_size, status.st_mtime_ns) for path in sorted(files)])
