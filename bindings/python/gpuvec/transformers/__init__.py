# SPDX-License-Identifier: MIT
"""For Hugging Face's transformers: a key-value cache that needs no maximum length.

    import gpuvec.transformers

    model.set_attn_implementation("gpuvec")
    model.generate(tokens, cache=gpuvec.transformers.GrowingCache(config=model.config))

Importing this module adds that attention. Before transformers 5.27, `cache` is `past_key_values`.
"""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from .._core._library import size
from . import _attention, _masks, _models, _private
from ._generation import Generation
from ._layers import Layer, SlidingLayer

__all__ = ["MODEL_TYPES", "GrowingCache"]

MODEL_TYPES = _models.DECODERS  # that the "gpuvec" attention serves

AttentionInterface.register(_models.NAME, _attention.attention)
AttentionMaskInterface.register(_models.NAME, _masks.make_mask)
_private.wrap_compiled_calls(_models.NAME, Generation)

# Pickles know the layers by these names.
_Layer, _SlidingLayer = Layer, SlidingLayer
for _named in (Layer, SlidingLayer):
    _named.__module__ = __name__
    _named.__name__ = _named.__qualname__ = f"_{_named.__name__}"


class GrowingCache(DynamicCache):
    """Takes the place of DynamicCache and of StaticCache. It grows without copying.

    Given the `config` of a model whose attention is "gpuvec", it lets generate() compile and capture
    its step once, for every length and for every cache of that batch size. Threads may share a
    model, each with a cache of its own.

    With any other attention it is not compiled, and layers with a sliding window or another kind of
    state keep the class that transformers has for them. `max_tokens` is a limit that costs no
    memory. With it the addresses never change, as writing_at() needs.

    A layer's `keys` and `values` are views, so cropping or reordering also changes what older
    references to them show. reset() empties the cache, and keeps its memory.
    """

    _steps = False  # whether the "gpuvec" attention may take its steps
    _in_prompt = False  # whether generate() is preparing the inputs of a prompt
    _pass = 0  # the tokens of the latest pass that was begun

    def __init__(
        self, ddp_cache_data: Any = None, config: Any = None, *, max_tokens: int | None = None
    ) -> None:
        if max_tokens is not None and size(max_tokens) == 0:
            raise ValueError("max_tokens is 0; None stands for no limit")
        super().__init__(ddp_cache_data, config)
        self._steps = config is not None and self._may_step(config)
        for index, layer in enumerate(self.layers):
            if type(layer) is DynamicLayer:
                self.layers[index] = Layer(max_tokens)
            elif self._steps and type(layer) is DynamicSlidingWindowLayer:
                self.layers[index] = SlidingLayer(layer.sliding_window)
            if self.layers[index] is not layer and layer.is_initialized:
                dropped = layer.get_seq_length() - layer.keys.shape[2]
                self.layers[index].load(layer.keys, layer.values, dropped)
        if not self.layers:
            self.layer_class_to_replicate = functools.partial(Layer, max_tokens)

    @property
    def is_compileable(self) -> bool:
        """Tells generate() to compile its step."""
        return self._steps and not self._in_prompt

    @property
    def bytes_held(self) -> int:
        """With spare capacity. PyTorch's own statistics do not count it."""
        contents = [layer.contents for layer in self._own_layers()]
        sides = [side for both in contents for side in (both.keys, both.values)]
        return sum(side.tokens.array.bytes_held for side in sides if side.tokens)

    def get_seq_length(self, layer_idx: int = 0) -> int:
        """It leaves out the tokens of a pass that failed before it reached the last layer."""
        if not torch.compiler.is_dynamo_compiling() and self._unfinished():
            return self._own_layers()[-1].get_seq_length()
        return super().get_seq_length(layer_idx)

    def get_mask_sizes(self, query_length: int, layer_idx: int) -> tuple[int, int]:
        """transformers calls this on the host, for each mask, before a pass changes any layer."""
        if torch.compiler.is_dynamo_compiling():
            return super().get_mask_sizes(query_length, layer_idx)
        layers = self._own_layers()
        if self._unfinished():
            finished = layers[-1].get_seq_length()
            for layer in reversed(layers):  # the first one last, as it marks the pass unfinished
                layer.crop(finished - layer.get_seq_length())
        # All the growth comes first, so that a full card leaves the cache as it was.
        for layer in layers:
            layer.begin_pass(query_length)
        length, offset = super().get_mask_sizes(query_length, layer_idx)
        if self._steps:
            self._pass, length = query_length, _masks.Length(length)
            length.layers = layers
        return length, offset

    def extend(self, tokens: int) -> None:
        """Adds that many tokens without writing them. Call it before a replay writes them."""
        layers = self._started_layers()
        longer = [layer.extended(size(tokens)) for layer in layers]
        # In one step, which no signal can come between.
        list(map(setattr, layers, ["contents"] * len(layers), longer))

    @contextlib.contextmanager
    def writing_at(self, positions: torch.Tensor) -> Iterator[None]:
        """For capturing a step of your own in a CUDA graph that stays valid while the cache grows.

        Within the block the model writes its tokens at `positions`, a tensor of indices on the
        GPU, and the cache does not grow. Attention gets keys and values that are max_tokens long,
        of which only the first get_seq_length() exist. So it must be a kernel that reads the
        length from the GPU's memory: masking the rest is not enough.
        """
        if not self.layers or not all(type(layer) is Layer for layer in self.layers):
            raise ValueError("this needs a cache that has been through a model of full attention")
        try:
            for layer in self._started_layers():
                both = [layer.contents.keys.tokens, layer.contents.values.tokens]
                layer.target = (
                    positions,
                    *(tokens.first(tokens.span) for tokens in both if tokens),
                )
            yield
        finally:
            for layer in self.layers:
                layer.target = None

    def _may_step(self, config: Any) -> bool:
        if _private.attention_of(config) != _models.NAME:
            return False
        if setting := _models.setting_against_steps(config.get_text_config(decoder=True)):
            warnings.warn(
                f"decoding is not compiled, because with {setting} in this config, generate() would "
                "make other masks for a compiled step than the model makes for itself",
                stacklevel=3,
            )
            return False
        # In the place of a layer that uses another's keys, there may be one that holds nothing.
        holding = [layer for layer in self.layers if hasattr(layer, "get_seq_length")]
        kinds = {type(layer) for layer in holding}
        return bool(kinds) and kinds <= {DynamicLayer, DynamicSlidingWindowLayer}

    def _unfinished(self) -> bool:
        """Whether the latest pass has added its tokens to the first layer but not to the last."""
        if not self._pass:
            return False
        layers = self._own_layers()
        return layers[0].get_seq_length() - layers[-1].get_seq_length() == self._pass

    def _own_layers(self) -> list[Layer]:
        return [layer for layer in self.layers if isinstance(layer, Layer)]

    def _started_layers(self) -> list[Layer]:
        layers = self._own_layers()
        if not all(
            layer.contents.keys.tokens and layer.contents.keys.max_tokens for layer in layers
        ):
            raise ValueError("this needs max_tokens, and a cache that has been through the model")
        return layers


@contextlib.contextmanager
def _preparing_a_prompt(arguments: dict[str, Any]) -> Iterator[None]:
    """Leaves a prompt's masks to the model.

    For a cache that can be compiled, generate() would make them, and not always as the model does:
    it may add a window, or misplace an image.
    """
    caches = [each for each in arguments.values() if isinstance(each, GrowingCache) and each._steps]
    new = arguments.get("next_sequence_length")
    if caches and new is not None and new <= 0:  # generate() would feed them all again
        raise ValueError(
            "the cache holds as many tokens as the prompt or more, as after a pass that failed "
            f"behind its last layer; if they are the prompt's, call cache.crop({new - 1}) first"
        )
    try:
        for cache in caches:
            cache._in_prompt = True
        yield
    finally:
        for cache in caches:
            cache._in_prompt = False


_private.wrap_prompt_inputs(_preparing_a_prompt)
