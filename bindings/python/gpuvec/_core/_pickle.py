# SPDX-License-Identifier: MIT
"""An array's pickle: a call of gpuvec._restore() with a format number, facts and the rows' bytes.

A dictionary's is a call of gpuvec._restore_dictionary(), with the same for its keys.

Every release must load the formats of the earlier ones. The bytes are little-endian, as on every
machine that runs CUDA.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any

from . import _frameworks, _rows, _torch_load
from ._errors import Error, Status, error
from ._library import native, size, version
from ._types import type_of

_FORMAT = 1


def arguments(rows: _rows.Rows, protocol: int = 4) -> tuple[int, dict[str, Any], Any]:
    """The arguments of the call that restores these rows."""
    _torch_load.allow()  # PyTorch may have been imported after gpuvec.
    data = rows.read_bytes(native.size(rows.handle)).data
    facts = {"dtype": rows.type.name, "row_shape": rows.row_shape, **rows.options._asdict()}
    # Empty bytes would be pickled as a call of bytes(), which torch.load() does not allow.
    return (
        _FORMAT,
        facts,
        pickle.PickleBuffer(data) if protocol >= 5 else bytes(data) or bytearray(),
    )


def restore_empty(
    form: int, facts: dict[str, Any], device: Any, create: Callable[..., _rows.Rows]
) -> _rows.Rows:
    """Without a device, it takes the one that torch.load() maps to, or else the saved one."""
    if form != _FORMAT:
        raise pickle.UnpicklingError(f"gpuvec {version()} cannot load arrays of format {form}")
    options = _rows.Options(*(facts[name] for name in _rows.Options._fields))
    if device is None:
        device = _torch_load.mapped_device(options.device)
    if device is not None:
        options = options.on(_frameworks.device_index(device))
    try:
        return create(type_of(facts["dtype"]), tuple(map(size, facts["row_shape"])), options)
    except Error as failure:
        if failure.status is not Status.NO_DEVICE or device is not None:
            raise
        advice = 'gpuvec.load(file, device="cpu") or map_location= loads it elsewhere'
        raise error(failure.status, f"the array was on a GPU, and {failure}; {advice}") from None
