//! Device attributes: the limits of a compute capability 8.6 product, and only the features that work.

use super::{Driver, Error, Result, memory, texture};

pub(super) const WARP_SIZE: u32 = 32;
pub(super) const MAX_BLOCK_THREADS: u32 = 1024;
pub(super) const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub(super) const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65_535, 65_535];
pub(super) const MAX_PITCH: u32 = i32::MAX as u32;
pub(super) const PITCH_ALIGNMENT: u32 = 512;

/// A block's shared memory, unless its kernel asks for more.
pub(super) const DEFAULT_BLOCK_SHARED_BYTES: u32 = 48 << 10;
pub(super) const MAX_BLOCK_SHARED_BYTES: u32 = 99 << 10;
pub(super) const RESERVED_BLOCK_SHARED_BYTES: u32 = 1 << 10;
pub(super) const MAX_THREAD_LOCAL_BYTES: u32 = 512 << 10;

pub(super) const PROCESSOR_SHARED_BYTES: u32 = 100 << 10;
pub(super) const PROCESSOR_THREADS: u32 = 1536;
pub(super) const PROCESSOR_BLOCKS: u32 = 16;

/// `CU_DEVICE_ATTRIBUTE_PCI_BUS_ID`.
pub const PCI_BUS: u32 = 33;
/// `CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID`.
pub const PCI_DEVICE: u32 = 34;
/// `CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID`.
pub const PCI_DOMAIN: u32 = 50;

/// The last attribute of CUDA 13.5.
const LAST: u32 = 161;

impl Driver {
    /// The value of a `CUdevice_attribute`. The comments give its name without the common prefix.
    pub fn device_attribute(&self, ordinal: i32, attribute: u32) -> Result<i32> {
        let device = self.device(ordinal)?;
        let has_value_waits = device.properties.value_waits.into();
        let value = match attribute {
            1 => MAX_BLOCK_THREADS,                     // MAX_THREADS_PER_BLOCK
            2..=4 => MAX_BLOCK[attribute as usize - 2], // MAX_BLOCK_DIM_X, Y, Z
            5..=7 => MAX_GRID[attribute as usize - 5],  // MAX_GRID_DIM_X, Y, Z
            8 => DEFAULT_BLOCK_SHARED_BYTES,            // MAX_SHARED_MEMORY_PER_BLOCK
            9 => 64 << 10,                              // TOTAL_CONSTANT_MEMORY
            10 => WARP_SIZE,                            // WARP_SIZE
            11 => MAX_PITCH,                            // MAX_PITCH
            12 | 82 => 64 << 10,                        // MAX_REGISTERS_PER_BLOCK, PER_MULTIPROCESSOR
            13 => 1_000_000,                            // CLOCK_RATE, in kHz
            16 => device.properties.processors,         // MULTIPROCESSOR_COUNT
            15 | 31 | 40 => 1,                          // GPU_OVERLAP, CONCURRENT_KERNELS, ASYNC_ENGINE_COUNT
            36 => 7_501_000,                            // MEMORY_CLOCK_RATE, in kHz
            37 => 192,                                  // GLOBAL_MEMORY_BUS_WIDTH
            38 => 2304 << 10,                           // L2_CACHE_SIZE
            39 => PROCESSOR_THREADS,                    // MAX_THREADS_PER_MULTIPROCESSOR
            41 => 1,                                    // UNIFIED_ADDRESSING
            75 => self.config.compute_capability / 10,  // COMPUTE_CAPABILITY_MAJOR
            76 => self.config.compute_capability % 10,  // COMPUTE_CAPABILITY_MINOR
            78 => 1,                                    // STREAM_PRIORITIES_SUPPORTED
            79 | 80 => 1,                               // GLOBAL_L1_CACHE_SUPPORTED, LOCAL_L1_CACHE_SUPPORTED
            81 => PROCESSOR_SHARED_BYTES,               // MAX_SHARED_MEMORY_PER_MULTIPROCESSOR
            86 => device.properties.host_memory.into(), // HOST_NATIVE_ATOMIC_SUPPORTED
            87 => 2,                                    // SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO
            95 => device.properties.cooperative.into(), // COOPERATIVE_LAUNCH
            97 => MAX_BLOCK_SHARED_BYTES,               // MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
            106 => PROCESSOR_BLOCKS,                    // MAX_BLOCKS_PER_MULTIPROCESSOR
            111 => RESERVED_BLOCK_SHARED_BYTES,         // RESERVED_SHARED_MEMORY_PER_BLOCK
            92..=94 | 122 | 123 => has_value_waits,     // CAN_USE_STREAM_MEM_OPS, 64_BIT, NOR
            126 | 149 => 1,                             // MEM_SYNC_DOMAIN_COUNT, LOCALITY_DOMAIN_COUNT
            131 | 134 => return Ok(-1),                 // NUMA_ID, HOST_NUMA_ID: none
            157 => device.properties.processors,        // LOCALITY_DOMAIN_MULTIPROCESSOR_COUNT
            PCI_BUS => device.pci_bus,
            // Memory and textures aside, the rest are features that the device lacks, or are rightly zero.
            other if (1..=LAST).contains(&other) => {
                memory::attribute(device, other).or(texture::limits::attribute(other)).unwrap_or(0)
            }
            _ => return Err(Error::InvalidValue),
        };
        Ok(i32::try_from(value).unwrap_or(i32::MAX))
    }
}
