# SPDX-License-Identifier: MIT
"""A collection's optimizer. The state is in the tables, so it follows every row."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import torch

from .. import _private
from . import snapshot
from .group import Alone
from .owner import Owner, common_of
from .records import Records
from .whole import Whole

# The defaults of PyTorch's SGD, Adagrad and SparseAdam, and of FBGEMM.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "sgd": {"lr": 1e-3},
    "adagrad": {"lr": 1e-2, "lr_decay": 0.0, "initial_accumulator_value": 0.0, "eps": 1e-10},
    "rowwise_adagrad": {"lr": 1e-2, "eps": 1e-8},
    "adam": {"lr": 1e-3, "betas": (0.9, 0.999), "eps": 1e-8},
}


def settings_for(kind: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Checks the program's settings, and adds the defaults."""
    if kind not in _DEFAULTS:
        raise ValueError(f"the kinds of optimizer are {list(_DEFAULTS)}, and not {kind!r}")
    settings: dict[str, Any] = {**_DEFAULTS[kind], "max_norm": None}
    if unknown := set(given) - set(settings):
        raise TypeError(f"{kind} takes {list(settings)}, and not {sorted(unknown)}")
    settings.update(given)
    for name, value in settings.items():
        if name == "betas":
            sound = len(value) == 2 and all(0 <= beta < 1 for beta in value)
        else:
            sound = value is None or value > 0 if name == "max_norm" else 0 <= value < math.inf
        if not sound:
            raise ValueError(f"{name} cannot be {value}")
    return {"kind": kind, **settings}


def check_saved_settings(kind: Any, saved: Mapping[str, Any]) -> None:
    """They may have more names, which a scheduler has added."""
    own = settings_for(kind, {})
    settings_for(kind, {name: saved[name] for name in own if name != "kind" and name in saved})


class EmbeddingOptimizer(_private.UnscalingOptimizer):
    """Made by EmbeddingCollection.optimizer(). A step uses up the gradients that it applies."""

    records: Records

    def __init__(self, collection: Owner, settings: dict[str, Any]) -> None:
        super().__init__([collection.anchor], settings)
        self.collection = collection

    def take_over(self, keeps_state: bool) -> None:
        """Becomes the collection's one optimizer."""
        common, kind = common_of(self.collection), self.defaults["kind"]
        if not keeps_state or self._group.tables.kind != kind:
            self._group.tables.set_optimizer(kind)
        if earlier := common.optimizer():
            earlier.records.clear()
            earlier.records.close()
        self.records = Records(self.collection.anchor)
        common.optimizer, common.has_loaded_state = weakref.ref(self), False

    @property
    def _group(self) -> Alone:
        return common_of(self.collection).whole.group

    def __getstate__(self) -> dict[str, Any]:
        rows = self._rows(Whole(self._group))  # With a group, the collection will refuse.
        return {**super().__getstate__(), "collection": self.collection, "rows": rows}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        rows = state.pop("rows", None)
        super().__setstate__(state)
        if rows is not None:  # load_state_dict() comes here too
            self.take_over(keeps_state=False)
            snapshot.load_state(self._group.tables, rows)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if self.param_groups:
            raise ValueError("this optimizer trains its tables alone; use another for parameters")
        super().add_param_group(param_group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradients that have been recorded since the last step."""
        self._check_current()
        self.records.clear()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Applies all that was recorded. Without any such gradient it does nothing."""
        self._check_current()
        if hasattr(self, "found_inf"):
            del self.found_inf, self.grad_scale  # type: ignore[attr-defined]
            raise RuntimeError(
                "an EmbeddingCollection does not work with GradScaler, which cannot see its "
                "gradients; use autocast with bfloat16, which needs no scaling"
            )
        with torch.enable_grad():
            loss = closure() if closure else None
        common_of(self.collection).whole.step(self.records.gradients(), self.param_groups[0])
        self.records.clear()
        return loss

    def state_dict(self) -> dict[str, Any]:
        """With a copy of every row's state, by its key, in the host's memory."""
        rows = snapshot.packed(self._rows(common_of(self.collection).whole), self._group)
        return {**super().state_dict(), "state": {0: rows}}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """It may come before the model's or after. A key that has no row yet gets one."""
        self._check_current()
        groups = state_dict["param_groups"]
        self.check_kind(groups[0].get("kind") if len(groups) == 1 else None)
        group, tables = self._group, self._group.settled()
        # torch.distributed.checkpoint puts what it loads under "0", or under the anchor's name.
        saved = {
            name: value for part in state_dict["state"].values() for name, value in part.items()
        }
        rows = snapshot.unpacked(saved, group)
        snapshot.check_state(tables, rows, self.collection.features)
        snapshot.load_state(tables, snapshot.own_rows(rows, group))
        rate = self.param_groups[0]["lr"]
        super().load_state_dict({**state_dict, "state": {}})
        self._keep_tensor(rate)

    def check_kind(self, kind: str | None) -> None:
        """Refuses the saved state of another kind of optimizer."""
        if kind != self.defaults["kind"]:
            raise ValueError(
                f"the saved optimizer is {kind or 'not that of an EmbeddingCollection'}, and this "
                f"one is {self.defaults['kind']}"
            )

    @property
    def plain_settings(self) -> dict[str, Any]:
        """Those that JSON can hold, with what a scheduler has added."""
        group = self.param_groups[0]
        plain = {k: v.item() if hasattr(v, "item") else v for k, v in group.items()}
        plain = {k: v for k, v in plain.items() if isinstance(v, (int, float, str, type(None)))}
        return plain | ({"betas": [*map(float, group["betas"])]} if "betas" in group else {})

    @plain_settings.setter
    def plain_settings(self, settings: Mapping[str, Any]) -> None:
        group, rate = self.param_groups[0], self.param_groups[0]["lr"]
        group.update({k: tuple(v) if k == "betas" else v for k, v in settings.items()})
        self._keep_tensor(rate)

    def _keep_tensor(self, rate: Any) -> None:
        """A captured graph reads the rate from the tensor that it had before."""
        if isinstance(rate, torch.Tensor):
            self.param_groups[0]["lr"] = rate.fill_(float(self.param_groups[0]["lr"]))

    def _rows(self, whole: Whole) -> dict[str, Any]:
        self._check_current()
        return snapshot.state_of(whole)

    def _check_current(self) -> None:
        if common_of(self.collection).optimizer() is not self:
            raise RuntimeError(
                "these tables have got a newer optimizer, and they have only one at a time"
            )
