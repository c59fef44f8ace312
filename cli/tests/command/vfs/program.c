// Allocates, launches a kernel three times, and prints its process id. Then it obeys letters on standard input:
// `f` forks a child that stays until the input ends, and `x` starts the program again in this process.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define OK(name, ...) if (((int (*)())dlsym(driver, #name))(__VA_ARGS__) != 0) exit(1)

int main(int count, char **arguments) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context, *module, *function;
    uint64_t address;
    OK(cuInit, 0);
    OK(cuCtxCreate_v2, &context, 0, 0);
    OK(cuMemAlloc_v2, &address, (size_t)4096);
    OK(cuModuleLoadData, &module, ".version 8.0 .target sm_75 .address_size 64 .entry _Z4stepv() { ret; }");
    OK(cuModuleGetFunction, &function, module, "_Z4stepv");
    for (int launch = 0; launch < 3; launch++) OK(cuLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL);
    OK(cuCtxSynchronize, 0);
    dprintf(1, "%d\n", getpid());

    for (char letter; read(0, &letter, 1) == 1;) {
        if (letter == 'x') execv(arguments[0], arguments);
        if (letter == 'f' && fork() == 0) dprintf(1, "%d\n", getpid());
    }
}
