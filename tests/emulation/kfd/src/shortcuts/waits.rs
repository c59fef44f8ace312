//! Has threads sleep while they wait for a GPU. HIP spins by default, which would slow the interpreter that it waits for.

use std::mem::ManuallyDrop;
use std::sync::LazyLock;

use libloading::os::unix::{Library, RTLD_LAZY};

use crate::driver::DRIVER;

type Wait = unsafe extern "C" fn(signal: u64, condition: u32, value: i64, timeout: u64, hint: u32) -> i64;

const BLOCKED: u32 = 0;

/// The HSA runtime is outside the global scope, so `RTLD_NEXT` would not find it.
static WAIT: LazyLock<Wait> = LazyLock::new(|| {
    // SAFETY: the library is loaded already, and our handle keeps it so. The HSA specification gives the type.
    let found = unsafe {
        Library::open(Some("libhsa-runtime64.so.1"), RTLD_LAZY | libc::RTLD_NOLOAD)
            .and_then(|library| ManuallyDrop::new(library).get::<Wait>(b"hsa_signal_wait_scacquire\0"))
    };
    *found.unwrap_or_else(|error| fatal!("{error}"))
});

#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_signal_wait_scacquire(
    signal: u64,
    condition: u32,
    value: i64,
    timeout: u64,
    _hint: u32,
) -> i64 {
    DRIVER.processor.wake();
    // SAFETY: the arguments are the caller's, and a runtime is free to ignore the hint.
    unsafe { WAIT(signal, condition, value, timeout, BLOCKED) }
}
