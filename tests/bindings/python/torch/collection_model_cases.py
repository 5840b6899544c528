"""EmbeddingCollection beside PyTorch's own tables, in random programs and at the edges.

GPUVEC_TEST_PROGRAMS sets the number of programs.
"""

import functools
import os
import random
from unittest import mock

import pytest
import torch
from collection_twin import PADDING, SETTINGS, Twin, close, on_device, same
from support import TARGET
from torch.utils.checkpoint import checkpoint

PROGRAMS = int(os.environ.get("GPUVEC_TEST_PROGRAMS", "24"))
SEED = int(os.environ.get("GPUVEC_TEST_SEED", "0"))
FORMS = [None, 0, 1, 3, "jagged", "jagged"]
LARGE = 16 if TARGET == "gpu" else 1


class Program:
    """Each method whose name starts with do_ is an action, which may come at any moment."""

    def __init__(self, number, folder, twin=Twin):
        torch.manual_seed(number)
        self.random, self.folder = random.Random(number), folder
        pick = self.random.choice
        self.twin = twin(
            pick([1, 3, [0, 1, 1], [2, 0, 2, 2]]),
            pick([1, 3, 4, 8, 20, 64, 130]),
            list(SETTINGS)[number % 4],
            pooling=[None, "sum", "mean"][number % 3],
            padding_id=pick([None, PADDING]),
            max_norm=pick([None, None, 3.0]),
            dtype=pick([torch.float32, torch.float32, torch.bfloat16, torch.float16]),
        )
        self.ours, self.open = self.twin.ours, []
        self.schedulers = [
            torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.95)
            for optimizer in (self.twin.optimizer, self.twin.theirs)
        ]

    def table_and_places(self):
        table = self.random.choice(self.ours.features)
        places = torch.randperm(len(self.twin.ids))[: self.random.randrange(12)]
        places = places[self.twin.ids[places] != PADDING]
        return table, self.twin.ids[places], table * len(self.twin.ids) + places

    def do_forward(self):
        batch = self.twin.batch(self.random.choice([0, 1, 5, 40]), self.random.choice(FORMS))
        self.open.append(self.twin.forward(*batch))

    def do_forward_to_recompute(self):
        wrap = functools.partial(checkpoint, self.ours.forward, use_reentrant=False)
        with mock.patch.object(self.ours, "forward", wrap):
            self.do_forward()
        self.do_backward(len(self.open))

    def do_forward_under_autocast(self):
        batch = self.twin.batch(5, self.random.choice(FORMS))
        with torch.autocast(self.ours.anchor.device.type, torch.bfloat16):
            self.open.append(self.twin.forward(*batch))

    def do_backward(self, count=0):
        if self.open:
            count = count or self.random.randint(1, len(self.open))
            self.twin.backward(*self.open[:count])
            del self.open[:count]

    def do_step(self):
        self.twin.step()

    def do_train(self):
        self.do_forward()
        self.do_backward()
        self.do_step()
        for scheduler in self.schedulers if self.twin.steps else ():
            scheduler.step()

    def do_zero_grad(self):
        self.random.choice([self.ours, self.twin.optimizer]).zero_grad(self.random.random() < 0.5)
        self.twin.drop_gradients()

    def do_evaluate(self):
        batch = self.twin.batch(7, self.random.choice(FORMS))
        self.ours.eval()
        with torch.no_grad():
            _, expected, _ = self.twin.forward(*batch)
        tolerance = 2e-5 if self.ours.anchor.dtype == torch.float32 else 1e-2
        close(self.ours.frozen()(*self.twin.arguments(*batch)), expected, tolerance)
        self.ours.train()

    def do_write(self):
        table, ids, rows = self.table_and_places()
        vectors = torch.randn(len(ids), self.ours.dim)
        given = (torch.cat([ids, ids]), torch.cat([-vectors, vectors]))
        self.ours.write(table, *self.random.choice([given, on_device(*given)]))
        self.twin.weight.data[rows] = vectors.double()
        self.twin.changed[rows] = self.twin.steps + 1

    def do_read(self):
        table, since = (
            self.random.choice(self.ours.features),
            self.random.randint(0, self.twin.steps),
        )
        ids, vectors = self.ours.read(table, since)
        rows = self.twin.rows_of(torch.stack([torch.full_like(ids, table), ids], 1))
        changed = (self.twin.changed > since).nonzero()[:, 0]
        assert torch.equal(rows.sort().values, changed[changed // len(self.twin.ids) == table])
        close(vectors, self.twin.weight[rows])

    def do_remove(self):
        table, ids, rows = self.table_and_places()
        self.ours.remove(table, *on_device(ids.repeat(2)))
        self.twin.forget(rows)

    def do_evict_idle(self):
        idle = self.random.randrange(4)
        self.ours.evict(idle=idle)
        self.twin.forget(self.twin.changed <= self.twin.steps - idle)

    def do_evict_oldest(self):
        keep, changed = self.random.randrange(80), self.twin.changed
        self.ours.evict(keep=keep)
        gone = changed > 0
        gone[self.twin.rows_of(self.twin.state()["keys"])] = False
        assert len(self.ours) == min(keep, int((changed > 0).sum()))
        assert (changed[gone][:, None] <= changed[~gone & (changed > 0)]).all()
        self.twin.forget(gone)

    def do_shrink(self):
        self.ours.shrink_to_fit()

    def do_reload(self):
        """Between saving and loading, the tables are spoilt."""
        optimizer, by_folder = self.twin.optimizer, self.random.random() < 0.5
        before = self.twin.state()
        loads = [(part, part.state_dict()) for part in (self.ours, optimizer)]
        if by_folder:
            self.ours.save(self.folder)
        self.ours.evict(keep=10)
        table, ids, _ = self.table_and_places()
        self.ours.write(table, ids, torch.ones(len(ids), self.ours.dim))
        if by_folder:
            self.ours.load(self.folder)
        for part, state in () if by_folder else self.random.sample(loads, 2):
            part.load_state_dict(state)
        assert same(self.twin.state(), before)

    def run(self):
        actions = [name for name in dir(self) if name.startswith("do_")]
        actions += ["do_train"] * 6 + ["do_forward", "do_backward"] * 2
        for _ in range(50):
            action = self.random.choice(actions)
            print(action)
            getattr(self, action)()
            if self.random.random() < 0.3:
                self.twin.check()
        self.twin.check()
        assert self.twin.steps > 0


@pytest.mark.filterwarnings("ignore:.*(lr_scheduler|parse invariant)")
@pytest.mark.parametrize("number", range(SEED, SEED + PROGRAMS))
def test_a_random_program_gives_pytorchs_results(number, tmp_path):
    Program(number, tmp_path).run()


@pytest.mark.parametrize("dim", [1, 2, 5, 12, 16, 31, 32, 100, 128, 129, 256, 384, 1021, 1024])
@pytest.mark.parametrize("kind", SETTINGS)
def test_every_width(dim, kind):
    pooling, max_norm = [("mean", None), (None, 50.0)][(dim + len(kind)) % 2]
    twin = Twin(2, dim, kind, pooling=pooling, max_norm=max_norm, padding_id=PADDING)
    for form in (2, "jagged"):
        twin.train(3 * LARGE, form)
    twin.check()


@pytest.mark.parametrize("dim", [2, 16, 128, 200])
@pytest.mark.parametrize("distinct", [1, 7, 20_000])
def test_many_ids_and_common_ones(dim, distinct):
    """On a GPU the sums of common ids cross chunks and folds, and the sort takes several passes."""
    ids = torch.arange(distinct // (17 - LARGE) + 1) * 0x1E3779B97F4A7C15
    twin = Twin(2, dim, "rowwise_adagrad", ids[:distinct], pooling="sum", max_norm=100.0)
    for form in (17, "jagged"):
        twin.train(130 * LARGE, form)
    twin.check()


@pytest.mark.skipif(TARGET != "gpu", reason="for the sort's third pass")
def test_millions_of_ids_in_a_step():
    twin = Twin(1, 4, "adagrad", torch.arange(300_000), pooling="sum")
    twin.train(100_000, 43)
    twin.check()


def test_thousands_of_features():
    twin = Twin(3000, 4, "adam", torch.tensor([PADDING, 3, 4]), pooling="mean", padding_id=PADDING)
    for form in (None, "jagged"):
        twin.train(2, form)
    twin.check()


@pytest.mark.parametrize("kind", ["adam", "rowwise_adagrad"])
def test_a_run_repeats_to_the_last_bit(kind):
    """A GPU numbers the rows differently each time."""

    def run():
        torch.manual_seed(0)
        twin = Twin(3, 32, kind, torch.arange(300 * LARGE), pooling="mean", max_norm=1.0)
        for _ in range(4):
            output = twin.ours(*twin.arguments(*twin.batch(100 * LARGE, "jagged")))
            output.sin().backward(*on_device(torch.randn(output.shape)))
            twin.optimizer.step()
            twin.ours.evict(keep=200 * LARGE)
        return twin.ours.state_dict()

    assert same(run(), run())
