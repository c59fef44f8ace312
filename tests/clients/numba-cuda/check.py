"""numba-cuda's kernels, reductions, ufuncs and random numbers, against NumPy."""

import math

import numpy as np
from numba import cuda, float32, vectorize
from numba.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float32
from numpy.testing import assert_allclose, assert_array_equal

TILE = 16
rng = np.random.default_rng(1)


@cuda.jit
def tiled_product(a, b, product):
    a_tile = cuda.shared.array((TILE, TILE), float32)
    b_tile = cuda.shared.array((TILE, TILE), float32)
    column, row = cuda.grid(2)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    total = float32(0)
    for start in range(0, a.shape[1], TILE):
        a_tile[y, x] = a[row, start + x]
        b_tile[y, x] = b[start + y, column]
        cuda.syncthreads()
        for k in range(TILE):
            total += a_tile[y, k] * b_tile[k, x]
        cuda.syncthreads()
    product[row, column] = total


@cuda.jit
def histogram(values, counts):
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        cuda.atomic.add(counts, values[i], 1)


@cuda.jit
def draw(states, numbers):
    i = cuda.grid(1)
    numbers[i] = xoroshiro128p_uniform_float32(states, i)


def check_product():
    a, b = rng.random((64, 96), np.float32), rng.random((96, 48), np.float32)
    product = cuda.device_array((64, 48), np.float32)
    tiled_product[(3, 4), (TILE, TILE)](cuda.to_device(a), cuda.to_device(b), product)
    assert_allclose(product.copy_to_host(), a @ b, rtol=1e-5)


def check_histogram_on_a_stream():
    values = rng.integers(0, 100, 100_000)
    stream = cuda.stream()
    counts = cuda.to_device(np.zeros(100, np.int32), stream)
    histogram[128, 128, stream](cuda.to_device(values, stream), counts)
    found = cuda.pinned_array(100, np.int32)
    counts.copy_to_host(found, stream)
    stream.synchronize()
    assert_array_equal(found, np.bincount(values))


def check_reduction():
    values = rng.integers(-1000, 1000, 100_001)
    assert cuda.reduce(lambda a, b: a + b)(values) == values.sum()


def check_ufunc():
    @vectorize(["float64(float64, float64)"], target="cuda")
    def damped(time, rate):
        return math.exp(-rate * time) * math.cos(time)

    times = np.linspace(0, 20, 50_000)
    assert_allclose(damped(times, 0.3), np.exp(-0.3 * times) * np.cos(times), rtol=1e-13)


def check_random_numbers():
    states = create_xoroshiro128p_states(256, seed=7)
    # The generator also compiles for the host.
    host_states = states.copy_to_host()
    expected = [xoroshiro128p_uniform_float32(host_states, i) for i in range(256)]
    numbers = cuda.device_array(256, np.float32)
    draw[2, 128](states, numbers)
    assert_array_equal(numbers.copy_to_host(), np.float32(expected))


check_product()
check_histogram_on_a_stream()
check_reduction()
check_ufunc()
check_random_numbers()
