"""With PyTorch, on the CPU or a GPU."""

import gc
import itertools
import weakref

import gpuvec
import gpuvec.torch
import numpy as np
import pytest
import torch
from support import DEVICE, MIB, Driver, failing, interrupted_at, on_gpu

CYCLES = 1_000_000_000  # half a second


def holding(values):
    array = gpuvec.Array(values.dtype, values.shape[1:], device=values.device)
    array.append(values)
    return array


@pytest.fixture
def driver():
    driver = Driver()
    yield driver
    driver.close()


@pytest.mark.parametrize(
    "name", ["bool", "uint8", "int64", "float16", "bfloat16", "float8_e4m3fn", "complex64"]
)
def test_every_type_both_ways(name):
    values = torch.arange(12, device=DEVICE).reshape(4, 3).to(getattr(torch, name))
    array = holding(values)
    array.append(values.cpu()[1])
    array.append(values.T[:, :3])
    expected = torch.cat(
        [part.view(torch.uint8) for part in (values, values[1:2], values.T[:, :3].contiguous())]
    )
    for view in [torch.from_dlpack(array), torch.as_tensor(array), torch.as_tensor(array.view())]:
        assert (view.dtype, view.device) == (values.dtype, values.device)
        assert torch.equal(view.view(torch.uint8), expected)


def test_later_appends_are_checked_like_the_first():
    values = torch.arange(4.0, device=DEVICE).view(2, 2)
    array = gpuvec.Array("f4", (2,), device=DEVICE, max_rows=11)
    for rows in [values, values[0], values[:1], values.T, torch._neg_view(values), values.cpu()]:
        array.append(rows)
    assert array.read()[:, 1].tolist() == [1, 3, 1, 1, 2, 3, -1, -3, 1, 3]
    array.append(values[0])
    for rows, kind in [
        (values.int(), TypeError),
        (values.view(4), ValueError),
        (values, gpuvec.Error),
    ]:
        with pytest.raises(kind):
            array.append(rows)
    assert len(array) == 11


def test_lazy_signs_are_resolved():
    values = torch.tensor([1 + 2j], device=DEVICE)
    assert holding(values.conj()).read().tolist() == [1 - 2j]
    assert holding(values.conj().imag).read().tolist() == [-2]


def test_an_empty_view_and_a_view_that_keeps_its_array():
    array = gpuvec.Array(torch.int32, (2,), device=DEVICE)
    assert torch.from_dlpack(array).shape == (0, 2)
    span, alive = torch.from_dlpack(array.view(100 * MIB)), weakref.ref(array)
    array.append([[1, 2], [3, 4]])
    del array
    assert span[:2].tolist() == [[1, 2], [3, 4]]
    del span
    assert not alive()


def test_masks():
    values = torch.randn(100_000, 3, device=DEVICE)
    array = holding(values[:0])
    array.append(values, where=values[:, 0] > 0)
    array.keep(torch.from_dlpack(array)[:, 1] > 0)
    assert torch.equal(torch.from_dlpack(array), values[(values[:, :2] > 0).all(1)])


@pytest.mark.parametrize("change", ["refill", "keep", "erase", "discard"])
def test_autograd_notices_replaced_rows(change):
    weight = torch.ones(3, device=DEVICE, requires_grad=True)
    array = holding(torch.arange(3.0, device=DEVICE))
    loss = (weight * gpuvec.torch.view(array)).sum()
    array.append([7])
    loss.backward(retain_graph=True)
    assert weight.grad.tolist() == [0, 1, 2]
    if change == "refill":
        array.truncate(0)
        array.append([5, 5, 5])
    elif change == "keep":
        array.keep([False, True, True, True])
    elif change == "erase":
        array.erase(0)
    else:
        array.suspend(keep=False)
        array.resume()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@on_gpu
def test_nothing_blocks_behind_a_kernel():
    ones = torch.ones(MIB, device=DEVICE)
    int(torch.from_dlpack(holding(ones * 1)).sum())  # loading a kernel can wait
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    with torch.cuda.stream(first):
        torch.cuda._sleep(CYCLES)
        array = holding(ones * 2)
    with torch.cuda.stream(second):
        array.append(ones * 3)
    view = torch.from_dlpack(array)
    with torch.cuda.stream(first):
        first.wait_stream(torch.cuda.default_stream())
        total = view.sum()
    del array, view
    assert not first.query()
    first.synchronize()
    assert int(total) == 5 * MIB


