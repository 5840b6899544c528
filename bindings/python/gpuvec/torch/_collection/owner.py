# SPDX-License-Identifier: MIT
"""What a collection has in common with its optimizer."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from .. import _private
from .tables import Tables


def _no_optimizer() -> None:
    """Stands in for a weak reference."""


@dataclasses.dataclass
class Common:
    tables: Tables  # They are replaced when the module moves to another device.
    optimizer: Callable[[], Any] = _no_optimizer
    has_loaded_state: bool = False  # that the next optimizer of its kind will keep


class Owner(_private.Module):
    """The base of EmbeddingCollection."""

    anchor: torch.nn.Parameter  # empty: see records.py
    features: tuple[int, ...]

    def _own(self, tables: Tables) -> None:
        self._common = Common(tables)

    @property
    def _tables(self) -> Tables:
        return self._common.tables


def common_of(owner: Owner) -> Common:
    return owner._common
