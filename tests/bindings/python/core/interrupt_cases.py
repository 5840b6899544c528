"""Ctrl-C at every line and in every call of the C module, and fork() while threads are in calls."""

import contextlib
import copy
import ctypes
import gc
import io
import itertools
import os
import pickle
import signal
import tempfile
import threading
import time
from pathlib import Path

import gpuvec
import numpy as np
import pytest
from support import DEVICE, MIB, TARGET, holding, interrupted_at, on_fake

ROWS = np.arange(12).reshape(6, 2)
SPAN = 16 << 30  # the addresses of each array, which no other mapping comes near
MASK = np.array([True, False] * 3)


class Scene:
    """An array, with whatever else the step under test needs."""

    def __init__(self, path, prepare):
        self.path = path
        self.a = holding(
            ROWS, max_rows=SPAN // 16, shared=path if prepare in (share, attach) else None
        )
        if prepare:
            prepare(self)

    def outline(self):
        """From another thread, which would hang on a lock that was left taken."""
        found = []
        thread = threading.Thread(target=lambda: found.append(outline(self.a)), daemon=True)
        thread.start()
        thread.join(60)
        return found[0]


def outline(array):
    if array.closed:
        return "closed"
    suspended = array.suspended
    if not array.read_only:
        array.resume()
        array.reserve(1)  # an open push, or a wrong flag, would refuse this
    return suspended, array.read().tolist()


def sleep(s):
    s.a.suspend()


def truncate_under_a_view(s):
    s.view = s.a.view()
    s.a.truncate(2)


def share(s):
    s.reader = gpuvec.attach(s.path)


def attach(s):
    s.writer, s.a = s.a, gpuvec.attach(s.path)
    s.writer.publish(wait=True)


def save(s):
    s.saved = pickle.dumps(s.a)


