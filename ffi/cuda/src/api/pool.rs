//! The stream-ordered allocator and its pools.

use std::ffi::c_void;

use cutover_core::driver::{Error, Location, PoolHandle, PoolInfo, PoolKind, PoolSetting, Result, Reuse};

use super::location::{AccessDescriptor, MemLocation, allocation_type, grants};
use super::memory::Answer;
use super::{Device, Stream};
use crate::args::{In, Out, array, reserved};

api! {
    fn cuMemAllocAsync[11020] | cuMemAllocAsync_ptsz[11020]: (driver, address: Out<u64>, bytes: u64, stream: Stream) {
        address.fill(|| driver.allocate_async(bytes, None, driver.stream(stream)))
    }

    fn cuMemAllocFromPoolAsync[11020] | cuMemAllocFromPoolAsync_ptsz[11020]: (
        driver, address: Out<u64>, bytes: u64, pool: PoolHandle, stream: Stream
    ) {
        address.fill(|| driver.allocate_async(bytes, Some(pool), driver.stream(stream)))
    }

    fn cuMemFreeAsync[11020] | cuMemFreeAsync_ptsz[11020]: (driver, address: u64, stream: Stream) {
        driver.free_async(address, driver.stream(stream))
    }

    fn cuMemPoolCreate[11020]: (driver, pool: Out<PoolHandle>, properties: In<PoolProperties>) {
        let properties = properties.get()?;
        pool.fill(|| driver.create_pool(properties.kind()?, properties.max_bytes).map_err(device_as_value))
    }

    fn cuMemPoolDestroy[11020]: (driver, pool: PoolHandle) {
        driver.destroy_pool(pool)
    }

    fn cuMemPoolTrimTo[11020]: (driver, pool: PoolHandle, keep: u64) {
        driver.trim_pool(pool, keep)
    }

    fn cuMemPoolGetAttribute[11020]: (driver, pool: PoolHandle, attribute: u32, value: *mut c_void) {
        let answer = pool_attribute(driver.pool_info(pool)?, attribute)?;
        if value.is_null() {
            return Err(Error::InvalidValue);
        }
        // SAFETY: the caller has room for the attribute's type.
        unsafe { answer.write(value) };
        Ok(())
    }

    fn cuMemPoolSetAttribute[11020]: (driver, pool: PoolHandle, attribute: u32, value: *const c_void) {
        // SAFETY: the caller passes null or a value of the attribute's type.
        driver.configure_pool(pool, unsafe { setting(attribute, value) }?)
    }

    fn cuMemPoolGetAccess[11020]: (driver, access: Out<u32>, pool: PoolHandle, location: In<MemLocation>) {
        access.set(driver.pool_access(pool, location.get()?.fixed()?).map_err(device_as_value)? as u32)
    }

    fn cuMemPoolSetAccess[11020]: (driver, pool: PoolHandle, descriptors: *const AccessDescriptor, count: usize) {
        // SAFETY: the caller's array has `count` items.
        driver.set_pool_access(pool, &grants(unsafe { array(descriptors, count) }?)?).map_err(device_as_value)
    }

    fn cuDeviceGetDefaultMemPool[11020]: (driver, pool: Out<PoolHandle>, device: Device) {
        pool.fill(|| driver.default_pool(on_device(device)))
    }

    fn cuDeviceGetMemPool[11020]: (driver, pool: Out<PoolHandle>, device: Device) {
        pool.fill(|| driver.current_pool(on_device(device)).map_err(device_as_value))
    }

    fn cuDeviceSetMemPool[11020]: (driver, device: Device, pool: PoolHandle) {
        driver.set_current_pool(on_device(device), pool)
    }

    fn cuMemGetDefaultMemPool[13000]: (driver, pool: Out<PoolHandle>, location: In<MemLocation>, kind: u32) {
        pool.fill(|| driver.default_pool(pool_kind(*location.get()?, kind)?))
    }

    fn cuMemGetMemPool[13000]: (driver, pool: Out<PoolHandle>, location: In<MemLocation>, kind: u32) {
        pool.fill(|| driver.current_pool(pool_kind(*location.get()?, kind)?).map_err(device_as_value))
    }

    fn cuMemSetMemPool[13000]: (driver, location: In<MemLocation>, kind: u32, pool: PoolHandle) {
        driver.set_current_pool(pool_kind(*location.get()?, kind)?, pool)
    }
}

/// Most of these functions have no code for a bad device but that for any bad argument.
pub(super) fn device_as_value(error: Error) -> Error {
    if error == Error::InvalidDevice { Error::InvalidValue } else { error }
}

fn on_device(device: Device) -> PoolKind {
    PoolKind::Pinned(Location::Device(device))
}

fn pool_kind(location: MemLocation, kind: u32) -> Result<PoolKind> {
    match kind {
        allocation_type::PINNED => Ok(PoolKind::Pinned(location.fixed()?)),
        allocation_type::MANAGED => Ok(PoolKind::Managed(location.optional()?)),
        _ => Err(Error::InvalidValue),
    }
}

