# SPDX-License-Identifier: MIT
"""The memory behind a table of gpuvec.warp: its arrays, their push, and its record."""

from __future__ import annotations

import ctypes
import inspect
from typing import Any

import numpy as np
import warp as wp

from .._core._array import Array, handle_of
from .._core._errors import Error
from .._core._library import native
from . import _source

MAX_ROWS = 2**31 - 1  # Warp's indices have 32 bits

_records: list[Any] = []  # of all tables that there have been, as graphs may still hold them
_Grow = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_longlong)


class Column(wp.array):
    """A column as an argument of kernels. It spans every row that the table may ever have."""

    def __init__(self, array: Array, dtype: Any, rows: int, device: Any, owner: object) -> None:
        self._descriptor: Any = None
        self._address = 0
        super().__init__(
            ptr=native.address(handle_of(array)), dtype=dtype, shape=rows, device=device
        )
        self._descriptor, self._owner = super().__ctype__(), owner

    def __del__(self) -> None:
        """The memory is the table's."""

    def __ctype__(self) -> Any:
        return self._descriptor

    def __str__(self) -> str:
        return f"<column of {self.dtype.__name__} on {self.device}>"

    __repr__ = __str__

    @property
    def ptr(self) -> Any:
        """Whatever Warp does to a whole array starts from this. Its CPU graphs only note it."""
        asker = inspect.currentframe()
        asker = asker and asker.f_back  # Our own frame would keep itself alive.
        noted = asker and ".apic." in asker.f_globals["__name__"]
        if self._descriptor is None or noted:
            return self._address
        raise TypeError(
            "a table's column is only for kernels, as most of its rows do not exist; the table's "
            "view(name) is an array of those that do"
        )

    @ptr.setter
    def ptr(self, address: int) -> None:
        self._address = address


class Storage:
    """A push is open for as long as this is. On the CPU, kernels call back for memory instead."""

    def __init__(
        self, types: dict[str, Any], device: Any, max_rows: int | None, **options: Any
    ) -> None:
        self.device, self.arrays, self.max_rows = device, {}, max_rows or MAX_ROWS
        for name, dtype in types.items():
            number = wp.dtype_to_numpy(getattr(dtype, "_wp_scalar_type_", dtype))
            shape = getattr(dtype, "_shape_", ())
            self.arrays[name] = Array(
                number, shape, device=str(device), max_rows=self.max_rows, **options
            )
        words = np.zeros(_source.WORDS, np.uint64)
        if device.is_cuda:
            first, *rest = self.arrays.values()
            self._push: Any = first.push(*rest)
            self._sink = self._push.__enter__()
            sink = np.frombuffer(bytes(self._sink), np.uint64)
            words[: len(sink)] = sink
        else:
            self._push = _Grow(self._grow)
            words[_source.GROW] = ctypes.cast(self._push, ctypes.c_void_p).value
        self.record = wp.array(words, device=device)
        wp.synchronize_device(device)
        _records.append(self.record)

    def sync(self) -> tuple[int, int]:
        """Waits, and returns the number of rows and how many were refused since the last time."""
        if self.device.is_cuda:
            refused = self._sink.sync()
            return len(next(iter(self.arrays.values()))), refused
        words = self.record.numpy()
        rows, refused = int(words[_source.COUNT]), int(words[_source.REFUSED])
        words[_source.REFUSED] = 0
        for array in self.arrays.values():
            array.truncate(rows)
            array.extend(rows - len(array))
        return rows, refused

    def release(self) -> bool:
        """Says whether it could, which it cannot during a capture."""
        if self.arrays and not self.device.is_capturing:
            wp.synchronize_device(self.device)
            self.record.zero_()
            wp.synchronize_device(self.device)
            self._push, self.arrays = None, {}
        return not self.arrays

    def _grow(self, rows: int) -> bool:
        arrays = self.arrays.values()
        try:
            for array in arrays:
                array.extend(max(rows - len(array), 0))
        except Error:
            return False
        self.record.numpy()[_source.CAPACITY] = min(array.capacity for array in arrays)
        return True
