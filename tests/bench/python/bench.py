"""Times the Python package beside PyTorch and transformers. The arguments choose among the groups.

Times are wall clock until the GPU is done, and medians of runs that alternate with the peer's. The
status is 1 if a result is wrong; a missed target is printed.
"""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import gpuvec
import gpuvec.torch
import torch

MIB, GIB = 1 << 20, 1 << 30
STEPS = 16  # of decoding, in one run

# A way makes ready for one run, and returns the work to time.
Way = Callable[[], Callable[[], object]]


def race(runs: int, *ways: Way) -> list[float]:
    """Each way's median, in seconds. The first round only warms up."""
    times: list[list[float]] = [[] for _ in ways]
    for _ in range(1 + runs):
        for way, taken in zip(ways, times):
            work = way()
            torch.cuda.synchronize()
            start = time.perf_counter()
            work()
            torch.cuda.synchronize()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) for taken in times]


def report(work: str, figures: str, target: str, *, met: bool, right: bool) -> bool:
    verdict = ("met" if met else "MISSED") + ("" if right else ", WRONG")
    print(f"{work}: {figures}; target {target}: {verdict}", flush=True)
    return right


def small() -> bool:
    row, count = torch.randn(1, 512, device="cuda"), 5000
    arrays: list[gpuvec.Array] = []

    def append() -> None:
        arrays[:] = [gpuvec.Array(torch.float32, (512,), device="cuda")]
        array = arrays[0]
        for _ in range(count):
            array.append(row)

    def cat() -> None:
        for _ in range(count):
            torch.cat([row, row])

    ours, theirs = (1e6 * seconds / count for seconds in race(7, lambda: append, lambda: cat))
    right = torch.equal(torch.from_dlpack(arrays[0]), row.expand(count, -1))
    figures = f"{ours:.1f} us, torch.cat of two {theirs:.1f} us"
    return report("append a row of 2 KiB", figures, "no slower", met=ours <= theirs, right=right)


def blocking() -> bool:
    rows = torch.randn(1000, 512, device="cuda")
    cycles = 10_000_000
    (spin,) = race(1, lambda: lambda: torch.cuda._sleep(cycles))
    times, right = [], True
    for _ in range(6):
        torch.cuda._sleep(int(cycles * 0.1 / spin))
        start = time.perf_counter()
        array = gpuvec.Array(torch.float32, (512,), device="cuda")
        array.append(rows)
        copy = torch.from_dlpack(array).clone()
        del array
        times.append(1000 * (time.perf_counter() - start))
        right &= torch.equal(copy, rows)
    figures = f"{statistics.median(times[1:]):.2f} ms, at worst {max(times[1:]):.2f}"
    work = "create, append, view and drop behind a kernel of 100 ms"
    return report(work, figures, "does not block", met=max(times[1:]) < 10, right=right)


