//! The structures that name a place for memory, which several families of functions share.

use cutover_core::backend::Access;
use cutover_core::driver::{Error, Location, Result};

use super::Device;

/// `CU_DEVICE_CPU`.
const CPU: Device = -1;
/// `CU_DEVICE_INVALID`.
pub const NO_DEVICE: Device = -2;

// `CUmemLocationType`.
const NONE: u32 = 0;
const DEVICE: u32 = 1;
const HOST: u32 = 2;
const HOST_NUMA: u32 = 3;
const HOST_NUMA_CURRENT: u32 = 4;

/// `CUmemAllocationType`.
pub mod allocation_type {
    pub const PINNED: u32 = 1;
    pub const MANAGED: u32 = 2;
}

/// `CUmemLocation`.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct MemLocation {
    pub kind: u32,
    pub id: i32,
}

impl MemLocation {
    /// The location that the older functions name by a device.
    pub fn of_device(device: Device) -> Self {
        Self { kind: if device == CPU { HOST } else { DEVICE }, id: device }
    }

    /// The device that the older attributes give for it.
    pub fn device(self) -> Device {
        match self.kind {
            NONE => NO_DEVICE,
            DEVICE => self.id,
            _ => CPU,
        }
    }

    /// A fixed place, if it names any.
    pub fn optional(self) -> Result<Option<Location>> {
        match self.kind {
            NONE => Ok(None),
            DEVICE => Ok(Some(Location::Device(self.id))),
            HOST => Ok(Some(Location::Host)),
            HOST_NUMA => Ok(Some(Location::HostNode(self.id))),
            _ => Err(Error::InvalidValue),
        }
    }

    /// A fixed place.
    pub fn fixed(self) -> Result<Location> {
        self.optional()?.ok_or(Error::InvalidValue)
    }

    /// A fixed place, or the calling thread's NUMA node.
    pub fn any(self) -> Result<Location> {
        if self.kind == HOST_NUMA_CURRENT { Ok(Location::HostNode(0)) } else { self.fixed() }
    }
}

impl From<Option<Location>> for MemLocation {
    fn from(location: Option<Location>) -> Self {
        let (kind, id) = match location {
            None => (NONE, NO_DEVICE),
            Some(Location::Device(ordinal)) => (DEVICE, ordinal),
            Some(Location::Host) => (HOST, CPU),
            Some(Location::HostNode(node)) => (HOST_NUMA, node),
        };
        Self { kind, id }
    }
}

/// `CUmemAccessDesc`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct AccessDescriptor {
    location: MemLocation,
    access: u32,
}

/// What each location may do, according to a caller.
pub fn grants(descriptors: &[AccessDescriptor]) -> Result<Vec<(Location, Access)>> {
    let grant = |descriptor: &AccessDescriptor| {
        let all = [Access::None, Access::Read, Access::ReadWrite];
        let access = all.into_iter().find(|&access| access as u32 == descriptor.access).ok_or(Error::InvalidValue)?;
        Ok((descriptor.location.fixed()?, access))
    };
    descriptors.iter().map(grant).collect()
}
