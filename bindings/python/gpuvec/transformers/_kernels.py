# SPDX-License-Identifier: MIT
"""Attention for one new token of each sequence, over a cache that only a row of numbers describes.

The row, in the device's memory, holds:

    0, 1  the addresses of the keys and the values, each as [token, batch, head, dimension]
    2     the first token that the new one attends to
    3     the place of the new token, which the kernel stores there
    4, 5  the address of the bools that say which tokens it attends to, or 0 for all; and their
          stride by sequence

The tokens of each head, from its sequence's first real one on, are shared among some programs. A
second kernel combines their results. Padding is never loaded.
"""

from __future__ import annotations

import torch
import triton
import triton.language as tl

_PROGRAMS_FOR_EACH_PROCESSOR = 8
_MOST_SHARES = 32
_TILE_BYTES = 16 << 10  # of keys, that a program loads at once
_FLAG_TILE = 1024


@triton.jit
def _first_real(
    flags: tl.tensor, first: tl.tensor, last: tl.tensor, TILE: tl.constexpr
) -> tl.tensor:
    """The first token from `first` on that is no padding, or `last`."""
    found = last
    while first < found:
        place = first + tl.arange(0, TILE)
        real = tl.load(flags + place, place < last, 0) != 0
        found = tl.min(tl.where(real, place, last), 0)
        first += TILE
    return found


