"""The examples that push, also with growth stalled, and gpuvec.cuh under NVRTC."""

import ctypes
import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["GPUVEC_BUILDDIR"])
SOURCE = Path(os.environ["GPUVEC_SRCDIR"])

KERNEL = b"""
#include <gpuvec.cuh>

extern "C" __global__ void push_all_ways(gpuvec_sink sink)
{
    float items[2] = {1, 2}, row[1] = {3};
    bool keep[2] = {true, threadIdx.x == 0};

    gpuvec_push_block(sink, items, keep);
    gpuvec_push(sink, row);
    if (float *slot = gpuvec_claim<float>(sink, 1))
        *slot = 4;
}
"""


def run_example(path):
    done = subprocess.run([BUILD / path], capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith(": right\n")
    return done.stdout


@pytest.mark.parametrize("example", ["pairs", "bfs"])
def test_example_agrees_with_the_cpu(gpu, example):
    assert "refused" not in run_example(f"examples/{example}")


@pytest.mark.parametrize("example", ["pairs", "bfs"])
def test_example_recovers_when_growth_stalls(gpu, example):
    assert "not mapped in time" in run_example(f"tests/push/stalled-{example}")


def load_nvrtc():
    for word in os.environ.get("GPUVEC_CUDART_LIBS", "").split():
        for library in Path(word.removeprefix("-L")).glob("libnvrtc.so.*"):
            return ctypes.CDLL(str(library))
    return pytest.skip("this toolkit has no NVRTC")


def test_header_compiles_under_nvrtc():
    nvrtc = load_nvrtc()
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    options = [b"-std=c++11", b"-arch=compute_75", b"-I" + bytes(SOURCE / "lib")]
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), KERNEL, b"k.cu", 0, None, None) == 0
    status = nvrtc.nvrtcCompileProgram(program, 3, (ctypes.c_char_p * 3)(*options))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    assert (status, log.value.decode()) == (0, "")
