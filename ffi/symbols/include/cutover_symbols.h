/* Cutover's demangler and symbolizer. Link with -lcutover_symbols.
 *
 * Any thread may call any function, and several may share a symbolizer. Names and files need not be trusted.
 * Every string that is returned comes from malloc, and is the caller's to free. */

#ifndef CUTOVER_SYMBOLS_H
#define CUTOVER_SYMBOLS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Demangles a C++ or Rust name, as c++filt prints it.
 *
 * `buffer` is null, or comes from malloc and has `*length` bytes. If it is too small it is reallocated, so use only the
 * pointer that is returned. Unless `length` is null, `*length` is then the size of the block that holds the result.
 *
 * A failure returns null, and leaves the buffer and `*length` as they were. Unless `status` is null, `*status` is
 *    0  on success,
 *   -1  if memory ran out,
 *   -2  if `name` is not a mangled name, or it or its result is over 64 KiB long,
 *   -3  if `name` is null, or there is a `buffer` and no `length`. */
char *__cu_demangle(const char *name, char *buffer, size_t *length, int *status);

typedef struct cutover_symbolizer cutover_symbolizer;

/* Reads an ELF file for an AMD GPU or for the host. The bytes are not needed afterwards.
 * A failure returns null. Unless `error` is null, `*error` is then a line that says why, and otherwise null. */
cutover_symbolizer *cutover_symbolizer_from_bytes(const void *bytes, size_t size, char **error);

/* The same, for `size` bytes at `offset` in a file. A size of 0 means all the rest. */
cutover_symbolizer *cutover_symbolizer_from_file(const char *path, uint64_t offset, uint64_t size, char **error);

/* Does nothing for null. */
void cutover_symbolizer_destroy(cutover_symbolizer *symbolizer);

enum {
    /* "function at file:line:column\n", then " (inlined by) " and the same for each caller, then "\n". */
    CUTOVER_SYMBOLIZE_CODE = 0,
    /* "name\nstart size\nfile:line\n\n". */
    CUTOVER_SYMBOLIZE_DATA = 1,
    /* As CODE, but code that has no line gets that of the code before it, followed by " (approximate)". */
    CUTOVER_SYMBOLIZE_CODE_SKIPPING_LINE_ZERO = 2
};

/* Describes an address as the file has it: subtract the load bias first. What is not known is "??".
 * Returns null if `symbolizer` is null, `query` is none of the above, or memory ran out. */
char *cutover_symbolize(const cutover_symbolizer *symbolizer, uint64_t address, int query);

#ifdef __cplusplus
}
#endif

#endif
