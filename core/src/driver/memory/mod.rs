//! Memory, in one address space that all contexts share.
//!
//! [`Allocations`] says which addresses are live and what they are. This module makes and frees the
//! allocations that a context owns; the others add their own kinds to the same table.

mod batch;
mod location;
mod managed;
mod mapping;
mod ordered;
mod pool;
mod registered;
mod spares;
mod table;
mod variables;
mod visitors;

use core::sync::atomic::Ordering;

pub use batch::{BatchError, BatchedCopy, SourceOrder};
pub use location::Location;
pub use managed::{Advice, Attachment, RangeInfo};
pub use mapping::GRANULARITY;
pub(super) use mapping::Physicals;
pub(super) use pool::Pools;
pub use pool::{PoolInfo, PoolKind, PoolSetting, Reuse};
pub use registered::RegisterFlags;
pub(super) use table::Allocations;

use super::attributes::{MAX_PITCH, PITCH_ALIGNMENT};
use super::device::Device;
use super::device_attribute::DeviceAttribute;
use super::error::require;
use super::{ContextHandle, Driver, Error, PhysicalHandle, PoolHandle, Result};
use crate::backend::{Access, MemoryKind};

bitflags::bitflags! {
    /// `CU_MEMHOSTALLOC_*`. Host memory is portable and mapped whatever they say.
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
    /// The caller's own memory, which is as good as pinned while it is registered.
    Registered,
    /// Managed memory that the caller allocated.
    Managed,
    /// A variable in managed memory, which is freed with its library.
    ManagedVariable,
    /// Physical memory that is mapped into a reservation.
    Mapped(PhysicalHandle),
    /// A module's variables, which are freed with it.
    Variables,
    /// An array, or the descriptor of a texture or surface object.
    Opaque,
}

impl Region {
    /// Whether it is pinned or registered.
    pub fn is_host(self) -> bool {
        matches!(self, Self::Host(_) | Self::Registered)
    }

    /// Whether it is managed memory.
    pub fn is_managed(self) -> bool {
        matches!(self, Self::Managed | Self::ManagedVariable)
    }

    /// Whether the host and every device can reach it.
    pub fn is_shared(self) -> bool {
        self.is_host() || self.is_managed()
    }

    /// Whether `cuMemFree` takes it.
    fn is_freeable(self) -> bool {
        matches!(self, Self::Device | Self::Managed)
    }

    /// What a device's backend must allocate for it.
    fn kind_on(self, device: &Device) -> Result<MemoryKind> {
        if self.is_managed() {
            let supported = device.properties.managed_memory;
            supported.then_some(MemoryKind::Managed).ok_or(Error::NotSupported("managed memory on this backend"))
        } else if self.is_host() {
            let supported = device.properties.host_memory;
            supported.then_some(MemoryKind::Host).ok_or(Error::NotSupported("pinned host memory on this backend"))
        } else {
            Ok(MemoryKind::Device)
        }
    }
}

/// The allocation that an address lies in.
#[derive(Clone, Copy, Debug)]
pub struct PointerInfo {
    pub start: u64,
    pub bytes: u64,
    pub region: Region,
    /// The context that it is freed with. Null if it outlives them all.
    pub context: ContextHandle,
    /// The pool that it came from, or null.
    pub pool: PoolHandle,
    pub device: i32,
    /// A number that no other allocation has had or will have.
    pub id: u64,
    /// The most that any device may do with it.
    pub access: Access,
    /// Whether synchronous copies and fills of it always wait.
    pub sync_memops: bool,
}

impl PointerInfo {
    /// An allocation that belongs to no context and no pool.
    pub(super) fn new(device: &Device, (start, bytes): (u64, u64), region: Region, id: u64) -> Self {
        Self {
            start,
            bytes,
            region,
            context: ContextHandle::NULL,
            pool: PoolHandle::NULL,
            device: device.ordinal(),
            id,
            access: Access::ReadWrite,
            sync_memops: false,
        }
    }

    /// Whether copies and fills may change it.
    pub(super) fn is_writable(self) -> bool {
        self.access == Access::ReadWrite
    }

    fn end(self) -> u64 {
        self.start + self.bytes
    }
}

