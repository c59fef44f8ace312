//! A host for the tests that hold a backend or a driver of their own.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::time::Instant;
use std::{fmt, thread};

use cutover_core::backend::BackendError;
use cutover_core::host::{Channel, Host};

/// It waits by yielding, and takes all threads for one.
pub struct YieldingHost;

impl Host for YieldingHost {
    fn now_ns(&self) -> u64 {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed().as_nanos() as u64
    }

    fn process_id(&self) -> u32 {
        1
    }

    fn thread_id(&self) -> u64 {
        1
    }

    fn wait(&self, _: &AtomicU32, _: u32) {
        thread::yield_now();
    }

    fn wake_all(&self, _: &AtomicU32) {}

    fn spawn(&self, body: Box<dyn FnOnce() + Send>) -> Result<(), BackendError> {
        thread::spawn(body);
        Ok(())
    }

    fn log(&self, line: fmt::Arguments<'_>) {
        eprintln!("{line}");
    }

    fn print(&self, _: Channel, _: &[u8]) {}
}
