"""The array's own calls, with NumPy alone."""

import ast
import contextlib
import copy
import ctypes
import importlib.resources
import inspect
import io
import itertools
import pickle
import re
import subprocess
import sys
import weakref
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import gpuvec
import numpy as np
import pytest
from gpuvec._core._library import native
from support import DEVICE, MIB, TARGET, failing, holding, on_cpu, on_driver, on_fake, program_in


def test_no_framework_is_imported():
    script = "import gpuvec, sys; gpuvec.Array('f4', device='cpu').append([1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"torch", "cupy", "jax", "transformers"} & set(loaded)


def test_the_import_leaves_no_hook():
    hooks = "[*sys.meta_path, *sys.path_hooks, *copyreg.dispatch_table]"
    script = (
        f"import copyreg, numpy, sys; before = {hooks}; import gpuvec; assert before == {hooks}"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_package_is_typed_and_documented():
    assert importlib.resources.files(gpuvec).joinpath("py.typed").is_file()
    for owner in [gpuvec, gpuvec.Array, gpuvec.View]:
        for name, member in vars(owner).items():
            if not name.startswith("_") and (callable(member) or isinstance(member, property)):
                assert inspect.getdoc(member), name
    header = Path(gpuvec.get_include(), "gpuvec.h").read_text()
    assert gpuvec.__version__ == ".".join(re.findall(r"define GPUVEC_VERSION_\w+ (\d+)", header))


def test_the_stub_declares_the_c_modules_functions():
    """An operation's __doc__ has a letter for each argument: see native/native.h."""
    letters = {"Handle": "h", "Handles": "H", "int": "n", "bytes": "t", "Streams": "s"}
    stub = ast.parse(importlib.resources.files(gpuvec).joinpath("_native.pyi").read_text())
    declared = {node.name: node.args for node in stub.body if isinstance(node, ast.FunctionDef)}
    assert set(declared) == set(vars(native))
    for name, function in vars(native).items():
        arguments = declared[name].posonlyargs
        if hasattr(function, "argtypes"):
            assert len(arguments) == len(function.argtypes), name
            continue
        kinds = ["d" if a.arg == "device" else letters.get(a.annotation.id, "o") for a in arguments]
        assert "".join(kinds) == function.__doc__, name


class Table:
    """As a DataFrame does, it gives its columns a common type first, whatever type is asked for."""

    def __init__(self, *columns):
        self.columns = columns

    def __len__(self):
        return len(self.columns[0])

    def __getitem__(self, index):
        return self.columns[index]

    def __array__(self, dtype=None, copy=None):
        return np.asarray(np.stack(self.columns, axis=1), dtype)


def test_a_table_of_mixed_types_never_rounds_its_integers():
    array, keys = (
        gpuvec.Array("i8", (2,), device=DEVICE),
        gpuvec.Dictionary("i8", (2,), device=DEVICE),
    )
    large, small = np.array([2**53 + 1, 2**60 + 1]), np.array([5, 5], "u8")
    for give, rows in [
        (array.append, Table(large[:1], small[:1])),
        (keys.insert, [Table(large, small)]),
    ]:
        with pytest.raises(ValueError, match="one integer type"):
            give(rows)
    array.append(Table(large, small.astype("i8")))
    array.append(Table(np.array([2**53 - 1, 7]), small))
    assert array.read()[:, 0].tolist() == [*large, 2**53 - 1, 7]
    assert len(keys) == 0


def test_shrinking_spares_the_rows_of_a_view_that_never_says_when_it_is_gone():
    array = holding(np.ones(8 * MIB, "u1"))
    interface = "__array_interface__" if TARGET == "cpu" else "__cuda_array_interface__"
    for rows in [8 * MIB, 1]:
        array.truncate(rows)
        assert getattr(array, interface)["shape"] == (rows,)
    array.reserve(32 * MIB)
    array.shrink_to_fit()
    assert array.bytes_held == 8 * MIB


def test_device_names():
    index = gpuvec.CPU if TARGET == "cpu" else 0
    for name in ["auto", DEVICE, DEVICE.removesuffix(":0"), index, np.int64(index)]:
        assert gpuvec.Array("f4", device=name).device == index
    for name in ["gpu", "cuda:", "cuda:-1", "meta", 1.0, None, 1 << 32]:
        with pytest.raises(ValueError, match="not a device"):
            gpuvec.Array("f4", device=name)


@pytest.mark.parametrize(
    ("dtype", "rows", "kind"),
    [
        ("i4", [np.array([2**32 + 5, 7])], OverflowError),
        ("i4", [np.int64(2**32 + 5), 7], OverflowError),
        ("i4", [2**32 + 5, 7], OverflowError),
        ("i8", [2**63, -1], OverflowError),
        ("i8", [2**70, 0], OverflowError),
        ("u1", [-1, 0], OverflowError),
        ("bool", [2, 0], OverflowError),
        ("i4", [1.5, 2], ValueError),
        ("i4", [np.array([np.nan, 2])], ValueError),
        ("i4", [np.inf, 2], OverflowError),
        ("i4", [1j, 2], ValueError),
        ("f4", [np.array([1j, 2])], ValueError),
        ("f4", [1e300, 0], OverflowError),
        ("f2", [70000, 0], OverflowError),
        ("f4", ["1", "2"], TypeError),
        ("f4", [None, 2], TypeError),
    ],
)
def test_conversion_never_changes_a_value(dtype, rows, kind):
    array = gpuvec.Array(dtype, (2,), device=DEVICE)
    with pytest.raises(kind):
        array.append(rows)
    assert len(array) == 0


@pytest.mark.parametrize(
    ("dtype", "row", "stored"),
    [
        ("i4", np.array([2**31 - 1, -(2**31)]), [2**31 - 1, -(2**31)]),
        ("u8", [2**64 - 1, 1], [2**64 - 1, 1]),
        ("i8", [2**60 + 1, 2.0], [2**60 + 1, 2]),
        ("f2", [0.1, np.inf], [0.0999755859375, np.inf]),
        ("f8", [2**70, Fraction(1, 2)], [2.0**70, 0.5]),
        ("bool", [1, False], [True, False]),
    ],
)
def test_conversion_takes_what_fits(dtype, row, stored):
    array = gpuvec.Array(dtype, (2,), device=DEVICE)
    array.append([row])
    assert array.read().tolist() == [stored]


def test_selection():
    values = np.arange(30000, dtype="i2").reshape(-1, 3)
    mask = np.random.default_rng(1).random(len(values)) < 0.5
    array = holding(values[:2])
    array.append(values, where=mask)
    array.append(holding(values), where=holding(~mask))
    array.append(values[0], where=True)
    array.append(values[:2], where=[False, True])
    expected = np.concatenate([values[:2], values[mask], values[~mask], values[:2]])
    assert np.array_equal(array.read(), expected)
    array.keep(expected[:, 0] % 2 == 0)
    array.erase(1, 100)
    assert np.array_equal(
        array.read(), np.delete(expected[expected[:, 0] % 2 == 0], range(1, 101), 0)
    )


def test_nothing_to_select_from():
    array = holding(np.arange(0))
    array.append(np.arange(0), where=[])
    array.keep([])
    assert len(array) == len(array.copy()) == 0


def test_a_wrong_mask_changes_nothing():
    array = holding(np.arange(3))
    for call in [array.keep, lambda mask: array.append([4, 5, 6], where=mask)]:
        with pytest.raises(TypeError, match="bool"):
            call(np.array([0, 1, 2]))
        for mask in [[True] * 2, [True] * 4, [[True] * 3]]:
            with pytest.raises(ValueError, match="3 rows"):
                call(mask)
    with failing("INVALID", "size of 3"):
        array.erase(2, 2)
    assert array.read().tolist() == [0, 1, 2]


def test_resize_zeroes_and_extend_does_not_write():
    array = holding(np.arange(1, 6))
    array.resize(2)
    array.extend(1)
    array.resize(5)
    assert array.read().tolist() == [1, 2, 3, 0, 0]
    array.extend(MIB)
    assert array.capacity >= len(array) == MIB + 5


def test_shrinking_gives_memory_back():
    array = holding(np.arange(2 * MIB))
    array.truncate(10)
    array.shrink_to_fit()
    assert array.bytes_held <= 2 * MIB
    assert array.read().tolist() == list(range(10))


def test_shrinking_spares_what_a_view_shows():
    array = holding(np.arange(2 * MIB))
    view = array.view()
    array.truncate(10)
    array.shrink_to_fit()
    assert (len(array), array.bytes_held) == (10, 16 * MIB)
    del view
    array.shrink_to_fit()
    assert array.bytes_held <= 2 * MIB


@pytest.mark.parametrize("keep", [True, False])
def test_suspending(keep):
    values = np.arange(MIB)
    array = holding(values)
    for _ in range(2):
        array.suspend(keep)
    assert (array.suspended, len(array)) == (True, MIB)
    assert array.bytes_held == (8 * MIB if keep and TARGET == "cpu" else 0)
    for call in [array.read, array.view, array.copy, lambda: array.append([1])]:
        with failing("INVALID", "resume it first"):
            call()
    for _ in range(2):
        array.resume()
    assert np.array_equal(array.read(), values * keep)
    array.suspend()  # and it can be dropped like this


def test_closing():
    with holding(np.arange(4)) as array:
        assert not array.closed
    array.close()
    assert array.closed
    assert "closed" in repr(array)
    for call in [array.read, array.view, array.__len__, array.resume, lambda: array.append([1])]:
        with pytest.raises(ValueError, match="closed"):
            call()


def test_a_view_outlives_closing():
    array = holding(np.arange(4))
    view = np.asarray(array) if TARGET == "cpu" else array.view()
    array.close()
    other = holding(np.arange(0))
    other.append(view)
    assert other.read().tolist() == [0, 1, 2, 3]


@on_cpu
def test_closing_frees_once_the_views_are_gone():
    def readable(address):
        ranges = re.findall(r"^(\w+)-(\w+) r", Path("/proc/self/maps").read_text(), re.MULTILINE)
        return any(int(low, 16) <= address < int(high, 16) for low, high in ranges)

    array = holding(np.arange(4))
    view = np.asarray(array)
    address = view.ctypes.data
    array.close()
    assert readable(address)
    del view
    assert not readable(address)


@pytest.mark.parametrize("how", [gpuvec.Array.copy, copy.copy, copy.deepcopy])
def test_a_copy_is_its_own(how):
    array = holding(np.arange(6).reshape(3, 2), max_rows=4)
    other = how(array)
    array.truncate(0)
    array.append([8, 9])
    assert other.read().tolist() == [[0, 1], [2, 3], [4, 5]]
    assert other.device == array.device
    with failing("FULL", "maximum"):
        other.resize(5)


def test_copies_between_devices():
    there = holding(np.arange(5)).copy("cpu")
    back = there.copy(DEVICE)
    assert there.device == gpuvec.CPU
    assert there.read().tolist() == back.read().tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("rows", [0, 5])
def test_pickling(protocol, rows):
    values = np.arange(rows * 6, dtype="c8").reshape(rows, 2, 3)
    array = holding(values)
    loaded = pickle.loads(pickle.dumps(array, protocol))
    assert (loaded.device, loaded.dtype) == (array.device, "c8")
    assert np.array_equal(loaded.read(), values)


def test_a_loaded_array_goes_with_its_last_reference():
    loaded = weakref.ref(pickle.loads(pickle.dumps(holding(np.arange(3)))))
    assert loaded() is None


@on_cpu
def test_the_manuals_replay_buffer_keeps_the_latest_rows():
    scope = {"gpuvec": gpuvec}
    exec(program_in("python.md", "class Replay"), scope)  # noqa: S102
    replay, added = scope["Replay"]("int64", (), 10), 0
    for count in (3, 4, 5, 1, 27, 0, 10):
        replay.add(np.arange(added, added + count))
        added += count
        assert sorted(replay.rows.read()) == list(range(max(added - 10, 0), added))


# As release 0.2 writes it. It must load for ever.
PICKLE = (
    b"\x80\x03cgpuvec\n_restore\nK\x01}(X\x05\x00\x00\x00dtypeX\x08\x00"
    b"\x00\x00bfloat16X\t\x00\x00\x00row_shapeK\x02\x85X\x06\x00\x00\x00devi"
    b"ceJ\xff\xff\xff\xffX\x08\x00\x00\x00max_rowsK\x07X\x05\x00\x00\x00spillNX\x0c\x00"
    b"\x00\x00compressible\x89X\x0c\x00\x00\x00push_timeoutNuC\x08"
    b"\x80?\x00@@@\x80@\x87R."
)


def test_the_pickle_is_pinned():
    array = pickle.loads(PICKLE)
    assert (str(array.dtype), array.shape, array.device) == ("bfloat16", (2, 2), gpuvec.CPU)
    assert array.read(bits=True).tolist() == [[0x3F80, 0x4000], [0x4040, 0x4080]]
    with failing("FULL", "maximum of 7"):
        array.resize(8)
    facts = {"dtype": "bfloat16", "row_shape": (2,), "device": -1, "max_rows": 7, "spill": None}
    facts |= {"compressible": False, "push_timeout": None}
    assert array.__reduce_ex__(4)[1] == (1, facts, b"\x80?\0@@@\x80@")
    with pytest.raises(pickle.UnpicklingError, match="format 2"):
        pickle.loads(PICKLE.replace(b"\nK\x01", b"\nK\x02", 1))


def test_an_error_survives_pickling():
    with pytest.raises(gpuvec.Error) as caught:
        gpuvec.Array("f4", device=99)
    assert pickle.loads(pickle.dumps(caught.value)).status is gpuvec.Status.NO_DEVICE


@pytest.mark.parametrize(
    ("name", "size"), [("bfloat16", 2), ("float8_e4m3fn", 1), ("float8_e5m2", 1)]
)
def test_small_floats_need_only_numpy(name, size, monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    array = gpuvec.Array(name, (3,), device=DEVICE)
    array.resize(2)
    array.append(array)
    assert (array.dtype, array.read(bits=True).nbytes) == (name, 12 * size)
    for call in [array.read, lambda: array.append([1, 2, 3])]:
        with pytest.raises(TypeError, match="ml_dtypes"):
            call()
    with pytest.raises(TypeError, match=f"to an array of {name}"):
        array.append(np.ones(3, f"u{size}"))


def test_small_floats_with_ml_dtypes():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    array = holding(np.array([1.5, 2], bfloat16))
    array.append([3, 0.5])
    assert array.dtype == array.read().dtype == bfloat16
    assert array.read().tolist() == [1.5, 2, 3, 0.5]
    assert TARGET != "cpu" or np.asarray(array).tolist() == [1.5, 2, 3, 0.5]


@on_driver
def test_spilling_and_compression():
    values = np.arange(MIB)
    array = holding(values, spill=(2 * MIB, 64 * MIB), compressible=True)
    assert array.bytes_held - array.bytes_spilled == 2 * MIB
    assert np.array_equal(array.read(), values)


@on_fake
def test_the_frameworks_caches_are_emptied_once(monkeypatch):
    cache, emptied = [gpuvec.Array("u1", device=0)], []
    cache[0].reserve(700 * MIB)

    def empty_cache():
        emptied.append(True)
        while cache:
            cache.pop().close()

    cuda = SimpleNamespace(is_initialized=lambda: True, empty_cache=empty_cache)
    inner = SimpleNamespace(_cuda_getCurrentRawStream=lambda index: 0)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda, _C=inner))
    array = gpuvec.Array("u1", device=0)
    array.reserve(700 * MIB)
    assert len(emptied) == 1
    with failing("NO_MEMORY", "out of memory"):
        gpuvec.Array("u1", device=0).reserve(700 * MIB)
    assert len(emptied) == 2


