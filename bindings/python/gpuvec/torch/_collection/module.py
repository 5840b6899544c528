# SPDX-License-Identifier: MIT
"""Embedding tables with no capacity, as a module."""

from __future__ import annotations

import contextlib
import functools
import operator
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.nn.modules.module import register_module_module_registration_hook
from torch.optim.swa_utils import AveragedModel

from ..._core._errors import OutOfMemoryError
from ..._core._library import size
from .. import _private, _ranks
from . import checkpoint, snapshot
from .frozen import FrozenCollection, check_batch
from .group import Alone, Group
from .optimizer import EmbeddingOptimizer, settings_for
from .owner import Owner, common_of
from .tables import POOLINGS, TYPES, Batch, Column, Progress, Tables
from .whole import Spread, Whole

_NEARLY_FULL = 16  # less than this part of the card is free


def _check_ranks(owner: Owner) -> None:
    if _ranks.rank_among_several() is not None and not isinstance(common_of(owner).whole, Spread):
        raise RuntimeError(
            "in a job of several ranks, each would train other vectors in this EmbeddingCollection; "
            "make it with group=torch.distributed.group.WORLD, or freeze it with "
            "requires_grad_(False)"
        )


def _check_place(probe: torch.Tensor) -> None:
    if probe.dtype not in TYPES:
        raise TypeError(f"an EmbeddingCollection gives one of {list(TYPES)}, and not {probe.dtype}")
    if probe.device.type not in ("cpu", "cuda"):
        raise ValueError(f"an EmbeddingCollection is on the CPU or on CUDA, not on {probe.device}")
    if probe.is_cpu and probe.is_shared():
        raise RuntimeError("an EmbeddingCollection cannot share_memory() with other processes")


def _refuse_averaging(parent: torch.nn.Module, _: str, child: torch.nn.Module | None) -> None:
    parts = child.modules() if isinstance(parent, AveragedModel) and child is not None else ()
    if any(isinstance(part, Owner) for part in parts):
        raise TypeError(
            "AveragedModel cannot follow the rows of an EmbeddingCollection, which are not "
            "parameters; give it the rest of the model, or the tables' frozen()"
        )


@functools.cache
def _watch_copies() -> None:
    """An AveragedModel would keep its copy's rows as they were, and never say so."""
    register_module_module_registration_hook(_refuse_averaging)


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, anchor: torch.Tensor, owner: EmbeddingCollection, batch: Batch) -> Any:
        vectors, batch = common_of(owner).whole.look_up(batch, owner.training, True, anchor.dtype)
        tensors = batch.tensors
        ctx.save_for_backward(*tensors)
        ctx.owner, ctx.anchor, ctx.batch = owner, anchor, batch.with_tensors([None] * len(tensors))
        return vectors

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> Any:
        optimizer = common_of(ctx.owner).optimizer()
        if optimizer is None:
            raise RuntimeError(
                "a gradient has reached an EmbeddingCollection that has no optimizer; keep one "
                'from tables.optimizer("rowwise_adagrad", lr=0.05) and call its step(), or freeze '
                "the tables with tables.requires_grad_(False)"
            )
        _check_ranks(ctx.owner)
        if ctx.anchor is not optimizer.records.anchor:
            raise RuntimeError(
                "the empty parameter of an EmbeddingCollection has been replaced since it got its "
                "optimizer; leave it out of FSDP, DataParallel and functional_call()"
            )
        optimizer.records.add(ctx.batch.with_tensors(ctx.saved_tensors), gradient)
        return torch.empty_like(ctx.anchor), None, None


