"""Makes one allocation fail, of PyTorch's or of gpuvec's."""

import contextlib
from unittest import mock

import gpuvec
import torch
from gpuvec._core._errors import error
from gpuvec._core._library import native
from torch.utils._python_dispatch import TorchDispatchMode

ERRORS = (gpuvec.OutOfMemoryError, torch.OutOfMemoryError)
TAKE_MEMORY = "append create create_dict dict_insert dict_keep dict_reserve keep_columns resize"


class Shortage(TorchDispatchMode):
    """Within it, the allocation of that number fails."""

    def __init__(self, number):
        super().__init__()
        self.left = number

    def __enter__(self):
        self.patches = contextlib.ExitStack()
        for name in TAKE_MEMORY.split():
            self.patches.enter_context(mock.patch.object(native, name, self.failing(name)))
        return super().__enter__()

    def __exit__(self, *exception):
        self.patches.close()
        return super().__exit__(*exception)

    def is_due(self):
        self.left -= 1
        return self.left == -1

    def failing(self, name):
        real = getattr(native, name)

        def call(*arguments):
            if self.is_due():
                raise error(gpuvec.Status.NO_MEMORY, "out of memory")
            return real(*arguments)

        return call

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **options or {})
        fresh = not any(returned.alias_info for returned in function._schema.returns)
        # The vectors of a lookup come last. If there is no room for them, its new ids stay.
        counts = fresh and function is not torch.ops.aten.embedding.default
        if counts and torch.is_tensor(result) and result.numel() and self.is_due():
            raise torch.OutOfMemoryError("out of memory")
        return result
