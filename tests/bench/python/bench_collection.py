"""Times gpuvec.torch.EmbeddingCollection beside FBGEMM's fixed tables, and nn.EmbeddingBag.

A step is a forward pass, a backward pass and the update. Ids follow a power law. Our tables start
empty in every run, and FBGEMM's are made beforehand, with a row for every id that can come.
"""

import contextlib
import functools
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from bench import GIB, main, report
from gpuvec.torch import EmbeddingCollection
from torch import distributed

DIM, ROWS, STEPS, RUNS, RATE = 128, 1_677_721, 100, 3, 0.1
KINDS = {"sgd": "EXACT_SGD", "adam": "ADAM", "rowwise_adagrad": "EXACT_ROWWISE_ADAGRAD"}
STATE = {"sgd": 0, "adam": 2 * DIM, "rowwise_adagrad": 1}  # floats for a row

Step = Callable[[torch.Tensor], object]


class Workload(NamedTuple):
    tables: int
    samples: int
    bag: int  # 1 stands for no pooling

    def __str__(self) -> str:
        bags = f" in bags of {self.bag}" if self.bag > 1 else ""
        return f"{self.tables} x {self.samples * self.bag} ids{bags}"

    def batches(self, steps: int = STEPS, device: str = "cuda") -> list[torch.Tensor]:
        shape = (steps, self.tables * self.samples * self.bag)
        uniform = torch.rand(shape, dtype=torch.float64, device=device)
        return list((uniform * (ROWS**-0.05 - 1) + 1).pow(-20).long().clamp(max=ROWS - 1))

    def ours(self, ids: torch.Tensor) -> torch.Tensor:
        """Without bags we take [samples, tables], and need no offsets as FBGEMM does."""
        return ids if self.bag > 1 else ids.view(self.tables, -1).T.contiguous()

    def offsets(self, device: str = "cuda") -> torch.Tensor:
        return torch.arange(self.tables * self.samples + 1, device=device) * self.bag

    def gradient(self, device: str = "cuda") -> torch.Tensor:
        return torch.randn(self.samples, self.tables, DIM, device=device)

    def theirs(self, vectors: torch.Tensor) -> torch.Tensor:
        """Our vectors, as FBGEMM lays them out."""
        return vectors.flatten(1) if self.bag > 1 else vectors.transpose(0, 1).flatten(0, 1)


WORKLOADS = [Workload(10, 104_857, 1), Workload(10, 10_485, 10), Workload(26, 8192, 1)]


def milliseconds(step: Step, batches: list[torch.Tensor]) -> float:
    torch.cuda.current_stream().synchronize()
    start = time.perf_counter()
    for ids in batches:
        step(ids)
    torch.cuda.current_stream().synchronize()
    return 1000 * (time.perf_counter() - start) / len(batches)


class Ours:
    def __init__(self, work: Workload, kind: str, gradient: torch.Tensor, **options: Any) -> None:
        pooling, device = "sum" if work.bag > 1 else None, gradient.device
        self.tables = EmbeddingCollection(
            work.tables, DIM, pooling=pooling, device=device, **options
        )
        self.optimizer = self.tables.optimizer(kind, lr=RATE)
        self.offsets, self.gradient = work.offsets(str(device)) if work.bag > 1 else None, gradient

    def look_up(self, ids: torch.Tensor) -> torch.Tensor:
        return self.tables(ids, self.offsets)

    def __call__(self, ids: torch.Tensor) -> None:
        self.look_up(ids).backward(self.gradient)
        self.optimizer.step()


class Fbgemm:
    """With its checks of bounds and its stochastic rounding turned off, which makes it faster."""

    def __init__(self, work: Workload, kind: str, gradient: torch.Tensor) -> None:
        import fbgemm_gpu.split_table_batched_embeddings_ops_training as ops

        self.tables = ops.SplitTableBatchedEmbeddingBagsCodegen(
            [(ROWS, DIM, ops.EmbeddingLocation.DEVICE, ops.ComputeDevice.CUDA)] * work.tables,
            optimizer=ops.OptimType[KINDS[kind]],
            learning_rate=RATE,
            stochastic_rounding=False,
            bounds_check_mode=ops.BoundsCheckMode.NONE,
            pooling_mode=ops.PoolingMode.SUM if work.bag > 1 else ops.PoolingMode.NONE,
        )
        self.offsets, self.gradient = work.offsets(), work.theirs(gradient)
        self.bytes = work.tables * ROWS * 4 * (DIM + STATE[kind])

    def look_up(self, ids: torch.Tensor) -> torch.Tensor:
        return self.tables(ids, self.offsets)  # type: ignore[no-any-return]

    def __call__(self, ids: torch.Tensor) -> None:
        self.look_up(ids).backward(self.gradient)