@on_driver
def test_a_push_locks_its_columns():
    first, second = holding(np.arange(3)), holding(np.ones((3, 2), "f4"))
    with first.push(second) as sink:
        assert len(bytes(sink)) == 64
        assert ctypes.c_uint64.from_address(sink.ctypes.data + 16).value == 3  # the first slot
        sink.order(4)
        assert sink.sync() == 0
        assert first.read().tolist() == [0, 1, 2]
        for call in [second.close, lambda: second.append([1, 2]), first.push().__enter__]:
            with failing("INVALID"):
                call()
    with pytest.raises(ValueError, match="ended"):
        sink.sync()
    with pytest.raises(KeyError), second.push():
        raise KeyError
    second.append([1, 2])
    with failing("INVALID"), first.push(second):
        pass
    second.close()


@on_cpu
def test_the_cpu_cannot_push():
    with failing("UNSUPPORTED"), holding(np.arange(3)).push():
        pass


def test_a_closed_array_is_not_kept():
    array = holding(np.arange(3))
    alive = weakref.ref(array)
    pickle.dumps(array)
    array.copy().append(array)
    array.close()
    del array
    assert not alive()


KEYS = [0, 5, -1, -6, np.int8(2), (1, 0), (slice(1, 3), 1), (2, slice(None, None, -1))]
ENDS = [None, -9, -2, 0, 3, 9]


