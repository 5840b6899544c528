"""EmbeddingCollection in the ways that PyTorch programs train, and with what it must refuse."""

import gc

import pytest
import torch
from collection_twin import PADDING, SETTINGS, Twin, close, on_device, same
from gpuvec.torch import EmbeddingCollection
from support import DEVICE, failing, on_cpu, program_in
from torch.optim.swa_utils import AveragedModel
from torch.utils.checkpoint import checkpoint


class Model(torch.nn.Module):
    """Two lookups in one pass, and a dense layer. The second gradient is a slice of another."""

    def __init__(self, look_up, device=DEVICE, dtype=torch.float32):
        super().__init__()
        torch.manual_seed(1)
        self.tables, self.dense = look_up, torch.nn.Linear(4 * 3, 1).to(device, dtype)

    def forward(self, one, other):
        first = self.tables(*one).sum(1)
        both = torch.cat([first[:, None], self.tables(*other)], 1)
        return self.dense(both.flatten(1).tanh()).float().square().mean()


class Pair:
    """The same model over our tables and over PyTorch's."""

    def __init__(self, kind="adagrad"):
        self.twin = twin = Twin([0, 0], 4, kind, pooling="mean", padding_id=PADDING)
        self.ours, self.theirs = Model(twin.ours), Model(self.look_up, "cpu", torch.float64)

    def look_up(self, *batch):
        expected = self.twin.expected(*batch)
        self.twin.note(self.twin.touched)
        return expected

    def batches(self):
        """Runs PyTorch's backward pass on them."""
        batches = [self.twin.batch(6, form) for form in ("jagged", 3)]
        self.theirs(*batches).backward()
        return [self.twin.arguments(*batch) for batch in batches]

    def train(self, model, passes=2, steps=3):
        for _ in range(steps):
            for _ in range(passes):
                model(*self.batches()).backward()
            self.twin.step()
        self.twin.check()


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(reentrant):
    pair, needle = Pair(), torch.zeros((), device=DEVICE, requires_grad=True)

    def model(*batches):
        return checkpoint(lambda x: x + pair.ours(*batches), needle, use_reentrant=reentrant)

    pair.train(model)


def test_the_program_in_the_manual():
    exec(program_in("python-collection.md", "tables.evict"), {})  # noqa: S102


def test_a_compiled_model():
    pair = Pair()
    pair.train(torch.compile(pair.ours, backend="aot_eager" if DEVICE == "cpu" else "inductor"))


def test_autocast_leaves_the_vectors_in_float32_as_for_nn_embedding():
    twin = Twin(2, 4, "sgd")
    with torch.autocast(torch.device(DEVICE).type, torch.bfloat16):
        found, expected, touched = twin.forward(*twin.batch(5, None))
        (found @ torch.ones(4, 2, device=DEVICE)).sum().backward()
    (2 * expected).sum().backward()
    twin.note(touched)
    twin.step()
    twin.check()


def test_gradscaler_is_refused_by_name():
    pair, scaler = Pair(), torch.amp.GradScaler(torch.device(DEVICE).type)
    scaler.scale(pair.ours(*pair.batches())).backward()
    with pytest.raises(RuntimeError, match="GradScaler"):
        scaler.step(pair.twin.optimizer)
    assert pair.twin.ours.steps == 0


@pytest.mark.parametrize("dense_first", [True, False])
def test_an_optimizer_of_all_parameters_leaves_the_tables_alone(dense_first):
    pair = Pair()
    optimizers = [pair.twin.optimizer, torch.optim.AdamW(pair.ours.parameters(), lr=0)]
    for _ in range(3):
        pair.ours(*pair.batches()).backward()
        torch.nn.utils.clip_grad_norm_(pair.ours.parameters(), 1e-3)
        for optimizer in optimizers[:: -1 if dense_first else 1]:
            optimizer.step()
            optimizer.zero_grad()
        pair.twin.step_theirs()
    pair.twin.check()


