# SPDX-License-Identifier: MIT
"""The tensors of a state_dict, for the rows and for the optimizer. Both are stored formats.

The keys are sorted, so that equal tables give equal tensors. One rank's tensors are packed in a tuple
under that rank's name. torch.distributed.checkpoint then keeps every rank's, and loads any size.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import torch

from ..._core._dictionary import Dictionary
from ..._core._library import size
from .group import Alone
from .tables import Column, Tables

VERSION = 1
NAMES = ("version", "keys", "vectors", "changed", "steps", "seed", "scale")
PART = "part_of_"


def rows_of(tables: Tables) -> dict[str, torch.Tensor]:
    keys, progress = tables.sorted_keys(), tables.progress
    return {
        "version": torch.tensor(VERSION, device="cpu"),
        "keys": keys,
        "vectors": tables.read(Column.VECTORS, keys),
        "changed": tables.read(Column.CHANGED, keys),
        "steps": torch.tensor(progress.steps, device="cpu"),
        "seed": torch.tensor((progress.seed + 2**63) % 2**64 - 2**63, device="cpu"),
        "scale": torch.tensor(progress.scale, dtype=torch.float64, device="cpu"),
    }


def state_of(tables: Tables) -> dict[str, Any]:
    """Before the first step all state is zero, so it is left out."""
    steps = tables.progress.optimizer_steps
    state = {"version": VERSION, "step": steps}
    if not steps or Column.STATE not in tables.columns(tables.kind):
        return state
    keys = tables.sorted_keys()
    return {**state, "keys": keys, "values": tables.read(Column.STATE, keys)}


def packed(state: dict[str, Any], group: Alone) -> dict[str, Any]:
    return {PART + group.label: tuple(state.items())} if group.label else state


def unpacked(saved: Mapping[str, Any], group: Alone) -> Mapping[str, Any]:
    """This rank's part, or what one process has saved."""
    parts = [name for name in saved if name.startswith(PART)]
    if parts and f"{PART}{group.label}" not in parts:
        raise ValueError(
            f"it is the {parts[0]}, and these tables are {group.label or 'those of one process'}; "
            "save() and load() work for any number of ranks"
        )
    return dict(saved[f"{PART}{group.label}"]) if parts else saved


def own_rows(state: Mapping[str, Any], group: Alone) -> Mapping[str, Any]:
    """Leaves out the rows that other ranks own."""
    if "keys" not in state or (mask := group.owns(state["keys"])) is None or mask.all():
        return state
    columns = {"keys", "vectors", "changed", "values"} & set(state)
    return {**state, **{name: state[name][mask] for name in columns}}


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
    if "keys" in state:
        others = _others(tables, state["keys"])
        tables.write(Column.STATE, state["keys"], state["values"])
        for part in tables.parts(Column.STATE, others):
            tables.write(Column.STATE, part, tables.empty(Column.STATE, len(part)).zero_())
    else:
        tables.set_optimizer(tables.kind)
    tables.progress = tables.progress._replace(optimizer_steps=int(state["step"]))
