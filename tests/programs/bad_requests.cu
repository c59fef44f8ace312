// Bad launch shapes, sizes and pointers are refused, and leave the context usable.
// wrong on purpose
#include "check.cuh"

__global__ void __launch_bounds__(128) bounded(int *launches) { atomicAdd(launches, 1); }

__global__ void unbounded(int *launches) { atomicAdd(launches, 1); }

// Runtimes differ in which of the two codes they give for a shape.
#define EXPECT_REFUSED(...)                                                             \
    do {                                                                                \
        __VA_ARGS__;                                                                    \
        cudaError_t status = cudaGetLastError();                                        \
        if (status != cudaErrorInvalidConfiguration && status != cudaErrorInvalidValue) \
            FAIL("%s gave %s", #__VA_ARGS__, cudaGetErrorName(status));                 \
    } while (0)

int main() {
    DeviceArray<int> threads_run(1);
    EXPECT_REFUSED(unbounded<<<1, 1025>>>(threads_run));
    EXPECT_REFUSED(unbounded<<<1, dim3(32, 32, 2)>>>(threads_run));
    EXPECT_REFUSED(unbounded<<<1, dim3(1, 1, 65)>>>(threads_run));
    EXPECT_REFUSED(unbounded<<<0, 32>>>(threads_run));
    EXPECT_REFUSED(unbounded<<<dim3(1, 65536), 32>>>(threads_run));
    EXPECT_REFUSED(unbounded<<<1, 32, 49 * 1024>>>(threads_run));
    EXPECT_REFUSED(bounded<<<1, 129>>>(threads_run));

    int processors = 0, blocks_each = 0, *counter = threads_run;
    void *arguments[] = {&counter};
    CHECK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_each, unbounded, 64, 0));
    EXPECT_STATUS(cudaLaunchCooperativeKernel(unbounded, processors * blocks_each + 1, 64, arguments),
                  cudaErrorCooperativeLaunchTooLarge);
    EXPECT_STATUS(cudaGetLastError(), cudaErrorCooperativeLaunchTooLarge);

    int *pointer, on_host[2];
    EXPECT_STATUS(cudaMalloc(&pointer, size_t(1) << 60), cudaErrorMemoryAllocation);
    EXPECT_STATUS(cudaFree(on_host), cudaErrorInvalidValue);
    EXPECT_STATUS(cudaMemset(threads_run, 0, size_t(1) << 40), cudaErrorInvalidValue);
    EXPECT_STATUS(cudaMemcpy(on_host, nullptr, sizeof on_host, cudaMemcpyDeviceToHost), cudaErrorInvalidValue);
    EXPECT_STATUS(cudaSetDevice(99), cudaErrorInvalidDevice);
    EXPECT_STATUS(cudaGetLastError(), cudaErrorInvalidDevice);

    bounded<<<1, 128>>>(threads_run);
    EXPECT_EACH(threads_run, 128);
    report_pass();
}
