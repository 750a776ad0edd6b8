"""Calls on CUDA arrays, with host memory for the device's, and the CPU shim for nvcc and the GPU."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from emitted import needs

import eqsat

# ruff: noqa: F821
SHIM = Path(__file__).with_name("cuda_shim")
# Its launches fail on stream 13, which shows both that the stream is passed and that errors come back.
NVCC = rf"""
import re, subprocess, sys
*_, output, source = sys.argv
launch = r"if ((long)stream == 13) return cudaErrorInvalidConfiguration; launch(\1, \2)"
text = re.sub(r"(\w+)<<<(.*)>>>", launch, open(source).read())
subprocess.run(["c++", "-I", {str(SHIM)!r}, "-shared", "-fPIC", "-xc++", "-", "-o", output], input=text, text=True)
"""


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


@pytest.fixture(scope="module", autouse=True)
def shim(tmp_path_factory):
    needs("c++")
    folder = tmp_path_factory.mktemp("gpu")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NVCC", shlex.join([sys.executable, "-c", NVCC]))
        patch.setenv("EQSAT_CACHE", str(folder))
        yield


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


def test_the_launch_is_on_the_arrays_stream_and_its_error_is_raised():
    with pytest.raises(RuntimeError, match="CUDA error 9"):
        eqsat.kernel(axpy)(ones(stream=13), ones(stream=13), 2.0)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (ones(dtype=np.float64), ones(), "x must have dtype float32"),
        (ones(), ones(9), "y has shape"),
        (OnDevice(np.ones(16, np.float32)[::2]), ones(), "C-contiguous"),
        (ones(), OnDevice(np.frombuffer(bytes(32), np.float32)), "read-only"),
        (*[ones()] * 2, "overlap"),
        (np.ones(8, np.float32), ones(), "both NumPy and CUDA"),
        (ones(stream=5), ones(stream=6), "different streams"),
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
