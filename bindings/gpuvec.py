# SPDX-License-Identifier: MIT
"""Arrays that grow in place, and whose memory PyTorch, CuPy and NumPy share with no copy.

    kept = gpuvec.Array("float32", row_shape=(256,), device=0)
    kept.append(torch.randn(1000, 256, device="cuda"))
    view = torch.as_tensor(kept, device="cuda")  # or cupy.asarray(); on the CPU, numpy.asarray()

A view has the rows that there were when it was taken. It stays valid however the array grows, and
keeps the array alive. Taking one waits for earlier appends, so it may be used on any stream.

NumPy has no bfloat16: keep it as int16, and convert each way with Tensor.view().

This file needs NumPy and libgpuvec.so.0. Copy it, or put its folder on PYTHONPATH.
"""

from __future__ import annotations

import ctypes
import enum
import math
import operator
import sys
import threading
import weakref
from collections.abc import Sequence
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_void_p
from typing import Any, NamedTuple, NoReturn

import numpy as np

__all__ = ["AUTO", "CPU", "Array", "Error", "OutOfMemoryError", "Status"]

CPU = -1
AUTO = -2  # GPU 0, or the CPU if there is no usable GPU

# Streams, as both CUDA and __cuda_array_interface__ number them.
_LEGACY = 1
_PER_THREAD = 2


class Status(enum.IntEnum):
    """See gpuvec_last_error(3)."""

    INVALID = 1
    NO_MEMORY = 2
    NO_DEVICE = 3
    DRIVER = 4
    UNSUPPORTED = 5
    FULL = 6


class Error(RuntimeError):
    """A call failed and changed nothing. `status` equals one of Status."""

    status: int


class OutOfMemoryError(Error, MemoryError):
    """Memory that PyTorch or CuPy has cached counts as taken: empty the cache and try again."""


def _last_error(status: int) -> Error:
    kind = OutOfMemoryError if status == Status.NO_MEMORY else Error
    error = kind(_lib.gpuvec_last_error().decode())
    error.status = status
    return error


def _check(status: int) -> None:
    # Kept in a variable here, the error would form a cycle that delays freeing the array.
    if status:
        raise _last_error(status)


def _load() -> ctypes.CDLL:
    library = ctypes.CDLL("libgpuvec.so.0")
    signatures: dict[str, list[Any]] = {  # the result, then the arguments
        "last_error": [c_char_p],
        "device_open": [c_int, POINTER(c_void_p), c_int],
        "device_close": [None, c_void_p],
        "device_index": [c_int, c_void_p],
        "sync": [c_int, c_void_p, c_void_p],
        "options_create": [c_int, POINTER(c_void_p)],
        "options_destroy": [None, c_void_p],
        "options_set_max_size": [c_int, c_void_p, c_size_t],
        "create": [c_int, POINTER(c_void_p), c_void_p, c_size_t, c_void_p],
        "destroy": [c_int, c_void_p, c_void_p],
        "reserve": [c_int, c_void_p, c_size_t, c_void_p],
        "set_size": [c_int, c_void_p, c_size_t],
        "append": [c_int, c_void_p, c_void_p, c_size_t, c_void_p],
        "read": [c_int, c_void_p, c_size_t, c_size_t, c_void_p, c_void_p],
        "data": [c_void_p, c_void_p],
        "size": [c_size_t, c_void_p],
        "bytes_held": [c_size_t, c_void_p],
    }
    for name, (result, *arguments) in signatures.items():
        function = getattr(library, f"gpuvec_{name}")
        function.restype, function.argtypes = result, arguments
    return library


_lib = _load()


def _size(number: int) -> int:
    """ctypes would wrap it in silence."""
    if not 0 <= operator.index(number) <= sys.maxsize:
        raise ValueError(f"{number} is not a size")
    return int(number)


def _dtype(dtype: Any) -> np.dtype[Any]:
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    return np.dtype(dtype)


class _Stream(NamedTuple):
    handle: int
    owner: object = None  # CuPy destroys a stream with its last reference


class _Source(NamedTuple):
    """Contiguous rows, and how a copy of them must be ordered."""

    owner: object
    address: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    stream: _Stream | None = None  # None: the rows are ready
    must_wait: bool = False  # the owner may free them under a queued copy


