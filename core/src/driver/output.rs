//! A context's buffer for `printf` and `assert`.
//!
//! Its finished messages can be printed at any time, but it is emptied only when no kernel may be
//! writing to it. The context gives it up meanwhile, so a kernel that another thread launches gets a
//! new one.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem;

use super::context::Resources;
use super::device::Device;
use super::limits::Capacity;
use super::owned::{Block, Queue};
use super::{ContextHandle, Driver, Result};
use crate::backend::{Inbox, MemoryKind, Rows, Transfer};
use crate::host::Host;
use crate::messages::{self, HEADER_BYTES};
use crate::sync::Mutex;

#[derive(Default)]
pub(super) struct Output {
    buffer: Option<Arc<Buffer>>,
    /// Whether a kernel has had the buffer since it was drained.
    lent: bool,
}

impl Output {
    /// The address of the buffer, for a kernel that is about to be launched.
    pub fn lend(&mut self, device: &Arc<Device>, capacity: &mut Capacity) -> Result<u64> {
        let buffer = self.buffer.take().map_or_else(|| Buffer::new(device, capacity.bytes()), Ok)?;
        capacity.settle();
        self.lent = true;
        Ok(self.buffer.insert(buffer).block.address)
    }
}

/// A buffer that may hold messages.
pub(super) struct Messages {
    buffer: Arc<Buffer>,
    /// Whether all its writers have finished, and the context has given it up.
    are_complete: bool,
}

impl Resources {
    pub(super) fn take_messages(&mut self) -> Option<Messages> {
        if !self.output.lent {
            return None;
        }
        let are_complete = !self.streams.may_print();
        let buffer = if are_complete { mem::take(&mut self.output).buffer } else { self.output.buffer.clone() };
        buffer.map(|buffer| Messages { buffer, are_complete })
    }
}

impl Driver {
    /// Prints messages. A buffer that was given up goes back empty. The lock must not be held.
    pub(super) fn print(&self, context: ContextHandle, Messages { buffer, are_complete }: Messages) -> Result<()> {
        if !are_complete {
            return buffer.print_finished(&*self.host);
        }
        buffer.drain(&*self.host)?;
        if let Ok(context) = self.lock().contexts.get(context).and_then(|context| context.usable()) {
            context.resources.output.buffer.get_or_insert(buffer);
        }
        Ok(())
    }
}

struct Buffer {
    block: Block,
    /// How many bytes of its records have been printed. Whoever prints holds the lock.
    printed: Mutex<usize>,
}

impl Buffer {
    fn new(device: &Arc<Device>, bytes: u64) -> Result<Arc<Self>> {
        Ok(Arc::new(Self { block: Block::new(device, bytes, MemoryKind::Device)?, printed: Mutex::new(0) }))
    }

    fn used_bytes(&self) -> Result<usize> {
        let header = self.download(self.block.address, HEADER_BYTES)?;
        Ok(header.try_into().map_or(0, |header| messages::used_bytes(header, self.block.bytes as usize)))
    }

    fn print_finished(&self, host: &dyn Host) -> Result<()> {
        let mut printed = self.printed.lock(host);
        let start = HEADER_BYTES + *printed;
        let (address, unread) = (self.block.address + start as u64, self.used_bytes()?.saturating_sub(start));
        if unread > 0 {
            // The first copy may have read a record's text before it was finished, and its kind after.
            let finished = messages::finished_bytes(&self.download(address, unread)?);
            messages::print(&self.download(address, finished)?, host);
            *printed += finished;
        }
        Ok(())
    }

    fn drain(&self, host: &dyn Host) -> Result<()> {
        let mut printed = self.printed.lock(host);
        let used = self.used_bytes()?;
        if used > 0 {
            messages::drain(&self.download(self.block.address, used)?, mem::take(&mut *printed), host);
            Queue::run(&self.block.device, [Transfer::clear(self.block.address, used as u64)])?;
        }
        Ok(())
    }

    fn download(&self, from: u64, bytes: usize) -> Result<Vec<u8>> {
        let inbox = Inbox::with_room(bytes)?;
        let copy = (bytes > 0).then(|| inbox.download(Rows::linear(from, bytes as u64)));
        Queue::run(&self.block.device, copy).map(|()| inbox.take())
    }
}
