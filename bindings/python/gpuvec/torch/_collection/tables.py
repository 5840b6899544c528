# SPDX-License-Identifier: MIT
"""The C library's embedding tables, in terms of tensors: see gpuvec-embedding(7).

Keys are int64 of the shape [count, 2]: a table and an id.
"""

from __future__ import annotations

import ctypes
import enum
import operator
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from ..._core import _frameworks, _rows
from ..._core._library import native, size

# The library's numbers for these.
TYPES = {torch.float16: 8, torch.bfloat16: 9, torch.float32: 10}
POOLINGS = {None: 0, "sum": 1, "mean": 2}
KINDS = {"sgd": 0, "adagrad": 1, "rowwise_adagrad": 2, "adam": 3}

# Its structures.
_BATCH = struct.Struct("NNPPNPiiq")
_VALUES = struct.Struct("PN")
_SETTINGS = struct.Struct("dP6d")
_PROGRESS = struct.Struct("QdQQ")

PART_BYTES = 64 << 20  # of the host's memory, for rows on their way


class Column(enum.IntEnum):
    VECTORS = 0
    STATE = 1
    CHANGED = 2


class Progress(NamedTuple):
    seed: int
    scale: float
    steps: int = 0
    optimizer_steps: int = 0

    def checked(self) -> Progress:
        """For numbers that come from a program or a file."""
        if not 0 <= self.scale <= torch.finfo(torch.float32).max:
            raise ValueError(f"the scale must be finite and not negative, and is {self.scale}")
        counts = (self.steps, self.optimizer_steps)
        if not 0 <= operator.index(self.seed) < 2**64 or max(map(size, counts)) == 2**63 - 1:
            raise ValueError(f"the seed {self.seed} or the steps {counts} are out of range")
        return self


class Batch(NamedTuple):
    """Its tensors are contiguous int64, on the tables' device."""

    ids: torch.Tensor
    offsets: torch.Tensor | None
    tables: torch.Tensor  # of each feature
    pooling: str | None
    padding_id: int | None

    @property
    def samples(self) -> int:
        if self.offsets is None:
            return self.ids.shape[0]
        return (self.offsets.shape[0] - 1) // self.tables.shape[0]

    def pack(self) -> bytes:
        return _BATCH.pack(
            self.samples,
            self.tables.shape[0],
            self.tables.data_ptr(),
            self.ids.data_ptr(),
            self.ids.numel(),
            0 if self.offsets is None else self.offsets.data_ptr(),
            POOLINGS[self.pooling],
            self.padding_id is not None,
            self.padding_id or 0,
        )


