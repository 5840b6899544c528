# SPDX-License-Identifier: MIT
"""Generates with a Llama whose step is compiled and captured once, and has no maximum length.

A CUDA graph fixes addresses and shapes, so the usual way is a StaticCache of the greatest length.
Here one graph serves prompts of any length, and each cache takes memory only as its tokens come.
"""

import sys

import torch
import transformers
from gpuvec.transformers import GrowingCache
from transformers import LlamaConfig, LlamaForCausalLM

BATCH, STEPS = 8, 300
VERSION = tuple(map(int, transformers.__version__.split(".")[:2]))
CACHE = "cache" if VERSION >= (5, 27) else "past_key_values"  # the argument's name


@torch.no_grad()
def main() -> int:
    torch.manual_seed(0)
    sizes = {"hidden_size": 512, "intermediate_size": 1024, "num_hidden_layers": 2}
    config = LlamaConfig(vocab_size=1024, num_attention_heads=8, eos_token_id=None, **sizes)
    model = LlamaForCausalLM(config).to("cuda", torch.float16).eval()
    model.set_attn_implementation("gpuvec")

    right = True
    for length in (16, 1500, 200):
        prompt = torch.randint(config.vocab_size, (BATCH, length), device="cuda")
        cache = GrowingCache(config=model.config)
        done = model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=STEPS,
            return_dict_in_generate=True,
            output_logits=True,
            **{CACHE: cache},
        )
        print(f"{cache.get_seq_length()} tokens in {cache.bytes_held >> 20} MiB")

        # The same tokens in one pass, with no cache.
        expected = model(done.sequences[:, :-1], use_cache=False).logits[:, -1].float()
        right &= torch.allclose(done.logits[-1], expected, atol=0.01)
    print(f"three prompts: {'right' if right else 'WRONG'}")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
