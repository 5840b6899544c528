# SPDX-License-Identifier: MIT
"""Fits arrays into PyTorch's ways of saving and sending, without importing PyTorch."""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any

from ._frameworks import CPU


def introduce_to_torch(torch: Any, restorers: tuple[Any, ...]) -> None:
    """Lets torch.load() restore arrays, and has torch.multiprocessing say why it refuses a view."""
    getattr(torch.serialization, "add_safe_globals", list)([*restorers])  # since PyTorch 2.4

    def reduce(tensor: Any) -> Any:
        try:
            return torch.multiprocessing.reductions.reduce_tensor(tensor)
        except RuntimeError as error:
            if not tensor.is_cuda or tensor.untyped_storage().resizable():
                raise
            raise RuntimeError(
                "PyTorch cannot send GPU memory that is not its own, such as a view of a "
                "gpuvec.Array; send a clone(), or use shared= and gpuvec.attach()"
            ) from error

    importlib.import_module("multiprocessing.reduction").register(torch.Tensor, reduce)


def mapped_location(saved: int) -> Any:
    """Where a torch.load() under way wants what was saved on that device, or None.

    PyTorch tells only its own storages, so this reads the call's `map_location` from its frame.
    """
    torch = sys.modules.get("torch")
    if not torch:
        return None
    frame = inspect.currentframe()  # The loop leaves it, or it would keep itself alive.
    while frame and frame.f_code is not inspect.unwrap(torch.load).__code__:
        frame = frame.f_back
    mapping = frame.f_locals["map_location"] if frame else None
    name = "cpu" if saved == CPU else f"cuda:{max(saved, 0)}"
    if callable(mapping):
        return getattr(mapping(torch.UntypedStorage(0), name), "device", None)
    return mapping.get(name) if isinstance(mapping, dict) else mapping


class _AfterTorch:
    """A finder that finds nothing of its own, and has a function called when PyTorch is loaded."""

    def __init__(self, function: Callable[[Any], None]) -> None:
        self._function = function

    def find_spec(self, name: str, *arguments: Any) -> Any:
        if name != "torch":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (finder.find_spec(name, *arguments) for finder in later)), None)
        loader: Any = spec and spec.loader
        if loader:
            load = loader.exec_module

            def load_and_call(module: Any) -> None:
                load(module)
                if module.__name__ == "torch":
                    self._function(module)

            loader.exec_module = load_and_call
        return spec


def when_torch_is_loaded(function: Callable[[Any], None]) -> None:
    """Calls it with PyTorch, now or once the program imports that."""
    if "torch" in sys.modules:
        function(sys.modules["torch"])
    else:
        sys.meta_path.insert(0, _AfterTorch(function))
