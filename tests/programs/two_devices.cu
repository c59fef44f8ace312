// Two devices pass work to each other through events, copies, peer access and host functions.
// env: CUTOVER_DEVICES=2
#include "check.cuh"

constexpr int SIZE = 256;

__device__ int launches;

__global__ void multiply_add(int *values, int factor, int addend) {
    values[global_thread()] = values[global_thread()] * factor + addend;
    if (global_thread() == 0) launches++;
}

void negate(void *values) {
    for (int i = 0; i < SIZE; i++) static_cast<int *>(values)[i] *= -1;
}

void note_status(cudaStream_t, cudaError_t status, void *noted) { *static_cast<cudaError_t *>(noted) = status; }

int launches_on(int device) {
    int count;
    CHECK(cudaSetDevice(device));
    CHECK(cudaMemcpyFromSymbol(&count, launches, sizeof count));
    return count;
}

int main() {
    int count, can_access, least, greatest, priority, *staged;
    CHECK(cudaGetDeviceCount(&count));
    CHECK(cudaDeviceCanAccessPeer(&can_access, 1, 0));
    EXPECT(count == 2 && can_access);

    cudaStream_t first, second;
    cudaEvent_t negated;
    DeviceArray<int> near(tabulate(SIZE, [](int i) { return i; }));
    CHECK(cudaDeviceGetStreamPriorityRange(&least, &greatest));
    CHECK(cudaStreamCreateWithPriority(&first, cudaStreamNonBlocking, greatest));
    CHECK(cudaStreamGetPriority(first, &priority));
    EXPECT(priority == greatest && greatest < least);
    CHECK(cudaEventCreate(&negated));
    CHECK(cudaHostAlloc(&staged, SIZE * sizeof(int), cudaHostAllocPortable));
    multiply_add<<<4, 64, 0, first>>>(near, 2, 1);
    CHECK(cudaMemcpyAsync(staged, near, SIZE * sizeof(int), cudaMemcpyDefault, first));
    CHECK(cudaLaunchHostFunc(first, negate, staged));
    CHECK(cudaEventRecord(negated, first));

    CHECK(cudaSetDevice(1));
    DeviceArray<int> far(SIZE);
    cudaError_t noted = cudaErrorUnknown;
    CHECK(cudaStreamCreate(&second));
    CHECK(cudaStreamWaitEvent(second, negated));
    CHECK(cudaMemcpyAsync(far, staged, SIZE * sizeof(int), cudaMemcpyDefault, second));
    multiply_add<<<4, 64, 0, second>>>(far, 3, 0);
    CHECK(cudaStreamAddCallback(second, note_status, &noted, 0));
    CHECK(cudaMemcpyPeer(near, 0, far, 1, SIZE * sizeof(int)));
    EXPECT_EACH(near, -3 * (2 * i + 1));
    CHECK(noted);

    CHECK(cudaDeviceEnablePeerAccess(0, 0));
    EXPECT_STATUS(cudaDeviceEnablePeerAccess(0, 0), cudaErrorPeerAccessAlreadyEnabled);
    EXPECT_STATUS(cudaGetLastError(), cudaErrorPeerAccessAlreadyEnabled);
    multiply_add<<<4, 64>>>(near, -1, 0);
    EXPECT_EACH(near, 3 * (2 * i + 1));
    CHECK(cudaDeviceDisablePeerAccess(0));

    EXPECT(launches_on(0) == 1 && launches_on(1) == 2);
    CHECK(cudaFreeHost(staged));
    report_pass();
}