def test_rows_are_read_by_index_and_slice():
    values = np.arange(18).reshape(6, 3)
    array = holding(values)
    slices = [
        slice(*ends, step) for ends in itertools.product(ENDS, ENDS) for step in (1, 2, -1, -4)
    ]
    for key in [*KEYS, *slices]:
        assert np.array_equal(array[key], values[key]), key
    assert [row.tolist() for row in array] == values.tolist()
    assert holding(np.array([1.5]))[0] == 1.5
    for key in [6, -7, 1 << 70]:
        with pytest.raises(IndexError, match="among 6"):
            array[key]
    for key in [1.0, [1, 2], np.array([1]), True, None, "a", ...]:
        with pytest.raises(TypeError, match="an index or a slice"):
            array[key]


def test_rows_are_replaced_by_index_and_slice():
    array = holding(np.zeros((4, 2), "i4"))
    array[-1] = [1, 2]
    array[:2] = np.array([[3, 4], [5, 6]], "i4")
    for key, rows, kind in [
        (slice(0, 2), [7, 7], ValueError),
        (slice(0, 4, 2), [[7, 7]] * 2, ValueError),
        (0, [7, 7, 7], ValueError),
        (0, np.ones(2), TypeError),
        (4, [7, 7], IndexError),
    ]:
        with pytest.raises(kind):
            array[key] = rows
    assert array.read().tolist() == [[3, 4], [5, 6], [0, 0], [1, 2]]


