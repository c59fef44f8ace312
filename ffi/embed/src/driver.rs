//! Making and ending a driver, and what every call has in common.

use alloc::boxed::Box;
use alloc::ffi::CString;
use alloc::sync::Arc;
use core::ffi::c_char;

use cutover_embed::{Host as _, Limits};

use crate::host::Vouched;
use crate::pointer::{array, output, required};
use crate::status::Failure;
use crate::{Host, Limit, Status, limits};

/// Where kernels run.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub enum Backend {
    /// An interpreter, whose kernels can reach nothing but their driver's memory.
    Interp = 0,
    /// Native code on all cores, whose kernels can reach all of the process's memory. It needs std and LLVM.
    Cpu = 1,
}

/// A CUDA device for one guest.
pub struct Driver {
    inner: cutover_embed::Driver,
    message: CString,
}

/// Runs the body of a call, and keeps the cause of its failure.
pub(crate) fn call(
    driver: Option<&mut Driver>,
    body: impl FnOnce(&mut cutover_embed::Driver) -> Result<(), Failure>,
) -> Status {
    let Some(driver) = driver else { return Status::InvalidArgument };
    let Err(Failure { status, message }) = body(&mut driver.inner) else { return Status::Ok };
    // No message has a NUL.
    driver.message = CString::new(message).unwrap_or_default();
    status
}

fn open(backend: u32, host: Arc<Vouched>, limits: Limits) -> Result<cutover_embed::Driver, Failure> {
    let unsupported = |message| Failure { status: Status::Unsupported, message };
    match backend {
        _ if backend == Backend::Interp as u32 => Ok(cutover_embed::Driver::isolated(host, limits)?),
        #[cfg(feature = "cpu")]
        _ if backend == Backend::Cpu as u32 => {
            // SAFETY: the header says what this backend's kernels can reach, and the driver keeps the rules of `Backend`.
            let cpu = unsafe { cutover_embed::backend::Cpu::new(host.clone(), limits.memory_bytes) };
            let cpu = cpu.map_err(|error| unsupported(error.to_string()))?;
            Ok(cutover_embed::Driver::new(Arc::new(cpu), host, limits)?)
        }
        _ => Err(unsupported("this build has no such backend".into())),
    }
}

/// Makes a driver on a `CutoverBackend` of its own. The host is copied, and its `log` hears the cause of a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutover_create(
    backend: u32,
    host: Option<&Host>,
    limits: *const Limit,
    limit_count: usize,
    driver: *mut *mut Driver,
) -> Status {
    let Ok(host) = required(host).map(|&host| Arc::new(Vouched(host))) else { return Status::InvalidArgument };
    let create = || {
        // SAFETY: the caller's pointers are null or valid.
        let (changes, driver) = unsafe { (array(limits, limit_count)?.as_ref(), output(driver)?) };
        let inner = open(backend, host.clone(), limits::changed(changes)?)?;
        driver.write(Box::into_raw(Box::new(Driver { inner, message: CString::default() })));
        Ok(Status::Ok)
    };
    create().unwrap_or_else(|Failure { status, message }| {
        host.log(format_args!("{message}"));
        status
    })
}

/// Ends a driver, after doing as `cutover_reset` does. It takes null too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cutover_destroy(driver: *mut Driver) {
    if !driver.is_null() {
        // SAFETY: a valid driver came from `cutover_create`, and is not used again.
        drop(unsafe { Box::from_raw(driver) });
    }
}

/// The cause of a driver's last failure, which stays valid until its next call.
#[unsafe(no_mangle)]
pub extern "C" fn cutover_error(driver: Option<&Driver>) -> *const c_char {
    driver.map_or(c"a pointer is null", |driver| &driver.message).as_ptr()
}
