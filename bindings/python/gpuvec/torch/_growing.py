# SPDX-License-Identifier: MIT
"""A module whose tensors have one row count, and change in place with their optimizers' state."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from .._core import _frameworks
from .._core._array import Array, handle_of
from .._core._errors import Error
from .._core._library import native
from . import _gradients, _optimizers

if TYPE_CHECKING:
    from typing_extensions import Self


class _Column(NamedTuple):
    """One tensor that follows the rows: a parameter, a buffer, a gradient or a part of a state."""

    tensor: torch.Tensor
    array: Array | None  # which holds it, unless it is sparse or its rows hold no numbers
    give: Callable[[torch.Tensor], None]  # puts another in its place
    name: str = ""  # of a parameter or buffer
    start: complex = 0  # of a new row that is not given


class Growing(torch.nn.Module):
    """The base of Parameters and Embedding.

    PyTorch replaces tensors freely, as when an optimizer makes or loads its state. So nothing here
    assumes where a tensor is: each change first copies into an array whatever is not in one.
    """

    def __init__(self) -> None:
        super().__init__()
        self._start({})

    def __len__(self) -> int:
        return len(next(iter(self._tensors().values())))

    def __getstate__(self) -> dict[str, Any]:
        # A copy tracks the copies of those optimizers that are copied along with it.
        state = {**super().__getstate__(), "_tracked": list(self._tracked)}
        return {name: part for name, part in state.items() if name not in ("_arrays", "_numbering")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._start(state["_tracked"])

    @property
    def bytes_held(self) -> int:
        """With the optimizers' state and spare capacity. PyTorch's own statistics do not count it."""
        return sum(array.bytes_held for array in self._arrays.values())

    def track(self, optimizer: Any) -> Any:
        """Makes the optimizer's state follow the rows, and returns the optimizer."""
        _optimizers.check(optimizer)
        own = set(self.parameters())
        if not any(own.intersection(group["params"]) for group in optimizer.param_groups):
            raise ValueError("the optimizer has none of this module's parameters")
        self._tracked.add(optimizer)
        return optimizer

    def keep(self, mask: Any) -> None:
        """Keeps the rows whose bool is True, in order, with their gradients and state. It waits."""
        self._keep(mask, ())

    def _start(self, tracked: Any) -> None:
        self._tracked = weakref.WeakSet(tracked)
        self._arrays: dict[int, Array] = {}  # by address
        self._numbering = _gradients.Numbering()

    def _tensors(self) -> dict[str, torch.Tensor]:
        both = {**self._parameters, **self._buffers}
        return {name: tensor for name, tensor in both.items() if tensor is not None}

    def _places(self) -> Iterator[tuple[torch.Tensor, Callable[..., None], str, complex]]:
        for name, own in self._tensors().items():
            gradient = own.grad
            yield own, lambda data, own=own: _gradients.rebind(own, data, self._numbering), name, 0
            if gradient is not None:
                yield gradient, lambda data, own=own: setattr(own, "grad", data), "", 0
            for optimizer in self._tracked:
                for state, key, start in _optimizers.state_of(optimizer, own):
                    yield state[key], lambda data, s=state, k=key: s.update({k: data}), "", start

    def _join(self, *, lenient: bool = False) -> list[_Column]:
        """Gives every dense tensor an array. `lenient` passes over state of another length."""
        count, columns, arrays = len(self), [], {}
        device = next(iter(self._tensors().values())).device
        for tensor, give, name, start in list(self._places()):
            if (len(tensor), tensor.device) != (count, device):
                if lenient and not name:
                    continue
                raise ValueError(
                    f"{name or 'a part of the state'} has {len(tensor)} rows on {tensor.device}, and "
                    f"the module has {count} on {device}"
                )
            needs_array = not tensor.is_sparse and all(tensor.shape[1:])
            array = self._arrays.pop(tensor.data_ptr(), None) if needs_array else None
            if needs_array and not (array is not None and _shows(tensor, array)):
                array = Array(tensor.dtype, tensor.shape[1:], device=device)
                array.append(tensor)
                if name:
                    tensor.data = _view(array)
                else:
                    give(tensor := _view(array))
            if array is not None:
                arrays[native.address(handle_of(array))] = array
            columns.append(_Column(tensor, array, give, name, start))
        if not arrays:
            raise ValueError("the module's rows hold no numbers")
        self._arrays = arrays
        return columns

    def _append(self, rows: Mapping[str, Any], count: int, *, lenient: bool = False) -> None:
        """Tensors that are not named start as zeros."""
        before, columns = len(self), self._join(lenient=lenient)
        arrays = [column.array for column in columns if column.array is not None]
        changed = []
        try:
            for _, array, _, name, start in columns:
                if array is not None and name in rows:
                    array.append(rows[name])
                elif array is not None:
                    array.resize(before + count)
                    if start:
                        _view(array)[before:] = start
            changed = [_changed(column, before + count) for column in columns]
            _hand_out(columns, changed)
        except BaseException:
            if changed:  # Ctrl-C has come too late.
                _hand_out(columns, changed)
                raise
            for array in arrays:
                array.truncate(before)
            with contextlib.suppress(Error):
                for array in arrays:
                    array.shrink_to_fit()
            raise

    def _keep(self, mask: Any, dictionary: tuple[Any, ...], *, lenient: bool = False) -> None:
        """A dictionary's handle, if there is one, loses the same rows."""
        before, columns = len(self), self._join(lenient=lenient)
        device = columns[0].tensor.device
        mask = torch.as_tensor(
            mask, device=device, dtype=None if before else torch.bool
        ).contiguous()
        if mask.dtype != torch.bool or mask.shape != (before,):
            raise ValueError(
                f"a mask of {mask.dtype} and shape {tuple(mask.shape)} is not {before} bools"
            )
        if dictionary and mask.untyped_storage().data_ptr() in self._arrays:
            mask = mask.clone()  # The dictionary reads it after the columns have moved.
        handles = [handle_of(column.array) for column in columns if column.array is not None]
        # Sparse tensors need memory of PyTorch's, so they come first.
        sparse = [c.tensor.is_sparse and _changed(c, int(mask.sum()), mask) for c in columns]
        streams = (_frameworks.torch_stream(torch, device.index),) if mask.is_cuda else ()
        numbering = self._numbering

        def follow() -> None:
            if (kept := native.size(handles[0])) != before:
                numbering.ended = True
                changed = [
                    s if c.tensor.is_sparse else _changed(c, kept) for c, s in zip(columns, sparse)
                ]
                _hand_out(columns, changed)
                self._numbering = _gradients.Numbering()

        try:
            native.keep_columns((*handles, *dictionary), mask.data_ptr(), before, streams)
            follow()
        except BaseException:
            follow()  # Ctrl-C may have come after the rows had moved.
            raise

    def _apply(self, fn: Any, recurse: bool = True) -> Self:
        super()._apply(fn, recurse)
        for optimizer in self._tracked:
            for own in self._tensors().values():
                _optimizers.follow(optimizer, own)
        self._join(lenient=True)
        return self

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *more: Any) -> None:
        own = self._tensors()
        found = {name: state_dict.get(prefix + name) for name in own}
        shapes: list[Any] = [getattr(tensor, "shape", ()) for tensor in found.values()]
        fit = all(shape and shape[1:] == t.shape[1:] for shape, t in zip(shapes, own.values()))
        # Otherwise PyTorch says which tensor is missing or does not fit.
        if fit and len({shape[0] for shape in shapes}) == 1:
            self._resize(shapes[0][0])
        super()._load_from_state_dict(state_dict, prefix, *more)

    def _resize(self, count: int) -> None:
        """An optimizer may have loaded its state first, and then has another length already."""
        if count > len(self):
            self._append({}, count - len(self), lenient=True)
        elif count < len(self):
            self._keep(torch.arange(len(self)) < count, (), lenient=True)


def _view(array: Array) -> torch.Tensor:
    with torch.inference_mode(False):
        return torch.from_dlpack(array)


def _shows(tensor: torch.Tensor, array: Array) -> bool:
    same_bytes = tensor.nbytes == len(tensor) * native.row_bytes(handle_of(array))
    return tensor.shape == array.shape and tensor.is_contiguous() and same_bytes


def _changed(column: _Column, count: int, mask: torch.Tensor | None = None) -> torch.Tensor:
    if column.array is not None:
        return _view(column.array)
    if column.tensor.is_sparse:
        return _gradients.resized(column.tensor, count, mask)
    with torch.inference_mode(False):
        return column.tensor.new_empty(count, *column.tensor.shape[1:])


def _hand_out(columns: list[_Column], changed: list[Any]) -> None:
    for column, tensor in zip(columns, changed):
        column.give(tensor)
