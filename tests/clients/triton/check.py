"""Triton's softmax and `tl.dot` products, with no PyTorch, against NumPy."""

import numpy as np
import triton
import triton.language as tl
from cuda.bindings import driver as cuda
from numpy.testing import assert_allclose

rng = np.random.default_rng(1)


def checked(returned):
    status, *values = returned
    assert status == cuda.CUresult.CUDA_SUCCESS, status
    return values


class Tensor:
    """All that Triton asks of a tensor: an address and a type."""

    def __init__(self, array):
        self.host = array
        self.dtype = getattr(tl, array.dtype.name)
        [self.address] = checked(cuda.cuMemAlloc(array.nbytes))
        checked(cuda.cuMemcpyHtoD(self.address, array, array.nbytes))

    def data_ptr(self):
        return int(self.address)

    def read(self):
        array = np.empty_like(self.host)
        checked(cuda.cuMemcpyDtoH(array, self.address, array.nbytes))
        return array


@triton.jit
def softmax(source, target, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * width + columns
    row = tl.load(source + offsets, mask=columns < width, other=-float("inf"))
    powers = tl.exp(row - tl.max(row, axis=0))
    tl.store(target + offsets, powers / tl.sum(powers, axis=0), mask=columns < width)


@triton.jit
def product(a, b, c, m, n, k, BLOCK: tl.constexpr, STEP: tl.constexpr):
    rows = (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))[:, None]
    columns = (tl.program_id(1) * BLOCK + tl.arange(0, BLOCK))[None, :]
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, k, STEP):
        inner = start + tl.arange(0, STEP)
        across, down = inner[None, :], inner[:, None]
        a_tile = tl.load(a + rows * k + across, mask=(rows < m) & (across < k), other=0)
        b_tile = tl.load(b + down * n + columns, mask=(down < k) & (columns < n), other=0)
        total = tl.dot(a_tile, b_tile, total)
    tl.store(c + rows * n + columns, total, mask=(rows < m) & (columns < n))


def check_softmax():
    values = rng.normal(0, 3, (200, 781)).astype(np.float32)
    target = Tensor(np.zeros_like(values))
    softmax[(200,)](Tensor(values), target, 781, BLOCK=1024)
    powers = np.exp(values.astype(np.float64))
    assert_allclose(target.read(), powers / powers.sum(axis=1, keepdims=True), rtol=1e-5)


def check_product(dtype):
    m, n, k = 200, 144, 176
    # Small whole numbers are exact in f16 and tf32, and so are their sums in f32.
    a, b = rng.integers(-9, 10, (m, k)), rng.integers(-9, 10, (k, n))
    c = Tensor(np.zeros((m, n), np.float32))
    grid = (triton.cdiv(m, 64), triton.cdiv(n, 64))
    product[grid](Tensor(a.astype(dtype)), Tensor(b.astype(dtype)), c, m, n, k, BLOCK=64, STEP=32)
    assert_allclose(c.read(), a @ b, rtol=0)


triton.runtime.driver.active.set_current_device(0)
check_softmax()
check_product(np.float16)
check_product(np.float32)
