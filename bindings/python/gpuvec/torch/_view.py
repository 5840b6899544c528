# SPDX-License-Identifier: MIT
"""A view of an array that autograd can trust."""

from __future__ import annotations

import torch

from .._core._array import Array, handle_of
from .._core._library import native


def view(array: Array, rows: int | None = None) -> torch.Tensor:
    """Like torch.from_dlpack(array.view(rows)), but autograd learns when the rows are replaced.

    If the array is truncated, filtered or erased after a computation has saved this tensor,
    backward() raises PyTorch's error for an in-place change, instead of giving a wrong gradient.
    Appending does not disturb it. torch.nn.Parameter(view) has the same guard, but
    `parameter.data = view` has not, as PyTorch hides all changes to `data` from autograd.
    """
    # Tensors made in inference mode have no version counter.
    with torch.inference_mode(False):
        # Zeroing no elements only advances the counter, which detach() shares and `data` keeps.
        counter = native.watch(handle_of(array), torch.empty(0, device="cpu").zero_).__self__
        tensor = counter.detach()
        tensor.data = torch.from_dlpack(array.view(rows))
    return tensor