def agree(work: Workload, ours: Ours, theirs: Fbgemm, batches: list[torch.Tensor]) -> bool:
    """Gives both the same first values, trains them, and compares a lookup."""
    for table, weights in enumerate(theirs.tables.split_embedding_weights()):
        ids = torch.cat([batch.chunk(work.tables)[table] for batch in batches]).unique()
        ours.tables.write(table, ids, weights[ids])
    for ids in batches:
        ours(work.ours(ids))
        theirs(ids)
    with torch.no_grad():
        difference = work.theirs(ours.look_up(work.ours(batches[0]))) - theirs.look_up(batches[0])
    # Adam takes a whole step for a gradient of nearly 0, whose sign depends on the rounding.
    return bool((difference.abs() > 2e-3).float().mean() < 1e-4)


def race_steps(work: Workload, kind: str, batches: list[torch.Tensor]) -> bool:
    gradient = work.gradient()
    peer = Fbgemm(work, kind, gradient)
    right = agree(work, Ours(work, kind, gradient), peer, batches[:3])
    own_batches, empty, fixed = [work.ours(ids) for ids in batches], [], []
    for run in range(RUNS):
        fixed.append(milliseconds(peer, batches))
        ours = Ours(work, kind, gradient)
        empty.append(milliseconds(ours, own_batches))
        if run < RUNS - 1:
            del ours
    again, rows = milliseconds(ours, own_batches), len(ours.tables)
    own, theirs, floor = (
        statistics.median(empty),
        statistics.median(fixed),
        1.2 if work.bag > 1 else 1,
    )
    figures = (
        f"{own:.3f} ms from empty ({min(empty):.3f} to {max(empty):.3f}) and {again:.3f} again, "
        f"{rows} rows in {ours.tables.bytes_held / GIB:.2f} GiB; FBGEMM {theirs:.3f} ms "
        f"({min(fixed):.3f} to {max(fixed):.3f}) in {peer.bytes / GIB:.2f} GiB; {theirs / own:.2f} x"
    )
    target = f"{floor} x, and as a goal 1.3 x"
    return report(f"{work}, {kind}", figures, target, met=theirs >= floor * own, right=right)


def training() -> bool:
    right = True
    for work in WORKLOADS:
        batches = work.batches()
        for kind in KINDS:
            right &= race_steps(work, kind, batches)
            torch.cuda.empty_cache()
    return right


@contextlib.contextmanager
def on_one_core() -> Iterator[None]:
    """With every thread, the driver's too, as a batch system would set it."""
    cores = os.sched_getaffinity(0)
    for task in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(task), {min(cores)})
    yield
    for task in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(task), cores)


@contextlib.contextmanager
def beside_a_busy_stream() -> Iterator[None]:
    """Its kernel outlasts a run several times, so a wait for the whole device would show."""
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(800_000_000)
    yield
    torch.cuda.synchronize()


def company() -> bool:
    work, kind, right = WORKLOADS[0], "rowwise_adagrad", True
    batches, gradient = work.batches(), work.gradient()
    own_batches, peer = [work.ours(ids) for ids in batches], Fbgemm(work, kind, gradient)
    for setting in (on_one_core, beside_a_busy_stream):
        empty, fixed = [], []
        for _ in range(RUNS):
            ours = Ours(work, kind, gradient)
            with setting():
                empty.append(milliseconds(ours, own_batches))
                fixed.append(milliseconds(peer, batches))
            right &= ours.tables.steps == STEPS
            held = ours.tables.bytes_held
            del ours
        own, theirs = statistics.median(empty), statistics.median(fixed)
        print(
            f"{work}, {kind}, {setting.__name__.replace('_', ' ')}: {own:.3f} ms from empty "
            f"({min(empty):.3f} to {max(empty):.3f}), in {held / GIB:.2f} GiB; FBGEMM "
            f"{theirs:.3f} ms in {peer.bytes / GIB:.2f} GiB; {theirs / own:.2f} x"
        )
    return right


