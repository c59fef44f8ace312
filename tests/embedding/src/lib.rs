//! What the tests of embedding and the fuzz targets share.

pub mod heap;
mod loopback;
pub mod modules;
mod spy;

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use cutover_embed::{Channel, Host};

pub use loopback::Loopback;
pub use spy::{Held, Spy};

/// Kernels that behave, and kernels that do not.
pub const KERNELS: &str = include_str!("kernels.ptx");

/// A host that keeps what kernels print. Its clock counts the times that it is read.
#[derive(Default)]
pub struct Recorder {
    /// All of that.
    pub printed: Mutex<Vec<u8>>,
    readings: AtomicU64,
}

impl Host for Recorder {
    fn now_ns(&self) -> u64 {
        self.readings.fetch_add(1, Ordering::Relaxed)
    }

    fn log(&self, line: fmt::Arguments<'_>) {
        assert!(!line.to_string().contains(char::is_control));
    }

    fn print(&self, _: Channel, text: &[u8]) {
        self.printed.lock().unwrap().extend(text);
    }
}
