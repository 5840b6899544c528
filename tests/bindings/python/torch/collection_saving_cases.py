"""What an EmbeddingCollection stores: state_dicts, pickles, folders, and frozen() for export."""

import copy
import io
import json
import os
import struct
import zlib

import pytest
import torch
import torch.distributed.checkpoint as checkpoints
from collection_twin import PADDING, SETTINGS, Twin, close, mixed, same
from gpuvec.torch import EmbeddingCollection
from gpuvec.torch._collection import checkpoint, tables
from support import DEVICE, on_cpu


def trained(kind="adam", **options):
    torch.manual_seed(0)
    twin = Twin([0, 1, 1], 6, kind, **options)
    for form in ("jagged", 2):
        twin.train(5, form)
    return twin


def through_torch_save(thing, **options):
    file = io.BytesIO()
    torch.save(thing, file)
    return torch.load(io.BytesIO(file.getvalue()), **options)


def by_state_dicts(twin, _):
    new = EmbeddingCollection([0, 1, 1], 6, device=DEVICE)
    optimizer = new.optimizer(twin.kind)
    optimizer.load_state_dict(through_torch_save(twin.optimizer.state_dict(), map_location=DEVICE))
    new.load_state_dict(through_torch_save(twin.ours.state_dict(), map_location=DEVICE))
    return new, optimizer


def by_folder(twin, folder):
    twin.ours.save(folder)
    new = EmbeddingCollection([0, 1, 1], 6, device=DEVICE)
    optimizer = new.optimizer(twin.kind)
    new.load(folder)
    return new, optimizer


def by_folder_before_the_optimizer(twin, folder):
    twin.ours.save(folder)
    new = EmbeddingCollection([0, 1, 1], 6)
    new.load(folder)
    return new.to(DEVICE), new.optimizer(twin.kind, **SETTINGS[twin.kind])


def by_pickle(twin, _):
    return through_torch_save((twin.ours, twin.optimizer), weights_only=False)


def by_deepcopy(twin, _):
    return copy.deepcopy((twin.optimizer, twin.ours))[::-1]


@pytest.mark.parametrize("kind", SETTINGS)
@pytest.mark.parametrize(
    "way", [by_state_dicts, by_folder, by_folder_before_the_optimizer, by_pickle, by_deepcopy]
)
def test_a_copy_trains_on_as_the_original_would(kind, way, tmp_path, monkeypatch):
    for module in (checkpoint, tables):
        monkeypatch.setattr(module, "PART_BYTES", 200)
    twin = trained(kind)
    twin.ours, twin.optimizer = way(twin, tmp_path)
    twin.train(30, 2)
    twin.check()


def test_loading_the_model_alone_leaves_the_optimizers_state_as_for_a_parameter():
    twin = trained()
    saved, weight, changed = (
        twin.ours.state_dict(),
        twin.weight.detach().clone(),
        twin.changed.clone(),
    )
    twin.train(30, 2)
    twin.ours.load_state_dict(saved)
    twin.forget(changed == 0)
    twin.weight.data, twin.changed, twin.steps = weight, changed, 2
    twin.train(30, 2)
    twin.check()


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_torch_distributed_checkpoint_loads_all_of_the_optimizer_or_raises(tmp_path):
    twin, fresh = trained(), Twin([0, 1, 1], 6, "adam")
    checkpoints.save({"optimizer": twin.optimizer}, checkpoint_id=tmp_path)
    with pytest.raises(checkpoints.CheckpointException, match="Size mismatch.*optimizer.state"):
        checkpoints.load({"optimizer": fresh.optimizer}, checkpoint_id=tmp_path)
    saved = twin.optimizer.state_dict()
    with pytest.raises(ValueError, match="its state is missing"):
        fresh.optimizer.load_state_dict({**saved, "state": {0: {"version": 1, "step": 3}}})
    spoilt = {**saved["state"][0], "step": 9, "values": 0 * saved["state"][0]["values"]}
    twin.optimizer.load_state_dict({**saved, "state": {0: spoilt}})
    checkpoints.load({"optimizer": twin.optimizer}, checkpoint_id=tmp_path)
    twin.train(9, 2)
    twin.check()


def test_a_state_dict_is_a_copy_on_the_host():
    twin = trained()
    state = twin.ours.state_dict()
    before = copy.deepcopy(state)
    twin.train(9, 2)
    assert same(state, before)
    assert all(type(tensor) is torch.Tensor and tensor.is_cpu for tensor in state.values())


