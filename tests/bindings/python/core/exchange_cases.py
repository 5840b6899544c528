"""DLPack, the order of streams, and freeing, with NumPy and the bare driver alone."""

import ctypes
import os
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path
from types import SimpleNamespace

import gpuvec
import numpy as np
import pytest
from support import DEVICE, MIB, TARGET, Driver, failing, holding, on_cpu, on_driver, on_fake

pytestmark = pytest.mark.skipif(not hasattr(np, "from_dlpack"), reason="needs NumPy 1.23")


def pointer_in(capsule, name):
    function = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    return function(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


def address_in(capsule):
    """A DLTensor begins with it."""
    return ctypes.c_void_p.from_address(pointer_in(capsule, b"dltensor")).value


def only_dlpack(source):
    return SimpleNamespace(__dlpack__=source.__dlpack__, __dlpack_device__=source.__dlpack_device__)


@pytest.fixture
def driver(request):
    driver = Driver(blocking=getattr(request, "param", False))
    yield driver
    driver.close()


@on_cpu
@pytest.mark.parametrize("dtype", ["u1", "i2", "i8", "f2", "f4", "f8", "c8"])
def test_numpy_takes_a_view(dtype):
    values = np.arange(12).reshape(2, 3, 2).astype(dtype)
    array = holding(values)
    view, alive = np.from_dlpack(array), weakref.ref(array)
    array.append(np.zeros((MIB // 8, 3, 2), dtype))
    assert np.shares_memory(view, np.asarray(array))
    del array
    assert view.dtype == dtype
    assert np.array_equal(view, values)
    del view
    assert not alive()


@on_cpu
def test_a_view_spans_rows_that_come_later():
    array = gpuvec.Array("i8", device=DEVICE, max_rows=4 * MIB)
    view = np.from_dlpack(array.view(4 * MIB))
    array.append(np.arange(MIB))
    assert (len(view), view[MIB - 1]) == (4 * MIB, MIB - 1)


def test_a_view_has_limits():
    array = holding(np.arange(3), max_rows=10)
    with pytest.raises(ValueError, match="max_rows"):
        array.view(11)
    with pytest.raises(ValueError, match="max_rows"):
        holding(np.arange(3)).view(1 << 60)
    with pytest.raises(BufferError, match="spans"):
        array.append(array.view(4))
    with pytest.raises(BufferError, match="spans"):
        array.view(4).__dlpack__(copy=True)
    with pytest.raises(BufferError, match="device"):
        array.__dlpack__(dl_device=(2, 5))


def test_the_capsules_follow_the_specification():
    array = gpuvec.Array("bfloat16", (3, 2), device=DEVICE)
    alive = weakref.ref(array)
    empty = array.__dlpack__()
    assert address_in(empty) is None
    array.resize(4)
    capsule = array.__dlpack__(max_version=(1, 3))
    words = (ctypes.c_uint32 * 20).from_address(pointer_in(capsule, b"dltensor_versioned"))
    place = [1, 0] if TARGET == "cpu" else [2, 0]
    assert (words[0], words[6]) == (1, 0)  # the major version, and the flags
    assert words[10:14] == [*place, 3, 4 | 16 << 8 | 1 << 16]  # the device, the axes and the type
    layout = (ctypes.POINTER(ctypes.c_int64) * 2).from_address(ctypes.addressof(words) + 56)
    assert [sizes[:3] for sizes in layout] == [[4, 3, 2], [6, 2, 1]]  # the shape and the strides
    assert array.__dlpack_device__() == tuple(place)
    del array, empty
    assert alive()
    del capsule
    assert not alive()


def test_copies_on_request():
    array = holding(np.arange(3))
    own, copy = array.__dlpack__(), array.__dlpack__(copy=True)
    assert address_in(own) != address_in(copy)
    host = array.__dlpack__(dl_device=(1, 0), copy=True)
    assert (ctypes.c_int64 * 3).from_address(address_in(host))[:] == [0, 1, 2]
    if TARGET != "cpu":
        with pytest.raises(BufferError):
            array.__dlpack__(dl_device=(1, 0), copy=False)


def test_the_deleter_may_run_on_a_foreign_thread():
    array = holding(np.arange(3))
    capsule, threads = array.__dlpack__(), []
    weakref.finalize(array, lambda: threads.append(threading.current_thread()))
    del array
    address, used = pointer_in(capsule, b"dltensor"), ctypes.c_char_p(b"used_dltensor")
    ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), used)
    deleter, thread, libc = (
        ctypes.c_void_p.from_address(address + 56),
        ctypes.c_ulong(),
        ctypes.CDLL(None),
    )
    assert libc.pthread_create(ctypes.byref(thread), None, deleter, ctypes.c_void_p(address)) == 0
    libc.pthread_join(thread, None)
    for _ in range(1000):
        time.sleep(0 if threads else 0.01)
    assert threads == [threading.main_thread()]


def test_rows_come_through_dlpack():
    values = np.arange(12, dtype="f4").reshape(4, 3)
    array = holding(values[:0])
    for rows in [values, values[::-2], np.asfortranarray(values), holding(values)]:
        array.append(only_dlpack(rows))
    assert np.array_equal(array.read(), np.concatenate([values, values[::-2], values, values]))
    with pytest.raises(TypeError, match="int32 to an array of float32"):
        array.append(only_dlpack(values.astype("i4")))


class Pending:
    """Like a result of JAX: still being computed, and only DLPack says when it is ready."""

    def __init__(self, driver, count):
        self.array = holding(np.zeros(count, "u1"))
        self.__cuda_array_interface__ = self.array.__cuda_array_interface__
        self.__dlpack_device__ = self.array.__dlpack_device__
        driver.stall()
        driver.fill(self.__cuda_array_interface__["data"][0], 7, count)
        self.driver = driver

    def __dlpack__(self, stream):
        event, call = ctypes.c_void_p(), self.driver.call
        call("EventCreate", 2000, ctypes.byref(event), 2)
        call("EventRecord", 2000, event, self.driver.stream)
        call("StreamWaitEvent", 3020, ctypes.c_void_p(stream), event, 0)
        call("EventDestroy", 4000, event)
        return self.array.__dlpack__(stream=stream)


@on_driver
def test_a_result_that_is_not_ready_is_waited_for(driver):
    array, rows = gpuvec.Array("u1", device=DEVICE), Pending(driver, 1000)
    lender = weakref.ref(rows.array)
    array.append(rows)
    del rows
    assert TARGET == "fake" or (driver.busy() and lender())
    assert array.read().tolist() == [7] * 1000
    for _ in range(1000):
        time.sleep(0.01 if lender() else 0)
    assert not lender()


@on_driver
def test_a_consumers_stream_follows_the_appends(driver):
    array, result = holding(np.ones(100, "u1")), holding(np.zeros(100, "u1"))
    to = result.__cuda_array_interface__["data"][0]
    array.truncate(0)
    array.append(np.full(100, 2, "u1"))
    capsule = array.__dlpack__(stream=driver.stream.value)
    driver.copy(to, address_in(capsule), 100)
    driver.sync()
    assert result.read().tolist() == [2] * 100


@on_driver
@pytest.mark.parametrize("finish", ["read", "suspend", "keep"])
def test_waiting_covers_every_stream(driver, finish):
    array = holding(np.zeros(100, "u1"))
    address = array.__cuda_array_interface__["data"][0]
    driver.stall()
    driver.fill(address, 3, 100)
    if finish == "suspend":
        array.suspend()
        array.resume()
    if finish == "keep":
        array.keep([True] * 100)
    assert finish == "read" or not driver.busy()
    assert array.read().tolist() == [3] * 100


@on_driver
@pytest.mark.parametrize("interface", ["dlpack", "cuda"])
def test_dropping_neither_blocks_nor_frees_too_early(driver, interface):
    array, result = holding(np.full(8 * MIB, 5, "u1")), holding(np.zeros(100, "u1"))
    to = result.__cuda_array_interface__["data"][0]
    if interface == "cuda":
        address = array.__cuda_array_interface__["data"][0]
    else:
        capsule = array.__dlpack__(stream=-1)
        address = address_in(capsule)
        array.read()
        del capsule
    driver.stall()
    driver.copy(to, address, 100)
    del array
    assert driver.busy()
    other = holding(np.zeros(8 * MIB, "u1"))  # would overwrite memory that was reused too soon
    assert result.read().tolist() == [5] * 100
    del other
    gpuvec.empty_cache()
    assert not driver.is_mapped(address)


@on_driver
@pytest.mark.parametrize("driver", [True], indirect=True)
def test_what_a_capture_delayed_is_freed_unasked(driver):
    array = holding(np.ones(1, "u1"))
    array.reserve(100 * MIB if TARGET == "fake" else 3000 * MIB)  # more than is kept for reuse
    address = array.__cuda_array_interface__["data"][0]
    driver.begin_capture()
    del array
    time.sleep(0.2)
    driver.end_capture()
    for _ in range(1000):
        time.sleep(0.01 if driver.is_mapped(address) else 0)
    assert not driver.is_mapped(address)


def run_apart(function, **settings):
    """Runs a function of this file in a process of its own."""
    script = f"import exchange_cases; exchange_cases.{function.__name__}()"
    command, environment = [sys.executable, "-c", script], {**os.environ, **settings}
    subprocess.run(command, cwd=Path(__file__).parent, env=environment, check=True)


def reset_and_go_on():
    driver = Driver()
    driver.close()
    driver.call("DevicePrimaryCtxReset", 11000, 0)
    assert holding(np.arange(3)).read().tolist() == [0, 1, 2]


def use_two_gpus():
    first = holding(np.arange(3))
    second = first.copy("cuda:1")
    assert (second.__dlpack_device__(), second.read().tolist()) == ((2, 1), [0, 1, 2])
    for rows in [first, only_dlpack(first)]:
        with pytest.raises(ValueError, match="another device"):
            second.append(rows)
    first.grant("cuda:1")
    with failing("UNSUPPORTED"):
        first.grant("cpu")


@on_fake
def test_new_arrays_work_after_a_reset():
    run_apart(reset_and_go_on)


@on_fake
def test_two_gpus():
    run_apart(use_two_gpus, GPUVEC_FAKE_GPUS="2")


@on_fake
def test_scarce_memory_is_back_on_return(driver):
    array = holding(np.ones(1, "u1"))
    array.reserve(500 * MIB)
    address = array.__cuda_array_interface__["data"][0]
    driver.stall()
    del array
    assert not driver.is_mapped(address)


@on_driver
@pytest.mark.parametrize("driver", [True], indirect=True)
def test_a_capture_is_not_spoiled(driver):
    dropped, closed, kept = (holding(np.ones(100, "u1")) for _ in range(3))
    addresses = [array.__cuda_array_interface__["data"][0] for array in (dropped, closed, kept)]
    driver.begin_capture()
    driver.fill(addresses[2], 1, 100)
    del dropped
    closed.close()
    del closed
    kept.reserve(8 * MIB)
    kept.extend(12 * MIB)
    driver.fill(addresses[2], 1, 12 * MIB)
    kept.__dlpack__(stream=driver.stream.value)
    for call in [kept.read, kept.suspend, kept.shrink_to_fit, gpuvec.empty_cache]:
        with failing("UNSUPPORTED", "captured"):
            call()
    driver.end_capture()
    gpuvec.empty_cache()
    assert [driver.is_mapped(address) for address in addresses] == [False, False, True]


@on_driver
def test_sync_waits_for_work_on_views(driver):
    array = holding(np.zeros(100, "u1"))
    address = array.__cuda_array_interface__["data"][0]
    driver.stall()
    driver.fill(address, 3, 100)
    array.sync()
    assert not driver.busy()


@on_fake
def test_many_middling_arrays_leave_room_when_dropped(driver):
    arrays = [gpuvec.Array("u1", device=0) for _ in range(60)]
    for array in arrays:
        array.reserve(16 * MIB)
    addresses = [address_in(array.view(1).__dlpack__(stream=-1)) for array in arrays]
    driver.stall()
    del arrays, array
    assert sum(map(driver.is_mapped, addresses)) <= 20


def test_any_number_of_views_may_be_dropped_on_foreign_threads():
    arrays, libc = [holding(np.arange(3)) for _ in range(100)], ctypes.PyDLL(None)
    alive, capsules = list(map(weakref.ref, arrays)), [array.__dlpack__() for array in arrays]
    del arrays
    used, thread = ctypes.c_char_p(b"used_dltensor"), ctypes.c_ulong()
    # This thread keeps the GIL while it waits, as one of a framework's callers may.
    for capsule in capsules:
        address = pointer_in(capsule, b"dltensor")
        ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), used)
        deleter = ctypes.c_void_p.from_address(address + 56)
        assert (
            libc.pthread_create(ctypes.byref(thread), None, deleter, ctypes.c_void_p(address)) == 0
        )
        libc.pthread_join(thread, None)
    for _ in range(1000):
        time.sleep(0.01 if any(array() is not None for array in alive) else 0)
    assert all(array() is None for array in alive)


