"""Arrays and dictionaries in Python, on each target."""

import shutil
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def test_with_numpy(user, target):
    names = ["numpy", "array", "dictionary", "exchange", "interrupt", "sharing"]
    user.run_cases(target, *(HERE / f"{name}_cases.py" for name in names))


def test_a_copy_of_the_loader_works(user, cpu, tmp_path):
    shutil.copy(user.bindings / "gpuvec.py", tmp_path)
    script = "from gpuvec import Array; print(Array('f4').shape)"
    assert user.run(sys.executable, "-c", script, on=cpu, PYTHONPATH=tmp_path) == "(0,)\n"


@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_programs_of_the_first_release(user, gpu, framework):
    user.need_modules(framework)
    user.run_cases(gpu, HERE / "frameworks.py", "-k", framework)


@pytest.mark.parametrize("target", ["cpu", "gpu"], indirect=True)
@pytest.mark.parametrize("framework", ["jax", "torch"])
def test_with_a_framework(user, target, framework):
    user.need_modules(framework)
    user.run_cases(target, HERE / f"{framework}_cases.py")


def test_nccl_carries_arrays_that_have_grown(user, gpu):
    user.need_modules("torch")
    assert user.run(sys.executable, HERE / "transfers.py", on=gpu).endswith(": right\n")


def test_with_cupy(user, gpu):
    user.need_modules("cupy")
    user.run_cases(gpu, HERE / "cupy_cases.py")