KEYS, VECTORS, STATE = [[0, -7], [1, 2**62]], [[1.0, 2.0], [3.0, 4.0]], [[9.0], [16.0]]


def stored_state_dicts(new, optimizer, _):
    rows = {"version": 1, "keys": KEYS, "vectors": VECTORS, "changed": [4, 5], "steps": 5}
    rows = {name: torch.tensor(value) for name, value in {**rows, "seed": -1, "scale": 0.5}.items()}
    new.load_state_dict(rows)
    state = {"version": 1, "step": 3, "keys": rows["keys"], "values": torch.tensor(STATE)}
    group = {"kind": "rowwise_adagrad", "lr": 5.0, "eps": 1e-8, "max_norm": None, "params": [0]}
    optimizer.load_state_dict({"state": {0: state}, "param_groups": [group]})
    assert same(new.state_dict(), rows)
    assert optimizer.state_dict()["state"][0].keys() == state.keys()


def stored_folder(new, _, folder):
    """With a file for each row, as two ranks would write it."""
    manifest = {"format": "gpuvec embedding collection", "version": 1, "dim": 2, "files": []}
    manifest.update(seed=2**64 - 1, scale=0.5, steps=5, optimizer_steps=3)
    manifest.update(optimizer="rowwise_adagrad", settings={"lr": 5.0, "eps": 1e-8})
    for rank, row in enumerate(zip(KEYS, VECTORS, STATE)):
        data = struct.pack("<2q3fq", *row[0], *row[1], *row[2], 4 + rank)
        name = f"rows-0123456789abcdef-{rank}.bin"
        (folder / name).write_bytes(data)
        manifest["files"].append({"name": name, "rows": 1, "crc32": zlib.crc32(data)})
    (folder / "manifest.json").write_text(json.dumps(manifest))
    new.load(folder)


@pytest.mark.parametrize("load", [stored_state_dicts, stored_folder])
def test_version_1_of_the_formats_loads(load, tmp_path):
    new = EmbeddingCollection(2, 2, device=DEVICE)
    optimizer = new.optimizer("rowwise_adagrad")
    load(new, optimizer, tmp_path)
    assert new.read(0, since=4)[0].tolist() == []
    output = new(torch.tensor([[-7, 2**62], [1, 1]], device=DEVICE))
    assert output.tolist() == [VECTORS, FIRST_VALUES]
    (output[0] * torch.tensor([[4.0], [3.0]], device=DEVICE)).sum().backward()
    optimizer.step()
    close(new.read(0, since=5)[1].min(0).values, torch.tensor([-3.0, -2.0]))
    assert new.steps == 6
    assert optimizer.state_dict()["state"][0]["step"] == 4


