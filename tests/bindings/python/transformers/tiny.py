"""Makes a tiny random model of any of transformers' architectures."""

import copy

import torch
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedConfig

# Configurations name the same things differently, so each name that a class has is set.
SIZES = {
    name: value
    for value, names in {
        2: "num_key_value_heads num_experts_per_tok n_group mamba_n_groups moe_topk depth",
        1: "topk_group n_groups",
        4: "num_attention_heads n_head n_heads num_heads attention_heads decoder_attention_heads "
        "num_experts num_local_experts n_routed_experts sliding_window sliding_window_size",
        16: "head_dim qk_nope_head_dim qk_rope_head_dim v_head_dim kv_lora_rank q_lora_rank "
        "rotary_dim hidden_size_per_layer_input",
        64: "hidden_size n_embd d_model intermediate_size ffn_dim decoder_ffn_dim n_inner "
        "moe_intermediate_size shared_expert_intermediate_size ffn_hidden_size word_embed_proj_dim "
        "expert_ffn_hidden_size embedding_size embed_dim out_hidden_size projection_dim",
        128: "vocab_size vocab_size_per_layer_input max_position_embeddings n_positions",
        8: "mamba_d_state state_size mamba_chunk_size chunk_size",
    }.items()
    for name in names.split()
}
LAYERS = ["num_hidden_layers", "n_layer", "n_layers", "num_layers", "decoder_layers"]


def settings_of(config, layers):
    known = config.to_dict()
    settings = {name: value for name, value in SIZES.items() if isinstance(known.get(name), int)}
    if known.get("head_dim", 16) is None:
        settings["head_dim"] = 16
    if "num_key_value_heads" in known:
        grouped = known["num_key_value_heads"] != known.get("num_attention_heads")
        settings["num_key_value_heads"] = 2 if grouped else 4
    if not getattr(config, "layers_block_type", None):
        settings |= {name: layers for name in LAYERS if name in known}
    if "_vl" in config.model_type and config.model_type.endswith("_text"):
        settings["rope_parameters"] = {**known["rope_parameters"], "mrope_section": [2, 3, 3]}
    for name, part in vars(config).items():
        if isinstance(part, PreTrainedConfig):
            settings[name] = {"model_type": part.model_type, **settings_of(part, layers)}
    ends = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    return settings | ends | {"initializer_range": 0.1}


def config_of(kind, layers=2, **changes):
    """A change to a part, such as text_config, is a dictionary of changes."""
    settings = settings_of(AutoConfig.for_model(kind), layers)
    for name, change in changes.items():
        settings[name] = settings.get(name, {}) | change if isinstance(change, dict) else change
    return AutoConfig.for_model(kind, **settings)


def is_small(config, maker=AutoModelForCausalLM):
    with torch.device("meta"):
        outline = maker.from_config(copy.deepcopy(config))
    return sum(tensor.numel() for tensor in [*outline.parameters(), *outline.buffers()]) < 30e6


def model_of(config, maker=AutoModelForCausalLM, **options):
    torch.manual_seed(0)
    model = maker.from_config(copy.deepcopy(config), dtype=torch.float32, **options).eval()
    model.generation_config.eos_token_id = None
    return model
