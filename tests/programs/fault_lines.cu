// A fault names its kernel and its line, whatever the optimiser has made of the access.
// left out on hip: the runtime does not say which kernel or instruction used an illegal address
// left out on level-zero: an illegal address is ignored, or loses the device for good
// nvcc: -lineinfo
// stderr: fault_lines.cu:101
// stderr: fault_lines.cu:200
// stderr: fault_lines.cu:301
// stderr: fault_lines.cu:400, inlined at
// stderr: fault_lines.cu:501
// stderr: fault_lines.cu:601
#include "check.cuh"

#line 99
__global__ void second_operand(float *wild, float *valid) {
    float first = valid[threadIdx.x];
    float second = wild[threadIdx.x];
    valid[threadIdx.x] = first + second;
}

#line 199
__global__ void first_operand(float *wild, float *valid) {
    float first = wild[threadIdx.x];
    float second = valid[threadIdx.x];
    valid[threadIdx.x] = first + second;
}

#line 299
__global__ void same_for_all_threads(float *wild, float *valid) {
    __shared__ float tile[64];
    float factor = *wild;
    tile[threadIdx.x] = factor * threadIdx.x;
    __syncthreads();
    valid[threadIdx.x] = tile[63 - threadIdx.x];
}

#line 400
__device__ __forceinline__ float element(const float *array, int index) { return array[index]; }

__global__ void gathered(float *wild, float *valid) {
    float value = element(wild, valid[threadIdx.x] + threadIdx.x * 7);
    valid[threadIdx.x] = value * value;
}

#line 499
__global__ void in_some_lanes(float *wild, float *valid) {
    if (valid[threadIdx.x] + threadIdx.x > 5)
        wild[threadIdx.x] = 1;
    valid[threadIdx.x] = 2;
}

#line 599
__global__ void under_a_lock(float *wild, float *valid) {
    while (atomicCAS(reinterpret_cast<int *>(valid), 0, 1)) {}
    wild[threadIdx.x] = 1;
    atomicExch(reinterpret_cast<int *>(valid), 0);
}

int main() {
    for (auto kernel : {second_operand, first_operand, same_for_all_threads, gathered, in_some_lanes, under_a_lock}) {
        float *valid;
        CHECK(cudaMalloc(&valid, 64 * sizeof(float)));
        CHECK(cudaMemset(valid, 0, 64 * sizeof(float)));
        kernel<<<1, 64>>>(reinterpret_cast<float *>(0x123456780000), valid);
        EXPECT_STATUS(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
        CHECK(cudaDeviceReset());
    }
    report_pass();
}
// wrong on purpose
