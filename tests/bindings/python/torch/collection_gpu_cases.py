"""What EmbeddingCollection promises on a GPU: no waits, graphs, streams and limits of memory.

Those whose names have `full_card` need it to themselves, and run only with GPUVEC_FULL_CARD=1.
"""

import concurrent.futures
import os
import re

import gpuvec
import pytest
import torch
from collection_twin import SETTINGS, Twin, close, same
from gpuvec.torch import EmbeddingCollection
from support import DEVICE, MIB, failing, on_gpu

pytestmark = on_gpu
full_card = pytest.mark.skipif(not os.environ.get("GPUVEC_FULL_CARD"), reason="fills the card")


def counting(first, count, features=1):
    return torch.arange(first, first + count, device=DEVICE)[:, None].expand(-1, features)


def train(tables, optimizer, ids):
    output = tables(ids)
    output.backward(torch.ones_like(output))
    optimizer.step()


def first_values(tables, ids):
    """For tables whose seed is 1."""
    fresh = EmbeddingCollection(len(tables.features), tables.dim, seed=1, device=DEVICE)
    return fresh.requires_grad_(False)(ids)


def capture(step):
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph


def test_nothing_waits_while_the_tables_grow():
    tables = EmbeddingCollection(4, 16, pooling="mean", padding_id=0, device=DEVICE)
    optimizer = tables.optimizer("adam", max_norm=1.0)
    batches = [counting(i << 20, 1 << 18, 4).contiguous() for i in range(8)]
    for ids in batches[:3]:  # the index is then crowded, and PyTorch has its memory
        train(tables, optimizer, ids)
    torch.cuda.synchronize()
    torch.cuda._sleep(2_000_000_000)
    slept = torch.cuda.current_stream().record_event()
    for ids in batches[3:]:
        train(tables, optimizer, ids)
    assert not slept.query()
    assert len(tables) == 8 * (1 << 20) - 4


@pytest.mark.parametrize("kind", SETTINGS)
def test_a_graph_trains_as_eager_steps_do_while_the_rows_come_and_go(kind, tmp_path):
    def run(captured):
        torch.manual_seed(0)
        tables = EmbeddingCollection(2, 64, pooling="sum", device=DEVICE)
        dense = torch.nn.Linear(64, 1, device=DEVICE)
        rate = torch.tensor(0.1, device=DEVICE)
        optimizers = [
            tables.optimizer(kind, rate, max_norm=0.1),
            torch.optim.SGD(dense.parameters()),
        ]
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizers[0], 0.9)
        ids, offsets = torch.arange(50_000, device=DEVICE), torch.zeros(2001, device=DEVICE).long()

        def step():
            dense.zero_grad()
            dense(tables(ids, offsets)).square().mean().backward()
            for optimizer in optimizers:
                optimizer.step()

        step = capture(step).replay if captured else step() or step
        between = {
            3: lambda: tables.evict(keep=20_000),
            4: tables.shrink_to_fit,
            5: lambda: tables.save(tmp_path),
            7: lambda: tables.load(tmp_path),
            9: lambda: tables.load_state_dict(tables.state_dict()),
        }
        for number in range(12):
            ids.copy_(torch.randint(40_000 * (number + 1), ids.shape))
            offsets[1:] = torch.randint(25, (2000,)).mul(2).cumsum(0).clamp(max=len(ids))
            step()
            scheduler.step()
            between.get(number, lambda: None)()
        return tables.state_dict()

    eager = run(False)
    assert len(eager["keys"]) > 200_000
    assert same(run(True), eager)


def test_the_first_lookup_and_step_may_be_captured():
    twin = Twin(2, 8, "adagrad")
    places, _ = twin.batch(50, 2)
    ids, graph = twin.ids[places].to(DEVICE), torch.cuda.CUDAGraph()
    gradient = torch.ones(50, 2, 2, 8, device=DEVICE)
    with torch.cuda.graph(graph):
        twin.ours(ids).backward(gradient)
        twin.optimizer.step()
        with failing("UNSUPPORTED", "captured"):
            len(twin.ours)
    for _ in range(2):
        graph.replay()
        twin.expected(places, None).sum().backward()
        twin.note(twin.touched)
        twin.step_theirs()
    twin.check()


