"""What the cases of the "gpuvec" attention share. On the CPU, Triton's interpreter can run its kernel."""

import copy
import ctypes
import os

from support import DEVICE

if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"

import torch
import transformers
from gpuvec.transformers import _kernels
from transformers import AutoConfig, AutoModelForCausalLM, CompileConfig

VERSION = tuple(map(int, transformers.__version__.split(".")[:2]))
CACHE = "cache" if VERSION >= (5, 27) else "past_key_values"

SIZES = {"vocab_size": 200, "hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16}
KINDS = {
    "llama": {},
    "mistral": {"sliding_window": 4},
    "qwen2": {"use_sliding_window": True, "sliding_window": 3, "max_window_layers": 1},
    "gemma3_text": {"sliding_window": 3, "layer_types": ["sliding_attention", "full_attention"]},
}


def make(kind="llama", seed=0, **options):
    """A model with its own attention, and the same with ours."""
    torch.manual_seed(seed)
    ends = {"bos_token_id": None, "eos_token_id": None, "pad_token_id": 0}
    settings = SIZES | HEADS | ends | KINDS.get(kind, {}) | options
    config = AutoConfig.for_model(kind, initializer_range=0.2, **settings)
    theirs = AutoModelForCausalLM.from_config(config).to(DEVICE).eval()
    ours = copy.deepcopy(theirs)
    ours.set_attn_implementation("gpuvec")
    return theirs, ours


def prompt(batch=2, length=6, padding=0):
    """The tokens and their mask. The first sequence starts with that much padding."""
    tokens = torch.arange(batch * length, device=DEVICE).view(batch, length) % 199 + 1
    tokens[0, :padding] = 0
    return tokens, (tokens != 0).long()


def generate(model, cache, tokens, mask=None, steps=6, **options):
    """The tokens and their logits. It compiles only if it is given a compile_config."""
    if options.get("do_sample"):
        torch.manual_seed(1)
    if "compile_config" not in options:
        options["disable_compile"] = True
    done = model.generate(
        tokens,
        attention_mask=torch.ones_like(tokens) if mask is None else mask,
        max_new_tokens=steps,
        return_dict_in_generate=True,
        output_logits=True,
        **({} if cache is None else {CACHE: cache}),
        **options,
    )
    return done.sequences, torch.stack(done.logits)


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, atol=2e-3, rtol=2e-3)


class Compilations:
    """A back end that counts its graphs, and runs them as they are. A break in one is an error."""

    def __init__(self):
        torch.compiler.reset()
        self.count = 0
        self.config = CompileConfig(fullgraph=True, backend=self.compile, mode=None)
        self.config._compile_all_devices = True

    def __deepcopy__(self, memo):
        return self

    def compile(self, graph, inputs):
        self.count += 1
        return graph


def at(address, dtype, *shape):
    """The host's memory there, as a tensor."""
    memory = ctypes.c_char * (torch.Size(shape).numel() * dtype.itemsize)
    return torch.frombuffer(memory.from_address(address), dtype=dtype).view(shape)


def plain_attend(query, key, value, row, scale):
    """What the kernel does, in PyTorch on the CPU. kernel_cases.py holds the two together."""
    *addresses, first, last, flags, stride = row.tolist()
    seen = []
    for address, new in zip(addresses, (key, value)):
        stored = at(address, new.dtype, last + 1, *new[:, :, 0].shape)
        stored[last] = new[:, :, 0]
        seen.append(stored[first:].permute(1, 2, 0, 3).float())
    mask = None
    if flags:
        starts = [flags + first + sequence * stride for sequence in range(len(query))]
        mask = torch.stack([at(start, torch.bool, 1, 1, last + 1 - first) for start in starts])
    attended = torch.nn.functional.scaled_dot_product_attention(
        query.float(), *seen, mask, scale=scale, enable_gqa=True
    )
    return attended.transpose(1, 2).to(value.dtype).contiguous()


def count_kernels(monkeypatch, *, interpreted=False):
    """A list that gains an entry at each call of the kernel.

    The interpreter is slow, so on the CPU plain_attend() stands in unless it is asked for.
    """
    calls, attend = [], _kernels.attend if interpreted or DEVICE != "cpu" else plain_attend
    monkeypatch.setattr(_kernels, "attend", lambda *given: calls.append(1) or attend(*given))
    return calls
