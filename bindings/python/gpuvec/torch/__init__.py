# SPDX-License-Identifier: MIT
"""For PyTorch: embedding tables and parameters that grow, scratch for graphs, and more."""

from .._core import _torch_load
from ._collection.frozen import FrozenCollection
from ._collection.module import EmbeddingCollection
from ._collection.optimizer import EmbeddingOptimizer
from ._embedding import Embedding
from ._parameters import Parameters
from ._pool import Pool
from ._view import view
from ._workspace import Workspace

__all__ = [
    "Embedding",
    "EmbeddingCollection",
    "EmbeddingOptimizer",
    "FrozenCollection",
    "Parameters",
    "Pool",
    "Workspace",
    "view",
]

# Pickles and tracebacks name these by the package, so that its inner modules are free to change.
for _name in __all__:
    globals()[_name].__module__ = __name__

_torch_load.allow()
