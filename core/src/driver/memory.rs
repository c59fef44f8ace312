//! Allocations, in one address space that all contexts share.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::mem;
use core::sync::atomic::Ordering;

use super::attributes::{MAX_PITCH, PITCH_ALIGNMENT};
use super::context::Context;
use super::error::require;
use super::owned::Block;
use super::{ContextHandle, Driver, Error, Result};
use crate::backend::MemoryKind;

bitflags::bitflags! {
    /// The flags of `cuMemHostAlloc`. Host memory is portable and mapped whatever they say.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct HostFlags: u32 {
        const PORTABLE = 1;
        const DEVICE_MAP = 2;
        const WRITE_COMBINED = 4;
    }
}

/// What an allocation is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    /// Device memory that the caller allocated.
    Device,
    /// Pinned memory, which the host and kernels reach at one address.
    Host(HostFlags),
    /// A module's variables, which are freed with it.
    Variables,
    /// An array, or the descriptor of a texture or surface object.
    Opaque,
}

impl Region {
    /// Whether the host can reach it.
    pub fn is_host(self) -> bool {
        matches!(self, Self::Host(_))
    }
}

/// The allocation that an address lies in.
#[derive(Clone, Copy, Debug)]
pub struct PointerInfo {
    pub start: u64,
    pub bytes: u64,
    pub region: Region,
    pub context: ContextHandle,
    pub device: i32,
    /// A number that no other allocation has had or will have.
    pub id: u64,
}

pub(super) struct Allocation {
    block: Block,
    region: Region,
    context: ContextHandle,
    id: u64,
    /// Whether another context has queued a copy or fill of it.
    lent: bool,
}

impl Allocation {
    /// Whether freeing it must wait for `context`.
    pub fn may_be_used_by(&self, context: &Context) -> bool {
        self.lent || context.handle == self.context || context.resources.peers.contains(&self.context)
    }
}

#[derive(Default)]
pub(super) struct Allocations {
    by_start: BTreeMap<u64, Allocation>,
}

impl Allocations {
    pub fn insert(&mut self, block: Block, region: Region, context: ContextHandle, id: u64) -> u64 {
        let start = block.address;
        self.by_start.insert(start, Allocation { block, region, context, id, lent: false });
        start
    }

    pub fn remove(&mut self, start: u64) -> Option<Allocation> {
        self.by_start.remove(&start)
    }

    pub fn remove_all_of(&mut self, context: ContextHandle) -> Vec<Allocation> {
        let (removed, kept): (BTreeMap<_, _>, _) =
            mem::take(&mut self.by_start).into_iter().partition(|(_, allocation)| allocation.context == context);
        self.by_start = kept;
        removed.into_values().collect()
    }

    /// Checks a range that `user` is about to copy or fill. `None` if it starts in no allocation.
    pub fn reach(&mut self, address: u64, bytes: u64, user: &Context) -> Result<Option<Region>> {
        let Some(allocation) = self.containing(address) else { return Ok(None) };
        require(bytes <= allocation.block.bytes - (address - allocation.block.address))?;
        if !user.device.can_reach(allocation.block.device.ordinal()) {
            return Err(Error::NotSupported("access to another backend's memory"));
        }
        allocation.lent |= allocation.context != user.handle;
        Ok(Some(allocation.region))
    }

    fn containing(&mut self, address: u64) -> Option<&mut Allocation> {
        let (start, allocation) = self.by_start.range_mut(..=address).next_back()?;
        (address - start < allocation.block.bytes).then_some(allocation)
    }
}

impl Driver {
    /// Allocates device memory in the current context.
    pub fn allocate(&self, bytes: u64) -> Result<u64> {
        self.allocate_in(Region::Device, bytes)
    }

    /// Allocates `height` rows of `width` bytes, and returns the address and the pitch.
    pub fn allocate_pitched(&self, width: u64, height: u64, element_bytes: u32) -> Result<(u64, u64)> {
        require(matches!(element_bytes, 4 | 8 | 16))?;
        let pitch = width.checked_next_multiple_of(PITCH_ALIGNMENT.into()).filter(|&pitch| pitch <= MAX_PITCH.into());
        let pitch = pitch.ok_or(Error::InvalidValue)?;
        Ok((self.allocate(pitch.checked_mul(height).ok_or(Error::OutOfMemory)?)?, pitch))
    }

    /// Allocates pinned host memory in the current context.
    pub fn allocate_host(&self, bytes: u64, flags: HostFlags) -> Result<u64> {
        self.allocate_in(Region::Host(flags), bytes)
    }

    /// Waits for the work that may use some device memory, then frees it.
    pub fn free(&self, address: u64) -> Result<()> {
        self.free_if(address, |region| region == Region::Device)
    }

    /// Waits for the work that may use some pinned memory, then frees it.
    pub fn free_host(&self, address: u64) -> Result<()> {
        self.free_if(address, Region::is_host)
    }

    /// The free and the total bytes of the current context's device.
    pub fn memory_info(&self) -> Result<(u64, u64)> {
        let mut state = self.lock();
        let device = &state.contexts.current(self.thread())?.device;
        let total = device.properties.memory_bytes;
        Ok((total - device.allocated_bytes.load(Ordering::Relaxed), total))
    }

    /// The allocation that `address` lies in, if any.
    pub fn pointer_info(&self, address: u64) -> Option<PointerInfo> {
        self.lock().allocations.containing(address).map(|Allocation { block, region, context, id, .. }| PointerInfo {
            start: block.address,
            bytes: block.bytes,
            region: *region,
            context: *context,
            device: block.device.ordinal(),
            id: *id,
        })
    }

    pub(super) fn free_opaque(&self, address: u64) -> Result<()> {
        self.free_if(address, |region| region == Region::Opaque)
    }

    fn allocate_in(&self, region: Region, bytes: u64) -> Result<u64> {
        let state = &mut *self.lock();
        let context = state.contexts.current(self.thread())?;
        require(bytes > 0)?;
        if region.is_host() && !context.device.properties.host_memory {
            return Err(Error::NotSupported("pinned host memory on this backend"));
        }
        let kind = if region.is_host() { MemoryKind::Host } else { MemoryKind::Device };
        let block = Block::new(&context.device, bytes, kind)?;
        Ok(state.allocations.insert(block, region, context.handle, self.handles.next()))
    }

    fn free_if(&self, address: u64, fits: impl Fn(Region) -> bool) -> Result<()> {
        if address == 0 {
            return Ok(());
        }
        let mut state = self.lock();
        let found = state.allocations.by_start.get(&address).filter(|allocation| fits(allocation.region));
        let owner = found.ok_or(Error::InvalidValue)?.context;
        state.contexts.get(owner)?.usable()?;
        let allocation = state.allocations.remove(address).ok_or(Error::InvalidValue)?;
        let queues = state.contexts.queues(|context| allocation.may_be_used_by(context));
        drop(state);
        self.wait_for(owner, &queues)
    }
}
