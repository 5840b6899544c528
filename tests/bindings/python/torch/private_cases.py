"""Each private name of PyTorch's that gpuvec.torch uses still means what it meant."""

import re
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed.checkpoint as checkpoints
from gpuvec.torch import _private
from ranks_cases import alone  # noqa: F401 (a fixture)
from support import on_cpu
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint


class Recorder(_private.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def _convert(self, conversion, as_usual):
        as_usual(lambda tensor: conversion(tensor) + 1)

    def _save(self, tensors, metadata):
        metadata["note"] = 7
        return {"renamed": tensors["weight"]}

    def _load(self, loading, as_usual):
        self.told = loading.prefix, loading.metadata["note"], loading.assigns, loading.strict
        as_usual(loading._replace(tensors={"0.weight": loading.tensors["0.renamed"] + 1}))
        loading.missing.append("missed")
        loading.unexpected.append("surplus")


def test_a_parent_takes_its_three_steps_on_a_child():
    parent = torch.nn.Sequential(Recorder()).double()
    state = parent.state_dict()
    torch.testing.assert_close(dict(state), {"0.renamed": torch.ones(1).double()})
    assert parent.load_state_dict(state, strict=False, assign=True) == (["missed"], ["surplus"])
    assert (parent[0].told, parent[0].weight.item()) == (("0.", 7, True, True), 2)


def test_the_tensors_of_a_module():
    module = torch.nn.Linear(1, 1, bias=False)
    parameters, buffers = _private.tensors_of(module)
    module.register_buffer("saved", torch.ones(1))
    module.register_buffer("unsaved", torch.ones(1), persistent=False)
    assert parameters["weight"] is module.weight and list(buffers) == ["saved", "unsaved"]
    assert _private.unsaved_buffers(module) == {"unsaved"}


def test_the_entries_of_a_sparse_tensor():
    sparse = torch.sparse_coo_tensor([[1, 1]], [2.0, 3.0], check_invariants=True)
    assert [part.tolist() for part in _private.entries(sparse)] == [[[1, 1]], [2, 3]]


def test_a_write_through_data():
    tensor = torch.zeros(1)
    alias = tensor.data
    tensor.add_(1)
    assert not _private.was_written(alias)
    assert _private.was_written(alias.copy_(torch.ones(1)))


def test_a_plain_call():
    class Refusing(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *_, **__):
            raise AssertionError

    for compiling in (False, True):
        with mock.patch.object(torch.compiler, "is_compiling", return_value=compiling):
            assert _private.call_plainly(torch.sum, [torch.ones(2).as_subclass(Refusing)], {}) == 2


def test_hooks_and_backward_passes():
    leaf, seen = torch.ones((), requires_grad=True), []

    def hook(_):
        seen.append((_private.in_backward(), _private.backward_is_partial(leaf)))

    assert not (_private.gradient_hooks(leaf) or _private.has_accumulation_hooks(leaf))
    leaf.register_hook(hook)
    leaf.register_post_accumulate_grad_hook(lambda _: None)
    assert _private.gradient_hooks(leaf) == [hook] and _private.has_accumulation_hooks(leaf)
    (2 * leaf).backward()
    (2 * leaf).backward(inputs=[leaf])
    torch.autograd.grad(2 * leaf, leaf)
    assert seen == [(True, False), (True, True), (True, True)] and not _private.in_backward()


@on_cpu
def test_a_wrapper(alone):  # noqa: F811
    module, seen = torch.nn.Linear(1, 1, bias=False), []
    module.register_forward_hook(lambda *_: seen.append(_private.running_wrapper()))
    wrapper = DistributedDataParallel(module)
    wrapper(torch.ones(1))
    assert seen == [wrapper] and _private.running_wrapper() is None
    assert _private.wrapped_parameters(wrapper)[0] is module.weight
    _private.replace_start_of_forward(wrapper, lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        wrapper.forward(torch.ones(1))


def test_a_flattened_parameter():
    from torch.distributed.fsdp._common_utils import _set_fsdp_flattened  # FSDP itself needs a GPU

    tensor = torch.ones(1)
    assert not _private.is_flattened(tensor)
    _set_fsdp_flattened(tensor)
    assert _private.is_flattened(tensor)


def test_a_view_shares_its_count_of_changes():
    tensor = torch.zeros(2)
    view, before = tensor[1:].detach(), _private.changes_of(tensor)
    view.add_(1)
    assert _private.changes_of(tensor) > before


def test_an_assertion_on_a_tensor_raises_its_message():
    _private.assert_without_waiting(torch.tensor(True), "words")
    with pytest.raises(RuntimeError, match="words"):
        _private.assert_without_waiting(torch.tensor(False), "words")


def test_gradscaler_tells_an_optimizer_of_its_scale():
    class Told(_private.UnscalingOptimizer):
        def step(self):
            return float(self.grad_scale), float(self.found_inf)

    scaler, parameter = torch.amp.GradScaler("cpu", 4.0), torch.ones(1, requires_grad=True)
    scaler.scale(parameter).backward()
    assert scaler.step(Told([parameter], {})) == (4, 0)


def test_a_distributed_checkpoint_loads_any_size_as_a_plain_tensor(tmp_path):
    checkpoints.save({"rows": torch.ones(3).as_subclass(_private.AnySize)}, checkpoint_id=tmp_path)
    checkpoints.load(state := {"rows": torch.zeros(1)}, checkpoint_id=tmp_path)
    assert (type(state["rows"]), state["rows"].tolist()) == (torch.Tensor, [1, 1, 1])


def test_a_reentrant_checkpoint_tells_its_age():
    before, found = _private.nodes_made(), []

    def layer(tensor):
        found.extend(_private.recomputes_from_before(before + more) for more in (0, 1))
        return tensor.sin()

    checkpoint(layer, torch.ones(1, requires_grad=True), use_reentrant=True).backward()
    assert found == [False, False, False, True]


def test_no_other_file_has_a_private_name_of_a_package_of_pytorchs():
    files = set(Path(_private.__file__).parent.rglob("*.py")) - {Path(_private.__file__)}
    assert [
        f.name for f in files if re.search(r"(?<![\w.])torch(\.\w+)*\._[A-Za-z]", f.read_text())
    ] == []
