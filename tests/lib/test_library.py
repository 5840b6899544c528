"""The shared library as another language's program sees it."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest


def run(target, program, **variables):
    index = "-1" if target.name == "cpu" else "0"
    done = subprocess.run(
        [sys.executable, "-W", "ignore", Path(__file__).with_name("binding.py"), program, index],
        env={**target.environment, **variables},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", ""), done.stderr


def test_arithmetic_equals_numpys(target):
    run(target, "against_numpy")


def test_bf16_equals_pytorchs(target):
    if not importlib.util.find_spec("torch"):
        pytest.skip("PyTorch is not installed")
    run(target, "against_pytorch")


@pytest.mark.parametrize("program", ["exit_with_live_arrays", "dlclose_and_go_on"])
def test_an_untidy_program_ends_quietly(target, program):
    run(target, program, GPUVEC_FAKE_LEAKS="1")


def test_the_library_cannot_exit_print_or_take_a_signal():
    library = Path(os.environ.get("GPUVEC_BUILDDIR", "."), "lib/.libs/libgpuvec.so")
    listing = subprocess.check_output(["nm", "-D", "--undefined-only", library], text=True)
    imports = {line.split()[-1].split("@")[0] for line in listing.splitlines()}
    assert "pthread_create" in imports
    assert not imports & {
        *("exit", "_exit", "abort", "__assert_fail", "err", "error"),
        *("stdout", "stderr", "printf", "__printf_chk", "puts", "perror"),
        *("signal", "sigaction", "raise"),
    }
