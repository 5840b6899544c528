"""Threads that share a model, each with a cache of its own, on the CPU or a GPU."""

import contextlib
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import decoding
import pytest
import torch
from decoding import Compilations, assert_same, generate, make, prompt
from gpuvec.transformers import GrowingCache, _turns
from support import on_gpu
from transformers import CompileConfig


def together(*works):
    """Runs each in a new thread."""
    with contextlib.ExitStack() as stack:
        futures = [stack.enter_context(ThreadPoolExecutor(1)).submit(work) for work in works]
        return [future.result() for future in futures]


def ask(model, given, **options):
    return generate(model, GrowingCache(config=model.config), *given, **options)


class Captures(Compilations):
    """As with a CUDA graph, all calls share their inputs and outputs, and other threads may run."""

    def compile(self, graph, inputs):
        kept = {}

        def through(name, tensors):
            copies = kept.setdefault(name, [tensor.clone() for tensor in tensors])
            torch._foreach_copy_(copies, list(tensors))
            time.sleep(0.002)
            return copies

        self.count += 1
        return lambda *given: through("outputs", graph(*through("inputs", given)))


def test_threads_get_what_they_get_alone(monkeypatch):
    decoding.count_kernels(monkeypatch)
    (theirs, ours), captures = make("qwen2"), Captures()
    prompts = [prompt(2, length, 1) for length in (3, 7, 10)]

    def slowly(outputs, *given, **named):  # between a step and the use of its logits
        time.sleep(0.01)
        return update(outputs, *given, **named)

    update = ours._update_model_kwargs_for_generation
    monkeypatch.setattr(ours, "_update_model_kwargs_for_generation", slowly)
    found = together(*(lambda p=p: ask(ours, p, compile_config=captures.config) for p in prompts))
    assert_same(found, [generate(theirs, None, *given) for given in prompts])
    assert captures.count == 1


def compile_something(on_compiling):
    def backend(graph, inputs):
        on_compiling()
        return graph

    torch.compile(lambda x: x + 1, backend=backend)(torch.ones(1))


class Generation:
    pass


def test_compiling_waits_until_the_other_threads_stand_still():
    events, begun = [], threading.Event()

    def sample():
        generation = Generation()
        with _turns.turn(generation):
            begun.set()
        time.sleep(0.5)
        events.append("sampled")
        with _turns.turn(generation):
            events.append("stepped")

    def capture():
        begun.wait()
        with _turns.turn(Generation()):
            compile_something(lambda: events.append("compiled"))

    together(sample, capture)
    assert events == ["sampled", "compiled", "stepped"]


def test_a_thread_that_never_comes_back_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(_turns, "PATIENCE", 0.1)
    events, generation = [], Generation()
    with _turns.turn(generation):
        pass

    def capture():
        with _turns.turn(Generation()):
            compile_something(lambda: events.append("compiled"))

    together(capture)
    assert events == ["compiled"]


def test_a_cache_that_is_dropped_during_another_threads_turn_goes_after_it():
    caches = [GrowingCache(), GrowingCache()]
    for cache in caches:
        cache.update(torch.ones(1, 1, 1, 8), torch.ones(1, 1, 1, 8), 0)
    arrays = [weakref.ref(each.layers[0].contents.keys.tokens.array) for each in caches]
    del cache, caches[0]
    assert arrays[0]() is None
    with _turns.turn(Generation()):
        together(caches.clear)
        assert arrays[1]() is not None
    assert arrays[1]() is None


@on_gpu
@pytest.mark.parametrize("streams", [False, True])
def test_a_server_that_starts_cold(streams):
    """Its threads sample, drop their caches and bring new batch sizes while others capture."""
    torch.compiler.reset()
    theirs, ours = make(vocab_size=5000)
    requests = [prompt(batch, 5 + batch, 1) for batch in (2, 2, 3, 2, 4, 5, 2, 6)]
    expected = [generate(theirs, None, *given, steps=20) for given in requests]
    # Sampling among one token draws random numbers, and has the greedy answer.
    options = {"steps": 20, "do_sample": True, "top_k": 1, "compile_config": CompileConfig()}
    counters = torch._dynamo.utils.counters
    counters.clear()

    def serve(first):
        with torch.cuda.stream(torch.cuda.Stream() if streams else None):
            for index in [*range(first, len(requests)), *range(first)]:
                assert_same(ask(ours, requests[index], **options), expected[index])

    torch.cuda.synchronize()
    together(*(lambda first=first: serve(first) for first in (0, 1, 2, 5)))
    assert counters["inductor"]["cudagraph_skips"] == 0
