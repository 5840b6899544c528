"""gpuvec.cuh compiles wherever programs put it, and to code that loses no items."""

import ctypes
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(os.environ["GPUVEC_SRCDIR"])
NVCC = [*shlex.split(os.environ["GPUVEC_NVCC"]), f"-I{SOURCE}/lib/include", "-Werror=all-warnings"]

EVERY_CALL = """
#include <gpuvec.cuh>

template <class Thing> __device__ void push_all_ways(gpuvec_sink sink, const Thing (&things)[2])
{
    __shared__ gpuvec_buffer<Thing, 9> gathered;
    bool chosen[2] = {true, threadIdx.x == 0};

    gpuvec_push_block(sink, things, chosen);
    gpuvec_push(sink, things[0]);
    gpuvec_claim<Thing>(sink, 1);
    gathered.open();
    gathered.push(sink, things[1]);
    gathered.flush(sink);
}

extern "C" __global__ void kernel(gpuvec_sink sink, gpuvec_dict_sink dictionary)
{
    ITEM things[2] = {};
    int pair[2] = {};

    if (gpuvec_find(dictionary, pair) == gpuvec_insert(dictionary, pair[0]))
        gpuvec_insert(dictionary, pair, [=](size_t) { gpuvec_sink_size(dictionary); });
    gpuvec_insert_block(dictionary, pair, threadIdx.x > 0);
    gpuvec_find(gpuvec_dict_view{dictionary}, pair);

    push_all_ways(sink, things);
    if (gpuvec_claim_index(sink, 1) != GPUVEC_REFUSED && gpuvec_claim_ordered(sink, 1))
        gpuvec_sink_truncate(sink, gpuvec_sink_size(sink) / 2);
}
"""

OBJECT_MACROS = """
    N T M K Room Box Item Size Count WARP_SIZE u64 u32 uint64 n i j k w warp warps lane lanes
    thread threads rank size start end next slot offset time blocks mask rows columns keys
    a b c d v type index on width height seed hash
"""
FUNCTION_MACROS = "min max store load secure fits close wait check copy likely"
HOSTILE = (
    "#include <stdint.h>\n"
    "typedef uint64_t u64;\n"
    "typedef uint32_t word64;\n"
    "struct block_place;\n"
    + "".join(
        f"template <class... A> __device__ void {name}(A &&...) = delete;\n"
        for name in ["store", "secure", "fits", "copy_item", "item_fits"]
    )
    + "#include <new>\n"
    + "".join(f"#define {name} @\n" for name in OBJECT_MACROS.split())
    + "".join(f"#define {name}(...) @\n" for name in FUNCTION_MACROS.split())
)


def nvcc(folder, text, *options):
    (folder / "kernel.cu").write_text(text)
    command = [*NVCC, "-arch=sm_75", *options, "kernel.cu"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


def known_dialects():
    usage = subprocess.run([NVCC[0], "--help"], capture_output=True, text=True, check=True).stdout
    return sorted(set(re.findall(r"'(c\+\+[12]\d)'", usage)))


@pytest.mark.parametrize("dialect", known_dialects())
def test_every_dialect_beside_hostile_names(tmp_path, dialect):
    undo = "".join(f"#undef {name}\n" for name in (OBJECT_MACROS + FUNCTION_MACROS).split())
    text = HOSTILE + "#define ITEM float\n" + EVERY_CALL + undo
    assert nvcc(tmp_path, text, f"-std={dialect}", "-c", "-Xcompiler=-Wall,-Wextra") == (0, "")


def test_cudas_own_types_and_arrays_are_items(tmp_path):
    types = "struct Both { __half2 a; __nv_bfloat162 b; const char c[3] = {}; };\n"
    text = (
        "#include <cuda_bf16.h>\n#include <cuda_fp16.h>\n#define ITEM __half2\n"
        + EVERY_CALL
        + types
        + "__global__ void more(gpuvec_sink s, Both (*b)[2], double (*d)[2][3], float4 (*f)[2])\n"
        + "{ push_all_ways(s, *b); push_all_ways(s, *d); push_all_ways(s, *f); }\n"
    )
    assert nvcc(tmp_path, text, "-ptx") == (0, "")


@pytest.mark.parametrize(
    ("member", "complaint"),
    [("__device__ ~Item() {}", "no destructor"), ("__device__ virtual void f() {}", "no virtual")],
)
def test_a_type_that_cannot_move_as_bytes_is_refused(tmp_path, member, complaint):
    text = f"struct Item {{ {member} }};\n#define ITEM Item\n" + EVERY_CALL
    status, output = nvcc(tmp_path, text, "-ptx")
    assert status != 0
    assert complaint in output


def load_nvrtc():
    for word in os.environ.get("GPUVEC_CUDART_LIBS", "").split():
        for library in Path(word.removeprefix("-L")).glob("libnvrtc.so.*"):
            return ctypes.CDLL(str(library))
    return pytest.skip("this toolkit has no NVRTC")


@pytest.mark.parametrize("dialect", known_dialects())
def test_nvrtc(dialect):
    nvrtc = load_nvrtc()
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    options = [f"-std={dialect}", "-arch=compute_75", f"-I{SOURCE}/lib/include", "-DITEM=float"]
    text = EVERY_CALL.encode()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), text, b"k.cu", 0, None, None) == 0
    status = nvrtc.nvrtcCompileProgram(program, 4, (ctypes.c_char_p * 4)(*map(str.encode, options)))
    nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
    log = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetProgramLog(program, log)
    assert (status, log.value.decode()) == (0, "")


