//! The allocations of one device: the program's, staging buffers, and those that wait to be freed.
//!
//! A vendor may wait for the whole device when it frees memory, and a kernel may be waiting for the very thread that
//! frees. So memory is first only *doomed*, and goes back when the device is idle.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{mem, ptr};

use cutover_core::backend::{BackendError, MemoryKind};

use crate::{Result, Runtime};

const LEAST_STAGING_BYTES: u64 = 4 << 10;
/// The most staging memory that is kept for later copies.
const SPARE_BYTES: u64 = 64 << 20;

/// The host's pointer to memory that it shares with the device.
pub fn pointer<T>(address: u64) -> *mut T {
    ptr::with_exposed_provenance_mut(address as usize)
}

/// Pinned memory of the backend's own.
#[must_use = "it stays allocated until it is recycled"]
pub struct Staging {
    pub address: u64,
    bytes: u64,
}

struct Allocation {
    bytes: u64,
    /// `None` for registered memory.
    kind: Option<MemoryKind>,
}

/// Memory that nothing uses any more.
#[derive(Default)]
#[must_use = "it stays allocated until it is freed"]
pub struct Doomed {
    allocations: Vec<(u64, MemoryKind)>,
    bytes: u64,
}

impl Doomed {
    /// Returns whether there was any.
    pub fn free(self, runtime: &impl Runtime) -> bool {
        self.allocations.iter().for_each(|&(address, kind)| runtime.free(address, kind));
        !self.allocations.is_empty()
    }
}

#[derive(Default)]
pub struct Memory {
    live: BTreeMap<u64, Allocation>,
    /// Those of the program's that are not plain device memory.
    remote: HashSet<u64>,
    /// Their number, with those of the devices whose allocations this one reaches.
    remote_count: Arc<AtomicUsize>,
    /// Staging buffers that are not in use, by size.
    spares: HashMap<u64, Vec<u64>>,
    spare_bytes: u64,
    doomed: Doomed,
}

impl Memory {
    pub fn new(runtime: &impl Runtime) -> Self {
        Self { remote_count: runtime.remote_allocations(), ..Self::default() }
    }

    /// Notes an allocation of the program's. Registered memory has no `kind`.
    pub fn insert(&mut self, address: u64, bytes: u64, kind: Option<MemoryKind>) {
        self.live.insert(address, Allocation { bytes, kind });
        if kind != Some(MemoryKind::Device) && self.remote.insert(address) {
            self.remote_count.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Whether the program has pinned, registered or managed memory.
    pub fn has_remote(&self) -> bool {
        self.remote_count.load(Ordering::Relaxed) > 0
    }

    /// Forgets an allocation, and dooms it unless it is registered memory.
    pub fn remove(&mut self, address: u64) {
        if self.remote.remove(&address) {
            self.remote_count.fetch_sub(1, Ordering::Relaxed);
        }
        if let Some(Allocation { bytes, kind: Some(kind) }) = self.live.remove(&address) {
            self.doomed.allocations.push((address, kind));
            self.doomed.bytes += bytes;
        }
    }

    /// Whether an address is in pinned or registered memory.
    pub fn is_on_host(&self, address: u64) -> bool {
        self.live.range(..=address).next_back().is_some_and(|(start, allocation)| {
            address - start < allocation.bytes && matches!(allocation.kind, None | Some(MemoryKind::Host))
        })
    }

    pub fn doomed_bytes(&self) -> u64 {
        self.doomed.bytes
    }

    pub fn take_doomed(&mut self) -> Doomed {
        mem::take(&mut self.doomed)
    }

    /// All that can be freed with no harm, for when memory has run out.
    pub fn take_unused(&mut self) -> Doomed {
        self.spare_bytes = 0;
        mem::take(&mut self.spares).into_values().flatten().for_each(|address| self.remove(address));
        self.take_doomed()
    }

    /// Gives everything back. The device is idle.
    pub fn release_all(mut self, runtime: &impl Runtime) {
        self.take_doomed().free(runtime);
        for (address, allocation) in self.live {
            match allocation.kind {
                Some(kind) => runtime.free(address, kind),
                None => runtime.unregister(address),
            }
        }
    }

    /// A buffer of at least that size, with any contents.
    pub fn stage(&mut self, runtime: &impl Runtime, bytes: u64) -> Result<Staging> {
        let bytes = bytes.max(LEAST_STAGING_BYTES).checked_next_power_of_two().ok_or(BackendError::OutOfMemory)?;
        if let Some(address) = self.spares.get_mut(&bytes).and_then(Vec::pop) {
            self.spare_bytes -= bytes;
            return Ok(Staging { address, bytes });
        }
        let address = runtime.allocate(bytes, MemoryKind::Host)?;
        self.live.insert(address, Allocation { bytes, kind: Some(MemoryKind::Host) });
        Ok(Staging { address, bytes })
    }

    /// Takes back a buffer that the device has finished with.
    pub fn recycle(&mut self, Staging { address, bytes }: Staging) {
        if self.spare_bytes + bytes > SPARE_BYTES {
            return self.remove(address);
        }
        self.spare_bytes += bytes;
        self.spares.entry(bytes).or_default().push(address);
    }
}
