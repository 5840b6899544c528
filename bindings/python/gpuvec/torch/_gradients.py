# SPDX-License-Identifier: MIT
"""Keeps autograd right for a parameter whose rows change while graphs that use it are alive.

A graph ends in the parameter's accumulator, a node that has the parameter's shape for good. So each
change retires that node, and later graphs get a new one. What reaches a retired node is padded for
the rows that have come since, or is an error if rows have gone.
"""

from __future__ import annotations

import weakref
from typing import Any

import torch
from torch.autograd.graph import get_gradient_edge


class Numbering:
    """Lasts for as long as a module's rows keep their numbers."""

    ended = False


def resized(sparse: torch.Tensor, rows: int, mask: torch.Tensor | None = None) -> torch.Tensor:
    """A sparse tensor with more rows, or with those that a mask keeps."""
    indices, values = sparse._indices(), sparse._values()
    if mask is not None:
        kept = mask[indices[0]]
        indices, values = indices[:, kept], values[kept]
        indices[0] = mask.cumsum(0)[indices[0]] - 1
    return torch.sparse_coo_tensor(
        indices, values, (rows, *sparse.shape[1:]), check_invariants=False
    )


class _Retired:
    """The hook of a retired accumulator, which lives as long as the graphs that end there."""

    def __init__(self, parameter: torch.Tensor, numbering: Numbering) -> None:
        self._parameter, self._numbering = parameter, numbering

    def __call__(self, gradients: tuple[Any, ...]) -> tuple[None]:
        (gradient,), parameter = gradients, self._parameter
        if self._numbering.ended:
            raise RuntimeError("rows of a parameter were removed or loaded before this backward()")
        if gradient is not None:
            if gradient.is_sparse:
                gradient = resized(gradient, len(parameter))
            else:
                added = gradient.new_zeros(len(parameter) - len(gradient), *gradient.shape[1:])
                gradient = torch.cat([gradient, added])
            earlier = parameter.grad
            if earlier is not None:  # PyTorch adds a sparse tensor to a dense one, and not back
                gradient = gradient + earlier if earlier.is_sparse else earlier + gradient
            parameter.grad = gradient
        return (None,)


def _refuse_partial_gradient(parameter: torch.Tensor) -> None:
    """autograd.grad() would leave out the uses that end in a retired accumulator."""
    try:
        torch._C._will_engine_execute_node(get_gradient_edge(parameter).node)
    except RuntimeError:
        raise RuntimeError(
            "torch.autograd.grad() cannot follow a parameter that has grown while a graph of it is "
            "alive; use backward(), or drop the older graph"
        ) from None


def rebind(parameter: torch.Tensor, data: torch.Tensor, numbering: Numbering) -> None:
    """Gives a parameter or buffer other rows. `numbering` is that of the rows that it had."""
    # Whatever has saved the tensor itself would see another shape.
    torch.autograd.graph.increment_version(parameter)
    if not parameter.requires_grad:
        parameter.data = data
        return
    torch.clear_autocast_cache()  # It has a copy of the old rows.
    with torch.inference_mode(False), torch.enable_grad():
        hook = _Retired(parameter, numbering)
        node = get_gradient_edge(parameter).node
        if not node.metadata.setdefault("retired", False):
            node.register_prehook(hook)
            node.metadata["retired"] = True
        # PyTorch lets go of an accumulator only when the parameter's type changes.
        other = torch.float64 if data.dtype != torch.float64 else torch.float32
        parameter.data = data.new_empty(0, dtype=other)
        parameter.data = data
        alive = weakref.ref(hook)
        del hook, node
        if in_use := alive():
            weak = weakref.ref(parameter)
            guard = parameter.register_hook(lambda _: _refuse_partial_gradient(weak()))
            weakref.finalize(in_use, guard.remove)
