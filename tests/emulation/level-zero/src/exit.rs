//! The end of a process, and the verdict of the loader's leak checker.
//!
//! That is a static object of the validation layer. Its destructor prints a table to standard error
//! whether or not anything leaked, and leaves the exit status alone. So the layer's exit handlers
//! are taken over, and run here with their output diverted.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::io::{self, Seek};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Mutex, OnceLock};
use std::{mem, process, ptr};

use crate::engine;
use crate::findings::report;

pub type Handler = unsafe extern "C" fn(usize);

/// The layer's handlers, with their arguments.
static HANDLERS: Mutex<Vec<(Handler, usize)>> = Mutex::new(Vec::new());
/// The process that started the driver. A forked child does not own what it inherits.
static OWNER: OnceLock<u32> = OnceLock::new();

/// The exit status of a process that the OpenCL runtime would never let end.
static STUCK_WITH: OnceLock<c_int> = OnceLock::new();

#[used]
#[unsafe(link_section = ".fini_array")]
static FINALISER: extern "C" fn() = leave_if_stuck;

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, usize), argument: usize) -> c_int;
}

thread_local! {
    /// The last library that was looked up, and whether it is the layer. One may have thousands of handlers.
    static LAST_LIBRARY: Cell<(usize, bool)> = const { Cell::new((0, false)) };
}

/// Arranges for the verdict. The layer has just been loaded, so that comes when its handlers would have run.
pub fn start() {
    OWNER.get_or_init(|| {
        // SAFETY: the handler is an ordinary function, in a library that is never unloaded.
        unsafe { on_exit(judge, 0) };
        process::id()
    });
}

/// Keeps a handler if its library is the layer, and returns whether it is.
pub fn take_over(handler: Handler, argument: usize, library: usize) -> bool {
    if LAST_LIBRARY.get().0 != library {
        // SAFETY: zeros are a valid structure, and a look-up that succeeds gives a C string.
        let is_layer = unsafe {
            let mut found: libc::Dl_info = mem::zeroed();
            libc::dladdr(library as *const c_void, &raw mut found) != 0
                && CStr::from_ptr(found.dli_fname).to_string_lossy().contains("libze_validation_layer")
        };
        LAST_LIBRARY.set((library, is_layer));
    }
    let is_layer = LAST_LIBRARY.get().1;
    if is_layer {
        HANDLERS.lock().unwrap().push((handler, argument));
    }
    is_layer
}

/// Runs the layer's handlers, and gives what they print.
fn destroy_layer() -> io::Result<String> {
    let (original, mut file) = (io::stderr().as_fd().try_clone_to_owned()?, tempfile::tempfile()?);
    let handlers = mem::take(&mut *HANDLERS.lock().unwrap());
    // SAFETY: standard error stays open. Each handler runs once, newest first, as it would have.
    unsafe {
        libc::dup2(file.as_raw_fd(), libc::STDERR_FILENO);
        handlers.into_iter().rev().for_each(|(handler, argument)| handler(argument));
        libc::dup2(original.as_raw_fd(), libc::STDERR_FILENO);
    }
    file.rewind()?;
    io::read_to_string(file)
}

extern "C" fn judge(status: c_int, _: usize) {
    // Nothing can be given back under a kernel that has not ended, as one never does on a lost device.
    if OWNER.get() != Some(&process::id()) || engine::has_work(|_| true) || engine::lock().is_lost {
        STUCK_WITH.get_or_init(|| status);
        return;
    }
    match destroy_layer() {
        Ok(table) if !table.contains("zeContextCreate") => report("the leak checker did not run"),
        Ok(table) => table.lines().filter(|line| line.contains("LEAK")).for_each(|line| report(line.trim())),
        Err(cause) => report(format_args!("the leak checker cannot be heard: {cause}")),
    }
}

/// This library is preloaded, so it is finalised before the runtime, which would wait there for all its threads.
extern "C" fn leave_if_stuck() {
    if let Some(&status) = STUCK_WITH.get() {
        // SAFETY: the process is ending, and its exit handlers have run.
        unsafe {
            libc::fflush(ptr::null_mut());
            libc::_exit(status);
        }
    }
}
