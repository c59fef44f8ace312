// A device reset gives a fresh context, and exit handlers can still call the runtime.
// wrong on purpose
#include "check.cuh"

__device__ int counter = 5;
int *kept_until_exit;

__global__ void count(int *out) { *out = ++counter; }

int count_on_device() {
    DeviceArray<int> out(1);
    count<<<1, 1>>>(out);
    return out.read()[0];
}

// Registered after the runtime started, so it runs before the runtime's own handler.
void while_runtime_lives() { EXPECT_EQ(count_on_device(), 7); }

// Registered before the runtime started, so it runs after the runtime's own handler.
void after_runtime_ends() {
    cudaError_t freed = cudaFree(kept_until_exit);
    EXPECT(freed == cudaSuccess || freed == cudaErrorCudartUnloading);
    report_pass();
}

int main() {
    atexit(after_runtime_ends);
    EXPECT_EQ(count_on_device(), 6);
    EXPECT_EQ(count_on_device(), 7);

    int *lost;
    CHECK(cudaMalloc(&lost, 1 << 20));
    CHECK(cudaDeviceReset());
    EXPECT_STATUS(cudaFree(lost), cudaErrorInvalidValue);
    EXPECT_STATUS(cudaGetLastError(), cudaErrorInvalidValue);
    EXPECT_EQ(count_on_device(), 6);

    CHECK(cudaMalloc(&kept_until_exit, sizeof(int)));
    atexit(while_runtime_lives);
}
