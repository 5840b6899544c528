"""Two ranks on one GPU sum arrays through NCCL, as those grow, shrink and sleep."""

import os
import tempfile

import gpuvec
import torch
import torch.distributed

PART = 1 << 20


def check_sum(array, rank, round_):
    view = torch.from_dlpack(array)
    numbers = torch.arange(len(view), dtype=torch.int32, device="cuda") + round_
    view.copy_(numbers * (rank + 1))
    torch.distributed.all_reduce(view)
    assert torch.equal(view, 3 * numbers), round_


def run(rank, store):
    # NCCL refuses two ranks on one GPU, unless it takes them for two machines.
    os.environ |= {"NCCL_HOSTID": f"rank{rank}", "NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1"}
    torch.distributed.init_process_group("nccl", f"file://{store}", rank=rank, world_size=2)
    array = gpuvec.Array(torch.int32, device="cuda")
    for parts in (1, 3, 8):
        array.resize(parts * PART)
        check_sum(array, rank, parts)
    array.truncate(2 * PART + 1)
    array.shrink_to_fit()
    check_sum(array, rank, 100)
    array.suspend()
    array.resume()
    check_sum(array, rank, 101)
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(run, (f"{folder}/store",), nprocs=2)
    print(f"NCCL {torch.cuda.nccl.version()}: right")
