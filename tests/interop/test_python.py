"""The Python package. A process has one driver, so the cases run in one for each target."""

import importlib.util
import shutil
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CASES = HERE.parent / "python"


def need(*modules):
    for module in modules:
        if not importlib.util.find_spec(module):
            pytest.skip(f"{module} is not installed")


def release(module):
    return tuple(map(int, importlib.import_module(module).__version__.split(".")[:2]))


def run_cases(user, target, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--noconftest"]
    # An error in a finalizer would otherwise be only a warning.
    command += ["-W", "error::pytest.PytestUnraisableExceptionWarning"]
    settings = {"GPUVEC_TARGET": target.name, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    assert " passed" in user.run(*command, *arguments, on=target, **settings)


def test_with_numpy(user, target):
    files = [
        CASES / f"{name}_cases.py"
        for name in ["array", "dictionary", "exchange", "interrupt", "sharing"]
    ]
    run_cases(user, target, HERE / "numpy_cases.py", *files)


def test_a_copy_of_the_loader_works(user, cpu, tmp_path):
    shutil.copy(user.bindings / "gpuvec.py", tmp_path)
    script = "from gpuvec import Array; print(Array('f4').shape)"
    assert user.run(sys.executable, "-c", script, on=cpu, PYTHONPATH=tmp_path) == "(0,)\n"


@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_programs_of_the_first_release(user, gpu, framework):
    need(framework)
    run_cases(user, gpu, HERE / "frameworks.py", "-k", framework)


@pytest.mark.parametrize("target", ["cpu", "gpu"], indirect=True)
@pytest.mark.parametrize(
    ("name", "needs"),
    [
        ("torch", ["torch"]),
        ("parameters", ["torch", "safetensors"]),
        ("embedding", ["torch"]),
        ("jax", ["jax"]),
        ("cache", ["torch", "transformers"]),
        ("attention", ["torch", "transformers", "triton"]),
        ("warp", ["warp"]),
    ],
)
def test_with_a_framework(user, target, name, needs):
    need(*needs)
    interpreted = "triton" in needs and target.kind == "cpu"
    if interpreted and release("triton") < (3, 7) and release("numpy") >= (2, 4):
        pytest.skip("before 3.7, Triton's interpreter cannot run a loop with NumPy 2.4 or newer")
    run_cases(user, target, CASES / f"{name}_cases.py")


def test_nccl_carries_arrays_that_have_grown(user, gpu):
    need("torch")
    assert user.run(sys.executable, HERE / "transfers.py", on=gpu).endswith(": right\n")


def test_with_cupy(user, gpu):
    need("cupy")
    run_cases(user, gpu, CASES / "cupy_cases.py")


@pytest.mark.parametrize(
    ("name", "needs"),
    [
        ("activations", ["torch"]),
        ("cupy-push", ["cupy"]),
        ("decode-graph", ["torch", "transformers"]),
        ("grains", ["warp"]),
        ("recommender", ["torch"]),
        ("splats", ["torch"]),
        ("shared-index", ["torch"]),
        ("sleeping-model", ["torch"]),
        ("triton-push", ["torch", "triton"]),
    ],
)
def test_an_example(user, gpu, name, needs):
    need(*needs)
    if name == "triton-push":
        user.need("nvcc")
    assert user.run(sys.executable, user.examples / f"{name}.py", on=gpu).endswith(": right\n")


def test_the_shared_index_on_the_cpu(user, cpu):
    assert user.run(sys.executable, user.examples / "shared-index.py", on=cpu).endswith(": right\n")
