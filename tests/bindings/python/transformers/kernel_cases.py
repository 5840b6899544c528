"""The attention's kernel beside PyTorch's attention, in Triton's interpreter or on a GPU."""

import decoding  # before Triton is imported
import pytest
import torch
from gpuvec.transformers import _kernels
from support import DEVICE

# Triton's interpreter cannot multiply bfloat16.
DTYPES = [torch.float32, torch.float16, *([] if DEVICE == "cpu" else [torch.bfloat16])]


def check(dtype, group, width, first, flags):
    """Tokens that it must not load are NaN, which would show in the result."""
    last = flags.shape[1] - 1
    keys, values = torch.randn(2, last + 2, len(flags), 2, width, device=DEVICE).to(dtype)
    query = torch.randn(len(flags), 2 * group, 1, width, device=DEVICE).to(dtype)
    new = [tensor[last, :, :, None] for tensor in (keys, values)]
    seen = [tensor[first : last + 1].permute(1, 2, 0, 3).double() for tensor in (keys, values)]
    expected = torch.nn.functional.scaled_dot_product_attention(
        query.double(), *seen, flags[:, None, None, first:], scale=0.1, enable_gqa=True
    ).transpose(1, 2)

    for attend in [_kernels.attend, *([decoding.plain_attend] if DEVICE == "cpu" else [])]:
        stored = [tensor.clone() for tensor in (keys, values)]
        for tensor in stored:
            tensor[:first] = tensor[last:] = float("nan")
            if attend is _kernels.attend:
                tensor[:last][~flags.T[:last]] = float("nan")
        before = [tensor.clone() for tensor in stored]
        address = 0 if flags.all() else flags.data_ptr()
        row = [*(tensor.data_ptr() for tensor in stored), first, last, address, last + 1]
        found = attend(query, *new, torch.tensor(row, device=DEVICE), 0.1)

        # The second term is for the sums along a head, which are of float32.
        error = 10 * torch.finfo(dtype).eps + width // 16 * torch.finfo(torch.float32).eps
        torch.testing.assert_close(found.double(), expected, atol=error, rtol=error)
        for tensor, earlier, whole in zip(stored, before, (keys, values)):
            earlier[last] = whole[last]
            torch.testing.assert_close(tensor, earlier, atol=0, rtol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("group", "width", "first", "last"),
    [(1, 64, 0, 1), (4, 128, 0, 150), (20, 80, 37, 110), (2, 256, 0, 33), (4, 512, 0, 17)],
)
def test_the_kernel_is_plain_attention(dtype, group, width, first, last):
    if DEVICE != "cpu":
        first, last = 31 * first, last**2 // 8 + 1 + 31 * first
    flags = torch.rand(2, last + 1, device=DEVICE) < 0.7
    flags[:, last] = True
    check(dtype, group, width, first, flags)


@pytest.mark.parametrize("paddings", [(0, 0), (1023, 1024), (1025, 1099), (1100, 1098)])
def test_padding_on_the_left_may_have_any_length(paddings):
    length = 1100 if any(paddings) else 70
    flags = torch.arange(length + 1) >= torch.tensor(paddings)[:, None]
    check(torch.float32, 4, 128, 0, flags.to(DEVICE))


def test_the_new_token_may_be_padding():
    check(torch.float32, 4, 128, 0, torch.tensor([[0, 1, 1, 0], [1, 0, 0, 0]], device=DEVICE) != 0)
