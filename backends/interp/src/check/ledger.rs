//! The allocations, live and lately freed, and which of their bytes have been written.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::ops::Range;

use cutover_core::backend::{MemoryKind, Rows, Transfer};
use cutover_core::check::{Kind, Memory, Object, Owner, Variable};
use cutover_core::ir::Space;
use fixedbitset::FixedBitSet;

use super::heap::Heap;
use crate::memory::{ISOLATED_GAP, is_invented};

/// How many freed allocations are remembered.
const REMEMBERED: usize = 1 << 16;
/// How far from an allocation an address may be and still be described by it. Nothing else that is made up is so near.
const NEARBY: u64 = ISOLATED_GAP - 1;

/// One allocation.
#[derive(Default)]
pub struct Entry {
    start: u64,
    bytes: u64,
    /// Its number and kind, if it is the program's.
    owner: Option<(u64, Option<MemoryKind>)>,
    /// All that may be used of it, if it holds variables.
    variables: Option<Vec<Variable>>,
    /// A bit for each byte. It is absent where the host can write unseen.
    written: Option<FixedBitSet>,
    released: bool,
    expired: bool,
    has_leaked: bool,
}

impl Entry {
    #[inline]
    pub fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes
    }

    /// What is wrong with an access that starts inside it.
    #[inline]
    pub fn refuses(&self, address: u64, bytes: u64) -> Option<Kind> {
        let in_variable = |variables: &[Variable]| {
            let variable = variables.get(variables.partition_point(|variable| variable.addresses.end <= address));
            variable.is_some_and(|variable| {
                variable.addresses.start <= address && address + bytes <= variable.addresses.end
            })
        };
        match &self.variables {
            _ if self.expired => Some(Kind::UseAfterFree),
            Some(variables) if !in_variable(variables) => Some(Kind::OutOfBounds),
            _ => None,
        }
    }

    fn offsets(&self, address: u64, bytes: u64) -> Range<usize> {
        (address - self.start) as usize..(address - self.start + bytes).min(self.bytes) as usize
    }

    /// A bit for each byte of an aligned range that was never written. The range has 32 bytes at most.
    #[inline]
    pub fn unwritten(&self, address: u64, bytes: u64) -> u32 {
        let Some(written) = &self.written else { return 0 };
        let (offset, block_bits) = ((address - self.start) as usize, usize::BITS as usize);
        (!written.as_slice()[offset / block_bits] >> (offset % block_bits)) as u32 & u32::MAX >> (32 - bytes)
    }

    /// The reverse of [`Entry::unwritten`].
    #[inline]
    pub fn write(&mut self, address: u64, bytes: u64, unwritten: u32) {
        let changes = self.unwritten(address, bytes) ^ unwritten;
        if let Some(written) = &mut self.written {
            let (offset, block_bits) = ((address - self.start) as usize, usize::BITS as usize);
            written.as_mut_slice()[offset / block_bits] ^= (changes as usize) << (offset % block_bits);
        }
    }

    fn object(&self, address: u64) -> Object {
        if let Some(variable) = nearest(self.variables.iter().flatten(), address, |variable| variable.addresses.clone())
        {
            return variable_object(variable);
        }
        let allocation = |(number, kind)| Owner::Allocation { number, kind, freed: self.expired };
        Object { owner: self.owner.map_or(Owner::Driver, allocation), start: self.start, bytes: self.bytes }
    }

    /// Its description, if the program has yet to free it.
    fn take_leak(&mut self) -> Option<Memory> {
        let leak = (self.owner.is_some() && !self.released && !self.has_leaked).then(|| self.object(self.start));
        self.has_leaked |= leak.is_some();
        leak.map(|object| Memory { space: Space::Global, address: self.start, object: Some(object) })
    }
}

pub fn variable_object(Variable { name, addresses }: &Variable) -> Object {
    Object { owner: Owner::Variable(name.clone()), start: addresses.start, bytes: addresses.end - addresses.start }
}

fn distance(address: u64, range: Range<u64>) -> u64 {
    range.start.saturating_sub(address).max(address.saturating_sub(range.end.saturating_sub(1)))
}

/// The item that holds an address, or else the nearest.
pub fn nearest<T>(items: impl Iterator<Item = T>, address: u64, range: impl Fn(&T) -> Range<u64>) -> Option<T> {
    items.min_by_key(|item| distance(address, range(item)))
}

#[derive(Default)]
pub struct Ledger {
    by_start: BTreeMap<u64, Entry>,
    /// The oldest first.
    freed: VecDeque<u64>,
    numbered: u64,
    pub heaps: BTreeMap<u64, Heap>,
}

impl Ledger {
    /// Adds an allocation. One at a real address may take the place of freed ones.
    pub fn add(&mut self, start: u64, bytes: u64) {
        self.forget_range(start, bytes);
        self.by_start.insert(start, Entry { start, bytes, ..Entry::default() });
    }

    pub fn forget_range(&mut self, start: u64, bytes: u64) {
        let first = self.entry(start).map_or(start, |entry| entry.start);
        self.by_start.extract_if(first..start.saturating_add(bytes), |_, entry| entry.expired).for_each(drop);
    }

