"""The "gpuvec" attention beside the model's own, on the CPU or a GPU."""

import copy
import pickle
import random

import decoding  # before Triton is imported
import gpuvec.transformers
import pytest
import torch
from decoding import CACHE, Compilations, assert_same, generate, make, prompt
from gpuvec.transformers import GrowingCache, _kernels, _tokens
from support import DEVICE, MIB, on_cpu, on_gpu
from transformers import AutoModelForCausalLM, AutoTokenizer, CompileConfig, DynamicCache


@pytest.fixture(autouse=True)
def kernels(monkeypatch):
    return decoding.count_kernels(monkeypatch)


@pytest.mark.parametrize("kind", ["llama", "qwen2"])
def test_one_compilation_serves_every_length_cache_and_turn(kind, kernels):
    (theirs, ours), compilations = make(kind), Compilations()
    compiled = {"compile_config": compilations.config}
    for length, padding, sample in [(6, 2, False), (1, 0, True), (11, 0, False)]:
        mine, other = GrowingCache(config=ours.config), DynamicCache(config=theirs.config)
        given = prompt(2, length, padding)
        expected = generate(theirs, other, *given, do_sample=sample)
        assert_same(generate(ours, mine, *given, do_sample=sample, **compiled), expected)
    # A second turn, whose padding lies in the middle.
    tokens = torch.cat([expected[0], prompt(2, 3, 2)[0]], dim=1)
    given = tokens, torch.cat([torch.ones_like(expected[0]), prompt(2, 3, 2)[1]], dim=1)
    assert_same(generate(ours, mine, *given, **compiled), generate(theirs, other, *given))
    assert mine.get_seq_length() == other.get_seq_length()
    assert (compilations.count, len(kernels)) == (1, 4 * 5 * 2)


def test_chunks_of_a_prompt_are_not_compiled_and_other_batch_sizes_are_once():
    (theirs, ours), compilations = make(), Compilations()
    for batch, chunk, count in [(2, 4, 1), (2, 3, 1), (3, None, 2), (5, None, 2)]:
        given, cache = prompt(batch, 14, 5), GrowingCache(config=ours.config)
        options = {"prefill_chunk_size": chunk, "compile_config": compilations.config}
        assert_same(generate(ours, cache, *given, **options), generate(theirs, None, *given))
        assert compilations.count == count


@pytest.mark.parametrize("kind", ["llama", "qwen2"])
@pytest.mark.parametrize("way", ["beams", "assisted", "lookup", "chunks", "the cpu", "no config"])
def test_other_ways_give_the_ordinary_answer(kind, way, monkeypatch, kernels):
    theirs, ours = make(kind)
    options = {
        "beams": {"num_beams": 2},
        "assisted": {"assistant_model": make(kind, seed=1)[0]},
        "lookup": {"prompt_lookup_num_tokens": 3},
        "chunks": {"prefill_chunk_size": 5},
    }.get(way, {})
    if way == "the cpu":
        monkeypatch.setenv("TRITON_INTERPRET", "0")
        theirs, ours = theirs.cpu(), ours.cpu()
    tokens = prompt(1)[0].repeat(1, 2).to(ours.device)
    expected = generate(theirs, DynamicCache(config=theirs.config), tokens, steps=9, **options)
    cache = GrowingCache(config=None if way == "no config" else ours.config)
    assert_same(generate(ours, cache, tokens, steps=9, **options), expected)
    assert not (kernels and way in ("the cpu", "no config"))


def test_what_it_cannot_serve_is_refused_by_name():
    for kind, options, name in [
        ("gemma2", {}, "gemma2"),
        ("llama", {"attention_dropout": 0.5}, "dropout"),
    ]:
        model = make(kind, **options)[1].train()
        with pytest.raises(ValueError, match=f"does not serve.*{name}"):
            generate(model, GrowingCache(config=model.config), *prompt())