/// The value of a `CUdevice_attribute` that says which kinds of memory a device has.
pub(super) fn attribute(device: &Device, attribute: DeviceAttribute) -> Option<u32> {
    use DeviceAttribute::*;
    let properties = &device.properties;
    let supported = match attribute {
        CanMapHostMemory | HostNumaMemoryPoolsSupported | HostMemoryPoolsSupported => properties.host_memory,
        ManagedMemory => properties.managed_memory,
        ConcurrentManagedAccess => properties.concurrent_managed,
        CanUseHostPointerForRegisteredMem | HostRegisterSupported | ReadOnlyHostRegisterSupported => {
            properties.registered_memory
        }
        VirtualMemoryManagementSupported => device.backend.virtual_memory().is_some(),
        MemoryPoolsSupported => true,
        _ => return None,
    };
    Some(supported.into())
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

    /// Waits for the work that may use some device or managed memory, then frees it. Memory from a
    /// pool or a graph goes back there with no wait.
    pub fn free(&self, address: u64) -> Result<()> {
        let mut state = self.lock();
        if state.graphs.memory.contains(address) {
            return state.free_graph_memory(address, None);
        }
        if state.free_pooled(address)? {
            return Ok(());
        }
        drop(state);
        self.free_if(address, Region::is_freeable)
    }

    /// Waits for the work that may use some pinned memory, then frees it.
    pub fn free_host(&self, address: u64) -> Result<()> {
        self.free_if(address, |region| matches!(region, Region::Host(_)))
    }

    /// The free and the total bytes of the current context's device.
    pub fn memory_info(&self) -> Result<(u64, u64)> {
        let mut state = self.lock();
        let device = &state.contexts.current(self.thread())?.device;
        let free = device.usable_bytes().saturating_sub(device.allocated_bytes.load(Ordering::Relaxed));
        Ok((free, device.properties.memory_bytes))
    }

    /// The allocation that `address` lies in, if any.
    pub fn pointer_info(&self, address: u64) -> Option<PointerInfo> {
        self.lock().allocations.containing(address).map(|allocation| allocation.info)
    }

    /// Chooses whether synchronous copies and fills of an allocation always wait. Turning that on
    /// waits for those that are still queued.
    pub fn set_sync_memops(&self, address: u64, on: bool) -> Result<()> {
        let mut guard = self.lock();
        let state = &mut *guard;
        let allocation = state.allocations.containing(address).ok_or(Error::InvalidValue)?;
        let turned_on = on && !allocation.info.sync_memops;
        allocation.info.sync_memops = on;
        let queues = state.contexts.queues(|context| turned_on && allocation.may_be_used_by(context));
        drop(guard);
        queues.iter().for_each(|queue| queue.synchronize());
        Ok(())
    }

    pub(super) fn free_opaque(&self, address: u64) -> Result<()> {
        self.free_if(address, |region| region == Region::Opaque)
    }

    fn allocate_in(&self, region: Region, bytes: u64) -> Result<u64> {
        let state = &mut *self.lock();
        state.refuse_unsafe_call(self.thread())?;
        let context = state.contexts.current(self.thread())?;
        require(bytes > 0)?;
        let kind = region.kind_on(&context.device)?;
        let block = state.pools.new_block(&context.device, bytes, kind)?;
        block.tell_checker(|checker, address| checker.allocated(address, kind));
        Ok(state.allocations.insert(block, region, context.handle, self.handles.next()))
    }

    /// The error for an address that cannot be freed. Any checker hears of it.
    fn refuse_release(&self, address: u64) -> Error {
        let checker = self.devices.iter().find_map(|device| device.backend.checker());
        checker.inspect(|checker| checker.refused_release(address));
        Error::InvalidValue
    }

    fn free_if(&self, address: u64, fits: impl Fn(Region) -> bool) -> Result<()> {
        if address == 0 {
            return Ok(());
        }
        let mut state = self.lock();
        // An array or a texture object has lost its handle by now, so it is too late to refuse.
        if !fits(Region::Opaque) {
            state.refuse_unsafe_call(self.thread())?;
        }
        require(!state.graphs.memory.contains(address))?;
        let found = state.allocations.starting_at(address).filter(|info| info.pool == PoolHandle::NULL);
        let owner = found.filter(|info| fits(info.region)).ok_or_else(|| self.refuse_release(address))?.context;
        let owner = state.contexts.or_current(owner, self.thread())?.usable()?.handle;
        let allocation = state.allocations.remove(address).ok_or(Error::InvalidValue)?;
        allocation.note_release();
        let queues = state.contexts.queues(|context| allocation.may_be_used_by(context));
        drop(state);
        self.wait_for(owner, &queues)
    }
}
