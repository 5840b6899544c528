"""Models with a vision tower beside a served decoder, made tiny, with the "gpuvec" attention."""

import contextlib

import decoding
import pytest
import tiny
import torch
from decoding import Compilations, assert_same, generate
from gpuvec.transformers import MODEL_TYPES, GrowingCache, _models
from transformers import AutoConfig, AutoModelForImageTextToText, DynamicCache
from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

# Each sequence has one image of four tokens.
IMAGE, START = 100, 101
TOKENS = torch.tensor([[0, 0, 5, START, *4 * [IMAGE], 6], [7, START, *4 * [IMAGE], 8, 9, 10]])
MASK, TYPES = (TOKENS != 0).long(), (TOKENS == IMAGE).long()
BOTH = {"layer_types": ["sliding_attention", "full_attention"]}


def pixels(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def square(side):
    return {"vision_config": {"image_size": side, "patch_size": 4}}


def qwen(**vision):
    settings = {"vision_config": {"patch_size": 4, **vision}, "vision_start_token_id": START}
    inputs = {"image_grid_thw": torch.tensor(2 * [[1, 4, 4]]), "mm_token_type_ids": TYPES}
    return settings, {"pixel_values": pixels(2 * 16, 3 * 2 * 4 * 4), **inputs}


PLACES = torch.cartesian_prod(torch.arange(4), torch.arange(4)).expand(2, 16, 2)
# The settings and the inputs of each model.
PICTURED = {
    "llava": (square(8), {"pixel_values": pixels(2, 3, 8, 8)}),
    "gemma3": (
        square(8) | {"mm_tokens_per_image": 4, "text_config": BOTH},
        {"pixel_values": pixels(2, 3, 8, 8), "token_type_ids": TYPES},
    ),
    "gemma4": (
        {
            "text_config": BOTH | {"use_bidirectional_attention": "vision"},
            "vision_config": {
                **tiny.settings_of(AutoConfig.for_model("gemma4_vision"), 2),
                "patch_size": 4,
                "pooling_kernel_size": 2,
                "position_embedding_size": 8,
            },
        },
        {
            "pixel_values": pixels(2, 16, 48),
            "image_position_ids": PLACES,
            "mm_token_type_ids": TYPES,
        },
    ),
    "idefics3": (square(16) | {"scale_factor": 2}, {"pixel_values": pixels(2, 1, 3, 16, 16)}),
    "internvl": (square(16), {"pixel_values": pixels(2, 3, 16, 16)}),
    "mistral3": (
        square(16),
        {"pixel_values": pixels(2, 3, 16, 16), "image_sizes": torch.full((2, 2), 16)},
    ),
    "paligemma": (square(8), {"pixel_values": pixels(2, 3, 8, 8), "token_type_ids": 0 * TYPES}),
    "qwen2_5_vl": qwen(window_size=8, fullatt_block_indexes=[1]),
    "qwen2_vl": qwen(),
    "qwen3_vl": qwen(deepstack_visual_indexes=[0]),
    "qwen3_vl_moe": qwen(deepstack_visual_indexes=[0]),
    "smolvlm": (square(16) | {"scale_factor": 2}, {"pixel_values": pixels(2, 1, 3, 16, 16)}),
}


def config_of(kind):
    config = tiny.config_of(kind, **PICTURED[kind][0])
    config.image_token_id = IMAGE
    return config


def test_each_served_tower_is_tried():
    assert {config_of(kind).vision_config.model_type for kind in PICTURED} == _models.TOWERS


@pytest.mark.parametrize("kind", PICTURED)
def test_a_model_sees_its_images_and_the_kernel_takes_its_steps(kind, monkeypatch):
    kernels, inputs = decoding.count_kernels(monkeypatch), PICTURED[kind][1]
    model = tiny.model_of(config_of(kind), AutoModelForImageTextToText)
    expected = generate(model, None, TOKENS, MASK, 4, **inputs)
    model.set_attn_implementation("gpuvec")
    compilations = Compilations()
    # Its decoder alone is compiled elsewhere. This one also has masks of its own at each step.
    options = {"compile_config": compilations.config} if kind == "gemma3" else {}
    cache = GrowingCache(config=model.config)
    assert_same(generate(model, cache, TOKENS, MASK, 4, **inputs, **options), expected)
    assert (len(kernels), compilations.count) == (3 * 2, len(options))


@pytest.mark.parametrize("kind", ["gemma3", "gemma4"])
def test_an_image_in_a_second_turn_is_masked_as_the_model_masks_it(kind, monkeypatch):
    decoding.count_kernels(monkeypatch)
    model = tiny.model_of(config_of(kind), AutoModelForImageTextToText)
    text = torch.arange(3, 9).view(2, 3)
    tokens = torch.cat([text, TOKENS], dim=1)
    types = (tokens == IMAGE).long()
    inputs = {name: types if part is TYPES else part for name, part in PICTURED[kind][1].items()}
    answers = []
    for attention, maker in [("sdpa", DynamicCache), ("gpuvec", GrowingCache)]:
        model.set_attn_implementation(attention)
        cache = maker(config=model.config)
        generate(model, cache, text, steps=1)
        answers.append(generate(model, cache, tokens, (tokens != 0).long(), 2, **inputs))
    assert_same(*answers)


def test_another_tower_is_refused_with_the_way_out(monkeypatch):
    decoding.count_kernels(monkeypatch)
    monkeypatch.setattr(_models, "TOWERS", frozenset())
    model = tiny.model_of(config_of("llava"), AutoModelForImageTextToText)
    given, inputs = (TOKENS, MASK, 2), PICTURED["llava"][1]
    expected = generate(model, None, *given, **inputs)
    model.set_attn_implementation("gpuvec")
    with pytest.raises(ValueError, match=r"clip_vision_model.*text_config"):
        generate(model, GrowingCache(config=model.config), *given, **inputs)
    model.set_attn_implementation({"text_config": "gpuvec", "vision_config": "sdpa"})
    assert_same(generate(model, GrowingCache(config=model.config), *given, **inputs), expected)


def has_a_served_decoder(kind):
    with contextlib.suppress(Exception):
        return AutoConfig.for_model(kind).text_config.model_type in MODEL_TYPES
    return False


OTHERS = sorted(set(MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES) - set(PICTURED))


@pytest.mark.parametrize("kind", list(filter(has_a_served_decoder, OTHERS)))
def test_any_other_model_round_a_served_decoder_is_right_on_text(kind, monkeypatch):
    decoding.count_kernels(monkeypatch)
    given = (TOKENS % 50 + 3 * MASK, MASK, 3)
    try:
        config = tiny.config_of(kind)
        assert tiny.is_small(config, AutoModelForImageTextToText), "it is still large"
        model = tiny.model_of(config, AutoModelForImageTextToText)
        expected = generate(model, None, *given)
    except Exception as failure:  # noqa: BLE001
        pytest.skip(f"it cannot be made tiny: {failure!r:.80}")
    model.set_attn_implementation({"text_config": "gpuvec"})
    assert_same(generate(model, GrowingCache(config=model.config), *given), expected)
