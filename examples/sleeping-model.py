# SPDX-License-Identifier: MIT
"""A PyTorch model gives the GPU's memory back and wakes again, and its CUDA graph still works."""

import sys

import gpuvec.torch
import torch


@torch.no_grad()
def main() -> int:
    pool = gpuvec.torch.Pool()
    with pool:
        model = torch.nn.Sequential(*(torch.nn.Linear(4096, 4096, device="cuda") for _ in range(8)))
        x = torch.randn(64, 4096, device="cuda")

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool=pool.id):
        y = model(x)
    graph.replay()
    before = y.cpu()
    y.zero_()

    awake = pool.bytes_held
    pool.suspend()
    given = (awake - pool.bytes_held) >> 20
    pool.resume()

    graph.replay()
    right = torch.equal(y.cpu(), before)
    print(f"gave {given} MiB back while asleep: {'right' if right else 'WRONG'}")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
