//! Devices and their identity.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering};

use super::{Config, Driver, Error, PCI_BUS, PCI_DEVICE, PCI_DOMAIN, PhysicalDevice, Result};
use crate::backend::{Backend, Properties};
use crate::host::Host;
use crate::ir;
use crate::sync::AtomicU64;
use crate::vfs::Amount;

pub(super) struct Device {
    pub index: usize,
    pub backend: Arc<dyn Backend>,
    pub host: Arc<dyn Host>,
    pub properties: Properties,
    /// What its kernels are compiled with.
    pub options: ir::Options,
    pub allocated_bytes: AtomicU64,
    /// The most that the user lets be allocated, which may be an [`Amount`]'s word.
    pub memory_limit: AtomicU64,
    /// Whether launches are timed by markers.
    pub times_launches: AtomicBool,
    pub pci_bus: u32,
    pub uuid: [u8; 16],
    /// The ordinals of the devices that have its backend, its own included.
    reachable: Vec<i32>,
    /// Those of the devices of its backend's family, if it has one.
    relatives: Vec<i32>,
}

impl Device {
    pub fn new(index: usize, visible: &[PhysicalDevice], host: &Arc<dyn Host>, config: &Config) -> Self {
        let physical = &visible[index];
        let siblings = (0..).zip(visible).filter(|(_, other)| Arc::ptr_eq(&other.backend, &physical.backend));
        let family = physical.properties.family;
        let relatives = (0..).zip(visible).filter(|(_, other)| family.is_some() && other.properties.family == family);
        Self {
            index,
            backend: physical.backend.clone(),
            properties: physical.properties.clone(),
            options: ir::Options {
                max_local_bytes: config.kernel_limits.max_local_bytes.min(physical.properties.limits.local_bytes),
                procedures: physical.properties.procedures,
                native: physical.properties.native,
                tile_products: physical.properties.tile_products,
                checked: physical.backend.checker().is_some(),
                ..config.kernel_limits.clone()
            },
            pci_bus: physical.pci_bus(),
            uuid: physical.uuid(),
            reachable: siblings.map(|(ordinal, _)| ordinal).collect(),
            relatives: relatives.map(|(ordinal, _)| ordinal).collect(),
            host: host.clone(),
            allocated_bytes: AtomicU64::new(0),
            memory_limit: AtomicU64::new(Amount::AUTO),
            times_launches: AtomicBool::new(false),
        }
    }

    /// How much may be allocated in all.
    pub fn usable_bytes(&self) -> u64 {
        self.properties.memory_bytes.min(self.memory_limit.load(Ordering::Relaxed))
    }

    /// Whether its streams can use the memory and the events of a device.
    pub fn can_reach(&self, ordinal: i32) -> bool {
        self.reachable.contains(&ordinal)
    }

    /// Whether its streams can copy a device's allocations, even if its kernels cannot use them.
    pub fn is_related_to(&self, ordinal: i32) -> bool {
        self.relatives.contains(&ordinal)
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
        Ok(self.device(ordinal)?.uuid)
    }

    /// The device at `domain:bus:device.function`, of which the first or the last part may be missing.
    pub fn device_at(&self, pci_id: &str) -> Result<i32> {
        let hex = |part| i32::from_str_radix(part, 16).map_err(|_| Error::InvalidValue);
        let (slot, function) = pci_id.split_once('.').map_or((pci_id, None), |(slot, function)| (slot, Some(function)));
        let wanted = match slot.split(':').map(hex).collect::<Result<Vec<_>>>()?[..] {
            [domain, bus, device] => [domain, bus, device].map(Ok),
            [bus, device] if function.is_some() => [0, bus, device].map(Ok),
            _ => return Err(Error::InvalidValue),
        };
        let function = function.map_or(Ok(0), hex)?;
        let slot_of = |ordinal| [PCI_DOMAIN, PCI_BUS, PCI_DEVICE].map(|part| self.device_attribute(ordinal, part));
        (0..self.device_count())
            .find(|&ordinal| function == 0 && slot_of(ordinal) == wanted)
            .ok_or(Error::InvalidDevice)
    }

    pub(super) fn device(&self, ordinal: i32) -> Result<&Arc<Device>> {
        usize::try_from(ordinal).ok().and_then(|index| self.devices.get(index)).ok_or(Error::InvalidDevice)
    }
}
