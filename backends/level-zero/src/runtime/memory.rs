//! Allocations, and host memory that a program registers.

use std::collections::HashMap;
use std::collections::btree_map::{BTreeMap, Entry};
use std::ffi::c_void;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use cutover_core::backend::{Access, BackendError, MemoryKind};
use cutover_gpu::Result;
use level_zero_sys::*;

use super::device::Device;
use crate::api::{call, structure};

const ALIGNMENT: usize = 256;
/// Intel's driver runs only where pages have this size.
const PAGE_BYTES: u64 = 4096;

pub fn pointer(address: u64) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address as usize)
}

pub fn address(pointer: *mut c_void) -> u64 {
    pointer.expose_provenance() as u64
}

impl Device {
    pub fn allocate(&self, bytes: u64, kind: MemoryKind) -> Result<u64> {
        let relaxed = structure!(
            ze_relaxed_allocation_limits_exp_desc_t,
            ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC,
            flags: ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE,
        );
        let next = if bytes > self.allocation_bytes { (&raw const relaxed).cast() } else { ptr::null() };
        let device = structure!(ze_device_mem_alloc_desc_t, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC, pNext: next);
        let host = structure!(ze_host_mem_alloc_desc_t, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
        let (loader, context, size, mut made) = (self.loader, self.context.get(), bytes as usize, ptr::null_mut());
        let is_shared = kind == MemoryKind::Managed && self.shares_managed;
        if bytes > self.properties.memory_bytes && (is_shared || kind == MemoryKind::Device) {
            return Err(BackendError::OutOfMemory);
        }
        // SAFETY: the descriptors are whole, and outlive the call.
        unsafe {
            if kind == MemoryKind::Device {
                call!(loader, zeMemAllocDevice(context, &device, size, ALIGNMENT, self.handle.0, &mut made))
            } else if is_shared {
                call!(loader, zeMemAllocShared(context, &device, &host, size, ALIGNMENT, self.handle.0, &mut made))
            } else {
                let host = ze_host_mem_alloc_desc_t { pNext: next, ..host };
                call!(loader, zeMemAllocHost(context, &host, size, ALIGNMENT, &mut made))
            }
        }?;
        Ok(address(made))
    }

    /// Frees an allocation that no command uses.
    pub fn free(&self, address: u64) {
        // SAFETY: the driver looks the address up. It fails only on a lost device, where nothing can be done.
        unsafe { self.loader.zeMemFree(self.context.get(), pointer(address)) };
    }
}

/// Memory that is freed when this is dropped.
pub struct Allocation {
    device: Arc<Device>,
    pub address: u64,
    bytes: u64,
}

impl Allocation {
    pub fn new(device: &Arc<Device>, bytes: u64, kind: MemoryKind) -> Result<Self> {
        Ok(Self { address: device.allocate(bytes, kind)?, bytes, device: device.clone() })
    }

    /// Makes whole pages of the program's an allocation.
    fn import(device: &Arc<Device>, pages: &Range<u64>, flags: ze_host_mem_alloc_flags_t) -> Result<Self> {
        let (size, mut made) = (pages.end - pages.start, ptr::null_mut());
        let system = structure!(
            ze_external_memmap_sysmem_ext_desc_t,
            ZE_STRUCTURE_TYPE_EXTERNAL_MEMMAP_SYSMEM_EXT_DESC,
            pSystemMemory: pointer(pages.start),
            size,
        );
        let next = (&raw const system).cast();
        let host = ze_host_mem_alloc_desc_t { stype: ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC, pNext: next, flags };
        // SAFETY: the descriptors are whole, and the program keeps what it registers.
        unsafe { call!(device.loader, zeMemAllocHost(device.context.get(), &host, size as usize, 0, &mut made)) }?;
        let imported = Self { address: address(made), bytes: size, device: device.clone() };
        if imported.address != pages.start {
            return Err(BackendError::Unsupported("registering host memory that the device sees at another address"));
        }
        Ok(imported)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.device.free(self.address);
    }
}

/// Registered host memory. Level Zero imports whole pages, and each only once, while two ranges may share one.
#[derive(Default)]
pub struct Registered {
    /// The imports of each range, by its address.
    ranges: HashMap<u64, Vec<Arc<Allocation>>>,
    /// The imports, by their own addresses.
    imports: BTreeMap<u64, Arc<Allocation>>,
}

impl Registered {
    pub fn add(&mut self, device: &Arc<Device>, address: u64, bytes: u64, access: Access) -> Result<()> {
        // A shared page may hold another range that kernels write, so each is writable if it can be.
        let import = |pages: &Range<u64>| match Allocation::import(device, pages, 0) {
            Err(_) if access == Access::Read => Allocation::import(device, pages, ZE_HOST_MEM_ALLOC_FLAG_MEM_READ_ONLY),
            imported => imported,
        };
        let imported = pieces(address..address + bytes).try_for_each(|pages| {
            let import = match self.imports.entry(pages.start) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(Arc::new(import(&pages)?)),
            };
            self.ranges.entry(address).or_default().push(import.clone());
            Ok(())
        });
        imported.inspect_err(|_| self.remove(address))
    }

    /// The bytes from an address to the end of its import, if it is in one.
    pub fn room(&self, address: u64) -> Option<u64> {
        let (start, import) = self.imports.range(..=address).next_back()?;
        (start + import.bytes).checked_sub(address).filter(|&room| room > 0)
    }

    pub fn remove(&mut self, address: u64) {
        for import in self.ranges.remove(&address).unwrap_or_default() {
            let has_other_ranges = Arc::strong_count(&import) > 2;
            if !has_other_ranges {
                self.imports.remove(&import.address);
            }
        }
    }
}

/// The pages of a range, cut so that a page which it covers only in part is a piece of its own.
fn pieces(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let around = |address: u64| [address / PAGE_BYTES * PAGE_BYTES, address.next_multiple_of(PAGE_BYTES)];
    let mut cuts = [around(range.start), around(range.end)].concat();
    cuts.sort_unstable();
    cuts.dedup();
    (1..cuts.len()).map(move |index| cuts[index - 1]..cuts[index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_pages_are_imported_together() {
        let pages = |range| pieces(range).map(|piece| [piece.start, piece.end].map(|at| at / PAGE_BYTES));
        assert!(pages(0x1000..0x5000).eq([[1, 5]]));
        assert!(pages(0x1008..0x1010).eq([[1, 2]]));
        assert!(pages(0x1ff8..0x2008).eq([[1, 2], [2, 3]]));
        assert!(pages(0x1008..0x5008).eq([[1, 2], [2, 5], [5, 6]]));
    }
}
