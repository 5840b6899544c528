"""gpuvec.py. The loader chooses a driver once, so the cases run in a process for each target."""

import importlib.util
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def need(module):
    if not importlib.util.find_spec(module):
        pytest.skip(f"{module} is not installed")


def run_cases(user, target, name, *options):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--noconftest"]
    # An error in a finalizer would otherwise be only a warning.
    command += ["-W", "error::pytest.PytestUnraisableExceptionWarning"]
    settings = {"GPUVEC_TARGET": target.name, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert " passed" in user.run(*command, HERE / name, *options, on=target, **settings)


def test_with_numpy(user, target):
    run_cases(user, target, "numpy_cases.py")


@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_with_a_framework(user, gpu, framework):
    need(framework)
    run_cases(user, gpu, "frameworks.py", "-k", framework)


def test_pytorch_example(user, gpu):
    need("torch")
    assert user.run(sys.executable, user.examples / "activations.py", on=gpu).endswith(": right\n")
