"""A kernel's C code, callable from Python."""

import ctypes
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from eqsat.codegen.machine import stored
from eqsat.ir.evaluate import dtype
from eqsat.ir.kernel import RESULT, Buffer, Kernel, has_output, name_of, written
from eqsat.ir.source import InputError
from eqsat.ir.types import Type
from eqsat.runtime.arguments import check_assumptions, check_writable, checked_scalars, infer_scalars, sizes
from eqsat.runtime.compiler import load_library
from eqsat.runtime.dispatch import Dispatcher, Parameters, Prepared


class NativeFunction:
    """Takes an address or a number for each parameter, and checks nothing."""

    def __init__(self, kernel: Kernel, c_source: str, *, parallel: bool = True) -> None:
        self.kernel, self.c_source = kernel, c_source
        function = load_library(c_source, parallel=parallel)[kernel.name]
        function.restype = _stored_as(kernel.result.type) if kernel.result else None
        function.argtypes = c_types(kernel)
        self.call: Callable[..., Any] = flushing(function) if has_output(kernel.body) else function
        if kernel.result and stored(kernel.result.type) is not kernel.result.type:
            self.call = _decoding(self.call, kernel.result.type)


class CompiledKernel:
    """Works in place, on contiguous arrays that lie apart. What it returns also goes to a `RESULT`, if given.

    Arguments go by position or by name, and sizes may be left out. Bad arguments raise `InputError`.
    """

    def __init__(self, kernel: Kernel, c_source: str, *, parallel: bool = True) -> None:
        self.kernel, self.c_source = kernel, c_source
        self._function = NativeFunction(kernel, c_source, parallel=parallel)
        parameters = Parameters(kernel.name, list(map(name_of, kernel.signature)), sizes(kernel))
        self._dispatcher = Dispatcher(parameters, self._prepare)

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        buffer = named.pop(RESULT, None)
        result = self._dispatcher.call(args, named)
        if buffer is not None:
            buffer[:] = result
        return result

    def _prepare(self, arguments: dict[str, Any]) -> Prepared:
        kernel = replace(self.kernel, params=self.kernel.signature)
        scalars, names = infer_scalars(kernel, arguments), [buffer.name for buffer in kernel.buffers]
        outputs = {buffer.name for buffer in written(kernel.body) if buffer in kernel.params}
        check_writable(outputs, arguments)
        check_assumptions(kernel, scalars)
        for name in names:
            if not arguments[name].flags.c_contiguous:
                raise InputError(f"{name} must be C-contiguous")
        for first, second in combinations(names, 2):
            if outputs & {first, second} and np.may_share_memory(arguments[first], arguments[second]):
                raise InputError(f"{first} and {second} overlap, but a buffer that is written must overlap no other")
        return Prepared(self._function, kernel.params, scalars, checked_scalars(kernel), outputs)


def flushing(function: Callable[..., Any]) -> Callable[..., Any]:
    """Python and C each hold back some output, and both must come out in order."""
    flush = ctypes.CDLL(None).fflush

    def call(*values: Any) -> Any:
        print(end="", flush=True)
        result = function(*values)
        flush(None)
        return result

    return call


def _decoding(function: Callable[..., Any], type_: Type) -> Callable[..., Any]:
    """For a type whose bits C keeps in an integer."""
    return lambda *values: np.array(function(*values), dtype(stored(type_))).view(dtype(type_)).item()


def c_types(kernel: Kernel) -> list[Any]:
    return [ctypes.c_void_p if isinstance(param, Buffer) else _stored_as(param.type) for param in kernel.signature]


def _stored_as(type_: Type) -> Any:
    return np.ctypeslib.as_ctypes_type(dtype(stored(type_)))
