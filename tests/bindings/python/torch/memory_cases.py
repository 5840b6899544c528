"""The memory and the devices of Parameters and Embedding."""

import contextlib
import copy
import gc

import gpuvec
import pytest
import torch
from gpuvec.torch import Embedding, Parameters
from support import DEVICE, MIB, failing, on_cpu, on_gpu


def count(*span):
    return torch.arange(*span, device=DEVICE)


@contextlib.contextmanager
def leaving(free):
    """Takes all of the card but that many MiB."""
    gc.collect()
    torch.cuda.empty_cache()
    gpuvec.empty_cache()
    with gpuvec.Array("u1", device=DEVICE) as ballast:
        ballast.reserve(torch.cuda.mem_get_info()[0] - free * MIB)
        yield


def test_shrink_to_fit_gives_the_memory_of_evicted_ids_back():
    table = Embedding(64, device=DEVICE)
    optimizer = torch.optim.SGD(table.parameters(), momentum=0.5)
    table(count(200_000)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    kept = table(count(0, 200_000, 100)).detach()
    table.keep(table.ids % 100 == 0)
    assert table.bytes_held > 96 * MIB
    table.shrink_to_fit()
    assert table.bytes_held < 16 * MIB
    assert torch.equal(table(count(0, 200_000, 100)), kept)


def test_max_rows_is_a_limit_that_copies_keep():
    table = copy.deepcopy(Embedding(2, device=DEVICE, max_rows=3))
    p = copy.deepcopy(Parameters({"x": count(2.0)}, max_rows=3))
    table(count(3))
    p.append({"x": count(1.0)})
    for too_many in [
        lambda: table(count(4)),
        lambda: table.load_state_dict({"ids": count(4), "weight": torch.ones(4, 2)}),
        lambda: p.append({"x": count(1.0)}),
        lambda: p.load_state_dict({"x": count(4.0)}),
    ]:
        with failing("FULL", "maximum of 3"):
            too_many()
    assert (table.ids.tolist(), len(table), p["x"].tolist()) == ([0, 1, 2], 3, [0, 1, 0])


def test_a_table_outgrows_the_addresses_that_other_arrays_left_it():
    with contextlib.ExitStack() as others:
        for _ in range(97):
            others.enter_context(gpuvec.Array("u1", device=DEVICE, max_rows=1 << 40))
        table = Embedding(1024, device=DEVICE, init=torch.nn.init.ones_)  # It gets 256 MiB.
    first = table(count(2)).detach()
    table(count(1 << 16, 1 << 17)[:, None])
    table.eval()
    assert len(table) == (1 << 16) + 2 and torch.equal(table(count(2)), first)


@on_cpu
def test_shared_memory_is_refused():
    for module in [Parameters({"x": count(2.0)}), Embedding(1)]:
        with pytest.raises(RuntimeError, match="shared memory"):
            module.share_memory()
        assert not next(module.parameters()).is_shared()


def new_model(rows=0):
    splats = Parameters({"x": torch.ones(rows, 2), "age": torch.ones(rows, dtype=torch.int64)})
    return torch.nn.ModuleDict({"splats": splats, "users": Embedding(2)})


def assert_is_the_saved_model(model, state):
    torch.testing.assert_close(model.state_dict(), state, check_device=False)
    device = model["users"].weight.device
    model["users"].train()(torch.tensor([6], device=device))
    model["splats"].keep([False, True, True])
    assert model["users"].ids.tolist() == [5, 4, 6] and len(model["splats"]["age"]) == 2
    assert len(state["splats.age"]) == 3


@pytest.mark.parametrize("way", ["assign", "to_empty"])
def test_they_can_be_built_on_the_meta_device(way):
    saved = new_model(3)
    saved["users"](torch.tensor([5, 4]))
    with torch.device("meta"):
        model = copy.deepcopy(new_model())
    with pytest.raises(RuntimeError, match="meta device"):
        model["users"](torch.tensor([1], device="meta"))
    if way == "to_empty":
        model.to_empty(device=DEVICE)
    state = saved.to(DEVICE).state_dict()
    model.load_state_dict(state, assign=way == "assign")
    assert_is_the_saved_model(model, state)


def test_from_pretrained(tmp_path):
    transformers = pytest.importorskip("transformers")

    class Settings(transformers.PretrainedConfig):
        model_type = "ranker"

    class Ranker(transformers.PreTrainedModel):
        config_class = Settings

        def __init__(self, config):
            super().__init__(config)
            self.parts = new_model(1)
            self.post_init()

    saved = Ranker(Settings())
    saved.parts["splats"].append({"x": torch.rand(2, 2)})
    saved.parts["users"](torch.tensor([5, 4]))
    saved.save_pretrained(tmp_path)
    model = Ranker.from_pretrained(tmp_path).to(DEVICE)
    assert_is_the_saved_model(model.parts, saved.parts.state_dict())

    # A table that the checkpoint does not have starts empty.
    saved.parts.pop("users")
    saved.save_pretrained(tmp_path)
    users = Ranker.from_pretrained(tmp_path).parts["users"].train()
    assert users(torch.tensor([6])).shape == (1, 2) and users.ids.tolist() == [6]


@on_gpu
def test_alone_the_first_change_needs_room_for_one_tensor():
    p = Parameters({name: torch.ones(MIB, 64, device=DEVICE) for name in "ab"})  # 256 MiB each
    optimizer = torch.optim.Adam(p.parameters(), fused=True)
    (p["a"].sum() + p["b"].sum()).backward()
    optimizer.step()
    optimizer.zero_grad()
    mask = count(MIB) % 2 == 0
    with leaving(400):
        p.keep(mask)
    assert len(optimizer.state[p["b"]]["exp_avg_sq"]) == MIB // 2


@on_gpu
def test_alone_a_failed_keep_leaves_it_able_to_work_in_place():
    p = Parameters({"x": torch.ones(MIB, 64, device=DEVICE)})
    torch.cuda.empty_cache()
    p["x"].grad, mask, held = torch.ones_like(p["x"]), count(MIB) % 2 == 0, p.bytes_held
    with leaving(100):
        with failing("NO_MEMORY"):
            p.keep(mask)
        assert p.bytes_held == held
        p["x"].grad = None
        p.keep(mask)
    assert len(p) == MIB // 2


@on_gpu
@pytest.mark.parametrize("free", [100, 200])
def test_alone_a_move_to_a_full_card_parts_no_id_from_its_row(free):
    table = Embedding(256)
    odd = table(torch.arange(MIB // 8))[1:4:2].detach().to(DEVICE)  # 128 MiB
    with leaving(free), contextlib.suppress(torch.OutOfMemoryError):
        table.to(DEVICE)
    assert table.weight.device == table.ids.device
    table.to(DEVICE).keep(table.ids % 2 == 1)
    assert torch.equal(table.eval()(count(1, 4, 2)), odd)