def where() -> bool:
    x = torch.rand(GIB // 2, device="cuda")
    mask = x < 0.5
    arrays = [gpuvec.Array(torch.float32, device="cuda")]

    def new() -> Callable[[], None]:
        arrays.pop().close()
        arrays.append(gpuvec.Array(torch.float32, device="cuda"))
        return lambda: arrays[0].append(x, where=mask)

    def emptied() -> Callable[[], None]:
        arrays[0].truncate(0)
        return lambda: arrays[0].append(x, where=mask)

    fresh, reused, theirs = race(15, new, emptied, lambda: lambda: x[mask])
    right = torch.equal(torch.from_dlpack(arrays[0]), x[mask])
    for name, ours in [("a new array", fresh), ("one with the capacity", reused)]:
        figures = f"{1000 * ours:.2f} ms, x[mask] {1000 * theirs:.2f} ms, {theirs / ours:.2f} x"
        work = f"append half of 2 GiB by a mask, to {name}"
        report(work, figures, "2 x", met=theirs >= 2 * ours, right=right)
    return right


def pool() -> bool:
    memory = gpuvec.torch.Pool()
    with memory:
        inside = [torch.rand(16 << 20, device="cuda") for _ in range(64)]
    outside = [tensor.clone() for tensor in inside]

    def sleep() -> None:
        memory.suspend()
        memory.resume()

    def move() -> None:
        outside[:] = [tensor.cpu() for tensor in outside]
        torch.cuda.empty_cache()
        outside[:] = [tensor.cuda() for tensor in outside]

    ours, theirs = race(1, lambda: sleep, lambda: move)
    right = all(map(torch.equal, inside, outside))
    figures = f"{ours:.2f} s, .cpu() and .cuda() {theirs:.2f} s, {theirs / ours:.1f} x"
    work = "suspend and resume a pool of 4 GiB in 64 tensors"
    return report(work, figures, "5 x", met=theirs >= 5 * ours, right=right)


class Decoder:
    """The last steps up to a length. Each run has a new cache, filled with the same random states."""

    def __init__(self, model: Any, kind: type, batch: int, length: int) -> None:
        self.model, self.kind, self.batch, self.length = model, kind, batch, length

    def __call__(self) -> Callable[[], None]:
        config, self.cache = self.model.config, self.kind()
        torch.manual_seed(0)
        shape = (2, self.batch, config.num_key_value_heads, self.length - STEPS, config.head_dim)
        for layer in range(config.num_hidden_layers):
            self.cache.update(*torch.randn(shape, dtype=self.model.dtype, device="cuda"), layer)
        self.tokens = torch.randint(config.vocab_size, (STEPS, self.batch, 1), device="cuda")
        return self.run

    def run(self) -> None:
        for token in self.tokens:
            self.logits = self.model(token, past_key_values=self.cache).logits

    def agrees_with(self, other: "Decoder") -> bool:
        # cuDNN's attention does not repeat its own last bits, so only the first layer is exact.
        first = torch.equal(self.cache.layers[0].keys, other.cache.layers[0].keys)
        return first and torch.allclose(self.logits, other.logits, rtol=0, atol=0.125)


@torch.inference_mode()
def decode() -> bool:
    from gpuvec.transformers import GrowingCache
    from transformers import AutoModelForCausalLM, DynamicCache, LlamaConfig

    sizes = {"hidden_size": 2048, "intermediate_size": 5632, "num_hidden_layers": 8}
    config = LlamaConfig(num_attention_heads=16, num_key_value_heads=8, **sizes)
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    results = []
    for batch, length, runs, target in [(32, 8192, 3, 1.3), (1, 128, 101, 0.95)]:
        ways = [Decoder(model, kind, batch, length) for kind in (GrowingCache, DynamicCache)]
        ours, theirs = (batch * STEPS / seconds for seconds in race(runs, *ways))
        right = ways[0].agrees_with(ways[1])
        work = f"decode, batch {batch}, {length} tokens"
        figures = f"{ours:.0f} tokens/s, DynamicCache {theirs:.0f}, {ours / theirs:.3f} x"
        results.append(
            report(work, figures, f"{target} x", met=ours >= target * theirs, right=right)
        )
        if batch > 1:
            held = ways[0].cache.bytes_held
            needed = sum(layer.keys.nbytes + layer.values.nbytes for layer in ways[1].cache.layers)
            figures = f"{held / GIB:.2f} GiB for {needed / GIB:.2f}, {held / needed:.3f} x"
            report("its memory", figures, "at most 1.1 x", met=held <= 1.1 * needed, right=right)
    return all(results)


def main(*all_groups: Callable[[], bool]) -> int:
    groups = {group.__name__: group for group in all_groups}
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}", flush=True)
    right = True
    for name in sys.argv[1:] or groups:
        try:
            right &= groups[name]()
        except ModuleNotFoundError as missing:
            print(f"{name}: left out, as {missing.name} is not installed")
        torch.cuda.empty_cache()
    return int(not right)


if __name__ == "__main__":
    sys.exit(main(small, blocking, where, decode, pool))
