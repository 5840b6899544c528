"""GrowingCache beside DynamicCache, with small random models, on the CPU or a GPU."""

import copy
import io
import itertools
import pickle
import resource
from pathlib import Path

import gpuvec.transformers
import pytest
import torch
from gpuvec.transformers import GrowingCache
from support import DEVICE, interrupted_at, on_cpu, on_gpu
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    DynamicCache,
    EncoderDecoderCache,
)

SIZES = {"vocab_size": 200, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
GROUPED = {"intermediate_size": 128, "num_key_value_heads": 2, "head_dim": 16}
KINDS = {
    "llama": GROUPED,
    "gpt2": {},
    "qwen2": {**GROUPED, "use_sliding_window": True, "sliding_window": 8, "max_window_layers": 1},
}


def make(kind="llama", seed=0):
    torch.manual_seed(seed)
    ends = {"bos_token_id": None, "eos_token_id": None, "pad_token_id": 0}
    config = AutoConfig.for_model(kind, initializer_range=0.2, **SIZES, **KINDS[kind], **ends)
    return AutoModelForCausalLM.from_config(config).to(DEVICE).eval()


@pytest.fixture(scope="module")
def model():
    return make()


def prompt(batch=2, length=6):
    return torch.arange(1, 1 + batch * length, device=DEVICE).view(batch, length)


def generate(model, cache, tokens, **options):
    torch.manual_seed(1)
    return model.generate(tokens, past_key_values=cache, max_new_tokens=16, **options)


def filled(model, kind, **options):
    cache = kind(**options)
    with torch.no_grad():
        model(prompt(), past_key_values=cache)
    return cache


def same(ours, theirs):
    assert ours.get_seq_length() == theirs.get_seq_length()
    for mine, other in zip(ours, theirs, strict=True):
        torch.testing.assert_close(mine[:2], other[:2])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("way", ["greedy", "sampled", "beam", "assisted", "lookup"])
def test_the_tokens_are_dynamic_caches(kind, way):
    model = make(kind)
    options = {
        "greedy": {},
        "sampled": {"do_sample": True, "num_return_sequences": 2},
        "beam": {"num_beams": 3},
        "assisted": {"assistant_model": make(kind, seed=1)},
        "lookup": {"prompt_lookup_num_tokens": 3},
    }[way]
    tokens = prompt(1).repeat(1, 2) if way in ("assisted", "lookup") else prompt()
    theirs = DynamicCache(config=model.config)
    expected = generate(model, theirs, tokens, **options)
    for ours in [GrowingCache(config=model.config), GrowingCache()]:
        assert torch.equal(generate(model, ours, tokens, **options), expected)
        assert ours.get_seq_length() == theirs.get_seq_length()
        assert ours.bytes_held > 0


@pytest.mark.parametrize("beams", [1, 3])
def test_it_serves_an_encoder_and_decoder(beams):
    torch.manual_seed(0)
    ends = {"decoder_start_token_id": 0, "eos_token_id": None}
    config = AutoConfig.for_model("t5", d_kv=16, d_ff=128, initializer_factor=3.0, **SIZES, **ends)
    model = AutoModelForSeq2SeqLM.from_config(config).to(DEVICE).eval()
    ours, theirs = (EncoderDecoderCache(kind(), kind()) for kind in (GrowingCache, DynamicCache))
    expected = generate(model, theirs, prompt(), num_beams=beams)
    assert len(expected.unique()) > 4
    assert torch.equal(generate(model, ours, prompt(), num_beams=beams), expected)
    same(ours.self_attention_cache, theirs.self_attention_cache)
    same(ours.cross_attention_cache, theirs.cross_attention_cache)


def test_nothing_is_copied_as_it_grows(model):
    cache = filled(model, GrowingCache)
    early = cache.layers[0].keys
    with torch.inference_mode():
        generate(model, cache, prompt(2, 7))
    cache.crop(-3)
    cache.reorder_cache(torch.tensor([1, 0]))
    assert cache.layers[0].keys.data_ptr() == early.data_ptr()
    assert cache.get_seq_length() == 19


@pytest.mark.parametrize(
    ("method", "argument"),
    [
        ("crop", -2),
        ("crop", -6),
        ("crop", 0),
        ("reorder_cache", torch.tensor([1, 1])),
        ("batch_repeat_interleave", 3),
        ("batch_select_indices", torch.tensor([1])),
    ],
)
def test_changes_match_and_it_grows_on(model, method, argument):
    ours, theirs = filled(model, GrowingCache), filled(model, DynamicCache)
    for cache in (ours, theirs):
        getattr(cache, method)(argument)
    same(ours, theirs)
    for cache in (ours, theirs):
        with torch.no_grad():
            model(prompt(len(cache.layers[0].keys), 1), past_key_values=cache)
    same(ours, theirs)


def saved(cache):
    file = io.BytesIO()
    torch.save(cache, file)
    assert file.tell() < 100_000
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("how", [copy.deepcopy, saved, GrowingCache])
def test_a_copy_is_its_own(model, how):
    ours, theirs = filled(model, GrowingCache), filled(model, DynamicCache)
    other = how(ours)
    ours.reset()
    assert ours.get_seq_length() == 0
    generate(model, ours, prompt(3, 9))
    same(other, theirs)
    assert torch.equal(generate(model, other, prompt(2, 8)), generate(model, theirs, prompt(2, 8)))


def test_the_pickle_has_a_format(model):
    maker, arguments, state = filled(model, GrowingCache).layers[0].__reduce__()
    assert (maker.__module__, maker.__name__) == ("gpuvec.transformers", "_Layer")
    assert (arguments, state[0], len(state)) == ((None,), 1, 3)
    with pytest.raises(pickle.UnpicklingError, match="format 2"):
        maker().__setstate__((2,))


def test_a_layers_tensor_can_be_copied_whole(model):
    keys = filled(model, GrowingCache, max_tokens=1 << 24).layers[0].keys
    assert torch.equal(copy.deepcopy(keys), keys)


def test_it_outlives_inference_mode(model):
    expected, cache = generate(model, DynamicCache(), prompt()), GrowingCache()
    with torch.inference_mode():
        model(expected[:, :6], past_key_values=cache)
        model(expected[:, 6:7], past_key_values=cache)
    assert torch.equal(generate(model, cache, expected[:, :8])[:, :22], expected)


def test_a_step_after_inference_mode_can_be_differentiated():
    cache, token = GrowingCache(), torch.ones(1, 2, 1, 16, device=DEVICE)
    with torch.inference_mode():
        for _ in range(3):
            cache.update(token, token, 0)
    weight = torch.ones((), device=DEVICE, requires_grad=True)
    keys, _ = cache.update(token, token, 0)
    (keys * weight).sum().backward()
    assert weight.grad == 4 * token.numel()


def test_gradients_flow_through_it():
    gradients = []
    for cache in [GrowingCache(), DynamicCache()]:
        model = make()
        model(prompt(), past_key_values=cache)
        model(prompt(2, 1), past_key_values=cache).logits.square().sum().backward()
        gradients.append([parameter.grad for parameter in model.parameters()])
    torch.testing.assert_close(*gradients)


def test_it_moves_when_its_addresses_run_out(model, monkeypatch):
    monkeypatch.setattr(gpuvec.transformers._tokens, "ADDRESSES", 1)
    monkeypatch.setattr(gpuvec.transformers._tokens, "HEADROOM", 2)
    expected = generate(model, DynamicCache(), prompt())
    assert torch.equal(generate(model, GrowingCache(), prompt()), expected)


@on_cpu
@pytest.mark.parametrize("asked_first", [False, True])
def test_a_deep_model_fits_in_128_gib_of_addresses(asked_first):
    """And leaves most to others, unless they were plenty when it asked, and ran out later."""
    ask, token = gpuvec.transformers._tokens._has_plenty_of_addresses, torch.randn(1, 2, 1, 8)
    ask.cache_clear()
    assert not asked_first or ask(token.device)
    taken = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    before, cache = resource.getrlimit(resource.RLIMIT_AS), GrowingCache()
    resource.setrlimit(resource.RLIMIT_AS, (taken + (127 << 30), before[1]))
    try:
        for layer in range(32):
            cache.update(token, -token, layer)
        if not asked_first:
            gpuvec.Array("u1", device="cpu", max_rows=120 << 30)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)
        ask.cache_clear()
    assert all(torch.equal(layer.values, -token) for layer in cache.layers)


