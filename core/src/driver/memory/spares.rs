//! Blocks that have been freed in a stream, whose earlier work may still be using them.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::sync::Arc;
use core::ops::RangeInclusive;

use super::visitors::Stragglers;
use crate::driver::owned::{Block, Marker};

pub(super) struct Spare {
    pub block: Arc<Block>,
    /// The id of the stream that last freed it, and where. `None` if none has.
    pub freed: Option<(u64, Marker)>,
    /// They keep it from the system, but not from being used again.
    pub stragglers: Stragglers,
}

impl Spare {
    pub fn new(block: Arc<Block>) -> Self {
        Self { block, freed: None, stragglers: Stragglers::default() }
    }

    pub fn stream(&self) -> Option<u64> {
        self.freed.as_ref().map(|&(stream, _)| stream)
    }

    /// Whether its stream has passed the free.
    pub fn is_idle(&self) -> bool {
        self.freed.as_ref().is_none_or(|(_, marker)| marker.reached_at().is_some())
    }
}

/// A block's size, and the stream that freed it.
type Key = (u64, Option<u64>);

#[derive(Default)]
pub(super) struct Spares {
    /// No line is empty. Each is in the order of its stream, so only its first need be looked at.
    lines: BTreeMap<Key, VecDeque<Spare>>,
    bytes: u64,
}

impl Spares {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// How many blocks have that size.
    pub fn count(&self, size: u64) -> u64 {
        self.lines.range(of_size(size)).map(|(_, line)| line.len() as u64).sum()
    }

    pub fn put(&mut self, spare: Spare) {
        self.bytes += spare.block.bytes;
        self.lines.entry((spare.block.bytes, spare.stream())).or_default().push_back(spare);
    }

    /// Takes a block of that size that `suits`.
    pub fn take(&mut self, size: u64, suits: impl Fn(&Spare) -> bool) -> Option<Spare> {
        let (&key, line) = self.lines.range_mut(of_size(size)).find(|(_, line)| line.front().is_some_and(&suits))?;
        let spare = line.pop_front();
        if line.is_empty() {
            self.lines.remove(&key);
        }
        self.bytes -= size;
        spare
    }

    /// Drops idle blocks, as long as `keep` bytes or more are left.
    pub fn release(&mut self, keep: u64) {
        if self.bytes <= keep {
            return;
        }
        self.lines.retain(|&(size, _), line| {
            let mut index = 0;
            while let Some(spare) = line.get(index).filter(|spare| self.bytes - size >= keep && spare.is_idle()) {
                if spare.stragglers.have_left() {
                    line.remove(index);
                    self.bytes -= size;
                } else {
                    index += 1;
                }
            }
            !line.is_empty()
        });
    }
}

fn of_size(size: u64) -> RangeInclusive<Key> {
    (size, None)..=(size, Some(u64::MAX))
}
