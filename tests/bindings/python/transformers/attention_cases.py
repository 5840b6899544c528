"""The "gpuvec" attention beside the model's own, on the CPU or a GPU."""

import copy
import pickle

import decoding  # before Triton is imported
import gpuvec.transformers
import pytest
import torch
from decoding import CACHE, Compilations, assert_same, generate
from gpuvec.transformers import GrowingCache, _kernels
from support import DEVICE, MIB, on_cpu, on_gpu
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    CompileConfig,
    DynamicCache,
)

SIZES = {"vocab_size": 200, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
KINDS = {
    "llama": {},
    "mistral": {"sliding_window": 4},
    "qwen2": {"use_sliding_window": True, "sliding_window": 3, "max_window_layers": 1},
    "qwen3": {},
}


def make(kind="llama", seed=0, **options):
    """A model with its own attention, and the same with ours."""
    torch.manual_seed(seed)
    ends = {"bos_token_id": None, "eos_token_id": None, "pad_token_id": 0}
    settings = SIZES | HEADS | ends | KINDS.get(kind, {}) | options
    config = AutoConfig.for_model(kind, initializer_range=0.2, **settings)
    theirs = AutoModelForCausalLM.from_config(config).to(DEVICE).eval()
    ours = copy.deepcopy(theirs)
    ours.set_attn_implementation("gpuvec")
    return theirs, ours


def prompt(batch=2, length=6, padding=0):
    """The tokens and their mask. The first sequence starts with that much padding."""
    tokens = torch.arange(batch * length, device=DEVICE).view(batch, length) % 199 + 1
    tokens[0, :padding] = 0
    return tokens, (tokens != 0).long()


@pytest.fixture
def kernels(monkeypatch):
    return decoding.count_kernels(monkeypatch)


# Triton's interpreter cannot multiply bfloat16.
DTYPES = [torch.float32, torch.float16, *([] if DEVICE == "cpu" else [torch.bfloat16])]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("group", "width", "first", "last"),
    [(1, 64, 0, 1), (4, 128, 0, 200), (20, 80, 37, 150), (2, 256, 0, 64)],
)
def test_the_kernel_is_plain_attention(dtype, group, width, first, last):
    if DEVICE != "cpu":
        first, last = 31 * first, last**2 // 8 + 1 + 31 * first
    keys, values = torch.randn(2, last + 2, 2, 2, width, device=DEVICE).to(dtype)
    query = torch.randn(2, 2 * group, 1, width, device=DEVICE).to(dtype)
    flags = torch.rand(2, last + 1, device=DEVICE) < 0.7
    flags[:, last] = True
    stored = [tensor.clone() for tensor in (keys, values)]
    for tensor in stored:
        tensor[last:] = float("nan")
    row = [*(tensor.data_ptr() for tensor in stored), first, last, flags.data_ptr(), last + 1]
    new = [tensor[last, :, :, None] for tensor in (keys, values)]
    found = _kernels.attend(query, *new, torch.tensor(row, device=DEVICE), 0.1)

    seen = [tensor[first : last + 1].permute(1, 2, 0, 3).double() for tensor in (keys, values)]
    expected = torch.nn.functional.scaled_dot_product_attention(
        query.double(), *seen, flags[:, None, None, first:], scale=0.1, enable_gqa=True
    )
    error = 10 * torch.finfo(dtype).eps
    torch.testing.assert_close(found.double(), expected.transpose(1, 2), atol=error, rtol=error)
    for tensor, whole in zip(stored, (keys, values)):
        assert torch.equal(tensor[: last + 1], whole[: last + 1])
        assert tensor[last + 1].isnan().all()


@pytest.mark.parametrize("kind", KINDS)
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
        monkeypatch.delenv("TRITON_INTERPRET", raising=False)
        theirs, ours = theirs.cpu(), ours.cpu()
    tokens = prompt(1)[0].repeat(1, 2).to(ours.device)
    expected = generate(theirs, DynamicCache(config=theirs.config), tokens, steps=9, **options)
    if way == "chunks":
        options["compile_config"] = Compilations(fullgraph=False).config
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


def test_it_moves_when_its_addresses_run_out(monkeypatch):
    monkeypatch.setattr(gpuvec.transformers._tokens, "ADDRESSES", 1)
    monkeypatch.setattr(gpuvec.transformers._tokens, "HEADROOM", 1)
    theirs, ours = make()
    cache = GrowingCache(config=ours.config)
    assert_same(generate(ours, cache, *prompt()), generate(theirs, None, *prompt()))


def test_a_step_that_fails_leaves_the_cache_whole(monkeypatch):
    theirs, ours = make()
    expected = generate(theirs, None, *prompt(), steps=8)
    cache, make_room = (
        GrowingCache(config=ours.config),
        gpuvec.transformers._tokens.Tokens.make_room,
    )

    def run_out(tokens, length, *more):
        if length == 9 and tokens is cache.layers[1].contents.values.tokens:
            raise gpuvec.OutOfMemoryError
        make_room(tokens, length, *more)

    with monkeypatch.context() as patch, pytest.raises(gpuvec.OutOfMemoryError):
        patch.setattr(gpuvec.transformers._tokens.Tokens, "make_room", run_out)
        generate(ours, cache, *prompt())
    assert [layer.get_seq_length() for layer in cache.layers] == [8, 8]
    found = generate(ours, cache, expected[0][:, :9], steps=5)
    assert_same(found, (expected[0], expected[1][3:]))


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

    with pytest.raises(gpuvec.OutOfMemoryError):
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
