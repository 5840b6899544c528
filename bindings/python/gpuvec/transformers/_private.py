# SPDX-License-Identifier: MIT
"""All that this adapter uses of PyTorch and transformers beyond their documented interfaces.

tests/bindings/python/transformers/private_cases.py has a test of each.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch._dynamo import callback_handler
from transformers import GenerationMixin, PreTrainedModel

# Copies a list of tensors to another in one launch.
copy_all = torch._foreach_copy_


def attention_of(config: Any) -> str | None:
    """The name of the attention that a model's decoder uses."""
    return getattr(config.get_text_config(decoder=True), "_attn_implementation", None)


def wrap_compiled_calls(attention: str, wrap: Callable[[Any, Callable[[], Any]], Any]) -> None:
    """Lets `wrap` stand between generate() and the compiled step of models with that attention.

    transformers has no hook there. Each generate() asks its model for the compiled step once, before
    the prompt, and keeps it until it returns. `wrap` gets the model, and a function that gives the
    step. Other models are left as they are.
    """
    original = PreTrainedModel.get_compiled_call

    @functools.wraps(original)
    def get_compiled_call(model: Any, *given: Any, **named: Any) -> Any:
        compiled = functools.partial(original, model, *given, **named)
        return wrap(model, compiled) if attention_of(model.config) == attention else compiled()

    PreTrainedModel.get_compiled_call = get_compiled_call


def wrap_prompt_inputs(wrap: Callable[[dict[str, Any]], AbstractContextManager[None]]) -> None:
    """Has generate() prepare the inputs of every pass but a step within `wrap(arguments)`."""
    original = GenerationMixin.prepare_inputs_for_generation

    @functools.wraps(original)
    def prepare_inputs_for_generation(model: Any, *given: Any, **named: Any) -> Any:
        step = named.get("next_sequence_length") == 1 and not named.get("is_first_iteration")
        with contextlib.nullcontext() if step else wrap(named):
            return original(model, *given, **named)

    GenerationMixin.prepare_inputs_for_generation = prepare_inputs_for_generation


@contextlib.contextmanager
def before_compiling(action: Callable[[], None]) -> Iterator[None]:
    """Within the block, this thread calls `action` before it compiles or captures anything."""
    thread = threading.get_ident()

    def callback(_: Any) -> None:
        if threading.get_ident() == thread:
            action()

    callback_handler.register_start_callback(callback)
    try:
        yield
    finally:
        callback_handler.remove_start_callback(callback)


def let_this_thread_capture(device: int) -> None:
    """PyTorch 2.11 sets up its records of graphs only for the first thread that captures one."""
    from torch._inductor import cudagraph_trees  # which takes seconds to import

    try:
        cudagraph_trees.get_container(device)
    except AssertionError:
        cudagraph_trees.local.tree_manager_containers = {}
        cudagraph_trees.local.tree_manager_locks = collections.defaultdict(threading.Lock)
