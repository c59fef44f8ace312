// Runs its own kernel, or that of the file that is named.
#include "../../programs/check.cuh"

__device__ int term(int n);

extern "C" __global__ void terms(int *out) { out[global_thread()] = term(global_thread()); }

int main(int count, char **words) {
    const void *kernel = reinterpret_cast<const void *>(terms);
    if (count > 1) {
        cudaLibrary_t library;
        cudaKernel_t loaded;
        CHECK(cudaLibraryLoadFromFile(&library, words[1], nullptr, nullptr, 0, nullptr, nullptr, 0));
        CHECK(cudaLibraryGetKernel(&loaded, library, "terms"));
        kernel = loaded;
    }
    DeviceArray<int> out(3 * 64);
    int *pointer = out;
    void *arguments[] = {&pointer};
    CHECK(cudaLaunchKernel(kernel, 3, 64, arguments));
    EXPECT_EACH(out, i * i - 7);
    report_pass();
}
