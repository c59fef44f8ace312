// A program with machine code and no PTX cannot run, and is told which nvcc flag adds PTX.
// nvcc: -gencode arch=compute_80,code=sm_80
// stderr: code=compute_
// wrong on purpose
#include "check.cuh"

__global__ void nothing() {}

int main() {
    nothing<<<1, 1>>>();
    EXPECT_STATUS(cudaGetLastError(), cudaErrorNoKernelImageForDevice);
    report_pass();
}
