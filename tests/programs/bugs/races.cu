// Races in shared and in global memory, and idioms that are none.
// nvcc: -arch=compute_75
#include <cooperative_groups.h>
#include <cuda/atomic>

#include "bugs.cuh"

__global__ void reverse(int *data) {
    __shared__ int tile[64];
    tile[threadIdx.x] = 0;
    __syncthreads();
    tile[threadIdx.x] = data[threadIdx.x];      // <- missing_barrier
    data[threadIdx.x] = tile[63 - threadIdx.x]; // <- missing_barrier
}
BUG(missing_barrier, race, "race in shared memory", "writes 4 bytes", "reads 4 bytes", "the variable reverse(int*)::tile") {
    reverse<<<1, 64>>>(Ints(64));
}

__global__ void tiled_sum(const int *in, int *out, int tiles) {
    __shared__ int tile[64];
    int sum = 0;
    for (int t = 0; t < tiles; t++) {
        tile[threadIdx.x] = in[t * 64 + threadIdx.x]; // <- missing_second_barrier
        __syncthreads();
        sum += tile[63 - threadIdx.x]; // <- missing_second_barrier
    }
    out[threadIdx.x] = sum;
}
BUG(missing_second_barrier, race) { tiled_sum<<<1, 64>>>(Ints(128), Ints(64), 2); }

template <bool synced> __global__ void warp_sum(int *out) {
    __shared__ int cells[64];
    cells[threadIdx.x] = cells[threadIdx.x + 32] = 1;
    __syncthreads();
    for (int step = *out; step > 0; step /= 2) {
        int other = cells[threadIdx.x + step]; // <- lock_step_warp
        if (synced) __syncwarp();
        cells[threadIdx.x] += other; // <- lock_step_warp
        if (synced) __syncwarp();
    }
    if (threadIdx.x == 0) out[1] = cells[0];
}
BUG(lock_step_warp, race) { warp_sum<false><<<1, 32>>>(Ints({16, 0})); }
CORRECT(synchronised_warp) { warp_sum<true><<<1, 32>>>(Ints({16, 0})); }

__global__ void across_warps(int *out) {
    __shared__ int cells[64];
    cells[threadIdx.x] = 0;
    __syncthreads();
    cells[threadIdx.x] = 1; // <- warp_barrier_across_warps
    __syncwarp();
    out[threadIdx.x] = cells[threadIdx.x ^ 32]; // <- warp_barrier_across_warps
}
BUG(warp_barrier_across_warps, race) { across_warps<<<1, 64>>>(Ints(64)); }

__global__ void shared_histogram(const int *keys, int *out) {
    __shared__ int bins[4];
    if (threadIdx.x < 4) bins[threadIdx.x] = 0;
    __syncthreads();
    bins[keys[threadIdx.x]]++; // <- plain_shared_histogram
    __syncthreads();
    if (threadIdx.x < 4) out[threadIdx.x] = bins[threadIdx.x];
}
BUG(plain_shared_histogram, race) { shared_histogram<<<1, 64>>>(Ints(64), Ints(4)); }

__global__ void plain_total(int *total) {
    *total += 1; // <- plain_global_sum
}
BUG(plain_global_sum, race, "race in global memory", "of block (1,0,0)", "of block (0,0,0)") { plain_total<<<2, 1>>>(Ints(1)); }

__global__ void forgets_block(int *out) {
    out[threadIdx.x] = blockIdx.x; // <- index_without_block
}
BUG(index_without_block, race) { forgets_block<<<2, 32>>>(Ints(32)); }

__global__ void smooth_in_place(int *cells) {
    int i = global_thread();
    int right = cells[i + 1]; // <- stencil_in_place
    __syncthreads();
    cells[i] = right + 1; // <- stencil_in_place
}
BUG(stencil_in_place, race, "thread (31,0,0) of block (0,0,0) reads") { smooth_in_place<<<2, 32>>>(Ints(65)); }

__global__ void clears_then_adds(int *total) {
    if (global_thread() == 0) *total = 0; // <- cleared_in_the_same_launch
    __syncthreads();
    atomicAdd(total, 1); // <- cleared_in_the_same_launch
}
BUG(cleared_in_the_same_launch, race, "atomically") { clears_then_adds<<<2, 32>>>(Ints(1)); }

__global__ void narrow_total(int *total) {
    atomicAdd_block(total, 1); // <- atomic_of_too_narrow_a_scope
}
BUG(atomic_of_too_narrow_a_scope, race) { narrow_total<<<2, 32>>>(Ints(1)); }
CORRECT(narrow_atomic_in_one_block) { narrow_total<<<1, 64>>>(Ints(1)); }

enum Fence { none, of_block, of_device };
template <Fence fence> __device__ void fence_as() {
    if (fence == of_block) __threadfence_block();
    if (fence == of_device) __threadfence();
}

