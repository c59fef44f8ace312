// Tiles, partitions by label, and a grid that synchronises in a cooperative launch.
// nvcc: -arch=compute_86
// builds: -O3 -G
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>

#include "check.cuh"

namespace cg = cooperative_groups;

constexpr int THREADS = 64, ROUNDS = 5;

__global__ void in_groups(int *tile_sums, int *ranks, int *running) {
    auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    int t = threadIdx.x;
    tile_sums[t] = cg::reduce(tile, t, cg::plus<int>());
    running[t] = cg::inclusive_scan(tile, t);
    ranks[t] = cg::labeled_partition(cg::tiled_partition<32>(cg::this_thread_block()), t % 3).thread_rank();
}

// Each round, every thread takes the value of a thread in the next block, so the first waits for the last.
__global__ void rotate(int *values, int *valid) {
    cg::grid_group grid = cg::this_grid();
    if (grid.thread_rank() == 0) *valid = grid.is_valid();
    if (!grid.is_valid()) return;
    for (int round = 0; round < ROUNDS; round++) {
        int taken = values[(grid.thread_rank() + THREADS + 1) % grid.size()];
        grid.sync();
        values[grid.thread_rank()] = taken;
        grid.sync();
    }
}

int main() {
    DeviceArray<int> tile_sums(THREADS), ranks(THREADS), running(THREADS);
    in_groups<<<1, THREADS>>>(tile_sums, ranks, running);
    EXPECT_EACH(tile_sums, i / 8 * 64 + 28);
    EXPECT_EACH(ranks, i % 32 / 3);
    EXPECT_EACH(running, (i / 8 * 8 + i) * (i % 8 + 1) / 2);

    int processors = 0, blocks_each = 0;
    CHECK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_each, rotate, THREADS, 0));
    int blocks = processors * blocks_each, size = blocks * THREADS;
    DeviceArray<int> values(tabulate(size, [](int i) { return i; })), valid(1);
    int *pointers[] = {values, valid};
    void *arguments[] = {&pointers[0], &pointers[1]};
    for (int launch = 0; launch < 2; launch++) CHECK(cudaLaunchCooperativeKernel(rotate, blocks, THREADS, arguments));
    EXPECT_EACH(valid, 1);
    EXPECT_EACH(values, (i + 2 * ROUNDS * (THREADS + 1)) % size);

    rotate<<<blocks, THREADS>>>(values, valid);
    EXPECT_EACH(valid, 0);
    report_pass();
}
