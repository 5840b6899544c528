# SPDX-License-Identifier: MIT
"""A module whose tensors have one row count, and change in place with all that belongs to them."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

import torch
from torch.nn import Parameter

from .._core._library import size
from . import _meta, _optimizers, _private, _ranks
from ._gradients import ChangedParameter, Graphs
from ._lock import Lock
from ._storage import Column, Snapshots, Storage

# A buffer with no elements, whose shape differs between modules whose rows are in another order.
# Averaging pairs the tensors of two modules by position, and so fails on it, and mixes no rows up
# in silence.
_STAMP = "_gpuvec_row_order"

_Method = TypeVar("_Method", bound=Callable[..., Any])


def exclusive(method: _Method) -> _Method:
    """For a method that needs the module to itself."""

    @functools.wraps(method)
    def locked(self: Growing, *arguments: Any, **options: Any) -> Any:
        with self._lock.held:
            return method(self, *arguments, **options)

    return cast(_Method, locked)


def _itself(tensor: torch.Tensor) -> torch.Tensor:
    return tensor


def changing(method: _Method) -> _Method:
    """For one that also makes tensors for the module. The caller's inference mode must not mark them."""
    in_mode = {mode: torch.inference_mode(mode)(method) for mode in (False, True)}

    @functools.wraps(method)
    def run(self: Growing, *arguments: Any, **options: Any) -> Any:
        made_in_it = any(tensor.is_inference() for tensor in self._tensors().values())
        suits = made_in_it == torch.is_inference_mode_enabled()
        return (method if suits else in_mode[made_in_it])(self, *arguments, **options)

    return exclusive(cast(_Method, run))


