"""Throws particles at a wall with Warp, and compares each result with NumPy's.

The flight is differentiated on a tape and replayed from a graph. The particles are then counted
into cells with atomics, and cast onto a triangle mesh.
"""

from itertools import pairwise

import numpy as np
import warp as wp
from numpy.testing import assert_allclose, assert_array_equal

DEVICE = "cuda:0"
PARTICLES = 1000
STEPS = 8
CELLS = 16
GRAVITY, DRAG, TIME_STEP = (0.0, 0.0, -9.8), 0.3, 0.05
TARGET = (1.0, 2.0, 3.0)
# The mesh is a square grid of this many points a side, in the plane z = x / 2 - DEPTH.
MESH_SIDE, MESH_REACH, DEPTH = 20, 50.0, 20.0


@wp.struct
class Air:
    gravity: wp.vec3
    drag: float
    time_step: float


@wp.struct
class State:
    position: wp.array(dtype=wp.vec3)
    velocity: wp.array(dtype=wp.vec3)


@wp.kernel
def advance(air: Air, old: State, new: State):
    i = wp.tid()
    velocity = old.velocity[i] + (air.gravity - air.drag * old.velocity[i]) * air.time_step
    new.velocity[i] = velocity
    new.position[i] = old.position[i] + velocity * air.time_step


@wp.kernel
def add_loss(state: State, target: wp.vec3, loss: wp.array(dtype=float)):
    wp.atomic_add(loss, 0, wp.length_sq(state.position[wp.tid()] - target))


@wp.kernel(enable_backward=False)
def count(state: State, counts: wp.array(dtype=int), heights: wp.array(dtype=float)):
    position = state.position[wp.tid()]
    cell = wp.clamp(int(wp.floor(position[0])) + CELLS // 2, 0, CELLS - 1)
    wp.atomic_add(counts, cell, 1)
    wp.atomic_max(heights, cell, position[2])


@wp.kernel(enable_backward=False)
def cast(mesh: wp.uint64, state: State, drop: wp.array(dtype=float), near: wp.array(dtype=wp.vec3)):
    i = wp.tid()
    ray = wp.mesh_query_ray(mesh, state.position[i], wp.vec3(0.0, 0.0, -1.0), 1000.0)
    if ray.result:
        drop[i] = ray.t
    point = wp.mesh_query_point_no_sign(mesh, state.position[i], 1000.0)
    if point.result:
        near[i] = wp.mesh_eval_position(mesh, point.face, point.u, point.v)


def new_state(position, velocity):
    state = State()
    state.position = wp.array(position, dtype=wp.vec3, requires_grad=True)
    state.velocity = wp.array(velocity, dtype=wp.vec3, requires_grad=True)
    return state


def fly(states):
    air = Air()
    air.gravity, air.drag, air.time_step = wp.vec3(*GRAVITY), DRAG, TIME_STEP
    for old, new in pairwise(states):
        wp.launch(advance, PARTICLES, [air, old, new])


def fly_on_host(position, velocity):
    for _ in range(STEPS):
        velocity = velocity + (np.array(GRAVITY) - DRAG * velocity) * TIME_STEP
        position = position + velocity * TIME_STEP
    return position


def check_flight_and_gradient(states, position, velocity):
    loss = wp.zeros(1, dtype=float, requires_grad=True)
    with wp.Tape() as tape:
        fly(states)
        wp.launch(add_loss, PARTICLES, [states[-1], wp.vec3(*TARGET), loss])
    tape.backward(loss)

    end = fly_on_host(position, velocity)
    assert_allclose(states[-1].position.numpy(), end, atol=1e-5)
    assert_allclose(loss.numpy()[0], np.sum((end - TARGET) ** 2), rtol=1e-4)
    # The end is linear in the first velocity, so a difference is the exact derivative.
    slope = fly_on_host(position, velocity + 1) - end
    assert_allclose(states[0].velocity.grad.numpy(), 2 * (end - TARGET) * slope, atol=1e-4)


def check_graph(states, position, velocity):
    with wp.ScopedCapture() as capture:
        fly(states)
    states[0].velocity.assign(-velocity)
    wp.capture_launch(capture.graph)
    assert_allclose(states[-1].position.numpy(), fly_on_host(position, -velocity), atol=1e-5)


def check_atomics(state):
    counts, heights = wp.zeros(CELLS, dtype=int), wp.full(CELLS, -100.0, dtype=float)
    wp.launch(count, PARTICLES, [state, counts, heights])

    x, _, z = state.position.numpy().T
    cells = np.clip(np.floor(x).astype(int) + CELLS // 2, 0, CELLS - 1)
    assert_array_equal(counts.numpy(), np.bincount(cells, minlength=CELLS))
    assert_array_equal(heights.numpy(), [z[cells == c].max(initial=-100) for c in range(CELLS)])


def wall():
    x, y = np.meshgrid(*2 * [np.linspace(-MESH_REACH, MESH_REACH, MESH_SIDE)])
    points = np.stack([x, y, x / 2 - DEPTH], axis=-1).reshape(-1, 3)
    corners = np.arange(MESH_SIDE**2).reshape(MESH_SIDE, MESH_SIDE)[:-1, :-1].reshape(-1, 1)
    triangles = corners + [0, 1, MESH_SIDE, 1, MESH_SIDE + 1, MESH_SIDE]
    return wp.Mesh(wp.array(points, dtype=wp.vec3), wp.array(triangles.ravel(), dtype=int))


def check_mesh(state):
    mesh = wall()
    drop, near = wp.zeros(PARTICLES, dtype=float), wp.zeros(PARTICLES, dtype=wp.vec3)
    wp.launch(cast, PARTICLES, [mesh.id, state, drop, near])

    position, normal = state.position.numpy(), np.array([-0.5, 0.0, 1.0])
    height = position @ normal + DEPTH
    assert_allclose(drop.numpy(), height, atol=1e-3)
    assert_allclose(
        near.numpy(), position - np.outer(height, normal) / (normal @ normal), atol=2e-2
    )


def main():
    wp.set_device(DEVICE)
    position, velocity = 2 * np.random.default_rng(1).standard_normal((2, PARTICLES, 3))
    states = [new_state(position, velocity) for _ in range(STEPS + 1)]
    check_flight_and_gradient(states, position, velocity)
    check_atomics(states[-1])
    check_mesh(states[-1])
    check_graph(states, position, velocity)
    print("flight, gradient, atomics, mesh and graph: ok")


main()
