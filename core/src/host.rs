//! What core needs from its surroundings. An embedder passes one in; core has no other way out.

use alloc::boxed::Box;
use core::fmt;
use core::sync::atomic::AtomicU32;
use core::time::Duration;

use crate::backend::BackendError;

/// Clock, identity, threads, waiting and output.
pub trait Host: Send + Sync {
    /// Nanoseconds on a clock that never goes back.
    fn now_ns(&self) -> u64;

    /// The id of this process.
    fn process_id(&self) -> u32;

    /// An id for the calling thread that no other live thread has: `pthread_self()` on Linux.
    fn thread_id(&self) -> u64;

    /// Sleeps while `word` holds `expected`, until [`Host::wake_all`]. It may return early, so a
    /// host with no scheduler just returns.
    fn wait(&self, word: &AtomicU32, expected: u32);

    /// Wakes every thread that waits on `word`.
    fn wake_all(&self, word: &AtomicU32);

    /// Sleeps for about that long. It may return early.
    fn sleep(&self, _duration: Duration) {}

    /// Runs `body` on a thread where it may block. Host functions and value waits need this.
    fn spawn(&self, _body: Box<dyn FnOnce() + Send>) -> Result<(), BackendError> {
        Err(BackendError::Unsupported("running host code in a stream"))
    }

    /// Tells the user one line about the driver itself.
    fn log(&self, line: fmt::Arguments<'_>);

    /// Passes on text that a kernel wrote.
    fn print(&self, channel: Channel, text: &[u8]);
}

/// Where a kernel's text belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// `printf`: standard output.
    Output,
    /// A failed `assert`: standard error.
    Error,
}
