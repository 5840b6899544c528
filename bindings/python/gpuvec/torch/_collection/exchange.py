# SPDX-License-Identifier: MIT
"""Lookups and steps over several ranks.

A lookup sends each distinct key to its owner, and gets the vector back. A step sends the key's
summed gradient the same way, through the same memory. All that memory is taken before the one
meeting, so a rank that lacks it can tell the others.
"""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import distributed

from .group import Group
from .tables import Batch, Route

_LOST = ", a step has lost gradients"


class _Memory:
    """For one lookup, which may send `room` keys, and be asked for as many."""

    def __init__(self, group: Group, batch: Batch, dtype: torch.dtype, room: int) -> None:
        self._group, self._batch, self._dtype, self._room = group, batch, dtype, room

    def route(self, counts: torch.Tensor) -> None:
        tables, batch, room = self._group.tables, self._batch, self._room
        self.vectors = tables.output_for(batch, self._dtype)
        self.keys = batch.ids.new_empty((batch.ids.numel(), 2))
        self.places = batch.ids.new_empty(batch.ids.numel(), dtype=torch.int32)
        self.asked = batch.ids.new_empty((2, 2 * room))
        self.near, self.far = batch.ids.new_empty((2, room * tables.pitch), dtype=torch.float32)
        tables.route(batch, room, self.keys, self.places, counts)


def _owners_batch(asked: torch.Tensor) -> Batch:
    """One sample, with a feature for each key."""
    return Batch(asked[1:], None, asked[0], None, None)


class Exchange:
    def __init__(self, group: Group) -> None:
        self._group = group
        self._lookups = 0
        self.room = 0  # a little more than any lookup has needed

    def look_up(
        self, batch: Batch, inserts: bool, learns: bool, dtype: torch.dtype
    ) -> tuple[torch.Tensor, Batch]:
        group, tables = self._group, self._group.tables
        if batch.ids.is_cuda and torch.cuda.is_current_stream_capturing():
            raise RuntimeError("a lookup with group= waits for its sizes, so it cannot be captured")
        mode = "training" if inserts else "evaluation"
        call = f"a lookup in {mode}, {'with' if learns else 'without'} gradients"
        memory, sent, received = self._route(call, batch, dtype)
        out, into, dim = sum(sent), sum(received), tables.dim

        arrived = memory.asked[0, : 2 * into].view(into, 2)
        self._send(arrived, memory.keys[:out], received, sent)
        asked = memory.asked[1, : 2 * into].view(2, into).copy_(arrived.T)
        far, near = (
            memory.far[: into * dim].view(into, dim),
            memory.near[: out * dim].view(out, dim),
        )
        # A GPU refuses ids in its kernels, and answers for them all the same.
        with contextlib.nullcontext() if batch.ids.is_cuda else group.together(call):
            if into:
                tables.look_up(_owners_batch(asked), inserts, far)
        self._send(near, far, sent, received)

        fetched = near
        if tables.pitch != dim:
            fetched = memory.far[: out * tables.pitch].view(out, tables.pitch)
            fetched[:, :dim] = near
        tables.gather(batch, memory.places, fetched, memory.vectors)
        self._lookups += 1
        route = Route(memory.places, asked, near, far, self._lookups, sent, received)
        return memory.vectors, batch._replace(route=route)

    def _route(
        self, call: str, batch: Batch, dtype: torch.dtype
    ) -> tuple[_Memory, list[int], list[int]]:
        """All ranks try once more if one had too little room."""
        group = self._group
        while True:
            known, self.room = self.room, 0  # An error forgets it.
            room = known or batch.ids.numel()
            memory = _Memory(group, batch, dtype, room)
            messages = group.meet(call, room, memory.route)
            incoming = list(zip(*(message.counts for message in messages)))
            needs = [max(sum(m.counts), sum(counts)) for m, counts in zip(messages, incoming)]
            need = needs[group.rank]
            self.room = known if need + need // 8 <= known else need + need // 4
            if all(need <= message.number for need, message in zip(needs, messages)):
                return memory, messages[group.rank].counts, list(incoming[group.rank])

    def step(
        self, gradients: Sequence[tuple[Batch, torch.Tensor]], settings: Mapping[str, Any]
    ) -> None:
        """A GPU does not meet the others here, so its errors are those of the next meeting."""
        group, tables = self._group, self._group.tables
        lookups: dict[int, tuple[Route, list[tuple[Batch, torch.Tensor]]]] = {}
        for batch, values in gradients:
            assert batch.route
            lookups.setdefault(batch.route.number, (batch.route, []))[1].append((batch, values))
        call = f"step() on the gradients of the lookups {sorted(lookups)}"
        if tables.device.type == "cpu":
            group.meet(call)
        if not lookups:
            return
        group.history = zlib.crc32(call.encode(), group.history)
        own = [self._send_sums(*lookups[number]) for number in sorted(lookups)]
        own = [(batch, sums) for batch, sums in own if sums.numel()]
        if settings["max_norm"]:
            self._clip(own, settings["max_norm"])
        settings = {**settings, "max_norm": None}
        if not group.persist(_LOST, tables.step, own, settings):
            group.persist(_LOST, tables.step, [], settings)  # All ranks must count the same steps.

    def _send_sums(
        self, route: Route, gradients: list[tuple[Batch, torch.Tensor]]
    ) -> tuple[Batch, torch.Tensor]:
        group, near, far = self._group, route.near.data, route.far.data  # Autograd has them too.
        if not group.persist(_LOST, group.tables.sum, gradients, route.places, group.size, near):
            near.zero_()
        self._send(far, near, route.received, route.sent)
        return _owners_batch(route.asked), far[None]

    def _clip(self, gradients: list[tuple[Batch, torch.Tensor]], max_norm: float) -> None:
        group = self._group
        squares = torch.zeros((), dtype=torch.float64, device=group.tables.device)
        group.persist(_LOST, group.tables.measure, gradients, squares)
        distributed.all_reduce(squares, group=group.handle)
        factor = (max_norm / (squares.sqrt() + 1e-6)).clamp(max=1).float()
        for _, sums in gradients:
            sums.mul_(factor)

    def _send(
        self, to: torch.Tensor, source: torch.Tensor, received: list[int], sent: list[int]
    ) -> None:
        distributed.all_to_all_single(to, source, received, sent, group=self._group.handle)
