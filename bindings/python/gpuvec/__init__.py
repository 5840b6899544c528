# SPDX-License-Identifier: MIT
"""Arrays that grow in place, and whose memory PyTorch, CuPy, JAX and NumPy share with no copy.

    kept = gpuvec.Array("bfloat16", row_shape=(256,), device="cuda:0")
    kept.append(rows, where=rows.amax(dim=1) > 1)
    view = torch.from_dlpack(kept)

This package needs only NumPy, and imports no framework. gpuvec.torch has a pool of tensors that can
give its memory back, and gpuvec.transformers a key-value cache.
"""

import functools

from ._core._array import Array, _restore, attach, load
from ._core._dictionary import Dictionary, _restore_dictionary
from ._core._errors import EndedError, Error, OutOfMemoryError, Status
from ._core._frameworks import AUTO, CPU
from ._core._hooks import introduce_to_torch, when_torch_is_loaded
from ._core._library import get_include, version
from ._core._push import Sink
from ._core._rows import empty_cache
from ._core._view import View

__all__ = [
    "AUTO",
    "CPU",
    "Array",
    "Dictionary",
    "EndedError",
    "Error",
    "OutOfMemoryError",
    "Sink",
    "Status",
    "View",
    "attach",
    "empty_cache",
    "get_include",
    "load",
]
__version__ = version()

# Pickles and tracebacks name these by the package, so that its inner modules are free to change.
_RESTORERS = (_restore, _restore_dictionary)
for _named in (
    Array,
    Dictionary,
    EndedError,
    Error,
    OutOfMemoryError,
    Sink,
    Status,
    View,
    *_RESTORERS,
):
    _named.__module__ = __name__


when_torch_is_loaded(functools.partial(introduce_to_torch, restorers=_RESTORERS))
