# SPDX-License-Identifier: MIT
"""What the package asks of PyTorch and CuPy, if the program has imported them."""

from __future__ import annotations

import operator
import re
import sys
from typing import Any

from . import _private

CPU = -1
AUTO = -2  # GPU 0, or the CPU if there is no usable GPU

# A stream's handle, and an object to keep: CuPy destroys a stream with its last reference.
Stream = tuple[int, object]

# The legacy stream's number in CUDA and in DLPack. We also use it in place of a thread's own stream
# (2), which another thread could not name later. That is safe, as the two wait for each other.
LEGACY = 1
LEGACY_STREAM: Stream = (LEGACY, None)


def stream(handle: int | None, owner: object = None) -> Stream:
    """Makes a Stream of a handle. Every kind of default stream becomes the legacy one."""
    return (handle, owner) if handle and handle > 2 else LEGACY_STREAM


def torch_on_gpu() -> Any:
    """PyTorch, if it has started CUDA."""
    torch = sys.modules.get("torch")
    # An array may be collected while a framework is half imported.
    started = getattr(getattr(torch, "cuda", None), "is_initialized", None)
    return torch if started and started() else None


def _cupy() -> Any:
    cupy = sys.modules.get("cupy")
    return cupy if hasattr(cupy, "get_default_memory_pool") else None


def torch_stream(torch: Any, index: int) -> Stream:
    """PyTorch's current stream on a GPU."""
    return (_private.stream_finder(torch)(index) or LEGACY, None)


def cupy_stream(cupy: Any, index: int) -> Stream:
    """CuPy's current stream on a GPU."""
    current = cupy.cuda.get_current_stream(index)
    return stream(current.ptr, current)


def current_streams(index: int) -> tuple[Stream, ...]:
    """This thread's current streams on a GPU. One that the program chose comes first."""
    torch, cupy = torch_on_gpu(), _cupy()
    found = [torch_stream(torch, index)] if torch else []
    if cupy:
        found.append(cupy_stream(cupy, index))
    return tuple(sorted(found, key=lambda current: current[0] == LEGACY))


def empty_caches(index: int) -> None:
    """Makes the frameworks give back the memory that no tensor uses."""
    torch, cupy = torch_on_gpu(), _cupy()
    if torch:
        torch.cuda.empty_cache()
    if cupy:
        with cupy.cuda.Device(index):
            cupy.get_default_memory_pool().free_all_blocks()


def device_index(device: Any) -> int:
    """Takes an index, CPU, AUTO, a name such as "cuda:0", or a framework's device."""
    if type(device).__module__.startswith("cupy"):
        device = device.id
    elif hasattr(device, "platform"):  # JAX's
        device = device.local_hardware_id if device.platform == "gpu" else device.platform
    if not hasattr(device, "__index__"):
        device = _parse_device(str(device))
    index = operator.index(device)
    if not -(2**31) <= index < 2**31:
        raise ValueError(f"{device} is not a device index")
    return index


def _parse_device(name: str) -> int:
    if name == "cuda":
        torch = torch_on_gpu()
        return int(torch.cuda.current_device()) if torch else 0
    if name in ("auto", "cpu", "cpu:0"):
        return AUTO if name == "auto" else CPU
    if not re.fullmatch("cuda:[0-9]+", name):
        raise ValueError(f'{name!r} is not a device: use "cuda:N", "cuda", "cpu" or "auto"')
    return int(name.removeprefix("cuda:"))
