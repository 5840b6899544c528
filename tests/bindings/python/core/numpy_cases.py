"""What programs of release 0.1 rely on, with NumPy alone, on GPUVEC_TARGET."""

import contextlib
import ctypes
import os
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import gpuvec
import numpy as np
import pytest

TARGET = os.environ["GPUVEC_TARGET"]
DEVICE = gpuvec.CPU if TARGET == "cpu" else 0

on_cpu = pytest.mark.skipif(TARGET != "cpu", reason="needs the CPU")
on_gpu = pytest.mark.skipif(TARGET == "cpu", reason="needs a driver")
on_fake = pytest.mark.skipif(TARGET != "fake", reason="needs the fake driver")


def holding(values, **options):
    array = gpuvec.Array(values.dtype, values.shape[1:], device=DEVICE, **options)
    array.append(values)
    return array


def foreign(array, **changes):
    facts = {**array.__cuda_array_interface__, **changes}
    return SimpleNamespace(owner=array, __cuda_array_interface__=facts)


@pytest.mark.parametrize("dtype", ["bool", "u1", "i8", "f2", "f4", "c16"])
def test_batches_and_single_rows(dtype):
    values = np.arange(60).reshape(10, 2, 3).astype(dtype)
    array = holding(values[:0])
    assert array.read().shape == (0, 2, 3)
    for rows in [values[:4], values[4], values[5:7].tolist(), np.asfortranarray(values[7:])]:
        array.append(rows)
    assert (len(array), array.shape, array.dtype, array.device) == (10, (10, 2, 3), dtype, DEVICE)
    assert np.array_equal(array.read(), values)


def test_numbers_and_the_array_itself():
    array = holding(np.arange(3)[::-1])
    array.append(7)
    array.append(array)
    assert array.read().tolist() == [2, 1, 0, 7] * 2


def test_truncate_keeps_the_memory():
    array = holding(np.arange(5))
    array.reserve(1 << 20)
    held = array.bytes_held
    array.truncate(2)
    array.truncate(4)
    array.append([9])
    assert array.read().tolist() == [0, 1, 9]
    assert array.bytes_held == held >= 8 << 20


def test_threads_lose_no_row():
    array = holding(np.arange(0))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(array.append, np.arange(1 << 20).reshape(256, -1)))
    assert np.array_equal(np.sort(array.read()), np.arange(1 << 20))


def test_a_refusal_changes_nothing():
    array = holding(np.ones((2, 3), "f4"), max_rows=4)
    with pytest.raises(TypeError, match="float64 to an array of float32"):
        array.append(np.ones((1, 3)))
    for shape in [(), (6,), (3, 2), (1, 1, 3)]:
        with pytest.raises(ValueError, match="shape"):
            array.append(np.ones(shape, "f4"))
    for call in [array.reserve, array.truncate]:
        for size in [-1, 1 << 64]:
            with pytest.raises(ValueError, match="not a size"):
                call(size)
    with pytest.raises(gpuvec.Error, match="maximum of 4"):
        array.append(np.ones((3, 3), "f4"))
    assert array.read().tolist() == [[1, 1, 1]] * 2


def test_errors_carry_their_status():
    for kind, status, call in [
        (MemoryError, "NO_MEMORY", lambda: holding(np.ones(1)).reserve(1 << 50)),
        (gpuvec.Error, "NO_DEVICE", lambda: gpuvec.Array("f4", device=99)),
        (gpuvec.Error, "INVALID", lambda: gpuvec.Array("f4", (0,), device=DEVICE)),
    ]:
        with pytest.raises(kind) as caught:
            call()
        assert caught.value.status == gpuvec.Status[status]
        del caught  # its traceback holds this frame, and so the array


def test_an_error_does_not_keep_the_array():
    array = holding(np.ones(1))
    alive = weakref.ref(array)
    with contextlib.suppress(MemoryError):
        array.reserve(1 << 50)
    del array
    assert not alive()


@pytest.mark.parametrize("dtype", ["O", "U3", "i4,i4", np.dtype("f4").newbyteorder()])
def test_only_numbers_are_held(dtype):
    with pytest.raises(TypeError, match="not a number"):
        gpuvec.Array(dtype, device=DEVICE)


@on_cpu
def test_a_view_outlives_growth_and_the_name():
    array = holding(np.arange(4))
    early, alive = np.asarray(array), weakref.ref(array)
    array.append(np.arange(1 << 21))
    early[0] = 5
    assert array.read()[0] == 5
    del array
    assert alive()
    assert early.tolist() == [5, 1, 2, 3]
    del early
    assert not alive()


@on_cpu
def test_the_cpu_refuses_device_memory():
    array = holding(np.ones(1))
    assert not hasattr(array, "__cuda_array_interface__")
    with pytest.raises(ValueError, match="another device"):
        array.append(SimpleNamespace(__cuda_array_interface__=array.__array_interface__))


@on_gpu
def test_the_interface():
    array = holding(np.ones((0, 3), "f4"))
    assert array.__cuda_array_interface__["data"] == (0, False)
    array.append([1, 2, 3])
    early = array.__cuda_array_interface__
    array.append(np.ones((1 << 20, 3), "f4"))
    assert array.__cuda_array_interface__ == {**early, "shape": ((1 << 20) + 1, 3)}
    with pytest.raises(TypeError, match=r"read\(\)"):
        np.asarray(array)


@on_gpu
def test_foreign_rows():
    values = np.arange(4, dtype="i4").reshape(2, 2)
    array = holding(values[:0])
    array.append(foreign(holding(values), stream=2, strides=(8, 4)))
    with pytest.raises(ValueError, match="contiguous"):
        array.append(foreign(holding(values), strides=(4, 8)))
    assert np.array_equal(array.read(), values)


@on_fake
def test_a_view_waits_for_appends_and_an_append_does_not():
    queued = ctypes.CDLL("libcuda.so.1").fake_queued
    gpuvec.empty_cache()
    array = holding(np.ones(4))
    assert queued() > 0
    assert array.__cuda_array_interface__["shape"] == (4,)
    assert queued() == 0