@pytest.mark.parametrize(("name", "value"), [("num_hidden_layers", 1), ("attention_chunk_size", 3)])
def test_a_cache_that_was_made_for_another_config_is_refused(name, value):
    _, ours = make()
    cache = GrowingCache(config=ours.config)
    setattr(ours.config, name, value)
    with pytest.raises(ValueError, match="another config"):
        generate(ours, cache, *prompt())


def test_passes_by_hand_and_with_gradients(kernels):
    results = []
    for model in make():
        cache = GrowingCache(config=model.config)
        with torch.no_grad():
            model(prompt()[0], **{CACHE: cache})
            step = model(prompt(2, 1)[0], **{CACHE: cache}).logits
            with pytest.raises(RuntimeError):
                model(prompt(3, 1)[0], **{CACHE: cache})
        model(prompt(2, 1)[0], **{CACHE: cache}).logits.square().mean().backward()
        results.append((step, [parameter.grad for parameter in model.parameters()]))
    assert_same(*results)
    assert len(kernels) == 2


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda cache: pickle.loads(pickle.dumps(cache))])
def test_a_copy_with_a_sliding_window_goes_on(clone, kernels):
    theirs, ours = make("qwen2")
    cache = GrowingCache(config=ours.config)
    tokens, _ = generate(ours, cache, *prompt(), steps=12)
    assert cache.layers[1].keys.shape[2] <= 2 * 3 < cache.get_seq_length(1)
    maker, arguments, state = cache.layers[1].__reduce__()
    assert (maker.__name__, arguments, state[0], len(state)) == ("_SlidingLayer", (3,), 1, 4)
    with pytest.raises(ValueError, match="left the window"):
        cache.layers[1].crop(-6)
    kernels.clear()
    assert_same(generate(ours, clone(cache), tokens), generate(theirs, None, tokens))
    assert kernels


@pytest.mark.parametrize("kind", ["llama", "gemma3_text"])
def test_each_tensor_moves_once_when_its_addresses_run_out(kind, monkeypatch):
    monkeypatch.setattr(_tokens, "ADDRESSES", 1)
    monkeypatch.setattr(_tokens, "HEADROOM", 2)
    made = []  # which keeps a dropped array's address from being used again

    class Kept(_tokens.Tokens):
        def __init__(self, *given):
            super().__init__(*given)
            made.append(self)

    monkeypatch.setattr(_tokens, "Tokens", Kept)
    theirs, ours = make(kind)
    cache, given = GrowingCache(config=ours.config), prompt(2, 2)
    assert_same(generate(ours, cache, *given), generate(theirs, None, *given))
    assert len(made) == 2 * 4


class Conversation:
    """Random changes to a cache. Each pass must give what the whole text gives with no cache."""

    def __init__(self, kind, seed):
        self.theirs, self.ours = make(kind)
        self.cache, self.random = GrowingCache(config=self.ours.config), random.Random(seed)
        self.tokens = torch.zeros(2, 0, dtype=torch.long, device=DEVICE)

    def run(self, model, tokens, count, cache=None):
        mask = (tokens != 0).long()
        places = (mask.cumsum(1) - 1).clamp(min=0)[:, -count:]
        options = {"attention_mask": mask, "position_ids": places, CACHE: cache}
        return model(tokens[:, -count:], use_cache=cache is not None, **options).logits[:, -1]

    def more(self, count):
        new = [[self.random.randrange(4) * 9 for _ in range(count - 1)] + [7] for _ in self.tokens]
        return torch.cat([self.tokens, torch.tensor(new, device=DEVICE)], dim=1)

    def turn(self, count=None):
        count = count or self.random.randint(2, 7)
        self.tokens = self.more(count)
        expected = self.run(self.theirs, self.tokens, self.tokens.shape[1])
        assert_same(self.run(self.ours, self.tokens, count, self.cache), expected)

    def steps(self):
        for _ in range(self.random.randint(1, 4)):
            self.turn(1)

    def take_back(self):
        self.turn(3)
        self.cache.crop(-2)
        self.tokens = self.tokens[:, :-2]

    def fail_midway(self):
        def run_out(*_):
            raise torch.OutOfMemoryError

        count, first = self.random.choice([1, 5]), self.ours.model.layers[0]
        with first.register_forward_hook(run_out), pytest.raises(torch.OutOfMemoryError):
            self.run(self.ours, self.more(count), count, self.cache)

    def choose_sequences(self):
        self.turn()
        chosen = self.random.choices(range(len(self.tokens)), k=self.random.randint(1, 3))
        self.cache.batch_select_indices(torch.tensor(chosen, device=DEVICE))
        self.tokens = self.tokens[chosen]

    def copy(self):
        self.cache = pickle.loads(pickle.dumps(self.cache))

    def reset(self):
        self.cache.reset()
        self.tokens = self.tokens[:, :0]

    CHANGES = (turn, steps, steps, take_back, fail_midway, choose_sequences, copy, reset)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", decoding.KINDS)
