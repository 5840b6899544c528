# SPDX-License-Identifier: MIT
"""Finds the memory of whatever is appended, and how a copy of it must be ordered."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import _dlpack, _frameworks, _types
from ._frameworks import CPU, LEGACY_STREAM, Stream
from ._library import native
from ._types import Type, type_of
from ._view import View, existing_rows


class Source(NamedTuple):
    """Dense numbers to copy from. Those in the host's memory have no stream, and are ready.

    PyTorch and CuPy reuse memory in the order of its stream, so a queued copy is safe from them.
    """

    owner: object
    address: int
    shape: tuple[int, ...]
    type: Type
    stream: Stream | None = None
    capsule: object = None  # DLPack lends the memory for as long as this is kept
    must_wait: bool = False  # nothing keeps the owner from reusing the memory


def locate(rows: Any, kind: Type, target: int, *, queued: bool = False) -> Source:
    """For an array on the device `target`. Only Python's numbers and lists are converted to `kind`.

    `queued` says that the rows will still be needed after the call has returned.
    """
    torch = sys.modules.get("torch")
    if torch and isinstance(rows, torch.Tensor):
        return _from_torch(rows, torch, target)
    if isinstance(rows, (np.ndarray, np.generic)):
        return _from_numpy(rows)
    cupy = sys.modules.get("cupy")
    if cupy and isinstance(rows, cupy.ndarray):
        return _from_numpy(rows.get()) if target == CPU else _from_cupy(rows, cupy, target)
    if isinstance(rows, View):
        return _from_view(rows, target)
    place, index = _dlpack_device(rows)
    of_jax = isinstance(rows, getattr(sys.modules.get("jax"), "Array", ()))
    if place in (_dlpack.CUDA, _dlpack.MANAGED) and target == CPU:
        return (
            _from_numpy(rows) if of_jax else _from_dlpack(rows, None, dl_device=_dlpack.device(CPU))
        )
    if place in (_dlpack.CUDA, _dlpack.MANAGED):
        # Managed memory is on no GPU in particular.
        _check_device(target, index if place == _dlpack.CUDA else target)
        stream = (*_frameworks.current_streams(target), LEGACY_STREAM)[0]
        # JAX refuses to donate an array that is on loan, so it lends us a copy.
        return _from_dlpack(rows, stream, copy=(queued and of_jax) or None)
    if hasattr(rows, "__cuda_array_interface__"):
        _check_device(target, max(target, 0))  # the library checks which GPU
        return _from_interface(rows)
    if hasattr(rows, "dtype") and hasattr(rows, "__array__"):
        return _from_numpy(rows)
    if place in (_dlpack.HOST, _dlpack.PINNED) and not hasattr(rows, "__array__"):
        return _from_dlpack(rows, None)
    return _from_numpy(_types.convert(rows, kind))


def streams_of(*sources: Source) -> tuple[Stream, ...]:
    """The streams whose work makes these sources, and for which a copy must therefore wait."""
    return tuple(source.stream for source in sources if source.stream)


def _check_device(target: int, index: int) -> None:
    if index != target:
        place = "the CPU" if target == CPU else f"GPU {target}"
        raise ValueError(f"the rows are on another device than the array, which is on {place}")


def _from_numpy(rows: Any) -> Source:
    _types.refuse_masked(rows)
    rows = np.asarray(rows, order="C")
    return Source(rows, rows.ctypes.data, rows.shape, type_of(rows.dtype))


def _from_view(view: View, target: int) -> Source:
    rows = existing_rows(view)
    if rows.index != CPU and target == CPU:
        host = rows.read_bytes(len(view))
        return Source(host, host.ctypes.data, view.shape, rows.type)
    if rows.index != CPU:
        _check_device(target, rows.index)
    return Source(rows, native.address(rows.handle), view.shape, rows.type, rows.use())


def _from_torch(rows: Any, torch: Any, target: int) -> Source:
    if rows.layout is not torch.strided:
        raise TypeError(f"the rows must be dense, and are {rows.layout}")
    if rows.is_cuda and target != CPU:
        _check_device(target, rows.get_device())
    # A subclass may have no memory of its own. And PyTorch keeps a conjugation or a negation as a
    # flag, so the bytes of such a tensor are not its values.
    plain = type(rows) is torch.Tensor and rows.data_ptr() and not (rows.is_conj() or rows.is_neg())
    place = rows.device if rows.is_cuda and target != CPU else torch.device("cpu")
    if not (plain and rows.is_contiguous() and rows.device == place):
        _types.refuse_masked(rows)
        dense = torch.empty(rows.shape, dtype=rows.dtype, device=place)
        dense.copy_(rows.detach())
        rows = dense
    stream = _frameworks.torch_stream(torch, target) if rows.is_cuda else None
    return Source(rows, rows.data_ptr(), rows.shape, type_of(rows.dtype), stream)


def _from_cupy(rows: Any, cupy: Any, target: int) -> Source:
    _check_device(target, rows.device.id)
    if not rows.flags.c_contiguous:
        with rows.device:
            rows = rows.copy(order="C")
    stream = _frameworks.cupy_stream(cupy, target)
    return Source(rows, rows.data.ptr, rows.shape, type_of(rows.dtype), stream)


def _dlpack_device(rows: Any) -> tuple[int, int]:
    try:
        place, index = rows.__dlpack_device__()
    except (AttributeError, BufferError, TypeError):  # not offered, or not for this object
        return 0, 0
    return int(place), index


def _has_gaps(shape: tuple[int, ...], strides: Sequence[int], unit: int) -> bool:
    dense = _dlpack.dense_strides(shape)
    return 0 not in shape and any(
        shape[axis] > 1 and stride != unit * dense[axis] for axis, stride in enumerate(strides)
    )


def _from_dlpack(rows: Any, stream: Stream | None, **wishes: Any) -> Source:
    capsule, tensor = _dlpack.borrow(rows, stream[0] if stream else None, **wishes)
    address, (place, index), number, shape, strides = tensor
    if not stream and place == _dlpack.CUDA:
        _check_device(CPU, index)  # a producer before DLPack 1.0 cannot copy to the host
    kind = _types.from_dlpack(*number)
    if not _has_gaps(shape, strides, 1):
        return Source(capsule, address, shape, kind, stream, stream and capsule)
    if stream:
        raise ValueError("the rows must be contiguous, in C's order")
    memory = memoryview((ctypes.c_char * kind.size).from_address(address))
    first = np.frombuffer(memory, f"V{kind.size}")
    dense = np.lib.stride_tricks.as_strided(first, shape, [kind.size * s for s in strides]).copy()
    return Source(dense, dense.ctypes.data, shape, kind)


def _from_interface(rows: Any) -> Source:
    facts = rows.__cuda_array_interface__
    shape, kind = tuple(facts["shape"]), type_of(facts["typestr"])
    if _has_gaps(shape, facts.get("strides") or (), kind.size) or facts.get("mask") is not None:
        raise ValueError("the rows must be contiguous, in C's order, and have no mask")
    stream = _frameworks.stream(facts.get("stream"))
    return Source(rows, facts["data"][0], shape, kind, stream, must_wait=True)
