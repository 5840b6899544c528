"""Jobs of several ranks on this machine, and a twin whose tables are spread over them."""

import datetime
import multiprocessing
import os
import traceback

import torch
from collection_twin import Twin, close, on_device
from support import DEVICE, TARGET
from torch import distributed

PATIENCE = 90  # seconds


def serve(store, rank, ranks, pipe):
    # NCCL takes two ranks on one GPU only if they seem to be on different hosts.
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo", NCCL_HOSTID=f"host{rank}")
    torch.set_num_threads(1)
    distributed.init_process_group(
        "nccl" if TARGET == "gpu" else "gloo",
        f"file://{store}",
        datetime.timedelta(seconds=PATIENCE),
        ranks,
        rank,
    )
    while True:
        function, arguments = pipe.recv()
        try:
            pipe.send((function(*arguments), None))
        except BaseException:  # noqa: BLE001
            pipe.send((None, traceback.format_exc()))


class Job:
    """Its ranks stay, and run one function after another. After a failure they start anew."""

    def __init__(self, ranks, folders):
        self.ranks, self.folders, self.pipes, self.processes = ranks, folders, [], []

    def start(self):
        context = multiprocessing.get_context("spawn" if TARGET == "gpu" else "forkserver")
        context.set_forkserver_preload(["gpuvec.torch", "torch.distributed.fsdp", "torch._dynamo"])
        store = self.folders.mktemp("job") / "store"
        for rank in range(self.ranks):
            ours, theirs = context.Pipe()
            self.pipes.append(ours)
            self.processes.append(
                context.Process(target=serve, args=(store, rank, self.ranks, theirs), daemon=True)
            )
            self.processes[-1].start()
            theirs.close()

    def stop(self):
        for process in self.processes:
            process.kill()
            process.join()
        self.pipes, self.processes = [], []

    def run(self, function, *arguments):
        """Returns each rank's result. A rank that dies raises EOFError."""
        if not self.pipes:
            self.start()
        try:
            for pipe in self.pipes:
                pipe.send((function, arguments))
            results = {}
            while waiting := [pipe for pipe in self.pipes if pipe not in results]:
                ready = multiprocessing.connection.wait(waiting, PATIENCE)
                assert ready, "a rank hangs"
                results[ready[0]], failure = ready[0].recv()
                assert not failure, f"on rank {self.pipes.index(ready[0])}:\n{failure}"
            return [results[pipe] for pipe in self.pipes]
        except BaseException:
            self.stop()
            raise


class SpreadTwin(Twin):
    """Every rank draws the batches of all, and gives them all to PyTorch's side."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, group=distributed.group.WORLD, **options)
        self.rank, self.ranks = distributed.get_rank(), distributed.get_world_size()

    def batch(self, samples, form):
        """Their sizes differ, and a third of them is empty."""
        sizes = (samples * torch.randint(3, (self.ranks,))).tolist()
        return [Twin.batch(self, size, form) for size in sizes], None

    def arguments(self, batches, _):
        return super().arguments(*batches[self.rank])

    def forward(self, batches, _):
        found = self.ours(*self.arguments(batches, None))
        everyones = [(self.expected(*batch), self.touched) for batch in batches]
        expected = everyones[self.rank][0]
        assert found.device == torch.device(DEVICE)
        close(found, expected, 2e-5 if found.dtype == torch.float32 else 1e-2)
        return found, expected, everyones

    def backward(self, *passes):
        own = []
        for found, _, everyones in passes:
            for rank, (expected, touched) in enumerate(everyones):
                gradient = torch.randn(expected.shape).to(found.dtype)
                expected.backward(gradient.double() / self.ranks)
                self.note(touched)
                own += [gradient] * (rank == self.rank)
        torch.autograd.backward([found for found, _, _ in passes], on_device(*own))
