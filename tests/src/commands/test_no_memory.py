"""Fails each allocation and thread start of a command, in each of its modes."""

import itertools
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

BUILD = Path(os.environ["GPUVEC_BUILDDIR"])

# The real programs, because libtool's wrapper is a shell, whose allocations would fail instead.
ENVIRONMENT = os.environ | {
    "PATH": f"{BUILD}/src/.libs:{os.environ['PATH']}",
    "LD_LIBRARY_PATH": f"{BUILD}/lib/.libs",
    "LD_PRELOAD": f"{BUILD}/tests/src/commands/.libs/no-memory.so",
}

# Not --list: it starts NVIDIA's driver, which exits when an allocation of its own fails.
MODES = [
    "gpu-grow",
    "gpu-managed-add --count 1000",
    "gpu-shmem-add --timeout 60",
    "gpu-grow --json",
    "gpu-grow --quiet --to 400K --method copy",
    "gpu-grow --quiet --check --to 1M",
    "gpu-grow rows.npy columns.npy table.csv -o out.npy",
    "gpu-managed-add rows.npy table.csv",
    "gpu-managed-add long.npy long.npy -o out.npy",
    "gpu-shmem-add rows.npy columns.npy -o out.npy",
]


def run(mode, folder, failure):
    (folder / "out.npy").write_bytes(b"precious")
    done = subprocess.run(
        [*mode.split(), "--device=cpu"],
        env=ENVIRONMENT | {"GPUVEC_TEST_FAIL": failure},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    printed = done.stdout
    if "--json" in mode and done.returncode == 0:
        printed = json.loads(printed) | {"seconds": 0}
    return done, (printed, (folder / "out.npy").read_bytes())


@pytest.mark.parametrize("mode", MODES)
def test_every_allocation_may_fail(mode, tmp_path):
    values = np.arange(6, dtype="f4").reshape(2, 3)
    np.save(tmp_path / "rows.npy", values)
    np.save(tmp_path / "columns.npy", np.asfortranarray(values))
    np.save(tmp_path / "long.npy", np.arange(150000))
    (tmp_path / "table.csv").write_text("1.5;2;3\n4;5;6\n")
    clean, expected = run(mode, tmp_path, "0")
    assert clean.returncode == 0, clean.stderr
    files = sorted(os.listdir(tmp_path))

    for nth in itertools.count(1):
        for failure in (f"{nth}", f"{nth}+"):
            done, results = run(mode, tmp_path, failure)
            where = f"{failure}: {done.stderr}"
            if done.returncode == 0:
                assert results == expected, where
            else:
                assert done.returncode == 5, where
                assert "memory" in done.stderr.splitlines()[-1], where
                assert results[1] == b"precious", where
            assert sorted(os.listdir(tmp_path)) == files, where
        if "failing" not in done.stderr:
            break
    assert nth > 3
