"""gpuvec.warp, on Warp's CPU device or a GPU."""

import contextlib
import gc
import runpy
import subprocess
import sys
import warnings

import gpuvec
import gpuvec.warp
import numpy as np
import pytest
import warp as wp
from support import DEVICE, failing, on_cpu, program_in
from warp_tables import Brains, Numbers, Things

THREADS = wp.constant(1024)
MANY = 20_000 if DEVICE == "cpu" else 3_000_000


@pytest.fixture(autouse=True)
def device():
    with wp.ScopedDevice(DEVICE):
        wp.load_module(sys.modules[__name__], device=DEVICE)
        yield


@wp.kernel
def push_things(out: Things.Rows):
    n = wp.tid()
    x = float(n)
    pose = wp.transform(wp.vec3(x), wp.quat_identity())
    if n % 3 != 0:
        Things.push(
            out,
            n,
            n % 2 == 0,
            wp.float16(n % 7),
            wp.vec3(x, 1.0, 2.0),
            wp.mat22d(wp.float64(n)),
            pose,
            wp.bfloat16(n % 100),
            Brains(wp.bfloat16(1.0), wp.bfloat16(2.0), wp.bfloat16(n % 100)),
            wp.uint8(n % 200),
        )


@wp.kernel
def push_runs(out: Numbers.Rows):
    n = wp.tid()
    first = Numbers.claim(out, n % 4)
    if first >= 0:
        for i in range(n % 4):
            out.number[first + i] = n


@wp.kernel
def push_sevens(out: Numbers.Rows):
    Numbers.push(out, 7)


@wp.kernel
def add_up(rows: Numbers.Rows, total: wp.array(dtype=wp.int64)):
    for row in range(wp.tid(), gpuvec.warp.size(rows), THREADS):
        wp.atomic_add(total, 0, wp.int64(rows.number[row]))


@wp.kernel
def add_up_a_buffer(
    count: wp.array(dtype=int), numbers: wp.array(dtype=int), total: wp.array(dtype=wp.int64)
):
    for row in range(wp.tid(), wp.min(count[0], numbers.shape[0]), THREADS):
        wp.atomic_add(total, 0, wp.int64(numbers[row]))


@wp.kernel
def split(source: Numbers.Rows, out: Numbers.Rows):
    for row in range(wp.tid(), gpuvec.warp.size(source), THREADS):
        Numbers.push(out, 2 * source.number[row])
        Numbers.push(out, 2 * source.number[row] + 1)


@wp.kernel
def count_down(left: wp.array(dtype=int)):
    left[0] -= 1


@wp.kernel
def set_count(count: wp.array(dtype=int), value: int):
    count[0] = value


@wp.kernel
def push_and_square(x: wp.array(dtype=float), y: wp.array(dtype=float), out: Numbers.Rows):
    Numbers.push(out, wp.tid())
    Numbers.claim(out, 1)
    y[wp.tid()] = x[wp.tid()] * x[wp.tid()]


def totals(table):
    """By the table's own size, and by a kernel that knows nothing of tables."""
    both = [wp.zeros(1, dtype=wp.int64) for _ in range(2)]
    wp.launch(add_up, THREADS, [table.rows, both[0]])
    wp.launch(add_up_a_buffer, THREADS, [table.count, table.number, both[1]])
    return [int(total.numpy()[0]) for total in both]


def test_the_manuals_program(tmp_path):
    file = tmp_path / "manual.py"
    file.write_text(program_in("python-warp.md", "class Contacts"))
    scope = runpy.run_path(str(file), run_name="manual")
    assert scope["contacts"].sync() == 1000 and not scope["x"].numpy().any()


def test_every_kind_of_column():
    things = Things()
    assert things.view("pose").shape == (0,)
    wp.launch(push_things, MANY, [things.rows])
    found = {name: things.view(name).numpy() for name in Things.columns}
    n = found["number"]
    assert np.array_equal(np.sort(n), np.flatnonzero(np.arange(MANY) % 3))
    assert np.array_equal(found["flag"], n % 2 == 0) and np.array_equal(found["half"], n % 7)
    for numbers in [found["place"][:, 0], found["turn"][:, 1, 0], found["pose"][:, 2]]:
        assert np.array_equal(numbers, n)
    assert np.array_equal(found["byte"], n % 200)
    assert list(map(float, things.view("brain")[:50].list())) == list(n[:50] % 100)
    assert found["brains"].shape == (len(n), 3)
    assert np.array_equal(found["brains"][:, 2], found["brain"])
    assert all(things.view(name).dtype is dtype for name, dtype in Things.columns.items())
    assert things.count.numpy()[0] == things.sync() == len(n)


