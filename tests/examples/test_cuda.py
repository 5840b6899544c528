"""The examples in CUDA C++. They build anywhere, and run on a GPU."""

import os
import random
import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def build_example(user, name, *flags):
    source = user.examples / f"{name}.cu"
    return user.build(name, *user.nvcc(), "-std=c++17", "-arch=compute_75", source, *flags)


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


@pytest.fixture(
    scope="module",
    params=["graph", "kv-cache", "libraries", "particles", "primes", "puzzle", "voxels"],
)
def example(request, user):
    name = request.param
    flags = cublas_flags(user) if name == "libraries" else []
    return build_example(user, name, *flags)


@pytest.fixture(scope="module")
def contacts(user):
    release = re.search(r"release (\d+)\.(\d+)", user.run(user.nvcc()[0], "--version"))
    if tuple(map(int, release.groups())) < (12, 8):
        pytest.skip("this example needs CUDA 12.8")
    return build_example(user, "contacts", "-O2")


def test_nvcc_example_of_contacts_builds(contacts):
    assert contacts.exists()


def test_nvcc_example_of_contacts_is_right(user, contacts, gpu):
    assert user.run(contacts, on=gpu).endswith(": right\n")


def test_nvcc_example_builds(user, example):
    assert str(user.library / "libgpuvec.so.0") in user.run("ldd", example)


def test_nvcc_example_is_right(user, example, gpu):
    assert user.run(example, on=gpu).endswith(": right\n")


@pytest.fixture(scope="module")
def log_filter(user):
    return build_example(user, "log-filter")


def test_nvcc_example_log_filter_builds(user, log_filter):
    assert str(user.library / "libgpuvec.so.0") in user.run("ldd", log_filter)


def server_log():
    """About 30 MB, in lines from none to thousands of bytes long."""
    chance = random.Random(1)
    words = ["ERROR", "ERRO", "EERROR", "warning", "\0", "\N{DEGREE SIGN}", "", "x" * 300]
    lines = [" ".join(chance.choices(words, k=int(chance.expovariate(0.3)))) for _ in range(3000)]
    return "".join(f"{line}\n" for line in chance.choices(lines, k=250_000))


@pytest.mark.parametrize(
    ("make_log", "text"),
    [
        (server_log, "ERROR"),
        (server_log, "warning warning ERRO "),
        (server_log, ""),
        (lambda: "", "a"),
        (lambda: "\n\nab\nb\nthe last has no newline", "a"),
    ],
)
def test_nvcc_example_log_filter_equals_grep(user, log_filter, gpu, make_log, text):
    log = user.folder / "log"
    log.write_text(make_log())
    grep = subprocess.run(
        ["grep", "-aF", text, log], env={"LC_ALL": "C"}, capture_output=True, check=False
    )
    with log.open() as lines:
        same = user.run(log_filter, text, on=gpu, stdin=lines).encode() == grep.stdout
    assert same


def test_a_cache_step_that_maps_nothing_calls_no_driver(user, fake):
    driver = Path(os.environ["GPUVEC_BUILDDIR"], "tests/support/fake/.libs/libcuda.so.1")
    program = user.build("quiet-steps", *user.cc, HERE / "quiet-steps.c", driver)
    assert user.run(program, on=fake).splitlines() == [
        "to 1 tokens: the driver was called, 320 MiB held",
        "to 1025 tokens: the driver was called, 640 MiB held",
        "to 2049 tokens: the driver was called, 960 MiB held",
    ]
