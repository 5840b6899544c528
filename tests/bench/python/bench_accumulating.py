"""Accumulates 8 GiB of freshly computed 16 MiB tensors in PyTorch, in several ways.

Times are wall clock, from the first tensor until the GPU has finished one tensor of them all. A
cold run starts with all caches empty. A peak is the most that PyTorch had allocated, without
its cache, plus what gpuvec held. The status is 1 if a value is wrong; a missed target is printed.
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import gpuvec
import torch

PIECES = 512
LENGTH = 4 << 20  # of float32
RUNS = 7
GIB = 1 << 30

# A way returns the whole, and the bytes that it holds outside PyTorch.
Pieces = Iterator[torch.Tensor]
Way = Callable[[Pieces], tuple[torch.Tensor, int]]


def repeated_cat(pieces: Pieces) -> tuple[torch.Tensor, int]:
    whole = next(pieces)
    for piece in pieces:
        whole = torch.cat([whole, piece])
    return whole, 0


def list_and_cat(pieces: Pieces) -> tuple[torch.Tensor, int]:
    return torch.cat(list(pieces)), 0


def into_place(pieces: Pieces) -> tuple[torch.Tensor, int]:
    whole = torch.empty(PIECES, LENGTH, device="cuda")
    for i, piece in enumerate(pieces):
        whole[i].copy_(piece)
    return whole, 0


def append(pieces: Pieces) -> tuple[torch.Tensor, int]:
    array = gpuvec.Array(torch.float32, device=0)
    for piece in pieces:
        array.append(piece)
    return torch.from_dlpack(array), array.bytes_held


class Result(NamedTuple):
    milliseconds: float
    peak: int
    wrong: int


def run(way: Way, base: torch.Tensor, *, cold: bool) -> Result:
    if cold:
        gpuvec.empty_cache()
        torch.cuda.empty_cache()
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    start = time.perf_counter()
    whole, outside = way(base + i for i in range(PIECES))
    torch.cuda.synchronize()
    milliseconds = 1000 * (time.perf_counter() - start)
    peak = torch.cuda.max_memory_allocated() + outside
    wrong = sum((row != base + i).sum() for i, row in enumerate(whole.view(PIECES, LENGTH)))
    return Result(milliseconds, peak, int(wrong))


def measure(name: str, way: Way, *, cold: bool = True, runs: int = RUNS) -> Result:
    # New values each time, so that memory left by an earlier run cannot pass. The first warms up.
    results = [run(way, torch.rand(LENGTH, device="cuda"), cold=cold) for _ in range(1 + runs)]
    times = [result.milliseconds for result in results[1:]]
    median, peak = statistics.median(times), max(result.peak for result in results)
    wrong = sum(result.wrong for result in results)
    spread = f"{min(times):.1f} to {max(times):.1f}"
    print(f"{name:34}{median:10.1f}{spread:>20}{peak / GIB:10.2f}{wrong:7}", flush=True)
    return Result(median, peak, wrong)


def compare(name: str, ratio: float, target: str, met: bool) -> None:
    print(f"{name:44}{ratio:8.2f} x  target {target}: {'met' if met else 'MISSED'}")


def main() -> int:
    print(f"{torch.cuda.get_device_name(0)}, PyTorch {torch.__version__}")
    print(f"{'':34}{'median ms':>10}{'range':>20}{'peak GiB':>10}{'wrong':>7}")
    ours = measure("gpuvec append", append)
    placed = measure("copies into place, size known", into_place)
    cold = measure("list and torch.cat, cold", list_and_cat)
    warm = measure("list and torch.cat, warm cache", list_and_cat, cold=False)
    repeated = measure("repeated torch.cat, warm cache", repeated_cat, cold=False, runs=3)

    for name, peer, least in [("repeated torch.cat", repeated, 50), ("the cold list", cold, 2)]:
        ratio = peer.milliseconds / ours.milliseconds
        compare(f"speed against {name}", ratio, f"at least {least}", ratio >= least)
    ratio = ours.peak / min(repeated.peak, cold.peak)
    compare("peak memory against the lower of those", ratio, "at most 0.55", ratio <= 0.55)
    return int(any(result.wrong for result in [ours, placed, cold, warm, repeated]))


if __name__ == "__main__":
    sys.exit(main())
