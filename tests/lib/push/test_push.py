"""The examples that push, also with growth stalled."""

import os
import subprocess
from pathlib import Path

import pytest

BUILD = Path(os.environ["GPUVEC_BUILDDIR"])


def run_example(path):
    done = subprocess.run([BUILD / path], capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith(": right\n")
    return done.stdout


@pytest.mark.parametrize("example", ["pairs", "bfs"])
def test_example_agrees_with_the_cpu(gpu, example):
    assert "refused" not in run_example(f"examples/{example}")


@pytest.mark.parametrize("example", ["pairs", "bfs"])
def test_example_recovers_when_growth_stalls(gpu, example):
    assert "not mapped in time" in run_example(f"tests/lib/push/stalled-{example}")