def push(s):
    with s.a.push(holding(ROWS, max_rows=SPAN // 16)) as sink:
        sink.order(1)
        sink.sync()


def leave(s):
    with s.a:
        pass


def drop(s):
    other = holding(ROWS, max_rows=SPAN // 16)
    other.__dlpack__()
    del other


def queries(s):
    names = [name for name, member in vars(gpuvec.Array).items() if isinstance(member, property)]
    return repr(s.a), len(s.a), [getattr(s.a, name, None) for name in names]


STEPS = {
    "Array": (None, lambda s: gpuvec.Array("f4", (3,), device=DEVICE, shared=s.path)),
    "append": (None, lambda s: s.a.append(ROWS)),
    "append a list": (None, lambda s: s.a.append([[1, 2]])),
    "append itself": (None, lambda s: s.a.append(s.a)),
    "append where": (None, lambda s: s.a.append(ROWS, where=MASK)),
    "extend": (truncate_under_a_view, lambda s: s.a.extend(3)),
    "resize": (None, lambda s: s.a.resize(9)),
    "reserve": (None, lambda s: s.a.reserve(MIB // 2)),
    "truncate": (None, lambda s: s.a.truncate(1)),
    "keep": (None, lambda s: s.a.keep(MASK)),
    "erase": (None, lambda s: s.a.erase(1, 2)),
    "read": (None, lambda s: s.a.read()),
    "index": (None, lambda s: s.a[1:4]),
    "assign": (None, lambda s: s.a.__setitem__(2, [7, 7])),
    "sync": (None, lambda s: s.a.sync()),
    "view": (None, lambda s: (s.a.view(100).__dlpack__(), s.a.__dlpack__(copy=True))),
    "copy": (None, lambda s: (s.a.copy("cpu"), copy.deepcopy(s.a))),
    "shrink_to_fit": (truncate_under_a_view, lambda s: s.a.shrink_to_fit()),
    "suspend": (None, lambda s: s.a.suspend()),
    "suspend and discard": (None, lambda s: s.a.suspend(keep=False)),
    "resume": (sleep, lambda s: s.a.resume()),
    "close": (None, lambda s: s.a.close()),
    "close a shared one": (share, leave),
    "drop": (None, drop),
    "publish": (share, lambda s: s.a.publish()),
    "attach": (share, lambda s: gpuvec.attach(s.path, dtype="u1")),
    "follow": (attach, lambda s: s.a.follow(6, 60)),
    "grant": (None, lambda s: s.a.grant(DEVICE)),
    "pickle": (None, lambda s: pickle.dumps(s.a)),
    "load": (save, lambda s: gpuvec.load(io.BytesIO(s.saved), device=DEVICE)),
    "empty_cache": (None, lambda s: gpuvec.empty_cache()),
    "queries": (None, queries),
    **({} if TARGET == "cpu" else {"push": (None, push)}),
}


def test_every_public_method_has_a_step():
    named = {name.split()[0] for name in STEPS} | {"push", "get_include"}
    members = {**vars(gpuvec.Array), **{name: getattr(gpuvec, name) for name in gpuvec.__all__}}
    functions = {name for name, member in members.items() if hasattr(member, "__code__")}
    assert {name for name in functions if not name.startswith("_")} <= named


def resources():
    """The threads, the open descriptors, and the arrays that still have addresses."""
    gpuvec.empty_cache()
    reserved = int(Path("/proc/self/statm").read_text().split()[0]) * os.sysconf("SC_PAGESIZE")
    return len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd")), reserved / SPAN


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own are too long for a socket
        yield Path(folder, "array")


def check_outcomes(path, name, attempts):
    """Each attempt runs the step and says whether it was interrupted. The last one is not."""
    prepare, step = STEPS[name]
    done = Scene(path, prepare)
    step(done)
    allowed = [done.outline()]
    del done
    allowed.append(Scene(path, prepare).outline())
    before, count = resources(), 0
    for attempt in attempts:
        scene = Scene(path, prepare)
        interrupted = attempt(step, scene)
        assert scene.outline() in (allowed if interrupted else allowed[:1])
        del scene
        assert not path.exists()
        # A thread that has been joined may be listed for a moment longer.
        deadline = time.monotonic() + 20
        while not (np.array(resources()) < np.array(before) + 0.5).all():
            assert time.monotonic() < deadline, (resources(), before)
        if not interrupted:
            break
        count += 1
    return count


@pytest.mark.parametrize("name", STEPS)
def test_ctrl_c_at_every_line(path, name):
    gc.collect()
    attempts = (lambda *call, nth=nth: interrupted_at(nth, *call) for nth in itertools.count())
    assert check_outcomes(path, name, attempts) >= 2


DICTIONARY_STEPS = {
    "insert": lambda d: d.insert(ROWS + 4),
    "find": lambda d: (d.find(ROWS), d.keys.read(), repr(d), d.bytes_held),
    "keep": lambda d: d.keep(MASK),
    "clear": lambda d: d.clear(),
    "close": lambda d: d.close(),
    "copy": copy.copy,
}


@pytest.mark.parametrize("name", DICTIONARY_STEPS)
def test_ctrl_c_at_every_line_of_a_dictionary(name):
    outcomes = []
    for nth in itertools.count():
        d = gpuvec.Dictionary(ROWS.dtype, (2,), device=DEVICE)
        d.insert(ROWS)
        interrupted = interrupted_at(nth, DICTIONARY_STEPS[name], d)
        outcomes.append("closed" if "closed" in repr(d) else (len(d), d.find(ROWS).tolist()))
        if not interrupted:
            break
    assert all(outcome in [(6, list(range(6))), outcomes[-1]] for outcome in outcomes)


def signal_in(call):
    """A real SIGINT, while the step stands still in that call of the driver."""

    def attempt(step, scene):
        fake, main, over = ctypes.CDLL("libcuda.so.1"), threading.get_ident(), threading.Event()

        def send():
            while not over.wait(0.001):
                if fake.fake_stalled():
                    signal.pthread_kill(main, signal.SIGINT)
                    break
            fake.fake_proceed()

        fake.fake_stalled.restype = ctypes.c_bool
        fake.fake_stall(call)
        thread = threading.Thread(target=send)
        thread.start()
        with contextlib.suppress(KeyboardInterrupt):
            step(scene)
            over.set()
            thread.join()
        over.set()
        thread.join()
        return True

    return attempt


@on_fake
@pytest.mark.parametrize("name", STEPS)
def test_sigint_within_the_driver(path, name):
    calls = [b"CtxSynchronize", b"StreamSynchronize", b"MemCreate", b"MemAddressReserve"]
    check_outcomes(path, name, map(signal_in, calls))


@on_fake
def test_ctrl_c_while_a_framework_frees_memory(monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    ballast, array = gpuvec.Array("u1", device=0), holding(ROWS)
    ballast.reserve(980 * MIB)
    monkeypatch.setattr(gpuvec._core._frameworks, "_cupy", lambda: None)
    monkeypatch.setattr(gpuvec._core._frameworks, "torch_stream", lambda *_: (1, None))
    torch = type("torch", (), {"cuda": type("cuda", (), {"empty_cache": interrupt})})
    monkeypatch.setattr(gpuvec._core._frameworks, "torch_on_gpu", lambda: torch)
    for call in [lambda: array.resize(10 * MIB), array.push().__enter__]:
        with pytest.raises(KeyboardInterrupt):
            call()
    assert outline(array) == (False, ROWS.tolist())


@contextlib.contextmanager
def unless_it_was_in_use():
    try:
        yield
    except gpuvec.Error as error:
        assert "fork" in str(error)


def use_in_a_child(array, reader):
    """Each array is whole, or says that it is not. Neither hangs, and new ones work."""
    signal.alarm(60)
    with unless_it_was_in_use():  # follow() holds it while it takes in rows.
        assert len(reader) in (0, len(ROWS))
        reader.close()
    with unless_it_was_in_use():
        rows = array.read()
        assert (rows == 7).all()
        array.append([7])
    mine = gpuvec.Array("i8", device="cpu")
    mine.append([1])
    assert mine.read().tolist() == [1]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_while_other_threads_are_in_calls(path):
    array, writer = holding(np.full(10, 7)), holding(ROWS, shared=path)
    reader, over = gpuvec.attach(path), threading.Event()
    works = [
        lambda: (array.append(np.full(MIB // 8, 7)), array.truncate(10), array.shrink_to_fit()),
        lambda: (array.read(), array.copy()),
        lambda: reader.follow(1, 0.2),
    ]

    def repeat(work):
        while not over.is_set():
            work()

    threads = [threading.Thread(target=repeat, args=(work,)) for work in works]
    for thread in threads:
        thread.start()
    try:
        for _ in range(10 if TARGET == "gpu" else 100):
            child = os.fork()
            if child == 0:
                with contextlib.ExitStack() as stack:
                    stack.callback(os._exit, 1)
                    use_in_a_child(array, reader)
                    del array, reader, writer
                    os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
    finally:
        over.set()
        for thread in threads:
            thread.join()
    writer.publish()
    assert reader.follow(6, 60) == 6


def test_a_follower_holds_up_no_other_thread(path):
    writer = holding(ROWS, shared=path)
    reader = gpuvec.attach(path)
    follower = threading.Thread(target=reader.follow, args=(6, 600), daemon=True)
    follower.start()
    start = time.monotonic()
    # If each of these waited for one slice of the follower's, they would take 500 seconds.
    assert [len(reader) for _ in range(10_000)] == [0] * 10_000
    assert reader.follow(0, 0) == 0
    assert time.monotonic() - start < 100
    writer.publish(wait=True)
    follower.join()
    assert len(reader) == 6
