"""EmbeddingCollection with group=: 1, 2 and 3 ranks over Gloo, or 2 over NCCL on one GPU."""

import copy
import datetime
import os
import subprocess
import sys
import time
import warnings
from unittest import mock

import gpuvec
import pytest
import safetensors.torch
import torch
import torch.distributed.checkpoint as checkpoints
from collection_jobs import Job, SpreadTwin
from collection_model_cases import PROGRAMS, SEED, Program
from collection_twin import SETTINGS, close, mixed, same
from gpuvec.torch import EmbeddingCollection
from gpuvec.torch._collection import checkpoint, group
from support import DEVICE, MIB, TARGET, on_cpu, on_gpu, program_in
from torch import distributed
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint as recomputed

SIZES = [2] if TARGET == "gpu" else [1, 2, 3]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    made = {ranks: Job(ranks, tmp_path_factory) for ranks in (1, 2, 3)}
    yield made
    for job in made.values():
        job.stop()


def spread(features=1, dim=4, **options):
    return EmbeddingCollection(
        features, dim, device=DEVICE, group=distributed.group.WORLD, **{"seed": 1, **options}
    )


def counting(first, count):
    return torch.arange(first, first + count, device=DEVICE)[:, None]


def trained(kind="adam"):
    torch.manual_seed(0)
    twin = SpreadTwin([0, 1, 1], 6, kind, pooling="mean")
    for form in ("jagged", 2, 3):
        twin.train(20, form)
    return twin


def run_program(number, folder):
    warnings.filterwarnings("ignore", ".*(lr_scheduler|parse invariant)")
    with mock.patch.object(group, "_STAGE_BYTES", 2000):
        Program(number, folder, SpreadTwin).run()


