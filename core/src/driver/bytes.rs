//! Reads and writes of device memory through slices, for a caller that has no raw pointers.
//!
//! They are in no stream's order, and are over when they return. The caller frees nothing meanwhile.

use alloc::sync::Arc;

use super::device::Device;
use super::owned::Queue;
use super::{Driver, Error, Extent, Place, Result};
use crate::backend::{Inbox, Rows, Transfer};
use crate::memfile;

/// How much is staged at a time, so that a small heap serves for any size.
const CHUNK_BYTES: usize = 64 << 10;

impl Driver {
    /// Copies bytes to the device.
    pub fn write_bytes(&self, to: u64, bytes: &[u8]) -> Result<()> {
        let device = self.device_with(&[to], bytes.len() as u64)?;
        (0..).step_by(CHUNK_BYTES).zip(bytes.chunks(CHUNK_BYTES)).try_for_each(|(offset, chunk): (u64, _)| {
            let staged = memfile::copied(chunk).map_err(|_| Error::OutOfMemory)?;
            Queue::run(&device, [Transfer::upload(to + offset, staged)])
        })
    }

    /// Copies bytes from the device.
    pub fn read_bytes(&self, from: u64, bytes: &mut [u8]) -> Result<()> {
        let device = self.device_with(&[from], bytes.len() as u64)?;
        (0..).step_by(CHUNK_BYTES).zip(bytes.chunks_mut(CHUNK_BYTES)).try_for_each(|(offset, chunk): (u64, _)| {
            let inbox = Inbox::with_room(chunk.len())?;
            Queue::run(&device, [inbox.download(Rows::linear(from + offset, chunk.len() as u64))])?;
            let arrived = Some(inbox.take()).filter(|arrived| arrived.len() == chunk.len());
            chunk.copy_from_slice(&arrived.ok_or(Error::NotSupported("a backend that copies too little"))?);
            Ok(())
        })
    }

    /// Copies bytes within the device. The ranges may overlap.
    pub fn copy_bytes(&self, to: u64, from: u64, bytes: u64) -> Result<()> {
        let copy = Transfer::Copy { to: Rows::linear(to, bytes), from: Rows::linear(from, bytes) };
        Queue::run(&self.device_with(&[to, from], bytes)?, (bytes > 0).then_some(copy))
    }

    /// Sets bytes to one value.
    pub fn fill_bytes(&self, to: u64, value: u8, bytes: u64) -> Result<()> {
        let fill = Transfer::Fill { to: Rows::linear(to, bytes), pattern: value.into(), width: 1 };
        Queue::run(&self.device_with(&[to], bytes)?, (bytes > 0).then_some(fill))
    }

    /// The current context's device, if each range is empty or in one allocation that can be written.
    fn device_with(&self, starts: &[u64], bytes: u64) -> Result<Arc<Device>> {
        let state = &mut *self.lock();
        let context = state.contexts.current(self.thread())?;
        for place in starts.iter().filter(|_| bytes > 0).map(|&start| Place::device(start)) {
            state.allocations.locate_copy((place, place), Extent::linear(bytes), context)?;
        }
        Ok(context.device.clone())
    }
}
