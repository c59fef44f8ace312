//! What is known of a device, and the forms in which NVML and `nvidia-smi` both write it.

use std::fs;

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A device as the driver describes it. `nvidia-smi` hands NVML these very bytes.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Gpu {
    /// Padded with NULs.
    pub name: [u8; 96],
    /// As text, padded too.
    pub uuid: [u8; 48],
    /// As `cuDeviceTotalMem` gives it.
    pub memory_bytes: u64,
    /// Its place among all devices, including those hidden from CUDA.
    pub index: u32,
    /// Domain, bus and device.
    pub pci: [u32; 3],
    /// 86 for 8.6.
    pub compute_capability: u32,
    /// 13050 for 13.5.
    pub cuda_version: u32,
}

/// `nvmlMemory_t`, in bytes.
#[repr(C)]
pub struct Memory {
    /// The sum of the other two.
    pub total: u64,
    /// What could be allocated without swapping.
    pub free: u64,
    /// By any process, for any purpose.
    pub used: u64,
}

/// `text` as a C array.
pub fn padded<const LEN: usize>(text: &str) -> [u8; LEN] {
    std::array::from_fn(|at| text.as_bytes().get(at).copied().unwrap_or(0))
}

fn unpadded(text: &[u8]) -> String {
    String::from_utf8_lossy(text).trim_end_matches('\0').into()
}

impl Gpu {
    /// The name, without its padding.
    pub fn name(&self) -> String {
        unpadded(&self.name)
    }

    /// The UUID, in the form that `CUDA_VISIBLE_DEVICES` takes.
    pub fn uuid(&self) -> String {
        unpadded(&self.uuid)
    }

    /// The PCI place, with a domain of eight digits.
    pub fn bus_id(&self) -> String {
        let [domain, bus, device] = self.pci;
        format!("{domain:08X}:{bus:02X}:{device:02X}.0")
    }

    /// Whether `id` is this device's place, with a domain of any width or none.
    pub fn has_bus_id(&self, id: &str) -> bool {
        let parts = id.strip_suffix(".0").unwrap_or(id).split(':');
        let parts: Option<Vec<_>> = parts.map(|part| u32::from_str_radix(part, 16).ok()).collect();
        parts.is_some_and(|parts| parts == self.pci || parts == self.pci[1..])
    }

    /// Scripts compare this with the least that their CUDA needs, so it lies late in that release of NVIDIA's.
    pub fn driver_version(&self) -> &'static str {
        match self.cuda_version / 1000 {
            ..=11 => "450.255",
            12 => "525.255",
            _ => "580.255",
        }
    }

    /// The device's memory is a share of the machine's, so the same share of what Linux can spare is free.
    pub fn memory(&self) -> Option<Memory> {
        let report = fs::read_to_string("/proc/meminfo").ok()?;
        let kib = |label| {
            let number = report.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix("kB"))?;
            number.trim().parse::<u128>().ok()
        };
        let (total, available) = (kib("MemTotal:")?, kib("MemAvailable:")?);
        let free = (u128::from(self.memory_bytes) * available.min(total)).checked_div(total)? as u64;
        Some(Memory { total: self.memory_bytes, free, used: self.memory_bytes - free })
    }
}
