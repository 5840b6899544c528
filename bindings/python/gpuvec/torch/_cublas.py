# SPDX-License-Identifier: MIT
"""Keeps the workspaces of cuBLAS from going to sleep with a Pool.

A stream's first matrix product makes them, in whichever pool is in use. All later products on that
stream share them, also those in graphs that have nothing to do with the pool.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import torch

_STREAMS = 32  # PyTorch hands out so many in turn


def warm_up(index: int) -> None:
    """Makes the workspaces of the streams that a pool is most likely to meet."""
    _workspace_sizes(index)
    _multiply(torch.cuda.current_stream(index))


def segments_with_workspaces(index: int, segments: list[dict[str, Any]]) -> set[int]:
    """The addresses of those of a pool's segments that may have one.

    PyTorch does not say where they are. A block may be one if it has the size of one, and its
    stream has no such block elsewhere.
    """
    sizes, own = _workspace_sizes(index), {segment["address"] for segment in segments}
    others = [segment for segment in _segments(index) if segment["address"] not in own]
    elsewhere = {(stream, size) for _, stream, size in _blocks(others)}
    return {
        segment["address"]
        for segment in segments
        for _, stream, size in _blocks([segment])
        if size in sizes and (stream, size) not in elsewhere
    }


@functools.cache
def _workspace_sizes(index: int) -> set[int]:
    """Watches a stream's first product. If it can, it takes the stream of torch.cuda.graph()."""
    with torch.cuda.device(index):
        stream = torch.cuda.graph(torch.cuda.CUDAGraph()).capture_stream
    for _ in range(_STREAMS):
        if stream.device.index == index:
            before = _blocks(_segments(index))
            _multiply(stream)
            if made := _blocks(_segments(index)) - before:
                return {size for _, owner, size in made if owner == stream.cuda_stream}
        stream = torch.cuda.Stream(index)
    return set()


def _multiply(stream: torch.cuda.Stream) -> None:
    with torch.cuda.stream(stream):
        square = torch.ones(16, 16, device=stream.device, dtype=torch.float32)
        torch.addmm(square[0], square, square @ square)


def _segments(index: int) -> list[dict[str, Any]]:
    return [segment for segment in torch.cuda.memory_snapshot() if segment["device"] == index]


def _blocks(segments: Iterable[dict[str, Any]]) -> set[tuple[int, int, int]]:
    """The address, stream and size of each that is in use."""
    return {
        (block["address"], segment["stream"], block["requested_size"])
        for segment in segments
        for block in segment["blocks"]
        if block["state"] == "active_allocated"
    }
