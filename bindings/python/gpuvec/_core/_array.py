# SPDX-License-Identifier: MIT
"""The growing array."""

from __future__ import annotations

import functools
import math
import operator
import os
import pickle
import sys
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import IO, TYPE_CHECKING, Any, SupportsIndex, cast

import numpy as np

from . import _dlpack, _frameworks, _pickle, _private, _rows
from ._errors import EndedError
from ._frameworks import AUTO, CPU, LEGACY
from ._library import native, size
from ._push import Push, Sink
from ._rows import Rows
from ._sources import Source, locate, streams_of
from ._types import Type, type_of
from ._view import View, interface

if TYPE_CHECKING:
    from typing_extensions import Self

_BOOL = type_of("bool")
_MASK_TYPES = (_BOOL, type_of("uint8"))
_FOLLOW_SLICE = 0.05  # seconds between chances for Ctrl-C


class Array:
    """Rows of one type and shape, behind an address that never moves.

    `dtype` is a name or a dtype of NumPy, PyTorch, CuPy or JAX, also bfloat16 or a float8.
    `device` is "cuda:N", "cuda", "cpu", a framework's device, a GPU's index, CPU or AUTO.

    max_rows      The most that it can hold. By default that is all of the device's memory,
                  or less once the process has many hundreds of arrays.
    spill         (device_bytes, host_bytes): past the first, or with None when the card is full,
                  it grows on into at most the second of the host's memory.
    compressible  Asks for memory that the GPU compresses, which is faster for sparse data.
    shared        The path of a Unix socket at which other processes can attach().
    push_timeout  The longest that a pushing kernel waits for memory, in seconds.

    Work is queued on the current stream of PyTorch or CuPy. Threads may share an array. Its memory
    is freed with its last reference or view, after the GPU's earlier work and without waiting.
    """

    # A view through __cuda_array_interface__ or __array_interface__ keeps this object alive, and
    # never says when it is gone. This handle keeps the memory for such views.
    _lent_for_good: Rows | None = None
    # The class and dtype of the last GPU tensor that was appended, the shape of one row, and the
    # function that finds its stream. The next such tensor takes the short way, _append_tensor().
    _expected: tuple[Any, ...] = (None,)

    def __init__(
        self,
        dtype: Any,
        row_shape: Sequence[int] = (),
        *,
        device: Any = AUTO,
        max_rows: int | None = None,
        spill: tuple[int | None, int] | None = None,
        compressible: bool = False,
        shared: str | os.PathLike[str] | None = None,
        push_timeout: float | None = None,
    ) -> None:
        index = _frameworks.device_index(device)
        options = _rows.Options(index, max_rows, spill, compressible, push_timeout)
        self._rows = _rows.create(type_of(dtype), tuple(map(size, row_shape)), options, shared)

    def __len__(self) -> int:
        return native.size(self._rows.handle)

    def __repr__(self) -> str:
        place = "the CPU" if self.device == CPU else f"GPU {self.device}"
        try:
            state = f"shape {self.shape}"
        except ValueError:
            state = "closed"
        return f"<gpuvec.Array of {self._rows.type.name}, {state}, on {place}>"

    def __getitem__(self, key: Any) -> Any:
        """As read()[key], for a key that begins with an index or a slice. It reads only their span."""
        first, *rest = key if isinstance(key, tuple) and key else (key,)
        chosen = self._choose(first)
        low, high = sorted([chosen[0], chosen[-1]]) if chosen else (0, -1)
        host = self._rows.read(low, high + 1 - low, self._rows.type.require_numpy())
        return host[(slice(None, None, chosen.step) if isinstance(first, slice) else 0, *rest)]

    def __setitem__(self, key: SupportsIndex | slice, rows: Any) -> None:
        """Replaces a row, or a slice of adjacent rows, with what append() would take. It waits."""
        chosen, source = self._choose(key), self._locate(rows)
        if chosen.step != 1:
            raise ValueError("only adjacent rows can be replaced")
        if self._count(source) != len(chosen):
            raise ValueError(f"cannot put {self._count(source)} rows in place of {len(chosen)}")
        native.write(
            self._rows.handle, chosen.start, len(chosen), source.address, streams_of(source)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return _restore, _pickle.arguments(self._rows, int(protocol))

    @property
    def dtype(self) -> np.dtype[Any] | str:
        """NumPy's dtype. For bfloat16 and float8 without the package ml_dtypes, their name."""
        dtype = self._rows.type.numpy()
        return self._rows.type.name if dtype is None else dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of rows, and then the shape of one."""
        return (len(self), *self._rows.row_shape)

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of one row."""
        return self._rows.row_shape

    @property
    def device(self) -> int:
        """The GPU's index, or CPU."""
        return self._rows.index

    @property
    def capacity(self) -> int:
        """How many rows it can hold before it must take more memory."""
        return native.capacity(self._rows.handle)

    @property
    def bytes_held(self) -> int:
        """With spare capacity. PyTorch's and CuPy's own statistics do not count it."""
        return native.bytes_held(self._rows.handle)

    @property
    def bytes_spilled(self) -> int:
        """The part of bytes_held that is in the host's memory."""
        return native.bytes_spilled(self._rows.handle)

    @property
    def read_only(self) -> bool:
        """Whether it came from attach() or is a dictionary's keys, and is not closed."""
        return bool(native.state(self._rows.handle) == _rows.READING)

    @property
    def suspended(self) -> bool:
        """Whether it is between suspend() and resume(), and not closed."""
        return bool(native.state(self._rows.handle) == _rows.SUSPENDED)

    @property
    def closed(self) -> bool:
        """Whether close() has been called."""
        return bool(native.closed(self._rows.handle))

    def append(self, rows: Any, where: Any = None) -> None:
        """Copies a batch of rows, or one row, to the end. Their dtype must be the array's.

        The rows may be a tensor of any framework, on the host or the array's GPU, or for an array
        on the CPU on any GPU. The copy is queued after the work that makes them, and autograd does
        not follow it. Host memory, and an object that has only __cuda_array_interface__, may be
        reused on return. Python's numbers and lists are converted, unless that would do more than
        round them.

        `where` has one bool for each row, and only the rows with True are kept, in order. The call
        then waits, as it must learn their number.
        """
        if type(rows) is self._expected[0] and where is None and self._append_tensor(rows):
            return
        source = self._locate(rows, queued=where is None)
        handle, count = self._rows.handle, self._count(source)
        if where is not None:
            mask = find_mask(where, count, self.device)
            native.append_if(handle, source.address, mask.address, count, streams_of(source, mask))
        elif source.must_wait:
            native.append_and_wait(handle, source.address, count, streams_of(source))
        else:
            native.append(handle, source.address, count, streams_of(source), source.capsule)
            self._expect_more_like(rows)

    def extend(self, rows: int) -> None:
        """Adds that many rows without writing them. Fill them through a view.

        While a graph is being captured it does so at once, and the graph's replays add none.
        """
        native.extend(self._rows.handle, size(rows))

    def resize(self, rows: int) -> None:
        """Makes it that many rows long. New ones are zeros."""
        native.resize(self._rows.handle, size(rows))

    def reserve(self, rows: int) -> None:
        """Takes the memory for that many rows now, also while a graph is being captured."""
        native.reserve(self._rows.handle, size(rows))

    def truncate(self, rows: int) -> None:
        """Keeps at most that many rows. The memory stays, and later appends show in old views.

        Autograd knows of that only for the tensors of gpuvec.torch.view().
        """
        native.truncate(self._rows.handle, size(rows))

    def keep(self, mask: Any) -> None:
        """Keeps the rows whose bool in `mask` is True, in order and in place. It waits."""
        count = len(self)
        source = find_mask(mask, count, self.device)
        native.keep(self._rows.handle, source.address, count, streams_of(source))

    def erase(self, first: int, rows: int = 1) -> None:
        """Takes that many rows out from index `first` on, and moves the later ones down."""
        native.erase(self._rows.handle, size(first), size(rows))

    def read(self, *, bits: bool = False) -> np.ndarray[Any, Any]:
        """A copy on the host, after all that was appended, or written through views on any stream.

        For bfloat16 and float8 NumPy needs the package ml_dtypes. With `bits`, those come as
        unsigned integers instead.
        """
        kind = self._rows.type
        dtype = np.dtype(f"u{kind.size}") if bits and not kind.in_numpy else kind.require_numpy()
        return self._rows.read(0, len(self), dtype)

    def sync(self) -> None:
        """Waits for the array's work, and for all that views may have queued on any stream.

        Readers then have all that was published.
        """
        native.sync(self._rows.handle)

    def view(self, rows: int | None = None) -> View:
        """The first `rows` rows, by default all that there are now, for from_dlpack().

        It may span more rows than exist yet, up to max_rows, so that a captured graph outlives
        growth. Touching a row before it exists is an illegal access, which ends the program.
        """
        lent = self._rows.view(sys.maxsize if rows is None else size(rows))
        if rows is None:
            return View(lent, native.rows_viewed(lent.handle), self)
        limit = lent.options.max_rows or native.bytes_reserved(lent.handle) // native.row_bytes(
            lent.handle
        )
        if rows > limit:
            raise ValueError(f"a view of {rows} rows passes max_rows, which is {limit}")
        return View(lent, size(rows), self)

    def copy(self, device: Any = None) -> Array:
        """A new array with the same rows and options, here or on `device`. It is not shared."""
        lent = self._rows.view(sys.maxsize)
        index = lent.options.device if device is None else _frameworks.device_index(device)
        return wrap(lent.copy(native.rows_viewed(lent.handle), index))

    def shrink_to_fit(self) -> None:
        """Waits, and gives the spare memory back, but for rows that a live view was taken of.

        It cannot tell when a view of torch.as_tensor() on a GPU is gone, so the rows that such a
        view has shown keep their memory.
        """
        native.shrink(self._rows.handle)

    def suspend(self, keep: bool = True) -> None:
        """Waits, and gives the device's memory back. Views must not be used until resume().

        The rows wait in the host's memory. Without `keep` they are dropped, and resume as zeros.
        """
        native.suspend(self._rows.handle, bool(keep))

    def resume(self) -> None:
        """Brings the rows back at the same address, so that old views and graphs work again."""
        native.resume(self._rows.handle)

    def close(self) -> None:
        """Ends the use of the array. It waits and frees the memory, unless views still need it.

        Then the memory goes with the last of them. After torch.as_tensor() or cupy.asarray() on a
        GPU, it stays for as long as this object does.
        """
        native.close(self._rows.handle)

    def push(self, *columns: Array) -> AbstractContextManager[Sink]:
        """Lets kernels append within a `with` block, through the Sink that it gives.

        Further arrays of the same length grow in step with this one. Entering and leaving the
        block wait for the GPU. If rows were refused, leaving keeps the others and raises an Error
        with Status.FULL.
        """
        return cast("AbstractContextManager[Sink]", Push(tuple(map(handle_of, (self, *columns)))))

    def publish(self, *, wait: bool | None = None) -> None:
        """Shows a shared array's rows to its readers, once the work queued so far is done.

        With `wait` it returns only then, so the rows arrive however the process ends. That is the
        default in a worker of multiprocessing, which may end without any cleaning up.
        """
        if wait is None:
            workers = sys.modules.get("multiprocessing")
            wait = workers is not None and workers.parent_process() is not None
        (native.publish_and_wait if wait else native.publish)(self._rows.handle)

    def follow(self, rows: int = 0, timeout: float | None = None) -> int:
        """Waits until that many rows are published, takes in all there are, and returns len(self).

        Running out of `timeout` seconds is no error. Once the writer is gone and there is nothing
        more to take in, it raises EndedError. Earlier views keep their length.
        """
        if timeout is not None and not timeout >= 0:
            raise ValueError(f"{timeout} is not a time in seconds")
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        before = len(self)
        while True:
            left = max(deadline - time.monotonic(), 0)
            wait = _rows.milliseconds(min(left, _FOLLOW_SLICE))
            try:
                native.follow(native.view(self._rows.handle, 0), size(rows), wait)
            except EndedError:
                # If the writer left new rows, return them now, and raise at the next call.
                if len(self) == before:
                    raise
                return len(self)
            if len(self) >= rows or left <= _FOLLOW_SLICE:
                return len(self)

    def grant(self, device: Any) -> None:
        """Lets kernels on another GPU of this process use the array, and its later growth."""
        native.grant(self._rows.handle, _frameworks.device_index(device))

    def __dlpack_device__(self) -> tuple[int, int]:
        """DLPack's kind of device, and its index."""
        return _dlpack.device(self.device)

    def __dlpack__(self, **wishes: Any) -> Any:
        """The rows that there are now, for from_dlpack(). See View."""
        return self.view().__dlpack__(**wishes)

    def __jax_array__(self) -> Any:
        return self.view().__jax_array__()

    def __cupy_get_ndarray__(self) -> Any:
        return self.view().__cupy_get_ndarray__()

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """The rows that there are now. It waits for earlier appends, so any stream may use them."""
        if self.device == CPU or not self._rows.type.in_numpy:
            raise AttributeError("only DLPack can describe these rows")
        lent = self._lend_for_good()
        # PyTorch ignores the entry for a stream to wait for, and refuses read-only memory.
        facts = interface(lent, native.rows_viewed(lent.handle), read_only=False)
        native.lend_and_wait(lent.handle)
        return facts if facts["shape"][0] else {**facts, "data": (0, False)}

    @property
    def __array_struct__(self) -> Any:
        """NumPy prefers this to __array_interface__, and drops it when its view is gone."""
        if self.device != CPU or not self._rows.type.in_numpy:
            raise AttributeError("NumPy's interface cannot describe these rows")
        return np.asarray(self.view()).__array_struct__

    @property
    def __array_interface__(self) -> dict[str, Any]:
        """The rows that there are now, on the CPU."""
        view = self.view()
        facts = view.__array_interface__
        self._lend_for_good()
        return facts

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return self.view().__array__(dtype, copy)

    def _lend_for_good(self) -> Rows:
        """The rows that there are now. Their memory stays for as long as this object does."""
        lent = self._rows.view(sys.maxsize)
        both = [lent, self._lent_for_good or lent]
        self._lent_for_good = max(both, key=lambda rows: native.rows_viewed(rows.handle))
        return lent

    def _choose(self, key: Any) -> range:
        count = len(self)
        if isinstance(key, slice):
            return range(count)[key]
        if isinstance(key, bool) or np.ndim(key) or not hasattr(key, "__index__"):
            raise TypeError("rows are chosen by an index or a slice; a view takes other keys")
        if not -count <= operator.index(key) < count:
            raise IndexError(f"there is no row {key} among {count}")
        return range(int(key) % count, int(key) % count + 1)

    def _locate(self, rows: Any, *, queued: bool = False) -> Source:
        return find_rows(rows, self._rows.type, self.device, queued=queued)

    def _count(self, source: Source) -> int:
        """Counts the rows of a source, and checks their type and shape."""
        kind, row_shape, shape = self._rows.type, self._rows.row_shape, tuple(source.shape)
        if source.type != kind:
            raise TypeError(f"cannot append {source.type.name} to an array of {kind.name}")
        if shape == row_shape:
            return 1
        if not shape or shape[1:] != row_shape:
            raise ValueError(f"cannot append shape {shape} to rows of {row_shape}")
        return shape[0]

    def _expect_more_like(self, rows: Any) -> None:
        torch = _frameworks.torch_on_gpu()
        if torch and type(rows) is torch.Tensor and rows.is_cuda and not rows.is_complex():
            stream = _private.stream_finder(torch)
            self._expected = (torch.Tensor, rows.dtype, (1, *self.row_shape), stream)

    def _append_tensor(self, rows: Any) -> bool:
        """The commonest append, which the general way would make slower than torch.cat()."""
        _, dtype, one_row, current_stream = self._expected
        own, shape = self._rows, rows.shape
        if shape == one_row or shape == own.row_shape:
            count = 1
        elif shape and tuple(shape)[1:] == own.row_shape:
            count = shape[0]
        else:
            return False
        if rows.dtype is not dtype or not rows.is_cuda or rows.get_device() != own.index:
            return False
        if not rows.is_contiguous() or rows.is_neg() or not rows.data_ptr():
            return False
        streams = ((current_stream(own.index) or LEGACY, None),)
        native.append(own.handle, rows.data_ptr(), count, streams, None)
        return True


