# SPDX-License-Identifier: MIT
"""The calls that act on all rows of a collection, in one process or over several ranks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from .exchange import Exchange
from .group import Alone, Group
from .tables import Batch, Column, key_order


def _floats(column: torch.Tensor) -> torch.Tensor:
    """The same bits, as rows of the type that travels."""
    return (column if column.dim() == 2 else column[:, None]).view(torch.float32)


class Whole:
    """In one process. A negative limit stands for no limit."""

    def __init__(self, group: Alone) -> None:
        self.group = group

    def size(self) -> int:
        return len(self.group.tables)

    def look_up(
        self, batch: Batch, inserts: bool, learns: bool, dtype: torch.dtype
    ) -> tuple[torch.Tensor, Batch]:
        """Also returns the batch that a step will need."""
        vectors = self.group.tables.output_for(batch, dtype)
        self.group.tables.look_up(batch, inserts, vectors)
        return vectors, batch

    def step(
        self, gradients: Sequence[tuple[Batch, torch.Tensor]], settings: Mapping[str, Any]
    ) -> None:
        if gradients:
            self.group.tables.step(gradients, settings)

    def rows(self, table: int, since: int) -> tuple[torch.Tensor, torch.Tensor]:
        keys = self.group.tables.keys(table, since)
        return keys, self.group.tables.read(Column.VECTORS, keys)

    def sorted_rows(self, call: str, *columns: Column, spare: int = 0) -> list[torch.Tensor]:
        """The keys, and then each column, which ends in `spare` rows of zeros."""
        tables = self.group.tables
        keys = tables.sorted_keys()
        return [keys, *(tables.read(c, keys, self._room(c, len(keys), spare)) for c in columns)]

    def _room(self, column: Column, count: int, spare: int) -> torch.Tensor:
        values = self.group.tables.empty(column, count + spare)
        values[count:] = 0
        return values

    def write(self, keys: torch.Tensor, vectors: torch.Tensor) -> None:
        self.group.tables.write(Column.VECTORS, keys, vectors)

    def remove(self, keys: torch.Tensor) -> None:
        self.group.tables.remove(keys)

    def evict(self, idle: int, keep: int) -> None:
        self.group.tables.evict(idle, keep)

    def shrink_to_fit(self) -> None:
        self.group.settled().shrink_to_fit()


class Spread(Whole):
    """Over several ranks."""

    group: Group

    def __init__(self, group: Group) -> None:
        super().__init__(group)
        self._exchange = Exchange(group)

    def size(self) -> int:
        with self.group.guard():
            own = super().size()
        with self.group.awaiting("len()"):
            return self.group.total("len()", own)

    def look_up(
        self, batch: Batch, inserts: bool, learns: bool, dtype: torch.dtype
    ) -> tuple[torch.Tensor, Batch]:
        return self._exchange.look_up(batch, inserts, learns, dtype)

    def step(
        self, gradients: Sequence[tuple[Batch, torch.Tensor]], settings: Mapping[str, Any]
    ) -> None:
        self._exchange.step(gradients, settings)

    def rows(self, table: int, since: int) -> tuple[torch.Tensor, torch.Tensor]:
        with self.group.guard():
            own = super().rows(table, since)
        return self._collect(f"read({table}, since={since})", *own, only_own=False)

    def sorted_rows(self, call: str, *columns: Column, spare: int = 0) -> list[torch.Tensor]:
        group, tables = self.group, self.group.tables
        with group.guard():
            own = tables.keys()
        keys, _ = self._collect(call, own, torch.empty(len(own), 0), only_own=False)
        with group.guard():
            order = key_order(keys)
            places, found = order.argsort(), [keys[order]]
        for column in columns:
            with group.guard():
                values, first = _floats(tables.read(column, own)), 0
                found.append(self._room(column, len(keys), spare))
            for _, part in group.parts(call, own, values):
                _floats(found[-1])[places[first : first + len(part)]] = part
                first += len(part)
        return found

    def write(self, keys: torch.Tensor, vectors: torch.Tensor) -> None:
        with self.group.guard():
            self.group.settled().check_shapes(Column.VECTORS, keys, vectors)
        own = self._collect("write()", keys, vectors.detach(), only_own=True)
        with self.group.together("write()"):
            super().write(*own)

    def remove(self, keys: torch.Tensor) -> None:
        self.group.settled()
        own, _ = self._collect("remove()", keys, torch.empty(len(keys), 0), only_own=True)
        with self.group.together("remove()"):
            super().remove(own)

    def evict(self, idle: int, keep: int) -> None:
        group, tables = self.group, self.group.tables
        call = f"evict(idle={idle if idle >= 0 else None}, keep={keep if keep >= 0 else None})"
        group.begin(call)
        with group.guard():
            tables.evict(idle)
            own = len(tables)
        excess = group.total(call, own) - keep
        if keep >= 0 and excess > 0:
            own -= self._share_of_oldest(call, excess)
            with group.together(call):
                tables.evict(keep=own)

    def _share_of_oldest(self, call: str, wanted: int) -> int:
        """How many of those rows this rank has. Their age is found a bit at a time, as a step above
        a hash, so they are the very rows that one process would evict.
        """
        group, bound, own = self.group, 0, 0
        for bit in reversed(range(64 + (group.tables.progress.steps + 1).bit_length())):
            with group.guard():
                older = group.tables.count_older(*divmod(bound | 1 << bit, 2**64))
            if (total := group.total(call, older)) <= wanted:
                bound, own = bound | 1 << bit, older
            if total == wanted:
                break
        return own

    def shrink_to_fit(self) -> None:
        self._exchange.room = 0
        super().shrink_to_fit()

    def _collect(
        self, call: str, keys: torch.Tensor, vectors: torch.Tensor, *, only_own: bool
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The rows of all ranks, in the order of the ranks."""
        parts = [(keys[:0].cpu(), vectors[:0].to("cpu", torch.float32))]
        for part in self.group.parts(call, keys, vectors):
            chosen = self.group.owns(part[0]) if only_own else slice(None)
            parts.append((part[0][chosen], part[1][chosen]))
        return torch.cat([part[0] for part in parts]), torch.cat([part[1] for part in parts])