def test_a_prompt_leaves_a_little_room_and_later_tokens_make_more():
    ours, theirs = GrowingCache(), DynamicCache()
    tokens = torch.randn(8, 8, 200, 256, device=DEVICE)  # 64 KiB each
    held = []
    for part in [tokens[:, :, :128], *tokens[:, :, 128:].split(1, dim=2)]:
        with torch.inference_mode():
            assert all(map(torch.equal, ours.update(part, -part, 0), theirs.update(part, -part, 0)))
        held.append(ours.bytes_held)
    assert held[0] == held[2] <= 20 << 20 < held[-1]


def test_max_tokens_is_a_limit(model):
    cache = filled(model, GrowingCache, max_tokens=7)
    for call in [lambda: model(prompt(2, 2), past_key_values=cache), lambda: cache.extend(2)]:
        with pytest.raises(ValueError, match="max_tokens"):
            call()
    same(cache, filled(model, DynamicCache))
    with pytest.raises(ValueError, match="max_tokens"):
        filled(model, GrowingCache).extend(1)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_single_tokens_may_have_any_layout(dtype):
    ours, theirs = GrowingCache(), DynamicCache()
    for step in range(40):
        fused = torch.randn(3, 1, 2, 13, device=DEVICE).to(dtype).transpose(1, 2)
        key, value = fused.split([8, 5], dim=3)
        if step % 3 == 1:  # contiguous, at an odd address
            key = torch.cat([key.new_zeros(1), key.flatten()])[1:].view(key.shape)
        if step % 5 == 4:
            value = value[:1].expand_as(value)
        assert all(map(torch.equal, ours.update(key, value, 0), theirs.update(key, value, 0)))


