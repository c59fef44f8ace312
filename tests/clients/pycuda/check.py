"""PyCUDA's kernels, arrays, scans and texture references, against NumPy."""

import numpy as np
import pycuda.autoinit  # noqa: F401
from numpy.testing import assert_allclose, assert_array_equal
from pycuda import driver, gpuarray
from pycuda.compiler import SourceModule
from pycuda.scan import InclusiveScanKernel

KERNELS = """
__constant__ float weights[3];

__global__ void smooth(const float *values, float *smoothed, int count) {
    extern __shared__ float tile[];
    int start = blockIdx.x * blockDim.x, i = threadIdx.x;
    for (int j = i; j < blockDim.x + 2 && start + j < count + 2; j += blockDim.x)
        tile[j] = values[start + j];
    __syncthreads();
    const float *near = tile + i;
    if (start + i < count)
        smoothed[start + i] = weights[0] * near[0] + weights[1] * near[1] + weights[2] * near[2];
}
"""

# CUDA 12 has references only in PTX.
MIDPOINTS = b"""
.version 8.0
.target sm_75
.address_size 64
.visible .global .texref image;
.visible .entry midpoints(.param .u64 out) {
    .reg .u32 x, y, index; .reg .f32 u, v, texel<4>; .reg .u64 address;
    mov.u32 x, %tid.x; mov.u32 y, %ctaid.x; mov.u32 index, %ntid.x;
    mad.lo.u32 index, y, index, x;
    cvt.rn.f32.u32 u, x; add.f32 u, u, 1.0;
    cvt.rn.f32.u32 v, y; add.f32 v, v, 0.5;
    tex.2d.v4.f32.f32 {texel0, texel1, texel2, texel3}, [image, {u, v}];
    ld.param.u64 address, [out]; mad.wide.u32 address, index, 4, address;
    st.global.f32 [address], texel0;
}
"""

rng = np.random.default_rng(1)


def check_stencil():
    module = SourceModule(KERNELS)
    smooth = module.get_function("smooth")
    weights, values = np.float32([0.5, 0.3, 0.2]), rng.random(10_002, np.float32)
    expected = np.correlate(values, weights)
    driver.memcpy_htod(module.get_global("weights")[0], weights)

    found = np.zeros_like(expected)
    arguments = driver.In(values), driver.Out(found), np.int32(found.size)
    smooth(*arguments, grid=(79, 1), block=(128, 1, 1), shared=130 * 4)
    assert_allclose(found, expected, rtol=1e-6)

    stream, pinned = driver.Stream(), driver.pagelocked_zeros_like(expected)
    on_device, smoothed = gpuarray.to_gpu(values), gpuarray.empty(found.size, np.float32)
    arguments = on_device.gpudata, smoothed.gpudata, found.size
    smooth.prepare("PPi")
    smooth.prepared_async_call((200, 1), (50, 1, 1), stream, *arguments, shared_size=52 * 4)
    smoothed.get_async(stream, pinned)
    stream.synchronize()
    assert_allclose(pinned, expected, rtol=1e-6)


def check_arrays():
    a, b = rng.integers(-1000, 1000, (2, 100_001))
    on_device = gpuarray.to_gpu(a)
    assert_array_equal((on_device * gpuarray.to_gpu(b)).get(), a * b)
    assert gpuarray.sum(on_device).get() == a.sum()
    assert_array_equal(InclusiveScanKernel(a.dtype, "a + b")(on_device).get(), a.cumsum())


def check_texture_reference():
    module = driver.module_from_buffer(MIDPOINTS)
    image, matrix = module.get_texref("image"), rng.random((7, 34), np.float32)
    driver.matrix_to_texref(matrix, image, order="C")
    image.set_filter_mode(driver.filter_mode.LINEAR)
    found = np.zeros((7, 33), np.float32)
    midpoints = module.get_function("midpoints")
    midpoints(driver.Out(found), grid=(7, 1), block=(33, 1, 1), texrefs=[image])
    assert_allclose(found, (matrix[:, :-1] + matrix[:, 1:]) / 2, rtol=1e-6)


check_stencil()
check_arrays()
check_texture_reference()
