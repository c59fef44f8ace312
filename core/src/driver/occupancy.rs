//! Occupancy: how many blocks fit a multiprocessor, by the limits that the device reports.

use alloc::sync::Arc;

use super::attributes::{PROCESSOR_BLOCKS, PROCESSOR_THREADS, RESERVED_BLOCK_SHARED_BYTES, WARP_SIZE};
use super::compile::Compiled;
use super::error::require;
use super::function::{SharedMemoryMode, View};
use super::{Driver, Error, FunctionHandle, KernelHandle, LaunchOptions, Result, Shape, Subject};

/// What a function asks of a multiprocessor.
struct Demand {
    compiled: Arc<Compiled>,
    max_dynamic_shared_bytes: u32,
    processors: u32,
    processor_shared_bytes: u32,
}

impl Demand {
    fn max_threads(&self) -> u32 {
        self.compiled.limits.block_threads
    }

    fn resident_blocks(&self, threads: u32, dynamic_shared_bytes: u64) -> u32 {
        if threads > self.max_threads() || dynamic_shared_bytes > self.max_dynamic_shared_bytes.into() {
            return 0;
        }
        let shared_bytes = self.compiled.frame.shared_bytes + dynamic_shared_bytes as u32 + RESERVED_BLOCK_SHARED_BYTES;
        (PROCESSOR_THREADS / threads.next_multiple_of(WARP_SIZE))
            .min(self.processor_shared_bytes / shared_bytes)
            .min(PROCESSOR_BLOCKS)
            .min(self.compiled.code.resident_blocks(threads, dynamic_shared_bytes as u32).unwrap_or(u32::MAX))
    }
}

impl Driver {
    /// How many blocks of a function fit one multiprocessor: 0 if they could not be launched.
    pub fn resident_blocks(&self, function: FunctionHandle, threads: u32, dynamic_shared_bytes: u64) -> Result<u32> {
        let demand = self.demand(function, SharedMemoryMode::Default)?;
        require(threads.cast_signed() > 0)?;
        Ok(demand.resident_blocks(threads, dynamic_shared_bytes))
    }

    /// The blocks that fill the device, and their threads: the largest size that keeps the most
    /// threads resident. A `thread_limit` of 0 is none.
    pub fn fullest_shape(
        &self,
        function: FunctionHandle,
        thread_limit: u32,
        dynamic_shared_bytes_for: impl Fn(u32) -> u64,
    ) -> Result<(u32, u32)> {
        let demand = self.demand(function, SharedMemoryMode::Default)?;
        require(thread_limit.cast_signed() >= 0)?;
        let limit = if thread_limit == 0 { demand.max_threads() } else { thread_limit.min(demand.max_threads()) };
        let fullest = (1..=limit.div_ceil(WARP_SIZE))
            .map(|warps| (warps * WARP_SIZE).min(limit))
            .map(|threads| (demand.resident_blocks(threads, dynamic_shared_bytes_for(threads)), threads))
            .filter(|&(blocks, _)| blocks > 0)
            .max_by_key(|&(blocks, threads)| blocks * threads);
        Ok(fullest.map_or((0, 0), |(blocks, threads)| (blocks * demand.processors, threads)))
    }

    /// The most dynamic shared memory with which `blocks` blocks fit one multiprocessor.
    pub fn available_shared_bytes(&self, function: FunctionHandle, blocks: u32, threads: u32) -> Result<u64> {
        let demand = self.demand(function, SharedMemoryMode::Default)?;
        require(threads.cast_signed() > 0 && (1..=demand.resident_blocks(threads, 0)).contains(&blocks))?;
        let share =
            demand.processor_shared_bytes / blocks - RESERVED_BLOCK_SHARED_BYTES - demand.compiled.frame.shared_bytes;
        Ok(share.min(demand.max_dynamic_shared_bytes).into())
    }

    /// The most blocks that a cluster of a launch can have: one, or none if the launch is impossible.
    pub fn largest_cluster(&self, function: FunctionHandle, launch: &LaunchOptions) -> Result<u32> {
        Ok(self.resident_blocks_of(self.function_for(function, launch)?, launch.shape)?.min(1))
    }

    /// How many clusters of a launch fit the device. The launch or its function must give their size.
    pub fn resident_clusters(&self, function: FunctionHandle, launch: &LaunchOptions) -> Result<u32> {
        let function = self.function_for(function, launch)?;
        let view = self.view(Subject::Function(function))?;
        if launch.cluster.or(view.required_cluster()) != Some([1; 3]) {
            return Err(Error::InvalidClusterSize);
        }
        Ok(self.resident_blocks_of(function, launch.shape)? * view.target.device.properties.processors)
    }

    /// As [`Driver::resident_blocks`], for a launch.
    pub(super) fn resident_blocks_of(&self, function: FunctionHandle, shape: Shape) -> Result<u32> {
        let demand = self.demand(function, shape.shared_memory)?;
        let threads = shape.block.into_iter().fold(1, u32::saturating_mul);
        require(threads > 0)?;
        Ok(demand.resident_blocks(threads, shape.dynamic_shared_bytes.into()))
    }

    /// A function, or a kernel's function in the context of a launch's stream.
    fn function_for(&self, handle: FunctionHandle, launch: &LaunchOptions) -> Result<FunctionHandle> {
        let (context, kernel) = (self.stream_info(launch.stream)?.context, KernelHandle(handle.0));
        if self.kernel_library(kernel).is_ok() { self.function_in(context, kernel) } else { Ok(handle) }
    }

    fn demand(&self, function: FunctionHandle, mode: SharedMemoryMode) -> Result<Demand> {
        let View { lazy, target, settings } = self.view(Subject::Function(function))?;
        let compiled = lazy.compiled(&target, &*self.host)?;
        Ok(Demand {
            max_dynamic_shared_bytes: settings.dynamic_shared_limit(&compiled, mode),
            processors: target.device.properties.processors,
            processor_shared_bytes: target.limits().shared_bytes,
            compiled,
        })
    }
}
