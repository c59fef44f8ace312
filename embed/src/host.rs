//! Hosts: one for the standard library, and the one that core is given.

use alloc::string::ToString;
use alloc::sync::Arc;
use core::fmt;
use core::sync::atomic::AtomicU32;

use cutover_core::host::{Channel, Host};
use cutover_core::symbols::Printable;

#[cfg(feature = "std")]
pub use standard::StdHost;

/// Takes all threads for one, so that a driver keeps its context when it moves between them. What it logs can
/// quote the guest, and is made harmless.
pub(crate) struct AnyThread(pub Arc<dyn Host>);

impl Host for AnyThread {
    fn now_ns(&self) -> u64 {
        self.0.now_ns()
    }

    fn wait(&self, word: &AtomicU32, expected: u32) {
        self.0.wait(word, expected);
    }

    fn wake_all(&self, word: &AtomicU32) {
        self.0.wake_all(word);
    }

    fn log(&self, line: fmt::Arguments<'_>) {
        line.to_string().lines().for_each(|line| self.0.log(format_args!("{}", Printable(line))));
    }

    fn print(&self, channel: Channel, text: &[u8]) {
        self.0.print(channel, text);
    }
}

#[cfg(feature = "std")]
mod standard {
    use std::io::{self, Write};
    use std::sync::atomic::Ordering;
    use std::sync::{Condvar, LazyLock, Mutex};
    use std::time::{Duration, Instant};

    use super::*;

    /// A host for a process. Kernels' text goes to its standard streams as it is, and the log to standard error.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct StdHost;

    static SLEEPERS: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());

    impl Host for StdHost {
        fn now_ns(&self) -> u64 {
            static START: LazyLock<Instant> = LazyLock::new(Instant::now);
            START.elapsed().as_nanos() as u64
        }

        fn wait(&self, word: &AtomicU32, expected: u32) {
            if let Ok(guard) = SLEEPERS.0.lock()
                && word.load(Ordering::SeqCst) == expected
            {
                drop(SLEEPERS.1.wait(guard));
            }
        }

        fn wake_all(&self, _: &AtomicU32) {
            drop(SLEEPERS.0.lock());
            SLEEPERS.1.notify_all();
        }

        fn sleep(&self, duration: Duration) {
            std::thread::sleep(duration);
        }

        // If these cannot be written, there is nowhere left to say so.
        fn log(&self, line: fmt::Arguments<'_>) {
            _ = writeln!(io::stderr(), "cutover: {line}");
        }

        fn print(&self, channel: Channel, text: &[u8]) {
            _ = match channel {
                Channel::Output => io::stdout().write_all(text).and_then(|()| io::stdout().flush()),
                Channel::Error => io::stderr().write_all(text),
            };
        }
    }
}