def _host_source(rows: Any, dtype: np.dtype[Any]) -> _Source:
    # Only plain Python numbers are converted.
    rows = np.asarray(rows, None if hasattr(rows, "dtype") else dtype, order="C")
    return _Source(rows, rows.ctypes.data, rows.shape, rows.dtype)


# PyTorch and CuPy reuse freed memory in the order of its stream. So a copy on their current stream
# follows the kernel that made the rows, and precedes any that overwrites them.


def _torch_source(rows: Any, torch: Any) -> _Source:
    rows = rows.detach().resolve_conj().resolve_neg().contiguous()
    stream = _Stream(torch.cuda.current_stream(rows.get_device()).cuda_stream or _LEGACY)
    return _Source(rows, rows.data_ptr(), tuple(rows.shape), _dtype(rows.dtype), stream)


def _cupy_source(rows: Any, cupy: Any) -> _Source:
    with rows.device:
        rows = cupy.asarray(rows, order="C")
        current = cupy.cuda.get_current_stream()
    stream = _Stream(current.ptr or _LEGACY, current)
    # Another thread could not wait for this thread's own stream later.
    return _Source(rows, rows.data.ptr, rows.shape, rows.dtype, stream, current.ptr == _PER_THREAD)


def _foreign_source(rows: Any) -> _Source:
    facts = rows.__cuda_array_interface__
    shape, dtype = tuple(facts["shape"]), np.dtype(facts["typestr"])
    gaps = any(
        shape[axis] > 1 and stride != dtype.itemsize * math.prod(shape[axis + 1 :])
        for axis, stride in enumerate(facts.get("strides") or ())
    )
    if gaps or facts.get("mask") is not None:
        raise ValueError("the rows must be contiguous, in C's order, and have no mask")
    stream = _Stream(facts.get("stream") or _LEGACY)
    return _Source(rows, facts["data"][0], shape, dtype, stream, must_wait=True)


def _wait_for_views(index: int) -> None:
    """Views may be in use on any stream of PyTorch or CuPy. Either can wait for them all."""
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if index == CPU:
        return
    if torch and torch.cuda.is_initialized():
        torch.cuda.synchronize(index)
    elif cupy:
        cupy.cuda.Device(index).synchronize()


def _destroy(handle: c_void_p, index: int) -> None:
    _wait_for_views(index)
    _check(_lib.gpuvec_destroy(handle, _LEGACY))


