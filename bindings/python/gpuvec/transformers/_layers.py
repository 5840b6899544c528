# SPDX-License-Identifier: MIT
"""The layers of a GrowingCache."""

from __future__ import annotations

import pickle
from typing import Any

import torch
from transformers.cache_utils import DynamicLayer

from . import _private
from ._tokens import Side

_PICKLE_FORMAT = 1


class Contents:
    """All that a layer holds, so that one assignment changes it. A compiled step never looks in."""

    __slots__ = ("dropped", "keys", "length", "values")

    def __init__(self, keys: Side, values: Side, dropped: int = 0) -> None:
        self.keys, self.values = keys, values
        self.dropped = dropped  # the first tokens, which have left a sliding window
        # OPT's compiled step asks for this and does not use it. A sum there would tie it to one length.
        self.length = dropped + keys.length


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
            self._hold(self.contents.keys, self.contents.values, dropped)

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
        store = _store_outside_graphs if torch.compiler.is_dynamo_compiling() else _store
        return store(self, key_states, value_states)

    def extended(self, count: int) -> Contents:
        """The contents with that many tokens more, which have memory but are not written."""
        now = self.contents
        return Contents(now.keys.extended(count), now.values.extended(count), now.dropped)

    def get_seq_length(self) -> int:
        return self.contents.length

    def first_seen(self) -> int:
        """How many of the tokens that it holds are too old for the next pass to see."""
        return 0

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        first = self.first_seen()
        return self.contents.keys.length - first + query_length, self.contents.dropped + first

    def begin_pass(self, count: int) -> None:
        """Makes room for a pass of that many tokens, before its masks are made. It may repeat."""
        now, self.coming = self.contents, None
        if now.keys.length and not self.target:
            keys, values = now.keys.with_room(count), now.values.with_room(count)
            if keys is not now.keys or values is not now.values:
                self._hold(keys, values, now.dropped)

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
    now, first = layer.contents, layer.first_seen()
    targets: list[torch.Tensor] = []
    sources: list[torch.Tensor] = []
    new_keys = now.keys.appended(keys, targets, sources)
    new_values = now.values.appended(values, targets, sources)
    if targets:
        _private.copy_all(targets, sources)
    layer.contents = Contents(new_keys, new_values, now.dropped)
    both: Any = new_keys.states(), new_values.states()
    return (both[0][:, :, first:], both[1][:, :, first:]) if first else both


_store_outside_graphs = torch.compiler.disable(_store)


class SlidingLayer(Layer):
    """It shows a pass the tokens that DynamicCache would.

    It keeps up to two windows of them, and then moves the last window to the front.
    """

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

    def first_seen(self) -> int:
        return max(self.contents.keys.length - (self.sliding_window - 1), 0)

    def begin_pass(self, count: int) -> None:
        self._move_to_the_front()
        super().begin_pass(count)

    def _move_to_the_front(self) -> None:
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
