//! The machine's devices, before `CUDA_VISIBLE_DEVICES` has chosen and ordered them.

use alloc::format;
use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;

use super::{Error, Result};
use crate::backend::{Backend, Limits, Properties};

/// The UUID of device 0. The others differ from it in the first group, by which users abbreviate.
const FIRST_UUID: u128 = u128::from_be_bytes(*b"Cutover GPU \0\0\0\0");

/// A device, with the identity that it has in every process.
#[derive(Clone)]
pub struct PhysicalDevice {
    /// Its place among the machine's devices.
    pub number: u8,
    /// Its name, size and abilities.
    pub properties: Properties,
    pub(super) backend: Arc<dyn Backend>,
}

impl PhysicalDevice {
    /// Makes one device for each of `backends`. Those that have the same backend are peers, and
    /// each has an equal share of its memory.
    pub fn all(backends: &[Arc<dyn Backend>]) -> Vec<Self> {
        let device = |(number, backend): (u8, &Arc<dyn Backend>)| {
            let mut properties = backend.properties();
            properties.limits = properties.limits.min(Limits::default());
            properties.memory_bytes /= backends.iter().filter(|other| Arc::ptr_eq(other, backend)).count() as u64;
            Self { number, properties, backend: backend.clone() }
        };
        (0..u8::MAX).zip(backends).map(device).collect()
    }

    /// The devices that a value of `CUDA_VISIBLE_DEVICES` names, in its order. An entry is a number
    /// or the start of one device's [`Self::uuid_text`], and any other entry ends the list.
    pub fn visible(all: &[Self], list: &str) -> Result<Vec<Self>> {
        let mut chosen = Vec::<Self>::new();
        for device in list.split(',').map_while(|entry| Self::named(all, entry.trim())) {
            if chosen.iter().any(|earlier| earlier.number == device.number) {
                return Err(Error::InvalidDevice);
            }
            chosen.push(device.clone());
        }
        if chosen.is_empty() { Err(Error::NoDevice) } else { Ok(chosen) }
    }

    fn named<'a>(all: &'a [Self], entry: &str) -> Option<&'a Self> {
        let Some(digits) = entry.strip_prefix("GPU-") else { return all.get(entry.parse::<usize>().ok()?) };
        let start = format!("GPU-{}", digits.to_ascii_lowercase());
        let mut matches = all.iter().filter(|device| device.uuid_text().starts_with(&start));
        matches.next().filter(|_| !digits.is_empty() && matches.next().is_none())
    }

    /// Its UUID.
    pub fn uuid(&self) -> [u8; 16] {
        (FIRST_UUID ^ u128::from(self.number) << 96).to_be_bytes()
    }

    /// Its UUID as `nvidia-smi -L` prints it.
    pub fn uuid_text(&self) -> String {
        uuid_text(self.uuid())
    }

    /// Its PCI bus, on which it is device 0 of domain 0.
    pub fn pci_bus(&self) -> u32 {
        u32::from(self.number) + 1
    }
}

pub(super) fn uuid_text(uuid: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(uuid));
    format!("GPU-{}-{}-{}-{}-{}", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..])
}
