# SPDX-License-Identifier: MIT
"""Learns who likes what from a stream of 64-bit ids, with no vocabulary and no size given.

Users keep arriving and leaving, so each day the program evicts those whom it has not seen. Halfway
it saves a checkpoint, and goes on in a new model that is loaded from it.
"""

import io
import sys

import torch
from gpuvec.torch import Embedding

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DAYS, STEPS, BATCH, USERS, ITEMS = 6, 60, 2048, 1000, 200
SCATTER = 0x1E3779B97F4A7C15  # makes numbers look like hashes


class Model(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.users, self.items = (
            Embedding(8, device=DEVICE, sparse=True, init=lambda rows: rows.normal_(std=0.1))
            for _ in range(2)
        )
        self.optimizer = torch.optim.SparseAdam(list(self.parameters()), lr=0.05)

    def forward(self, users: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
        return (self.users(users) * self.items(items)).sum(1)


def events(day: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Each day half of the users are new. A user likes the items of two kinds in four."""
    users = torch.randint(USERS, (BATCH,), device=DEVICE) + day * USERS // 2
    items = torch.randint(ITEMS, (BATCH,), device=DEVICE)
    return users * SCATTER, items * SCATTER, (users + items) % 4 < 2


def through_a_checkpoint(model: Model) -> Model:
    file = io.BytesIO()
    torch.save({"model": model.state_dict(), "optimizer": model.optimizer.state_dict()}, file)
    saved, model = torch.load(io.BytesIO(file.getvalue())), Model()
    model.load_state_dict(saved["model"])
    model.optimizer.load_state_dict(saved["optimizer"])
    return model


def main() -> int:
    torch.manual_seed(0)
    model = Model()
    for day in range(DAYS):
        model.train()
        seen = []
        for _ in range(STEPS):
            users, items, likes = events(day)
            scores = model(users, items)
            torch.nn.functional.binary_cross_entropy_with_logits(scores, likes.float()).backward()
            model.optimizer.step()
            model.optimizer.zero_grad()
            seen.append(users)
        model.users.keep(torch.isin(model.users.ids, torch.cat(seen)))
        if day == DAYS // 2:
            model = through_a_checkpoint(model)

        users, items, likes = events(day)
        accuracy = ((model.eval()(users, items) > 0) == likes).float().mean().item()
        print(f"day {day}: {len(model.users)} users, {accuracy:.1%} of their likes foretold")

    right = accuracy > 0.95 and len(model.users) == USERS
    print(f"{USERS * (DAYS + 1) // 2} users in all: {'right' if right else 'WRONG'}")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
