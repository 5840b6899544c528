# SPDX-License-Identifier: MIT
"""The dictionary, which gives each distinct key a row."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, SupportsIndex, cast

import numpy as np

from . import _frameworks, _pickle, _rows
from ._array import Array, find_mask, find_rows, handle_of, wrap
from ._frameworks import AUTO, CPU
from ._library import native, size
from ._push import DICTIONARY_WORDS, Push, Sink
from ._sources import Source, streams_of
from ._types import type_of

if TYPE_CHECKING:
    from typing_extensions import Self


class _KernelView(np.ndarray):
    owner: Array


class Dictionary:
    """Gives each distinct key a row number: 0, 1, 2 and so on. It needs no capacity.

    A key is an integer of `dtype`, or as many of them as `row_shape` says, such as (3,) for a
    voxel. Every value is a key. Values live in Arrays or tensors of your own, at those rows.

    `device`, `max_rows` and `push_timeout` are those of Array. Work is queued on the current stream
    of PyTorch or CuPy. Threads may share a dictionary. Dropping one waits for the GPU.
    """

    def __init__(
        self,
        dtype: Any,
        row_shape: Sequence[int] = (),
        *,
        device: Any = AUTO,
        max_rows: int | None = None,
        push_timeout: float | None = None,
    ) -> None:
        kind = type_of(dtype)
        if not kind.in_numpy or np.dtype(kind.name).kind not in "biu":
            raise TypeError(
                f"keys are compared as bytes, so they cannot be {kind.name}: 0.0 would differ from "
                "-0.0, and numbers that differ by rounding would be different keys; round them to "
                "integers, or view their bits as integers"
            )
        index = _frameworks.device_index(device)
        options = _rows.Options(index, max_rows, push_timeout=push_timeout)
        self._rows = _rows.create_dictionary(kind, tuple(map(size, row_shape)), options)

    def __len__(self) -> int:
        return native.size(self._rows.handle)

    def __repr__(self) -> str:
        state = "closed" if native.closed(self._rows.handle) else f"{len(self)} keys"
        place = "the CPU" if self.device == CPU else f"GPU {self.device}"
        return f"<gpuvec.Dictionary of {self._rows.type.name}, {state}, on {place}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return _restore_dictionary, _pickle.arguments(self._rows, int(protocol))

    def __copy__(self) -> Dictionary:
        return _restore_dictionary(*_pickle.arguments(self._rows), self._rows.options.device)

    def __deepcopy__(self, memo: object) -> Dictionary:
        return self.__copy__()

    @property
    def device(self) -> int:
        """The GPU's index, or CPU."""
        return self._rows.index

    @property
    def keys(self) -> Array:
        """The keys by row, as a read-only Array that follows the dictionary."""
        return wrap(self._rows.view(0))

    @property
    def bytes_held(self) -> int:
        """The keys and their index, with spare capacity."""
        return native.dict_bytes_held(self._rows.handle)

    def insert(self, keys: Any) -> Any:
        """Returns each key's row. New keys get theirs in the order in which they first appear.

        `keys` is a tensor of the dictionary's dtype, or Python's integers, of any shape that ends in
        the row shape. The rows are int64, in the rest of that shape: a tensor of PyTorch or CuPy on
        the keys' device, and otherwise a NumPy array. It waits for the GPU.
        """
        return self._give_rows(native.dict_insert, keys)

    def find(self, keys: Any) -> Any:
        """As insert(), but a key that is not there gets -1.

        With a tensor of PyTorch or CuPy on the dictionary's GPU it does not wait, and may be
        captured in a graph.
        """
        return self._give_rows(native.dict_find, keys)

    def kernel_view(self) -> np.ndarray[Any, Any]:
        """Returns a gpuvec_dict_view, with which kernels can find keys: see gpuvec_insert(3).

        It is passed to a kernel as a Sink is. It needs no push, and keeps the dictionary's memory.
        """
        view = np.zeros(1, [("opaque", np.uint64, DICTIONARY_WORDS)]).view(_KernelView)
        view.owner = self.keys
        native.dict_view(self._rows.handle, view.ctypes.data)
        return view

    def remove(self, keys: Any, *columns: Array) -> None:
        """Removes these keys, and passes over any that are not there. Its time follows their number.

        The last rows move into the holes, in `columns` too, which must be as long as the dictionary.
        Within a push, give no columns: those of the push move. With a tensor on the dictionary's
        GPU it then does not wait, and may be captured in a graph.
        """
        source, shape = self._find_keys(keys)
        handles = (self._rows.handle, *map(handle_of, columns))
        native.dict_remove(handles, source.address, math.prod(shape), streams_of(source))

    def keep(self, mask: Any) -> None:
        """Keeps the keys whose bool in `mask` is True, and renumbers them as Array.keep() does."""
        count = len(self)
        source = find_mask(mask, count, self.device)
        native.dict_keep(self._rows.handle, source.address, count, streams_of(source))

    def clear(self) -> None:
        """Removes every key, and keeps the memory.

        Within a push it empties the columns too, and may be captured in a graph.
        """
        native.dict_clear(self._rows.handle)

    def reserve(self, keys: int) -> None:
        """Makes room for that many keys in all, so that inserting them takes no more memory."""
        native.dict_reserve(self._rows.handle, size(keys))

    def shrink_to_fit(self) -> None:
        """Frees the memory that the keys do not need, apart from rows that views of `keys` show."""
        native.dict_shrink(self._rows.handle)

    def push(self, *columns: Array) -> AbstractContextManager[Sink]:
        """Lets kernels insert within a `with` block, as Array.push() lets them append.

        The Sink is a gpuvec_dict_sink: see gpuvec_insert(3). The columns must be as long as the
        dictionary, and grow in step with it.
        """
        push = Push((self._rows.handle, *map(handle_of, columns)), DICTIONARY_WORDS)
        return cast("AbstractContextManager[Sink]", push)

    def close(self) -> None:
        """Ends its use. It waits and frees the memory, unless `keys` or their views still need it."""
        native.close(self._rows.handle)

    def _find_keys(self, keys: Any) -> tuple[Source, tuple[int, ...]]:
        """Returns where the keys lie, and their shape without that of a key."""
        own = self._rows
        source = find_rows(keys, own.type, own.index)
        axes = len(source.shape) - len(own.row_shape)
        if source.type != own.type:
            raise TypeError(f"the keys are {source.type.name}, and must be {own.type.name}")
        if axes < 0 or tuple(source.shape[axes:]) != own.row_shape:
            raise ValueError(
                f"shape {tuple(source.shape)} does not end in that of a key, {own.row_shape}"
            )
        return source, tuple(source.shape[:axes])

    def _give_rows(self, operation: Any, keys: Any) -> Any:
        source, shape = self._find_keys(keys)
        torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
        of_torch = torch is not None and isinstance(keys, torch.Tensor)
        of_cupy = cupy is not None and isinstance(keys, cupy.ndarray)
        if torch and of_torch:
            rows = torch.empty(
                shape, dtype=torch.int64, device=keys.device if source.stream else "cpu"
            )
            address = rows.data_ptr()
        elif cupy and of_cupy and source.stream:
            with keys.device:
                rows = cupy.empty(shape, np.int64)
            address = rows.data.ptr
        else:
            rows = np.empty(shape, np.int64)
            address = rows.ctypes.data
        operation(self._rows.handle, source.address, math.prod(shape), address, streams_of(source))
        if cupy and of_cupy:
            with keys.device:
                return cupy.asarray(rows)
        return rows.to(keys.device) if of_torch else rows


def _restore_dictionary(
    form: int, facts: dict[str, Any], data: Any, device: Any = None
) -> Dictionary:
    made = Dictionary.__new__(Dictionary)
    made._rows = rows = _pickle.restore_empty(form, facts, device, _rows.create_dictionary)
    keys = np.frombuffer(data, np.uint8).reshape(-1, native.row_bytes(rows.handle))
    native.dict_insert(rows.handle, keys.ctypes.data, len(keys), 0, ())
    return made


def dictionary_handle(dictionary: Dictionary) -> native.Handle:
    """For the package's other modules, which call the C module themselves."""
    return dictionary._rows.handle
