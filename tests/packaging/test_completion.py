"""Presses Tab, as far as that can be done without a terminal."""

import os
import re
import subprocess
from pathlib import Path

import pytest

COMPLETION = Path(os.environ["GPUVEC_SRCDIR"], "completion/gpu-grow")

# Sets what readline would, and calls the function that is registered for the command.
TAB = """
source "$(pkg-config --variable=completionsdir bash-completion)/../bash_completion"
source "$1"
compopt() { :; }
COMP_LINE=$2 COMP_POINT=${#2}
shift 2
COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
read -r _ _ function _ < <(complete -p "$1")
"$function" "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
printf '%s\\n' "${COMPREPLY[@]}"
"""


@pytest.fixture
def complete(tmp_path):
    for name in "a.npy", "b.txt":
        (tmp_path / name).touch()

    def press_tab(line):
        words = re.findall(r"[^ =]+|=|(?<= )$", line)
        done = subprocess.run(
            ["bash", "-c", TAB, "bash", COMPLETION, line, *words],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=True,
        )
        assert done.stderr == ""
        return set(done.stdout.split())

    return press_tab


@pytest.mark.parametrize("command", ["gpu-grow", "gpu-managed-add", "gpu-shmem-add"])
def test_offers_exactly_the_flags_of_the_command(complete, cpu, command):
    flags = re.findall(
        r"^  (?:-., |    )(--[\w-]+=?)", cpu.run(command, "--help").stdout, re.MULTILINE
    )
    assert "--device=" in flags
    assert complete(f"{command} --") == set(flags)


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("gpu-grow --meth", {"--method="}),
        ("gpu-grow --method ", {"map", "copy"}),
        ("gpu-grow --method=", {"map", "copy"}),
        ("gpu-grow --method=c", {"copy"}),
        ("gpu-shmem-add -d c", {"cpu"}),
        ("gpu-shmem-add --type f", {"f16", "f32", "f64"}),
        ("gpu-managed-add --count ", set()),
        ("gpu-managed-add --count=", set()),
        ("gpu-managed-add --json ", {"a.npy", "b.txt"}),
        ("gpu-managed-add a.npy b", {"b.txt"}),
        ("gpu-managed-add -o a", {"a.npy"}),
        ("gpu-managed-add --output=a", {"a.npy"}),
    ],
)
def test_offers_what_fits(complete, line, offers):
    assert complete(line) == offers


@pytest.mark.parametrize("flag", ["--format", "--method", "--separator", "--type"])
def test_the_command_takes_each_value_that_is_offered(complete, cpu, flag):
    values = complete(f"gpu-grow {flag} ")
    assert values
    for value in values:
        cpu.run("gpu-grow", flag, value, "--version")
