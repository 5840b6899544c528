"""gpuvec.h under each language, and the bindings against gpuvec.h."""

import itertools
import re
import sys

import pytest

STRICT = ["-Wall", "-Wextra", "-pedantic-errors", "-Werror"]
STREAMS = {"cuda.h": "CUstream", "cuda_runtime_api.h": "cudaStream_t"}


def write_program(user, headers, stream):
    (user.folder / "program.c").write_text(
        "".join(f"#include <{header}>\n" for header in headers)
        + f"int main(void) {{ {stream} stream = GPUVEC_STREAM_PER_THREAD;\n"
        + "return gpuvec_destroy(NULL, stream) != GPUVEC_OK; }\n"
    )
    return "program.c"


@pytest.fixture(params=["c99", "c++11"])
def compiler(request, user):
    language = request.param[:-2]
    if language == "c++":
        user.need("c++")
    command = itertools.takewhile(lambda word: not word.startswith("-"), user.cc)  # no C flags
    return [*command, "-x", language, f"-std={request.param}", *STRICT]


@pytest.mark.parametrize("name", ["gpuvec.h", "gpuvec/embedding.h"])
def test_header_stands_alone(user, compiler, name):
    source = write_program(user, [name, name], "gpuvec_stream")
    assert user.run(user.build("alone", *compiler, source)) == ""


def test_the_counters_lie_where_old_kernels_look(user):
    offsets = {"claimed": 0, "cut": 8, "excess": 16, "mismatched": 24, "limit": 128}
    (user.folder / "offsets.c").write_text(
        "#include <gpuvec.h>\n"
        + "".join(
            f'_Static_assert(offsetof(struct gpuvec_sink_counters, {name}) == {offset}, "");\n'
            for name, offset in offsets.items()
        )
    )
    assert user.run(*user.cc, *user.cflags, "-fsyntax-only", "offsets.c") == ""


@pytest.fixture(scope="module")
def cuda_flags(user):
    (user.folder / "probe.cpp").write_text("#include <cuda.h>\n")
    folder = re.search(r"(\S+)/cuda\.h\b", user.run(*user.nvcc(), "-M", "probe.cpp"))[1]
    return ["-idirafter", folder]


@pytest.mark.parametrize("header", STREAMS)
@pytest.mark.parametrize("order", [1, -1], ids=["after", "before"])
def test_cuda_streams_pass_without_a_cast(user, cuda_flags, compiler, header, order):
    source = write_program(user, [header, "gpuvec.h"][::order], STREAMS[header])
    assert user.run(*compiler, *cuda_flags, *user.cflags, "-fsyntax-only", source) == ""


@pytest.fixture(scope="module")
def header(user):
    return re.sub(r"/\*.*?\*/", "", (user.include / "gpuvec.h").read_text(), flags=re.DOTALL)


def test_no_macro_of_a_program_meets_a_parameter(user, compiler, header):
    names = set(re.findall(r"[ *]([a-z]\w*?)_?[,)]", header)) - {"void"}
    assert {"blocks", "mask", "a"} <= names
    macros = "".join(f"#define {name} @\n" for name in names)
    (user.folder / "macros.c").write_text(
        f"#include <gpuvec/dict.h>\n{macros}#include <gpuvec.h>\n"
    )
    assert user.run(*compiler, *user.cflags, "-fsyntax-only", "macros.c") == ""


@pytest.fixture(scope="module")
def fortran(user):
    return re.sub(r"!.*", "", (user.bindings / "gpuvec.f90").read_text())


def passed_as(declaration):
    if re.search(r"\*|\bgpuvec_stream\b", declaration):
        return "pointer"
    word = declaration.split()[0]
    return {"size_t": "long", "long": "long", "double": "double", "void": "void"}.get(word, "int")


def prototypes(text):
    found = re.findall(r"^(\w[\w ]*[ *])(gpuvec_\w+) ?\(([^)]*)\);", text, re.MULTILINE)
    return {
        name: [passed_as(part) for part in [result, *(arguments or "void").split(",")]]
        for result, name, arguments in found
    }


def constants(text):
    found = re.findall(r"\b(GPUVEC_\w+) (?:= |\(+(?:gpuvec_stream\))?|(?=\d))(-?\w+)", text)
    return {name: int(value, 0) for name, value in found}


def test_fortran_has_every_function_of_arrays_and_dictionaries(user, header, fortran):
    symbols = user.run("nm", "-D", "--defined-only", user.library / "libgpuvec.so")
    public = set(re.findall(r" T (gpuvec_(?!private_|embedding_)\w+)", symbols))
    assert "gpuvec_append" in public
    assert set(prototypes(header)) == public
    assert set(re.findall(r"(?:function|subroutine) (gpuvec_\w+)", fortran)) == public


def test_fortran_has_every_constant(header, fortran):
    assert set(constants(header)) == set(re.findall(r"GPUVEC_\w+", header)) - {"GPUVEC_H"}
    assert constants(fortran) == constants(header)


def test_the_header_has_the_package_version(user, header):
    parts = [constants(header)[f"GPUVEC_VERSION_{part}"] for part in ["MAJOR", "MINOR", "PATCH"]]
    assert ".".join(map(str, parts)) == user.run("pkg-config", "--modversion", "gpuvec").strip()


def test_fortran_passes_arguments_as_c_does(user, header):
    source = user.bindings / "gpuvec.f90"
    found = prototypes(user.run(user.need("gfortran"), "-fc-prototypes", "-fsyntax-only", source))
    # Those that take or return text are wrapped, and the Fortran programs here try them.
    wrapped = re.findall(r"const char \*(gpuvec_\w+)", header)
    wrapped += re.findall(r"(gpuvec_\w+)\([^)]*const char \*", header)
    for name, expected in prototypes(header).items():
        assert name in wrapped or found[name] == expected, name


def test_python_has_every_status(user, header):
    script = "import gpuvec\nfor s in gpuvec.Status: print(f'GPUVEC_ERR_{s.name} = {s.value}')"
    expected = {name: value for name, value in constants(header).items() if "_ERR_" in name}
    assert constants(user.run(sys.executable, "-c", script)) == expected
