"""Programs that load the shared library with ctypes. test_library.py runs each in a process."""

import _ctypes
import ctypes
import os
import sys
from ctypes import byref, c_int, c_size_t, c_void_p

import numpy as np

TYPES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "bf16", "f4", "f8"]
PATH = os.path.join(os.environ.get("GPUVEC_BUILDDIR", "."), "lib/.libs/libgpuvec.so")


class Device:
    def __init__(self, index):
        self.library = ctypes.CDLL(PATH)
        self.library.gpuvec_data.restype = c_void_p
        self.library.gpuvec_last_error.restype = ctypes.c_char_p
        self.handle = c_void_p()
        self.call("device_open", byref(self.handle), c_int(index))

    def call(self, name, *arguments):
        """A plain integer among the arguments is a size."""
        arguments = [c_size_t(a) if isinstance(a, int) else a for a in arguments]
        status = getattr(self.library, f"gpuvec_{name}")(*arguments)
        assert status == 0, self.library.gpuvec_last_error()

    def upload(self, values):
        array = c_void_p()
        self.call("create", byref(array), self.handle, values.itemsize, None)
        self.call("append", array, c_void_p(values.ctypes.data), values.size, None)
        return array

    def add(self, name, a, b):
        arrays = [self.upload(a), self.upload(b)]
        x, y = (c_void_p(self.library.gpuvec_data(array)) for array in arrays)
        result = np.empty_like(a)
        self.call("add", self.handle, c_int(TYPES.index(name)), x, x, y, a.size, None)
        self.call("read", arrays[0], 0, a.size, c_void_p(result.ctypes.data), None)
        for array in arrays:
            self.call("destroy", array, None)
        return result

    def close(self):
        self.library.gpuvec_device_close(self.handle)


def operands(size):
    """Random bits beside other random bits, near neighbours, and their negatives."""
    random = np.random.default_rng(size)
    a = np.frombuffer(random.bytes(size << 19), f"u{size}")
    near = a ^ (a[::-1] >> a.dtype.type(3 + size))
    sign = a.dtype.type(1 << (8 * size - 1))
    return np.tile(a, 3), np.concatenate([a[::-1], near, near ^ sign])


def compare(name, a, b, found, expected, nans):
    wrong = np.flatnonzero((found != expected) & ~(nans(found) & nans(expected)))
    assert wrong.size == 0, (
        name,
        [[hex(x[i]) for x in (a, b, found, expected)] for i in wrong[:5]],
    )


def against_numpy(device):
    np.seterr(all="ignore")
    for name in set(TYPES) - {"bf16"}:
        a, b = operands(np.dtype(name).itemsize)
        expected = (a.view(name) + b.view(name)).view(a.dtype)
        found = device.add(name, a, b)
        compare(name, a, b, found, expected, lambda x, name=name: np.isnan(x.view(name)))
    device.close()


def against_pytorch(device):
    import torch

    a, b = operands(2)
    x, y = (torch.from_numpy(bits.view("i2")).view(torch.bfloat16) for bits in (a, b))
    expected = (x + y).view(torch.int16).numpy().view("u2")
    compare("bf16", a, b, device.add("bf16", a, b), expected, lambda x: x & 0x7FFF > 0x7F80)
    device.close()


def begin_push(device, array):
    """On a GPU this starts the library's one lasting thread."""
    if device.library.gpuvec_device_index(device.handle) >= 0:
        device.call("push_begin", array, ctypes.create_string_buffer(64), None)


def exit_with_live_arrays(device):
    array = device.upload(np.ones(1 << 22))
    data = c_void_p(device.library.gpuvec_data(array))
    device.call("add", device.handle, c_int(TYPES.index("f8")), data, data, data, 1 << 22, None)
    begin_push(device, array)


def dlclose_and_go_on(device):
    index = device.library.gpuvec_device_index(device.handle)
    begin_push(device, device.upload(np.ones(1 << 22)))
    _ctypes.dlclose(device.library._handle)
    # fork() runs the library's handlers, which must still be there.
    if (child := os.fork()) == 0:
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    assert Device(index).add("f8", np.ones(1), np.ones(1)) == [2]


if __name__ == "__main__":
    globals()[sys.argv[1]](Device(int(sys.argv[2])))
