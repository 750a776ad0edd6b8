"""A kernel's CUDA code, callable on arrays that have `__cuda_array_interface__`, as those of CuPy and PyTorch do."""

import ctypes
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from eqsat.ir.evaluate import Array, dtype
from eqsat.ir.kernel import Buffer, Kernel, has_output
from eqsat.ir.source import InputError
from eqsat.runtime.arrays import NOWHERE, as_array, at_address
from eqsat.runtime.compiler import command_in
from eqsat.runtime.dispatch import Dispatcher, Parameters
from eqsat.runtime.native import c_types, flushing
from eqsat.system.cache import cached

# Code for every generation, so that a cached library is right for whichever GPU loads it.
_FLAGS = ("-O3", "-arch=all-major", "-shared", "-Xcompiler", "-fPIC")
_LEGACY_STREAM = 1  # what the array interface calls the stream that others call 0
_DEVICE_MEMORY, _MANAGED_MEMORY = 2, 3  # of cudaMemoryType

# nvcc links a private copy of the CUDA runtime into each library, so the library must export what Python needs of it.
_RUNTIME = """
extern "C" {
const char *eqsat_error_name(cudaError_t error) { return cudaGetErrorName(error); }
const char *eqsat_error_text(cudaError_t error) { return cudaGetErrorString(error); }
cudaError_t eqsat_get_device(int *device) { return cudaGetDevice(device); }
cudaError_t eqsat_set_device(int device) { return cudaSetDevice(device); }
cudaError_t eqsat_synchronize(cudaStream_t stream) { return cudaStreamSynchronize(stream); }
cudaError_t eqsat_acquire(void **memory, size_t bytes) { return cudaMalloc(memory, bytes); }
cudaError_t eqsat_release(void *memory) { return cudaFree(memory); }
cudaError_t eqsat_fetch(void *to, const void *from, size_t bytes) {
    return cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToHost);
}

cudaError_t eqsat_locate(const void *pointer, int *memory, int *device) {
    cudaPointerAttributes attributes = {};
    const cudaError_t error = cudaPointerGetAttributes(&attributes, pointer);
    *memory = attributes.type, *device = attributes.device;
    return error;
}

cudaError_t eqsat_order(cudaStream_t first, cudaStream_t second) {
    cudaEvent_t event;
    cudaError_t error = cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    if (error) return error;
    if (!(error = cudaEventRecord(event, first))) error = cudaStreamWaitEvent(second, event, 0);
    cudaEventDestroy(event);
    return error;
}
}
"""


class GpuKernel:
    """Takes an address or a number for each parameter, and then streams. It waits only if it prints or returns a value.

    The kernel runs after the work that is queued on the streams, and before whatever is queued there later.
    """

    def __init__(self, kernel: Kernel, cuda_source: str) -> None:
        self.kernel = kernel
        self._library = _load_library(cuda_source + _RUNTIME)
        self._library.eqsat_error_name.restype = self._library.eqsat_error_text.restype = ctypes.c_char_p
        self._launcher = self._library[f"{kernel.name}_launch"]
        self._launcher.argtypes = [*c_types(kernel), ctypes.c_void_p]
        if kernel.result:
            self._launcher.argtypes += [ctypes.c_void_p]
        self._prints = has_output(kernel.body)
        self._run = flushing(self._launch) if self._prints else self._launch

    def call(self, *given: Any) -> Any:
        *values, streams = given
        pairs = zip(self.kernel.signature, values)
        addresses = {each.name: value for each, value in pairs if isinstance(each, Buffer) and value != NOWHERE}
        stream, *others = dict.fromkeys(each or _LEGACY_STREAM for each in streams) or [None]
        with self._current(self._device(addresses)):
            handles = ctypes.c_void_p(stream), list(map(ctypes.c_void_p, others))
            if result := self.kernel.result:
                return self._returned(np.empty(1, dtype(result.type)), values, *handles)
            return self._run(values, *handles)

    def _returned(
        self, result: Array, values: Sequence[Any], stream: ctypes.c_void_p, others: Sequence[ctypes.c_void_p]
    ) -> Any:
        memory, size = ctypes.c_void_p(), ctypes.c_size_t(result.nbytes)
        self._check(self._library.eqsat_acquire(ctypes.byref(memory), size))
        try:
            self._run([*values, memory], stream, others)
            self._check(self._library.eqsat_synchronize(stream))
            self._check(self._library.eqsat_fetch(ctypes.c_void_p(result.ctypes.data), memory, size))
        finally:
            self._library.eqsat_release(memory)
        return result.item()

    def _launch(self, values: Sequence[Any], stream: ctypes.c_void_p, others: Sequence[ctypes.c_void_p]) -> None:
        for other in others:
            self._check(self._library.eqsat_order(other, stream))
        self._check(self._launcher(*values, stream))
        for other in others:
            self._check(self._library.eqsat_order(stream, other))
        if self._prints:  # the device holds its text back until the host waits for it
            self._check(self._library.eqsat_synchronize(stream))

    def _device(self, addresses: Mapping[str, int]) -> int | None:
        """The one that holds the arrays. Any device can reach managed or host memory."""
        homes: dict[int, dict[int, str]] = {_DEVICE_MEMORY: {}, _MANAGED_MEMORY: {}}
        memory, device = ctypes.c_int(), ctypes.c_int()
        for name, address in addresses.items():
            self._check(self._library.eqsat_locate(ctypes.c_void_p(address), *map(ctypes.byref, (memory, device))))
            homes.get(memory.value, {}).setdefault(device.value, name)
        if len(homes[_DEVICE_MEMORY]) > 1:
            places = " and ".join(f"{name} is on device {number}" for number, name in homes[_DEVICE_MEMORY].items())
            raise InputError(f"{places}: move the arrays of {self.kernel.name} to one device")
        return next(iter(homes[_DEVICE_MEMORY] or homes[_MANAGED_MEMORY]), None)

    @contextmanager
    def _current(self, device: int | None) -> Iterator[None]:
        before = ctypes.c_int()
        self._check(self._library.eqsat_get_device(ctypes.byref(before)))
        if device in (None, before.value):
            yield
            return
        self._check(self._library.eqsat_set_device(device))
        try:
            yield
        finally:
            self._library.eqsat_set_device(before)

    def _check(self, status: int) -> None:
        if status:
            name, text = self._library.eqsat_error_name(status), self._library.eqsat_error_text(status)
            raise RuntimeError(f"{self.kernel.name} failed with CUDA error {status}, {name.decode()}: {text.decode()}")


