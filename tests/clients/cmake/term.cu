__device__ int term(int n) { return n * n - 7; }
