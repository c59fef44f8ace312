//! Allocation, registration, and questions about pointers.

use std::ffi::c_void;
use std::ops::Range;

use cutover_core::backend::Access;
use cutover_core::driver::{
    ContextHandle, Driver, Error, HostFlags, Location, PointerInfo, Region, RegisterFlags, Result,
};

use super::location::NO_DEVICE;
use crate::args::{In, Out, array, flags, reserved};
use crate::pages;

api! {
    fn cuMemGetInfo_v2[3020]: (driver, free: Out<u64>, total: Out<u64>) {
        let (free_bytes, total_bytes) = driver.memory_info()?;
        free.offer(free_bytes);
        total.offer(total_bytes);
        Ok(())
    }

    fn cuMemAlloc_v2[3020]: (driver, address: Out<u64>, bytes: u64) {
        address.fill(|| driver.allocate(bytes))
    }

    fn cuMemAllocPitch_v2[3020]: (
        driver, address: Out<u64>, pitch: Out<u64>, width: u64, height: u64, element_bytes: u32
    ) {
        address.require().and(pitch.require())?;
        let (start, row_bytes) = driver.allocate_pitched(width, height, element_bytes)?;
        address.set(start).and(pitch.set(row_bytes))
    }

    fn cuMemFree_v2[3020]: (driver, address: u64) {
        driver.free(address)
    }

    fn cuMemAllocHost_v2[3020]: (driver, address: Out<u64>, bytes: u64) {
        address.fill(|| driver.allocate_host(bytes, HostFlags::empty()))
    }

    fn cuMemHostAlloc[2020]: (driver, address: Out<u64>, bytes: u64, bits: u32) {
        address.fill(|| driver.allocate_host(bytes, flags(bits)?))
    }

    fn cuMemFreeHost[2000]: (driver, address: u64) {
        driver.free_host(address)
    }

    fn cuMemHostGetDevicePointer_v2[3020]: (driver, device_address: Out<u64>, address: u64, bits: u32) {
        reserved(bits)?;
        driver.pointer_info(address).filter(|info| info.region.is_shared()).ok_or(Error::InvalidValue)?;
        device_address.set(address)
    }

    fn cuMemHostRegister[4000] | cuMemHostRegister_v2[6050]: (driver, address: u64, bytes: u64, bits: u32) {
        let flags: RegisterFlags = flags(bits)?;
        pages::check(address, bytes, flags.access())?;
        driver.register(address, bytes, flags)
    }

    fn cuMemHostUnregister[4000]: (driver, address: u64) {
        driver.unregister(address)
    }

    fn cuMemHostGetFlags[2030]: (driver, bits: Out<u32>, address: u64) {
        bits.set(host_flags(&driver, address)?.bits())
    }

    fn cuMemGetAddressRange_v2[3020]: (driver, start: Out<u64>, bytes: Out<u64>, address: u64) {
        let info = driver.pointer_info(address).ok_or(Error::NotFound)?;
        start.offer(info.start);
        bytes.offer(info.bytes);
        Ok(())
    }

    fn cuPointerGetAttribute[4000]: (driver, value: *mut c_void, attribute: u32, address: u64) {
        let pointer = Pointer::find(&driver, address);
        if value.is_null() || !pointer.has(attribute) {
            return Err(Error::InvalidValue);
        }
        // SAFETY: the caller has room for the attribute's type.
        unsafe { pointer.attribute(attribute, &driver)?.write(value) };
        Ok(())
    }

    fn cuPointerSetAttribute[6000]: (driver, value: In<u32>, attribute: u32, address: u64) {
        if attribute != SYNC_MEMOPS {
            return Err(Error::InvalidValue);
        }
        driver.set_sync_memops(address, *value.get()? != 0)
    }

    // Unlike the single query, this gives defaults for an address that it does not know.
    fn cuPointerGetAttributes[7000]: (
        driver, count: u32, attributes: *const u32, values: *const *mut c_void, address: u64
    ) {
        // SAFETY: both of the caller's arrays have `count` items.
        let (attributes, values) = unsafe { (array(attributes, count as usize)?, array(values, count as usize)?) };
        if values.iter().any(|value| value.is_null()) {
            return Err(Error::InvalidValue);
        }
        let pointer = Pointer::find(&driver, address);
        let answers: Vec<_> =
            attributes.iter().map(|&attribute| pointer.attribute(attribute, &driver)).collect::<Result<_>>()?;
        for (answer, &value) in answers.into_iter().zip(values) {
            // SAFETY: the caller has room for each attribute's type.
            unsafe { answer.write(value) };
        }
        Ok(())
    }
}

fn host_flags(driver: &Driver, address: u64) -> Result<HostFlags> {
    match driver.pointer_info(address) {
        Some(PointerInfo { region: Region::Host(flags), .. }) => Ok(flags),
        _ => Err(Error::InvalidValue),
    }
}