@triton.jit
def _bounds(
    first: tl.tensor, last: tl.tensor, share: tl.tensor, SHARES: tl.constexpr, TILE: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    length = tl.cdiv(tl.cdiv(last - first, SHARES), TILE) * TILE
    return first + share * length, tl.minimum(first + (share + 1) * length, last)


@triton.jit
def _seen(flags: tl.tensor, flagged: tl.tensor, place: tl.tensor, end: tl.tensor) -> tl.tensor:
    return (place < end) & (tl.load(flags + place, place < tl.where(flagged, end, 0), 1) != 0)


@triton.jit
def _attend_to_share(
    queries: tl.tensor,
    new_keys: tl.tensor,
    new_values: tl.tensor,
    row: tl.tensor,
    sums: tl.tensor,
    weights: tl.tensor,
    scale: float,
    PAIRS: tl.constexpr,  # of a sequence and a head of keys
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,  # the queries for each of those
    KEY_WIDTH: tl.constexpr,
    VALUE_WIDTH: tl.constexpr,
    SHARES: tl.constexpr,
    GROUP_TILE: tl.constexpr,
    WIDTH_TILE: tl.constexpr,
    TOKEN_TILE: tl.constexpr,
    FLAG_TILE: tl.constexpr,
) -> None:
    pair, share = tl.program_id(0), tl.program_id(1)
    member, along, token = (
        tl.arange(0, GROUP_TILE),
        tl.arange(0, WIDTH_TILE),
        tl.arange(0, TOKEN_TILE),
    )
    in_group, in_key, in_value = member < GROUP, along < KEY_WIDTH, along < VALUE_WIDTH
    keys = tl.multiple_of(tl.load(row).to(tl.pointer_type(new_keys.dtype.element_ty)), 16)
    values = tl.multiple_of(tl.load(row + 1).to(tl.pointer_type(new_values.dtype.element_ty)), 16)
    first, last = tl.load(row + 2).to(tl.int32), tl.load(row + 3).to(tl.int32)
    flagged = tl.load(row + 4) != 0
    flags = tl.load(row + 4).to(tl.pointer_type(tl.int8)) + pair // HEADS * tl.load(row + 5)
    key_at, value_at = pair * KEY_WIDTH + along, pair * VALUE_WIDTH + along

    # Flags are loaded a tile ahead, and first on the guess that there is no padding on the left. So
    # a full batch never waits for them.
    begin, end = _bounds(first, last, share, SHARES, TOKEN_TILE)
    seen = _seen(flags, flagged, begin + token, end)
    starts_real = _seen(flags, flagged, first, last + 1)

    own = pair * GROUP + member
    query = tl.load(queries + own[:, None] * KEY_WIDTH + along, in_group[:, None] & in_key, 0.0)
    new_key = tl.load(new_keys + key_at, in_key, 0.0)
    new_value = tl.load(new_values + value_at, in_value, 0.0)
    if share == 0:
        tl.store(keys + last.to(tl.int64) * (PAIRS * KEY_WIDTH) + key_at, new_key, in_key)
        tl.store(values + last.to(tl.int64) * (PAIRS * VALUE_WIDTH) + value_at, new_value, in_value)

    # A running softmax: the greatest score so far, and the sums relative to it. The first share
    # starts from the new token.
    counts = (share == 0) & _seen(flags, flagged, last, last + 1)
    top = tl.sum(query.to(tl.float32) * new_key.to(tl.float32), 1) * scale
    top = tl.where(counts, top, -1e30)
    total = tl.zeros([GROUP_TILE], tl.float32) + counts.to(tl.float32)
    weighted = total[:, None] * new_value.to(tl.float32)

    if not starts_real:
        first = _first_real(flags, first, last, FLAG_TILE)
        begin, end = _bounds(first, last, share, SHARES, TOKEN_TILE)
        seen = _seen(flags, flagged, begin + token, end)
    for start in range(begin, end, TOKEN_TILE):
        seen_next = _seen(flags, flagged, start + TOKEN_TILE + token, end)
        place = (start + token).to(tl.int64)[:, None]
        key = tl.load(keys + place * (PAIRS * KEY_WIDTH) + key_at, seen[:, None] & in_key, 0.0)
        value = tl.load(
            values + place * (PAIRS * VALUE_WIDTH) + value_at, seen[:, None] & in_value, 0.0
        )
        scores = tl.dot(query, tl.trans(key), input_precision="ieee") * scale
        scores = tl.where(seen, scores, -float("inf"))
        higher = tl.maximum(top, tl.max(scores, 1))
        parts, fading = tl.exp(scores - higher[:, None]), tl.exp(top - higher)
        total = total * fading + tl.sum(parts, 1)
        weighted *= fading[:, None]
        weighted += tl.dot(parts.to(value.dtype), value, input_precision="ieee")
        top, seen = higher, seen_next

    total = tl.maximum(total, 1e-30)
    result = own * SHARES + share
    tl.store(weights + result, top + tl.log(total), in_group)
    tl.store(
        sums + result[:, None] * VALUE_WIDTH + along,
        weighted / total[:, None],
        in_group[:, None] & in_value,
    )


@triton.jit
def _combine(
    sums: tl.tensor,
    weights: tl.tensor,
    out: tl.tensor,
    VALUE_WIDTH: tl.constexpr,
    SHARES: tl.constexpr,
    WIDTH_TILE: tl.constexpr,
) -> None:
    query, along = tl.program_id(0), tl.arange(0, WIDTH_TILE)
    result = query * SHARES + tl.arange(0, SHARES)
    logarithms = tl.load(weights + result)
    parts = tl.exp(logarithms - tl.max(logarithms, 0))
    means = tl.load(sums + result[:, None] * VALUE_WIDTH + along, along[None, :] < VALUE_WIDTH, 0.0)
    mean = tl.sum(means * parts[:, None], 0) / tl.sum(parts, 0)
    tl.store(out + query * VALUE_WIDTH + along, mean, along < VALUE_WIDTH)


def attend(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, row: torch.Tensor, scale: float
) -> torch.Tensor:
    """Takes the new token as [batch, head, 1, dimension], and gives [batch, 1, head, dimension]."""
    batch, queries, _, key_width = query.shape
    heads, value_width = key.shape[1], value.shape[3]
    processors = (
        torch.cuda.get_device_properties(key.device).multi_processor_count if key.is_cuda else 1
    )
    wanted = _PROGRAMS_FOR_EACH_PROCESSOR * processors // (batch * heads)
    shares = min(1 << max(wanted.bit_length() - 1, 1), _MOST_SHARES)
    width_tile = max(triton.next_power_of_2(max(key_width, value_width)), 16)
    tile_tokens = _TILE_BYTES // (width_tile * max(key.element_size(), value.element_size()))

    sums = query.new_empty(batch * queries, shares, value_width, dtype=torch.float32)
    weights = query.new_empty(batch * queries, shares, dtype=torch.float32)
    out = value.new_empty(batch, 1, queries, value_width)
    with torch.cuda.device_of(key):
        _attend_to_share[batch * heads, shares](
            query.to(key.dtype).contiguous(),
            key.contiguous(),
            value.contiguous(),
            row,
            sums,
            weights,
            scale,
            PAIRS=batch * heads,
            HEADS=heads,
            GROUP=queries // heads,
            KEY_WIDTH=key_width,
            VALUE_WIDTH=value_width,
            SHARES=shares,
            GROUP_TILE=max(triton.next_power_of_2(queries // heads), 16),
            WIDTH_TILE=width_tile,
            TOKEN_TILE=min(max(tile_tokens, 16), 64),
            FLAG_TILE=_FLAG_TILE,
            num_stages=2,
        )
        _combine[(batch * queries,)](sums, weights, out, value_width, shares, width_tile)
    return out
