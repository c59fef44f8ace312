//! Copies and fills. HIP checks each range against its allocation, and takes each mapping for one.

use std::ffi::c_int;

use cutover_core::backend::{BackendError, Rows, Transfer};
use cutover_gpu::{Pitched, Result};

use super::device::Device;
use super::pointer;
use super::stream::Stream;
use crate::api::{self, CopyKind, PointerAttribute};
use crate::library::{Hip, call};

/// HIP's own limit is just under twice this.
pub(super) const WIDEST_PITCH: u64 = 1 << 30;

impl Stream {
    pub(super) fn copy(&self, to: u64, from: u64, bytes: u64) -> Result<()> {
        let (to, from, bytes) = (pointer(to), pointer(from), bytes as usize);
        // SAFETY: the stream is live, and `Runtime`'s caller vouches for the ranges.
        self.queue(|hip, stream| unsafe { call!(hip, hipMemcpyAsync(to, from, bytes, CopyKind::DEFAULT, stream)) })
    }

    pub(super) fn copy_rows(&self, to: Pitched, from: Pitched, width: u64, height: u64) -> Result<()> {
        let [to_pitch, from_pitch, row_bytes, rows] = [to.pitch, from.pitch, width, height].map(|size| size as usize);
        // With any other kind, HIP waits for a copy to the host.
        let (target, source, kind) = (pointer(to.start), pointer(from.start), CopyKind::DEVICE_TO_DEVICE);
        // SAFETY: the stream is live, and `Runtime`'s caller vouches for the ranges.
        self.queue(|hip, stream| unsafe {
            call!(hip, hipMemcpy2DAsync(target, to_pitch, source, from_pitch, row_bytes, rows, kind, stream))
        })
    }

    pub(super) fn fill(&self, to: u64, pattern: &[u8], count: u64) -> Result<()> {
        let (to, count) = (pointer(to), count as usize);
        // SAFETY: the stream is live, and `Runtime`'s caller vouches for the range.
        self.queue(|hip, stream| unsafe {
            match *pattern {
                [byte] => call!(hip, hipMemsetD8Async(to, byte, count, stream)),
                [a, b] => call!(hip, hipMemsetD16Async(to, u16::from_le_bytes([a, b]), count, stream)),
                [a, b, c, d] => call!(hip, hipMemsetD32Async(to, i32::from_le_bytes([a, b, c, d]), count, stream)),
                _ => Err(BackendError::Unsupported("a pattern of that size")),
            }
        })
    }

    pub(super) fn store(&self, to: u64, word: &[u8]) -> Result<()> {
        // SAFETY: the stream is live, and `Runtime`'s caller vouches for the address.
        self.queue(|hip, stream| unsafe {
            match (word.try_into(), word.try_into()) {
                (Ok(word), _) => call!(hip, hipStreamWriteValue32(stream, pointer(to), u32::from_le_bytes(word), 0)),
                (_, Ok(word)) => call!(hip, hipStreamWriteValue64(stream, pointer(to), u64::from_le_bytes(word), 0)),
                _ => Err(BackendError::Unsupported("a word of that size")),
            }
        })
    }
}

impl Device {
    /// HIP uses the calling thread, once the stream is idle, for what stays in the host's memory or involves another
    /// GPU's. And between the host and the device it queues odd rows one by one, until its queue is full.
    pub(super) fn would_wait(self, transfer: &Transfer) -> bool {
        let has_odd_rows = |rows: Rows| rows.count() > 1 && !(rows.width | rows.pitch).is_multiple_of(4);
        let is_own = |rows: Rows| owner(self.hip, rows.start) == Some(self.ordinal);
        match *transfer {
            Transfer::Fill { to, .. } => !is_own(to),
            Transfer::Upload { to: rows, .. } | Transfer::Download { from: rows, .. } => {
                !is_own(rows) || has_odd_rows(rows)
            }
            Transfer::Copy { to, from } => {
                // Rows that overlap pass through the host.
                let is_odd = has_odd_rows(to) || has_odd_rows(from);
                match [to, from].map(is_own) {
                    [true, true] => is_odd && to.start < from.end() && from.start < to.end(),
                    [false, false] => true,
                    _ => is_odd || [to, from].iter().any(|rows| self.is_another_gpus(rows.start)),
                }
            }
        }
    }

    /// Only a plain copy reaches such memory: HIP stages that, and would leave the rest to a kernel that faults.
    pub(super) fn is_another_gpus(self, address: u64) -> bool {
        self.has_neighbours && owner(self.hip, address).is_some_and(|owner| owner != self.ordinal)
    }
}

/// The device whose own memory an address is in. `None` for the host's.
fn owner(hip: &Hip, address: u64) -> Option<c_int> {
    let ask = |attribute| {
        let mut value = 0u32;
        // SAFETY: both attributes are 32-bit numbers, and the address is only looked up.
        let asked = unsafe { call!(hip, hipPointerGetAttribute((&raw mut value).cast(), attribute, pointer(address))) };
        asked.ok().map(|()| value)
    };
    ask(PointerAttribute::MEMORY_TYPE).filter(|&kind| kind == api::DEVICE_MEMORY)?;
    ask(PointerAttribute::DEVICE_ORDINAL).map(u32::cast_signed)
}