@pytest.mark.parametrize("set_to_none", [True, False])
def test_the_models_zero_grad_drops_the_gradients(set_to_none):
    pair = Pair()
    pair.ours(*pair.batches()).backward()
    pair.ours.zero_grad(set_to_none)
    pair.twin.drop_gradients()
    pair.train(pair.ours)


def test_gradients_that_are_only_asked_for_are_not_applied():
    pair = Pair()
    batches = pair.batches()
    torch.autograd.grad(pair.ours(*batches), list(pair.ours.parameters()))
    pair.ours(*batches).backward(inputs=list(pair.ours.dense.parameters()))
    pair.ours(*batches).backward()
    torch.autograd.grad(pair.ours(*batches), list(pair.ours.parameters()))
    pair.twin.step()
    pair.twin.check()


def test_ids_may_be_overwritten_after_the_backward_pass_but_not_before():
    twin = Twin(1, 4, "sgd")
    places, _ = twin.batch(9, None)
    (ids,) = twin.arguments(places, None)
    twin.backward((twin.ours(ids), twin.expected(places, None), twin.touched))
    output = twin.ours(ids)
    ids.zero_()
    twin.step()
    twin.check()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        output.sum().backward()


def test_a_gradient_that_is_overwritten_before_the_step_is_refused():
    twin = Twin(1, 4, "sgd")
    gradient = torch.ones(9, 1, 4, device=DEVICE)
    twin.ours(*twin.arguments(*twin.batch(9, None))).backward(gradient)
    gradient.zero_()
    with pytest.raises(RuntimeError, match="changed in place"):
        twin.optimizer.step()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("form", [3, "jagged"])
def test_a_misaligned_gradient_with_gaps(dtype, form):
    twin = Twin(2, 8, "adam", dtype=dtype)
    found, expected, touched = twin.forward(*twin.batch(9, form))
    whole = torch.randn(len(found), found[0].numel() + 3).to(dtype)
    found.backward(whole.to(DEVICE)[:, 3:].unflatten(1, found.shape[1:]))
    expected.backward(whole[:, 3:].unflatten(1, found.shape[1:]).double())
    twin.note(touched)
    twin.step()
    twin.check()


def test_a_backward_pass_needs_an_optimizer_unless_the_tables_are_frozen():
    pair = Pair()
    del pair.twin.optimizer
    gc.collect()
    with pytest.raises(RuntimeError, match=r"no optimizer.*requires_grad_\(False\)"):
        pair.ours(*pair.batches()).backward()
    pair.ours.requires_grad_(False).dense.requires_grad_()
    pair.ours(*pair.batches()).backward()
    assert pair.ours.dense.weight.grad.any()


def test_a_new_optimizer_starts_anew_and_retires_the_old():
    twin = Twin(2, 4, "adam")
    twin.train(9, 2)
    old, twin.optimizer = twin.optimizer, twin.ours.optimizer("adam", **SETTINGS["adam"])
    twin.theirs = torch.optim.SparseAdam([twin.weight], **SETTINGS["adam"])
    twin.train(9, 2)
    twin.check()
    with pytest.raises(RuntimeError, match="newer optimizer"):
        old.step()


def test_a_replaced_parameter_is_refused():
    twin = Twin(1, 4, "sgd")
    other = {"anchor": torch.empty(0, device=DEVICE, requires_grad=True)}
    output = torch.func.functional_call(twin.ours, other, *twin.arguments(*twin.batch(3, None)))
    with pytest.raises(RuntimeError, match="FSDP"):
        output.sum().backward()


