"""Times compiled decoding inside generate(), beside StaticCache and DynamicCache.

A process keeps what it has compiled, so each way has one of its own. They compile at the same time,
and then take turns on the GPU. The status is 1 if a result is wrong; a missed target is printed.
"""

import multiprocessing
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import transformers
from bench import GIB, race, report
from gpuvec.transformers import GrowingCache, _kernels
from transformers import AutoModelForCausalLM, DynamicCache, LlamaConfig, StaticCache

CACHE = (
    "cache"
    if tuple(map(int, transformers.__version__.split(".")[:2])) >= (5, 27)
    else "past_key_values"
)
SKIPPED, STEPS, ROOMY = 4, 64, 32768
# By batch and prompt: the targets against StaticCache and DynamicCache.
TARGETS = {(1, 2048): (1.15, 4), (16, 2048): (1.8, 3.5), (16, 8192): (2.3, 2)}
Shape = tuple[int, int]
Job = tuple[str, list[Shape]]
# cuDNN's attention is slow at each length that it has not seen, but a static cache has only one. So
# those caches run with it and without, and the faster counts.
# The jobs of one wave share the card.
WAVES: list[list[Job]] = [
    [
        *((f"roomy{suffix}", [(batch, 2048)]) for batch in (16, 1)),  # first, to free its memory
        *((f"static{suffix}", [shape]) for shape in TARGETS),
    ]
    for suffix in ("", ", cuDNN")
]
WAVES[0] += [
    ("growing", [(1, 2048)]),
    ("growing", [(16, 2048), (16, 8192)]),
    ("dynamic", list(TARGETS)),
]


def make_model(way: str) -> Any:
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16}
    heads = {"num_attention_heads": 16, "num_key_value_heads": 8}
    config = LlamaConfig(max_position_embeddings=ROOMY, eos_token_id=None, **sizes, **heads)
    torch.manual_seed(0)
    torch.backends.cuda.enable_cudnn_sdp("cuDNN" in way)
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    if way == "growing":
        model.set_attn_implementation("gpuvec")
    return model


