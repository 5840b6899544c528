"""gpuvec.torch.Embedding beside torch.nn.Embedding, on the CPU or a GPU."""

import copy
import functools
import io

import pytest
import torch
from gpuvec.torch import Embedding
from support import DEVICE, on_cpu
from torch import optim

IDS = torch.tensor([-(2**63), -1, 0, 2**63 - 1, *range(1 << 40, (1 << 40) + 36)], device=DEVICE)
OPTIMIZERS = {
    "Adam": (False, optim.Adam),
    "SparseAdam": (True, lambda parameters: optim.SparseAdam(list(parameters))),
    "sparse Adagrad": (True, functools.partial(optim.Adagrad, initial_accumulator_value=0.1)),
    "sparse SGD": (True, functools.partial(optim.SGD, lr=0.1, momentum=0.9)),
}


def start_at_a_half(rows):
    rows.fill_(0.5)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_training_is_that_of_a_table_of_the_final_size(name):
    """Each step looks up twice, and accumulates two passes. Ids come, and are evicted for good."""
    sparse, make = OPTIMIZERS[name]
    ours = Embedding(4, device=DEVICE, sparse=sparse, init=start_at_a_half)
    theirs = torch.nn.Embedding.from_pretrained(torch.full((40, 4), 0.5), False, sparse=sparse)
    theirs.to(DEVICE)
    optimizers = ours.track(make(ours.parameters())), make(theirs.parameters())
    torch.manual_seed(0)
    for step in range(8):
        for _ in range(2):
            picks = torch.randint(4 * step, 4 * step + 12, (2, 3), device=DEVICE)
            losses = []
            for table, keys in [(ours, IDS[picks]), (theirs, picks)]:
                losses.append((table(keys[0]) * table(keys[1]).sin()).sum())
                losses[-1].backward()
            torch.testing.assert_close(*losses)
            ours.keep(~torch.isin(ours.ids, IDS[: 4 * step]))
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
    places = torch.searchsorted(IDS.sort().values, ours.ids)
    torch.testing.assert_close(ours.weight, theirs.weight[IDS.argsort()[places]])
    assert 0 < len(ours) <= 12


def test_new_rows_are_drawn_as_nn_embedding_draws_them():
    torch.manual_seed(1)
    theirs = torch.nn.Embedding(40, 16, device=DEVICE)
    torch.manual_seed(1)
    ours = Embedding(16, device=DEVICE)
    assert torch.equal(ours(IDS.repeat(2).view(2, 40))[1], theirs.weight)
    assert torch.equal(ours.ids, IDS)


def test_in_evaluation_a_new_id_gets_zeros():
    table = Embedding(2, device=DEVICE, init=start_at_a_half).eval()
    assert table(IDS[:2]).tolist() == [[0, 0]] * 2
    table.train()(IDS[1].int())
    assert table.eval()(IDS[:3]).tolist() == [[0, 0], [0.5, 0.5], [0, 0]]
    assert len(table) == 1


def test_the_mask_may_be_one_of_its_own_buffers():
    table = Embedding(2, device=DEVICE)
    table.register_buffer("hot", torch.zeros(0, dtype=torch.bool, device=DEVICE))
    vectors = table(IDS[:4]).detach()
    table.hot[1::2] = True
    table.keep(table.hot)
    assert torch.equal(table.ids, IDS[1:4:2])
    assert torch.equal(table(IDS[1:4:2]), vectors[1::2])


def test_a_failure_adds_no_id():
    table = Embedding(2, device=DEVICE)
    table(IDS[:2])
    table.init = lambda rows: 1 / 0
    with pytest.raises(ZeroDivisionError):
        table(IDS)
    with pytest.raises(TypeError, match="float32"):
        table(IDS.float())
    assert torch.equal(table.ids, IDS[:2])


def test_the_state_dict_has_the_weight_and_the_ids():
    stored = {"weight": torch.tensor([[1.0], [2.0]]), "ids": torch.tensor([9, -9])}
    table = Embedding(1, device=DEVICE)
    table(IDS)
    for wrong in [{"weight": stored["weight"]}, stored | {"ids": torch.tensor([9, 9])}]:
        with pytest.raises(RuntimeError, match="ids"):
            table.load_state_dict(wrong)
        assert torch.equal(table.ids, IDS) and len(table) == 40
    table.load_state_dict(stored)
    for other in [copy.deepcopy(table), copy.deepcopy(table).cpu()]:
        assert other(torch.tensor([-9, 5, 9], device=other.weight.device))[::2].tolist() == [
            [2],
            [1],
        ]
    file = io.BytesIO()
    torch.save(table.state_dict(), file)
    loaded = torch.load(io.BytesIO(file.getvalue()), map_location="cpu")
    torch.testing.assert_close(dict(loaded), stored)


def test_a_compiled_model_is_not_compiled_again():
    torch.compiler.reset()
    graphs = []
    model = torch.nn.Sequential(Embedding(4, device=DEVICE), torch.nn.Tanh())
    compiled = torch.compile(
        lambda ids: model(ids).sum() * 2, backend=lambda graph, _: graphs.append(1) or graph
    )
    counts = []
    for ids in IDS.split(4):
        compiled(ids).backward()
        counts.append(len(graphs))
    assert counts[0] == counts[-1] > 0 and model[0].weight.grad.shape == (40, 4)


@on_cpu
def test_distributed_training_is_refused(tmp_path):
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        model = torch.nn.Sequential(Embedding(4), torch.nn.Linear(4, 1))
        with pytest.raises(RuntimeError, match="DistributedDataParallel"):
            torch.nn.parallel.DistributedDataParallel(model)(IDS)
    finally:
        torch.distributed.destroy_process_group()
