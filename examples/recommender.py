# SPDX-License-Identifier: MIT
"""A click model of 26 features with bags, on a stream of 64-bit ids that drifts.

Each day a quarter of the ids is new, and the idle ones are evicted. Halfway the program saves a
checkpoint, and goes on in a new model that is loaded from it. At the end it exports the model for
serving. The same model with hashed tables of the same memory trains beside it.

Under `torchrun --nproc-per-node 2 recommender.py`, the ranks share the rows and each batch.
"""

import copy
import os
import sys
import tempfile
from pathlib import Path

import torch
from gpuvec.torch import EmbeddingCollection
from torch import distributed
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
RANK, RANKS = int(os.environ.get("RANK", "0")), int(os.environ.get("WORLD_SIZE", "1"))
FEATURES, DIM, DAYS = 26, 8, 4
# The ids of one feature that are alive on a day, the samples in a batch, and the steps in a day
ALIVE, BATCH, STEPS = (100_000, 16_384, 200) if DEVICE == "cuda" else (400, 256, 40)
SCATTER = 0x1E3779B97F4A7C15  # makes numbers look like hashes


def events(day: int, ranks: int = RANKS) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """This rank's samples, with bags of up to three ids. Each id moves the odds of a click."""
    lengths = torch.randint(4, (FEATURES * BATCH,), device=DEVICE)
    bags = torch.repeat_interleave(lengths)
    numbers = torch.randint(ALIVE, bags.shape, device=DEVICE) + day * ALIVE // 4
    ids = (numbers * FEATURES + bags // BATCH) * SCATTER
    effects = torch.where((ids ^ ids >> 29) * SCATTER < 0, -0.5, 0.5)
    odds = torch.zeros(BATCH, device=DEVICE).index_add(0, bags % BATCH, effects)
    offsets = functional.pad(lengths.view(FEATURES, -1)[:, RANK::ranks].flatten().cumsum(0), (1, 0))
    return ids[bags % BATCH % ranks == RANK], offsets, odds.sigmoid().bernoulli()[RANK::ranks]


def total(number: float) -> float:
    """Over all ranks."""
    summed = torch.tensor(float(number), device=DEVICE)
    if RANKS > 1:
        distributed.all_reduce(summed)
    return summed.item()


class HashedTables(torch.nn.Module):
    """The usual answer to ids without bounds: a fixed number of rows, in which they collide."""

    def __init__(self, rows: int) -> None:
        super().__init__()
        self.bags = torch.nn.EmbeddingBag(rows, DIM, mode="sum", sparse=True, device=DEVICE)
        torch.nn.init.uniform_(self.bags.weight, -0.01, 0.01)

    def forward(self, ids: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        rows = ((ids ^ ids >> 31) * SCATTER >> 16) % self.bags.num_embeddings
        return self.bags(rows, offsets[:-1]).view(FEATURES, -1, DIM).transpose(0, 1)  # type: ignore[no-any-return]


class Model(torch.nn.Module):
    def __init__(self, tables: torch.nn.Module) -> None:
        super().__init__()
        self.tables, self.top = tables, torch.nn.Linear(FEATURES * DIM, 1, device=DEVICE)
        torch.nn.init.constant_(self.top.weight, 1 / DIM)

    def forward(self, ids: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        return self.top(self.tables(ids, offsets).flatten(1))[:, 0]  # type: ignore[no-any-return]


class Learner:
    def __init__(
        self, tables: torch.nn.Module, optimizer: torch.optim.Optimizer, ranks: int
    ) -> None:
        self.model, self.sparse, self.ranks = Model(tables), optimizer, ranks
        self.predict = DistributedDataParallel(self.model) if ranks > 1 else self.model
        self.dense = torch.optim.Adam(self.model.top.parameters(), lr=1e-3)

    def learn(self, ids: torch.Tensor, offsets: torch.Tensor, clicks: torch.Tensor) -> torch.Tensor:
        """Returns the loss on a batch that it had not seen."""
        loss = functional.binary_cross_entropy_with_logits(self.predict(ids, offsets), clicks)
        loss.backward()
        for optimizer in (self.sparse, self.dense):
            optimizer.step()
            optimizer.zero_grad()
        return loss.detach()


class Growing(Learner):
    def __init__(self) -> None:
        group = distributed.group.WORLD if RANKS > 1 else None
        self.tables = EmbeddingCollection(
            FEATURES, DIM, pooling="sum", scale=0.01, device=DEVICE, group=group
        )
        super().__init__(self.tables, self.tables.optimizer("adagrad", lr=0.1), RANKS)

    def save(self, folder: Path) -> None:
        if RANK == 0:
            torch.save([self.model.top.state_dict(), self.dense.state_dict()], folder / "dense.pt")
        self.tables.save(folder / "tables")

    def load(self, folder: Path) -> None:
        self.tables.load(folder / "tables")
        top, dense = torch.load(folder / "dense.pt", map_location="cpu")
        self.model.top.load_state_dict(top)
        self.dense.load_state_dict(dense)

    def export(self, path: Path) -> None:
        """The file runs wherever PyTorch does, with no gpuvec."""
        served = Model(self.tables.frozen())
        served.top = copy.deepcopy(self.model.top)
        any_length = {0: torch.export.Dim.DYNAMIC}
        program = torch.export.export(served, events(0)[:2], dynamic_shapes=[any_length] * 2)
        torch.export.save(program, path)


def train_growing(folder: Path) -> tuple[Growing, list[float], int]:
    """Returns the model, each day's loss, and the most memory that its tables held."""
    learner, losses, most = Growing(), [], 0
    for day in range(DAYS):
        losses.append(total(train_for_a_day(learner, day)) / RANKS)
        most = max(most, int(total(learner.tables.bytes_held)))
        learner.tables.evict(idle=STEPS)
        if day == DAYS // 2 - 1:
            learner.save(folder)
            learner = Growing()
            learner.load(folder)
    return learner, losses, most


def train_for_a_day(learner: Learner, day: int) -> float:
    torch.manual_seed(day)
    losses = [learner.learn(*events(day, learner.ranks)) for _ in range(STEPS)]
    return torch.stack(losses).mean().item()


def compare_with_hashing(losses: list[float], memory: int) -> None:
    """The hashed tables train in one process, on whole batches."""
    tables = HashedTables(memory // (2 * DIM * 4))  # a vector, and Adagrad's state
    hashed = Learner(tables, torch.optim.Adagrad(tables.parameters(), lr=0.1), ranks=1)
    print(f"each kind of table has {memory / 2**20:.0f} MiB, and guessing gives a loss of 0.693")
    for day, loss in enumerate(losses):
        print(f"day {day}: a loss of {loss:.3f}, and hashed {train_for_a_day(hashed, day):.3f}")


def main(folder: Path) -> int:
    growing, losses, memory = train_growing(folder)
    exported, rows = folder / f"served-{RANK}.pt2", len(growing.tables)
    growing.export(exported)
    ids, offsets, _ = events(DAYS)
    served = torch.export.load(exported).module()(ids, offsets)
    close = torch.allclose(served, growing.model.eval()(ids, offsets), atol=1e-4)
    right = total(close) == RANKS and losses[-1] < 0.6 and rows <= FEATURES * ALIVE
    if RANK == 0:
        compare_with_hashing(losses, memory)
        print(f"{rows} rows are exported: {'right' if right else 'WRONG'}")
    return 0 if right else 1


def main_of_a_rank(folder: Path) -> int:
    """All ranks use the first one's folder. On several machines, let TMPDIR be one that they share."""
    if DEVICE == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    distributed.init_process_group("nccl" if DEVICE == "cuda" else "gloo")
    folders = [folder]
    distributed.broadcast_object_list(folders)
    status = main(folders[0])
    distributed.destroy_process_group()
    return status


if __name__ == "__main__":
    torch.sparse.check_sparse_tensor_invariants.disable()  # PyTorch's Adagrad warns otherwise
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit((main_of_a_rank if RANKS > 1 else main)(Path(scratch)))
