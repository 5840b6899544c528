"""gpuvec.Dictionary with NumPy, beside Python's own dict."""

import copy
import io
import pickle

import gpuvec
import numpy as np
import pytest
from gpuvec._core._array import handle_of
from gpuvec._core._dictionary import dictionary_handle
from gpuvec._core._library import native
from support import DEVICE, on_driver, on_gpu

# Keys (3, -1) and (0, 7) of int16, saved by release 0.3 on the CPU.
PICKLE_1 = bytes.fromhex(
    "8004959a000000000000008c06677075766563948c135f726573746f72655f64696374696f6e617279949394"
    "4b017d94288c056474797065948c05696e743136948c09726f775f7368617065944b0285948c066465766963"
    "65944affffffff8c086d61785f726f7773944e8c057370696c6c944e8c0c636f6d707265737369626c659489"
    "8c0c707573685f74696d656f7574944e7543080300ffff0000070094879452942e"
)


def new(dtype="int64", row_shape=(), **options):
    return gpuvec.Dictionary(dtype, row_shape, device=DEVICE, **options)


@pytest.mark.parametrize(
    ("dtype", "row_shape"),
    [
        ("bool", ()),
        ("uint8", ()),
        ("int64", ()),
        ("int32", (3,)),
        ("uint8", (16,)),
        ("int64", (2, 4)),
    ],
)
def test_rows_are_those_of_pythons_dict(dtype, row_shape):
    chance, plain, d = np.random.default_rng(1), {}, new(dtype, row_shape)
    pool = chance.integers(-(2**63), 2**63, (500, *row_shape)).astype(dtype)
    for _ in range(3):
        keys = pool[chance.integers(500, size=(20, 30))]
        flat = [key.tobytes() for key in keys.reshape(600, -1)]
        assert d.find(keys).ravel().tolist() == [plain.get(key, -1) for key in flat]
        rows = d.insert(keys)
        assert (rows.dtype, rows.shape) == (np.int64, (20, 30))
        assert rows.ravel().tolist() == [plain.setdefault(key, len(plain)) for key in flat]
    assert len(d) == len(plain)
    assert d.keys.read().tobytes() == b"".join(plain)


def test_pythons_numbers_single_keys_and_none():
    d = new()
    assert d.insert([-1, 0, 2**63 - 1, -(2**63), 0]).tolist() == [0, 1, 2, 3, 1]
    assert (d.find(0), d.find(5), d.insert(5).shape) == (1, -1, ())
    assert d.insert([]).shape == d.find(np.empty(0, "i8")).shape == (0,)
    assert d.find(np.arange(-1, 9)[::3]).tolist() == [0, -1, 4, -1]
    assert d.find(d.keys).tolist() == [0, 1, 2, 3, 4]


def test_one_mask_serves_the_keys_and_their_values():
    d, values = new(), gpuvec.Array("int64", device=DEVICE)
    values.append(10 * np.arange(6))
    keys = d.keys
    d.insert(np.arange(6))
    for part in (d, values):
        part.keep([False, True, True, False, False, True])
    assert values.read()[d.find([5, 1, 2])].tolist() == [50, 10, 20]
    assert (keys.read().tolist(), d.find(3)) == ([1, 2, 5], -1)
    d.clear()
    assert (len(d), len(keys), d.find(1), d.insert(2)) == (0, 0, -1, 0)


def test_random_removals_keep_values_with_their_keys():
    chance, plain = np.random.default_rng(2), {}
    d, values = new("int32", (2,)), gpuvec.Array("int64", (3,), device=DEVICE)
    for step in range(40):
        keys = chance.integers(20, size=(chance.integers(150), 2)).astype("i4")
        if step % 2:
            d.remove(keys, values)
            for key in keys.tolist():
                plain.pop(tuple(key), None)
        else:
            d.reserve(len(d) + len(keys))
            d.insert(keys)
            for key in d.keys.read()[len(values) :].tolist():
                values.append(plain.setdefault(tuple(key), [*key, step]))
        if step % 7 == 0:
            d.shrink_to_fit()
        assert len(d) == len(values) == len(plain)
        rows = d.find(np.array(list(plain), "i4").reshape(-1, 2))
        assert values.read()[rows].tolist() == list(plain.values())
    d.remove(d.keys, values)
    assert (len(d), len(values)) == (0, 0)


def test_a_removal_that_is_refused_changes_nothing():
    d, good, short = new(), *(gpuvec.Array("int64", device=DEVICE) for _ in range(2))
    other = new()
    for part in (d, other):
        part.insert([5, 6])
    good.append([50, 60])
    for column, words in [(short, "0 rows"), (good, "twice"), (other.keys, "dictionary's keys")]:
        with pytest.raises(gpuvec.Error, match=words):
            d.remove(5, good, column)
    with pytest.raises(TypeError):
        d.remove(5, np.zeros(2))
    assert (d.keys.read().tolist(), good.read().tolist()) == ([5, 6], [50, 60])


def test_shrinking_frees_all_but_the_rows_that_a_view_shows():
    d, count = gpuvec.Dictionary("int64", device="cpu"), 200_000
    empty = d.bytes_held
    d.insert(np.arange(count))
    shown = np.asarray(d.keys)
    d.remove(np.arange(count))
    d.shrink_to_fit()
    assert shown[-1] == count - 1
    del shown
    d.shrink_to_fit()
    assert d.bytes_held == empty


def test_a_kernels_view_keeps_the_memory():
    with new() as d:
        d.insert([4, 5])
        view = d.kernel_view()
    assert (len(bytes(view)), view.owner.read().tolist()) == (128, [4, 5])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64"])
