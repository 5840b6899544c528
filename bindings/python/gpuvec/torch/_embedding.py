# SPDX-License-Identifier: MIT
"""An embedding that gives each new id a row."""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from .._core._errors import OutOfMemoryError
from .._core._library import size
from . import _meta, _private, _ranks
from ._growing import changing, exclusive
from ._ids import Ids
from ._portable import Portable

_SHORTAGES = (OutOfMemoryError, torch.OutOfMemoryError)


class Embedding(Portable):
    """torch.nn.Embedding for any 64-bit ids, with no num_embeddings.

    In training an id that is new gets the next row of `weight`. In evaluation it gets zeros, and
    nothing grows.

    init      Fills new rows in place, as the functions of torch.nn.init do. Its random numbers
              follow from a seed that the table draws when it is made, and disturb no others.
    max_rows  The most ids that there may be. By default only the device's memory limits that.
    per_rank  In a job of several ranks, says that each is meant to train a table of its own.
    """

    weight: torch.nn.Parameter
    per_rank = False
    _UNSAVED = (*Portable._UNSAVED, "_ids")

    def __init__(
        self,
        dim: int,
        *,
        device: Any = None,
        dtype: torch.dtype | None = None,
        sparse: bool = False,
        init: Callable[[torch.Tensor], Any] = torch.nn.init.normal_,
        max_rows: int | None = None,
        per_rank: bool = False,
    ) -> None:
        super().__init__(max_rows)
        if not size(dim):
            raise ValueError("the module's rows hold no numbers")
        self.embedding_dim, self.sparse, self.init, self.per_rank = dim, sparse, init, per_rank
        self._seed = _draw_seed()
        self.weight = torch.nn.Parameter(torch.empty(0, dim, device=device, dtype=dtype))
        self._start_rows()
        if not self.weight.is_meta:
            self._ready()

    def __len__(self) -> int:
        with self._lock.held:
            return super().__len__()

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "ids" and self._ids.blank:  # as from_pretrained() fills a model
            self._ids.replace(value.detach())
        else:
            super().__setattr__(name, value)

    @exclusive
    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_saved_ids": None if self._ids.blank else self.ids}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Release 0.3 stored a Dictionary, and no seed.
        dictionary, ids = state.pop("_dictionary", None), state.pop("_saved_ids", None)
        if dictionary is not None:
            ids, state["_seed"] = torch.from_numpy(dictionary.keys.read()), _draw_seed()
        super().__setstate__(state)
        if ids is not None:
            self._ids.replace(ids)

    @property
    @exclusive
    def ids(self) -> torch.Tensor:
        """A copy of the id of each row."""
        if self._ids.blank:  # from_pretrained() takes it for a parameter that it has to fill.
            blank = torch.empty(0, dtype=torch.int64, device="meta")
            return _meta.unsized(torch.nn.Parameter(blank, requires_grad=False))
        return self._ids.read(self.weight.device)

    @property
    def bytes_held(self) -> int:
        """With the dictionary of ids, the optimizers' state and spare capacity."""
        return super().bytes_held + self._ids.bytes_held

    def extra_repr(self) -> str:
        return f"{len(self)}, {self.embedding_dim}" + ", sparse=True" * self.sparse

    @torch.compiler.disable
    @exclusive
    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        """The rows of those ids, in their shape. In training it waits for the GPU."""
        ids = self._checked(ids)
        self._graphs.note_lookup()
        self._ready(ids.numel() if self.training else 0)
        if self.training:
            return self._gather(self._insert(ids))
        rows = self._ids.find(ids)
        learns = torch.is_grad_enabled() and self.weight.requires_grad
        if ids.is_cuda and torch.cuda.is_current_stream_capturing():
            found = functional.embedding(rows.clamp(min=0), self._all_future_rows(learns))
        elif len(self) and not (learns and self.sparse):
            found = self._gather(rows.clamp(min=0))
        else:  # There is no row 0, or a sparse optimizer would take it for one that was used.
            found = self.weight.new_zeros(*ids.shape, self.embedding_dim)
            found[rows >= 0] = self._gather(rows[rows >= 0])
        return found.masked_fill(rows[..., None] < 0, 0)

    @exclusive
    def keep(self, mask: Any) -> None:
        """Evicts the ids whose bool, in the order of `ids`, is False, with their rows and state."""
        self._ready()
        self._keep(mask, (self._ids.handle,))

    @exclusive
    def shrink_to_fit(self) -> None:
        """Waits, and gives back the memory of ids that have gone, and the spare capacity."""
        self._ready()
        self._ids.shrink_to_fit()
        super().shrink_to_fit()

    def _start(self) -> None:
        super()._start()
        self._ids = Ids(self._max_rows)

    def _label(self, count: int) -> int | None:
        return None if self._ids.blank else _label_of(self.ids[:count])

    def _checked(self, ids: torch.Tensor) -> torch.Tensor:
        if torch.compiler.is_exporting() or torch.jit.is_tracing():
            raise RuntimeError(
                "gpuvec.torch.Embedding cannot be exported or traced, as it finds its rows outside "
                "PyTorch; look the ids up first, and export the rest of the model"
            )
        if self._sharded or not self._tensors():
            self._check_changeable()
        whole = not (ids.is_floating_point() or ids.is_complex() or ids.dtype == torch.bool)
        if not whole or ids.device != self.weight.device:
            raise TypeError(
                f"the ids are {ids.dtype} on {ids.device}, and must be integers on {self.weight.device}"
            )
        return ids.view(torch.int64) if ids.dtype == torch.uint64 else ids.long()

    def _ready(self, coming: int = 0) -> None:
        """Builds the dictionary after a copy, a load or a move, with room for `coming` more ids."""
        weight = self.weight
        if weight.is_meta:
            self._check_changeable()
        if self._ids.prepare(weight.device, coming, may_move=not self._storage.captured):
            with contextlib.suppress(*_SHORTAGES):  # Lookups work without it.
                self._adopt_weight()
        if len(self._ids) != weight.size(0):
            raise RuntimeError(
                f"the table has {len(self._ids)} different ids and {weight.size(0)} rows; give it "
                "other rows only through load_state_dict()"
            )

    def _try_ready(self) -> None:
        """If memory is short, the next call tries again. A captured graph makes no such call."""
        shortages = () if self._storage.captured else _SHORTAGES
        if not self.weight.is_meta and not self._sharded:
            with contextlib.suppress(*shortages):
                self._ready()

    @changing
    def _adopt_weight(self) -> None:
        """A graph can be captured only if the weight is where it will grow."""
        if type(self.weight) is torch.nn.Parameter and not self._sharded:
            self._storage.adopt(self._own_columns()[:1], len(self))

    def _gather(self, rows: torch.Tensor) -> torch.Tensor:
        weight = self.weight
        found = functional.embedding(rows, weight, sparse=self.sparse)
        if found.requires_grad and weight.is_leaf:  # Another thread may add rows during backward().
            self._graphs.watch(weight, found.grad_fn.next_functions[0][0])
        return found

    def _all_future_rows(self, learns: bool) -> torch.Tensor:
        """For a CUDA graph, which must find the rows that are added after its capture too."""
        if learns:
            raise RuntimeError(
                "a gradient in a CUDA graph cannot grow with the table; capture the lookup under "
                "torch.no_grad()"
            )
        array = self._storage.array_of(self.weight)
        if array is None:
            raise RuntimeError("the weight is not in gpuvec's memory, so no graph can follow it")
        # A new id reads row 0 before it gets its zeros. A view keeps that row's memory for good.
        array.extend(0 if len(self) else 1)
        self._storage.captured = array.view(1)
        array.truncate(len(self))
        return torch.from_dlpack(array.view(self._storage.limit_of(array)))

    def _insert(self, ids: torch.Tensor) -> torch.Tensor:
        self._check_ranks()
        before = len(self._ids)
        try:
            rows = self._ids.insert(ids)
            if count := len(self._ids) - before:
                if _private.in_backward():
                    raise RuntimeError("ids were evicted between a checkpoint and its backward()")
                fresh = self.weight.new_empty(count, self.embedding_dim)
                _fill(fresh, self.init, seed=hash((self._seed, self._order, before)))
                self._append({"weight": fresh}, count)
        except BaseException:
            self._ids.cut(len(self))
            raise
        return rows

    def _check_ranks(self) -> None:
        if not self.per_rank and _ranks.rank_among_several() is not None:
            raise RuntimeError(
                "in a job of several ranks, each would train a gpuvec.torch.Embedding of its own; "
                "use EmbeddingCollection for one table on all, or per_rank=True if that is meant"
            )
        if _ranks.wraps(_private.running_wrapper(), [self.weight]):
            raise RuntimeError(
                "gpuvec.torch.Embedding cannot train under DistributedDataParallel, because each "
                "rank would give its ids other rows; keep it outside the wrapped module"
            )

    @exclusive
    def _convert(self, conversion: _private.Conversion, as_usual: Callable[..., Any]) -> None:
        super()._convert(conversion, as_usual)
        self._try_ready()

    def _keys(self) -> dict[str, str]:
        """The key of each tensor in a state_dict(). Checkpoints take equal keys for equal tensors."""
        rank = _ranks.rank_among_several() if self.per_rank else None
        names = ["ids", *set(self._tensors()) - _private.unsaved_buffers(self)]
        return {name: name if rank is None else f"{name}_of_rank_{rank}" for name in names}

    @exclusive
    def _save(self, tensors: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
        keys, tensors = self._keys(), {**super()._save(tensors, metadata), "ids": self.ids}
        return {keys.get(name, name): tensor for name, tensor in tensors.items()}

    def _load_checked(self, loading: _private.Loading, as_usual: Callable[..., Any]) -> None:
        prefix, tensors = loading.prefix, dict(loading.tensors)
        for name, key in self._keys().items():
            if prefix + key in tensors:
                tensors[prefix + name] = tensors.pop(prefix + key)
        missing = [
            prefix + key for name, key in self._keys().items() if prefix + name not in tensors
        ]
        if missing:  # None is of use without the others.
            loading.missing.extend(missing)
            return
        ids = tensors.pop(f"{prefix}ids").detach()
        shapes = {
            name: tuple(tensors[prefix + name].shape) for name in self._keys() if name != "ids"
        }
        fit = all(s == (*ids.shape, *self._tensors()[name].shape[1:]) for name, s in shapes.items())
        if not fit or ids.dtype != torch.int64 or ids.dim() != 1 or len(ids.unique()) != len(ids):
            loading.errors.append(
                f"{prefix}ids must be different int64, one for each row of {self.embedding_dim} "
                f"numbers; they are {tuple(ids.shape)} for {shapes}"
            )
        elif self.weight.is_meta and not loading.assigns:
            as_usual(loading._replace(tensors=tensors))  # which does nothing, and says so
        else:
            self._load_ids(ids.clone(), loading._replace(tensors=tensors), as_usual)

    def _load_ids(
        self, ids: torch.Tensor, loading: _private.Loading, as_usual: Callable[..., Any]
    ) -> None:
        same = True
        if not self.weight.is_meta:
            self._check_changeable()
            ids, shared = ids.to(self.weight.device), min(len(ids), len(self))
            self._ready(len(ids) - shared)
            same = torch.equal(ids[:shared], self.ids[:shared])
            self._ids.reserve(len(ids))
            self._make_way(len(ids), None if same else self._ids.find(ids), _label_of(ids))
        self._ids.replace(ids)
        self._load_rows(loading, as_usual, same)
        self._try_ready()


@torch.no_grad()
def _fill(rows: torch.Tensor, init: Callable[[torch.Tensor], Any], seed: int) -> None:
    """Calls init(rows) with random numbers from that seed, and moves no generator of the program."""
    if init is torch.nn.init.normal_:
        rows.normal_(generator=torch.Generator(rows.device).manual_seed(seed))
        return
    # Any other function draws from PyTorch's own generators, so it gets them on loan.
    generators = [torch.default_generator]
    generators += [torch.cuda.default_generators[rows.device.index]] if rows.is_cuda else []
    states = [generator.get_state() for generator in generators]
    try:
        for generator in generators:
            generator.manual_seed(seed)
        init(rows)
    finally:
        for generator, state in zip(generators, states):
            generator.set_state(state)


def _draw_seed() -> int:
    return int(torch.randint(1 << 62, (), device="cpu"))


def _label_of(ids: torch.Tensor) -> int:
    return zlib.crc32(ids.cpu().contiguous().numpy())
