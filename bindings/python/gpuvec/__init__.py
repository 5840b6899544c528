# SPDX-License-Identifier: MIT
"""Arrays and dictionaries that grow in place, on a GPU or the CPU, and need no capacity.

    kept = gpuvec.Array("bfloat16", row_shape=(256,), device="cuda:0")
    kept.append(rows, where=rows.amax(dim=1) > 1)
    view = gpuvec.torch.view(kept)

    rows = gpuvec.Dictionary("int64").insert(ids)

PyTorch, CuPy, JAX and NumPy share an array's memory with no copy. This package needs only NumPy, and
imports no framework. Each adapter is a module that a program imports by name:

gpuvec.torch         a recommender's embedding tables, parameters that grow while they train, scratch
                     memory for CUDA graphs, and a pool of tensors that can give its memory back
gpuvec.transformers  a key-value cache with no maximum length
gpuvec.warp          tables to which NVIDIA Warp's kernels append
"""

from ._core import _torch_load
from ._core._array import Array, _restore, attach, load
from ._core._dictionary import Dictionary, _restore_dictionary
from ._core._errors import EndedError, Error, OutOfMemoryError, Status
from ._core._frameworks import AUTO, CPU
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
for _named in (
    Array,
    Dictionary,
    EndedError,
    Error,
    OutOfMemoryError,
    Sink,
    Status,
    View,
    _restore,
    _restore_dictionary,
):
    _named.__module__ = __name__

_torch_load.allow()