// The last block to finish sums the others' results.
template <Fence fence> __global__ void last_block_sums(int *parts, int *done, int *out) {
    parts[blockIdx.x] = 1; // <- flag_without_fence fence_of_too_narrow_a_scope
    fence_as<fence>();
    if (atomicAdd(done, 1) != gridDim.x - 1) return;
    int sum = 0;
    for (int i = 0; i < gridDim.x; i++) sum += parts[i]; // <- flag_without_fence fence_of_too_narrow_a_scope
    *out = sum;
}
BUG(flag_without_fence, race) { last_block_sums<none><<<4, 1>>>(Ints(4), Ints(1), Ints(1)); }
BUG(fence_of_too_narrow_a_scope, race) { last_block_sums<of_block><<<4, 1>>>(Ints(4), Ints(1), Ints(1)); }
CORRECT(flag_after_fence) { last_block_sums<of_device><<<500, 1>>>(Ints(500), Ints(1), Ints(1)); }

template <Fence fence> __global__ void locked_add(int *locks, int stride, int *total) {
    int *lock = locks + blockIdx.x * stride;
    while (atomicCAS(lock, 0, 1) != 0) {}
    fence_as<fence>();
    *total += 1; // <- lock_without_fence a_lock_for_each_block
    fence_as<fence>();
    atomicExch(lock, 0);
}
BUG(lock_without_fence, race) { locked_add<none><<<2, 1>>>(Ints(1), 0, Ints(1)); }
BUG(a_lock_for_each_block, race) { locked_add<of_device><<<2, 4>>>(Ints(2), 1, Ints(1)); }
CORRECT(one_lock) { locked_add<of_device><<<8, 64>>>(Ints(1), 0, Ints(1)); }

template <cuda::memory_order order> __global__ void message(int *data, int *flag_word, int *out) {
    cuda::atomic_ref<int, cuda::thread_scope_device> flag(*flag_word);
    if (threadIdx.x == 32) {
        *data = 42; // <- relaxed_message
        flag.store(1, order);
    } else if (threadIdx.x == 0) {
        while (flag.load(cuda::memory_order_acquire) == 0) {}
        *out = *data; // <- relaxed_message
    }
}
BUG(relaxed_message, race) { message<cuda::memory_order_relaxed><<<1, 64>>>(Ints(1), Ints(1), Ints(1)); }
CORRECT(released_message) { message<cuda::memory_order_release><<<1, 64>>>(Ints(1), Ints(1), Ints(1)); }

struct Flags {
    unsigned low : 4, high : 4;
};
__global__ void set_fields(Flags *flags) {
    if (blockIdx.x == 0) flags->low = 1; // <- neighbouring_bit_fields
    __syncthreads();
    if (blockIdx.x == 1) flags->high = 2; // <- neighbouring_bit_fields
}
BUG(neighbouring_bit_fields, race) { set_fields<<<2, 1>>>(DeviceArray<Flags>(1)); }

__global__ void own_byte(char *bytes) { bytes[global_thread()] += threadIdx.x; }
CORRECT(neighbouring_bytes) { own_byte<<<3, 33>>>(DeviceArray<char>(99)); }

__global__ void any_odd(int *found) {
    if (threadIdx.x & 1) *found = 1;
}
CORRECT(all_write_the_same_flag) { any_odd<<<4, 64>>>(Ints(1)); }

__global__ void float_max(int *best) {
    int old = *best, assumed;
    do {
        assumed = old;
        old = atomicCAS(best, assumed, __float_as_int(fmaxf(global_thread(), __int_as_float(assumed))));
    } while (old != assumed);
}
CORRECT(compare_and_swap_loop) { float_max<<<3, 64>>>(Ints(1)); }

__global__ void rotate_grid(int *cells) {
    auto grid = cooperative_groups::this_grid();
    for (int round = 0; round < 3; round++) {
        int other = cells[(global_thread() + 64) % grid.size()];
        grid.sync();
        cells[global_thread()] = other + 1;
        grid.sync();
    }
}
CORRECT(grid_barrier) {
    Ints cells(192);
    int *pointer = cells;
    void *arguments[] = {&pointer};
    CHECK(cudaLaunchCooperativeKernel((void *)rotate_grid, 3, 64, arguments));
    EXPECT_EACH(cells, 3);
}

__global__ void all_clear_then_count(int *out) {
    __shared__ int count;
    count = *out;                                  // <- cleared_by_all_without_a_barrier
    if (threadIdx.x >= 32) atomicAdd(&count, 1); // <- cleared_by_all_without_a_barrier
    __syncthreads();
    out[1 + threadIdx.x] = count;
}
BUG(cleared_by_all_without_a_barrier, race) { all_clear_then_count<<<1, 64>>>(Ints(65)); }

__global__ void two_write_one_reads(int *flag, int *out) {
    if (blockIdx.x < 2) *flag = 7; // <- read_beside_equal_writes
    __syncthreads();
    if (blockIdx.x == 2) *out = *flag; // <- read_beside_equal_writes
}
BUG(read_beside_equal_writes, race) { two_write_one_reads<<<3, 1>>>(Ints(1), Ints(1)); }

__global__ void last_reads_total(int *total, int *out) {
    atomicAdd(total, 1);                        // <- total_read_by_the_last_thread
    if (global_thread() == 127) *out = *total; // <- total_read_by_the_last_thread
}
BUG(total_read_by_the_last_thread, race) { last_reads_total<<<2, 64>>>(Ints(1), Ints(1)); }
