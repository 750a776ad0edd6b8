"""Any library's array as a NumPy array over the same memory."""

import ctypes
import numbers
import sys
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from eqsat.ir.evaluate import Array, dtype
from eqsat.ir.source import InputError
from eqsat.ir.types import BF16

_DATA = object.__basicsize__  # where NumPy's C ABI keeps an array's address; `array.ctypes.data` is far slower
_pointer_at = ctypes.c_void_p.from_address
_REFUSALS = (BufferError, RuntimeError, TypeError, ValueError)  # with which a library declines to export an array
NOWHERE = 256  # the address that an empty array is given
_HOST_DEVICES = (1, 3)  # of DLPack: plain and pinned memory
_DLPACK_KINDS = {0: "i", 1: "u", 2: "f", 4: "V", 5: "c", 6: "b"}  # V is bf16, which has no letter of its own

# All that a call's checks depend on, the address of the first element, and what keeps the memory alive.
# An argument that cannot be passed gets None for the first, and the checks then say why.
Glance = Callable[[Any], tuple[Hashable, int, object]]


class OnDevice(Exception):
    """An argument is a CUDA array."""


def is_scalar(kind: type) -> bool:
    return issubclass(kind, numbers.Number | np.generic | str | None)


@cache
def glance_for(kind: type) -> Glance | None:
    """How to look at arguments of a type on each call. A tensor is asked directly, since DLPack takes microseconds."""
    if is_scalar(kind):
        return None
    if issubclass(kind, np.ndarray):
        return _glance_at_numpy
    return _glance_at_tensor if _is_tensor(kind) else _glance_at_dlpack if hasattr(kind, "__dlpack__") else _glance


def _glance_at_numpy(array: Array) -> tuple[Hashable, int, object]:
    return (array.dtype, array.shape, array.strides, array.flags.num), _pointer_at(id(array) + _DATA).value or 0, array


def _glance_at_tensor(tensor: Any) -> tuple[Hashable, int, object]:
    if tensor.is_cuda:
        raise OnDevice
    try:
        address = tensor.data_ptr()
        flags = tensor.is_cpu, tensor.requires_grad, tensor.is_neg(), address % 8
        return (tensor.dtype, tensor.shape, tensor.stride(), flags), address, tensor
    except RuntimeError:  # it is sparse, or has no memory
        return None, 0, tensor


def _glance_at_dlpack(given: Any) -> tuple[Hashable, int, object]:
    if hasattr(given, "__cuda_array_interface__"):
        raise OnDevice
    try:
        capsule, tensor, flags = _exported(given)
    except _REFUSALS:
        return None, 0, given
    address, rank, strides = tensor.data + tensor.offset, tensor.rank, tensor.strides
    layout = *tensor.shape[:rank], *(strides[:rank] if strides else ())
    return (
        (id(type(given)), tensor.device, tensor.code, tensor.bits, rank, layout, flags, address % 8),
        address,
        capsule,
    )


def _glance(given: Any) -> tuple[Hashable, int, object]:
    try:
        array = as_array(given, "")
    except InputError:
        return None, 0, given
    return _glance_at_numpy(array) if isinstance(array, np.ndarray) else (None, 0, given)


def _is_tensor(kind: type) -> bool:
    return "torch" in sys.modules and issubclass(kind, sys.modules["torch"].Tensor)


def address_of(array: Array) -> int:
    return _glance_at_numpy(array)[1]


def as_array(given: Any, name: str) -> Any:
    """What is no array comes back as it is. Nothing is ever copied."""
    if isinstance(given, np.ndarray) or is_scalar(type(given)):
        return given
    try:
        if _is_tensor(type(given)):
            return _from_tensor(given)
        if hasattr(given, "__cuda_array_interface__"):
            raise OnDevice
        return _from_dlpack(given) if hasattr(given, "__dlpack__") else _from_buffer(given)
    except _REFUSALS as error:
        raise InputError(f"{name} cannot be passed: {error}") from None


def _from_buffer(given: Any) -> Any:
    try:
        return np.asarray(memoryview(given))
    except TypeError:
        return np.asarray(given, copy=False) if hasattr(given, "__array_interface__") else given


def _from_tensor(tensor: Any) -> Array:
    if tensor.is_neg():
        raise BufferError("its memory holds the negated values: pass its .resolve_neg()")
    array = _from_dlpack(tensor.detach())
    if tensor.requires_grad:  # PyTorch itself would not let it be changed in place
        array.flags.writeable = False
    return array


def at_address(layout: dict[str, Any], owner: object = None) -> Array:
    """The array that an `__array_interface__` describes."""
    if 0 in layout["shape"]:  # its address may be null, which NumPy takes for no array at all
        layout = layout | {"data": (NOWHERE, layout["data"][1])}
    array = np.asarray(SimpleNamespace(__array_interface__=layout | {"version": 3}, owner=owner))
    return array.view(dtype(BF16)) if layout["typestr"].endswith("V2") else array


class _Tensor(ctypes.Structure):
    """DLPack's `DLTensor`."""

    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32),
        ("device_number", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    """DLPack's `DLManagedTensorVersioned`. The lowest flag says that it is read-only."""

    _fields_ = (("version_context_deleter", ctypes.c_uint64 * 3), ("flags", ctypes.c_uint64), ("tensor", _Tensor))


_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _exported(given: Any) -> tuple[object, _Tensor, int | None]:
    """A capsule, the tensor in it, and its flags, which an older producer does not have."""
    try:
        capsule = given.__dlpack__(max_version=(1, 0), copy=False)
    except TypeError:
        capsule = given.__dlpack__()
    if _name(capsule) == b"dltensor":
        return capsule, _Tensor.from_address(_contents(capsule, b"dltensor")), None
    managed = _Versioned.from_address(_contents(capsule, b"dltensor_versioned"))
    return capsule, managed.tensor, managed.flags


def _from_dlpack(given: Any) -> Array:
    """NumPy's `from_dlpack` has no bf16, and takes all that an older producer gives for read-only."""
    capsule, tensor, flags = _exported(given)
    is_read_only = bool(flags and flags & 1)
    with suppress(*_REFUSALS):  # so JAX says that its arrays never change
        is_read_only |= memoryview(given).readonly
    if tensor.device not in _HOST_DEVICES:
        raise BufferError("it is neither in the host's memory nor a CUDA array")
    if tensor.code not in _DLPACK_KINDS or tensor.lanes != 1 or tensor.bits < 8:
        raise BufferError("its elements are of no type of the language")
    size = tensor.bits // 8
    layout = {
        "shape": tuple(tensor.shape[: tensor.rank]),
        "strides": tuple(size * each for each in tensor.strides[: tensor.rank]) if tensor.strides else None,
        "typestr": f"={_DLPACK_KINDS[tensor.code]}{size}",
        "data": (tensor.data + tensor.offset, is_read_only),
    }
    return at_address(layout, capsule)  # a capsule that nobody has claimed frees the tensor when it goes