def generate(model: Any, cache: Any, shape: Shape, steps: int) -> tuple[float, Any]:
    """The seconds that the steps took, and the last logits. Every way is fed the same tokens."""
    torch.manual_seed(1)
    tokens = torch.randint(model.config.vocab_size, shape, device="cuda")
    forced = torch.rand(8, shape[0], model.config.vocab_size, device="cuda").unbind()
    marks = []

    def watch(so_far: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        step = so_far.shape[1] - shape[1]
        if step in (SKIPPED, SKIPPED + steps):
            torch.cuda.synchronize()
            marks.append((time.perf_counter(), logits))
        return forced[step % len(forced)]

    options = {"max_new_tokens": SKIPPED + steps + 1, "logits_processor": [watch], CACHE: cache}
    model.generate(tokens, attention_mask=torch.ones_like(tokens), **options)
    return marks[1][0] - marks[0][0], marks[1][1].cpu().numpy()


def measure(way: str, model: Any, static: Any, shape: Shape) -> dict[str, Any]:
    times = []
    for _ in range(1 if "roomy" in way else 3):
        cache = static or (GrowingCache if way == "growing" else DynamicCache)(config=model.config)
        if static:
            static.reset()
        seconds, logits = generate(model, cache, shape, STEPS)
        times.append(seconds)
    used = sum(layer.keys.nbytes + layer.values.nbytes for layer in cache.layers)
    held = cache.bytes_held if way == "growing" else used
    rate = shape[0] * STEPS / statistics.median(times)
    return {"rate": rate, "logits": logits, "held": held, "used": used}


def cost_of_growing(model: Any) -> float:
    """From 16 to 1,040 tokens, beside the same cache once it has the memory."""
    ratios = []
    for _ in range(2):
        cache = GrowingCache(config=model.config)
        growing = generate(model, cache, (16, 16), 1024 - SKIPPED)[0]
        cache.reset()
        ratios.append(growing / generate(model, cache, (16, 16), 1024 - SKIPPED)[0])
    return statistics.mean(ratios) - 1


def rate_in_new_threads(model: Any, shape: Shape, count: int) -> float:
    """The tokens a second of that many requests at once, each in a new thread."""

    def request(_: int) -> float:
        return generate(model, GrowingCache(config=model.config), shape, 4 * STEPS)[0]

    times = []
    for _ in range(3):
        with ThreadPoolExecutor(count) as threads:
            times.append(max(threads.map(request, range(count))))
    return count * shape[0] * 4 * STEPS / statistics.median(times)


def work(way: str, shapes: list[Shape], pipe: Any) -> None:
    results: dict[Any, Any] = {}
    model = static = None
    start = time.perf_counter()
    if way != "dynamic":
        model, (batch, prompt) = make_model(way), shapes[0]
        room = ROOMY if "roomy" in way else prompt + SKIPPED + STEPS + 1
        static = None if way == "growing" else StaticCache(config=model.config, max_cache_len=room)
        start = time.perf_counter()
        generate(model, static or GrowingCache(config=model.config), (batch, 16), 1)
        torch.cuda.empty_cache()
    pipe.send(time.perf_counter() - start)
    pipe.recv()
    model = model or make_model(way)
    results |= {(way, shape): measure(way, model, static, shape) for shape in shapes}
    if way == "growing" and len(shapes) > 1:
        results["growth"] = cost_of_growing(model)
    elif way == "growing":
        results["threads"] = [rate_in_new_threads(model, shapes[0], count) for count in (1, 2)]
    pipe.send(results)


def gather(jobs: list[Job]) -> dict[Any, Any]:
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # or each would start a pool for every core
    context, workers = multiprocessing.get_context("spawn"), []
    results: dict[Any, Any] = {}
    for job in jobs:
        ours, theirs = context.Pipe()
        workers.append((context.Process(target=work, args=(*job, theirs)), ours))
        workers[-1][0].start()
        theirs.close()
    try:
        for job, (_, pipe) in zip(jobs, workers):
            print(f"{job[0]} {job[1][0]} is ready after {pipe.recv():.0f} s", flush=True)
        for process, pipe in workers:
            pipe.send("go")
            results |= pipe.recv()
            process.kill()
            process.join()
    finally:
        for process, _ in workers:
            process.kill()
    return results


def compare(results: dict[Any, Any], shape: Shape) -> bool:
    ours, name = results["growing", shape], f"decode {shape[0]} x {shape[1]}"
    right = True
    for way, target in [*zip(["static", "dynamic"], TARGETS[shape]), ("roomy", 1)]:
        found = [results[key, shape] for key in (way, f"{way}, cuDNN") if (key, shape) in results]
        if theirs := max(found, key=lambda result: result["rate"], default=None):
            ratio = ours["rate"] / theirs["rate"]
            both = [
                f"{r['rate']:.0f} tokens/s in {r['held'] / GIB:.2f} GiB" for r in (ours, theirs)
            ]
            error = abs(ours["logits"] - theirs["logits"]).max() / abs(theirs["logits"]).max()
            figures = f"{both[0]}, {way} {both[1]}, {ratio:.2f} x; logits within {error:.3f}"
            right &= report(name, figures, f"{target} x", met=ratio >= target, right=error < 0.1)
    if shape[0] > 1:
        share = ours["held"] / ours["used"]
        report("its memory", f"{share:.3f} x its tokens", "1.15 x", met=share <= 1.15, right=right)
    return right


def compare_kernels(batch: int, length: int) -> bool:
    """One layer's attention in a graph, beside PyTorch's kernel that reads its length on the GPU."""
    keys, values = torch.randn(2, length, batch, 8, 128, dtype=torch.bfloat16, device="cuda")
    query = torch.randn(batch, 16, 1, 128, dtype=torch.bfloat16, device="cuda")
    row = torch.tensor([keys.data_ptr(), values.data_ptr(), 0, length - 1, 0, 0], device="cuda")
    new = [tensor[-1, :, :, None].clone() for tensor in (keys, values)]
    # The batch is one sequence with that many more heads.
    flat = [query.view(1, -1, 128), keys.flatten(1, 2), values.flatten(1, 2)]
    ends = torch.tensor([[0, 1], [0, length]], dtype=torch.int32, device="cuda")
    flash = torch.ops.aten._flash_attention_forward
    graphs, results = [torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()], []
    for graph, way in zip(
        graphs,
        [
            lambda: _kernels.attend(query, new[0], new[1], row, 128**-0.5),
            lambda: flash(*flat, *ends, 1, ROOMY, 0.0, False, False)[0],
        ],
    ):
        results.append(way().flatten())
        with torch.cuda.graph(graph):
            for _ in range(16):
                way()
    ours, theirs = race(9, lambda: graphs[0].replay, lambda: graphs[1].replay)
    figures = f"{1e6 * ours / 16:.1f} us, PyTorch's {1e6 * theirs / 16:.1f} us"
    right = torch.allclose(results[0], results[1], atol=0.01)
    return report(f"attention {batch} x {length}", figures, "none", met=True, right=right)


def compare_padding(batch: int = 64, length: int = 4096) -> bool:
    """One long sequence among short ones that are padded on the left, beside a full batch."""
    keys, values = torch.randn(2, length, batch, 8, 128, dtype=torch.bfloat16, device="cuda")
    query = torch.randn(batch, 16, 1, 128, dtype=torch.bfloat16, device="cuda")
    new = [tensor[-1, :, :, None].clone() for tensor in (keys, values)]
    masks = torch.ones(2, batch, length, dtype=torch.bool, device="cuda")
    masks[1, 1:, :-35] = False
    ends = [keys.data_ptr(), values.data_ptr(), 0, length - 1]
    rows = torch.tensor([[*ends, mask.data_ptr(), length] for mask in masks], device="cuda")
    graphs, right = [torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()], True
    for graph, mask, row in zip(graphs, masks, rows):
        seen = [tensor[:, :2].permute(1, 2, 0, 3) for tensor in (keys, values)]
        expected = torch.nn.functional.scaled_dot_product_attention(
            query[:2], *seen, mask[:2, None, None], enable_gqa=True
        )
        found = _kernels.attend(query, new[0], new[1], row, 128**-0.5)[:2].transpose(1, 2)
        right &= torch.allclose(found, expected, atol=0.02)
        with torch.cuda.graph(graph):
            for _ in range(16):
                _kernels.attend(query, new[0], new[1], row, 128**-0.5)
    full, padded = race(9, lambda: graphs[0].replay, lambda: graphs[1].replay)
    figures = f"{1e6 * padded / 16:.1f} us, a full batch {1e6 * full / 16:.1f} us"
    name = f"attention {batch} x {length}, {masks[1].float().mean():.1%} real"
    return report(name, figures, "a quarter", met=padded <= full / 4, right=right)


def main() -> int:
    results = gather(WAVES[0]) | gather(WAVES[1])
    right = [compare(results, shape) for shape in TARGETS]
    cost = results["growth"]
    report("growing to 1,040 tokens", f"{cost:+.1%}", "3%", met=cost <= 0.03, right=True)
    one, two = results["threads"]
    figures = f"{one:.0f} tokens/s, and two at once {two:.0f} together"
    met = one >= 0.9 * results["growing", (1, 2048)]["rate"]
    report(
        "a new thread for each request", figures, "0.9 of the main thread's", met=met, right=True
    )
    right += [compare_kernels(*shape) for shape in TARGETS]
    right.append(compare_padding())
    return int(not all(right))


if __name__ == "__main__":
    sys.exit(main())