def test_hidden_values_are_refused():
    array, hidden = holding(np.ones((0, 3))), np.ma.masked_equal([1.0, -9999, 3], -9999)
    for rows, where in [(hidden, None), ([hidden], None), (np.ones((3, 3)), hidden < 5)]:
        with pytest.raises(ValueError, match="a mask hides"):
            array.append(rows, where=where)
    array.append(np.ma.masked_equal([1.0, 2, 3], -9999))
    assert array.read().tolist() == [[1, 2, 3]]


def test_a_view_cannot_be_duplicated():
    array = holding(np.arange(2))
    for duplicate in [copy.deepcopy, pickle.dumps]:
        with pytest.raises(TypeError, match="only an address"):
            duplicate(array.view())
    array.append(copy.copy(array.view()))
    assert array.read().tolist() == [0, 1, 0, 1]


def test_a_vector_type_is_refused_with_advice():
    with pytest.raises(TypeError, match=re.escape("Array('float32', (3,))")):
        gpuvec.Array(ctypes.c_float * 3)  # as Warp's vec3 is


def test_a_pickle_loads_onto_another_device():
    saved = pickle.dumps({"rows": [holding(np.arange(3), max_rows=5)]})
    for device in ["cpu", DEVICE]:
        (array,) = gpuvec.load(io.BytesIO(saved), device=device)["rows"]
        assert (array.device, array.read().tolist()) == (
            gpuvec.Array("u1", device=device).device,
            [0, 1, 2],
        )
        with failing("FULL"):
            array.resize(6)


