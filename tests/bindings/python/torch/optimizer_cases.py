"""How optimizers follow the rows of Parameters and Embedding, or are stopped."""

import copy
import struct
import subprocess
import sys
import threading
import zlib

import pytest
import torch
from gpuvec.torch import Embedding, Parameters
from support import DEVICE, on_cpu
from torch import optim


def numbers(*values):
    return torch.tensor(values, device=DEVICE)


def step(p, optimizer):
    def closure():
        optimizer.zero_grad()
        loss = p["x"].square().sum()
        loss.backward()
        return loss

    optimizer.step(closure)


def replace_the_first(p):
    p.keep([False] + [True] * (len(p) - 1))
    p.append({"x": torch.ones_like(p["x"][:1])})


def momentum(optimizer):
    (state,) = optimizer.state.values()
    return state["momentum_buffer"].flatten().tolist()


def trained_table():
    """Each of the ids 10, 20 and 30 has itself as its momentum."""
    table = Embedding(1, device=DEVICE)
    optimizer = optim.SGD(table.parameters(), momentum=0.5)
    (table(numbers(10, 20, 30)).flatten() * numbers(10, 20, 30)).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    return table, optimizer


def test_track_can_be_forgotten():
    p = Parameters({"x": numbers(1.0, 2.0)})
    optimizers = optim.SGD(p.parameters(), 0, 0.5), optim.Adam(p.parameters(), 0, fused=True)
    for optimizer in optimizers:
        step(p, optimizer)
    replace_the_first(p)
    assert momentum(optimizers[0]) == [4, 0]
    p.append({"x": torch.zeros(100_000, device=DEVICE)})
    step(p, optimizers[1])
    assert len(optimizers[1].state[p["x"]]["exp_avg"]) == 100_002


@pytest.mark.parametrize("kind", [optim.LBFGS, optim.Rprop, optim.ASGD, optim.Adafactor])
def test_one_that_cannot_follow_stops_after_a_change(kind):
    p = Parameters({"x": numbers([1.0, 2.0], [3.0, 4.0])})
    optimizer = kind(p.parameters(), lr=0.01)
    replace_the_first(p)
    step(p, optimizer)
    step(p, optimizer)
    saved = copy.deepcopy(optimizer.state_dict())
    replace_the_first(p)
    before = p["x"].tolist()
    with pytest.raises(RuntimeError, match=f"{kind.__name__} cannot follow"):
        step(p, optimizer)
    optimizer.load_state_dict(saved)
    with pytest.raises(RuntimeError, match="one checkpoint"):
        step(p, optimizer)
    assert p["x"].tolist() == before
    step(p, kind(p.parameters(), lr=0.01))
    assert p["x"].tolist() != before


@pytest.mark.parametrize("by_name", [False, True])
def test_a_closure_may_add_rows(by_name):
    """Lightning runs each step of training as one."""
    table, ids = Embedding(2, device=DEVICE), iter([(1, 2), (3, 4), (5, 6), (7, 8)])

    def closure():
        table.zero_grad()
        sum(table(one).sum() for one in numbers(*next(ids))).backward(inputs=[table.weight])

    def take_step(optimizer):
        optimizer.step(closure=closure) if by_name else optimizer.step(closure)

    optimizer, other = optim.SGD(table.parameters(), momentum=1), optim.Rprop(table.parameters())
    take_step(optimizer)
    take_step(optimizer)
    assert momentum(optimizer) == [1] * 8
    take_step(other)
    with pytest.raises(RuntimeError, match="Rprop cannot follow"):
        take_step(other)


def test_state_that_was_loaded_unseen_may_not_meet_a_keep():
    first = Parameters({"x": numbers(1.0, 2.0)})
    step(first, stepped := optim.SGD(first.parameters(), 0, 0.5))
    p = copy.deepcopy(first)
    optimizer = optim.SGD(p.parameters())
    optimizer.load_state_dict(stepped.state_dict())
    replace_the_first(p)
    with pytest.raises(RuntimeError, match=r"track\(\) first"):
        step(p, optimizer)


def test_loading_older_weights_leaves_each_id_its_own_state():
    table, optimizer = trained_table()
    best = table.state_dict()
    table.keep(table.ids != 10)
    table.load_state_dict(best)
    assert (table.ids.tolist(), momentum(optimizer)) == ([10, 20, 30], [0, 20, 30])


def test_views_of_a_state_dict_are_refused_once_the_rows_have_moved():
    table, _ = trained_table()
    views = {key: tensor.detach() for key, tensor in table.state_dict().items()}
    table.keep(table.ids != 10)
    with pytest.raises(RuntimeError, match="weight shows rows that have moved"):
        Embedding(1).load_state_dict(views)


def test_a_state_dict_that_is_filled_in_place_loads():
    """That is how torch.distributed.checkpoint loads."""
    table, optimizer = trained_table()
    states = optimizer.state_dict(), table.state_dict()
    states[0]["state"][0]["momentum_buffer"].copy_(numbers([30], [5], [10]))
    states[1]["ids"].copy_(numbers(30, 5, 10))
    for owner, state in zip([optimizer, table], states):
        owner.load_state_dict(state)
    optimizer.step()
    assert momentum(optimizer) == [30, 5, 10]


def test_the_marks_on_a_state_dict_are_those_of_release_0_4():
    """Checkpoints have them, so they must be worked out in the same way for good."""
    table, optimizer = trained_table()
    table.keep([False, True, True])
    assert table.state_dict()._metadata[""] == {"version": 2, "row_order": 823809253}
    assert optimizer.state_dict()["state"][0].gpuvec_rows == zlib.crc32(struct.pack("<2q", 20, 30))


def test_a_step_takes_the_fast_way_for_plain_parameters():
    table, optimizer = trained_table()
    loss, kinds = table(numbers(1)).sum() + table(numbers(2)).sum(), []
    optimizer.register_step_pre_hook(lambda *_: kinds.append(type(table.weight)))
    optimizer.step()
    loss.backward(inputs=[table.weight])
    assert kinds == [torch.nn.Parameter]
    assert table.weight.grad.flatten().tolist() == [0, 0, 0, 1, 1]


def test_growth_waits_for_the_step_of_another_thread():
    (table, optimizer), counts = trained_table(), []
    other = threading.Thread(target=table, args=(numbers(40),))

    def meanwhile(*_):
        other.start()
        other.join(0.1)
        counts.append(len(table.weight))

    optimizer.register_step_pre_hook(meanwhile)
    optimizer.step()
    other.join()
    assert (counts, momentum(optimizer)) == ([3], [10, 20, 30, 0])


@on_cpu
def test_it_tracks_the_optimizer_of_accelerate():
    accelerator = pytest.importorskip("accelerate").Accelerator(cpu=True)
    p = Parameters({"x": numbers(1.0, 2.0)})
    optimizer = accelerator.prepare(optim.SGD(p.parameters(), 0, 0.5))
    assert p.track(optimizer) is optimizer
    step(p, optimizer)
    replace_the_first(p)
    assert momentum(optimizer) == [4, 0]


@on_cpu
def test_the_global_hook_comes_with_the_first_module():
    script = """if True:
        import gpuvec.torch
        from torch.optim.optimizer import _global_optimizer_pre_hooks as hooks
        for _ in range(3):
            print(len(hooks))
            gpuvec.torch.Embedding(1)
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "0\n1\n1\n"
