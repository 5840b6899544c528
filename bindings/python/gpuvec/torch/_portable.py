# SPDX-License-Identifier: MIT
"""Pickles, converts, saves and loads a growing module, so that all stays with the right rows."""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Callable
from typing import Any

import torch

from . import _optimizers, _private
from ._growing import Growing, changing, exclusive
from ._storage import picked, shows_moved_rows

_FORMAT = (
    1  # of a pickle. Those of release 0.3 name none, and lack what has a default in the class.
)


class Portable(Growing):
    """The base of Parameters and Embedding."""

    _version = 2  # of the metadata in a state_dict(), which has had "row_order" since then
    _UNSAVED: tuple[str, ...] = ("_lock", "_storage", "_snapshots", "_graphs", "_followers")

    @exclusive
    def __getstate__(self) -> dict[str, Any]:
        # A copy knows the copies of those optimizers that are copied along with it.
        tracked = list(filter(_optimizers.follows, self._followers.optimizers))
        unchecked = [pair for pair in self._followers.unchecked.items() if pair[0] in tracked]
        state = {**super().__getstate__(), "_tracked": tracked, "_unchecked": unchecked}
        state["_format"] = _FORMAT
        return {name: part for name, part in state.items() if name not in self._UNSAVED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.pop("_format", _FORMAT) > _FORMAT:
            raise pickle.UnpicklingError("a later release of gpuvec has stored this module")
        tracked, unchecked = state.pop("_tracked"), state.pop("_unchecked", ())
        super().__setstate__(state)
        self._start()
        self._start_rows()
        self._followers.unchecked.update(unchecked)
        for optimizer in tracked:
            self._followers.add(optimizer)

    @changing
    def _convert(self, conversion: _private.Conversion, as_usual: Callable[..., Any]) -> None:
        """All tensors are converted before any is replaced, so that a failure changes nothing."""
        if self._sharded or not self._tensors():
            as_usual(conversion)
            return
        trial = conversion(torch.empty(1, device=self._device()))
        if trial.is_cpu and trial.is_shared():
            raise RuntimeError("rows that grow cannot be in shared memory; share a state_dict()")
        own = [*self._tensors().values()]
        own += [tensor.grad for tensor in own if tensor.is_leaf and tensor.grad is not None]
        with torch.no_grad():
            converted = {id(tensor): conversion(tensor) for tensor in own}
        if all(converted[id(tensor)] is tensor for tensor in own):
            return
        self._claim()
        states = self._followers.converted(converted)
        self._leave_graphs(renumbered=False)
        as_usual(lambda tensor: converted.get(id(tensor), tensor))
        for state, key, tensor in states:
            state[key] = tensor
        self._storage.captured = None
        self._claim()
        self._stamp()

    @exclusive
    def _save(self, tensors: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
        for name, own in self._tensors().items():
            if tensors.get(name, own) is not own and not self._sharded:
                self._snapshots.add(tensors[name])
        if self._order_is_known:
            metadata["row_order"] = self._order
        return tensors

    @changing
    def _load(self, loading: _private.Loading, as_usual: Callable[..., Any]) -> None:
        keys = [key for key in loading.tensors if key.startswith(loading.prefix)]
        if stale := [key for key in keys if shows_moved_rows(loading.tensors[key])]:
            loading.errors.append(
                f"{', '.join(stale)} shows rows that have moved since; keep the tensors of a "
                "state_dict() themselves, or copies, and not views of them"
            )
        else:
            self._load_checked(loading, as_usual)

    def _load_checked(self, loading: _private.Loading, as_usual: Callable[..., Any]) -> None:
        """Loads tensors that fit, with _make_way() and _load_rows(), and reports any others."""
        raise NotImplementedError

    def _make_way(self, count: int, sources: torch.Tensor | None, label: int | None) -> None:
        """Makes it ready for a load of `count` rows with that label.

        `sources` has the present row of each, or -1. It is None if rows keep their numbers.
        """
        followers, before = self._followers, len(self)
        optimizers = [
            optimizer
            for optimizer in followers.optimizers
            if not followers.awaits(optimizer, count, label) and followers.belongs(optimizer)
        ]
        if sources is None and count == before:
            return
        columns, renumbered = self._columns(optimizers), sources is not None or count < before
        if renumbered:
            self._snapshots.separate()
        # What the load does not overwrite moves with its row.
        loaded = set(self._tensors()) - _private.unsaved_buffers(self)
        moving = [c for c in columns if sources is not None and c.name not in loaded]
        moved = [picked(column.get(), sources, column.start) for column in moving]
        staying = [column for column in columns if column not in moving]

        def finish(tensors: list[torch.Tensor]) -> None:
            if count == before and self._wrappers():  # They need the accumulators that they have.
                followers.outdate(optimizers)
                for column, tensor in zip(moving, moved):
                    column.put(tensor)
            else:
                self._hand_out(staying + moving, optimizers, tensors + moved, renumbered=renumbered)

        self._storage.resize(staying, count, {}, finish)

    def _load_rows(
        self, loading: _private.Loading, as_usual: Callable[..., Any], same: bool
    ) -> None:
        """The load itself, after _make_way(). `same` says whether rows keep their numbers."""
        if loading.assigns:  # The caller's own objects must not change with the module's rows.
            names = [loading.prefix + name for name in self._tensors()]
            aliases = {n: loading.tensors[n].detach() for n in names if n in loading.tensors}
            loading = loading._replace(tensors={**loading.tensors, **aliases})
        as_usual(loading)
        order = loading.metadata.get("row_order")
        self._order_is_known = order is not None
        if order is not None or not same:
            self._order = zlib.crc32(b"?", self._order) if order is None else order
        self._start_rows()
