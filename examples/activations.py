# SPDX-License-Identifier: MIT
"""Collects a PyTorch layer's strong responses, whose number is not known, without torch.cat.

PYTHONPATH=$(pkg-config --variable=prefix gpuvec)/share/gpuvec python3 activations.py
"""

import sys

import gpuvec
import torch


def main() -> int:
    layer = torch.nn.Linear(64, 256, device="cuda").requires_grad_(False)
    kept = gpuvec.Array(torch.float32, row_shape=(256,), device=0)
    copies = []

    for step in range(200):
        output = layer(torch.randn(4096, 64, device="cuda"))
        strong = output[output.amax(dim=1) > 1.5]
        kept.append(strong)
        copies.append(strong.cpu())  # only to check the result
        if step == 0:
            early = torch.as_tensor(kept, device="cuda")

    # Both tensors are the array's own memory, though it has grown between them.
    whole = torch.as_tensor(kept, device="cuda")
    early.neg_()
    copies[0].neg_()
    right = whole.data_ptr() == early.data_ptr() and torch.equal(whole.cpu(), torch.cat(copies))
    print(f"from {len(early)} rows to {len(kept)}: {'right' if right else 'WRONG'}")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
