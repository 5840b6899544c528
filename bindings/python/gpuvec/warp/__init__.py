# SPDX-License-Identifier: MIT
"""For NVIDIA Warp: tables that kernels push to, with no capacity.

@gpuvec.warp.table
class Contacts:
    pair: wp.vec2i
    depth: float

@wp.kernel
def collide(out: Contacts.Rows):
    Contacts.push(out, wp.vec2i(wp.tid(), 0), 0.5)

@wp.kernel
def solve(contacts: Contacts.Rows):
    for row in range(wp.tid(), gpuvec.warp.size(contacts), THREADS):
        depth = contacts.depth[row]

contacts = Contacts(device="cuda:0")
wp.launch(collide, 1000, [contacts.rows])
wp.launch(solve, THREADS, [contacts.rows])
"""

import functools
import inspect
import keyword
import linecache
import traceback
import weakref
from typing import Any, ClassVar

import warp as wp

from .._core import _library
from .._core._errors import Status, error
from . import _private, _source
from ._arrays import Column, Count
from ._storage import MAX_ROWS, Storage

__all__ = ["Table", "size", "table"]

_TABLE = "unsigned long long"


@wp.func_native(
    _source.snippet("claim", f"{_TABLE}, int", "table, count"), replay_snippet="return -1;"
)
def _claim(table: wp.uint64, count: int) -> int: ...  # type: ignore[empty-body]


@wp.func_native(_private.IS_COUNTING)
def gpuvec_is_counting() -> bool: ...  # type: ignore[empty-body]


@wp.func_native(_source.snippet("size", _TABLE, "table"))
def _size(table: wp.uint64) -> int: ...  # type: ignore[empty-body]


@wp.func_native(_source.snippet("clear", _TABLE, "table"))
def _clear(table: wp.uint64) -> int: ...  # type: ignore[empty-body]


@wp.func
def size(rows: Any) -> int:
    """In a kernel: the number of rows. No thread may push to the table meanwhile."""
    return _size(rows.gpuvec_table)


@wp.kernel(enable_backward=False)
def _clear_table(table: wp.uint64) -> None:
    _clear(table)


def _launch_clear(storage: Storage) -> None:
    storage.check_open()
    wp.launch(_clear_table, 1, [storage.record.ptr], device=storage.device, record_tape=False)


class _Owner:
    """The table, its rows, its count and its columns each keep this, and with it the memory."""

    def __init__(self, storage: Storage) -> None:
        weakref.finalize(self, _library.native.defer, storage.release).atexit = False


class Table:
    """The base of the classes that table() makes.

    rows    The argument for a kernel's parameter of the type `Rows`.
    count   An array of one int, which is the number of rows. Kernels may only read it, and its
            zero_() is clear().

    Each column is an attribute too. With `count`, it suits kernels that were written for a fixed
    buffer. `max_rows` and `push_timeout` are those of gpuvec.Array.
    """

    Rows: ClassVar[Any]
    push: ClassVar[Any]
    claim: ClassVar[Any]
    columns: ClassVar[dict[str, Any]]

    def __init__(
        self, device: Any = None, *, max_rows: int | None = None, push_timeout: float | None = None
    ) -> None:
        if max_rows is not None and not 0 < max_rows <= MAX_ROWS:
            raise ValueError(f"max_rows is {max_rows}, and Warp's arrays have 1 to {MAX_ROWS} rows")
        self.device = device = wp.get_device(device)
        self._refuse_in_capture("making a table")
        origin = traceback.extract_stack(limit=2)[0]
        storage = self._storage = Storage(self.columns, device, max_rows, push_timeout, origin)
        self._owner = _Owner(storage)
        self.rows = self.Rows()
        self.rows.gpuvec_table = storage.record.ptr
        _private.mark_in_backward_passes(self.rows)
        self.count = Count(storage, functools.partial(_launch_clear, storage), self._owner)
        for name, dtype in self.columns.items():
            column = Column(storage, name, dtype, self._owner)
            setattr(self, name, column)
            setattr(self.rows, name, column)
        self.clear()  # which loads its kernel, as a capture could not

    def __enter__(self) -> Any:
        return self

    def __exit__(self, kind: object, *exception: object) -> None:
        if kind:  # That exception goes on, so a refusal becomes a warning.
            _library.native.defer(self._storage.release)
        else:
            self.close()

    @property
    def bytes_held(self) -> int:
        """With spare capacity."""
        return sum(array.bytes_held for array in self._storage.arrays.values())

    def clear(self) -> None:
        """Removes all rows, and keeps the memory. It does not wait, and may be captured."""
        _launch_clear(self._storage)

    def sync(self) -> int:
        """Waits for the device, and returns the number of rows.

        If rows were refused since the last call, it raises gpuvec.Error with Status.FULL, whose
        `refused` is their number. The table keeps the others, and can go on. If something has
        written to `count`, it raises one with Status.INVALID, and puts the count right.
        """
        self._refuse_in_capture("waiting for a table")
        return self._storage.sync()

    def view(self, name: str) -> Any:
        """After a sync(), an ordinary wp.array over the rows that a column has now."""
        if name not in self.columns:
            raise KeyError(f"{name!r} is none of the columns {list(self.columns)}")
        dtype, rows = self.columns[name], self.sync()
        if not rows:
            return wp.empty(0, dtype=dtype, device=self.device)
        raw = wp.from_dlpack(self._storage.arrays[name].view())
        return wp.array(
            ptr=raw.ptr, dtype=dtype, shape=rows, device=self.device, deleter=lambda *_: raw
        )  # The deleter keeps the memory for as long as the array lives.

    def close(self) -> None:
        """Waits, frees the memory, and then raises what sync() would have raised.

        During a capture it is put off, and warns instead. So does a table that is dropped, or is
        still open when the program ends. A graph that holds the table then finds no rows in it.
        """
        if self.device.is_capturing:
            _library.native.defer(self._storage.release)
        else:
            self._storage.close()

    def _refuse_in_capture(self, what: str) -> None:
        if self.device.is_capturing:
            raise error(Status.UNSUPPORTED, f"{what} cannot be captured in a graph")


