//! Virtual memory management.

use cutover_core::driver::{Error, GRANULARITY, Location, PhysicalHandle, Result};

use super::location::{AccessDescriptor, MemLocation, allocation_type, grants};
use super::pool::device_as_value;
use crate::args::{In, Out, array, reserved};

/// `CU_MEM_ALLOC_GRANULARITY_RECOMMENDED`, the last of its kind. The other is the minimum.
const RECOMMENDED: u32 = 1;

api! {
    fn cuMemAddressReserve[10020]: (driver, address: Out<u64>, bytes: u64, alignment: u64, hint: u64, bits: u64) {
        reserved(bits)?;
        address.fill(|| driver.reserve_addresses(bytes, alignment, hint))
    }

    fn cuMemAddressFree[10020]: (driver, address: u64, bytes: u64) {
        driver.free_addresses(address, bytes)
    }

    fn cuMemGetAllocationGranularity[10020]: (driver, bytes: Out<u64>, properties: In<AllocationProperties>, option: u32) {
        driver.check_physical_location(properties.get()?.location()?).map_err(device_as_value)?;
        if option <= RECOMMENDED { bytes.set(GRANULARITY) } else { Err(Error::InvalidValue) }
    }

    fn cuMemCreate[10020]: (
        driver, handle: Out<PhysicalHandle>, bytes: u64, properties: In<AllocationProperties>, bits: u64
    ) {
        reserved(bits)?;
        handle.fill(|| driver.create_physical(bytes, properties.get()?.location()?))
    }

    fn cuMemRetainAllocationHandle[11000]: (driver, handle: Out<PhysicalHandle>, address: u64) {
        handle.fill(|| driver.retain_physical(address))
    }

    fn cuMemRelease[10020]: (driver, handle: PhysicalHandle) {
        driver.release_physical(handle)
    }

    fn cuMemGetAllocationPropertiesFromHandle[10020]: (
        driver, properties: Out<AllocationProperties>, handle: PhysicalHandle
    ) {
        let location = Some(driver.physical_location(handle)?).into();
        properties.set(AllocationProperties { allocation_type: allocation_type::PINNED, location, ..Default::default() })
    }

    fn cuMemMap[10020]: (driver, address: u64, bytes: u64, offset: u64, handle: PhysicalHandle, bits: u64) {
        reserved(offset).and(reserved(bits))?;
        driver.map(address, bytes, handle)
    }

    fn cuMemUnmap[10020]: (driver, address: u64, bytes: u64) {
        driver.unmap(address, bytes)
    }

    fn cuMemSetAccess[10020]: (driver, address: u64, bytes: u64, descriptors: *const AccessDescriptor, count: usize) {
        // SAFETY: the caller's array has `count` items.
        driver.set_access(address, bytes, &grants(unsafe { array(descriptors, count) }?)?)
    }

    fn cuMemGetAccess[10020]: (driver, access: Out<u64>, location: In<MemLocation>, address: u64) {
        access.set(driver.access(address, location.get()?.fixed()?)? as u64)
    }
}

/// `CUmemAllocationProp`.
#[derive(Debug, Default)]
#[repr(C)]
struct AllocationProperties {
    allocation_type: u32,
    handle_types: u32,
    location: MemLocation,
    win32_security: u64,
    /// A hint, which is ignored.
    compression: u8,
    rdma: u8,
    usage: u16,
    reserved: [u8; 4],
}

impl AllocationProperties {
    fn location(&self) -> Result<Location> {
        reserved(self.win32_security)?;
        if self.allocation_type != allocation_type::PINNED {
            return Err(Error::InvalidValue);
        }
        if (self.handle_types, self.rdma, self.usage) != (0, 0, 0) {
            return Err(Error::NotSupported(
                "physical memory for other processes, RDMA, sparse arrays or decompression",
            ));
        }
        self.location.fixed()
    }
}