@torch.no_grad()
def test_random_conversations(kind, seed, monkeypatch, kernels):
    if seed % 2:
        monkeypatch.setattr(_tokens, "ADDRESSES", 1)
        monkeypatch.setattr(_tokens, "HEADROOM", 2)
    conversation = Conversation(kind, f"{kind} {seed}")
    for change in conversation.random.choices(Conversation.CHANGES, k=30):
        change(conversation)
        assert conversation.cache.get_seq_length() == conversation.tokens.shape[1]
    assert kernels


@pytest.mark.parametrize(("attention", "earlier"), [("gpuvec", 0), ("gpuvec", 5), ("sdpa", 5)])
@pytest.mark.parametrize("failing", range(4))
def test_a_turn_that_finds_no_memory_can_be_repeated(attention, earlier, failing, monkeypatch):
    theirs, ours = make(head_dim=256, num_key_value_heads=4)  # 32 tokens fill 2 MiB
    ours.set_attn_implementation(attention)
    cache, tokens, reserve = (
        GrowingCache(config=ours.config),
        prompt(16, 34)[0],
        gpuvec.Array.reserve,
    )
    if earlier:
        generate(ours, cache, tokens[:, :earlier], steps=1)
    calls = iter(range(99))

    def run_out(array, rows):
        if next(calls) == failing:
            raise gpuvec.OutOfMemoryError
        reserve(array, rows)

    monkeypatch.setattr(gpuvec.Array, "reserve", run_out)
    with pytest.raises(gpuvec.OutOfMemoryError):
        generate(ours, cache, tokens, steps=2)
    if earlier:
        assert [layer.get_seq_length() for layer in cache.layers] == [earlier, earlier]
    assert cache.get_seq_length() == earlier
    assert_same(generate(ours, cache, tokens, steps=2), generate(theirs, None, tokens, steps=2))


def test_a_turn_that_failed_behind_the_last_layer_is_not_fed_twice():
    def run_out(*_):
        raise torch.OutOfMemoryError

    theirs, ours = make()
    cache = GrowingCache(config=ours.config)
    with ours.lm_head.register_forward_hook(run_out), pytest.raises(torch.OutOfMemoryError):
        generate(ours, cache, *prompt())
    with pytest.raises(ValueError, match=r"crop\(-1\)"):
        generate(ours, cache, *prompt())
    cache.crop(-1)
    assert_same(generate(ours, cache, *prompt()), generate(theirs, None, *prompt()))


@pytest.mark.parametrize(("layer", "compiled"), [(0, False), (1, False), (1, True)])
def test_a_token_that_the_kernel_failed_to_store_is_not_counted(layer, compiled, monkeypatch):
    theirs, ours = make()
    expected, cache = generate(theirs, None, *prompt()), GrowingCache(config=ours.config)
    options = {"compile_config": Compilations().config} if compiled else {}
    calls, attend = iter(range(99)), _kernels.attend

    def run_out(*given):
        if next(calls) == layer:
            raise torch.OutOfMemoryError
        return attend(*given)

    monkeypatch.setattr(_kernels, "attend", run_out)
    with pytest.raises(torch.OutOfMemoryError):
        generate(ours, cache, *prompt(), **options)
    assert cache.get_seq_length() == 6
    assert_same(generate(ours, cache, expected[0][:, :7], steps=5), (expected[0], expected[1][1:]))