class Array:
    """Rows of one type and shape, on the GPU with index `device`, or on CPU or AUTO.

    Without `max_rows` it reserves addresses for all of the device's memory; set it if there are
    many hundreds of arrays. Threads may share an array. Its memory is freed with its last
    reference or view, which waits for the GPU as cudaFree() does, so not during a graph capture.
    """

    def __init__(
        self,
        dtype: Any,
        row_shape: Sequence[int] = (),
        *,
        device: int = AUTO,
        max_rows: int | None = None,
    ) -> None:
        self._dtype = _dtype(dtype)
        self._row_shape = tuple(map(_size, row_shape))
        if self._dtype.kind not in "biufc" or not self._dtype.isnative:
            raise TypeError(f"{self._dtype} is not a number in this machine's byte order")
        if max_rows == 0:
            raise ValueError("max_rows is 0; None stands for all of the device's memory")
        if c_int(device).value != device:
            raise ValueError(f"{device} is not a device index")
        self._lock = threading.RLock()
        self._queued: _Stream | None = None  # where appends may still be running
        self._handle, self._device, options = c_void_p(), c_void_p(), c_void_p()
        row_bytes = _size(self._dtype.itemsize * math.prod(self._row_shape))
        try:
            _check(_lib.gpuvec_device_open(byref(self._device), device))
            _check(_lib.gpuvec_options_create(byref(options)))
            _check(_lib.gpuvec_options_set_max_size(options, _size(max_rows or 0)))
            _check(_lib.gpuvec_create(byref(self._handle), self._device, row_bytes, options))
        finally:
            _lib.gpuvec_options_destroy(options)
            _lib.gpuvec_device_close(self._device)  # the array keeps it alive
        self._index: int = _lib.gpuvec_device_index(self._device)
        # Other exit handlers may still use views, and the memory goes with the process anyway.
        weakref.finalize(self, _destroy, self._handle, self._index).atexit = False

    def __len__(self) -> int:
        return int(_lib.gpuvec_size(self._handle))

    def __repr__(self) -> str:
        place = "the CPU" if self._index == CPU else f"GPU {self._index}"
        return f"<gpuvec.Array of {self._dtype}, shape {self.shape}, on {place}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("an Array cannot be copied or pickled; use its read(), or a view")

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self._row_shape)

    @property
    def device(self) -> int:
        """The GPU's index, or CPU."""
        return self._index

    @property
    def bytes_held(self) -> int:
        """With spare capacity. PyTorch's and CuPy's own statistics do not count it."""
        return int(_lib.gpuvec_bytes_held(self._handle))

    def append(self, rows: Any) -> None:
        """Copies a batch of rows, or one row, to the end. Their dtype must be the array's.

        A tensor of PyTorch or CuPy is copied on that library's current stream, like any of its
        own operations, and autograd does not follow it. Appending on another stream than last
        time first waits for the old one. Host memory, and any other object with
        __cuda_array_interface__, may be reused on return.
        """
        source = self._source(rows)
        if source.dtype != self._dtype:
            raise TypeError(f"cannot append {source.dtype} to an array of {self._dtype}")
        if source.shape == self._row_shape:
            count = 1
        elif source.shape and source.shape[1:] == self._row_shape:
            count = source.shape[0]
        else:
            raise ValueError(f"cannot append shape {source.shape} to rows of {self._row_shape}")
        with self._lock:
            stream = source.stream or self._queued or _Stream(_LEGACY)
            if self._queued and self._queued.handle != stream.handle:
                self._wait()
            _check(_lib.gpuvec_append(self._handle, source.address, count, stream.handle))
            self._queued = stream
            if source.must_wait:
                self._wait()

    def reserve(self, rows: int) -> None:
        """Takes the memory for that many rows now."""
        with self._lock:
            _check(_lib.gpuvec_reserve(self._handle, _size(rows), _LEGACY))

    def truncate(self, rows: int) -> None:
        """Keeps at most that many rows. The memory stays, and later appends show in old views."""
        with self._lock:
            _check(_lib.gpuvec_set_size(self._handle, min(_size(rows), len(self))))

    def read(self) -> np.ndarray[Any, Any]:
        """A copy on the host, after all that was appended or written through views."""
        with self._lock:
            self._wait()
            _wait_for_views(self._index)
            host = np.empty(self.shape, self._dtype)
            _check(_lib.gpuvec_read(self._handle, 0, len(host), host.ctypes.data, _LEGACY))
            return host

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._index == CPU:
            raise AttributeError("this array is on the CPU")
        # The protocol could name a stream to wait for, but PyTorch ignores that entry.
        with self._lock:
            self._wait()
            facts = self._interface()
        return facts if facts["shape"][0] else {**facts, "data": (0, False)}

    @property
    def __array_interface__(self) -> dict[str, Any]:
        if self._index != CPU:
            raise AttributeError("this array is on a GPU")
        return self._interface()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        """NumPy comes here only for a GPU's array, of which it would make an array of objects."""
        raise TypeError("NumPy cannot view a GPU's memory; read() makes a copy")

    def _interface(self) -> dict[str, Any]:
        data = (_lib.gpuvec_data(self._handle), False)
        return {"version": 3, "shape": self.shape, "typestr": self._dtype.str, "data": data}

    def _source(self, rows: Any) -> _Source:
        torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
        if torch and isinstance(rows, torch.Tensor):
            if not rows.is_cuda:
                return _host_source(rows.numpy(force=True), self._dtype)
            source, index = _torch_source(rows, torch), rows.get_device()
        elif cupy and isinstance(rows, cupy.ndarray):
            source, index = _cupy_source(rows, cupy), rows.device.id
        elif hasattr(rows, "__cuda_array_interface__"):
            source, index = _foreign_source(rows), self._index  # the library checks which GPU
        else:
            return _host_source(rows, self._dtype)
        if self._index == CPU or index != self._index:
            raise ValueError(f"the rows are on another device than {self!r}")
        return source

    def _wait(self) -> None:
        if self._queued:
            _check(_lib.gpuvec_sync(self._device, self._queued.handle))
            self._queued = None