def test_runs_stay_together_and_kernels_read_by_the_devices_size():
    table, n = Numbers(), np.arange(MANY)
    for _ in range(2):
        table.clear()
        wp.launch(push_runs, MANY, [table.rows])
        assert totals(table) == [int((n * (n % 4)).sum())] * 2
    found = table.view("number").numpy()
    assert np.count_nonzero(np.diff(found)) + 1 == np.count_nonzero(n % 4)
    assert table.bytes_held <= 2 * found.nbytes + (4 << 20)


def test_a_table_grows_within_a_loop_in_a_graph():
    one, other, left = Numbers(), Numbers(), wp.full(1, 7, dtype=int)
    wp.launch(push_runs, 2, [one.rows])

    def double_twice():
        for source, out in [(one, other), (other, one)]:
            out.clear()
            wp.launch(split, THREADS, [source.rows, out.rows])
        wp.launch(count_down, 1, [left])

    with wp.ScopedCapture() as capture:
        wp.capture_while(left, double_twice)
        with pytest.raises(gpuvec.Error, match="captured"):
            one.sync()
    for rounds, rows in [(7, 4**7), (2, 4**9)]:
        left.fill_(rounds)
        wp.capture_launch(capture.graph)
        assert np.array_equal(np.sort(one.view("number").numpy()), np.arange(rows, 2 * rows))


def test_a_refusal_has_its_exact_count():
    table = Numbers(max_rows=1000)
    for _ in range(2):
        table.clear()
        wp.launch(push_runs, 4000, [table.rows])
        found = totals(table)
        with pytest.raises(gpuvec.Error, match="would pass 1000") as caught:
            table.sync()
        assert caught.value.status is gpuvec.Status.FULL
        assert 997 < table.sync() == table.count.numpy()[0] == 6000 - caught.value.refused
        assert found == [table.view("number").numpy().sum()] * 2


def overfull():
    """A table of ten rows, that has refused five and has not said so yet."""
    table = Numbers(max_rows=10)
    for _ in range(15):
        wp.launch(push_runs, 2, [table.rows])
    return table


def test_closing_raises_a_refusal_and_frees_the_memory():
    table = overfull()
    table.clear()
    with pytest.raises(gpuvec.Error, match="5 rows were refused") as caught, table:
        pass
    assert (caught.value.refused, table.bytes_held) == (5, 0)
    table.close()


def drop(tables):
    tables.clear()


def close_in_a_capture(tables):
    with wp.ScopedCapture():
        tables[0].close()
    Numbers().close()  # Any later call does what was put off.


def drop_in_a_capture(tables):
    with wp.ScopedCapture():
        tables.clear()
    Numbers().close()


def leave_by_another_exception(tables):
    with pytest.raises(ZeroDivisionError), tables[0]:
        raise ZeroDivisionError


@pytest.mark.parametrize(
    "end", [drop, close_in_a_capture, drop_in_a_capture, leave_by_another_exception]
)
def test_a_refusal_that_cannot_be_raised_is_a_warning_each_time(end):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", RuntimeWarning)
        for _ in range(2):
            end([overfull()])
    ours = [warning for warning in caught if "5 rows were refused" in str(warning.message)]
    assert [(each.category, each.filename) for each in ours] == [(RuntimeWarning, __file__)] * 2


def test_a_refusal_is_reported_once(recwarn):
    table = overfull()
    with failing("FULL"):
        table.view("number")
    del table
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]


