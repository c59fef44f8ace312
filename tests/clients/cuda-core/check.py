"""cuda.core's programs, linker, buffers, streams, events and graphs, against NumPy."""

import numpy as np
from cuda.core import (
    Device,
    EventOptions,
    LaunchConfig,
    LegacyPinnedMemoryResource,
    Linker,
    LinkerOptions,
    Program,
    ProgramOptions,
    launch,
)
from numpy.testing import assert_array_equal

SIZE = 100_000
CONFIG = LaunchConfig(grid=(SIZE + 255) // 256, block=256)
AXPY = """
template <typename T> __global__ void axpy(T a, const T* x, T* y, int size) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < size) y[i] += a * x[i];
}"""
CALLER = """
extern __device__ float square(float);
extern "C" __global__ void square_all(float* x, int size) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < size) x[i] = square(x[i]);
}"""
CALLEE = "__device__ float square(float x) { return x * x; }"

device = Device()
device.set_current()
stream = device.create_stream()
arch = f"sm_{device.arch}"
values = (np.arange(SIZE) % 1000).astype(np.float32)


def pinned_copy(array):
    buffer = LegacyPinnedMemoryResource().allocate(array.nbytes)
    view = np.from_dlpack(buffer).view(array.dtype)
    view[:] = array
    return buffer, view


def compile_axpy(target):
    program = Program(AXPY, "c++", ProgramOptions(arch=arch))
    return program.compile(target, name_expressions=["axpy<float>"]).get_kernel("axpy<float>")


def check_launch_on_pooled_memory(target):
    host, view = pinned_copy(values)
    x, y = (device.allocate(values.nbytes, stream=stream) for _ in range(2))
    x.copy_from(host, stream=stream)
    y.copy_from(host, stream=stream)
    timed = EventOptions(timing_enabled=True)
    start = stream.record(options=timed)
    launch(stream, CONFIG, compile_axpy(target), np.float32(2), x, y, np.int32(SIZE))
    end = stream.record(options=timed)
    y.copy_to(host, stream=stream)
    stream.sync()
    assert_array_equal(view, 3 * values)
    assert end - start > 0


def check_linker():
    options = ProgramOptions(arch=arch, relocatable_device_code=True)
    units = [Program(source, "c++", options).compile("ptx") for source in (CALLER, CALLEE)]
    kernel = Linker(*units, options=LinkerOptions(arch=arch)).link("cubin").get_kernel("square_all")
    buffer, view = pinned_copy(values)
    launch(stream, CONFIG, kernel, buffer, np.int32(SIZE))
    stream.sync()
    assert_array_equal(view, values**2)


def check_graph():
    (x, _), (y, view) = pinned_copy(values), pinned_copy(values)
    kernel = compile_axpy("cubin")
    builder = device.create_graph_builder().begin_building()
    launch(builder, CONFIG, kernel, np.float32(1), x, y, np.int32(SIZE))
    graph = builder.end_building().complete()
    for _ in range(3):
        graph.launch(stream)
    stream.sync()
    assert_array_equal(view, 4 * values)


check_launch_on_pooled_memory("ptx")
check_launch_on_pooled_memory("cubin")
check_linker()
check_graph()
