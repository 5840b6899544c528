"""Seeded arrays, and NumPy's answers for them."""

import functools
import io
import os
import threading
from contextlib import contextmanager, suppress

import numpy as np

JOIN = "gpu-grow"
SUMS = ["gpu-managed-add", "gpu-shmem-add"]
COMMANDS = [JOIN, *SUMS]

TYPES = {
    f"{kind}{8 * size}": np.dtype(f"{kind}{size}")
    for kind in "iuf"
    for size in (1, 2, 4, 8)
    if (kind, size) != ("f", 1)
}


def random_array(seed, shape, dtype, order="C"):
    """Any bits at all, so that sums wrap, round, overflow and meet NaNs and subnormals."""
    rng = np.random.default_rng(seed)
    dtype = np.dtype(dtype)
    count = int(np.prod(shape))
    flat = np.frombuffer(bytearray(rng.bytes(count * dtype.itemsize)), dtype)
    if dtype.kind == "b":
        flat = flat.view("u1") > 127
    if dtype.kind in "fc":  # Half are of one size, or most sums would equal an operand.
        flat = np.where(rng.random(count) < 0.5, flat, rng.normal(0, 100, count).astype(dtype))
    return flat.astype(dtype).reshape(shape).copy(order=order)


def expected(command, arrays):
    with np.errstate(all="ignore"):
        if command == JOIN:
            return np.concatenate(arrays)
        # One more axis keeps NumPy 1 from judging a scalar's type by its value.
        return functools.reduce(np.add, [array[None] for array in arrays])[0]


def assert_same(found, wanted):
    """Bit for bit, apart from the payloads of NaNs."""
    assert (found.dtype, found.shape) == (wanted.dtype.newbyteorder("="), wanted.shape)
    found, wanted = found.ravel(), wanted.ravel().astype(found.dtype)
    if found.dtype.kind == "c":
        found, wanted = found.view(found.real.dtype), wanted.view(found.real.dtype)
    bits = f"u{found.itemsize}"
    wrong = (found.view(bits) != wanted.view(bits)) & ~(np.isnan(found) & np.isnan(wanted))
    assert not wrong.any(), f"{wrong.sum()} differ, the first at {wrong.argmax()}"


def npy_bytes(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def save(folder, arrays):
    paths = [folder / f"{i}.npy" for i in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        np.save(path, array)
    return paths


def result(target, command, folder, *arguments, **options):
    target.run(command, *arguments, "-o", folder / "out.npy", **options)
    return np.load(folder / "out.npy")


def check(target, command, folder, arrays, **options):
    found = result(target, command, folder, *save(folder, arrays), **options)
    assert_same(found, expected(command, arrays))
    return found


def refusal(target, command, *arguments, status=3, **options):
    """The one line of a failure that prints nothing else."""
    done = target.run(command, *arguments, status=status, **options)
    assert not done.stdout
    assert done.stderr.startswith(f"{command}: ")
    assert done.stderr.count("\n") == 1
    return done.stderr


@contextmanager
def pipes(*contents):
    """Names and options for a command, as the shell's <(...) would give them."""

    def feed(fd, content):
        with suppress(BrokenPipeError), open(fd, "wb") as pipe:
            pipe.write(content)

    ends = [os.pipe() for _ in contents]
    for (_, fd), content in zip(ends, contents, strict=True):
        threading.Thread(target=feed, args=(fd, content), daemon=True).start()
    try:
        yield [f"/dev/fd/{fd}" for fd, _ in ends], {"pass_fds": [fd for fd, _ in ends]}
    finally:
        for fd, _ in ends:
            os.close(fd)
