"""`@kernel`: a Python function as a compiled kernel. Its source is parsed, and it is never run."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property, partial, update_wrapper
from operator import attrgetter
from os import PathLike
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeVar, overload

from eqsat.ir.freedoms import check_mode
from eqsat.ir.kernel import Kernel
from eqsat.ir.source import InputError
from eqsat.ir.types import FloatMode
from eqsat.runtime.arrays import OnDevice
from eqsat.runtime.dispatch import Dispatcher
from eqsat.runtime.gpu import call_on_gpu
from eqsat.runtime.native import NativeFunction
from eqsat.runtime.surroundings import Choices, Decorated, Program, program_of, remember_all
from eqsat.runtime.variants import Variants
from eqsat.system.lock import COMPILING

_Rules = str | PathLike[str] | Iterable[str | PathLike[str]]
_Result = TypeVar("_Result")


class _once(cached_property[_Result]):
    """Is worked out by one thread, while no other compiles. Later reads take no lock."""

    if not TYPE_CHECKING:  # the types are those of the base

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            with COMPILING:
                return super().__get__(instance, owner)


class KernelFunction(Decorated):
    """Works in place. The first call of each kind compiles it, or finds it in the cache."""

    def __init__(self, function: FunctionType | None, choices: Choices, local_names: Mapping[str, Any]) -> None:
        super().__init__(function, choices)
        self._local_names = local_names
        if function:
            update_wrapper(self, function)
            remember_all(function, set())

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        if "stream" in named and named["stream"] is None and "stream" not in self._variants.parameters.names:
            del named["stream"]
        try:
            return self._on_host.call(args, named)
        except OnDevice:
            pass
        return call_on_gpu(self._on_gpu, self._variants.parameters, args, named)

    @_once
    def kernel(self) -> Kernel:
        """As it was written, if every parameter has a type."""
        return self._variants.as_declared()

    @_once
    def c_source(self) -> str:
        """For contiguous arrays that do not overlap."""
        return self._variants.source("c", self.kernel)

    def compiled_for(self, /, *args: Any, **named: Any) -> NativeFunction:
        """What a call with these arguments would run, which has its `kernel` and its `c_source`."""
        function = self._on_host.prepared(args, named).function
        assert isinstance(function, NativeFunction)
        return function

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name if another process can import it, and else by value."""
        name = self.function.__qualname__ if self.function and self.__module__ != "__main__" else "<locals>"
        with suppress(AttributeError, KeyError):
            if attrgetter(name)(sys.modules[self.__module__]) is self:
                return name
        state = {"_program": self._program, "__name__": self._program.name, "__doc__": self.__doc__}
        return KernelFunction, (None, self.choices, {}), state

    @_once
    def _program(self) -> Program:
        assert self.function
        return program_of(self.function, self.choices, self._local_names)

    @_once
    def _variants(self) -> Variants:
        return Variants(self._program, self.choices)

    @_once
    def _on_host(self) -> Dispatcher:
        return Dispatcher(self._variants.parameters, partial(self._variants.prepare, "c"))

    @_once
    def _on_gpu(self) -> Dispatcher:
        return Dispatcher(self._variants.parameters, partial(self._variants.prepare, "cuda"))


@overload
def kernel(function: Callable[..., Any], /) -> KernelFunction: ...
@overload
def kernel(
    *, float: FloatMode = ..., specialize: bool = ..., rules: _Rules = ...
) -> Callable[[Callable[..., Any]], KernelFunction]: ...
def kernel(
    function: Callable[..., Any] | None = None,
    /,
    *,
    float: FloatMode = "contract",
    specialize: bool = False,
    rules: _Rules = (),
) -> Any:
    """Compile a function for the arrays that it is called on, and with `specialize` for their shapes too.

    `rules` are files or texts, as for `optimize`. A parameter with no annotation has the type of its argument. Python
    must not evaluate an annotation such as `f32[n]`: quote it, or use `from __future__ import annotations`.
    """
    check_mode(float)
    choices = Choices(float, specialize, (rules,) if isinstance(rules, str | PathLike) else tuple(rules))
    # A name that only an annotation mentions is not in the function's closure.
    frame = sys._getframe(1)
    surroundings = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)

    def decorate(function: Callable[..., Any]) -> KernelFunction:
        if not isinstance(function, FunctionType):
            raise InputError('@kernel goes on a `def`, and takes its mode by name, as in @kernel(float="strict")')
        if hasattr(function, "__wrapped__"):
            raise InputError(f"the other decorator of {function.__name__} would never run: put it above @kernel")
        is_local = function.__qualname__.endswith(f"{caller}.<locals>.{function.__name__}")
        words = re.findall(r"\w+", repr(function.__annotations__)) if is_local else []
        return KernelFunction(function, choices, {word: surroundings[word] for word in words if word in surroundings})

    caller = frame.f_code.co_name
    return decorate if function is None else decorate(function)
