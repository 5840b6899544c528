"""With CuPy, on a GPU."""

import weakref

import cupy
import gpuvec
import numpy as np
import pytest
from support import MIB, Driver, failing, holding

SOURCE = r"""
#include <gpuvec.cuh>

extern "C" __global__ void spin()
{
    for (long long end = clock64() + 1000000000; clock64() < end;)
        ;
}

extern "C" __global__ void push(gpuvec_sink sink)
{
    gpuvec_push(sink, (int)(blockIdx.x * blockDim.x + threadIdx.x));
}

extern "C" __global__ void tally(gpuvec_dict_sink sink, int *counts)
{
    int key = (blockIdx.x * blockDim.x + threadIdx.x) % 1000;

    atomicAdd(counts + gpuvec_insert(sink, key, [=](size_t row) { counts[row] = 0; }), 1);
}

extern "C" __global__ void push_in_order(gpuvec_sink sink, int *out)
{
    size_t row = gpuvec_claim_ordered(sink, 1);

    if (row != GPUVEC_REFUSED)
        out[row] = blockIdx.x * blockDim.x + threadIdx.x;
}
"""


@pytest.fixture(scope="module")
def kernel():
    module = cupy.RawModule(code=SOURCE, options=(f"-I{gpuvec.get_include()}", "-std=c++17"))
    return module.get_function


def test_views_keep_the_array():
    array = gpuvec.Array(cupy.int32, (2,), device=cupy.cuda.Device(0))
    assert cupy.from_dlpack(array).shape == (0, 2)
    values = cupy.arange(8, dtype="i4").reshape(4, 2)
    array.append(values, where=values[:, 0] > 2)
    views, alive = [cupy.from_dlpack(array), cupy.asarray(array.view())], weakref.ref(array)
    del array
    assert views[0].data.ptr == views[1].data.ptr
    assert views[0].tolist() == [[4, 5], [6, 7]]
    del views
    assert not alive()


def test_streams_are_ordered_and_the_host_goes_on(kernel):
    ones, spin = cupy.ones(MIB, "i4"), kernel("spin")
    int(cupy.from_dlpack(holding(ones * 1)).sum())  # loading a kernel can wait
    with cupy.cuda.Stream(non_blocking=True) as busy:
        spin((1,), (1,), ())
        array = holding(ones * 2)
    with cupy.cuda.Stream.ptds:
        array.append(ones * 3)
    with cupy.cuda.Stream(non_blocking=True):
        total = cupy.from_dlpack(array).sum()
        del array
        assert not busy.done
        assert int(total) == 5 * MIB


@pytest.mark.parametrize("non_blocking", [False, True])
def test_dropping_during_a_capture(non_blocking):
    driver, ones = Driver(), cupy.ones(10)
    ones += 0
    array = holding(ones)
    address = cupy.from_dlpack(array).data.ptr
    cupy.cuda.Stream.null.synchronize()  # A stream that does not block would overtake the work above.
    with cupy.cuda.Stream(non_blocking=non_blocking) as stream:
        stream.begin_capture()
        ones += 1
        del array
        stream.end_capture().launch()
        assert int(ones.sum()) == 20
    gpuvec.empty_cache()
    assert not driver.is_mapped(address)
    driver.close()


def test_pushing(kernel):
    array = gpuvec.Array("i4", device="cuda:0")
    with array.push() as sink, cupy.cuda.Stream(non_blocking=True):
        kernel("push")((4,), (256,), (sink,))
        assert (sink.sync(), len(array)) == (0, 1024)
        kernel("push")((8192,), (256,), (sink,))
    assert np.array_equal(np.sort(array.read()[1024:]), np.arange(2 * MIB))


def test_ordered_pushes_past_the_maximum(kernel):
    array = gpuvec.Array("i4", device="cuda:0", max_rows=2048)
    out = cupy.from_dlpack(array.view(2048))
    with failing("FULL", "1024 items"), array.push() as sink:
        sink.order(12)
        kernel("push_in_order")((12,), (256,), (sink, out))
    assert sink.refused == 1024
    assert np.array_equal(array.read(), np.arange(2048))


def test_alone_an_idle_cache_makes_room():
    gpuvec.empty_cache()
    most = cupy.cuda.runtime.memGetInfo()[0] * 3 // 4
    cupy.empty(most, "u1")
    with gpuvec.Array("u1", device="cuda:0") as array:
        array.reserve(most)
        assert array.bytes_held >= most


def test_a_kernel_inserts_into_a_dictionary(kernel):
    d, counts = gpuvec.Dictionary("i4", device=0), gpuvec.Array("i4", device=0)
    whole = cupy.from_dlpack(counts.view(1000))
    with d.push(counts) as sink:
        kernel("tally")((70,), (100,), (sink, whole))
    assert counts.read().tolist() == [7] * 1000
    keys = cupy.arange(1001, dtype="i4")
    rows = d.find(keys)
    assert isinstance(rows, cupy.ndarray) and rows[-1] == -1
    assert (cupy.from_dlpack(d.keys)[rows[:-1]] == keys[:-1]).all()
    assert isinstance(gpuvec.Dictionary("i4", device="cpu").insert(keys), cupy.ndarray)
