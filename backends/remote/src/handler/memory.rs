//! One guest's allocations, and the copies and fills that stay inside them.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use alloc::vec::Vec;

use cutover_core::backend::{Backend, BackendError, Inbox, MemoryKind, Rows, StreamId, Transfer};
use cutover_core::memfile;

use super::session::{Result, invalid};
use crate::wire::{Area, Refusal};

/// What an allocation counts for at least.
const GRANULE: u64 = 256;

pub(super) struct Memory {
    backend: Arc<dyn Backend>,
    /// Sizes, by address.
    allocations: BTreeMap<u64, u64>,
    room: u64,
    /// Where transfers run, once there has been one.
    stream: Option<StreamId>,
}

impl Memory {
    pub fn new(backend: Arc<dyn Backend>, limit: u64) -> Self {
        Self { backend, allocations: BTreeMap::new(), room: limit, stream: None }
    }

    pub fn count(&self) -> usize {
        self.allocations.len()
    }

    pub fn allocate(&mut self, bytes: u64, at: Option<u64>) -> Result<u64> {
        if bytes == 0 {
            return Err(invalid("an allocation cannot be empty"));
        }
        let room = self.room.checked_sub(bytes.max(GRANULE)).ok_or(BackendError::OutOfMemory)?;
        let address = match at {
            Some(address) => self.backend.allocate_at(address, bytes).map(|()| address),
            None => self.backend.allocate(bytes, MemoryKind::Device),
        }?;
        self.room = room;
        self.allocations.insert(address, bytes);
        Ok(address)
    }

    pub fn free(&mut self, address: u64) -> Result<()> {
        let bytes = self.allocations.remove(&address).ok_or_else(|| invalid("no allocation starts at that address"))?;
        self.room += bytes.max(GRANULE);
        self.backend.free(address);
        Ok(())
    }

    pub fn write(&mut self, to: Area, bytes: &[u8]) -> Result<()> {
        let to = self.owned(to)?;
        if to.bytes() != bytes.len() as u64 {
            return Err(invalid("the bytes do not fill the area"));
        }
        let from = memfile::copied(bytes).map_err(|_| BackendError::OutOfMemory)?;
        self.run(Transfer::Upload { to, from: alloc::boxed::Box::new(from) })
    }

    pub fn read(&mut self, from: Area) -> Result<Vec<u8>> {
        let from = self.owned(from)?;
        let inbox = Inbox::with_room(from.bytes() as usize)?;
        self.run(inbox.download(from)).map(|()| inbox.take())
    }

    pub fn copy(&mut self, to: Area, from: Area) -> Result<()> {
        if (to.width, to.height) != (from.width, from.height) {
            return Err(invalid("the areas differ in size"));
        }
        self.run(Transfer::Copy { to: self.owned(to)?, from: self.owned(from)? })
    }

    pub fn fill(&mut self, to: Area, pattern: u32, width: u8) -> Result<()> {
        let to = self.owned(to)?;
        if !matches!(width, 1 | 2 | 4) || !(to.start | to.width | to.pitch).is_multiple_of(width.into()) {
            return Err(invalid("the area is not made of such elements"));
        }
        self.run(Transfer::Fill { to, pattern, width })
    }

    /// The rows of an area that lies in one of the guest's allocations.
    fn owned(&self, area: Area) -> Result<Rows> {
        let rows = area.rows().ok_or_else(|| invalid("the area is malformed, or too large for one request"))?;
        match self.allocations.range(..=rows.start).next_back() {
            Some((start, &bytes)) if rows.end() - start <= bytes => Ok(rows),
            _ => Err(invalid("the area lies in none of the guest's allocations")),
        }
    }

    fn run(&mut self, transfer: Transfer) -> Result<()> {
        let stream = self.stream.map_or_else(|| self.open_stream(), Ok)?;
        self.backend.submit(stream, transfer.into())?;
        self.backend.synchronize(stream);
        if let Some(fault) = self.backend.fault(stream) {
            self.close_stream();
            return Err(Refusal::new(Refusal::UNAVAILABLE, fault));
        }
        self.backend.failure().map_or(Ok(()), |failure| Err(BackendError::Vendor(failure).into()))
    }

    fn open_stream(&mut self) -> Result<StreamId> {
        let stream = *self.stream.insert(self.backend.create_stream()?);
        // The interpreter then gives no kernel a turn before it, which the guest's mirror relies on.
        self.backend.prefer(stream, 1);
        Ok(stream)
    }

    fn close_stream(&mut self) {
        self.stream.take().into_iter().for_each(|stream| self.backend.destroy_stream(stream));
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.close_stream();
        self.allocations.keys().for_each(|&address| self.backend.free(address));
    }
}
