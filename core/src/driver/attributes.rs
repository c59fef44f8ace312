//! Device attributes: the limits of a compute capability 8.6 product or the device's lower ones, and only the features that work.

use super::device_attribute::{DeviceAttribute, LAST_DEVICE_ATTRIBUTE};
use super::error::require;
use super::{Driver, Result, memory, texture};
use crate::backend::Limits;
use crate::ptx::Entry;

pub(super) const WARP_SIZE: u32 = 32;
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub(crate) const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
pub(super) const MAX_PITCH: u32 = i32::MAX as u32;
pub(super) const PITCH_ALIGNMENT: u32 = 512;

const PORTABLE_SHARED_BYTES: u32 = 48 << 10;
pub(super) const RESERVED_BLOCK_SHARED_BYTES: u32 = 1 << 10;

pub(super) const PROCESSOR_THREADS: u32 = 1536;
pub(super) const PROCESSOR_BLOCKS: u32 = 16;

/// The attribute for the bus of a device's slot.
pub const PCI_BUS: u32 = DeviceAttribute::PciBusId as u32;
/// The attribute for its number on the bus.
pub const PCI_DEVICE: u32 = DeviceAttribute::PciDeviceId as u32;
/// The attribute for the domain of the bus.
pub const PCI_DOMAIN: u32 = DeviceAttribute::PciDomainId as u32;

impl Limits {
    /// The most threads along each axis of a block.
    pub(super) fn block(self) -> [u32; 3] {
        MAX_BLOCK.map(|size| size.min(self.block_threads))
    }

    /// Whether a block can have that shape.
    pub(crate) fn allow_block(self, block: [u32; 3]) -> bool {
        is_within(block, self.block()) && block.iter().product::<u32>() <= self.block_threads
    }

    /// Whether any block meets both these limits and a kernel's `.reqntid` and `.maxntid`.
    #[doc(hidden)]
    pub fn allow_some_block(self, kernel: &Entry) -> bool {
        let least = kernel.required_block.unwrap_or([1; 3]);
        self.allow_block(least) && kernel.max_threads.is_none_or(|most| least.iter().product::<u32>() <= most)
    }

    /// The most shared memory that a program can have in a block.
    pub(super) fn max_shared_bytes(self) -> u32 {
        self.shared_bytes.saturating_sub(RESERVED_BLOCK_SHARED_BYTES)
    }

    /// The same, unless its kernel asks for more.
    pub(super) fn default_shared_bytes(self) -> u32 {
        self.max_shared_bytes().min(PORTABLE_SHARED_BYTES)
    }
}

/// Whether each size is from 1 to its limit.
pub(crate) fn is_within(sizes: [u32; 3], limits: [u32; 3]) -> bool {
    sizes.into_iter().zip(limits).all(|(size, limit)| (1..=limit).contains(&size))
}

impl Driver {
    /// The value of a `CUdevice_attribute`. Clock rates are in kHz.
    pub fn device_attribute(&self, ordinal: i32, code: u32) -> Result<i32> {
        use DeviceAttribute::*;
        let device = self.device(ordinal)?;
        let Ok(attribute) = DeviceAttribute::try_from(code) else {
            // The rest are features that the device lacks, or are rightly zero.
            return require((1..=LAST_DEVICE_ATTRIBUTE).contains(&code)).map(|()| 0);
        };
        let limits = device.properties.limits;
        let value = match attribute {
            MaxThreadsPerBlock => limits.block_threads,
            MaxBlockDimX => limits.block()[0],
            MaxBlockDimY => limits.block()[1],
            MaxBlockDimZ => limits.block()[2],
            MaxGridDimX => MAX_GRID[0],
            MaxGridDimY => MAX_GRID[1],
            MaxGridDimZ => MAX_GRID[2],
            MaxSharedMemoryPerBlock => limits.default_shared_bytes(),
            MaxSharedMemoryPerBlockOptin => limits.max_shared_bytes(),
            ReservedSharedMemoryPerBlock => RESERVED_BLOCK_SHARED_BYTES,
            TotalConstantMemory => 64 << 10,
            WarpSize => WARP_SIZE,
            MaxPitch => MAX_PITCH,
            MaxRegistersPerBlock | MaxRegistersPerMultiprocessor => 64 << 10,
            ClockRate => 1_000_000,
            MemoryClockRate => 7_501_000,
            GlobalMemoryBusWidth => 192,
            L2CacheSize => 2304 << 10,
            SingleToDoublePrecisionPerfRatio => 2,
            MultiprocessorCount | LocalityDomainMultiprocessorCount => device.properties.processors,
            MaxThreadsPerMultiprocessor => PROCESSOR_THREADS,
            MaxSharedMemoryPerMultiprocessor => limits.shared_bytes,
            MaxBlocksPerMultiprocessor => PROCESSOR_BLOCKS,
            ComputeCapabilityMajor => self.config.compute_capability / 10,
            ComputeCapabilityMinor => self.config.compute_capability % 10,
            GpuOverlap | ConcurrentKernels | UnifiedAddressing | StreamPrioritiesSupported => 1,
            GlobalL1CacheSupported | LocalL1CacheSupported => 1,
            AsyncEngineCount | MemSyncDomainCount | LocalityDomainCount => 1,
            HostNativeAtomicSupported => device.properties.host_atomics.into(),
            CooperativeLaunch => device.properties.cooperative.into(),
            CanUseStreamMemOpsV1
            | CanUse64BitStreamMemOpsV1
            | CanUseStreamWaitValueNorV1
            | CanUse64BitStreamMemOps
            | CanUseStreamWaitValueNor => device.properties.value_waits.into(),
            NumaId | HostNumaId => return Ok(-1),
            PciBusId => device.pci_bus,
            other => memory::attribute(device, other).or(texture::limits::attribute(other)).unwrap_or(0),
        };
        Ok(i32::try_from(value).unwrap_or(i32::MAX))
    }
}