@pytest.mark.parametrize("number", range(SEED, SEED + PROGRAMS // 2))
def test_a_random_program_gives_the_results_of_one_process(jobs, number, tmp_path):
    jobs[SIZES[number // 4 % len(SIZES)]].run(run_program, number, tmp_path)


def hammer(distinct, dim):
    torch.manual_seed(0)
    twin = SpreadTwin(
        2, dim, "rowwise_adagrad", torch.arange(distinct), pooling="sum", max_norm=9.0
    )
    for form in (17, "jagged", 3):
        twin.train(3000 if TARGET == "gpu" else 100, form)
    twin.check()


@pytest.mark.parametrize(("distinct", "dim"), [(1, 128), (20_000, 128), (500, 3), (500, 1021)])
def test_one_id_that_all_ranks_hammer_and_many(jobs, distinct, dim):
    jobs[SIZES[-1]].run(hammer, distinct, dim)


class Model(torch.nn.Module):
    def __init__(self, tables, recomputes=False):
        super().__init__()
        torch.manual_seed(0)
        self.tables, self.top = tables, torch.nn.Linear(4, 1).to(DEVICE)
        self.recomputes = recomputes

    def forward(self, ids):
        def layers():
            return self.top(self.tables(ids).sin()).square().sum()

        return recomputed(layers, use_reentrant=False) if self.recomputes else layers()


def train_model(wrapping, ranks):
    """With no wrapping, one process takes the batches of that many ranks."""
    tables = spread(2) if wrapping else EmbeddingCollection(2, 4, seed=1, device=DEVICE)
    model = wrapped = Model(tables, wrapping == "recomputing")
    if wrapping == "fsdp":
        mesh = init_device_mesh(torch.device(DEVICE).type, (ranks,))
        fully_shard(model, mesh=mesh, ignored_params=set(tables.parameters()))
    elif wrapping:
        wrapped = DistributedDataParallel(model)
    optimizers = [tables.optimizer("adam", 0.05), torch.optim.SGD(model.parameters(), 0.01)]
    for step in range(8):  # Each step of the optimizers takes two passes.
        batches = [
            torch.randint(30, ((step + rank) % 3 * 7, 2)).to(DEVICE) for rank in range(ranks)
        ]
        loss = wrapped(batches[distributed.get_rank()] if wrapping else torch.cat(batches))
        (loss if wrapping else loss / ranks).backward()
        for optimizer in optimizers * (step % 2):
            optimizer.step()
            optimizer.zero_grad()
    weight = model.top.weight.full_tensor() if wrapping == "fsdp" else model.top.weight
    return tables.frozen()(counting(0, 30).expand(-1, 2)).tolist(), weight.tolist()


@pytest.mark.parametrize("wrapping", ["ddp", "fsdp", "recomputing"])
def test_beside_a_dense_model(jobs, wrapping):
    expected = train_model(None, SIZES[-1])
    for results in jobs[SIZES[-1]].run(train_model, wrapping, SIZES[-1]):
        for found, alone in zip(results, expected):
            close(torch.tensor(found), torch.tensor(alone), 1e-4)


def evict_and_list(tables=None):
    tables = spread() if tables is None else tables
    for first in (0, 100):
        tables.write(0, torch.arange(first, first + 300), torch.ones(300, 4))
    tables.evict(keep=123)
    return sorted(tables.read(0)[0].tolist())


def test_eviction_takes_the_rows_that_one_process_would(jobs):
    expected = evict_and_list(EmbeddingCollection(1, 4))
    assert jobs[SIZES[-1]].run(evict_and_list) == [expected] * SIZES[-1]


def write_and_remove_own_ids():
    tables, rank = spread(), distributed.get_rank()
    tables.write(0, torch.arange(10 * rank), torch.full((10 * rank, 4), rank))
    tables.write(0, torch.tensor([100 + rank, 200]), torch.full((2, 4), rank))
    tables.remove(0, [rank])
    ids, vectors = tables.read(0)
    return dict(zip(ids.tolist(), vectors[:, 0].tolist()))


def test_each_rank_may_write_and_remove_any_ids(jobs):
    expected = dict.fromkeys(range(2, 10), 1) | {100: 0, 101: 1, 200: 1}
    assert jobs[2].run(write_and_remove_own_ids) == [expected] * 2


def traffic():
    tables, sent = spread(), []
    optimizer, send = tables.optimizer("sgd"), distributed.all_to_all_single

    def counted(to, source, *arguments, **options):
        sent.append(tuple(source.shape))
        return send(to, source, *arguments, **options)

    with mock.patch.object(distributed, "all_to_all_single", counted):
        tables(counting(0, 50).repeat(20, 1)).sum().backward()
        optimizer.step()
    return sent


def test_a_key_and_its_gradient_travel_once(jobs):
    keys, answers, gradients = zip(*jobs[2].run(traffic))
    assert (keys, gradients) == (((50, 2),) * 2, ((50, 4),) * 2)
    assert sum(count for count, _ in answers) == 2 * 50


def count_waits():
    tables = spread(dim=16)
    optimizer = tables.optimizer("adam", max_norm=1.0)
    for step in range(6):
        ids = counting(step << 20, 1 << 16)
        with warnings.catch_warnings(record=True) as waits:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            tables(ids).sum().backward()
            optimizer.step()
            torch.cuda.set_sync_debug_mode("default")
    return sum("synchronizing CUDA operation" in str(wait.message) for wait in waits)


@on_gpu
def test_a_step_waits_once(jobs):
    assert jobs[2].run(count_waits) == [1, 1]


@on_cpu
def test_counting_ids_are_shared_evenly_by_a_hash_that_never_changes():
    keys = torch.stack([torch.zeros(10**7, dtype=torch.int64), torch.arange(10**7)], 1)
    owners = EmbeddingCollection(1, 1)._group.tables.owners(keys, 8)
    assert owners.bincount().max() < 1.02 * len(keys) / 8
    assert owners[:100].tolist() == [mixed(0, 0, number) % 2**32 * 8 >> 32 for number in range(100)]


def save_trained(folder):
    twin = trained()
    twin.ours.save(folder)
    twin.check()
    return twin.state()["vectors"].tolist()


def load_and_train(folder, load_first):
    tables = spread([0, 1, 1], 6, pooling="mean", seed=None)
    tables(counting(0, 9).expand(-1, 3))
    with mock.patch.object(checkpoint, "PART_BYTES", 200):
        if load_first:
            tables.load(folder)
        optimizer = tables.optimizer("adam", **SETTINGS["adam"])
        if not load_first:
            tables.load(folder)
    tables(counting(1 << 40, 70).expand(-1, 3)).sin().sum().backward()
    optimizer.step()
    return {name: tensor.tolist() for name, tensor in tables.state_dict().items()}


@pytest.mark.parametrize(("savers", "loaders"), [(2, 2), (2, 1), (1, 2), (3, 2), (2, 3)])
def test_a_checkpoint_loads_on_any_number_of_ranks(jobs, savers, loaders, tmp_path):
    if TARGET == "gpu" and {savers, loaders} != {2}:
        pytest.skip("starts more ranks than it needs")
    vectors = jobs[savers].run(save_trained, tmp_path)[0]
    alone = EmbeddingCollection([0, 1, 1], 6, pooling="mean", device=DEVICE)
    optimizer = alone.optimizer("adam")
    alone.load(tmp_path)
    assert alone.state_dict()["vectors"].tolist() == vectors
    assert optimizer.state_dict()["state"][0]["values"].abs().sum(1).all()
    alone(counting(1 << 40, 70).expand(-1, 3)).sin().sum().backward()
    optimizer.step()
    found = jobs[loaders].run(load_and_train, tmp_path, savers < loaders)[-1]
    for name, expected in alone.state_dict().items():
        close(torch.tensor(found[name], dtype=expected.dtype), expected)


def save_and_die(folder, victim, nth):
    tables, calls = spread(), iter(range(9))
    tables(counting(0, 50))
    tables.save(folder)
    tables(counting(0, 80))
    if distributed.get_rank() == victim:
        os.fsync = lambda _: next(calls) == nth and os._exit(9)
    try:
        tables.save(folder)
    finally:
        os._exit(0)


@on_cpu
@pytest.mark.parametrize(
    ("victim", "nth", "rows"), [(1, 0, 50), (0, 0, 50), (0, 2, 50), (0, 3, 80)]
)
def test_a_rank_that_is_killed_in_a_save_leaves_a_whole_checkpoint(
    jobs, victim, nth, rows, tmp_path
):
    with pytest.raises(EOFError):
        jobs[2].run(save_and_die, tmp_path, victim, nth)
    tables = EmbeddingCollection(1, 4)
    tables.load(tmp_path)
    assert sorted(tables.read(0)[0].tolist()) == list(range(rows))


def load_spoilt(folder, way):
    twin = trained()
    twin.ours.save(folder)
    twin.train(9, 2)
    (path,) = folder.glob("rows-*-1.bin")
    distributed.barrier()
    if twin.rank == 0:
        data = path.read_bytes()
        path.unlink()
        if way != "missing":
            path.write_bytes(data[:-1] + (b"" if way == "cut" else b"\1"))
    with pytest.raises((ValueError, FileNotFoundError), match=path.name):
        twin.ours.load(folder)
    twin.check()


@pytest.mark.parametrize("way", ["missing", "cut", "changed"])
def test_a_spoilt_file_is_named_on_every_rank_and_changes_nothing(jobs, way, tmp_path):
    jobs[2].run(load_spoilt, tmp_path, way)


def save_apart(folder):
    rank = distributed.get_rank()
    with pytest.raises(ValueError, match="a folder that all ranks share"):
        spread().save(folder / str(rank))
    own, _ = distributed.new_subgroups(1)
    tables = EmbeddingCollection(1, 4, device=DEVICE, group=own)
    optimizer = tables.optimizer("sgd")
    tables(counting(0, 5 + rank)).sum().backward()
    optimizer.step()
    assert len(tables) == 5 + rank
    if rank == 0:
        tables.save(folder)
    distributed.barrier()
    if rank == 1:
        with pytest.raises(ValueError, match="each group its own folder"):
            tables.save(folder)


def test_groups_of_one_keep_their_tables_and_their_folders_apart(jobs, tmp_path):
    jobs[2].run(save_apart, tmp_path)


def store_on_rank_0(folder):
    """As Lightning and accelerate do."""
    twin = trained()
    model, optimizer = twin.ours.state_dict(), twin.optimizer.state_dict()
    if twin.rank == 0:
        safetensors.torch.save_file(model, folder / "model")
        torch.save(optimizer, folder / "optimizer")
    # The ranks try different copies, so one that waited for the other rank would hang.
    for copier in (copy.deepcopy, lambda part: torch.save(part, os.devnull)):
        for part in (twin.ours, twin.optimizer)[: twin.rank + 1]:
            with pytest.raises(TypeError, match="use save"):
                copier(part)
    twin.check()
    return train_on(twin.ours, twin.optimizer)


def store_distributed(folder, waits):
    twin = trained()
    state = {"model": twin.ours, "optimizer": twin.optimizer}
    if waits:
        checkpoints.save(state, checkpoint_id=folder)
    else:
        checkpoints.async_save(state, checkpoint_id=folder).result()
    return train_on(twin.ours, twin.optimizer)


def train_on(tables, optimizer):
    tables(tables.read(1)[0].sort().values.to(DEVICE)[:, None].expand(-1, 3)).sin().sum().backward()
    optimizer.step()
    return tables.state_dict()["vectors"].tolist()


def resume(folder):
    tables = spread([0, 1, 1], 6, pooling="mean")
    optimizer = tables.optimizer("adam")
    if (folder / "model").exists():
        tables.load_state_dict(safetensors.torch.load_file(folder / "model"))
        optimizer.load_state_dict(torch.load(folder / "optimizer", weights_only=True))
    else:
        checkpoints.load({"model": tables, "optimizer": optimizer}, checkpoint_id=folder)
    return train_on(tables, optimizer)


@pytest.mark.parametrize(
    "way",
    [
        [store_on_rank_0],
        [store_distributed, True],
        pytest.param([store_distributed, False], marks=on_cpu),
    ],
    ids=["rank 0", "distributed", "async"],
)
def test_state_dicts_resume_on_any_number_of_ranks(jobs, way, tmp_path):
    expected = jobs[2].run(way[0], tmp_path, *way[1:])[0]
    for ranks in SIZES:
        close(torch.tensor(jobs[ranks].run(resume, tmp_path)[-1]), torch.tensor(expected))


def keep_groups_apart(folder):
    rank, (own, _) = distributed.get_rank(), distributed.new_subgroups(1)
    tables, new = (EmbeddingCollection(1, 4, device=DEVICE, group=own) for _ in range(2))
    optimizer = tables.optimizer("adam")
    tables(counting(0, 5 + rank)).sum().backward()
    optimizer.step()
    assert f"vectors_of_group_{rank}" in tables.state_dict()
    for part, error in [(tables, RuntimeError), (optimizer, ValueError)]:
        states = [None, None]
        distributed.all_gather_object(states, part.state_dict())
        with pytest.raises(error, match=f"_of_group_{1 - rank} belongs to another group"):
            part.load_state_dict(states[1 - rank], *[False] * (part is tables))
    with pytest.raises(RuntimeError, match="another group"):
        spread().load_state_dict(tables.state_dict(), strict=False)
    checkpoints.save({"model": tables}, checkpoint_id=folder)
    checkpoints.load({"model": new}, checkpoint_id=folder)
    assert same(new.state_dict(), tables.state_dict())


def test_one_groups_state_dict_never_loads_as_anothers(jobs, tmp_path):
    jobs[2].run(keep_groups_apart, tmp_path)


def err_on_one_rank():
    twin = trained()
    tables, odd = twin.ours, twin.rank == 1
    ids, offsets = counting(0, 3)[:, 0], torch.tensor([0, 1, 2, 3], device=DEVICE)
    calls = [
        (gpuvec.Error, "rank 1: offsets must", lambda: tables(ids, offsets + odd)),
        (TypeError, "rank 1: ids and", lambda: tables(ids.float() if odd else ids, offsets)),
        (ValueError, "rank 1: no feature", lambda: tables.read(5 * odd)),
        (ValueError, "rank 1: 3 rows", lambda: tables.write(0, ids, torch.ones(3, 6 + odd))),
        (ValueError, "rank 1: lr cannot", lambda: tables.optimizer("sgd", 0.5 - odd)),
        (ValueError, "the same lr", lambda: tables.optimizer("sgd", 1 + odd)),
        (RuntimeError, "rank 1 in len", lambda: len(tables) if odd else tables(ids, offsets)),
        (RuntimeError, "1 in state_dict", lambda: tables.state_dict() if odd else len(tables)),
        (RuntimeError, "1 in a lookup in evaluation", lambda: tables.train(not odd)(ids, offsets)),
        (RuntimeError, r"rank 1 in evict\(idle=2", lambda: tables.evict(idle=1 + odd)),
        (ValueError, "the same dim", lambda: spread(dim=4 + odd)),
        (ValueError, "the same seed", lambda: spread(seed=int(odd))),
        (ValueError, "the same pooling", lambda: spread(pooling="sum" if odd else None)),
        (ValueError, "rank 1: pooling is", lambda: spread(pooling="max" if odd else None)),
    ]
    for error, words, call in calls:
        with pytest.raises(error, match=words):
            call()
        tables.train()
        twin.train(5, 2)
    twin.check()


def test_a_mistake_on_one_rank_is_an_error_on_all(jobs):
    jobs[2].run(err_on_one_rank)


def wait_for_a_late_rank(told):
    tables, late = spread(), distributed.get_rank() == 1
    while late and not told.exists():
        time.sleep(0.01)
    with (
        mock.patch.object(warnings, "showwarning", lambda text, *_: told.write_text(str(text))),
        mock.patch.object(group, "_PATIENCE", 60 if late else 0.1),
    ):
        return len(tables.state_dict()["keys"])


def test_a_rank_that_waits_alone_says_why_and_goes_on_waiting(jobs, tmp_path):
    assert jobs[2].run(wait_for_a_late_rank, tmp_path / "told") == [0, 0]
    assert (
        "rank 0 has waited 0.1 s for the other ranks in state_dict()"
        in (tmp_path / "told").read_text()
    )


def call_alone():
    ranks = distributed.new_group(timeout=datetime.timedelta(seconds=5))
    tables = EmbeddingCollection(1, 4, group=ranks)
    if distributed.get_rank() == 0:
        with pytest.raises(RuntimeError, match=r"did not meet the other ranks in state_dict\(\)"):
            tables.state_dict()
    distributed.barrier()


@on_cpu
def test_a_call_on_one_rank_alone_ends_in_an_error_that_names_it(jobs):
    jobs[2].run(call_alone)


def draw_seeds():
    torch.manual_seed(distributed.get_rank())
    return int(spread(seed=None).state_dict()["seed"])


def test_the_ranks_take_one_seed(jobs):
    assert len(set(jobs[2].run(draw_seeds))) == 1


def skip_a_backward_pass():
    tables = spread()
    optimizer, output = tables.optimizer("sgd"), tables(counting(0, 9))
    if distributed.get_rank():
        output.sum().backward()
    with pytest.raises(RuntimeError, match=r"the lookups \[\], and rank 1 in .* \[1\]"):
        optimizer.step()
    assert tables.steps == 0


@on_cpu
def test_a_rank_that_skips_a_backward_pass_is_found_out(jobs):
    jobs[2].run(skip_a_backward_pass)


def run_out_of_memory():
    """On a GPU, the limits on spilling stand in for a full card."""
    odd = distributed.get_rank() == 1
    tables = spread(dim=128, spill=(2 * MIB, 2 * MIB) if odd and TARGET == "gpu" else None)
    optimizer, own = tables.optimizer("sgd"), tables._group.tables
    shortage = gpuvec.OutOfMemoryError("9 ids were refused a row")
    refusing = mock.patch.object(own, "look_up", side_effect=shortage if odd else own.look_up)
    if TARGET == "cpu":
        refusing.start()
    with pytest.raises(gpuvec.OutOfMemoryError, match=r"on rank 1: \d+ ids were refused"):
        for step in range(2):
            tables(counting(0, 20_000)).sum().backward()
            optimizer.step()
            assert tables.steps == step + 1
    mock.patch.stopall()
    lacking = torch.OutOfMemoryError("no room") if odd else own.output_for
    with mock.patch.object(own, "output_for", side_effect=lacking):
        pytest.raises(torch.OutOfMemoryError, tables, counting(0, 9)).match("on rank 1: no room")
    tables.evict(keep=100)
    tables(counting(1 << 40, 1000)).sum().backward()
    with mock.patch.object(own, "sum", side_effect=shortage if odd else own.sum):
        optimizer.step()
    pytest.raises(gpuvec.OutOfMemoryError, len, tables).match("rank 1, a step has lost gradients")
    return len(tables), tables.steps


def test_a_full_card_on_one_rank_is_an_error_on_all(jobs):
    assert jobs[2].run(run_out_of_memory) == [(1100, 1 + (TARGET == "gpu"))] * 2


def under_torchrun(example):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command += ["sh", "-c", 'NCCL_HOSTID=host$RANK exec "$0" "$1"', sys.executable, example]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    environment |= {"CUDA_VISIBLE_DEVICES": ""} if TARGET == "cpu" else {}
    return subprocess.check_output(command, env=environment, text=True, timeout=600)


def test_the_recommender_runs_under_torchrun():
    output = under_torchrun(f"{os.environ['GPUVEC_SRCDIR']}/examples/recommender.py")
    assert output.endswith("rows are exported: right\n")


@on_cpu
def test_the_manuals_program_runs_under_torchrun(tmp_path):
    (tmp_path / "train.py").write_text(program_in("python-ranks.md", "init_process_group"))
    assert under_torchrun(tmp_path / "train.py").endswith(" rows\n")


def train_without_a_group():
    tables = EmbeddingCollection(1, 4, device=DEVICE)
    with pytest.raises(RuntimeError, match="group=torch.distributed.group.WORLD"):
        tables(counting(0, 9))
    return tables.requires_grad_(False)(counting(0, 9)).shape


def test_training_without_a_group_is_refused(jobs):
    assert jobs[2].run(train_without_a_group) == [(9, 1, 4)] * 2
