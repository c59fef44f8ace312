//! The device's view of host memory.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use std::{array, ptr};

use zerocopy::IntoBytes;

use crate::Fault;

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

/// Checked access to host memory. Other threads use it meanwhile, so all that is aligned is accessed atomically.
pub(crate) struct Host<'a> {
    memory: &'a dyn Memory,
    /// The regions that were used last, the latest first.
    recent: [Region; 8],
}

/// Runs `$body` for each of the widest aligned atomics that make up `$bytes` bytes at `$address`, which must have been
/// checked. `$part` is its range of bytes.
macro_rules! for_each_atomic {
    ($address:expr, $bytes:expr, |$atomic:ident: $Int:ident, $part:ident| $body:expr) => {
        match ($address | $bytes as u64).trailing_zeros() {
            0 => for_each_atomic!(AtomicU8, u8, $address, $bytes, $atomic, $Int, $part, $body),
            1 => for_each_atomic!(AtomicU16, u16, $address, $bytes, $atomic, $Int, $part, $body),
            2 => for_each_atomic!(AtomicU32, u32, $address, $bytes, $atomic, $Int, $part, $body),
            _ => for_each_atomic!(AtomicU64, u64, $address, $bytes, $atomic, $Int, $part, $body),
        }
    };
    ($Atomic:ty, $Plain:ty, $address:expr, $bytes:expr, $atomic:ident, $Int:ident, $part:ident, $body:expr) => {
        for index in 0..$bytes / size_of::<$Plain>() {
            type $Int = $Plain;
            let $part = index * size_of::<$Int>()..(index + 1) * size_of::<$Int>();
            // SAFETY: the address is aligned, and `Memory` promises that a checked one stays mapped.
            let $atomic = unsafe { &*ptr::with_exposed_provenance::<$Atomic>($address as usize + $part.start) };
            $body
        }
    };
}

impl<'a> Host<'a> {
    pub fn new(memory: &'a dyn Memory) -> Self {
        Self { memory, recent: array::from_fn(|_| Region { addresses: 0..0, writable: false }) }
    }

    #[inline]
    fn check(&mut self, address: u64, bytes: usize, access: Access) -> Result<(), Fault> {
        let Region { addresses, writable } = &self.recent[0];
        let inside = addresses.contains(&address) && addresses.end - address >= bytes as u64;
        if inside && (*writable || access == Access::Read) { Ok(()) } else { self.look_up(address, bytes, access) }
    }

    fn look_up(&mut self, address: u64, bytes: usize, access: Access) -> Result<(), Fault> {
        let fault = || Fault::Memory { address, access };
        let end = address.checked_add(bytes as u64).ok_or_else(fault)?;
        let mut next = address;
        while next < end {
            if let Some(index) = self.recent.iter().position(|region| region.addresses.contains(&next)) {
                self.recent[..=index].rotate_right(1);
            } else {
                self.recent.rotate_right(1);
                self.recent[0] = self.memory.region(next).ok_or_else(fault)?;
            }
            if access == Access::Write && !self.recent[0].writable {
                return Err(fault());
            }
            next = self.recent[0].addresses.end;
        }
        Ok(())
    }

    /// Fills the first `bytes` bytes of `words`.
    #[inline]
    pub fn load(&mut self, address: u64, bytes: usize, words: &mut [u32]) -> Result<(), Fault> {
        self.check(address, bytes, Access::Read)?;
        let data = words.as_mut_bytes();
        for_each_atomic!(address, bytes, |atomic: Int, part| {
            data[part].copy_from_slice(&Int::to_le_bytes(atomic.load(Acquire)))
        });
        Ok(())
    }

    /// Stores the first `bytes` bytes of `words`.
    #[inline]
    pub fn store(&mut self, address: u64, bytes: usize, words: &[u32]) -> Result<(), Fault> {
        self.check(address, bytes, Access::Write)?;
        let data = words.as_bytes();
        for_each_atomic!(address, bytes, |atomic: Int, part| {
            atomic.store(Int::from_le_bytes(array::from_fn(|byte| data[part.start + byte])), Release)
        });
        Ok(())
    }

    /// Changes a value of 4 or 8 bytes in one step, and returns what it was. It must be aligned.
    #[allow(clippy::useless_conversion, clippy::unnecessary_cast, reason = "the body serves every width")]
    pub fn update(&mut self, address: u64, bytes: usize, change: impl Fn(u64) -> u64) -> Result<u64, Fault> {
        self.check(address, bytes, Access::Write)?;
        let mut before = 0;
        for_each_atomic!(address, bytes, |atomic: Int, part| {
            before = atomic.update(SeqCst, SeqCst, |old| change(old.into()) as Int).into()
        });
        Ok(before)
    }
}
