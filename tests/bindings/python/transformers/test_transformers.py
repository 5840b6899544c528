"""gpuvec.transformers, where transformers is installed."""

import importlib
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def release(module):
    return tuple(map(int, importlib.import_module(module).__version__.split(".")[:2]))


@pytest.mark.parametrize("target", ["cpu", "gpu"], indirect=True)
def test_the_cache(user, target):
    user.need_modules("torch", "transformers")
    user.run_cases(target, HERE / "cache_cases.py")


@pytest.mark.parametrize("target", ["cpu", "gpu"], indirect=True)
@pytest.mark.parametrize("part", ["attention", "private", "kernel", "thread"])
def test_the_attention(user, target, part):
    user.need_modules("torch", "transformers", "triton")
    if target.kind == "cpu" and release("triton") < (3, 7) and release("numpy") >= (2, 4):
        pytest.skip("before 3.7, Triton's interpreter cannot run a loop with NumPy 2.4 or newer")
    user.run_cases(target, HERE / f"{part}_cases.py")
