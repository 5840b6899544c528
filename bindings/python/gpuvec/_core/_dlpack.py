# SPDX-License-Identifier: MIT
"""Makes and reads DLPack's capsules. Their structures are declared in native/dlpack.c."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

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


class Tensor(NamedTuple):
    """What a capsule says of its memory."""

    address: int
    device: tuple[int, int]  # its kind and its index
    number: tuple[int, int, int]  # its code, bits and lanes
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in numbers; a producer may leave them out for C's order


def device(index: int) -> tuple[int, int]:
    """DLPack's name for a device of the library."""
    return (HOST, 0) if index == CPU else (CUDA, index)


def dense_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The strides of that shape in C's order, counted in numbers and not in bytes."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def describe(address: int, index: int, shape: tuple[int, ...], kind: Type) -> Tensor:
    """Describes dense rows. If there are none, the specification wants a null address."""
    if kind.code is None:
        raise BufferError(f"DLPack has no {kind.name}")
    number = (kind.code, 8 * kind.size, 1)
    return Tensor(address if shape[0] else 0, device(index), number, shape, dense_strides(shape))


def borrow(producer: Any, stream: int | None, **wishes: Any) -> tuple[Any, Tensor]:
    """Asks for a capsule, and reads it. We never mark it as used, so dropping it ends the loan."""
    try:
        taken = producer.__dlpack__(stream=stream, max_version=(1, 1), **wishes)
    except TypeError:  # before DLPack 1.0 there was only the stream
        taken = producer.__dlpack__(stream=stream)
    facts = native.tensor(taken)
    if not facts:
        raise BufferError(f"{type(producer).__name__} gave no tensor of DLPack 0.x or 1.x")
    return taken, Tensor(*facts)
