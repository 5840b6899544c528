"""gpuvec.hpp, and the CMake package."""

import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
STRICT = ["-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic-errors", "-Werror"]
MACROS = "I N T a b n blocks threads mask rows columns"


@pytest.fixture(scope="module")
def vector(user):
    return user.build(
        "vector", user.need("c++"), "-std=c++17", *STRICT, HERE / "vector.cpp", "-ldl"
    )


def test_vector(user, vector, target):
    index = -1 if target.kind == "cpu" else 0
    assert user.run(vector, on=target) == f"device {index}: right\n"


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_every_member_compiles_as_cxx20_beside_common_names(user, compiler):
    (user.folder / "members.cpp").write_text(
        "#include <memory>\n"  # The standard library has a `mask` of its own.
        + "".join(f"#define {name} 1\n" for name in MACROS.split())
        + "#include <gpuvec.h>\n"
        "void check(gpuvec_status);\n"
        "int error, sink, device;\n"
        "#include <gpuvec.hpp>\n"
        "template class gpuvecxx::detail::typed_array<float>;\n"
        "template class gpuvecxx::vector<float>;\n"
        "template class gpuvecxx::push<float, char>;\n"
        "template class gpuvecxx::table<float, char>;\n"
        "template class gpuvecxx::dictionary<long>;\n"
        "template class gpuvecxx::dictionary_push<long>;\n"
        "static_assert(std::random_access_iterator<gpuvecxx::vector<float>::iterator>);\n"
        "bool same(gpuvecxx::vector<int> &v, std::vector<int> &h)\n"
        "{ return v == h && h == v && v != v && h != v; }\n"
    )
    command = [user.need(compiler), "-std=c++20", *STRICT, "-fsyntax-only", "members.cpp"]
    assert user.run(*command, *user.cflags) == ""


@pytest.fixture(scope="module")
def sink(user):
    return user.build("sink", *user.nvcc(), "-std=c++17", "-arch=compute_75", HERE / "sink.cu")


def test_nvcc_example_of_wrong_items_holds_its_assertions(sink):
    assert sink.exists()


def test_nvcc_example_of_typed_sinks_is_right(user, sink, gpu):
    assert user.run(sink, on=gpu) == "typed sinks: right\n"


@pytest.fixture(scope="module")
def thrust(user):
    return user.build("thrust", *user.nvcc(), "-std=c++17", "-arch=compute_75", HERE / "thrust.cu")


def test_nvcc_example_for_thrust_builds(thrust):
    assert thrust.exists()


def test_nvcc_example_for_thrust_gives_the_same_numbers(user, thrust, gpu):
    assert user.run(thrust, on=gpu) == "as Thrust's: right\n"


@pytest.fixture(scope="module")
def moved(user):
    """The folder of the CMake package, in a copy that lies where it was not installed."""
    user.need("cmake")
    copy = shutil.copytree(user.stage, user.folder / "somewhere else", symlinks=True)
    (config,) = copy.rglob("gpuvec-config.cmake")
    return config.parent


@pytest.fixture(scope="module")
def squares(user, moved):
    user.need("c++")
    user.run("cmake", "-S", user.examples / "cmake", "-B", "cmake", f"-Dgpuvec_DIR={moved}")
    commands = user.run("cmake", "--build", "cmake", "--verbose", MAKEFLAGS="")
    assert commands.count("somewhere else") >= 2
    assert str(user.include) not in commands
    return user.folder / "cmake/squares"


def test_cmake_project(user, squares, target):
    assert user.run(squares, on=target) == "1000 squares: right\n"


def test_cmake_bundles_the_library_whole(user, moved, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.21)\nproject(p C)\nfind_package(gpuvec REQUIRED)\n"
        "install(IMPORTED_RUNTIME_ARTIFACTS gpuvec::gpuvec DESTINATION lib)\n"
    )
    user.run("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-Dgpuvec_DIR={moved}")
    user.run("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "bundle")
    assert (tmp_path / "bundle/lib/libgpuvec.so.0").resolve(strict=True).is_relative_to(tmp_path)


@pytest.mark.parametrize(
    ("request_", "found"),
    [("", True), ("0.1", True), ("0.1...99", True), ("99", False), ("0.1...<0.2", False)],
)
def test_cmake_compares_versions(moved, tmp_path, request_, found):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.19)\nproject(probe NONE)\n"
        + f'find_package(gpuvec {request_} REQUIRED PATHS "{moved}" NO_DEFAULT_PATH)\n' * 2
    )
    done = subprocess.run(
        ["cmake", "-B", "build"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (done.returncode == 0) == found, done.stderr
    assert found or "requested version" in " ".join(done.stderr.split())
