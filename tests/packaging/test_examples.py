"""Runs the examples in the manual and the README, as a reader would type them.

A block that begins with a comment naming a file is saved as that file. One that begins with "$ " is
a shell session: commands, each followed by its standard output, in which "..." matches anything.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

SOURCE = Path(os.environ["GPUVEC_SRCDIR"])
BUILD = Path(os.environ["GPUVEC_BUILDDIR"])
CC = shlex.split(os.environ["GPUVEC_CC"])
NVCC = shlex.split(os.environ["GPUVEC_NVCC"])


def blocks(document):
    text = document.read_text()
    if document.name == "README":
        found = re.findall(r"^    \S.*\n(?:\n*    (?!\$ ).*\n|    \$ .*\n)*", text, re.MULTILINE)
        return [textwrap.dedent(block) for block in found]
    found = re.findall(r"^\.Bd -literal[^\n]*\n(.*?)^\.Ed$", text, re.MULTILINE | re.DOTALL)
    return [block.replace("\\&", "").replace("\\-", "-").replace("\\e", "\\") for block in found]


def steps(session):
    """Each command, with the lines that a backslash joins to it, and its output."""
    return re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE)


def file_name(block):
    comment = re.match(r"(?:/\*|//|#|!) (\S+\.\w+)(?: \*/)?\n", block)
    return comment and comment[1]


DOCUMENTS = [
    document
    for document in sorted([SOURCE / "README", *BUILD.glob("man/*.1"), *SOURCE.glob("man/*.[37]")])
    if any(block.startswith("$ ") for block in blocks(document))
]


def installed(name):
    (path,) = (BUILD / "tests/stage").rglob(name)
    return path.parent


class Reader:
    """A shell in an empty folder, which finds the copy that `make check` has installed."""

    def __init__(self, folder):
        library = installed("libgpuvec.so")
        tools = folder / ".tools"
        tools.mkdir()
        (tools / "share").mkdir()
        (tools / "share/gpuvec").symlink_to(installed("gpuvec.f90"))
        (tools / "gpuvec.pc").write_text(
            f"prefix={tools}\nName: gpuvec\nDescription: uninstalled\nVersion: 0\n"
            f"Cflags: -I{installed('gpuvec.h')}\n"
            f"Libs: -L{library} -lgpuvec\n"
        )
        for name, command in {"cc": CC, "nvcc": NVCC, "python3": [sys.executable]}.items():
            if command:
                real = shlex.join([shutil.which(command[0]), *command[1:]])
                (tools / name).write_text(f'#!/bin/sh\nexec {real} "$@"\n')
                (tools / name).chmod(0o755)
        self.folder = folder
        self.environment = dict(
            os.environ, PKG_CONFIG_PATH=str(tools), PYTHONPATH=str(installed("gpuvec.f90"))
        )
        for name, first in {"PATH": tools, "LD_LIBRARY_PATH": library}.items():
            self.environment[name] = ":".join(filter(None, [str(first), os.environ.get(name)]))

    def type(self, command, expected):
        if command.startswith("gfortran") and not shutil.which("gfortran"):
            pytest.skip("gfortran is not installed")
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        pattern = ".*".join(map(re.escape, re.split(r" *\.\.\. *", expected)))
        assert re.fullmatch(pattern, done.stdout, re.DOTALL), f"{command}\n{done.stdout}"


@pytest.fixture
def reader(tmp_path):
    return Reader(tmp_path)


def sessions(document, reader, *, cuda):
    """Saves the document's files, and yields its sessions that use nvcc, or those that do not."""
    for block in blocks(document):
        if file_name(block):
            (reader.folder / file_name(block)).write_text(block)
        elif block.startswith("$ ") and block.startswith("$ nvcc") == cuda:
            yield steps(block)


def name_of(document):
    return document.name


CUDA_DOCUMENTS = [document for document in DOCUMENTS if "$ nvcc" in document.read_text()]
needs_nvcc = pytest.mark.skipif(not NVCC, reason="this build has no nvcc")


def test_the_readme_and_every_reference_page_have_an_example():
    pages = {SOURCE / "README", *BUILD.glob("man/*.1"), *SOURCE.glob("man/*.3")}
    assert BUILD / "man/gpu-grow.1" in pages
    assert pages <= set(DOCUMENTS)


@pytest.mark.parametrize("document", DOCUMENTS, ids=name_of)
def test_examples_print_what_they_show(document, reader):
    for session in sessions(document, reader, cuda=False):
        for step in session:
            reader.type(*step)


@needs_nvcc
@pytest.mark.parametrize("document", CUDA_DOCUMENTS, ids=name_of)
def test_cuda_examples_compile(document, reader):
    for session in sessions(document, reader, cuda=True):
        reader.type(*session[0])


@needs_nvcc
@pytest.mark.parametrize("document", CUDA_DOCUMENTS, ids=name_of)
def test_cuda_examples_print_what_they_show(document, reader, gpu):
    for session in sessions(document, reader, cuda=True):
        for step in session:
            reader.type(*step)