def _adding(name: str, module: str, types: dict[str, Any], count: str, stores: list[str]) -> Any:
    """A function that adds rows. Warp compiles from the source, so this writes one.

    It adds none in the passes in which Warp runs a kernel's code a second time.
    """
    lines = [
        f"def {name}({', '.join(types)}):\n",
        f"    if gpuvec_rows.{_private.BACKWARD}:\n",
        "        return -1\n",
        "    if gpuvec_is_counting():\n",
        # Only a function with a side effect is told which pass it is in. Warp drops the side
        # effects of the counting pass, and its own counters give 0 there too.
        "        gpuvec_printf('')\n",
        "        return 0\n",
        f"    gpuvec_row = gpuvec_claim(gpuvec_rows.gpuvec_table, {count})\n",
        *(["    if gpuvec_row >= 0:\n"] if stores else []),
        *(f"        {store}\n" for store in stores),
        "    return gpuvec_row\n",
        # This serves backward launches whose rows are not marked, though not within a wp.func.
        f"def replay({', '.join(types)}):\n",
        "    return -1\n",
    ]
    file = f"<gpuvec.warp.table {module}.{name} {id(lines)}>"
    linecache.cache[file] = (0, None, lines, file)
    scope: dict[str, Any] = {
        "__name__": module,
        "gpuvec_claim": _claim,
        "gpuvec_is_counting": gpuvec_is_counting,
        "gpuvec_printf": wp.printf,
    }
    exec(compile("".join(lines), file, "exec"), scope)  # noqa: S102
    scope[name].__annotations__ = scope["replay"].__annotations__ = types
    function = wp.func(scope[name])
    wp.func_replay(function)(scope["replay"])
    return function


def table(described: type) -> Any:
    """Makes a Table of a class whose annotations are its columns: scalars, vectors or matrices.

    In kernels the class's `Rows` is the type of the table, with an array for each column, and
    `push(rows, ...)` takes a value for each column. `claim(rows, count)` adds that many adjacent
    rows for the kernel to fill. Both return the first new row, or -1 if they are refused.
    """
    name, module = described.__name__, described.__module__
    plain = {bool: wp.bool, int: wp.int32, float: wp.float32}
    annotations = inspect.get_annotations(described, eval_str=True)
    columns = {column: plain.get(dtype, dtype) for column, dtype in annotations.items()}
    taken = {*dir(Table), *Table.__annotations__, "rows", "count", "device"}
    if not columns:
        raise TypeError(f"{name} has no annotated columns")
    for column, dtype in columns.items():
        if column in taken or column.startswith(("_", "gpuvec_")) or keyword.iskeyword(column):
            raise TypeError(f"a table has its own use for the name {column!r}")
        if not wp.types.type_is_value(dtype):
            raise TypeError(f"the column {column} is not a scalar, vector, matrix or transform")
    arrays = {column: wp.array(dtype=dtype) for column, dtype in columns.items()}
    fields = {"gpuvec_table": wp.uint64, _private.BACKWARD: wp.bool, **arrays}
    rows = wp.struct(type(f"{name}Rows", (), {"__annotations__": fields, "__module__": module}))
    stores = [f"gpuvec_rows.{column}[gpuvec_row] = {column}" for column in columns]
    members = {
        "Rows": rows,
        "push": _adding(f"{name}_push", module, {"gpuvec_rows": rows, **columns}, "1", stores),
        "claim": _adding(f"{name}_claim", module, {"gpuvec_rows": rows, "count": int}, "count", []),
        "columns": columns,
        "__module__": module,
    }
    return type(name, (described, Table), members | {"__doc__": described.__doc__})
