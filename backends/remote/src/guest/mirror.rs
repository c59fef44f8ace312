//! Pinned, registered and managed memory, which lies in the guest and which kernels on the host must reach.
//!
//! The host keeps a copy at the same address. A *twin* has the bytes that both last agreed on, so each side's changes
//! can be told apart and passed to the other. That costs time at every launch, and most pinned memory only ever serves
//! copies. So a range is *exposed* in this way only once its address has been seen on its way to the device.

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::sync::atomic::Ordering;

use cutover_core::backend::{Access, BackendError};
use cutover_core::ir::Type;
use cutover_core::memfile;
use cutover_interp::Allocation;

use super::link::{Link, Result};
use crate::wire::{Area, CHUNK_BYTES, Request};

const WORD: usize = size_of::<u64>();
/// While kernels run, reconciling takes at most one part of the time in so many.
const PAUSE_FACTOR: u64 = 8;

#[derive(Default)]
pub(super) struct Mirror {
    hidden: BTreeMap<u64, Allocation>,
    exposed: BTreeMap<u64, Exposed>,
    /// Whether a kernel may have run since the twins were last compared with the device.
    is_stale: bool,
    /// When running kernels should next see the guest's changes.
    due_ns: u64,
}

struct Exposed {
    memory: Allocation,
    twin: Vec<u8>,
}

impl Mirror {
    pub fn add(&mut self, memory: Allocation) {
        self.hidden.insert(memory.address, memory);
    }

    /// Forgets the range that starts at an address, and returns whether the device has memory there instead or too.
    pub fn remove(&mut self, address: u64) -> bool {
        self.exposed.remove(&address);
        self.hidden.remove(&address).is_none()
    }

    /// The range that an address lies in.
    pub fn find(&self, address: u64) -> Option<Allocation> {
        let hidden = self.hidden.range(..=address).next_back().map(|(_, memory)| memory);
        let exposed = self.exposed.range(..=address).next_back().map(|(_, exposed)| &exposed.memory);
        hidden.into_iter().chain(exposed).find(|memory| memory.allows(address, 1, Access::Read)).cloned()
    }

    /// The hidden ranges that the aligned words of some bytes point into or just past, given the address of the first byte.
    pub fn pointed_into(&self, address: u64, bytes: &[u8]) -> Vec<u64> {
        let (Some((&lowest, _)), Some((_, last))) = (self.hidden.first_key_value(), self.hidden.last_key_value())
        else {
            return Vec::new();
        };
        let words = bytes.get(address.wrapping_neg() as usize % WORD..).unwrap_or_default().as_chunks().0;
        let pointers = words.iter().map(|&word| u64::from_le_bytes(word));
        let near = pointers.filter(|pointer| (lowest..=last.address + last.bytes).contains(pointer));
        let ranges = near.filter_map(|pointer| {
            let (&start, memory) = self.hidden.range(..=pointer).next_back()?;
            memory.allows(pointer, 0, Access::Read).then_some(start)
        });
        ranges.collect()
    }

    /// Gives the device a copy of the ranges that start at some addresses. The next reconciling fills them.
    pub fn expose(&mut self, starts: impl IntoIterator<Item = u64>, link: &Link) -> Result<()> {
        for start in starts {
            let Some(memory) = self.hidden.get(&start).cloned() else { continue };
            let twin = memfile::zeroed(memory.bytes as usize).map_err(|_| BackendError::OutOfMemory)?;
            link.number(&Request::Allocate { bytes: memory.bytes, at: Some(start) })?;
            self.hidden.remove(&start);
            self.exposed.insert(start, Exposed { memory, twin });
        }
        Ok(())
    }

    /// Notes that kernels have had a turn, and reconciles if one `has_ended` or it is time to.
    pub fn after_turn(&mut self, has_ended: bool, link: &Link) -> Result<()> {
        self.is_stale = true;
        if has_ended || link.host.now_ns() >= self.due_ns { self.reconcile(link) } else { Ok(()) }
    }

    /// Reconciles if kernels are running. They and the guest may be signalling through device memory, which must not
    /// overtake the mirror.
    pub fn keep_up(&mut self, link: &Link) -> Result<()> {
        if link.launches.load(Ordering::Relaxed) > 0 { self.reconcile(link) } else { Ok(()) }
    }

    /// Whether there is memory that kernels cannot reach.
    pub fn hides_any(&self) -> bool {
        !self.hidden.is_empty()
    }

    /// Passes each side's changes to the other. No kernel runs meanwhile.
    pub fn reconcile(&mut self, link: &Link) -> Result<()> {
        let started = link.host.now_ns();
        let mut pending: Vec<u64> = self.exposed.keys().copied().collect();
        while let Some(start) = pending.pop() {
            let Some(mut range) = self.exposed.remove(&start) else { continue };
            let reached = self.reconcile_range(&mut range, link);
            self.exposed.insert(start, range);
            for start in reached? {
                pending.extend(self.hidden.contains_key(&start).then_some(start));
                self.expose([start], link)?;
            }
        }
        self.is_stale = false;
        let finished = link.host.now_ns();
        self.due_ns = finished + PAUSE_FACTOR * (finished - started);
        Ok(())
    }

    /// Gives the hidden ranges that the guest's changes point into.
    fn reconcile_range(&self, Exposed { memory, twin }: &mut Exposed, link: &Link) -> Result<Vec<u64>> {
        let (mut reached, mut buffer) = (Vec::new(), alloc::vec![0; twin.len().min(CHUNK_BYTES as usize)]);
        for (start, twin) in (memory.address..).step_by(CHUNK_BYTES as usize).zip(twin.chunks_mut(CHUNK_BYTES as usize))
        {
            let (area, bytes) = (Area::linear(start, twin.len() as u64), &mut buffer[..twin.len()]);
            if self.is_stale {
                link.read(area, bytes)?;
                // What a kernel writes to read-only memory is undone below.
                if bytes != twin && memory.allows(start, area.width, Access::ReadWrite) {
                    apply_changes(memory, start, twin, bytes);
                }
                twin.copy_from_slice(bytes);
            }
            memory.read(start, bytes);
            if bytes != twin {
                link.tell(&Request::Write { to: area, bytes })?;
                twin.copy_from_slice(bytes);
                reached.extend(self.pointed_into(start, bytes));
            }
        }
        Ok(reached)
    }
}

/// Writes the bytes that differ from `old`, and no others, since the program may be writing those. The bytes of an
/// aligned word change at once.
fn apply_changes(memory: &Allocation, start: u64, old: &[u8], new: &[u8]) {
    let mut offset = 0;
    while offset < new.len() {
        let address = start + offset as u64;
        let fits = |ty: &Type| address.is_multiple_of(ty.bytes().into()) && offset + ty.bytes() as usize <= new.len();
        let ty = [Type::B64, Type::B32, Type::B16].into_iter().find(fits).unwrap_or(Type::B8);
        let pairs = old[offset..].iter().zip(&new[offset..]).take(ty.bytes() as usize).rev();
        let (mask, bits) = pairs.fold((0, 0), |(mask, bits), (old, new)| {
            (mask << u8::BITS | if old == new { 0 } else { 0xff }, bits << u8::BITS | u64::from(*new))
        });
        if mask != 0 {
            memory.update(address, ty, |live| live & !mask | bits & mask);
        }
        offset += ty.bytes() as usize;
    }
}
