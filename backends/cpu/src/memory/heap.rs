//! The allocator of device memory.
//!
//! A large allocation has a guarded mapping to itself. Small ones share one, a slab of equal slots,
//! because mappings cost system calls and a process may have only some 65,000 of them. All
//! bookkeeping lies outside the mappings, out of a kernel's way.

use std::collections::{BTreeMap, BTreeSet};

use cutover_core::backend::MemoryKind;

use super::Mapping;

const SMALLEST_SLOT: usize = 256;
const LARGEST_SLOT: usize = 1 << 20;
const SLAB_BYTES: usize = 16 << 20;
/// Arrays that start alike in their huge pages compete for the same sets of a cache, element by element. Staggering
/// them costs a huge page's worth of small ones, so only those this large are.
const LEAST_STAGGERED: usize = 8 << 20;
/// A golden section of a huge page, so that any few arrays are spread evenly.
const STAGGER_PAGES: usize = 197;
/// The same within a small page, where the nearest cache has its sets and a load waits for any store to its place. Such
/// an array's guards start up to that far from its ends.
const STAGGER_BYTES: usize = 7 * SMALLEST_SLOT;
const SMALL_PAGE_BYTES: usize = 4096;

/// A mapping cut into slots. A large allocation is a slab of one.
struct Slab {
    mapping: Mapping,
    slot_bytes: usize,
    /// Where the first slot starts.
    lead: usize,
    /// How many slots have ever been handed out. The others are still zero.
    touched: usize,
    /// The offsets of touched slots that are free again.
    freed: Vec<usize>,
}

impl Slab {
    /// `others` is how many slabs there are.
    fn new(slot_bytes: usize, kind: MemoryKind, others: usize) -> Option<Self> {
        let is_large = slot_bytes > LARGEST_SLOT;
        let steps = if slot_bytes >= LEAST_STAGGERED { others } else { 0 };
        // Programs hand the other kinds to system calls that take whole pages.
        let lead = if kind == MemoryKind::Device { steps * STAGGER_BYTES % SMALL_PAGE_BYTES } else { 0 };
        let bytes = if is_large { slot_bytes.checked_add(lead)? } else { SLAB_BYTES };
        let mapping = Mapping::staggered(bytes, Mapping::GUARD_BYTES, steps * STAGGER_PAGES).ok()?;
        if is_large {
            mapping.prefer_huge_pages();
        }
        Some(Self { mapping, slot_bytes, lead, touched: 0, freed: Vec::new() })
    }

    fn is_full(&self) -> bool {
        self.freed.is_empty() && (self.touched + 1) * self.slot_bytes > self.mapping.addresses().len()
    }

    fn is_empty(&self) -> bool {
        self.freed.len() == self.touched
    }

    /// The offset of a slot that starts with `bytes` zeros. The slab must not be full.
    fn take(&mut self, bytes: usize) -> usize {
        let Some(offset) = self.freed.pop() else {
            self.touched += 1;
            return self.lead + (self.touched - 1) * self.slot_bytes;
        };
        // SAFETY: the slot lies inside the mapping and belongs to nobody.
        unsafe { self.mapping.start().add(offset).write_bytes(0, bytes.min(self.slot_bytes)) };
        offset
    }
}

pub(crate) struct Heap {
    capacity: usize,
    used: usize,
    /// By address.
    slabs: BTreeMap<usize, Slab>,
    /// The slot size and address of each slab that is not full.
    vacant: BTreeSet<(usize, usize)>,
}

