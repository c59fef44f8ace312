// A launch from the device brings the device runtime's unit into the link. Only that kernel is refused.
// nvcc: -rdc=true
// builds: -O3
// stderr: Cutover does not support launches from the device
// stderr: call
// stderr: ^
// wrong on purpose
#include "check.cuh"

__global__ void child(int *out) { out[global_thread()] = global_thread() + 1; }

__global__ void parent(int *out) { child<<<1, 4>>>(out); }

int main() {
    DeviceArray<int> out(4);
    parent<<<1, 1>>>(out);
    EXPECT_STATUS(cudaGetLastError(), cudaErrorInvalidPtx);
    child<<<1, 4>>>(out);
    EXPECT_EACH(out, i + 1);
    report_pass();
}