@on_cpu
def test_numpy_is_refused_a_conversion_without_a_copy():
    pytest.importorskip("ml_dtypes")
    array = gpuvec.Array("bfloat16", device="cpu")
    array.append([1.5])
    with pytest.raises(ValueError, match="without a copy"):
        array.__array__("f4", copy=False)
    assert np.asarray(array, "f4").tolist() == [1.5]


def grant_a_pool():
    """As PyTorch uses the allocator: one segment is made before the grant, and one after."""

    class Piece(ctypes.Structure):
        _fields_ = (
            ("bytes", ctypes.c_size_t),
            ("kinds", ctypes.c_uint),
            ("readers", ctypes.c_uint),
            ("writers", ctypes.c_uint),
        )

    state, library = gpuvec.Array("u1", device=0, max_rows=1), gpuvec._core._library
    module, fake = ctypes.CDLL(library.NATIVE), ctypes.CDLL("libcuda.so.1")
    module.gpuvec_python_allocate.restype, fake.fake_piece_at.restype = ctypes.c_void_p, Piece
    segments = [ctypes.c_void_p(module.gpuvec_python_allocate(ctypes.c_size_t(MIB), 0, None))]
    assert fake.fake_piece_at(segments[0]).writers == 0b01
    library.native.pool_grant(gpuvec._core._array.handle_of(state), 1)
    segments += [ctypes.c_void_p(module.gpuvec_python_allocate(ctypes.c_size_t(MIB), 0, None))]
    for segment in segments:
        assert fake.fake_piece_at(segment).writers == 0b11
        module.gpuvec_python_free(segment, ctypes.c_size_t(MIB), 0, None)


@on_fake
def test_a_pool_can_be_opened_to_another_gpu():
    run_apart(grant_a_pool, GPUVEC_FAKE_GPUS="2")