def find_rows(rows: Any, kind: Type, device: int, *, queued: bool = False) -> Source:
    """Like locate(), but the rows may also be an Array."""
    return locate(rows.view() if isinstance(rows, Array) else rows, kind, device, queued=queued)


def find_mask(mask: Any, rows: int, device: int) -> Source:
    """Finds a mask's memory, and checks that it has a bool for each of that many rows."""
    source = find_rows(mask, _BOOL, device)
    if source.type not in _MASK_TYPES:
        raise TypeError(f"a mask must be of bool or uint8, not {source.type.name}")
    if len(source.shape) > 1 or math.prod(source.shape) != rows:
        raise ValueError(f"a mask of shape {tuple(source.shape)} does not suit {rows} rows")
    return source


def wrap(rows: Rows) -> Array:
    """Makes an Array of a handle that is already open."""
    array = Array.__new__(Array)
    array._rows = rows
    return array


def handle_of(array: Array) -> native.Handle:
    """For the package's other modules, which call the C module themselves."""
    if not isinstance(array, Array):
        raise TypeError(f"a gpuvec.Array is needed, not {type(array).__name__}")
    return array._rows.handle


def attach(
    path: str | os.PathLike[str],
    *,
    device: Any = None,
    dtype: Any = None,
    row_shape: Sequence[int] | None = None,
) -> Array:
    """A read-only Array over the memory that another process shares at `path`. See Array.follow().

    It is on the writer's device, and has the writer's dtype and row shape. A writer in C names
    neither, and its rows are bytes unless `dtype` says otherwise. EndedError means no writer.
    """
    found = _rows.attach(path, None if device is None else _frameworks.device_index(device))
    kind, shape, row_bytes = found.type, found.row_shape, native.row_bytes(found.handle)
    if dtype is not None and type_of(dtype) != kind:
        kind = type_of(dtype)
        shape = () if kind.size == row_bytes else (row_bytes // kind.size,)
    if row_shape is not None:
        shape = tuple(map(size, row_shape))
    if kind.size * math.prod(shape) != row_bytes:
        raise ValueError(f"the writer's rows of {row_bytes} bytes are not {shape} of {kind.name}")
    found.type, found.row_shape = kind, shape
    return wrap(found)


def _restore(form: int, facts: dict[str, Any], data: Any, device: Any = None) -> Array:
    rows = _pickle.restore_empty(form, facts, device, _rows.create)
    rows.append_bytes(np.frombuffer(data, np.uint8))
    return wrap(rows)


def load(file: IO[bytes], *, device: Any) -> Any:
    """Like pickle.load(), but every Array and Dictionary in the pickle comes to `device`."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            found = super().find_class(module, name)
            restores = module == "gpuvec" and name.startswith("_restore")
            return functools.partial(found, device=device) if restores else found

    return Unpickler(file).load()