def test_first_values_follow_from_the_seed_the_table_and_the_id():
    def look_up(ids, device=DEVICE, **options):
        tables = EmbeddingCollection([0, 1, 1], 7, device=device, **options).requires_grad_(False)
        return tables(ids.to(device)[:, None].expand(-1, 3)).cpu()

    ids, generator = torch.arange(-500, 500), torch.get_rng_state()
    values = look_up(ids, seed=3)
    assert torch.equal(torch.get_rng_state(), generator)
    assert torch.equal(values, look_up(ids.flip(0), "cpu", seed=3).flip(0))
    assert torch.equal(values[:, 1], values[:, 2])
    others = [values[:, 0], values[:, 1], look_up(ids, seed=2)[:, 1], look_up(ids)[:, 0]]
    correlations = torch.cat(others, 1).T.corrcoef() - torch.eye(28)
    assert correlations.abs().max() < 0.15
    assert values.abs().max() < 7**-0.5
    assert values.std() == pytest.approx(21**-0.5, rel=0.02)
    close(look_up(ids, seed=3, scale=2), values * 2 * 7**0.5)


def test_ids_after_the_last_bag_are_not_looked_up():
    tables = EmbeddingCollection(2, 4, device=DEVICE)
    optimizer = tables.optimizer("sgd", lr=1)
    batch = on_device(
        torch.arange(5, dtype=torch.int32), torch.tensor([0, 1, 3], dtype=torch.int32)
    )
    before = tables(*batch)
    before.sum().backward()
    optimizer.step()
    assert len(tables) == 3
    assert torch.equal(tables(*batch), torch.cat([before[:3] - 1, torch.zeros_like(before[3:])]))
    assert torch.equal(tables.frozen()(*batch), tables(*batch))


@pytest.mark.parametrize("pooling", [None, "mean"])
@pytest.mark.parametrize(
    "offsets", [[0, 3, 2, 4, 4], [0, 1, 2, 3, 5], [1, 1, 2, 3, 4], [0, -(2**40), 2**40, 2**62, 4]]
)
def test_wrong_offsets_are_an_error_and_change_nothing(pooling, offsets):
    twin = Twin(2, 4, "adam", pooling=pooling, padding_id=PADDING)
    twin.train(9, "jagged")
    with failing("INVALID", "offsets must start at 0, never fall"):
        twin.ours(*on_device(torch.arange(4), torch.tensor(offsets))).sum().backward()
        twin.optimizer.step()
        len(twin.ours)
    twin.optimizer.zero_grad()
    twin.check()
    twin.train(9, "jagged")
    twin.check()


def test_wrong_arguments_are_refused():
    twin = Twin([0, 2], 4, "sgd", padding_id=PADDING)
    twin.train(5, 2)
    tables, ids = twin.ours, torch.zeros(3, 2, dtype=torch.int64, device=DEVICE)
    calls = {
        "at least one feature": lambda: EmbeddingCollection(0, 4),
        "not a size": lambda: EmbeddingCollection([-1], 4),
        "1 to 1024": lambda: EmbeddingCollection(1, 1025),
        "pooling is": lambda: EmbeddingCollection(1, 4, pooling="max"),
        "no int64": lambda: EmbeddingCollection(1, 4, padding_id=2**63),
        "scale must": lambda: EmbeddingCollection(1, 4, scale=float("nan")),
        "not on meta": lambda: tables.to("meta"),
        "not torch.float64": tables.double,
        "int64 or int32": lambda: tables(ids.float()),
        r"\[batch, 2\]": lambda: tables(ids.T),
        r"batch \+ 1 offsets": lambda: tables(ids.flatten(), ids[0]),
        "the batch is on meta": lambda: tables(ids.to("meta")),
        "kinds of optimizer": lambda: tables.optimizer("lamb"),
        "momentum": lambda: tables.optimizer("sgd", momentum=0.9),
        "lr cannot": lambda: tables.optimizer("sgd", lr=-1),
        "betas cannot": lambda: tables.optimizer("adam", betas=(1, 0)),
        "alone": lambda: twin.optimizer.add_param_group({"params": []}),
        "table 1": lambda: tables.read(1),
        "need values of the shape": lambda: tables.write(0, [1, 2], torch.ones(2, 3)),
        "padding_id": lambda: tables.write(0, [PADDING], torch.ones(1, 4)),
        "list of integers": lambda: tables.remove(0, [0.5]),
        "idle= or keep=": tables.evict,
        "frozen": lambda: torch.export.export(tables, (ids,)),
    }
    for words, call in calls.items():
        with pytest.raises((TypeError, ValueError, RuntimeError), match=words):
            call()
    twin.train(5, 2)
    twin.check()


