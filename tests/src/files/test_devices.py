"""Files on GPUs that are small, limited or failing, as the fake driver poses them."""

import os

import numpy as np
import pytest
from arrays import COMMANDS, JOIN, SUMS, check, npy_bytes, pipes, random_array, refusal, save


def large_pair(count=3 << 20):
    return [random_array(i, (count,), "i4") for i in range(2)]


def test_a_device_without_concurrent_managed_access(fake, tmp_path):
    check(fake, SUMS[0], tmp_path, large_pair(), env={"GPUVEC_FAKE_MANAGED": "exclusive"})


def test_a_device_without_managed_memory(fake, tmp_path):
    env = {"GPUVEC_FAKE_MANAGED": "no"}
    inputs = save(tmp_path, [np.ones(3)] * 2)
    assert "managed memory" in refusal(fake, SUMS[0], *inputs, status=4, env=env)
    check(fake, SUMS[1], tmp_path, [np.ones(3)] * 2, env=env)


def test_a_join_on_a_device_that_cannot_map(fake, tmp_path):
    check(fake, JOIN, tmp_path, large_pair(), env={"GPUVEC_FAKE_MAPPING": "no"})


@pytest.mark.parametrize("command", SUMS)
def test_a_sum_larger_than_the_device(fake, tmp_path, command):
    arrays = [np.arange(8 << 20, dtype="i4")] * 2
    check(fake, command, tmp_path, arrays, env={"GPUVEC_FAKE_MEMORY": "24M"})


@pytest.mark.parametrize(
    ("flags", "needed"), [([], "at least 24 MiB"), (["--raw", "--type=u8"], "at least 20 MiB")]
)
def test_a_pipe_that_outgrows_the_device(fake, flags, needed):
    content = bytes(24 << 20) if flags else npy_bytes(np.zeros(24 << 20, "u1"))
    with pipes(content) as (names, options):
        env = {"GPUVEC_FAKE_MEMORY": "16M"}
        error = refusal(fake, JOIN, *flags, *names, status=5, env=env, **options)
    assert needed in error
    assert "had 16 MiB free" in error


@pytest.mark.parametrize("command", SUMS)
def test_a_lost_context_stops_every_worker(fake, tmp_path, command):
    with pipes(*map(npy_bytes, large_pair(8 << 20))) as (names, options):
        env = {"GPUVEC_FAKE_LOSE": "0:3"}
        refusal(fake, command, *names, "-o", tmp_path / "out.npy", status=4, env=env, **options)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_arithmetic_and_the_storage_are_the_devices(fake, tmp_path, command):
    inputs = save(tmp_path, [np.zeros(3, "u1")] * 2)
    if command == JOIN:
        refusal(fake, command, *inputs, status=5, env={"GPUVEC_FAKE_TAKEN": "0:1G"})
    else:
        assert fake.run(command, *inputs, env={"GPUVEC_FAKE_FLIP": "0"}).stdout != "0\n0\n0\n"
