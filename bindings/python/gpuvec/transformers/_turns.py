# SPDX-License-Identifier: MIT
"""Keeps threads out of each other's compiled steps.

PyTorch's captured graphs share their inputs, outputs and scratch memory, so steps take turns. A
capture also fails if another thread frees an array meanwhile, and it makes that thread's sampling
fail. So arrays are freed between turns, and a capture waits until the other threads stand still.
"""

from __future__ import annotations

import contextlib
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

from . import _private

# A thread may never come back for a turn: its generate() may have failed, or may wait for its user.
PATIENCE = 5.0  # seconds

_lock = threading.RLock()
_threads: weakref.WeakKeyDictionary[Any, threading.Thread] = weakref.WeakKeyDictionary()
_waiting: set[threading.Thread] = set()  # for a turn, or in one
_dropped: list[Any] = []


@contextlib.contextmanager
def turn(generation: Any) -> Iterator[None]:
    """No other thread has a turn during the block. This one comes for more while `generation` lives."""
    thread = threading.current_thread()
    try:
        _waiting.add(thread)
        with _lock, _private.before_compiling(_wait_for_the_others):
            try:
                _threads[generation] = thread
                yield
            finally:
                _waiting.discard(thread)  # before the next turn begins, and looks
    finally:
        _waiting.discard(thread)
        _free_dropped()


def drop(references: dict[str, Any]) -> None:
    """Empties the dictionary now, or after the turn that another thread is taking."""
    _dropped.append(references)
    _free_dropped()


def _free_dropped() -> None:
    while _dropped and _lock.acquire(blocking=False):
        try:
            while _dropped:
                _dropped.pop().clear()
        finally:
            _lock.release()


def _wait_for_the_others() -> None:
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline and any(
        thread.is_alive() and thread not in _waiting for thread in _threads.values()
    ):
        time.sleep(0.001)
