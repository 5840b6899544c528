"""gpuvec.torch.Workspace, on the CPU or a GPU."""

import copy
import gc
import mmap
import random
import threading

import gpuvec
import pytest
import torch
from gpuvec.torch import Workspace
from support import DEVICE, MIB, failing, on_gpu, program_in

GRANULE = mmap.PAGESIZE if DEVICE == "cpu" else 2 * MIB
DTYPES = [torch.bool, torch.uint8, torch.bfloat16, torch.float32, torch.int64, torch.complex128]


def test_random_requests_get_tensors_apart_at_one_address_in_the_least_memory():
    choose, workspace, largest = random.Random(1), Workspace(DEVICE), 1
    start = workspace.empty(1, torch.uint8).data_ptr()
    for limit in range(2, 150):
        parts = [
            (choose.choices(range(limit), k=choose.randrange(4)), choose.choice(DTYPES))
            for _ in range(choose.randrange(4))
        ]
        tensors, end = workspace.split(parts), 0
        for value, (tensor, (shape, dtype)) in enumerate(zip(tensors, parts, strict=True)):
            assert (list(tensor.shape), tensor.dtype) == (shape, dtype)
            assert tensor.device == workspace.device == torch.device(DEVICE)
            end = -(-end // 256) * 256
            assert not tensor.numel() or tensor.data_ptr() == start + end
            end += tensor.fill_(value % 2).nbytes
        assert all((tensor == value % 2).all() for value, tensor in enumerate(tensors))
        largest = max(largest, end)
        assert largest <= workspace.bytes_held < largest + GRANULE


def test_it_takes_no_larger_piece_that_an_earlier_array_left():
    gpuvec.Array("u1", device=DEVICE).reserve(14 * MIB)
    gpuvec.Array("u1", device=DEVICE).sync()
    workspace = Workspace(DEVICE)
    workspace.empty(8 * MIB, torch.uint8)
    assert workspace.bytes_held == 8 * MIB


def test_a_bad_request_changes_nothing():
    workspace = Workspace(DEVICE)
    assert workspace.empty((0, 3), torch.float32).shape == (0, 3)
    with pytest.raises(ValueError, match="not a size"):
        workspace.empty((-2, -3), torch.float32)
    with pytest.raises(TypeError, match="dtype"):
        workspace.split([(8, torch.int8), (8, "float32")])
    with failing("NO_MEMORY", "out of memory"):
        workspace.empty(1 << 50, torch.uint8)
    assert workspace.bytes_held == 0


def test_a_tensor_keeps_the_memory_of_a_dropped_workspace():
    tensor = Workspace(DEVICE).empty(MIB, torch.int32).fill_(7)
    gc.collect()
    gpuvec.empty_cache()
    other = Workspace(DEVICE).empty(MIB, torch.int32).zero_()
    assert other.data_ptr() != tensor.data_ptr() and (tensor == 7).all()


def test_autograd_refuses_scratch_that_was_overwritten_after_growth():
    workspace, weight = Workspace(DEVICE), torch.ones(3, device=DEVICE, requires_grad=True)
    with torch.inference_mode():
        workspace.empty(3, torch.float32).zero_()
    (weight * workspace.empty(3, torch.float32).fill_(2)).sum().backward()
    assert weight.grad.tolist() == [2, 2, 2]
    loss = (weight * workspace.empty(3, torch.float32)).sum()
    workspace.empty(4 * MIB, torch.uint8).zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_copy_is_empty_and_a_compiled_function_may_use_one():
    workspace = Workspace(DEVICE)

    @torch.compile(backend="eager")
    def doubled(values):
        return torch.add(values, values, out=workspace.empty(values.shape, values.dtype)).sum()

    assert [doubled(torch.ones(count, device=DEVICE)) for count in (3, MIB)] == [6, 2 * MIB]
    other = copy.deepcopy(workspace)
    assert (other.device, other.bytes_held) == (workspace.device, 0)


@on_gpu
@pytest.mark.parametrize("mode", ["global", "thread_local", "relaxed"])
def test_graphs_grow_it_and_outlive_a_refusal_and_later_growth(mode):
    sums, graphs, workspace = torch.zeros(8, dtype=torch.int64, device=DEVICE), [], None
    sums[0] = torch.ones(MIB, dtype=torch.int32, device=DEVICE).zero_().fill_(0).sum()
    for index in range(8):
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), capture_error_mode=mode):
            workspace = workspace or Workspace(DEVICE)
            with failing("NO_MEMORY"):  # Less than all the card, but more than is free.
                workspace.empty(torch.cuda.mem_get_info()[1] - 4 * MIB, torch.uint8)
            scratch = workspace.empty((index + 1) * MIB, torch.int32)
            sums[index] = scratch.zero_().add_(2).sum()
        graphs.append(graph)
    assert workspace.bytes_held == 32 * MIB
    del workspace
    gpuvec.empty_cache()
    for graph in reversed(graphs):
        graph.replay()
    assert sums.tolist() == [2 * MIB * count for count in range(1, 9)]


@on_gpu
def test_another_thread_grows_one_beside_a_capture():
    workspace, total = Workspace(DEVICE), torch.zeros((), device=DEVICE)
    total += 0
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        total += 1
        thread = threading.Thread(target=workspace.empty, args=(4 * MIB, torch.uint8))
        thread.start()
        thread.join()
    graph.replay()
    assert (total, workspace.bytes_held) == (1, 4 * MIB)


@on_gpu
def test_the_manuals_program():
    exec(program_in("python-workspace.md", "Workspace("), names := {})  # noqa: S102
    names["graphs"][1024].replay()
    rows = names["rows"][:1024]
    assert torch.allclose(names["best"][:1024], (rows @ rows.T).amax(dim=1))
