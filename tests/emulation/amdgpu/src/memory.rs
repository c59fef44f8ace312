//! The device's view of host memory.

use std::ops::Range;

/// Where flat addresses of LDS begin.
pub const SHARED_APERTURE: u64 = 1 << 48;
/// Where flat addresses of scratch begin.
pub const PRIVATE_APERTURE: u64 = 2 << 48;
/// The size of each aperture.
pub const APERTURE_BYTES: u64 = 1 << 32;

/// A kind of access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A load, or the fetch of an instruction.
    Read,
    /// A store or an atomic.
    Write,
}

/// Addresses that the device may read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// The addresses, which are the host's too.
    pub addresses: Range<u64>,
    /// Whether the device may write them as well.
    pub writable: bool,
}

/// The device's page tables.
///
/// # Safety
///
/// A region that [`Memory::region`] returns must stay readable in this process, and writable if it says so, until the
/// call that was given this `Memory` returns. No region is remembered for longer.
pub unsafe trait Memory {
    /// The region that holds `address`.
    fn region(&self, address: u64) -> Option<Region>;
}
