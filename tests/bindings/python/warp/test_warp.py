"""gpuvec.warp, where Warp is installed."""

from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.parametrize("target", ["cpu", "gpu"], indirect=True)
def test_cases(user, target):
    user.need_modules("warp")
    user.run_cases(target, *sorted(HERE.glob("*_cases.py")))
