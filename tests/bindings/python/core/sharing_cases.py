"""An array in two processes, with NumPy alone."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gpuvec
import numpy as np
import pytest
from support import DEVICE, TARGET, failing, holding, on_cpu

WRITER = """
import sys, gpuvec, numpy
array = gpuvec.Array("int32", (2, 3), device=sys.argv[2], shared=sys.argv[1])
print(flush=True)
for line in sys.stdin:
    array.append(numpy.full((int(line), 2, 3), len(array), "i4"))
    array.publish()
    array.read()  # the fake driver works only for those who wait
"""


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own are too long for a socket
        yield Path(folder, "array")


@pytest.fixture
def writer(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    environment = {**os.environ, "GPUVEC_FAKE_LEAKS": "1"}
    command = [sys.executable, "-c", WRITER, path, DEVICE]
    with subprocess.Popen(command, env=environment, **pipes) as process:
        assert process.stdout.readline()
        yield process


@pytest.mark.parametrize("end", ["exit", "kill"])
def test_a_reader_follows_and_outlives_its_writer(path, writer, end):
    reader = gpuvec.attach(path)
    assert (reader.shape, reader.dtype, reader.read_only) == ((0, 2, 3), "i4", True)
    assert reader.follow(1, timeout=0.01) == 0
    writer.stdin.write(b"2\n")
    assert reader.follow(1) == 2
    early = reader.view()
    writer.stdin.write(b"500000\n")
    assert reader.follow(3, timeout=100) == 500002
    writer.stdin.close() if end == "exit" else writer.kill()
    with pytest.raises(gpuvec.EndedError):
        reader.follow(500003)
    writer.wait()
    assert path.exists() == (end == "kill")
    assert reader.read()[:, 0, 0].tolist() == [0] * 2 + [2] * 500000
    assert len(early) == 2
    mine = reader.copy()
    mine.append(early)
    assert len(mine) == 500004
    with failing("INVALID"):
        reader.append(early)


def test_the_last_rows_come_before_the_end(path):
    array = holding(np.arange(3), shared=path)
    reader = gpuvec.attach(path, device=DEVICE)
    array.publish()
    with failing("INVALID"):
        array.truncate(1)
    array.close()
    assert reader.follow(100) == 3
    with failing("ENDED"):
        reader.follow(100)
    with failing("ENDED"):
        gpuvec.attach(path)


def test_a_reader_may_name_the_type(path):
    array = holding(np.ones((1, 4), "f4"), shared=path)
    array.publish()
    array.read()
    assert gpuvec.attach(path, dtype="u2").shape == (1, 8)
    assert gpuvec.attach(path, row_shape=(2, 2)).read().tolist() == [[[1, 1], [1, 1]]]
    with pytest.raises(ValueError, match="16 bytes"):
        gpuvec.attach(path, row_shape=(3,))
    with pytest.raises(ValueError, match="null"):
        gpuvec.attach(f"{path}\0more")


@on_cpu
def test_a_readers_views_are_read_only(path):
    array = holding(np.arange(3), shared=path)
    array.publish()
    view = np.asarray(gpuvec.attach(path))
    np.asarray(array)[0] = 9
    assert view.tolist() == [9, 1, 2]
    assert not view.flags.writeable


@pytest.mark.skipif(TARGET != "cpu", reason="once is enough")
def test_following_can_be_interrupted(path):
    def interrupt(*_):
        raise TimeoutError

    array = holding(np.arange(3), shared=path)
    reader, before = gpuvec.attach(path), signal.signal(signal.SIGALRM, interrupt)
    start = time.monotonic()
    with pytest.raises(TimeoutError):
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        reader.follow(1, timeout=200)
    signal.signal(signal.SIGALRM, before)
    assert time.monotonic() - start < 100
    array.close()


LAST_WORDS = """
import multiprocessing, sys

def write():
    global rows
    import gpuvec
    rows = gpuvec.Array("int32", device=sys.argv[2], shared=sys.argv[1])
    print(flush=True)
    sys.stdin = open(0, closefd=False)
    rows.resize(int(input()))
    rows.publish()

if sys.argv[3] == "worker":
    multiprocessing.get_context("fork").Process(target=write).start()
else:
    write()
    sys.kept_to_the_end = [rows]
    sys.kept_to_the_end.append(sys.kept_to_the_end)
"""


@pytest.mark.parametrize("process", ["worker", "main"])
def test_the_last_publication_of_a_process_arrives(path, process):
    rows = 1 << (30 if TARGET == "gpu" else 20)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", LAST_WORDS, path, DEVICE, process]
    with subprocess.Popen(command, env={**os.environ, "GPUVEC_FAKE_LEAKS": "1"}, **pipes) as writer:
        assert writer.stdout.readline()
        reader = gpuvec.attach(path)
        writer.communicate(b"%d\n" % rows)
    assert reader.follow(rows, timeout=100) == rows


def test_the_old_capsule_cannot_write_to_a_reader(path):
    array = holding(np.arange(3), shared=path)
    array.publish(wait=True)
    reader = gpuvec.attach(path)
    with pytest.raises(BufferError, match="read-only"):
        reader.__dlpack__(copy=False)
    with pytest.warns(RuntimeWarning, match="this is a copy"):
        reader.__dlpack__()
    assert "versioned" in repr(reader.__dlpack__(max_version=(1, 0), copy=False))
