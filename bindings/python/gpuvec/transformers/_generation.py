# SPDX-License-Identifier: MIT
"""What generate() calls in place of the compiled model, when the attention is "gpuvec"."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from transformers import Cache

from . import _private, _turns
from ._layers import Layer

_last_streams: dict[torch.device, torch.cuda.Stream] = {}  # of the latest step on each GPU


class Generation:
    """It lives as long as one call of generate()."""

    def __init__(self, model: Any, get_compiled: Callable[[], Any]) -> None:
        self.model, self.device = model, model.device
        with _turns.turn(self):  # or two threads would each make one
            self.compiled = get_compiled()

    def __call__(self, *given: Any, **inputs: Any) -> Any:
        if _sees_the_cache(inputs):
            return self.model(*given, **inputs)
        with _turns.turn(self):
            if self.device.type == "cuda":
                _private.let_this_thread_capture(self.device.index)
                _follow_the_last_step(self.device)
            # The next step of any thread overwrites the graph's outputs.
            return _copied(self.compiled(*given, **inputs))


def _sees_the_cache(inputs: dict[str, Any]) -> bool:
    """A chunk of a prompt does. Compiling it would give a graph for each layer and length."""
    firsts = [value.layers[0] for value in inputs.values() if isinstance(value, Cache) and value]
    return any(isinstance(layer, Layer) and layer.coming is None for layer in firsts)


def _follow_the_last_step(device: torch.device) -> None:
    """A turn only queues its step, and each thread may have a stream of its own."""
    stream = torch.cuda.current_stream(device)
    last = _last_streams.get(device, stream)
    if last != stream:
        stream.wait_stream(last)
    _last_streams[device] = stream


def _copied(output: Any) -> Any:
    if isinstance(output, torch.Tensor):
        return output.clone()
    if isinstance(output, tuple):
        return tuple(map(_copied, output))
    if isinstance(output, dict):
        for name, part in list(output.items()):
            output[name] = _copied(part)
    return output
