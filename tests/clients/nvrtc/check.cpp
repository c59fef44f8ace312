// A program that is linked to NVRTC, and loads nothing but cubins.
// Its arguments are NVRTC's major version and the library built from importer.cpp.
#include <cuda.h>
#include <dlfcn.h>
#include <nvrtc.h>

#include "shared.h"

const std::string KERNEL = R"(
    extern __device__ int term(int);
    extern "C" __global__ void sums(int *out) {
        __shared__ int terms[64];
        terms[threadIdx.x] = term(blockIdx.x * 64 + threadIdx.x);
        __syncthreads();
        out[blockIdx.x * 64 + threadIdx.x] = terms[threadIdx.x] + terms[63 - threadIdx.x];
    }
)";
const std::string TERM = "__device__ int term(int n) { return n * n - 7; }";
const char *const ARCHITECTURE = "-arch=sm_86";

int term(int n) { return n * n - 7; }

struct Compiled {
    std::string cubin, ptx, lto_ir;
};

Compiled compile(const std::string &source, Options options = {}) {
    nvrtcProgram program;
    options.push_back(ARCHITECTURE);
    CHECK(nvrtcCreateProgram(&program, source.c_str(), "source.cu", 0, nullptr, nullptr));
    nvrtcResult status = nvrtcCompileProgram(program, options.size(), options.data());
    std::string log = fetch(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog);
    fputs(log.c_str(), stderr);
    EXPECT(status == NVRTC_SUCCESS && log[0] == '\0');
    Compiled compiled{fetch(program, nvrtcGetCUBINSize, nvrtcGetCUBIN), fetch(program, nvrtcGetPTXSize, nvrtcGetPTX),
                      fetch(program, nvrtcGetLTOIRSize, nvrtcGetLTOIR)};
    CHECK(nvrtcDestroyProgram(&program));
    return compiled;
}

void run(const char *route, const std::string &cubin) {
    EXPECT(cubin.rfind("\177ELF", 0) == 0);
    CUmodule module;
    CUfunction sums;
    CUdeviceptr out;
    int got[3 * 64];
    void *arguments[] = {&out};
    CHECK(cuModuleLoadData(&module, cubin.data()));
    CHECK(cuModuleGetFunction(&sums, module, "sums"));
    CHECK(cuMemAlloc(&out, sizeof got));
    CHECK(cuLaunchKernel(sums, 3, 1, 1, 64, 1, 1, 0, nullptr, arguments, nullptr));
    CHECK(cuMemcpyDtoH(got, out, sizeof got));
    for (int i = 0; i < 3 * 64; i++) EXPECT(got[i] == term(i) + term(i ^ 63));
    printf("passed: %s\n", route);
}

int main(int count, char **words) {
    int major, minor;
    CHECK(nvrtcVersion(&major, &minor));
    EXPECT(count == 3 && major == atoi(words[1]));
    printf("NVRTC %d.%d\n", major, minor);

    CUcontext context;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuCtxSetCurrent(context));
    run("a cubin", compile(KERNEL + TERM).cubin);
    run("a cubin for debugging", compile(KERNEL + TERM, {"-G"}).cubin);

    void *importer = dlopen(words[2], RTLD_NOW | RTLD_LOCAL);
    EXPECT(importer);
    auto link = [&](const std::vector<std::string> &inputs, Options options) {
        std::string cubin;
        reinterpret_cast<decltype(&link_cubin)>(dlsym(importer, "link_cubin"))(inputs, options, cubin);
        return cubin;
    };
    Compiled kernel = compile(KERNEL, {"-rdc=true"}), callee = compile(TERM, {"-rdc=true"});
    std::string kernel_ir = compile(KERNEL, {"-dlto"}).lto_ir, callee_ir = compile(TERM, {"-dlto"}).lto_ir;
    run("PTX linked with a cubin", link({kernel.ptx, callee.cubin}, {ARCHITECTURE}));
    run("LTO", link({kernel_ir, callee_ir}, {ARCHITECTURE, "-lto"}));
    run("LTO with PTX", link({kernel_ir, callee.ptx}, {ARCHITECTURE, "-lto"}));
}
