"""Pipes, and the bounds on memory and open files."""

import io
import os
import resource
import subprocess
import sys
import threading

import numpy as np
import pytest
from arrays import (
    COMMANDS,
    JOIN,
    SUMS,
    assert_same,
    check,
    expected,
    npy_bytes,
    pipes,
    random_array,
    refusal,
    result,
    save,
)

MIB = 1 << 20


def sparse_npy(path, shape, dtype, fortran=False):
    """An array of zeros that takes no room on disk."""
    return np.lib.format.open_memmap(path, "w+", np.dtype(dtype), shape, fortran)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("orders", ["CC", "FF", "CF"])
def test_pipes_in_and_out(target, command, orders):
    arrays = [random_array(i, (300, 9000), ">i4", order) for i, order in enumerate(orders)]
    with pipes(npy_bytes(arrays[0])) as (names, options):
        done = target.run(
            command, *names, "-", "--format=npy", input=npy_bytes(arrays[1]), text=False, **options
        )
    assert_same(np.load(io.BytesIO(done.stdout)), expected(command, arrays))


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("count", [0, 1, 3 * MIB + 1])
def test_raw_pipes(cpu, tmp_path, command, count):
    arrays = [random_array(i, (count,), "u4") for i in range(3)]
    with pipes(*(array.tobytes() for array in arrays)) as (names, options):
        found = result(cpu, command, tmp_path, "--raw", "--type=u32", *names, **options)
    assert_same(found, expected(command, arrays))


@pytest.mark.parametrize(("extra", "cause"), [(-1, "cut short"), (1, "has more than")])
def test_a_raw_pipe_of_another_length(cpu, tmp_path, extra, cause):
    (tmp_path / "a").write_bytes(bytes(9 * MIB))
    with pipes(bytes(9 * MIB + extra)) as (names, options):
        arguments = ["--raw", "--type=u8", *names, tmp_path / "a", "-o", tmp_path / "out"]
        assert cause in refusal(cpu, SUMS[0], *arguments, **options)
    assert os.listdir(tmp_path) == ["a"]


def test_a_sum_of_pipes_needs_no_scratch_file(cpu, tmp_path):
    arrays = [random_array(i, (3 * MIB,), "i4") for i in range(2)]
    env = {"TMPDIR": str(tmp_path / "absent")}
    with pipes(*map(npy_bytes, arrays)) as (names, options):
        assert_same(result(cpu, SUMS[0], tmp_path, *names, env=env, **options), sum(arrays))
    with pipes(b"1", b"2") as (names, options):
        assert "set TMPDIR" in refusal(cpu, SUMS[0], *names, env=env, **options)


@pytest.mark.parametrize("command", COMMANDS)
def test_fifos_that_one_writer_feeds_in_turn(cpu, tmp_path, command):
    arrays = [random_array(i, (MIB,), "i2") for i in range(2)]
    paths = [tmp_path / "a", tmp_path / "b"]

    def feed():
        for path, array in zip(paths, arrays, strict=True):
            path.write_bytes(npy_bytes(array))

    for path in paths:
        os.mkfifo(path)
    threading.Thread(target=feed, daemon=True).start()
    assert_same(result(cpu, command, tmp_path, *paths), expected(command, arrays))


def test_standard_input_is_read_from_where_it_stands(cpu, tmp_path):
    (tmp_path / "a").write_text("1\n2\n3\n")
    with open(tmp_path / "a", "rb", buffering=0) as file:
        file.seek(2)
        assert cpu.run(JOIN, "-", stdin=file).stdout == "2\n3\n"


@pytest.mark.parametrize(
    ("name", "cause"),
    [("absent", "No such file"), (".", "Is a directory"), ("/dev/fd/3", "Bad file descriptor")],
)
@pytest.mark.parametrize("command", [JOIN, SUMS[0]])
def test_unreadable_inputs(cpu, tmp_path, command, name, cause):
    inputs = [*save(tmp_path, [np.ones(2)]), name]
    assert f"{name}: {cause}" in refusal(cpu, command, *inputs, cwd=tmp_path)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("limit", [1024, 256])
def test_a_thousand_inputs(target, tmp_path, command, limit):
    def set_limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))

    rng = np.random.default_rng(1)
    arrays = [rng.normal(size=(5, 7)).astype("f4", order="CF"[i % 2]) for i in range(1100)]
    check(target, command, tmp_path, arrays, preexec_fn=set_limit)


def peak_memory(target, command, *arguments):
    """Through a small parent, because a child's peak starts at its parent's size."""
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    line = [sys.executable, "-c", script, command, *target.flags, *map(str, arguments)]
    return 1024 * int(subprocess.check_output(line, env=target.environment))


@pytest.mark.parametrize("command", SUMS)
def test_memory_stays_bounded(target, tmp_path, command):
    paths = [tmp_path / "c.npy", tmp_path / "f.npy"]
    for path in paths:
        sparse_npy(path, (8192, 8704), "f4", fortran=path.stem == "f")
    small = save(tmp_path, [np.ones(1)] * 2)
    base = peak_memory(target, command, *small, "-o", "/dev/null")
    peak = peak_memory(target, command, *paths, "-o", tmp_path / "out.npy")
    (tmp_path / "out.npy").unlink()
    assert peak - base < 256 * MIB


def test_an_axis_longer_than_an_int_holds(cpu, tmp_path):
    length = (1 << 31) + 5
    sparse_npy(tmp_path / "a.npy", (length,), "u1")[-3:] = [1, 2, 3]
    with subprocess.Popen(["tail", "-c4"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as tail:
        cpu.run(SUMS[0], "a.npy", "a.npy", "--format=raw", stdout=tail.stdin, cwd=tmp_path)
        assert tail.communicate()[0] == bytes([0, 2, 4, 6])
    (tmp_path / "a.npy").unlink()


def test_a_join_past_the_memory_is_refused_with_both_sizes(target, tmp_path):
    sparse_npy(tmp_path / "a.npy", (1 << 40,), "u1")
    error = refusal(target, JOIN, *[tmp_path / "a.npy"] * 64, status=5)
    (tmp_path / "a.npy").unlink()
    assert "needs at least 64 TiB" in error
    assert "iB free" in error


def test_a_limit_on_the_address_space_is_named(cpu, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (256 * MIB, 256 * MIB))

    trial = subprocess.run([JOIN, "--version"], preexec_fn=limit, capture_output=True, check=False)
    if trial.returncode:
        pytest.skip("a sanitizer or an emulator needs more addresses than that")
    sparse_npy(tmp_path / "a.npy", (300 * MIB,), "u1")
    error = refusal(cpu, JOIN, tmp_path / "a.npy", status=5, preexec_fn=limit)
    assert "256 MiB (ulimit -v)" in error


@pytest.mark.parametrize("method", ["map", "copy"])
def test_a_join_grows_by_either_method(target, tmp_path, method):
    arrays = [random_array(i, (1200, 1000), "f8", "CF"[i]) for i in range(2)]
    with pipes(*map(npy_bytes, arrays)) as (names, options):
        found = result(target, JOIN, tmp_path, "--method", method, *names, **options)
    assert_same(found, np.concatenate(arrays))
