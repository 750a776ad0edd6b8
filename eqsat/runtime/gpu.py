"""A kernel's CUDA code, callable on arrays that have `__cuda_array_interface__`, as those of CuPy and PyTorch do."""

import ctypes
import os
import shlex
import shutil
import subprocess
import threading
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from eqsat.ir.evaluate import Array, dtype
from eqsat.ir.source import InputError
from eqsat.ir.types import BF16
from eqsat.runtime.cache import cached
from eqsat.runtime.native import CompiledKernel

# Code for every generation, so that a cached library is right for whichever GPU loads it.
_FLAGS = ("-O3", "-arch=all-major", "-shared", "-Xcompiler", "-fPIC")
_DEFAULT_STREAM = 1  # cudaStreamLegacy


class GpuKernel(CompiledKernel):
    """Takes and checks arguments as `host` does. A call returns once the kernel is queued on the arrays' stream."""

    def __init__(self, host: CompiledKernel, cuda_source: str) -> None:
        super().__init__(host.kernel, host.c_source)
        self._launcher = _load_library(cuda_source)[f"{self.kernel.name}_launch"]
        self._launcher.argtypes = [*self._types, ctypes.c_void_p]
        self._function = self._launch
        self._call = threading.local()

    def __call__(self, /, *args: Any, **named: Any) -> None:
        streams: set[int] = set()

        def view(given: Any) -> Any:
            if isinstance(given, np.ndarray) and given.ndim:
                raise InputError(f"{self.kernel.name} was given both NumPy and CUDA arrays: move them to one device")
            if (interface := getattr(given, "__cuda_array_interface__", None)) is None:
                return given
            streams.add(interface.get("stream") or _DEFAULT_STREAM)
            return _outline(interface)

        positional, by_name = list(map(view, args)), {name: view(given) for name, given in named.items()}
        if len(streams) > 1:
            raise InputError(f"the arrays given to {self.kernel.name} are in use on different streams")
        self._call.stream = min(streams, default=_DEFAULT_STREAM)
        super().__call__(*positional, **by_name)

    def _launch(self, *values: Any) -> None:
        if status := self._launcher(*values, self._call.stream):
            raise RuntimeError(f"{self.kernel.name} could not be launched: CUDA error {status}")


def _outline(interface: Mapping[str, Any]) -> Array:
    """A NumPy array at the device's address. The checks read its type, shape and address; nothing may read its data."""
    if interface.get("mask") is not None:
        raise InputError("a CUDA array must not be masked")
    if not interface["shape"]:
        raise InputError("a scalar must be on the host, not in a CUDA array: pass its .item()")
    layout = {key: interface.get(key) for key in ("shape", "typestr", "data", "strides", "version")}
    array = np.asarray(SimpleNamespace(__array_interface__=layout))
    return array.view(dtype(BF16)) if interface["typestr"].endswith("V2") else array  # which has no code of its own


def _load_library(source: str) -> ctypes.CDLL:
    """Built by `NVCC`, or else `nvcc`."""
    name, *options = shlex.split(os.environ.get("NVCC", "")) or ["nvcc"]
    if (path := shutil.which(name)) is None:
        raise InputError(f"running a kernel on CUDA arrays needs {name}: install the CUDA toolkit, or set NVCC")
    command, program = [path, *options, *_FLAGS], Path(path).stat()
    key = [source, repr(command), f"{program.st_size} {program.st_mtime_ns}"]
    return ctypes.CDLL(str(cached(key, ".so", partial(_build, source, command))))


def _build(source: str, command: list[str], output: Path) -> None:
    (file := output.with_suffix(".cu")).write_text(source, "utf-8")
    done = subprocess.run([*command, "-o", output, file], capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise InputError(f"{command[0]} could not compile the kernel:\n{done.stderr.strip()}")
