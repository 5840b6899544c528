# SPDX-License-Identifier: MIT
"""For PyTorch: parameters that grow, views that autograd can trust, and tensors that can sleep."""

from .._core import _torch_load
from ._modules import Embedding, Parameters
from ._pool import Pool
from ._view import view

__all__ = ["Embedding", "Parameters", "Pool", "view"]

# Pickles and tracebacks name these by the package, so that its inner modules are free to change.
for _name in __all__:
    globals()[_name].__module__ = __name__

_torch_load.allow()
