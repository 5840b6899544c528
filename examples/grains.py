# SPDX-License-Identifier: MIT
"""Pours grains into a heap in Warp. One captured step finds their contacts, however many there are.

The grains start apart, in the air, with hardly a contact. In the heap each touches several others.
"""

# A type checker does not see the members that a class's decorator adds.
# mypy: disable-error-code="attr-defined, name-defined"

import sys

import gpuvec.warp
import numpy as np
import warp as wp

RADIUS, STIFFNESS, DAMPING, FRICTION, DT = 0.5, 4000.0, 25.0, 8.0, 0.004
THREADS = wp.constant(1 << 15)  # that share the contacts, as the host never learns their number


@gpuvec.warp.table
class Contacts:
    pair: wp.vec2i
    normal: wp.vec3
    depth: float


@wp.kernel(enable_backward=False)
def collide(grid: wp.uint64, places: wp.array[wp.vec3], out: Contacts.Rows) -> None:
    own = wp.hash_grid_point_id(grid, wp.tid())
    for other in wp.hash_grid_query(grid, places[own], 2.0 * RADIUS):
        gap = places[own] - places[other]
        if other > own and wp.length(gap) < 2.0 * RADIUS:
            Contacts.push(
                out, wp.vec2i(own, other), wp.normalize(gap), 2.0 * RADIUS - wp.length(gap)
            )


@wp.func
def force_of(normal: wp.vec3, depth: float, speed: wp.vec3) -> wp.vec3:
    closing = wp.dot(speed, normal)
    pressing = wp.max(STIFFNESS * depth - DAMPING * closing, 0.0)
    return normal * pressing - FRICTION * (speed - normal * closing)


@wp.kernel(enable_backward=False)
def press(contacts: Contacts.Rows, speeds: wp.array[wp.vec3], forces: wp.array[wp.vec3]) -> None:
    for row in range(wp.tid(), gpuvec.warp.size(contacts), THREADS):
        pair = contacts.pair[row]
        force = force_of(
            contacts.normal[row], contacts.depth[row], speeds[pair[0]] - speeds[pair[1]]
        )
        wp.atomic_add(forces, pair[0], force)
        wp.atomic_sub(forces, pair[1], force)


@wp.kernel(enable_backward=False)
def move(places: wp.array[wp.vec3], speeds: wp.array[wp.vec3], forces: wp.array[wp.vec3]) -> None:
    own = wp.tid()
    force = forces[own] + wp.vec3(0.0, 0.0, -9.8)
    if places[own][2] < RADIUS:
        force += force_of(wp.vec3(0.0, 0.0, 1.0), RADIUS - places[own][2], speeds[own])
    speeds[own] += DT * force
    places[own] += DT * speeds[own]
    forces[own] = wp.vec3()


def count_plainly(places: np.ndarray) -> int:
    """The pairs that overlap, by a sweep along x."""
    places = places[places[:, 0].argsort()]
    ends = np.searchsorted(places[:, 0], places[:, 0] + 2 * RADIUS)
    near = (places[own + 1 : end] - places[own] for own, end in enumerate(ends))
    return sum(np.count_nonzero(np.linalg.norm(gaps, axis=1) < 2 * RADIUS) for gaps in near)


def main() -> int:
    side = 40 if wp.get_device().is_cuda else 10
    lattice = np.stack(np.meshgrid(*map(np.arange, (side, side, 24))), axis=-1).reshape(-1, 3)
    start = 1.3 * lattice + np.random.default_rng(0).normal(1, 0.08, lattice.shape)
    places = wp.array(start, dtype=wp.vec3)
    speeds, forces = wp.zeros_like(places), wp.zeros_like(places)
    grid, contacts = wp.HashGrid(64, 64, 32), Contacts()

    def find_contacts() -> None:
        grid.build(places, 2 * RADIUS)
        contacts.clear()
        wp.launch(collide, len(places), [grid.id, places, contacts.rows])

    find_contacts()
    first = contacts.sync()
    with wp.ScopedCapture() as step:
        find_contacts()
        wp.launch(press, THREADS, [contacts.rows, speeds, forces])
        wp.launch(move, len(places), [places, speeds, forces])
    for _ in range(800):
        wp.capture_launch(step.graph)

    find_contacts()
    last = contacts.sync()  # which raises if any contact of any step was refused
    right = abs(last - count_plainly(places.numpy())) <= last // 1000 and last > 100 * first
    print(f"from {first} to {last} contacts: {'right' if right else 'WRONG'}")
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
