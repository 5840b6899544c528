# SPDX-License-Identifier: MIT
"""Scratch tensors over memory that grows in place, so that CUDA graphs may keep their addresses."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from .._core._array import Array, handle_of
from .._core._frameworks import CPU
from .._core._library import native, size
from ._view import view

_ALIGNMENT = 256  # bytes, as cudaMalloc() gives and cuBLAS asks for


class Workspace:
    """Scratch memory that grows when it must, also while a CUDA graph is being captured.

        workspace = gpuvec.torch.Workspace("cuda")
        with torch.cuda.graph(graph):
            scores = workspace.empty((batch, length), torch.float32)

    Its address never changes, so earlier graphs stay valid as it grows. Every call hands out the
    same memory again, so use one call's tensors at a time. Keep the workspace, or one of its
    tensors, for as long as a graph that uses it may be replayed.
    """

    def __init__(self, device: Any) -> None:
        self._array = Array("uint8", device=device)
        self._bytes = torch.empty(0, dtype=torch.uint8, device=self.device)

    def __repr__(self) -> str:
        return f"<gpuvec.torch.Workspace of {self.bytes_held} bytes on {self.device}>"

    def __reduce__(self) -> tuple[Any, ...]:
        # Its contents are worth nothing, so a copy starts empty.
        return type(self), (str(self.device),)

    @property
    def device(self) -> torch.device:
        """That of its tensors."""
        index = self._array.device
        return torch.device("cpu") if index == CPU else torch.device("cuda", index)

    @property
    def bytes_held(self) -> int:
        """The largest request so far, rounded up to a GPU's 2 MiB or the CPU's page."""
        return self._array.bytes_held

    def empty(self, shape: int | Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        """A tensor at the start of the memory. Its values are whatever lies there."""
        return self.split([(shape, dtype)])[0]

    @torch.compiler.disable
    def split(self, parts: Iterable[tuple[int | Sequence[int], torch.dtype]]) -> list[torch.Tensor]:
        """A tensor for each (shape, dtype). They do not overlap, and are aligned to 256 bytes."""
        places, end = [], 0
        for shape, dtype in parts:
            if not isinstance(dtype, torch.dtype):
                raise TypeError(f"{dtype!r} is not a dtype of PyTorch")
            sizes = tuple(map(size, shape if isinstance(shape, Iterable) else [shape]))
            start = end + -end % _ALIGNMENT
            end = start + math.prod(sizes) * dtype.itemsize
            places.append((slice(start, end), dtype, sizes))
        memory = self._bytes
        if end > len(memory):
            native.grow_exactly(handle_of(self._array), size(end))
            # All views of an array share a version counter, so autograd notices any overwriting.
            memory = self._bytes = view(self._array)
        return [memory[span].view(dtype).view(sizes).detach() for span, dtype, sizes in places]
