# SPDX-License-Identifier: MIT
"""The memory of one layer's keys, or of its values, in a key-value cache."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from .._core._array import Array
from .._core._errors import OutOfMemoryError
from ..torch import view
from . import _turns

# A cache has two arrays for each layer, and a server has many caches, so an array cannot take
# addresses for the whole card. It takes this many, or HEADROOM times its first need, and its tokens
# move to a new array if they outgrow them.
ADDRESSES = 4 << 30
HEADROOM = 16
# The same where addresses are scarce: on a device that has not _PLENTY, or when they have run out.
_FEW_ADDRESSES, _LITTLE_HEADROOM = 32 << 20, 2
_PLENTY = 1 << 40

_PIECE = 2 << 20  # a GPU maps multiples of this
# A cache may fill most of a card, so it grows by less than an Array does. Its spare room is its
# length divided by one of these.
_AHEAD_OF_A_PROMPT, _AHEAD = 64, 10


class Kind(NamedTuple):
    """What the tokens of one array have in common."""

    batch: int
    heads: int
    width: int
    dtype: torch.dtype
    device: torch.device


@functools.cache
def _has_plenty_of_addresses(device: torch.device) -> bool:
    """Without asking first, the first layers would take all, and leave none even for PyTorch."""
    try:
        Array("uint8", device=device, max_rows=_PLENTY)
    except OutOfMemoryError:
        return False
    return True


class Tokens:
    """An array that is stored token by token, so that it grows at the end.

    It does not know how many tokens are in use. All writes follow PyTorch's current stream.
    """

    def __init__(self, like: torch.Tensor, count: int, max_tokens: int | None) -> None:
        batch, heads, _, width = like.shape
        self.kind = Kind(batch, heads, width, like.dtype, like.device)
        self.token_form = (batch, heads, 1, width, like.dtype)
        self.token_bytes = max(batch * heads * width * like.element_size(), 1)
        if max_tokens:
            self._take_addresses(max_tokens)
        else:
            self._take_addresses_beyond(count)
        self.room = 0
        self.make_room(max(count, 1), _AHEAD_OF_A_PROMPT)
        self.address = self.whole.data_ptr()

    def __del__(self, ending: Callable[[], bool] = sys.is_finalizing) -> None:
        if not ending():  # by then the modules may be gone
            _turns.drop(vars(self))

    def _take_addresses(self, span: int) -> None:
        batch, heads, width, dtype, device = self.kind
        self.array = Array(dtype, (batch, heads, width), device=device, max_rows=span)
        self.span = span

    def _take_addresses_beyond(self, count: int) -> None:
        if _has_plenty_of_addresses(self.kind.device):
            with contextlib.suppress(OutOfMemoryError):
                self._take_addresses(max(ADDRESSES // self.token_bytes, HEADROOM * count, 1))
                return
        self._take_addresses(max(_FEW_ADDRESSES // self.token_bytes, _LITTLE_HEADROOM * count, 1))

    def make_room(self, length: int, ahead: int = _AHEAD) -> None:
        """For that many tokens, within the span."""
        if length > self.room:
            pieces = -(-(length + length // ahead) * self.token_bytes // _PIECE)
            room = min(pieces * _PIECE // self.token_bytes, self.span)
            self.array.reserve(room)
            vars(self).pop("whole", None)
            vars(self).pop("writable", None)
            self.room = room

    @functools.cached_property
    def whole(self) -> torch.Tensor:
        """No more than exists, because torch.save() and deepcopy() copy a view's whole storage."""
        return self.first(self.room)

    @functools.cached_property
    def writable(self) -> torch.Tensor:
        """The same, as autograd need not know of writes to new tokens."""
        with torch.inference_mode(False):
            return self.whole.data

    def first(self, length: int) -> torch.Tensor:
        """As [batch, head, token, dimension], which attention expects."""
        with torch.inference_mode(False):
            return view(self.array, length).permute(1, 2, 0, 3)

    def suits(self, states: torch.Tensor) -> bool:
        """Whether those are tokens of this kind."""
        batch, heads, _, width = states.shape
        return (batch, heads, width, states.dtype, states.device) == self.kind

    def write(self, first: int, states: torch.Tensor) -> None:
        """Puts those at the tokens from `first` on."""
        count = states.shape[2]
        self.make_room(first + count)
        self.writable.narrow(2, first, count).copy_(states.detach())


class Side(NamedTuple):
    """One of a layer's two tensors. A change makes a new one, so a failure leaves the old whole."""

    max_tokens: int | None
    tokens: Tokens | None = None
    length: int = 0
    recorded: torch.Tensor | None = None  # equal to the tokens in use, if gradients flow through it

    def states(self) -> torch.Tensor | None:
        """The tokens in use."""
        if self.recorded is not None or self.tokens is None:
            return self.recorded
        return self.tokens.whole.narrow(2, 0, self.length)

    def appended(self, states: torch.Tensor, targets: list[Any], sources: list[Any]) -> Side:
        """With those behind its own, once the caller has made the copies that this may list."""
        limit, tokens, length, recorded = self
        records = (states.requires_grad or recorded is not None) and torch.is_grad_enabled()
        if tokens is None or not length:
            return self.replaced(states if records else states.detach())
        count = states.shape[2]
        # A parameter that was put here may have been changed since.
        stale = recorded is not None and recorded.is_leaf
        if stale or length + count > tokens.span or not tokens.suits(states):
            # As in DynamicCache, this promotes the dtype, or fails.
            return self.replaced(torch.cat([self.states(), states], dim=2))
        tokens.make_room(length + count)
        targets.append(tokens.writable.narrow(2, length, count))
        sources.append(states.detach() if states.requires_grad else states)
        recorded = torch.cat([self.states(), states], dim=2) if records else None
        return Side(limit, tokens, length + count, recorded)

    def replaced(self, states: torch.Tensor | None) -> Side:
        """With those in place of its own."""
        # transformers writes an empty cache as torch.tensor([]).
        if states is None or states.shape == (0,):
            return Side(self.max_tokens)
        tokens, length = self.tokens, states.shape[2]
        self._check_room(length)
        if tokens is None or not tokens.suits(states) or length > tokens.span:
            tokens = Tokens(states, length, self.max_tokens)
        whole = tokens.whole
        own = type(states) is torch.Tensor and states.untyped_storage().data_ptr() == tokens.address
        prefix = own and length <= self.length and states.data_ptr() == tokens.address
        prefix = prefix and states.stride() == whole.stride()
        # Tokens that autograd may have saved are about to be replaced, now or by later ones.
        if not (prefix and length == self.length):
            torch.autograd.graph.increment_version(whole)
        if not prefix:
            tokens.write(0, states.clone() if own else states)
        return Side(self.max_tokens, tokens, length, states if states.requires_grad else None)

    def with_room(self, count: int) -> Side:
        """The same tokens, with memory for that many more."""
        limit, tokens, length, recorded = self
        if tokens is None or length + count <= tokens.room:
            return self
        if length + count > tokens.span:
            self._check_room(length + count)
            earlier = tokens.whole.narrow(2, 0, length)
            tokens = Tokens(earlier, length + count, limit)
            tokens.write(0, earlier)
        tokens.make_room(length + count)
        return Side(limit, tokens, length, recorded)

    def extended(self, count: int) -> Side:
        """With that many tokens more, which are not written."""
        limit, tokens, length, _ = self.with_room(count)
        return Side(limit, tokens, length + count)

    def _check_room(self, length: int) -> None:
        if self.max_tokens and length > self.max_tokens:
            raise ValueError(f"{length} tokens pass max_tokens, which is {self.max_tokens}")
