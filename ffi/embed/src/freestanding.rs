//! What the standard library would supply: a heap, and an end after a bug.

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::c_void;
use core::panic::PanicInfo;

unsafe extern "C" {
    /// Without std, you define this and the next two. It gives memory with that alignment, or null.
    fn cutover_heap_allocate(bytes: usize, alignment: usize) -> *mut c_void;
    /// Frees what `cutover_heap_allocate` gave for the same numbers.
    fn cutover_heap_free(memory: *mut c_void, bytes: usize, alignment: usize);
    /// Is called after a bug in the library, or if the heap fails it where that cannot be an error. It never returns.
    fn cutover_abort(file: *const u8, file_bytes: usize, line: u32) -> !;
}

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: the program's functions keep the contract that the header states, which is this trait's.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: it takes any size, and any power of two as the alignment.
        unsafe { cutover_heap_allocate(layout.size(), layout.align()).cast() }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller passes what `alloc` gave for this layout.
        unsafe { cutover_heap_free(memory.cast(), layout.size(), layout.align()) }
    }
}

#[panic_handler]
fn abort(info: &PanicInfo<'_>) -> ! {
    let (file, line) = info.location().map_or(("", 0), |location| (location.file(), location.line()));
    // SAFETY: the name has that many bytes.
    unsafe { cutover_abort(file.as_ptr(), file.len(), line) }
}
