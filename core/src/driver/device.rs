//! Devices and their identity.

use alloc::sync::Arc;
use core::sync::atomic::AtomicU64;

use super::{Driver, Error, Result};
use crate::backend::{Backend, Properties};
use crate::host::Host;

pub(super) struct Device {
    pub index: usize,
    pub backend: Arc<dyn Backend>,
    pub host: Arc<dyn Host>,
    pub properties: Properties,
    pub allocated_bytes: AtomicU64,
}

impl Device {
    pub fn new(index: usize, backend: Arc<dyn Backend>, host: &Arc<dyn Host>) -> Self {
        Self {
            index,
            properties: backend.properties(),
            backend,
            host: host.clone(),
            allocated_bytes: AtomicU64::new(0),
        }
    }

    /// The `CUdevice`.
    pub fn ordinal(&self) -> i32 {
        self.index as i32
    }
}

impl Driver {
    /// How many devices there are. Their ordinals start at 0.
    pub fn device_count(&self) -> i32 {
        self.devices.len() as i32
    }

    /// A device's name, size and abilities.
    pub fn device_properties(&self, ordinal: i32) -> Result<&Properties> {
        Ok(&self.device(ordinal)?.properties)
    }

    /// A device's UUID, which is the same in every process.
    pub fn device_uuid(&self, ordinal: i32) -> Result<[u8; 16]> {
        let mut uuid = *b"Cutover GPU \0\0\0\0";
        uuid[12..].copy_from_slice(&self.device(ordinal)?.ordinal().to_be_bytes());
        Ok(uuid)
    }

    pub(super) fn device(&self, ordinal: i32) -> Result<&Arc<Device>> {
        usize::try_from(ordinal).ok().and_then(|index| self.devices.get(index)).ok_or(Error::InvalidDevice)
    }
}
