"""The Fortran module, and its example."""

import re
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def gfortran(user):
    command = [user.need("gfortran"), "-std=f2018", "-Wall", "-Wextra", "-Werror", "-fcheck=all"]
    user.run(*command, "-c", user.bindings / "gpuvec.f90")
    return [*command, "gpuvec.o"]


def test_fortran_example(user, gfortran, target):
    output = user.run(user.build("series", *gfortran, user.examples / "series.f90"), on=target)
    assert re.fullmatch(r"500 steps on .+: right\n", output)
    assert (" on CPU:" in output) == (target.kind == "cpu")


def test_fortran_calls(user, gfortran, target):
    output = user.run(user.build("calls", *gfortran, HERE / "calls.f90"), on=target)
    assert output.splitlines() == [
        user.run("pkg-config", "--modversion", "gpuvec").strip(),
        "[]",
        "[invalid argument: -7 is not a device index]",
        "3 21 0 0",
        "selected: 1 3 4",
        "kept: 3 4",
        "erased: 4",
        "resumed: 4",
        "discarded: 0",
        "followed: 1 2 3 4",
        "keys: 5 9 8",
        "values: 50 90 80",
    ]
