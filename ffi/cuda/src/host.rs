//! Linux, as core's [`Host`].

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::sync::atomic::AtomicU32;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, process, ptr, thread};

use cutover_core::backend::BackendError;
use cutover_core::host::{Channel, Host};

use crate::log::{self, Level, Verbosity};

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    static mut stderr: *mut libc::FILE;
}

thread_local! {
    static IS_SPAWNED: Cell<bool> = const { Cell::new(false) };
}

/// This process.
pub struct Linux;

impl Linux {
    /// Whether the calling thread came from [`Host::spawn`].
    pub fn is_on_spawned_thread(&self) -> bool {
        IS_SPAWNED.get()
    }

    /// Logs a line unless it has been logged before. Programs often repeat a call that fails.
    pub fn log_once(&self, line: impl fmt::Display) {
        static LOGGED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
        let is_new = LOGGED.lock().unwrap_or_else(PoisonError::into_inner).insert(line.to_string());
        if is_new {
            self.log(format_args!("{line}"));
        }
    }

    /// Writes a line to standard error. It takes no lock, so it works in a forked child.
    pub fn write_line(&self, line: fmt::Arguments<'_>) {
        // SAFETY: the descriptor is the process's standard error, and the file is never closed.
        let mut file = ManuallyDrop::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) });
        // One write keeps the line whole. If it fails, there is nowhere left to say so.
        let _ = file.write_all(format!("cutover: {line}\n").as_bytes());
    }
}

impl Host for Linux {
    fn now_ns(&self) -> u64 {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed().as_nanos() as u64
    }

    fn process_id(&self) -> u32 {
        process::id()
    }

    fn thread_id(&self) -> u64 {
        // SAFETY: `pthread_self` has no preconditions.
        unsafe { libc::pthread_self() }
    }

    fn wait(&self, word: &AtomicU32, expected: u32) {
        futex(word, libc::FUTEX_WAIT, expected);
    }

    fn wake_all(&self, word: &AtomicU32) {
        futex(word, libc::FUTEX_WAKE, i32::MAX.cast_unsigned());
    }

    fn sleep(&self, duration: Duration) {
        thread::sleep(duration);
    }

    fn spawn(&self, body: Box<dyn FnOnce() + Send>) -> Result<(), BackendError> {
        let run = || {
            IS_SPAWNED.set(true);
            body();
        };
        thread::Builder::new().name("cutover-stream".into()).spawn(run).map(drop).map_err(|_| BackendError::OutOfMemory)
    }

    fn log(&self, line: fmt::Arguments<'_>) {
        log::add(Level::Warning, line);
        if Verbosity::current() != Verbosity::Off {
            self.write_line(line);
        }
    }

    fn print(&self, channel: Channel, text: &[u8]) {
        // SAFETY: the C library's standard streams stay valid and lock themselves. Writing through
        // them keeps a kernel's text in order with the program's own.
        unsafe {
            let stream = if channel == Channel::Output { stdout } else { stderr };
            libc::fwrite(text.as_ptr().cast(), 1, text.len(), stream);
            libc::fflush(stream);
        }
    }
}

fn futex(word: &AtomicU32, operation: i32, value: u32) {
    let no_timeout = ptr::null::<libc::timespec>();
    // SAFETY: `word` is a live, aligned `u32`, and neither operation writes to memory.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation | libc::FUTEX_PRIVATE_FLAG, value, no_timeout) };
}
