"""Times gpuvec.Dictionary beside torch.unique(), a sorted table, and on the CPU pandas."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import gpuvec
import numpy as np
import torch
from bench import GIB, MIB, main, race, report

COUNT = 1 << 28
SCATTER = 0x1E3779B97F4A7C15  # odd, so different numbers give different keys


class FromEmpty:
    """A way for race(): each run makes a dictionary, and inserts the batches."""

    def __init__(self, batches: Any, device: str = "cuda") -> None:
        self.batches, self.device = batches, device

    def __call__(self) -> Callable[[], None]:
        vars(self).pop("dictionary", None)
        self.rows: Any = None
        return self.run

    def run(self) -> None:
        first = self.batches[0]
        self.dictionary = gpuvec.Dictionary(first.dtype, first.shape[1:], device=self.device)
        for batch in self.batches:
            self.rows = self.dictionary.insert(batch)

    def report(self, work: str, times: list[float], peer: str, target: float, count: int) -> bool:
        keys, last = torch.from_dlpack(self.dictionary.keys), torch.as_tensor(self.batches[-1])
        right = len(keys) == count and torch.equal(keys[self.rows], last)
        ours, theirs = (1000 * seconds for seconds in times)
        held = self.dictionary.bytes_held / MIB
        figures = f"{ours:.1f} ms in {held:.0f} MiB, {peer} {theirs:.1f} ms, {theirs / ours:.2f} x"
        return report(work, figures, f"{target} x", met=theirs >= target * ours, right=right)


def against_unique(work: str, keys: torch.Tensor, target: float) -> bool:
    dim = 0 if keys.dim() > 1 else None
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    count = len(keys.unique(dim=dim, return_inverse=True)[0])
    peak = (torch.cuda.max_memory_allocated() - before - 8 * len(keys)) / GIB
    ours = FromEmpty([keys])
    times = race(3, ours, lambda: lambda: keys.unique(dim=dim, return_inverse=True))
    return ours.report(work, times, f"torch.unique in {peak:.1f} GiB", target, count)


def unique() -> bool:
    right = True
    for bits, target in [(10, 8), (20, 5), (24, 2), (28, 0.6)]:
        numbers = (
            torch.randperm(COUNT, device="cuda")
            if 1 << bits == COUNT
            else torch.randint(1 << bits, (COUNT,), device="cuda")
        )
        right &= against_unique(f"2^28 keys of 2^{bits}", numbers.mul_(SCATTER), target)
    voxels = torch.randint(256, (1 << 24, 3), dtype=torch.int32, device="cuda")
    return against_unique("2^24 voxels", voxels, 1) and right


def batches() -> bool:
    keys = torch.randint(1 << 24, (1 << 26,), device="cuda") * SCATTER
    parts = keys.split(1 << 18)

    def sorted_table() -> None:
        known, rows = keys[:1], torch.zeros(1, dtype=torch.int64, device="cuda")
        for part in parts:
            places = torch.searchsorted(known, part).clamp_(max=len(known) - 1)
            new = part[known[places] != part].unique()
            rows = torch.cat([rows, torch.arange(len(rows), len(rows) + len(new), device="cuda")])
            known, order = torch.cat([known, new]).sort()
            rows = rows[order]
            rows[torch.searchsorted(known, part)]

    ours = FromEmpty(parts)
    times = race(3, ours, lambda: sorted_table)
    return ours.report("256 batches of 2^18", times, "a sorted table", 10, len(keys.unique()))


def cpu() -> bool:
    import pandas as pd

    right, count = True, 1 << 24
    for bits in (10, 20, 22):
        keys = np.random.default_rng(0).integers(1 << bits, size=count) * SCATTER
        ours = FromEmpty([keys], "cpu")
        times = race(1, ours, functools.partial(functools.partial, pd.factorize, keys))
        rows, distinct = pd.factorize(keys)
        right &= np.array_equal(rows, ours.rows)
        right &= ours.report(f"CPU, 2^24 keys of 2^{bits}", times, "pandas", 1, len(distinct))
    return right


if __name__ == "__main__":
    sys.exit(main(unique, batches, cpu))
