# SPDX-License-Identifier: MIT
"""The tensors of a state_dict, for the rows and for the optimizer. Both are stored formats.

They have the rows of all ranks, so any one rank's is enough to resume from. The keys are sorted, so
that equal tables give equal tensors.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import torch

from ..._core._dictionary import Dictionary
from ..._core._library import size
from .. import _private
from .group import Alone, Group
from .tables import Column, Tables
from .whole import Whole

VERSION = 1
NAMES = ("version", "keys", "vectors", "changed", "steps", "seed", "scale")
OF_GROUP = "_of_group_"
_COLUMNS = ("keys", "vectors", "changed", "values")  # They have an entry for each row.


def rows_of(whole: Whole) -> dict[str, torch.Tensor]:
    keys, vectors, changed = whole.sorted_rows("state_dict()", Column.VECTORS, Column.CHANGED)
    progress = whole.group.tables.progress
    return {
        "version": torch.tensor(VERSION, device="cpu"),
        "keys": keys,
        "vectors": vectors,
        "changed": changed,
        "steps": torch.tensor(progress.steps, device="cpu"),
        "seed": torch.tensor((progress.seed + 2**63) % 2**64 - 2**63, device="cpu"),
        "scale": torch.tensor(progress.scale, dtype=torch.float64, device="cpu"),
    }


def state_of(whole: Whole) -> dict[str, Any]:
    """Before the first step all state is zero, so it lists no row."""
    tables = whole.group.settled()
    state = {"version": VERSION, "step": tables.progress.optimizer_steps}
    if Column.STATE not in tables.columns(tables.kind):
        return state
    if state["step"]:
        keys, values = whole.sorted_rows("the optimizer's state_dict()", Column.STATE)
    else:
        keys = torch.empty(0, 2, dtype=torch.int64, device="cpu")
        values = tables.empty(Column.STATE, 0)
    return {**state, "keys": keys, "values": values}


def _suffix(group: Alone) -> str:
    """Keeps the groups of one job apart, since a checkpoint takes equal names for equal tensors."""
    return f"{OF_GROUP}{group.members[0]}" if group.members else ""


def packed(state: dict[str, Any], group: Alone) -> dict[str, Any]:
    if not isinstance(group, Group):
        return state
    return {
        name + _suffix(group): value.as_subclass(_private.AnySize) if name in _COLUMNS else value
        for name, value in state.items()
    }


def unpacked(saved: Mapping[str, Any], group: Alone) -> Mapping[str, Any]:
    """This group's tensors, or those of a whole job."""
    suffix, marked = _suffix(group), [name for name in saved if OF_GROUP in name]
    own = {name.removesuffix(suffix): saved[name] for name in marked if name.endswith(suffix)}
    if marked and not (suffix and own):
        raise ValueError(
            f"{marked[0]} belongs to another group of ranks; save() and load() can move tables "
            "between groups"
        )
    return own or saved


def own_rows(state: Mapping[str, Any], group: Alone) -> Mapping[str, Any]:
    """Leaves out the rows that other ranks own."""
    if "keys" not in state or (mask := group.owns(state["keys"])) is None or mask.all():
        return state
    return {name: value[mask] if name in _COLUMNS else value for name, value in state.items()}


def check_version(version: Any) -> None:
    if version is None or int(version) != VERSION:
        raise ValueError(
            f"the saved tables have the version {version}, and this gpuvec reads {VERSION}"
        )


def check_keys(keys: torch.Tensor, features: Collection[int]) -> None:
    if keys.dtype != torch.int64 or keys.shape[1:] != (2,):
        raise ValueError(f"the keys are {keys.dtype} {tuple(keys.shape)}, and not pairs of int64")
    if strangers := set(keys[:, 0].unique().tolist()) - set(features):
        raise ValueError(f"there are rows of table {min(strangers)}, which no feature has")


def _check_values(tables: Tables, column: Column, values: torch.Tensor, count: int) -> None:
    model = tables.empty(column, 0)
    shape = (count, *model.shape[1:])
    if values.shape != shape or values.is_floating_point() != model.is_floating_point():
        raise ValueError(
            f"the {column.name.lower()} should be {model.dtype} {shape}, and not {values.dtype} "
            f"{tuple(values.shape)}"
        )


def check_rows(tables: Tables, rows: Mapping[str, torch.Tensor], features: Collection[int]) -> None:
    check_version(rows["version"])
    check_keys(rows["keys"], features)
    _check_values(tables, Column.VECTORS, rows["vectors"], len(rows["keys"]))
    _check_values(tables, Column.CHANGED, rows["changed"], len(rows["keys"]))


def check_state(tables: Tables, state: Mapping[str, Any], features: Collection[int]) -> None:
    check_version(state.get("version"))
    size(state["step"])
    if "keys" in state:
        check_keys(state["keys"], features)
        _check_values(tables, Column.STATE, state["values"], len(state["keys"]))
    elif state["step"] and Column.STATE in tables.columns(tables.kind):
        raise ValueError("the saved optimizer has taken steps, but its state is missing")


def _others(tables: Tables, keys: torch.Tensor) -> torch.Tensor:
    """The keys that the tables have beside those, which must all differ."""
    known = Dictionary(torch.int64, (2,), device="cpu")
    known.insert(keys.cpu())
    if len(known) != len(keys):
        raise ValueError("the saved tables have a key twice")
    present = tables.keys()
    return present[known.find(present) < 0]


def load_rows(tables: Tables, rows: Mapping[str, torch.Tensor]) -> None:
    """A row that is both here and there keeps its optimizer's state, as a parameter does."""
    keys = rows["keys"]
    others = _others(tables, keys)
    progress = tables.progress._replace(
        seed=int(rows["seed"]) % 2**64, scale=float(rows["scale"]), steps=int(rows["steps"])
    ).checked()
    tables.reserve(len(keys))  # so a full card is found out before anything has changed
    tables.remove(others)
    tables.write(Column.VECTORS, keys, rows["vectors"])
    tables.write(Column.CHANGED, keys, rows["changed"])
    tables.progress = progress


def load_state(tables: Tables, state: Mapping[str, Any]) -> None:
    if len(state.get("keys", ())):
        others = _others(tables, state["keys"])
        tables.write(Column.STATE, state["keys"], state["values"])
        for part in tables.parts(Column.STATE, others):
            tables.write(Column.STATE, part, tables.empty(Column.STATE, len(part)).zero_())
    else:
        tables.set_optimizer(tables.kind)
    tables.progress = tables.progress._replace(optimizer_steps=int(state["step"]))
