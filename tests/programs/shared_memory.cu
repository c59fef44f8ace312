// Static and dynamic shared memory, apart and together, up to a size that needs opting in.
#include "check.cuh"

constexpr int TILE = 8;

__global__ void multiply_tiled(int n, const float *a, const float *b, float *product) {
    __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE + 1];
    int x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * TILE + x, row = blockIdx.y * TILE + y;
    float sum = 0;
    for (int start = 0; start < n; start += TILE) {
        a_tile[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0;
        b_tile[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += a_tile[y][k] * b_tile[k][x];
        __syncthreads();
    }
    if (row < n && column < n) product[row * n + column] = sum;
}

// The dynamic part starts after an odd number of static bytes, and both of its names mean the same place.
__global__ void static_beside_dynamic(double *out) {
    __shared__ char digits[3];
    extern __shared__ double doubles[];
    extern __shared__ short shorts[];
    int t = threadIdx.x, n = blockDim.x;
    if (t < 3) digits[t] = t + blockIdx.x;
    doubles[t] = t + 0.25;
    shorts[4 * n + t] = -100 * t;
    __syncthreads();
    out[global_thread()] = doubles[n - 1 - t] + shorts[4 * n + t / 2] + digits[t % 3];
}

__global__ void sum_large_buffer(int words, int *sums) {
    extern __shared__ int buffer[];
    for (int i = threadIdx.x; i < words; i += blockDim.x) buffer[words - 1 - i] = i;
    __syncthreads();
    for (int i = threadIdx.x; i < words; i += blockDim.x) sums[threadIdx.x] += buffer[i];
}

void check_product() {
    const int n = 21;
    auto a = tabulate(n * n, [](int i) { return float(scramble(i) % 19) - 9; });
    auto b = tabulate(n * n, [](int i) { return float(scramble(~i) % 19) - 9; });
    std::vector<float> wanted(n * n);
    for (int i = 0; i < n * n; i++) {
        for (int k = 0; k < n; k++) wanted[i] += a[i / n * n + k] * b[k * n + i % n];
    }
    DeviceArray<float> device_a(a), device_b(b), product(n * n);
    multiply_tiled<<<dim3(3, 3), dim3(TILE, TILE)>>>(n, device_a, device_b, product);
    EXPECT_EACH(product, wanted[i]);
}

void check_large_buffer() {
    int most;
    CHECK(cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
    EXPECT_EQ(most > 48 << 10, true);
    const int bytes = most < 64 << 10 ? most : 64 << 10, words = bytes / sizeof(int);
    CHECK(cudaFuncSetAttribute(sum_large_buffer, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    std::vector<int> wanted(128);
    for (int i = 0; i < words; i++) wanted[i % 128] += words - 1 - i;
    DeviceArray<int> sums(128);
    sum_large_buffer<<<1, 128, bytes>>>(words, sums);
    EXPECT_EACH(sums, wanted[i]);
}

int main() {
    check_product();
    check_large_buffer();

    DeviceArray<double> out(4 * 50);
    static_beside_dynamic<<<4, 50, 50 * (sizeof(double) + sizeof(short))>>>(out);
    EXPECT_EACH(out, 49.25 - i % 50 - 100 * (i % 50 / 2) + i % 50 % 3 + i / 50);

    cudaFuncAttributes attributes;
    CHECK(cudaFuncGetAttributes(&attributes, multiply_tiled));
    EXPECT_EQ(attributes.sharedSizeBytes, (2 * TILE + 1) * TILE * sizeof(float));
    report_pass();
}
