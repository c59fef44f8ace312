// Tiled products through the WMMA API: several warps in a block, with A staged in shared memory.
// nvcc: -arch=sm_80
// builds: -O3 -G
#include <mma.h>

#include "check.cuh"

using namespace nvcuda::wmma;

constexpr int SIZE = 64, WARPS = 2;

// D = 2 * (A * B + C). B is stored by columns, and the others by rows.
template <int M, int N, int K, class Factor, class Stored, class Sum>
__global__ void multiply(const Stored *a, const Stored *b, const Sum *c, Sum *d) {
    __shared__ __align__(32) Stored a_tile[M * K];
    int row = blockIdx.y * M, column = (blockIdx.x * WARPS + threadIdx.y) * N;
    fragment<matrix_a, M, N, K, Factor, row_major> a_part;
    fragment<matrix_b, M, N, K, Factor, col_major> b_part;
    fragment<accumulator, M, N, K, Sum> sum;
    load_matrix_sync(sum, c + row * SIZE + column, SIZE, mem_row_major);
#pragma unroll 1
    for (int k = 0; k < SIZE; k += K) {
        for (int i = threadIdx.y * warpSize + threadIdx.x; i < M * K; i += WARPS * warpSize)
            a_tile[i] = a[(row + i / K) * SIZE + k + i % K];
        __syncthreads();
        load_matrix_sync(a_part, a_tile, K);
        load_matrix_sync(b_part, b + column * SIZE + k, SIZE);
        mma_sync(sum, a_part, b_part, sum);
        __syncthreads();
    }
    for (int i = 0; i < sum.num_elements; i++) sum.x[i] += sum.x[i];
    store_matrix_sync(d + row * SIZE + column, sum, SIZE, mem_row_major);
}

// Small enough for every sum to be exact.
int element(int matrix, int i) { return int(scramble(matrix * SIZE * SIZE + i) % 7) - 3; }

int wanted(int i) {
    int sum = element(2, i);
    for (int k = 0; k < SIZE; k++) sum += element(0, i / SIZE * SIZE + k) * element(1, i % SIZE * SIZE + k);
    return 2 * sum;
}

template <class T> std::vector<T> seeded(int matrix) {
    return tabulate(SIZE * SIZE, [=](int i) { return T(float(element(matrix, i))); });
}

template <int M, int N, int K, class Factor, class Sum, class Stored = Factor> void check_product() {
    DeviceArray<Stored> a(seeded<Stored>(0)), b(seeded<Stored>(1));
    DeviceArray<Sum> c(seeded<Sum>(2)), d(SIZE * SIZE);
    multiply<M, N, K, Factor, Stored, Sum><<<dim3(SIZE / N / WARPS, SIZE / M), dim3(32, WARPS)>>>(a, b, c, d);
    auto found = d.read();
    for (int i = 0; i < SIZE * SIZE; i++) EXPECT_EQ_AT(i, float(found[i]), wanted(i));
}

int main() {
    check_product<16, 16, 16, half, float>();
    check_product<32, 8, 16, half, half>();
    check_product<8, 32, 16, __nv_bfloat16, float>();
    check_product<16, 16, 8, precision::tf32, float, float>();
    check_product<16, 16, 16, signed char, int>();
    check_product<8, 8, 4, double, double>();
    report_pass();
}
