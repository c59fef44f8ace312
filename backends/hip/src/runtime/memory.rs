//! Allocations, registered memory and virtual memory.

use std::collections::{BTreeMap, HashMap};
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cutover_core::backend::{Access, BackendError, MemoryKind, PhysicalId, VirtualMemory};
use cutover_gpu::Result;

use super::device::{Device, Errands};
use super::pointer;
use crate::api::{self, AccessDescription, AllocationProperties, AllocationType, Location, LocationType};
use crate::library::call;

/// Every ROCm's granularity of virtual memory divides this.
const GRANULE: u64 = 2 << 20;

pub(super) struct Memory {
    device: Device,
    errands: Errands,
    /// The start and size of HIP's reservation around each of ours.
    reservations: Mutex<HashMap<u64, (u64, u64)>>,
    /// The end of each mapping, by its start.
    mappings: Mutex<BTreeMap<u64, u64>>,
}

impl Memory {
    pub(super) fn new(device: Device) -> Result<Self> {
        Ok(Self {
            device,
            errands: Errands::start(device)?,
            reservations: Mutex::default(),
            mappings: Mutex::default(),
        })
    }

    pub(super) fn allocate(&self, bytes: u64, kind: MemoryKind) -> Result<u64> {
        const COHERENT: u32 = api::HOST_PORTABLE | api::HOST_MAPPED | api::HOST_COHERENT;
        let (mut address, bytes) = (ptr::null_mut(), size(bytes)?);
        // SAFETY: `address` is writable.
        self.device.enter(|hip| unsafe {
            match kind {
                MemoryKind::Device => call!(hip, hipMalloc(&mut address, bytes)),
                MemoryKind::Host => call!(hip, hipHostMalloc(&mut address, bytes, COHERENT)),
                MemoryKind::Managed => call!(hip, hipMallocManaged(&mut address, bytes, api::MANAGED_GLOBAL)),
            }
        })?;
        Ok(address.expose_provenance() as u64)
    }

    pub(super) fn free(&self, address: u64, kind: MemoryKind) {
        // SAFETY: HIP looks the address up, and `Runtime`'s caller has finished with the memory.
        let _ = self.errands.run(move |hip| unsafe {
            match kind {
                MemoryKind::Host => call!(hip, hipHostFree(pointer(address))),
                MemoryKind::Device | MemoryKind::Managed => call!(hip, hipFree(pointer(address))),
            }
        });
    }

    pub(super) fn register(&self, address: u64, bytes: u64, access: Access) -> Result<()> {
        let read_only = if access == Access::ReadWrite { 0 } else { api::REGISTER_READ_ONLY };
        let (flags, bytes) = (api::REGISTER_PORTABLE | api::REGISTER_MAPPED | read_only, size(bytes)?);
        // SAFETY: `Runtime`'s caller keeps the memory valid until it is unregistered.
        self.device.enter(|hip| unsafe { call!(hip, hipHostRegister(pointer(address), bytes, flags)) })?;

        let mut on_device = ptr::null_mut();
        // SAFETY: `on_device` is writable.
        let asked = self
            .device
            .enter(|hip| unsafe { call!(hip, hipHostGetDevicePointer(&mut on_device, pointer(address), 0)) });
        // A kernel driver without shared virtual memory maps it elsewhere.
        if asked.is_err() || on_device != pointer(address) {
            self.unregister(address);
            return asked.and(Err(BackendError::Unsupported("registering host memory without the kernel's HMM")));
        }
        Ok(())
    }

    pub(super) fn unregister(&self, address: u64) {
        // SAFETY: HIP looks the address up.
        let _ = self.errands.run(move |hip| unsafe { call!(hip, hipHostUnregister(pointer(address))) });
    }

    /// Tries it, since no attribute tells.
    pub(super) fn can_register(&self) -> bool {
        let sample = Box::new(0u64);
        let address = ptr::from_ref(&*sample).expose_provenance() as u64;
        self.register(address, 8, Access::ReadWrite).map(|()| self.unregister(address)).is_ok()
    }

    /// How many of some bytes lie before the end of the mapping that they start in, if they start in one.
    pub(super) fn within_mapping(&self, address: u64, bytes: u64) -> u64 {
        let end = lock(&self.mappings).range(..=address).next_back().map(|(_, &end)| end);
        end.filter(|&end| end > address).map_or(bytes, |end| bytes.min(end - address))
    }

