//! Contexts.

use std::ffi::c_void;

use cutover_core::driver::{ContextHandle, Error, PRIORITIES, Result};

use super::Device;
use crate::args::{In, Out, flags, reserved};

/// What `cuCtxGetApiVersion` reports for every context made since CUDA 3.2.
const API_VERSION: u32 = 3020;

// `CUsharedconfig`.
const FOUR_BYTE_BANK_SIZE: u32 = 1;
const EIGHT_BYTE_BANK_SIZE: u32 = 2;

/// `CUctxCreateParams`.
#[derive(Debug)]
#[repr(C)]
struct CreateParams {
    affinities: *const c_void,
    affinity_count: i32,
    graphics: *const c_void,
}

api! {
    fn cuCtxCreate_v2[3020]: (driver, context: Out<ContextHandle>, bits: u32, device: Device) {
        context.fill(|| driver.create_context(device, flags(bits)?))
    }

    fn cuCtxCreate_v3[11040]: (
        driver, context: Out<ContextHandle>, _affinities: *const c_void, affinity_count: i32, bits: u32, device: Device
    ) {
        refuse_affinity(affinity_count)?;
        context.fill(|| driver.create_context(device, flags(bits)?))
    }

    fn cuCtxCreate_v4[12050]: (
        driver, context: Out<ContextHandle>, params: In<CreateParams>, bits: u32, device: Device
    ) {
        if let Some(params) = params.optional() {
            refuse_affinity(params.affinity_count)?;
            if !params.graphics.is_null() {
                return Err(Error::NotSupported("a context that is shared with graphics"));
            }
        }
        context.fill(|| driver.create_context(device, flags(bits)?))
    }

    fn cuCtxDestroy[2000] | cuCtxDestroy_v2[4000]: (driver, context: ContextHandle) {
        driver.destroy_context(context)
    }

    fn cuCtxAttach[2000]: (driver, context: Out<ContextHandle>, bits: u32) {
        reserved(bits)?;
        context.fill(|| driver.attach_context())
    }

    fn cuCtxDetach[2000]: (driver, context: ContextHandle) {
        driver.detach_context(context)
    }

    fn cuCtxGetCurrent[4000]: (driver, context: Out<ContextHandle>) {
        context.set(driver.current_context())
    }

    fn cuCtxSetCurrent[4000]: (driver, context: ContextHandle) {
        driver.set_current_context(context)
    }

    fn cuCtxPushCurrent[2000] | cuCtxPushCurrent_v2[4000]: (driver, context: ContextHandle) {
        driver.push_context(context)
    }

    fn cuCtxPopCurrent[2000] | cuCtxPopCurrent_v2[4000]: (driver, context: Out<ContextHandle>) {
        context.offer(driver.pop_context()?);
        Ok(())
    }

    fn cuCtxSynchronize[2000]: (driver) {
        driver.synchronize_context(ContextHandle::NULL)
    }

    fn cuCtxSynchronize_v2[13000]: (driver, context: ContextHandle) {
        driver.synchronize_context(context)
    }

    fn cuCtxGetDevice[2000]: (driver, device: Out<Device>) {
        device.fill(|| driver.context_device(ContextHandle::NULL))
    }

    fn cuCtxGetDevice_v2[13000]: (driver, device: Out<Device>, context: ContextHandle) {
        device.fill(|| driver.context_device(context))
    }

    fn cuCtxGetId[12000]: (driver, context: ContextHandle, id: Out<u64>) {
        id.fill(|| driver.context_id(context))
    }

    fn cuCtxGetApiVersion[3020]: (driver, context: ContextHandle, version: Out<u32>) {
        version.fill(|| driver.context_id(context).map(|_| API_VERSION))
    }

    fn cuCtxGetFlags[7000]: (driver, bits: Out<u32>) {
        bits.set(driver.context_flags()?.bits())
    }

    fn cuCtxSetFlags[12010]: (driver, bits: u32) {
        driver.set_context_flags(flags(bits)?)
    }

    fn cuCtxGetLimit[3010]: (driver, value: Out<u64>, limit: u32) {
        value.fill(|| driver.limit(limit))
    }

    fn cuCtxSetLimit[3010]: (driver, limit: u32, value: u64) {
        driver.set_limit(limit, value)
    }

    fn cuCtxGetCacheConfig[3020]: (driver, preference: Out<u32>) {
        preference.fill(|| driver.cache_preference())
    }

    fn cuCtxSetCacheConfig[3020]: (driver, preference: u32) {
        driver.set_cache_preference(preference)
    }

    fn cuCtxGetSharedMemConfig[4020]: (driver, banks: Out<u32>) {
        banks.fill(|| driver.context_id(ContextHandle::NULL).map(|_| FOUR_BYTE_BANK_SIZE))
    }

    fn cuCtxSetSharedMemConfig[4020]: (driver, banks: u32) {
        driver.context_id(ContextHandle::NULL).and_then(|_| check_bank_size(banks))
    }

    fn cuCtxGetStreamPriorityRange[5050]: (driver, least: Out<i32>, greatest: Out<i32>) {
        driver.context_id(ContextHandle::NULL)?;
        least.offer(*PRIORITIES.end());
        greatest.offer(*PRIORITIES.start());
        Ok(())
    }

    // No line of the cache ever persists.
    fn cuCtxResetPersistingL2Cache[11000]: (driver) {
        driver.context_id(ContextHandle::NULL).map(drop)
    }

    // With no profiler attached, there is nothing to switch.
    fn cuProfilerStart[4000] | cuProfilerStop[4000]: (driver) {
        driver.context_id(ContextHandle::NULL).map(drop)
    }

    fn cuDevicePrimaryCtxRetain[7000]: (driver, context: Out<ContextHandle>, device: Device) {
        context.fill(|| driver.retain_primary_context(device))
    }

    fn cuDevicePrimaryCtxRelease[7000] | cuDevicePrimaryCtxRelease_v2[11000]: (driver, device: Device) {
        driver.release_primary_context(device)
    }

    fn cuDevicePrimaryCtxReset[7000] | cuDevicePrimaryCtxReset_v2[11000]: (driver, device: Device) {
        driver.reset_primary_context(device)
    }

    fn cuDevicePrimaryCtxSetFlags[7000] | cuDevicePrimaryCtxSetFlags_v2[11000]: (driver, device: Device, bits: u32) {
        driver.set_primary_context_flags(device, flags(bits)?)
    }

    fn cuDevicePrimaryCtxGetState[7000]: (driver, device: Device, bits: Out<u32>, active: Out<i32>) {
        let (flags, is_active) = driver.primary_context_state(device)?;
        active.require()?;
        bits.set(flags.bits())?;
        active.set(is_active.into())
    }
}

/// Checks a request for a size of shared memory banks. As on compute capability 8.6, the size is fixed.
pub(super) fn check_bank_size(banks: u32) -> Result<()> {
    if banks <= EIGHT_BYTE_BANK_SIZE { Ok(()) } else { Err(Error::InvalidValue) }
}

fn refuse_affinity(count: i32) -> Result<()> {
    match count {
        ..0 => Err(Error::InvalidValue),
        0 => Ok(()),
        _ => Err(Error::NotSupported("execution affinity")),
    }
}
