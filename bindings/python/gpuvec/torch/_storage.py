# SPDX-License-Identifier: MIT
"""Keeps tensors of one length in arrays, and changes the rows of all of them or of none."""

from __future__ import annotations

import contextlib
import math
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from .._core import _frameworks
from .._core._array import Array, handle_of
from .._core._errors import Error
from .._core._frameworks import CPU
from .._core._library import native
from .._core._view import View
from . import _private


class Column(NamedTuple):
    """The place of a tensor that follows the rows: a parameter, a buffer, a gradient or state.

    It does not hold the tensor, so one that is replaced is freed at once.
    """

    name: str
    get: Callable[[], torch.Tensor]
    put: Callable[[torch.Tensor], None]
    start: complex = 0  # what a new row holds, unless it is given


# Takes the changed tensor of each column. It must not fail, and may be called a second time.
Finish = Callable[[list[torch.Tensor]], None]

_moved: weakref.WeakSet[Any] = weakref.WeakSet()  # the storages of views from before a keep()


class _Home(NamedTuple):
    """An array, and what a view of it was like when it was made."""

    array: Array
    look: tuple[Any, ...]


def _look_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.dtype, tensor.is_contiguous()


class Storage:
    """The arrays of one module. Each lives as long as a tensor shows it.

    PyTorch replaces tensors freely, as when an optimizer makes or loads its state. So nothing here
    assumes where a tensor is: each change first copies into an array whatever is not in one.
    """

    def __init__(self, max_rows: int | None) -> None:
        self.max_rows = max_rows
        self.captured: View | None = None  # the rows that a CUDA graph reads in any case
        self._homes: weakref.WeakKeyDictionary[Any, _Home] = (
            weakref.WeakKeyDictionary()
        )  # by storage

    @property
    def arrays(self) -> set[Array]:
        """All that are in use."""
        return {home.array for home in self._homes.values()}

    def array_of(self, tensor: torch.Tensor) -> Array | None:
        """The array that the tensor shows whole, if there is one."""
        home = None if tensor.is_sparse else self._homes.get(tensor.untyped_storage())
        if home is None or home.look != _look_of(tensor) or len(home.array) != tensor.size(0):
            return None
        return home.array

    def limit_of(self, array: Array) -> int:
        """The most rows that it can ever have."""
        handle = handle_of(array)
        return self.max_rows or int(native.bytes_reserved(handle) // native.row_bytes(handle))

    def adopt(self, columns: Sequence[Column], count: int) -> list[Array | None]:
        """Gives each column that suits one an array of its own, which can reach `count` rows."""
        arrays: list[Array | None] = []
        for column in columns:
            tensor = column.get()
            array = self.array_of(tensor)
            if (array is None or array in arrays) and _suits_an_array(tensor):
                array = self._move(column, self.max_rows)
            if array is not None and count > array.capacity and count > self.limit_of(array):
                # Among many hundreds of arrays, a new one gets fewer addresses than there is memory.
                most = memory_of(tensor.device) // native.row_bytes(handle_of(array))
                if count <= most and not self.max_rows and not self.captured:
                    array = self._move(column, most)
            arrays.append(array)
        return arrays

    def resize(
        self, columns: Sequence[Column], count: int, rows: Mapping[str, Any], finish: Finish
    ) -> None:
        """Cuts rows off the end, or adds some. `rows` has the new rows of columns, by name."""
        before, arrays = len(columns[0].get()), self.adopt(columns, count)
        tensors: list[torch.Tensor] = []
        try:
            tensors = [
                resized(column.get(), count, column.start)
                if array is None
                else self._resized(array, count, rows.get(column.name), column.start)
                for column, array in zip(columns, arrays)
            ]
            finish(tensors)
        except BaseException:
            if tensors:  # Ctrl-C has come too late.
                finish(tensors)
            elif count > before:
                _take_back([array for array in arrays if array is not None], before)
            raise
        for array in arrays if count < before else ():
            if array is not None:
                array.truncate(count)

    def keep(
        self, columns: Sequence[Column], mask: torch.Tensor, more: Sequence[Any], finish: Finish
    ) -> None:
        """Keeps the rows of a mask that drops some. The handles in `more` lose the same rows."""
        arrays = self.adopt(columns, len(mask))
        handles = [handle_of(array) for array in arrays if array is not None]
        # These need memory of PyTorch's, so they come before anything moves.
        others = [
            picked(c.get(), mask.nonzero()[:, 0]) for c, a in zip(columns, arrays) if a is None
        ]
        streams = (_frameworks.torch_stream(torch, mask.device.index),) if mask.is_cuda else ()

        views = list(self._homes)

        def finish_if_moved() -> None:
            if native.size(handles[0]) != len(mask):
                _moved.update(view for view in views if self._homes[view].array in arrays)
                rest = iter(others)
                finish([next(rest) if a is None else self._view(a, len(a)) for a in arrays])

        try:
            native.keep_columns((*handles, *more), mask.data_ptr(), len(mask), streams)
            finish_if_moved()
        except BaseException:
            finish_if_moved()  # Ctrl-C may have come after the rows had moved.
            raise

    def _move(self, column: Column, max_rows: int | None) -> Array:
        tensor = column.get().detach()
        array = Array(tensor.dtype, tensor.shape[1:], device=tensor.device, max_rows=max_rows)
        array.append(tensor)
        column.put(self._view(array, len(array)))
        return array

    def _resized(self, array: Array, count: int, rows: Any, start: complex) -> torch.Tensor:
        before = len(array)
        if rows is not None:
            array.append(rows.detach())
        elif count > before:
            array.resize(count)
        tensor = self._view(array, count)
        if start:
            tensor[before:] = start
        return tensor

    def _view(self, array: Array, count: int) -> torch.Tensor:
        # Asking for the capsule here saves from_dlpack() half of its time.
        stream = None if array.device == CPU else _frameworks.torch_stream(torch, array.device)[0]
        view = array.view(None if count == len(array) else count)
        tensor = torch.from_dlpack(view.__dlpack__(stream=stream))
        self._homes[tensor.untyped_storage()] = _Home(array, _look_of(tensor))
        return tensor


def _take_back(arrays: list[Array], count: int) -> None:
    for array in arrays:
        array.truncate(count)
    with contextlib.suppress(Error):
        for array in arrays:
            array.shrink_to_fit()


def _suits_an_array(tensor: torch.Tensor) -> bool:
    """A gradient from create_graph=True does not, as it would lose its history."""
    return not tensor.is_sparse and tensor.is_leaf and bool(math.prod(tensor.shape[1:]))


def shows_moved_rows(tensor: Any) -> bool:
    """Whether it is a view of a module's tensor, and keep() has moved the rows under it."""
    plain = type(tensor) is torch.Tensor and tensor.layout == torch.strided
    return plain and tensor.untyped_storage() in _moved


def memory_of(device: torch.device) -> int:
    """All of its bytes."""
    if device.type == "cpu":
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return int(torch.cuda.get_device_properties(device).total_memory)


@torch.enable_grad()
def resized(tensor: torch.Tensor, count: int, start: complex = 0) -> torch.Tensor:
    """A copy in PyTorch's memory, with its first `count` rows, or with more that hold `start`."""
    if count < len(tensor):
        return picked(tensor, torch.arange(count, device=tensor.device))
    if tensor.is_sparse:
        return _sparse(*_private.entries(tensor), (count, *tensor.shape[1:]))
    return torch.cat([tensor, tensor.new_full((count - len(tensor), *tensor.shape[1:]), start)])


@torch.enable_grad()
def picked(tensor: torch.Tensor, rows: torch.Tensor, start: complex = 0) -> torch.Tensor:
    """A copy in PyTorch's memory of those rows, which differ. -1 stands for a row of `start`."""
    shape, places = (len(rows), *tensor.shape[1:]), (rows >= 0).nonzero()[:, 0]
    if not tensor.is_sparse:
        return tensor.new_full(shape, start).index_copy_(0, places, tensor[rows[places]])
    indices, values = _private.entries(tensor)
    moved = rows.new_full((len(tensor),), -1).index_copy_(0, rows[places], places)[indices[0]]
    return _sparse(torch.cat([moved[None], indices[1:]])[:, moved >= 0], values[moved >= 0], shape)


def _sparse(indices: torch.Tensor, values: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    return torch.sparse_coo_tensor(
        indices, values, shape, device=values.device, check_invariants=False
    )


class Snapshots:
    """The tensors of state_dict()s. They share the module's memory until its rows move."""

    def __init__(self) -> None:
        self._sharing: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def add(self, tensor: torch.Tensor) -> None:
        """For a tensor that shows the module's memory, and is not the module's own object."""
        self._sharing[id(tensor)] = tensor

    def separate(self) -> None:
        """Gives each that is still alive a copy of its rows."""
        for key, tensor in list(self._sharing.items()):
            tensor.data = tensor.detach().clone()
            del self._sharing[key]