def decoding(kind, token, **options):
    """A cache that has had a few single tokens, and so expects more of their kind."""
    cache = kind(**options)
    for step in range(3):
        cache.update(token + step, token - step, 0)
    return cache


class Subclass(torch.Tensor):
    pass


CHANGES = {
    "another type of the same size": lambda token: token.to(torch.bfloat16),
    "a wider type": lambda token: token.double(),
    "two tokens": lambda token: token.repeat(1, 1, 2, 1),
    "a subclass": lambda token: token.as_subclass(Subclass),
    "a gradient": lambda token: token.clone().requires_grad_(),
}


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("change", CHANGES)
def test_the_kind_of_token_may_change(change, mode):
    token = torch.randn(2, 2, 1, 8, device=DEVICE).half()
    odd = CHANGES[change](token)
    with mode():
        ours, theirs = decoding(GrowingCache, token), decoding(DynamicCache, token)
        for step in [odd, token, token]:
            for mine, other in zip(ours.update(step, -step, 0), theirs.update(step, -step, 0)):
                assert (mine.dtype, mine.requires_grad) == (other.dtype, other.requires_grad)
                assert torch.equal(mine, other)


MISFITS = {
    "batch": lambda token: token[:1],
    "heads": lambda token: token.repeat(1, 2, 1, 1),
    "width": lambda token: token[..., :4],
    "the same bytes in another shape": lambda token: token.view(1, 4, 1, 8),
    "axes": lambda token: token[0],
    "device": lambda token: token.to("meta" if DEVICE == "cpu" else "cpu"),
}


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("misfit", MISFITS)
def test_a_token_that_does_not_fit_is_refused_and_loses_nothing(misfit, side):
    token = torch.randn(2, 2, 1, 8, device=DEVICE)
    ours, theirs = decoding(GrowingCache, token), decoding(DynamicCache, token)
    pair = [token, token]
    pair[side] = MISFITS[misfit](token)
    with pytest.raises((RuntimeError, ValueError)):
        ours.update(*pair, 0)
    assert all(map(torch.equal, ours.update(token, -token, 0), theirs.update(token, -token, 0)))


