"""What the cases of the "gpuvec" attention share. On the CPU, Triton's interpreter runs its kernel."""

import os

from support import DEVICE

if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"

import torch
import transformers
from gpuvec.transformers import _kernels
from transformers import CompileConfig

VERSION = tuple(map(int, transformers.__version__.split(".")[:2]))
CACHE = "cache" if VERSION >= (5, 27) else "past_key_values"


def generate(model, cache, tokens, mask=None, steps=6, **options):
    """The tokens and their logits. It compiles only if it is given a compile_config."""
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

    def __init__(self, *, fullgraph=True):
        torch.compiler.reset()
        self.count = 0
        self.config = CompileConfig(fullgraph=fullgraph, backend=self.compile, mode=None)
        self.config._compile_all_devices = True

    def __deepcopy__(self, memo):
        return self

    def compile(self, graph, inputs):
        self.count += 1
        return graph


def count_kernels(monkeypatch):
    """A list that gains an entry at each call of the kernel."""
    calls, attend = [], _kernels.attend
    monkeypatch.setattr(_kernels, "attend", lambda *given: calls.append(1) or attend(*given))
    return calls
