//! A context's limits and cache preference.

use super::codes::codes;
use super::context::Context;
use super::device::Device;
use super::error::require;
use super::{Driver, Error, Result};
use crate::messages::{DEFAULT_BUFFER_BYTES, MIN_BUFFER_BYTES};

codes! {
    /// The values of `CUlimit` that the device has.
    enum Limit {
        StackSize = 0,
        PrintfFifoSize = 1,
        MallocHeapSize = 2,
        MaxL2FetchGranularity = 5,
        PersistingL2CacheSize = 6,
    }
}

codes! {
    /// `CUfunc_cache`.
    enum CachePreference {
        None = 0,
        Shared = 1,
        L1 = 2,
        Equal = 3,
    }
}

pub(super) struct Limits {
    pub stack_bytes: u32,
    pub messages: Capacity,
    pub heap: Capacity,
    fetch_granularity: u64,
    cache_preference: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            stack_bytes: 1 << 10,
            messages: Capacity::new(DEFAULT_BUFFER_BYTES as u64),
            heap: Capacity::new(8 << 20),
            fetch_granularity: 64,
            cache_preference: 0,
        }
    }
}

/// The size of a buffer that kernels use, which can be set only until the first of them is launched.
pub(super) struct Capacity {
    bytes: u64,
    in_use: bool,
}

impl Capacity {
    fn new(bytes: u64) -> Self {
        Self { bytes, in_use: false }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Keeps the size as it is from now on.
    pub fn settle(&mut self) {
        self.in_use = true;
    }

    fn set(&mut self, bytes: u64, device: &Device) -> Result<()> {
        require(!self.in_use || bytes == self.bytes)?;
        if bytes > device.properties.memory_bytes {
            return Err(Error::OutOfMemory);
        }
        self.bytes = bytes;
        Ok(())
    }
}

/// Checks that `preference` is a `CUfunc_cache`. All of them are hints.
pub(super) fn check_cache_preference(preference: u32) -> Result<()> {
    CachePreference::try_from(preference).map(drop)
}

impl Driver {
    /// One of the current context's limits, by its `CUlimit`.
    pub fn limit(&self, limit: u32) -> Result<u64> {
        let mut state = self.lock();
        let resources = &state.contexts.current(self.thread())?.resources;
        Ok(match Limit::try_from(limit).or(Err(Error::UnsupportedLimit))? {
            Limit::StackSize => resources.limits.stack_bytes.into(),
            Limit::PrintfFifoSize => resources.limits.messages.bytes,
            Limit::MallocHeapSize => resources.limits.heap.bytes,
            Limit::MaxL2FetchGranularity => resources.limits.fetch_granularity,
            Limit::PersistingL2CacheSize => 0,
        })
    }

    /// Sets one of the current context's limits, or the nearest value that the device has.
    pub fn set_limit(&self, limit: u32, value: u64) -> Result<()> {
        let mut state = self.lock();
        let Context { resources, device, .. } = state.contexts.current(self.thread())?;
        match Limit::try_from(limit).or(Err(Error::UnsupportedLimit))? {
            Limit::StackSize => {
                require(value <= device.properties.limits.local_bytes.into())?;
                resources.limits.stack_bytes = (value as u32).next_multiple_of(16);
            }
            Limit::PrintfFifoSize => resources.limits.messages.set(value.max(MIN_BUFFER_BYTES), device)?,
            Limit::MallocHeapSize => resources.limits.heap.set(value, device)?,
            Limit::MaxL2FetchGranularity => resources.limits.fetch_granularity = value.min(128),
            // It has one size.
            Limit::PersistingL2CacheSize => {}
        }
        Ok(())
    }

    /// The current context's `CUfunc_cache`.
    pub fn cache_preference(&self) -> Result<u32> {
        Ok(self.lock().contexts.current(self.thread())?.resources.limits.cache_preference)
    }

    /// Sets the current context's `CUfunc_cache`.
    pub fn set_cache_preference(&self, preference: u32) -> Result<()> {
        check_cache_preference(preference)?;
        self.lock().contexts.current(self.thread())?.resources.limits.cache_preference = preference;
        Ok(())
    }
}
