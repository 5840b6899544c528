# SPDX-License-Identifier: MIT
"""The arrays that a table hands to kernels: its columns and its count."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import warp as wp

from .._core._array import handle_of
from .._core._library import native
from . import _private, _source
from ._storage import Storage


class Count(wp.array):
    """The number of rows. A fixed buffer is emptied by zeroing its count, and so is a table."""

    def __init__(self, storage: Storage, clear: Callable[[], None], owner: object) -> None:
        address = storage.record.ptr + 8 * _source.COUNT
        super().__init__(ptr=address, dtype=wp.int32, shape=1, device=storage.device)
        self._clear, self._owner = clear, owner

    def zero_(self) -> None:
        """The table's clear()."""
        self._clear()


class Column(wp.array):
    """A column as an argument of kernels. It spans every row that the table may ever have."""

    def __init__(self, storage: Storage, name: str, dtype: Any, owner: object) -> None:
        self._descriptor: Any = None
        address = self._address = native.address(handle_of(storage.arrays[name]))
        super().__init__(ptr=address, dtype=dtype, shape=storage.max_rows, device=storage.device)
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
        """Whatever Warp does to a whole array starts from this."""
        if self._descriptor is None or _private.address_is_for_a_launch():
            return self._address
        raise TypeError(
            "a table's column is only for kernels, as most of its rows do not exist; the table's "
            "view(name) is an array of those that do"
        )

    @ptr.setter
    def ptr(self, address: int) -> None:
        self._address = address

    @property
    def grad(self) -> Any:
        """None. A tape asks for it just before a backward launch."""
        _private.mark_struct_on_tape()

    @grad.setter
    def grad(self, grad: Any) -> None:
        self.requires_grad = grad is not None

    @property
    def requires_grad(self) -> bool:
        """False."""
        return False

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted:
            raise TypeError("no gradient flows through a table, so a column cannot have one")
