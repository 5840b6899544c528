# SPDX-License-Identifier: MIT
"""Trained tables for serving, made of PyTorch's own operations."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch.nn import functional

from .. import _private

_LARGEST = 2**63 - 1


class FrozenCollection(torch.nn.Module):
    """Made by EmbeddingCollection.frozen(). It gives that collection's answers in evaluation.

    A key is found by two binary searches. The first ranks its id among the ids of all tables. That
    rank and the table's make one number, which the second finds among those of the rows.
    """

    ids: torch.Tensor
    codes: torch.Tensor
    bases: torch.Tensor
    vectors: torch.Tensor
    sample: torch.Tensor

    def __init__(
        self,
        keys: torch.Tensor,
        vectors: torch.Tensor,
        features: Sequence[int],
        pooling: str | None,
        padding_id: int | None,
        dtype: torch.dtype,
    ) -> None:
        """The keys are sorted. Two rows of zeros follow their vectors: for new ids, and padding."""
        super().__init__()
        self.pooling, self.padding_id = pooling, padding_id
        # Both sorted lists end with the largest number, so that every search ends at an entry.
        end, own_tables = keys.new_tensor([_LARGEST]), keys.new_tensor(features)
        ids, ranks = torch.cat([keys[:, 1], end]).unique(return_inverse=True)
        tables = own_tables.unique()
        codes = torch.searchsorted(tables, keys[:, 0].contiguous()) * len(ids) + ranks[:-1]
        self.register_buffer("ids", ids)
        self.register_buffer("codes", torch.cat([codes, end]))
        self.register_buffer("bases", torch.searchsorted(tables, own_tables) * len(ids))
        self.register_buffer("vectors", vectors)
        self.register_buffer("sample", vectors.new_zeros(1, dtype=dtype))  # of the output's type

    def forward(self, ids: torch.Tensor, offsets: torch.Tensor | None = None) -> torch.Tensor:
        check_batch(ids, offsets, self.bases.shape[0])
        ids = ids.long().contiguous()
        vectors = self._even(ids) if offsets is None else self._jagged(ids, offsets.long())
        return vectors.to(self.sample.dtype)

    def _rows(self, ids: torch.Tensor, bases: torch.Tensor) -> torch.Tensor:
        ranks = torch.searchsorted(self.ids, ids)
        codes = bases + ranks
        rows = torch.searchsorted(self.codes, codes)
        found = (self.ids[ranks] == ids) & (self.codes[rows] == codes)
        rows = torch.where(found, rows, self._padding_row - 1)
        if self.padding_id is None:
            return rows
        return torch.where(ids == self.padding_id, self._padding_row, rows)

    @property
    def _padding_row(self) -> int:
        return self.vectors.shape[0] - 1

    def _pool(self, rows: torch.Tensor, starts: torch.Tensor) -> torch.Tensor:
        return functional.embedding_bag(
            rows, self.vectors, starts, mode=str(self.pooling), padding_idx=self._padding_row
        )

    def _even(self, ids: torch.Tensor) -> torch.Tensor:
        rows = self._rows(ids, self.bases if ids.dim() == 2 else self.bases[:, None])
        if not self.pooling or ids.dim() == 2:
            return functional.embedding(rows, self.vectors)
        starts = torch.arange(ids.shape[0] * ids.shape[1], device=ids.device) * ids.shape[2]
        return self._pool(rows.flatten(), starts).unflatten(0, (ids.shape[0], ids.shape[1]))

    def _jagged(self, ids: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        features = self.bases.shape[0]
        samples = (offsets.shape[0] - 1) // features
        sound = (offsets[0] == 0) & (offsets[-1] <= ids.shape[0]) & (offsets.diff() >= 0).all()
        _private.assert_without_waiting(
            sound, "offsets must start at 0, never fall, and not pass the end"
        )
        positions = torch.arange(ids.shape[0], device=ids.device)
        ends = offsets[torch.arange(1, features + 1, device=ids.device) * samples]
        feature = torch.searchsorted(ends, positions, right=True)
        rows = self._rows(ids, self.bases[feature.clamp(max=features - 1)])
        rows = torch.where(feature < features, rows, self._padding_row)  # past the last bag
        if not self.pooling:
            return functional.embedding(rows, self.vectors)
        bags = self._pool(rows, offsets.contiguous())[:-1]
        return bags.unflatten(0, (features, samples)).transpose(0, 1).contiguous()


def check_batch(ids: torch.Tensor, offsets: torch.Tensor | None, features: int) -> None:
    """Refuses types and shapes that make no batch."""
    for tensor in (ids, offsets):
        if tensor is not None and tensor.dtype not in (torch.int64, torch.int32):
            raise TypeError(f"ids and offsets are int64 or int32, and not {tensor.dtype}")
    if offsets is None and (ids.dim() not in (2, 3) or ids.shape[1] != features):
        raise ValueError(
            f"without offsets the ids have the shape [batch, {features}] or [batch, {features}, "
            f"length], and not {list(ids.shape)}"
        )
    if offsets is not None and (
        ids.dim() != 1
        or offsets.dim() != 1
        or offsets.shape[0] < 1
        or (offsets.shape[0] - 1) % features
    ):
        raise ValueError(
            f"bags need a flat list of ids, and {features} x batch + 1 offsets; the shapes are "
            f"{list(ids.shape)} and {list(offsets.shape)}"
        )
