"""What programs of release 0.1 rely on, with PyTorch or CuPy, on GPU 0."""

import weakref

import gpuvec
import numpy as np
import pytest

COUNT = 1 << 20
CYCLES = 50_000_000  # long enough for the host to run far ahead


class Torch:
    def __init__(self):
        import torch

        self.module = torch

    def view(self, array):
        return self.module.as_tensor(array, device="cuda")

    def upload(self, values):
        return self.module.from_numpy(values).cuda()

    def new_stream(self):
        return self.module.cuda.stream(self.module.cuda.Stream())

    def stall(self):
        self.module.cuda._sleep(CYCLES)

    def idle(self):
        return self.module.cuda.current_stream().query()


class CuPy:
    def __init__(self):
        import cupy

        self.module = cupy
        self.view = self.upload = cupy.asarray
        code = f"for (long long end = clock64() + {CYCLES}; clock64() < end;);"
        self.spin = cupy.RawKernel(f'extern "C" __global__ void spin() {{ {code} }}', "spin")

    def new_stream(self):
        return self.module.cuda.Stream(non_blocking=True)

    def stall(self):
        self.spin((1,), (1,), ())

    def idle(self):
        return self.module.cuda.get_current_stream().done


@pytest.fixture(params=[Torch, CuPy], ids=["torch", "cupy"])
def library(request):
    return request.param()


@pytest.fixture
def ones(library):
    ones = library.upload(np.ones(COUNT, "i4"))
    # Loading a kernel can wait for the GPU, which would hide a missing wait.
    assert int((ones * 1).sum()) == COUNT
    return ones


def test_a_view_outlives_growth_and_the_name(library, ones):
    array = gpuvec.Array(ones.dtype, device=0)
    assert tuple(library.view(array).shape) == (0,)
    array.append(ones[:4])
    early, alive = library.view(array), weakref.ref(array)
    for _ in range(100):
        array.append(ones)
    early[0] = 5
    assert int(library.view(array).sum()) == 100 * COUNT + 8
    del array
    assert alive()
    assert early.tolist() == [5, 1, 1, 1]
    del early
    assert not alive()


def test_rows_with_gaps_and_single_numbers(library):
    values = np.arange(12, dtype="f4").reshape(3, 4)
    rows, numbers = gpuvec.Array("f4", (3,), device=0), gpuvec.Array("f4", device=0)
    rows.append(library.upload(values).T)
    numbers.append(library.upload(values)[1, 1])
    assert np.array_equal(rows.read(), values.T)
    assert numbers.read().tolist() == [5]
    on_host = gpuvec.Array("f4", (4,), device=gpuvec.CPU)
    on_host.append(library.upload(values))
    assert np.array_equal(on_host.read(), values)


def test_appends_follow_busy_streams(library, ones):
    array = gpuvec.Array("i4", (COUNT,), device=0)
    for first in [0, 4, 8]:
        with library.new_stream():
            library.stall()
            for i in range(first, first + 4):
                array.append(ones * (i + 1))  # freed at once, and its memory used again
    with library.new_stream():
        assert library.view(array)[:, -1].tolist() == list(range(1, 13))
    assert (array.read() == np.arange(1, 13)[:, None]).all()


def test_a_view_waits_for_appends(library, ones):
    array = gpuvec.Array("i4", device=0)
    with library.new_stream():
        library.stall()
        array.append(ones)
        view = library.view(array)
        assert library.idle()
    assert int(view.sum()) == COUNT


def test_reading_and_freeing_wait_for_views(library, ones):
    array = gpuvec.Array("i4", device=0)
    array.append(ones)
    view = library.view(array)
    with library.new_stream():
        library.stall()
        view *= 3
        assert (array.read() == 3).all()
        library.stall()
        total = view.sum()
        del array, view
        assert int(total) == 3 * COUNT


def test_torch_gradients_host_tensors_and_bfloat16():
    import torch

    values = torch.arange(4.0, requires_grad=True)
    array, halves = gpuvec.Array(torch.float32, device=0), gpuvec.Array(torch.int16, device=0)
    array.append(values)
    array.append(values.cuda())
    assert array.read().tolist() == [0, 1, 2, 3] * 2
    halves.append(values.cuda().bfloat16().view(torch.int16))
    assert torch.as_tensor(halves, device="cuda").view(torch.bfloat16).tolist() == [0, 1, 2, 3]
