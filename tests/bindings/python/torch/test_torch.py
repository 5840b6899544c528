"""gpuvec.torch, where PyTorch is installed."""

from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.parametrize("target", ["cpu", "gpu"], indirect=True)
@pytest.mark.parametrize("name", sorted(path.name for path in HERE.glob("*_cases.py")))
def test_cases(user, target, name):
    user.need_modules("torch", "safetensors")
    user.run_cases(target, HERE / name)
