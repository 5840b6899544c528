# SPDX-License-Identifier: MIT
"""What an Array and its views have in common: a handle of the C module, and what its bytes mean."""

from __future__ import annotations

import atexit
import ctypes
import json
import math
import os
from typing import Any, NamedTuple

import numpy as np

from . import _frameworks
from ._frameworks import CPU
from ._library import native, size
from ._types import Type, type_of

SUSPENDED, READING = 2, 3  # of gpuvec_state
_UNSET = -1
_LABEL_FORMAT = 1

_devices: set[int] = set()  # that have been opened
_sharing: set[int] = set()  # the devices that have had a shared array


class Options(NamedTuple):
    """The options of Array that a copy inherits. The device is the one that was asked for."""

    device: int
    max_rows: int | None = None
    spill: tuple[int | None, int] | None = None
    compressible: bool = False
    push_timeout: float | None = None

    def on(self, device: int) -> Options:
        """The same for another device. The CPU has nowhere to spill to."""
        return self._replace(device=device, spill=None if device == CPU else self.spill)


class Rows:
    """The facts of an array that never change. Its size and its state are behind the handle."""

    __slots__ = ("handle", "index", "options", "row_shape", "type")
    handle: native.Handle

    def __init__(
        self, kind: Type, row_shape: tuple[int, ...], index: int, options: Options
    ) -> None:
        self.type, self.row_shape, self.index, self.options = kind, row_shape, index, options

    def view(self, spared: int) -> Rows:
        """The same rows under a new handle. That keeps the memory, and a shrink spares that many."""
        rows = Rows(self.type, self.row_shape, self.index, self.options)
        rows.handle = native.view(self.handle, spared)
        return rows

    def read(self, first: int, count: int, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
        """As many of those rows as there are, as a copy on the host."""
        host = np.empty((count, *self.row_shape), dtype)
        found = native.read(self.handle, host.ctypes.data, first, count)
        return host if found == count else host[:found]

    def read_bytes(self, count: int) -> np.ndarray[Any, Any]:
        """The same as plain bytes, which suit any type."""
        return self.read(0, count, np.dtype(f"V{self.type.size}")).reshape(-1).view(np.uint8)

    def append_bytes(self, data: np.ndarray[Any, Any]) -> None:
        """The opposite of read_bytes()."""
        rows = data.reshape(-1, native.row_bytes(self.handle))
        native.append(self.handle, rows.ctypes.data, len(rows), (), None)

    def use(self) -> _frameworks.Stream | None:
        """A stream on which the rows may be read. Later changes, and the freeing, wait for it."""
        if self.index == CPU:
            return None
        streams = _frameworks.current_streams(self.index) or (_frameworks.LEGACY_STREAM,)
        native.use(self.handle, streams)
        return streams[0]

    def copy(self, count: int, device: int) -> Rows:
        """A new array with the first rows of this one, which must be a view."""
        copy = create(self.type, self.row_shape, self.options.on(device))
        native.reserve(copy.handle, count)
        if self.index in (CPU, copy.index):
            stream = self.use()
            native.append(
                copy.handle, native.address(self.handle), count, (stream,) if stream else (), None
            )
        else:
            copy.append_bytes(self.read_bytes(count))
        return copy


def milliseconds(seconds: float) -> int:
    """Rounded up, so that only 0 means no wait."""
    if not 0 <= seconds < 2**32 / 1000 - 1:
        raise ValueError(f"{seconds} is not a time in seconds, of at most 49 days")
    return math.ceil(1000 * seconds)


def _path(path: Any) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError("the path has a null byte")
    return encoded


def _open(device: int) -> int:
    index = native.device_index(device)
    _devices.add(index)
    return index


def _numbers(first: int, options: Options) -> tuple[int, int, int, int, int, int]:
    if options.max_rows == 0:
        raise ValueError("max_rows is 0; None stands for all of the device's memory")
    on_device, on_host = (None, 0) if options.spill is None else options.spill
    return (
        size(first),
        size(options.max_rows or 0),
        bool(options.compressible),
        _UNSET if options.push_timeout is None else milliseconds(options.push_timeout),
        _UNSET if on_device is None else size(on_device),
        size(on_host),
    )


def create_dictionary(kind: Type, row_shape: tuple[int, ...], options: Options) -> Rows:
    """The keys of a new dictionary, whose handle is the dictionary's too."""
    numbers = _numbers(kind.size * math.prod(row_shape), options)
    rows = Rows(kind, row_shape, _open(options.device), options)
    rows.handle = native.create_dict(rows.index, *numbers)
    return rows


def create_embedding(dim: int, options: Options) -> Any:
    """The handle of new embedding tables."""
    numbers = _numbers(dim, options)
    return native.create_embedding(_open(options.device), *numbers)


def create(kind: Type, row_shape: tuple[int, ...], options: Options, shared: Any = None) -> Rows:
    """A new array of the library, with one row as its element."""
    numbers = _numbers(kind.size * math.prod(row_shape), options)
    rows, path, label = Rows(kind, row_shape, _open(options.device), options), b"", b""
    if shared is not None:
        facts = {"format": _LABEL_FORMAT, "dtype": kind.name, "row_shape": row_shape}
        path, label = _path(shared), json.dumps(facts).encode()
        _sharing.add(rows.index)
    # This comes last: a later exception's traceback would keep the array, and so its socket, alive.
    rows.handle = native.create(rows.index, *numbers, path, label)
    return rows


def attach(path: Any, device: int | None) -> Rows:
    """A reader, by default on the writer's device. A writer in C names no type: its rows are bytes."""
    index = _open(native.writer_device(_path(path)) if device is None else device)
    label = ctypes.create_string_buffer(257)
    handle = native.attach(index, _path(path), ctypes.addressof(label))
    kind, row_shape = _parse_label(label.value) or (type_of("uint8"), (native.row_bytes(handle),))
    rows = Rows(kind, row_shape, index, Options(index))
    rows.handle = handle
    return rows


def _parse_label(label: bytes) -> tuple[Type, tuple[int, ...]] | None:
    try:
        facts = json.loads(label)
        if facts["format"] != _LABEL_FORMAT:
            return None
        return type_of(str(facts["dtype"])), tuple(map(size, facts["row_shape"]))
    except (KeyError, TypeError, ValueError):
        return None


def empty_cache() -> None:
    """Waits, and frees all the memory of dropped arrays that is kept for reuse or still in use."""
    for index in sorted(_devices):
        native.trim(index)


@atexit.register
def _finish() -> None:
    native.finish(CPU, bool(_sharing - {CPU}))
