# SPDX-License-Identifier: MIT
"""Lets kernels append to arrays."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ._library import native, size

ARRAY_WORDS, DICTIONARY_WORDS = 8, 16  # in their sinks


class Sink(np.ndarray):
    """A gpuvec_sink from Array.push(), or a gpuvec_dict_sink from Dictionary.push().

    It is a NumPy array of one structure, which CuPy passes to a kernel by value. For an extension,
    bytes(sink) is its bytes, and sink.ctypes.data their address.
    """

    _record: np.ndarray[Any, Any]  # see native/push.c
    _push: weakref.ref[Push]  # weak, or a sink that is still in a variable would keep the arrays

    @property
    def refused(self) -> int:
        """How many rows had been refused at the last sync(), or at the end of the push."""
        return int(self._record[-1])

    def order(self, blocks: int) -> None:
        """Call it before each launch of that many blocks that use gpuvec_claim_ordered().

        It queues work on the current stream, and may be captured.
        """
        native.push_order(*self._arguments(), size(blocks))

    def sync(self) -> int:
        """Waits for the GPU and brings the arrays' lengths up to date. Returns `refused`."""
        native.push_sync(*self._arguments())
        return self.refused

    def _arguments(self) -> tuple[native.Handles, int]:
        push = self._push()
        if push is None:
            raise ValueError("the push has ended")
        return push.arguments


class _InC:
    """A method of Push that runs no Python code once it has been looked up.

    `with` looks both of its methods up first. So Ctrl-C cannot come between the beginning of the
    push and its block, or between the block and the end of the push.
    """

    def __init__(self, bind: Callable[[Push], functools.partial[Any]]) -> None:
        self._bind = bind

    def __get__(self, push: Push | None, owner: object = None) -> Any:
        if push is None:
            return self
        method = self._bind(push)
        vars(method)["push"] = push  # `with` keeps only the method
        return method

    def __call__(self, push: Push, *arguments: object) -> Any:
        return self._bind(push)(*arguments)


class Push:
    """See Array.push(). One that is dropped without being left ends then."""

    def __init__(self, handles: native.Handles, words: int = ARRAY_WORDS) -> None:
        record = np.array([0] * DICTIONARY_WORDS + [words, 0], np.uint64)
        self.arguments = (handles, record.ctypes.data)
        self.sink = sink = record[:words].view([("opaque", np.uint64, words)]).view(Sink)
        sink._record = record
        sink._push = weakref.ref(
            self, functools.partial(native.push_abandon, *self.arguments, sink)
        )

    __enter__ = _InC(lambda push: functools.partial(native.push_begin, *push.arguments, push.sink))
    __exit__ = _InC(lambda push: functools.partial(native.push_end, *push.arguments))
