# SPDX-License-Identifier: MIT
"""A pool of PyTorch's tensors that can give its memory back. See native/pool.c."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import weakref
from collections.abc import Container
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from .._core import _frameworks, _library
from .._core._array import Array, handle_of
from .._core._errors import Status, error
from .._core._library import native
from . import _cublas

if TYPE_CHECKING:
    from typing_extensions import Self


@functools.cache
def _allocator() -> Any:
    names = ("gpuvec_python_allocate", "gpuvec_python_free")
    allocator = torch.cuda.memory.CUDAPluggableAllocator(_library.NATIVE, *names).allocator()
    # PyTorch keeps a bare pointer to it, and uses that even while the interpreter ends.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(allocator))
    return allocator


_blocks: dict[int, contextlib.ExitStack] = {}  # the open `with` blocks of all threads, by pool


def _drop(pools: list[Any], state: Array) -> None:
    streams: tuple[_frameworks.Stream, ...] = ()

    def release() -> bool:
        # PyTorch aborts if a MemPool is destroyed during a capture, or while another is in use.
        nonlocal streams
        if not native.capturing(handle_of(state), streams):
            streams = _frameworks.current_streams(state.device)
        if not _blocks and not native.capturing(handle_of(state), streams):
            pools.clear()
        return not pools

    native.defer(release)


class Pool:
    """Memory for PyTorch's tensors that can be given back, and return at the same addresses.

        pool = gpuvec.torch.Pool()
        with pool:
            model = Model().cuda()
        pool.suspend()
        pool.resume()

    It takes the tensors that this thread makes on `device` within the block, which may be entered
    any number of times. Graphs that use them stay valid. Keep the pool for as long as its tensors.
    """

    def __init__(self, device: Any = "cuda") -> None:
        index = _frameworks.device_index(device)
        if index == _frameworks.CPU:
            raise ValueError("a Pool needs a GPU, as PyTorch has no pluggable allocator on the CPU")
        self._index = max(index, 0)
        self._state = Array("uint8", device=self._index, max_rows=1)  # see native/pool.c
        self._awake: set[int] = set()  # the segments that suspend() has left out
        with torch.cuda.device(self._index):
            self._pools = [torch.cuda.MemPool(_allocator())]  # in a list, for _drop() to empty
        weakref.finalize(self, _drop, self._pools, self._state).atexit = False

    @property
    def id(self) -> tuple[int, int]:
        """For torch.cuda.graph(graph, pool=pool.id), which puts the graph's own tensors here."""
        self._prepare()
        return self._pools[0].id

    @property
    def suspended(self) -> bool:
        """Whether it is between suspend() and resume()."""
        return self._state.suspended

    @property
    def bytes_held(self) -> int:
        """The GPU's memory that it holds now, with what PyTorch keeps there for reuse."""
        return self._on_segments(native.pool_bytes_held)

    def __enter__(self) -> Self:
        self._check_left()
        if self.suspended:
            raise error(Status.INVALID, "the pool is suspended; call resume() first")
        self._prepare()
        with contextlib.ExitStack() as block:
            block.enter_context(torch.cuda.use_mem_pool(self._pools[0], self._index))
            _blocks[id(self)] = block.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        _blocks.pop(id(self), contextlib.ExitStack()).close()
        native.defer(lambda: True)  # which also sees to pools that were dropped within the block

    def suspend(self, keep: bool = True) -> None:
        """Waits for the GPU, and gives the memory back. No tensor may be used until resume().

        The contents wait in the host's memory. Without `keep` they are dropped, and resume as
        zeros. If it fails, the pool stays awake.
        """
        self._check_left()
        if not self.suspended:
            self._awake = _cublas.segments_with_workspaces(self._index, self._pools[0].snapshot())
        self._on_segments(native.pool_switch, False, keep=keep, but=self._awake)

    def resume(self) -> None:
        """Brings every tensor back at its address. If it fails, the pool stays asleep and whole."""
        self._on_segments(native.pool_switch, True, but=self._awake)

    def grant(self, device: Any) -> None:
        """Lets another GPU use the tensors, present and future, of all pools on this pool's GPU.

        A copy between GPUs that also converts the type or layout needs that.
        """
        native.pool_grant(handle_of(self._state), _frameworks.device_index(device))

    def _check_left(self) -> None:
        if id(self) in _blocks:
            raise error(Status.INVALID, "the pool is in use; leave its `with` block first")

    def _prepare(self) -> None:
        streams = _frameworks.current_streams(self._index)
        if _blocks or native.capturing(handle_of(self._state), streams):
            return
        # Within a pool, PyTorch does not empty its cache when memory runs out.
        idle = torch.cuda.memory_reserved(self._index) - torch.cuda.memory_allocated(self._index)
        if idle > torch.cuda.mem_get_info(self._index)[0]:
            _frameworks.empty_caches(self._index)
        _cublas.warm_up(self._index)

    def _on_segments(
        self, operation: Any, *arguments: object, keep: bool = True, but: Container[int] = ()
    ) -> int:
        found = [facts for facts in self._pools[0].snapshot() if facts["address"] not in but]
        rows = [(facts["address"], bool(keep) and facts["active_size"] > 0) for facts in found]
        table = np.array(rows, np.uint64)
        return int(operation(handle_of(self._state), table.ctypes.data, len(rows), *arguments))