def test_a_refusal_is_a_warning_when_the_program_ends():
    program = f"""
import sys, warp as wp
sys.path[:0] = {sys.path}
import {__name__} as cases
wp.set_device({DEVICE!r})
table = cases.overfull()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert done.stderr.count(b"RuntimeWarning: gpuvec.warp: 5 rows were refused") == 1


def test_zeroing_the_count_clears_the_table():
    table = Numbers()
    with wp.ScopedCapture() as capture:
        table.count.zero_()
        wp.launch(push_runs, 4, [table.rows])
    for _ in range(3):
        wp.capture_launch(capture.graph)
    assert (table.sync(), totals(table)) == (6, [14, 14])


@pytest.mark.parametrize("then", ["nothing", "push", "clear"])
@pytest.mark.parametrize(
    "write",
    [
        lambda count: count.fill_(2),
        lambda count: wp.copy(count, wp.zeros(1, dtype=int)),
        lambda count: wp.launch(set_count, 1, [count, 0]),
        lambda count: wp.launch(set_count, 1, [count, 100]),
    ],
)
def test_any_other_write_to_the_count_is_reported(write, then):
    table = Numbers()
    wp.launch(push_runs, 4, [table.rows])
    write(table.count)
    if then == "push":
        wp.launch(push_runs, 4, [table.rows])
    elif then == "clear":
        table.clear()
    with failing("INVALID", "written to the table's count"):
        table.sync()
    assert table.sync() == table.count.numpy()[0] == {"nothing": 6, "push": 12, "clear": 0}[then]


@pytest.mark.parametrize("seed", range(4))
def test_a_random_program_agrees_with_a_list(seed):
    random, limit = np.random.default_rng(seed), 4000
    table, numbers, refused = Numbers(max_rows=limit), [], 0
    for step in random.choice(["push", "push", "push", "clear", "zero", "sync", "fill"], 60):
        room = limit - len(numbers)
        if step == "push" and not refused:
            threads = int(random.integers(1, 1 + max(room // 2, 1)))
            wp.launch(push_runs, threads, [table.rows])
            numbers += [n for n in range(threads) for _ in range(n % 4)]
        elif step == "fill" and not refused:
            for _ in range(2):
                wp.launch(push_sevens, room + 1, [table.rows])
            numbers, refused = numbers + [7] * room, room + 2
        elif step in ("clear", "zero"):
            table.clear() if step == "clear" else table.count.zero_()
            numbers = []
        elif step == "sync" and refused:
            with failing("FULL", f"{refused} rows were refused"):
                table.sync()
            refused = 0
        elif step == "sync":
            assert sorted(table.view("number").numpy()) == sorted(numbers)
        assert totals(table) == [sum(numbers)] * 2
    with failing("FULL", f"{refused} rows") if refused else contextlib.nullcontext():
        table.close()


@pytest.mark.parametrize(("name", "value"), [("requires_grad", True), ("grad", "an array")])
def test_a_column_refuses_a_gradient(name, value):
    with pytest.raises(TypeError, match="no gradient"):
        setattr(Numbers(max_rows=10).number, name, value)


@pytest.mark.parametrize(
    "operation",
    [
        lambda column: column.zero_(),
        lambda column: column.fill_(1),
        lambda column: column.numpy(),
        lambda column: column[:5],
        lambda column: column.reshape((-1, 1)),
        lambda column: wp.copy(wp.zeros(5, dtype=int), column, count=5),
        lambda column: wp.to_dlpack(column),
        np.asarray,
    ],
)
def test_work_on_a_whole_column_is_refused(operation):
    table = Numbers()
    with pytest.raises(TypeError, match="view" if operation is not np.asarray else None):
        operation(table.number)
    assert "column of int32" in str(table.number)


@pytest.mark.parametrize("ending", ["close", "drop"])
def test_a_graph_that_outlives_its_table_touches_nothing(ending):
    table, total = Numbers(), wp.zeros(1, dtype=wp.int64)
    with wp.ScopedCapture() as capture:
        wp.launch(push_runs, MANY, [table.rows])
        wp.launch(add_up, THREADS, [table.rows, total])
        wp.launch(add_up_a_buffer, THREADS, [table.count, table.number, total])
    wp.capture_launch(capture.graph)
    view = table.view("number")
    before = view.numpy().copy()
    if ending == "close":
        table.close()
        with pytest.raises(ValueError, match="closed"):
            table.clear()
    del table
    gc.collect()
    others = [Numbers() for _ in range(3)]
    total.zero_()
    wp.capture_launch(capture.graph)
    assert [other.sync() for other in others] == [0] * 3
    assert np.array_equal(view.numpy(), before)
    # Warp's graphs on the CPU keep their arguments, and so a table that was only dropped.
    assert total.numpy()[0] == 0 or (DEVICE, ending) == ("cpu", "drop")


def test_the_rows_keep_their_table():
    rows, total = Numbers().rows, wp.zeros(1, dtype=wp.int64)
    gc.collect()
    wp.launch(push_runs, 4, [rows])
    wp.launch(add_up, THREADS, [rows, total])
    assert total.numpy()[0] == 1 + 4 + 9


def test_the_count_keeps_its_table():
    table = Numbers()
    wp.launch(push_runs, 4, [table.rows])
    count = table.count
    del table
    gc.collect()
    assert count.numpy()[0] == 6


def test_a_backward_pass_pushes_nothing_again():
    table = Numbers()
    x, y = (wp.full(5, 3.0, requires_grad=True) for _ in range(2))
    with wp.Tape() as tape:
        wp.launch(push_and_square, 5, [x, y, table.rows])
    tape.backward(grads={y: wp.ones(5)})
    assert (table.sync(), x.grad.numpy().tolist()) == (10, [6] * 5)


@pytest.mark.parametrize(
    ("columns", "words"),
    [({}, "no annotated"), ({"count": int}, "'count'"), ({"text": bytes}, "column text")],
)
def test_a_table_that_cannot_be_is_refused(columns, words):
    with pytest.raises(TypeError, match=words):
        gpuvec.warp.table(type("Wrong", (), {"__annotations__": columns}))


@on_cpu
def test_its_kernels_compile_for_a_gpu(tmp_path):
    for module in (__name__, "gpuvec.warp"):
        wp.compile_aot_module(module, arch=75, module_dir=tmp_path, use_ptx=True)
    assert any("globaltimer" in file.read_text() for file in tmp_path.rglob("*.ptx"))
