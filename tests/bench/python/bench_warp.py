"""Times a captured step that finds and solves contacts, in a table and in a fixed buffer."""

# A type checker does not see the members that a class's decorator adds.
# mypy: disable-error-code="attr-defined, name-defined"

import statistics
import sys
import time
from typing import Any

import gpuvec.warp
import numpy as np
import warp as wp

POINTS, FURTHEST, ROOM = 1_000_000, 0.02, 32_000_000
THREADS = wp.constant(1 << 18)

wp.set_module_options({"enable_backward": False})


@gpuvec.warp.table
class Contacts:
    one: int
    other: int
    normal: wp.vec3
    depth: float


@wp.struct
class Fixed:
    count: wp.array[int]
    one: wp.array[int]
    other: wp.array[int]
    normal: wp.array[wp.vec3]
    depth: wp.array[float]


@wp.kernel
def collide(
    grid: wp.uint64, x: wp.array[wp.vec3], reach: wp.array[float], out: Contacts.Rows
) -> None:
    i = wp.hash_grid_point_id(grid, wp.tid())
    for j in wp.hash_grid_query(grid, x[i], reach[0]):
        gap = x[i] - x[j]
        if j > i and wp.length(gap) < reach[0]:
            Contacts.push(out, i, j, wp.normalize(gap), 1.0 - wp.length(gap) / reach[0])


@wp.kernel
def collide_fixed(
    grid: wp.uint64, x: wp.array[wp.vec3], reach: wp.array[float], out: Fixed
) -> None:
    i = wp.hash_grid_point_id(grid, wp.tid())
    for j in wp.hash_grid_query(grid, x[i], reach[0]):
        gap = x[i] - x[j]
        if j > i and wp.length(gap) < reach[0]:
            row = wp.atomic_add(out.count, 0, 1)
            if row < out.one.shape[0]:
                out.one[row] = i
                out.other[row] = j
                out.normal[row] = wp.normalize(gap)
                out.depth[row] = 1.0 - wp.length(gap) / reach[0]


@wp.kernel
def solve(contacts: Fixed, loads: wp.array[int]) -> None:
    """It reads the table too, unchanged."""
    for row in range(wp.tid(), contacts.count[0], THREADS):
        wp.atomic_add(loads, contacts.one[row], int(1000.0 * contacts.depth[row]))
        wp.atomic_add(loads, contacts.other[row], int(1000.0 * contacts.normal[row][0]))


def milliseconds(graph: Any) -> float:
    wp.synchronize()
    start = time.perf_counter()
    for _ in range(5):
        wp.capture_launch(graph)
    wp.synchronize()
    return 1000 * (time.perf_counter() - start) / 5


def main() -> int:
    x = wp.array(np.random.default_rng(1).random((POINTS, 3)), dtype=wp.vec3)
    grid, reach = wp.HashGrid(64, 64, 64), wp.zeros(1)
    grid.build(x, FURTHEST)
    table, as_fixed, fixed = Contacts(), Fixed(), Fixed()
    as_fixed.count, fixed.count = table.count, wp.zeros(1, dtype=int)
    for name, dtype in Contacts.columns.items():
        setattr(as_fixed, name, getattr(table, name))
        setattr(fixed, name, wp.empty(ROOM, dtype=dtype))

    graphs, loads = [], [wp.zeros(POINTS, dtype=int) for _ in range(2)]
    ways = [
        (table.clear, collide, table.rows, as_fixed),
        (fixed.count.zero_, collide_fixed, fixed, fixed),
    ]
    for (clear, kernel, out, contacts), load in zip(ways, loads):
        with wp.ScopedCapture() as capture:
            clear()
            load.zero_()
            wp.launch(kernel, POINTS, [grid.id, x, reach, out])
            wp.launch(solve, THREADS, [contacts, load])
        graphs.append(capture.graph)

    right = True
    for length, target in [(FURTHEST / 4.8, 0.75), (FURTHEST / 2, 0.9), (FURTHEST, 0.9)]:
        reach.fill_(length)
        rounds = [[milliseconds(graph) for graph in graphs] for _ in range(10)]
        ours, theirs = map(statistics.median, zip(*rounds[1:]))
        right &= table.sync() == fixed.count.numpy()[0]
        right &= np.array_equal(loads[0].numpy(), loads[1].numpy())
        verdict = ("met" if theirs >= target * ours else "MISSED") + ("" if right else ", WRONG")
        print(
            f"a Warp step of {table.sync()} contacts: {ours:.3f} ms in {table.bytes_held >> 20} MiB, "
            f"a fixed buffer {theirs:.3f} ms in {24 * ROOM >> 20}, {theirs / ours:.2f} x; "
            f"target {target} x: {verdict}"
        )
    return int(not right)


if __name__ == "__main__":
    sys.exit(main())
