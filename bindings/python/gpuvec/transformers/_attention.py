# SPDX-License-Identifier: MIT
"""The attention that transformers knows as "gpuvec": its masks, and the function itself.

A step of one token never sees the cache's tensors. Before it, outside any graph, generate() asks
for the masks. The cache then grows, and in place of a mask the step gets a small table of addresses
and lengths. So one graph serves every length and every cache. All other passes go to PyTorch's
scaled_dot_product_attention().
"""

from __future__ import annotations

import os
from typing import Any

import torch
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from ._layers import Layer

NAME = "gpuvec"

# These hand what the cache returns straight to the attention function, with the mask as it is.
# tests/bindings/python/transformers/architecture_cases.py tries them, and all the others.
SERVED = frozenset(
    {"cohere", "cohere2", "exaone4", "gemma", "gemma3_text", "glm4", "gpt2", "gpt_neox", "granite"}
    | {"llama", "ministral", "ministral3", "mistral", "mixtral", "olmo", "olmo2", "olmo3", "phi"}
    | {"phi3", "qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "smollm3", "stablelm", "starcoder2"}
)

_UNSERVED_OPTIONS = {"softcap": "soft caps", "s_aux": "sinks", "position_bias": "a position bias"}


class Length(int):
    """A length from get_mask_sizes(). The mask function is not given the cache, so this brings it."""

    layers: list[Layer]


def _refuse(what: str) -> ValueError:
    return ValueError(
        f'the "{NAME}" attention does not serve {what}; keep the model\'s own attention, with which '
        "GrowingCache works too"
    )


def _check_model(config: Any) -> None:
    kind = getattr(config, "model_type", type(config).__name__)
    if kind not in SERVED:
        raise _refuse(f"models of the type {kind!r}")


def _can_step(layers: list[Layer], batch: int, device: torch.device) -> bool:
    if torch.is_grad_enabled() or not (device.type == "cuda" or os.environ.get("TRITON_INTERPRET")):
        return False
    length = layers[0].get_seq_length()
    for layer in layers:
        if not length or layer.target or layer.get_seq_length() != length:
            return False
        for _, tokens, _, recorded in (layer.contents.keys, layer.contents.values):
            if recorded is not None or not tokens or tokens.kind[::4] != (batch, device):
                return False
    return True


def _table(
    layers: list[Layer], padding: torch.Tensor | None, window: int | None
) -> list[list[int]]:
    """Makes room for one token, and gives each layer a row: see _kernels.py for the columns."""
    # All the growth comes first, so that a full card leaves the cache as it was.
    longer = [layer.extended(1) for layer in layers]
    flags, stride = (0, 0) if padding is None else (padding.data_ptr(), padding.stride(0))
    rows = []
    for layer, contents in zip(layers, longer):
        keys, values, last = contents.keys.tokens, contents.values.tokens, contents.keys.length - 1
        assert keys and values
        first = max(last + 1 - window, 0) if window else 0
        rows.append(
            [keys.address, values.address, first, last, flags and flags + contents.dropped, stride]
        )
        layer.coming, layer.expected = contents, keys.token_form + values.token_form
    return rows


def make_mask(*, kv_length: int, attention_mask: Any = None, **options: Any) -> Any:
    """The table for a step that the kernel can take, and otherwise an ordinary mask."""
    _check_model(options.get("config"))
    layers = kv_length.layers if isinstance(kv_length, Length) else None
    plain = options.get("q_length") == 1 and not options.get("use_vmap")
    if layers and plain and _can_step(layers, options["batch_size"], options["device"]):
        shape = (options["batch_size"], layers[0].get_seq_length() + 1)
        if attention_mask is None or attention_mask.shape == shape:
            padding = None if attention_mask is None else attention_mask.contiguous()
            rows = _table(layers, padding, options.get("local_size"))
            table = torch.tensor([[rows]], device="cpu").to(options["device"], non_blocking=True)
            table.padding = padding  # which has to outlive the step
            return table
    kv_length = int(kv_length) if layers else kv_length
    return sdpa_mask(kv_length=kv_length, attention_mask=attention_mask, **options)


@torch.library.custom_op("gpuvec::attend", mutates_args=())
def _attend(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    table: torch.Tensor,
    layer: int,
    scale: float,
) -> torch.Tensor:
    from . import _kernels  # Triton is needed only here

    return _kernels.attend(query, key, value, table[0, 0, layer], scale)


@_attend.register_fake
def _(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *_: Any) -> torch.Tensor:
    return value.new_empty(query.shape[0], 1, query.shape[1], value.shape[3])


def attention(
    module: Any, query: Any, key: Any, value: Any, attention_mask: Any, **options: Any
) -> tuple[torch.Tensor, Any]:
    """Takes and returns what transformers' AttentionInterface describes."""
    _check_model(getattr(module, "config", module))
    for option, what in _UNSERVED_OPTIONS.items():
        if options.get(option) is not None:
            raise _refuse(what)
    stepping = attention_mask is not None and attention_mask.dtype == torch.int64
    if stepping != (key.dim() == 5):
        raise ValueError("this mask was not made for this pass through the model and its cache")
    if not stepping:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    if options.get("dropout"):
        raise _refuse("dropout, as a model has before eval()")
    scale = options.get("scaling") or query.shape[3] ** -0.5
    return _attend(query, key[0], value[0], attention_mask, module.layer_idx, scale), None
