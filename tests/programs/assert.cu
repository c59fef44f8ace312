// A device assertion that holds does nothing. One that fails names its thread and leaves a sticky error.
// stderr: cutover: kernel mark_below(
// stderr: block: [1,0,0], thread: [6,0,0] Assertion `global_thread() < limit` failed.
// wrong on purpose
#include <cassert>

#include "check.cuh"

__global__ void mark_below(int limit, int *marks) {
    assert(global_thread() < limit);
    marks[global_thread()] = 1;
}

int main() {
    int *marks;
    CHECK(cudaMalloc(&marks, 14 * sizeof(int)));
    mark_below<<<2, 7>>>(14, marks);
    CHECK(cudaDeviceSynchronize());
    mark_below<<<2, 7>>>(13, marks);
    EXPECT_STATUS(cudaDeviceSynchronize(), cudaErrorAssert);
    EXPECT_STATUS(cudaMemset(marks, 0, sizeof(int)), cudaErrorAssert);
    report_pass();
}
