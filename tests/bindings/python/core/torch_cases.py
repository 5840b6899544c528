"""What the core does for PyTorch, and what it leaves alone."""

import copy
import functools
import io
import pickle
import subprocess
import sys

import gpuvec
import numpy as np
import pytest
import torch
from gpuvec._core import _private
from support import DEVICE, failing, holding, on_gpu


def test_torch_load_takes_arrays_and_maps_them(tmp_path):
    file = tmp_path / "saved.pt"
    torch.save({"rows": holding(np.arange(3))}, file)
    there = gpuvec.Array("u1", device=DEVICE).device
    for mapping, device in [
        (None, there),
        ("cpu", gpuvec.CPU),
        (torch.device("cpu"), gpuvec.CPU),
        ({DEVICE: "cpu"}, gpuvec.CPU),
        (lambda storage, _: storage, gpuvec.CPU),
        (lambda *_: None, there),
    ]:
        array = torch.load(file, map_location=mapping)["rows"]
        assert (array.device, array.read().tolist()) == (device, [0, 1, 2])


@pytest.mark.parametrize("imports", ["torch, gpuvec", "gpuvec, gpuvec.torch, torch"])
def test_a_new_process_loads_an_array_and_keeps_pytorchs_own_ways(tmp_path, imports):
    torch.save(holding(np.arange(3)), tmp_path / "saved")
    script = f"""
import multiprocessing.reduction, sys, {imports}
print(torch.load(sys.argv[1], "cpu").read())
print(multiprocessing.reduction.ForkingPickler._extra_reducers[torch.Tensor].__module__)"""
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "saved"], text=True)
    assert printed.splitlines() == ["[0 1 2]", "torch.multiprocessing.reductions"]


def test_a_program_may_wrap_torch_load(monkeypatch):
    array, file, real = holding(np.arange(3)), io.BytesIO(), torch.load
    torch.save(array, file)
    for wrapper in [functools.partial(real, weights_only=False), lambda *given: real(*given)]:
        monkeypatch.setattr(torch, "load", wrapper)
        assert pickle.loads(pickle.dumps(array)).read().tolist() == [0, 1, 2]
        assert torch.load(io.BytesIO(file.getvalue()), "cpu").device == gpuvec.CPU


def test_a_copy_stays_on_its_device_after_a_load_that_failed():
    dictionary, file = gpuvec.Dictionary("i8", device=DEVICE), io.BytesIO()
    torch.save(dictionary, file)
    with failing("NO_DEVICE"):
        torch.load(io.BytesIO(file.getvalue()), "cuda:99")
    assert copy.deepcopy(dictionary).device == dictionary.device
    assert torch.load(io.BytesIO(file.getvalue())).device == dictionary.device


@on_gpu
def test_the_private_way_to_the_stream_agrees_with_the_public_one():
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        assert _private.stream_finder(torch)(0) == stream.cuda_stream