/// `CUmemPoolProps`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct PoolProperties {
    allocation_type: u32,
    handle_types: u32,
    location: MemLocation,
    win32_security: u64,
    max_bytes: u64,
    usage: u16,
    reserved: [u8; 54],
}

impl From<PoolKind> for PoolProperties {
    fn from(kind: PoolKind) -> Self {
        let is_managed = matches!(kind, PoolKind::Managed(_));
        Self {
            allocation_type: if is_managed { allocation_type::MANAGED } else { allocation_type::PINNED },
            handle_types: 0,
            location: kind.location().into(),
            win32_security: 0,
            max_bytes: 0,
            usage: 0,
            reserved: [0; 54],
        }
    }
}

impl PoolProperties {
    pub fn kind(&self) -> Result<PoolKind> {
        reserved(self.win32_security)?;
        self.reserved.into_iter().try_for_each(reserved)?;
        match pool_kind(self.location, self.allocation_type)? {
            kind if self.handle_types == 0 && self.usage == 0 => Ok(kind),
            PoolKind::Managed(_) | PoolKind::Pinned(Location::Host) => Err(Error::InvalidValue),
            PoolKind::Pinned(_) => Err(Error::NotSupported("a pool for other processes or for decompression")),
        }
    }
}

// `CUmemPool_attribute`.
const REUSE_FOLLOW_EVENT_DEPENDENCIES: u32 = 1;
const REUSE_ALLOW_OPPORTUNISTIC: u32 = 2;
const REUSE_ALLOW_INTERNAL_DEPENDENCIES: u32 = 3;
const RELEASE_THRESHOLD: u32 = 4;
const RESERVED_MEM_CURRENT: u32 = 5;
const RESERVED_MEM_HIGH: u32 = 6;
const USED_MEM_CURRENT: u32 = 7;
const USED_MEM_HIGH: u32 = 8;
const ALLOCATION_TYPE: u32 = 9;
const EXPORT_HANDLE_TYPES: u32 = 10;
const LOCATION_ID: u32 = 11;
const LOCATION_TYPE: u32 = 12;
const MAX_POOL_SIZE: u32 = 13;
const HW_DECOMPRESS_ENABLED: u32 = 14;

fn policy(attribute: u32) -> Result<Reuse> {
    match attribute {
        REUSE_FOLLOW_EVENT_DEPENDENCIES => Ok(Reuse::FOLLOW_EVENTS),
        REUSE_ALLOW_OPPORTUNISTIC => Ok(Reuse::OPPORTUNISTIC),
        REUSE_ALLOW_INTERNAL_DEPENDENCIES => Ok(Reuse::INTERNAL_DEPENDENCIES),
        _ => Err(Error::InvalidValue),
    }
}

fn pool_attribute(info: PoolInfo, attribute: u32) -> Result<Answer> {
    let location = MemLocation::from(info.kind.location());
    Ok(match attribute {
        RELEASE_THRESHOLD => Answer::Word(info.release_threshold),
        RESERVED_MEM_CURRENT => Answer::Word(info.reserved),
        RESERVED_MEM_HIGH => Answer::Word(info.reserved_high),
        USED_MEM_CURRENT => Answer::Word(info.used),
        USED_MEM_HIGH => Answer::Word(info.used_high),
        MAX_POOL_SIZE => Answer::Word(info.max_bytes),
        ALLOCATION_TYPE => Answer::Int(match info.kind {
            PoolKind::Pinned(_) => allocation_type::PINNED.cast_signed(),
            PoolKind::Managed(_) => allocation_type::MANAGED.cast_signed(),
        }),
        LOCATION_ID => Answer::Int(location.id),
        LOCATION_TYPE => Answer::Int(location.kind.cast_signed()),
        EXPORT_HANDLE_TYPES | HW_DECOMPRESS_ENABLED => Answer::Int(0),
        _ => Answer::Int(info.reuse.contains(policy(attribute)?).into()),
    })
}

/// # Safety
/// `value` is null, or points to the attribute's type.
unsafe fn setting(attribute: u32, value: *const c_void) -> Result<PoolSetting> {
    if value.is_null() {
        return Err(Error::InvalidValue);
    }
    // SAFETY: each arm below reads its own attribute's type.
    let (word, int) = unsafe { (|| value.cast::<u64>().read_unaligned(), || value.cast::<i32>().read_unaligned()) };
    match attribute {
        RELEASE_THRESHOLD => Ok(PoolSetting::ReleaseThreshold(word())),
        RESERVED_MEM_HIGH => reserved(word()).map(|()| PoolSetting::ResetReservedHigh),
        USED_MEM_HIGH => reserved(word()).map(|()| PoolSetting::ResetUsedHigh),
        _ => Ok(PoolSetting::Reuse(policy(attribute)?, int() != 0)),
    }
}