def test_floating_keys_are_refused_with_the_reason(dtype):
    with pytest.raises(TypeError, match=r"-0\.0"):
        new(dtype)


def test_a_refusal_changes_nothing():
    d = new("int32", (2,), max_rows=3)
    d.insert([[1, 2]])
    for keys, kind in [
        (np.zeros((1, 2), "i8"), TypeError),
        ([[1.5, 2]], ValueError),
        ([[2**31, 0]], OverflowError),
        ([1, 2, 3], ValueError),
        (7, ValueError),
        (np.arange(8, dtype="i4").reshape(4, 2), gpuvec.Error),
    ]:
        with pytest.raises(kind):
            d.insert(keys)
    with pytest.raises(ValueError, match="mask"):
        d.keep([True, True])
    assert (d.keys.read().tolist(), d.find([0, 1])) == ([[1, 2]], -1)


@pytest.mark.parametrize(
    "change",
    [
        lambda keys: keys.append(1),
        lambda keys: keys.extend(1),
        lambda keys: keys.resize(0),
        lambda keys: keys.truncate(0),
        lambda keys: keys.erase(0),
        lambda keys: keys.keep([False]),
        lambda keys: keys.__setitem__(0, 1),
        lambda keys: keys.suspend(),
        lambda keys: keys.push().__enter__(),
        lambda keys: new().push(keys).__enter__(),
    ],
)
def test_the_keys_are_read_only(change):
    d = new()
    d.insert(9)
    assert d.keys.read_only
    with pytest.raises(gpuvec.Error, match="dictionary's keys"):
        change(d.keys)
    assert d.keys.read().tolist() == [9]


def test_the_keys_outlive_their_dictionary():
    with new() as d:
        d.insert([4, 5])
        keys = d.keys
    with pytest.raises(ValueError, match="closed"):
        d.find(4)
    assert "closed" in repr(d)
    del d
    assert keys.read().tolist() == [4, 5]


@pytest.mark.parametrize(
    "clone",
    [
        copy.copy,
        copy.deepcopy,
        lambda d: pickle.loads(pickle.dumps(d, 2)),
        lambda d: gpuvec.load(io.BytesIO(pickle.dumps(d, 5)), device="cpu"),
    ],
)
def test_a_copy_has_the_same_rows(clone):
    d = new("int16", (2,), max_rows=3)
    assert len(clone(d)) == 0
    d.insert([[3, -1], [0, 7]])
    other = clone(d)
    assert other.insert([[1, 1], [0, 7], [3, -1]]).tolist() == [2, 1, 0]
    assert len(d) == 2
    with pytest.raises(gpuvec.Error, match="maximum"):
        other.insert([2, 2])


def test_the_first_format_loads():
    d = gpuvec.load(io.BytesIO(PICKLE_1), device=DEVICE)
    assert d.find([[0, 7], [3, -1], [0, 0]]).tolist() == [1, 0, -1]


@on_driver
def test_a_push_holds_the_dictionary_and_its_columns():
    d, values = new(), gpuvec.Array("f4", device=DEVICE)
    d.insert([1, 2])
    with pytest.raises(gpuvec.Error, match="has 0 rows, and the dictionary has 2"):
        d.push(values).__enter__()
    values.resize(2)
    with d.push(values) as sink:
        assert len(bytes(sink)) == 128
        with pytest.raises(gpuvec.Error, match="a push is open"):
            d.insert(3)
        assert d.find(2) == 1
        d.remove(1)
        assert (d.find(2), sink.sync(), len(values)) == (0, 0, 1)
        d.clear()
        assert (sink.sync(), len(d), len(values)) == (0, 0, 0)
    assert d.insert(2) == 0


@on_driver
def test_columns_do_not_move_without_their_dictionary():
    d, values = new(), gpuvec.Array("int64", device=DEVICE)
    d.insert([1, 2])
    values.append([10, 20])
    mask = np.array([False, True])
    with d.push(), pytest.raises(gpuvec.Error, match="a push is open"):
        native.keep_columns((handle_of(values), dictionary_handle(d)), mask.ctypes.data, 2, ())
    assert values.read().tolist() == [10, 20]


@on_gpu
@pytest.mark.parametrize("change", ["insert", "remove", "reserve", "shrink_to_fit", "clear"])
def test_a_change_lets_replays_of_a_find_end_first(change):
    torch = pytest.importorskip("torch")
    d, keys = new(), torch.arange(100_000, device=DEVICE)
    rows, wrong, graph = d.insert(keys), keys.new_zeros(()), torch.cuda.CUDAGraph()
    arguments = {"insert": [-1 - torch.arange(1 << 22, device=DEVICE)], "remove": [keys]}
    d.reserve(1 << 20)
    wrong += (d.find(keys) != rows).sum()
    with torch.cuda.graph(graph):
        for _ in range(20):
            wrong += (d.find(keys) != rows).sum()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(100):
            graph.replay()
    getattr(d, change)(*{**arguments, "reserve": [1 << 24]}.get(change, []))
    torch.cuda.synchronize()
    assert wrong.item() == 0


@on_gpu
def test_a_removal_in_a_push_may_be_captured():
    torch = pytest.importorskip("torch")
    d, values = new(), gpuvec.Array("int64", device=DEVICE)
    d.insert(np.arange(100))
    values.append(-np.arange(100))
    gone, graph = torch.arange(10, device=DEVICE), torch.cuda.CUDAGraph()
    with d.push(values):
        with torch.cuda.graph(graph):
            d.remove(gone)
            gone += 10
        for _ in range(7):
            graph.replay()
    assert sorted(d.keys.read()) == list(range(70, 100))
    assert (values.read() == -d.keys.read()).all()
