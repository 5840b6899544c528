"""Every causal architecture of transformers, made tiny: the "gpuvec" attention is right or refuses."""

import contextlib
import warnings

import decoding
import pytest
import tiny
import torch
from decoding import Compilations, assert_same, generate
from gpuvec.transformers import MODEL_TYPES, GrowingCache
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES as CAUSAL

TOKENS = torch.tensor([[0, 0, 5, 6, 7, 8], [9, 10, 11, 12, 13, 14]])
MASK = (TOKENS != 0).long()
BOTH = ["sliding_attention", "full_attention"]
# Each is given to every served type, whether or not its class knows the setting.
MASK_SETTINGS = {
    "a window": {"sliding_window": 3, "use_sliding_window": True, "max_window_layers": 1},
    "types of layer": {"sliding_window": 3, "use_sliding_window": True, "layer_types": BOTH},
    "chunks": {"attention_chunk_size": 3},
    "not causal": {"is_causal": False},
    "bidirectional": {"use_bidirectional_attention": True},
}
# Gemma 4's config takes other values, and refuses chunks beside its window.
OWN_SETTINGS = {
    "gemma4_text": {
        "bidirectional": {"use_bidirectional_attention": "all"},
        "chunks": {},
    }
}


def served(kind, layers=2, **changes):
    """A decoder that transformers has only beside a vision tower comes with that."""
    if kind in CAUSAL:
        return tiny.model_of(tiny.config_of(kind, layers, **changes), AutoModelForCausalLM)
    config = tiny.config_of(kind.removesuffix("_text"), layers, text_config=changes)
    return tiny.model_of(config, AutoModelForImageTextToText)


@pytest.mark.parametrize("kind", sorted(MODEL_TYPES))
def test_a_served_model_compiles_once_and_is_right(kind, monkeypatch):
    model, kernels = served(kind), decoding.count_kernels(monkeypatch)
    model.set_attn_implementation("eager")
    cases = [(TOKENS, MASK, 4), (TOKENS[:, 3:], None, 2)]
    expected = [generate(model, None, *case) for case in cases]
    model.set_attn_implementation("gpuvec")
    compilations = Compilations()
    for case, right in zip(cases, expected):
        cache = GrowingCache(config=model.config)
        assert_same(generate(model, cache, *case, compile_config=compilations.config), right)
    assert (compilations.count, len(kernels)) == (1, 4 * 2)


@pytest.mark.parametrize("kind", sorted(MODEL_TYPES))
def test_a_setting_that_changes_the_masks_is_followed(kind, monkeypatch):
    kernels, compared = decoding.count_kernels(monkeypatch), 0
    for name, settings in (MASK_SETTINGS | OWN_SETTINGS.get(kind, {})).items():
        model = served(kind, **settings)
        # Without padding, a prompt may get no mask at all.
        cases = [(TOKENS, MASK, 3), (TOKENS[1:], None, 1)]
        try:
            expected = [generate(model, None, *case) for case in cases]
        except Exception:  # noqa: BLE001, S112
            continue  # transformers itself fails with this setting
        model.set_attn_implementation("gpuvec")
        kernels.clear()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            found = [generate(model, GrowingCache(config=model.config), *case) for case in cases]
        assert_same({name: found}, {name: expected})
        warned = any("not compiled" in str(warning.message) for warning in caught)
        assert len(kernels) == (0 if warned else 2 * 2), name
        compared += 1
    assert compared >= 3


@pytest.mark.parametrize("way", [{}, {"prompt_lookup_num_tokens": 3}], ids=["greedy", "lookup"])
def test_layers_may_share_their_keys(way, monkeypatch):
    kernels = decoding.count_kernels(monkeypatch)
    model = served("gemma4_text", 4, layer_types=2 * BOTH, num_kv_shared_layers=2)
    tokens = TOKENS[1:, :2].repeat(1, 3) if way else TOKENS
    expected = generate(model, None, tokens, (tokens != 0).long(), 6)
    model.set_attn_implementation("gpuvec")
    options = way or {"compile_config": Compilations().config}
    cache = GrowingCache(config=model.config)
    assert_same(generate(model, cache, tokens, (tokens != 0).long(), 6, **options), expected)
    assert way or len(kernels) == 5 * 4


@pytest.mark.parametrize("kind", sorted(set(CAUSAL) - MODEL_TYPES))
def test_any_other_is_refused_by_name_or_right(kind, monkeypatch):
    decoding.count_kernels(monkeypatch)
    try:
        config = tiny.config_of(kind, 4)
        assert tiny.is_small(config), "it is still large"
        model = tiny.model_of(config)
    except Exception as failure:  # noqa: BLE001
        pytest.skip(f"it cannot be made tiny: {failure!r:.80}")

    def set_afterwards():
        model.set_attn_implementation("gpuvec")
        return model

    answers = []
    for with_ours in [lambda: tiny.model_of(config, attn_implementation="gpuvec"), set_afterwards]:
        # A model that knows its attentions by name fails on ours in a way of its own.
        with contextlib.suppress(Exception):
            ours = with_ours()
            cache = GrowingCache(config=ours.config)
            answers.append(generate(ours, cache if cache.is_compileable else None, TOKENS, MASK, 3))
    for found in answers:
        assert_same(found, generate(tiny.model_of(config), None, TOKENS, MASK, 3))