class EmbeddingCollection(Owner):
    """Embedding tables for any int64 ids, with no capacity, and with an optimizer of their own.

        tables = gpuvec.torch.EmbeddingCollection(26, 128, pooling="sum", device="cuda")
        optimizer = tables.optimizer("rowwise_adagrad", lr=0.05)
        model(tables(ids, offsets)).backward()
        optimizer.step()

    features    a count, with a table for each, or each feature's table, as in [0, 1, 1]
    dim         the numbers in a vector, from 1 to 1,024
    pooling     None, "sum" or "mean"
    padding_id  gives zeros, gets no row, and is left out of a mean
    seed        with the table and the id, it decides a new row's values; by default it is drawn
                here, from PyTorch's generator
    scale       those values are uniform from -scale to scale; by default it is dim ** -0.5
    dtype       of the output; rows and state are float32
    spill       (device_bytes, host_bytes) of the vectors, as for gpuvec.Array
    group       a process group of torch.distributed, over whose ranks the rows are spread

    In training a new id gets a row, and in evaluation it gets zeros. Lookups, backward passes and
    steps do not wait for the GPU, and may be captured. So if the card is full, or offsets are
    wrong, it is a later call that raises the error. All other calls wait.

    With a group, all its ranks make each call together, except for `steps`, `bytes_held`,
    shrink_to_fit(), to() and load_state_dict(). A lookup then waits once, and cannot be captured.
    """

    def __init__(
        self,
        features: int | Sequence[int],
        dim: int,
        *,
        pooling: str | None = None,
        padding_id: int | None = None,
        seed: int | None = None,
        scale: float | None = None,
        dtype: torch.dtype | None = None,
        device: Any = None,
        spill: tuple[int | None, int] | None = None,
        group: Any = None,
    ) -> None:
        super().__init__()
        self._own(Whole(Alone()) if group is None else Spread(Group(group)))
        with self._group.together("EmbeddingCollection()"):
            self._describe(features, dim, pooling, padding_id)
            self.anchor = torch.nn.Parameter(torch.empty(0, dtype=dtype, device=device))
            self.spill = spill
            _check_place(self.anchor)
            self._open()
            given = seed if seed is None else operator.index(seed) % 2**64
            drawn = int(torch.randint(2**63 - 1, (), device="cpu")) if given is None else given
            first = Progress(drawn, dim**-0.5 if scale is None else scale).checked()
        shown = {name: getattr(self, name) for name in ("features", "dim", "pooling", "padding_id")}
        shown.update(seed=given, scale=first.scale, dtype=self.anchor.dtype)
        self._group.agree("EmbeddingCollection()", {**shown, "device": self.anchor.device.type})
        self._group.tables.progress = self._group.gather(first)[0]

    def _describe(self, features: Any, dim: int, pooling: str | None, padding_id: Any) -> None:
        listed = hasattr(features, "__len__")
        self.features = tuple(map(size, features if listed else range(size(features))))
        if not self.features:
            raise ValueError("an EmbeddingCollection needs at least one feature")
        if pooling not in POOLINGS:
            raise ValueError(f"pooling is one of {list(POOLINGS)}, and not {pooling!r}")
        if padding_id is not None and not -(2**63) <= operator.index(padding_id) < 2**63:
            raise ValueError(f"the padding_id {padding_id} is no int64")
        self.dim, self.pooling = size(dim), pooling
        self.padding_id = None if padding_id is None else int(padding_id)

    def _open(self) -> None:
        self._group.tables = Tables(self.dim, self.anchor.device, self.spill)
        with torch.inference_mode(False):
            self._feature_tables = torch.tensor(self.features, device=self.anchor.device)

    def __len__(self) -> int:
        return self._common.whole.size()

    def __bool__(self) -> bool:
        return True

    @property
    def steps(self) -> int:
        """The optimizer's steps so far."""
        return self._group.settled().progress.steps

    @property
    def bytes_held(self) -> int:
        """With the optimizer's state, the index, the working memory and spare capacity."""
        return self._group.tables.bytes_held

    def extra_repr(self) -> str:
        plain = self.features == tuple(range(len(self.features)))
        options = {"pooling": self.pooling, "padding_id": self.padding_id, "spill": self.spill}
        chosen = "".join(f", {k}={v!r}" for k, v in options.items() if v is not None)
        return f"{len(self.features) if plain else list(self.features)}, {self.dim}{chosen}"

    def optimizer(self, kind: str, lr: Any = None, **settings: Any) -> EmbeddingOptimizer:
        """Makes the tables' optimizer, in place of any earlier one.

        The kinds "sgd", "adagrad" and "adam" are PyTorch's SGD, Adagrad and SparseAdam on sparse
        gradients, and "rowwise_adagrad" is FBGEMM's. The settings are theirs: `eps`, Adam's
        `betas`, and Adagrad's `lr_decay` and `initial_accumulator_value`. `max_norm` clips the
        norm of the tables' whole gradient. A graph follows an `lr` that is a tensor on the GPU.
        """
        given = settings if lr is None else {"lr": lr, **settings}
        with self._group.together("optimizer()"):
            made = EmbeddingOptimizer(self, settings_for(kind, given))
        if self._group.size > 1:
            self._group.agree("optimizer()", made.plain_settings)
        with self._group.together("optimizer()"):
            made.take_over(keeps_state=self._common.has_loaded_state)
        return made

    @torch.compiler.disable
    def forward(self, ids: torch.Tensor, offsets: torch.Tensor | None = None) -> torch.Tensor:
        """Puts a vector in the place of each id, or with pooling of each bag.

        `ids` is [batch, features] or [batch, features, length]. With `offsets` it is flat, and holds
        bags of any length, feature by feature; the features x batch + 1 offsets say where they
        start, and where the last one ends. That gives [batch, features, dim], or without pooling
        [len(ids), dim].
        """
        common, anchor = self._common, self.anchor
        learns = anchor.requires_grad and torch.is_grad_enabled()
        with common.whole.group.guard():
            batch = self._batch(ids, offsets)
            if learns and (optimizer := common.optimizer()):
                optimizer.records.copy_borrowed()
        if not learns:
            return common.whole.look_up(batch, self.training, False, anchor.dtype)[0]
        if self.training:
            _check_ranks(self)
        return _Lookup.apply(anchor, self, batch)  # type: ignore[no-any-return]

    def _batch(self, ids: torch.Tensor, offsets: torch.Tensor | None) -> Batch:
        if torch.compiler.is_exporting() or torch.jit.is_tracing():
            raise RuntimeError(
                "an EmbeddingCollection cannot be exported or traced; its frozen() can"
            )
        check_batch(ids, offsets, len(self.features))
        for tensor in (ids, offsets):
            if tensor is not None and tensor.device != self._group.tables.device:
                raise ValueError(
                    f"the batch is on {tensor.device}, and the tables are on {self._group.tables.device}"
                )
        offsets = None if offsets is None else offsets.long().contiguous()
        ids = ids.long().contiguous()
        return Batch(ids, offsets, self._feature_tables, self.pooling, self.padding_id)

    def read(self, table: int, since: int = 0) -> tuple[torch.Tensor, torch.Tensor]:
        """Copies a table's ids and vectors to the host, in no order.

        With `since`, an earlier value of `steps`, it leaves out those that have not changed since.
        """
        with self._group.guard():
            table, since = self._checked(table), size(since)
        keys, vectors = self._common.whole.rows(table, since)
        return keys[:, 1].clone(), vectors

    def write(self, table: int, ids: torch.Tensor, vectors: torch.Tensor) -> None:
        """Sets the vectors of those ids, and adds the rows that are new. The last of equal ids counts."""
        with self._group.guard():
            keys = self._keys(table, ids)
            if self.padding_id is not None and bool((keys[:, 1] == self.padding_id).any()):
                raise ValueError(f"{self.padding_id} is the padding_id, which has no row")
        self._common.whole.write(keys, vectors)

    def remove(self, table: int, ids: torch.Tensor) -> None:
        """Removes the rows of those ids, with their state. An id that has none is passed over."""
        with self._group.guard():
            keys = self._keys(table, ids)
        self._common.whole.remove(keys)
        self._make_way()

    def evict(self, *, idle: int | None = None, keep: int | None = None) -> None:
        """Removes the rows that the last `idle` steps did not train, and all but the `keep` most recent.

        A row that was added or written since the last step counts as trained by the next.
        """
        with self._group.guard():
            if idle is None and keep is None:
                raise TypeError("evict() needs idle= or keep=")
            limits = [-1 if limit is None else size(limit) for limit in (idle, keep)]
        self._common.whole.evict(*limits)
        self._make_way()

    def _make_way(self) -> None:
        """Tables that fill the card have taken PyTorch's idle memory, which the next step needs."""
        if self.anchor.is_cuda:
            free, total = torch.cuda.mem_get_info(self.anchor.device)
            if free < total // _NEARLY_FULL:
                with contextlib.suppress(OutOfMemoryError):  # Shrinking can need memory itself.
                    self.shrink_to_fit()

    def shrink_to_fit(self) -> None:
        """Gives back the memory that the rows do not need. Captured graphs stay valid."""
        self._common.whole.shrink_to_fit()

    def _checked(self, table: int) -> int:
        if operator.index(table) not in self.features:
            raise ValueError(f"no feature has the table {table}")
        return int(table)

    def _keys(self, table: int, ids: Any) -> torch.Tensor:
        ids = torch.as_tensor(ids)
        if ids.dim() != 1 or (len(ids) and ids.dtype not in (torch.int64, torch.int32)):
            raise TypeError(
                f"the ids are {ids.dtype} {list(ids.shape)}, and not a list of integers"
            )
        ids = ids.long()
        return torch.stack([torch.full_like(ids, self._checked(table)), ids], 1)

    def frozen(self) -> torch.nn.Module:
        """A copy for serving, on the same device, with the answers that this gives in evaluation.

        It is made of PyTorch's own operations, so torch.export takes it, and the exported program
        runs without gpuvec.
        """
        keys, vectors = self._common.whole.sorted_rows("frozen()", Column.VECTORS, spare=2)
        options = (self.features, self.pooling, self.padding_id, self.anchor.dtype)
        return FrozenCollection(keys, vectors, *options).to(self._group.tables.device).eval()

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the rows, and the optimizer's state and settings, a part at a time.

        An earlier checkpoint in the folder is replaced whole or not at all.
        """
        optimizer = self._common.optimizer()
        checkpoint.save(self._group, Path(folder), optimizer.plain_settings if optimizer else None)

    def load(self, folder: str | os.PathLike[str], *, with_optimizer: bool = True) -> None:
        """Replaces the rows by those that save() wrote, once it has checked all the files.

        The optimizer gets the saved state and settings. If there is none yet, the state waits for
        one of its kind. Without `with_optimizer`, the state starts anew.
        """
        group, tables, optimizer = self._group, self._group.tables, self._common.optimizer()
        with checkpoint.opened(Path(folder), group, self.features) as saved:
            with_state = with_optimizer and saved.kind is not None
            with group.together(f"load(with_optimizer={with_optimizer})"):
                if with_state and optimizer:
                    optimizer.check_kind(saved.kind)
                elif with_state and tables.kind != saved.kind:
                    tables.set_optimizer(saved.kind)
                saved.reserve()
            with group.together("load()"):
                saved.load(with_state)
        self._common.has_loaded_state = with_state and not optimizer
        if with_state and optimizer and saved.settings:
            optimizer.plain_settings = saved.settings

    def _convert(self, conversion: _private.Conversion, as_usual: Callable[[Any], Any]) -> None:
        probe = conversion(torch.empty(1, dtype=self.anchor.dtype, device=self.anchor.device))
        _check_place(probe)
        tables, feature_tables = self._group.tables, self._feature_tables.to(probe.device)
        if probe.device != tables.device:
            tables = Tables(self.dim, probe.device, self.spill)
            self._group.settled().copy_to(tables)
        as_usual(conversion)
        self._group.tables, self._feature_tables = tables, feature_tables

    def __getstate__(self) -> dict[str, Any]:
        if isinstance(self._group, Group):
            raise TypeError(
                "an EmbeddingCollection with group= cannot be pickled or copied, since other ranks "
                "have some of its rows; use save() or frozen()"
            )
        opened = ("_common", "_feature_tables")
        state = {k: v for k, v in super().__getstate__().items() if k not in opened}
        return {**state, "rows": snapshot.rows_of(self._common.whole)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        snapshot.check_version(state["rows"]["version"])
        super().__setstate__({name: value for name, value in state.items() if name != "rows"})
        self._own(Whole(Alone()))
        self._open()
        snapshot.load_rows(self._group.tables, state["rows"])
        _watch_copies()

    def _save(self, tensors: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
        return snapshot.packed(snapshot.rows_of(self._common.whole), self._group)

    def _load(self, loading: _private.Loading, as_usual: Callable[[Any], Any]) -> None:
        group, prefix = self._group, loading.prefix
        saved = {k[len(prefix) :]: v for k, v in loading.tensors.items() if k.startswith(prefix)}
        own = {k: v for k, v in saved.items() if k.split(snapshot.OF_GROUP)[0] in snapshot.NAMES}
        strangers: list[str] = []
        as_usual(loading._replace(metadata={}, missing=[], unexpected=strangers))
        loading.unexpected.extend(name for name in strangers if name[len(prefix) :] not in own)
        try:
            rows = snapshot.unpacked(own, group)
            if lacking := [prefix + name for name in snapshot.NAMES if name not in rows]:
                loading.missing.extend(lacking)
                return
            snapshot.check_rows(group.settled(), rows, self.features)
            snapshot.load_rows(group.tables, snapshot.own_rows(rows, group))
        except ValueError as cause:
            loading.errors.append(f"cannot load {prefix}vectors: {cause}")
