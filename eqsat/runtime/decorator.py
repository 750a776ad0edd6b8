"""`@kernel`: a Python function as a compiled kernel. Its source is parsed, and it is never run."""

from __future__ import annotations

import ast
import inspect
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import cache, cached_property, update_wrapper
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType
from typing import Any, Literal, overload

import numpy as np

from eqsat.ir.evaluate import dtype
from eqsat.ir.kernel import Kernel
from eqsat.ir.source import InputError
from eqsat.ir.types import BOOL, FLOAT_MODES, TYPES, FloatMode
from eqsat.ir.values import const
from eqsat.lang.expression import FUNCTIONS
from eqsat.lang.kernel import Module, build_kernel
from eqsat.lang.literals import Operand
from eqsat.lang.source import Source
from eqsat.runtime.cache import cached
from eqsat.runtime.gpu import GpuKernel
from eqsat.runtime.native import CompiledKernel

_BUILT_IN = {*FUNCTIONS, *TYPES, "assume", "bitcast", "grid", "local", "range", "threads"}


class KernelFunction:
    """Is called as a `CompiledKernel` is. It is optimized and compiled on the first call, or found in the cache."""

    def __init__(self, function: FunctionType, mode: FloatMode, surroundings: Mapping[str, Any]) -> None:
        self.function, self.mode = function, mode
        self._surroundings = surroundings
        update_wrapper(self, function)

    def __call__(self, /, *args: Any, **named: Any) -> None:
        on_gpu = any(hasattr(given, "__cuda_array_interface__") for given in (*args, *named.values()))
        (self._on_gpu if on_gpu else self.compiled)(*args, **named)

    @cached_property
    def kernel(self) -> Kernel:
        """As it was written."""
        return build_kernel(self._module, self.function.__name__)

    @cached_property
    def c_source(self) -> str:
        return self._source("c")

    @cached_property
    def compiled(self) -> CompiledKernel:
        return CompiledKernel(self.kernel, self.c_source)

    @cached_property
    def _on_gpu(self) -> GpuKernel:
        return GpuKernel(self.compiled, self._source("cuda"))

    def _source(self, target: Literal["c", "cuda"]) -> str:
        kernel, module = self.kernel, self._module
        text = [ast.dump(definition) for definition, _ in module.functions.values()]
        key = [_version(), self.mode, kernel.name, repr(list(module.functions)), repr(module.constants), *text]
        entry = cached(key, f".{target}", lambda path: path.write_text(self._optimized(target), "utf-8"))
        return entry.read_text("utf-8")

    def _optimized(self, target: Literal["c", "cuda"]) -> str:
        from eqsat.pipeline import optimize  # slow to import, and not needed on a cache hit

        optimized = optimize(self.kernel, target=target, float=self.mode)
        return optimized.c() if target == "c" else optimized.cuda()

    @cached_property
    def _module(self) -> Module:
        module = Module()
        _collect(self.function.__name__, self.function, self._surroundings, module, {})
        return module


@overload
def kernel(function: Callable[..., Any], /) -> KernelFunction: ...
@overload
def kernel(*, float: FloatMode = ...) -> Callable[[Callable[..., Any]], KernelFunction]: ...
def kernel(function: Callable[..., Any] | None = None, /, *, float: FloatMode = "contract") -> Any:
    """Make a function in the kernel language callable on NumPy arrays, or on CUDA arrays.

    Python must not evaluate its annotations: quote them, or use `from __future__ import annotations`.
    """
    if float not in FLOAT_MODES:
        raise InputError(f"float must be one of {', '.join(FLOAT_MODES)}, not {float!r}")
    # A name that only an annotation mentions is not in the function's closure.
    frame = sys._getframe(1)
    surroundings = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)

    def decorate(function: Callable[..., Any]) -> KernelFunction:
        if not isinstance(function, FunctionType):
            raise InputError('@kernel goes on a `def`, and takes its mode by name, as in @kernel(float="strict")')
        is_local = function.__qualname__.endswith(f"{caller}.<locals>.{function.__name__}")
        words = re.findall(r"\w+", repr(function.__annotations__)) if is_local else []
        return KernelFunction(function, float, {word: surroundings[word] for word in words if word in surroundings})

    caller = frame.f_code.co_name
    return decorate if function is None else decorate(function)


def _collect(
    name: str, function: FunctionType, surroundings: Mapping[str, Any], module: Module, seen: dict[str, Any]
) -> None:
    """Add the function to the module, with the constants and helpers that it mentions."""
    definition, source = module.functions[name] = _parse(function)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    visible = {**function.__globals__, **surroundings, **{free: cell.cell_contents for free, cell in cells.items()}}
    for word in _mentioned(definition):
        found = visible.get(word)
        found = found.function if isinstance(found, KernelFunction) else found
        if word in function.__code__.co_varnames or found is function:
            continue
        is_helper = isinstance(found, FunctionType) and (
            word not in _BUILT_IN or found.__module__ == function.__module__
        )
        meaning = found if is_helper else _constant(found)
        if meaning is None:
            continue
        if repr(seen.setdefault(word, meaning)) != repr(meaning):
            raise source.error(definition, f"{word} means one thing here and another in a caller: rename one")
        if not isinstance(meaning, FunctionType):
            module.constants[word] = meaning
        elif word not in module.functions:
            _collect(word, meaning, {}, module, seen)


def _parse(function: FunctionType) -> tuple[ast.FunctionDef, Source]:
    try:
        lines, first = inspect.getsourcelines(function)
    except OSError:
        raise InputError(f"the source of {function.__name__} cannot be found: define it in a file") from None
    indented = lines[0][0].isspace()  # an `if` around it keeps the columns right
    source = Source("if 1:\n" * indented + "".join(lines), function.__code__.co_filename, first - indented)
    match source.module():
        case [ast.FunctionDef() as definition] | [ast.If(body=[ast.FunctionDef() as definition])]:
            return definition, source
    raise InputError("a kernel or a helper must be a plain `def`", source.at(1 + indented, 1))


def _mentioned(definition: ast.FunctionDef) -> Iterator[str]:
    for arg in definition.args.posonlyargs + definition.args.args:
        yield from re.findall(r"\w+", ast.unparse(arg.annotation)) if arg.annotation else ()
    yield from (node.id for each in definition.body for node in ast.walk(each) if isinstance(node, ast.Name))


def _constant(thing: Any) -> Operand | None:
    """A Python number is a literal, and a NumPy scalar keeps its type, but for the default ones."""
    if isinstance(thing, bool | np.bool_):
        return const(bool(thing), BOOL)
    if isinstance(thing, int | np.int64):
        return int(thing)
    if isinstance(thing, float):
        return float(thing)
    types = [each for each in TYPES.values() if isinstance(thing, np.generic) and thing.dtype == dtype(each)]
    return const(thing, types[0]) if types else None


@cache
def _version() -> str:
    """Changes with any of eqsat's own files, so that an editable install is safe too."""
    specs = [find_spec(f"eqsat{part}") for part in ("", ".codegen", ".extract", ".rules")]
    folders = [Path(folder) for spec in specs if spec for folder in spec.submodule_search_locations or ()]
    files = {path for folder in folders for pattern in ("*.py", "*.rules") for path in folder.rglob(pattern)}
    return repr([(path.name, (status := path.stat()).st_size, status.st_mtime_ns) for path in sorted(files)])