impl Heap {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, used: 0, slabs: BTreeMap::new(), vacant: BTreeSet::new() }
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    fn vacant_slabs(&self, slot_bytes: usize) -> impl Iterator<Item = usize> {
        self.vacant.range((slot_bytes, 0)..=(slot_bytes, usize::MAX)).map(|&(_, start)| start)
    }

    /// The address of `bytes` zeros, aligned to 256 or more.
    pub(crate) fn allocate(&mut self, bytes: usize, kind: MemoryKind) -> Option<usize> {
        let slot_bytes = if bytes > LARGEST_SLOT { bytes } else { bytes.next_power_of_two().max(SMALLEST_SLOT) };
        if slot_bytes > self.capacity - self.used {
            return None;
        }
        let vacant = self.vacant_slabs(slot_bytes).next();
        let start = vacant.or_else(|| self.add_slab(slot_bytes, kind))?;
        let slab = self.slabs.get_mut(&start)?;
        let offset = slab.take(bytes);
        if slab.is_full() {
            self.vacant.remove(&(slot_bytes, start));
        }
        self.used += slot_bytes;
        Some(start + offset)
    }

    fn add_slab(&mut self, slot_bytes: usize, kind: MemoryKind) -> Option<usize> {
        let slab = Slab::new(slot_bytes, kind, self.slabs.len())?;
        let start = slab.mapping.addresses().start;
        self.slabs.insert(start, slab);
        self.vacant.insert((slot_bytes, start));
        Some(start)
    }

    /// Takes back a live allocation.
    pub(crate) fn free(&mut self, address: usize) {
        let Some((&start, slab)) = self.slabs.range_mut(..=address).next_back() else { return };
        if !slab.mapping.addresses().contains(&address) {
            return;
        }
        slab.freed.push(address - start);
        let (slot_bytes, is_empty) = (slab.slot_bytes, slab.is_empty());
        self.used -= slot_bytes;
        self.vacant.insert((slot_bytes, start));
        // The last slab of small slots stays, so that allocating and freeing in turn needs no system call.
        if is_empty && (slot_bytes > LARGEST_SLOT || self.vacant_slabs(slot_bytes).nth(1).is_some()) {
            self.vacant.remove(&(slot_bytes, start));
            self.slabs.remove(&start);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{ptr, slice};

    use MemoryKind::{Device, Host};

    use super::*;

    fn bytes_at(address: usize, bytes: usize) -> &'static mut [u8] {
        // SAFETY: the tests pass live allocations, and let go of each slice at once.
        unsafe { slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(address), bytes) }
    }

    #[test]
    fn allocations_are_aligned_apart_and_zeroed_even_when_reused() {
        let mut heap = Heap::new(1 << 30);
        let sizes = [0, 1, 255, 256, 257, 5000, 5000, LARGEST_SLOT, LARGEST_SLOT + 1];
        for _ in 0..2 {
            let addresses = sizes.map(|bytes| heap.allocate(bytes, Device).unwrap());
            for (address, bytes) in addresses.into_iter().zip(sizes) {
                assert_eq!(address % 256, 0);
                assert!(bytes_at(address, bytes).iter().all(|&byte| byte == 0));
                bytes_at(address, bytes).fill(0xff);
            }
            assert_eq!(BTreeSet::from(addresses).len(), sizes.len());
            addresses.into_iter().for_each(|address| heap.free(address));
        }
    }

    #[test]
    fn large_arrays_start_at_different_places_in_a_huge_page_and_in_a_small_one() {
        let mut heap = Heap::new(1 << 30);
        let starts = [(); 4].map(|()| heap.allocate(LEAST_STAGGERED, Device).unwrap());
        assert_eq!(BTreeSet::from(starts.map(|start| start % (2 << 20) / SMALL_PAGE_BYTES)).len(), 4);
        assert_eq!(BTreeSet::from(starts.map(|start| start % SMALL_PAGE_BYTES)).len(), 4);
        for start in starts {
            assert_eq!((start % 256, bytes_at(start, LEAST_STAGGERED).last()), (0, Some(&0)));
            heap.free(start);
        }
        assert!(heap.slabs.is_empty());
        assert_eq!([(); 4].map(|()| heap.allocate(LEAST_STAGGERED, Host).unwrap() % SMALL_PAGE_BYTES), [0; 4]);
    }

    #[test]
    fn small_allocations_share_mappings_and_give_them_back() {
        let mut heap = Heap::new(1 << 30);
        let addresses: Vec<_> = (0..200_000).map(|_| heap.allocate(100, Device).unwrap()).collect();
        assert_eq!(heap.slabs.len(), 4);
        addresses.into_iter().for_each(|address| heap.free(address));
        assert_eq!((heap.slabs.len(), heap.used), (1, 0));
    }

    #[test]
    fn the_capacity_is_a_limit_on_what_is_live() {
        let mut heap = Heap::new(10 << 20);
        let first = heap.allocate(6 << 20, Device).unwrap();
        assert_eq!((heap.allocate(6 << 20, Device), heap.allocate(usize::MAX, Device)), (None, None));
        heap.free(first);
        assert!(heap.slabs.is_empty());
        assert!(heap.allocate(10 << 20, Device).is_some());
    }
}
