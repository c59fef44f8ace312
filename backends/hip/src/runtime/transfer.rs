//! Copies and fills. HIP checks each range against its allocation, and none is pageable.

use std::ffi::c_void;
use std::ptr;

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
        (0..bytes).step_by(WIDEST_ROW as usize).try_for_each(|done| {
            let (to, from, bytes) = (pointer(to + done), pointer(from + done), WIDEST_ROW.min(bytes - done) as usize);
            // SAFETY: the stream is live, and `Runtime`'s caller vouches for the ranges.
            self.queue(|hip, stream| unsafe {
                if is_device_memory(hip, to) || is_device_memory(hip, from) {
                    return call!(hip, hipMemcpyAsync(to, from, bytes, CopyKind::DEFAULT, stream));
                }
                // HIP 7 would wait for the stream in a plain copy within the host's memory.
                call!(hip, hipMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, CopyKind::DEVICE_TO_DEVICE, stream))
            })
        })
    }

    pub(super) fn copy_rows(&self, to: Pitched, from: Pitched, width: u64, height: u64) -> Result<()> {
        let [to_pitch, from_pitch, row_bytes, rows] = [to.pitch, from.pitch, width, height].map(|size| size as usize);
        // With any other kind, HIP waits for a copy to the host.
        let (target, source, kind) = (pointer(to.start), pointer(from.start), CopyKind::DEVICE_TO_DEVICE);
        // SAFETY: the stream is live, and `Runtime`'s caller vouches for the ranges.
        let queued = self.queue(|hip, stream| unsafe {
            call!(hip, hipMemcpy2DAsync(target, to_pitch, source, from_pitch, row_bytes, rows, kind, stream))
        });
        match queued {
            // HIP refuses a pitch of 2 GiB, and rows in more than one mapping.
            Err(BackendError::Vendor(error)) if error.code == Status::INVALID_VALUE.cuda_code() => (0..height)
                .try_for_each(|row| self.copy(to.start + row * to.pitch, from.start + row * from.pitch, width)),
            queued => queued,
        }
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

fn is_device_memory(hip: &Hip, address: *mut c_void) -> bool {
    let mut kind = 0u32;
    let out = ptr::from_mut(&mut kind).cast();
    // SAFETY: this attribute is a 32-bit number, and the address is only looked up.
    let asked = unsafe { call!(hip, hipPointerGetAttribute(out, PointerAttribute::MEMORY_TYPE, address)) };
    asked.is_ok() && kind == api::DEVICE_MEMORY
}
