"""Captures 32 graphs whose scratch rises to 2 GiB, with a Workspace and in the ways without one."""

import time
from collections.abc import Callable

import gpuvec.torch
import torch
from bench import GIB, MIB, race, report

GRAPHS, STEP = 32, 64 * MIB
Scratch = Callable[[int], torch.Tensor]


def new(size: int) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def keeping_old_buffers(factor: int) -> Scratch:
    """A buffer that is too small is replaced, and kept for the graphs that use it."""
    buffers = [new(0)]

    def scratch(size: int) -> torch.Tensor:
        if size > len(buffers[-1]):
            buffers.append(new(max(size, factor * len(buffers[-1]))))
        return buffers[-1][:size]

    return scratch


def measure(name: str, scratch: Scratch, held_apart: Callable[[], int] = lambda: 0) -> bool:
    """The graphs share one pool of PyTorch's, in which a freed tensor's memory is used again."""
    sums = torch.zeros(GRAPHS, dtype=torch.int64, device="cuda")
    graphs, pool = [torch.cuda.CUDAGraph() for _ in sums], torch.cuda.graph_pool_handle()
    torch.cuda.empty_cache()
    before, seconds = torch.cuda.memory_reserved(), 0.0
    for index, graph in enumerate(graphs):
        with torch.cuda.graph(graph, pool=pool):
            start = time.perf_counter()
            words = scratch((index + 1) * STEP).view(torch.int64)
            seconds += time.perf_counter() - start
            sums[index] = words.fill_(index).sum()
            del words
    held = torch.cuda.memory_reserved() - before + held_apart()
    (replay,) = race(3, lambda: lambda: [graph.replay() for graph in reversed(graphs)])
    right = sums.tolist() == [index * (index + 1) * STEP // 8 for index in range(GRAPHS)]
    figures = (
        f"{held / MIB:.0f} MiB, {1e3 * seconds:.1f} ms to get it, {1e3 * replay:.1f} ms to replay"
    )
    print(f"{name}: {figures}{'' if right else ', WRONG'}", flush=True)
    return right


def main() -> None:
    workspace = gpuvec.torch.Workspace("cuda")
    new(8).view(torch.int64).fill_(0).sum()
    right = measure(
        "a Workspace", lambda size: workspace.empty(size, torch.uint8), lambda: workspace.bytes_held
    )
    held = workspace.bytes_held
    met = held <= 2 * GIB + 2 * MIB
    report("its own memory", f"{held // MIB} MiB", "2,050 MiB", met=met, right=right)
    right &= measure("keeping each old buffer", keeping_old_buffers(1))
    right &= measure("the same, doubling", keeping_old_buffers(2))
    right &= measure("torch.empty in the graphs' pool", new)
    torch.cuda.empty_cache()
    torch._C._accelerator_setAllocatorSettings("expandable_segments:True")
    right &= measure("the same, with expandable_segments", new)
    raise SystemExit(not right)


if __name__ == "__main__":
    main()
