// Uses the library as a C program would. It is built with -g and with no PIE, so it can look up its own addresses.

#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cutover_symbols.h"

enum { TABLE_LINE = __LINE__ + 1, PROBE_LINE };
int table[4] = {1};
static void probe(void) {}

static void demangles(void) {
    int status = 1;
    char *text = __cu_demangle("_Z1kPf", NULL, NULL, &status);
    assert(status == 0 && strcmp(text, "k(float*)") == 0);
    free(text);

    size_t length = 999;
    text = __cu_demangle("_Z1kPf", NULL, &length, NULL);
    assert(length == sizeof "k(float*)");
    // A buffer that is large enough stays, with its length. One that lacks room for the NUL grows.
    assert(__cu_demangle("_Z1kv", text, &length, NULL) == text && strcmp(text, "k()") == 0);
    assert(length == sizeof "k(float*)");
    text = __cu_demangle("_Z1kPd", text, &length, &status);
    assert(status == 0 && strcmp(text, "k(double*)") == 0 && length == sizeof "k(double*)");

    assert(!__cu_demangle("saxpy", text, &length, &status) && status == -2);
    assert(!__cu_demangle("_Z1\377v", text, &length, &status) && status == -2);
    assert(!__cu_demangle(NULL, text, &length, &status) && status == -3);
    assert(!__cu_demangle("_Z1kv", text, NULL, &status) && status == -3);
    assert(strcmp(text, "k(double*)") == 0 && length == sizeof "k(double*)");
    free(text);
}

// The library's calls come here, so that memory can run out.
static int is_memory_out;
void *__libc_realloc(void *, size_t);
void *realloc(void *block, size_t size) {
    return is_memory_out && size == sizeof "k(float*)" ? NULL : __libc_realloc(block, size);
}

static void keeps_the_buffer_when_memory_runs_out(void) {
    char *text = strdup("old");
    size_t length = sizeof "old";
    int status;
    is_memory_out = 1;
    assert(!__cu_demangle("_Z1kPf", text, &length, &status) && status == -1);
    is_memory_out = 0;
    assert(strcmp(text, "old") == 0 && length == sizeof "old");
    free(text);
}

static void *symbolizes(void *symbolizer) {
    char expected[1000], *text = cutover_symbolize(symbolizer, (uintptr_t)probe, CUTOVER_SYMBOLIZE_CODE);
    snprintf(expected, sizeof expected, "probe at %s:%d:", __FILE__, PROBE_LINE);
    assert(strstr(text, expected) == text);
    char *same = cutover_symbolize(symbolizer, (uintptr_t)probe, CUTOVER_SYMBOLIZE_CODE_SKIPPING_LINE_ZERO);
    assert(strcmp(text, same) == 0);
    free(text), free(same);

    text = cutover_symbolize(symbolizer, (uintptr_t)&table[3], CUTOVER_SYMBOLIZE_DATA);
    snprintf(expected, sizeof expected, "table\n%zu 16\n%s:%d\n\n", (size_t)table, __FILE__, TABLE_LINE);
    assert(strcmp(text, expected) == 0);
    free(text);

    text = cutover_symbolize(symbolizer, 1, CUTOVER_SYMBOLIZE_CODE);
    assert(strcmp(text, "?? at ??:0:0\n\n") == 0);
    free(text);
    assert(!cutover_symbolize(symbolizer, 1, 3) && !cutover_symbolize(NULL, 1, CUTOVER_SYMBOLIZE_CODE));
    return NULL;
}

static void symbolizes_in_two_threads(cutover_symbolizer *symbolizer) {
    pthread_t other;
    assert(symbolizer && pthread_create(&other, NULL, symbolizes, symbolizer) == 0);
    symbolizes(symbolizer);
    pthread_join(other, NULL);
    cutover_symbolizer_destroy(symbolizer);
}

static void is_refused(cutover_symbolizer *symbolizer, char **error, const char *part) {
    assert(!symbolizer && strstr(*error, part));
    free(*error);
}

int main(int count, char **arguments) {
    demangles();
    keeps_the_buffer_when_memory_runs_out();

    static char bytes[1 << 20];
    size_t size = fread(bytes + 3, 1, sizeof bytes - 3, fopen(arguments[0], "rb"));
    FILE *padded = fopen("padded", "wb");
    assert(fwrite(bytes, 1, sizeof bytes, padded) == sizeof bytes && fclose(padded) == 0);

    char *error = bytes;
    cutover_symbolizer *symbolizer = cutover_symbolizer_from_bytes(bytes + 3, size, &error);
    assert(!error);
    is_refused(cutover_symbolizer_from_bytes(bytes + 3, 100, &error), &error, "`e_shoff or e_shnum` at offset 0x28");
    memset(bytes, 0, sizeof bytes);
    symbolizes_in_two_threads(symbolizer);
    symbolizes_in_two_threads(cutover_symbolizer_from_file(arguments[0], 0, 0, NULL));
    symbolizes_in_two_threads(cutover_symbolizer_from_file("padded", 3, size, NULL));

    is_refused(cutover_symbolizer_from_bytes(NULL, 0, &error), &error, "`bytes` is null");
    is_refused(cutover_symbolizer_from_file(NULL, 0, 0, &error), &error, "`path` is null");
    is_refused(cutover_symbolizer_from_file("missing", 0, 0, &error), &error, "missing: ");
    is_refused(cutover_symbolizer_from_file("padded", 2, size, &error), &error, "`EI_MAG` at offset 0x2");
    is_refused(cutover_symbolizer_from_file("padded", 3, UINT64_MAX, &error), &error, "past the end");
    cutover_symbolizer_destroy(NULL);
    puts("passed");
}
