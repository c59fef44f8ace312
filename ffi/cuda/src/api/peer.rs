//! Peer access, and the links that a device has.

use cutover_core::driver::ContextHandle;

use super::Device;
use crate::args::{Out, array, reserved, write_array};

api! {
    fn cuDeviceCanAccessPeer[4000]: (driver, can_access: Out<i32>, device: Device, peer: Device) {
        can_access.set(driver.can_access_peer(device, peer)?.into())
    }

    fn cuDeviceGetP2PAttribute[8000]: (driver, value: Out<i32>, attribute: u32, device: Device, peer: Device) {
        value.fill(|| driver.peer_attribute(attribute, device, peer))
    }

    fn cuDeviceGetP2PAtomicCapabilities[13000]: (
        driver, capabilities: *mut u32, operations: *const u32, count: u32, device: Device, peer: Device
    ) {
        // SAFETY: both of the caller's arrays have `count` items.
        unsafe { write_array(capabilities, &driver.peer_atomic_capabilities(array(operations, count as usize)?, device, peer)?) }
    }

    fn cuDeviceGetHostAtomicCapabilities[13000]: (
        driver, capabilities: *mut u32, operations: *const u32, count: u32, device: Device
    ) {
        // SAFETY: both of the caller's arrays have `count` items.
        unsafe { write_array(capabilities, &driver.host_atomic_capabilities(array(operations, count as usize)?, device)?) }
    }

    fn cuCtxEnablePeerAccess[4000]: (driver, peer: ContextHandle, bits: u32) {
        reserved(bits)?;
        driver.enable_peer_access(peer)
    }

    fn cuCtxDisablePeerAccess[4000]: (driver, peer: ContextHandle) {
        driver.disable_peer_access(peer)
    }
}