def test_a_step_that_fails_leaves_the_cache_whole(monkeypatch):
    monkeypatch.setattr(_tokens, "_PIECE", 1)  # so that each step needs memory
    theirs, ours = make()
    expected = generate(theirs, None, *prompt(), steps=8)
    cache, make_room = GrowingCache(config=ours.config), _tokens.Tokens.make_room

    def run_out(tokens, length, *more):
        if length == 9 and tokens is cache.layers[1].contents.values.tokens:
            raise gpuvec.OutOfMemoryError
        make_room(tokens, length, *more)

    with monkeypatch.context() as patch, pytest.raises(gpuvec.OutOfMemoryError):
        patch.setattr(_tokens.Tokens, "make_room", run_out)
        generate(ours, cache, *prompt())
    assert [layer.get_seq_length() for layer in cache.layers] == [8, 8]
    found = generate(ours, cache, expected[0][:, :9], steps=5)
    assert_same(found, (expected[0], expected[1][3:]))


def test_the_kernel_itself_takes_the_steps(monkeypatch):
    monkeypatch.undo()
    kernels = decoding.count_kernels(monkeypatch, interpreted=True)
    (theirs, ours), given = make("qwen2"), prompt(2, 6, 4)
    found = generate(ours, GrowingCache(config=ours.config), *given, steps=3)
    assert_same(found, generate(theirs, None, *given, steps=3))
    assert len(kernels) == 4


@on_gpu
def test_captured_steps_serve_new_caches():
    torch.compiler.reset()
    theirs, ours = make("qwen2", head_dim=256, num_key_value_heads=4)
    compiled = {"compile_config": CompileConfig(fullgraph=True)}
    counters = torch._dynamo.utils.counters
    counters.clear()
    for length, padding in [(6, 2), (40, 0), (9, 5)]:
        given, cache = prompt(32, length, padding), GrowingCache(config=ours.config)
        expected = generate(theirs, None, *given, steps=30)
        assert_same(generate(ours, cache, *given, steps=30, **compiled), expected)
    assert (counters["stats"]["unique_graphs"], counters["inductor"]["cudagraph_skips"]) == (1, 0)


@on_gpu
def test_a_full_card_in_the_midst_of_generation_loses_nothing():
    theirs, ours = make(head_dim=256, num_key_value_heads=4)  # 128 KiB a token
    given = prompt(32, 9, 5)
    expected = generate(theirs, None, *given, steps=30)
    cache, ballast = GrowingCache(config=ours.config), gpuvec.Array("u1", device=DEVICE)

    def fill_the_card(tokens, scores):
        if tokens.shape[1] == 12:
            torch.cuda.empty_cache()
            gpuvec.empty_cache()
            ballast.reserve(torch.cuda.mem_get_info()[0] - 64 * MIB)
            with pytest.raises(gpuvec.OutOfMemoryError):
                while True:
                    ballast.reserve(ballast.capacity + 2 * MIB)
        return scores

    with pytest.raises((gpuvec.OutOfMemoryError, torch.OutOfMemoryError)):
        generate(ours, cache, *given, steps=30, logits_processor=[fill_the_card])
    ballast.close()
    done = cache.get_seq_length() + 1
    mask = torch.cat([given[1], torch.ones_like(expected[0][:, 9:done])], dim=1)
    found = generate(ours, cache, expected[0][:, :done], mask, steps=39 - done)
    assert_same(found, (expected[0], expected[1][done - 9 :]))


@on_cpu
def test_real_weights_give_the_same_tokens(kernels):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        tokenizer = AutoTokenizer.from_pretrained(name)
    except OSError:
        pytest.skip(f"{name} cannot be downloaded")
    tokens = tokenizer("The capital of France is", return_tensors="pt").input_ids
    expected = generate(model, DynamicCache(), tokens, steps=8)
    model.set_attn_implementation("gpuvec")
    assert_same(generate(model, GrowingCache(config=model.config), tokens, steps=8), expected)
    assert "Paris" in tokenizer.decode(expected[0][0]) and kernels