def in_a_graph(step: Step, first: torch.Tensor) -> Step:
    ids, graph, stream = first.clone(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(ids)
    with torch.cuda.graph(graph, stream=stream):
        step(ids)

    def replay(batch: torch.Tensor) -> None:
        ids.copy_(batch)
        graph.replay()

    return replay


def graphs() -> bool:
    work, right = WORKLOADS[-1], True
    batches, gradient = work.batches(), work.gradient()
    own_batches = [work.ours(ids) for ids in batches]
    for kind in ("sgd", "rowwise_adagrad"):  # FBGEMM's Adam counts its steps on the host
        ours, peer = Ours(work, kind, gradient), Fbgemm(work, kind, gradient)
        replay, fixed = in_a_graph(ours, own_batches[0]), in_a_graph(peer, batches[0])
        own, again = milliseconds(replay, own_batches), milliseconds(replay, own_batches)
        theirs = min(milliseconds(fixed, batches) for _ in range(2))
        right &= ours.tables.steps == 1 + 2 * STEPS
        print(
            f"{work}, {kind}, both in a graph: {own:.3f} ms from empty and {again:.3f} again, in "
            f"{ours.tables.bytes_held / GIB:.2f} GiB; FBGEMM {theirs:.3f} ms in "
            f"{peer.bytes / GIB:.2f} GiB; {theirs / own:.2f} x"
        )
    return right


@torch.no_grad()
def evaluation() -> bool:
    for work in WORKLOADS:
        batches, gradient = work.batches(), work.gradient()
        ours, peer = Ours(work, "sgd", gradient), Fbgemm(work, "sgd", gradient)
        own_batches = [work.ours(ids) for ids in batches]
        milliseconds(ours.look_up, own_batches)
        rows = len(ours.tables.eval())
        own = min(milliseconds(ours.look_up, own_batches) for _ in range(2))
        theirs = min(milliseconds(peer.look_up, batches) for _ in range(2))
        print(
            f"{work}, lookups in evaluation: {own:.3f} ms with {rows} rows in "
            f"{ours.tables.bytes_held / GIB:.2f} GiB; FBGEMM {theirs:.3f} ms in "
            f"{peer.bytes / GIB:.2f} GiB; {theirs / own:.2f} x"
        )
    return True


def fill(ours: Ours, first: int, end: int) -> None:
    """Trains the ids from `first` up to `end` of every table, once each."""
    samples, tables, _ = ours.gradient.shape
    for start in range(first, end, samples):
        ids = torch.arange(start, start + samples, device="cuda").clamp(max=end - 1)
        ours(ids[:, None].expand(-1, tables))


def size() -> bool:
    """Ids are uniform over all rows here, which gives the caches the least chance."""
    work = WORKLOADS[0]
    ours, times = Ours(work, "rowwise_adagrad", work.gradient()), []
    for first, end in [(0, 1_000_000), (1_000_000, 10_000_000)]:
        fill(ours, first, end)
        right = len(ours.tables) == work.tables * end
        batches = list(torch.randint(end, (30, work.samples, work.tables), device="cuda"))
        times.append(milliseconds(ours, batches))
    figures = (
        f"{times[1]:.3f} ms in {ours.tables.bytes_held / GIB:.1f} GiB, against {times[0]:.3f} ms, "
        f"{times[1] / times[0]:.2f} x"
    )
    work_done = "a step at 100 million rows, against one at 10 million"
    return report(work_done, figures, "at most 1.3 x", met=times[1] <= 1.3 * times[0], right=right)


def memory() -> bool:
    work, right = WORKLOADS[0], True
    for kind in KINDS:
        ours = Ours(work, kind, work.gradient())
        fill(ours, 0, 900_000)
        torch.cuda.synchronize()
        running, needed = ours.tables.bytes_held, len(ours.tables) * 4 * (DIM + STATE[kind])
        held = ours.tables.bytes_held
        ours.tables.shrink_to_fit()
        figures = (
            f"{held / GIB:.2f} GiB for {needed / GIB:.2f}, {held / needed:.3f} x; "
            f"{running / needed:.3f} x before a call that waits, and "
            f"{ours.tables.bytes_held / needed:.3f} x after shrink_to_fit()"
        )
        right &= report(
            f"memory of 9 million rows, {kind}",
            figures,
            "at most 1.25 x",
            met=held <= 1.25 * needed,
            right=len(ours.tables) == 9_000_000,
        )
    return right


def eviction() -> bool:
    """In each round, a scattered hundredth of the rows is left out of the last 16 steps."""
    work, rows = Workload(1, 1 << 20, 1), 1 << 24
    ours, right = Ours(work, "adam", work.gradient()), True
    for name, limit in [("idle", 16), ("keep", rows - rows // 100)]:
        times = []
        for _ in range(RUNS):
            fill(ours, 0, rows)
            busy = torch.randperm(rows, device="cuda")[rows // 100 :]
            for ids in busy.repeat(2)[:rows].view(16, -1, 1):
                ours(ids)
            evict = functools.partial(ours.tables.evict, **{name: limit})
            times.append(milliseconds(lambda _, evict=evict: evict(), [busy]))  # type: ignore[misc]
            right &= len(ours.tables) == len(busy)
        taken = statistics.median(times)
        figures = f"{taken:.2f} ms, in {ours.tables.bytes_held / GIB:.1f} GiB"
        work_done = f"evict({name}=) 1% of 2^24 rows with Adam"
        report(work_done, figures, "2 ms", met=taken <= 2, right=right)
    return right


def race_group(work: Workload, kind: str) -> bool:
    gradient, batches = work.gradient(), [work.ours(ids) for ids in work.batches()]
    times: dict[bool, list[float]] = {False: [], True: []}
    vectors, held = {}, {}
    for grouped in [False, True] * RUNS:
        group = distributed.group.WORLD if grouped else None
        ours = Ours(work, kind, gradient, seed=1, group=group)
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        ours(batches[0])
        times[grouped].append(milliseconds(ours, batches[1:]))
        held[grouped] = ours.tables.bytes_held + torch.cuda.max_memory_allocated() - before
        vectors[grouped] = ours.look_up(batches[0]).detach()[:1000].clone()
    own, alone = statistics.median(times[True]), statistics.median(times[False])
    keys = sum(len(ids.unique()) for ids in work.batches(1)[0].chunk(work.tables))
    figures = (
        f"{own:.3f} ms in {held[True] / GIB:.2f} GiB, against {alone:.3f} ms in "
        f"{held[False] / GIB:.2f} GiB, {own / alone:.2f} x the time; a step sends {keys} keys, "
        f"vectors and gradients, {keys * (16 + 2 * 4 * DIM) / 1e6:.0f} MB"
    )
    right = bool(((vectors[True] - vectors[False]).abs() > 2e-2).float().mean() < 1e-3)
    name = f"{work}, {kind}, in a group of one rank"
    return report(
        name, figures, "at most 2 x in the first workload", met=own <= 2 * alone, right=right
    )


def group() -> bool:
    """One rank takes the same way as many, and NCCL copies its data to itself."""
    with tempfile.TemporaryDirectory() as folder:
        distributed.init_process_group("nccl", f"file://{folder}/store", world_size=1, rank=0)
        races = [(WORKLOADS[0], kind) for kind in KINDS]
        races += [(work, "rowwise_adagrad") for work in WORKLOADS[1:]]
        results = [race_group(*race) for race in races]
        distributed.destroy_process_group()
    return all(results)


def cpu() -> bool:
    work = Workload(4, 2048, 10)
    batches, gradient, starts = work.batches(20, "cpu"), work.gradient("cpu"), work.offsets("cpu")
    bags = torch.nn.EmbeddingBag(
        work.tables * ROWS,
        DIM,
        mode="sum",
        sparse=True,
        _weight=torch.zeros(work.tables * ROWS, DIM),
    )
    bases = torch.arange(work.tables).repeat_interleave(work.samples * work.bag) * ROWS
    by_table = gradient.transpose(0, 1).flatten(0, 1)
    for kind, make in [("sgd", torch.optim.SGD), ("adam", torch.optim.SparseAdam)]:
        ours, optimizer = Ours(work, kind, gradient), make(bags.parameters(), RATE)

        def fixed(ids: torch.Tensor, optimizer: Any = optimizer) -> None:
            bags(ids + bases, starts[:-1]).backward(by_table)
            optimizer.step()
            optimizer.zero_grad()

        fixed(batches[0])
        own, theirs = milliseconds(ours, batches), milliseconds(fixed, batches)
        print(
            f"{work}, {kind}, on {torch.get_num_threads()} threads of the CPU: {own:.1f} ms from "
            f"empty in {ours.tables.bytes_held / GIB:.2f} GiB; nn.EmbeddingBag {theirs:.1f} ms in "
            f"{work.tables * ROWS * 4 * (DIM + STATE[kind]) / GIB:.2f} GiB; {theirs / own:.2f} x"
        )
    return True


if __name__ == "__main__":
    sys.exit(main(training, company, graphs, evaluation, size, memory, eviction, group, cpu))
