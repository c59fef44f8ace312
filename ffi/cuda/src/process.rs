//! The process's one driver, and the guard around every call from C.
//!
//! Nothing here is ever dropped, so the driver works in exit handlers and static destructors.

use std::cell::Cell;
use std::ffi::c_void;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use cutover_core::backend::FaultKind;
use cutover_core::driver::{Driver, Error, Result};
use cutover_core::symbols::Printable;

use crate::host::Linux;
use crate::log::{self, Level, Verbosity};
use crate::status::Status;
use crate::{backends, expendable, float_mode, settings, vfs};

struct Process {
    driver: Arc<Driver>,
    /// Its destructor tells the driver that a thread has ended. Unlike a `thread_local!`, it does
    /// not run for the thread that calls `exit`, whose handlers still need their context.
    thread_key: libc::pthread_key_t,
}

static PROCESS: OnceLock<Result<Process>> = OnceLock::new();

/// Set in a child that was forked after `cuInit`. It has none of the backend's threads, and its
/// locks may be held for ever.
static FORKED: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Set while the thread runs a callback, whose stream would wait for ever if it synchronised.
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Starts the driver, unless that has been tried already.
pub fn initialize() -> Result<()> {
    if FORKED.load(Ordering::Relaxed) {
        return Err(Error::NotInitialized);
    }
    PROCESS.get_or_init(start).as_ref().map(drop).map_err(Error::clone)
}

fn start() -> Result<Process> {
    let mut thread_key = 0;
    // SAFETY: the key is writable, and the library is never unloaded, so the handlers stay valid.
    let registered = unsafe {
        libc::pthread_atfork(None, None, Some(after_fork_in_child)) == 0
            && libc::pthread_key_create(&raw mut thread_key, Some(at_thread_exit)) == 0
    };
    if !registered {
        return Err(Error::OutOfMemory);
    }
    let config = settings::config()?.clone();
    let devices = backends::open_devices_to_run().map_err(|cause| {
        Linux.log_once(cause);
        Error::NoDevice
    })?;
    let driver = Driver::new(Arc::new(Linux), &settings::visible(devices)?, config);
    vfs::start(&driver);
    Ok(Process { driver, thread_key })
}

fn running() -> Option<&'static Process> {
    PROCESS.get()?.as_ref().ok().filter(|_| !FORKED.load(Ordering::Relaxed))
}

/// The driver, once `cuInit` has succeeded in this process.
pub fn driver() -> Result<&'static Driver> {
    let process = running().ok_or(Error::NotInitialized)?;
    if IN_CALLBACK.get() {
        return Err(Error::NotPermitted);
    }
    // SAFETY: the key is never deleted. Any value but null makes its destructor run.
    unsafe { libc::pthread_setspecific(process.thread_key, NonNull::dangling().as_ptr()) };
    Ok(&process.driver)
}

/// Runs a function of the program's, which may not use the driver. A stream's thread must outlive
/// it, whereas one of the program's own may hold a lock that it needs.
pub fn call_back(function: impl Fn() + Sync) {
    let restricted = || {
        let outer = IN_CALLBACK.replace(true);
        function();
        IN_CALLBACK.set(outer);
    };
    if Linux.is_on_spawned_thread() { expendable::run(&restricted) } else { restricted() }
}

/// Whether this thread is inside [`call_back`].
pub fn is_in_callback() -> bool {
    IN_CALLBACK.get()
}

/// Whether this is a child that was forked after `cuInit`.
pub fn is_forked() -> bool {
    FORKED.load(Ordering::Relaxed)
}

/// Runs the body of a C function. A panic becomes `CUDA_ERROR_UNKNOWN`.
pub fn guard<T>(function: &str, body: impl FnOnce() -> Result<T>) -> Result<T, Status> {
    let reported = AssertUnwindSafe(|| body().map_err(|error| report(function, error)));
    let outcome = float_mode::with_default(|| panic::catch_unwind(reported));
    log::deliver();
    outcome.unwrap_or(Err(Status::UNKNOWN))
}

/// [`guard`], for a function that gives nothing but its code.
pub fn status(function: &str, body: impl FnOnce() -> Result<()>) -> Status {
    guard(function, body).err().unwrap_or(Status::SUCCESS)
}

/// The code for an error, whose cause goes to the error log. Where the code alone would leave the user
/// guessing, it goes to standard error too.
#[cold]
fn report(function: &str, error: Error) -> Status {
    if error != Error::NotReady {
        log::add(Level::Error, format_args!("{function}: {error}"));
        if Verbosity::current() == Verbosity::Debug {
            Linux.write_line(format_args!("{function}: {}", Printable(&error)));
        }
    }
    #[cfg(feature = "interp")]
    crate::check::see_failure(function, &error);
    let is_vendors = matches!(error, Error::Vendor(_) | Error::Fault(FaultKind::Vendor(_)));
    // In a forked child, the lock on what has been logged may be held for ever.
    if !is_forked()
        && (is_vendors || matches!(error, Error::NotSupported(_) | Error::NoBinary(_) | Error::Deinitialized))
    {
        Linux.log_once(&error);
    }
    Status::of(&error)
}

extern "C" fn after_fork_in_child() {
    FORKED.store(true, Ordering::Relaxed);
}

extern "C" fn at_thread_exit(_: *mut c_void) {
    if let Some(process) = running() {
        // The panic hook has reported any failure, and there is no caller to tell.
        let _ = panic::catch_unwind(AssertUnwindSafe(|| process.driver.forget_thread()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_code() {
        assert_eq!(guard::<()>("cuInit", || panic!("a bug")), Err(Status::UNKNOWN));
    }
}