LAST_OF_SEVERAL_SITES = """
#include <gpuvec.cuh>

__global__ void kernel(gpuvec_sink sink, const unsigned *words)
{
#pragma unroll
    for (unsigned i = 0; i < 3; i++) {
        if (unsigned word = words[threadIdx.x * 3 + i])
            gpuvec_push(sink, word);
    }
}
"""


def machine_code(folder, text):
    disassembler = shutil.which("nvdisasm")
    if not disassembler:
        pytest.skip("this toolkit has no nvdisasm")
    (folder / "kernel.cu").write_text(text)
    subprocess.run([*NVCC, "-arch=sm_90", "-cubin", "kernel.cu"], cwd=folder, check=True)
    code = subprocess.check_output([disassembler, "-c", folder / "kernel.cubin"], text=True)
    return code.split("WARPSYNC.COLLECTIVE")[0]  # What follows serves lanes that are apart.


def test_every_shuffle_of_a_push_has_the_strong_guard(tmp_path):
    """Which first checks, with REDUX, that the lanes agree on the mask: see lanes_with_sink()."""
    fast_path = machine_code(tmp_path, LAST_OF_SEVERAL_SITES)
    sites = fast_path.split("MATCH.ANY.U64")[1:]
    assert len(sites) >= 3
    assert all("REDUX" in site.split("SHFL")[0] for site in sites)


SHUFFLE_AFTER_CALL = """
#include <gpuvec.cuh>

__shared__ gpuvec_buffer<unsigned, 9> gathered;

__global__ void kernel(gpuvec_sink sink, gpuvec_dict_sink dictionary, unsigned *words)
{
#pragma unroll
    for (unsigned i = 0; i < 2; i++) {
        if (unsigned word = words[threadIdx.x * 2 + i]) {
            unsigned group = __activemask();

            CALL;
            words[threadIdx.x * 2 + i] = __shfl_xor_sync(group, word, 5);
        }
    }
}
"""


@pytest.mark.parametrize(
    "call",
    [
        "word += gpuvec_push(sink, word)",
        "word += gpuvec_claim_index(sink, 1)",
        "word += gpuvec_insert(dictionary, word)",
        "word += gpuvec_insert_block(dictionary, word, true)",
        "gathered.push(sink, word)",
    ],
)
def test_a_callers_shuffle_after_a_wait_has_the_strong_guard(tmp_path, call):
    text = SHUFFLE_AFTER_CALL.replace("CALL", call)
    *sites, _ = machine_code(tmp_path, text).split("SHFL.BFLY")
    assert len(sites) == 2
    assert all("REDUX.OR" in re.split(r"\n\.L_x_\d+:", site)[-1] for site in sites)
