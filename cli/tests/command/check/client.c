// client PTX THREADS LAUNCHES [ENDING]: launches the kernel `fill` over 32 words, and then ends as it is told.
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OK(name, ...) \
    if (((int (*)())dlsym(driver, #name))(__VA_ARGS__) != 0) exit(99)

int main(int count, char **words) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context, *module, *function;
    const char *ending = count > 4 ? words[4] : "";
    uint64_t buffer;
    void *arguments[] = {&buffer};
    OK(cuInit, 0);
    if (!strcmp(ending, "late")) {
        // Tells the parent that it may end, and waits until it has.
        pid_t parent = getppid();
        kill(parent, SIGUSR1);
        while (getppid() == parent) usleep(1000);
    }
    if (!strcmp(ending, "closed")) {
        for (int descriptor = 3; descriptor < 100; descriptor++) close(descriptor);
    }
    OK(cuDevicePrimaryCtxRetain, &context, 0);
    OK(cuCtxSetCurrent, context);
    OK(cuModuleLoad, &module, words[1]);
    OK(cuModuleGetFunction, &function, module, "_Z4fillPi");
    OK(cuMemAlloc_v2, &buffer, (size_t)128);
    for (int launches = atoi(words[3]); launches > 0; launches--) {
        OK(cuLaunchKernel, function, 1, 1, 1, atoi(words[2]), 1, 1, 0, NULL, arguments, NULL);
    }
    if (!strcmp(ending, "abrupt")) return 0;
    OK(cuCtxSynchronize, 0);
    if (!strcmp(ending, "crash")) raise(SIGKILL);
    if (!strcmp(ending, "hang")) puts("hanging"), fflush(stdout), pause();
    if (strcmp(ending, "leak")) OK(cuMemFree_v2, buffer);
    return atoi(ending);
}
