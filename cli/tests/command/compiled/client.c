// Takes pairs of a load function and a file of sample.ptx. Loads and runs each, and prints what happened.
// The last module that loads then runs a kernel that traps.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *driver;

#define CALL(name, ...) ((int (*)())dlsym(driver, name))(__VA_ARGS__)
#define OK(name, ...) check(#name, CALL(#name, __VA_ARGS__))

static void check(const char *name, int status) {
    if (status != 0) {
        fprintf(stderr, "%s gave %d\n", name, status);
        exit(1);
    }
}

// A file's bytes, just before a page that cannot be read. Only text gets a NUL.
static void *read_to_edge(const char *path) {
    FILE *file = fopen(path, "rb");
    fseek(file, 0, SEEK_END);
    size_t bytes = ftell(file), page = sysconf(_SC_PAGESIZE), room = (bytes / page + 1) * page;
    char *start = mmap(NULL, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(start + room, page, PROT_NONE);
    start += room - bytes - (strstr(path, ".ptx") != NULL);
    rewind(file);
    check("fread", fread(start, 1, bytes, file) != bytes);
    fclose(file);
    return start;
}

static int load(void **module, const char *function, const char *path) {
    const void *image = strcmp(function, "cuModuleLoad") && !strstr(function, "File") ? read_to_edge(path) : path;
    if (!strstr(function, "Library")) return CALL(function, module, image);
    void *library;
    int status = CALL(function, &library, image, NULL, NULL, 0, NULL, NULL, 0);
    return status ? status : CALL("cuLibraryGetModule", module, library);
}

static int launch(void *module, const char *name, int threads, int shared_bytes, void **arguments) {
    void *function;
    OK(cuModuleGetFunction, &function, module, name);
    int status = CALL("cuLaunchKernel", function, 1, 1, 1, threads, 1, 1, shared_bytes, NULL, arguments, NULL);
    return status ? status : CALL("cuCtxSynchronize", 0);
}

static void run(void *module) {
    uint64_t out, total;
    uint32_t words[48], start = 1000;
    uint8_t bias = 3;
    size_t bytes;
    void *arguments[] = {&bias, &out}, *texels;

    OK(cuMemAlloc_v2, &out, sizeof words);
    OK(cuModuleGetGlobal_v2, &total, &bytes, module, "total");
    OK(cuMemcpyDtoH_v2, words, total, bytes);
    printf("total %u\n", words[0]);
    OK(cuMemcpyHtoD_v2, total, &start, sizeof start);

    printf("too many threads %d\n", launch(module, "mirror", 65, sizeof words, arguments));
    check("mirror", launch(module, "mirror", 64, sizeof words, arguments));
    OK(cuMemcpyDtoH_v2, words, out, sizeof words);
    for (uint32_t thread = 0; thread < 48; thread++) check("a result", words[thread] != 2 * (47 - thread) + 203);

    OK(cuModuleGetTexRef, &texels, module, "texels");
    OK(cuTexRefSetFormat, texels, 3, 1);
    OK(cuTexRefSetAddress_v2, NULL, texels, out, sizeof words);
    check("report", launch(module, "report", 1, 0, NULL));
    OK(cuMemFree_v2, out);
}

int main(int count, char **arguments) {
    void *context, *module = NULL, *loaded;
    setvbuf(stdout, NULL, _IONBF, 0);
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    OK(cuInit, 0);
    OK(cuCtxCreate_v2, &context, 0, 0);
    for (int index = 1; index + 1 < count; index += 2) {
        int status = load(&loaded, arguments[index], arguments[index + 1]);
        printf("load %d\n", status);
        if (status == 0) run(module = loaded);
    }
    if (module) printf("trap %d\n", launch(module, "give_up", 1, 0, NULL));
    OK(cuCtxDestroy_v2, context);
}