def first_value(seed, table, number, place):
    """The formula that docs/python-collection.md gives."""
    word = mixed(seed, table, number, place // 2)
    return (2 * (word >> 32 * (place % 2) + 8 & 0xFFFFFF) + 1) / 2**24 - 1


FIRST_VALUES = [
    [first_value(2**64 - 1, table, 1, place) / 2 for place in (0, 1)] for table in (0, 1)
]


def test_version_1_of_the_pickle_loads():
    new = EmbeddingCollection.__new__(EmbeddingCollection)
    state = vars(torch.nn.Module()) | {"features": (0,), "dim": 6, "pooling": None}
    state |= {"padding_id": None, "spill": None, "rows": trained().ours.state_dict()}
    state["_parameters"]["anchor"] = torch.nn.Parameter(torch.empty(0))
    new.__setstate__(state)
    assert new.__getstate__().keys() == state.keys()
    assert same(new.state_dict(), state["rows"])


@pytest.mark.parametrize(
    ("name", "spoil", "words"),
    [
        ("version", lambda t: t + 1, "version 2"),
        ("keys", lambda t: t.float(), "pairs of int64"),
        ("keys", lambda t: t + 1, "table 2"),
        ("keys", lambda t: 0 * t, "a key twice"),
        ("vectors", lambda t: t[:, 1:], "vectors should be"),
        ("changed", lambda t: t[1:], "changed should be"),
        ("steps", lambda t: -t, "not a size"),
        ("scale", lambda t: t / 0, "scale must"),
        ("seed", None, "Missing key"),
    ],
)
def test_a_wrong_state_dict_changes_nothing(name, spoil, words):
    twin = trained()
    state = twin.ours.state_dict()
    twin.train(9, 2)
    tensor = state.pop(name)
    with pytest.raises(RuntimeError, match=words):
        twin.ours.load_state_dict({**state, name: spoil(tensor)} if spoil else state)
    twin.check()


def test_the_state_of_another_kind_of_optimizer_is_refused(tmp_path):
    other, twin = trained("adagrad"), trained("adam")
    other.ours.save(tmp_path)
    with pytest.raises(ValueError, match="is adagrad, and this one is adam"):
        twin.optimizer.load_state_dict(other.optimizer.state_dict())
    with pytest.raises(ValueError, match="is adagrad, and this one is adam"):
        twin.ours.load(tmp_path)
    twin.check()
    twin.ours.load(tmp_path, with_optimizer=False)
    twin.weight.data = other.weight.data
    twin.theirs = torch.optim.SparseAdam([twin.weight], **SETTINGS["adam"])
    twin.train(9, 2)
    twin.check()


@pytest.mark.parametrize(
    ("pattern", "spoil"),
    [
        ("*.bin", None),
        ("*.bin", lambda data: data[:-1]),
        ("*.bin", lambda data: data[:-1] + b"\1"),
        ("*.json", None),
        ("*.json", lambda data: data[:-1]),
        ("*.json", lambda data: data.replace(b'"dim": 6', b'"dim": 3')),
        ("*.json", lambda data: data.replace(b'"steps"', b'"stops"')),
        ("*.json", lambda data: data.replace(b'"rows-', b'"../rows-')),
        ("*.json", lambda data: data.replace(b'"lr": ', b'"lr": -')),
    ],
)
def test_a_missing_or_damaged_file_is_named_and_changes_nothing(pattern, spoil, tmp_path):
    twin = trained()
    twin.ours.save(tmp_path)
    twin.train(9, 2)
    (path,) = tmp_path.glob(pattern)
    path.write_bytes(spoil(path.read_bytes())) if spoil else path.unlink()
    with pytest.raises((ValueError, FileNotFoundError), match=path.name):
        twin.ours.load(tmp_path)
    twin.check()


@on_cpu
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("nth", range(4))
def test_a_save_that_is_killed_leaves_a_whole_checkpoint(nth, tmp_path):
    """It dies in place of each fsync(), of which the last follows the rename."""
    twin, calls = trained(), iter(range(4))
    twin.ours.save(tmp_path)
    (tmp_path / "notes").touch()
    states = [twin.ours.state_dict()]
    twin.train(9, 2)
    states.append(twin.ours.state_dict())
    if not (child := os.fork()):
        try:
            os.fsync = lambda _: next(calls) == nth and os._exit(9)
            twin.ours.save(tmp_path)
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    twin.ours.load(tmp_path)
    assert same(twin.ours.state_dict(), states[nth == 3])
    twin.ours.save(tmp_path)
    assert sorted(path.suffix for path in tmp_path.iterdir()) == ["", ".bin", ".json"]


def test_empty_tables_save_load_and_freeze(tmp_path):
    twin, empty = trained(), EmbeddingCollection([0, 1, 1], 6, device=DEVICE)
    assert not empty.frozen()(*twin.arguments(*twin.batch(4, 2))).any()
    empty.save(tmp_path)
    twin.ours.load(tmp_path)
    assert same(twin.ours.state_dict(), empty.state_dict())


@pytest.mark.parametrize(("pooling", "form"), [("mean", "jagged"), ("sum", 3), (None, "jagged")])
def test_an_exported_program_takes_other_batches(pooling, form):
    twin = trained(pooling=pooling, padding_id=PADDING)
    sample, other = (twin.arguments(*twin.batch(samples, form)) for samples in (4, 11))
    shapes = [{0: torch.export.Dim.DYNAMIC} for _ in sample]
    program = torch.export.export(twin.ours.frozen(), tuple(sample), dynamic_shapes=shapes)
    assert all(
        str(n.target).startswith(("aten.", "<built-in"))
        for n in program.graph.nodes
        if n.op == "call_function"
    )
    close(program.module()(*other), twin.ours.eval()(*other).cpu())


@on_cpu
def test_a_frozen_collection_refuses_wrong_offsets():
    with pytest.raises(RuntimeError, match="offsets must"):
        trained(pooling="sum").ours.frozen()(torch.arange(4), torch.tensor([0, 3, 2, 4]))