@on_cpu
def test_memory_is_not_shared_in_silence():
    with pytest.raises(RuntimeError, match="share_memory"):
        EmbeddingCollection(1, 4).share_memory()


def test_an_average_takes_only_a_frozen_copy():
    tables, ids = EmbeddingCollection(1, 4, device=DEVICE), torch.tensor([[7]], device=DEVICE)
    model = torch.nn.Sequential(tables, torch.nn.Linear(4, 1, device=DEVICE))
    with pytest.raises(TypeError, match="AveragedModel cannot follow"):
        AveragedModel(model)
    tables.requires_grad_(False)  # They still gain rows, and may train later.
    with pytest.raises(TypeError, match="AveragedModel cannot follow"):
        AveragedModel(model)
    expected = model(ids)
    model[0] = tables.frozen()
    average = AveragedModel(model)
    average.update_parameters(model)
    assert torch.equal(average.eval()(ids), expected)


def test_memory_goes_back():
    tables = EmbeddingCollection(1, 256, device=DEVICE).requires_grad_(False)
    empty = tables.bytes_held
    tables(torch.arange(40_000, device=DEVICE)[:, None])
    assert len(tables) == 40_000
    assert tables.bytes_held > empty + 40_000 * 1024
    tables.evict(keep=0)
    tables.shrink_to_fit()
    assert tables.bytes_held <= empty


def test_under_distributed_data_parallel_with_one_rank(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", world_size=1, rank=0)
    try:
        pair = Pair()
        pair.train(torch.nn.parallel.DistributedDataParallel(pair.ours))
    finally:
        torch.distributed.destroy_process_group()


def test_under_accelerate(tmp_path):
    accelerate = pytest.importorskip("accelerate")
    accelerator = accelerate.Accelerator(cpu=DEVICE == "cpu", gradient_accumulation_steps=2)
    pair = Pair("adam")
    model, optimizer = accelerator.prepare(pair.ours, pair.twin.optimizer)
    for number in range(6):
        with accelerator.accumulate(model):
            accelerator.backward(2 * model(*pair.batches()))
            optimizer.step()
            optimizer.zero_grad()
        if number % 2:
            pair.twin.step_theirs()
            accelerator.save_state(tmp_path)
            pair.twin.ours.evict(keep=3)
            accelerator.load_state(tmp_path)
    pair.twin.check()


@pytest.mark.filterwarnings("ignore")
def test_under_lightning_a_resumed_run_ends_as_a_whole_one(tmp_path):
    lightning = pytest.importorskip("lightning")

    class Clicks(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.tables = EmbeddingCollection(2, 4, seed=1)

        def training_step(self, ids):
            return self.tables(ids + self.current_epoch).sin().sum()

        def configure_optimizers(self):
            optimizer = self.tables.optimizer("adam", lr=0.1)
            return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)]

    def fit(epochs, **more):
        model, quiet = Clicks(), ("logger", "enable_checkpointing", "enable_progress_bar")
        trainer = lightning.Trainer(
            accelerator=torch.device(DEVICE).type,
            devices=1,
            max_epochs=epochs,
            accumulate_grad_batches=2,
            default_root_dir=tmp_path,
            **dict.fromkeys(quiet, False),
        )
        trainer.fit(model, torch.utils.data.DataLoader(torch.arange(16).view(8, 2) % 5, 2), **more)
        trainer.save_checkpoint(tmp_path / f"{epochs}.ckpt")
        return model.tables.state_dict()

    fit(1)
    whole = fit(3)
    assert whole["steps"] == 6
    assert same(fit(3, ckpt_path=tmp_path / "1.ckpt"), whole)