class Tables:
    """What is read comes back on the host. What is written may be on any device."""

    def __init__(
        self, dim: int, device: torch.device, spill: tuple[int | None, int] | None
    ) -> None:
        self.dim, self.device = dim, device
        self.kind: str | None = None  # of the optimizer whose state the rows have
        self._index = _frameworks.device_index(device)
        options = _rows.Options(self._index, spill=spill).on(self._index)
        self._handle = _rows.create_embedding(dim, options)

    def __len__(self) -> int:
        return int(native.embedding_sync(self._handle, 0))

    @property
    def bytes_held(self) -> int:
        return int(native.embedding_bytes_held(self._handle))

    @property
    def progress(self) -> Progress:
        packed = ctypes.create_string_buffer(_PROGRESS.size)
        native.embedding_sync(self._handle, ctypes.addressof(packed))
        return Progress(*_PROGRESS.unpack(packed))

    @progress.setter
    def progress(self, progress: Progress) -> None:
        native.embedding_set_progress(self._handle, _PROGRESS.pack(*progress))

    def set_optimizer(self, kind: str | None) -> None:
        native.embedding_set_optimizer(self._handle, KINDS[kind or "sgd"])
        self.kind = kind

    def look_up(self, batch: Batch, inserts: bool, dtype: torch.dtype) -> torch.Tensor:
        shape = (batch.samples, batch.tables.shape[0]) if batch.pooling else batch.ids.shape
        vectors = torch.empty((*shape, self.dim), dtype=dtype, device=self.device)
        native.embedding_look_up(
            self._handle, batch.pack(), inserts, TYPES[dtype], vectors.data_ptr(), self._streams()
        )
        return vectors

    def step(
        self, gradients: Sequence[tuple[Batch, torch.Tensor]], group: Mapping[str, Any]
    ) -> None:
        """The gradients have one type, and gaps only along their first axis."""
        packed = b"".join(
            batch.pack() + _VALUES.pack(values.data_ptr(), values.stride(0))
            for batch, values in gradients
        )
        rate = group["lr"]
        on_device = isinstance(rate, torch.Tensor) and rate.device == self.device
        if on_device:
            rate = rate.float()
        settings = _SETTINGS.pack(
            0 if on_device else rate,
            rate.data_ptr() if on_device else 0,
            group["max_norm"] or 0,
            group.get("eps", 0),
            group.get("lr_decay", 0),
            group.get("initial_accumulator_value", 0),
            *group.get("betas", (0, 0)),
        )
        kind = TYPES[gradients[0][1].dtype]
        native.embedding_step(self._handle, packed, len(gradients), kind, settings, self._streams())

    def keys(self, table: int = -1, since: int = 0) -> torch.Tensor:
        """Those of a table, or of all, that changed after that step."""
        keys = torch.empty((0, 2), dtype=torch.int64, device="cpu")
        while True:
            count = native.embedding_list(self._handle, table, since, keys.data_ptr(), len(keys))
            if count <= len(keys):
                return keys[:count]
            keys = keys.new_empty((count, 2))

    def empty(self, column: Column, count: int, kind: str | None = None) -> torch.Tensor:
        """A tensor for that many rows of a column, by default with this optimizer's state."""
        if column == Column.CHANGED:
            return torch.empty(count, dtype=torch.int64, device="cpu")
        widths = {"adagrad": self.dim, "rowwise_adagrad": 1, "adam": 2 * self.dim}
        width = widths.get(kind or self.kind or "sgd", 0) if column == Column.STATE else self.dim
        return torch.empty((count, width), dtype=torch.float32, device="cpu")

    def columns(self, kind: str | None) -> list[Column]:
        """Those that rows have with that optimizer. Writing a vector changes the last one."""
        return [column for column in Column if column != Column.STATE or KINDS[kind or "sgd"]]

    def read(
        self, column: Column, keys: torch.Tensor, into: torch.Tensor | None = None
    ) -> torch.Tensor:
        keys = self._reachable(keys, torch.int64)
        values = self.empty(column, len(keys)) if into is None else into
        native.embedding_read(self._handle, column, keys.data_ptr(), len(keys), values.data_ptr())
        return values

    def write(self, column: Column, keys: torch.Tensor, values: torch.Tensor) -> None:
        model = self.empty(column, 0)
        if keys.shape[1:] != (2,) or values.shape != (len(keys), *model.shape[1:]):
            raise ValueError(
                f"{len(keys)} rows need values of the shape {(len(keys), *model.shape[1:])}, and "
                f"these have {tuple(values.shape)}"
            )
        keys, values = self._reachable(keys, torch.int64), self._reachable(values, model.dtype)
        native.embedding_write(self._handle, column, keys.data_ptr(), len(keys), values.data_ptr())

    def parts(self, column: Column, keys: torch.Tensor) -> Iterator[torch.Tensor]:
        """The keys, in parts whose values take little memory."""
        return iter(keys.split(PART_BYTES // self.empty(column, 1).nbytes))

    def remove(self, keys: torch.Tensor) -> None:
        keys = self._reachable(keys, torch.int64)
        native.embedding_remove(self._handle, keys.data_ptr(), len(keys))

    def evict(self, idle: int = -1, keep: int = -1) -> None:
        native.embedding_evict(self._handle, idle, keep)

    def reserve(self, count: int) -> None:
        native.embedding_reserve(self._handle, count)

    def shrink_to_fit(self) -> None:
        native.embedding_shrink(self._handle)

    def copy_to(self, other: Tables) -> None:
        """Fills new tables of the same width."""
        keys = self.keys()
        other.set_optimizer(self.kind)
        other.progress = self.progress
        other.reserve(len(keys))
        for column in self.columns(self.kind):
            for part in self.parts(column, keys):
                other.write(column, part, self.read(column, part))

    def _streams(self) -> tuple[_frameworks.Stream, ...]:
        return () if self._index < 0 else (_frameworks.torch_stream(torch, self._index),)

    def _reachable(self, tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        device = self.device if tensor.device == self.device else "cpu"
        return tensor.detach().to(device, dtype).resolve_neg().contiguous()