@on_gpu
def test_dropping_during_a_capture(driver):
    ones = torch.ones(MIB, device=DEVICE)
    plain, viewed, kept = holding(ones), holding(ones), holding(ones)
    address = torch.from_dlpack(viewed).data_ptr()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        del plain, viewed
        total = torch.from_dlpack(kept).sum()
        for call in [kept.read, lambda: kept.append(ones)]:
            with failing("UNSUPPORTED", "captured"):
                call()
    graph.replay()
    assert int(total) == MIB
    gpuvec.empty_cache()
    assert not driver.is_mapped(address)


@on_gpu
def test_a_graph_outlives_growth():
    array = gpuvec.Array(torch.int64, (MIB,), device=DEVICE)
    span, row = (
        torch.from_dlpack(array.view(1000)),
        torch.zeros(1, dtype=torch.int64, device=DEVICE),
    )
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        span.index_copy_(0, row, row.expand(1, MIB))
        row += 1
    for _ in range(20):
        array.extend(1)
        graph.replay()
    assert np.array_equal(array.read()[:, -1], np.arange(20))


@on_gpu
def test_a_pool_sleeps_and_its_graph_still_works(driver):
    pool, graph = gpuvec.torch.Pool(), torch.cuda.CUDAGraph()
    with torch.no_grad():
        with pool:
            model = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048) for _ in range(4))).cuda()
            x = torch.randn(16, 2048, device=DEVICE)
            expected = model(x).cpu()
            with torch.cuda.graph(graph):
                y = model(x)
            with failing("INVALID", "`with` block"):
                pool.suspend()
        outside = torch.ones(64, 64, device=DEVICE)
        assert pool.bytes_held >= 64 * MIB
        for _ in range(2):
            pool.suspend()
        assert (pool.suspended, pool.bytes_held) == (True, 0)
        assert not driver.is_mapped(model[0].weight.data_ptr())
        assert int(torch.addmm(outside[0], outside, outside @ outside)[0, 0]) == 4097
        with failing("INVALID", "resume()"), pool:
            pass
        for _ in range(2):
            pool.resume()
        graph.replay()
        assert torch.equal(y.cpu(), expected)


@on_gpu
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_capture_with_no_warm_up_takes_no_workspace_to_sleep(own_stream):
    pool, graphs = gpuvec.torch.Pool(), [torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()]
    stream = torch.cuda.Stream(priority=-1) if own_stream else None
    wide = torch.ones(16, MIB, device=DEVICE)  # Its product is split, and summed in the workspace.
    with torch.cuda.graph(graphs[0], pool=pool.id, stream=stream):
        large = (wide @ wide.T).repeat(MIB // 8, 1)
    with torch.cuda.graph(graphs[1], stream=stream):
        product = wide @ wide.T
    pool.suspend()
    assert pool.bytes_held <= (64 * MIB if own_stream else 0)
    graphs[1].replay()
    assert product.unique().tolist() == [MIB]
    pool.resume()
    graphs[0].replay()
    assert large[-1].unique().tolist() == [MIB]


@on_gpu
def test_pools_are_apart_and_can_discard():
    first, second = gpuvec.torch.Pool(), gpuvec.torch.Pool("cuda:0")
    with first:
        a = torch.ones(MIB, device=DEVICE)
    with second:
        b = torch.ones(MIB, device=DEVICE)
    first.suspend(keep=False)
    assert int(b.sum()) == MIB
    first.resume()
    assert int(a.sum()) == 0


@on_gpu
def test_alone_a_failed_waking_loses_nothing():
    pool = gpuvec.torch.Pool()
    with pool:
        tensors = [torch.full((8 * MIB,), i, device=DEVICE) for i in range(3)]
    pool.suspend()
    gc.collect()
    gpuvec.empty_cache()
    torch.cuda.empty_cache()
    with gpuvec.Array("u1", device=DEVICE) as ballast:
        ballast.reserve(torch.cuda.mem_get_info()[0] - 140 * MIB)  # room for some of them
        with failing("NO_MEMORY"):
            pool.resume()
    assert (pool.suspended, pool.bytes_held) == (True, 0)
    pool.resume()
    assert [int(tensor.sum()) for tensor in tensors] == [0, 8 * MIB, 16 * MIB]


@on_gpu
def test_a_pool_can_be_dropped_anywhere(driver):
    gc.collect()
    outer, dropped = gpuvec.torch.Pool(), gpuvec.torch.Pool()
    with dropped:
        address = torch.ones(MIB, device=DEVICE).data_ptr()
    dropped.suspend()
    with outer:
        del dropped
    torch.cuda.empty_cache()
    assert not driver.is_mapped(address)


@on_gpu
def test_alone_an_idle_cache_makes_room():
    gpuvec.empty_cache()
    torch.cuda.empty_cache()
    most = torch.cuda.mem_get_info()[0] * 3 // 4
    torch.empty(most, dtype=torch.uint8, device=DEVICE)
    array = gpuvec.Array("u1", device=DEVICE)
    array.reserve(most)
    assert array.bytes_held >= most
    torch.from_dlpack(array)
    del array
    assert len(torch.empty(most, dtype=torch.uint8, device=DEVICE)) == most
    torch.cuda.empty_cache()


def test_a_parameter_made_of_a_view_is_guarded():
    array = holding(torch.arange(3.0, device=DEVICE))
    loss = torch.nn.Parameter(gpuvec.torch.view(array)).square().sum()
    with failing("INVALID"):
        array.erase(2, 2)
    loss.backward(retain_graph=True)
    with torch.inference_mode():
        array[0] = 5.0
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_ctrl_c_cannot_hide_a_change_from_autograd():
    for nth in itertools.count():
        array = holding(torch.arange(3.0, device=DEVICE))
        view = gpuvec.torch.view(array)
        before = view._version
        interrupted = interrupted_at(nth, array.erase, 0)
        assert (view._version != before) == (len(array) == 2)
        if not interrupted:
            break


class Wrapper(torch.Tensor):
    """Has no memory of its own, like the result of a collective that is not awaited yet."""

    @staticmethod
    def __new__(cls, inner):
        made = cls._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype, device=inner.device)
        made.wrapped = inner
        return made

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), options=None):
        result = function(*(getattr(each, "wrapped", each) for each in arguments), **options or {})
        return cls(result) if function is torch.ops.aten.detach.default else result


