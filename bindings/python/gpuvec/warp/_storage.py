# SPDX-License-Identifier: MIT
"""The memory behind a table of gpuvec.warp: its arrays, their push, and its record."""

from __future__ import annotations

import atexit
import ctypes
import warnings
from collections.abc import Callable
from traceback import FrameSummary
from typing import Any

import numpy as np
import warp as wp

from .._core._array import Array
from .._core._errors import Error, Status, error
from . import _source

MAX_ROWS = 2**31 - 1  # Warp's indices have 32 bits

_records: list[Any] = []  # of all tables that there have been, as graphs may still hold them
_Grow = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_longlong)

_COUNT_WAS_WRITTEN = (
    "something has written to the table's count, so kernels may have read the wrong rows; only "
    "push(), claim(), clear() and count.zero_() may change it"
)


class Storage:
    """A push is open for as long as this is. On the CPU, kernels call back for memory instead.

    The arrays hold plain bytes, so every type of Warp's fits. Warnings point at `origin`, the line
    that made the table, as the line that happens to drop it says nothing.
    """

    def __init__(
        self,
        types: dict[str, Any],
        device: Any,
        max_rows: int | None,
        push_timeout: float | None,
        origin: FrameSummary,
    ) -> None:
        self.device, self.max_rows, self._origin = device, max_rows or MAX_ROWS, origin
        self.arrays = {
            name: Array(
                "uint8",
                (wp.types.type_size_in_bytes(dtype),),
                device=str(device),
                max_rows=self.max_rows,
                push_timeout=push_timeout,
            )
            for name, dtype in types.items()
        }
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
        atexit.register(self._sync_at_exit)

    def check_open(self) -> None:
        """Raises if the table is closed."""
        if not self.arrays:
            raise ValueError("the table is closed")

    def sync(self) -> int:
        """Waits, and returns the number of rows. It raises what went wrong since the last time."""
        self.check_open()
        refused = self._sink.sync() if self.device.is_cuda else self._sync_on_cpu()
        rows = len(next(iter(self.arrays.values())))
        count = self.record[_source.COUNT :]
        written = int(count.numpy()[0]) != rows
        if written:
            count.fill_(rows)
            wp.synchronize_device(self.device)
        if refused or written:
            raise self._failure(rows, refused, written)
        return rows

    def close(self) -> None:
        """As sync(), but it frees the memory before it returns or raises."""
        if not self.arrays:
            return
        try:
            self.sync()
        finally:
            self.record.zero_()
            wp.synchronize_device(self.device)
            self._push, self.arrays = None, {}
            atexit.unregister(self._sync_at_exit)

    def release(self) -> bool:
        """As close(), but it warns. It says whether it could, which it cannot during a capture."""
        self._warn_of_failure(self.close)
        return not self.arrays

    def _sync_at_exit(self) -> None:
        self._warn_of_failure(self.sync)  # Later handlers may still use the table.

    def _warn_of_failure(self, call: Callable[[], object]) -> None:
        try:
            if not self.device.is_capturing:
                call()
        except Error as failure:
            # Unlike warn(), this also shows a warning that is the same as an earlier one.
            file, line = self._origin.filename, self._origin.lineno or 0
            warnings.warn_explicit(f"gpuvec.warp: {failure}", RuntimeWarning, file, line)

    def _failure(self, rows: int, refused: int, written: bool) -> Error:
        if not refused:
            return error(Status.INVALID, _COUNT_WAS_WRITTEN)
        made: Any = error(
            Status.FULL,
            f"{refused} rows were refused: the device was full, or they would pass "
            f"{self.max_rows}; the table has {rows}" + f". Also, {_COUNT_WAS_WRITTEN}" * written,
        )
        made.refused = refused
        return made

    def _sync_on_cpu(self) -> int:
        words = self.record.numpy()
        rows, refused = int(words[_source.SIZE]), int(words[_source.REFUSED])
        for array in self.arrays.values():
            array.truncate(rows)
            array.extend(rows - len(array))
        words[_source.REFUSED] = 0
        return refused

    def _grow(self, rows: int) -> bool:
        arrays = self.arrays.values()
        try:
            for array in arrays:
                array.extend(max(rows - len(array), 0))
        except Error:
            return False
        self.record.numpy()[_source.CAPACITY] = min(array.capacity for array in arrays)
        return True
