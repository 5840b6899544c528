# SPDX-License-Identifier: MIT
"""The ids of an Embedding's rows."""

from __future__ import annotations

import contextlib
from typing import Any

import torch

from .._core._dictionary import Dictionary, dictionary_handle
from .._core._errors import Error
from .._core._library import native
from ._storage import memory_of

_ADDRESSES_FOR_AN_ID = 32  # bytes, which is more than any of a dictionary's arrays needs
_MOST_IDS = 1 << 31


class Ids:
    """A dictionary that takes every order at once, and carries it out as soon as it can.

    So a shortage of memory never parts the ids from their rows: prepare() fails until it has passed.
    """

    def __init__(self, max_rows: int | None) -> None:
        self._max_rows = max_rows
        self._dictionary: Any = None
        self._device: torch.device | None = None
        self._wanted: torch.Tensor | None = None  # ids that are to replace the dictionary's
        self._count: int | None = None  # how many of the dictionary's ids count, if not all

    def __len__(self) -> int:
        return len(self._dictionary)

    @property
    def blank(self) -> bool:
        """Whether it has been neither used nor filled, as on the meta device."""
        return self._dictionary is None and self._wanted is None

    @property
    def bytes_held(self) -> int:
        """Those of the dictionary."""
        return 0 if self._dictionary is None else int(self._dictionary.bytes_held)

    @property
    def handle(self) -> Any:
        """The dictionary's, for the C module."""
        return dictionary_handle(self._dictionary)

    def read(self, device: torch.device) -> torch.Tensor:
        """A copy of the ids. They stay on the CPU for a table on the meta device."""
        if self._wanted is not None:
            ids = self._wanted
        elif self._dictionary is not None:
            ids = torch.from_dlpack(self._dictionary.keys)[: self._count]
        else:
            ids = torch.empty(0, dtype=torch.int64, device="cpu")
        return ids.to("cpu" if device.type == "meta" else device, copy=True)

    def replace(self, ids: torch.Tensor) -> None:
        """These are the ids from now on."""
        self._wanted, self._count = ids, None

    def cut(self, count: int) -> None:
        """Takes back the ids after the first `count`."""
        self._count = count
        with contextlib.suppress(Error, torch.OutOfMemoryError):
            self._drop_surplus()

    def prepare(self, device: torch.device, coming: int, *, may_move: bool) -> bool:
        """Must come before the calls below. Says whether the dictionary was filled anew."""
        if device != self._device:
            self._renew(device, self._max_rows)
        elif coming and may_move and not self._max_rows:
            # Among many hundreds of arrays, a new one gets fewer addresses than there is memory.
            room = native.bytes_reserved(self.handle) // _ADDRESSES_FOR_AN_ID
            if len(self) + coming > room and room < (most := memory_of(device) // 32) // 4:
                self._renew(device, min(most, _MOST_IDS))
        self._drop_surplus()
        if self._wanted is None:
            return False
        self._dictionary.clear()  # A CUDA graph may know this very dictionary.
        self._dictionary.insert(self._wanted.to(device))
        self._wanted = None
        return True

    def insert(self, ids: torch.Tensor) -> Any:
        """As Dictionary's."""
        return self._dictionary.insert(ids)

    def find(self, ids: torch.Tensor) -> Any:
        """As Dictionary's."""
        return self._dictionary.find(ids)

    def reserve(self, count: int) -> None:
        """As Dictionary's."""
        self._dictionary.reserve(count)

    def shrink_to_fit(self) -> None:
        """As Dictionary's."""
        self._dictionary.shrink_to_fit()

    def _renew(self, device: torch.device, max_rows: int | None) -> None:
        self.replace(self.read(device))
        self._dictionary = Dictionary(torch.int64, device=device, max_rows=max_rows)
        self._device = device

    def _drop_surplus(self) -> None:
        if self._count is not None and self._count < len(self):
            self._dictionary.keep(torch.arange(len(self), device="cpu") < self._count)
        self._count = None
