"""Times gpuvec.torch.Parameters and Embedding beside plain PyTorch."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import gpuvec
import torch
from bench import GIB, main, race, report
from gpuvec.torch import Embedding, Parameters

# Those of 3D Gaussian splatting: 59 floats.
SHAPES = {"xyz": (3,), "dc": (1, 3), "rest": (15, 3), "opacity": (), "scale": (3,), "rot": (4,)}
ROUNDS, CLONED, PRUNED = 20, 0.155, 0.05  # from 1 to 6.4 million


class Concatenating(dict[str, torch.nn.Parameter]):
    """As the reference implementation does it: one parameter and its moments at a time."""

    def __init__(self, tensors: dict[str, torch.Tensor]) -> None:
        super().__init__({name: torch.nn.Parameter(tensor) for name, tensor in tensors.items()})

    def track(self, optimizer: Any) -> None:
        self.optimizer = optimizer

    def append(self, rows: dict[str, torch.Tensor]) -> None:
        self._change(
            lambda name, old: torch.cat([old, rows[name]]),
            lambda name, old: torch.cat([old, torch.zeros_like(rows[name])]),
        )

    def keep(self, mask: torch.Tensor) -> None:
        self._change(lambda _, old: old[mask], lambda _, old: old[mask])

    def _change(self, parameter: Any, moment: Any) -> None:
        for name, group in zip(self, self.optimizer.param_groups):
            state = self.optimizer.state.pop(self[name])
            self[name] = group["params"][0] = torch.nn.Parameter(parameter(name, self[name].data))
            for key in ("exp_avg", "exp_avg_sq"):
                state[key] = moment(name, state[key])
            self.optimizer.state[self[name]] = state


class Splats:
    def __init__(self, kind: Any, count: int) -> None:
        torch.manual_seed(0)
        self.p = kind({name: torch.randn(count, *s, device="cuda") for name, s in SHAPES.items()})
        groups = [{"params": [self.p[name]]} for name in SHAPES]
        self.optimizer = torch.optim.Adam(groups, fused=True)
        self.p.track(self.optimizer)

    def step(self) -> None:
        flat = [self.p[name].flatten() for name in SHAPES]
        torch.stack([numbers.dot(numbers) for numbers in flat]).sum().backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    @torch.no_grad()
    def densify(self) -> float:
        """Returns the seconds of the two changes alone."""
        chosen = torch.rand(len(self.p["xyz"]), device="cuda") < CLONED
        rows = {name: self.p[name][chosen] for name in SHAPES}
        mask = torch.rand(len(chosen) + len(rows["xyz"]), device="cuda") > PRUNED
        torch.cuda.synchronize()
        start = time.perf_counter()
        self.p.append(rows)
        self.p.keep(mask)
        torch.cuda.synchronize()
        return time.perf_counter() - start


def grow(kind: Any) -> tuple[float, float, torch.Tensor]:
    """The mean milliseconds of a round, the GiB of the card in use at the peak, and a result."""
    torch.cuda.empty_cache()
    gpuvec.empty_cache()
    free = least = torch.cuda.mem_get_info()[0]
    splats, times = Splats(kind, 1_000_000), []
    for _ in range(ROUNDS):
        splats.step()
        times.append(splats.densify())
        splats.step()
        least = min(least, torch.cuda.mem_get_info()[0])
    return 1000 * statistics.mean(times), (free - least) / GIB, splats.p["opacity"].detach().cpu()


def splats() -> bool:
    right = True
    for expandable, most in [(False, 0.5), (True, 0.85)]:
        torch._C._accelerator_setAllocatorSettings(f"expandable_segments:{expandable}")
        ours, theirs = [grow(kind) for kind in [Parameters, Concatenating] * 2][2:]
        right &= torch.equal(ours[2], theirs[2])
        work = f"densify to {len(ours[2]) / 1e6:.1f} million, expandable_segments {expandable}"
        figures = f"{ours[0]:.1f} ms, torch.cat {theirs[0]:.1f} ms, {theirs[0] / ours[0]:.2f} x"
        report(work, figures, "1.4 x", met=theirs[0] >= 1.4 * ours[0], right=right)
        figures = f"{ours[1]:.1f} GiB, torch.cat {theirs[1]:.1f}, {ours[1] / theirs[1]:.2f} x"
        report("its peak", figures, f"{most} x", met=ours[1] <= most * theirs[1], right=right)
    torch._C._accelerator_setAllocatorSettings("expandable_segments:False")
    return right


def step() -> bool:
    both = []
    for kind in (Parameters, Concatenating):
        both.append(Splats(kind, 3_000_000))
        both[-1].step()
        both[-1].densify()
    ours, theirs = race(41, lambda: both[0].step, lambda: both[1].step)
    right = torch.equal(both[0].p["rest"], both[1].p["rest"])
    figures = f"{1000 * ours:.2f} ms, plain {1000 * theirs:.2f} ms, {ours / theirs:.3f} x the time"
    return report("a step between growths", figures, "1.03", met=ours <= 1.03 * theirs, right=right)


class Lookups:
    """A way for race(): a new table, and a step of training for each batch."""

    def __init__(self, make: Callable[[], Any], optimizer: Any, batches: Any) -> None:
        self.make, self.make_optimizer, self.batches = make, optimizer, batches

    def __call__(self) -> Callable[[], None]:
        self.table: Any = None
        self.optimizer = None
        self.table = self.make()
        self.optimizer = optimizer = self.make_optimizer(list(self.table.parameters()), lr=0.01)
        if isinstance(self.table, Embedding):
            self.table.track(optimizer)

        def run() -> None:
            for batch in self.batches:
                self.table(batch).square().sum().backward()
                optimizer.step()
                optimizer.zero_grad()

        return run


def embedding() -> bool:
    ids = torch.randint(1 << 24, (1 << 26,), device="cuda") * 0x1E3779B97F4A7C15
    with gpuvec.Dictionary(torch.int64, device="cuda") as numbers:
        rows, count = numbers.insert(ids), len(numbers)

    def growing() -> Any:
        return Embedding(64, device="cuda", sparse=True, init=torch.nn.init.ones_)

    def fixed() -> Any:
        ones = torch.ones(count, 64, device="cuda")
        return torch.nn.Embedding.from_pretrained(ones, freeze=False, sparse=True)

    right = True
    for optimizer in (torch.optim.SparseAdam, torch.optim.SGD):
        ways = [
            Lookups(growing, optimizer, ids.split(1 << 18)),
            Lookups(fixed, optimizer, rows.split(1 << 18)),
        ]
        ours, theirs = (1000 * seconds / 256 for seconds in race(2, *ways))
        right &= torch.allclose(*(way.table.weight[::16] for way in ways), atol=1e-4)
        held = ways[0].table.bytes_held / GIB
        figures = f"{ours:.2f} ms in {held:.1f} GiB, nn.Embedding {theirs:.2f} ms, {ours / theirs:.2f} x the time"
        work = f"a step of 2^18 ids, {optimizer.__name__}"
        report(work, figures, "1.5", met=ours <= 1.5 * theirs, right=right)
    return right


if __name__ == "__main__":
    sys.exit(main(splats, step, embedding))
