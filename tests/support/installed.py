"""A user of the copy that `make check` installs in tests/stage."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

STAGE = Path(os.environ.get("GPUVEC_BUILDDIR", "."), "tests/stage")


def folder_of(name):
    """Wherever configure's options have put it."""
    (path,) = STAGE.rglob(name)
    return path.parent


class User:
    def __init__(self, folder):
        self.folder = folder
        self.stage = STAGE
        self.examples = folder_of("example.h")
        self.bindings = folder_of("gpuvec.f90")
        self.include = folder_of("gpuvec.h")
        self.library = folder_of("libgpuvec.so")
        self.settings = {
            "PKG_CONFIG_PATH": folder_of("gpuvec.pc"),
            "PKG_CONFIG_SYSROOT_DIR": STAGE,
            "PKG_CONFIG_ALLOW_SYSTEM_CFLAGS": "1",
            "PKG_CONFIG_ALLOW_SYSTEM_LIBS": "1",
            "PYTHONPATH": f"{self.bindings}:{Path(__file__).parent}",
        }
        self.cc = shlex.split(os.environ["GPUVEC_CC"])
        self.cflags = shlex.split(self.run("pkg-config", "--cflags", "gpuvec"))
        self.libs = shlex.split(self.run("pkg-config", "--libs", "gpuvec"))

    def need(self, tool):
        return shutil.which(tool) or pytest.skip(f"{tool} is not installed")

    def need_modules(self, *modules):
        for module in modules:
            if not importlib.util.find_spec(module):
                pytest.skip(f"{module} is not installed")

    def nvcc(self):
        return shlex.split(os.environ["GPUVEC_NVCC"]) or pytest.skip("this build has no nvcc")

    def run(self, *command, on=None, stdin=subprocess.DEVNULL, **settings):
        """Returns what a command prints. `on` is a target, and the rest joins the environment."""
        environment = {**(on.environment if on else os.environ), **self.settings, **settings}
        folders = [str(self.library), environment.get("LD_LIBRARY_PATH")]
        environment["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        if on and on.kind == "cpu":
            environment["CUDA_VISIBLE_DEVICES"] = ""
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=environment,
            stdin=stdin,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def run_cases(self, target, *arguments):
        """Runs files of Python cases. A process has one driver, so each target needs its own."""
        command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--noconftest"]
        # An error in a finalizer would otherwise be only a warning.
        command += ["-W", "error::pytest.PytestUnraisableExceptionWarning"]
        settings = {"GPUVEC_TARGET": target.name, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        assert " passed" in self.run(*command, *arguments, on=target, **settings)

    def build(self, name, *command):
        self.run(*command, *self.cflags, *self.libs, "-o", name)
        return self.folder / name


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    return User(tmp_path_factory.mktemp("user"))
