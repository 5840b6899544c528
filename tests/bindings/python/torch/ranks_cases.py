"""Parameters and Embedding in a job of torch.distributed, with Gloo and a file for its store."""

import contextlib
import multiprocessing
import os
from unittest import mock

import pytest
import torch
import torch.distributed.checkpoint as checkpoints
from gpuvec.torch import Embedding, Parameters
from support import DEVICE, on_cpu, on_gpu
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard
from torch.nn.parallel import DistributedDataParallel

IDS = torch.tensor([7, 8], device=DEVICE)


@contextlib.contextmanager
def job(folder, rank=0, ranks=1):
    with mock.patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo"):
        distributed.init_process_group(
            "gloo", f"file://{folder}/store", rank=rank, world_size=ranks
        )
    try:
        yield
    finally:
        distributed.destroy_process_group()


@pytest.fixture
def alone(tmp_path):
    with job(tmp_path):
        yield


class Scene(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.p = Parameters({"x": torch.ones(3, device=DEVICE)})

    def forward(self, factor):
        return (self.p["x"] * factor).sum()


def replace_one(p):
    p.keep([False, True, True])
    p.append({"x": torch.ones(1)})


CHANGES = {
    "append": lambda p: p.append({"x": torch.ones(1)}),
    "as many rows": replace_one,
    "load": lambda p: p.load_state_dict({"x": torch.ones(5)}),
}


@on_cpu
@pytest.mark.parametrize("use", ["none", "eager", "compiled"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_stale_wrapper_raises(alone, change, use):
    model = Scene()
    wrapper = DistributedDataParallel(model)
    if use == "compiled":
        wrapper = torch.compile(wrapper, backend="eager")
    if use != "none":
        wrapper(2.0).backward()
    CHANGES[change](model.p)
    with pytest.raises(RuntimeError, match="wrap the model again"):
        wrapper(2.0)
    model.zero_grad()
    DistributedDataParallel(model)(2.0).backward()
    assert model.p["x"].grad.tolist() == [2] * len(model.p)


@on_cpu
def test_a_change_within_a_wrappers_step_raises(alone):
    wrapper = DistributedDataParallel(Scene())
    loss = wrapper(2.0)
    CHANGES["append"](wrapper.module.p)
    with pytest.raises(RuntimeError, match="DistributedDataParallel"):
        loss.backward()


@on_cpu
def test_an_embedding_does_not_train_under_a_wrapper(alone):
    model = torch.nn.Sequential(Embedding(4, per_rank=True), torch.nn.Linear(4, 1))
    with pytest.raises(RuntimeError, match="DistributedDataParallel"):
        DistributedDataParallel(model)(IDS)


@on_cpu
def test_sharded_rows_do_not_change(alone):
    mesh = init_device_mesh("cpu", (1,))
    model = torch.nn.Sequential(Embedding(1, per_rank=True), torch.nn.Linear(1, 2))
    with pytest.raises(RuntimeError, match="FSDP"):
        fully_shard(model, mesh=mesh)(IDS)
    scene = fully_shard(Scene(), mesh=mesh)
    loss = scene(2.0)
    with pytest.raises(RuntimeError, match="FSDP"):
        CHANGES["append"](scene.p)
    loss.backward()
    scene.load_state_dict(scene.state_dict())
    assert scene.p["x"].grad.full_tensor().tolist() == [2] * 3


@on_gpu
@pytest.mark.parametrize("use_orig_params", [False, True])
def test_flattened_rows_do_not_change(alone, use_orig_params):
    model = torch.nn.Sequential(Embedding(1, device=DEVICE), torch.nn.Linear(1, 2, device=DEVICE))
    model[0](IDS[:1])
    with pytest.raises(RuntimeError, match="FSDP"):
        FullyShardedDataParallel(model, use_orig_params=use_orig_params)(IDS)


def as_one_of_two(folder, rank):
    with job(folder, rank, 2):
        with pytest.raises(RuntimeError, match="per_rank=True"):
            Embedding(1)(IDS)
        assert Embedding(1).eval()(IDS).tolist() == [[0], [0]]

        # A checkpoint of all ranks gives each its own table back.
        table, ids = Embedding(1, per_rank=True), IDS + 100 * rank
        vectors = table(ids).detach()
        checkpoints.save({"table": table}, checkpoint_id=folder / "saved")
        table.load_state_dict({"ids": IDS + 1, "weight": torch.zeros(2, 1)})
        checkpoints.load({"table": table}, checkpoint_id=folder / "saved")
        assert list(table.state_dict()) == [f"weight_of_rank_{rank}", f"ids_of_rank_{rank}"]
        assert torch.equal(table.ids, ids) and torch.equal(table.weight, vectors)

        # A load of as many rows leaves the wrapper working.
        wrapper, other = DistributedDataParallel(Scene()), Scene()
        replace_one(other.p)
        wrapper.module.load_state_dict(other.state_dict())
        wrapper(rank + 1.0).backward()
        assert wrapper.module.p["x"].grad.tolist() == [1.5] * 3


@on_cpu
def test_two_ranks(tmp_path):
    start = multiprocessing.get_context("fork").Process
    ranks = [start(target=as_one_of_two, args=(tmp_path, rank), daemon=True) for rank in range(2)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join(120)
    assert [rank.exitcode for rank in ranks] == [0, 0]
