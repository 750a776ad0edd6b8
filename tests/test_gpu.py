"""Calls on CUDA arrays, with host memory for the device's, and the CPU shim for nvcc and the GPU."""

from __future__ import annotations

import ctypes
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from emitted import needs

import eqsat

# ruff: noqa: F821
NVCC = Path(__file__).with_name("cuda_shim") / "nvcc"


class OnDevice:
    def __init__(self, array, **more):
        self.array = array
        self.__cuda_array_interface__ = array.__array_interface__ | more
        if not array.size:
            self.__cuda_array_interface__["data"] = (0, False)


def axpy(x: f32[n], y: f32[n], alpha: f32, n: index):
    for i in grid(n):
        y[i] += alpha * x[i]


def widen(x: bf16[4], y: f32[4]):
    for i in grid(4):
        y[i] = f32(x[i])


def twice(x: f32[n], y: f32[n], stream: f32, n: index):
    for i in grid(n):
        x[i] += stream
    for i in grid(n):
        y[i] += x[n - 1 - i]


def show(x: f32[1]):
    print(x[0])


@pytest.fixture(scope="module", autouse=True)
def shim(tmp_path_factory):
    needs("c++")
    folder = tmp_path_factory.mktemp("gpu")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NVCC", shlex.quote(str(NVCC)))
        patch.setenv("EQSAT_CACHE", str(folder))
        yield


def on_gpu(decorated):
    return decorated._variants.function("cuda", decorated.kernel)


class Runtime:
    """The shim's state in the library of a kernel."""

    def __init__(self, function):
        self.call = eqsat.kernel(function)
        library = on_gpu(self.call)._library
        self.error, self.device = (ctypes.c_int.in_dll(library, f"shim_{name}") for name in ("error", "device"))
        self.memory = (ctypes.c_long * 3 * 8).in_dll(library, "shim_memory")
        self._log = (ctypes.c_char * 1024).in_dll(library, "shim_log")
        self.error.value, self.device.value, self._log.value = 0, 0, b""
        self.memory[:] = [(0, 0, 0)] * 8
        self._rows = iter(range(8))

    def placed(self, array, device, memory=2):
        self.memory[next(self._rows)] = array.array.ctypes.data, memory, device
        return array

    @property
    def log(self):
        return self._log.value.decode().removesuffix("; ").split("; ")


def ones(size=8, dtype=np.float32, **more):
    return OnDevice(np.ones(size, dtype), **more)


@pytest.mark.parametrize("size", [0, 1, 1000])
def test_a_kernel_runs_on_cuda_arrays(size):
    x, y = OnDevice(np.arange(size, dtype=np.float32)), ones(size)
    eqsat.kernel(axpy)(x, y=y, alpha=2.0)
    np.testing.assert_array_equal(y.array, 2 * x.array + 1)


def test_bf16_arrays_are_recognized():
    y = ones(4)
    eqsat.kernel(widen)(OnDevice(np.full(4, 1.5, ml_dtypes.bfloat16)), y)
    np.testing.assert_array_equal(y.array, 1.5)


def test_an_error_is_named_and_does_not_outlast_its_call():
    cuda, y = Runtime(axpy), ones()
    with pytest.raises(RuntimeError, match="400, cudaErrorInvalidResourceHandle: invalid resource handle"):
        cuda.call(ones(stream=13), y, 2.0)
    cuda.call(ones(), y, 2.0)
    np.testing.assert_array_equal(y.array, 3)


def test_a_stale_error_stops_no_launch_and_a_parameter_may_be_called_stream():
    cuda, y = Runtime(twice), ones()
    cuda.error.value = 1
    cuda.call(ones(), y, stream=2.0)
    np.testing.assert_array_equal(y.array, 4)


@pytest.mark.parametrize(
    ("first", "second", "given", "log"),
    [
        (None, None, None, ["launch on 0 of device 0"]),
        (None, 7, None, ["launch on 7 of device 0"]),
        (1, 1, 0, ["launch on 1 of device 0"]),
        (None, None, 9, ["launch on 9 of device 0"]),
        (None, None, SimpleNamespace(cuda_stream=9), ["launch on 9 of device 0"]),
        (None, None, SimpleNamespace(ptr=9), ["launch on 9 of device 0"]),
        (None, None, SimpleNamespace(__cuda_stream__=lambda: (0, 9)), ["launch on 9 of device 0"]),
        (5, 6, None, ["5 waits for 6", "launch on 5 of device 0", "6 waits for 5"]),
        (5, 5, 9, ["9 waits for 5", "launch on 9 of device 0", "5 waits for 9"]),
    ],
)
def test_a_launch_is_in_order_with_the_streams_of_its_arrays(first, second, given, log):
    cuda = Runtime(axpy)
    cuda.call(ones(stream=first), ones(stream=second), 2.0, stream=given)
    assert cuda.log == log


