# SPDX-License-Identifier: MIT
"""The layers of a GrowingCache."""

from __future__ import annotations

import pickle
from typing import Any

import torch
from transformers.cache_utils import DynamicLayer

from ._tokens import Side

_PICKLE_FORMAT = 1


class Contents:
    """All that a layer holds, so that one assignment changes it. A compiled step never looks in."""

    __slots__ = ("dropped", "keys", "values")

    def __init__(self, keys: Side, values: Side, dropped: int = 0) -> None:
        self.keys, self.values = keys, values
        self.dropped = dropped  # the first tokens, which have left a sliding window


class Layer(DynamicLayer):
    """Setting `keys` or `values` stores them, so the inherited methods that rebind them work."""

    def __init__(self, max_tokens: int | None = None) -> None:
        self.contents = Contents(Side(max_tokens), Side(max_tokens))
        # If the next token is for the attention to store: the contents with it, and its form.
        self.coming: Contents | None = None
        self.expected: tuple[Any, ...] = ()
        # Within writing_at(): the positions, and keys and values that span max_tokens.
        self.target: tuple[torch.Tensor, ...] | None = None
        super().__init__()

    def __reduce__(self) -> tuple[Any, ...]:
        # Copies, as a view would take the spare capacity along.
        tensors = [None if t is None else t.detach().clone() for t in (self.keys, self.values)]
        return Layer, (self.contents.keys.max_tokens,), (_PICKLE_FORMAT, *tensors)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[0] != _PICKLE_FORMAT:
            raise pickle.UnpicklingError(f"this gpuvec cannot load caches of format {state[0]}")
        self.load(*state[1:])

    def __deepcopy__(self, memo: object) -> Layer:
        copy = Layer(self.contents.keys.max_tokens)
        copy.load(self.keys, self.values)
        return copy

    @property
    def keys(self) -> torch.Tensor | None:
        return self.contents.keys.states() if self.is_initialized else None

    @keys.setter
    def keys(self, states: torch.Tensor | None) -> None:
        now = self.contents
        self._hold(now.keys.replaced(states), now.values, now.dropped)

    @property
    def values(self) -> torch.Tensor | None:
        return self.contents.values.states() if self.is_initialized else None

    @values.setter
    def values(self, states: torch.Tensor | None) -> None:
        now = self.contents
        self._hold(now.keys, now.values.replaced(states), now.dropped)

    def load(self, keys: Any, values: Any, dropped: int = 0) -> None:
        """Fills a new layer with a copy of another's tensors, which may be None."""
        if keys is not None and values is not None:
            self.update(keys.detach(), values.detach())
            self.contents.dropped = dropped

    def lazy_initialization(self, key_states: torch.Tensor, value_states: torch.Tensor) -> None:
        self.dtype, self.device = key_states.dtype, key_states.device
        self.is_initialized = True

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Any, Any]:
        if self.coming is not None:
            return self._hand_over(key_states, value_states)
        if self.target:
            positions, keys, values = self.target
            keys.index_copy_(2, positions, key_states)
            return keys, values.index_copy_(2, positions, value_states)
        store = _store_outside_graphs if torch.compiler.is_compiling() else _store
        return store(self, key_states, value_states)

    def extended(self, count: int) -> Contents:
        """The contents with that many tokens more, which have memory but are not written."""
        now = self.contents
        return Contents(now.keys.extended(count), now.values.extended(count), now.dropped)

    def get_seq_length(self) -> int:
        return self.contents.dropped + self.contents.keys.length

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self.contents.keys.length + query_length, self.contents.dropped

    def begin_pass(self) -> None:
        """Comes before the masks of a pass through the model are made."""
        self.coming = None

    def reset(self) -> None:
        keys, values = (
            Side(s.max_tokens, s.tokens) for s in (self.contents.keys, self.contents.values)
        )
        # Some models take is_initialized to mean that the prompt has been seen.
        self.contents, self.coming, self.is_initialized = Contents(keys, values), None, False

    def _hold(self, keys: Side, values: Side, dropped: int) -> None:
        self.contents, self.coming = Contents(keys, values, dropped), None

    def _hand_over(self, key: torch.Tensor, value: torch.Tensor) -> tuple[Any, Any]:
        """This is all of the cache that a compiled step sees."""
        if (*key.shape, key.dtype, *value.shape, value.dtype) != self.expected:
            raise ValueError("the new token's shape or dtype is not that of the cached tokens")
        assert self.coming is not None
        self.contents, self.coming = self.coming, None
        # With an axis more, no other attention can mistake one token for the whole cache.
        return key[None], value[None]


def _store(layer: Layer, keys: torch.Tensor, values: torch.Tensor) -> tuple[Any, Any]:
    if not layer.is_initialized:
        layer.lazy_initialization(keys, values)
    now = layer.contents
    targets: list[torch.Tensor] = []
    sources: list[torch.Tensor] = []
    new_keys = now.keys.appended(keys, targets, sources)
    new_values = now.values.appended(values, targets, sources)
    if targets:
        torch._foreach_copy_(targets, sources)  # one launch for both
    layer.contents = Contents(new_keys, new_values, now.dropped)
    return new_keys.states(), new_values.states()


_store_outside_graphs = torch.compiler.disable(_store)


class SlidingLayer(Layer):
    """It holds up to two windows of tokens, and then moves the last one to the front."""

    is_sliding = True

    def __init__(self, sliding_window: int) -> None:
        super().__init__()
        self.sliding_window = sliding_window

    def __reduce__(self) -> tuple[Any, ...]:
        state = (*super().__reduce__()[2], self.contents.dropped)
        return SlidingLayer, (self.sliding_window,), state

    def __deepcopy__(self, memo: object) -> SlidingLayer:
        copy = SlidingLayer(self.sliding_window)
        copy.load(self.keys, self.values, self.contents.dropped)
        return copy

    def get_max_length(self) -> int:
        return self.sliding_window

    def begin_pass(self) -> None:
        super().begin_pass()
        now, window = self.contents, self.sliding_window
        first = now.keys.length - window
        if first < window or now.keys.recorded is not None or now.values.recorded is not None:
            return
        # The window's own tokens stay where they are until the contents change, in one step.
        for side in (now.keys, now.values):
            assert side.tokens is not None
            torch.autograd.graph.increment_version(side.tokens.whole)
            side.tokens.write(0, side.tokens.whole.narrow(2, first, window))
        moved = [side._replace(length=window) for side in (now.keys, now.values)]
        self._hold(moved[0], moved[1], now.dropped + first)

    def crop(self, tokens: int) -> None:
        now = self.contents
        removed = -tokens if tokens <= 0 else self.get_seq_length() - tokens
        if now.dropped and now.keys.length - removed < self.sliding_window - 1:
            raise ValueError(f"cannot crop {removed} tokens, as those before have left the window")
        super().crop(tokens)
