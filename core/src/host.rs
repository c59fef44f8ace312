//! What core needs from its surroundings. An embedder passes one in; core has no other way out.

use alloc::boxed::Box;
use core::fmt;
use core::sync::atomic::AtomicU32;
use core::time::Duration;

use crate::backend::BackendError;

/// Clock, waiting and output. The defaults suit a machine with no scheduler.
pub trait Host: Send + Sync {
    /// Nanoseconds on a clock that never goes back. Kernels can read it.
    fn now_ns(&self) -> u64;

    /// The id of this process.
    #[doc(hidden)]
    fn process_id(&self) -> u32 {
        1
    }

    /// An id for the calling thread that no other live thread has: `pthread_self()` on Linux. By default all threads
    /// count as one, and so share their current context.
    #[doc(hidden)]
    fn thread_id(&self) -> u64 {
        1
    }

    /// Sleeps while `word` holds `expected`, until [`Host::wake_all`]. It may return early.
    fn wait(&self, _word: &AtomicU32, _expected: u32) {
        core::hint::spin_loop();
    }

    /// Wakes every thread that waits on `word`.
    fn wake_all(&self, _word: &AtomicU32) {}

    /// Sleeps for about that long. It may return early.
    fn sleep(&self, _duration: Duration) {}

    /// Runs `body` on a thread where it may block. Host functions and value waits need this.
    #[doc(hidden)]
    fn spawn(&self, _body: Box<dyn FnOnce() + Send>) -> Result<(), BackendError> {
        Err(BackendError::Unsupported("running host code in a stream"))
    }

    /// Tells the user one line about the driver itself.
    fn log(&self, line: fmt::Arguments<'_>);

    /// Passes on text that a kernel wrote. It can be any bytes.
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
