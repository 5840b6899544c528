# SPDX-License-Identifier: MIT
"""The library's failures as exceptions, with its messages in Python's names."""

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

_PAST_THE_END = (
    ". One cause is a view of more rows than its array has, if it is read whole: by printing, "
    "saving or torch.compile, whose tuning copies its arguments"
)

# Applied in order. The last rules take the names that differ only in their prefix.
_REWRITES = [
    (r"^gpuvec_\w+: ", ""),
    (r"gpuvec_dict_", "gpuvec_"),
    # An Array never moves, as views hold its address.
    (r"(, or|;) let the array move with .*", ""),
    (r"call gpuvec_push_end\(\) first", "leave its `with` block first"),
    (r"only arithmetic, fills and", "only work on views and"),
    (r"GPUVEC_DEVICE_CPU", 'device="cpu"'),
    (r"destroy its arrays, and open it again", "drop its arrays, and make new ones"),
    (r"gpuvec_options_set_max_size\(\)", "max_rows"),
    (r"gpuvec_push_(begin|begin_columns|end)\(\)", "push()"),
    (r"gpuvec_push_(order|sync)\(\)", r"Sink.\1()"),
    (r"gpuvec_append_if\(\)", "append(where=)"),
    (r"gpuvec_keep_if\(\)", "keep()"),
    (r"gpuvec_destroy(_async)?\(\)", "close()"),
    (r"gpuvec_device_trim\(\)", "empty_cache()"),
    (r"gpuvec_options_set_(\w+)\(\)", r"\1="),
    (r"gpuvec_(\w+\(\))", r"\1"),
    (r"; restart the program", f"; restart the program{_PAST_THE_END}"),
    (r"; 0 stands for", "; None stands for"),
    (r"(?<![\w/])(?:element|item)(s?)(?![\w/.])", r"row\1"),
]


def translate(message: str) -> str:
    """Rewrites a message of the C library for a reader who knows only this package."""
    for pattern, replacement in _REWRITES:
        message = re.sub(pattern, replacement, message)
    return message


def error(status: int, message: str) -> Error:
    """Raise the result at once. In a variable it forms a cycle, which delays freeing an array."""
    made = _KINDS.get(status, Error)(message)
    made.status = Status(status)
    return made


def fail(status: int, message: bytes) -> NoReturn:
    """Raises a failure of the C module. A status of 0 stands for a wrong argument."""
    text = translate(message.decode(errors="replace"))
    raise error(status, text) if status else ValueError(text)
