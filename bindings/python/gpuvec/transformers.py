# SPDX-License-Identifier: MIT
"""A key-value cache for Hugging Face's transformers that grows without copying."""

from __future__ import annotations

import contextlib
import functools
import pickle
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from transformers.cache_utils import DynamicCache, DynamicLayer

from ._array import Array
from ._library import size
from .torch import view

__all__ = ["GrowingCache"]

# A cache has two arrays for each layer, and a process has addresses for only some hundreds as large
# as the card. So each gets this many, or _HEADROOM times its need, and moves if it outgrows them.
_ADDRESSES = 4 << 30
_HEADROOM = 16
_LEAST = 2 << 20  # a GPU maps no less
_AHEAD = 64  # a prompt gets room for this part more

_PICKLE_FORMAT = 1


class _Tokens:
    """The memory for one layer's keys or values, stored token by token so that it grows at the end.

    It does not know how many tokens are in use. All writes follow PyTorch's current stream.
    """

    def __init__(self, like: torch.Tensor, count: int, max_tokens: int | None) -> None:
        batch, heads, _, width = like.shape
        self.kind = (batch, heads, width, like.dtype, like.device)
        token_bytes = max(batch * heads * width * like.element_size(), 1)
        self.span = max_tokens or max(_ADDRESSES // token_bytes, _HEADROOM * count, 1)
        self.array = Array(like.dtype, self.kind[:3], device=like.device, max_rows=self.span)
        self.room = 0
        ahead = count + max(count // _AHEAD, 1)  # or the first new token would map again
        self.make_room(min(max(ahead, _LEAST // token_bytes), self.span))

    def make_room(self, length: int) -> None:
        if length > self.room:
            self.array.extend(max(length - len(self.array), 0))
            room = self.array.capacity
            # No more than exists, because torch.save() and deepcopy() copy a view's whole storage.
            self.whole = self.first(room)
            self.writable = self.whole.data  # autograd need not know of writes to new tokens
            self.room = room

    def first(self, length: int) -> torch.Tensor:
        """As [batch, head, token, dimension], which attention expects."""
        with torch.inference_mode(False):
            return view(self.array, length).permute(1, 2, 0, 3)

    def suits(self, states: torch.Tensor) -> bool:
        batch, heads, _, width = states.shape
        return (batch, heads, width, states.dtype, states.device) == self.kind

    def write(self, first: int, states: torch.Tensor) -> torch.Tensor:
        """Puts those at the tokens from `first` on, and returns all up to their end."""
        count = states.shape[2]
        self.make_room(first + count)
        self.writable.narrow(2, first, count).copy_(
            states.detach() if states.requires_grad else states
        )
        return self.whole.narrow(2, 0, first + count)


class _Side(NamedTuple):
    """One of a layer's two tensors. A change makes a new one, so a failure leaves the old whole."""

    max_tokens: int | None
    tokens: _Tokens | None = None
    # A view of the tokens in use, or an equal tensor through which gradients flow.
    states: torch.Tensor | None = None

    @property
    def length(self) -> int:
        return 0 if self.states is None else self.states.shape[2]

    def appended(self, states: torch.Tensor) -> _Side:
        limit, tokens, before = self
        recorded = states.requires_grad and torch.is_grad_enabled()
        if tokens is None or before is None or not before.shape[2]:
            return self.replaced(states if recorded else states.detach())
        length = before.shape[2]
        fits = tokens.suits(states) and length + states.shape[2] <= tokens.span
        # A parameter that was put here may have been changed since.
        if not fits or (before.requires_grad and before.is_leaf):
            # As in DynamicCache, this promotes the dtype, or fails.
            return self.replaced(torch.cat([before, states], dim=2))
        stored = tokens.write(length, states)
        if recorded or (before.requires_grad and torch.is_grad_enabled()):
            stored = torch.cat([before, states], dim=2)  # gradients must flow to earlier tokens
        return _Side(limit, tokens, stored)

    def replaced(self, states: torch.Tensor | None) -> _Side:
        # transformers writes an empty cache as torch.tensor([]).
        if states is None or states.shape == (0,):
            return _Side(self.max_tokens)
        tokens, length = self.tokens, states.shape[2]
        self.check_room(length)
        if tokens is None or not tokens.suits(states) or length > tokens.span:
            tokens = _Tokens(states, length, self.max_tokens)
        whole = tokens.whole
        own = (
            type(states) is torch.Tensor and states.untyped_storage().data_ptr() == whole.data_ptr()
        )
        # Tokens that autograd may have saved are about to be replaced, now or by later ones.
        if not (own and states.is_set_to(whole.narrow(2, 0, self.length))):
            torch.autograd.graph.increment_version(whole)
        if own and length <= self.length and states.is_set_to(whole.narrow(2, 0, length)):
            return _Side(self.max_tokens, tokens, states)
        stored = tokens.write(0, states.clone() if own else states)
        return _Side(self.max_tokens, tokens, states if states.requires_grad else stored)

    def check_room(self, length: int) -> None:
        if self.max_tokens and length > self.max_tokens:
            raise ValueError(f"{length} tokens pass max_tokens, which is {self.max_tokens}")

    def started(self) -> _Tokens:
        if self.tokens is None or not self.max_tokens:
            raise ValueError("this needs max_tokens, and a cache that has been through the model")
        return self.tokens

    def extended(self, count: int) -> _Side:
        tokens, length = self.started(), self.length + count
        self.check_room(length)
        tokens.make_room(length)
        return _Side(self.max_tokens, tokens, tokens.whole.narrow(2, 0, length))


class _Layer(DynamicLayer):
    """Setting `keys` or `values` stores them, so the inherited methods that rebind them work."""

    def __init__(self, max_tokens: int | None = None) -> None:
        self.sides = (_Side(max_tokens), _Side(max_tokens))
        # Within writing_at(): the positions, and keys and values that span max_tokens.
        self.target: tuple[torch.Tensor, ...] | None = None
        super().__init__()

    def __reduce__(self) -> tuple[Any, ...]:
        # Copies, as a view would take the spare capacity along.
        tensors = [None if s.states is None else s.states.detach().clone() for s in self.sides]
        return _Layer, (self.sides[0].max_tokens,), (_PICKLE_FORMAT, *tensors)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        if state[0] != _PICKLE_FORMAT:
            raise pickle.UnpicklingError(f"this gpuvec cannot load caches of format {state[0]}")
        if state[1] is not None:
            self.update(*state[1:])

    def __deepcopy__(self, memo: object) -> _Layer:
        copy = _Layer(self.sides[0].max_tokens)
        if self.keys is not None and self.values is not None:
            copy.update(self.keys.detach(), self.values.detach())
        return copy

    @property
    def keys(self) -> torch.Tensor | None:
        return self.sides[0].states

    @keys.setter
    def keys(self, states: torch.Tensor | None) -> None:
        self.sides = (self.sides[0].replaced(states), self.sides[1])

    @property
    def values(self) -> torch.Tensor | None:
        return self.sides[1].states

    @values.setter
    def values(self, states: torch.Tensor | None) -> None:
        self.sides = (self.sides[0], self.sides[1].replaced(states))

    def lazy_initialization(self, key_states: torch.Tensor, value_states: torch.Tensor) -> None:
        self.dtype, self.device = key_states.dtype, key_states.device
        self.is_initialized = True

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any
    ) -> tuple[Any, Any]:
        if self.target:
            positions, keys, values = self.target
            return keys.index_copy_(2, positions, key_states), values.index_copy_(
                2, positions, value_states
            )
        if not self.is_initialized:
            self.lazy_initialization(key_states, value_states)
        sides = self.sides[0].appended(key_states), self.sides[1].appended(value_states)
        self.sides = sides
        return sides[0].states, sides[1].states

    def get_seq_length(self) -> int:
        return self.sides[0].length

    def reset(self) -> None:
        # Some models take is_initialized to mean that the prompt has been seen.
        self.sides, self.is_initialized = (
            (self.sides[0]._replace(states=None), self.sides[1]._replace(states=None)),
            False,
        )


class GrowingCache(DynamicCache):
    """Takes the place of DynamicCache, which copies the whole cache for every new token.

        model.generate(tokens, past_key_values=GrowingCache(config=model.config))

    With a `config`, layers with a sliding window or another kind of state keep the class that
    transformers has for them. `max_tokens` is a limit that costs no memory. With it the addresses
    never change, as writing_at() needs.

    A layer's `keys` and `values` are views, so cropping or reordering also changes what older
    references to them show. reset() empties the cache, and keeps its memory.
    """

    def __init__(
        self, ddp_cache_data: Any = None, config: Any = None, *, max_tokens: int | None = None
    ) -> None:
        if max_tokens is not None and size(max_tokens) == 0:
            raise ValueError("max_tokens is 0; None stands for no limit")
        super().__init__(ddp_cache_data, config)
        for index, layer in enumerate(self.layers):
            if type(layer) is DynamicLayer:
                self.layers[index] = _Layer(max_tokens)
                if layer.is_initialized:
                    self.layers[index].update(layer.keys, layer.values)
        if not self.layers:
            self.layer_class_to_replicate = functools.partial(_Layer, max_tokens)

    @property
    def bytes_held(self) -> int:
        """With spare capacity. PyTorch's own statistics do not count it."""
        sides = [side for layer in self._own_layers() for side in layer.sides]
        return sum(side.tokens.array.bytes_held for side in sides if side.tokens)

    def extend(self, tokens: int) -> None:
        """Adds that many tokens without writing them. Call it before a replay writes them."""
        layers = self._own_layers()
        longer = [tuple(side.extended(size(tokens)) for side in layer.sides) for layer in layers]
        # In one step, which no signal can come between.
        list(map(setattr, layers, ["sides"] * len(layers), longer))

    @contextlib.contextmanager
    def writing_at(self, positions: torch.Tensor) -> Iterator[None]:
        """For capturing a step in a CUDA graph that stays valid while the cache grows.

        Within the block the model writes its tokens at `positions`, a tensor of indices on the
        GPU, and the cache does not grow. Attention gets keys and values that are max_tokens long,
        of which only the first get_seq_length() exist. So it must be a kernel that reads the
        length from the GPU's memory: masking the rest is not enough.
        """
        if not self.layers or not all(isinstance(layer, _Layer) for layer in self.layers):
            raise ValueError("this needs a cache that has been through a model of full attention")
        try:
            for layer in self.layers:
                started = [side.started() for side in layer.sides]
                layer.target = (positions, *(tokens.first(tokens.span) for tokens in started))
            yield
        finally:
            for layer in self.layers:
                layer.target = None

    def _own_layers(self) -> list[_Layer]:
        return [layer for layer in self.layers if isinstance(layer, _Layer)]
