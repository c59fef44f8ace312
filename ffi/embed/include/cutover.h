// A CUDA device for a hypervisor or firmware. docs/embedding.md is its manual.
//
// Handles, device addresses, sizes and the content of buffers may be a guest's choice. Pointers are trusted to be null
// or valid, and nothing else may change a buffer during a call: copy it out of a running guest's memory first.
// One driver takes one call at a time, from any thread, and its callbacks do not call it.

#ifndef CUTOVER_H
#define CUTOVER_H

// Made by cbindgen from ffi/embed/src. Edit that.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// How a call has ended. `cutover_error` has the cause of a failure.
typedef enum CutoverStatus {
  // It has succeeded.
  CUTOVER_STATUS_OK = 0,
  // A pointer is null, or an address, a size, a shape or a kernel's argument is wrong.
  CUTOVER_STATUS_INVALID_ARGUMENT = 1,
  // The handle is stale, made up, or another driver's.
  CUTOVER_STATUS_INVALID_HANDLE = 2,
  // The module has nothing of that name.
  CUTOVER_STATUS_NOT_FOUND = 3,
  // The image is malformed, or holds no PTX.
  CUTOVER_STATUS_INVALID_IMAGE = 4,
  // The PTX is wrong, is not supported, or is past a limit of the parser or the compiler.
  CUTOVER_STATUS_INVALID_CODE = 5,
  // The limit on handles, on an image's size or on unpacked size is reached.
  CUTOVER_STATUS_OVER_LIMIT = 6,
  // Device memory, working memory or the heap has run out.
  CUTOVER_STATUS_OUT_OF_MEMORY = 7,
  // The call must wait until the launches have finished.
  CUTOVER_STATUS_BUSY = 8,
  // A kernel has faulted. This and the next two last until `cutover_reset`.
  CUTOVER_STATUS_FAULT = 9,
  // A launch has taken all the steps that it is allowed.
  CUTOVER_STATUS_OUT_OF_STEPS = 10,
  // The launches were cancelled.
  CUTOVER_STATUS_CANCELLED = 11,
  // The backend cannot do that, or is not in this build.
  CUTOVER_STATUS_UNSUPPORTED = 12,
  // The backend has failed in a way of its own.
  CUTOVER_STATUS_BACKEND = 13,
  // The reader of an image has failed.
  CUTOVER_STATUS_IO = 14,
} CutoverStatus;

// What a guest may take. docs/security.md says what each means, and has the defaults.
typedef enum CutoverLimitKind {
  CUTOVER_LIMIT_KIND_MEMORY_BYTES = 0,
  CUTOVER_LIMIT_KIND_WORKING_BYTES = 1,
  CUTOVER_LIMIT_KIND_HANDLES = 2,
  CUTOVER_LIMIT_KIND_IMAGE_BYTES = 3,
  CUTOVER_LIMIT_KIND_UNPACKED_BYTES = 4,
  CUTOVER_LIMIT_KIND_NESTING = 5,
  CUTOVER_LIMIT_KIND_REGISTERS = 6,
  CUTOVER_LIMIT_KIND_COMPILE_WORK = 7,
  CUTOVER_LIMIT_KIND_STACK_BYTES = 8,
  CUTOVER_LIMIT_KIND_LOCAL_BYTES = 9,
  // `UINT64_MAX` is no limit, which the backend `CPU` needs.
  CUTOVER_LIMIT_KIND_STEPS = 10,
} CutoverLimitKind;

// Where kernels run.
typedef enum CutoverBackend {
  // An interpreter, whose kernels can reach nothing but their driver's memory.
  CUTOVER_BACKEND_INTERP = 0,
  // Native code on all cores, whose kernels can reach all of the process's memory. It needs std and LLVM.
  CUTOVER_BACKEND_CPU = 1,
} CutoverBackend;

// A CUDA device for one guest.
typedef struct CutoverDriver CutoverDriver;

// Fills the start of a buffer and says how many bytes that is: 0 at the end, and less after a failure.
typedef ptrdiff_t (*CutoverReader)(void *context, void *buffer, size_t bytes);

// The size of a launch.
typedef struct CutoverShape {
  // Blocks in the grid, by axis.
  uint32_t grid[3];
  // Threads in a block, by axis.
  uint32_t block[3];
  // Shared memory beyond the kernel's own: with that, 48 KiB at most.
  uint32_t shared_bytes;
} CutoverShape;

// One argument of a kernel.
typedef struct CutoverArgument {
  // Its bytes, which are copied.
  const void *value;
  // Exactly the size of its parameter.
  size_t bytes;
} CutoverArgument;

// Takes some bytes of text, which have no NUL at their end.
typedef void (*CutoverWriter)(void *context, const char *text, size_t bytes);

