# SPDX-License-Identifier: MIT
"""Parameters that grow and shrink while they train."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from . import _private
from ._portable import Portable

# torch.compile() takes a parameter's shape as fixed, unless its path matches a pattern like this.
_DYNAMIC_SOURCE = r".*\._gpuvec_growing\."


class _Path:
    """A way to the module's tensors that has a name of its own for the compiler.

    It is no tuple or dict, as torch.export would put a copy in the place of one.
    """

    def __init__(self, module: torch.nn.Module) -> None:
        self.parameters, self.buffers = _private.tensors_of(module)
        known = torch.compiler.config.dynamic_sources
        if _DYNAMIC_SOURCE not in known:
            torch.compiler.config.dynamic_sources = ",".join(filter(None, [known, _DYNAMIC_SOURCE]))


class Parameters(Portable):
    """Parameters with one row count, which grow and shrink in place while they train.

        splats = gpuvec.torch.Parameters({"xyz": xyz, "opacity": opacity})
        optimizer = torch.optim.Adam(splats.parameters())
        splats.append({"xyz": more_xyz, "opacity": more_opacity})
        splats.keep(splats["opacity"] > 0.01)

    The tensors are copied. `buffers` take no gradient, and ride along, as do tensors of integers.
    Each stays the same object through every change, and a change happens to all of them or to none.
    `max_rows` is the most that there may be; by default only the device's memory limits that.
    """

    _UNSAVED = (*Portable._UNSAVED, "_gpuvec_growing")

    def __init__(
        self,
        tensors: Mapping[str, torch.Tensor],
        buffers: Mapping[str, torch.Tensor] | None = None,
        *,
        max_rows: int | None = None,
    ) -> None:
        super().__init__(max_rows)
        given = [*tensors.items(), *(buffers or {}).items()]
        for name, tensor in given:
            if not isinstance(tensor, torch.Tensor) or tensor.is_sparse or not tensor.dim():
                raise TypeError(f"{name} must be a dense tensor whose first axis is the rows")
        if not any(all(tensor.shape[1:]) for _, tensor in given):
            raise ValueError("Parameters needs a tensor, and its rows must not all hold no numbers")
        self._row_shapes = {name: tuple(tensor.shape[1:]) for name, tensor in given}
        for name, tensor in given:
            if name in tensors and (tensor.is_floating_point() or tensor.is_complex()):
                trains = tensor.requires_grad or not isinstance(tensor, torch.nn.Parameter)
                self.register_parameter(name, torch.nn.Parameter(tensor.detach(), trains))
            else:
                self.register_buffer(name, tensor.detach())
        self._gpuvec_growing = _Path(self)
        if self._device().type != "meta":
            self._storage.adopt(self._columns(()), len(self))
        self._start_rows()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({**state, "_gpuvec_growing": None})
        self._gpuvec_growing = _Path(self)

    def __len__(self) -> int:
        if torch.compiler.is_compiling():
            return self[next(iter(self._row_shapes))].shape[0]
        return super().__len__()

    def __getitem__(self, name: str) -> Any:
        """The parameter or buffer. Under torch.compile(), only this way has a dynamic length."""
        if not torch.compiler.is_compiling():
            self._graphs.note_lookup()
        path = self._gpuvec_growing
        tensor: Any = path.parameters[name] if name in path.parameters else path.buffers[name]
        if tensor.shape[1:] != self._row_shapes[name]:  # which also fixes the rest for the compiler
            raise ValueError(
                f"the rows of {name} no longer have the shape {self._row_shapes[name]}"
            )
        return tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self._row_shapes)

    def keys(self) -> list[str]:
        """The names of the parameters and buffers."""
        return list(self)

    @property
    def values(self) -> Callable[[], list[Any]]:
        """values() gives the parameters and buffers, unless one of them has this very name."""
        if "values" in self._row_shapes:
            raise AttributeError  # PyTorch then looks among the tensors.
        return lambda: [self[name] for name in self]

    def items(self) -> list[tuple[str, Any]]:
        """Each name with its tensor."""
        return [(name, self[name]) for name in self]

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={tuple(tensor.shape)}" for name, tensor in self.items())

    def append(self, rows: Mapping[str, torch.Tensor]) -> None:
        """Adds as many rows to every parameter. Buffers that are left out get zeros.

        Gradients get zeros too, and the state of optimizers starts as it did for all rows.
        """
        if set(self._gpuvec_growing.parameters) - set(rows) or set(rows) - set(self) or not rows:
            raise ValueError(f"there are rows for {list(rows)}, and the module has {list(self)}")
        shapes = {name: tuple(tensor.shape) for name, tensor in rows.items()}
        count = next(iter(shapes.values()))[:1]
        for name, shape in shapes.items():
            if not count or shape != (*count, *self._row_shapes[name]):
                raise ValueError(
                    f"the shapes {shapes} are not one number of rows of {self._row_shapes}"
                )
        if count[0]:
            self._append(rows, count[0])

    def _load_checked(self, loading: _private.Loading, as_usual: Callable[..., Any]) -> None:
        own = self._tensors()
        names = [name for name in own if name not in _private.unsaved_buffers(self)]
        shapes = {
            name: tuple(getattr(loading.tensors[loading.prefix + name], "shape", ()))
            for name in names
            if loading.prefix + name in loading.tensors
        }
        counts = {shape[:1] for shape in shapes.values()}
        order = loading.metadata.get("row_order")
        same = (order or 0) == self._order
        if len(shapes) < len(names):  # What is missing stays, so the rows must be the same.
            counts.add((len(self),))
        fit = all(shape and shape[1:] == own[name].shape[1:] for name, shape in shapes.items())
        if len(counts) > 1 or not fit:
            expected = {name: tuple(own[name].shape) for name in names}
            loading.errors.append(
                f"size mismatch for {loading.prefix or 'Parameters'}: the shapes {shapes} are not "
                f"one number of rows for all of {expected}"
            )
        elif len(shapes) < len(names) or self._sharded and counts == {(len(self),)}:
            as_usual(loading)
        else:
            ((count,),), device = counts, self._device()
            if device.type != "meta":
                self._make_way(
                    count, None if same else torch.full((count,), -1, device=device), order
                )
            self._load_rows(loading, as_usual, same)