def test_a_pickle_from_a_missing_gpu_says_how_to_load_it():
    saved = PICKLE.replace(b"ceJ\xff\xff\xff\xff", b"ceK\x63")
    with failing("NO_DEVICE", 'gpuvec.load(file, device="cpu")'):
        pickle.loads(saved)
    assert gpuvec.load(io.BytesIO(saved), device="cpu").shape == (2, 2)


@on_driver
def test_rows_on_a_gpu_go_into_an_array_on_the_cpu():
    source, array = holding(np.arange(3)), gpuvec.Array("i8", device="cpu")
    lender = SimpleNamespace(
        __dlpack__=source.__dlpack__, __dlpack_device__=source.__dlpack_device__
    )
    array.append(source)
    array.append(lender, where=holding(np.array([False, True, True])))
    assert array.read().tolist() == [0, 1, 2, 1, 2]


@on_driver
def test_a_push_that_is_dropped_ends_and_a_sink_keeps_no_array():
    array = holding(np.arange(3))
    push = array.push()
    sink = push.__enter__()
    del push
    array.append([3])
    with contextlib.ExitStack() as stack:
        sink = stack.enter_context(array.push())
    del array
    gpuvec.empty_cache()
    with pytest.raises(ValueError, match="ended"):
        sink.order(1)
    with pytest.raises(TypeError, match=r"gpuvec\.Array"):
        holding(np.arange(3)).push([1, 2, 3])