def test_a_graph_of_another_optimizer_changes_nothing():
    tables = EmbeddingCollection(1, 8, device=DEVICE)
    optimizer, ids = tables.optimizer("adam"), counting(0, 100)
    graph = capture(lambda: train(tables, optimizer, ids))
    optimizer = tables.optimizer("sgd")
    before = tables.state_dict()
    graph.replay()
    with failing("INVALID", "capture it again"):
        len(tables)
    assert same(tables.state_dict(), before)


@pytest.mark.parametrize("part", ["backward", "callable", "step"])
def test_half_a_step_in_a_graph_is_refused(part):
    tables, ids = EmbeddingCollection(1, 8, device=DEVICE), counting(0, 100).contiguous()
    optimizer = tables.optimizer("sgd")
    with pytest.raises(RuntimeError, match="both be captured"):
        if part == "backward":
            capture(lambda: tables(ids).sum().backward()).replay()
            optimizer.zero_grad()
        elif part == "callable":
            torch.cuda.make_graphed_callables(tables, (ids,))(ids).sum().backward()
        else:
            tables(ids).sum().backward()
            with torch.cuda.graph(torch.cuda.CUDAGraph()):
                optimizer.step()
        optimizer.step()
    assert tables.steps == 0


def test_graphed_layers_overwrite_no_gradient_that_waits():
    def run(graphed):
        torch.manual_seed(0)
        tables, dense = EmbeddingCollection(1, 8, device=DEVICE), torch.nn.Linear(8, 1).to(DEVICE)
        optimizer = tables.optimizer("sgd", lr=1)
        if graphed:
            sample = torch.zeros(10, 1, 8, device=DEVICE, requires_grad=True)
            dense = torch.cuda.make_graphed_callables(dense, (sample,))
        for first in (0, 5, 10):
            dense(tables(counting(first, 10))).square().sum().backward()
        optimizer.step()
        return tables.state_dict()["vectors"]

    close(run(True), run(False))


def test_calls_on_several_streams_follow_each_other():
    twin, streams = Twin(2, 8, "adam"), [torch.cuda.Stream() for _ in range(3)]
    for _ in range(3):
        with torch.cuda.stream(streams[0]):
            twin.backward(twin.forward(*twin.batch(50, "jagged")))
        streams[1].wait_stream(streams[0])
        with torch.cuda.stream(streams[1]):
            torch.cuda._sleep(50_000_000)
            twin.step()
        with torch.cuda.stream(streams[2]):
            twin.forward(*twin.batch(50, 2))
    twin.check()


def test_the_tables_move_between_devices_with_their_state():
    twin = Twin(2, 5, "adam", pooling="sum")
    for _ in range(2):
        twin.train(20, 3)
        twin.backward(twin.forward(*twin.batch(20, "jagged")))
        twin.ours.cpu()
        twin.step()
        twin.ours.to(DEVICE)
    twin.check()


@pytest.mark.parametrize("pooling", [None, "sum"])
def test_refused_ids_are_counted_and_training_goes_on(pooling):
    """The limits on spilling stand in for a full card."""
    spill = (4 * MIB, 4 * MIB)
    tables = EmbeddingCollection(1, 128, pooling=pooling, seed=1, device=DEVICE, spill=spill)
    optimizer, ids = tables.optimizer("sgd", lr=1), counting(0, 20_000).contiguous()
    expected = first_values(tables, ids)
    output = tables(ids)
    torch.cuda.synchronize()
    assert torch.equal(output, expected)
    with pytest.raises(gpuvec.OutOfMemoryError, match=f"^{20_000 - 16_384} ids were refused"):
        tables(ids)
    output.backward(torch.ones_like(output))
    optimizer.step()
    kept, vectors = tables.read(0)
    assert len(kept) == 16_384
    assert torch.equal(vectors, expected.cpu()[kept, 0] - 1)
    tables.evict(keep=1000)
    train(tables, optimizer, counting(1 << 40, 15_000))
    assert len(tables) == 16_000


@pytest.mark.parametrize("kind", ["adam", "rowwise_adagrad"])
def test_spilled_rows_train_as_others_do(kind):
    twin = Twin(2, 128, kind, torch.arange(20_000), pooling="sum", spill=(2 * MIB, 256 * MIB))
    for _ in range(3):
        twin.train(2000, 5)
        twin.ours.evict(idle=1)
        twin.forget(twin.changed <= twin.steps - 1)
    assert len(twin.ours) * 512 > 4 * MIB
    twin.check()


