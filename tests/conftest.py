"""Runs the commands, found on PATH, on each back end."""

import functools
import json
import os
import subprocess
from pathlib import Path

import pytest
from support.installed import user  # noqa: F401 (a fixture)


class Target:
    """The CPU, the fake driver or a real GPU."""

    def __init__(self, name):
        self.name = name
        self.kind = "cpu" if name == "cpu" else "gpu"
        self.flags = ["--device", "cpu" if name == "cpu" else "0"]
        self.environment = dict(os.environ)
        if name == "fake":
            folders = [str(fake_driver().parent), os.environ.get("LD_LIBRARY_PATH")]
            self.environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))

    def run(self, command, *arguments, status=0, env=None, **options):
        """Runs a command, checks its exit status, and returns the finished process.

        A --device among the arguments overrides the target's.
        """
        options = {
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
            "timeout": 300,
            **options,
        }
        done = subprocess.run(
            [command, *self.flags, *map(str, arguments)],
            env={**self.environment, **(env or {})},
            check=False,
            **options,
        )
        assert done.returncode == status, done.stderr
        return done

    def json(self, command, *arguments, **options):
        """The one object that a command prints with --json."""
        return json.loads(self.run(command, "--json", *arguments, **options).stdout)


def fake_driver():
    return Path(
        os.environ.get("GPUVEC_BUILDDIR", "."), "tests/support/fake/.libs/libcuda.so.1"
    ).resolve()


@functools.cache
def why_no_gpu():
    done = subprocess.run(
        ["gpu-grow", "--device", "0"], capture_output=True, text=True, check=False
    )
    return done.stderr.strip() if done.returncode == 4 else None


def make_target(name):
    if name == "fake" and not fake_driver().exists():
        pytest.skip("this build has no fake driver")
    if name == "gpu" and why_no_gpu():
        required = os.environ.get("GPUVEC_REQUIRE_GPU") == "1"
        (pytest.fail if required else pytest.skip)(why_no_gpu())
    return Target(name)


@pytest.fixture(params=["cpu", "fake", "gpu"])
def target(request):
    return make_target(request.param)


@pytest.fixture
def cpu():
    return make_target("cpu")


@pytest.fixture
def fake():
    return make_target("fake")


@pytest.fixture
def gpu():
    return make_target("gpu")
