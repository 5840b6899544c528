"""gpuvec.torch.Embedding beside torch.nn.Embedding, on the CPU or a GPU."""

import copy
import functools
import io
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from gpuvec.torch import Embedding
from support import DEVICE, on_gpu
from torch import optim
from torch.utils.checkpoint import checkpoint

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


@pytest.mark.parametrize("init", [torch.nn.init.normal_, lambda rows: rows.normal_()])
def test_new_rows_repeat_and_use_no_generator_of_the_program(init):
    def run(grows):
        torch.manual_seed(1)
        tables = [Embedding(64, device=DEVICE, init=init) for _ in range(2)]
        drawn = [table(ids) for table in tables for ids in IDS.split(20) if grows]
        return drawn, torch.rand(4).tolist() + torch.rand(4, device=DEVICE).tolist()

    (drawn, after), (again, _), (_, undisturbed) = run(True), run(True), run(False)
    assert after == undisturbed
    numbers = torch.cat(drawn).detach()
    assert torch.equal(numbers, torch.cat(again)) and len(numbers.unique(dim=0)) == 80
    assert abs(numbers.mean()) < 0.1 and abs(numbers.std() - 1) < 0.1


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "uint32", "uint64"])
def test_ids_may_be_any_integers(dtype):
    table = Embedding(1, device=DEVICE)
    table(torch.tensor([7, 200], dtype=getattr(torch, dtype), device=DEVICE))
    table(torch.tensor([2**64 - 1, 7], dtype=torch.uint64, device=DEVICE))
    assert table.ids.tolist() == [7, 200, -1]


def test_hooks_see_the_whole_gradient_or_none():
    table, seen = Embedding(1, device=DEVICE), []
    table.weight.register_hook(lambda gradient: gradient.clamp(-1, 1))
    table.weight.register_post_accumulate_grad_hook(lambda p: seen.append(p.grad.tolist()))
    (table(IDS[:2]).sum() + table(IDS[:1]).sum()).backward()
    assert seen == [[[1], [1]]]
    with pytest.raises(RuntimeError, match="in parts"):
        (table(IDS[:1]).sum() + table(IDS[:3]).sum()).backward()


def test_two_tables_share_no_gradient():
    tables = [Embedding(1, device=DEVICE, sparse=True) for _ in range(2)]
    loss = (2 * (tables[0](IDS[:2]) + tables[1](IDS[:2]))).sum()
    for table in tables:
        table(IDS[2])
    loss.backward()
    tables[0].weight.grad.div_(2)
    assert tables[1].weight.grad.to_dense().tolist() == [[2], [2], [0]]


@torch.inference_mode()
def test_a_table_that_is_made_in_inference_mode_grows():
    table = copy.deepcopy(Embedding(1, device=DEVICE))
    vectors = table(IDS[:2])
    table.keep([False, True])
    assert torch.equal(table.double()(IDS[1:3])[0], vectors[1].double())


def test_threads_lose_no_gradient():
    table = Embedding(1, device=DEVICE)

    def run(own):
        for ids in own:
            table(torch.stack([IDS[0], ids])).sum().backward()

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(run, IDS[1:].view(3, -1)))
    assert table.weight.grad.flatten().tolist() == [39] + [1] * 39


def test_old_losses_leave_nothing_on_the_weight():
    table, total = Embedding(1, device=DEVICE), 0
    for ids in IDS:
        total = total + table(ids).sum()
    assert len(table.weight._backward_hooks) == 1
    total.backward(inputs=[table.weight])
    assert table.weight.grad.tolist() == [[1]] * len(IDS)
    del total
    assert type(table.weight) is torch.nn.Parameter and not table.weight._backward_hooks


def test_a_tied_weight_compiles_between_two_growths():
    table = Embedding(2, device=DEVICE, init=start_at_a_half)
    scores = torch.compile(lambda h, weight: h @ weight.T, backend="aot_eager", fullgraph=True)
    scores(table(IDS[:2]) + table(IDS[1:3]), table.weight).sum().backward()
    assert table.weight.grad[:, 0].tolist() == [3.5, 5, 3.5]


def test_an_average_of_other_ids_is_refused():
    table = Embedding(4, device=DEVICE)
    table(IDS[:3])
    average = torch.optim.swa_utils.AveragedModel(table, use_buffers=True)
    average.update_parameters(table)
    average.update_parameters(table)
    table(IDS[3])
    table.keep(table.ids != IDS[0])
    with pytest.raises(RuntimeError, match="size"):
        average.update_parameters(table)
    average.module.load_state_dict(table.state_dict())
    average.update_parameters(table)
    torch.testing.assert_close(average.eval()(IDS), table.eval()(IDS))


def test_stand_ins_for_the_weight_do_not_grow():
    table = Embedding(1, device=DEVICE)
    table(IDS[:2])
    ones = torch.ones(2, 1, device=DEVICE)
    assert torch.func.functional_call(table, {"weight": ones}, IDS[:2]).tolist() == [[1], [1]]
    with pytest.raises(RuntimeError, match="torch.func"):
        torch.func.functional_call(table, {"weight": ones}, IDS)
    if hasattr(torch.jit, "trace"):
        with pytest.raises(RuntimeError, match="traced"):
            torch.jit.trace(table, IDS)
    assert len(ones) == len(table) == len(table.ids) == 2


@on_gpu
@torch.no_grad()
def test_a_captured_lookup_follows_the_table():
    table, graph = Embedding(8, device=DEVICE).eval(), torch.cuda.CUDAGraph()
    ids = torch.tensor([0, 5, 999_999, -1], device=DEVICE)
    with torch.cuda.graph(graph):
        found = table(ids)
    for change, known in [
        (list, 0),
        (lambda: table.train()(torch.arange(1_000_000, device=DEVICE)), 3),
        (lambda: table.keep(table.ids % 2 == 1), 2),
        (lambda: table.load_state_dict({"ids": ids, "weight": torch.randn(4, 8)}), 4),
        (table.shrink_to_fit, 4),
        (lambda: (table.keep([False] * 4), table.shrink_to_fit()), 0),
    ]:
        change()
        graph.replay()
        assert torch.equal(found, table.eval()(ids)) and found.any(1).sum() == known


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


@pytest.mark.parametrize("reentrant", [True, False])
@pytest.mark.parametrize("depth", [1, 2])
def test_a_checkpoint_never_reads_the_new_row_of_an_id_that_came_back(reentrant, depth):
    table, scale = Embedding(4, device=DEVICE), torch.ones(1, device=DEVICE, requires_grad=True)

    def loss_of(scale, depth):
        if depth:
            return checkpoint(loss_of, scale, depth - 1, use_reentrant=reentrant)
        return (table(IDS[:3]) * scale).square().sum()

    before = loss_of(scale, depth)
    table.keep([False, True, True])
    after = loss_of(scale, depth)
    with pytest.raises(RuntimeError, match="were removed"):
        before.backward()
    after.backward()
    torch.testing.assert_close(table.weight.grad, 2 * table.weight)
