# SPDX-License-Identifier: MIT
"""All that gpuvec.warp knows of Warp's private names. private_cases.py tests each of them.

Warp runs a kernel's code a second time in a backward pass and in its deterministic mode, and has no
public way for that code to find out. Nor does it say why it asks for an array's address.
"""

from __future__ import annotations

import ctypes
import functools
import inspect
from types import FrameType
from typing import Any

import warp as wp

# The field of a table's Rows that is true in a backward pass.
BACKWARD = "gpuvec_backward"

# The body of a wp.func_native named gpuvec_is_counting. In its deterministic mode Warp hands a
# `det_ctx` to each function with a side effect, though not to native ones. So a macro replaces the
# call, and reads the caller's. Callers that have none see the constant.
IS_COUNTING = """
    return false;
}
static constexpr struct { int phase; } det_ctx = {1};
#define gpuvec_is_counting_0() (det_ctx.phase == 0)
inline void gpuvec_warp_after_is_counting()
{
"""


def _calls_in_warp() -> list[FrameType]:
    """The calls within Warp that led straight to this package, from the innermost on."""
    frame, calls = inspect.currentframe(), []
    while frame and _is_in(frame, "gpuvec."):
        frame = frame.f_back
    while frame and _is_in(frame, "warp._src."):
        calls.append(frame)
        frame = frame.f_back
    return calls


def _is_in(frame: FrameType, *modules: str) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(modules)


def address_is_for_a_launch() -> bool:
    """Whether Warp wants an array's address only to record a launch, or to check it for overlaps."""
    calls = _calls_in_warp()
    return bool(calls) and _is_in(calls[0], "warp._src.apic.", "warp._src.deterministic")


def mark_in_backward_passes(struct: Any) -> None:
    """From now on, a backward launch gets a copy of the struct with every BACKWARD in it set."""
    if "__ctype__" not in vars(struct):
        vars(struct)["__ctype__"] = functools.partial(_argument, struct.__ctype__())


def mark_struct_on_tape() -> None:
    """Does that to the struct, if there is one, in which a tape is now looking for gradients.

    It reaches the rows that a program has copied into a struct of its own.
    """
    calls = [call for call in _calls_in_warp() if call.f_code.co_name == "get_adjoint"]
    if calls and wp.types.is_struct(calls[-1].f_locals["a"]):
        mark_in_backward_passes(calls[-1].f_locals["a"])


def _argument(fields: ctypes.Structure) -> ctypes.Structure:
    launches = (call for call in _calls_in_warp() if call.f_code.co_name == "launch")
    if any(launch.f_locals.get("adjoint") for launch in launches):
        fields = type(fields).from_buffer_copy(fields)
        _mark(fields)
    return fields


def _mark(fields: ctypes.Structure) -> None:
    for name, kind, *_ in fields._fields_:
        if name == BACKWARD:
            setattr(fields, name, True)
        elif issubclass(kind, ctypes.Structure):
            _mark(getattr(fields, name))