def test_many_rows_pass_through_the_stage_in_parts():
    tables = EmbeddingCollection(2, 4, seed=1, device=DEVICE)
    optimizer = tables.optimizer("sgd", lr=1)
    for first in (0, 2_500_000):
        train(tables, optimizer, counting(first, 2_500_000, 2))
    tables.evict(idle=1)
    ids, vectors = tables.read(1)
    assert torch.equal(ids.sort().values, torch.arange(2_500_000, 5_000_000))
    assert torch.equal(
        vectors, first_values(tables, ids.to(DEVICE)[:, None].expand(-1, 2))[:, 1].cpu() - 1
    )


def leave_free(bytes_left):
    """In several blocks, because PyTorch cannot give back one that has a tensor in it."""
    torch.cuda.empty_cache()
    each = (torch.cuda.mem_get_info()[0] - bytes_left) // (16 * MIB) * 2 * MIB
    return [torch.empty(each, dtype=torch.uint8, device=DEVICE) for _ in range(8)]


def train_new_ids(tables, optimizer, steps):
    for step in range(steps):
        train(tables, optimizer, counting(step << 16, 1 << 16))


@full_card
def test_full_card_is_an_error_and_damages_no_row(tmp_path):
    tables = EmbeddingCollection(1, 128, seed=1, device=DEVICE)
    optimizer, expected = tables.optimizer("adam", lr=1), first_values(tables, counting(0, 9))
    train(tables, optimizer, counting(-1 << 20, 1 << 16))
    hog = leave_free(2048 * MIB)
    with pytest.raises(gpuvec.OutOfMemoryError) as raised:
        train_new_ids(tables, optimizer, 40)
        len(tables)
    assert int(re.match(r"(\d+) ids were refused", str(raised.value))[1]) > 0
    optimizer.zero_grad()
    rows = len(tables)
    assert rows > 1_000_000
    tables.save(tmp_path)
    ids, vectors = tables.read(0)
    early = ((ids >= 0) & (ids < 9)).nonzero()[:, 0]
    steps = (expected.cpu()[ids[early], 0] - vectors[early]).flatten()
    close(steps, steps[:1].expand_as(steps), 1e-4)
    assert steps[0] > 0.5
    tables.evict(keep=rows // 2)
    train(tables, optimizer, counting(1 << 40, 1 << 16))
    assert len(tables) == rows // 2 + (1 << 16)
    tables.load(tmp_path)
    assert len(tables) == rows
    del hog


@full_card
def test_full_card_gets_pytorchs_idle_memory():
    tables = EmbeddingCollection(1, 128, device=DEVICE)
    optimizer = tables.optimizer("adam")
    train_new_ids(tables, optimizer, 2)
    leave_free(512 * MIB)
    train_new_ids(tables, optimizer, 40)
    assert len(tables) == 40 << 16


@full_card
def test_full_card_spills():
    tables = EmbeddingCollection(1, 128, seed=1, device=DEVICE, spill=(None, 4096 * MIB))
    optimizer, last = tables.optimizer("sgd", lr=1), counting((40 << 16) - 9, 9)
    expected = first_values(tables, last)
    hog = leave_free(1024 * MIB)
    for step in range(40):
        train(tables, optimizer, counting(step << 16, 1 << 16))
        assert len(tables) == (step + 1) << 16
    assert torch.equal(tables(last), expected - 1)
    del hog


@full_card
def test_full_card_is_hardly_needed_for_copies_to_the_host(tmp_path):
    """A thread watches the free memory."""
    tables = EmbeddingCollection(1, 256, device=DEVICE)
    optimizer = tables.optimizer("adagrad")
    train_new_ids(tables, optimizer, 6)
    assert len(tables) * 1024 > 256 * MIB
    least = before = torch.cuda.mem_get_info()[0]
    copies = (
        tables.state_dict,
        optimizer.state_dict,
        lambda: tables.read(0),
        lambda: tables.save(tmp_path),
    )
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        done = pool.submit(lambda: [bool(copy()) for copy in copies])
        while not done.done():
            least = min(least, torch.cuda.mem_get_info()[0])
    assert done.result() == [True, True, True, False]
    assert before - least <= 64 * MIB
