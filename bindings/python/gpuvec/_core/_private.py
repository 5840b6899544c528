# SPDX-License-Identifier: MIT
"""The private names of PyTorch's that the core uses. Each has a test in core/torch_cases.py."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def stream_finder(torch: Any) -> Callable[[int], int]:
    """Gives a GPU's current stream. torch.cuda.current_stream() takes longer than a small append."""
    finder: Callable[[int], int] = torch._C._cuda_getCurrentRawStream
    return finder


def map_location(torch: Any) -> Any:
    """That of this thread's torch.load(), which keeps it here for objects that are not storages."""
    return torch.serialization._serialization_tls.map_location