def test_a_lazy_conjugate_is_stored_by_value():
    cache, token = GrowingCache(), torch.full((1, 2, 1, 4), 1j, device=DEVICE)
    for _ in range(3):
        keys, values = cache.update(token.conj(), token, 0)
    assert keys.shape[2] == 3
    assert torch.equal(keys, -values)


@on_gpu
def test_single_tokens_follow_the_current_stream():
    cache, stream = GrowingCache(), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        token = torch.zeros(1, 2, 1, 16, device=DEVICE)
        cache.update(token, token, 0)
        torch.cuda._sleep(50_000_000)
        for _ in range(3):
            keys, values = cache.update(token.add_(1), -token, 0)
        assert keys[0, 0, :, 0].tolist() == [0, 1, 2, 3]
        assert torch.equal(values, -keys)


def test_writing_at_a_position(model):
    cache = filled(model, GrowingCache, max_tokens=1 << 20)
    states = torch.randn(2, 2, 1, 16, device=DEVICE)
    cache.extend(1)
    with cache.writing_at(torch.tensor([6], device=DEVICE)):
        keys, _ = cache.update(states, -states, 0)
    assert (keys.shape[2], cache.get_seq_length()) == (1 << 20, 7)
    assert torch.equal(cache.layers[0].values[:, :, 6:], -states)


def test_writing_at_a_position_adds_no_token_while_decoding():
    token = torch.randn(1, 2, 1, 16, device=DEVICE)
    cache = decoding(GrowingCache, token, max_tokens=100)
    with cache.writing_at(torch.tensor([1], device=DEVICE)):
        cache.update(-token, -token, 0)
    assert cache.get_seq_length() == 3
    assert torch.equal(cache.layers[0].keys[:, :, 1:2], -token)


def test_a_lazy_sign_is_stored_by_value():
    token = torch.full((1, 2, 1, 4), 2.0, device=DEVICE)
    keys, _ = decoding(GrowingCache, token).update(torch._neg_view(token), token, 0)
    assert keys[0, 0, :, 0].tolist() == [2, 3, 4, -2]


def test_a_parameter_that_is_put_into_a_layer_gets_its_gradient_and_is_followed():
    found = []
    for kind in (GrowingCache, DynamicCache):
        cache, x = kind(), torch.ones(1, 1, 2, 2, device=DEVICE)
        key = torch.nn.Parameter(x.clone())
        with torch.no_grad():
            cache.update(x, x, 0)
            cache.layers[0].keys = key
            key *= 3
        cache.update(x.clone().requires_grad_(), x, 0)[0].square().sum().backward()
        with torch.no_grad():
            found.append((key.grad, cache.update(x, x, 0)))
    torch.testing.assert_close(*found)


def test_after_a_reset_it_is_as_new(model):
    cache = GrowingCache(config=model.config)
    first = generate(model, cache, prompt())
    address = cache.layers[0].keys.data_ptr()
    cache.reset()
    assert (cache.is_initialized, cache.layers[0].keys) == (False, None)
    assert torch.equal(generate(model, cache, prompt()), first)
    assert cache.layers[0].keys.data_ptr() == address


CACHE_STEPS = {
    "update": lambda cache, token: cache.update(token, -token, 0),
    "extend": lambda cache, token: cache.extend(1),
    "reset": lambda cache, token: cache.reset(),
}


@pytest.mark.parametrize("step", CACHE_STEPS)
def test_ctrl_c_at_every_line_leaves_keys_and_values_together(step):
    token = torch.randn(1, 2, 1, 8, device=DEVICE)
    expected = decoding(DynamicCache, token).layers[0]
    for nth in itertools.count():
        cache = decoding(GrowingCache, token, max_tokens=100)
        interrupted = interrupted_at(nth, CACHE_STEPS[step], cache, token)
        length = cache.get_seq_length()
        keys, values = cache.update(token, token, 0)
        assert keys.shape[2] == values.shape[2] == length + 1
        assert length == 0 or torch.equal(values[:, :, :3], expected.values)
        if not interrupted:
            break
