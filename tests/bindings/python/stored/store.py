"""Writes what a release can store, into a folder with its number. Run it with that release.

The files of a release are never written again: stored_cases.py loads them with today's code.
"""

import pickle
import sys
from pathlib import Path

import gpuvec
import gpuvec.torch
import gpuvec.transformers
import numpy as np
import torch
import transformers

RELEASE = gpuvec.__version__.rsplit(".", 1)[0]
FOLDER = Path(sys.argv[1], RELEASE)
FOLDER.mkdir()


def cache(**settings):
    config = transformers.MistralConfig(num_hidden_layers=1, **settings)
    made, states = gpuvec.transformers.GrowingCache(config=config), torch.arange(20.0)
    made.update(states.view(1, 2, 5, 2), -states.view(1, 2, 5, 2), 0)
    return made


array = gpuvec.Array("int16", (3,), device="cpu", max_rows=9)
array.append(np.arange(12, dtype="int16").reshape(4, 3))
core = {"array": array}
caches = {"full": cache(sliding_window=None)}

if RELEASE != "0.2":
    core["dictionary"] = gpuvec.Dictionary("int64", device="cpu")
    core["dictionary"].insert([7, -1, 2**62])
    caches["sliding"] = cache(sliding_window=3)

    rows = gpuvec.torch.Parameters({"x": torch.ones(2, 3)}, {"age": torch.tensor([4, 5])})
    table = gpuvec.torch.Embedding(2, init=torch.nn.init.ones_)
    model = torch.nn.ModuleDict({"rows": rows, "table": table})
    optimizer = table.track(rows.track(torch.optim.SGD(model.parameters(), 0.5, momentum=0.5)))
    (rows["x"].sum() + table(torch.tensor([9, -3, 9])).sum()).backward()
    optimizer.step()
    torch.save((model, optimizer), FOLDER / "modules.pt")
    torch.save((model.state_dict(), optimizer.state_dict()), FOLDER / "state.pt")

if RELEASE not in ("0.2", "0.3"):
    tables = gpuvec.torch.EmbeddingCollection([0, 1], 2, pooling="sum", seed=1, scale=0)
    optimizer = tables.optimizer("adagrad", lr=5.0)
    (3 * tables(torch.tensor([[7, -3]]))).sum().backward()
    optimizer.step()
    torch.save((tables, optimizer), FOLDER / "collection-whole.pt")
    torch.save((tables.state_dict(), optimizer.state_dict()), FOLDER / "collection-state.pt")
    torch.save(tables.frozen(), FOLDER / "frozen.pt")
    tables.save(FOLDER / "collection-folder")

for protocol in (2, 5):
    (FOLDER / f"core-{protocol}.pickle").write_bytes(pickle.dumps(core, protocol))
torch.save(core, FOLDER / "core.pt")
torch.save(caches, FOLDER / "caches.pt")
