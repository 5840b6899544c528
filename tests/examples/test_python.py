"""The examples in Python."""

import sys

import pytest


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
        ("workspace", ["torch"]),
    ],
)
def test_an_example(user, gpu, name, needs):
    user.need_modules(*needs)
    if name == "triton-push":
        user.need("nvcc")
    assert user.run(sys.executable, user.examples / f"{name}.py", on=gpu).endswith(": right\n")


def test_the_shared_index_on_the_cpu(user, cpu):
    assert user.run(sys.executable, user.examples / "shared-index.py", on=cpu).endswith(": right\n")
