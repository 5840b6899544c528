# SPDX-License-Identifier: MIT
"""Which models and settings the "gpuvec" attention serves.

tests/bindings/python/transformers/architecture_cases.py tries each of them, and all the others.
"""

from __future__ import annotations

import dataclasses
from typing import Any

NAME = "gpuvec"

# These hand what the cache returns straight to the attention function, with the mask as it is.
DECODERS = frozenset(
    {"cohere", "cohere2", "exaone4", "gemma", "gemma3_text", "gemma4_text", "glm4", "glm4_moe"}
    | {"gpt2", "gpt_neox", "granite", "granitemoe", "llama", "ministral", "ministral3", "mistral"}
    | {"mixtral", "olmo", "olmo2", "olmo3", "olmoe", "opt", "phi", "phi3", "qwen2", "qwen2_moe"}
    | {"qwen2_5_vl_text", "qwen2_vl_text", "qwen3", "qwen3_moe", "qwen3_vl_moe_text"}
    | {"qwen3_vl_text", "smollm3", "stablelm", "starcoder2"}
)

# Vision towers get the attention along with their decoders. To them it is PyTorch's.
TOWERS = frozenset(
    {"clip_vision_model", "gemma4_vision", "idefics3_vision", "internvl_vision", "pixtral"}
    | {"qwen2_5_vl_vision", "qwen2_vl_vision", "qwen3_vl_moe_vision", "qwen3_vl_vision"}
    | {"siglip_vision_model", "smolvlm_vision"}
)

# For a step, generate() makes the masks itself. It heeds the first of these settings that a config
# has, even if the model's class does not know it.
_MASK_SETTINGS = ("layer_types", "attention_chunk_size")


def refusal(what: str) -> ValueError:
    return ValueError(
        f'the "{NAME}" attention does not serve {what}; keep the model\'s own attention, with which '
        "GrowingCache works too"
    )


def check_type(config: Any) -> None:
    kind = getattr(config, "model_type", type(config).__name__)
    if kind not in DECODERS and kind not in TOWERS:
        raise ValueError(
            f"{refusal(f'models of the type {kind!r}')}. If that is a part beside a decoder, give "
            f'the decoder alone this one: set_attn_implementation({{"text_config": "{NAME}"}})'
        )


def setting_against_steps(config: Any) -> str | None:
    """The name of a setting for which generate() would make other masks than the decoder does."""
    for name in _MASK_SETTINGS if config.model_type in DECODERS else ():
        if getattr(config, name, None) is not None:
            known = any(field.name == name for field in dataclasses.fields(config))
            return None if known else name
    return None
