//! Threads for code that may end the thread that it runs on.
//!
//! Python calls `pthread_exit` in a callback that wants the GIL once the interpreter is closing.
//! That would abort the process on a thread of Rust's, and leave the callback's stream held.

use std::ffi::c_void;
use std::{mem, ptr};

type Function<'a> = &'a (dyn Fn() + Sync);

/// Runs `function` on a new thread and waits for that to end. If none can start, it runs here.
/// Its frames must own nothing that has a destructor.
pub fn run(function: Function<'_>) {
    extern "C-unwind" fn start(function: *mut c_void) -> *mut c_void {
        // SAFETY: `run` passes its argument, and waits for this thread.
        unsafe { (*function.cast::<Function<'_>>())() };
        ptr::null_mut()
    }

    let mut thread = 0;
    // SAFETY: the two ABIs differ only in letting the C library's own unwinding through. The thread
    // is joined before what it borrows goes.
    unsafe {
        let start = mem::transmute::<*const (), extern "C" fn(*mut c_void) -> *mut c_void>(start as *const ());
        if libc::pthread_create(&raw mut thread, ptr::null(), start, (&raw const function).cast_mut().cast()) == 0 {
            libc::pthread_join(thread, ptr::null_mut());
        } else {
            function();
        }
    }
}
