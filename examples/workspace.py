# SPDX-License-Identifier: MIT
"""A server captures a graph for each batch size as it first comes, and all share one scratch buffer.

Nobody names the largest batch. The buffer grows inside the captures, and the earlier graphs go on
working. It needs PyTorch and a GPU.
"""

import sys

import gpuvec.torch
import torch


class Search:
    """Finds the nearest item of a catalogue for each query."""

    def __init__(self, items: torch.Tensor) -> None:
        self.items, self.workspace = items, gpuvec.torch.Workspace(items.device)
        self.graphs: dict[int, tuple[torch.cuda.CUDAGraph, torch.Tensor, torch.Tensor]] = {}
        items[:1] @ items.T  # cuBLAS must have started before a capture

    def capture(self, queries: torch.Tensor) -> None:
        graph, given, count = torch.cuda.CUDAGraph(), torch.empty_like(queries), len(queries)
        found = torch.empty(count, dtype=torch.int64, device=queries.device)
        with torch.cuda.graph(graph):
            parts = [((count, len(self.items)), queries.dtype), (count, queries.dtype)]
            scores, best = self.workspace.split(parts)
            torch.mm(given, self.items.T, out=scores)
            torch.max(scores, dim=1, out=(best, found))
        self.graphs[count] = graph, given, found

    def __call__(self, queries: torch.Tensor) -> torch.Tensor:
        if len(queries) not in self.graphs:
            self.capture(queries)
        graph, given, found = self.graphs[len(queries)]
        given.copy_(queries)
        graph.replay()
        return found


def main() -> None:
    items = torch.nn.functional.normalize(torch.randn(100_000, 64, device="cuda"))
    search, right = Search(items), True
    for count in (8, 64, 8, 512, 64, 2048, 8):
        wanted = torch.randint(len(items), (count,), device="cuda")
        right &= torch.equal(search(items[wanted]), wanted)
        print(f"batch {count:4}: {search.workspace.bytes_held >> 20:4} MiB of scratch")
    print(f"{len(search.graphs)} graphs share one buffer: {'right' if right else 'wrong'}")
    sys.exit(not right)


if __name__ == "__main__":
    main()