def call_on_gpu(dispatcher: Dispatcher, parameters: Parameters, args: Sequence[Any], named: dict[str, Any]) -> Any:
    """The argument `stream` is the launch's, unless the kernel has a parameter of that name."""
    chosen = None if "stream" in parameters.names else named.pop("stream", None)
    streams = [] if chosen is None else [_handle(chosen)]

    def view(given: Any) -> Any:
        if (interface := getattr(given, "__cuda_array_interface__", None)) is not None:
            if (stream := _stream_of(given, interface)) is not None:
                streams.append(stream)
            return _outline(interface)
        if getattr(as_array(given, "an argument"), "ndim", 0):
            raise InputError(f"{parameters.function} was given both host and CUDA arrays: move them to one device")
        return given

    positional, views = tuple(map(view, args)), {name: view(given) for name, given in named.items()}
    if any(np.ndim(default) for name, default in parameters.defaults.items() if name not in named):
        raise InputError(f"on CUDA arrays, {parameters.function} must be given by name each array that has a default")
    return dispatcher.call(positional, views, (streams,))


def _handle(stream: Any) -> int:
    """The `cudaStream_t` in an object of the stream protocol, of PyTorch or of CuPy, or in an integer."""
    if hasattr(stream, "__cuda_stream__"):
        _, handle = stream.__cuda_stream__()
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, Integral) or isinstance(handle, bool) or not 0 <= int(handle) < 1 << 64:
        raise InputError(f"stream must be a CUDA stream, or its handle as an integer, not {stream!r}")
    return int(handle)


def _stream_of(array: Any, interface: Mapping[str, Any]) -> int | None:
    """Where work on the array may be queued. PyTorch names no stream, and queues all its work on the current one."""
    if interface.get("stream") is not None:
        return _handle(interface["stream"])
    torch = sys.modules.get("torch")
    return _handle(torch.cuda.current_stream(array.device)) if torch and isinstance(array, torch.Tensor) else None


def _outline(interface: Mapping[str, Any]) -> Array:
    """A NumPy array at the device's address. The checks read its type, shape and address; nothing may read its data."""
    if interface.get("mask") is not None:
        raise InputError("a CUDA array must not be masked")
    if not interface["shape"]:
        raise InputError("a scalar must be on the host, not in a CUDA array: pass its .item()")
    return at_address({key: interface.get(key) for key in ("shape", "typestr", "data", "strides")})


def _load_library(source: str) -> ctypes.CDLL:
    """Built by `NVCC`, or else `nvcc`."""
    name, *options = command_in("NVCC") or ["nvcc"]
    if (path := shutil.which(name)) is None:
        raise InputError(f"running a kernel on CUDA arrays needs {name}: install the CUDA toolkit, or set NVCC")
    command, program = [path, *options, *_FLAGS], Path(path).stat()
    key = [source, repr(command), f"{program.st_size} {program.st_mtime_ns}"]
    return ctypes.CDLL(str(cached("kernels", key, ".so", partial(_build, source, command))))


def _build(source: str, command: list[str], output: Path) -> None:
    (file := output.with_suffix(".cu")).write_text(source, "utf-8")
    done = subprocess.run([*command, "-o", output, file], capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise InputError(f"{command[0]} could not compile the kernel:\n{done.stderr.strip()}")
