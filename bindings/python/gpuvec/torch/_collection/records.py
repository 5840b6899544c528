# SPDX-License-Identifier: MIT
"""The gradients that backward passes leave for the next step.

A collection has one parameter, its anchor, which is empty. Lookups depend on it, so autograd calls
them back, and the program's requires_grad_() and zero_grad() reach the tables through it. The real
gradients wait here, each with a copy of its ids.
"""

from __future__ import annotations

import dataclasses
import functools
import weakref
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from ..._core import _frameworks
from .. import _private
from .tables import Batch


@dataclasses.dataclass
class _Record:
    batch: Batch
    values: torch.Tensor
    stream: Any  # on which the tensors were made
    captured: bool
    # Copying a large gradient would take longer than applying it. So one that the program could
    # still change is borrowed, and this is its count of changes at that time.
    version: int | None
    # torch.autograd.grad() offers the anchor a gradient too, but only backward() goes on to add it.
    offered: bool = False
    added: bool = False

    def check(self) -> None:
        if self.version not in (None, _private.changes_of(self.values)):
            raise RuntimeError(
                "the gradient of an EmbeddingCollection's output was changed in place before "
                "step() could apply it; give backward() a clone(), and call zero_grad()"
            )


def _offer(records: list[_Record], _: torch.Tensor) -> None:
    for record in records:
        record.offered = True


def _accept(records: list[_Record], anchor: Any) -> None:
    for record in records:
        record.added = True
    _watch_zeroing(records, anchor)


def _watch_zeroing(records: list[_Record], anchor: Any) -> None:
    """zero_grad(set_to_none=False) leaves no mark on an empty gradient, but it makes this call."""
    if anchor.grad is None:
        anchor.grad = torch.empty_like(anchor)
    anchor.grad.zero_ = records.clear


def _unhook(hooks: list[Any], records: list[_Record]) -> None:
    for hook in hooks:
        hook.remove()
    records.clear()


class Records:
    """Those of one optimizer."""

    def __init__(self, anchor: torch.nn.Parameter) -> None:
        self.anchor = anchor
        self._fresh: list[_Record] = []  # they go when the anchor's gradient does
        self._kept: list[_Record] = []  # see _before_any_step()
        self._graph_lacks_step = False  # A replay of its backward pass would record nothing.
        trains = anchor.requires_grad
        hooks = [
            anchor.requires_grad_().register_hook(functools.partial(_offer, self._fresh)),
            anchor.register_post_accumulate_grad_hook(functools.partial(_accept, self._fresh)),
        ]
        anchor.requires_grad_(trains)
        self.close = weakref.finalize(self, _unhook, hooks, self._fresh)
        _all_records().add(self)

    def add(self, batch: Batch, gradient: torch.Tensor) -> None:
        self._tidy()
        values = gradient.detach()
        borrowed = values.numel() and values.stride(0) and values[0].is_contiguous()
        if not borrowed:
            values = values.clone(memory_format=torch.contiguous_format)
        offsets = None if batch.offsets is None else batch.offsets.clone()
        batch = batch._replace(ids=batch.ids.clone(), offsets=offsets)
        captured = _is_capturing(values)
        self._graph_lacks_step |= captured
        version = _private.changes_of(values) if borrowed else None
        self._fresh.append(_Record(batch, values, _stream_of(values), captured, version))
        _watch_zeroing(self._fresh, self.anchor)

    def copy_borrowed(self) -> None:
        """Comes before a further pass, because a graph's replay overwrites them without a trace."""
        for record in self._all():
            if record.version is not None:
                record.check()
                record.values, record.version = record.values.clone(), None

    def gradients(self) -> list[tuple[Batch, torch.Tensor]]:
        """On the anchor's device, in one type, and safe to use on the current stream."""
        records, device, gradients = self._all(), self.anchor.device, []
        stream = _stream_of(self.anchor)
        dtype = self.anchor.dtype
        self._check_capture(records)
        for record in records:
            record.check()
            batch, values = record.batch, record.values
            if values.device != device:
                batch = batch.with_tensors(
                    [t if t is None else t.to(device) for t in batch.tensors]
                )
            elif record.stream != stream:
                for tensor in (values, *batch.tensors):
                    if tensor is not None:
                        tensor.record_stream(torch.cuda.current_stream(device))
            gradients.append((batch, values.to(device, dtype)))
        return gradients

    def clear(self) -> None:
        self._fresh.clear()
        self._kept.clear()
        self.anchor.grad = None

    def shelter_from(self, optimizer: torch.optim.Optimizer) -> None:
        if not self._fresh or getattr(optimizer, "records", None) is self:
            return
        if any(p is self.anchor for group in optimizer.param_groups for p in group["params"]):
            self._kept = self._all()
            self._fresh.clear()
            self.anchor.grad = None

    def _check_capture(self, records: list[_Record]) -> None:
        capturing = _is_capturing(self.anchor)
        if self._graph_lacks_step > capturing or any(r.captured != capturing for r in records):
            raise RuntimeError(
                "the backward pass of an EmbeddingCollection and its step() must both be captured, "
                "or neither; capture the whole step, or keep the tables out of the graph, and call "
                "tables.optimizer() again"
            )
        self._graph_lacks_step = False

    def _all(self) -> list[_Record]:
        self._tidy()
        return self._kept + self._fresh

    def _tidy(self) -> None:
        if self._fresh:
            alive = self.anchor.grad is not None
            self._fresh[:] = [r for r in self._fresh if alive and (r.added or not r.offered)]


def _stream_of(tensor: torch.Tensor) -> Any:
    return _frameworks.torch_stream(torch, tensor.device.index) if tensor.is_cuda else None


def _is_capturing(tensor: torch.Tensor) -> bool:
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


def _before_any_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    """An optimizer of model.parameters() has the anchor too, and its step may come before ours.

    The zero_grad() that follows that step is not meant for the tables, so their records leave the
    anchor's gradient first.
    """
    for records in _all_records():
        records.shelter_from(optimizer)


@functools.cache
def _all_records() -> weakref.WeakSet[Records]:
    register_optimizer_step_pre_hook(_before_any_step)
    return weakref.WeakSet()