    pub fn give_to_program(&mut self, start: u64, kind: Option<MemoryKind>) {
        if let Some(entry) = self.by_start.get_mut(&start) {
            self.numbered += 1;
            entry.owner = Some((self.numbered, kind));
            entry.written = kind
                .is_none_or(|kind| kind == MemoryKind::Device)
                .then(|| FixedBitSet::with_capacity(entry.bytes as usize));
        }
    }

    pub fn set_variables(&mut self, start: u64, variables: Vec<Variable>) {
        self.by_start.entry(start).and_modify(|entry| entry.variables = Some(variables));
    }

    pub fn release(&mut self, start: u64) {
        self.by_start.entry(start).and_modify(|entry| entry.released = true);
    }

    /// Ends an allocation, and describes it if that is a leak.
    pub fn expire(&mut self, start: u64) -> Option<Memory> {
        let entry = self.by_start.get_mut(&start).filter(|entry| !entry.expired)?;
        let leak = entry.take_leak();
        (entry.expired, entry.written) = (true, None);
        self.freed.push_back(start);
        if self.freed.len() > REMEMBERED
            && let Some(oldest) = self.freed.pop_front()
        {
            self.forget_range(oldest, 1);
        }
        leak
    }

    pub fn take_leaks(&mut self) -> Vec<Memory> {
        self.by_start.values_mut().filter_map(Entry::take_leak).collect()
    }

    /// The allocation that holds an address.
    pub fn entry(&mut self, address: u64) -> Option<&mut Entry> {
        self.by_start.range_mut(..=address).next_back().map(|(_, entry)| entry).filter(|entry| entry.holds(address))
    }

    fn near(&self, address: u64) -> Option<&Entry> {
        let range = |entry: &&Entry| entry.start..entry.start + entry.bytes;
        let neighbours = [self.by_start.range(..=address).next_back(), self.by_start.range(address..).next()];
        let entry = nearest(neighbours.into_iter().flatten().map(|(_, entry)| entry), address, range);
        entry.filter(|entry| distance(address, range(entry)) <= NEARBY)
    }

    pub fn describe(&self, address: u64) -> Memory {
        Memory { space: Space::Global, address, object: self.near(address).map(|entry| entry.object(address)) }
    }

    /// What is wrong with a range that the host is about to copy or fill. The host's own memory may
    /// lie beside a real address, or take its place.
    pub fn refuses_host(&self, address: u64, bytes: u64) -> Option<Kind> {
        let entry = self.near(address).filter(|entry| entry.owner.is_some())?;
        match entry.holds(address).then(|| entry.start + entry.bytes - address) {
            Some(left) if !entry.released && !entry.expired => (bytes > left).then_some(Kind::OutOfBounds),
            _ if !is_invented(address) => None,
            Some(_) => Some(Kind::UseAfterFree),
            None => Some(Kind::OutOfBounds),
        }
    }

    /// Notes what a transfer writes. Gives its source and size if it takes only unwritten bytes to the host.
    pub fn transfer(&mut self, transfer: &Transfer) -> Option<(Memory, u64)> {
        match *transfer {
            Transfer::Upload { to, .. } | Transfer::Fill { to, .. } => {
                to.each().for_each(|(_, row)| self.mark(row, to.width, &[]));
            }
            Transfer::Copy { to, from } => {
                for (target, source) in to.each_from(from) {
                    let gaps = self.gaps(source, from.width);
                    self.mark(target, to.width, &gaps);
                }
                if !is_invented(to.start) {
                    return self.unwritten_source(from);
                }
            }
            Transfer::Download { from, .. } => return self.unwritten_source(from),
        }
        None
    }

    fn unwritten_source(&mut self, from: Rows) -> Option<(Memory, u64)> {
        self.is_unwritten(from).then(|| (self.describe(from.start), from.width * from.height * from.depth))
    }

    fn is_unwritten(&mut self, rows: Rows) -> bool {
        rows.each().all(|(_, row)| {
            self.entry(row).is_some_and(|entry| {
                entry
                    .written
                    .as_ref()
                    .is_some_and(|written| !written.contains_any_in_range(entry.offsets(row, rows.width)))
            })
        })
    }

    /// The runs of unwritten bytes in a range, from its start.
    fn gaps(&mut self, address: u64, bytes: u64) -> Vec<Range<usize>> {
        let mut gaps: Vec<Range<usize>> = Vec::new();
        let Some(entry) = self.entry(address) else { return gaps };
        let offsets = entry.offsets(address, bytes);
        if let Some(written) = entry.written.as_ref().filter(|written| !written.contains_all_in_range(offsets.clone()))
        {
            for (byte, _) in offsets.enumerate().filter(|&(_, offset)| !written.contains(offset)) {
                match gaps.last_mut() {
                    Some(gap) if gap.end == byte => gap.end += 1,
                    _ => gaps.push(byte..byte + 1),
                }
            }
        }
        gaps
    }

    fn mark(&mut self, address: u64, bytes: u64, gaps: &[Range<usize>]) {
        let Some(entry) = self.entry(address) else { return };
        let offsets = entry.offsets(address, bytes);
        if let Some(written) = &mut entry.written {
            written.insert_range(offsets.clone());
            gaps.iter().for_each(|gap| written.remove_range(offsets.start + gap.start..offsets.start + gap.end));
        }
    }
}