// `CUpointer_attribute`.
const CONTEXT: u32 = 1;
const MEMORY_TYPE: u32 = 2;
const DEVICE_POINTER: u32 = 3;
const HOST_POINTER: u32 = 4;
const P2P_TOKENS: u32 = 5;
const SYNC_MEMOPS: u32 = 6;
const BUFFER_ID: u32 = 7;
const IS_MANAGED: u32 = 8;
const DEVICE_ORDINAL: u32 = 9;
const IS_LEGACY_CUDA_IPC_CAPABLE: u32 = 10;
const RANGE_START_ADDR: u32 = 11;
const RANGE_SIZE: u32 = 12;
const MAPPED: u32 = 13;
const ALLOWED_HANDLE_TYPES: u32 = 14;
const IS_GPU_DIRECT_RDMA_CAPABLE: u32 = 15;
const ACCESS_FLAGS: u32 = 16;
const MEMPOOL_HANDLE: u32 = 17;
const MAPPING_SIZE: u32 = 18;
const MAPPING_BASE_ADDR: u32 = 19;
const MEMORY_BLOCK_ID: u32 = 20;
const IS_HW_DECOMPRESS_CAPABLE: u32 = 21;

/// `CUmemorytype`.
pub(super) mod memory_type {
    pub const HOST: u32 = 1;
    pub const DEVICE: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const UNIFIED: u32 = 4;
}

/// An attribute's value, in the size that its caller expects.
pub(super) enum Answer {
    Int(i32),
    Word(u64),
}

impl Answer {
    /// # Safety
    /// `to` is writable for the size of the variant.
    pub unsafe fn write(self, to: *mut c_void) {
        // SAFETY: the caller vouches for `to`.
        unsafe {
            match self {
                Self::Int(value) => to.cast::<i32>().write_unaligned(value),
                Self::Word(value) => to.cast::<u64>().write_unaligned(value),
            }
        }
    }
}

/// What the driver knows about an address.
struct Pointer {
    address: u64,
    info: Option<PointerInfo>,
    /// Its reservation, whether anything is mapped there or not, or else its allocation.
    range: Option<Range<u64>>,
}

impl Pointer {
    fn find(driver: &Driver, address: u64) -> Self {
        let info = driver.pointer_info(address);
        let range = driver.reservation(address).or(info.map(|info| info.start..info.start + info.bytes));
        Self { address, info, range }
    }

    /// Whether an attribute has a value other than its default.
    fn has(&self, attribute: u32) -> bool {
        match attribute {
            RANGE_START_ADDR | RANGE_SIZE | MAPPED => self.range.is_some(),
            HOST_POINTER => self.info.is_some_and(|info| info.region.is_shared()),
            _ => self.info.is_some(),
        }
    }

    fn attribute(&self, attribute: u32, driver: &Driver) -> Result<Answer> {
        let word = |value: fn(PointerInfo) -> u64| Answer::Word(self.info.map_or(0, value));
        let flag = |value: fn(PointerInfo) -> bool| Answer::Int(self.info.is_some_and(value).into());
        let type_of = |info: PointerInfo| if info.region.is_host() { memory_type::HOST } else { memory_type::DEVICE };
        let range = self.range.clone().unwrap_or_default();
        Ok(match attribute {
            CONTEXT => word(|info| info.context.0),
            MEMORY_TYPE => Answer::Int(self.info.map_or(0, type_of).cast_signed()),
            DEVICE_POINTER | HOST_POINTER => Answer::Word(if self.has(attribute) { self.address } else { 0 }),
            P2P_TOKENS => return Err(Error::NotSupported("a pointer's tokens for kernel drivers")),
            SYNC_MEMOPS => flag(|info| info.sync_memops),
            BUFFER_ID => word(|info| info.id),
            IS_MANAGED => flag(|info| info.region.is_managed()),
            DEVICE_ORDINAL => Answer::Int(self.info.map_or(NO_DEVICE, |info| info.device)),
            RANGE_START_ADDR => Answer::Word(range.start),
            RANGE_SIZE => Answer::Word(range.end - range.start),
            MAPPED => flag(|_| true),
            ACCESS_FLAGS => Answer::Int(self.access(driver)? as i32),
            MEMPOOL_HANDLE => word(|info| info.pool.0),
            MAPPING_BASE_ADDR => word(|info| info.start),
            MAPPING_SIZE => word(|info| info.bytes),
            MEMORY_BLOCK_ID => {
                word(|info| if let Region::Mapped(physical) = info.region { physical.0 } else { info.id })
            }
            IS_LEGACY_CUDA_IPC_CAPABLE | IS_GPU_DIRECT_RDMA_CAPABLE | IS_HW_DECOMPRESS_CAPABLE => Answer::Int(0),
            ALLOWED_HANDLE_TYPES => Answer::Int(0),
            _ => return Err(Error::InvalidValue),
        })
    }

    /// What the current context's device may do here.
    fn access(&self, driver: &Driver) -> Result<Access> {
        match self.info {
            Some(PointerInfo { region: Region::Mapped(_), .. }) => {
                driver.access(self.address, Location::Device(driver.context_device(ContextHandle::NULL)?))
            }
            info => Ok(info.map_or(Access::None, |info| info.access)),
        }
    }
}