class Growing(_private.Module):
    """Changes the rows. Portable adds all that copies them."""

    _max_rows: int | None = None
    # Stands for the order of the rows. It is 0 at first, and each keep() that drops rows changes it.
    _order = 0
    _order_is_known = True  # It is not after loading tensors that came without it.
    _sharded = False
    _maybe_wrapped = False

    def __init__(self, max_rows: int | None) -> None:
        super().__init__()
        if max_rows is not None and not size(max_rows):
            raise ValueError("max_rows is 0; None stands for all of the device's memory")
        self._max_rows = max_rows
        self._start()

    def __len__(self) -> int:
        return int(next(iter(self._tensors().values())).size(0))

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if isinstance(value, Parameter):
            # fully_shard() puts shards here, and whole copies of them while the module runs.
            self._sharded |= hasattr(value, "device_mesh")
            self._claim()

    @property
    def bytes_held(self) -> int:
        """With the optimizers' state and spare capacity. PyTorch's own statistics do not count it."""
        return sum(array.bytes_held for array in self._storage.arrays)

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, *more: Any, **rest: Any
    ) -> Any:
        """As for any module."""
        if not recurse and not torch.compiler.is_compiling():
            self._maybe_wrapped = True  # DistributedDataParallel asks so, and little else does.
        return super().named_parameters(prefix, recurse, *more, **rest)

    @exclusive
    def track(self, optimizer: Any) -> Any:
        """Makes the optimizer's state follow the rows even before its first step, and returns it."""
        self._claim()
        self._followers.track(optimizer)
        return optimizer

    def keep(self, mask: Any) -> None:
        """Keeps the rows whose bool is True, in order, with their gradients and state. It waits."""
        self._keep(mask, ())

    @exclusive
    def shrink_to_fit(self) -> None:
        """Waits, and gives back the memory of rows that have gone, and the spare capacity."""
        for array in self._storage.arrays:
            array.shrink_to_fit()

    def _start(self) -> None:
        self._lock = Lock()
        self._storage, self._snapshots = Storage(self._max_rows), Snapshots()
        self._graphs = Graphs(self._lock)
        self._followers = _optimizers.Followers(
            self._lock, self._graphs, self._snapshots, self._label
        )

    def _start_rows(self) -> None:
        """For when all tensors are new: made, copied or loaded."""
        self._claim()
        self._stamp()
        self._followers.loaded_rows = len(self)

    def _claim(self) -> None:
        tensors = [_meta.unsized(tensor) for tensor in self._tensors().values()]
        self._followers.claim([tensor for tensor in tensors if isinstance(tensor, Parameter)])

    def _stamp(self) -> None:
        stamp = torch.empty(0, self._order + 2, device=self._device())
        if _STAMP not in (buffers := _private.tensors_of(self)[1]):
            self.register_buffer(_STAMP, stamp, persistent=False)
        buffers[_STAMP] = stamp

    def _label(self, count: int) -> int | None:
        """See Followers."""
        return self._order if self._order_is_known else None

    def _tensors(self) -> dict[str, torch.Tensor]:
        parameters, buffers = _private.tensors_of(self)
        tensors = {**parameters, **buffers}
        return {name: t for name, t in tensors.items() if t is not None and name != _STAMP}

    def _device(self) -> torch.device:
        return next(iter(self._tensors().values())).device

    def _own_columns(self) -> list[Column]:
        """Each parameter and buffer stays the same object, and gets other data."""
        return [
            Column(
                name, functools.partial(_itself, tensor), functools.partial(setattr, tensor, "data")
            )
            for name, tensor in self._tensors().items()
        ]

    def _columns(self, optimizers: Sequence[Any]) -> list[Column]:
        """The module's own tensors, and then their gradients and those optimizers' state."""
        self._check_changeable()
        self._lock.wait_for_visits()
        columns, tensors = self._own_columns(), self._tensors()
        for name, own in tensors.items():
            if own.is_leaf and own.grad is not None:
                get, put = (functools.partial(way, own, "grad") for way in (getattr, setattr))
                columns.append(Column(f"the gradient of {name}", get, put))
        for optimizer in optimizers:
            columns += self._followers.settle(optimizer)
        found = [(tensor.size(0), tensor.device) for tensor in (c.get() for c in columns)]
        for column, (count, device) in zip(columns, found):
            if (count, device) != found[0]:
                raise ValueError(
                    f"{column.name} has {count} rows on {device}, and the module has {found[0][0]} "
                    f"on {found[0][1]}"
                )
        return columns

    def _check_changeable(self) -> None:
        tensors = self._tensors().values()
        parameters = [p for p in _private.tensors_of(self)[0].values() if p is not None]
        if self._sharded or not tensors or any(map(_private.is_flattened, parameters)):
            raise RuntimeError("rows cannot change once FSDP has sharded them, or in a replica")
        if any(tensor.is_meta for tensor in tensors):
            raise RuntimeError("the module is on the meta device; load it, or call to_empty()")
        if any(type(parameter) not in (Parameter, ChangedParameter) for parameter in parameters):
            raise RuntimeError(
                "the rows cannot change while other tensors stand in for the module's parameters, "
                "as they do under torch.func, torch.export and FSDP"
            )
        self._followers.claim(parameters)

    def _wrappers(self) -> list[Any]:
        """The instances of DistributedDataParallel around the module."""
        return _ranks.wrappers_of(self._followers.parameters) if self._maybe_wrapped else []

    def _leave_graphs(self, *, renumbered: bool) -> None:
        """To be called just before the tensors change. Doing it twice does no harm."""
        for tensor in self._tensors().values():
            self._graphs.retire(tensor)
        wrappers = self._wrappers()
        for wrapper in wrappers:
            _private.replace_start_of_forward(wrapper, _ranks.refuse_stale_wrapper)
        if renumbered or wrappers:
            self._graphs.end()
        if self._maybe_wrapped:
            self._maybe_wrapped = False

    def _hand_out(
        self,
        columns: list[Column],
        optimizers: list[Any],
        tensors: list[torch.Tensor],
        *,
        renumbered: bool,
    ) -> None:
        self._leave_graphs(renumbered=renumbered)
        self._followers.outdate(optimizers)
        for column, tensor in zip(columns, tensors):
            column.put(tensor)

    @changing
    def _append(self, rows: Mapping[str, Any], count: int) -> None:
        """Tensors that are not named start as zeros."""
        optimizers = list(self._followers.optimizers)
        columns = self._columns(optimizers)
        finish = functools.partial(self._hand_out, columns, optimizers, renumbered=False)
        self._storage.resize(columns, len(self) + count, rows, finish)

    @changing
    def _keep(self, mask: Any, handles: Sequence[Any]) -> None:
        """The `handles`, of the C module, lose the same rows."""
        optimizers = list(self._followers.optimizers)
        columns, mask = self._columns(optimizers), _as_mask(mask, len(self), self._device())
        if (order := _order_after(self._order, mask)) is None:
            return

        def finish(tensors: list[torch.Tensor]) -> None:
            self._hand_out(columns, optimizers, tensors, renumbered=True)
            self._order, self._order_is_known, self._followers.loaded_rows = order, True, None
            self._stamp()

        self._snapshots.separate()
        self._storage.keep(columns, mask, handles, finish)


def _as_mask(mask: Any, count: int, device: torch.device) -> torch.Tensor:
    mask = torch.as_tensor(mask, device=device, dtype=None if count else torch.bool)
    if mask.dtype != torch.bool or mask.shape not in ((count,), (count, 1)):
        raise ValueError(
            f"a mask of {mask.dtype} and shape {tuple(mask.shape)} is not {count} bools"
        )
    return mask.flatten().contiguous()


def _order_after(order: int, mask: torch.Tensor) -> int | None:
    """None if the mask keeps all. The checksum is of its sums, which need next to no memory."""
    whole = len(mask) // 1024 * 1024
    grid = mask[:whole].view(torch.uint8).view(-1, 1024)
    sums = [grid.sum(axis, dtype=torch.uint8) for axis in (0, 1)]
    found = torch.cat([mask.all()[None], *sums, mask[whole:]]).cpu().numpy()
    return None if found[0] else zlib.crc32(found[1:].tobytes(), order)
