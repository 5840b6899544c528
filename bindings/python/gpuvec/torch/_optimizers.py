# SPDX-License-Identifier: MIT
"""Which optimizers have state that can follow a parameter's rows, and how a new row starts it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch import optim

# Each keeps single numbers, and tensors of the parameter's shape that have a number for each of its.
_ROW_BY_ROW = (
    optim.Adadelta,
    optim.Adagrad,
    optim.Adam,
    optim.Adamax,
    optim.AdamW,
    optim.NAdam,
    optim.RAdam,
    optim.RMSprop,
    optim.SGD,
    optim.SparseAdam,
)


def check(optimizer: Any) -> None:
    """Refuses one whose state cannot follow."""
    if not isinstance(optimizer, _ROW_BY_ROW):
        known = ", ".join(kind.__name__ for kind in _ROW_BY_ROW)
        raise TypeError(
            f"the state of {type(optimizer).__name__} cannot follow rows that come and go; that of "
            f"{known} and their subclasses can"
        )


def state_of(
    optimizer: Any, parameter: torch.Tensor
) -> Iterator[tuple[dict[str, Any], str, complex]]:
    """For each tensor of its state: the dict that it is in, its key, and what a new row holds."""
    groups = [g for g in optimizer.param_groups if any(p is parameter for p in g["params"])]
    state = optimizer.state.get(parameter, {}) if groups else {}
    for key, value in state.items():
        if isinstance(value, torch.Tensor) and value.dim():
            start = groups[0].get("initial_accumulator_value", 0) if key == "sum" else 0
            yield state, key, complex(start, start) if start and value.is_complex() else start


def follow(optimizer: Any, parameter: torch.Tensor) -> None:
    """Gives the parameter's state the device and dtype that the parameter now has."""
    state = optimizer.state.get(parameter, {})
    for key, value in state.items():
        if isinstance(value, torch.Tensor) and value.dim():
            state[key] = value.to(parameter)
    if state and any(g.get("fused") or g.get("capturable") for g in optimizer.param_groups):
        # These keep their counts of steps beside the parameter.
        state.update({k: v.to(parameter.device) for k, v in state.items() if torch.is_tensor(v)})