def test_a_tensor_is_on_the_current_stream_of_its_device(monkeypatch):
    class Tensor(OnDevice):
        device, is_cuda = "cuda:1", True

    current = {"cuda:1": SimpleNamespace(cuda_stream=104)}
    torch = SimpleNamespace(Tensor=Tensor, cuda=SimpleNamespace(current_stream=current.__getitem__))
    monkeypatch.setitem(sys.modules, "torch", torch)
    cuda = Runtime(axpy)
    x, y = (cuda.placed(Tensor(np.ones(8, np.float32), version=2), 1) for _ in "xy")
    cuda.call(x, y, 2.0)
    current["cuda:1"].cuda_stream = 0
    cuda.call(x, y, 2.0)
    assert cuda.log == ["launch on 104 of device 1", "launch on 1 of device 1"]


def test_the_launch_is_on_the_device_of_the_arrays_and_the_current_one_stays():
    cuda, managed = Runtime(axpy), 3
    cuda.device.value = 2
    cuda.call(cuda.placed(ones(), 0, managed), y := cuda.placed(ones(), 1), 2.0)
    with pytest.raises(RuntimeError):
        cuda.call(cuda.placed(ones(stream=13), 1), y, 2.0)
    with pytest.raises(eqsat.InputError, match="x is on device 0 and y is on device 1"):
        cuda.call(cuda.placed(ones(), 0), y, 2.0)
    assert (cuda.log, cuda.device.value) == (["launch on 0 of device 1"], 2)


def test_a_call_waits_for_what_it_prints(capfd):
    cuda = Runtime(show)
    print("before")
    cuda.call(ones(1, stream=7))
    print("after")
    assert cuda.log == ["launch on 7 of device 0", "the host waits for 7"]
    assert capfd.readouterr().out == "before\n1\nafter\n"


def test_a_stream_must_be_one_and_needs_cuda_arrays():
    with pytest.raises(eqsat.InputError, match="stream must be a CUDA stream"):
        eqsat.kernel(axpy)(ones(), ones(), 2.0, stream="default")
    with pytest.raises(eqsat.InputError, match="a stream, but no CUDA arrays"):
        eqsat.kernel(axpy)(ones().array, ones().array, 2.0, stream=7)


def test_nvcc_builds_the_library_and_its_errors_have_names(monkeypatch):
    monkeypatch.setenv("NVCC", needs("nvcc"))
    monkeypatch.setattr("eqsat.runtime.gpu._FLAGS", ("-shared", "-Xcompiler", "-fPIC"))  # for one generation
    with pytest.raises(RuntimeError, match="cudaErrorInvalidConfiguration: invalid configuration argument"):
        on_gpu(eqsat.kernel(axpy))._check(9)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (ones(dtype=np.float64), ones(), "x must have dtype float32"),
        (ones(), ones(9), "y has shape"),
        (ones(), OnDevice(np.frombuffer(bytes(32), np.float32)), "read-only"),
        (np.ones(8, np.float32), ones(), "both host and CUDA"),
        (ones(mask=ones()), ones(), "masked"),
        (ones(()), ones(), "on the host"),
    ],
)
def test_bad_arguments_are_refused(x, y, message):
    with pytest.raises(eqsat.InputError, match=message):
        eqsat.kernel(axpy)(x, y, 2.0)


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("NVCC", "no-such-nvcc")
    with pytest.raises(eqsat.InputError, match="needs no-such-nvcc"):
        eqsat.kernel(axpy)(ones(), ones(), 2.0)


def test_strided_and_overlapping_arrays_with_the_types_of_the_call():
    def add(x, y, by=2):
        for i in grid(len(y)):
            y[i] = x[i] + by

    memory = np.zeros(600, np.int16)
    eqsat.kernel(add)(OnDevice(memory[::2]), OnDevice(memory[1::2]))
    assert memory.tolist() == [0, 2] * 300
    eqsat.kernel(add)(OnDevice(memory[:-1]), OnDevice(memory[1:]), 1)
    assert memory.tolist() == list(range(600))


def test_a_grid_with_no_threads_fills_its_blocks():
    assert "dim3(256u)" in eqsat.optimize(eqsat.kernel(axpy).kernel, target="cuda").cuda()
    x, y = (OnDevice(np.arange(700, dtype=np.float32)) for _ in "xy")
    eqsat.kernel(axpy)(x, y, 2.0)
    assert y.array.tolist() == list(range(0, 2100, 3))
