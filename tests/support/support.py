"""What the Python package's cases share. They run on GPUVEC_TARGET: cpu, fake or gpu."""

import contextlib
import ctypes
import os
import re
import signal
import sys
from ctypes import byref, c_size_t, c_uint64, c_void_p
from pathlib import Path

import gpuvec
import pytest

TARGET = os.environ["GPUVEC_TARGET"]
DEVICE = "cpu" if TARGET == "cpu" else "cuda:0"
MIB = 1 << 20

# A shell's background job starts with Ctrl-C ignored, and Python then installs no handler.
signal.signal(signal.SIGINT, signal.default_int_handler)

on_cpu = pytest.mark.skipif(TARGET != "cpu", reason="needs the CPU")
on_driver = pytest.mark.skipif(TARGET == "cpu", reason="needs a driver")
on_fake = pytest.mark.skipif(TARGET != "fake", reason="needs the fake driver")
on_gpu = pytest.mark.skipif(TARGET != "gpu", reason="needs a GPU")


def program_in(document, words):
    """The block of Python in one of the docs that has those words."""
    text = (Path(__file__).parents[2] / "docs" / document).read_text()
    (block,) = [b for b in re.findall(r"```python\n(.*?)```", text, re.DOTALL) if words in b]
    return block


def holding(values, **options):
    array = gpuvec.Array(values.dtype, values.shape[1:], device=DEVICE, **options)
    array.append(values)
    return array


@contextlib.contextmanager
def failing(status, words=""):
    """Like pytest.raises(), but it keeps no traceback, which would keep arrays alive."""
    try:
        yield
    except gpuvec.Error as error:
        found = (error.status, str(error))
        error.__traceback__ = None  # from Python 3.12 on, it forms a cycle through this frame
    else:
        pytest.fail("nothing was raised")
    assert found[0] is gpuvec.Status[status], found
    assert words in found[1]
    assert "gpuvec_" not in found[1]


def interrupted_at(nth, function, *arguments):
    """Raises KeyboardInterrupt at the nth point in the package, and says whether there was one.

    The points are its lines, and the returns from calls into C. A signal that arrives in the midst
    of such a call is raised there.
    """
    package, passed = os.path.dirname(gpuvec.__file__), 0

    def count(frame, event, _):
        nonlocal passed
        if event in ("line", "c_return") and frame.f_code.co_filename.startswith(package):
            passed += 1
            if passed == nth + 1:
                raise KeyboardInterrupt
        return count

    try:
        sys.settrace(count)
        sys.setprofile(count)
        # A tracer that raises within an `except` leaves that exception current. A generator has
        # an exception state of its own, which ends with it.
        next(function(*arguments) for _ in "1")
        sys.settrace(None)  # an interrupt that met a finalizer comes again, by this line
    except KeyboardInterrupt:
        assert passed > nth
    else:
        assert passed <= nth, "the interrupt was lost"
    finally:
        sys.settrace(None)
        sys.setprofile(None)
    return passed > nth


class Driver:
    """A user of CUDA that gpuvec knows nothing about, with one stream of its own."""

    def __init__(self, *, blocking=False):
        gpuvec.Array("u1", device=0)  # starts the driver
        self.library = ctypes.CDLL("libcuda.so.1")
        context, self.stream = c_void_p(), c_void_p()
        self.call("DevicePrimaryCtxRetain", 7000, byref(context), 0)
        self.call("CtxPushCurrent", 4000, context)
        self.call("StreamCreate", 2000, byref(self.stream), 0 if blocking else 1)

    def close(self):
        self.sync()
        self.call("StreamDestroy", 4000, self.stream)
        self.call("CtxPopCurrent", 4000, byref(c_void_p()))
        self.call("DevicePrimaryCtxRelease", 11000, 0)

    def attempt(self, name, version, *arguments):
        found = c_void_p()
        legacy = c_uint64(1)  # what a NULL stream means
        self.library.cuGetProcAddress(f"cu{name}".encode(), byref(found), version, legacy)
        return ctypes.CFUNCTYPE(ctypes.c_int)(found.value)(*arguments)

    def call(self, name, version, *arguments):
        assert self.attempt(name, version, *arguments) == 0, name

    def stall(self):
        """Keeps the stream busy for long enough that the host runs far ahead."""
        if TARGET == "fake":
            self.library.fake_occupy(self.stream)
        else:
            sleep = ctypes.CDLL(None).usleep
            self.call("LaunchHostFunc", 10000, self.stream, sleep, c_void_p(500_000))

    def busy(self):
        if TARGET == "fake":
            return self.library.fake_occupied() > 0
        return self.attempt("StreamQuery", 2000, self.stream) != 0

    def fill(self, address, byte, count):
        self.call("MemsetD8Async", 3020, c_uint64(address), byte, c_size_t(count), self.stream)

    def copy(self, to, source, count):
        self.call("MemcpyAsync", 4000, c_uint64(to), c_uint64(source), c_size_t(count), self.stream)

    def sync(self):
        self.call("StreamSynchronize", 2000, self.stream)

    def begin_capture(self):
        self.call("StreamBeginCapture", 10010, self.stream, 0)

    def end_capture(self):
        """Fails if the capture was spoiled."""
        graph = c_void_p()
        self.call("StreamEndCapture", 10000, self.stream, byref(graph))
        self.call("GraphDestroy", 10000, graph)

    def is_mapped(self, address):
        which, kind = ctypes.c_int(2), ctypes.c_uint()  # CU_POINTER_ATTRIBUTE_MEMORY_TYPE
        answer = c_void_p(ctypes.addressof(kind))
        self.call("PointerGetAttributes", 7000, 1, byref(which), byref(answer), c_uint64(address))
        return kind.value != 0