@pytest.mark.parametrize("device", ["cpu", DEVICE])
def test_any_dense_tensor_is_appended_by_value(device):
    values = torch.eye(2, device=DEVICE)
    array = gpuvec.Array("f4", (2,), device=device)
    for rows in [values, Wrapper(values), torch.nn.Parameter(values), values]:
        array.append(rows, where=values[0] >= 0)
        array.append(rows)
    assert array.read().tolist() == values.tolist() * 8
    with pytest.raises(TypeError, match="dense"):
        array.append(values.to_sparse())


@on_gpu
def test_alone_an_idle_cache_makes_room_for_a_push_and_before_a_spill():
    def fill_the_cache():
        torch.empty(torch.cuda.mem_get_info()[0] - 128 * MIB, dtype=torch.uint8, device=DEVICE)

    array = gpuvec.Array("u1", device=DEVICE, spill=(None, 4096 * MIB))
    fill_the_cache()
    with array.push():
        assert torch.cuda.mem_get_info()[0] > 2048 * MIB
    fill_the_cache()
    array.resize(2048 * MIB)
    assert array.bytes_spilled == 0


@pytest.mark.parametrize("place", ["cpu", DEVICE])
def test_a_dictionary_gives_rows_where_the_keys_are(place, tmp_path):
    d = gpuvec.Dictionary(torch.int32, (3,), device=DEVICE)
    keys = torch.randint(5, (3, 1000), dtype=torch.int32, device=place).T
    rows = d.insert(keys)
    assert (rows.dtype, rows.device) == (torch.int64, keys.device)
    assert len(d) == len(keys.unique(dim=0))
    assert torch.equal(torch.from_dlpack(d.keys).to(place)[rows], keys)
    torch.save(d, tmp_path / "saved")
    loaded = torch.load(tmp_path / "saved", map_location="cpu")
    assert loaded.device == gpuvec.CPU and torch.equal(loaded.find(keys), rows)


@on_gpu
def test_a_graph_finds_keys_that_come_later():
    d, graph = gpuvec.Dictionary(torch.int64, device=DEVICE), torch.cuda.CUDAGraph()
    keys = torch.arange(1 << 20, device=DEVICE)
    with torch.cuda.graph(graph):
        rows = d.find(keys)
    d.insert(keys[1:])
    graph.replay()
    assert torch.equal(rows, keys - 1)
