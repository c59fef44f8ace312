// Runs a kernel, and stops one that never ends.
//
//     cc example.c $(pkg-config --cflags --libs cutover) -o example && ./example [cpu]
//
// For the library without std, add -DWITHOUT_STD.
#include <cutover.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char PTX[] =
    ".version 8.0 .target sm_86 .address_size 64\n"
    ".global .u32 addend = 1;\n"
    ".entry scale(.param .u64 values, .param .u32 factor) {\n"
    "    .reg .u32 %r, %factor, %addend; .reg .u64 %p;\n"
    "    ld.param.u64 %p, [values]; ld.param.u32 %factor, [factor]; ld.global.u32 %addend, [addend];\n"
    "    mov.u32 %r, %tid.x; mad.wide.u32 %p, %r, 4, %p;\n"
    "    ld.global.u32 %r, [%p]; mad.lo.u32 %r, %r, %factor, %addend; st.global.u32 [%p], %r;\n"
    "}\n"
    ".entry spin() { AGAIN: bra AGAIN; }\n";

static CutoverDriver *driver;

#define EXPECT(status, call) \
    if ((call) != CUTOVER_STATUS_##status) fprintf(stderr, "%s: %s\n", #call, cutover_error(driver)), exit(1)

static void print(void *stream, const char *text, size_t bytes) { fwrite(text, 1, bytes, stream); }

static void print_line(void *stream, const char *text, size_t bytes) { fprintf(stream, "%.*s\n", (int)bytes, text); }

static ptrdiff_t read_file(void *file, void *buffer, size_t bytes) {
    size_t read = fread(buffer, 1, bytes, file);
    return ferror(file) ? -1 : (ptrdiff_t)read;
}

static void scale_some_numbers(void) {
    uint64_t module, scale, values, addend, addend_bytes;
    uint32_t numbers[4] = {1, 2, 3, 4}, factor = 10;
    EXPECT(OK, cutover_load(driver, PTX, strlen(PTX), &module));
    EXPECT(OK, cutover_function(driver, module, "scale", &scale));
    EXPECT(OK, cutover_variable(driver, module, "addend", &addend, &addend_bytes));
    EXPECT(OK, cutover_allocate(driver, sizeof numbers, &values));
    EXPECT(OK, cutover_write(driver, values, numbers, sizeof numbers));
    EXPECT(OK, cutover_copy(driver, addend, values + 8, addend_bytes));
    EXPECT(OK, cutover_fill(driver, values, 0, 4));

    CutoverShape shape = {.grid = {1, 1, 1}, .block = {4, 1, 1}};
    CutoverArgument arguments[] = {{&values, sizeof values}, {&factor, sizeof factor}};
    EXPECT(OK, cutover_launch(driver, scale, &shape, arguments, 2));
    EXPECT(OK, cutover_wait(driver));
    EXPECT(OK, cutover_read(driver, numbers, values, sizeof numbers));
    printf("%u %u %u %u\n", numbers[0], numbers[1], numbers[2], numbers[3]);
    EXPECT(OK, cutover_describe(driver, print, stdout));

    // Whatever a guest asks for is checked.
    EXPECT(INVALID_ARGUMENT, cutover_read(driver, numbers, values + 4, sizeof numbers));
    EXPECT(OUT_OF_MEMORY, cutover_allocate(driver, 2 << 20, &values));
    EXPECT(OK, cutover_free(driver, values));
    EXPECT(OK, cutover_unload(driver, module));
    EXPECT(INVALID_HANDLE, cutover_launch(driver, scale, &shape, arguments, 2));
}

static void stop_an_endless_kernel(void) {
    uint64_t module, spin;
    FILE *file = fmemopen((void *)PTX, strlen(PTX), "r");
    EXPECT(OK, cutover_load_from(driver, read_file, file, &module));
    fclose(file);
    EXPECT(OK, cutover_function(driver, module, "spin", &spin));
    EXPECT(OK, cutover_launch(driver, spin, &(CutoverShape){.grid = {1, 1, 1}, .block = {32, 1, 1}}, NULL, 0));

    bool running = true;
    for (int turn = 0; running && turn < 100; turn++) EXPECT(OK, cutover_poll(driver, 1000, &running));
    EXPECT(OK, cutover_cancel(driver));
    EXPECT(CANCELLED, cutover_wait(driver));
    puts(cutover_error(driver));
    EXPECT(OK, cutover_reset(driver));
}

int main(int count, char **words) {
    bool native = count > 1 && strcmp(words[1], "cpu") == 0;
    CutoverHost host = {.context = stdout, .log = print_line, .print = print, .print_error = print};
    CutoverLimit limits[] = {
        {CUTOVER_LIMIT_KIND_MEMORY_BYTES, 1 << 20},
        {CUTOVER_LIMIT_KIND_STEPS, native ? UINT64_MAX : 1000000},
    };
    EXPECT(OK, cutover_create(native ? CUTOVER_BACKEND_CPU : CUTOVER_BACKEND_INTERP, &host, limits, 2, &driver));
    scale_some_numbers();
    if (!native) stop_an_endless_kernel();
    cutover_destroy(driver);
}

#ifdef WITHOUT_STD
void *cutover_heap_allocate(size_t bytes, size_t alignment) {
    return aligned_alloc(alignment, (bytes + alignment - 1) & -alignment);
}

void cutover_heap_free(void *memory, size_t bytes, size_t alignment) {
    (void)bytes, (void)alignment;
    free(memory);
}

void cutover_abort(const uint8_t *file, size_t file_bytes, uint32_t line) {
    fprintf(stderr, "Cutover has failed at %.*s:%u\n", (int)file_bytes, file, line);
    abort();
}
#endif
