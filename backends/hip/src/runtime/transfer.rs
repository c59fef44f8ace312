//! Copies and fills. HIP checks each range against its allocation.

use std::ffi::c_int;

use cutover_core::backend::BackendError;
use cutover_gpu::{Pitched, Result};

use super::pointer;
use super::stream::Stream;
use crate::api::{self, CopyKind, PointerAttribute, Status};
use crate::library::{Hip, call};

/// The widest row that we give to HIP, whose limit on a pitch is just under twice this.
const WIDEST_ROW: u64 = 1 << 30;

impl Stream {
    pub(super) fn copy(&self, to: u64, from: u64, bytes: u64) -> Result<()> {
        let is_within_host = [to, from].iter().all(|&end| owner(self.device.hip, end).is_none());
        (0..bytes).step_by(WIDEST_ROW as usize).try_for_each(|done| {
            let (to, from, bytes) = (pointer(to + done), pointer(from + done), WIDEST_ROW.min(bytes - done) as usize);
            // SAFETY: the stream is live, and `Runtime`'s caller vouches for the ranges.
            self.queue(|hip, stream| unsafe {
                if !is_within_host {
                    return call!(hip, hipMemcpyAsync(to, from, bytes, CopyKind::DEFAULT, stream));
                }
                // HIP 7 would wait for the stream in a plain copy within the host's memory.
                call!(hip, hipMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, CopyKind::DEVICE_TO_DEVICE, stream))
            })
        })
    }

    pub(super) fn copy_rows(&self, to: Pitched, from: Pitched, width: u64, height: u64) -> Result<()> {
        let row_by_row = || {
            (0..height).try_for_each(|row| self.copy(to.start + row * to.pitch, from.start + row * from.pitch, width))
        };
        if self.is_another_gpus(to.start) || self.is_another_gpus(from.start) {
            return row_by_row();
        }
        let [to_pitch, from_pitch, row_bytes, rows] = [to.pitch, from.pitch, width, height].map(|size| size as usize);
        // With any other kind, HIP waits for a copy to the host.
        let (target, source, kind) = (pointer(to.start), pointer(from.start), CopyKind::DEVICE_TO_DEVICE);
        // SAFETY: the stream is live, and `Runtime`'s caller vouches for the ranges.
        let queued = self.queue(|hip, stream| unsafe {
            call!(hip, hipMemcpy2DAsync(target, to_pitch, source, from_pitch, row_bytes, rows, kind, stream))
        });
        match queued {
            // HIP refuses a pitch of 2 GiB, and rows in more than one mapping.
            Err(BackendError::Vendor(error)) if error.code == Status::INVALID_VALUE.cuda_code() => row_by_row(),
            queued => queued,
        }
    }

    pub(super) fn fill(&self, to: u64, pattern: &[u8], count: u64) -> Result<()> {
        if self.is_another_gpus(to) {
            return Err(BackendError::Unsupported("filling another GPU's memory"));
        }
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
        if self.is_another_gpus(to) {
            let (from, bytes) = (word.as_ptr().cast(), word.len());
            // SAFETY: as below, and HIP has read pageable memory when it returns.
            return self.queue(|hip, stream| unsafe {
                call!(hip, hipMemcpyAsync(pointer(to), from, bytes, CopyKind::DEFAULT, stream))
            });
        }
        // SAFETY: the stream is live, and `Runtime`'s caller vouches for the address.
        self.queue(|hip, stream| unsafe {
            match (word.try_into(), word.try_into()) {
                (Ok(word), _) => call!(hip, hipStreamWriteValue32(stream, pointer(to), u32::from_le_bytes(word), 0)),
                (_, Ok(word)) => call!(hip, hipStreamWriteValue64(stream, pointer(to), u64::from_le_bytes(word), 0)),
                _ => Err(BackendError::Unsupported("a word of that size")),
            }
        })
    }

    /// Only a plain copy reaches such memory: HIP stages that, and would leave the rest to a kernel that faults.
    fn is_another_gpus(&self, address: u64) -> bool {
        self.device.has_neighbours && owner(self.device.hip, address).is_some_and(|owner| owner != self.device.ordinal)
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
