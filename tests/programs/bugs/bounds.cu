// Accesses out of bounds, after a free, and at bad alignments.
// nvcc: -arch=compute_75
#include "bugs.cuh"

__global__ void unguarded(int *out) {
    out[global_thread()] = 1; // <- missing_guard freed_before_launch freed_in_stream_order null_pointer host_pointer pinned_overrun managed_overrun
}
BUG(missing_guard, out-of-bounds, "in the kernel unguarded(int*)", "thread (40,0,0) of block (15,0,0) writes 4 bytes", "just past the end of device allocation 1 (4000 bytes", "24 times") {
    unguarded<<<16, 64>>>(Ints(1000));
}
BUG(null_pointer, out-of-bounds, "0x0 is in no allocation") { unguarded<<<1, 1>>>(nullptr); }
BUG(host_pointer, out-of-bounds) {
    static int on_host[32];
    unguarded<<<1, 32>>>(on_host);
    CHECK(cudaDeviceSynchronize());
    EXPECT_EQ(on_host[0], 0);
}
BUG(pinned_overrun, out-of-bounds, "just past the end of pinned allocation 1") {
    int *pinned;
    CHECK(cudaMallocHost(&pinned, 31 * sizeof(int)));
    unguarded<<<1, 32>>>(pinned);
    CHECK(cudaFreeHost(pinned));
}
BUG(managed_overrun, out-of-bounds, "just past the end of managed allocation 1") {
    int *managed;
    CHECK(cudaMallocManaged(&managed, 31 * sizeof(int)));
    unguarded<<<1, 32>>>(managed);
    CHECK(cudaFree(managed));
}

__device__ int left_of(const int *cell) {
    return cell[-1]; // <- stencil_edge
}
__global__ void differences(const int *in, int *out) {
    int left = left_of(in + threadIdx.x); // <- stencil_edge
    out[threadIdx.x] = in[threadIdx.x] - left;
}
BUG(stencil_edge, out-of-bounds, "in left_of(int const*)", "| return cell[-1];", "4 bytes before device allocation") {
    differences<<<1, 32>>>(Ints(32), Ints(32));
}

__device__ __noinline__ void put(int *out, int index) {
    out[index] = index; // <- in_a_callee
}
__global__ void calls_put(int *out) {
    put(out, threadIdx.x);
    put(out, threadIdx.x + 32); // <- in_a_callee
}
BUG(in_a_callee, out-of-bounds, "in put(int*, int)") { calls_put<<<1, 32>>>(Ints(63)); }

__global__ void count(const int *keys, int *bins) {
    atomicAdd(&bins[keys[threadIdx.x]], 1); // <- atomic_overrun
}
BUG(atomic_overrun, out-of-bounds, "updates 4 bytes atomically", "8 bytes past the end") {
    count<<<1, 3>>>(Ints({0, 9, 12}), Ints(10));
}

__global__ void two_tiles(int *out) {
    __shared__ int first[32], second[32];
    first[threadIdx.x] = second[threadIdx.x] = threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = second[31 - threadIdx.x] + first[threadIdx.x + 1]; // <- shared_overrun
}
BUG(shared_overrun, out-of-bounds, "in shared memory", "just past the end of the variable two_tiles(int*)::first") {
    two_tiles<<<1, 32>>>(Ints(32));
}

__global__ void staged(int *out) {
    extern __shared__ int stage[];
    stage[threadIdx.x] = 1; // <- dynamic_shared_in_elements
    __syncthreads();
    out[threadIdx.x] = stage[0];
}
BUG(dynamic_shared_in_elements, out-of-bounds, "the dynamic shared memory (32 bytes") { staged<<<1, 32, 32>>>(Ints(32)); }

__global__ void local_table(int *out, int index) {
    int table[16];
    for (int i = 0; i < 16; i++) table[i] = out[i];
    out[0] = table[index]; // <- local_overrun
}
BUG(local_overrun, out-of-bounds, "in local memory") { local_table<<<1, 1>>>(Ints(16), 400); }

__constant__ int weights[8], more_weights[8];
__global__ void weigh(int *out) {
    out[threadIdx.x] = weights[threadIdx.x] + more_weights[threadIdx.x % 8]; // <- constant_overrun
}
BUG(constant_overrun, out-of-bounds, "just past the end of the variable weights") { weigh<<<1, 9>>>(Ints(9)); }

__device__ int totals[4], neighbour[4];
__global__ void total() {
    neighbour[0] = 1;
    totals[threadIdx.x] = 2; // <- variable_overrun
}
BUG(variable_overrun, out-of-bounds, "just past the end of the variable totals") { total<<<1, 5>>>(); }

