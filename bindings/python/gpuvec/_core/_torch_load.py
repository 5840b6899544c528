# SPDX-License-Identifier: MIT
"""Fits arrays and dictionaries into torch.load(), if the program has imported PyTorch."""

from __future__ import annotations

import sys
from typing import Any

from . import _private
from ._frameworks import CPU


def allow() -> None:
    """Lets torch.load() call the functions that our pickles name. By default it calls few others."""
    serialization, package = sys.modules.get("torch.serialization"), vars(sys.modules["gpuvec"])
    if serialization:
        serialization.add_safe_globals([package["_restore"], package["_restore_dictionary"]])


def mapped_device(saved: int) -> Any:
    """Where a torch.load() that is under way wants what was saved on that device, or None."""
    torch = sys.modules.get("torch")
    if not torch:
        return None
    mapping = _private.map_location(torch)
    name = "cpu" if saved == CPU else f"cuda:{max(saved, 0)}"
    if callable(mapping):
        return getattr(mapping(torch.UntypedStorage(0), name), "device", None)
    return mapping.get(name) if isinstance(mapping, dict) else mapping
