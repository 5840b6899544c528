# SPDX-License-Identifier: MIT
"""Lends an array's memory to other libraries."""

from __future__ import annotations

import sys
import warnings
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np

from . import _dlpack
from ._frameworks import CPU, LEGACY
from ._library import native
from ._rows import READING, Rows


class View:
    """A fixed number of an array's rows, from Array.view(), for any library's from_dlpack().

    The tensor that results shares the array's memory, keeps the array alive, and stays valid
    however it grows. The consumer's stream waits for earlier appends, and the host does not.
    """

    def __init__(self, rows: Rows, count: int, array: object = None) -> None:
        self._rows = rows
        self._array = array
        self.shape: tuple[int, ...] = (count, *rows.row_shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<gpuvec.View of {len(self)} rows of {self._array!r}>"

    def __copy__(self) -> View:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a view is only an address, so it cannot be pickled or deep-copied; use the Array, or "
            "share that with other processes through shared= and attach()"
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        """DLPack's kind of device, and its index."""
        return _dlpack.device(self._rows.index)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A capsule, as the array API standard describes. A copy may also go to the CPU."""
        if stream is not None and not isinstance(stream, int):
            raise TypeError("the stream must be an integer or None")
        if stream is not None and stream < -1:
            raise ValueError(f"{stream} is not a stream")
        index, versioned = self._rows.index, max_version is not None and max_version[0] >= 1
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if copy is False or tuple(dl_device) != _dlpack.device(CPU):
                raise BufferError(f"the rows are not on DLPack's device {tuple(dl_device)}")
            index, copy = CPU, True
        elif self._read_only() and not versioned and not copy:
            cause = "the array is read-only, which DLPack before 1.0 cannot say"
            if copy is False:
                raise BufferError(cause)
            warnings.warn(f"{cause}, so this is a copy", RuntimeWarning, stacklevel=2)
            copy = True
        if copy:
            view = View(existing_rows(self).copy(len(self), index), len(self))
            return view._capsule(stream, versioned, _dlpack.COPIED)
        return self._capsule(stream, versioned, _dlpack.READ_ONLY if self._read_only() else 0)

    def __jax_array__(self) -> Any:
        """Without this JAX would take __cuda_array_interface__, and not keep the array alive."""
        # JAX asks for the old capsule and never writes, so a read-only array needs no copy.
        lender = SimpleNamespace(
            __dlpack__=lambda stream=None, **_: self._capsule(stream, False, 0),
            __dlpack_device__=self.__dlpack_device__,
        )
        return sys.modules["jax"].numpy.from_dlpack(lender)

    def __cupy_get_ndarray__(self) -> Any:
        """For cupy.asarray()."""
        return sys.modules["cupy"].from_dlpack(self)

    @property
    def __array_interface__(self) -> dict[str, Any]:
        """For numpy.asarray(), on the CPU."""
        if self._rows.index != CPU or not self._rows.type.in_numpy:
            raise AttributeError("NumPy's interface cannot describe these rows")
        return interface(self._rows, len(self), read_only=self._read_only())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        """NumPy comes here for what its interface cannot describe."""
        if self._rows.index != CPU:
            raise TypeError("NumPy cannot view a GPU's memory; read() makes a copy")
        own = self._rows.type.require_numpy()
        if copy is False and dtype is not None and np.dtype(dtype) != own:
            raise ValueError(f"cannot make {np.dtype(dtype)} of {own} without a copy")
        facts = interface(self._rows, len(self), read_only=self._read_only())
        rows = np.asarray(SimpleNamespace(view=self, __array_interface__=facts)).view(own)
        return np.array(rows, dtype) if copy else np.asarray(rows, dtype)

    def _read_only(self) -> bool:
        return bool(native.state(self._rows.handle) == READING)

    def _capsule(self, stream: int | None, versioned: bool, flags: int) -> Any:
        rows = self._rows
        tensor = _dlpack.describe(native.address(rows.handle), rows.index, self.shape, rows.type)
        native.lend(rows.handle, 0 if stream == -1 else stream or LEGACY)
        return native.capsule(tensor, self, versioned, flags)


def interface(rows: Rows, count: int, *, read_only: bool) -> dict[str, Any]:
    """NumPy's array interface, which CUDA's follows. Types that it cannot name come as their bits."""
    dtype = np.dtype(rows.type.name if rows.type.in_numpy else f"u{rows.type.size}")
    data = (native.address(rows.handle), read_only)
    return {"version": 3, "shape": (count, *rows.row_shape), "typestr": dtype.str, "data": data}


def existing_rows(view: View) -> Rows:
    """The rows behind a view that is about to be read whole."""
    rows = view._rows.view(len(view))
    if len(view) > native.rows_viewed(rows.handle):
        raise BufferError("cannot copy a view that spans more rows than its array has")
    return rows
