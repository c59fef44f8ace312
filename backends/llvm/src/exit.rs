//! Keeps compilations away from LLVM's static destructors.
//!
//! LLVM registers them with `atexit`: some when it is opened, others at their first use. Exit
//! handlers run newest first, so one that is registered after each use of LLVM runs before them all.
//! That costs 32 bytes a use. Withdrawing the last handler with `__cxa_finalize` would cost more: it
//! waits for any `fork` while it holds the C library's exit lock, so the child could never exit.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};
use std::{process, thread};

use crate::Error;

/// How long an exit waits for other threads' compilations. It cannot wait for ever: it may come
/// from a signal handler on such a thread.
const PATIENCE: Duration = Duration::from_secs(5);

static EXITING: AtomicBool = AtomicBool::new(false);
static USERS: AtomicUsize = AtomicUsize::new(0);
/// The process whose threads [`USERS`] counts. A forked child has none of them to wait for.
static OWNER: OnceLock<u32> = OnceLock::new();

/// Runs `work`, which uses LLVM, unless LLVM may have been torn down.
pub(crate) fn unless_exiting<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    OWNER.get_or_init(process::id);
    USERS.fetch_add(1, SeqCst);
    let outcome = if EXITING.load(SeqCst) { Err(Error::Exiting) } else { work() };
    // SAFETY: the handler is an ordinary function, in a library that is never unloaded.
    unsafe { libc::atexit(close) };
    USERS.fetch_sub(1, SeqCst);
    outcome
}

extern "C" fn close() {
    if EXITING.swap(true, SeqCst) || OWNER.get() != Some(&process::id()) {
        return;
    }
    let started = Instant::now();
    while USERS.load(SeqCst) > 0 && started.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(1));
    }
}