// Clock and output. Any function may be null. With the backend `CPU`, other threads call `now_ns` too.
typedef struct CutoverHost {
  // What each function is given first.
  void *context;
  // Nanoseconds on a clock that never goes back. Without it, kernels see time stand still.
  uint64_t (*now_ns)(void *context);
  // Takes one line about the driver itself, with no line end.
  CutoverWriter log;
  // Takes what kernels write with `printf`, which can be any bytes.
  CutoverWriter print;
  // Takes the messages of failed assertions, which can be any bytes too.
  CutoverWriter print_error;
} CutoverHost;

// One limit that differs from its default.
typedef struct CutoverLimit {
  // A `CutoverLimitKind`.
  uint32_t kind;
  // Its value.
  uint64_t value;
} CutoverLimit;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Loads PTX, a fatbin, or a cubin that carries PTX.
enum CutoverStatus cutover_load(struct CutoverDriver *driver, const void *image, size_t bytes, uint64_t *module);

// The same, for all that a reader gives. It stops reading once the image is past its limit.
enum CutoverStatus cutover_load_from(struct CutoverDriver *driver, CutoverReader read, void *context, uint64_t *module);

// Frees a module with its variables and its functions.
enum CutoverStatus cutover_unload(struct CutoverDriver *driver, uint64_t module);

// Compiles a module's kernel, by its mangled name.
enum CutoverStatus cutover_function(struct CutoverDriver *driver,
                                    uint64_t module,
                                    const char *name,
                                    uint64_t *function);

// Finds a module's variable, by its mangled name.
enum CutoverStatus cutover_variable(struct CutoverDriver *driver,
                                    uint64_t module,
                                    const char *name,
                                    uint64_t *address,
                                    uint64_t *bytes);

// Allocates zeroed device memory.
enum CutoverStatus cutover_allocate(struct CutoverDriver *driver, uint64_t bytes, uint64_t *address);

// Frees what `cutover_allocate` gave.
enum CutoverStatus cutover_free(struct CutoverDriver *driver, uint64_t address);

// Copies bytes to the device. Here and in the next three calls, a range lies in one allocation or module.
enum CutoverStatus cutover_write(struct CutoverDriver *driver, uint64_t to, const void *from, size_t bytes);

// Copies bytes from the device.
enum CutoverStatus cutover_read(struct CutoverDriver *driver, void *to, uint64_t from, size_t bytes);

// Copies bytes within the device. The ranges may overlap.
enum CutoverStatus cutover_copy(struct CutoverDriver *driver, uint64_t to, uint64_t from, uint64_t bytes);

// Sets bytes to one value.
enum CutoverStatus cutover_fill(struct CutoverDriver *driver, uint64_t to, uint8_t value, uint64_t bytes);

// Queues a kernel. Until the launches have been seen to end, loading, unloading, freeing and copying are `BUSY`.
enum CutoverStatus cutover_launch(struct CutoverDriver *driver,
                                  uint64_t function,
                                  const struct CutoverShape *shape,
                                  const struct CutoverArgument *arguments,
                                  size_t argument_count);

// Runs the launches for about `steps` more, and says whether some are unfinished. It fails if one has faulted.
enum CutoverStatus cutover_poll(struct CutoverDriver *driver, uint64_t steps, bool *running);

// As `cutover_poll`, until the launches have finished.
enum CutoverStatus cutover_wait(struct CutoverDriver *driver);

// Drops the launches that are unfinished. If there are any, later calls are `CANCELLED`.
enum CutoverStatus cutover_cancel(struct CutoverDriver *driver);

// Cancels the launches, frees all memory and modules, and clears a fault. On `CPU` it waits for them instead.
enum CutoverStatus cutover_reset(struct CutoverDriver *driver);

// Writes the tree of a driver's objects, a line for each, in pieces.
enum CutoverStatus cutover_describe(struct CutoverDriver *driver, CutoverWriter write, void *context);

// Makes a driver on a `CutoverBackend` of its own. The host is copied, and its `log` hears the cause of a failure.
enum CutoverStatus cutover_create(uint32_t backend,
                                  const struct CutoverHost *host,
                                  const struct CutoverLimit *limits,
                                  size_t limit_count,
                                  struct CutoverDriver **driver);

// Ends a driver, after doing as `cutover_reset` does. It takes null too.
void cutover_destroy(struct CutoverDriver *driver);

// The cause of a driver's last failure, which stays valid until its next call.
const char *cutover_error(const struct CutoverDriver *driver);

// Without std, you define this and the next two. It gives memory with that alignment, or null.
extern void *cutover_heap_allocate(size_t bytes, size_t alignment);

// Frees what `cutover_heap_allocate` gave for the same numbers.
extern void cutover_heap_free(void *memory, size_t bytes, size_t alignment);

// Is called after a bug in the library, or if the heap fails it where that cannot be an error. It never returns.
extern void cutover_abort(const uint8_t *file, size_t file_bytes, uint32_t line);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* CUTOVER_H */
