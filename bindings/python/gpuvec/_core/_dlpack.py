# SPDX-License-Identifier: MIT
"""Makes and reads DLPack's capsules. Their memory is managed in native/dlpack.c."""

from __future__ import annotations

import ctypes
import math
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any

from ._frameworks import CPU
from ._library import native
from ._types import Type

# Kinds of device.
HOST = 1
CUDA = 2
PINNED = 3
MANAGED = 13

# Flags.
READ_ONLY = 1
COPIED = 2


class Tensor(ctypes.Structure):
    """DLTensor."""

    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


def device(index: int) -> tuple[int, int]:
    """DLPack's name for a device of the library."""
    return (HOST, 0) if index == CPU else (CUDA, index)


def dense_strides(shape: tuple[int, ...]) -> list[int]:
    """Those of C's order, in numbers."""
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def describe(address: int, index: int, shape: tuple[int, ...], kind: Type) -> Tensor:
    """Dense rows at an address. Without rows, the specification asks for no address."""
    if kind.code is None:
        raise BufferError(f"DLPack has no {kind.name}")
    sizes = c_int64 * len(shape)
    number = (kind.code, 8 * kind.size, 1)
    layout = (sizes(*shape), sizes(*dense_strides(shape)))
    return Tensor(address if shape[0] else None, *device(index), len(shape), *number, *layout)


def capsule(tensor: Tensor, owner: object, *, versioned: bool, flags: int) -> Any:
    """A capsule that keeps `owner` alive for as long as its consumer needs the memory."""
    return native.capsule(ctypes.addressof(tensor), owner, versioned, flags)


def borrow(producer: Any, stream: int | None, **wishes: Any) -> tuple[Any, Tensor]:
    """Asks for a capsule. It stays unused, so the tensor is valid until the capsule is dropped."""
    try:
        taken = producer.__dlpack__(stream=stream, max_version=(1, 1), **wishes)
    except TypeError:  # before DLPack 1.0 there was only the stream
        taken = producer.__dlpack__(stream=stream)
    address = native.tensor(taken)
    if not address:
        raise BufferError(f"{type(producer).__name__} gave no tensor of DLPack 0.x or 1.x")
    return taken, Tensor.from_address(address)
