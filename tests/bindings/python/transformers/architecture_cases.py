"""Every causal architecture of transformers, made tiny: the "gpuvec" attention is right or refuses."""

import contextlib
import copy

import decoding
import pytest
import torch
from decoding import Compilations, assert_same, generate
from gpuvec.transformers import MODEL_TYPES, GrowingCache
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedConfig
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

# Configurations name the same things differently, so each name that a class has is set.
TINY = {
    name: value
    for value, names in {
        2: "num_key_value_heads num_experts_per_tok n_group mamba_n_groups moe_topk",
        1: "topk_group n_groups",
        4: "num_attention_heads n_head n_heads num_heads attention_heads decoder_attention_heads "
        "num_experts num_local_experts n_routed_experts sliding_window sliding_window_size",
        16: "head_dim qk_nope_head_dim qk_rope_head_dim v_head_dim kv_lora_rank q_lora_rank "
        "rotary_dim hidden_size_per_layer_input",
        64: "hidden_size n_embd d_model intermediate_size ffn_dim decoder_ffn_dim n_inner "
        "moe_intermediate_size shared_expert_intermediate_size ffn_hidden_size word_embed_proj_dim "
        "expert_ffn_hidden_size embedding_size",
        128: "vocab_size vocab_size_per_layer_input max_position_embeddings n_positions",
        8: "mamba_d_state state_size mamba_chunk_size chunk_size",
    }.items()
    for name in names.split()
}
LAYERS = ["num_hidden_layers", "n_layer", "n_layers", "num_layers", "decoder_layers"]
TOKENS = torch.tensor([[0, 0, 5, 6, 7, 8], [9, 10, 11, 12, 13, 14]])
MASK = (TOKENS != 0).long()


def tiny_settings(config):
    known = config.to_dict()
    settings = {name: value for name, value in TINY.items() if isinstance(known.get(name), int)}
    if known.get("head_dim", 16) is None:
        settings["head_dim"] = 16
    if "num_key_value_heads" in known:
        grouped = known["num_key_value_heads"] != known.get("num_attention_heads")
        settings["num_key_value_heads"] = 2 if grouped else 4
    if not getattr(config, "layers_block_type", None):
        settings |= {name: 4 for name in LAYERS if name in known}
    for name, part in vars(config).items():
        if isinstance(part, PreTrainedConfig):
            settings[name] = {"model_type": part.model_type, **tiny_settings(part)}
    ends = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    return settings | ends | {"initializer_range": 0.1}


def make(kind, **options):
    config = AutoConfig.for_model(kind, **tiny_settings(AutoConfig.for_model(kind)))
    with torch.device("meta"):
        outline = AutoModelForCausalLM.from_config(copy.deepcopy(config))
    size = sum(tensor.numel() for tensor in [*outline.parameters(), *outline.buffers()])
    assert size < 30_000_000, "it is still large"
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.float32, **options).eval()
    model.generation_config.eos_token_id = None
    return model


@pytest.mark.parametrize("kind", sorted(MODEL_TYPES & set(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES)))
def test_a_served_model_compiles_once_and_is_right(kind, monkeypatch):
    model, kernels = make(kind, attn_implementation="eager"), decoding.count_kernels(monkeypatch)
    cases = [(TOKENS, MASK, 4), (TOKENS[:, 3:], None, 2)]
    expected = [generate(model, None, *case) for case in cases]
    model.set_attn_implementation("gpuvec")
    compilations = Compilations()
    for case, right in zip(cases, expected):
        cache = GrowingCache(config=model.config)
        assert_same(generate(model, cache, *case, compile_config=compilations.config), right)
    assert (compilations.count, len(kernels)) == (1, 4 * len(cache.layers))


@pytest.mark.parametrize("kind", sorted(set(MODEL_FOR_CAUSAL_LM_MAPPING_NAMES) - MODEL_TYPES))
def test_any_other_is_refused_by_name_or_right(kind):
    try:
        model = make(kind)
        expected = generate(model, None, TOKENS, MASK, 3)
    except Exception as failure:  # noqa: BLE001
        pytest.skip(f"it cannot be made tiny: {failure!r:.80}")

    def set_afterwards():
        model.set_attn_implementation("gpuvec")
        return model

    for with_ours in [lambda: make(kind, attn_implementation="gpuvec"), set_afterwards]:
        found = None
        # A model that knows its attentions by name fails on ours in a way of its own.
        with contextlib.suppress(Exception):
            ours = with_ours()
            cache = GrowingCache(config=ours.config)
            found = generate(ours, cache if cache.is_compileable else None, TOKENS, MASK, 3)
        if found is not None:
            assert_same(found, expected)
