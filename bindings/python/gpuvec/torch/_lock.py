# SPDX-License-Identifier: MIT
"""Lets threads share a growing module."""

from __future__ import annotations

import threading

_SECONDS = 30  # the longest that a change waits for a visit


class Lock:
    """The lock of one module, with the visits that PyTorch pays to its rows.

    A visit is an optimizer's step or the adding up of a gradient. One hook sees it begin and another
    sees it end, which an exception prevents. So a visit holds no lock, and the wait for it has a limit.
    """

    def __init__(self) -> None:
        self.held = threading.RLock()
        self._visits: dict[int, threading.Lock] = {}  # by thread; each is locked until it ends

    def begin_visit(self) -> None:
        """Needs `held`."""
        self._visits.setdefault(threading.get_ident(), threading.Lock()).acquire(blocking=False)

    def end_visit(self, *_: object) -> None:
        """It also serves as a hook."""
        if visit := self._visits.pop(threading.get_ident(), None):
            visit.release()

    def wait_for_visits(self) -> None:
        """Needs `held`. Returns once no other thread is working on the rows."""
        self.end_visit()  # An exception may have left this thread's own open.
        for thread, visit in list(self._visits.items()):
            if not visit.acquire(timeout=_SECONDS):
                self._visits.pop(thread, None)
                raise RuntimeError(
                    "a step or a backward pass in another thread has not ended; if it has failed, "
                    "try again"
                )
