//! Virtual memory.
//!
//! Intel's driver keeps one access attribute for a whole reservation, and skips a change to the one
//! that it was last given. So memory is mapped only while it may be accessed, and again for each change.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::{mem, ptr};

use cutover_core::backend::{Access, BackendError, PhysicalId, VirtualMemory};
use cutover_gpu::Result;
use level_zero_sys::*;

use super::device::Device;
use super::memory::{address, pointer};
use crate::api::{call, structure};

/// The driver's largest page, to which it aligns a reservation of such pages.
const PAGE_BYTES: u64 = 2 << 20;

struct Mapping {
    bytes: u64,
    physical: PhysicalId,
    access: Access,
}

pub struct Mappings {
    device: Arc<Device>,
    /// The start and size that the driver gave, by the aligned address within them.
    reservations: Mutex<HashMap<u64, (u64, u64)>>,
    physical: Mutex<HashSet<PhysicalId>>,
    mappings: Mutex<HashMap<u64, Mapping>>,
}

impl Mappings {
    pub fn new(device: Arc<Device>) -> Self {
        Self { device, reservations: Mutex::default(), physical: Mutex::default(), mappings: Mutex::default() }
    }
}

/// A program need not give anything back, but the context must be empty when it is destroyed.
impl Drop for Mappings {
    fn drop(&mut self) {
        let mapped: Vec<_> =
            self.mappings.get_mut().unwrap().iter().map(|(&at, mapping)| (at, mapping.bytes)).collect();
        mapped.into_iter().for_each(|(address, bytes)| self.unmap(address, bytes));
        mem::take(self.physical.get_mut().unwrap()).into_iter().for_each(|physical| self.release(physical, 0));
        self.reservations.get_mut().unwrap().clone().into_keys().for_each(|address| self.unreserve(address, 0));
    }
}

impl VirtualMemory for Mappings {
    fn reserve(&self, bytes: u64, alignment: u64, hint: u64) -> Result<u64> {
        let Device { loader, context, .. } = &*self.device;
        let slack = alignment.saturating_sub(PAGE_BYTES);
        let size = bytes.checked_next_multiple_of(PAGE_BYTES).and_then(|bytes| bytes.checked_add(slack));
        let (size, mut start) = (size.ok_or(BackendError::OutOfMemory)?, ptr::null_mut());
        // SAFETY: the driver takes the hint only if those addresses are free.
        unsafe { call!(loader, zeVirtualMemReserve(context.get(), pointer(hint), size as usize, &mut start)) }?;
        let aligned = address(start).next_multiple_of(alignment);
        self.reservations.lock().unwrap().insert(aligned, (address(start), size));
        Ok(aligned)
    }

    fn unreserve(&self, address: u64, _bytes: u64) {
        let Device { loader, context, .. } = &*self.device;
        if let Some((start, size)) = self.reservations.lock().unwrap().remove(&address) {
            // SAFETY: it is a reservation, with no mappings left.
            unsafe { loader.zeVirtualMemFree(context.get(), pointer(start), size as usize) };
        }
    }

    fn create(&self, bytes: u64) -> Result<PhysicalId> {
        let Device { loader, context, handle, .. } = &*self.device;
        let mut description = structure!(ze_physical_mem_desc_t, ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, size: bytes as _);
        let mut made = ptr::null_mut();
        // SAFETY: the descriptor is whole.
        unsafe { call!(loader, zePhysicalMemCreate(context.get(), handle.0, &mut description, &mut made)) }?;
        let physical = PhysicalId(address(made.cast()));
        self.physical.lock().unwrap().insert(physical);
        Ok(physical)
    }

    fn release(&self, physical: PhysicalId, _bytes: u64) {
        self.physical.lock().unwrap().remove(&physical);
        // SAFETY: the id is a handle from `create`, which is mapped no longer.
        unsafe { self.device.loader.zePhysicalMemDestroy(self.device.context.get(), pointer(physical.0).cast()) };
    }

    fn map(&self, address: u64, bytes: u64, physical: PhysicalId) -> Result<()> {
        let mut mappings = self.mappings.lock().unwrap();
        if mappings.values().any(|mapping| mapping.physical == physical) {
            return Err(BackendError::Unsupported("mapping the same memory twice on an Intel GPU"));
        }
        mappings.insert(address, Mapping { bytes, physical, access: Access::None });
        Ok(())
    }

    fn protect(&self, address: u64, bytes: u64, access: Access) -> Result<()> {
        let Device { loader, context, .. } = &*self.device;
        let mut mappings = self.mappings.lock().unwrap();
        let Some(mapping) = mappings.get_mut(&address).filter(|mapping| mapping.access != access) else {
            return Ok(());
        };
        let (start, size, physical) = (pointer(address), bytes as usize, pointer(mapping.physical.0).cast());
        if mapping.access != Access::None {
            // SAFETY: it is one whole mapping.
            unsafe { call!(loader, zeVirtualMemUnmap(context.get(), start, size)) }?;
            mapping.access = Access::None;
        }
        let attribute = match access {
            Access::None => return Ok(()),
            Access::Read => ZE_MEMORY_ACCESS_ATTRIBUTE_READONLY,
            Access::ReadWrite => ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE,
        };
        // SAFETY: the addresses are a vacant part of a reservation, and the memory is at least as large.
        unsafe { call!(loader, zeVirtualMemMap(context.get(), start, size, physical, 0, attribute)) }?;
        mapping.access = access;
        Ok(())
    }

    fn unmap(&self, address: u64, bytes: u64) {
        // It fails only on a lost device, where nothing can be done.
        self.protect(address, bytes, Access::None).ok();
        self.mappings.lock().unwrap().remove(&address);
    }
}
