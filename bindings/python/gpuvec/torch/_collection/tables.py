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
_ROUTE = struct.Struct("NNPPP")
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


class Route(NamedTuple):
    """The way that a lookup took over several ranks, which its gradients will take too."""

    places: torch.Tensor  # of each id among the keys that this rank sent
    asked: torch.Tensor  # the tables, and then the ids, of the keys that it received
    near: torch.Tensor  # memory for a vector of each key that it sent
    far: torch.Tensor  # and of each that it received
    number: int  # of the lookup, which is the same on all ranks
    sent: list[int]  # the keys for each rank
    received: list[int]


class Batch(NamedTuple):
    """Its tensors are contiguous int64, on the tables' device."""

    ids: torch.Tensor
    offsets: torch.Tensor | None
    tables: torch.Tensor  # of each feature
    pooling: str | None
    padding_id: int | None
    route: Route | None = None

    @property
    def tensors(self) -> tuple[torch.Tensor | None, ...]:
        return (*self[:3], *(self.route[:4] if self.route else ()))

    def with_tensors(self, tensors: Sequence[Any]) -> Batch:
        """The same batch with others in the place of its `tensors`."""
        route = self.route and Route._make((*tensors[3:], *self.route[4:]))
        return Batch._make((*tensors[:3], self.pooling, self.padding_id, route))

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


def key_order(keys: torch.Tensor) -> torch.Tensor:
    """Sorts by the table, and then by the id."""
    order = keys[:, 1].argsort()
    return order[keys[order, 0].argsort(stable=True)]


def _packed(gradients: Sequence[tuple[Batch, torch.Tensor]]) -> tuple[bytes, int, int]:
    """They have one type, and gaps only along their first axis."""
    packed = b"".join(
        batch.pack() + _VALUES.pack(values.data_ptr(), values.stride(0))
        for batch, values in gradients
    )
    return packed, len(gradients), TYPES[gradients[0][1].dtype if gradients else torch.float32]


class Tables:
    """What is read comes back on the host. What is written may be on any device."""

    def __init__(
        self, dim: int, device: torch.device, spill: tuple[int | None, int] | None
    ) -> None:
        self.dim, self.device = dim, device
        self.pitch = -(-dim // 4) * 4  # the floats from one stored vector to the next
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

    def output_for(self, batch: Batch, dtype: torch.dtype) -> torch.Tensor:
        shape = (batch.samples, batch.tables.shape[0]) if batch.pooling else batch.ids.shape
        return torch.empty((*shape, self.dim), dtype=dtype, device=self.device)

    def look_up(self, batch: Batch, inserts: bool, into: torch.Tensor) -> None:
        native.embedding_look_up(
            self._handle, batch.pack(), inserts, TYPES[into.dtype], into.data_ptr(), self._streams()
        )

    def step(
        self, gradients: Sequence[tuple[Batch, torch.Tensor]], group: Mapping[str, Any]
    ) -> None:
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
        native.embedding_step(self._handle, *_packed(gradients), settings, self._streams())

    # gpuvec-private.h describes these six, which serve several ranks.

    def route(
        self,
        batch: Batch,
        room: int,
        keys: torch.Tensor,
        places: torch.Tensor,
        counts: torch.Tensor,
    ) -> None:
        addresses = (tensor.data_ptr() for tensor in (keys, places, counts))
        wanted = _ROUTE.pack(len(counts) - 1, room, *addresses)
        native.embedding_route(self._handle, batch.pack(), wanted, self._streams())

    def gather(
        self, batch: Batch, places: torch.Tensor, fetched: torch.Tensor, into: torch.Tensor
    ) -> None:
        addresses = places.data_ptr(), fetched.data_ptr(), into.data_ptr()
        native.embedding_gather(
            self._handle, batch.pack(), TYPES[into.dtype], *addresses, self._streams()
        )

    def sum(
        self,
        gradients: Sequence[tuple[Batch, torch.Tensor]],
        places: torch.Tensor,
        owners: int,
        into: torch.Tensor,
    ) -> None:
        rest = places.data_ptr(), owners, into.data_ptr()
        native.embedding_sum(self._handle, *_packed(gradients), *rest, self._streams())

    def measure(self, gradients: Sequence[tuple[Batch, torch.Tensor]], into: torch.Tensor) -> None:
        native.embedding_measure(
            self._handle, *_packed(gradients)[:2], into.data_ptr(), self._streams()
        )

    def count_older(self, step: int, key_hash: int) -> int:
        return native.embedding_count_older(self._handle, step, *divmod(key_hash, 2**32))

    def owners(self, keys: torch.Tensor, count: int) -> torch.Tensor:
        keys = keys.cpu().contiguous()
        found = keys.new_empty(len(keys))
        native.embedding_owners(self._handle, keys.data_ptr(), len(keys), count, found.data_ptr())
        return found

    def keys(self, table: int = -1, since: int = 0) -> torch.Tensor:
        """Those of a table, or of all, that changed after that step."""
        keys = torch.empty((0, 2), dtype=torch.int64, device="cpu")
        while True:
            count = native.embedding_list(self._handle, table, since, keys.data_ptr(), len(keys))
            if count <= len(keys):
                return keys[:count]
            keys = keys.new_empty((count, 2))

    def sorted_keys(self) -> torch.Tensor:
        keys = self.keys()
        return keys[key_order(keys)]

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

    def check_shapes(self, column: Column, keys: torch.Tensor, values: torch.Tensor) -> None:
        model = self.empty(column, 0)
        if keys.shape[1:] != (2,) or values.shape != (len(keys), *model.shape[1:]):
            raise ValueError(
                f"{len(keys)} rows need values of the shape {(len(keys), *model.shape[1:])}, and "
                f"these have {tuple(values.shape)}"
            )

    def write(self, column: Column, keys: torch.Tensor, values: torch.Tensor) -> None:
        self.check_shapes(column, keys, values)
        keys = self._reachable(keys, torch.int64)
        values = self._reachable(values, self.empty(column, 0).dtype)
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
