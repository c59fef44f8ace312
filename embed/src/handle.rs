//! Handles: numbers that are looked up, and that a guest may hold.

use core::sync::atomic::{AtomicU32, Ordering};

/// A loaded image. Any number is safe to pass as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Module(pub u64);

/// A compiled kernel, which lives as long as its module. Any number is safe to pass as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Function(pub u64);

/// What sets one driver's handles apart, since core counts from the same number in each.
#[derive(Clone, Copy)]
pub(crate) struct Stamp(u64);

impl Stamp {
    pub fn new() -> Self {
        static DRIVERS: AtomicU32 = AtomicU32::new(1);
        Self(u64::from(DRIVERS.fetch_add(1, Ordering::Relaxed)) << 48)
    }

    /// Turns core's handle into the caller's, and back.
    pub fn apply(self, handle: u64) -> u64 {
        handle ^ self.0
    }
}
