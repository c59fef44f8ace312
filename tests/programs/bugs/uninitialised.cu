// Uses of memory that nothing has written, and harmless reads of it.
#include "bugs.cuh"

__global__ void accumulate(const int *in, int *sums) {
    sums[threadIdx.x] += in[threadIdx.x]; // <- sum_into_fresh_memory fill_counted_in_elements through_a_copy
}
BUG(sum_into_fresh_memory, uninitialised, "uninitialised global memory", "writes what depends on the value") {
    accumulate<<<1, 32>>>(Ints(32), Fresh<int>(32));
}
BUG(fill_counted_in_elements, uninitialised, "device allocation 1 (128 bytes") {
    Fresh<int> sums(32);
    CHECK(cudaMemset(sums, 0, 32));
    accumulate<<<1, 32>>>(Ints(32), sums);
}
BUG(through_a_copy, uninitialised) {
    Ints in(32);
    CHECK(cudaMemcpy(in, Fresh<int>(32), 128, cudaMemcpyDeviceToDevice));
    accumulate<<<1, 32>>>(in, Ints(32));
}

__global__ void count_to(int *total) {
    atomicAdd(total, 1); // <- fresh_counter
}
BUG(fresh_counter, uninitialised) { count_to<<<1, 32>>>(Fresh<int>(1)); }

__global__ void branch_on(const int *flags, int *out) {
    if (flags[threadIdx.x] == 0) // <- fresh_condition
        atomicAdd(out, 1);
}
BUG(fresh_condition, uninitialised, "branches on the value") { branch_on<<<1, 32>>>(Fresh<int>(32), Ints(1)); }

__global__ void gather(const int *indices, const int *in, int *out) {
    int index = indices[threadIdx.x]; // <- fresh_index
    out[threadIdx.x] = in[index];     // <- fresh_index
}
BUG(fresh_index, uninitialised, "makes an address") { gather<<<1, 32>>>(Fresh<int>(32), Ints(32), Ints(32)); }

__global__ void block_sum(const int *in, int n, int *out) {
    __shared__ int cells[64];
    if (threadIdx.x < n) cells[threadIdx.x] = in[threadIdx.x];
    __syncthreads();
    if (threadIdx.x != 0) return;
    int sum = 0;
    for (int i = 0; i < blockDim.x; i++) sum += cells[i]; // <- unpadded_tile
    *out = sum;                                           // <- unpadded_tile
}
BUG(unpadded_tile, uninitialised, "uninitialised shared memory") { block_sum<<<1, 64>>>(Ints(50), 50, Ints(1)); }

__global__ void kept_from_the_last_block(int *out) {
    __shared__ int base;
    if (global_thread() == 0) base = out[0];
    __syncthreads();
    out[global_thread()] = base + 1; // <- shared_of_another_block
}
BUG(shared_of_another_block, uninitialised, "of block (1,0,0)") { kept_from_the_last_block<<<2, 32>>>(Ints(64)); }

__global__ void from_heap(int *out) {
    volatile int *cell = (int *)malloc(sizeof(int));
    *out = *cell * 2; // <- fresh_heap
    free((void *)cell);
}
BUG(fresh_heap, uninitialised, "heap allocation") { from_heap<<<1, 1>>>(Ints(1)); }

BUG(result_never_written, uninitialised, "a call from the host reads 40 bytes") {
    int results[10];
    CHECK(cudaMemcpy(results, Fresh<int>(10), sizeof results, cudaMemcpyDeviceToHost));
}

struct alignas(16) Padded {
    char tag;
    double value;
};
__global__ void make_padded(Padded *items) { items[threadIdx.x].tag = 1, items[threadIdx.x].value = 2; }
__global__ void copy_padded(Padded *out, const Padded *in) { out[threadIdx.x] = in[threadIdx.x]; }
CORRECT(padding_is_copied) {
    Fresh<Padded> first(8), second(8);
    Padded items[8];
    make_padded<<<1, 8>>>(first);
    copy_padded<<<1, 8>>>(second, first);
    CHECK(cudaMemcpy(items, second, sizeof items, cudaMemcpyDeviceToHost));
    EXPECT_EQ(items[7].value, 2.0);
}

__global__ void masked(const volatile int *in, int n, int *out) {
    int value = in[threadIdx.x] * 3;
    out[threadIdx.x] = threadIdx.x < n ? value : 0;
}
CORRECT(value_is_discarded) {
    Fresh<int> in(32);
    CHECK(cudaMemset(in, 0, 5 * sizeof(int)));
    masked<<<1, 32>>>(in, 5, Ints(32));
}

BUG(result_never_written_to_pinned_memory, uninitialised) {
    int *results;
    CHECK(cudaMallocHost(&results, 40));
    CHECK(cudaMemcpy(results, Fresh<int>(10), 40, cudaMemcpyDeviceToHost));
    CHECK(cudaFreeHost(results));
}
