//! An allocator that counts what the calling thread holds, and can refuse it more.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr;

struct Counting;

#[global_allocator]
static COUNTING: Counting = Counting;

thread_local! {
    static HELD: Cell<isize> = const { Cell::new(0) };
    static PEAK: Cell<isize> = const { Cell::new(0) };
    static CAP: Cell<isize> = const { Cell::new(isize::MAX) };
}

fn counted(growth: isize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    let held = HELD.get().saturating_add(growth);
    let memory = if growth > 0 && held > CAP.get() { ptr::null_mut() } else { allocate() };
    if !memory.is_null() {
        HELD.set(held);
        PEAK.set(PEAK.get().max(held));
    }
    memory
}

// SAFETY: each call fails, or is passed on as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        counted(layout.size().cast_signed(), || unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        counted(layout.size().cast_signed(), || unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: as above.
        counted(bytes.cast_signed() - layout.size().cast_signed(), || unsafe { System.realloc(memory, layout, bytes) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size().cast_signed());
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// What some code has done to the heap, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// The most that it held.
    pub peak: usize,
    /// What it held at its end.
    pub kept: isize,
}

/// Runs `body`, and tells what it took.
pub fn measure<T>(body: impl FnOnce() -> T) -> (T, Usage) {
    let start = HELD.get();
    PEAK.set(start);
    let result = body();
    (result, Usage { peak: (PEAK.get() - start).cast_unsigned(), kept: HELD.get() - start })
}

/// Runs `body` with only so many bytes to take. If it cannot do without more, the process aborts.
pub fn within<T>(bytes: usize, body: impl FnOnce() -> T) -> T {
    struct Restore(isize);
    impl Drop for Restore {
        fn drop(&mut self) {
            CAP.set(self.0);
        }
    }
    let _restore = Restore(CAP.replace(HELD.get() + bytes.cast_signed()));
    body()
}
