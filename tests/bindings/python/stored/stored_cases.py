"""What earlier releases stored, with store.py, loads whole and can be used."""

import pickle
from pathlib import Path

import gpuvec
import gpuvec.torch
import pytest
import torch

HERE = Path(__file__).parent


def stored(pattern):
    files = sorted(HERE.glob(f"0.*/{pattern}"))
    assert files
    return pytest.mark.parametrize(
        "file", files, ids=lambda file: f"{file.parent.name}/{file.name}"
    )


@stored("core*")
def test_arrays_and_dictionaries(file):
    core = torch.load(file) if file.suffix == ".pt" else pickle.loads(file.read_bytes())
    array = core["array"]
    assert (array.dtype, array.shape) == ("int16", (4, 3))
    assert array.read().ravel().tolist() == list(range(12))
    with pytest.raises(gpuvec.Error, match="maximum of 9"):
        array.resize(10)
    if file.parent.name != "0.2":
        assert core["dictionary"].insert([2**62, 5, 7, -1]).tolist() == [2, 3, 0, 1]


@stored("caches.pt")
def test_caches(file):
    states, new = torch.arange(20.0).view(1, 2, 5, 2), torch.ones(1, 2, 1, 2)
    caches = torch.load(file, weights_only=False)
    assert list(caches) == ["full", "sliding"][: 1 if file.parent.name == "0.2" else 2]
    for cache, seen in zip(caches.values(), [states, states[:, :, -2:]]):
        assert cache.get_seq_length() == 5
        keys, values = cache.update(new, new, 0)
        assert torch.equal(keys, torch.cat([seen, new], 2))
        assert torch.equal(values, torch.cat([-seen, new], 2))


def train_on(model, optimizer):
    """The stored rows have had one step, with a momentum that must still be theirs."""
    rows, table = model["rows"], model["table"]
    assert table.ids.tolist() == [9, -3]
    optimizer.zero_grad()
    rows.append({"x": torch.ones(1, 3)})
    rows.keep(torch.tensor([False, True, True]))
    table.keep(torch.tensor([False, True]))
    (rows["x"].sum() + table(torch.tensor([-3, 8])).sum()).backward()
    optimizer.step()
    assert rows["x"].tolist() == [[-0.25] * 3, [0.5] * 3]
    assert rows["age"].tolist() == [5, 0]
    assert table.eval()(torch.tensor([-3, 8, 9])).tolist() == [[-0.25] * 2, [0.5] * 2, [0, 0]]


@stored("modules.pt")
def test_whole_modules(file):
    train_on(*torch.load(file, weights_only=False))


@stored("state.pt")
def test_state_dicts(file):
    rows = gpuvec.torch.Parameters({"x": torch.ones(0, 3)}, {"age": torch.ones(0).long()})
    table = gpuvec.torch.Embedding(2, init=torch.nn.init.ones_)
    model = torch.nn.ModuleDict({"rows": rows, "table": table})
    optimizer = table.track(rows.track(torch.optim.SGD(model.parameters())))
    for owner, state in zip([model, optimizer], torch.load(file)):
        owner.load_state_dict(state)
    train_on(model, optimizer)


@stored("collection-*")
def test_collections(file):
    tables = gpuvec.torch.EmbeddingCollection([0, 1], 2, pooling="sum")
    optimizer = tables.optimizer("adagrad")
    if file.is_dir():
        tables.load(file)
    elif file.stem.endswith("whole"):
        tables, optimizer = torch.load(file, weights_only=False)
    else:
        for owner, state in zip([tables, optimizer], torch.load(file)):
            owner.load_state_dict(state)
    ids = torch.tensor([[7, 7]])
    (4 * tables(ids)).sum().backward()
    optimizer.step()
    assert tables(ids).tolist() == [[[-9, -9], [-5, -5]]]
    assert (len(tables), tables.steps) == (3, 2)


@stored("frozen.pt")
def test_frozen_collections(file):
    frozen = torch.load(file, weights_only=False)
    assert frozen(torch.tensor([[7, 7]])).tolist() == [[[-5, -5], [0, 0]]]
