// What the benchmark's kernels need of HIP, whose own headers the toolkits lack. As under hipcc, a thread's place and
// the mathematics come from ROCm's device libraries.

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include <__clang_hip_libdevice_declares.h>
#include <__clang_hip_math.h>

struct Axes {
    unsigned x, y, z;
};

extern "C" __device__ __attribute__((const)) size_t __ockl_get_local_id(unsigned), __ockl_get_local_size(unsigned),
    __ockl_get_group_id(unsigned), __ockl_get_num_groups(unsigned);

#define AXES(get) (Axes{unsigned(get(0)), unsigned(get(1)), unsigned(get(2))})
#define threadIdx AXES(__ockl_get_local_id)
#define blockDim AXES(__ockl_get_local_size)
#define blockIdx AXES(__ockl_get_group_id)
#define gridDim AXES(__ockl_get_num_groups)

struct alignas(16) float4 {
    float x, y, z, w;
};

__device__ inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }

__device__ inline void __syncthreads() {
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

__device__ inline unsigned atomicAdd(unsigned *address, unsigned value) {
    return __hip_atomic_fetch_add(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
