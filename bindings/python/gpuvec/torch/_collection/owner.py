# SPDX-License-Identifier: MIT
"""What a collection has in common with its optimizer."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

from .. import _private
from .group import Alone
from .whole import Whole


def _no_optimizer() -> None:
    """Stands in for a weak reference."""


@dataclasses.dataclass
class Common:
    whole: Whole
    optimizer: Callable[[], Any] = _no_optimizer
    has_loaded_state: bool = False  # that the next optimizer of its kind will keep


class Owner(_private.Module):
    """The base of EmbeddingCollection."""

    anchor: torch.nn.Parameter  # empty: see records.py
    features: tuple[int, ...]

    def _own(self, whole: Whole) -> None:
        self._common = Common(whole)

    @property
    def _group(self) -> Alone:
        return self._common.whole.group


def common_of(owner: Owner) -> Common:
    return owner._common
