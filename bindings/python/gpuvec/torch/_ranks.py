# SPDX-License-Identifier: MIT
"""What a growing module must know of torch.distributed."""

from __future__ import annotations

import gc
from collections.abc import Iterable
from typing import NoReturn

import torch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from . import _private


def _started() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def rank_among_several() -> int | None:
    """This process's rank, or None if it is alone."""
    return distributed.get_rank() if _started() and distributed.get_world_size() > 1 else None


def wraps(wrapper: DistributedDataParallel | None, parameters: Iterable[torch.Tensor]) -> bool:
    """Whether the wrapper shares the gradient of any of those parameters."""
    shared = _private.wrapped_parameters(wrapper) if wrapper is not None else []
    return not set(map(id, shared)).isdisjoint(map(id, parameters))


def wrappers_of(parameters: list[torch.Tensor]) -> list[DistributedDataParallel]:
    """A module has no link to its wrappers, so this asks the garbage collector, which is slow."""
    if not _started():
        return []
    kinds = [DistributedDataParallel]
    for kind in kinds:
        kinds += kind.__subclasses__()
    found = [each for each in gc.get_referrers(*kinds) if type(each) in kinds]
    return [wrapper for wrapper in found if wraps(wrapper, parameters)]


def refuse_stale_wrapper(*_: object, **__: object) -> NoReturn:
    """For a wrapper that would wait for the old rows' gradients and not share the new."""
    raise RuntimeError(
        "the rows of a gpuvec.torch module have changed since DistributedDataParallel wrapped it; "
        "make the same change on every rank, or load the checkpoint, and then wrap the model again"
    )
