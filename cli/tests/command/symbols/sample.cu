// Kernels for nvcc and for clang's HIP, with what gives a symbolizer or a lister something to get wrong.

__device__ int table[4] = {1, 2, 3, 4};
__device__ float scale;

namespace shapes {
struct Large {
    char bytes[5000];
};

template <typename T> __device__ inline T square(T value) { return value * value; }

struct Point {
    float x, y;
    __device__ float norm() const { return square(x) + square(y); }
};
} // namespace shapes

__device__ __attribute__((noinline)) int collatz(int value) {
    int steps = 0;
    for (; value > 1; steps++) value = value % 2 ? 3 * value + 1 : value / 2;
    return steps;
}

template <typename T, unsigned Size> __global__ void reverse(T *data, short bias) {
    __shared__ T copy[Size];
    copy[threadIdx.x] = shapes::square(data[threadIdx.x]);
    __syncthreads();
    data[threadIdx.x] = copy[Size - 1 - threadIdx.x] + table[bias & 3];
}
template __global__ void reverse<int, 64>(int *, short);
template __global__ void reverse<double, 128>(double *, short);

__global__ void norms(const shapes::Point *points, float *out, int count) {
    for (int i = threadIdx.x; i < count; i += blockDim.x) out[i] = points[i].norm() * scale + collatz(i);
}

extern "C" __global__ void pick(char at, shapes::Large large, char *out) { *out = large.bytes[int(at)]; }

extern "C" __global__ void empty() {}