    fn location(&self) -> Location {
        Location { kind: LocationType::DEVICE, id: self.device.ordinal }
    }

    fn reserve_anyhow(&self, bytes: u64, hint: u64) -> Result<u64> {
        let (mut start, bytes) = (ptr::null_mut(), size(bytes)?);
        // SAFETY: `start` is writable, and the hint replaces no mapping.
        self.device.enter(|hip| unsafe { call!(hip, hipMemAddressReserve(&mut start, bytes, 0, pointer(hint), 0)) })?;
        Ok(start.addr() as u64)
    }

    fn free_reservation(&self, start: u64, bytes: u64) {
        // SAFETY: it is one of HIP's reservations, with nothing mapped.
        let _ = self.device.enter(|hip| unsafe { call!(hip, hipMemAddressFree(pointer(start), bytes as usize)) });
    }
}

impl VirtualMemory for Memory {
    fn reserve(&self, bytes: u64, alignment: u64, hint: u64) -> Result<u64> {
        let mut bytes = bytes.checked_next_multiple_of(GRANULE).ok_or(BackendError::OutOfMemory)?;
        let mut start = self.reserve_anyhow(bytes, hint)?;
        // HIP 6 takes an alignment and ignores it.
        if !start.is_multiple_of(alignment) {
            self.free_reservation(start, bytes);
            bytes = bytes.saturating_add(alignment.max(GRANULE));
            start = self.reserve_anyhow(bytes, 0)?;
        }
        let address = start.next_multiple_of(alignment);
        lock(&self.reservations).insert(address, (start, bytes));
        Ok(address)
    }

    fn unreserve(&self, address: u64, _bytes: u64) {
        let whole = lock(&self.reservations).remove(&address);
        if let Some((start, bytes)) = whole {
            self.free_reservation(start, bytes);
        }
    }

    fn create(&self, bytes: u64) -> Result<PhysicalId> {
        let (kind, location) = (AllocationType::PINNED, self.location());
        let properties = AllocationProperties { kind, handle_type: 0, location, windows_metadata: 0, flags: [0; 4] };
        let (mut physical, bytes) = (api::Physical::NULL, size(bytes)?);
        // SAFETY: `physical` is writable.
        self.device.enter(|hip| unsafe { call!(hip, hipMemCreate(&mut physical, bytes, &properties, 0)) })?;
        Ok(PhysicalId(physical.0.expose_provenance() as u64))
    }

    fn release(&self, physical: PhysicalId, _bytes: u64) {
        // SAFETY: the id is a handle from `create`, which nothing uses after this.
        let _ = self.errands.run(move |hip| unsafe { call!(hip, hipMemRelease(handle(physical))) });
    }

    fn map(&self, address: u64, bytes: u64, physical: PhysicalId) -> Result<()> {
        // SAFETY: the handle is live, and the range is reserved and not mapped.
        self.errands.run(move |hip| unsafe {
            call!(hip, hipMemMap(pointer(address), bytes as usize, 0, handle(physical), 0))
        })?;
        lock(&self.mappings).insert(address, address + bytes);
        Ok(())
    }

    fn protect(&self, address: u64, bytes: u64, access: Access) -> Result<()> {
        // HIP's flags have CUDA's values.
        let access = AccessDescription { location: self.location(), flags: access as u32 };
        // SAFETY: the range is one mapping.
        self.device.enter(|hip| unsafe { call!(hip, hipMemSetAccess(pointer(address), bytes as usize, &access, 1)) })
    }

    fn unmap(&self, address: u64, bytes: u64) {
        lock(&self.mappings).remove(&address);
        // SAFETY: the range is one mapping.
        let _ = self.errands.run(move |hip| unsafe { call!(hip, hipMemUnmap(pointer(address), bytes as usize)) });
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn handle(physical: PhysicalId) -> api::Physical {
    api::Physical(pointer(physical.0))
}

/// HIP rounds sizes up without a check, so one near the top of the range would become a small one.
fn size(bytes: u64) -> Result<usize> {
    isize::try_from(bytes).map(isize::cast_unsigned).map_err(|_| BackendError::OutOfMemory)
}
