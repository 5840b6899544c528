"""The undocumented names of PyTorch and transformers that the adapter uses: a test for each."""

import contextlib
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from decoding import CACHE, Compilations, generate, make, prompt
from gpuvec.transformers import _private
from transformers import DynamicCache, GenerationMixin, LlavaConfig, PreTrainedModel, StaticCache


def test_copy_all():
    targets = [torch.zeros(2), torch.zeros(3)]
    _private.copy_all(targets, [torch.ones(2), torch.full([3], 2.0)])
    assert [target.tolist() for target in targets] == [[1, 1], [2, 2, 2]]


def test_attention_of():
    assert [_private.attention_of(model.config) for model in make()] == ["sdpa", "gpuvec"]
    config = LlavaConfig(attn_implementation={"text_config": "gpuvec", "vision_config": "eager"})
    assert _private.attention_of(config) == "gpuvec"


def test_generate_holds_a_wrapped_step_from_before_the_prompt_until_it_returns(monkeypatch):
    monkeypatch.setattr(PreTrainedModel, "get_compiled_call", PreTrainedModel.get_compiled_call)
    (model, _), events = make(), []

    def wrap(wrapped, get_compiled):
        def step(**inputs):
            events.append("step")
            return model(**inputs)

        assert wrapped is model and callable(get_compiled())
        events.append("asked")
        weakref.finalize(step, events.append, "dropped")
        return step

    _private.wrap_compiled_calls("sdpa", wrap)
    model.register_forward_hook(lambda *_: events.append("pass"))
    cache = StaticCache(config=model.config, max_cache_len=9)
    gc.disable()
    try:
        generate(model, cache, *prompt(), steps=2, compile_config=Compilations().config)
    finally:
        gc.enable()
    assert events == ["asked", "pass", "step", "pass", "dropped"]


@pytest.mark.parametrize(("length", "chunk", "prompts"), [(1, None, 1), (5, None, 1), (5, 2, 3)])
def test_the_inputs_of_prompts_are_wrapped_and_those_of_steps_are_not(
    length, chunk, prompts, monkeypatch
):
    name = "prepare_inputs_for_generation"
    monkeypatch.setattr(GenerationMixin, name, getattr(GenerationMixin, name))
    (model, _), cache, wrapped = make(), DynamicCache(), []
    _private.wrap_prompt_inputs(lambda named: contextlib.nullcontext(wrapped.append(named[CACHE])))
    generate(model, cache, *prompt(2, length), steps=3, prefill_chunk_size=chunk)
    assert wrapped == prompts * [cache]


def test_a_model_with_another_attention_keeps_its_compiled_step():
    model, _ = make()
    assert model.get_compiled_call(None) is model._compiled_call


@pytest.mark.parametrize("elsewhere", [False, True])
def test_before_compiling(elsewhere):
    compilations, counts = Compilations(), []
    function = torch.compile(lambda x: x + 1, backend=compilations.compile)
    with _private.before_compiling(lambda: counts.append(compilations.count)):
        if elsewhere:
            thread = threading.Thread(target=function, args=[torch.ones(1)])
            thread.start()
            thread.join()
        function(torch.ones(1))
    function(torch.ones(1, 1))
    assert (counts, compilations.count) == ([] if elsewhere else [0], 2)


def test_let_this_thread_capture():
    from torch._inductor import cudagraph_trees

    def container():
        _private.let_this_thread_capture(0)
        return cudagraph_trees.get_container(0)

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(container).result() is thread.submit(container).result()
