# SPDX-License-Identifier: MIT
"""Parameters that grow while they train, and an embedding that is made of them."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch.nn.parallel import DistributedDataParallel

from .._core._dictionary import Dictionary, dictionary_handle
from .._core._library import size
from ._growing import Growing

if TYPE_CHECKING:
    from typing_extensions import Self

# torch.compile() takes a parameter's shape as fixed, unless its path matches a pattern like this.
_DYNAMIC_SOURCE = r".*\._gpuvec_growing\["

# For each DistributedDataParallel, the rows that it first saw of each Parameters, by that one's id.
_first_seen: weakref.WeakKeyDictionary[Any, dict[int, Any]] = weakref.WeakKeyDictionary()


class Parameters(Growing):
    """Parameters with one row count, which grow and shrink in place while they train.

        splats = gpuvec.torch.Parameters({"xyz": xyz, "opacity": opacity})
        optimizer = splats.track(torch.optim.Adam(splats.parameters()))
        splats.append({"xyz": more_xyz, "opacity": more_opacity})
        splats.keep(splats["opacity"] > 0.01)

    The tensors are copied. `buffers` take no gradient, and ride along, as do tensors of integers.
    Each stays the same object through every change, and a change happens to all of them or to none.
    """

    def __init__(
        self, tensors: Mapping[str, torch.Tensor], buffers: Mapping[str, torch.Tensor] | None = None
    ) -> None:
        super().__init__()
        for name, tensor in [*tensors.items(), *(buffers or {}).items()]:
            if not isinstance(tensor, torch.Tensor) or tensor.is_sparse or not tensor.dim():
                raise TypeError(f"{name} must be a dense tensor whose first axis is the rows")
            if name in tensors and (tensor.is_floating_point() or tensor.is_complex()):
                trains = tensor.requires_grad or not isinstance(tensor, torch.nn.Parameter)
                self.register_parameter(name, torch.nn.Parameter(tensor.detach(), trains))
            else:
                self.register_buffer(name, tensor.detach())
        if not self._tensors():
            raise ValueError("Parameters needs at least one tensor")
        self._gpuvec_growing = (self._parameters, self._buffers)
        self._row_shapes = {name: tuple(t.shape[1:]) for name, t in self._tensors().items()}
        self._join()
        _declare_dynamic()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        _declare_dynamic()

    def __len__(self) -> int:
        return self[next(iter(self._row_shapes))].shape[0]

    def __getitem__(self, name: str) -> Any:
        """The parameter or buffer. Under torch.compile(), only this way has a dynamic length."""
        parameters, buffers = self._gpuvec_growing
        tensor: Any = parameters[name] if name in parameters else buffers[name]
        if tensor.shape[1:] != self._row_shapes[name]:  # which also fixes the rest for the compiler
            raise ValueError(
                f"the rows of {name} no longer have the shape {self._row_shapes[name]}"
            )
        if not torch.compiler.is_compiling():
            self._refuse_old_wrapper(len(tensor))
        return tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self._row_shapes)

    def keys(self) -> list[str]:
        """The names of the parameters and buffers."""
        return list(self)

    def items(self) -> list[tuple[str, Any]]:
        """Each name with its tensor."""
        return [(name, self[name]) for name in self]

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={tuple(tensor.shape)}" for name, tensor in self.items())

    def append(self, rows: Mapping[str, torch.Tensor]) -> None:
        """Adds as many rows to every parameter. Buffers that are left out get zeros.

        Gradients get zeros too, and the state of tracked optimizers starts as it did for all rows.
        """
        if set(self._parameters) - set(rows) or set(rows) - set(self) or not rows:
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

    def _refuse_old_wrapper(self, count: int) -> None:
        """It would wait for the gradients of the old rows, and leave these unshared."""
        wrapper, now = DistributedDataParallel._get_active_ddp_module(), (self._numbering, count)
        if wrapper is None or _first_seen.setdefault(wrapper, {}).setdefault(id(self), now) == now:
            return
        if _runs_wrapped(self):
            raise RuntimeError(
                "the rows of a gpuvec.torch.Parameters have changed since DistributedDataParallel "
                "wrapped it; make the same change on every rank, and wrap the model again"
            )


def _runs_wrapped(module: torch.nn.Module) -> bool:
    """Whether it is a part of the DistributedDataParallel whose forward pass is under way."""
    wrapper = DistributedDataParallel._get_active_ddp_module()
    return wrapper is not None and any(part is module for part in wrapper.modules())


def _declare_dynamic() -> None:
    known = torch.compiler.config.dynamic_sources
    if _DYNAMIC_SOURCE not in known:
        torch.compiler.config.dynamic_sources = ",".join(filter(None, [known, _DYNAMIC_SOURCE]))


class Embedding(Growing):
    """torch.nn.Embedding for any int64 ids, with no num_embeddings.

    In training an id that is new gets the next row of `weight`. `init` fills new rows in place, as
    the functions of torch.nn.init do; by default they are drawn as torch.nn.Embedding draws them.
    In evaluation an id that is new gets zeros, and nothing grows. Give its optimizer to track().
    """

    weight: torch.nn.Parameter

    def __init__(
        self,
        dim: int,
        *,
        device: Any = None,
        dtype: torch.dtype | None = None,
        sparse: bool = False,
        init: Callable[[torch.Tensor], Any] = torch.nn.init.normal_,
    ) -> None:
        super().__init__()
        self.embedding_dim, self.sparse, self.init = size(dim), sparse, init
        self.weight = torch.nn.Parameter(torch.empty(0, dim, device=device, dtype=dtype))
        self._join()
        self._dictionary = Dictionary(torch.int64, device=self.weight.device)

    @property
    def ids(self) -> torch.Tensor:
        """A copy of the id of each row."""
        return torch.from_dlpack(self._dictionary.keys).clone()

    @property
    def bytes_held(self) -> int:
        """With the dictionary of ids, the optimizers' state and spare capacity."""
        return super().bytes_held + self._dictionary.bytes_held

    def extra_repr(self) -> str:
        return f"{len(self)}, {self.embedding_dim}" + ", sparse=True" * self.sparse

    @torch.compiler.disable
    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        """The rows of those ids, in their shape. In training it waits for the GPU."""
        if ids.dtype not in (torch.int32, torch.int64) or ids.device != self.weight.device:
            raise TypeError(
                f"the ids are {ids.dtype} on {ids.device}, and must be integers on {self.weight.device}"
            )
        if self.training:
            return torch.nn.functional.embedding(
                self._insert(ids.long()), self.weight, sparse=self.sparse
            )
        rows = self._dictionary.find(ids.long())
        if not len(self):
            return self.weight.new_zeros(*ids.shape, self.embedding_dim)
        found = torch.nn.functional.embedding(rows.clamp(min=0), self.weight, sparse=self.sparse)
        return found.masked_fill(rows[..., None] < 0, 0)

    def keep(self, mask: Any) -> None:
        """Evicts the ids whose bool, in the order of `ids`, is False, with their rows and state."""
        self._keep(mask, (dictionary_handle(self._dictionary),))

    def _insert(self, ids: torch.Tensor) -> torch.Tensor:
        if _runs_wrapped(self):
            raise RuntimeError(
                "gpuvec.torch.Embedding cannot train under DistributedDataParallel, because each "
                "rank would give its ids other rows; keep it outside the wrapped module"
            )
        try:
            rows = self._dictionary.insert(ids)
            if count := len(self._dictionary) - len(self):
                with torch.no_grad():
                    fresh = self.weight.new_empty(count, self.embedding_dim)
                    self.init(fresh)
                self._append({"weight": fresh}, count)
        except BaseException:
            if len(self._dictionary) > len(self):
                self._dictionary.keep(torch.arange(len(self._dictionary), device="cpu") < len(self))
            raise
        return rows

    def _apply(self, fn: Any, recurse: bool = True) -> Self:
        before = self.weight.device
        super()._apply(fn, recurse)
        if self.weight.device != before:
            self._dictionary = self._numbered(self.ids)
        return self

    def _numbered(self, ids: torch.Tensor) -> Dictionary:
        dictionary = Dictionary(torch.int64, device=self.weight.device)
        dictionary.insert(ids.to(self.weight.device))
        return dictionary

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        destination[f"{prefix}ids"] = self.ids

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *more: Any) -> None:
        missing, _, errors = more[-3:]
        ids, weight = (state_dict.get(prefix + name) for name in ("ids", "weight"))
        if ids is None or weight is None:  # Neither is of use without the other.
            missing += [
                prefix + name for name in ("weight", "ids") if prefix + name not in state_dict
            ]
            return
        fits = ids.dtype == torch.int64 and weight.shape == (*ids.shape, self.embedding_dim)
        dictionary = self._numbered(ids) if fits and ids.dim() == 1 else None
        if dictionary is None or len(dictionary) != len(ids):
            errors.append(
                f"{prefix}ids must be different int64, one for each row of {self.embedding_dim} "
                f"numbers; they are {tuple(ids.shape)} for a weight of {tuple(weight.shape)}"
            )
            return
        rest = {key: value for key, value in state_dict.items() if key != f"{prefix}ids"}
        super()._load_from_state_dict(rest, prefix, *more)
        self._dictionary = dictionary
