// kernels.cu in OpenCL C. Cutover compiles a kernel for its block shape, so each kernel here
// declares its shape, which gives the OpenCL compilers the same knowledge.

#define BLOCK 256
#define GEMM_TILE 16
#define TRANSPOSE_TILE 32
#define TRANSPOSE_ROWS 8
#define BINS 256

#ifdef SUB_GROUP_SIZE
#define LANES __attribute__((intel_reqd_sub_group_size(SUB_GROUP_SIZE)))
#else
#define LANES
#endif

#define KERNEL(x, y) __kernel __attribute__((reqd_work_group_size(x, y, 1))) LANES void

KERNEL(1, 1) empty() {}

KERNEL(BLOCK, 1) saxpy(int n, float a, __global const float *x, __global float *y) {
    int i = get_global_id(0);
    if (i < n) y[i] = a * x[i] + y[i];
}

KERNEL(BLOCK, 1) grid_stride(int n, __global const float *a, __global const float *b, __global float *sum) {
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) {
        sum[i] = a[i] + b[i];
    }
}

KERNEL(GEMM_TILE, GEMM_TILE) sgemm(int n, __global const float *a, __global const float *b, __global float *c) {
    __local float a_tile[GEMM_TILE][GEMM_TILE];
    __local float b_tile[GEMM_TILE][GEMM_TILE];
    int tx = get_local_id(0), ty = get_local_id(1);
    int row = get_global_id(1);
    int col = get_global_id(0);
    float sum = 0.0f;
    for (int t = 0; t < n; t += GEMM_TILE) {
        a_tile[ty][tx] = a[row * n + t + tx];
        b_tile[ty][tx] = b[(t + ty) * n + col];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < GEMM_TILE; k++) sum += a_tile[ty][k] * b_tile[k][tx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[row * n + col] = sum;
}

KERNEL(BLOCK, 1) reduce(int n, __global const float *in, __global float *block_sums) {
    __local float partial[BLOCK];
    int t = get_local_id(0);
    int i = get_global_id(0);
    partial[t] = i < n ? in[i] : 0.0f;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int d = get_local_size(0) / 2; d > 0; d >>= 1) {
        if (t < d) partial[t] += partial[t + d];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (t == 0) block_sums[get_group_id(0)] = partial[0];
}

KERNEL(BLOCK, 1) scan(int n, __global const int *in, __global int *out) {
    __local int partial[BLOCK];
    int t = get_local_id(0);
    int i = get_global_id(0);
    partial[t] = i < n ? in[i] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int d = 1; d < get_local_size(0); d <<= 1) {
        int before = t >= d ? partial[t - d] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        partial[t] += before;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (i < n) out[i] = partial[t];
}

KERNEL(32, 8) stencil(int width, int height, __global const float *in, __global float *out) {
    int x = get_global_id(0);
    int y = get_global_id(1);
    if (x > 0 && x < width - 1 && y > 0 && y < height - 1) {
        int i = y * width + x;
        out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - width] + in[i + width]);
    }
}

KERNEL(TRANSPOSE_TILE, TRANSPOSE_ROWS) transpose(int n, __global const float *in, __global float *out) {
    __local float tile[TRANSPOSE_TILE][TRANSPOSE_TILE + 1];
    int tx = get_local_id(0), ty = get_local_id(1);
    int left = get_group_id(0) * TRANSPOSE_TILE, top = get_group_id(1) * TRANSPOSE_TILE;
    for (int j = 0; j < TRANSPOSE_TILE; j += TRANSPOSE_ROWS) tile[ty + j][tx] = in[(top + ty + j) * n + left + tx];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int j = 0; j < TRANSPOSE_TILE; j += TRANSPOSE_ROWS) out[(left + ty + j) * n + top + tx] = tile[tx][ty + j];
}

KERNEL(BLOCK, 1) nbody(int n, float softening, __global const float4 *bodies, __global float4 *accelerations) {
    int i = get_global_id(0);
    if (i >= n) return;
    float4 self = bodies[i];
    float ax = 0.0f, ay = 0.0f, az = 0.0f;
    for (int j = 0; j < n; j++) {
        float4 other = bodies[j];
        float dx = other.x - self.x, dy = other.y - self.y, dz = other.z - self.z;
        float inverse = rsqrt(dx * dx + dy * dy + dz * dz + softening);
        float pull = other.w * inverse * inverse * inverse;
        ax += dx * pull;
        ay += dy * pull;
        az += dz * pull;
    }
    accelerations[i] = (float4)(ax, ay, az, 0.0f);
}

KERNEL(16, 16) mandelbrot(int width, int height, float left, float top, float step, int limit, __global int *counts) {
    int px = get_global_id(0);
    int py = get_global_id(1);
    if (px >= width || py >= height) return;
    float cx = fma((float)px, step, left), cy = fma((float)py, step, top);
    float x = 0.0f, y = 0.0f;
    int count = 0;
    while (count < limit && fma(x, x, y * y) <= 4.0f) {
        float next_x = fma(x, x, fma(-y, y, cx));
        y = fma(2.0f * x, y, cy);
        x = next_x;
        count++;
    }
    counts[py * width + px] = count;
}

KERNEL(BINS, 1) histogram(int n, __global const uchar *data, __global uint *bins) {
    __local uint block_bins[BINS];
    block_bins[get_local_id(0)] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) {
        atomic_add(&block_bins[data[i]], 1);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&bins[get_local_id(0)], block_bins[get_local_id(0)]);
}

KERNEL(BLOCK, 1) spmv(int rows, __global const int *row_starts, __global const int *columns,
                      __global const float *values, __global const float *x, __global float *y) {
    int row = get_global_id(0);
    if (row >= rows) return;
    float sum = 0.0f;
    for (int j = row_starts[row]; j < row_starts[row + 1]; j++) sum += values[j] * x[columns[j]];
    y[row] = sum;
}

static float normal_cdf(float d) {
    float k = 1.0f / (1.0f + 0.2316419f * fabs(d));
    float series =
        k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    float tail = 0.39894228f * exp(-0.5f * d * d) * series;
    return d > 0.0f ? 1.0f - tail : tail;
}

KERNEL(BLOCK, 1) black_scholes(int n, float rate, float volatility, __global const float *prices,
                               __global const float *strikes, __global const float *years, __global float *calls,
                               __global float *puts) {
    int i = get_global_id(0);
    if (i >= n) return;
    float price = prices[i], strike = strikes[i], t = years[i];
    float spread = volatility * sqrt(t);
    float d1 = (log(price / strike) + (rate + 0.5f * volatility * volatility) * t) / spread;
    float cdf1 = normal_cdf(d1), cdf2 = normal_cdf(d1 - spread);
    float discounted = strike * exp(-rate * t);
    calls[i] = price * cdf1 - discounted * cdf2;
    puts[i] = discounted * (1.0f - cdf2) - price * (1.0f - cdf1);
}

KERNEL(BLOCK, 1) hash(int n, int rounds, __global const uint *keys, __global uint *hashes) {
    int i = get_global_id(0);
    if (i >= n) return;
    uint h = keys[i];
    for (int round = 0; round < rounds; round++) {
        h += round;
        h = (h ^ (h >> 16)) * 0x85ebca6bu;
        h = (h ^ (h >> 13)) * 0xc2b2ae35u;
        h ^= h >> 16;
    }
    hashes[i] = h;
}
