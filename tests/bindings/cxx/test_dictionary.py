"""gpuvecxx::dictionary, and the types that may be keys."""

import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("dictionary.cpp")
UNFIT = "struct Padded { long id; int table; };\nstruct Floating { float x; };\n"
RULE = "no padding and no floating numbers"


@pytest.fixture(scope="module")
def dictionary(user):
    return user.build("dictionary", user.need("c++"), "-std=c++17", "-Wall", "-Werror", SOURCE)


def test_dictionary(user, dictionary, target):
    assert user.run(dictionary, on=target) == "dictionary: right\n"


def test_a_kernel_finds_keys_without_a_push(user, gpu):
    command = [*user.nvcc(), "-std=c++17", "-arch=compute_75", "-x", "cu", SOURCE]
    assert user.run(user.build("dictionary-kernels", *command), on=gpu) == "dictionary: right\n"


def complaints(user, command, name, text):
    (user.folder / name).write_text(UNFIT + text)
    done = subprocess.run(
        [*command, *user.cflags, name], cwd=user.folder, capture_output=True, text=True, check=False
    )
    return sum("error" in line and RULE in line for line in done.stderr.splitlines())


def test_a_dictionary_refuses_keys_whose_bytes_can_differ(user):
    text = (
        "#include <gpuvec.hpp>\n"
        "int size = sizeof(gpuvecxx::dictionary<Padded>) + sizeof(gpuvecxx::dictionary<Floating>);\n"
    )
    command = [user.need("c++"), "-std=c++17", "-fsyntax-only"]
    assert complaints(user, command, "unfit.cpp", text) == 2


def test_nvcc_refuses_them_in_a_kernel(user):
    text = (
        "#include <gpuvec.cuh>\n"
        "__global__ void kernel(gpuvec_dict_sink sink, gpuvec_dict_view view)\n"
        "{ gpuvec_insert(sink, Padded{}), gpuvec_find(view, Floating{}); }\n"
    )
    assert complaints(user, [*user.nvcc(), "-arch=compute_75", "-ptx"], "unfit.cu", text) == 2
