// Managed variables and allocations, registered memory, and the stream-ordered allocator.
#include "check.cuh"

constexpr int N = 1000;
constexpr size_t BYTES = N * sizeof(int);

__managed__ int total = 5;
__managed__ int factors[2] = {3, 7};

__global__ void scale(int *to, const int *from) {
    int i = global_thread();
    if (i >= N) return;
    to[i] = from[i] * factors[i % 2];
    atomicAdd(&total, 1);
}

void launch_scale(int *to, const int *from, cudaStream_t stream = nullptr) {
    scale<<<(N + 127) / 128, 128, 0, stream>>>(to, from);
    CHECK(cudaGetLastError());
}

cudaMemoryType type_of(const void *pointer) {
    cudaPointerAttributes attributes;
    CHECK(cudaPointerGetAttributes(&attributes, pointer));
    return attributes.type;
}

void check_managed() {
    // Before any call to the runtime.
    EXPECT_EQ(total, 5);
    factors[1] = 2;

    int *values;
    CHECK(cudaMallocManaged(&values, BYTES));
    EXPECT(type_of(values) == cudaMemoryTypeManaged && type_of(&total) == cudaMemoryTypeManaged);
    for (int i = 0; i < N; i++) values[i] = i;
    CHECK(cudaStreamAttachMemAsync(nullptr, values, 0, cudaMemAttachGlobal));
    launch_scale(values, values);
    CHECK(cudaDeviceSynchronize());
    for (int i = 0; i < N; i++) EXPECT_EQ_AT(i, values[i], i * (i % 2 ? 2 : 3));
    CHECK(cudaFree(values));

    int copied = 0;
    CHECK(cudaMemcpyFromSymbol(&copied, total, sizeof copied));
    EXPECT(total == 5 + N && copied == total);
}

void check_registered() {
    auto values = tabulate(N, [](int i) { return i; });
    CHECK(cudaHostRegister(values.data(), BYTES, cudaHostRegisterMapped));
    EXPECT(type_of(&values[N - 1]) == cudaMemoryTypeHost);
    int *on_device;
    CHECK(cudaHostGetDevicePointer(&on_device, values.data(), 0));
    launch_scale(on_device, on_device);
    CHECK(cudaDeviceSynchronize());
    for (int i = 0; i < N; i++) EXPECT_EQ_AT(i, values[i], i * factors[i % 2]);
    CHECK(cudaHostUnregister(values.data()));
    EXPECT(type_of(values.data()) == cudaMemoryTypeUnregistered);
}

void check_pool() {
    cudaStream_t stream;
    CHECK(cudaStreamCreate(&stream));
    DeviceArray<int> values(tabulate(N, [](int i) { return i; }));
    for (int round = 0; round < 3; round++) {
        int *scratch;
        CHECK(cudaMallocAsync(&scratch, BYTES, stream));
        EXPECT(type_of(scratch) == cudaMemoryTypeDevice);
        launch_scale(scratch, values, stream);
        launch_scale(values, scratch, stream);
        CHECK(cudaFreeAsync(scratch, stream));
    }
    EXPECT_EACH(values, i * (i % 2 ? 64 : 729));

    cudaMemPool_t pool;
    uint64_t most_used = 0;
    CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
    CHECK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemHigh, &most_used));
    EXPECT_EQ(most_used, BYTES);
    CHECK(cudaStreamDestroy(stream));
}

int main() {
    check_managed();
    check_registered();
    check_pool();
    report_pass();
}
