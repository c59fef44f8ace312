// Barriers that not all reach, bad masks, waits that never end, and kernels that do not.
#include "bugs.cuh"

__global__ void barrier_in_guard(int *out, int n) {
    __shared__ int tile[64];
    int value = 0;
    if (threadIdx.x < n) {
        tile[threadIdx.x] = threadIdx.x;
        __syncthreads(); // <- barrier_under_a_condition barrier_for_some_warps
        value = tile[0];
    }
    out[threadIdx.x] = value; // <- barrier_under_a_condition barrier_for_some_warps
}
BUG(barrier_under_a_condition, divergent-barrier, "waits at a barrier", "thread (20,0,0) of block (0,0,0) goes on without") {
    barrier_in_guard<<<1, 32>>>(Ints(32), 20);
}
BUG(barrier_for_some_warps, divergent-barrier) { barrier_in_guard<<<1, 64>>>(Ints(64), 32); }
CORRECT(condition_holds_for_all) { barrier_in_guard<<<1, 64>>>(Ints(64), 64); }

__global__ void barrier_in_each_branch(int *a, int *b) {
    if (threadIdx.x & 1) {
        atomicAdd(a, 1);
        __syncthreads(); // <- two_barriers_in_one_warp
        atomicOr(b, 1);
    } else {
        atomicMax(b, 2);
        __syncthreads(); // <- two_barriers_in_one_warp
        atomicMin(a, 3);
    }
}
BUG(two_barriers_in_one_warp, divergent-barrier) { barrier_in_each_branch<<<1, 32>>>(Ints(1), Ints(1)); }

__global__ void barrier_in_strided_loop(int *data, int n, int *out) {
#pragma unroll 1
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        data[i] += 1;
        __syncthreads(); // <- barrier_in_an_uneven_loop
    }
    out[threadIdx.x] = 1; // <- barrier_in_an_uneven_loop
}
BUG(barrier_in_an_uneven_loop, divergent-barrier) { barrier_in_strided_loop<<<1, 64>>>(Ints(100), 100, Ints(64)); }

__global__ void returns_early(int *out, int n) {
    if (threadIdx.x >= n) return;
    out[threadIdx.x] = 1;
    __syncthreads();
    out[threadIdx.x + n] = out[0];
}
CORRECT(exited_threads_hold_up_nobody) { returns_early<<<1, 64>>>(Ints(80), 40); }

__global__ void broadcast(int *out, unsigned mask, int source, int lanes) {
    if (threadIdx.x >= lanes) return;
    int value = __shfl_sync(mask, threadIdx.x, source); // <- caller_not_in_mask source_not_in_mask
    out[threadIdx.x] = value;                           // <- source_not_in_mask
}
BUG(caller_not_in_mask, bad-warp-mask, "is not in its own mask 0x0000ffff") { broadcast<<<1, 32>>>(Ints(32), 0xffff, 0, 32); }
BUG(source_not_in_mask, bad-warp-mask, "shuffles from lane 20") { broadcast<<<1, 32>>>(Ints(32), 0xffff, 20, 16); }
CORRECT(half_a_warp) { broadcast<<<1, 32>>>(Ints(32), 0xffff, 3, 16); }

__global__ void shuffle_sum(int *out) {
    int sum = 1;
    for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(FULL_MASK, sum, step); // <- sum_over_a_short_warp
    if (threadIdx.x == 0) *out = sum;                                                       // <- sum_over_a_short_warp
}
BUG(sum_over_a_short_warp, bad-warp-mask) { shuffle_sum<<<1, 20>>>(Ints(1)); }
CORRECT(sum_over_a_full_warp) { shuffle_sum<<<1, 32>>>(Ints(1)); }

__global__ void vote_on(int *out, unsigned mask) {
    out[threadIdx.x] = __ballot_sync(mask, threadIdx.x & 1); // <- mask_of_one_for_all
}
BUG(mask_of_one_for_all, bad-warp-mask) { vote_on<<<1, 32>>>(Ints(32), 1); }

__global__ void mask_names_a_waiter(int *out) {
    int value = threadIdx.x;
    if (threadIdx.x < 16) value = __shfl_xor_sync(FULL_MASK, value, 1); // <- full_mask_in_a_branch
    __syncthreads();                                                    // <- full_mask_in_a_branch
    out[threadIdx.x] = value;
}
BUG(full_mask_in_a_branch, deadlock, "waits for the lanes 0xffffffff", "waits at a barrier") {
    mask_names_a_waiter<<<1, 32>>>(Fresh<int>(32));
}

__global__ void never_unlocks(int *lock) {
    while (atomicCAS(lock, 0, 1) != 0) {} // <- lock_never_released
}
BUG(lock_never_released, deadlock, "waits in a loop", "the start of device allocation 1") {
    Fresh<int> lock(1);
    CHECK(cudaMemset(lock, 0, sizeof(int)));
    never_unlocks<<<2, 1>>>(lock);
}

__global__ void wait_for(volatile int *flag) {
    while (*flag == 0) {}
}
__global__ void raise_flag(volatile int *flag) { *flag = 1; }
CORRECT(one_stream_waits_for_another) {
    Ints flag(1);
    cudaStream_t streams[2];
    for (auto &stream : streams) CHECK(cudaStreamCreate(&stream));
    wait_for<<<1, 1, 0, streams[0]>>>(flag);
    raise_flag<<<1, 1, 0, streams[1]>>>(flag);
}

__global__ void gives_up(int *out) {
    if (threadIdx.x == 5) __trap(); // <- ignored_trap
    out[threadIdx.x] = 1;
}
BUG(ignored_trap, fault, "thread (5,0,0) of block (0,0,0) traps") { gives_up<<<1, 32>>>(Fresh<int>(32)); }

__global__ void __launch_bounds__(64) bounded(int *out) { out[threadIdx.x] = 1; }
BUG(ignored_refusal, not-run, "cuLaunchKernel") { bounded<<<1, 128>>>(Fresh<int>(128)); }
