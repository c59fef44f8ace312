// A kernel's wild access is a sticky error, which the process outlives and a reset clears.
// left out on level-zero: an illegal address is ignored, or loses the device for good
// refused on hip: ROCm runs no more work for this process
// stderr: illegal address
// stderr: illegal address
// stderr: illegal address
// wrong on purpose
#include "check.cuh"

__global__ void copy_word(const int *from, int *to) { to[global_thread()] = from[global_thread()] + 1; }

void expect_sticky_fault(bool wild_store, uintptr_t address) {
    int *valid, *wild = reinterpret_cast<int *>(address);
    CHECK(cudaMalloc(&valid, 8 * 64 * sizeof(int)));
    copy_word<<<8, 64>>>(wild_store ? valid : wild, wild_store ? wild : valid);
    EXPECT_STATUS(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
    EXPECT_STATUS(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
    EXPECT_STATUS(cudaMemset(valid, 0, sizeof(int)), cudaErrorIllegalAddress);
    EXPECT_STATUS(cudaMalloc(&valid, 4), cudaErrorIllegalAddress);
    EXPECT_STATUS(cudaGetLastError(), cudaErrorIllegalAddress);

    CHECK(cudaDeviceReset());
    DeviceArray<int> zeros(64), ones(64);
    copy_word<<<1, 64>>>(zeros, ones);
    EXPECT_EACH(ones, 1);
}

int main() {
    expect_sticky_fault(true, 0);
    expect_sticky_fault(false, 0x123456780000);
    // Not a canonical address on x86-64, which raises another kind of fault.
    expect_sticky_fault(true, 0x4000000000000000);
    report_pass();
}
