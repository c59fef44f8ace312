// A guest that holds 64 MiB, runs a kernel that never ends, and prints what becomes of its calls.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

static const char PTX[] = ".version 8.0 .target sm_86 .entry spin() { AGAIN: bra AGAIN; }";

// Every parameter of the driver is an integer or a pointer.
#define CU(name, ...) ((int (*)())dlsym(driver, #name))(__VA_ARGS__)
#define OK(name, ...) \
    if ((status = CU(name, __VA_ARGS__))) return printf(#name " %d\n", status), 1

int main(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context, *module, *spin;
    uint64_t address;
    int status;
    setbuf(stdout, NULL);
    OK(cuInit, 0);
    OK(cuCtxCreate_v2, &context, 0, 0);
    OK(cuMemAlloc_v2, &address, 64L << 20);
    OK(cuMemsetD8_v2, address, 1, 64L << 20);
    OK(cuCtxSynchronize, 0);
    OK(cuModuleLoadData, &module, PTX);
    OK(cuModuleGetFunction, &spin, module, "spin");
    OK(cuLaunchKernel, spin, 1, 1, 1, 32, 1, 1, 0, NULL, NULL, NULL);
    // This runs in a queue of its own, which takes turns with the kernel. So that has started by now.
    OK(cuModuleLoadData, &module, ".version 8.0 .target sm_86 .global .u8 byte = 1;");
    // A child that outlives it, until the test closes its input.
    if (fork() == 0) close(1), close(2), _exit(getchar());
    puts("launched");
    printf("%d", CU(cuCtxSynchronize, 0));
    printf(" %d", CU(cuCtxSynchronize, 0));
    printf(" %d", CU(cuMemAlloc_v2, &address, 1L));
    OK(cuCtxDestroy_v2, context);
    OK(cuCtxCreate_v2, &context, 0, 0);
    printf(" %d\n", CU(cuMemAlloc_v2, &address, 1L));
}
