"""Fails each call that a command makes to the driver, in each of its modes."""

import itertools
import os
import re
import subprocess

import numpy as np
import pytest

MODES = [
    "gpu-grow",
    "gpu-managed-add --count 1000",
    "gpu-shmem-add",
    "gpu-grow --quiet --from 64K --to 200K",
    "gpu-grow --quiet --from 64K --to 200K --method copy",
    "gpu-grow --quiet rows.npy columns.npy -o out.npy",
    "gpu-managed-add --quiet rows.npy rows.npy -o out.npy",
    "gpu-shmem-add --quiet rows.npy columns.npy -o out.npy",
    "gpu-grow --quiet --check --to 1M",
]

# These make hundreds of calls.
LONG_MODES = [
    "gpu-managed-add --quiet --check",
    "gpu-shmem-add --quiet --check",
]

# These repeat the same calls thousands of times, so after the first 250 only a sample is failed.
BENCH_MODES = [
    "gpu-grow --quiet --bench",
    "gpu-managed-add --quiet --bench",
    "gpu-shmem-add --quiet --bench",
]

# The end of GPUVEC_FAKE_FAIL, and the statuses that it may give. A GPU that cannot start is 4.
FAULTS = [(":700", {4}), (":2", {4, 5}), (":999", {4}), ("+:999", {4})]

# Without this, the faults take turns, so that each call still meets one of them.
THOROUGH = os.environ.get("GPUVEC_TEST_THOROUGH") == "1"

SMALL_GPU = {"GPUVEC_FAKE_MEMORY": "128M", "GPUVEC_FAKE_GRANULARITY": "64K"}

# An array cannot be destroyed unless its stream is known to be idle.
WAITS = {"cuStreamIsCapturing", "cuStreamSynchronize"}


def run(fake, mode, folder, **variables):
    """Returns the status, the results, the call that was failed, and the command's complaints."""
    output = folder / "out.npy"
    output.write_bytes(b"precious")
    done = subprocess.run(
        [*mode.split(), *fake.flags],
        env={**fake.environment, **SMALL_GPU, **variables},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=60,
        check=False,
    )
    failed = re.search(r"fake libcuda: failing (\w+)\n", done.stderr)
    complaints = done.stderr.replace(failed[0], "") if failed else done.stderr
    return done.returncode, (done.stdout, output.read_bytes()), failed and failed[1], complaints


def survives(fake, mode, folder, expected, failure, statuses):
    """Returns whether the command got as far as that call."""
    status, results, call, complaints = run(fake, mode, folder, GPUVEC_FAKE_FAIL=failure)
    if "still alive" in complaints and ("+" in failure or (call in WAITS and "700" not in failure)):
        variables = {"GPUVEC_FAKE_FAIL": failure, "GPUVEC_FAKE_LEAKS": "1"}
        status, results, call, complaints = run(fake, mode, folder, **variables)
    where = f"{failure}, {call}: {complaints}"
    if status == 0:
        assert (results, complaints) == (expected, ""), where
    else:
        assert call and status in statuses, where
        assert re.fullmatch(
            rf"{mode.split()[0]}: .*(CUDA_ERROR|memory|addresses).*\n", complaints
        ), where
        assert results[1] in (b"precious", expected[1]), where
    assert sorted(os.listdir(folder)) == ["columns.npy", "out.npy", "rows.npy"], where
    return call is not None


@pytest.mark.parametrize("mode", MODES + (LONG_MODES + BENCH_MODES) * THOROUGH)
def test_every_driver_call_may_fail(fake, mode, tmp_path):
    values = np.arange(3000, dtype="f4").reshape(50, 60)
    np.save(tmp_path / "rows.npy", values)
    np.save(tmp_path / "columns.npy", np.asfortranarray(values))
    status, expected, _, complaints = run(fake, mode, tmp_path)
    assert status == 0, complaints

    sampled = mode in BENCH_MODES
    for nth in itertools.chain(range(1, 250), itertools.count(250, 61 if sampled else 1)):
        faults = FAULTS if THOROUGH and not sampled else [FAULTS[(nth + len(mode)) % len(FAULTS)]]
        reached = [
            survives(fake, mode, tmp_path, expected, f"{nth}{ending}", statuses)
            for ending, statuses in faults
        ]
        if not any(reached):
            break
    assert nth > 20
