# SPDX-License-Identifier: MIT
"""The attention function that transformers knows as "gpuvec".

A step, which gets a table from _masks.py, goes to the kernel. All other passes go to PyTorch's
scaled_dot_product_attention().
"""

from __future__ import annotations

from typing import Any

import torch
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from ._models import check_type, refusal

_UNSERVED_OPTIONS = {"softcap": "soft caps", "s_aux": "sinks", "position_bias": "a position bias"}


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

    try:
        return _kernels.attend(query, key, value, table[0, 0, layer], scale)
    except BaseException:
        # Unless the step is compiled, the layer already counts the token that was to be stored.
        for own in getattr(table, "layers", [])[layer : layer + 1]:
            if own.coming is None:
                own.crop(-1)
        raise


@_attend.register_fake
def _(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *_: Any) -> torch.Tensor:
    return value.new_empty(query.shape[0], 1, query.shape[1], value.shape[3])


def attention(
    module: Any, query: Any, key: Any, value: Any, attention_mask: Any, **options: Any
) -> tuple[torch.Tensor, Any]:
    """Takes and returns what transformers' AttentionInterface describes."""
    check_type(getattr(module, "config", module))
    for option, what in _UNSERVED_OPTIONS.items():
        if options.get(option) is not None:
            raise refusal(what)
    stepping = attention_mask is not None and attention_mask.dtype == torch.int64
    if stepping != (key.dim() == 5):
        raise ValueError("this mask was not made for this pass through the model and its cache")
    if not stepping:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    if options.get("dropout"):
        raise refusal("dropout, as a model has before eval()")
    scale = options.get("scaling") or query.shape[3] ** -0.5
    return _attend(query, key[0], value[0], attention_mask, module.layer_idx, scale), None