struct Table {
    int cells[8];
};
__global__ void from_parameter(int *out, int index, const __grid_constant__ Table table) {
    *out = table.cells[index]; // <- parameter_overrun
}
BUG(parameter_overrun, out-of-bounds, "just past the end of") { from_parameter<<<1, 1>>>(Ints(1), 8, {}); }

BUG(freed_before_launch, use-after-free, "the start of the freed device allocation 1") {
    int *stale = Ints(32);
    Ints same_size(32);
    unguarded<<<1, 32>>>(stale);
}
BUG(freed_in_stream_order, use-after-free) {
    int *stale, *next;
    CHECK(cudaMallocAsync(&stale, 128, 0));
    unguarded<<<1, 32>>>(stale);
    CHECK(cudaFreeAsync(stale, 0));
    CHECK(cudaMallocAsync(&next, 128, 0));
    unguarded<<<1, 32>>>(stale);
    CHECK(cudaFreeAsync(next, 0));
}

__global__ void heap_array(int *out, int index) {
    volatile int *array = (int *)malloc(3 * sizeof(int));
    array[index] = 1; // <- heap_overrun
    free((void *)array);
}
BUG(heap_overrun, out-of-bounds, "just past the end of heap allocation 2 (12 bytes") { heap_array<<<1, 1>>>(Ints(1), 3); }

__global__ void make_node(int **node) { *(*node = (int *)malloc(sizeof(int))) = 7; }
__global__ void drop_node(int **node) {
    free(*node); // <- heap_double_free
}
__global__ void read_node(int **node, int *out) {
    *out = **node; // <- heap_use_after_free
}
BUG(heap_use_after_free, use-after-free, "the freed heap allocation") {
    DeviceArray<int *> node(1);
    make_node<<<1, 1>>>(node);
    drop_node<<<1, 1>>>(node);
    read_node<<<1, 1>>>(node, Ints(1));
}
BUG(heap_double_free, bad-free, "the start of the freed heap allocation") {
    DeviceArray<int *> node(1);
    make_node<<<1, 1>>>(node);
    drop_node<<<1, 1>>>(node);
    drop_node<<<1, 1>>>(node);
}
BUG(heap_leak, leak, "heap allocation 2 (4 bytes") { make_node<<<1, 1>>>(DeviceArray<int *>(1)); }

__global__ void take_all(int *taken) {
    void *last = nullptr;
    while (void **block = (void **)malloc(1 << 20)) *block = last, last = block, ++*taken;
    while (void **block = (void **)last) last = *block, free(block);
}
CORRECT(heap_exhaustion) {
    Ints taken(1);
    for (int round = 1; round <= 2; round++) {
        take_all<<<1, 1>>>(taken);
        EXPECT_EQ(taken.read()[0], 7 * round);
    }
}

template <class T> __global__ void copy_one(T *out, const T *in) {
    *out = *in; // <- odd_address vector_of_an_offset_array
}
BUG(odd_address, misaligned, "1 byte into device allocation") {
    Ints in(8);
    copy_one<<<1, 1>>>((int *)Ints(1), (int *)((char *)(int *)in + 1));
}
BUG(vector_of_an_offset_array, misaligned, "copy_one<int4>", "reads 16 bytes", "8 bytes into device allocation") {
    Ints in(8);
    copy_one<<<1, 1>>>((int4 *)(int *)Ints(4), (int4 *)(in + 2));
}

__global__ void carved(double *out, int floats) {
    extern __shared__ float pool[];
    volatile double *doubles = (double *)(pool + floats);
    doubles[threadIdx.x] = out[threadIdx.x]; // <- doubles_after_floats
}
BUG(doubles_after_floats, misaligned, "in shared memory") { carved<<<1, 4, 64>>>(DeviceArray<double>(4), 3); }

BUG(copy_overrun, out-of-bounds, "a call from the host writes 44 bytes", "device allocation 1 (40 bytes") {
    int values[11] = {};
    EXPECT_STATUS(cudaMemcpy(Ints(10), values, sizeof values, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
}
BUG(fill_overrun, out-of-bounds) { EXPECT_STATUS(cudaMemset(Ints(10), 0, 41), cudaErrorInvalidValue); }
BUG(copy_from_freed, use-after-free, "a call from the host reads 4 bytes") {
    int value, *stale = Ints(1);
    EXPECT_STATUS(cudaMemcpy(&value, stale, 4, cudaMemcpyDefault), cudaErrorInvalidValue);
}
BUG(double_free, bad-free, "the freed device allocation 1") {
    int *stale = Ints(1);
    EXPECT_STATUS(cudaFree(stale), cudaErrorInvalidValue);
}
BUG(leak, leak, "device allocation 2 (123 bytes") {
    void *lost;
    Ints freed(1);
    CHECK(cudaMalloc(&lost, 123));
}
