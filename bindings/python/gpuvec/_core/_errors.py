# SPDX-License-Identifier: MIT
"""The library's failures as exceptions."""

from __future__ import annotations

import enum
import re
from typing import NoReturn


class Status(enum.IntEnum):
    """Why a call failed. gpuvec_last_error(3) describes each."""

    INVALID = 1
    NO_MEMORY = 2
    NO_DEVICE = 3
    DRIVER = 4
    UNSUPPORTED = 5
    FULL = 6
    ENDED = 7


class Error(RuntimeError):
    """A call failed and changed nothing. `status` says why."""

    status: Status


class OutOfMemoryError(Error, MemoryError):
    """There was no room, even after PyTorch's and CuPy's idle caches had been emptied."""


class EndedError(Error, EOFError):
    """A shared array has no writer, and every row that it published has been taken in."""


_KINDS: dict[int, type[Error]] = {Status.NO_MEMORY: OutOfMemoryError, Status.ENDED: EndedError}


def error(status: int, message: str) -> Error:
    """Makes the exception. Raise it at once: kept in a variable, it keeps the frame's arrays alive."""
    made = _KINDS.get(status, Error)(message)
    made.status = Status(status)
    return made


def fail(status: int, message: bytes) -> NoReturn:
    """Raises a failure of the C module. A status of 0 stands for a wrong argument."""
    # Some messages begin with the C function that failed, which a traceback makes needless.
    text = re.sub(r"^gpuvec_\w+: ", "", message.decode(errors="replace"))
    raise error(status, text) if status else ValueError(text)
