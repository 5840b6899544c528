# SPDX-License-Identifier: MIT
"""On the meta device, a growing module's tensors stand for any number of rows.

Loaders such as transformers' from_pretrained() build a model there, and then take only those
tensors from a checkpoint whose shapes are equal to the model's.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.nn import Parameter


class _AnyCount(int):
    __hash__ = int.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, int)


def _shape(tensor: torch.Tensor) -> Any:
    rows, *rest = tensor.size()
    return torch.Size([_AnyCount(rows) if tensor.is_meta else rows, *rest])


class _UnsizedParameter(Parameter):
    shape = property(_shape)


class _UnsizedTensor(torch.Tensor):
    __torch_function__ = Parameter.__torch_function__  # so that results are plain tensors
    shape = property(_shape)

    def __deepcopy__(self, memo: object) -> torch.Tensor:
        return unsized(self.clone())


def unsized(tensor: torch.Tensor) -> torch.Tensor:
    """If it is on the meta device, its shape is from now on equal to that of any number of rows."""
    if tensor.is_meta and type(tensor) in (Parameter, torch.Tensor):
        tensor.__class__ = _UnsizedParameter if isinstance(tensor, Parameter) else _UnsizedTensor
    return tensor
