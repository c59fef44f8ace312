// Expects two devices, of which CUDA is shown only the second.
#include <assert.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SUCCESS, UNINITIALIZED, INVALID_ARGUMENT, NOT_SUPPORTED, NOT_FOUND = 6, INSUFFICIENT_SIZE, WRONG_VERSION = 25 };

typedef struct Opaque *Device;
typedef struct { uint64_t total, free, used; } Memory;
typedef struct { unsigned version; uint64_t total, reserved, free, used; } Memory2;
typedef struct { char short_id[16]; unsigned domain, bus, device, product, subsystem; char id[32]; } Pci;

const char *nvmlErrorString(int);
int nvmlInit_v2(void), nvmlInitWithFlags(unsigned), nvmlShutdown(void), nvmlDeviceGetCount_v2(unsigned *),
    nvmlSystemGetCudaDriverVersion(int *), nvmlSystemGetDriverVersion(char *, unsigned),
    nvmlSystemGetNVMLVersion(char *, unsigned), nvmlDeviceGetHandleByIndex_v2(unsigned, Device *),
    nvmlDeviceGetHandleByUUID(const char *, Device *), nvmlDeviceGetHandleByPciBusId_v2(const char *, Device *),
    nvmlDeviceGetIndex(Device, unsigned *), nvmlDeviceGetName(Device, char *, unsigned),
    nvmlDeviceGetUUID(Device, char *, unsigned), nvmlDeviceGetPciInfo_v3(Device, Pci *),
    nvmlDeviceGetMemoryInfo(Device, Memory *), nvmlDeviceGetMemoryInfo_v2(Device, Memory2 *),
    nvmlDeviceGetCudaComputeCapability(Device, int *, int *), nvmlDeviceGetComputeMode(Device, unsigned *),
    nvmlDeviceGetPowerUsage(Device, unsigned *);
int cuInit(unsigned), cuDriverGetVersion(int *), cuDeviceGetName(char *, int, int), cuDeviceGetUuid(uint8_t *, int),
    cuDeviceGetPCIBusId(char *, int, int), cuDeviceTotalMem_v2(uint64_t *, int);

static void compare_with_the_driver(Device device) {
    char ours[96], drivers[96];
    assert(!cuInit(0));
    assert(!nvmlDeviceGetName(device, ours, 96) && !cuDeviceGetName(drivers, 96, 0) && !strcmp(ours, drivers));

    Device found = 0;
    uint8_t uuid[16];
    assert(!cuDeviceGetUuid(uuid, 0));
    char *end = stpcpy(drivers, "GPU");
    for (int i = 0; i < 16; i++)
        end += sprintf(end, i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-%02x" : "%02x", uuid[i]);
    assert(!nvmlDeviceGetUUID(device, ours, 96) && !strcmp(ours, drivers));
    assert(!nvmlDeviceGetHandleByUUID(drivers, &found) && found == device);

    Pci pci;
    found = 0;
    assert(!nvmlDeviceGetPciInfo_v3(device, &pci) && !cuDeviceGetPCIBusId(drivers, 96, 0));
    assert(!strcmp(pci.short_id, drivers) && !strcmp(pci.id, "00000000:02:00.0") && pci.bus == 2);
    assert(!nvmlDeviceGetHandleByPciBusId_v2(drivers, &found) && found == device);

    uint64_t total;
    Memory memory;
    Memory2 memory2 = {sizeof memory2 | 2 << 24};
    assert(!cuDeviceTotalMem_v2(&total, 0) && !nvmlDeviceGetMemoryInfo(device, &memory));
    assert(memory.total == total && memory.used > 0 && memory.free > 0 && memory.used + memory.free == total);
    assert(!nvmlDeviceGetMemoryInfo_v2(device, &memory2) && memory2.used + memory2.free == total);
}

static void check_refusals(Device device) {
    char text[] = "unchanged";
    unsigned number = 7;
    int major = 7;
    Memory2 unversioned = {0};
    assert(nvmlDeviceGetHandleByIndex_v2(2, &device) == INVALID_ARGUMENT);
    assert(nvmlDeviceGetHandleByUUID("GPU-0", &device) == NOT_FOUND);
    assert(nvmlDeviceGetHandleByPciBusId_v2(0, &device) == INVALID_ARGUMENT);
    assert(nvmlDeviceGetIndex(0, &number) == INVALID_ARGUMENT && nvmlDeviceGetIndex(device, 0) == INVALID_ARGUMENT);
    assert(nvmlDeviceGetName(device, text, sizeof text) == INSUFFICIENT_SIZE && !strcmp(text, "unchanged"));
    assert(nvmlDeviceGetCudaComputeCapability(device, &major, 0) == INVALID_ARGUMENT && major == 7);
    assert(nvmlDeviceGetMemoryInfo_v2(device, &unversioned) == WRONG_VERSION);
    assert(nvmlDeviceGetPowerUsage(device, &number) == NOT_SUPPORTED && number == 7);
}

int main(void) {
    unsigned number;
    assert(nvmlDeviceGetCount_v2(&number) == UNINITIALIZED && nvmlShutdown() == UNINITIALIZED);
    signal(SIGCHLD, SIG_IGN);
    int status = nvmlInit_v2();
    if (status) return fputs(nvmlErrorString(status), stderr), status;
    signal(SIGCHLD, SIG_DFL);

    Device device;
    char text[80];
    int ours, drivers, major, minor;
    assert(!nvmlDeviceGetCount_v2(&number) && number == 2);
    assert(!nvmlDeviceGetHandleByIndex_v2(1, &device) && !nvmlDeviceGetIndex(device, &number) && number == 1);
    assert(!nvmlDeviceGetCudaComputeCapability(device, &major, &minor) && major == 8 && minor == 6);
    assert(!nvmlDeviceGetComputeMode(device, &number) && number == 0);
    assert(!nvmlSystemGetDriverVersion(text, 80) && !strcmp(text, "580.255"));
    assert(!nvmlSystemGetNVMLVersion(text, 80) && !strcmp(text, "13.580.255"));
    check_refusals(device);

    if (!fork()) compare_with_the_driver(device), _exit(0);
    assert(wait(&status) > 0 && status == 0);

    assert(!nvmlInitWithFlags(0) && !nvmlShutdown() && !nvmlDeviceGetIndex(device, &number));
    assert(!nvmlShutdown() && nvmlDeviceGetIndex(device, &number) == UNINITIALIZED);
    assert(!nvmlSystemGetCudaDriverVersion(&ours) && !cuDriverGetVersion(&drivers) && ours == drivers);
    puts("passed");
}
