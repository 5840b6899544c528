# SPDX-License-Identifier: MIT
"""The masks of the "gpuvec" attention.

A step of one token never sees the cache's tensors. Before it, outside any graph, generate() asks
for the masks. The cache then grows, and in place of a mask the step gets a small table of addresses
and lengths. So one graph serves every length and every cache. All other passes get the masks of
PyTorch's scaled_dot_product_attention().
"""

from __future__ import annotations

import os
from typing import Any

import torch
from transformers.masking_utils import causal_mask_function, sdpa_mask

from . import _models
from ._layers import Layer


class Length(int):
    """A length from get_mask_sizes(). The mask function is not given the cache, so this brings it."""

    layers: list[Layer]


def make_mask(*, kv_length: int, **options: Any) -> Any:
    """The table for a step that the kernel can take, and otherwise an ordinary mask."""
    config = options.get("config")
    _models.check_type(config)
    # Gemma 4 drops queries before the layers that share keys, and then relies on having a mask.
    if getattr(config, "num_kv_shared_layers", 0):
        options["allow_is_causal_skip"] = False
    if not isinstance(kv_length, Length):
        return sdpa_mask(kv_length=kv_length, **options)
    layers, options["kv_length"] = kv_length.layers, int(kv_length)
    _check_cache(config, layers)
    if options["q_length"] == 1 and _can_step(layers, options["batch_size"], options["device"]):
        return _table(layers, _flags(options), options)
    return sdpa_mask(**options)


def _check_cache(config: Any, layers: list[Layer]) -> None:
    shared = getattr(config, "num_kv_shared_layers", 0)
    if len(layers) != config.num_hidden_layers - shared or _models.setting_against_steps(config):
        raise ValueError("the cache was made for another config than this model has now")


def _can_step(layers: list[Layer], batch: int, device: torch.device) -> bool:
    interpreted = os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "on", "true", "y", "yes")
    if torch.is_grad_enabled() or not (device.type == "cuda" or interpreted):
        return False
    length = layers[0].get_seq_length()
    for layer in layers:
        if not length or layer.target or layer.get_seq_length() != length:
            return False
        for _, tokens, _, recorded in (layer.contents.keys, layer.contents.values):
            if recorded is not None or not tokens:
                return False
            if tokens.kind.batch != batch or tokens.kind.device != device:
                return False
    return True


def _flags(options: dict[str, Any]) -> torch.Tensor | None:
    """Which tokens the new one attends to, as [batch, token]. None stands for all."""
    padding, shape = options.get("attention_mask"), (options["batch_size"], options["kv_length"])
    if options["mask_function"] is causal_mask_function and not options["kv_offset"]:
        if padding is None:
            return None
        if padding.shape == shape:
            return padding.contiguous()
    # A window, or any other rule of the model's, is applied as it would be for PyTorch's attention.
    always = {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False}
    return sdpa_mask(**options | always)[:, 0, 0].contiguous()


def _table(
    layers: list[Layer], flags: torch.Tensor | None, options: dict[str, Any]
) -> torch.Tensor:
    """Gives each layer a row, which _kernels.py describes, and tells it to expect a step."""
    address, stride = (0, 0) if flags is None else (flags.data_ptr(), flags.stride(0))
    rows = []
    for layer in layers:
        contents = layer.extended(1)
        keys, values, last = contents.keys.tokens, contents.values.tokens, contents.keys.length - 1
        assert keys and values
        masked_from = last + 1 - options["kv_length"]
        first = max(masked_from, layer.first_seen())
        rows.append(
            [keys.address, values.address, first, last, address and address - masked_from, stride]
        )
        layer.coming, layer.expected = contents, keys.token_form + values.token_form
    # A layer without keys of its own uses those of the last layer of its type that has them.
    config = options["config"]
    if len(layers) < config.num_hidden_layers:
        last_of_type = dict(zip(config.layer_types, rows))
        rows += [last_of_type[kind] for kind in config.layer_types[len(layers) :]]
    table = torch.tensor([[rows]], device="cpu").to(options["device"], non_blocking=True)
    table.layers, table.flags = layers, flags  # the flags have to outlive the step
    return table
