# SPDX-License-Identifier: MIT
"""Pushes from a Triton kernel: keeps the positive numbers, without guessing how many there are.

Triton cannot include gpuvec.cuh, so nvcc compiles a claim to PTX, which runs as inline assembly.
"""

import re
import subprocess
import sys

import gpuvec
import torch
import triton
import triton.language as tl

COUNT, BLOCK = 50_000_000, tl.constexpr(2048)

SOURCE = """
#include <gpuvec.cuh>

extern "C" __device__ size_t claim(const gpuvec_sink *sink, size_t count)
{
    return count ? gpuvec_claim_index(*sink, count) : 0;
}
"""


def claim_as_assembly() -> str:
    """The function's body, with its result as $0 and its parameters as $1 and $2."""
    command = ["nvcc", "-ptx", "-rdc=true", "-arch=sm_75", f"-I{gpuvec.get_include()}", "-x", "cu"]
    ptx = subprocess.check_output([*command, "-", "-o", "-"], input=SOURCE, text=True)
    body = ptx[ptx.index("{", ptx.index(" claim(")) :]
    for pattern, replacement in [
        (r"//.*|\bret;", ""),
        (r"\$L|%(?=(?:p|r|rs|rd)[\d<])", "own_"),  # so that no name is one of Triton's
        (r"ld\.param\S+\s+(\w+), \[claim_param_0\]", r"mov.b64 \1, $1"),
        (r"ld\.param\S+\s+(\w+), \[claim_param_1\]", r"mov.b64 \1, $2"),
        (r"st\.param\S+\s+\[func_retval0.*?\]", "mov.b64 $0"),
    ]:
        body = re.sub(pattern, replacement, body)
    return body


CLAIM = tl.constexpr(claim_as_assembly())


@triton.jit
def keep_positive(numbers: tl.tensor, count: tl.tensor, sink: tl.tensor, out: tl.tensor) -> None:
    lanes = tl.arange(0, BLOCK)
    places = tl.program_id(0) * BLOCK + lanes
    own = tl.load(numbers + places, places < count, other=0)
    kept = (own > 0).to(tl.int64)

    # Only the first element claims, for the whole block. A refusal gives -1.
    wanted = tl.where(lanes == 0, tl.sum(kept), 0)
    claims = tl.inline_asm_elementwise(
        CLAIM, "=l,l,l", [sink.to(tl.int64), wanted], tl.int64, is_pure=False, pack=1
    )
    first = tl.sum(claims)
    tl.store(out + first + tl.cumsum(kept) - 1, own, (own > 0) & (first >= 0))


def main() -> int:
    numbers = torch.randn(COUNT, device="cuda:0")
    positive = gpuvec.Array("float32", device="cuda:0")
    positive.reserve(1)  # Triton refuses an address that has no memory.
    out = torch.from_dlpack(positive.view(1))
    with positive.push() as sink:
        on_gpu = torch.frombuffer(bytearray(bytes(sink)), dtype=torch.int64).to("cuda:0")
        keep_positive[(triton.cdiv(COUNT, BLOCK.value),)](numbers, COUNT, on_gpu, out)

    right = torch.equal(torch.from_dlpack(positive).sort()[0], numbers[numbers > 0].sort()[0])
    print(f"{len(positive)} positive numbers: {'right' if right else 'WRONG'}")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
