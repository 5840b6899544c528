"""What rests on Warp's private names: the passes that run a kernel again, and a column's address.

The captured cases also show that Warp's graphs on the CPU may record that address.
"""

import re

import gpuvec.warp
import numpy as np
import pytest
import warp as wp
from support import DEVICE, on_cpu
from warp_tables import Numbers

COUNT = 1000
DETERMINISTIC = {"deterministic": wp.DeterministicMode.RUN_TO_RUN, "enable_backward": False}
deterministic = wp.kernel(module="unique", module_options=DETERMINISTIC)


@pytest.fixture(autouse=True)
def device():
    with wp.ScopedDevice(DEVICE):
        yield


@wp.struct
class Inner:
    rows: Numbers.Rows


@wp.struct
class Outer:
    scale: float
    inner: Inner


@wp.func
def push_one(out: Numbers.Rows, number: int):
    Numbers.push(out, number)


@wp.func
def push_two_and_square(out: Numbers.Rows, number: int, x: float):
    push_one(out, number)
    row = Numbers.claim(out, 1)
    if row >= 0:
        out.number[row] = -number
    return x * x


@wp.kernel
def square(x: wp.array[float], y: wp.array[float], out: Numbers.Rows):
    y[wp.tid()] = push_two_and_square(out, wp.tid(), x[wp.tid()])


@wp.kernel
def square_in_a_struct(x: wp.array[float], y: wp.array[float], out: Outer):
    y[wp.tid()] = out.scale * push_two_and_square(out.inner.rows, wp.tid(), x[wp.tid()])


@wp.kernel
def push_in_the_kernel(out: Inner):
    Numbers.push(out.rows, wp.tid())
    Numbers.push(out.rows, -wp.tid())


@wp.kernel
def weigh(x: wp.array[float], y: wp.array[float], rows: Numbers.Rows):
    if wp.tid() < gpuvec.warp.size(rows):
        wp.atomic_add(y, 0, x[0] * float(wp.abs(rows.number[wp.tid()])))


@wp.kernel
def weigh_a_buffer(
    x: wp.array[float], y: wp.array[float], count: wp.array[int], numbers: wp.array[int]
):
    if wp.tid() < count[0]:
        wp.atomic_add(y, 0, x[0] * float(wp.abs(numbers[wp.tid()])))


@deterministic
def take_slots(out: Numbers.Rows, counter: wp.array[int], slots: wp.array[int]):
    push_one(out, wp.tid())
    row = Numbers.claim(out, 1)
    if row >= 0:
        out.number[row] = -wp.tid()
        slots[wp.atomic_add(counter, 0, 1)] = wp.tid()


@deterministic
def add_up_and_double(rows: Numbers.Rows, total: wp.array[float], other: Numbers.Rows):
    number = rows.number[wp.tid()]
    wp.atomic_add(total, 0, float(wp.abs(number)))
    Numbers.push(other, 2 * number)


def assert_holds_each_pair(table, times=1):
    wanted = np.sort(np.tile([*range(COUNT), *range(0, -COUNT, -1)], times))
    assert np.array_equal(np.sort(table.view("number").numpy()), wanted)


def threes():
    return (wp.full(COUNT, 3.0, requires_grad=True) for _ in range(2))


@pytest.mark.parametrize("captured", [False, True])
@pytest.mark.parametrize("kernel", [square, square_in_a_struct], ids=["alone", "in a struct"])
def test_a_tape_pushes_nothing_again_through_a_function(kernel, captured):
    table, outer, (x, y), ones = Numbers(), Outer(), threes(), wp.ones(COUNT)
    outer.scale, outer.inner.rows = 1.0, table.rows

    def step():
        x.grad.zero_()
        with wp.Tape() as tape:
            wp.launch(kernel, COUNT, [x, y, table.rows if kernel is square else outer])
        tape.backward(grads={y: ones})

    step()
    assert_holds_each_pair(table)
    if captured:
        with wp.ScopedCapture() as capture:
            step()
        wp.capture_launch(capture.graph)
    else:
        step()
    assert_holds_each_pair(table, times=2)
    assert (x.grad.numpy() == 6).all()


def test_a_backward_launch_by_hand_pushes_nothing():
    table, (x, y) = Numbers(), threes()
    wp.launch(square, COUNT, [x, y, table.rows])
    y.grad.fill_(1)
    adjoints = [x.grad, y.grad, Numbers.Rows()]
    wp.launch(square, COUNT, [x, y, table.rows], adj_inputs=adjoints, adjoint=True)
    assert_holds_each_pair(table)
    assert (x.grad.numpy() == 6).all()


def test_a_push_in_the_kernel_itself_needs_no_private_name():
    table, inner = Numbers(), Inner()
    inner.rows = table.rows
    wp.launch(push_in_the_kernel, COUNT, [inner])
    wp.launch(push_in_the_kernel, COUNT, [inner], adj_inputs=[Inner()], adjoint=True)
    assert_holds_each_pair(table)


def test_a_backward_pass_reads_the_rows():
    table, (x, y), loss = Numbers(), threes(), wp.zeros(1, requires_grad=True)
    wp.launch(square, COUNT, [x, y, table.rows])
    with wp.Tape() as tape:
        wp.launch(weigh, 3 * COUNT, [x, loss, table.rows])
        wp.launch(weigh_a_buffer, 3 * COUNT, [x, loss, table.count, table.number])
    tape.backward(loss)
    assert x.grad.numpy()[0] == 2 * COUNT * (COUNT - 1)


@pytest.mark.parametrize("captured", [False, True])
def test_the_deterministic_mode_claims_once(captured):
    table, counter, slots = Numbers(), wp.zeros(1, dtype=int), wp.zeros(2 * COUNT, dtype=int)
    wp.launch(take_slots, COUNT, [table.rows, counter, slots])
    assert_holds_each_pair(table)
    if captured:
        with wp.ScopedCapture() as capture:
            wp.launch(take_slots, COUNT, [table.rows, counter, slots])
        wp.capture_launch(capture.graph)
        assert_holds_each_pair(table, times=2)
        assert slots.numpy().tolist() == [*range(COUNT)] * 2
    assert slots.numpy()[:COUNT].tolist() == [*range(COUNT)]


def test_the_deterministic_mode_may_check_columns_for_overlaps():
    table, other, total = Numbers(), Numbers(), wp.zeros(1)
    wp.launch(square, COUNT, [*threes(), table.rows])
    wp.launch(add_up_and_double, 2 * COUNT, [table.rows, total, other.rows])
    assert (total.numpy()[0], other.sync()) == (COUNT * (COUNT - 1), 2 * COUNT)


@on_cpu
def test_the_deterministic_mode_would_tell_a_claim_its_pass(tmp_path):
    """Only a GPU has a counting pass, so this reads the code for one."""
    wp.compile_aot_module(take_slots.module, arch=75, module_dir=tmp_path, use_ptx=True)
    (source,) = (file.read_text() for file in tmp_path.rglob("*.cu"))
    for name in "push", "claim":
        function = re.search(rf" Numbers_{name}_\d+\((.*?)\)\s*\{{(.*?)\n\}}", source, re.DOTALL)
        assert "wp::det_ctx det_ctx" in function[1]
        assert "= gpuvec_is_counting_0();" in function[2]
    assert "det_ctx{_wp_det_phase," in source


@on_cpu
def test_the_deterministic_mode_could_check_columns_for_overlaps():
    from warp._src.deterministic import _deterministic_arrays_overlap as overlap

    table = Numbers()
    assert overlap(table.number, table.rows.number)
    assert not overlap(table.number, table.count)
