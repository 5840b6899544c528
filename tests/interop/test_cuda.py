"""The examples in CUDA C++. They build anywhere, and run on a GPU."""

import os
import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def cublas_flags(user):
    # Finding the header is not enough: it may be another toolkit's.
    (user.folder / "probe.cpp").write_text("#include <cublas_v2.h>\n")
    probe = subprocess.run(
        [*user.nvcc(), "-c", "probe.cpp"], cwd=user.folder, capture_output=True, check=False
    )
    if probe.returncode:
        pytest.skip("this toolkit has no cuBLAS")
    folders = re.findall(r"(?<!\S)-L(\S+)(?<!stubs)(?!\S)", os.environ["GPUVEC_CUDART_LIBS"])
    return ["-lcublas", *(f"-Xlinker=-rpath={folder}" for folder in folders)]


@pytest.fixture(scope="module", params=["graph", "kv-cache", "libraries"])
def example(request, user):
    name = request.param
    flags = cublas_flags(user) if name == "libraries" else []
    source = user.examples / f"{name}.cu"
    return user.build(name, *user.nvcc(), "-arch=compute_75", source, *flags)


def test_nvcc_example_builds(user, example):
    assert str(user.library / "libgpuvec.so.0") in user.run("ldd", example)


def test_nvcc_example_is_right(user, example, gpu):
    assert user.run(example, on=gpu).endswith(": right\n")


def test_a_cache_step_that_maps_nothing_calls_no_driver(user, fake):
    driver = Path(os.environ["GPUVEC_BUILDDIR"], "tests/fake/.libs/libcuda.so.1")
    program = user.build("quiet-steps", *user.cc, HERE / "quiet-steps.c", driver)
    assert user.run(program, on=fake).splitlines() == [
        "to 1 tokens: the driver was called, 320 MiB held",
        "to 1025 tokens: the driver was called, 640 MiB held",
        "to 2049 tokens: the driver was called, 960 MiB held",
    ]
